package images

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// configEntry is an entry in version 1 of cloud-init's network configuration,
// which all of its renderers take.
type configEntry struct {
	Type     string         `json:"type"`
	Name     string         `json:"name,omitempty"`
	MAC      string         `json:"mac_address,omitempty"`
	MTU      int            `json:"mtu,omitempty"`
	AcceptRA *bool          `json:"accept-ra,omitempty"`
	Members  []string       `json:"bond_interfaces,omitempty"`
	Bond     configBond     `json:"params,omitzero"`
	VLANLink string         `json:"vlan_link,omitempty"`
	VLANID   int            `json:"vlan_id,omitempty"`
	Subnets  []configSubnet `json:"subnets,omitempty"`
	// Address and Search are a nameserver's.
	Address []string `json:"address,omitempty"`
	Search  []string `json:"search,omitempty"`
}

type configBond struct {
	Mode    api.BondMode   `json:"bond-mode"`
	Monitor int            `json:"bond-miimon"`
	Hash    api.HashPolicy `json:"bond-xmit-hash-policy,omitempty"`
	Rate    api.LACPRate   `json:"bond-lacp-rate,omitempty"`
}

type configSubnet struct {
	Type    string      `json:"type"`
	Address string      `json:"address,omitempty"`
	Netmask string      `json:"netmask,omitempty"`
	Routes  []dataRoute `json:"routes,omitempty"`
	DNS     []string    `json:"dns_nameservers,omitempty"`
	Search  []string    `json:"dns_search,omitempty"`
}

// subnetTypes has the types of network that cloud-init names differently.
var subnetTypes = map[string]string{"ipv4": "static", "ipv6": "static6", "ipv4_dhcp": "dhcp4"}

// NetworkConfig is NetworkData for a NoCloud drive's network-config. That form
// has to name each NIC, so they become net0, net1 and so on.
func NetworkConfig(n *api.Network) ([]byte, error) {
	d, err := newNetworkData(n)
	if err != nil {
		return nil, err
	}
	entries, names := []configEntry{}, map[string]string{}
	var nics, bonds int
	// A link comes after those that it is made of.
	for _, link := range d.Links {
		e := configEntry{Type: link.Type, MAC: cmp.Or(link.MAC, link.VLANMAC), MTU: link.MTU}
		switch link.Type {
		case "bond":
			e.Name, e.Bond, bonds = fmt.Sprint("bond", bonds), configBond{link.BondMode, link.BondMonitor, link.BondHash, link.BondRate}, bonds+1
			for _, member := range link.BondLinks {
				e.Members = append(e.Members, names[member])
			}
		case "vlan":
			e.VLANLink, e.VLANID = names[link.VLANLink], link.VLANID
			e.Name = fmt.Sprintf("%s.%d", e.VLANLink, e.VLANID)
		default:
			e.Type, e.Name, nics = "physical", fmt.Sprint("net", nics), nics+1
		}
		for _, w := range d.Networks {
			if w.Link != link.ID {
				continue
			}
			e.Subnets = append(e.Subnets, configSubnet{cmp.Or(subnetTypes[w.Type], w.Type), w.Address, w.Netmask, w.Routes, w.DNS, w.Search})
			if strings.HasPrefix(w.Type, "ipv6") {
				e.AcceptRA = new(w.Type != "ipv6")
			}
		}
		entries, names[link.ID] = append(entries, e), e.Name
	}
	if len(n.DNS) > 0 {
		entries = append(entries, configEntry{Type: "nameserver", Address: n.DNS, Search: n.Search})
	}
	return json.Marshal(struct {
		Version int           `json:"version"`
		Config  []configEntry `json:"config"`
	}{1, entries})
}
