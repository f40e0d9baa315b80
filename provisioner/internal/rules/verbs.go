package rules

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// hostVerb is what the provisioner knows of a verb. Whether the host's state
// allows it, and what it starts, is in the state machine's table.
type hostVerb struct {
	verb api.Verb
	// noBody is set if the verb takes no arguments, so that Simple serves it.
	noBody bool
	// whenClaimed is set if the host itself can be asked while a claim holds it.
	whenClaimed bool
	// mayBoot is set if the verb can start a task that boots the agent. It is then refused
	// up front if the agent cannot be booted, which is better than stopping half way.
	mayBoot bool
	// repair is set if the verb runs beside the host's task, as a record.Repair.
	repair bool
}

// hostVerbs has the verbs of a host. One that is not here is refused.
var hostVerbs = []hostVerb{
	{verb: api.VerbRegister, noBody: true},
	{verb: api.VerbAdopt, noBody: true},
	{verb: api.VerbProvision, mayBoot: true},
	{verb: api.VerbRebuild, mayBoot: true},
	{verb: api.VerbDeprovision, noBody: true, mayBoot: true},
	{verb: api.VerbClean, mayBoot: true},
	{verb: api.VerbInspect, noBody: true, mayBoot: true},
	{verb: api.VerbBurnIn, mayBoot: true},
	{verb: api.VerbRetry, noBody: true, whenClaimed: true},
	{verb: api.VerbAbort, noBody: true, whenClaimed: true},
	{verb: api.VerbPower, whenClaimed: true},
	{verb: api.VerbRescue},
	{verb: api.VerbUnrescue},
	{verb: api.VerbBootOnce, whenClaimed: true},
	{verb: api.VerbConform, whenClaimed: true},
	{verb: api.VerbForgetChanges, noBody: true, whenClaimed: true},
	{verb: api.VerbMove},
	{verb: api.VerbResetBMC, noBody: true, whenClaimed: true, repair: true},
	{verb: api.VerbVerifyLogin, noBody: true, whenClaimed: true, repair: true},
	{verb: api.VerbChangePassword, whenClaimed: true, repair: true},
	{verb: api.VerbReplaceHardware, whenClaimed: true, repair: true},
}

func verbRow(verb api.Verb) (row hostVerb) {
	if i := slices.IndexFunc(hostVerbs, func(row hostVerb) bool { return row.verb == verb }); i >= 0 {
		row = hostVerbs[i]
	}
	return row
}

// MayBoot reports whether a request with the verb needs its AgentBootErr filled in.
func MayBoot(verb api.Verb) bool { return verbRow(verb).mayBoot }

// Repairs lists the verbs that run beside a host's task.
func Repairs() (verbs []api.Verb) {
	for _, row := range hostVerbs {
		if row.repair {
			verbs = append(verbs, row.verb)
		}
	}
	return verbs
}

// Action carries a request out on a copy of its host, and puts the host.
type Action[Body any] func(*Tx, Request[Body], *record.Host) (*record.Operation, error)

// AskHost runs a request whose target is a host.
func AskHost[Body any](tx *Tx, r Request[Body], do Action[Body]) (*record.Operation, error) {
	return Operate(tx, r, record.Hosts.Key(r.Target), func() (*record.Operation, error) {
		h, err := record.Hosts.Lookup(tx.State, r.Target, r.UID)
		if err != nil {
			return nil, err
		}
		return ask(tx, r, h, do)
	})
}

// AskClaim runs a tenant's request on the host that its claim holds. The operation is the claim's.
func AskClaim[Body any](tx *Tx, r Request[Body], do Action[Body]) (*record.Operation, error) {
	return Operate(tx, r, record.Claims.Key(r.Target), func() (*record.Operation, error) {
		c, h, err := tx.ClaimedHost(r.Target, r.UID)
		if err != nil {
			return nil, err
		}
		if c.Deletion != nil {
			return nil, api.Errorf(api.CodeWrongState, "claim %q is being released", c.Name)
		}
		r.claim = &c.Meta
		op, err := ask(tx, r, h, do)
		if err == nil {
			c = record.Edit(tx.Claim(c.UID)) // it may have been sent back to wait
			c.Operation = op.ID
			tx.put(c)
		}
		return op, err
	})
}

// ask makes the checks of the verb's row around an action.
func ask[Body any](tx *Tx, r Request[Body], h *record.Host, do Action[Body]) (*record.Operation, error) {
	row := verbRow(r.Verb)
	switch {
	case row.verb == "":
		return nil, api.Errorf(api.CodeInvalid, "%.40q is not something that a host can be asked", r.Verb)
	case h.Binding != nil && r.claim == nil && slices.Contains([]api.Verb{api.VerbRebuild, api.VerbRescue, api.VerbUnrescue}, r.Verb):
		c := h.Binding.Claim
		return nil, api.Errorf(api.CodeInUse, "cannot %s host %q: it is held by claim %s; use `hostctl claim %[1]s %[4]s --tenant %s -n %s`",
			r.Verb, h.Name, c, c.Name, c.Tenant, c.Namespace)
	case h.Binding != nil && r.claim == nil && !row.whenClaimed && (r.Verb != api.VerbInspect || !h.InService()):
		return nil, api.Errorf(api.CodeInUse, "cannot %s host %q: it is held by claim %s; rebuild, rescue or delete that", r.Verb, h.Name, h.Binding.Claim)
	}
	h = record.Edit(h)
	h.Link.Capabilities = tx.Capabilities(h)
	op, err := do(tx, r, h)
	if err == nil && row.mayBoot && !h.Life.Boot.On && statemachine.NeedsRamdisk(h.Life, h.PlanEnv()) {
		err = forHost(h, r.AgentBootErr)
	}
	return op, err
}

// Simple is the action of every verb that takes no arguments.
func (tx *Tx) Simple(r Request[struct{}], h *record.Host) (*record.Operation, error) {
	switch row := verbRow(r.Verb); {
	case !row.noBody:
		return nil, api.Errorf(api.CodeInvalid, "%s takes arguments", r.Verb)
	case row.repair, r.Verb == api.VerbInspect && h.InService():
		return tx.addRepair(r.Call, h, r.Verb, nil)
	case r.Verb == api.VerbRegister && h.Node != nil && h.Spec.BMC.Address == "":
		return nil, api.Errorf(api.CodeWrongState, "host %q gets its BMC from its node; run `baremetal node manage %s`", h.Name, h.Node.UUID)
	case r.Verb == api.VerbRetry:
		tx.forgetRejections(h.Link.Endpoint)
		tx.acceptFault(h)
	case r.Verb == api.VerbAbort && h.Repair.Waiting() && !r.Confined: // repairs are an administrator's
		if err := tx.EndRepair(h.UID, h.Repair, api.Errorf(api.CodeCancelled, "the %s was aborted", h.Repair.Verb)); err != nil || !h.Life.Busy() {
			return tx.instantOperation(r.Verb, &h.Meta), err
		}
		h = record.Edit(tx.Host(h.UID))
	}
	return tx.request(r.Call, h, statemachine.Request{Verb: r.Verb})
}

// Clean wipes an available or quarantined host's disks.
func (tx *Tx) Clean(r Request[api.Clean], h *record.Host) (*record.Operation, error) {
	mode := cmp.Or(r.Body.Mode, api.CleanFull)
	if err := validate.OneOf("mode", mode, api.CleanMetadata, api.CleanFull); err != nil {
		return nil, err
	}
	if r.Body.WipeShared && r.Confined {
		return nil, api.Errorf(api.CodeForbidden, "only an administrator can wipe a disk that other machines may be using")
	}
	h.AcceptMissingDisks, h.WipeShared = r.Body.AcceptMissingDisks, r.Body.WipeShared
	return tx.request(r.Call, h, statemachine.Request{Verb: api.VerbClean, Wipe: mode})
}

// SetPower switches a host on or off, or reboots it.
func (tx *Tx) SetPower(r Request[api.SetPower], h *record.Host) (*record.Operation, error) {
	if err := validate.OneOf("action", r.Body.Action, api.TurnOn, api.TurnOff, api.Reboot); err != nil {
		return nil, err
	}
	return tx.request(r.Call, h, statemachine.Request{Verb: api.VerbPower, Power: r.Body})
}
