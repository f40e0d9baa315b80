package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// addRepair stores a repair, if the host's lifecycle allows it. prepare, which
// can be nil, makes the verb's own checks and adds to h.Repair.
func (tx *Tx) addRepair(call Call, h *record.Host, verb api.Verb, prepare func() error) (*record.Operation, error) {
	switch {
	case h.Repair != nil:
		return nil, api.Errorf(api.CodeWrongState, "host %q is in the middle of a %s; wait for that to end", h.Name, h.Repair.Verb)
	case h.Link.Endpoint == "":
		return nil, api.Errorf(api.CodeWrongState, "host %q has no BMC address", h.Name)
	}
	_, refusal := tx.decide(h, statemachine.Request{Verb: verb, Beside: true})
	if err := cmp.Or(refusal, tx.checkSharedBMC(h, verb)); err != nil {
		return nil, err
	}
	op := tx.startOperation(verb, &h.Meta)
	h.Repair = &record.Repair{Verb: verb, Operation: op.ID, WaitUntil: tx.Now.Add(statemachine.IntentLifetime)}
	if prepare != nil {
		if err := prepare(); err != nil {
			return nil, forHost(h, err)
		}
	}
	// A person has asked, so a login that was rejected gets one more try.
	tx.forgetRejections(h.Link.Endpoint)
	tx.addRequestEvent(call, h, string(verb)+" requested")
	tx.putHost(h) // so that the repair's operation ends if the host is removed in this transaction
	return op, tx.startWaitingRepair(record.Edit(h))
}

// startWaitingRepair lets the host's repair start, unless maintenance holds it up, and puts the host.
// Once it has started it runs to its end, since a password that is half changed would lock hostd out.
func (tx *Tx) startWaitingRepair(h *record.Host) error {
	var in statemachine.Input
	if h.Repair.Waiting() && !h.Life.Paused(h.Spec) {
		h.Repair = record.Edit(h.Repair)
		h.Repair.WaitUntil = time.Time{}
		// The old machine is forgotten only now, so that a withdrawn replace-hardware accepts no other.
		if h.Repair.Verb == api.VerbReplaceHardware {
			h.Spec.BMC.Fingerprint, h.Link.Pin, h.Spec.BMC.SSHHostKey = h.Repair.Fingerprint, "", ""
			h.Link.Verified, h.Identity, h.BMCMACs, h.EmptyControllers = false, api.System{}, nil, nil
			h.Spec.Serial, h.AllNICs, h.LinkedMACs, h.Twin = "", false, nil, false
			h.Verdict, h.Upkeep, h.AcceptedFault = nil, nil, ""
			h.NoRAID = false
			tx.putData(record.ReadingKey(h.UID), nil)
			tx.putData(record.BurnInKey(h.UID), nil)
			if h.Hardware != nil {
				h.Hardware = record.Edit(h.Hardware)
				h.Hardware.System, h.Hardware.MACs = api.System{}, nil
			}
			in = statemachine.Replaced{}
		}
	}
	return tx.advance(h, in)
}

// EndRepair stores the result of a host's repair, unless the stored repair has changed meanwhile.
func (tx *Tx) EndRepair(uid string, repair *record.Repair, failure *api.Error) error {
	h := tx.Host(uid)
	if h == nil || h.Repair != repair {
		return nil
	}
	h, failure = record.Edit(h), withName(h, failure)
	h.Repair = nil
	event := api.Event{At: tx.Now, Type: api.EventStep, State: h.Life.State, Step: string(repair.Verb), Message: "done"}
	if failure != nil {
		event.Type, event.Message, event.Error = api.EventError, "failed", failure
	}
	tx.addEvents(h, event)
	tx.endOperation(repair.Operation, failure)
	tx.putHost(h)
	switch {
	case repair.Verb == api.VerbChangePassword:
		return tx.endPasswordChange(h, repair, failure)
	case failure == nil && (repair.Verb == api.VerbVerifyLogin || repair.Verb == api.VerbReplaceHardware):
		return tx.resume(Call{}, record.Edit(h), statemachine.Mended{Incidental: true})
	}
	return nil
}

// ChangePassword starts to change the password on a host's BMC. The new one is stored
// first, and the host turns to it only once the BMC has accepted a login with it.
func (tx *Tx) ChangePassword(r Request[api.ChangePassword], h *record.Host) (*record.Operation, error) {
	if (r.Body.Password == "") == (r.Body.Credential == "") {
		return nil, api.Errorf(api.CodeInvalid, "give either the new password or the name of a credential that holds it")
	}
	return tx.addRepair(r.Call, h, api.VerbChangePassword, func() error {
		old, err := tx.Login(h.Link.Credential)
		if err != nil {
			return err
		}
		next := tx.newOwnedCredential(h)
		if r.Body.Credential == "" {
			err = tx.putCredential(next, api.CredentialSpec{Username: old.Username, Password: r.Body.Password})
		} else if next, err = record.Credentials.Lookup(tx.State, h.Scope.Ref(r.Body.Credential), ""); err == nil {
			err = tx.checkSameAccount(tx.Credential(h.Link.Credential), next)
		}
		if err != nil {
			return err
		}
		h.Repair.Credential = next.UID
		for _, other := range tx.usersOfAccount(h) {
			if other.Scope != h.Scope {
				return api.Errorf(api.CodeInUse, "host %s uses the same account on this BMC from another namespace, and would be locked out", other)
			}
		}
		return nil
	})
}

// checkSameAccount refuses a credential with which the BMC would take no login once its password has been changed.
func (tx *Tx) checkSameAccount(old, next *record.Credential) error {
	oldKey, _ := old.OpenIPMIKey(tx.Key)
	nextKey, err := next.OpenIPMIKey(tx.Key)
	switch {
	case next.Username != old.Username:
		return api.Errorf(api.CodeInvalid, "credential %q is for another username than the host's", next.Name)
	case nextKey != oldKey:
		return api.Errorf(api.CodeInvalid, "credential %q has another IPMI key than the host's; give it the same with --ipmi-key-file", next.Name)
	}
	return err
}

// usersOfAccount returns the hosts, h among them, that log in to its BMC with its username.
func (tx *Tx) usersOfAccount(h *record.Host) []*record.Host {
	own := tx.Credential(h.Link.Credential)
	return slices.DeleteFunc(slices.Collect(record.Hosts.Indexed(tx.State, record.ByEndpoint(h.Link.Endpoint))), func(other *record.Host) bool {
		c := tx.Credential(other.Link.Credential)
		return other.UID != h.UID && (own == nil || c == nil || c.Username != own.Username)
	})
}

// endPasswordChange keeps the new credential after a failure too, unless the BMC is known not to have taken it.
func (tx *Tx) endPasswordChange(h *record.Host, repair *record.Repair, failure *api.Error) error {
	switch next := tx.Credential(repair.Credential); {
	case next == nil:
	case failure == nil:
		tx.forgetRejections(h.Link.Endpoint)
		for _, other := range tx.usersOfAccount(h) {
			other = record.Edit(other)
			other.Spec.BMC.Credential, other.Link.Credential = next.Name, next.UID
			if err := tx.resume(Call{}, other, statemachine.Mended{Incidental: true}); err != nil {
				return err
			}
		}
	case repair.Waiting() || Declined(failure):
		tx.dropCredential(next.UID)
	}
	return nil
}

// Declined reports whether an error shows that a BMC did not take a new password.
func Declined(failure *api.Error) bool {
	return failure.Code == api.CodeBMCRefused || failure.Code == api.CodeUnsupported || failure.Code == api.CodeInvalid
}

// ReplaceHardware accepts whatever machine is now at a host's BMC address as
// that host, which keeps its uid and its claim. Its disks no longer count as wiped.
func (tx *Tx) ReplaceHardware(r Request[api.ReplaceHardware], h *record.Host) (*record.Operation, error) {
	return tx.addRepair(r.Call, h, api.VerbReplaceHardware, func() error {
		old, spec := record.Edit(h), h.Spec
		spec.BMC.Address, spec.BMC.Fingerprint = cmp.Or(r.Body.Address, spec.BMC.Address), r.Body.Fingerprint
		spec.MAC = cmp.Or(r.Body.MAC, spec.MAC)
		h.Spec.BMC.Address = "" // so that it is resolved afresh: a system's id can be the old board's serial number
		if err := tx.setSpec(h, spec, r.Body.Login); err != nil {
			return err
		}
		// The old certificate is the one that is trusted until the repair starts.
		h.Repair.Fingerprint, h.Spec.BMC.Fingerprint, h.Link.Pin = h.Spec.BMC.Fingerprint, old.Spec.BMC.Fingerprint, old.Link.Pin
		return cmp.Or(validate.HostEdit(old, h, r.Body.Login), tx.checkNoDeleteComing(h))
	})
}
