package provisioner

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// deleteScope stores one small mark. The rest follows from it, in dismantle.
func (tx *txn) deleteScope(r *scopeRecord, opts api.DeleteOptions) (*operationRecord, error) {
	var usual time.Duration
	if r.Deletion == nil {
		var err error
		if usual, err = tx.checkScopeDelete(r, opts); err != nil {
			return nil, err
		}
	} else if (opts.Wipe && !r.Deletion.Wipe) || (opts.KeepRunning && !r.Deletion.KeepRunning) {
		return nil, api.Errorf(api.CodeWrongState, "%s is being deleted on other terms, and only its deadline can be changed; "+
			"delete a host by name to change that host's", describe(r.Meta))
	}
	if d := tx.marked(r.Deletion, &r.Meta, tx.terms(opts), usual); d != r.Deletion {
		r.Deletion = d
		tx.put(r)
	}
	return tx.operation(r.Deletion.Operation), nil
}

// checkScopeDelete refuses a delete up front, or returns the time that its slowest part needs.
func (tx *txn) checkScopeDelete(r *scopeRecord, opts api.DeleteOptions) (time.Duration, error) {
	usual := statemachine.DefaultDeadline("")
	var protected, lent []*hostRecord
	for h := range scan[*hostRecord](tx.state, hosts.prefix(r.inside())) {
		if h.Spec.Protected {
			protected = append(protected, h)
			continue
		}
		if h.Hold != nil && !h.Hold.Releasing && h.Hold.Claim.Tenant != h.Tenant && !opts.Evict {
			lent = append(lent, h)
		}
		if h.Life.Deleting() {
			usual = max(usual, h.Life.Deletion.Deadline.Sub(tx.now))
			continue
		}
		d, err := statemachine.Next(h.Life, statemachine.Env{Spec: h.Spec, Driver: h.Link.Capabilities}, h.deleteRequest(terms{DeleteOptions: opts}), tx.now)
		if err != nil {
			return 0, forHost(h, err)
		}
		usual = max(usual, statemachine.DefaultDeadline(d.Host.Deletion.Wipe))
	}
	for c := range scan[*claimRecord](tx.state, claims.prefix(r.inside())) {
		h := tx.hostOf(c)
		if h != nil && h.Spec.Protected && !slices.Contains(protected, h) {
			protected = append(protected, h)
		}
		if h != nil && opts.KeepRunning && c.Deletion == nil && !strings.HasPrefix(h.key(), hosts.prefix(r.inside())) {
			return 0, api.Errorf(api.CodeInUse, "%s cannot be deleted with its hosts kept running: "+
				"claim %s holds a host from elsewhere, and its release wipes that; release it first", describe(r.Meta), c)
		}
		if h != nil && h.Scope != c.Scope {
			usual = max(usual, c.usualDeadline())
		}
	}
	return usual, checkDeletable(r.Meta, protected, lent)
}

func checkDeletable(m api.Meta, protected, lent []*hostRecord) error {
	switch {
	case len(protected) > 0:
		return api.Errorf(api.CodeProtected, "%s cannot be deleted while these hosts are protected: %s", describe(m), names(protected))
	case len(lent) > 0:
		return api.Errorf(api.CodeInUse, "other tenants have claimed these hosts of %s: %s; --evict takes them back", describe(m), names(lent))
	}
	return nil
}

// spreadBatch keeps the transactions of a large delete short.
const spreadBatch = 200

// dismantle takes a terminating scope one step further. Everything inside has a
// deadline of its own, so the scope needs no timer.
func (tx *txn) dismantle(r *scopeRecord) error {
	if !r.Deletion.Spread {
		return tx.spread(edit(r))
	}
	inside := r.inside()
	waitsFor := []table{hosts, claims, pools}
	if r.Kind == api.KindTenant {
		waitsFor = []table{namespaces}
	}
	if slices.ContainsFunc(waitsFor, func(t table) bool { return len(take(scan[record](tx.state, t.prefix(inside)), 1)) > 0 }) {
		return nil
	}
	// Credentials go last, since cleanup needed them.
	for _, t := range []table{imageNames, credentials} {
		for _, o := range slices.Collect(scan[record](tx.state, t.prefix(inside))) {
			tx.remove(o)
		}
	}
	if r.Kind == api.KindTenant {
		tx.forgetTenant(r.Name)
	}
	tx.remove(r)
	tx.endOperation(r.Deletion.Operation, nil)
	return nil
}

// spread hands the scope's delete to what it holds. Hosts come before claims, so
// that a host's own terms decide its wipe and not its claim's release.
func (tx *txn) spread(r *scopeRecord) error {
	t, inside := r.Deletion.terms(), r.inside()
	if r.Kind == api.KindTenant {
		for _, ns := range slices.Collect(scan[*scopeRecord](tx.state, namespaces.prefix(inside))) {
			if d := tx.marked(ns.Deletion, &ns.Meta, t, 0); d != ns.Deletion {
				tx.put(&scopeRecord{Meta: ns.Meta, Deletion: d})
			}
		}
	} else {
		done, err := tx.spreadInNamespace(inside, t)
		if err != nil || !done {
			tx.put(r) // which brings the worker back
			return err
		}
	}
	r.Deletion = edit(r.Deletion)
	r.Deletion.Spread = true
	tx.put(r)
	return nil
}

func (tx *txn) spreadInNamespace(inside api.Scope, t terms) (done bool, err error) {
	var due []*hostRecord
	for h := range scan[*hostRecord](tx.state, hosts.prefix(inside)) {
		// A host keeps its minute after downtime only if the scope's deadline was missed too.
		spared := h.Life.Deletion.Grace && tx.p.started.After(t.by)
		if !h.Life.Deleting() || t.Force || (h.Life.Deletion.Deadline.After(t.by) && !spared) {
			if due = append(due, h); len(due) == spreadBatch {
				break
			}
		}
	}
	for _, h := range due {
		own := t
		if h.Life.Deleting() { // it keeps its own terms, but for the deadline
			own.Wipe, own.KeepRunning = false, false
		}
		if _, err := tx.deleteHost(Call{Actor: "the deletion of its namespace"}, edit(h), own); err != nil {
			return false, err
		}
	}
	if len(due) == spreadBatch {
		return false, nil
	}
	if err := tx.deleteDoomedHostsOf(inside); err != nil {
		return false, err
	}
	for _, c := range slices.Collect(scan[*claimRecord](tx.state, claims.prefix(inside))) {
		err = cmp.Or(err, tx.release(Call{Actor: "the deletion of its claim's namespace"}, edit(c), t, ""))
	}
	for _, pool := range slices.Collect(scan[*poolRecord](tx.state, pools.prefix(inside))) {
		err = cmp.Or(err, tx.closePool(edit(pool), t, 0))
	}
	return true, err
}

// deleteDoomedHostsOf puts hosts before claims across namespaces too. Otherwise a
// release could wipe a host that its own namespace's delete is about to keep running.
func (tx *txn) deleteDoomedHostsOf(claimants api.Scope) error {
	for _, c := range slices.Collect(scan[*claimRecord](tx.state, claims.prefix(claimants))) {
		h := tx.hostOf(c)
		if h == nil || h.Life.Deleting() {
			continue
		}
		if going := tx.terminating(h.Scope); len(going) > 0 {
			nearest := going[len(going)-1]
			if _, err := tx.deleteHost(Call{Actor: "the deletion of its namespace"}, edit(h), nearest.Deletion.terms()); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgetTenant makes sure that a new tenant of the same name inherits nothing.
func (tx *txn) forgetTenant(name string) {
	for _, t := range slices.Collect(scan[*tokenRecord](tx.state, string(tokens))) {
		if t.Spec.Tenant == name {
			tx.remove(t)
		}
	}
	for _, pool := range slices.Collect(scan[*poolRecord](tx.state, string(pools))) {
		if _, granted := pool.Spec.Tenants[name]; granted {
			pool = edit(pool)
			pool.Spec.Tenants = maps.Clone(pool.Spec.Tenants)
			delete(pool.Spec.Tenants, name)
			tx.put(pool)
		}
	}
	for _, image := range slices.Collect(scan[*imageRecord](tx.state, string(imageNames))) {
		if slices.Contains(image.Spec.Tenants, name) {
			image = edit(image)
			image.Spec.Tenants = slices.DeleteFunc(slices.Clone(image.Spec.Tenants), func(t string) bool { return t == name })
			tx.put(image)
		}
	}
}
