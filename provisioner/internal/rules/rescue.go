package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// Rescue boots a live system on a provisioned host.
func (tx *Tx) Rescue(r Request[api.Rescue], h *record.Host) (*record.Operation, error) {
	next, err := tx.finder(r.Call, targetOf(r.Call, h)).Rescue(tx.NewOperationID(), r.Body, h)
	return tx.rescue(r.Call, h, r.Body.Hard, next, err)
}

// rescue starts the rescue next. badImage is reported only if the host could be rescued with another image.
func (tx *Tx) rescue(call Call, h *record.Host, hard bool, next *record.Rescue, badImage error) (*record.Operation, error) {
	in := statemachine.Request{Verb: api.VerbRescue, Power: api.SetPower{Hard: hard}}
	_, refusal := tx.decide(h, in)
	if err := cmp.Or(refusal, tx.CheckActive(h.Scope), forHost(h, badImage)); err != nil {
		return nil, err
	}
	if call.Confined && h.Binding != nil && h.Life.Doubted {
		return nil, api.Errorf(api.CodeForbidden, "since a restore or a change of hardware, hostd cannot tell that the disks are the claim's own; an administrator can rescue it")
	}
	h.NextRescue, in.Rescue = next, next.ID
	return tx.request(call, h, in)
}

// VerifiedRescue is the finding of the digests of the next rescue's files.
func VerifiedRescue(digests []string) Finding {
	return func(_ *Tx, h *record.Host) error {
		h.NextRescue = record.Edit(h.NextRescue)
		h.NextRescue.Digests = digests
		return nil
	}
}

// Unrescue ends a host's rescue, and boots its OS.
func (tx *Tx) Unrescue(r Request[api.Unrescue], h *record.Host) (*record.Operation, error) {
	return tx.request(r.Call, h, statemachine.Request{Verb: api.VerbUnrescue, Power: api.SetPower{Hard: r.Body.Hard}})
}

// BootOnce picks the device of a host's next boot.
func (tx *Tx) BootOnce(r Request[api.BootOnce], h *record.Host) (*record.Operation, error) {
	if err := validate.BootOnce(r.Body); err != nil {
		return nil, err
	}
	in := statemachine.Request{Verb: api.VerbBootOnce, Device: r.Body.Device}
	if r.Body.Reboot {
		in.Power = api.SetPower{Action: api.Reboot, Hard: r.Body.Hard}
	}
	return tx.request(r.Call, h, in)
}
