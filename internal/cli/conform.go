package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// hostPlan is one host's part of a dry run. It has an item or an error.
type hostPlan struct {
	api.Ref
	Item  *api.ConformPlan `json:"item,omitempty"`
	Error *api.Error       `json:"error,omitempty"`
}

func (h hosts) conformCommand() *cobra.Command {
	var request api.Conform
	var w workFlags
	cmd := &cobra.Command{
		Use:   "conform NAME...",
		Short: "Make machines as their profiles declare",
		Long: `Make machines as their profiles declare: firmware, BIOS, Secure Boot and RAID.

It shows each host's plan, asks, makes the changes and reads them back. A change
of RAID volumes destroys data. A provisioned host takes only what loses none.`,
		Example: "  hostctl host conform web1 --dry-run\n  hostctl host conform web1 --allow-reboot --wait\n  hostctl host conform -l rack=r1 --yes",
	}
	w.register(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the plan and change nothing; the exit code is 1 if it would be refused")
	cmd.Flags().BoolVar(&request.AllowReboot, "allow-reboot", false, "restart a provisioned host if the changes need that")
	cmd.Flags().BoolVar(&request.FirmwareFirst, "firmware-first", false, "check the BIOS settings only after the BIOS's update, which can bring new names")
	return h.selecting(cmd, func(ctx context.Context, s selection) error {
		items, err := h.fetch(ctx, s)
		if err != nil {
			return err
		}
		tasks, plans := h.pinnedTasks(items), map[*task]*api.ConformPlan{}
		for _, t := range tasks {
			plans[t] = new(api.ConformPlan)
		}
		inParallel(tasks, func(t *task) { *plans[t], t.err = h.client.Hosts(t.Scope).ConformPlan(ctx, t.Name, request) })
		if *dryRun {
			return h.printPlans(s, tasks, plans)
		}
		if err := h.confirmPlans(ctx, s, w, tasks, plans); err != nil {
			return err
		}
		return h.perform(ctx, w, s, tasks, job{finish: h.finishConform, start: func(ctx context.Context, t *task) (err error) {
			agreed := request
			agreed.Plan, agreed.AllowDataLoss = plans[t].ID, plans[t].LosesData
			t.op, err = h.client.Hosts(t.Scope).Conform(ctx, t.Name, agreed, t.pre)
			return err
		}})
	})
}

// confirmPlans shows the plans, and asks as for a wipe. A host whose plan is refused fails here, unless the request may be a repeat.
func (h hosts) confirmPlans(ctx context.Context, s selection, w workFlags, tasks []*task, plans map[*task]*api.ConformPlan) error {
	changes := false
	for _, t := range tasks {
		switch plan := plans[t]; {
		case t.err != nil:
		case plan.Refusal == nil:
			changes = changes || len(plan.Changes) > 0
			_, _ = h.stderr.Write(render(func(out *table) { drawConformPlan(out, t.label, plan) }))
		case w.key == "":
			t.err = plan.Refusal
		default:
			plan.LosesData = false // nobody has seen it, so it gets no consent
		}
	}
	if w.yes || (h.canAsk && !changes) || (!h.canAsk && s.selector == "") {
		return nil
	}
	return h.ask(ctx)
}

func (h hosts) printPlans(s selection, tasks []*task, plans map[*task]*api.ConformPlan) error {
	if !s.several && tasks[0].err != nil {
		return tasks[0].err
	}
	var doc any = plans[tasks[0]]
	if s.several {
		doc = listOf(mapped(tasks, func(t *task) hostPlan {
			if t.err != nil {
				return hostPlan{Ref: t.Ref, Error: api.AsError(t.err)}
			}
			return hostPlan{Ref: t.Ref, Item: plans[t]}
		}))
	}
	err := h.print(doc, func(out *table) {
		for _, t := range tasks {
			if t.err == nil {
				drawConformPlan(out, t.label, plans[t])
			}
		}
	})
	for _, t := range tasks {
		if failure := cmp.Or(api.AsError(t.err), plans[t].Refusal); failure != nil {
			h.note("hostctl: %s: %s", t.label, strings.TrimPrefix(failure.Message, t.label+": "))
			err = cmp.Or[error](err, exitStatus(exitFailed))
		}
	}
	return err
}

func drawConformPlan(out *table, label string, plan *api.ConformPlan) {
	what := fmt.Sprintf("changes: %d, reboots: %d", len(plan.Changes), plan.Reboots)
	if len(plan.Changes) == 0 {
		what = "nothing to change"
		if plan.Refusal != nil {
			what = "refused"
		}
	}
	out.row(fmt.Sprintf("%s, profile %s: %s", label, plan.Profile, what))
	if len(plan.Changes) > 0 {
		out.row("  ROUND", "AREA", "NAME", "FROM", "TO")
	}
	for _, change := range plan.Changes {
		out.row(fmt.Sprint("  ", change.Round), string(change.Area), change.Name, change.From, change.To)
	}
	if plan.LosesData && len(plan.Loses) == 0 {
		out.row("  Loses data: on any volume that is not as declared, and the drives of new ones; they can be read only once the machine is on")
	}
	for _, loss := range plan.Loses {
		out.row("  Loses data: " + lossText(loss))
	}
	for _, item := range plan.Left {
		out.row(fmt.Sprintf("  Left: %s %s is %s and not %s: %s", item.Area, item.Name, item.Found, item.Wanted, item.Problem))
	}
}

func lossText(loss api.DataLoss) string {
	if v := loss.Volume; v != nil {
		return join(", ", "volume "+cmp.Or(v.Name, v.ID), "RAID "+string(v.Level), byteSize(v.SizeBytes), "drives "+strings.Join(v.Drives, " "), "on "+loss.Controller)
	}
	d := cmp.Or(loss.Drive, &api.Drive{})
	return join(", ", "drive "+d.ID, d.Model, prefixed("serial ", d.Serial), byteSize(d.SizeBytes), "on "+loss.Controller)
}

// finishConform adds how the machine compared when the conform last read it.
func (h hosts) finishConform(ctx context.Context, t *task) error {
	err := h.finish("")(ctx, t)
	if host, ok := t.doc.(api.Host); ok && t.op.State == api.OperationSucceeded && host.Status.Conformance != nil {
		t.summary = join("; ", t.summary, string(host.Status.Conformance.State))
	}
	return err
}

func (h hosts) forgetChangesCommand() *cobra.Command {
	cmd := h.plainCommand(api.VerbForgetChanges, client.Hosts.ForgetChanges, "Stop waiting for a BMC after a conform that was cut short", always)
	cmd.Long = `Stop waiting for a BMC after a conform that was cut short.

hostd then boots and stops the machine again. If a firmware update is still
running, that can ruin the machine, and a boot makes any change that is staged.`
	return cmd
}
