package dhcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	d4 "github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

var (
	ip  = netip.MustParseAddr
	own = []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}
)

// rig knows the MACs that end in a byte below 100.
type rig struct {
	t       testing.TB
	s       *Server
	leases  map[netip.Addr]provisioner.DHCPLease
	commits int
	broken  error
	to      string
}

func (*rig) Known(c Client) bool                            { return c.MAC[15:] < "64" }
func (*rig) File(Client) string                             { return "loader" }
func (*rig) Reached(context.Context, Client, api.BootStage) {}
func (*rig) Warn(string, ...any)                            {}
func (r *rig) DHCPLeases() []provisioner.DHCPLease          { return slices.Collect(maps.Values(r.leases)) }
func (r *rig) SaveDHCPLease(_ context.Context, l provisioner.DHCPLease) error {
	if r.broken == nil {
		r.leases[l.Address] = l
		r.commits++
	}
	return r.broken
}

func full() Config {
	return Config{
		Mode: Full, Interface: "eth0", Range: Range{ip("10.0.0.1"), ip("10.0.0.4")}, Router: ip("10.0.0.2"), DNS: []netip.Addr{ip("10.0.0.53")},
		Subnets:      []Subnet{{Prefix: netip.MustParsePrefix("10.1.0.0/24"), Router: ip("10.1.0.1"), Range: Range{ip("10.1.0.1"), ip("10.1.0.9")}}},
		Reservations: []Reservation{{"52:54:00:00:00:c8", ip("10.0.0.200")}},
	}
}

func start(t testing.TB, c Config) *rig {
	r := &rig{t: t, leases: map[netip.Addr]provisioner.DHCPLease{}}
	r.restart(c)
	return r
}

func (r *rig) restart(c Config) {
	var err error
	if r.s, err = newServer(c, own, r, r, slog.New(slog.DiscardHandler)); err != nil {
		r.t.Fatal(err)
	}
}

func request(kind d4.MessageType, n byte, more ...d4.Modifier) *d4.DHCPv4 {
	req, _ := d4.New(append(more, d4.WithMessageType(kind), d4.WithHwAddr(net.HardwareAddr{0x52, 0x54, 0, 0, 0, n}))...)
	return req
}

func wish(a string) d4.Modifier { return d4.WithOption(d4.OptRequestedIPAddress(net.ParseIP(a))) }
func has(a string) d4.Modifier  { return d4.WithClientIP(net.ParseIP(a)) }
func via(a string) d4.Modifier  { return d4.WithGatewayIP(net.ParseIP(a)) }
func pxe(arch byte) d4.Modifier {
	return func(d *d4.DHCPv4) { d.Options[60], d.Options[93] = []byte("PXEClient:Arch"), []byte{0, arch} }
}

// wire is a connection that delivers some packets and is then closed.
type wire struct {
	net.PacketConn
	in  chan []byte
	out []byte
	to  string
}

func (w *wire) ReadFrom(b []byte) (int, net.Addr, error) {
	if packet, ok := <-w.in; ok {
		return copy(b, packet), &net.UDPAddr{IP: net.IPv4(10, 0, 0, 77), Port: 4011}, nil
	}
	return 0, nil, net.ErrClosed
}

func (w *wire) WriteTo(b []byte, to net.Addr) (int, error) {
	w.out, w.to = b, to.String()
	return len(b), nil
}

func (r *rig) send(port Port, packet []byte) *d4.DHCPv4 {
	w := &wire{in: make(chan []byte, 1)}
	w.in <- packet
	close(w.in)
	same(r.t, r.s.Serve(context.Background(), w, port), nil)
	if r.to = w.to; w.out == nil {
		return nil
	}
	reply, err := d4.FromBytes(w.out)
	same(r.t, err, nil)
	return reply
}

func (r *rig) expect(want string, kind d4.MessageType, n byte, more ...d4.Modifier) *d4.DHCPv4 {
	r.t.Helper()
	got, reply := "", r.send(ServerPort, request(kind, n, more...).ToBytes())
	if reply != nil {
		got = fmt.Sprint(reply.MessageType(), " ", reply.YourIPAddr)
	}
	same(r.t, got, want)
	return reply
}

func same[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

const (
	discover = d4.MessageTypeDiscover
	take     = d4.MessageTypeRequest
)

func TestLifeOfLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, full())
		r.expect("", discover, 100)
		r.expect("", take, 100, wish("10.0.0.3"))
		offer := r.expect("OFFER 10.0.0.3", discover, 1, pxe(7))
		same(t, fmt.Sprint(r.to, offer.Router(), offer.DNS(), offer.SubnetMask(), offer.ServerIPAddr, " ", offer.BootFileName),
			"255.255.255.255:68[10.0.0.2] [10.0.0.53] ffffff00 10.0.0.1 loader")
		r.expect("NAK 0.0.0.0", take, 2, wish("10.0.0.3"))
		r.expect("", take, 1, wish("10.0.0.3"), d4.WithOption(d4.OptServerIdentifier(net.IPv4(10, 0, 0, 9))))
		for range 3 {
			same(t, r.expect("ACK 10.0.0.3", take, 1, wish("10.0.0.3")).BootFileName, "")
		}
		same(t, r.commits, 1)
		r.expect("NAK 0.0.0.0", take, 1, wish("10.0.0.4"))
		same(t, r.expect("OFFER 10.0.0.200", discover, 200, pxe(7)).BootFileName, "")

		r.restart(full())
		r.expect("OFFER 10.0.0.4", discover, 2, wish("10.0.0.3"))
		r.expect("", discover, 3)
		time.Sleep(30 * time.Minute)
		r.broken = errors.New("the disk is full")
		r.expect("", take, 1, has("10.0.0.3"))
		r.broken = nil
		same(t, r.expect("ACK 10.0.0.3", take, 1, has("10.0.0.3")).IPAddressLeaseTime(0), time.Hour)
		same(t, r.to, "10.0.0.3:68")
		same(t, r.expect("ACK 0.0.0.0", d4.MessageTypeInform, 4, has("10.0.0.90")).IPAddressLeaseTime(0), 0)

		r.expect("OFFER 10.0.0.4", discover, 2)
		r.expect("", d4.MessageTypeDecline, 2, wish("10.0.0.4"))
		r.expect("", d4.MessageTypeDecline, 2, wish("10.0.0.3"))
		r.expect("", d4.MessageTypeRelease, 2, has("10.0.0.3"))
		r.expect("", discover, 2)
		r.expect("", d4.MessageTypeRelease, 1, has("10.0.0.3"))
		r.expect("OFFER 10.0.0.3", discover, 2)
		time.Sleep(declineHold)
		r.expect("OFFER 10.0.0.4", discover, 3, wish("10.0.0.4"))
	})
}

func TestRelays(t *testing.T) {
	r := start(t, full())
	r.expect("", discover, 1, via("10.2.0.1"))
	offer := r.expect("OFFER 10.1.0.2", discover, 1, via("10.1.0.1"), d4.WithGeneric(d4.OptionRelayAgentInformation, []byte{1, 1, 7}))
	same(t, fmt.Sprint(r.to, offer.Router(), string(offer.Options[82])), "10.1.0.1:67[10.1.0.1]\x01\x01\x07")
	same(t, r.expect("NAK 0.0.0.0", take, 1, via("10.1.0.1"), wish("10.0.0.3")).IsBroadcast(), true)
	r.expect("ACK 10.1.0.2", take, 1, via("10.1.0.1"), wish("10.1.0.2"))
	r.expect("ACK 10.1.0.2", take, 1, has("10.1.0.2"))
}

func TestProxy(t *testing.T) {
	r := start(t, Config{Mode: Proxy})
	r.expect("", discover, 1)
	r.expect("", discover, 100, pxe(0))
	r.expect("", take, 1, pxe(0), wish("10.0.0.77"))
	same(t, r.expect("OFFER 0.0.0.0", discover, 1, pxe(0)).Options.Has(d4.OptionVendorSpecificInformation), true)
	same(t, r.expect("OFFER 0.0.0.0", discover, 1, pxe(7)).Options.Has(d4.OptionVendorSpecificInformation), false)
	same(t, r.expect("OFFER 0.0.0.0", discover, 1, pxe(16)).ClassIdentifier(), "HTTPClient")
	ack := r.send(ProxyPort, request(take, 1, pxe(7), has("10.0.0.77")).ToBytes())
	same(t, fmt.Sprintln(ack.MessageType(), ack.ClassIdentifier(), ack.BootFileName, r.to, r.commits), "ACK PXEClient loader 10.0.0.77:4011 0\n")
}

func TestIdentify(t *testing.T) {
	const mac = "52:54:00:00:00:01"
	for code, want := range map[byte]Firmware{0: BIOS, 6: Unsupported, 7: UEFI, 9: UEFI, 11: UEFI, 16: UEFIHTTP, 19: UEFIHTTP} {
		same(t, identify(request(discover, 1, pxe(code)), mac).Firmware, want)
	}
	req := request(discover, 1, pxe(0))
	same(t, identify(req, "2c:cf:67:00:00:01").Firmware, Unsupported)
	req.Options[97], req.Options[77] = []byte{0, 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15}, []byte("iPXE")
	same(t, identify(req, mac).UUID, "00010203-0405-0607-0809-0a0b0c0d0e0f")
	for features, limited := range map[string]bool{"": false, "\x13\x01\x01\x18\x01\x01": false, "\x18\x01\x01": true, "\x13\x01\x01": true} {
		req.Options[175] = []byte(features)
		c := identify(req, mac)
		same(t, [2]bool{c.IPXE, c.Limited}, [2]bool{true, limited})
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"proxy or full":    func(c *Config) { c.Mode = "on" },
		"--dhcp-interface": func(c *Config) { c.Interface = "" },
		"no addresses":     func(c *Config) { c.Mode = Proxy },
		"host addresses":   func(c *Config) { c.Range.Last = ip("10.0.0.255") },
		"upwards":          func(c *Config) { c.Range.First = ip("10.0.0.9") },
		"needs router":     func(c *Config) { c.Subnets[0].Router = netip.Addr{} },
		"overlaps":         func(c *Config) { c.Subnets[0].Prefix = netip.MustParsePrefix("10.0.0.0/8") },
		"twice":            func(c *Config) { c.Reservations = slices.Repeat(c.Reservations, 2) },
	} {
		c := full()
		spoil(&c)
		_, _, err := c.resolveSubnets(own)
		if err = cmp.Or(c.checkMode(), err); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzPacket(f *testing.F) {
	f.Add(request(discover, 1, pxe(7), d4.WithGeneric(optionIPXE, []byte{0x13, 1, 1})).ToBytes())
	f.Add(request(take, 1, via("10.1.0.1"), wish("10.1.0.2")).ToBytes())
	f.Fuzz(func(t *testing.T, packet []byte) {
		start(t, Config{Mode: Proxy}).send(ProxyPort, packet)
		if reply := start(t, full()).send(ServerPort, packet); reply != nil {
			given := address(reply.YourIPAddr)
			if given.IsValid() && !slices.Contains([]netip.Addr{ip("10.0.0.3"), ip("10.0.0.4"), ip("10.0.0.200")}, given) &&
				!(Range{ip("10.1.0.2"), ip("10.1.0.9")}).contains(given) {
				t.Fatalf("%s was given out", given)
			}
		}
	})
}
