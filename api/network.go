package api

// Network is how a machine's NICs are set up.
type Network struct {
	Interfaces []Interface `json:"interfaces,omitempty"`
	DNS        []string    `json:"dns,omitempty" doc:"The addresses of DNS servers."`
	Search     []string    `json:"search,omitempty" doc:"DNS search domains."`
}

// Interface is one NIC, or a bond of several.
type Interface struct {
	MAC  string `json:"mac,omitempty" doc:"Picks the NIC. With neither this nor a bond, it is the host's spec.mac."`
	Bond *Bond  `json:"bond,omitempty"`
	LinkSettings
	VLANs []VLAN `json:"vlans,omitempty"`
}

// Bond joins NICs into one link, which has the first member's MAC address.
type Bond struct {
	Mode    BondMode `json:"mode" enum:"active-backup,802.3ad,balance-rr,balance-xor,broadcast,balance-tlb,balance-alb"`
	Members []string `json:"members" doc:"MAC addresses."`

	HashPolicy HashPolicy `json:"hashPolicy,omitempty" enum:"layer2,layer2+3,layer3+4,encap2+3,encap3+4" doc:"For 802.3ad, balance-xor, balance-tlb and balance-alb. Linux's default is layer2."`
	LACPRate   LACPRate   `json:"lacpRate,omitempty" enum:"slow,fast" doc:"For 802.3ad. Linux's default is slow."`
}

// HashPolicy says which headers of a packet pick the member that sends it. It is Linux's xmit_hash_policy.
type HashPolicy string

// The hash policies.
const (
	HashLayer2  HashPolicy = "layer2"
	HashLayer23 HashPolicy = "layer2+3"
	HashLayer34 HashPolicy = "layer3+4"
	HashEncap23 HashPolicy = "encap2+3"
	HashEncap34 HashPolicy = "encap3+4"
)

// LACPRate is how often a bond asks the switch to send LACP packets.
type LACPRate string

// The LACP rates: every 30 seconds, and every second.
const (
	LACPSlow LACPRate = "slow"
	LACPFast LACPRate = "fast"
)

// BondMode is how a bond uses its members, by the name that Linux has for it.
type BondMode string

// The bond modes.
const (
	BondActiveBackup BondMode = "active-backup"
	BondLACP         BondMode = "802.3ad"
	BondRoundRobin   BondMode = "balance-rr"
	BondXOR          BondMode = "balance-xor"
	BondBroadcast    BondMode = "broadcast"
	BondTLB          BondMode = "balance-tlb"
	BondALB          BondMode = "balance-alb"
)

// VLAN is a tagged link on top of an interface.
type VLAN struct {
	ID int `json:"id"`
	LinkSettings
}

// LinkSettings are what a NIC, a bond and a VLAN have alike.
type LinkSettings struct {
	MTU       int      `json:"mtu,omitempty"`
	Addresses []string `json:"addresses,omitempty" doc:"IPv4 or IPv6, each with its prefix length, such as 192.0.2.5/24."`
	Gateways  []string `json:"gateways,omitempty" doc:"At most one for IPv4 and one for IPv6."`
	Routes    []Route  `json:"routes,omitempty"`
	DHCP4     bool     `json:"dhcp4,omitempty"`
	DHCP6     bool     `json:"dhcp6,omitempty"`
	SLAAC     bool     `json:"slaac,omitempty"`
}

// Route sends the traffic for a subnet to a router.
type Route struct {
	To     string `json:"to" doc:"A subnet, such as 198.51.100.0/24."`
	Via    string `json:"via"`
	Metric int    `json:"metric,omitempty" doc:"Of two routes to one subnet, the lower wins."`
}

// Addresses returns every static address, in the order given. A nil Network has none.
func (n *Network) Addresses() (addresses []string) {
	if n == nil {
		return nil
	}
	for _, i := range n.Interfaces {
		addresses = append(addresses, i.Addresses...)
		for _, v := range i.VLANs {
			addresses = append(addresses, v.Addresses...)
		}
	}
	return addresses
}
