package provisioner

import (
	"fmt"

	"github.com/hostd-project/hostd/api"
)

// scopeRecord is a tenant or a namespace.
type scopeRecord struct {
	api.Meta
	Deletion *deletion `json:"deletion,omitempty"`
	// Born is the revision before a tenant was made. Changes up to it were a namesake's.
	Born uint64 `json:"born,omitempty"`
}

func (r *scopeRecord) meta() *api.Meta     { return &r.Meta }
func (r *scopeRecord) indexKeys() []string { return []string{byUID(r.UID)} }

func (r *scopeRecord) key() string {
	if r.Kind == api.KindTenant {
		return tenants.key(r.Ref)
	}
	return namespaces.key(r.Ref)
}

// inside is the scope of the objects that r holds.
func (r *scopeRecord) inside() api.Scope {
	if r.Kind == api.KindTenant {
		return api.Scope{Tenant: r.Name}
	}
	return api.Scope{Tenant: r.Tenant, Namespace: r.Name}
}

// Tenants returns the tenants.
func (p *Provisioner) Tenants() Collection[api.Tenant, api.NewScope] {
	return scopeCollection[api.Tenant](p, tenants, func(tx *txn, _ Call, _ api.Scope, request api.NewScope) (object, error) {
		if _, err := tx.admit(tenants, api.KindTenant, api.Scope{}, request.NewMeta); err != nil {
			return nil, err
		}
		return tx.addTenant(request.NewMeta), nil
	})
}

// Namespaces returns the namespaces.
func (p *Provisioner) Namespaces() Collection[api.Namespace, api.NewScope] {
	return scopeCollection[api.Namespace](p, namespaces, func(tx *txn, _ Call, scope api.Scope, request api.NewScope) (object, error) {
		meta, err := tx.admit(namespaces, api.KindNamespace, scope, request.NewMeta)
		if err != nil {
			return nil, err
		}
		r := &scopeRecord{Meta: meta}
		tx.put(r)
		return r, nil
	})
}

func scopeCollection[T api.Tenant | api.Namespace](p *Provisioner, t table,
	create func(*txn, Call, api.Scope, api.NewScope) (object, error),
) Collection[T, api.NewScope] {
	return Collection[T, api.NewScope]{
		Reader: Reader[T]{p, t, func(s *state, o object) T { return T(p.viewScope(s, o.(*scopeRecord))) }},
		create: create,
		patch: func(tx *txn, _ Call, o object, patch mergePatch) error {
			return patchMeta(tx, edit(o.(*scopeRecord)), patch, struct{}{})
		},
		remove: func(tx *txn, _ Call, o object, opts api.DeleteOptions) (*operationRecord, error) {
			return tx.deleteScope(edit(o.(*scopeRecord)), opts)
		},
	}
}

// maxRemaining is how many of a terminating scope's objects its status lists.
const maxRemaining = 100

func (p *Provisioner) viewScope(s *state, r *scopeRecord) api.Tenant {
	inside := r.inside()
	status := api.ScopeStatus{
		State: r.Deletion.phase(), Deletion: r.Deletion.view(),
		Hosts: s.count(hosts.prefix(inside)), Claims: s.count(claims.prefix(inside)),
	}
	left := func(m api.Meta, waiting string) {
		if len(status.Remaining) < maxRemaining {
			status.Remaining = append(status.Remaining, api.Remaining{Kind: m.Kind, Ref: m.Ref, Waiting: waiting})
		}
	}
	if r.Deletion != nil {
		for _, h := range take(scan[*hostRecord](s, hosts.prefix(inside)), maxRemaining) {
			left(h.Meta, p.doing(h))
		}
		for _, c := range take(scan[*claimRecord](s, claims.prefix(inside)), maxRemaining) {
			left(c.Meta, p.viewClaim(s, c).Status.Waiting)
		}
		for _, pool := range take(scan[*poolRecord](s, pools.prefix(inside)), maxRemaining) {
			left(pool.Meta, "the release of "+counted(s.countIndex(byPool(pool.UID)), "claim"))
		}
		for _, t := range []table{credentials, imageNames} {
			for _, o := range take(scan[object](s, t.prefix(inside)), maxRemaining) {
				left(*o.meta(), "the hosts and claims, which go first")
			}
		}
	}
	return api.Tenant{Meta: viewMeta(r.Meta), Status: status}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// addTenant stores a tenant and its default namespace.
func (tx *txn) addTenant(m api.NewMeta) *scopeRecord {
	tenant := &scopeRecord{Meta: tx.newMeta(api.KindTenant, api.Scope{}, m), Born: tx.revision}
	tx.put(tenant)
	tx.put(&scopeRecord{Meta: tx.newMeta(api.KindNamespace, api.Scope{Tenant: m.Name}, api.NewMeta{Name: api.Default})})
	return tenant
}

func (s *state) tenant(name string) *scopeRecord {
	return get[*scopeRecord](s, tenants.key(api.Ref{Name: name}))
}

func (s *state) namespace(scope api.Scope) *scopeRecord {
	return get[*scopeRecord](s, namespaces.key(api.Scope{Tenant: scope.Tenant}.Ref(scope.Namespace)))
}

// terminating returns those of a scope's tenant and namespace that are being deleted.
func (s *state) terminating(scope api.Scope) (found []*scopeRecord) {
	for _, r := range []*scopeRecord{s.tenant(scope.Tenant), s.namespace(scope)} {
		if r != nil && r.Deletion != nil {
			found = append(found, r)
		}
	}
	return found
}

// checkScope says which of the scope's parts does not exist.
func (s *state) checkScope(scope api.Scope) error {
	if scope.Tenant != "" && s.tenant(scope.Tenant) == nil {
		return api.Errorf(api.CodeNotFound, "there is no tenant %q", scope.Tenant)
	}
	if scope.Namespace != "" && s.namespace(scope) == nil {
		return api.Errorf(api.CodeNotFound, "there is no namespace %q in tenant %q", scope.Namespace, scope.Tenant)
	}
	return nil
}

// checkActive says why the scope takes nothing new.
func (s *state) checkActive(scope api.Scope) error {
	switch going := s.terminating(scope); {
	case len(going) == 0:
		return s.checkScope(scope)
	case going[0].Kind == api.KindTenant:
		return api.Errorf(api.CodeTenantTerminating, "tenant %q is being deleted, and takes nothing new", scope.Tenant)
	default:
		return api.Errorf(api.CodeNamespaceTerminating, "namespace %s is being deleted, and takes nothing new", going[0])
	}
}

// inScope names a scope in a message, except the one that a one-team site never hears of.
func inScope(scope api.Scope) string {
	switch {
	case scope.Tenant == "" || scope == api.Scope{Tenant: api.Default, Namespace: api.Default}:
		return ""
	case scope.Namespace == "":
		return fmt.Sprintf(" in tenant %q", scope.Tenant)
	default:
		return fmt.Sprintf(" in namespace %s/%s", scope.Tenant, scope.Namespace)
	}
}
