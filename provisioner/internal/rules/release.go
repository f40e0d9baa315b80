package rules

import (
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

var errClaimDeleted = api.Errorf(api.CodeCancelled, "the claim was deleted")

// DeleteClaim releases a claim: its host is wiped and goes back to its pool.
func (tx *Tx) DeleteClaim(call Call, c *record.Claim, opts api.DeleteOptions) (*record.Operation, error) {
	if err := tx.checkRelease(c.Meta, opts, c); err != nil {
		return nil, err
	}
	c = record.Edit(c)
	err := tx.release(call, c, tx.termsOf(call, &c.Meta, opts), "")
	return tx.Operation(c.Deletion.Operation), err
}

// DeleteClaimBatch releases the claims of a batch, under one deadline.
func (tx *Tx) DeleteClaimBatch(r Request[api.DeleteOptions]) (*record.Operation, error) {
	return Operate(tx, r, record.ByBatch(r.Target), func() (*record.Operation, error) {
		if err := validate.Delete(r.Body); err != nil {
			return nil, err
		}
		members := slices.Collect(record.Claims.Indexed(tx.State, record.ByBatch(r.Target)))
		if len(members) == 0 || (r.UID != "" && r.UID != members[0].Group) {
			return nil, api.Errorf(api.CodeNotFound, "there is no batch of claims %q%s", r.Target.Name, record.InScope(r.Target.Scope))
		}
		batch := api.Meta{Kind: api.KindClaimBatch, Ref: r.Target, UID: members[0].Group}
		if err := tx.checkRelease(batch, r.Body, members...); err != nil {
			return nil, err
		}
		op := tx.Operation(members[0].BatchDelete)
		if op == nil {
			op = tx.startOperation(api.VerbDelete, &batch)
		}
		for _, c := range members {
			c = record.Edit(c)
			c.BatchDelete = op.ID
			tx.put(c)
			if err := tx.release(r.Call, record.Edit(c), tx.termsOf(r.Call, &batch, r.Body), ""); err != nil {
				return nil, err
			}
		}
		return op, nil
	})
}

func (tx *Tx) checkRelease(target api.Meta, opts api.DeleteOptions, members ...*record.Claim) error {
	if opts.Wipe || opts.KeepRunning || opts.Evict {
		return api.Errorf(api.CodeInvalid, "a release always wipes its host, so wipe, keep-running and evict do not apply")
	}
	var protected []*record.Host
	for _, c := range members {
		if h := tx.HostOf(c); h != nil && h.Spec.Protected {
			protected = append(protected, h)
		}
	}
	return checkDeletable(target, protected, nil)
}

// release marks a claim as being deleted, and starts its host's wipe. evicted is
// why, if the claim's tenant did not ask for it.
func (tx *Tx) release(call Call, c *record.Claim, t deleteTerms, evicted string) error {
	if tx.Claim(c.UID) == nil {
		return nil // it was removed with its host, earlier in this transaction
	}
	d := tx.nextDeletion(c.Deletion, &c.Meta, t, statemachine.DefaultDeadline(c.Wipe))
	if d == c.Deletion {
		return nil
	}
	if c.Deletion == nil {
		c.Evicted = evicted
		tx.endOperation(c.Operation, errClaimDeleted)
	}
	c.Deletion = d
	tx.put(c)
	if h := tx.HostOf(c); h != nil && !h.Binding.Releasing {
		h = record.Edit(h)
		h.Binding, h.Released, call.asker = releasing(h.Binding, true), true, t.asker
		if _, err := tx.request(call, h, statemachine.Request{Verb: api.VerbDeprovision, Wipe: h.Binding.Wipe}); err != nil {
			return err
		}
	}
	tx.ExpireClaim(c.UID)
	return nil
}

// releasing returns a copy of a binding with Releasing set or cleared.
func releasing(b *record.Binding, is bool) *record.Binding {
	b = record.Edit(b)
	b.Releasing = is
	return b
}

// ExpireClaim removes a deleted claim that has no host to wait for, or no time left. Its host
// goes on wiping on its own clock, and stays out of the pool until that is done. If the claim
// is still waiting, the result is its deadline.
func (tx *Tx) ExpireClaim(uid string) (again time.Time) {
	c := tx.Claim(uid)
	if c == nil || c.Deletion == nil {
		return again
	}
	wipe := api.CleanupStep{Step: string(statemachine.StepWipe), Outcome: api.OutcomeSkipped}
	switch h := tx.HostOf(c); {
	case c.Host == "":
		tx.removeClaim(c, nil, api.CleanupStep{})
	case h == nil:
		wipe.Reason = "the host was no longer there"
		tx.removeClaim(c, nil, wipe)
	case tx.Now.Before(c.Deletion.Deadline):
		return c.Deletion.Deadline
	default:
		wipe.Reason = "it was not done by the claim's deadline; the host is kept from other tenants until it is"
		if h.Life.Error != nil {
			wipe.Error = &h.Life.Error.Error
		}
		tx.removeClaim(c, h, wipe)
		h = record.Edit(h)
		if h.Binding = nil; c.Pool != "" {
			h.QuotaKey = record.QuotaKey(c.Pool, c.Tenant)
		}
		dropStale(h)
		tx.putHost(h)
	}
	return again
}

// finishRelease unbinds a host whose release has ended. It runs in the transaction
// that ends the wipe, so the host is never free and claimed at once.
func (tx *Tx) finishRelease(h *record.Host) {
	if h.Binding == nil || !h.Binding.Releasing {
		return
	}
	// A host that was wiped and then stopped, say at its power-off, waits for an operator. Its claim need not.
	wiped := h.Life.WipedTo(h.Binding.Wipe)
	if stoppedClean := h.Life.Task.Halted && wiped; !stoppedClean && !h.Life.Resting() {
		return
	}
	wipe := api.CleanupStep{Step: string(statemachine.StepWipe), Outcome: api.OutcomeDone}
	if !wiped {
		wipe.Outcome, wipe.Reason = api.OutcomeSkipped, "it failed, and the host is "+string(h.Life.State)
		if failure := h.Life.Failure(); failure != nil {
			wipe.Error = &failure.Error
		}
	}
	if c := tx.ClaimOf(h); c != nil {
		tx.removeClaim(c, h, wipe)
	}
	h.Binding = nil
}

// unbind sends a claim back to wait for another host, in its old place in the line.
func (tx *Tx) unbind(h *record.Host) {
	c := record.Edit(tx.ClaimOf(h))
	c.Host, c.HostName, c.Deployment, c.Operation = "", "", record.Edit(h.Pending), h.Operation
	c.Deployment.Disk, c.Deployment.Warnings, c.Deployment.Network, c.Deployment.Mirror = nil, nil, nil, h.Pending.Mirror.OffHost()
	if op := tx.Operation(c.Operation); !op.Running() || op.TargetUID != c.UID {
		tx.endOperation(c.Operation, &h.Life.Error.Error)
		c.Operation = tx.startOperation(api.VerbClaim, &c.Meta).ID
	}
	tx.put(c)
	h.Binding, h.Operation, h.Released = nil, "", h.Life.Owed != ""
}

// removeClaim leaves a tombstone only if there is something that the tenant should know. h can be nil.
func (tx *Tx) removeClaim(c *record.Claim, h *record.Host, wipe api.CleanupStep) {
	tx.remove(c)
	if c.Deployment != nil {
		tx.dropFirstBoot(c.Deployment.ID())
	}
	steps := []api.CleanupStep{wipe}
	if wipe.Outcome == api.OutcomeSkipped || c.Evicted != "" {
		status := api.TombstoneStatus{RequestedAt: c.Deletion.RequestedAt, Reason: c.Evicted, Power: api.PowerUnknown, Disks: api.DisksUnknown, Cleanup: steps}
		if h != nil {
			status.System, status.Power, status.Disks = h.Identity, h.Life.Power, h.Life.Disks
		}
		tx.putTombstone(c.Meta, status)
	}
	waiting := []string{c.Deletion.Operation, c.BatchDelete}
	if pool := tx.Pool(c.Pool); pool != nil && pool.Deletion != nil {
		waiting = append(waiting, pool.Deletion.Operation)
	}
	tx.reportCleanup(&c.Meta, steps, waiting...)
	tx.endOperation(c.Deletion.Operation, nil)
	tx.endOperation(c.Operation, errClaimDeleted)
	if c.Batch != "" && !tx.AnyIndex(record.ByBatch(c.Scope.Ref(c.Batch))) {
		tx.endOperation(c.BatchDelete, nil)
	}
	tx.removePoolIfDone(c.Pool)
}
