package validate

import (
	"reflect"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// HostEdit refuses the changes to a spec that would mislead or endanger.
func HostEdit(old, h *record.Host, login *api.Login) error {
	const tooLate = "it is too late to protect a host in the middle of a %s; abort that or wait"
	life, protects := old.Life, h.Spec.Protected && !old.Spec.Protected
	switch {
	case old.Spec.BMC.Address != "" && h.Spec.BMC.Address == "":
		return api.Errorf(api.CodeInvalid, "a host's BMC address can be changed, but not removed")
	case h.Link.Endpoint != old.Link.Endpoint && old.Link.Credential != "" && login == nil:
		// Otherwise an edit could send a stored password to any address.
		return api.Errorf(api.CodeInvalid, "changing the BMC address needs the username and password again")
	case h.Link.Capabilities != old.Link.Capabilities && life.Registered && life.Busy() &&
		(old.Working() || h.Link.Capabilities.Deploy != old.Link.Capabilities.Deploy):
		return api.Errorf(api.CodeWrongState, "the host is %s; change its driver when that has ended or been aborted", life.State)
	case h.Spec.Adopt && !old.Spec.Adopt && life.Registered:
		return api.Errorf(api.CodeWrongState, "the spec adopts only a host that is still registering, and this one is %s; `hostctl host adopt %s` adopts an available one", life.State, h.Name)
	case h.Node != nil && !h.Spec.Held:
		// Its client would take a claim's OS for its own, and wipe it later.
		return api.Errorf(api.CodeInUse, "host %q is managed through Ironic's API, so it stays held; to use it without, delete the node, which leaves the machine alone, and add it as a host", h.Name)
	case old.Spec.Held && !h.Spec.Held && !h.Spec.AllowReboot && old.Binding == nil && life.MayRunUnknownOS(h.Link.Capabilities):
		// Registration makes this check for a host that is not held.
		return api.Errorf(api.CodeWrongState, "host %q is not known to be off and may be in use, so it stays held; "+
			"adopt it or power it off first, or add --allow-reboot to let hostd have it", h.Name)
	case protects && (life.Deleting() || (life.Busy() && life.Registered && life.Warmth() != api.Warming)):
		return api.Errorf(api.CodeWrongState, tooLate, life.Task.Verb)
	case protects && old.Repair != nil:
		if _, err := statemachine.Next(life, h.PlanEnv(), statemachine.Request{Verb: old.Repair.Verb}, life.Since); api.HasCode(err, api.CodeProtected) {
			return api.Errorf(api.CodeWrongState, tooLate, old.Repair.Verb)
		}
	}
	return nil
}

// KeepListChanged reports whether the host's keep list is other than it was.
func KeepListChanged(h *record.Host, old []api.DiskHints) bool {
	return len(h.Spec.KeepDisks)+len(old) > 0 && !reflect.DeepEqual(h.Spec.KeepDisks, old)
}

// KeepList says why the host cannot honour its keep list, which was old before the edit.
func KeepList(h *record.Host, old []api.DiskHints) error {
	switch {
	case len(h.Spec.KeepDisks) == 0:
	case h.Link.Capabilities.Deploy:
		return api.Errorf(api.CodeUnsupported, "the %s driver does its own wiping and writing, so it cannot honour keepDisks", h.Link.Driver)
	case h.HasClaimData() && KeepListChanged(h, old):
		return api.Errorf(api.CodeInUse, "no disk of host %q can be kept until its claim has been released and every disk wiped", h.Name)
	}
	return nil
}
