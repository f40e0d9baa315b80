package agent

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
)

// checkIdentity refuses a machine other than the one that the daemon means.
// MAC addresses decide last, since a BMC may list only some NICs. An identity that is shared decides only against the machine.
func checkIdentity(expect agentapi.Identity, inv *api.Inventory) error {
	conflict := func(what identity.Fact, have, want string) error {
		return api.Errorf(api.CodeWrongMachine,
			"the agent is on a machine with %s %s, but the host has %s; check the host's BMC address and MAC, and the cabling", what, have, want)
	}
	var have []string
	for _, nic := range inv.NICs {
		have = append(have, nic.MAC)
	}
	have, want := realMACs(have), realMACs(expect.MACs)
	if i := slices.IndexFunc(expect.NotMACs, func(mac string) bool { return slices.Contains(have, mac) }); i >= 0 {
		return api.Errorf(api.CodeWrongMachine, "the agent is on a machine with the MAC address %s, which is another host's; "+
			"check whether the machine is enrolled twice, and the cabling", expect.NotMACs[i])
	}
	system := api.System{UUID: cmp.Or(expect.UUID, expect.SharedUUID), Serial: cmp.Or(expect.Serial, expect.SharedSerial)}
	switch same, by := identity.SameSystem(system, inv.System); {
	case !same && by == identity.FactUUID:
		return conflict(by, inv.System.UUID, system.UUID)
	case !same && by == identity.FactSerial:
		return conflict(by, inv.System.Serial, system.Serial)
	case by == identity.FactUUID && expect.UUID != "", by == identity.FactSerial && expect.Serial != "":
		return nil
	}
	if len(want) > 0 && !slices.ContainsFunc(want, func(mac string) bool { return slices.Contains(have, mac) }) {
		return conflict("MACs", "["+strings.Join(have, " ")+"]", "["+strings.Join(want, " ")+"]")
	}
	return nil
}

func realMACs(texts []string) []string {
	var macs []string
	for _, text := range texts {
		if mac, err := api.ParseMAC(text); err == nil && !identity.Placeholder(mac) {
			macs = append(macs, mac)
		}
	}
	return macs
}
