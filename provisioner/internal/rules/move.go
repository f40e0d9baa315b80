package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Move puts a host in another namespace. It keeps its uid, and gets its own copy
// of its credential. Its history does not follow it to another tenant.
func (tx *Tx) Move(r Request[api.Move], h *record.Host) (*record.Operation, error) {
	to := api.Scope{Tenant: cmp.Or(r.Body.Tenant, h.Tenant), Namespace: r.Body.Namespace}
	if err := cmp.Or(api.ValidateName(to.Tenant), api.ValidateName(to.Namespace), tx.CheckActive(h.Scope), checkMovable(h, to)); err != nil {
		return nil, err
	}
	if _, err := tx.Admit(api.KindHost, to, api.NewMeta{Name: h.Name}); err != nil {
		return nil, err
	}
	old := tx.Host(h.UID)
	tx.remove(old)
	h.Scope, h.Node = to, nil // a node belongs to the namespace that Ironic's API serves
	if c := tx.Credential(h.Link.Credential); c != nil {
		login, err := tx.Login(c.UID)
		if err == nil {
			err = tx.ownCredential(h, login)
		}
		if err != nil {
			return nil, err
		}
	}
	message := "moved from " + old.String()
	if to.Tenant != old.Tenant {
		message, h.Arrived = "moved from another tenant", record.Arrival{At: tx.Now, Events: h.Events}
	}
	// In the new namespace the name could mean another profile, whose conform would delete volumes.
	if h.Spec.Profile != "" {
		message, h.Spec.Profile, h.Verdict, h.Upkeep = message+", and no longer names a profile", "", nil, nil
	}
	if old.Node != nil {
		message += ", and is no longer managed through Ironic's API"
	}
	tx.addRequestEvent(r.Call, h, message)
	tx.put(h)
	tx.dropUnused(old, h)
	return tx.instantOperation(api.VerbMove, &h.Meta), nil
}

func checkMovable(h *record.Host, to api.Scope) error {
	switch life := h.Life; {
	case life.Deleting() || (life.Busy() && !life.Task.Halted && life.Warmth() != api.Warming):
		return api.Errorf(api.CodeWrongState, "host %q is in the middle of a %s; move it when that has ended", h.Name, life.Task.Verb)
	case h.Repair != nil: // a password change would leave the host with a credential of its old namespace
		return api.Errorf(api.CodeWrongState, "host %q is in the middle of a %s; move it when that has ended", h.Name, h.Repair.Verb)
	case to.Tenant == h.Tenant:
	case life.InRescue():
		return api.Errorf(api.CodeWrongState, "host %q is in a rescue for tenant %q; end that before it goes to another", h.Name, h.Tenant)
	case h.Pending != nil:
		// A rebuild would give the new owner the old one's image and first-boot data.
		return api.Errorf(api.CodeWrongState, "host %q has stopped in a %s for tenant %q; abort that before it goes to another", h.Name, life.Task.Verb, h.Tenant)
	case life.Owed != "" || (life.Task.Release && !life.WipedTo(life.Task.Wipe)): // cleared is not enough if an erase was promised
		return api.Errorf(api.CodeWrongState, "the disks of host %q have not had the wipe that a release owes; wipe them before it goes to another tenant", h.Name)
	case life.WipedTo(api.CleanMetadata) && h.Running == nil:
	case life.DisksAtBackup != "":
		return api.Errorf(api.CodeWrongState, "hostd was restored from a backup, so the disks of host %q may hold data of tenant %q; "+
			"wipe them before it goes to another", h.Name, h.Tenant)
	case life.Adopted && !life.Doubted && life.State == api.StateProvisioned: // moving it is how a running machine gets to its owner
	case life.Disks == api.DisksUnknown && h.Wipe == nil && !life.Doubted: // hostd has never used it
	default:
		return api.Errorf(api.CodeWrongState, "the disks of host %q may hold data of tenant %q; wipe them before it goes to another", h.Name, h.Tenant)
	}
	return nil
}
