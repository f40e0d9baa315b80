package redact

import (
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	const iso = "http://192.0.2.1:8080/boot/7/0123456789abcdef/boot.iso"
	for _, c := range []struct {
		text, want string
		secrets    []string
	}{
		{" two\r\nlines\x1b[0m\u202e\xff ", "two lines [0m", nil},
		{`a&"b a%26%22b a\u0026\"b a&amp;&#34;b`, "[hidden] [hidden] [hidden] [hidden]", []string{"", `a&"b`}},
		{`a&\"ö😀 a&\"\u00f6\ud83d\ude00`, "[hidden] [hidden]", []string{`a&"ö😀`}},
		{"abc-def", "[hidden]", []string{"abc", "abc-def"}},
		{"cannot mount '" + iso + "'", "cannot mount 'http://192.0.2.1:8080/[hidden]'", nil},
		{"cut short: " + iso[:35], "cut short: http://192.0.2.1:8080/[hidden]", nil},
		{"no file boot/7/0123456789abcdef/boot.iso here", "no file [hidden] here", nil},
		{"no folder 0123456789abcdef", "no folder [hidden]", URLSecrets(iso)},
		{strings.Repeat("é", MaxLength-3) + "hunter2", strings.Repeat("é", MaxLength-3) + "[h…", []string{"hunter2"}},
	} {
		if got := Text(c.text, c.secrets...); got != c.want {
			t.Errorf("Text(%q) = %q, want %q", c.text, got, c.want)
		}
	}
}
