package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/hostd-project/hostd/api"
)

// Rollouts is the rollouts in a scope. Create starts one. Delete stops one as Abort does, and forgets it.
type Rollouts struct {
	Collection[api.Rollout, api.NewRollout]
}

// Rollouts returns the rollouts in a scope.
func (c *Client) Rollouts(scope api.Scope) Rollouts {
	return Rollouts{collection[api.Rollout, api.NewRollout](c, scope, "rollouts")}
}

// Plan says what Create would do, and stores nothing.
func (r Rollouts) Plan(ctx context.Context, rollout api.NewRollout) (api.RolloutPlan, error) {
	request := r.at("rollout-plans")
	request.method, request.body = http.MethodPost, rollout
	return call[api.RolloutPlan](ctx, r.client, request)
}

// Pause keeps a rollout from starting rebuilds until Resume. Those under way go on.
func (r Rollouts) Pause(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return r.act(ctx, name, api.VerbPause, nil, pre)
}

// Resume lets a paused rollout go on. If failures paused it, they are counted afresh.
func (r Rollouts) Resume(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return r.act(ctx, name, api.VerbResume, nil, pre)
}

// Abort ends a rollout. The rebuilds that are under way go on.
func (r Rollouts) Abort(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return r.act(ctx, name, api.VerbAbort, nil, pre)
}

// Targets yields a rollout's targets by name. An error is the last thing yielded.
func (r Rollouts) Targets(ctx context.Context, name string) iter.Seq2[api.RolloutTarget, error] {
	return items(func(yield func(api.List[api.RolloutTarget], error) bool) {
		for request := r.at(r.plural, name, "targets"); ; {
			page, err := call[api.List[api.RolloutTarget]](ctx, r.client, request)
			if !yield(page, err) || err != nil || page.Next <= request.query.Get("after") {
				return
			}
			request.query = query("after", page.Next)
		}
	})
}
