package provisioner

import (
	"context"
	"net/netip"
	"time"
)

// DHCPLease is the last use of an address. It is kept when it expires, so that
// a machine gets the same address again.
type DHCPLease struct {
	Address netip.Addr `json:"address"`
	// MAC is empty for an address that a client found to be in use.
	MAC     string    `json:"mac,omitempty"`
	Expires time.Time `json:"expires"`
}

func (l *DHCPLease) key() string       { return string(dhcpLeases) + l.Address.String() }
func (*DHCPLease) indexKeys() []string { return nil }

// DHCPLeases returns the stored leases.
func (b Boots) DHCPLeases() (all []DHCPLease) {
	for l := range scan[*DHCPLease](b.p.live.Load(), string(dhcpLeases)) {
		all = append(all, *l)
	}
	return all
}

// SaveDHCPLease replaces the lease of an address, and returns once that is durable.
func (b Boots) SaveDHCPLease(ctx context.Context, l DHCPLease) error {
	l.Expires = l.Expires.UTC().Round(0)
	return b.p.update(ctx, func(tx *txn) error {
		tx.put(&l)
		return nil
	})
}
