package lldp

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/hostd-project/hostd/api"
)

func field(kind int, value string) string {
	return string([]byte{byte(kind<<1 | len(value)>>8), byte(len(value))}) + value
}

var (
	chassis, port, ttl = field(1, "\x04\x00\x1c\x73\xaa\xbb\xcc"), field(2, "\x05Ethernet7"), field(3, "\x00\x78")
	start              = chassis + port + ttl
)

func TestParse(t *testing.T) {
	const mac = "00:1c:73:aa:bb:cc"
	for name, c := range map[string]struct {
		frame string
		want  api.Neighbour
	}{
		"whole": {
			start + field(4, "to web1") + field(5, "leaf1\x00") + field(127, "\x00\x80\xc2\x01\x00\x2a") + field(0, "") + "\xff\xff",
			api.Neighbour{Chassis: mac, Port: "Ethernet7", PortName: "to web1", SystemName: "leaf1", VLAN: 42},
		},
		"addresses":       {field(1, "\x05\x01\xc0\x00\x02\x01") + field(2, "\x03\x00\x1c\x73\xaa\xbb\xcc") + ttl, api.Neighbour{Chassis: "192.0.2.1", Port: mac}},
		"terminal escape": {start + field(5, "\x1b[2J"), api.Neighbour{Chassis: mac, Port: "Ethernet7", SystemName: "1b:5b:32:4a"}},
		"impossible VLAN": {start + field(127, "\x00\x80\xc2\x01\xff\xff"), api.Neighbour{Chassis: mac, Port: "Ethernet7"}},
		"no time to live": {frame: chassis + port},
		"out of order":    {frame: port + chassis + ttl},
		"second chassis":  {frame: start + chassis},
		"empty id":        {frame: field(1, "\x04") + port + ttl},
		"cut short":       {frame: start + field(5, "leaf1")[:4]},
	} {
		got, life, ok := Parse([]byte(c.frame))
		if ok != (c.want.Port != "") || ok && (got != c.want || life != 2*time.Minute) {
			t.Errorf("%s: got %+v for %s, %v", name, got, life, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(start + field(4, strings.Repeat("\xff", 511)) + field(5, strings.Repeat("a", 511))))
	f.Fuzz(func(t *testing.T, payload []byte) {
		n, _, _ := Parse(payload)
		for _, text := range []string{n.Chassis, n.Port, n.PortName, n.SystemName} {
			if len(text) > maxText || strings.ContainsFunc(text, unicode.IsControl) {
				t.Errorf("got %q", text)
			}
		}
	})
}
