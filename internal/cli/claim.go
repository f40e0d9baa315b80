package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

type claims struct {
	resource[api.Claim, api.NewClaim]
}

func (a *app) claimCommand() *cobra.Command {
	c := claims{newResource(noun[api.Claim]{
		app: a, name: "claim", sample: "web",
		meta:     func(c api.Claim) api.Meta { return c.Meta },
		headings: []string{"STATE", "HOST", "POWER", "POOL", "AGE", "OS", "IP", "DETAIL"},
		cells:    claimCells,
		describe: describeClaim,
	}, func(c *client.Client, scope api.Scope) client.Collection[api.Claim, api.NewClaim] {
		return c.Claims(scope).Collection
	})}
	c.operation = func(c api.Claim) string { return c.Status.Operation }
	c.condition = func(c api.Claim) string {
		s := c.Status
		return join(", ", string(s.State), prefixed("host ", s.Host), prefixed("power ", string(s.Power)), osText(s.OS), rescueText(s.Rescue), prefixed("waiting for ", s.Waiting))
	}
	c.machines = func(scope api.Scope) machineClient { return a.client.Claims(scope) }

	cmd := c.group("Get hosts from a pool, use them and give them back",
		c.createCommand(), c.deleteCommand(), c.waitCommand(), c.retryCommand(), c.consoleCommand(),
		c.powerCommand("Turn claimed hosts on or off, or reboot them"), c.rebuildCommand("claimed hosts"), c.explainCommand(), c.inventoryCommand(),
		c.rescueCommand("claimed hosts"), c.unrescueCommand(),
		history(c.noun, &cobra.Command{
			Use:     "events NAME...",
			Short:   "Show what has happened to a claim's host since it was bound",
			Example: "  hostctl claim events web -f",
		}, (*client.Client).Claims, client.Claims.Events, eventEntries))
	cmd.Example = `  hostctl claim create web --pool general --image debian --ssh-key ~/.ssh/id_ed25519.pub --wait
  hostctl claim list
  hostctl claim release web --wait`
	return cmd
}

func claimCells(c api.Claim) []string {
	s := c.Status
	detail := join(", ", s.Step, progressText(s.Progress), prefixed("waiting for ", s.Waiting))
	switch {
	case s.Error != nil:
		detail = shorten(fmt.Sprintf("%s: %s", s.Error.Code, s.Error.Message), 60)
	case detail == "" && s.Rescue != nil:
		detail = rescueText(s.Rescue)
	case detail == "" && s.Deployment != nil:
		detail = s.Deployment.Image
	}
	detail = join(", ", detail, imageChange(s.Running, s.Deployment, s.Rollout))
	os, ip := osCells(s.OS)
	return []string{string(s.State), s.Host, string(s.Power), c.Spec.Pool, age(c.CreatedAt), os, ip, detail}
}

func describeClaim(t *table, c api.Claim) {
	s, spec := c.Status, c.Spec
	t.field("State", join(", ", string(s.State), when(spec.Adopt, "handed over as it was")))
	t.field("Step", join(", ", s.Step, progressText(s.Progress)))
	t.field("Waiting for", s.Waiting)
	describeFailure(t, s.Error)
	describeDeletion(t, s.Deletion)
	describeRescue(t, s.Rescue)
	t.field("Pool", spec.Pool)
	t.field("Batch", s.Batch)
	t.field("Asked for", join(", ", prefixed("host ", spec.Host), spec.Selector, when(spec.MinCPUs > 0, fmt.Sprintf("%d CPUs", spec.MinCPUs)),
		when(spec.MinMemoryBytes > 0, byteSize(spec.MinMemoryBytes)+" of memory"), when(spec.MinDiskBytes > 0, "a disk of "+byteSize(spec.MinDiskBytes)), gpusText(spec.MinGPUs)))
	t.field("Host", s.Host)
	t.field("Power", string(s.Power))
	describeImageChange(t, s.Running, s.Rollout)
	describeDeployment(t, s.Deployment)
	describeOS(t, s.OS)
	describeHardware(t, s.Hardware)
	t.field("Operation", s.Operation)
}

func (c claims) waitCommand() *cobra.Command {
	var w workFlags
	var want api.OSState
	cmd := &cobra.Command{
		Use:     "wait NAME...",
		Short:   "Wait for the current operation of claims, or for their OS",
		Example: "  hostctl claim wait web --wait-timeout 1h\n  hostctl claim wait web --for up",
	}
	w.registerWaiting(cmd)
	cmd.Flags().Var(oneOf(&want, api.OSUp), "for", "wait until the OS is up")
	return c.selecting(cmd, func(ctx context.Context, s selection) error {
		if want != "" {
			return c.change(ctx, w, s, question[api.Claim]{}, c.untilUp(claimBoot))
		}
		return c.change(ctx, w, s, question[api.Claim]{}, job{
			start: func(ctx context.Context, t *task) error {
				claim, err := c.get(ctx, t.Ref)
				t.op.ID = claim.Status.Operation
				if s := claim.Status; t.op.ID == "" && s.Error != nil { // its operation is no longer kept
					t.doc, t.next = claim, c.advice(ctx, t.Ref)
					return fmt.Errorf("it is %s: %s", s.State, errorText(&s.Error.Error))
				}
				return keep(t, claim, err)
			},
			finish: func(ctx context.Context, t *task) error {
				return c.finish(when(t.op.ID == "", "nothing to wait for"))(ctx, t)
			},
		})
	})
}

func (c claims) deleteCommand() *cobra.Command {
	var o api.DeleteOptions
	var w workFlags
	cmd := &cobra.Command{
		Use:     "delete NAME...",
		Aliases: []string{"release", "rm"},
		Short:   "Release claims: wipe their hosts and give them back",
		Long: `Release claims: wipe their hosts and give them back.

A claim is gone by its deadline. If its host is not wiped by then, --wait exits
with 3, and the host is kept from other tenants until it is. --force does not
spare the disks.`,
		Example: "  hostctl claim delete web --wait\n  hostctl claim release --batch workers --deadline 1h --yes",
	}
	deadlineFlags(cmd, &o)
	cmd.Flags().Lookup("force").Usage = "remove the claim now; its host is still wiped"
	batch := cmd.Flags().Bool("batch", false, "the names are those given to 'claim create --count'; release all their claims")
	w.register(cmd)
	c.selecting(cmd, func(ctx context.Context, s selection) error {
		makeTasks, remove := c.tasks, client.Claims.Delete
		if *batch {
			makeTasks, remove = c.batchTasks, client.Claims.DeleteBatch
		}
		q := question[api.Claim]{verb: api.VerbDelete, options: api.ActionOptions{Delete: o}, needsYes: always[api.Claim]}
		tasks, err := makeTasks(ctx, s, q.given(w))
		if err != nil {
			return err
		}
		return c.perform(ctx, w, s, tasks, job{finish: finishWithOperation, start: func(ctx context.Context, t *task) (err error) {
			t.op, err = remove(c.client.Claims(t.Scope), ctx, t.Name, o, t.pre)
			return err
		}})
	}).MarkFlagsMutuallyExclusive("batch", "selector")
	return cmd
}

// batchTasks makes a task for each batch, once the release of all their claims has been agreed to.
func (c claims) batchTasks(ctx context.Context, s selection, q question[api.Claim]) ([]*task, error) {
	tasks := mapped(s.names, func(name string) *task { return &task{Ref: c.scope.Ref(name), label: "batch " + name} })
	if q.needsYes == nil { // --yes was given
		return tasks, nil
	}
	members, err := collect(filter(c.each(ctx, c.scope, api.ListOptions{}), func(claim api.Claim) bool { return slices.Contains(s.names, claim.Status.Batch) }))
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("there is no batch of claims %q in %s/%s", s.names[0], c.scope.Tenant, c.scope.Namespace)
	}
	agreed, err := c.confirm(ctx, q, members)
	for i, member := range agreed { // a batch is released whole or not at all
		batch := tasks[slices.Index(s.names, members[i].Status.Batch)]
		batch.err = cmp.Or(batch.err, member.err)
	}
	return tasks, err
}

func (c claims) retryCommand() *cobra.Command {
	return c.action(&cobra.Command{
		Use:     "retry NAME...",
		Short:   "Let claims that a restore has held wait for hosts again",
		Example: "  hostctl claim retry web --wait",
	}, action[api.Claim]{send: func(ctx context.Context, t *task) (api.Operation, error) {
		return c.client.Claims(t.Scope).Retry(ctx, t.Name, t.pre)
	}})
}
