package provisioner

import (
	"cmp"
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
)

// arrival is when a host came from another tenant, and its last event there.
type arrival struct {
	At     time.Time `json:"at"`
	Events uint64    `json:"events"`
}

// Move puts a host in another namespace. It keeps its uid, and gets its own copy
// of its credential. Its history does not follow it to another tenant.
func (p *Provisioner) Move(ctx context.Context, call Call, ref api.Ref, request api.Move) (api.Operation, error) {
	to := api.Scope{Tenant: cmp.Or(request.Tenant, ref.Tenant), Namespace: request.Namespace}
	call.detail = "from " + ref.String()
	return act(ctx, p, call, ref, api.VerbMove, request, func(tx *txn, h *hostRecord) (*operationRecord, error) {
		if err := cmp.Or(api.ValidateName(to.Tenant), api.ValidateName(to.Namespace), tx.checkActive(h.Scope), h.checkMovable(to)); err != nil {
			return nil, err
		}
		if _, err := tx.admit(hosts, api.KindHost, to, api.NewMeta{Name: h.Name}); err != nil {
			return nil, err
		}
		old := tx.host(h.UID)
		tx.remove(old)
		h.Scope = to
		if c := tx.credential(h.Link.Credential); c != nil {
			password, err := c.Password.open(p.key, c.UID)
			if err != nil {
				return nil, err
			}
			if err := tx.ownCredential(h, api.Login{Username: c.Username, Password: password}); err != nil {
				return nil, err
			}
		}
		message := "moved from " + old.String()
		if to.Tenant != old.Tenant {
			message, h.Arrived = "moved from another tenant", arrival{At: tx.now, Events: h.Events}
		}
		tx.addEvents(h, tx.requestEvent(call, h, message))
		tx.put(h)
		tx.dropUnused(old, h)
		op := tx.startOperation(api.VerbMove, &h.Meta)
		tx.endOperation(op.ID, nil)
		return op, nil
	})
}

func (h *hostRecord) checkMovable(to api.Scope) error {
	life := h.Life
	switch {
	case h.Hold != nil:
		return api.Errorf(api.CodeInUse, "host %q is held by claim %s", h.Name, h.Hold.Claim)
	case life.Deleting() || (life.Busy() && !life.Task.Halted):
		return api.Errorf(api.CodeWrongState, "host %q is in the middle of a %s; move it when that has ended", h.Name, life.Task.Verb)
	case to.Tenant != h.Tenant && h.Pending != nil:
		// A retry would give the new owner the old one's image and first-boot data.
		return api.Errorf(api.CodeWrongState, "host %q has stopped in a %s for tenant %q; abort that before it goes to another", h.Name, life.Task.Verb, h.Tenant)
	case to.Tenant != h.Tenant && life.Disks == api.DisksDirty && (!life.Adopted || life.State != api.StateProvisioned):
		return api.Errorf(api.CodeWrongState, "the disks of host %q hold data of tenant %q; wipe them before it goes to another", h.Name, h.Tenant)
	}
	return nil
}
