package cli

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"

// checkParsed takes a want that starts with "!" as part of an error.
func checkParsed(t *testing.T, input, got string, err error, want string) {
	t.Helper()
	if text, refused := strings.CutPrefix(want, "!"); refused {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: got %q, %v; want an error with %q", input, got, err, text)
		}
	} else if err != nil || got != want {
		t.Errorf("%q: got %q, %v; want %q", input, got, err, want)
	}
}

func TestPassword(t *testing.T) {
	for input, want := range map[string]string{
		"0123": "0123", "pw\n": "pw", "pw\r\n": "pw", "p w \t\n": "p w \t", "\ufeffpw\r\n": "pw",
		"": "!empty", "\r\n": "!empty", "user\npw\n": "!more than one line", "\xff\xfep\x00w\x00": "!UTF-8",
	} {
		got, err := parsePassword([]byte(input))
		checkParsed(t, input, got.Reveal(), err, want)
	}
}

func TestSSHKeys(t *testing.T) {
	limited := `from="10.0.0.0/8",command="echo a b" ` + publicKey + " b"
	for input, want := range map[string]string{
		publicKey: publicKey,
		"\ufeff# team\r\n" + publicKey + " a\r\n\r\n  " + limited + "\n": publicKey + " a|" + limited,
		"# nobody\n":                                    "!no public key",
		publicKey + "\nhunter2\n":                       "!line 2 is not",
		"ssh-rsa" + publicKey[11:]:                      "!line 1 is not",
		"-----BEGIN OPENSSH PRIVATE KEY-----":           "!private key",
		publicKey + "\n-----BEGIN RSA PRIVATE KEY-----": "!private key",
		"PuTTY-User-Key-File-3: ssh-ed25519":            "!private key",
	} {
		keys, err := parseSSHKeys([]byte(input))
		checkParsed(t, input, strings.Join(keys, "|"), err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}

func TestJSONObject(t *testing.T) {
	for input, want := range map[string]string{
		"{ \"b\": 1.10,\n\t\"a\": 1e3 }\n": "{ \"b\": 1.10,\n\t\"a\": 1e3 }\n",
		"\ufeff{}":                         "{}",
		"links:\r\n- {mtu: 9000, mac: 52:54:00:12:34:56, up: true, x: ~}\r\n": `{"links":[{"mac":"52:54:00:12:34:56","mtu":9000,"up":true,"x":null}]}`,
		"1: 0123\nday: 2024-01-02\nmode: off\n":                               `{"1":"0123","day":"2024-01-02","mode":"off"}`,
		"---\na: &x {k: v}\nb: {<<: *x, l: w}\n":                              `{"a":{"k":"v"},"b":{"k":"v","l":"w"}}`,
		"":                                                                    "!want a JSON object", "[1]": "!want a JSON object", "text": "!want a JSON object",
		`{"a": `: "!neither JSON nor YAML", "a: 1\n---\nb: 2\n": "!more than one", "a: 1\na: 2\n": "!already defined",
	} {
		got, err := jsonObject([]byte(input))
		checkParsed(t, input, string(got), err, want)
	}
}

func TestRootDiskHints(t *testing.T) {
	for input, want := range map[string]string{
		"name=sda": `{"devicePath":"/dev/sda"}`, "deviceName=/dev/nvme0n1": `{"devicePath":"/dev/nvme0n1"}`,
		"path=pci-0000:00:1f.2-ata-1": `{"devicePath":"/dev/disk/by-path/pci-0000:00:1f.2-ata-1"}`,
		"serialNumber=0123":           `{"serial":"0123"}`,
		"vendor=Acme, Inc.,model=X=1": `{"modelContains":"X=1","vendorContains":"Acme, Inc."}`,
		"minSizeGigabytes=100":        `{"minSizeGiB":100}`, "size=480GB": `{"minSizeGiB":447}`, "size=1.5TiB": `{"minSizeGiB":1536}`,
		"rotational=false": `{"rotational":false}`,
		"":                 "!want K=V", "sda": "!want K=V", "serial=": "!want K=V", "colour=red": "!want K=V",
		"size=0": "!least size", "size=500MB": "!least size", "size=NaN": "!least size", "size=480000000000": "!least size",
		"rotational=maybe": "!true or false", "name=sda,path=sdb": "!twice",
	} {
		var flag hintFlag
		err := flag.Set(input)
		got, _ := json.Marshal(flag.hints)
		checkParsed(t, input, string(got), err, want)
	}
}

func TestEveryDiskHintHasAFlag(t *testing.T) {
	for field := range reflect.TypeFor[api.DiskHints]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		var flag hintFlag
		if err := flag.Set(name + "=1"); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if reflect.ValueOf(flag.hints).FieldByIndex(field.Index).IsZero() || flag.patch()[name] == nil {
			t.Errorf("%s is not sent", name)
		}
		if !strings.HasPrefix(hintsText(flag.hints), name+"=") || !slices.Contains(strings.FieldsFunc(hintList, isSeparator), name) {
			t.Errorf("%s is not shown", name)
		}
	}
}

func isSeparator(r rune) bool { return r == ',' || r == ' ' }

func TestParseExpiry(t *testing.T) {
	now := time.Date(2030, 1, 1, 6, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "30d": 720 * time.Hour, "2030-01-02": 18 * time.Hour, "2030-01-01T09:00:00+02:00": time.Hour,
		"": 0, "30": 0, "-1h": 0, "-1d": 0, "2029-12-31": 0, "4000d": 0, "99999999d": 0,
	} {
		if got, err := parseExpiry(text, now); (err != nil) != (want == 0) || (err == nil && got.Sub(now) != want) {
			t.Errorf("%q gives %v, %v; want %v from now", text, got, err, want)
		}
	}
}
