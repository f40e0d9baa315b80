package rules

import (
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// maxDiscoveredBytes bounds the inventory that a machine which nobody has enrolled can have stored.
const maxDiscoveredBytes = 256 << 10

// ErrBootOver answers a machine whose boot of the agent is no longer wanted.
var ErrBootOver = api.Errorf(api.CodeGone, "this boot is over")

// Discovery says whether unknown machines are given the agent, and become hosts.
type Discovery struct {
	Enabled bool
	// Scope is the namespace of new hosts. The default is default/default.
	Scope api.Scope
	// MaxHosts limits the hosts that were discovered and are not yet registered. The default is 1,000.
	MaxHosts int
	// MaxBoots limits the machines that were given the agent and have yet to report. The default is 100.
	MaxBoots int
}

// DiscoveredAs returns the discovered host that a machine is, or nil if it would
// be a new one. The error is why the machine may not be discovered.
func (s Snapshot) DiscoveredAs(mac string, system api.System, otherMACs []string) (*record.Host, error) {
	if !s.Discovery.Enabled {
		return nil, ErrBootOver
	}
	macs := append([]string{mac}, otherMACs...)
	found := hardware.Like(s.State, system, macs)
	for _, each := range macs {
		found = slices.AppendSeq(found, record.Hosts.Indexed(s.State, record.ByPort(each)))
		for h := range record.Hosts.Indexed(s.State, record.ByMAC(each)) {
			if each == mac || each == h.Spec.MAC { // any other could be one that every board shares
				found = append(found, h)
			}
		}
	}
	for _, h := range found {
		if h != found[0] || h.Life.State != api.StateDiscovered || h.Spec.Protected || h.Spec.Held {
			return nil, hardware.Duplicate("the machine", h)
		}
	}
	switch limit := s.Discovery.MaxHosts; {
	case len(found) > 0:
		return found[0], s.CheckActive(found[0].Scope)
	case s.CountIndex(record.Discovered) >= limit:
		return nil, api.Errorf(api.CodeTooLarge, "there are %d discovered hosts, which is the limit", limit)
	}
	return nil, s.CheckActive(s.Discovery.Scope)
}

// Discover makes or updates the host of a machine that booted from mac, and whose agent has reported its inventory.
func (tx *Tx) Discover(mac, agentKey string, inv *api.Inventory) error {
	if inv == nil || len(record.JSON(inv)) > maxDiscoveredBytes {
		return api.Errorf(api.CodeInvalid, "it has no inventory of up to %d KiB", maxDiscoveredBytes>>10)
	}
	macs := hardware.InventoryMACs(inv)
	if !slices.Contains(macs, mac) {
		return api.Errorf(api.CodeInvalid, "its inventory lacks the NIC that it booted from")
	}
	h, err := tx.DiscoveredAs(mac, hardware.ClipSystem(inv.System), macs)
	if err != nil {
		return err
	}
	if h != nil {
		h = record.Edit(h)
	} else {
		h = &record.Host{}
		if h.Meta, err = tx.Admit(api.KindHost, tx.Discovery.Scope, api.NewMeta{Name: "host-" + strings.ReplaceAll(mac, ":", "")}); err != nil {
			return err
		}
		spec := api.HostSpec{MAC: mac}
		if inv.BootMode == api.BootLegacy {
			spec.BootMode = api.BootLegacy
		}
		if err := tx.setSpec(h, spec, nil); err != nil {
			return err
		}
		tx.markTwins(h, tx.HostsLike(hardware.ClipSystem(inv.System)))
		tx.addEvents(h, api.Event{At: tx.Now, Type: api.EventState, State: api.StateDiscovered, Message: "discovered on the network"})
	}
	h.Discoverer = agentKey
	tx.putInventory(h, api.InspectAgent, inv)
	return tx.advance(h, nil)
}
