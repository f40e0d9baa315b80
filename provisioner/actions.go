package provisioner

import (
	"cmp"
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// act runs a request against a copy of the named host.
func act[Body any](ctx context.Context, p *Provisioner, call Call, ref api.Ref, verb api.Verb, body Body,
	do func(*txn, *hostRecord) (*operationRecord, error),
) (api.Operation, error) {
	do = ifBootable(p, get[*hostRecord](p.live.Load(), hosts.key(ref)), verb, do)
	return p.operate(ctx, call, verb, ref, requestDigest(p, verb, hosts.key(ref), body), func(tx *txn) (*operationRecord, error) {
		h, err := lookup[*hostRecord](tx.state, hosts, ref, call.UID)
		if err != nil {
			return nil, err
		}
		if h.Hold != nil && verb != api.VerbPower && verb != api.VerbRetry && verb != api.VerbAbort {
			return nil, api.Errorf(api.CodeInUse, "cannot %s host %q: it is held by claim %s; rebuild or delete that", verb, h.Name, h.Hold.Claim)
		}
		return do(tx, edit(h))
	})
}

// ifBootable makes do refuse work that needs an agent that cannot be booted, which is
// better than stopping half way. It looks for the ramdisk now, as a transaction cannot.
func ifBootable(p *Provisioner, seen *hostRecord, verb api.Verb,
	do func(*txn, *hostRecord) (*operationRecord, error),
) func(*txn, *hostRecord) (*operationRecord, error) {
	if seen == nil || seen.Link.Capabilities.Deploy || verb == api.VerbRetry || verb == api.VerbMove {
		return do
	}
	unbootable := p.checkBootable(seen)
	return func(tx *txn, h *hostRecord) (*operationRecord, error) {
		op, err := do(tx, h)
		if err == nil && unbootable != nil && !h.Life.Boot.On && statemachine.NeedsRamdisk(h.Life, p.env(tx.state, h)) {
			return nil, forHost(h, unbootable)
		}
		return op, err
	}
}

// Provision writes an OS to an available host and boots it.
func (p *Provisioner) Provision(ctx context.Context, call Call, ref api.Ref, request api.Provision) (api.Operation, error) {
	return act(ctx, p, call, ref, api.VerbProvision, request, func(tx *txn, h *hostRecord) (*operationRecord, error) {
		return tx.deploy(call, h, api.VerbProvision, request, nil)
	})
}

// Rebuild writes a provisioned host's root disk again, and leaves its other disks alone.
func (p *Provisioner) Rebuild(ctx context.Context, call Call, ref api.Ref, request api.Provision) (api.Operation, error) {
	rebuild := p.prepareRebuild(ctx, get[*hostRecord](p.live.Load(), hosts.key(ref)), request)
	return act(ctx, p, call, ref, api.VerbRebuild, request, func(tx *txn, h *hostRecord) (*operationRecord, error) {
		return rebuild(tx, call, h)
	})
}

// prepareRebuild reads the first-boot data that a rebuild keeps, which a transaction cannot.
func (p *Provisioner) prepareRebuild(ctx context.Context, seen *hostRecord, request api.Provision) func(*txn, Call, *hostRecord) (*operationRecord, error) {
	var base *deployment
	var err error
	if seen != nil {
		base = cmp.Or(seen.Pending, seen.Running)
	}
	if base != nil {
		var old api.FirstBoot
		old, err = p.firstBoot(ctx, base.ID)
		request.FirstBoot = inherit(request.FirstBoot, old)
	}
	return func(tx *txn, call Call, h *hostRecord) (*operationRecord, error) {
		if err != nil {
			return nil, err
		}
		current := cmp.Or(h.Pending, h.Running)
		if current.id() != base.id() {
			return nil, api.Errorf(api.CodeConflict, "the host was given another deployment meanwhile; ask again")
		}
		verb := api.VerbRebuild
		if call.through != nil && h.Life.State == api.StateAvailable {
			verb = api.VerbProvision // the claim's first deploy was aborted
		}
		return tx.deploy(call, h, verb, request, current)
	}
}

func (tx *txn) deploy(call Call, h *hostRecord, verb api.Verb, request api.Provision, base *deployment) (*operationRecord, error) {
	// A host that cannot take any image is a more useful error than a bad one.
	in := statemachine.Request{Verb: verb}
	if _, err := statemachine.Next(h.Life, tx.p.env(tx.state, h), in, tx.now); err != nil {
		return nil, forHost(h, err)
	}
	// A scope's delete may not have reached the host yet, and would then wipe what it was to leave alone.
	if err := tx.checkActive(h.Scope); err != nil {
		return nil, err
	}
	owner := cmp.Or(call.through, &h.Meta)
	target := deployTarget{scope: owner.Scope, name: owner.Name, fetched: !h.Link.Capabilities.Deploy}
	d, err := tx.newDeployment(call, target, request, base)
	if err != nil {
		return nil, err
	}
	if err := h.checkRuns(d); err != nil {
		return nil, forHost(h, err)
	}
	h.Pending = d.onHost(h)
	return tx.request(call, h, in)
}

// Clean wipes an available or quarantined host's disks.
func (p *Provisioner) Clean(ctx context.Context, call Call, ref api.Ref, request api.Clean) (api.Operation, error) {
	request.Mode = cmp.Or(request.Mode, api.CleanFull)
	if err := oneOf("mode", request.Mode, api.CleanMetadata, api.CleanFull); err != nil {
		return api.Operation{}, err
	}
	if request.WipeShared && call.Confined {
		return api.Operation{}, api.Errorf(api.CodeForbidden, "only an administrator can wipe a disk that other machines may be using")
	}
	return act(ctx, p, call, ref, api.VerbClean, request, func(tx *txn, h *hostRecord) (*operationRecord, error) {
		h.AcceptMissingDisks, h.WipeShared = request.AcceptMissingDisks, request.WipeShared
		return tx.request(call, h, statemachine.Request{Verb: api.VerbClean, Wipe: request.Mode})
	})
}

// SetPower switches a host on or off, or reboots it.
func (p *Provisioner) SetPower(ctx context.Context, call Call, ref api.Ref, request api.SetPower) (api.Operation, error) {
	return act(ctx, p, call, ref, api.VerbPower, request, func(tx *txn, h *hostRecord) (*operationRecord, error) {
		return tx.setPower(call, h, request)
	})
}

func (tx *txn) setPower(call Call, h *hostRecord, request api.SetPower) (*operationRecord, error) {
	if err := oneOf("action", request.Action, api.TurnOn, api.TurnOff, api.Reboot); err != nil {
		return nil, err
	}
	return tx.request(call, h, statemachine.Request{Verb: api.VerbPower, Power: request})
}

// Do asks a host for something that takes no arguments: deprovision, inspect, retry or abort.
func (p *Provisioner) Do(ctx context.Context, call Call, ref api.Ref, verb api.Verb) (api.Operation, error) {
	if err := oneOf("the verb", verb, api.VerbDeprovision, api.VerbInspect, api.VerbRetry, api.VerbAbort); err != nil {
		return api.Operation{}, err
	}
	return act(ctx, p, call, ref, verb, struct{}{}, func(tx *txn, h *hostRecord) (*operationRecord, error) {
		if verb == api.VerbRetry {
			tx.forgetRejections(h.Link.Endpoint)
		}
		return tx.request(call, h, statemachine.Request{Verb: verb})
	})
}
