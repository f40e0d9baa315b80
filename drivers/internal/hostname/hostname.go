// Package hostname spells the host and port of a BMC address alike for every driver.
package hostname

import (
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var name = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.)*[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.?$`)

// Normal returns the host without brackets, and whether a BMC can have it.
func Normal(u *url.URL) (string, bool) {
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
		bracketed := strings.HasPrefix(u.Host, "[")
		ok := ip.Is6() == bracketed
		ip = ip.Unmap()
		return ip.String(), ok && !ip.IsUnspecified() && !ip.IsMulticast()
	}
	host := strings.ToLower(u.Hostname())
	// Digits and dots alone are a mistyped IP address, not a name.
	return host, len(host) <= 254 && name.MatchString(host) && strings.Trim(host, "0123456789.") != ""
}

// Port returns the port, or 0 if the address names none, and whether it is well formed.
func Port(u *url.URL) (int, bool) {
	if u.Port() == "" && !strings.HasSuffix(u.Host, ":") {
		return 0, true
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return int(port), err == nil && port != 0
}
