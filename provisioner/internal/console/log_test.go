package console

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func texts(l *log, reader Reader) string {
	var all []string
	for _, line := range l.read(reader) {
		all = append(all, line.Text)
	}
	return strings.Join(all, "|")
}

func TestOutputBecomesText(t *testing.T) {
	for printed, want := range map[string]string{
		"one\r\n\r\ntwo\n\rlogin: ":                           "one|two|login:",
		"[\x1b[0;32m  OK  \x1b[0m] Started\r\n":               "[  OK  ] Started",
		"10%\r50%\r\x1b[Kdone\r\n":                            "done",
		"rooy\bt\tx":                                          "root x",
		"\x1b[2J\x1b[01;01HBoot\x1b[01;20HF11\x1b[03;01HPXE":  "Boot F11|PXE",
		"a\x1b]52;c;ZXZpbA==\x07b\x1bP+q\x1b\\c\x1b(Bd\x1bce": "abcde",
		"\x1b]never ended\nseen":                              "seen",
		"é\u009b\u202e\x9b\xc4\x7f\x00€":                      "é€",
		strings.Repeat("x", 510) + "€y":                       strings.Repeat("x", 510) + "|€y",
	} {
		var whole, bytewise log
		whole.write([]byte(printed), Holder{}, time.Time{})
		for _, b := range []byte(printed) {
			bytewise.write([]byte{b}, Holder{}, time.Time{})
		}
		expect.Equal(t, fmt.Sprintf("%q", printed), texts(&whole, Staff), want)
		expect.Equal(t, fmt.Sprintf("%q, a byte at a time", printed), texts(&bytewise, Staff), want)
	}
}

func TestSecretsOfURLsAreLeftOut(t *testing.T) {
	const secret = "/0b0e2b0c-6c0e-4d0e-8d0e-5f0e2b0c6c0e.7/00112233445566778899aabbccddeeff"
	for printed, want := range map[string]string{
		"URI: http://hostd/boot" + secret + "/boot.iso":        "URI: http://hostd/boot/...",
		"http://hostd/live" + secret + "/live.iso":             "http://hostd/live/...",
		"http://hostd/rescue" + secret + "/kernel... ok":       "http://hostd/rescue/... ok",
		"url: /phone-home" + secret + " (Connection refused)":  "url: /phone-home/... (Connection refused)",
		"Mounted /boot/efi, and loaded /boot/vmlinuz-6.1.0-18": "Mounted /boot/efi, and loaded /boot/vmlinuz-6.1.0-18",
	} {
		var l log
		l.write([]byte(printed), Holder{}, time.Time{})
		expect.Equal(t, printed, texts(&l, Staff), want)
	}
}

func TestNoOutputDrivesATerminal(t *testing.T) {
	piece := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(
		rapid.SampledFrom([]string{"\x1b", "[", "]", "\xc2", "\x9b", "\x7f", "\b", "\r", "\n", "H", strings.Repeat("é", 200)}),
		func(s string) []byte { return []byte(s) }))
	rapid.Check(t, func(t *rapid.T) {
		var l log
		for _, data := range rapid.SliceOf(piece).Draw(t, "output") {
			l.write(data, Holder{}, time.Time{})
		}
		for _, line := range l.read(Staff) {
			if !utf8.ValidString(line.Text) || strings.ContainsFunc(line.Text, unicode.IsControl) || len(line.Text) > maxLineBytes {
				t.Fatalf("the log holds %q", line.Text)
			}
		}
	})
}

func TestLogKeepsItsEnd(t *testing.T) {
	for width, want := range map[int]int{8: maxLines, 256: maxBytes / 256} {
		var l log
		for n := range 2000 {
			l.write(fmt.Appendf(nil, "%0*d\n", width, n), Holder{}, time.Time{})
		}
		lines := l.read(Staff)
		expect.Equal(t, "lines", len(lines), want)
		expect.Equal(t, "the last", lines[want-1].Text, fmt.Sprintf("%0*d", width, 1999))
	}
}

func TestUnfinishedLineStaysWithItsHolder(t *testing.T) {
	var l log
	l.write([]byte("red's secret\x1b]"), Holder{claim: "red"}, time.Time{})
	l.write([]byte("blue's\n"), Holder{claim: "blue"}, time.Time{})
	expect.Equal(t, "red", texts(&l, Claimant("red")), "red's secret")
	expect.Equal(t, "blue", texts(&l, Claimant("blue")), "blue's")
}

func BenchmarkWrite(b *testing.B) {
	var l log
	data := []byte("[    1.234567] \x1b[0;32mpci 0000:00:1f.2: reg 0x24: [mem 0xfebf1000]\x1b[0m\r\n")
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		l.write(data, Holder{}, time.Time{})
	}
}
