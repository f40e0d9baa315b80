package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rollout"
)

// Caller is a call as package rollout knows it.
func (call Call) Caller() rollout.Caller {
	return rollout.Caller{Actor: call.Actor, Role: call.Role}
}

// PlanRollout works a new rollout out, and stores nothing.
func (tx *Tx) PlanRollout(call Call, scope api.Scope, request api.NewRollout) (*rollout.Plan, error) {
	meta, err := tx.Admit(api.KindRollout, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	return rollout.Planner{Finder: tx.finder(call, deployTarget{Ref: meta.Ref}), Caller: call.Caller(), Readiness: tx.Readiness, Now: tx.Now}.Plan(meta, request)
}

// CreateRollout stores a rollout and its targets. ContinueRollout starts their rebuilds.
func (tx *Tx) CreateRollout(call Call, scope api.Scope, request api.NewRollout) (*record.Rollout, error) {
	plan, err := tx.PlanRollout(call, scope, request)
	if err == nil {
		err = plan.CheckUseful()
	}
	if err != nil {
		return nil, err
	}
	tx.put(plan.Rollout)
	putAll(tx, plan.Targets)
	return plan.Rollout, nil
}

// PatchRollout edits a rollout's labels, annotations and limits.
func (tx *Tx) PatchRollout(call Call, r *record.Rollout, patch Patch) (err error) {
	if r, err = call.Caller().Patch(r, patch); r != nil {
		tx.put(r)
	}
	return err
}

// SteerRollout pauses, resumes or aborts a rollout.
func (tx *Tx) SteerRollout(r Request[struct{}]) (*record.Operation, error) {
	return Operate(tx, r, record.Rollouts.Key(r.Target), func() (*record.Operation, error) {
		steered, err := r.Caller().Steer(tx.State, r.Target, r.UID, r.Verb, tx.Now)
		if err != nil {
			return nil, err
		}
		tx.put(steered)
		return tx.instantOperation(r.Verb, &steered.Meta), nil
	})
}

// ContinueRollout stores what is due for a rollout. A rebuild needs things that a transaction cannot read, so
// the caller prepares that of the target which it expects to be next. No other target is started.
func (tx *Tx) ContinueRollout(uid string, expected *record.Target, rebuild Action[api.Provision], agentBootErr error) {
	step := rollout.Next(tx.State, uid, tx.Now)
	putAll(tx, step.Put)
	for _, t := range step.Remove {
		tx.remove(t)
	}
	if step.Start == nil || step.Start != expected {
		return
	}
	r, before, undo := record.Edit(tx.Rollout(uid)), tx.Usage(expected.Tenant), tx.Savepoint()
	image, unsealed := rollout.Image(tx.Key, r)
	call := Call{Actor: "rollout:" + r.Name, Confined: r.Confined, Preconditions: api.Preconditions{UID: expected.UID}, image: image}
	send := AskHost[api.Provision]
	if r.Spec.Claims {
		send = AskClaim[api.Provision]
	}
	_, err := send(tx, Request[api.Provision]{Call: call, Verb: api.VerbRebuild, Target: r.Scope.Ref(expected.Name), Body: rollout.Order(r), AgentBootErr: agentBootErr}, rebuild)
	if r.Confined {
		err = cmp.Or(err, tx.TenantLimits.Check(r.Tenant, before, tx.Usage(r.Tenant)))
	}
	if err = cmp.Or(unsealed, err); err != nil {
		undo()
	}
	r.ProgressAt = tx.Now
	tx.put(r)
	tx.put(rollout.Started(tx.State, r, expected, err))
}

func putAll[R record.Record](tx *Tx, records []R) {
	for _, r := range records {
		tx.put(r)
	}
}
