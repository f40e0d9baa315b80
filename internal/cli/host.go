package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

type hosts struct {
	resource[api.Host, api.NewHost]
}

func (a *app) hosts() hosts {
	h := hosts{newResource(noun[api.Host]{
		app: a, name: "host", sample: "web1",
		meta:     func(h api.Host) api.Meta { return h.Meta },
		headings: []string{"STATE", "POWER", "DISKS", "BMC", "SINCE", "OS", "IP", "DETAIL"},
		cells:    a.hostCells,
		describe: describeHost,

		wideHeadings: []string{"MAC", "SERIAL", "MODEL", "ADDRESSES"},
		wideCells:    wideHostCells,
	}, func(c *client.Client, scope api.Scope) client.Collection[api.Host, api.NewHost] {
		return c.Hosts(scope).Collection
	})}
	h.operation = func(h api.Host) string { return h.Status.Operation }
	h.condition = func(h api.Host) string {
		return join(", ", string(h.Status.State), when(h.Spec.Held, "held"), "power "+string(h.Status.Power), osText(h.Status.OS), rescueText(h.Status.Rescue)) + prefixed("; warning: ", h.Status.Warning)
	}
	h.machines = func(scope api.Scope) machineClient { return a.client.Hosts(scope) }
	return h
}

func (a *app) bmcCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "bmc", Short: "Look at a BMC, or restart one"},
		a.probeCommand(), a.hosts().resetCommand())
}

func (a *app) hostCommand() *cobra.Command {
	h := a.hosts()
	cmd := h.group("Enrol, provision and delete machines",
		h.addCommand(), h.setCommand(), h.provisionCommand(), h.cleanCommand(),
		h.moveCommand(), h.deleteCommand(), h.waitCommand(), h.eventsCommand(), h.logsCommand(),
		h.findCommand(), h.explainCommand(), h.withSummary(h.inventoryCommand()), h.rebuildCommand("provisioned hosts"),
		h.powerCommand("Turn hosts on or off, or reboot them"),
		h.rescueCommand("provisioned hosts"), h.unrescueCommand(), h.bootOnceCommand(),
		h.driftCommand(), h.biosCommand(), h.firmwareCommand(), h.conformCommand(), h.forgetChangesCommand(),
		h.burnInCommand(), h.burnInReportCommand(), h.selCommand(), h.locateCommand(),
		h.consoleCommand(), h.changePasswordCommand(), h.replaceHardwareCommand(),
		h.plainCommand(api.VerbRegister, client.Hosts.Register, "Log in to the BMCs of held hosts, and change nothing on the machines", nil),
		h.plainCommand(api.VerbAdopt, client.Hosts.Adopt, "Make available hosts provisioned, with whatever is on their disks", nil),
		h.plainCommand(api.VerbDeprovision, client.Hosts.Deprovision, "Wipe hosts and make them available again, or withdraw a provision", always),
		h.plainCommand(api.VerbInspect, client.Hosts.Inspect, "Take the inventory of hosts again; of those in service, only the BMC's part", nil),
		h.plainCommand(api.VerbRetry, client.Hosts.Retry, "Resume hosts that have stopped on an error, or let unhealthy ones back into pools", retryNeedsYes),
		h.plainCommand(api.VerbAbort, client.Hosts.Abort, "Stop the running operation of hosts, without a wipe", nil))
	cmd.Example = `  hostctl host add web1 --bmc redfish-virtualmedia://10.0.0.11 --credential lab --wait
  hostctl host provision web1 --image debian --wait
  hostctl host get web1
  hostctl host delete web1 --wait`
	return cmd
}

// plainCommand makes a verb that has no flags of its own. It asks first if the
// daemon says that data is at risk, so needsYes is nil for a new verb.
func (h hosts) plainCommand(verb api.Verb,
	send func(client.Hosts, context.Context, string, api.Preconditions) (api.Operation, error),
	short string, needsYes func(api.Host) bool,
) *cobra.Command {
	return h.action(&cobra.Command{
		Use:     string(verb) + " NAME...",
		Short:   short,
		Example: fmt.Sprintf("  hostctl host %[1]s web1 --wait\n  hostctl host %[1]s -l rack=r1", verb),
	}, action[api.Host]{
		question: func() question[api.Host] { return question[api.Host]{verb: verb, needsYes: needsYes} },
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return send(h.client.Hosts(t.Scope), ctx, t.Name, t.pre)
		},
	})
}

// retryNeedsYes is the documented rule for scripts. Whether a retry wipes is for the daemon to say.
func retryNeedsYes(host api.Host) bool {
	return slices.Contains([]api.State{
		api.StateProvisioning, api.StateDeprovisioning, api.StateCleaning, api.StateQuarantined, api.StateDeleting,
	}, host.Status.State)
}

func (h hosts) cleanCommand() *cobra.Command {
	clean := api.Clean{Mode: api.CleanFull}
	cmd := &cobra.Command{
		Use:     "clean NAME...",
		Short:   "Wipe every disk of hosts that are available or quarantined",
		Example: "  hostctl host clean web1 --wait\n  hostctl host clean -l rack=r1 --mode metadata --yes",
	}
	cmd.Flags().Var(oneOf(&clean.Mode, api.CleanMetadata, api.CleanFull), "mode", "erase partition tables and signatures, or every byte")
	cmd.Flags().BoolVar(&clean.AcceptMissingDisks, "accept-missing-disks", false,
		"count the wipe as whole although a disk of the inventory is gone, or some storage or RAID drive is out of reach")
	cmd.Flags().BoolVar(&clean.WipeShared, "wipe-shared", false, "also wipe the machine's disks that hold a cluster filesystem")
	return h.action(cmd, action[api.Host]{
		question: func() question[api.Host] {
			return question[api.Host]{verb: api.VerbClean, options: api.ActionOptions{Mode: clean.Mode}, needsYes: always[api.Host]}
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).Clean(ctx, t.Name, clean, t.pre)
		},
	})
}

func (h hosts) moveCommand() *cobra.Command {
	var to api.Move
	cmd := &cobra.Command{
		Use:   "move NAME... --to [TENANT/]NAMESPACE",
		Short: "Put hosts in another namespace",
		Long: `Put hosts in another namespace. Their power and disks are left alone.

A host that is claimed or busy is refused, and so is one that would take a
tenant's data to another.`,
		Example: "  hostctl host move web1 --to staging\n  hostctl host move -l rack=r1 --to acme/default",
	}
	cmd.Flags().Func("to", "the new place, as `[TENANT/]NAMESPACE`", func(text string) error {
		tenant, namespace, both := strings.Cut(text, "/")
		if to = (api.Move{Namespace: text}); both {
			to = api.Move{Tenant: tenant, Namespace: namespace}
		}
		return cmp.Or(api.ValidateName(tenant), api.ValidateName(to.Namespace))
	})
	return h.action(cmd, action[api.Host]{
		prepare: func(_ context.Context, args []string) ([]string, error) {
			if to.Namespace == "" {
				return nil, usageErrorf("'%s' needs --to", cmd.CommandPath())
			}
			return args, nil
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			op, err := h.client.Hosts(t.Scope).Move(ctx, t.Name, to, t.pre)
			if err == nil {
				t.Ref = op.Target
			}
			return op, err
		},
	})
}

func (h hosts) deleteCommand() *cobra.Command {
	var o api.DeleteOptions
	cmd := &cobra.Command{
		Use:   "delete NAME...",
		Short: "Wipe hosts, power them off and forget them",
		Long: `Wipe hosts, power them off and forget them.

A delete ends by its deadline. Cleanup that could not be done by then is skipped
and recorded in the host's tombstone, and --wait exits with 3. An adopted host
keeps its power and disks unless --wipe is given or a claim is evicted from it.
So does a held host that needs no wipe and runs nothing of hostd's.`,
		Example: "  hostctl host delete web1 --wait\n  hostctl host delete -l rack=r1 --deadline 10m --yes",
	}
	deleteFlags(cmd, &o)
	return h.remove(cmd, &o, func() question[api.Host] {
		return question[api.Host]{verb: api.VerbDelete, options: api.ActionOptions{Delete: o}, needsYes: always[api.Host]}
	})
}

func (r resource[T, N]) powerCommand(short string) *cobra.Command {
	var power api.SetPower
	cmd := &cobra.Command{
		Use:     "power NAME... on|off|reboot",
		Short:   short,
		Example: fmt.Sprintf("  hostctl %[1]s power %[2]s reboot --wait\n  hostctl %[1]s power -l role=web off --hard", r.name, r.sample),
	}
	cmd.Flags().BoolVar(&power.Hard, "hard", false, "do not ask the OS to shut down first")
	return r.action(cmd, action[T]{
		prepare: func(_ context.Context, args []string) ([]string, error) {
			last := len(args) - 1
			if last < 0 || oneOf(&power.Action, api.TurnOn, api.TurnOff, api.Reboot).Set(args[last]) != nil {
				return nil, usageErrorf("the last argument must be on, off or reboot")
			}
			return args[:last], nil
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return r.machines(t.Scope).Power(ctx, t.Name, power, t.pre)
		},
	})
}
