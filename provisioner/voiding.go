package provisioner

import (
	"context"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/statemachine"
)

var errRestored = api.Errorf(api.CodeRestored, "hostd was restored from a backup, which stopped this operation; ask again if it is still wanted")

// voidWork takes out of a restored store all that would act on a machine that has moved on.
func voidWork(ctx context.Context, db store.Store, cfg RestoreConfig, done *Restored) error {
	s, err := loadState(db)
	if err != nil {
		return err
	}
	tx := &txn{state: s, now: now()}
	// Clients hold versions from after the backup. The clock is past them all, even
	// those since an earlier restore, and fits the 53 bits that JSON readers keep.
	tx.revision = max(tx.revision, uint64(tx.now.UnixMicro())) //nolint:gosec // now is after 1970

	for _, r := range s.objects.Values() {
		switch r := r.(type) {
		case *hostRecord:
			done.Hosts++
			if err := tx.voidHost(edit(r)); err != nil {
				return err
			}
		case *claimRecord:
			c := edit(r)
			c.Deletion, c.BatchDelete, c.Evicted, c.Held = nil, "", "", c.Host == ""
			if tx.put(c); c.Held {
				done.HeldClaims++
			}
		case *poolRecord:
			pool := edit(r)
			pool.Deletion = nil
			tx.put(pool)
		case *scopeRecord:
			scope := edit(r)
			scope.Deletion = nil
			tx.put(scope)
		case *operationRecord:
			// Its idempotency keys stay, so that a repeated request finds it failed and starts nothing.
			if r.State == api.OperationRunning {
				tx.endOperation(r.ID, errRestored)
				done.FailedOperations++
			}
		case *tokenRecord:
			if !cfg.KeepTokens {
				tx.remove(r)
				done.RevokedTokens++
			}
		}
	}
	call := Call{Actor: "hostd restore", detail: "a backup of " + done.TakenAt.Format(time.RFC3339)}
	tx.addAudit(call, api.AuditEntry{Verb: api.VerbRestore}, &theDatabase)
	return db.Commit(ctx, tx.revision, tx.writes)
}

func (tx *txn) voidHost(h *hostRecord) error {
	env := statemachine.Env{Spec: h.Spec, Driver: h.Link.Capabilities, Started: tx.now}
	d, err := statemachine.Next(h.Life, env, statemachine.Restored{Claimed: h.Hold != nil}, tx.now)
	if err != nil {
		return forHost(h, err)
	}
	// The credential of a password change stays, since the BMC may have taken it.
	h.Life, h.Errand = d.Host, nil
	if h.Hold != nil {
		h.Hold = edit(h.Hold)
		h.Hold.Releasing = false
	}
	tx.addEvents(h, d.Events...)
	h.dropStale()
	tx.putHost(h)
	return nil
}

// groupHeld reports whether a restore holds c, or a claim that is bound together with it.
func (s *state) groupHeld(c *claimRecord) bool {
	return c.Held || slices.ContainsFunc(slices.Collect(scanIndex[*claimRecord](s, c.groupPrefix())),
		func(other *claimRecord) bool { return other.Held })
}

// RetryClaim lets a claim that a restore has held wait for a host again.
func (p *Provisioner) RetryClaim(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	digest := requestDigest(p, api.VerbRetry, claims.key(ref), struct{}{})
	return p.operate(ctx, call, api.VerbRetry, ref, digest, func(tx *txn) (*operationRecord, error) {
		c, err := lookup[*claimRecord](tx.state, claims, ref, call.UID)
		if err != nil {
			return nil, err
		}
		if !c.Held {
			return nil, api.Errorf(api.CodeWrongState, "there is nothing to retry: claim %q is not held by a restore", c.Name)
		}
		if tx.pool(c.Pool) == nil {
			return nil, api.Errorf(api.CodeMissing, "pool %q has been deleted; delete the claim", c.Spec.Pool)
		}
		op := tx.startOperation(api.VerbClaim, &c.Meta)
		c = edit(c)
		c.Held, c.Operation = false, op.ID
		tx.put(c)
		return op, tx.bindWaiting()
	})
}
