package agent

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// checkIdentity refuses a machine other than the one that the daemon means.
// The strongest fact that both sides know decides, since a BMC may report the
// chassis's serial number and list only some NICs.
func checkIdentity(expect agentapi.Identity, inv *api.Inventory) error {
	conflict := func(what, have, want string) error {
		return api.Errorf(api.CodeWrongMachine,
			"the agent is on a machine with %s %s, but the host has %s; check the host's BMC address and MAC, and the cabling", what, have, want)
	}
	known := func(a, b string) bool { return !agentapi.Placeholder(a) && !agentapi.Placeholder(b) }
	switch system := inv.System; {
	case known(expect.UUID, system.UUID):
		if !sameUUID(expect.UUID, system.UUID) {
			return conflict("UUID", system.UUID, expect.UUID)
		}
		return nil
	case known(expect.Serial, system.Serial):
		if !strings.EqualFold(strings.TrimSpace(expect.Serial), strings.TrimSpace(system.Serial)) {
			return conflict("serial number", system.Serial, expect.Serial)
		}
		return nil
	}
	var have []string
	for _, nic := range inv.NICs {
		have = append(have, nic.MAC)
	}
	have, want := realMACs(have), realMACs(expect.MACs)
	if len(want) > 0 && !slices.ContainsFunc(want, func(mac string) bool { return slices.Contains(have, mac) }) {
		return conflict("MACs", "["+strings.Join(have, " ")+"]", "["+strings.Join(want, " ")+"]")
	}
	return nil
}

// sameUUID allows for SMBIOS storing the first three fields little-endian,
// which some BMCs undo and some do not, and for IPMI sending it all backwards.
func sameUUID(a, b string) bool {
	x, errA := uuid.Parse(strings.TrimSpace(a))
	y, errB := uuid.Parse(strings.TrimSpace(b))
	if errA != nil || errB != nil {
		return strings.EqualFold(a, b)
	}
	return slices.ContainsFunc(byteOrders(x), func(u uuid.UUID) bool { return slices.Contains(byteOrders(y), u) })
}

func byteOrders(u uuid.UUID) []uuid.UUID {
	swapped, backwards := u, u
	slices.Reverse(swapped[0:4])
	slices.Reverse(swapped[4:6])
	slices.Reverse(swapped[6:8])
	slices.Reverse(backwards[:])
	return []uuid.UUID{u, swapped, backwards}
}

func realMACs(texts []string) []string {
	var macs []string
	for _, text := range texts {
		if mac, err := api.ParseMAC(text); err == nil && !agentapi.Placeholder(mac) {
			macs = append(macs, mac)
		}
	}
	return macs
}
