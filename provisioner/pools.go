package provisioner

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

type poolRecord struct {
	api.Meta
	Spec     api.PoolSpec `json:"spec"`
	Deletion *deletion    `json:"deletion,omitempty"`
}

func (r *poolRecord) meta() *api.Meta     { return &r.Meta }
func (r *poolRecord) key() string         { return pools.key(r.Ref) }
func (r *poolRecord) indexKeys() []string { return []string{byUID(r.UID)} }

func (s *state) pool(uid string) *poolRecord { return find[*poolRecord](s, byUID(uid)) }

func (r *poolRecord) offeredTo(tenant string) bool {
	_, ok := r.grant(tenant)
	return ok
}

func (r *poolRecord) grant(tenant string) (api.Grant, bool) {
	if grant, ok := r.Spec.Tenants[tenant]; ok || tenant == r.Tenant {
		return grant, true
	}
	grant, ok := r.Spec.Tenants[everyTenant]
	return grant, ok
}

// wipe is the cleaning that brings a host to the pool's level.
func (r *poolRecord) wipe() api.CleaningMode {
	if r.Spec.Level == api.DisksCleared {
		return api.CleanMetadata
	}
	return api.CleanFull
}

func (r *poolRecord) hosts(s *state) iter.Seq[*hostRecord] {
	selector, err := api.ParseSelector(r.Spec.Selector)
	return func(yield func(*hostRecord) bool) {
		for h := range scan[*hostRecord](s, hosts.prefix(r.Scope)) {
			if err != nil || (selector.Matches(h.Labels) && !yield(h)) {
				return
			}
		}
	}
}

// standing is why a host can or cannot be claimed, as a message counts it.
type standing string

const (
	free        standing = "free"
	claimed     standing = "claimed"
	quarantined standing = "quarantined"
	unclean     standing = "not wiped to the pool's level (an operator can run `hostctl host clean`)"
	occupied    standing = "busy, protected, in maintenance or out of reach"
)

// standing is the one rule that keeps a dirty host from being handed on.
func (h *hostRecord) standing(wipe api.CleaningMode) standing {
	life := h.Life
	switch failure := life.Failure(); {
	case h.Hold != nil:
		return claimed
	case life.State == api.StateQuarantined:
		return quarantined
	case life.State != api.StateAvailable || h.Spec.Protected || h.Spec.Maintenance != "":
		return occupied
	case !life.WipedTo(wipe):
		return unclean
	case failure != nil && (failure.FromBMC || failure.Code == api.CodeMissing):
		return occupied
	}
	return free
}

// Pools returns the pools.
func (p *Provisioner) Pools() Collection[api.Pool, api.NewPool] {
	return Collection[api.Pool, api.NewPool]{
		Reader: Reader[api.Pool]{p, pools, viewPool},
		create: (*txn).createPool,
		patch:  (*txn).patchPool,
		remove: (*txn).deletePool,
	}
}

func viewPool(s *state, o object) api.Pool {
	r := o.(*poolRecord)
	status := api.PoolStatus{State: r.Deletion.phase(), Deletion: r.Deletion.view()}
	counts := map[standing]int{}
	for h := range r.hosts(s) {
		status.Hosts++
		counts[h.standing(r.wipe())]++
	}
	status.Free, status.Claimed, status.Quarantined, status.Unclean = counts[free], counts[claimed], counts[quarantined], counts[unclean]
	for c := range scanIndex[*claimRecord](s, byPool(r.UID)) {
		status.Holders = append(status.Holders, api.Holder{Host: c.HostName, Claim: c.Ref})
	}
	slices.SortFunc(status.Holders, func(a, b api.Holder) int { return cmp.Compare(a.Host, b.Host) })
	return api.Pool{Meta: viewMeta(r.Meta), Spec: r.Spec, Status: status}
}

func (tx *txn) createPool(call Call, scope api.Scope, request api.NewPool) (object, error) {
	meta, err := tx.admit(pools, api.KindPool, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	r := &poolRecord{Meta: meta}
	return r, tx.putPool(call, r, request.Spec)
}

func (tx *txn) patchPool(call Call, o object, patch mergePatch) error {
	r := edit(o.(*poolRecord))
	spec, changed, err := applyPatch(patch, &r.Meta, r.Spec)
	if err != nil || !changed {
		return err
	}
	return tx.putPool(call, r, spec)
}

func (tx *txn) putPool(call Call, r *poolRecord, spec api.PoolSpec) error {
	spec.Level, spec.Tenants = cmp.Or(spec.Level, api.DisksErased), maps.Clone(spec.Tenants)
	if _, err := api.ParseSelector(spec.Selector); err != nil {
		return err
	}
	if err := oneOf("level", spec.Level, api.DisksErased, api.DisksCleared); err != nil {
		return err
	}
	for tenant, grant := range spec.Tenants {
		if grant.Quota != nil && *grant.Quota < 0 {
			return api.Errorf(api.CodeInvalid, "the quota of %.80q is negative", tenant)
		}
	}
	if !maps.EqualFunc(spec.Tenants, r.Spec.Tenants, func(a, b api.Grant) bool { return reflect.DeepEqual(a, b) }) {
		if err := tx.checkSharing(call, slices.Sorted(maps.Keys(spec.Tenants))); err != nil {
			return err
		}
	}
	r.Spec = spec
	tx.put(r)
	if spec.Level == api.DisksErased {
		tx.oweErase(r)
	}
	return nil
}

// oweErase makes a raised level hold for the hosts that are out. A level that is
// lowered does not, as their tenants were promised an erase.
func (tx *txn) oweErase(r *poolRecord) {
	for _, c := range slices.Collect(scanIndex[*claimRecord](tx.state, byPool(r.UID))) {
		if h := tx.hostOf(c); h != nil && c.Deletion == nil && c.Wipe != api.CleanFull {
			c, h = edit(c), edit(h)
			h.Hold = edit(h.Hold)
			c.Wipe, h.Hold.Wipe = api.CleanFull, api.CleanFull
			tx.put(c)
			tx.put(h)
		}
	}
}

func (tx *txn) deletePool(_ Call, o object, opts api.DeleteOptions) (*operationRecord, error) {
	r := edit(o.(*poolRecord))
	if opts.Wipe || opts.KeepRunning {
		return nil, api.Errorf(api.CodeInvalid, "deleting a pool deletes no host, so wipe and keep-running do not apply")
	}
	usual := statemachine.DefaultDeadline("")
	var protected, lent []*hostRecord
	for c := range scanIndex[*claimRecord](tx.state, byPool(r.UID)) {
		usual = max(usual, c.usualDeadline())
		switch h := tx.hostOf(c); {
		case h == nil || c.Deletion != nil:
		case h.Spec.Protected:
			protected = append(protected, h)
		case c.Tenant != r.Tenant && !opts.Evict:
			lent = append(lent, h)
		}
	}
	if err := cmp.Or(checkDeletable(r.Meta, protected, lent), tx.closePool(r, tx.terms(opts), usual)); err != nil {
		return nil, err
	}
	return tx.operation(r.Deletion.Operation), nil
}

// closePool marks a pool and releases its claims. The pool goes with the last of them.
func (tx *txn) closePool(r *poolRecord, t terms, usual time.Duration) error {
	d := tx.marked(r.Deletion, &r.Meta, t, usual)
	if d == r.Deletion {
		return nil
	}
	r.Deletion = d
	tx.put(r)
	for _, c := range slices.Collect(scanIndex[*claimRecord](tx.state, byPool(r.UID))) {
		if err := tx.release(Call{Actor: "the deletion of its pool"}, edit(c), d.terms(), "its pool was deleted"); err != nil {
			return err
		}
	}
	for _, c := range slices.Collect(scanIndex[*claimRecord](tx.state, unbound)) {
		if c.Pool == r.UID {
			tx.endOperation(c.Operation, api.Errorf(api.CodeMissing, "pool %q has been deleted; delete the claim", r.Name))
		}
	}
	tx.removePoolIfDone(r.UID)
	return nil
}

func (tx *txn) removePoolIfDone(uid string) {
	if r := tx.pool(uid); r != nil && r.Deletion != nil && !tx.anyIndex(byPool(uid)) {
		tx.remove(r)
		tx.endOperation(r.Deletion.Operation, nil)
	}
}
