package provisioner

import (
	"cmp"
	"context"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// ResetBMC restarts a host's BMC.
func (p *Provisioner) ResetBMC(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	return sendOnErrand(ctx, p, call, ref, api.VerbResetBMC, struct{}{}, func(_ *txn, h *hostRecord) error {
		return h.requires(h.Link.Capabilities.Reset, "restart a BMC")
	})
}

// VerifyLogin logs in to a host's BMC once.
func (p *Provisioner) VerifyLogin(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	return sendOnErrand(ctx, p, call, ref, api.VerbVerifyLogin, struct{}{}, nil)
}

func (h *hostRecord) requires(capable bool, doing string) error {
	if !capable {
		return api.Errorf(api.CodeUnsupported, "the %s driver cannot %s", h.Link.Driver, doing)
	}
	return nil
}

// ChangePassword changes the password on a host's BMC. The new one is stored
// first, and the host turns to it only once the BMC has accepted a login with it.
func (p *Provisioner) ChangePassword(ctx context.Context, call Call, ref api.Ref, request api.ChangePassword) (api.Operation, error) {
	if (request.Password == "") == (request.Credential == "") {
		return api.Operation{}, api.Errorf(api.CodeInvalid, "give either the new password or the name of a credential that holds it")
	}
	return sendOnErrand(ctx, p, call, ref, api.VerbChangePassword, request, func(tx *txn, h *hostRecord) error {
		if err := h.requires(h.Link.Capabilities.Password, "change a password"); err != nil {
			return err
		}
		old, err := p.login(tx.state, h.Link.Credential)
		if err != nil {
			return err
		}
		next := tx.newOwnedCredential(h)
		if request.Credential == "" {
			err = tx.putCredential(next, api.Login{Username: old.Username, Password: request.Password})
		} else if next, err = lookup[*credentialRecord](tx.state, credentials, h.Scope.Ref(request.Credential), ""); err == nil && next.Username != old.Username {
			err = api.Errorf(api.CodeInvalid, "credential %q is for another username than the host's", next.Name)
		}
		if err != nil {
			return err
		}
		h.Errand.Credential = next.UID
		for _, other := range tx.sharersOfAccount(h) {
			if other.Scope != h.Scope {
				return api.Errorf(api.CodeInUse, "host %s uses the same account on this BMC from another namespace, and would be locked out", other)
			}
		}
		return nil
	})
}

// sharersOfAccount returns the hosts, h among them, that log in to its BMC with its username.
func (s *state) sharersOfAccount(h *hostRecord) []*hostRecord {
	own := s.credential(h.Link.Credential)
	return slices.DeleteFunc(slices.Collect(scanIndex[*hostRecord](s, byEndpoint(h.Link.Endpoint))), func(other *hostRecord) bool {
		c := s.credential(other.Link.Credential)
		return other.UID != h.UID && (own == nil || c == nil || c.Username != own.Username)
	})
}

func (tx *txn) endPasswordChange(h *hostRecord, credential string, failure *api.Error) error {
	next := tx.credential(credential)
	switch {
	case next == nil:
	case failure == nil:
		tx.forgetRejections(h.Link.Endpoint)
		for _, other := range tx.sharersOfAccount(h) {
			other = edit(other)
			other.Spec.BMC.Credential, other.Link.Credential = next.Name, next.UID
			if err := tx.mend(Call{}, other); err != nil {
				return err
			}
		}
	case declined(failure):
		tx.dropCredential(next.UID)
	}
	return nil
}

// declined reports whether a BMC is known not to have taken a new password.
func declined(failure *api.Error) bool {
	return failure.Code == api.CodeBMCRefused || failure.Code == api.CodeUnsupported || failure.Code == api.CodeInvalid
}

// ReplaceHardware accepts whatever machine is now at a host's BMC address as
// that host, which keeps its uid, its claim and what is known of its disks.
func (p *Provisioner) ReplaceHardware(ctx context.Context, call Call, ref api.Ref, request api.ReplaceHardware) (api.Operation, error) {
	return sendOnErrand(ctx, p, call, ref, api.VerbReplaceHardware, request, func(tx *txn, h *hostRecord) error {
		if life := h.Life; life.Busy() && life.Error == nil {
			return api.Errorf(api.CodeWrongState, "it is in the middle of a %s; wait for that to end or abort it", life.Task.Verb)
		}
		old, spec := edit(h), h.Spec
		spec.BMC.Address, spec.BMC.Fingerprint = cmp.Or(request.Address, spec.BMC.Address), request.Fingerprint
		spec.MAC = cmp.Or(request.MAC, spec.MAC)
		h.Spec.BMC.Address = "" // so that it is resolved afresh: a system's id can be its serial number
		if err := tx.setSpec(h, spec, request.Login); err != nil {
			return err
		}
		h.Link.Pin, h.Identity, h.BMCMACs = "", api.System{}, nil
		if h.Hardware != nil {
			h.Hardware = edit(h.Hardware)
			h.Hardware.System, h.Hardware.MACs = api.System{}, nil
		}
		return checkEdit(old, h, request.Login)
	})
}

func (b bmc) runErrand(ctx context.Context, h *hostRecord) error {
	switch h.Errand.Verb {
	case api.VerbResetBMC:
		return use(ctx, b, func(ctx context.Context, m drivers.Resetter) error { return m.ResetBMC(ctx) })
	case api.VerbChangePassword:
		return b.changePassword(ctx, h.Errand.Credential)
	case api.VerbReplaceHardware:
		b.r.mu.Lock()
		b.p.closeHandle(b.r.handle) // it may be held to the old certificate
		b.r.handle = nil
		b.r.mu.Unlock()
		return use(ctx, b, func(ctx context.Context, m drivers.Machine) error {
			_, err := b.identify(ctx, m)
			return err
		})
	default:
		return use(ctx, b, checkLogin)
	}
}

func checkLogin(ctx context.Context, m drivers.Machine) error {
	if checker, ok := m.(drivers.LoginChecker); ok {
		return checker.CheckLogin(ctx)
	}
	_, err := m.Identify(ctx)
	return err
}

func (b bmc) changePassword(ctx context.Context, credential string) error {
	next, err := b.p.login(b.p.live.Load(), credential)
	if err != nil {
		return err
	}
	err = use(ctx, b, func(ctx context.Context, m drivers.PasswordChanger) error {
		return m.ChangePassword(ctx, next.Password)
	})
	// An earlier try may have worked, and then the old password is rejected.
	if err == nil || api.HasCode(err, api.CodeCredentialsRejected) {
		b.credential = credential
		// A refusal of this login is no proof that the change was refused.
		if err = use(ctx, b, checkLogin); err != nil && declined(api.AsError(err)) {
			err = &api.Error{Code: api.CodeCredentialsRejected, Message: api.AsError(err).Message, FromBMC: true}
		}
	}
	if failure := api.AsError(err); failure != nil && !declined(failure) {
		if c := b.p.live.Load().credential(credential); c != nil {
			failure.Message += "; the BMC may have either password, and credential " + c.Name + " holds the new one"
		}
		return failure
	}
	return err
}
