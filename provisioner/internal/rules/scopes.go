package rules

import (
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// CreateTenant stores a tenant and its default namespace.
func (tx *Tx) CreateTenant(call Call, _ api.Scope, request api.NewScope) (*record.Scope, error) {
	meta, err := tx.Admit(api.KindTenant, api.Scope{}, request.NewMeta)
	if err != nil {
		return nil, err
	}
	tenant := &record.Scope{Meta: meta, Born: tx.Revision}
	tx.put(tenant)
	_, err = tx.CreateNamespace(call, tenant.Inside(), api.NewScope{NewMeta: api.NewMeta{Name: api.Default}})
	return tenant, err
}

// CreateNamespace stores a namespace.
func (tx *Tx) CreateNamespace(_ Call, scope api.Scope, request api.NewScope) (*record.Scope, error) {
	meta, err := tx.Admit(api.KindNamespace, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	namespace := &record.Scope{Meta: meta}
	tx.put(namespace)
	return namespace, nil
}

// PatchScope edits the labels and annotations of a tenant or a namespace.
func (tx *Tx) PatchScope(_ Call, scope *record.Scope, patch Patch) error {
	return PatchMeta(tx, record.Edit(scope), patch, struct{}{})
}

// DeleteScope only marks a tenant or a namespace, which is one small write. ContinueDelete does the rest.
func (tx *Tx) DeleteScope(call Call, scope *record.Scope, opts api.DeleteOptions) (_ *record.Operation, err error) {
	var usual time.Duration
	if scope.Deletion == nil {
		if usual, err = tx.checkScopeDelete(scope, opts); err != nil {
			return nil, err
		}
	} else if (opts.Wipe && !scope.Deletion.Wipe) || (opts.KeepRunning && !scope.Deletion.KeepRunning) {
		return nil, api.Errorf(api.CodeWrongState, "%s is being deleted on other terms, and only its deadline can be changed; "+
			"delete a host by name to change that host's", describe(scope.Meta))
	}
	return tx.Operation(tx.markScope(scope, tx.termsOf(call, &scope.Meta, opts), usual).Operation), nil
}

func (tx *Tx) markScope(scope *record.Scope, t deleteTerms, usual time.Duration) *record.Deletion {
	d := tx.nextDeletion(scope.Deletion, &scope.Meta, t, usual)
	if d != scope.Deletion {
		scope = record.Edit(scope)
		scope.Deletion = d
		tx.put(scope)
	}
	return d
}

// checkScopeDelete refuses a delete up front, or returns the time that its slowest part needs.
func (tx *Tx) checkScopeDelete(scope *record.Scope, opts api.DeleteOptions) (time.Duration, error) {
	usual, inside := statemachine.DefaultDeadline(""), scope.Inside()
	var protected, lent []*record.Host
	for h := range record.Hosts.In(tx.State, inside) {
		if h.Spec.Protected {
			protected = append(protected, h)
			continue
		}
		if h.Binding != nil && !h.Binding.Releasing && h.Binding.Claim.Tenant != h.Tenant && !opts.Evict {
			lent = append(lent, h)
		}
		if h.Life.Deleting() {
			usual = max(usual, h.Life.Deletion.Deadline.Sub(tx.Now))
			continue
		}
		d, err := statemachine.Next(h.Life, h.PlanEnv(), deleteRequest(h, deleteTerms{DeleteOptions: opts}), tx.Now)
		if err != nil {
			return 0, forHost(h, err)
		}
		usual = max(usual, statemachine.DefaultDeadline(d.Host.Deletion.Wipe))
	}
	for c := range record.Claims.In(tx.State, inside) {
		h := tx.HostOf(c)
		if h == nil {
			continue
		}
		elsewhere := !strings.HasPrefix(h.Key(), record.Hosts.Prefix(inside))
		if h.Spec.Protected && elsewhere {
			protected = append(protected, h)
		}
		if opts.KeepRunning && c.Deletion == nil && elsewhere {
			return 0, api.Errorf(api.CodeInUse, "%s cannot be deleted with its hosts kept running: "+
				"claim %s holds a host from elsewhere, and its release wipes that; release it first", describe(scope.Meta), c)
		}
		if h.Scope != c.Scope {
			usual = max(usual, statemachine.DefaultDeadline(c.Wipe))
		}
	}
	return usual, checkDeletable(scope.Meta, protected, lent)
}
