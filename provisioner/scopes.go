package provisioner

import (
	"fmt"

	"github.com/hostd-project/hostd/api"
)

// scopeRecord is a tenant or a namespace.
type scopeRecord struct {
	api.Meta
}

func (r *scopeRecord) meta() *api.Meta     { return &r.Meta }
func (r *scopeRecord) indexKeys() []string { return []string{byUID(r.UID)} }

func (r *scopeRecord) key() string {
	if r.Kind == api.KindTenant {
		return tenants.key(r.Ref)
	}
	return namespaces.key(r.Ref)
}

// addTenant stores a tenant and its default namespace.
func (tx *txn) addTenant(m api.NewMeta) *scopeRecord {
	tenant := &scopeRecord{Meta: tx.newMeta(api.KindTenant, api.Scope{}, m)}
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
	return s.checkScope(scope)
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
