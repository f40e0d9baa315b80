package rules

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// CreatePool stores a pool.
func (tx *Tx) CreatePool(call Call, scope api.Scope, request api.NewPool) (*record.Pool, error) {
	meta, err := tx.Admit(api.KindPool, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	pool := &record.Pool{Meta: meta}
	return pool, tx.putPool(call, pool, request.Spec)
}

// PatchPool edits a pool.
func (tx *Tx) PatchPool(call Call, pool *record.Pool, patch Patch) error {
	pool = record.Edit(pool)
	spec, changed, err := merge.Apply(patch, &pool.Meta, pool.Spec)
	if err != nil || !changed {
		return err
	}
	return tx.putPool(call, pool, spec)
}

func (tx *Tx) putPool(call Call, pool *record.Pool, spec api.PoolSpec) error {
	spec.Level, spec.Tenants = cmp.Or(spec.Level, api.DisksErased), maps.Clone(spec.Tenants)
	var err error
	if spec.Selector != pool.Spec.Selector { // a stored one may be from before the limits
		err = validate.HostSelector(spec.Selector)
	}
	if err := cmp.Or(err, validate.OneOf("level", spec.Level, api.DisksErased, api.DisksCleared)); err != nil {
		return err
	}
	if spec.Warm < 0 || spec.Warm > api.MaxWarm {
		return api.Errorf(api.CodeInvalid, "warm must be from 0 to %d hosts", api.MaxWarm)
	}
	for tenant, grant := range spec.Tenants {
		if grant.Quota != nil && *grant.Quota < 0 {
			return api.Errorf(api.CodeInvalid, "the quota of %.80q is negative", tenant)
		}
	}
	if !maps.EqualFunc(spec.Tenants, pool.Spec.Tenants, func(a, b api.Grant) bool { return reflect.DeepEqual(a, b) }) {
		if err := tx.CheckSharing(call, slices.Sorted(maps.Keys(spec.Tenants))); err != nil {
			return err
		}
	}
	pool.Spec = spec
	tx.put(pool)
	if spec.Level == api.DisksErased {
		tx.requireErase(pool)
	}
	return nil
}

// claimsOf returns the claims that hold a pool's hosts.
func (s Snapshot) claimsOf(pool *record.Pool) []*record.Claim {
	return slices.Collect(record.Claims.Indexed(s.State, record.ByPool(pool.UID)))
}

// requireErase applies a raised level to the hosts that are already claimed. A level
// that is lowered is not applied to them, since their tenants were promised an erase.
func (tx *Tx) requireErase(pool *record.Pool) {
	for _, c := range tx.claimsOf(pool) {
		if h := tx.HostOf(c); h != nil && c.Deletion == nil && c.Wipe != api.CleanFull {
			c, h = record.Edit(c), record.Edit(h)
			h.Binding = record.Edit(h.Binding)
			c.Wipe, h.Binding.Wipe = api.CleanFull, api.CleanFull
			tx.put(c)
			tx.put(h)
		}
	}
}

// DeletePool releases a pool's claims, and removes the pool with the last of them.
func (tx *Tx) DeletePool(call Call, pool *record.Pool, opts api.DeleteOptions) (*record.Operation, error) {
	if opts.Wipe || opts.KeepRunning {
		return nil, api.Errorf(api.CodeInvalid, "deleting a pool deletes no host, so wipe and keep-running do not apply")
	}
	usual := statemachine.DefaultDeadline("")
	var protected, lent []*record.Host
	for _, c := range tx.claimsOf(pool) {
		usual = max(usual, statemachine.DefaultDeadline(c.Wipe))
		switch h := tx.HostOf(c); {
		case h == nil || c.Deletion != nil:
		case h.Spec.Protected:
			protected = append(protected, h)
		case c.Tenant != pool.Tenant && !opts.Evict:
			lent = append(lent, h)
		}
	}
	if err := checkDeletable(pool.Meta, protected, lent); err != nil {
		return nil, err
	}
	pool = record.Edit(pool)
	tx.markPool(pool, tx.termsOf(call, &pool.Meta, opts), usual)
	err := tx.ContinuePoolDelete(pool.UID)
	return tx.Operation(pool.Deletion.Operation), err
}

// markPool marks a pool as being deleted.
func (tx *Tx) markPool(pool *record.Pool, t deleteTerms, usual time.Duration) {
	if d := tx.nextDeletion(pool.Deletion, &pool.Meta, t, usual); d != pool.Deletion {
		pool.Deletion = d
		tx.put(pool)
	}
}

// ContinuePoolDelete hands a pool's delete to some more of its claims. It puts the pool, which has it called again.
func (tx *Tx) ContinuePoolDelete(uid string) error {
	pool := tx.Pool(uid)
	if pool == nil || pool.Deletion == nil || pool.Deletion.Propagated {
		return nil
	}
	d := record.Edit(pool.Deletion)
	step := record.Take(record.ScanIndexFrom[*record.Claim](tx.State, record.FromPool(uid), d.Reached+"\x00"), stepSize)
	for _, c := range step {
		d.Reached = record.FromPool(uid) + c.String()
		if c.Host == "" {
			tx.endOperation(c.Operation, api.Errorf(api.CodeMissing, "pool %q has been deleted; delete the claim", pool.Name))
		} else if err := tx.release(Call{Actor: "the deletion of its pool"}, record.Edit(c), termsInside(d), "its pool was deleted"); err != nil {
			return err
		}
	}
	pool = record.Edit(pool)
	pool.Deletion, d.Propagated = d, len(step) < stepSize
	tx.put(pool)
	tx.removePoolIfDone(uid)
	return nil
}

func (tx *Tx) removePoolIfDone(uid string) {
	if pool := tx.Pool(uid); pool != nil && pool.Deletion != nil && pool.Deletion.Propagated && !tx.AnyIndex(record.ByPool(uid)) {
		tx.remove(pool)
		tx.endOperation(pool.Deletion.Operation, nil)
	}
}
