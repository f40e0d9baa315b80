package provisioner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
)

// Rollouts returns the rollouts.
func (p *Provisioner) Rollouts() Collection[api.Rollout, api.NewRollout] {
	return collection(p, kinds.Rollouts)
}

// PlanRollout says which targets a new rollout would have now, and stores nothing.
func (p *Provisioner) PlanRollout(call Call, scope api.Scope, request api.NewRollout) (api.RolloutPlan, error) {
	tx := p.db.Snapshot().Begin()
	plan, err := tx.PlanRollout(rules.Call(call), scope, request)
	if err != nil {
		return api.RolloutPlan{}, err
	}
	return plan.Show(tx.State), nil
}

// SteerRollout pauses, resumes or aborts a rollout. The operation is already over.
func (p *Provisioner) SteerRollout(ctx context.Context, call Call, ref api.Ref, verb api.Verb) (api.Operation, error) {
	return p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) {
		return tx.SteerRollout(newRequest(call, ref, verb, struct{}{}))
	})
}

// RolloutTargets returns a page of a rollout's targets, by name.
func (p *Provisioner) RolloutTargets(call Call, ref api.Ref, after string, limit int) (api.List[api.RolloutTarget], error) {
	return p.view().RolloutTargets(rules.Call(call), ref, after, limit)
}
