package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// ErrTwoLogins refuses a host that is given both a login and a credential.
var ErrTwoLogins = api.Errorf(api.CodeInvalid, "give either a username and password or the name of a credential, not both")

// CreateHost enrols a host.
func (tx *Tx) CreateHost(call Call, scope api.Scope, request api.NewHost) (*record.Host, error) {
	r := Request[api.NewHost]{Call: call, Verb: api.VerbRegister, Target: scope.Ref(""), Body: request}
	op, err := once(tx, r, record.Hosts.Prefix(scope), func() (*record.Operation, error) {
		meta, err := tx.Admit(api.KindHost, scope, request.NewMeta)
		if err != nil {
			return nil, err
		}
		if request.Login != nil && request.Spec.BMC.Credential != "" {
			return nil, ErrTwoLogins
		}
		h := &record.Host{Meta: meta}
		if err := tx.setSpec(h, request.Spec, request.Login); err != nil {
			return nil, err
		}
		if err := tx.checkAddresses(nil, h); err != nil {
			return nil, err
		}
		return tx.begin(call, h, api.VerbRegister, nil)
	})
	if err != nil {
		return nil, err
	}
	h := tx.Host(op.TargetUID)
	if h == nil {
		return nil, api.Errorf(api.CodeIdempotencyKeyReused, "the host that this idempotency key made has been deleted; use a new key")
	}
	return h, nil
}

// PatchHost edits a host, and lets work go on that had stopped for want of the edit.
func (tx *Tx) PatchHost(call Call, old *record.Host, patch Patch) error {
	h := record.Edit(old)
	spec, changed, err := merge.Apply(patch, &h.Meta, h.Spec)
	if err == nil && call.Confined {
		err = merge.CheckTenantEdit(old.Spec, spec, patch)
	}
	if err != nil {
		return err
	}
	if spec.Protected && !old.Spec.Protected && tx.scopeDeleteCovers(old) {
		return api.Errorf(api.CodeWrongState, "it is too late to protect host %q: a delete that covers it has been accepted", old.Name)
	}
	if err := tx.setSpec(h, spec, patch.Login); err != nil {
		return err
	}
	if !changed && patch.Login == nil && h.Link == old.Link {
		return nil
	}
	if err := cmp.Or(validate.HostEdit(old, h, cmp.Or(patch.Login, patch.Restated)), hardware.CheckEdit(old, h), tx.checkAddresses(old, h)); err != nil {
		return err
	}
	if h.Spec.Maintenance != old.Spec.Maintenance {
		message := "maintenance ended"
		if h.Spec.Maintenance != "" {
			message = "maintenance began: " + h.Spec.Maintenance
		}
		tx.addRequestEvent(call, h, message)
	}
	edited := statemachine.Edited{
		KeepList: validate.KeepListChanged(h, old.Spec.KeepDisks),
		// A claim was promised its wipe, whatever the host's owner says later.
		LessCleaning: h.Spec.Cleaning != old.Spec.Cleaning && h.Spec.Cleaning != api.CleanFull && old.Spec.Cleaning != api.CleanNone && !h.HasClaimData(),
	}
	if edited.KeepList || h.Spec.Cleaning != old.Spec.Cleaning {
		if err := tx.checkNoDeleteComing(h); err != nil {
			return err
		}
	}
	if h.Repair.Waiting() && h.Spec.Maintenance == "" {
		if err := tx.startWaitingRepair(h); err != nil || tx.Host(h.UID) == nil {
			return err
		}
		h = record.Edit(h)
	}
	if h.Life.Registered && edited != (statemachine.Edited{}) {
		if err := tx.advance(h, edited); err != nil || tx.Host(h.UID) == nil {
			return err
		}
		h = record.Edit(h)
	}
	enrolmentChanged := h.Spec.Adopt != old.Spec.Adopt || h.Spec.AllowReboot != old.Spec.AllowReboot || h.Spec.MAC != old.Spec.MAC ||
		h.Spec.Serial != old.Spec.Serial || h.Spec.Held != old.Spec.Held
	switch {
	case old.Life.State == api.StateDiscovered && h.Spec.BMC.Address != "" && !h.Spec.Held:
		_, err = tx.begin(call, h, api.VerbRegister, nil)
		return err
	case patch.Login != nil || h.Spec.BMC != old.Spec.BMC || h.Link != old.Link:
		tx.forgetRejections(h.Link.Endpoint)
		newLogin := patch.Login != nil || h.Link.Credential != old.Link.Credential
		return tx.resume(call, h, statemachine.Mended{Incidental: !newLogin || h.Spec.BMC.Address != old.Spec.BMC.Address})
	case enrolmentChanged && h.Life.State == api.StateRegistering:
		return tx.resume(call, h, statemachine.Mended{Incidental: true})
	}
	return tx.advance(h, nil)
}

// PutNode stores what Ironic's API keeps with a host, which has to be held.
func (tx *Tx) PutNode(h *record.Host, node *record.Node) {
	h.Node = node
	tx.put(h)
}

// scopeDeleteCovers reports whether the host's scope, or its claim's scope or pool, is being
// deleted. Such a delete has passed its checks, even if it has yet to reach the host.
func (s Snapshot) scopeDeleteCovers(h *record.Host) bool {
	if c := s.ClaimOf(h); c != nil && cmp.Or(s.Pool(c.Pool), &record.Pool{}).Deletion != nil {
		return true
	}
	return len(s.Terminating(h.Scope)) > 0 || (h.Binding != nil && len(s.Terminating(h.Binding.Claim.Scope)) > 0)
}

// checkNoDeleteComing refuses a change to what a delete would wipe, in the moment
// after the delete of the host's scope was accepted and before it reaches the host.
func (s Snapshot) checkNoDeleteComing(h *record.Host) error {
	if h.Life.Deleting() {
		return nil
	}
	return s.CheckActive(h.Scope)
}

// setSpec checks a spec against the drivers and the other hosts, and sets it in h.
func (tx *Tx) setSpec(h *record.Host, spec api.HostSpec, login *api.Login) error {
	if err := validate.HostSpec(&spec); err != nil {
		return err
	}
	old := h.Spec
	h.Spec = spec
	if spec.MAC != "" && spec.MAC != old.MAC {
		if other := tx.OtherHost(h, record.ByMAC(spec.MAC)); other != nil {
			return hardware.Duplicate("the MAC address "+spec.MAC, other)
		}
	}
	if err := tx.linkCredential(h, old.BMC.Credential, login); err != nil {
		return err
	}
	if spec.BMC.CACert != old.BMC.CACert || spec.BMC.Fingerprint != "" {
		h.Link.Pin = "" // the operator has said what to trust
	}
	if spec.BMC.Address != old.BMC.Address && spec.BMC.Address != "" {
		if err := tx.linkAddress(h, spec.BMC.Address); err != nil {
			return err
		}
	}
	// A host that was waiting for its NIC to be named can still be edited.
	if err := hardware.ChooseNIC(tx.State, h); err != nil && record.NeedsMAC(old) == "" {
		return err
	}
	return cmp.Or(validate.KeepList(h, old.KeepDisks), validate.HostProfile(tx.State, h, old.Profile))
}

func (tx *Tx) checkAddresses(old, h *record.Host) error {
	if tx.Renumbering {
		return nil
	}
	return hardware.CheckAddresses(tx.State, old, h)
}

// linkAddress resolves a BMC address into h.Link.
func (tx *Tx) linkAddress(h *record.Host, address string) error {
	driver, at, err := tx.Locate(address)
	if err != nil {
		return err
	}
	if at.NeedsLogin && h.Link.Credential == "" {
		return api.Errorf(api.CodeInvalid, "a %s BMC needs a username and password, or the name of a credential", driver)
	}
	next := record.Link{Driver: driver, Capabilities: at.Capabilities, Endpoint: at.Endpoint, System: at.System, Credential: h.Link.Credential}
	if at.Endpoint == h.Link.Endpoint {
		next.Pin = h.Link.Pin
	}
	h.Link = next
	return tx.checkAddressFree(h)
}
