package record

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hostd-project/hostd/api"
)

// Address is a static address, and the id of its VLAN or zero.
type Address struct {
	IP   netip.Addr
	VLAN int
}

// ByAddress finds the hosts that have a static address.
func ByAddress(ip netip.Addr) string { return "address/" + ip.String() + "/" }

// Addresses returns the static addresses of networks, any of which can be nil. It leaves out
// the link-local ones, which say nothing beyond their own cable.
func Addresses(networks ...*api.Network) (all []Address) {
	add := func(vlan int, texts []string) {
		for _, text := range texts {
			if p, err := netip.ParsePrefix(text); err == nil && !p.Addr().IsLinkLocalUnicast() {
				all = append(all, Address{p.Addr(), vlan})
			}
		}
	}
	for _, n := range networks {
		for _, nic := range cmp.Or(n, &api.Network{}).Interfaces {
			add(0, nic.Addresses)
			for _, vlan := range nic.VLANs {
				add(vlan.ID, vlan.Addresses)
			}
		}
	}
	return all
}

// Addresses are those of the host's spec, and those that its OS was given.
func (h *Host) Addresses() []Address {
	if h.Running != nil {
		return Addresses(h.Spec.Network, h.Spec.AgentNetwork, h.Running.Network)
	}
	return Addresses(h.Spec.Network, h.Spec.AgentNetwork)
}

func (h *Host) addressPrefixes() (prefixes []string) {
	for _, address := range h.Addresses() {
		prefixes = append(prefixes, ByAddress(address.IP))
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// NeedsMAC returns the path of an interface that is on the host's own NIC, if the spec does not say which that is.
func NeedsMAC(spec api.HostSpec) (field string) {
	if spec.MAC != "" {
		return ""
	}
	return cmp.Or(ownInterface("network", spec.Network), ownInterface("agentNetwork", spec.AgentNetwork))
}

func ownInterface(field string, n *api.Network) string {
	if n == nil {
		return ""
	}
	if i := slices.IndexFunc(n.Interfaces, func(nic api.Interface) bool { return nic.MAC == "" && nic.Bond == nil }); i >= 0 {
		return fmt.Sprintf("%s.interfaces[%d]", field, i)
	}
	return ""
}
