package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// dnsName matches a host name that is safe in a boot script or a certificate.
var dnsName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?$`)

// advertised returns the HOST:PORT that clients are told to use, from the flag's value and the address that
// the listener is bound to. It ends up in boot scripts, so it is checked strictly.
func advertised(given string, bound *net.TCPAddr, local func() ([]net.Addr, error)) (string, error) {
	host, port, err := net.SplitHostPort(given)
	if err != nil {
		host, port = strings.Trim(given, "[]"), strconv.Itoa(bound.Port)
	}
	if host == "" {
		if host = bound.IP.String(); bound.IP.IsUnspecified() {
			if host, err = onlyAddress(local); err != nil {
				return "", err
			}
		}
	}
	ip, notIP := netip.ParseAddr(host)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || ip.Zone() != "" || ip.IsUnspecified() ||
		(notIP != nil && !dnsName.MatchString(host)) {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT", given)
	}
	if ip.Is6() && ip.IsLinkLocalUnicast() {
		return "", fmt.Errorf("%s is link-local, and a URL cannot tell a machine which of its links is meant; use a global or unique local address", host)
	}
	return net.JoinHostPort(host, port), nil
}

// onlyAddress returns the machine's IPv4 address if it has just one, or with none, its one IPv6 address. It
// is used for a listener that is bound to every address.
func onlyAddress(local func() ([]net.Addr, error)) (string, error) {
	all, err := local()
	if err != nil {
		return "", err
	}
	var usable, ipv6 []string
	for _, a := range all {
		if n, ok := a.(*net.IPNet); ok && n.IP.IsGlobalUnicast() && n.IP.To4() != nil {
			usable = append(usable, n.IP.String())
		} else if ok && n.IP.IsGlobalUnicast() {
			ipv6 = append(ipv6, n.IP.String())
		}
	}
	if len(usable) == 0 {
		usable = ipv6
	}
	if len(usable) != 1 {
		return "", fmt.Errorf("the listener is on every address, so say which one machines should use; this machine has %v", usable)
	}
	return usable[0], nil
}

// advertisedURLs is advertised for a comma-separated list, and puts scheme before each address. Only agents,
// which use https, can take more than one.
func advertisedURLs(scheme, given string, bound *net.TCPAddr) (string, error) {
	const most = 16
	all := strings.Split(given, ",")
	switch {
	case len(all) > 1 && scheme != "https://":
		return "", errors.New("a BMC or an OS takes one URL, so give one address; with several daemons, a floating one")
	case len(all) > most:
		return "", fmt.Errorf("there are %d addresses, and the limit is %d", len(all), most)
	}
	for i, one := range all {
		if one = strings.TrimSpace(one); one == "" && len(all) > 1 {
			return "", fmt.Errorf("%q has an empty address", given)
		}
		address, err := advertised(one, bound, net.InterfaceAddrs)
		if err != nil {
			return "", err
		}
		all[i] = scheme + address
	}
	return strings.Join(all, ","), nil
}
