package agent

import (
	"slices"
	"strings"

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
		if !agentapi.SameUUID(expect.UUID, system.UUID) {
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

func realMACs(texts []string) []string {
	var macs []string
	for _, text := range texts {
		if mac, err := api.ParseMAC(text); err == nil && !agentapi.Placeholder(mac) {
			macs = append(macs, mac)
		}
	}
	return macs
}
