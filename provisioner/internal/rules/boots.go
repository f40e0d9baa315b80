package rules

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// SawBoot stores a sighting of a host's boot, if it says anything new.
func (tx *Tx) SawBoot(uid string, seen record.BootSeen) {
	if h := tx.Host(uid); h != nil && h.Boot.Merge(seen) != h.Boot {
		h = record.Edit(h)
		h.Boot = h.Boot.Merge(seen)
		tx.putHost(h)
	}
}

// SaveDHCPLease replaces the lease of an address.
func (tx *Tx) SaveDHCPLease(l record.DHCPLease) {
	l.Expires = l.Expires.UTC().Round(0) // as it will read after a trip through the store
	old := record.Get[*record.DHCPLease](tx.State, l.Key())
	if tx.put(&l); l.Renews(old, tx.Now) {
		return
	}
	for _, mac := range slices.Compact([]string{cmp.Or(old, &l).MAC, l.MAC}) {
		if h := tx.HostWithMAC(mac); h != nil && h.Life.OS.State != "" {
			tx.put(record.Edit(h)) // its status shows the address, so it needs a new version
		}
	}
}

// PhoneHome takes the call of a deployment's OS. A repeat succeeds, and changes nothing.
func (tx *Tx) PhoneHome(uid, deployment string, up statemachine.Up) error {
	switch h := tx.Host(uid); {
	case !readiness.MayPhoneHome(h, deployment):
		return api.Errorf(api.CodeGone, "this deployment is over")
	case h.Life.OS.State == api.OSUp:
		return nil
	case h.Life.State != api.StateProvisioned && h.Life.State != api.StateProvisioning:
		return api.Errorf(api.CodeUnavailable, "the host is %s", h.Life.State) // that can still be aborted
	default:
		return tx.advance(record.Edit(h), up)
	}
}
