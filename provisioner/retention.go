package provisioner

import (
	"cmp"
	"time"
)

// Retention says how long history is kept. A zero age is DefaultRetention's.
// Each kind has a largest count too, past which the oldest go early.
type Retention struct {
	// Tombstones is for those whose cleanup was whole.
	Tombstones time.Duration
	// SkippedTombstones is for those that record a skipped step, and so a machine that may be on or hold data.
	SkippedTombstones time.Duration
	Audit             time.Duration
	// Operations is counted from an operation's end. Its idempotency keys go with it.
	Operations time.Duration

	most historyCounts
}

type historyCounts struct{ tombstones, skippedTombstones, audit, operations int }

const (
	day = 24 * time.Hour
	// leaseLifetime is how long after its lease has expired a machine can still get the same address.
	leaseLifetime = 90 * day
)

// DefaultRetention returns the ages that hold unless others are set.
func DefaultRetention() Retention { return Retention{}.withDefaults() }

func (r Retention) withDefaults() Retention {
	return Retention{
		Tombstones: cmp.Or(r.Tombstones, 90*day), SkippedTombstones: cmp.Or(r.SkippedTombstones, 730*day),
		Audit: cmp.Or(r.Audit, 365*day), Operations: cmp.Or(r.Operations, operationLifetime),
		most: cmp.Or(r.most, historyCounts{tombstones: 10_000, skippedTombstones: 20_000, audit: 1_000_000, operations: 50_000}),
	}
}
