package view

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rollout"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// ShowRollout shows a rollout, with its targets counted.
func (v View) ShowRollout(r *record.Rollout) api.Rollout {
	return api.Rollout{Meta: meta(r.Meta), Spec: r.Spec, Status: rollout.Status(v.State, r)}
}

// RolloutTargets returns a page of the targets of a rollout whose names sort after some text.
func (v View) RolloutTargets(call rules.Call, ref api.Ref, after string, limit int) (api.List[api.RolloutTarget], error) {
	list := api.List[api.RolloutTarget]{Items: []api.RolloutTarget{}, Version: v.Revision}
	r, err := record.Rollouts.Lookup(v.State, ref, "")
	if err != nil {
		return list, err
	}
	limit, err = validate.PageSize(limit)
	if err := cmp.Or(call.Caller().May(r.Spec), err); err != nil {
		return list, err
	}
	prefix := record.TargetPrefix(r.UID)
	for t := range record.Scan[*record.Target](v.State, prefix, prefix+after) {
		if len(list.Items) == limit {
			list.Next = list.Items[limit-1].Name
			break
		}
		list.Items = append(list.Items, rollout.Show(r, t))
	}
	return list, nil
}

// upcoming returns the rollout in which a host, or the claim that holds it, waits for its turn. uid says which of the two is asked about.
func (v View) upcoming(h *record.Host, uid string) *api.Upcoming {
	if r, t := v.RolloutOn(h.UID); r != nil && t.UID == uid && t.State == api.TargetPending {
		return &api.Upcoming{Name: r.Name, Image: r.Spec.Image}
	}
	return nil
}

// replaced shows the deployment that a rebuild is replacing, or nil.
func replaced(h *record.Host) *api.Deployment {
	if h.Pending == nil || h.Pending.ID() == h.Running.ID() {
		return nil
	}
	return deployment(h.Running)
}
