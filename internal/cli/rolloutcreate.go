package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// limitFlags are the flags that rollout create and rollout set share.
func limitFlags(cmd *cobra.Command, spec *api.RolloutSpec) {
	limit := func(to *int, least int) func(string) error {
		return func(text string) (err error) {
			if *to, err = strconv.Atoi(text); err != nil || *to < least || *to > api.MaxRolloutLimit {
				return fmt.Errorf("want a number from %d to %d", least, api.MaxRolloutLimit)
			}
			return nil
		}
	}
	f := cmd.Flags()
	f.Func("max-unavailable", "have at most `N` targets out of service at once, for whatever reason; a new rollout has 1", limit(&spec.MaxUnavailable, 1))
	f.Func("max-failures", "pause once `N` targets have failed; a new rollout has 1, and 0 means the same", limit(&spec.MaxFailures, 0))
	f.Func("max-unavailable-per", "also have at most N out of service for each value of a label, with `LABEL=N` such as rack=1", func(text string) error {
		label, n, ok := strings.Cut(text, "=")
		if spec.PerLabel = label; !ok || label == "" {
			return errors.New("want LABEL=N, such as rack=1")
		}
		return limit(&spec.MaxPerLabel, 1)(n)
	})
}

func (r rollouts) createCommand() *cobra.Command {
	var request api.NewRollout
	var w workFlags
	var m metaFlags
	cmd := &cobra.Command{
		Use:     "create NAME -l SELECTOR --image URL|NAME",
		Aliases: []string{"add"},
		Short:   "Rebuild the hosts or claims that a selector matches now, a few at a time",
		Long: `Rebuild the hosts or claims that a selector matches now, a few at a time.

Each keeps its first-boot data, and the next starts only when there is room under
--max-unavailable. Until one has come up, no more are started than --max-failures.
Without a terminal this needs --yes.`,
		Example: `  hostctl rollout create web-v2 -l role=web --image debian-next --ready phone-home --dry-run
  hostctl rollout create web-v2 -l role=web --image debian-next --max-unavailable 4 --max-unavailable-per rack=1 --wait`,
	}
	spec, f := &request.Spec, cmd.Flags()
	f.FuncP("selector", "l", "choose the targets by labels, with a `SELECTOR` such as rack=r1,role!=db", selectorFlag(&spec.Selector))
	f.BoolVar(&spec.Claims, "claims", false, "the targets are claims, and not hosts")
	f.StringVar(&spec.Image, "image", "", "the raw or qcow2 image: an http(s) `URL`, or the name of a stored image")
	f.StringVar(&spec.Checksum, "checksum", "", "with an image URL: its `DIGEST`, or the URL of a checksum file")
	f.BoolVar(&spec.AllowUnbootable, "allow-unbootable", false, "accept an image that firmware would not boot")
	f.BoolVar(&spec.Rewrite, "rewrite", false, "also rebuild the targets that have the image already")
	dryRun := f.Bool("dry-run", false, "show the targets, and start nothing")
	startupFlags(cmd, &spec.Startup, "the default is the stored image's, then each target's, or")
	limitFlags(cmd, spec)
	w.register(cmd)
	m.register(cmd, false)
	r.created = func(_ context.Context, _ *task, made api.Rollout) error {
		for _, warning := range made.Status.Warnings {
			if w.yes { // or else the question had it
				r.note("warning: %s", warning)
			}
		}
		return nil
	}
	return r.forOne(cmd, func(ctx context.Context, name string) (err error) {
		if spec.Selector == "" || spec.Image == "" {
			return usageErrorf("'%s' needs -l SELECTOR and --image", cmd.CommandPath())
		}
		if request.NewMeta = m.newMeta(name); *dryRun || !w.yes {
			plan, err := r.client.Rollouts(r.scope).Plan(ctx, request)
			if err != nil {
				return err
			}
			if *dryRun {
				return r.print(plan, func(t *table) { drawPlan(t, plan) })
			}
			if request.Consents, err = r.agree(ctx, plan); err != nil {
				return err
			}
		}
		return r.create(ctx, w, name, request)
	})
}

func drawPlan(t *table, plan api.RolloutPlan) {
	drawRows(t, plan.Targets, targetHeadings, targetCells)
	t.row()
	describeTerms(t, plan.Spec, plan.Digest, plan.Warnings)
}

// agree asks about a plan, and returns the consents that hold the rollout to what was shown.
func (r rollouts) agree(ctx context.Context, plan api.RolloutPlan) ([]string, error) {
	consents := []string{}
	for _, target := range plan.Targets {
		if target.State == api.TargetPending {
			consents = append(consents, target.Consent)
		}
	}
	r.note("This will stop each pending target (%d of %d), overwrite its root disk and boot the image:", len(consents), len(plan.Targets))
	_, _ = r.stderr.Write(render(func(t *table) { drawPlan(t, plan) }))
	return consents, r.ask(ctx)
}

func (r rollouts) setCommand() *cobra.Command {
	var spec api.RolloutSpec
	cmd := &cobra.Command{Use: "set NAME...", Short: "Change the limits of rollouts; a paused one stays paused", Example: "  hostctl rollout set web-v2 --max-unavailable 4"}
	limitFlags(cmd, &spec)
	return r.set(cmd, func(_ context.Context, patch *client.Patch) error {
		e := specEdit{cmd, patch.Spec}
		e.set("max-unavailable", spec.MaxUnavailable, "maxUnavailable")
		e.set("max-failures", spec.MaxFailures, "maxFailures")
		e.set("max-unavailable-per", spec.PerLabel, "perLabel")
		e.set("max-unavailable-per", spec.MaxPerLabel, "maxPerLabel")
		return nil
	}, nil)
}

// imageChange says what a rebuild replaces with what, or else which image a rollout is to bring.
func imageChange(running, d *api.Deployment, next *api.Upcoming) string {
	switch {
	case running != nil && d != nil:
		return running.Image + " -> " + d.Image
	case next != nil:
		return "next " + next.Image
	}
	return ""
}

func describeImageChange(t *table, running *api.Deployment, next *api.Upcoming) {
	if running != nil {
		t.field("Replaces", running.Image)
	}
	if next != nil {
		t.field("Next image", next.Image+", in rollout "+next.Name)
	}
}
