package rest

import (
	"context"
	"net/http"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

type planInput struct {
	Request request
	Body    api.NewRollout
}

type targetsInput struct {
	Request request
	Limit   int    `query:"limit" minimum:"0" maximum:"1000"`
	After   string `query:"after" doc:"The next of the previous page."`
}

// addRollouts lets a user in, since the provisioner and the redactor keep that role to the rollouts over claims.
func (a *restAPI) addRollouts() {
	rollout := addCollection(a, a.p.Rollouts(), roles{read: access.Everyone, create: access.Users, change: access.Users})
	steer := func(verb api.Verb, summary string) {
		addVerb(a, rollout.action(verb, summary), func(ctx context.Context, call provisioner.Call, ref api.Ref) (api.Operation, error) {
			return a.p.SteerRollout(ctx, call, ref, verb)
		})
	}
	steer(api.VerbPause, "Start no more rebuilds until a resume")
	steer(api.VerbResume, "Let a paused rollout go on")
	steer(api.VerbAbort, "End a rollout; the rebuilds that are under way go on")
	addList(a, rollout.detail("targets", "List a rollout's targets, by name"), func(_ context.Context, in *targetsInput) (api.List[api.RolloutTarget], error) {
		return a.p.RolloutTargets(in.Request.call("", ""), in.Request.ref, in.After, in.Limit)
	})
	add(a, route{
		id: "plan-rollout", method: http.MethodPost, path: namespacePath + "/rollout-plans", roles: access.Users,
		summary: "Say what a new rollout would do, and store nothing", body: objectBody, load: heavy,
	}, func(_ context.Context, in *planInput) (api.RolloutPlan, error) {
		return a.p.PlanRollout(in.Request.call("", ""), in.Request.ref.Scope, in.Body)
	})
}
