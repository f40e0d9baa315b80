package hardware

import (
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Describe names a machine in a message.
func Describe(s api.System) string { return fmt.Sprintf("serial %q, UUID %q", s.Serial, s.UUID) }

// Duplicate refuses something that is another host's. Tenants are not shown the text of such an error.
func Duplicate(what string, other *record.Host) error {
	return api.Errorf(api.CodeDuplicateMachine, "%s", belongsTo(what, other))
}

func belongsTo(what string, other *record.Host) string {
	text := fmt.Sprintf("%s already belongs to host %q%s", what, other.Name, record.InScope(other.Scope))
	if other.Life.Deleting() {
		text += ", which is still being deleted"
	}
	return text
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(mac string) bool { return slices.Contains(b, mac) })
}

// Twins returns the hosts whose machines report the same identity as h's BMC has, and are
// known to be other machines. It refuses h if its machine may be one of theirs.
func Twins(s *record.State, h *record.Host) (twins []*record.Host, err error) {
	machine := "the machine (" + Describe(h.Identity) + ")"
	for _, other := range s.HostsLike(h.Identity) {
		switch {
		case other.UID == h.UID:
		case apart(h, other), other.Link.Endpoint == h.Link.Endpoint: // one BMC's nodes have addresses of their own
			twins = append(twins, other)
		case other.Discoverer != "" && h.Life.Registered: // its new motherboard was discovered before it was accepted
		case other.Discoverer != "":
			return nil, api.Errorf(api.CodeDuplicateMachine,
				"the machine has been discovered as host %q%s; give that the BMC, or delete it and retry", other.Name, record.InScope(other.Scope))
		case len(h.BMCMACs) > 0 && slices.Equal(h.BMCMACs, other.BMCMACs):
			return nil, Duplicate(machine, other)
		case identity.Contradict(h.Identity, api.System{Serial: storedSerial(other)}): // one UUID, and two serial numbers
			twins = append(twins, other)
		default:
			return nil, api.Errorf(api.CodeDuplicateMachine,
				"%s; if these are two machines that report the same, give each host its own --mac", belongsTo(machine, other))
		}
	}
	return twins, nil
}

// apart reports whether their MAC addresses show two hosts to be two machines.
func apart(h, other *record.Host) bool {
	// What h's agent has seen is left out if that can be done, since an old agent lists the BMC's USB NIC, which boards can share.
	mine := slices.Clone(h.BMCMACs)
	if h.Spec.MAC != "" {
		mine = append(mine, h.Spec.MAC)
	}
	if len(mine) == 0 {
		mine = h.MACs()
	}
	if theirs := other.MACs(); !overlap(mine, theirs) {
		return len(mine) > 0 && len(theirs) > 0
	}
	// Some BMCs list that NIC too. Then each has to list a NIC that an operator has named, and the other lacks.
	alone := func(a, b *record.Host) bool {
		return slices.Contains(a.BMCMACs, a.Spec.MAC) && !slices.Contains(b.MACs(), a.Spec.MAC)
	}
	return alone(h, other) && alone(other, h)
}

// CheckSameNICs refuses a BMC that lists none of a registered host's NICs, where the identity may
// be another machine's too: at a new address, or if the host is known to have a twin.
func CheckSameNICs(h *record.Host, listed []string) error {
	if h.Life.Registered && (h.Twin || !h.Link.Verified) && len(h.BMCMACs) > 0 && len(listed) > 0 && !overlap(listed, h.MACs()) {
		return api.Errorf(api.CodeWrongMachine, "the BMC's machine has the MAC addresses %v, and this host has %v; check the address", listed, h.MACs())
	}
	return nil
}

// SameAsDiscovered compares who a BMC says that its machine is with the machine that was discovered as h.
func SameAsDiscovered(h *record.Host, system api.System, macs []string) (same, known bool) {
	if same, by := identity.SameSystem(h.KnownHardware().System, system); by != "" && (!same || !h.Twin) {
		return same, true
	}
	var listed []string
	for _, text := range macs {
		if mac, err := api.ParseMAC(text); err == nil {
			listed = append(listed, mac)
		}
	}
	// A BMC may list only some NICs, so a missing one proves nothing. But for a twin there is nothing else to go by.
	same = slices.Contains(listed, h.Spec.MAC)
	return same, same || (h.Twin && len(listed) > 0 && !overlap(listed, h.MACs()))
}

// Like returns the hosts that a machine which boots from the network may be, going by its identity. It leaves out a
// host that is known to have none of its NICs. But an enrolled one may have been given a new NIC, and must not be
// taken for a stranger and kept from its disk, so it stays in unless its identity is known to be shared.
func Like(s *record.State, system api.System, macs []string) []*record.Host {
	return slices.DeleteFunc(s.HostsLike(system), func(h *record.Host) bool {
		return (h.Life.State == api.StateDiscovered && h.Discoverer != "" || h.Twin && h.AllNICs) && !overlap(macs, ownMACs(s, h, h.MACs()))
	})
}

// ownMACs returns those of some MAC addresses that no host but h has.
func ownMACs(s *record.State, h *record.Host, macs []string) []string {
	return slices.DeleteFunc(slices.Clone(macs), func(mac string) bool { return s.OtherHost(h, record.ByMAC(mac)) != nil })
}

// Expected is what the agent has to find before it does a job for h.
func Expected(s *record.State, h *record.Host) agentapi.Identity {
	system, twin := h.KnownHardware().System, h.Twin
	if h.Hardware == nil {
		system = h.Identity
	}
	want, macs := agentapi.Identity{UUID: system.UUID, Serial: system.Serial}, h.MACs()
	for _, other := range s.HostsLike(system) {
		if other.UID == h.UID || other.Discoverer != "" {
			continue
		}
		if twin = true; other.Spec.MAC != "" && !slices.Contains(macs, other.Spec.MAC) {
			want.NotMACs = append(want.NotMACs, other.Spec.MAC)
		}
	}
	if twin && len(h.BMCMACs) > 0 {
		macs = seenMACs(h) // a spec's MAC can be the next sled's by mistake
	}
	if want.MACs = ownMACs(s, h, macs); len(want.MACs) == 0 {
		want.MACs = macs
		return want // there is nothing better to go by
	}
	if twin {
		want.UUID, want.SharedUUID = "", system.UUID
	}
	if twin || s.OtherHost(h, record.BySerial(system.Serial)) != nil {
		want.Serial, want.SharedSerial = "", system.Serial
	}
	return want
}
