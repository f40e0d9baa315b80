package rollout

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// maxNotable is how many targets a status lists.
const maxNotable = 10

// Status says how far a rollout has got.
func Status(s *record.State, r *record.Rollout) api.RolloutStatus {
	f := fleet{s, r}
	status := api.RolloutStatus{
		State: r.State, Since: r.Since, Reason: r.Reason, Digest: r.Digest, Warnings: r.Warnings,
		Pending: f.in(api.TargetPending), Rebuilding: f.in(api.TargetRebuilding), Done: f.in(api.TargetDone),
		Failed: f.in(api.TargetFailed), Skipped: f.in(api.TargetSkipped), Unavailable: f.count(record.Unavailable),
	}
	status.Targets = status.Pending + status.Rebuilding + status.Done + status.Failed + status.Skipped
	if r.State == api.RolloutRunning {
		status.Waiting = f.waiting()
	}
	for _, set := range []record.TargetSet{record.InState(api.TargetFailed), record.Unavailable, record.InState(api.TargetSkipped)} {
		for _, t := range f.first(set, maxNotable) {
			if shown := Show(r, t); len(status.Notable) < maxNotable && !slices.Contains(status.Notable, shown) {
				status.Notable = append(status.Notable, shown)
			}
		}
	}
	return status
}

// Show shows a target. A claim's group is left out, since it can be a label that the host's owner wrote.
func Show(r *record.Rollout, t *record.Target) api.RolloutTarget {
	shown := t.RolloutTarget
	if r.Spec.Claims {
		shown.Group = ""
	}
	return shown
}

// Show shows a plan that was made from a state.
func (plan *Plan) Show(s *record.State) api.RolloutPlan {
	r := plan.Rollout
	shown := api.RolloutPlan{Spec: r.Spec, Digest: r.Digest, Warnings: r.Warnings, Targets: make([]api.RolloutTarget, len(plan.Targets))}
	for i, t := range plan.Targets {
		if shown.Targets[i] = Show(r, t); t.State == api.TargetPending {
			shown.Targets[i].Consent = plan.consent(s, t)
		}
	}
	return shown
}
