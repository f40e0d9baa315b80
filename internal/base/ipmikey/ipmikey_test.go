package ipmikey

import (
	"bytes"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "0x00": "", strings.Repeat("0", 40): "",
		"Abc": "Abc", "4142": "4142", "0X410042": "A\x00B", strings.Repeat("4A", 20): strings.Repeat("J", 20),
	} {
		got, err := Parse(text)
		if err != nil || string(bytes.TrimRight(got, "\x00")) != want || (len(got) == size) != (want != "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"0x123", "0xzz", strings.Repeat("k", 21), strings.Repeat("k", 40), "0x" + strings.Repeat("41", 21)} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
