package provisioner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
)

// errandPatience is how long an errand keeps trying a BMC that is busy or out of reach.
const errandPatience = 30 * time.Second

// errand is a repair that is under way. It is outside the lifecycle, since it is
// most wanted when that is stuck, and it is stored so that a restart finishes it.
type errand struct {
	Verb      api.Verb `json:"verb"`
	Operation string   `json:"operation"`
	// Credential is the uid of the one that the BMC's password is being changed to.
	Credential string `json:"credential,omitempty"`
}

// sendOnErrand stores an errand. prepare, which can be nil, checks it and adds to it.
func sendOnErrand[Body any](ctx context.Context, p *Provisioner, call Call, ref api.Ref, verb api.Verb, body Body,
	prepare func(*txn, *hostRecord) error,
) (api.Operation, error) {
	return p.operate(ctx, call, verb, ref, requestDigest(p, verb, hosts.key(ref), body), func(tx *txn) (*operationRecord, error) {
		h, err := lookup[*hostRecord](tx.state, hosts, ref, call.UID)
		switch {
		case err != nil:
			return nil, err
		case h.Errand != nil:
			return nil, api.Errorf(api.CodeWrongState, "host %q is in the middle of a %s; wait for that to end", h.Name, h.Errand.Verb)
		case h.Link.Endpoint == "":
			return nil, api.Errorf(api.CodeWrongState, "host %q has no BMC address", h.Name)
		}
		op := tx.startOperation(verb, &h.Meta)
		h = edit(h)
		h.Errand = &errand{Verb: verb, Operation: op.ID}
		if prepare != nil {
			if err := prepare(tx, h); err != nil {
				return nil, forHost(h, err)
			}
		}
		// A person has asked, so a login that was rejected gets one more try.
		tx.forgetRejections(h.Link.Endpoint)
		tx.addEvents(h, tx.requestEvent(call, h, string(verb)+" requested"))
		tx.putHost(h)
		return op, nil
	})
}

// startErrand runs the host's errand, unless that is running. The caller holds r.mu.
func (p *Provisioner) startErrand(r *hostRun, h *hostRecord) {
	if h.Errand == nil || (r.errand != nil && r.errand.operation == h.Errand.Operation) {
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	r.errand = &errandRun{h.Errand.Operation, cancel}
	p.calls.Go(func() {
		defer cancel()
		var failure *api.Error
		giveUp := now().Add(errandPatience)
		_ = repeat(ctx, func() (bool, error) {
			failure = api.AsError(bmc{p: p, r: r, uid: h.UID}.runErrand(ctx, h))
			return failure == nil || failure.Code.Class() != api.ClassTransient || now().After(giveUp), nil
		})
		_ = repeat(ctx, func() (bool, error) { // until the store takes it
			return ctx.Err() != nil || p.update(ctx, func(tx *txn) error { return tx.endErrand(h, failure) }) == nil, nil //nolint:nilerr // tried again
		})
	})
}

type errandRun struct {
	operation string
	cancel    context.CancelFunc
}

func (tx *txn) endErrand(began *hostRecord, failure *api.Error) error {
	e, h := began.Errand, tx.host(began.UID)
	if h == nil || h.Errand == nil || h.Errand.Operation != e.Operation {
		return nil
	}
	h, failure = edit(h), withName(h, failure)
	h.Errand = nil
	event := api.Event{At: tx.now, Type: api.EventStep, State: h.Life.State, Step: string(e.Verb), Message: "done"}
	if failure != nil {
		event.Type, event.Message, event.Error = api.EventError, "failed", failure
	}
	tx.addEvents(h, event)
	tx.endOperation(e.Operation, failure)
	tx.putHost(h)
	switch {
	case e.Verb == api.VerbChangePassword:
		return tx.endPasswordChange(h, e.Credential, failure)
	case failure == nil && e.Verb != api.VerbResetBMC:
		return tx.mend(Call{}, edit(h))
	}
	return nil
}
