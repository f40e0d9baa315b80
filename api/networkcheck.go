package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
)

// The limits on a Network.
const (
	// The settings have to fit in the per-boot archive.
	maxNetworkBytes = 32 << 10
	maxInterfaces   = 16
	maxBondMembers  = 8
	maxVLANs        = 64
	maxAddresses    = 16
	maxRoutes       = 64
	maxDNSServers   = 6
	maxSearch       = 6
	maxVLANID       = 4094
	maxMetric       = 65535

	minMTU, minIPv6MTU, defaultMTU, maxMTU = 576, 1280, 1500, 16000
)

var (
	bondModes     = []BondMode{BondActiveBackup, BondLACP, BondRoundRobin, BondXOR, BondBroadcast, BondTLB, BondALB}
	hashingModes  = []BondMode{BondLACP, BondXOR, BondTLB, BondALB}
	hashPolicies  = []HashPolicy{HashLayer2, HashLayer23, HashLayer34, HashEncap23, HashEncap34}
	domainPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{0,62}(\.[A-Za-z0-9_][A-Za-z0-9_-]{0,62})*\.?$`)
)

// Resolve checks the settings, and returns a copy that is ready to apply: every
// NIC has its MAC address, by default ownMAC, and gateways have become routes.
// A nil Network resolves to nil.
func (n *Network) Resolve(ownMAC string) (*Network, error) {
	if n == nil {
		return nil, nil
	}
	c := networkCheck{ownMAC: ownMAC, seen: map[string]string{}}
	c.limit("interfaces", len(n.Interfaces), maxInterfaces)
	c.limit("dns", len(n.DNS), maxDNSServers)
	c.limit("search", len(n.Search), maxSearch)
	if data, _ := json.Marshal(n); len(data) > maxNetworkBytes { // nothing in it can fail to marshal
		c.fail("interfaces", "the settings take %d bytes as JSON, and the limit is %d KiB", len(data), maxNetworkBytes>>10)
	}
	if c.err != nil {
		return nil, c.err
	}
	out := &Network{Search: slices.Clone(n.Search)}
	for i, nic := range n.Interfaces {
		out.Interfaces = append(out.Interfaces, c.iface(fmt.Sprintf("interfaces[%d]", i), nic))
	}
	for _, text := range n.DNS {
		out.DNS = append(out.DNS, c.address("dns", text).String())
	}
	for _, domain := range n.Search {
		if len(domain) > MaxNameLength || !domainPattern.MatchString(domain) {
			c.fail("search", "%.80q is not a domain name", domain)
		}
	}
	if len(n.DNS)+len(n.Search) > 0 && len(n.Addresses()) == 0 {
		// cloud-init would drop them.
		c.fail("dns", "servers and search domains need a static address; DHCP brings its own")
	}
	if c.err != nil {
		return nil, c.err
	}
	return out, nil
}

// networkCheck keeps the first error, so that the checks read as a list.
type networkCheck struct {
	ownMAC string
	// seen says where each thing that must be unique was first given.
	seen map[string]string
	err  error
}

func (c *networkCheck) fail(at, format string, args ...any) {
	if c.err == nil {
		c.err = Errorf(CodeInvalid, "%s: %s", at, fmt.Sprintf(format, args...))
	}
}

func (c *networkCheck) limit(at string, count, most int) {
	if count > most {
		c.fail(at, "there are %d, and the limit is %d", count, most)
	}
}

func (c *networkCheck) once(at, what string) {
	if first, ok := c.seen[what]; ok {
		c.fail(at, "%s is already given in %s", what, first)
	}
	c.seen[what] = at
}

func (c *networkCheck) mac(at, text string) string {
	mac, err := ParseMAC(text)
	if err != nil {
		c.fail(at, "%v", err)
	}
	c.once(at, "the NIC "+mac)
	return mac
}

func (c *networkCheck) address(at, text string) netip.Addr {
	ip, err := netip.ParseAddr(text)
	if err != nil || !usable(ip) {
		c.fail(at, "%.80q is not the IP address of a machine", text)
	}
	return ip
}

func usable(ip netip.Addr) bool {
	return (ip.IsGlobalUnicast() || ip.IsLinkLocalUnicast()) && ip.Zone() == "" && !ip.Is4In6()
}

func (c *networkCheck) iface(at string, in Interface) (out Interface) {
	switch {
	case in.Bond != nil && in.MAC != "":
		c.fail(at, "give a mac or a bond, not both")
	case in.Bond != nil:
		out.Bond = c.bond(at+".bond", *in.Bond)
	case in.MAC == "" && c.ownMAC == "":
		c.fail(at, "it names no NIC: give it a mac, or give the host one with --mac")
	default:
		out.MAC = c.mac(at+".mac", cmp.Or(in.MAC, c.ownMAC))
	}
	out.LinkSettings = c.link(at, in.LinkSettings, defaultMTU)
	c.limit(at+".vlans", len(in.VLANs), maxVLANs)
	mtu := cmp.Or(in.MTU, defaultMTU)
	for i, vlan := range in.VLANs {
		here := fmt.Sprintf("%s.vlans[%d]", at, i)
		if vlan.ID < 1 || vlan.ID > maxVLANID {
			c.fail(here+".id", "%d is not from 1 to %d", vlan.ID, maxVLANID)
		}
		if vlan.MTU > mtu {
			c.fail(here+".mtu", "%d is more than the %d of its interface", vlan.MTU, mtu)
		}
		c.once(here, fmt.Sprintf("VLAN %d of %s", vlan.ID, at))
		out.VLANs = append(out.VLANs, VLAN{ID: vlan.ID, LinkSettings: c.link(here, vlan.LinkSettings, mtu)})
	}
	return out
}

func (c *networkCheck) bond(at string, in Bond) *Bond {
	if !slices.Contains(bondModes, in.Mode) {
		c.fail(at+".mode", "%.40q is not one of %v", in.Mode, bondModes)
	}
	if len(in.Members) == 0 {
		c.fail(at+".members", "give the MAC address of each NIC")
	}
	c.limit(at+".members", len(in.Members), maxBondMembers)
	switch {
	case in.HashPolicy != "" && !slices.Contains(hashPolicies, in.HashPolicy):
		c.fail(at+".hashPolicy", "%.40q is not one of %v", in.HashPolicy, hashPolicies)
	case in.HashPolicy != "" && !slices.Contains(hashingModes, in.Mode):
		c.fail(at+".hashPolicy", "the mode %s has none; it is for %v", in.Mode, hashingModes)
	case in.LACPRate != "" && in.LACPRate != LACPSlow && in.LACPRate != LACPFast:
		c.fail(at+".lacpRate", "%.40q is not slow or fast", in.LACPRate)
	case in.LACPRate != "" && in.Mode != BondLACP:
		c.fail(at+".lacpRate", "the mode %s has none; it is for %s", in.Mode, BondLACP)
	}
	out := &Bond{Mode: in.Mode, HashPolicy: in.HashPolicy, LACPRate: in.LACPRate}
	for _, member := range in.Members {
		out.Members = append(out.Members, c.mac(at+".members", member))
	}
	return out
}

func (c *networkCheck) link(at string, in LinkSettings, inheritedMTU int) LinkSettings {
	out := LinkSettings{MTU: in.MTU, DHCP4: in.DHCP4, DHCP6: in.DHCP6, SLAAC: in.SLAAC}
	c.limit(at+".addresses", len(in.Addresses), maxAddresses)
	c.limit(at+".routes", len(in.Routes), maxRoutes)
	var own []netip.Prefix
	for _, text := range in.Addresses {
		p := c.ownAddress(at+".addresses", text)
		own, out.Addresses = append(own, p), append(out.Addresses, p.String())
	}
	static6 := slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Addr().Is6() })
	switch mtu := cmp.Or(in.MTU, inheritedMTU); {
	case mtu < minMTU || mtu > maxMTU:
		c.fail(at+".mtu", "%d is not from %d to %d", mtu, minMTU, maxMTU)
	case mtu < minIPv6MTU && (static6 || in.DHCP6 || in.SLAAC):
		c.fail(at+".mtu", "%d is less than the %d that IPv6 needs", mtu, minIPv6MTU)
	case in.SLAAC && in.DHCP6:
		c.fail(at, "give slaac or dhcp6, not both")
	case in.SLAAC && static6:
		c.fail(at, "give slaac or a static IPv6 address, not both: with one, cloud-init ignores router advertisements")
	}
	for _, text := range in.Gateways {
		all := "0.0.0.0/0"
		if c.address(at+".gateways", text).Is6() {
			all = "::/0"
		}
		out.Routes = append(out.Routes, c.route(at+".gateways", Route{To: all, Via: text}, own))
	}
	for i, r := range in.Routes {
		out.Routes = append(out.Routes, c.route(fmt.Sprintf("%s.routes[%d]", at, i), r, own))
	}
	return out
}

func (c *networkCheck) ownAddress(at, text string) netip.Prefix {
	p, err := netip.ParsePrefix(text)
	switch ip := p.Addr(); {
	case err != nil || p.Bits() == 0:
		c.fail(at, "%.80q is not an address with its prefix length, such as 192.0.2.5/24", text)
	case !usable(ip):
		c.fail(at, "%s cannot belong to a NIC", ip)
	case ip.Is4() && p.Bits() < 31 && (ip == p.Masked().Addr() || !p.Contains(ip.Next())):
		c.fail(at, "%s is the first or last address of its subnet, which no machine can have", p)
	case !ip.IsLinkLocalUnicast():
		c.once(at, "the address "+ip.String())
	}
	return p
}

func (c *networkCheck) route(at string, r Route, own []netip.Prefix) Route {
	to, err := netip.ParsePrefix(r.To)
	via := c.address(at, r.Via)
	reaches := func(p netip.Prefix) bool {
		return p.Contains(via) || (via.Is6() && p.Addr().Is6() && via.IsLinkLocalUnicast())
	}
	switch {
	case err != nil || to.Addr().Is4In6():
		c.fail(at, "%.80q is not a subnet, such as 198.51.100.0/24", r.To)
	case to != to.Masked():
		c.fail(at, "%s is an address; its subnet is %s", to, to.Masked())
	case to.Addr().Is4() != via.Is4():
		c.fail(at, "%s and %s are not both IPv4 or both IPv6", to, via)
	case slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Addr() == via }):
		c.fail(at, "the router %s is the machine's own address", via)
	case !slices.ContainsFunc(own, reaches):
		c.fail(at, "the router %s is not in the subnet of any static address of this link", via)
	case r.Metric < 0 || r.Metric > maxMetric:
		c.fail(at, "the metric %d is not from 0 to %d", r.Metric, maxMetric)
	}
	c.once(at, fmt.Sprintf("a route to %s with metric %d", to, r.Metric))
	return Route{To: to.String(), Via: via.String(), Metric: r.Metric}
}
