package provisioner

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

func (h *hostRecord) deleteRequest(t terms) statemachine.Request {
	r := statemachine.Request{Verb: api.VerbDelete, Delete: t.DeleteOptions, Deadline: t.by}
	// A tenant's own setting cannot waive the wipe that another was promised.
	if h.Hold != nil && (h.Spec.Cleaning != api.CleanNone || h.Hold.Claim.Tenant != h.Tenant) {
		r.Wipe = h.Hold.Wipe
	}
	return r
}

func (tx *txn) deleteHost(call Call, h *hostRecord, t terms) (*operationRecord, error) {
	c := tx.claimOf(h)
	if c != nil && c.Deletion == nil && !t.Evict && !h.Spec.Protected {
		return nil, api.Errorf(api.CodeInUse, "host %q is held by claim %s; --evict takes it back", h.Name, c)
	}
	if c != nil && c.Deletion == nil {
		// The claim is marked first, since the host may go in this very transaction.
		c = edit(c)
		if len(tx.terminating(c.Scope)) == 0 {
			c.Evicted = "its host was deleted"
		}
		d, err := statemachine.Next(h.Life, tx.p.env(tx.state, h), h.deleteRequest(t), tx.now)
		if err != nil {
			return nil, forHost(h, err)
		}
		c.Deletion = tx.marked(nil, &c.Meta, terms{by: d.Host.Deletion.Deadline}, 0)
		tx.put(c)
		h.Hold = h.Hold.released()
	}
	return tx.request(call, h, h.deleteRequest(t))
}

// removeHost replaces a host and all that is its own with a tombstone.
func (tx *txn) removeHost(h *hostRecord) {
	old := tx.host(h.UID)
	tx.remove(h)
	tx.dropUnused(old, &hostRecord{})
	tx.removeData(hostData(h.UID))
	if e := h.Errand; e != nil {
		tx.endOperation(e.Operation, errHostGone)
		tx.dropCredential(e.Credential)
	}

	steps := h.Life.Deletion.Steps
	tx.put(&tombstoneRecord{api.Tombstone{Meta: tombstoneMeta(h.Meta), Status: api.TombstoneStatus{
		Of: api.KindHost, RequestedAt: h.Life.Deletion.RequestedAt, RemovedAt: tx.now, BMC: h.Spec.BMC.Address,
		System: h.Identity, Power: h.Life.Power, Disks: h.Life.Disks, Wipe: h.Wipe, Cleanup: steps,
	}}})
	tx.reportCleanup(&h.Meta, steps, h.Operation)
	tx.endOperation(h.Operation, nil)
	if c := tx.claimOf(h); c != nil && c.Deletion != nil {
		i := slices.IndexFunc(steps, func(s api.CleanupStep) bool { return s.Step == string(statemachine.StepWipe) })
		tx.removeClaim(c, h, steps[i])
	}
}
