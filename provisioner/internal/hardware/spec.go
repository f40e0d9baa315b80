package hardware

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// seenMACs are the MAC addresses that the BMC or an inspection has reported.
func seenMACs(h *record.Host) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.BMCMACs, h.KnownHardware().MACs))))
}

// CheckSerial refuses a machine whose serial numbers, as far as they are known, are not the spec's.
// The error has the code given.
func CheckSerial(h *record.Host, code api.Code, reported ...string) error {
	reported = slices.DeleteFunc(reported, identity.Placeholder)
	matches := func(serial string) bool { return strings.EqualFold(strings.TrimSpace(serial), h.Spec.Serial) }
	if identity.Placeholder(h.Spec.Serial) || len(reported) == 0 || slices.ContainsFunc(reported, matches) {
		return nil
	}
	return api.Errorf(code, "the machine has the serial number %q, and not %q; check the BMC address, "+
		"or correct it with `hostctl host set NAME --serial SERIAL`", reported[0], h.Spec.Serial)
}

// storedSerial is the machine's serial number as it was last seen. An earlier release stored a Dell under its
// board's and not its service tag, which has seven characters. That counts as unknown until the BMC is asked again.
func storedSerial(h *record.Host) string {
	system := h.KnownHardware().System
	if identity.IsDell(system.Manufacturer, h.Link.System) && len(system.Serial) > 7 {
		return ""
	}
	return system.Serial
}

// CheckMAC refuses a spec's MAC address that the machine is known to lack. The error has the code given.
func CheckMAC(h *record.Host, code api.Code) error {
	if h.Spec.MAC == "" || !h.AllNICs || slices.Contains(seenMACs(h), h.Spec.MAC) {
		return nil
	}
	return api.Errorf(code, "the machine has no NIC with the MAC address %s, only %s; check the BMC address, or give one of those with "+
		"`hostctl host set NAME --mac MAC`; a new NIC needs `hostctl host inspect` or `replace-hardware` first", h.Spec.MAC, someOf(seenMACs(h)))
}

// CheckEdit holds what an edit has changed against the machine. The rest may be from before these rules.
func CheckEdit(old, h *record.Host) (err error) {
	if h.Spec.MAC != old.Spec.MAC {
		err = CheckMAC(h, api.CodeInvalid)
	}
	if h.Spec.Serial != old.Spec.Serial {
		err = cmp.Or(err, CheckSerial(h, api.CodeInvalid, storedSerial(h)))
	}
	return err
}

func someOf(macs []string) string { return record.SomeOf(macs, 16) }

// namedMACs are the NICs that a network names itself.
func namedMACs(n *api.Network) (macs []string) {
	for _, nic := range cmp.Or(n, &api.Network{}).Interfaces {
		for _, text := range append([]string{nic.MAC}, cmp.Or(nic.Bond, &api.Bond{}).Members...) {
			if mac, err := api.ParseMAC(text); err == nil {
				macs = append(macs, mac)
			}
		}
	}
	return macs
}

// willInspect reports whether an inspection that can show the machine's NICs is still to come.
func willInspect(h *record.Host) bool {
	return ((!h.Life.Registered && !h.Spec.Held) || h.Life.State == api.StateInspecting) && !h.AllNICs &&
		h.Spec.Inspect != api.InspectNone && !h.Spec.Adopt && !h.Link.Capabilities.Deploy && h.Spec.BMC.Address != ""
}

// ChooseNIC is PickNIC for a request, which leaves the choice to an inspection that is still to come.
func ChooseNIC(s *record.State, h *record.Host) error {
	if willInspect(h) {
		return nil
	}
	return PickNIC(s, h, api.CodeInvalid)
}

// PickNIC sets the spec's MAC address in h, if its network needs one and has none: to that of the only NIC
// that is left, or else of the only one with a link. It is stored, so that an address never moves with a cable.
// The error has the code given.
func PickNIC(s *record.State, h *record.Host, code api.Code) error {
	field := record.NeedsMAC(h.Spec)
	if field == "" {
		return nil
	}
	named := namedMACs(h.Spec.Network)
	if strings.HasPrefix(field, "agent") {
		named = namedMACs(h.Spec.AgentNetwork)
	}
	left := slices.DeleteFunc(ownMACs(s, h, h.KnownHardware().MACs), func(mac string) bool { return slices.Contains(named, mac) })
	linked := slices.DeleteFunc(slices.Clone(left), func(mac string) bool { return !slices.Contains(h.LinkedMACs, mac) })
	if len(linked) > 0 {
		left = linked
	}
	if len(left) == 1 {
		if _, err := h.Spec.AgentNetwork.Resolve(left[0]); err == nil {
			h.Spec.MAC = left[0]
			return nil
		}
	}
	choices := ""
	if len(left) > 1 {
		choices = "; it could be " + someOf(left)
	} else if h.Spec.BMC.Address == "" {
		choices = "; the host has no BMC address either"
	}
	return api.Errorf(code, "%s: it names no NIC: give it a mac, or give the host one with --mac%s", field, choices)
}

// AgentNetwork is the network for a boot of the agent, or nil for DHCP. Until a NIC has been picked, the BMC's only one stands in.
func AgentNetwork(h *record.Host) *api.Network {
	mac := h.Spec.MAC
	if mac == "" && len(h.BMCMACs) == 1 {
		mac = h.BMCMACs[0]
	}
	network, _ := cmp.Or(h.Spec.AgentNetwork, h.Spec.Network).Resolve(mac) // it can only lack its NIC
	return network
}

// Warning says what is doubtful in a host's spec, and not certain or new enough to refuse. It names no other host.
func Warning(s *record.State, h *record.Host) string {
	var doubts []string
	if record.NeedsMAC(h.Spec) != "" {
		doubts = append(doubts, "the network names no NIC, so the agent may need DHCP and no claim gets the host, until --mac or an inspection picks one")
	}
	if h.Spec.Serial != "" && CheckSerial(h, api.CodeInvalid, storedSerial(h)) != nil {
		doubts = append(doubts, "the machine has shown another serial number than "+h.Spec.Serial)
	}
	if found := h.KnownHardware().MACs; len(found)+len(h.BMCMACs) > 0 {
		seen := func(mac string) bool {
			return mac == "" || slices.Contains(found, mac) || slices.Contains(h.BMCMACs, mac)
		}
		unseen := slices.DeleteFunc(append(namedMACs(h.Spec.Network), namedMACs(h.Spec.AgentNetwork)...), seen)
		if !seen(h.Spec.MAC) {
			unseen = append(unseen, h.Spec.MAC)
		}
		if slices.Sort(unseen); len(unseen) > 0 {
			doubts = append(doubts, "the machine has shown no NIC with the MAC address "+someOf(slices.Compact(unseen)))
		}
	}
	for _, address := range specAddresses(h) {
		if holder(s, h, address, (*record.Host).Addresses) != nil {
			doubts = append(doubts, "another host has the address "+address.IP.String()+", or has it until its next rebuild")
			break
		}
	}
	return strings.Join(doubts, "; ")
}
