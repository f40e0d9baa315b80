package rules

import (
	"github.com/hostd-project/hostd/provisioner/internal/record"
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
	tx.put(&l)
}
