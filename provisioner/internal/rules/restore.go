package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/proof"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rollout"
	"github.com/hostd-project/hostd/statemachine"
)

var errRestored = api.Errorf(api.CodeRestored, "hostd was restored from a backup, which stopped this operation; ask again if it is still wanted")

// Restored is what a restore did.
type Restored struct {
	TakenAt time.Time
	// Hosts counts all hosts. The other three count what the restore stopped or removed.
	Hosts, FailedOperations, HeldClaims, RevokedTokens int
	// Kept are the new names of the files that were replaced.
	Kept []string
}

// CancelAllWork takes out of a restored store everything that would act on a machine,
// since the machines have moved on since the backup. It counts that in done.
func (tx *Tx) CancelAllWork(keepTokens bool, done *Restored) (err error) {
	// Clients may hold versions that were given out after the backup, and none may be used twice. The time in
	// microseconds is larger than all of them, even after an earlier restore, and fits the 53 bits that JSON readers keep.
	tx.Revision = max(tx.Revision, uint64(tx.Now.UnixMicro())) //nolint:gosec // now is after 1970

	// Erasure records made since the backup are lost and their numbers will be used again, which every export must say.
	chain := record.Edit(tx.ErasureChain())
	chain.Restores = append(slices.Clip(chain.Restores), proof.Restore{At: tx.Now, BackupTakenAt: done.TakenAt, Newest: chain.Newest})
	tx.put(chain)

	for _, r := range tx.All() {
		switch r := r.(type) {
		case *record.Host:
			done.Hosts++
			err = cmp.Or(err, tx.restoreHost(record.Edit(r)))
		case *record.Claim:
			c := record.Edit(r)
			c.Deletion, c.BatchDelete, c.Evicted, c.Held = nil, "", "", c.Host == ""
			if tx.put(c); c.Held {
				done.HeldClaims++
			}
		case *record.Pool:
			pool := record.Edit(r)
			pool.Deletion = nil
			tx.put(pool)
		case *record.Rollout:
			tx.put(rollout.Restored(r, tx.Now))
		case *record.Scope:
			scope := record.Edit(r)
			scope.Deletion = nil
			tx.put(scope)
		case *record.Operation:
			// Its idempotency keys stay, so that a repeated request finds it failed and starts nothing.
			if r.Running() {
				tx.endOperation(r.ID, errRestored)
				done.FailedOperations++
			}
		case *record.Token:
			if !keepTokens {
				tx.remove(r)
				done.RevokedTokens++
			}
		}
	}
	tx.Audit(Call{Actor: "hostd restore"}, api.AuditEntry{Verb: api.VerbRestore, Detail: "a backup of " + done.TakenAt.Format(time.RFC3339)}, &TheDatabase)
	return err
}

func (tx *Tx) restoreHost(h *record.Host) error {
	d, err := tx.decide(h, statemachine.Restored{Claimed: h.Binding != nil})
	if err != nil {
		return err
	}
	// The credential of a password change stays, since the BMC may have taken it.
	h.Life, h.Repair = d.Host, nil
	h.DoubtExtents()
	h.DoubtNode()
	if h.Conform != nil {
		h.Conform = record.Edit(h.Conform)
		h.Conform.Restored = true
	}
	if h.Binding != nil {
		h.Binding = releasing(h.Binding, false)
	}
	tx.addEvents(h, d.Events...)
	dropStale(h)
	tx.putHost(h)
	return nil
}

// RetryClaim lets a claim that a restore has held wait for a host again.
func (tx *Tx) RetryClaim(call Call, ref api.Ref) (*record.Operation, error) {
	return Operate(tx, Request[struct{}]{Call: call, Verb: api.VerbRetry, Target: ref}, record.Claims.Key(ref), func() (*record.Operation, error) {
		c, err := record.Claims.Lookup(tx.State, ref, call.UID)
		switch {
		case err != nil:
			return nil, err
		case !c.Held:
			return nil, api.Errorf(api.CodeWrongState, "there is nothing to retry: claim %q is not held by a restore", c.Name)
		case tx.Pool(c.Pool) == nil:
			return nil, api.Errorf(api.CodeMissing, "pool %q has been deleted; delete the claim", c.Spec.Pool)
		}
		op := tx.startOperation(api.VerbClaim, &c.Meta)
		c = record.Edit(c)
		c.Held, c.Operation = false, op.ID
		tx.put(c)
		return op, tx.bindInTurn(c)
	})
}
