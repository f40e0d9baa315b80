package redfish

import (
	"cmp"
	"context"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
)

// dellSecureBoot is the BIOS attribute in which iDRAC stages Secure Boot.
const dellSecureBoot = "SecureBoot"

type secureBootResource struct {
	SecureBootEnable, SecureBootCurrentBoot toggle
	SecureBootMode                          schemas.SecureBootModeType
}

// SecureBoot reads what the last boot did, and what the next will do.
func (h *handle) SecureBoot(ctx context.Context) (state api.SecureBoot, err error) {
	err = h.callOnSystem(ctx, "read the state of Secure Boot", func(ctx context.Context, sys system) (err error) {
		state, err = h.readSecureBoot(ctx, sys)
		return err
	})
	return state, err
}

func (h *handle) readSecureBoot(ctx context.Context, sys system) (state api.SecureBoot, err error) {
	var r secureBootResource
	if sys.SecureBoot.Path != "" {
		r, err = get[secureBootResource](ctx, h, sys.SecureBoot.Path)
	}
	last, next := r.SecureBootCurrentBoot.on, r.SecureBootEnable.on
	switch {
	case err != nil && !absent(err):
		return state, err
	case last == nil && next == nil:
		return state, failf(api.CodeUnsupported, "the BMC does not show Secure Boot")
	}
	state = api.SecureBoot{
		Enabled: *cmp.Or(last, next), NextBoot: *cmp.Or(next, last),
		SetupMode: r.SecureBootMode == schemas.SetupModeSecureBootModeType || r.SecureBootMode == schemas.AuditModeSecureBootModeType,
	}
	v, err := h.vendor(ctx)
	if err != nil || v.maker != makerDell {
		return state, err
	}
	// iDRAC's SecureBootEnable keeps its old value until the job has run.
	b, err := h.readBIOS(ctx, sys)
	if staged, ok := b.pending()[dellSecureBoot]; ok {
		state.NextBoot = staged == "Enabled"
	}
	if declined(err) {
		err = nil
	}
	return state, err
}
