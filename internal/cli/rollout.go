package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

type rollouts struct {
	resource[api.Rollout, api.NewRollout]
}

func (a *app) rolloutCommand() *cobra.Command {
	r := rollouts{newResource(noun[api.Rollout]{
		app: a, name: "rollout", sample: "web-v2",
		meta:     func(r api.Rollout) api.Meta { return r.Meta },
		headings: []string{"STATE", "IMAGE", "TARGETS", "DONE", "REBUILDING", "FAILED", "SKIPPED", "AGE", "DETAIL"},
		cells: func(r api.Rollout) []string {
			s := r.Status
			return []string{string(s.State), r.Spec.Image, strconv.Itoa(s.Targets), strconv.Itoa(s.Done), strconv.Itoa(s.Rebuilding),
				strconv.Itoa(s.Failed), strconv.Itoa(s.Skipped), age(r.CreatedAt), s.Reason + prefixed("waiting for ", s.Waiting)}
		},
		describe: describeRollout,
		details:  func(t *table, r api.Rollout) { section(t, r.Status.Notable, targetHeadings, targetCells) },
	}, func(c *client.Client, scope api.Scope) client.Collection[api.Rollout, api.NewRollout] {
		return c.Rollouts(scope).Collection
	})}
	r.condition = func(r api.Rollout) string {
		return join("; ", join(": ", string(r.Status.State), r.Status.Reason), rolloutCounts(r.Status), prefixed("waiting for ", r.Status.Waiting))
	}
	r.wait = r.waitUntil(rolloutResult)
	// To wait for a pause or an abort is to wait for the rebuilds that it leaves under way.
	stopping := r
	stopping.wait = r.waitUntil(func(_ *task, r api.Rollout) (bool, error) { return r.Status.Rebuilding == 0, nil })

	return r.group("Rebuild many hosts or claims, a few at a time",
		r.createCommand(), r.waitCommand(), r.targetsCommand(), r.setCommand(),
		stopping.steer(&cobra.Command{
			Use: "pause NAME...", Short: "Start no more rebuilds until a resume; those under way go on", Example: "  hostctl rollout pause web-v2 --wait",
		}, "paused", client.Rollouts.Pause, question[api.Rollout]{}),
		r.steer(&cobra.Command{
			Use: "resume NAME...", Short: "Let paused rollouts go on", Example: "  hostctl rollout resume web-v2 --wait",
			Long: `Let paused rollouts go on. If failures paused one, they are counted afresh.

A target that failed is not tried again, and while it is down it still counts against
--max-unavailable. Mend it, deprovision it, or raise that limit with 'rollout set'.`,
		}, "resumed", client.Rollouts.Resume, question[api.Rollout]{text: "overwrite the root disks of the targets that these rollouts have left", needsYes: always[api.Rollout]}),
		stopping.steer(&cobra.Command{
			Use: "abort NAME...", Short: "End rollouts; the rebuilds under way go on, and nothing is rolled back", Example: "  hostctl rollout abort web-v2",
		}, "aborted", client.Rollouts.Abort, question[api.Rollout]{}),
		r.remove(&cobra.Command{
			Use: "delete NAME...", Short: "Abort rollouts and forget them; their hosts stay", Example: "  hostctl rollout delete web-v2",
		}, &api.DeleteOptions{}, nil))
}

func rolloutCounts(s api.RolloutStatus) string {
	some := func(n int, state api.TargetState) string { return when(n > 0, fmt.Sprint(n, " ", state)) }
	return join(", ", fmt.Sprintf("%d of %d done", s.Done, s.Targets), some(s.Rebuilding, api.TargetRebuilding),
		some(s.Failed, api.TargetFailed), some(s.Skipped, api.TargetSkipped))
}

func describeRollout(t *table, r api.Rollout) {
	s := r.Status
	t.field("State", string(s.State)+prefixed(" for ", age(s.Since)))
	t.field("Reason", s.Reason)
	t.field("Waiting for", s.Waiting)
	t.field("Targets", rolloutCounts(s))
	describeTerms(t, r.Spec, s.Digest, s.Warnings)
}

// describeTerms shows what a rollout, or the plan of one, writes and under which limits.
func describeTerms(t *table, spec api.RolloutSpec, digest string, warnings []string) {
	t.field("Selector", spec.Selector+when(spec.Claims, ", of claims"))
	t.field("Image", spec.Image, digest)
	t.field("Ready", string(spec.Ready))
	t.field("Hand-over", string(spec.Handover))
	t.field("Limits", join(", ", fmt.Sprintf("%d unavailable", spec.MaxUnavailable),
		when(spec.PerLabel != "", fmt.Sprintf("%d per %s", spec.MaxPerLabel, spec.PerLabel)), fmt.Sprintf("a pause at %d failed", spec.MaxFailures)))
	t.field("Warnings", warnings...)
}

var targetHeadings = []string{"TARGET", "STATE", "FROM", "GROUP", "DETAIL"}

func targetCells(t api.RolloutTarget) []string {
	return []string{t.Name, string(t.State), t.From, t.Group, join("; ", t.Reason, errorText(t.Error), when(t.Error == nil, t.Down))}
}

func (r rollouts) steer(cmd *cobra.Command, did string,
	send func(client.Rollouts, context.Context, string, api.Preconditions) (api.Operation, error), q question[api.Rollout],
) *cobra.Command {
	return r.action(cmd, action[api.Rollout]{
		did: did, question: func() question[api.Rollout] { return q },
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			_, err := send(r.client.Rollouts(t.Scope), ctx, t.Name, t.pre) // its operation is over, and nothing to wait for
			return api.Operation{}, err
		},
	})
}

// waitUntil returns a wait that reads a rollout until over says that it has an answer.
func (r rollouts) waitUntil(over func(*task, api.Rollout) (bool, error)) func(context.Context, *task, func(api.Operation)) error {
	return func(ctx context.Context, t *task, show func(api.Operation)) error {
		for rollout, err := range r.in(t.Scope).Poll(ctx, t.Name) {
			if err != nil {
				return err
			}
			if earlier, ok := t.doc.(api.Rollout); ok && earlier.UID != rollout.UID {
				return errors.New("it was deleted, and another has its name")
			}
			t.doc = rollout
			if done, err := over(t, rollout); done {
				return err
			}
			show(api.Operation{State: api.OperationRunning, Step: rolloutCounts(rollout.Status), Waiting: rollout.Status.Waiting})
		}
		return ctx.Err()
	}
}

// rolloutResult ends a wait once a rollout has stopped running, with an error unless it is done.
func rolloutResult(t *task, r api.Rollout) (bool, error) {
	s := r.Status
	if s.State == api.RolloutRunning || s.State == api.RolloutDone {
		return s.State == api.RolloutDone, nil
	}
	for _, target := range s.Notable {
		if target.Error != nil {
			t.next = append(t.next, "look at "+target.Name+": "+errorText(target.Error))
		}
	}
	if s.State == api.RolloutPaused {
		t.next = append(t.next, "go on with 'hostctl rollout resume "+t.Name+"', or end it with 'hostctl rollout abort "+t.Name+"'")
	}
	return true, fmt.Errorf("%s: %s; %s", s.State, s.Reason, rolloutCounts(s))
}

func (r rollouts) waitCommand() *cobra.Command {
	var w workFlags
	cmd := &cobra.Command{
		Use:     "wait NAME...",
		Short:   "Wait until rollouts are done; exit with 1 if one pauses, fails or is aborted",
		Example: "  hostctl rollout wait web-v2 --wait-timeout 8h",
	}
	w.registerWaiting(cmd)
	return r.selecting(cmd, func(ctx context.Context, s selection) error {
		return r.change(ctx, w, s, question[api.Rollout]{}, job{
			start: func(ctx context.Context, t *task) error {
				rollout, err := r.get(ctx, t.Ref)
				return keep(t, rollout, err)
			},
			wait: r.wait,
			finish: func(_ context.Context, t *task) error {
				t.summary = r.condition(t.doc.(api.Rollout))
				return nil
			},
		})
	})
}

func (r rollouts) targetsCommand() *cobra.Command {
	return r.forOne(prints(&cobra.Command{
		Use: "targets NAME", Short: "List a rollout's hosts or claims, and what has become of each", Example: "  hostctl rollout targets web-v2",
	}, formatCSV), func(ctx context.Context, name string) error {
		targets, err := collect(r.client.Rollouts(r.scope).Targets(ctx, name))
		if err != nil {
			return err
		}
		return printRows(r.app, targets, targetHeadings, targetCells)
	})
}
