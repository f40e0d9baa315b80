package cli

import (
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
		headings: []string{"STATE", "HOST", "POWER", "POOL", "AGE", "DETAIL"},
		cells:    claimCells,
		describe: a.describeClaim,
	}, func(c *client.Client, scope api.Scope) client.Collection[api.Claim, api.NewClaim] {
		return c.Claims(scope).Collection
	})}
	c.operation = func(c api.Claim) string { return c.Status.Operation }
	c.condition = func(c api.Claim) string {
		s := c.Status
		return join(", ", string(s.State), prefixed("host ", s.Host), prefixed("power ", string(s.Power)), prefixed("waiting for ", s.Waiting))
	}
	c.advice = a.claimAdvice

	cmd := c.group("Get hosts from a pool, use them and give them back",
		c.createCommand(), c.deleteCommand(), c.waitCommand(), c.retryCommand(), c.consoleCommand(),
		c.powerCommand("Turn claimed hosts on or off, or reboot them", func(ctx context.Context, t *task, p api.SetPower) (api.Operation, error) {
			return c.client.Claims(t.Scope).Power(ctx, t.Name, p, t.pre)
		}),
		c.rebuildCommand("claimed hosts", func(ctx context.Context, t *task, p api.Provision) (api.Operation, error) {
			return c.client.Claims(t.Scope).Rebuild(ctx, t.Name, p, t.pre)
		}),
		c.explainCommand(func(ctx context.Context, ref api.Ref) (api.Explanation, error) {
			return c.client.Claims(ref.Scope).Explain(ctx, ref.Name)
		}),
		c.inventoryCommand(func(ctx context.Context, ref api.Ref) (api.Inventory, error) {
			return c.client.Claims(ref.Scope).Inventory(ctx, ref.Name)
		}),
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
	case detail == "" && s.Deployment != nil:
		detail = s.Deployment.Image
	}
	return []string{string(s.State), s.Host, string(s.Power), c.Spec.Pool, age(c.CreatedAt), detail}
}

func (a *app) describeClaim(t *table, c api.Claim) {
	s, spec := c.Status, c.Spec
	t.field("State", join(", ", string(s.State), when(spec.Adopt, "handed over as it was")))
	t.field("Step", join(", ", s.Step, progressText(s.Progress)))
	t.field("Waiting for", s.Waiting)
	describeFailure(t, s.Error)
	t.field("Next", a.claimAdvice(c))
	describeDeletion(t, s.Deletion)
	t.field("Pool", spec.Pool)
	t.field("Batch", s.Batch)
	t.field("Asked for", join(", ", prefixed("host ", spec.Host), spec.Selector, when(spec.MinCPUs > 0, fmt.Sprintf("%d CPUs", spec.MinCPUs)),
		when(spec.MinMemoryBytes > 0, byteSize(spec.MinMemoryBytes)+" of memory"), when(spec.MinDiskBytes > 0, "a disk of "+byteSize(spec.MinDiskBytes))))
	t.field("Host", s.Host)
	t.field("Power", string(s.Power))
	describeDeployment(t, s.Deployment)
	describeHardware(t, s.Hardware)
	t.field("Operation", s.Operation)
}

// claimAdvice names only what a tenant can do.
func (a *app) claimAdvice(c api.Claim) string {
	run := func(verb, flags string) string { return a.commandLine("claim", verb, c.Ref, flags) }
	if e := c.Status.Error; e != nil && c.Status.Deletion == nil {
		write := func(flags string) string { return run("rebuild", join(" ", "--image ...", flags)) }
		if advice := writeAdvice(e.Code, run("inventory", ""), write); advice != "" {
			return advice
		}
	}
	return when(c.Status.State == api.ClaimFailed, "try again with "+run("rebuild", "")+", or give the host back with "+run("release", ""))
}

func (c claims) waitCommand() *cobra.Command {
	var s selection
	var w workFlags
	cmd := &cobra.Command{
		Use:     "wait NAME...",
		Short:   "Wait for the current operation of claims",
		Example: "  hostctl claim wait web --wait-timeout 1h",
	}
	w.registerWaiting(cmd)
	s.register(cmd)
	cmd.RunE = c.online(func(ctx context.Context, args []string) error {
		if err := c.choose(&s, args); err != nil {
			return err
		}
		return c.change(ctx, w, s, warning[api.Claim]{}, job{
			start: func(ctx context.Context, t *task) error {
				claim, err := c.get(ctx, t.Ref)
				t.op.ID = claim.Status.Operation
				if s := claim.Status; t.op.ID == "" && s.Error != nil { // its operation is no longer kept
					t.doc, t.next = claim, c.claimAdvice(claim)
					return fmt.Errorf("it is %s: %s", s.State, errorText(&s.Error.Error))
				}
				return keep(t, claim, err)
			},
			finish: func(ctx context.Context, t *task) error {
				return c.finish(when(t.op.ID == "", "nothing to wait for"))(ctx, t)
			},
		})
	})
	return cmd
}

const releaseWarning = "stop the hosts of these claims, wipe their disks and give them back"

func (c claims) deleteCommand() *cobra.Command {
	var o api.DeleteOptions
	var w workFlags
	var s selection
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
	s.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("batch", "selector")
	cmd.RunE = c.online(func(ctx context.Context, args []string) error {
		if err := c.choose(&s, args); err != nil {
			return err
		}
		remove := client.Claims.Delete
		var tasks []*task
		var err error
		if *batch {
			remove = client.Claims.DeleteBatch
			tasks, err = c.batchTasks(ctx, w, s.names)
		} else {
			tasks, err = c.tasks(ctx, s, warning[api.Claim]{text: when(!w.yes, releaseWarning)})
		}
		if err != nil {
			return err
		}
		return c.perform(ctx, w, s, tasks, job{finish: finishWithOperation, start: func(ctx context.Context, t *task) (err error) {
			t.op, err = remove(c.client.Claims(t.Scope), ctx, t.Name, o, t.pre)
			return err
		}})
	})
	return cmd
}

// batchTasks makes a task for each batch, once their claims have been agreed to.
func (c claims) batchTasks(ctx context.Context, w workFlags, names []string) ([]*task, error) {
	var tasks []*task
	for _, name := range names {
		tasks = append(tasks, &task{Ref: c.scope.Ref(name), label: "batch " + name})
	}
	if w.yes {
		return tasks, nil
	}
	members, err := collect(c.each(ctx, c.scope, api.ListOptions{}))
	if err != nil {
		return nil, err
	}
	members = slices.DeleteFunc(members, func(claim api.Claim) bool { return !slices.Contains(names, claim.Status.Batch) })
	if len(members) == 0 {
		return nil, fmt.Errorf("there is no batch of claims %q in %s/%s", names[0], c.scope.Tenant, c.scope.Namespace)
	}
	return tasks, c.confirm(ctx, releaseWarning, members)
}
