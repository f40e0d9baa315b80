package rules

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// CheckSharing checks a new list of tenants. A tenant may not offer things to
// others, or they could be given its image under a name that they trust.
func (tx *Tx) CheckSharing(call Call, tenants []string) error {
	if call.Confined {
		return api.Errorf(api.CodeForbidden, "only an administrator can change which tenants may use a pool or an image")
	}
	if len(tenants) > api.MaxPageSize {
		return api.Errorf(api.CodeInvalid, "a list of tenants can have up to %d entries", api.MaxPageSize)
	}
	for _, name := range tenants {
		if name != record.EveryTenant && tx.Tenant(name) == nil {
			return api.Errorf(api.CodeInvalid, "there is no tenant %.80q to share with", name)
		}
	}
	return nil
}
