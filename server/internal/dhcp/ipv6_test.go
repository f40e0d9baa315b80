package dhcp

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	d6 "github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/hostd-project/hostd/provisioner"
)

var own6 = []netip.Prefix{netip.MustParsePrefix("fd00::1/64")}

func full6() Config {
	return Config{
		Mode: Full, Interface: "eth0", Range: Range{ip("fd00::1"), ip("fd00::3")}, DNS: []netip.Addr{ip("fd00::53")},
		Subnets:      []Subnet{{Prefix: netip.MustParsePrefix("fd01::/64"), Range: Range{ip("fd01::1"), ip("fd01::9")}}},
		Reservations: []Reservation{{"52:54:00:00:00:c8", ip("fd00::200")}},
	}
}

// rig6 has a kernel that knows the MAC of fe80::1, and of no other neighbour.
type rig6 struct{ *rig }

func start6(t testing.TB) rig6 {
	r := rig6{&rig{t: t, leases: map[netip.Addr]provisioner.DHCPLease{}}}
	r.restart()
	return r
}

func (r rig6) restart() {
	var err error
	r.s, err = newServer(full6(), own6, r, r, slog.New(slog.DiscardHandler))
	same(r.t, err, nil)
	r.s.neighbour = func(from *net.UDPAddr) net.HardwareAddr {
		return map[string]net.HardwareAddr{"fe80::1": hardware(1)}[from.IP.String()]
	}
}

func hardware(n byte) net.HardwareAddr { return net.HardwareAddr{0x52, 0x54, 0, 0, 0, n} }

// linkLocal is the address that follows from hardware(n).
func linkLocal(n byte) string { return fmt.Sprintf("fe80::5054:ff:fe00:%x", n) }

// message has a DUID with no MAC in it, and names the server if its kind has to.
func (r rig6) message(kind d6.MessageType, more ...d6.Modifier) *d6.Message {
	m, _ := d6.NewMessage(d6.WithClientID(&d6.DUIDUUID{UUID: [16]byte{15: 7}}), d6.WithIAID([4]byte{1, 2, 3, 4}))
	switch m.MessageType = kind; kind {
	case d6.MessageTypeRequest, d6.MessageTypeRenew, d6.MessageTypeRelease, d6.MessageTypeDecline:
		m.AddOption(d6.OptServerID(r.s.duid()))
	default:
	}
	for _, modify := range more {
		modify(m)
	}
	return m
}

func holding(a string) d6.Modifier { return d6.WithIANA(d6.OptIAAddress{IPv6Addr: net.ParseIP(a)}) }

func booting(arch iana.Arch) d6.Modifier {
	return func(m d6.DHCPv6) {
		d6.WithNetboot(m)
		d6.WithArchType(arch)(m)
	}
}

// expect compares the reply's kind, status, addresses and boot file.
func (r rig6) expect(want, from string, packet d6.DHCPv6) *d6.Message {
	r.t.Helper()
	outer := r.s.answer6(r.t.Context(), packet.ToBytes(), &net.UDPAddr{IP: net.ParseIP(from)})
	if outer == nil {
		same(r.t, "", want)
		return nil
	}
	outer, err := d6.FromBytes(outer.ToBytes())
	same(r.t, err, nil)
	same(r.t, outer.IsRelay(), packet.IsRelay())
	reply, _ := outer.GetInnerMessage()
	got := reply.MessageType.String()
	if status := reply.Options.Status(); status != nil {
		got += " " + status.StatusCode.String()
	}
	for _, granted := range reply.Options.IANA() {
		same(r.t, granted.IaId, [4]byte{1, 2, 3, 4})
		for _, a := range granted.Options.Addresses() {
			got += fmt.Sprint(" ", a.IPv6Addr, " ", a.ValidLifetime)
		}
	}
	same(r.t, strings.TrimSpace(got+" "+reply.Options.BootFileURL()), want)
	return reply
}

const solicit, request6 = d6.MessageTypeSolicit, d6.MessageTypeRequest

func TestLifeOfIPv6Leases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start6(t)
		one, two, three := linkLocal(1), linkLocal(2), linkLocal(3)
		offer := r.expect("ADVERTISE fd00::2 1h0m0s", one, r.message(solicit))
		same(t, fmt.Sprint(offer.Options.DNS(), r.commits), "[fd00::53] 0")
		r.expect("", one, r.message(request6, d6.WithServerID(&d6.DUIDUUID{})))
		r.broken = errors.New("the disk is full")
		r.expect("", one, r.message(request6))
		r.broken = nil
		r.expect("REPLY fd00::2 1h0m0s", one, r.message(request6, holding("fd00::2")))
		r.expect("REPLY Success", one, r.message(d6.MessageTypeRelease, holding("fd00::2")))

		r.restart()
		r.expect("REPLY fd00::3 1h0m0s", two, r.message(request6, holding("fd00::2")))
		r.expect("", three, r.message(solicit))
		// The OS has another DUID, and an address that hides its MAC.
		r.expect("ADVERTISE fd00::2 1h0m0s", "fe80::1", r.message(solicit, d6.WithClientID(&d6.DUIDEN{EnterpriseNumber: 43793})))
		time.Sleep(30 * time.Minute)
		renewed := r.expect("REPLY fd00::2 1h0m0s", one, r.message(d6.MessageTypeRenew, holding("fd00::2"))).Options.OneIANA()
		same(t, fmt.Sprint(renewed.T1, renewed.T2), "30m0s 48m0s")
		r.expect("REPLY fd00::2 1h0m0s fd00::3 0s", one, r.message(d6.MessageTypeRebind, holding("fd00::3")))
		r.expect("REPLY Success", one, r.message(d6.MessageTypeConfirm, holding("fd00::2")))
		r.expect("REPLY NotOnLink", one, r.message(d6.MessageTypeConfirm, holding("fd01::2")))

		r.expect("REPLY Success", two, r.message(d6.MessageTypeDecline, holding("fd00::3")))
		r.expect("", two, r.message(solicit))
		time.Sleep(declineHold)
		r.expect("ADVERTISE fd00::3 1h0m0s", three, r.message(solicit))
	})
}

func TestIPv6AnswersOnlyKnownMachines(t *testing.T) {
	r := start6(t)
	for kind := range d6.MessageTypeInformationRequest + 1 {
		r.expect("", linkLocal(100), r.message(kind, booting(7), holding("fd00::2")))
	}
	// A DUID can hold the MAC of another NIC.
	borrowed := r.message(solicit, d6.WithClientID(&d6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: hardware(1)}))
	for _, from := range []string{linkLocal(100), "fe80::2", "fd00::5054:ff:fe00:1"} {
		r.expect("", from, borrowed)
	}
	r.expect("ADVERTISE fd00::200 1h0m0s", linkLocal(200), r.message(solicit, booting(7)))
}

func TestIPv6BootFiles(t *testing.T) {
	r := start6(t)
	const offer = "ADVERTISE fd00::2 1h0m0s tftp://[fd00::1]/loader"
	same(t, len(r.expect(offer, linkLocal(1), r.message(solicit, booting(7))).Options.VendorClasses()), 0)
	same(t, fmt.Sprintf("%s", r.expect(offer, linkLocal(1), r.message(solicit, booting(16))).Options.VendorClass(343)), "[HTTPClient]")
	r.expect("REPLY tftp://[fd00::1]/loader", linkLocal(1), r.message(d6.MessageTypeInformationRequest, booting(7)))

	machine := provisioner.Machine{MAC: "m", UUID: "00000000-0000-0000-0000-000000000007", Arch: "arm64"}
	same(t, identify6(r.message(solicit, booting(11), d6.WithUserClass([]byte("iPXE"))), "m"), Client{Machine: machine, Firmware: UEFI, IPXE: true})
	same(t, identify6(r.message(solicit, booting(6)), "m").Firmware, Unsupported)
}

func relayed(m d6.DHCPv6, link, peer string, more ...d6.Modifier) d6.DHCPv6 {
	relay, _ := d6.EncapsulateRelay(m, d6.MessageTypeRelayForward, net.ParseIP(link), net.ParseIP(peer))
	for _, modify := range more {
		modify(relay)
	}
	return relay
}

func TestIPv6Relays(t *testing.T) {
	r := start6(t)
	m := r.message(solicit)
	r.expect("ADVERTISE fd01::2 1h0m0s", "fd01::1", relayed(m, "fd01::1", linkLocal(1)))
	r.expect("ADVERTISE fd01::2 1h0m0s", "fd01::1", relayed(m, "fd01::1", "fe80::2", d6.WithClientLinkLayerAddress(iana.HWTypeEthernet, hardware(1))))
	r.expect("ADVERTISE fd01::2 1h0m0s", "fd02::1", relayed(relayed(m, "fd01::1", linkLocal(1)), "fd02::1", "fd01::1"))
	r.expect("", "fd01::1", relayed(m, "fd01::1", "fe80::1"))
	r.expect("", "fd01::1", relayed(m, "fd01::1", linkLocal(100)))
	r.expect("", "fd02::1", relayed(m, "fd02::1", linkLocal(1)))

	bySwitch := relayed(m, "::", linkLocal(1))
	r.expect("ADVERTISE fd00::2 1h0m0s", linkLocal(1), bySwitch)
	r.expect("ADVERTISE fd01::2 1h0m0s", "fd01::1", relayed(bySwitch, "fd01::1", linkLocal(1)))
	r.expect("", "fd01::1", bySwitch)
}

func TestBadIPv6SettingsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"<nil>":                  func(c *Config) { c.Range.Last, c.RouterAdvertisements = ip("fd00::1:0"), true },
		"at most 65536":          func(c *Config) { c.Range.Last = ip("fd00::1:1") },
		"upwards":                func(c *Config) { c.Range.Last = ip("fd00::1:0:0:2") },
		"cannot name a router":   func(c *Config) { c.Router = ip("fd00::9") },
		"either IPv4 or IPv6":    func(c *Config) { c.Subnets = full().Subnets },
		"IPv6 addresses":         func(c *Config) { c.DNS = full().DNS },
		"in any subnet":          func(c *Config) { c.Reservations = full().Reservations },
		"--dhcp-ra needs":        func(c *Config) { *c = full(); c.RouterAdvertisements = true },
		"tftp gives out no addr": func(c *Config) { c.Mode = TFTP },
	} {
		c := full6()
		spoil(&c)
		_, _, err := c.resolveSubnets(own6)
		if err = cmp.Or(c.checkMode(), err); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	same(t, new(Range).UnmarshalText([]byte("10.0.0.1-fd00::1")) != nil, true)
}

func FuzzIPv6Packet(f *testing.F) {
	r := start6(f)
	f.Add(r.message(solicit, booting(7)).ToBytes())
	f.Add(relayed(r.message(request6, holding("fd01::2")), "fd01::1", linkLocal(1)).ToBytes())
	f.Fuzz(func(t *testing.T, packet []byte) {
		r := start6(t)
		if reply := r.s.answer6(t.Context(), packet, &net.UDPAddr{IP: net.ParseIP(linkLocal(1))}); reply != nil {
			reply.ToBytes()
		}
		for given := range r.leases {
			if !slices.Contains([]netip.Addr{ip("fd00::2"), ip("fd00::3"), ip("fd00::200")}, given) && !full6().Subnets[0].Range.contains(given) {
				t.Fatalf("%s was given out", given)
			}
		}
	})
}
