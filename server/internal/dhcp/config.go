package dhcp

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Mode is how much of DHCP is served.
type Mode string

// The modes. The empty one is Off. TFTP leaves all of DHCP to another server.
const (
	Off   Mode = "off"
	TFTP  Mode = "tftp"
	Proxy Mode = "proxy"
	Full  Mode = "full"
)

// DefaultLeaseTime is the lease time of a Config that has none.
const DefaultLeaseTime = time.Hour

const (
	maxRangeSize = 1 << 16
	maxDNS       = 8
	maxLeaseTime = 365 * 24 * time.Hour
)

// Config is how to serve DHCP. All but Mode and Interface are for Full, whose addresses are all IPv4 or
// all IPv6.
type Config struct {
	Mode      Mode
	Interface string
	// Range and Router are for the interface's own subnet.
	Range  Range
	Router netip.Addr
	// DNS is for every subnet that names none.
	DNS       []netip.Addr
	LeaseTime time.Duration
	// Subnets are reached through relays.
	Subnets      []Subnet
	Reservations []Reservation
	// RouterAdvertisements is for an IPv6 link that has no router to send them.
	RouterAdvertisements bool
}

// Range is the addresses from First to Last. The zero value has none.
type Range struct{ First, Last netip.Addr }

// Subnet is a network that gets leases.
type Subnet struct {
	Prefix netip.Prefix
	Range  Range
	Router netip.Addr
	DNS    []netip.Addr
}

// Reservation ties an address to a MAC, which need not be a host's.
type Reservation struct {
	MAC     string
	Address netip.Addr
}

// Enabled says whether anything is served.
func (c Config) Enabled() bool { return c.Mode != "" && c.Mode != Off }

// IPv6 says whether DHCPv6 is served, in place of DHCPv4. The first address to give out decides.
func (c Config) IPv6() bool {
	first := c.Range.First
	for _, s := range c.Subnets {
		first = cmp.Or(first, s.Prefix.Addr())
	}
	for _, r := range c.Reservations {
		first = cmp.Or(first, r.Address)
	}
	return c.Mode == Full && first.Is6()
}

// UnmarshalText reads FIRST-LAST.
func (r *Range) UnmarshalText(text []byte) error {
	first, last, _ := strings.Cut(string(text), "-")
	if cmp.Or(r.First.UnmarshalText([]byte(first)), r.Last.UnmarshalText([]byte(last))) != nil || !r.First.IsValid() || r.First.BitLen() != r.Last.BitLen() {
		return fmt.Errorf("the range %.80q is not FIRST-LAST, such as 10.0.0.100-10.0.0.200 or fd00::100-fd00::200", text)
	}
	return nil
}

// MarshalText writes FIRST-LAST, or nothing.
func (r Range) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Range) String() string {
	if r == (Range{}) {
		return ""
	}
	return r.First.String() + "-" + r.Last.String()
}

func (r Range) contains(a netip.Addr) bool {
	return r.First.IsValid() && r.First.Compare(a) <= 0 && a.Compare(r.Last) <= 0
}

func (r Range) isTooLong() bool {
	first, last := new(big.Int).SetBytes(r.First.AsSlice()), new(big.Int).SetBytes(r.Last.AsSlice())
	return last.Sub(last, first).Cmp(big.NewInt(maxRangeSize)) >= 0
}

// UnmarshalText reads CIDR,router=IP[,range=FIRST-LAST][,dns=IP]...
func (s *Subnet) UnmarshalText(text []byte) (err error) {
	parts := strings.Split(string(text), ",")
	*s = Subnet{}
	s.Prefix, err = netip.ParsePrefix(parts[0])
	for _, part := range parts[1:] {
		var bad error
		switch key, value, _ := strings.Cut(strings.TrimSpace(part), "="); key {
		case "range":
			bad = s.Range.UnmarshalText([]byte(value))
		case "router":
			s.Router, bad = netip.ParseAddr(value)
		case "dns":
			var server netip.Addr
			server, bad = netip.ParseAddr(value)
			s.DNS = append(s.DNS, server)
		default:
			bad = fmt.Errorf("%.40q is not a setting", key)
		}
		err = cmp.Or(err, bad)
	}
	if err != nil {
		return fmt.Errorf("want CIDR,router=IP[,range=FIRST-LAST][,dns=IP]: %w", err)
	}
	return nil
}

// UnmarshalText reads MAC=IP.
func (r *Reservation) UnmarshalText(text []byte) (err error) {
	mac, address, _ := strings.Cut(string(text), "=")
	if r.MAC, err = api.ParseMAC(mac); err == nil {
		r.Address, err = netip.ParseAddr(address)
	}
	if err != nil {
		return fmt.Errorf("want MAC=IP: %w", err)
	}
	return nil
}

// Validate checks the settings, and that they fit the interface. It opens no port.
func (c Config) Validate() error {
	if err := c.checkMode(); err != nil || !c.Enabled() {
		return err
	}
	addresses, err := c.interfaceAddresses()
	if err == nil && c.Mode != TFTP {
		_, _, err = c.resolveSubnets(addresses)
	}
	return err
}

func (c Config) checkMode() error {
	leases := c.Range != Range{} || len(c.Subnets)+len(c.Reservations) > 0
	switch {
	case c.Enabled() && c.Mode != TFTP && c.Mode != Proxy && c.Mode != Full:
		return fmt.Errorf("--dhcp is %.40q, and must be off, tftp, proxy or full", c.Mode)
	case !c.Enabled():
		return nil
	case c.Interface == "":
		return fmt.Errorf("--dhcp %s needs --dhcp-interface", c.Mode)
	case c.Mode != Full && (leases || c.Router.IsValid() || len(c.DNS) > 0):
		return fmt.Errorf("--dhcp %s gives out no addresses; use --dhcp full, or drop the ranges, subnets, reservations, router and DNS", c.Mode)
	case c.Mode == Full && !leases:
		return errors.New("--dhcp full needs --dhcp-range, --dhcp-subnet or --dhcp-reserve")
	case c.RouterAdvertisements && !c.IPv6():
		return errors.New("--dhcp-ra needs --dhcp full with IPv6 addresses")
	case c.LeaseTime != 0 && (c.LeaseTime < time.Minute || c.LeaseTime > maxLeaseTime):
		return errors.New("--dhcp-lease-time must be from 1m to 8760h")
	}
	return nil
}

// resolveSubnets checks the settings against the interface's addresses. It returns the server's address and
// the subnets to serve, with the interface's own first.
func (c Config) resolveSubnets(addresses []netip.Prefix) (self netip.Addr, subnets []Subnet, err error) {
	own := addresses[max(0, slices.IndexFunc(addresses, func(p netip.Prefix) bool { return p.Contains(c.Range.First) }))]
	if c.Mode != Full {
		return own.Addr(), nil, nil
	}
	subnets = append([]Subnet{{Prefix: own.Masked(), Range: c.Range, Router: c.Router}}, c.Subnets...)
	for i := range subnets {
		s := &subnets[i]
		if len(s.DNS) == 0 {
			s.DNS = c.DNS
		}
		name := "--dhcp-subnet " + s.Prefix.String()
		if i == 0 {
			name = fmt.Sprintf("DHCP on %s (%s)", c.Interface, own)
		}
		if err := s.check(c.IPv6()); err != nil {
			return self, nil, fmt.Errorf("%s: %w", name, err)
		}
		if i > 0 && !c.IPv6() && !s.Router.IsValid() {
			return self, nil, fmt.Errorf("%s needs router=IP, or its machines cannot reach hostd", name)
		}
		if j := slices.IndexFunc(subnets[:i], func(o Subnet) bool { return o.Prefix.Overlaps(s.Prefix) }); j >= 0 {
			return self, nil, fmt.Errorf("%s overlaps %s; the interface's own subnet takes --dhcp-range", name, subnets[j].Prefix)
		}
	}
	return own.Addr(), subnets, checkReservations(c.Reservations, subnets, addresses)
}

func (s Subnet) check(ipv6 bool) error {
	family, example := "IPv4", "10.1.0.0/24"
	if ipv6 {
		family, example = "IPv6", "fd00:1::/64"
	}
	foreign := func(a netip.Addr) bool { return !a.IsValid() || a.Is6() != ipv6 || a.Is4In6() || a.Zone() != "" }
	switch r := s.Range; {
	case foreign(s.Prefix.Addr()) || s.Prefix != s.Prefix.Masked():
		return fmt.Errorf("it is not an %s network, such as %s; one hostd serves either IPv4 or IPv6", family, example)
	case ipv6 && s.Router.IsValid():
		return errors.New("DHCPv6 cannot name a router; machines learn it from the router's own advertisements")
	case r != Range{} && (!s.hasHost(r.First) || !s.hasHost(r.Last)):
		return fmt.Errorf("the range %s is not within the subnet's host addresses", r)
	case r != Range{} && (r.Last.Less(r.First) || r.isTooLong()):
		return fmt.Errorf("the range %s must run upwards, over at most %d addresses", r, maxRangeSize)
	case s.Router.IsValid() && !s.hasHost(s.Router):
		return fmt.Errorf("the router %s is not in the subnet", s.Router)
	case len(s.DNS) > maxDNS || slices.ContainsFunc(s.DNS, foreign):
		return fmt.Errorf("the DNS servers must be at most %d %s addresses", maxDNS, family)
	}
	return nil
}

func checkReservations(all []Reservation, subnets []Subnet, own []netip.Prefix) error {
	addresses, clients := map[netip.Addr]bool{}, map[client]bool{}
	for _, r := range all {
		mac, _ := api.ParseMAC(r.MAC)
		s := subnetOf(subnets, r.Address)
		var problem string
		switch {
		case mac == "" || mac != r.MAC:
			problem = "the MAC is not spelt like 52:54:00:ab:cd:ef"
		case s == nil || !s.hasHost(r.Address):
			problem = "the address is not a host's in any subnet served"
		case r.Address == s.Router || slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Addr() == r.Address }):
			problem = "the address is the router's or this machine's"
		case addresses[r.Address] || clients[client{s.Prefix, mac}]:
			problem = "the address or the MAC is reserved twice"
		default:
			addresses[r.Address], clients[client{s.Prefix, mac}] = true, true
			continue
		}
		return fmt.Errorf("--dhcp-reserve %s=%s: %s", r.MAC, r.Address, problem)
	}
	return nil
}

// hasHost reports whether a is in the subnet, and is neither its network address nor its broadcast address.
func (s Subnet) hasHost(a netip.Addr) bool {
	return s.Prefix.Contains(a) && a != s.Prefix.Addr() && s.Prefix.Contains(a.Next())
}

func subnetOf(subnets []Subnet, a netip.Addr) *Subnet {
	if i := slices.IndexFunc(subnets, func(s Subnet) bool { return s.Prefix.Contains(a) }); i >= 0 {
		return &subnets[i]
	}
	return nil
}
