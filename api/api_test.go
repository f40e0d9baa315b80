package api

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestSelectors(t *testing.T) {
	labels := map[string]string{"rack": "a1", "gpu": "", "site": "New York"}
	for text, want := range map[string]bool{
		"": true, "rack=a1": true, " rack == a1 , gpu ": true, "rack=a2": false, "rack!=a2": true, "row!=1": true,
		"gpu": true, "gpu=": true, "!gpu": false, "!row": true, "row": false, "row=": false, "site=New York": true,
		"rack in (a1, a2),gpu": true, "rack notin (a1,a2)": false, "row notin (1)": true, "row in (1)": false,
	} {
		if s, err := ParseSelector(text); err != nil || s.Matches(labels) != want {
			t.Errorf("%q: got %v, %v; want %v", text, s.Matches(labels), err, want)
		}
	}
	// A mistyped selector must not pick hosts to wipe.
	for _, text := range []string{",", "rack=a1,", "=a1", "rack=a=1", "rack in (a1", "rack of (a1)", "rack a1", "!rack=a1", "rack>1"} {
		if _, err := ParseSelector(text); !HasCode(err, CodeInvalid) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestParseMAC(t *testing.T) {
	for _, text := range []string{"52:54:00:ab:cd:ef", "52-54-00-AB-CD-EF", "5254.00ab.cdef", " 525400ABCDEF "} {
		if got, err := ParseMAC(text); got != "52:54:00:ab:cd:ef" {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "52:54:00:ab:cd", "00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "Not Available"} {
		if _, err := ParseMAC(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestNames(t *testing.T) {
	for name, ok := range map[string]bool{
		"a": true, "R01_u12.dc-1": true, "": false, "a/b": false, "..": false, "-a": false, "a\n": false, strings.Repeat("a", 254): false,
	} {
		if err := ValidateName(name); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	login := Login{Username: "root", Password: "hunter2"}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s %q %x", login, &login, login, login.Password, login.Password, login.Password)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "login", login, "password", login.Password)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "login", login, "password", login.Password)
	if text := out.String(); strings.Contains(text, "hunter2") || strings.Contains(text, fmt.Sprintf("%x", "hunter2")) {
		t.Errorf("printed: %s", text)
	}
}

func TestErrorsKeepTheirCodeThroughWrapping(t *testing.T) {
	got := AsError(fmt.Errorf("host a: %w", Errorf(CodeGone, "no node")))
	if *got != (Error{Code: CodeGone, Message: "host a: no node"}) {
		t.Errorf("got %+v", *got)
	}
}
