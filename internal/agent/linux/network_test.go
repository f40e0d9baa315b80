//go:build linux

package linux

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
)

func dhcpMessage(address string, options ...dhcpv4.Option) *dhcpv4.DHCPv4 {
	return &dhcpv4.DHCPv4{YourIPAddr: net.ParseIP(address), Options: dhcpv4.OptionsFromList(options...)}
}

func TestLeaseSettings(t *testing.T) {
	_, subnet, _ := net.ParseCIDR("10.9.0.0/16")
	offer := dhcpMessage("10.0.0.5", dhcpv4.OptSubnetMask(net.CIDRMask(24, 32)), dhcpv4.OptRouter(net.ParseIP("10.0.0.1")),
		dhcpv4.OptDNS(net.ParseIP("10.0.0.2")), dhcpv4.OptDomainName("lab"))
	for want, lease := range map[string]nclient4.Lease{
		"10.0.0.5/8 [] [] 1h0m0s": {Offer: dhcpMessage("10.0.0.5"), ACK: dhcpMessage("10.0.0.5")},
		"10.0.0.5/24 [10.0.0.2] [lab] 10s 0.0.0.0/0>10.0.0.1": {
			Offer: offer, ACK: dhcpMessage("0.0.0.0", dhcpv4.OptIPAddressLeaseTime(0)),
		},
		"10.0.0.5/24 [10.0.0.2] [lab] 5m0s 10.9.0.0/16>10.0.0.9": {
			Offer: offer, ACK: dhcpMessage("10.0.0.5", dhcpv4.OptIPAddressLeaseTime(5*time.Minute),
				dhcpv4.OptClasslessStaticRoute(&dhcpv4.Route{Dest: subnet, Router: net.ParseIP("10.0.0.9")})),
		},
	} {
		s, life := leaseSettings(&lease)
		got := fmt.Sprint(&s.address, s.dns, s.search, life)
		for _, r := range s.routes {
			got += fmt.Sprintf(" %s>%s", r.to, r.gateway)
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestProxyOfferIsPassedOver(t *testing.T) {
	offer := dhcpv4.OptMessageType(dhcpv4.MessageTypeOffer)
	if offersAddress(dhcpMessage("0.0.0.0", offer)) || !offersAddress(dhcpMessage("10.0.0.5", offer)) {
		t.Error("only an offer with an address counts")
	}
}

func TestAdvertisedDNS(t *testing.T) {
	header, server := "\x86"+strings.Repeat("\x00", 15), string(net.ParseIP("2001:db8::53"))
	const mtu, dns, withdrawn = "\x05\x01\x00\x00\x00\x00\x05\xdc", "\x19\x03\x00\x00\x00\x00\x00\x3c", "\x19\x03\x00\x00\x00\x00\x00\x00"
	for packet, want := range map[string]string{
		header + mtu + dns + server:        "[2001:db8::53]",
		header + withdrawn + server:        "[]",
		header + dns + server[:15]:         "[]",
		header + header + dns + server:     "[]", // an option of no length
		"\x87" + header[1:] + dns + server: "[]",
		"\x86":                             "[]",
	} {
		if got := fmt.Sprint(advertisedDNS([]byte(packet))); got != want {
			t.Errorf("%x: got %s, want %s", packet, got, want)
		}
	}
}

func TestResolvConf(t *testing.T) {
	got := resolvConf(map[string]settings{
		"eth0": {dns: []net.IP{{10, 0, 0, 1}}, search: []string{"a\nnameserver"}},
		"eth1": {dns: []net.IP{{10, 0, 1, 1}}, search: []string{"lab"}},
	}, "eth1")
	if want := "nameserver 10.0.1.1\nnameserver 10.0.0.1\nsearch lab a nameserver\noptions timeout:2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHasConnection(t *testing.T) {
	const header = "  sl  local_address rem_address   st tx_queue\n"
	sys := tree(t.TempDir())
	files{"proc/net/tcp": header + "   0: 0F02000A:A000 0202000A:01BB 02 00000001\n"}.write(t, sys, "")
	if sys.hasConnection() {
		t.Error("an unanswered SYN counts as a connection")
	}
	files{"proc/net/tcp6": header + "   0: 00:A000 01:01BB 01 00000000\n"}.write(t, sys, "")
	if !sys.hasConnection() {
		t.Error("a connection over IPv6 does not count")
	}
}
