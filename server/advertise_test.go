package server

import (
	"net"
	"testing"
)

func TestAdvertisedAddress(t *testing.T) {
	machine := func(ips ...string) func() ([]net.Addr, error) {
		return func() (addresses []net.Addr, _ error) {
			for _, ip := range ips {
				addresses = append(addresses, &net.IPNet{IP: net.ParseIP(ip)})
			}
			return addresses, nil
		}
	}
	one, two := machine("127.0.0.1", "192.0.2.1", "fe80::1"), machine("192.0.2.1", "198.51.100.1")
	for _, c := range []struct {
		given, bound string
		local        func() ([]net.Addr, error)
		want         string
	}{
		{"", "127.0.0.1", two, "127.0.0.1:80"},
		{"", "::", one, "192.0.2.1:80"},
		{"", "::", two, ""},
		{"", "::", machine("127.0.0.1", "::1", "fe80::1", "2001:db8::1"), "[2001:db8::1]:80"},
		{"", "::", machine("2001:db8::1", "192.0.2.1"), "192.0.2.1:80"},
		{"", "::", machine("2001:db8::1", "2001:db8::2"), ""},
		{"", "2001:db8::1", two, "[2001:db8::1]:80"},
		{"", "fe80::1", two, ""},
		{"boot.example", "::", two, "boot.example:80"},
		{"[2001:db8::1]:81", "::", two, "[2001:db8::1]:81"},
		{"2001:db8::1", "::", two, "[2001:db8::1]:80"},
		{"http://boot.example", "::", two, ""},
		{"boot.example\nshell", "::", two, ""},
		{"0.0.0.0", "::", two, ""},
	} {
		if got, err := advertised(c.given, &net.TCPAddr{IP: net.ParseIP(c.bound), Port: 80}, c.local); got != c.want {
			t.Errorf("%q on %s: got %q, %v; want %q", c.given, c.bound, got, err, c.want)
		}
	}
}
