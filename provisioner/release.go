package provisioner

import (
	"context"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

func (tx *txn) deleteClaim(call Call, o object, opts api.DeleteOptions) (*operationRecord, error) {
	c := edit(o.(*claimRecord))
	if err := tx.checkRelease(c.Meta, opts, c); err != nil {
		return nil, err
	}
	err := tx.release(call, c, tx.terms(opts), "")
	return tx.operation(c.Deletion.Operation), err
}

// DeleteClaimBatch releases the claims of a batch, under one deadline.
func (p *Provisioner) DeleteClaimBatch(ctx context.Context, call Call, ref api.Ref, opts api.DeleteOptions) (api.Operation, error) {
	if err := validateDelete(opts); err != nil {
		return api.Operation{}, err
	}
	call.detail = describeDelete(opts)
	return p.operate(ctx, call, api.VerbDelete, ref, requestDigest(p, api.VerbDelete, byBatch(ref), opts), func(tx *txn) (*operationRecord, error) {
		members := slices.Collect(scanIndex[*claimRecord](tx.state, byBatch(ref)))
		if len(members) == 0 || (call.UID != "" && call.UID != members[0].Group) {
			return nil, api.Errorf(api.CodeNotFound, "there is no batch of claims %q%s", ref.Name, inScope(ref.Scope))
		}
		batch := api.Meta{Kind: api.KindClaimBatch, Ref: ref, UID: members[0].Group}
		if err := tx.checkRelease(batch, opts, members...); err != nil {
			return nil, err
		}
		op := tx.operation(members[0].BatchDelete)
		if op == nil {
			op = tx.startOperation(api.VerbDelete, &batch)
		}
		for _, c := range members {
			c = edit(c)
			c.BatchDelete = op.ID
			tx.put(c)
			if err := tx.release(call, edit(c), tx.terms(opts), ""); err != nil {
				return nil, err
			}
		}
		return op, nil
	})
}

func (tx *txn) checkRelease(target api.Meta, opts api.DeleteOptions, members ...*claimRecord) error {
	if opts.Wipe || opts.KeepRunning || opts.Evict {
		return api.Errorf(api.CodeInvalid, "a release always wipes its host, so wipe, keep-running and evict do not apply")
	}
	var protected []*hostRecord
	for _, c := range members {
		if h := tx.hostOf(c); h != nil && h.Spec.Protected {
			protected = append(protected, h)
		}
	}
	return checkDeletable(target, protected, nil)
}

// release marks a copy of a claim, and starts its host's wipe. evicted is why,
// if the claim's tenant did not ask for it.
func (tx *txn) release(call Call, c *claimRecord, t terms, evicted string) error {
	if tx.claim(c.UID) == nil {
		return nil // it went with its host
	}
	d := tx.marked(c.Deletion, &c.Meta, t, c.usualDeadline())
	if d == c.Deletion {
		return nil
	}
	if c.Deletion == nil {
		c.Evicted = evicted
		tx.endOperation(c.Operation, api.Errorf(api.CodeCancelled, "the claim was deleted"))
	}
	c.Deletion = d
	tx.put(c)
	if h := tx.hostOf(c); h != nil && !h.Hold.Releasing {
		h = edit(h)
		h.Hold, h.Released = h.Hold.released(), true
		if _, err := tx.request(call, h, statemachine.Request{Verb: api.VerbDeprovision, Wipe: h.Hold.Wipe}); err != nil {
			return err
		}
	}
	tx.expireClaim(c.UID)
	return nil
}

// expireClaim removes a deleted claim that has no host to wait for, or no time
// left. Its host goes on wiping on its own clock, and stays out of the pool until that is done.
func (tx *txn) expireClaim(uid string) {
	c := tx.claim(uid)
	if c == nil || c.Deletion == nil {
		return
	}
	wipe := api.CleanupStep{Step: string(statemachine.StepWipe), Outcome: api.OutcomeSkipped}
	switch h := tx.hostOf(c); {
	case c.Host == "":
		tx.removeClaim(c, nil, api.CleanupStep{})
	case h == nil:
		wipe.Reason = "the host was no longer there"
		tx.removeClaim(c, nil, wipe)
	case !tx.now.Before(c.Deletion.Deadline):
		wipe.Reason = "it was not done by the claim's deadline; the host is kept from other tenants until it is"
		if h.Life.Error != nil {
			wipe.Error = &h.Life.Error.Error
		}
		tx.removeClaim(c, h, wipe)
		h = edit(h)
		if h.Hold = nil; c.Pool != "" {
			h.Debt = byDebtor(c.Pool, c.Tenant)
		}
		h.dropStale()
		tx.putHost(h)
	}
}

// claimDeadline is when a claim's worker has something to do, or zero.
func (s *state) claimDeadline(uid string) time.Time {
	if c := s.claim(uid); c != nil && c.Deletion != nil {
		return c.Deletion.Deadline
	}
	return time.Time{}
}

// finishRelease lets go of a host whose release has ended. It is in the
// transaction that ends the wipe, so the host is never free and claimed at once.
func (tx *txn) finishRelease(h *hostRecord) {
	if h.Hold == nil || !h.Hold.Releasing {
		return
	}
	// A clean host that has stopped, say at its power-off, waits for an operator. Its claim need not.
	if stoppedClean := h.Life.Task.Halted && h.Life.WipedTo(h.Hold.Wipe); !stoppedClean && !h.Life.Resting() {
		return
	}
	wipe := api.CleanupStep{Step: string(statemachine.StepWipe), Outcome: api.OutcomeDone}
	if failure := h.Life.Failure(); !h.Life.WipedTo(h.Hold.Wipe) {
		wipe.Outcome, wipe.Reason = api.OutcomeSkipped, "it failed, and the host is "+string(h.Life.State)
		if failure != nil {
			wipe.Error = &failure.Error
		}
	}
	if c := tx.claimOf(h); c != nil {
		tx.removeClaim(c, h, wipe)
	}
	h.Hold = nil
}

// removeClaim leaves a tombstone if there is something that the tenant should know. h can be nil.
func (tx *txn) removeClaim(c *claimRecord, h *hostRecord, wipe api.CleanupStep) {
	tx.remove(c)
	if c.Deployment != nil {
		tx.putData(firstBootKey(c.Deployment.ID), nil)
	}
	steps := []api.CleanupStep{wipe}
	if wipe.Outcome == api.OutcomeSkipped || c.Evicted != "" {
		status := api.TombstoneStatus{
			Of: api.KindClaim, RequestedAt: c.Deletion.RequestedAt, RemovedAt: tx.now, Reason: c.Evicted,
			Power: api.PowerUnknown, Disks: api.DisksUnknown, Cleanup: steps,
		}
		if h != nil {
			status.System, status.Power, status.Disks = h.Identity, h.Life.Power, h.Life.Disks
		}
		tx.put(&tombstoneRecord{api.Tombstone{Meta: tombstoneMeta(c.Meta), Status: status}})
	}
	waiting := []string{c.Deletion.Operation, c.BatchDelete}
	if pool := tx.pool(c.Pool); pool != nil && pool.Deletion != nil {
		waiting = append(waiting, pool.Deletion.Operation)
	}
	tx.reportCleanup(&c.Meta, steps, waiting...)
	tx.endOperation(c.Deletion.Operation, nil)
	tx.endOperation(c.Operation, api.Errorf(api.CodeCancelled, "the claim was deleted"))
	if c.Batch != "" && !tx.anyIndex(byBatch(c.Scope.Ref(c.Batch))) {
		tx.endOperation(c.BatchDelete, nil)
	}
	tx.removePoolIfDone(c.Pool)
}
