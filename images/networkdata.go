package images

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/hostd-project/hostd/api"
)

// bondMonitorMillis is how often a bond looks at its members' links. Linux's default is never.
const bondMonitorMillis = 100

// networkData is OpenStack's network_data.json.
type networkData struct {
	Links    []dataLink    `json:"links"`
	Networks []dataNetwork `json:"networks"`
	Services []dataService `json:"services"`
}

type dataLink struct {
	ID          string         `json:"id"`
	Type        string         `json:"type"`
	MAC         string         `json:"ethernet_mac_address,omitempty"`
	MTU         int            `json:"mtu,omitempty"`
	BondLinks   []string       `json:"bond_links,omitempty"`
	BondMode    api.BondMode   `json:"bond_mode,omitempty"`
	BondMonitor int            `json:"bond_miimon,omitempty"`
	BondHash    api.HashPolicy `json:"bond_xmit_hash_policy,omitempty"`
	BondRate    api.LACPRate   `json:"bond_lacp_rate,omitempty"`
	VLANLink    string         `json:"vlan_link,omitempty"`
	VLANID      int            `json:"vlan_id,omitempty"`
	VLANMAC     string         `json:"vlan_mac_address,omitempty"`
}

type dataNetwork struct {
	ID        string      `json:"id"`
	NetworkID string      `json:"network_id"`
	Type      string      `json:"type"`
	Link      string      `json:"link"`
	Address   string      `json:"ip_address,omitempty"`
	Netmask   string      `json:"netmask,omitempty"`
	Routes    []dataRoute `json:"routes,omitempty"`
	// OpenStack has no search domains. These two are cloud-init's.
	DNS    []string `json:"dns_nameservers,omitempty"`
	Search []string `json:"dns_search,omitempty"`
}

type dataRoute struct {
	Network string `json:"network"`
	Netmask string `json:"netmask"`
	Gateway string `json:"gateway"`
	Metric  int    `json:"metric,omitempty"`
}

type dataService struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

// NetworkData returns the network_data.json for settings that api.Network.Resolve returned.
func NetworkData(n *api.Network) ([]byte, error) {
	d, err := newNetworkData(n)
	if err != nil {
		return nil, err
	}
	return json.Marshal(d)
}

func newNetworkData(n *api.Network) (*networkData, error) {
	d := &networkData{Links: []dataLink{}, Networks: []dataNetwork{}, Services: []dataService{}}
	for i, nic := range n.Interfaces {
		link := dataLink{ID: fmt.Sprintf("link%d", i), Type: "phy", MAC: nic.MAC, MTU: nic.MTU}
		if bond := nic.Bond; bond != nil && len(bond.Members) > 0 {
			for j, mac := range bond.Members {
				member := dataLink{ID: fmt.Sprintf("%s-member%d", link.ID, j), Type: "phy", MAC: mac, MTU: nic.MTU}
				d.Links, link.BondLinks = append(d.Links, member), append(link.BondLinks, member.ID)
			}
			link.Type, link.MAC, link.BondMode, link.BondMonitor = "bond", bond.Members[0], bond.Mode, bondMonitorMillis
			link.BondHash, link.BondRate = bond.HashPolicy, bond.LACPRate
		}
		if err := d.addLink(link, nic.LinkSettings, n); err != nil {
			return d, err
		}
		for _, vlan := range nic.VLANs {
			tagged := dataLink{
				ID: fmt.Sprintf("%s-vlan%d", link.ID, vlan.ID), Type: "vlan", MTU: vlan.MTU,
				VLANLink: link.ID, VLANID: vlan.ID, VLANMAC: link.MAC,
			}
			if err := d.addLink(tagged, vlan.LinkSettings, n); err != nil {
				return d, err
			}
		}
	}
	for _, server := range n.DNS {
		d.Services = append(d.Services, dataService{Type: "dns", Address: server})
	}
	return d, nil
}

func (d *networkData) addLink(link dataLink, s api.LinkSettings, n *api.Network) error {
	networks, err := staticNetworks(s)
	if err != nil {
		return err
	}
	if len(networks) > 0 {
		networks[0].DNS, networks[0].Search = n.DNS, n.Search
	}
	if s.DHCP4 {
		networks = append(networks, dataNetwork{Type: "ipv4_dhcp"})
	}
	if s.SLAAC {
		networks = append(networks, dataNetwork{Type: "ipv6_slaac"})
	}
	// This comes last, as cloud-init lets a link's last network say whether routers are heard.
	if s.DHCP6 {
		networks = append(networks, dataNetwork{Type: "ipv6_dhcpv6-stateful"})
	}
	d.Links = append(d.Links, link)
	for _, network := range networks {
		id := fmt.Sprintf("network%d", len(d.Networks))
		network.ID, network.NetworkID, network.Link = id, id, link.ID
		d.Networks = append(d.Networks, network)
	}
	return nil
}

// staticNetworks puts each route with the first address that reaches its router.
func staticNetworks(s api.LinkSettings) (networks []dataNetwork, err error) {
	own := make([]netip.Prefix, len(s.Addresses))
	for i, text := range s.Addresses {
		if own[i], err = netip.ParsePrefix(text); err != nil {
			return nil, err
		}
		network := dataNetwork{Type: "ipv4", Address: own[i].Addr().String(), Netmask: netmask(own[i])}
		if own[i].Addr().Is6() {
			network.Type = "ipv6"
		}
		networks = append(networks, network)
	}
	for _, r := range s.Routes {
		to, err := netip.ParsePrefix(r.To)
		via, _ := netip.ParseAddr(r.Via) // no address reaches a bad one
		i := slices.IndexFunc(own, func(p netip.Prefix) bool {
			return p.Contains(via) || (p.Addr().Is6() && via.Is6() && via.IsLinkLocalUnicast())
		})
		if err != nil || i < 0 {
			return nil, api.Errorf(api.CodeInvalid, "no address reaches the route to %q via %q", r.To, r.Via)
		}
		networks[i].Routes = append(networks[i].Routes, dataRoute{to.Addr().String(), netmask(to), r.Via, r.Metric})
	}
	return networks, nil
}

func netmask(p netip.Prefix) string {
	mask, _ := netip.AddrFromSlice(net.CIDRMask(p.Bits(), p.Addr().BitLen()))
	return mask.String()
}
