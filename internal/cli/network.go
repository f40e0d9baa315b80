package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

const maxNetworkFileBytes = 1 << 20

// networkFlags set a host's networks: from files, or one link's settings one by one.
type networkFlags struct {
	flags                    *pflag.FlagSet
	file, agentFile          string
	addresses, gateways, dns []string
	vlan, mtu                int
	bond                     *api.Bond
	hashPolicy, lacpRate     string

	// These are what the files held.
	network, agent *api.Network
}

func (n *networkFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	n.flags = f
	f.StringSliceVar(&n.addresses, "address", nil, "a static IPv4 or IPv6 address, as `CIDR`; can be repeated")
	f.StringSliceVar(&n.gateways, "gateway", nil, "the default router's `IP`; once each for IPv4 and IPv6")
	f.StringSliceVar(&n.dns, "dns", nil, "a DNS server's `IP`; can be repeated")
	f.IntVar(&n.vlan, "vlan", 0, "put the addresses on the VLAN with this `ID`; 0 is none")
	f.IntVar(&n.mtu, "mtu", 0, "the link's MTU in `BYTES`; 0 is the NIC's own")
	f.Func("bond", "bond NICs, as `MODE=MAC,MAC`; the mode is 802.3ad, active-backup or another of Linux's", func(text string) error {
		if n.bond = nil; text == "" {
			return nil
		}
		mode, members, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("want a mode and the members, such as 802.3ad=52:54:00:00:00:01,52:54:00:00:00:02")
		}
		n.bond = &api.Bond{Mode: api.BondMode(mode), Members: strings.Split(members, ",")}
		return nil
	})
	f.StringVar(&n.hashPolicy, "bond-hash-policy", "", "the `POLICY` that spreads a bond's traffic: layer2, layer2+3, layer3+4, encap2+3 or encap3+4")
	f.StringVar(&n.lacpRate, "bond-lacp-rate", "", "the LACP `RATE` of an 802.3ad bond: slow or fast")
	f.StringVar(&n.file, "network", "", "all the network settings, from `FILE` in YAML or JSON")
	f.StringVar(&n.agentFile, "agent-network", "", "the agent's network settings, if they differ, from `FILE` in YAML or JSON")
}

// editsLink reports whether any of the one-by-one flags was given.
func (n *networkFlags) editsLink() bool {
	return slices.ContainsFunc([]string{"address", "gateway", "dns", "vlan", "bond", "bond-hash-policy", "bond-lacp-rate", "mtu"}, n.flags.Changed)
}

func (n *networkFlags) load(ctx context.Context, a *app) (err error) {
	if n.flags.Changed("network") && n.editsLink() {
		return usageErrorf("--network replaces all the settings, so it cannot go with --address, --gateway, --dns, --vlan, --mtu or the flags of a bond")
	}
	if n.file != "" {
		if n.network, err = readFile(ctx, a, "network", n.file, maxNetworkFileBytes, parseNetwork); err != nil {
			return err
		}
	}
	if n.agentFile != "" {
		n.agent, err = readFile(ctx, a, "agent-network", n.agentFile, maxNetworkFileBytes, parseNetwork)
	}
	return err
}

func parseNetwork(data []byte) (*api.Network, error) {
	data, err := jsonObject(data)
	if err != nil {
		return nil, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	var network api.Network
	err = dec.Decode(&network)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s cannot be this %s", strings.ReplaceAll(wrong.Field, "LinkSettings.", ""), wrong.Value)
	} else if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return &network, nil
}

// fill sets a new host's networks.
func (n *networkFlags) fill(ctx context.Context, a *app, spec *api.HostSpec) error {
	err := n.load(ctx, a)
	spec.Network, spec.AgentNetwork = n.network, n.agent
	if err == nil && n.editsLink() {
		spec.Network, err = n.edit(nil)
	}
	return err
}

// edit returns the settings with the flags that were given changed, and the rest kept.
func (n *networkFlags) edit(old *api.Network) (*api.Network, error) {
	network := *cmp.Or(old, &api.Network{})
	var nic api.Interface
	if len(network.Interfaces) > 0 {
		nic = network.Interfaces[0]
	}
	if len(network.Interfaces) > 1 || len(nic.VLANs) > 1 || (len(nic.VLANs) == 1 && addressed(nic.LinkSettings)) {
		return nil, errors.New("its network has several links, so give all of it with --network FILE")
	}
	link := api.VLAN{LinkSettings: nic.LinkSettings}
	if len(nic.VLANs) == 1 {
		link = nic.VLANs[0]
	}
	for flag, change := range map[string]func(){
		"address": func() { link.Addresses = n.addresses },
		"gateway": func() { link.Gateways = n.gateways },
		"dns":     func() { network.DNS = n.dns },
		"vlan":    func() { link.ID = n.vlan },
		"mtu":     func() { nic.MTU, link.MTU = n.mtu, 0 },
	} {
		if n.flags.Changed(flag) {
			change()
		}
	}
	if nic.Bond = n.editBond(nic.Bond); nic.Bond != nil {
		nic.MAC = ""
	} else if n.hashPolicy+n.lacpRate != "" {
		return nil, errors.New("it has no bond, so --bond-hash-policy and --bond-lacp-rate need --bond")
	}
	if n.flags.Changed("address") || !addressed(link.LinkSettings) {
		link.DHCP4 = len(link.Addresses) == 0
	}
	if link.ID == 0 {
		link.MTU = cmp.Or(link.MTU, nic.MTU)
		nic.LinkSettings, nic.VLANs = link.LinkSettings, nil
	} else {
		if link.MTU == nic.MTU {
			link.MTU = 0 // a VLAN has its interface's
		}
		nic.LinkSettings, nic.VLANs = api.LinkSettings{MTU: nic.MTU}, []api.VLAN{link}
	}
	network.Interfaces = []api.Interface{nic}
	return &network, nil
}

// editBond returns the bond with the flags that were given changed. A new mode drops the options of the old one.
func (n *networkFlags) editBond(old *api.Bond) *api.Bond {
	given := old
	if n.flags.Changed("bond") {
		given = n.bond
	}
	if given == nil {
		return nil
	}
	bond := *given
	if old != nil && old.Mode == bond.Mode {
		bond.HashPolicy, bond.LACPRate = old.HashPolicy, old.LACPRate
	}
	if n.flags.Changed("bond-hash-policy") {
		bond.HashPolicy = api.HashPolicy(n.hashPolicy)
	}
	if n.flags.Changed("bond-lacp-rate") {
		bond.LACPRate = api.LACPRate(n.lacpRate)
	}
	return &bond
}

func addressed(s api.LinkSettings) bool {
	return len(s.Addresses) > 0 || s.DHCP4 || s.DHCP6 || s.SLAAC
}

// patch adds the settings that are the same for every host. adjust adds those that depend on a host's present ones.
func (n *networkFlags) patch(ctx context.Context, a *app, e specEdit) error {
	if err := n.load(ctx, a); err != nil {
		return err
	}
	if len(n.addresses) > 0 && n.flags.NArg() != 1 {
		return usageErrorf("--address is for one named host")
	}
	e.set("network", replacement(n.network), "network")
	e.set("agent-network", replacement(n.agent), "agentNetwork")
	if n.editsLink() {
		e.spec["network"] = struct{}{} // a placeholder that adjust replaces, so that the patch does not count as empty
	}
	return nil
}

func (n *networkFlags) adjust(host api.Host, patch *client.Patch) error {
	if !n.editsLink() {
		return nil
	}
	network, err := n.edit(host.Spec.Network)
	patch.Spec = maps.Clone(patch.Spec) // the hosts share it
	patch.Spec["network"] = replacement(network)
	return err
}

// networkPatch is api.Network with nulls for what is empty, which a merge patch would keep.
type networkPatch struct {
	Interfaces []api.Interface `json:"interfaces"`
	DNS        []string        `json:"dns"`
	Search     []string        `json:"search"`
}

func replacement(n *api.Network) *networkPatch { return (*networkPatch)(n) }

// networkLines has a line for each link, and one for DNS.
func networkLines(n *api.Network, ownMAC string) (lines []string) {
	if n == nil {
		return nil
	}
	if len(n.Interfaces) == 0 {
		return []string{"DHCP on every NIC"}
	}
	for _, nic := range n.Interfaces {
		name := cmp.Or(nic.MAC, ownMAC, "a NIC that is yet to be picked")
		if bond := nic.Bond; bond != nil {
			name = join(", ", fmt.Sprintf("%s bond of %s", bond.Mode, strings.Join(bond.Members, " + ")),
				prefixed("hash policy ", string(bond.HashPolicy)), prefixed("LACP rate ", string(bond.LACPRate)))
		}
		lines = append(lines, linkText(name, nic.LinkSettings))
		for _, vlan := range nic.VLANs {
			lines = append(lines, linkText(fmt.Sprintf("  VLAN %d", vlan.ID), vlan.LinkSettings))
		}
	}
	return append(lines, join(", ", prefixed("DNS ", strings.Join(n.DNS, " ")), prefixed("search ", strings.Join(n.Search, " "))))
}

func linkText(name string, s api.LinkSettings) string {
	parts := []string{
		name, strings.Join(s.Addresses, " "), when(s.DHCP4, "DHCP"), when(s.DHCP6, "DHCPv6"), when(s.SLAAC, "SLAAC"),
		prefixed("gateway ", strings.Join(s.Gateways, " ")), when(s.MTU != 0, fmt.Sprint("MTU ", s.MTU)),
	}
	for _, r := range s.Routes {
		parts = append(parts, r.To+" via "+r.Via+when(r.Metric != 0, fmt.Sprint(" metric ", r.Metric)))
	}
	return join(", ", parts...)
}
