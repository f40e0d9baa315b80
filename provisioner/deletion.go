package provisioner

import (
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// deletion is the stored delete of a tenant, a namespace, a pool or a claim.
// A host's is part of its lifecycle.
type deletion struct {
	api.Deletion
	Force       bool `json:"force,omitempty"`
	Wipe        bool `json:"wipe,omitempty"`
	KeepRunning bool `json:"keepRunning,omitempty"`
	// Spread is set once everything inside has been given this deadline.
	Spread bool `json:"spread,omitempty"`
}

// terms are a delete's options, with the deadline as a time.
type terms struct {
	api.DeleteOptions
	// by is zero if no deadline was asked for.
	by time.Time
}

func (tx *txn) terms(opts api.DeleteOptions) terms {
	t := terms{DeleteOptions: opts}
	if opts.Force || opts.Deadline > 0 {
		t.by = tx.now.Add(opts.Deadline)
	}
	return t
}

// terms are what a delete hands down to the objects inside.
func (d *deletion) terms() terms {
	return terms{api.DeleteOptions{Force: d.Force, Wipe: d.Wipe, KeepRunning: d.KeepRunning, Evict: true}, d.Deadline}
}

// marked returns an object's deletion after one more delete, which can only
// shorten it. It returns d itself if nothing changes. usual is the time allowed
// when no deadline is asked for.
func (tx *txn) marked(d *deletion, target *api.Meta, t terms, usual time.Duration) *deletion {
	switch {
	case d == nil:
		d = &deletion{Force: t.Force, Wipe: t.Wipe, KeepRunning: t.KeepRunning, Deletion: api.Deletion{
			RequestedAt: tx.now, Deadline: t.by, Operation: tx.startOperation(api.VerbDelete, target).ID,
		}}
		if t.by.IsZero() {
			d.Deadline = tx.now.Add(usual)
		}
	case !t.by.IsZero() && t.by.Before(d.Deadline), t.Force && !d.Force:
		d = edit(d)
		if d.Force, d.Spread = t.Force, false; t.by.Before(d.Deadline) {
			d.Deadline = t.by
		}
	case tx.cutsGraceShort(d, target.Kind, t.by):
		d = edit(d)
		d.Deadline, d.Spread = t.by, false
	}
	return d
}

// cutsGraceShort reports whether a scope missed its deadline during downtime, and is
// now asked to go before the minute that its hosts get for that can be over.
func (tx *txn) cutsGraceShort(d *deletion, kind api.Kind, by time.Time) bool {
	missed := (kind == api.KindTenant || kind == api.KindNamespace) && !d.Force && tx.p.started.After(d.Deadline)
	return missed && !tx.p.started.After(by) && by.Before(tx.now.Add(statemachine.Grace))
}

func (d *deletion) view() *api.Deletion {
	if d == nil {
		return nil
	}
	return &d.Deletion
}

func (d *deletion) phase() api.Phase {
	if d == nil {
		return api.Active
	}
	return api.Terminating
}

// reportCleanup tells the deletes that were waiting for an object what it skipped.
func (tx *txn) reportCleanup(o *api.Meta, steps []api.CleanupStep, operations ...string) {
	for _, id := range operations {
		tx.noteSkipped(id, o.Name, steps)
	}
	for _, scope := range tx.terminating(o.Scope) {
		tx.noteSkipped(scope.Deletion.Operation, o.Name, steps)
	}
}
