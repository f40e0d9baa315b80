package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// deleteTerms are a delete's options, with the deadline as a time.
type deleteTerms struct {
	api.DeleteOptions
	// by is zero if no deadline was asked for.
	by    time.Time
	asker *record.Asker
}

func (s Snapshot) termsOf(call Call, target *api.Meta, opts api.DeleteOptions) deleteTerms {
	t := deleteTerms{DeleteOptions: opts, asker: s.asker(call, api.VerbDelete, target)}
	if opts.Force || opts.Deadline > 0 {
		t.by = s.Now.Add(opts.Deadline)
	}
	return t
}

// termsInside are what a stored delete hands down to the objects that it covers.
func termsInside(d *record.Deletion) deleteTerms {
	return deleteTerms{api.DeleteOptions{Force: d.Force, Wipe: d.Wipe, KeepRunning: d.KeepRunning, Evict: true}, d.Deadline, d.Asker}
}

// DescribeDelete lists a delete's options for the audit trail.
func DescribeDelete(opts api.DeleteOptions) string {
	var words []string
	for word, set := range map[string]bool{
		"deadline=" + opts.Deadline.String(): opts.Deadline > 0,
		"force":                              opts.Force, "wipe": opts.Wipe, "keep-running": opts.KeepRunning, "evict": opts.Evict,
	} {
		if set {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// DeleteAtOnce removes an object that needs no cleanup.
func DeleteAtOnce[O record.Object](tx *Tx, _ Call, o O, _ api.DeleteOptions) (*record.Operation, error) {
	tx.remove(o)
	return tx.instantOperation(api.VerbDelete, o.Metadata()), nil
}

// nextDeletion returns an object's deletion d after one more delete, which can only shorten
// it. d is nil before the first, and is itself returned if nothing changes. usual is the time
// that a first delete gets when it asks for no deadline.
func (tx *Tx) nextDeletion(d *record.Deletion, target *api.Meta, t deleteTerms, usual time.Duration) *record.Deletion {
	switch {
	case d == nil:
		d = &record.Deletion{Force: t.Force, Wipe: t.Wipe, KeepRunning: t.KeepRunning, Asker: t.asker, Deletion: api.Deletion{
			RequestedAt: tx.Now, Deadline: t.by, Operation: tx.startOperation(api.VerbDelete, target).ID,
		}}
		if t.by.IsZero() {
			d.Deadline = tx.Now.Add(usual)
		}
	case !t.by.IsZero() && t.by.Before(d.Deadline), t.Force && !d.Force:
		d = record.Edit(d)
		if d.Force, d.Propagated, d.Reached = t.Force, false, ""; t.by.Before(d.Deadline) {
			d.Deadline = t.by
		}
	case tx.cutsGraceShort(d, target.Kind, t.by):
		d = record.Edit(d)
		d.Deadline, d.Propagated, d.Reached = t.by, false, ""
	}
	return d
}

// cutsGraceShort reports whether a later deadline still shortens a scope's delete. That happens when
// the stored one passed during downtime, which gives the scope's hosts another minute to power
// off, and the new one comes before that minute is over.
func (tx *Tx) cutsGraceShort(d *record.Deletion, kind api.Kind, by time.Time) bool {
	missed := (kind == api.KindTenant || kind == api.KindNamespace) && !d.Force && tx.Stalls.Missed(tx.Started, d.Deadline)
	return missed && !tx.Stalls.Missed(tx.Started, by) && by.Before(tx.Now.Add(statemachine.Grace))
}

// checkDeletable refuses a delete that covers protected hosts, or hosts that are lent to other tenants.
func checkDeletable(m api.Meta, protected, lent []*record.Host) error {
	switch {
	case len(protected) > 0:
		return api.Errorf(api.CodeProtected, "%s cannot be deleted while these hosts are protected: %s", describe(m), HostNames(protected))
	case len(lent) > 0:
		return api.Errorf(api.CodeInUse, "other tenants have claimed these hosts of %s: %s; --evict takes them back", describe(m), HostNames(lent))
	}
	return nil
}

// reportCleanup tells the deletes that were waiting for an object what its cleanup skipped:
// the given operations, and those of its terminating scopes.
func (tx *Tx) reportCleanup(o *api.Meta, steps []api.CleanupStep, operations ...string) {
	for _, id := range operations {
		tx.noteSkipped(id, o.Name, steps)
	}
	for _, scope := range tx.Terminating(o.Scope) {
		tx.noteSkipped(scope.Deletion.Operation, o.Name, steps)
	}
}

func (tx *Tx) putTombstone(of api.Meta, status api.TombstoneStatus) {
	status.Of, status.RemovedAt = of.Kind, tx.Now
	of.Kind, of.Annotations = api.KindTombstone, nil
	tx.put(&record.Tombstone{Tombstone: api.Tombstone{Meta: of, Status: status}})
}

// ErrHostGone ends work on a host that has been removed.
var ErrHostGone = api.Errorf(api.CodeGone, "the host has been removed")

// DeleteHost starts a host's cleanup, or shortens its deadline.
func (tx *Tx) DeleteHost(call Call, h *record.Host, opts api.DeleteOptions) (*record.Operation, error) {
	return tx.deleteHost(call, record.Edit(h), tx.termsOf(call, &h.Meta, opts))
}

func deleteRequest(h *record.Host, t deleteTerms) statemachine.Request {
	r := statemachine.Request{Verb: api.VerbDelete, Delete: t.DeleteOptions, Deadline: t.by}
	// The host's owner can turn cleaning off for its own claims, but not for another tenant's.
	if h.Binding != nil && (h.Spec.Cleaning != api.CleanNone || h.Binding.Claim.Tenant != h.Tenant) {
		r.Wipe = h.Binding.Wipe
	}
	return r
}

func (tx *Tx) deleteHost(call Call, h *record.Host, t deleteTerms) (*record.Operation, error) {
	if c := tx.ClaimOf(h); c != nil && c.Deletion == nil {
		if !t.Evict && !h.Spec.Protected {
			return nil, api.Errorf(api.CodeInUse, "host %q is held by claim %s; --evict takes it back", h.Name, c)
		}
		d, err := tx.decide(h, deleteRequest(h, t))
		if err != nil {
			return nil, err
		}
		// The claim is marked first, since the host may be removed in this very transaction.
		c = record.Edit(c)
		if len(tx.Terminating(c.Scope)) == 0 {
			c.Evicted = "its host was deleted"
		}
		c.Deletion = tx.nextDeletion(nil, &c.Meta, deleteTerms{by: d.Host.Deletion.Deadline}, 0)
		tx.put(c)
		h.Binding = releasing(h.Binding, true)
	}
	call.asker = t.asker
	return tx.request(call, h, deleteRequest(h, t))
}

// removeHost replaces a host, and all that is its own, with a tombstone.
func (tx *Tx) removeHost(h *record.Host) {
	old := tx.Host(h.UID)
	tx.remove(h)
	tx.recordErasures(old, statemachine.Host{Deletion: h.Life.Deletion})
	tx.dropUnused(old, &record.Host{})
	tx.Writes = append(tx.Writes, Write{Key: record.HostDataPrefix(h.UID), OnDemand: true, Prefix: true})
	if repair := h.Repair; repair != nil {
		tx.endOperation(repair.Operation, ErrHostGone)
		tx.dropCredential(repair.Credential)
	}

	steps := h.Life.Deletion.Steps
	tx.putTombstone(h.Meta, api.TombstoneStatus{
		RequestedAt: h.Life.Deletion.RequestedAt, BMC: h.Spec.BMC.Address,
		System: h.Identity, Power: h.Life.Power, Disks: h.Life.Disks, Wipe: h.Wipe, Cleanup: steps,
	})
	tx.reportCleanup(&h.Meta, steps, h.Operation)
	tx.endOperation(h.Operation, nil)
	if c := tx.ClaimOf(h); c != nil && c.Deletion != nil {
		i := slices.IndexFunc(steps, func(s api.CleanupStep) bool { return s.Step == string(statemachine.StepWipe) })
		tx.removeClaim(c, h, steps[i])
	}
}
