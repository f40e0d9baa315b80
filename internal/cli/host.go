package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

type hosts struct {
	resource[api.Host, api.NewHost]
}

func (a *app) hostCommand() *cobra.Command {
	h := hosts{newResource(noun[api.Host]{
		app: a, name: "host", sample: "web1",
		meta:     func(h api.Host) api.Meta { return h.Meta },
		headings: []string{"STATE", "POWER", "DISKS", "BMC", "SINCE", "DETAIL"},
		cells:    hostCells,
		describe: describeHost,
	}, func(c *client.Client, scope api.Scope) client.Collection[api.Host, api.NewHost] {
		return c.Hosts(scope).Collection
	})}
	h.operation = func(h api.Host) string { return h.Status.Operation }
	h.condition = func(h api.Host) string { return fmt.Sprintf("%s, power %s", h.Status.State, h.Status.Power) }
	h.advice = hostAdvice

	cmd := h.group("Enrol, provision and delete machines",
		h.addCommand(), h.setCommand(), h.provisionCommand(), h.rebuildCommand(), h.cleanCommand(),
		h.powerCommand(), h.deleteCommand(), h.waitCommand(), h.eventsCommand(), h.logsCommand(), h.inventoryCommand(),
		h.plainCommand(api.VerbDeprovision, client.Hosts.Deprovision,
			"Wipe hosts and make them available again, or withdraw a provision",
			func() string { return "stop these hosts, and wipe their disks unless cleaning is off" }),
		h.plainCommand(api.VerbInspect, client.Hosts.Inspect, "Take the inventory of hosts again", nil),
		h.retryCommand(),
		h.plainCommand(api.VerbAbort, client.Hosts.Abort, "Stop the running operation of hosts, without a wipe", nil))
	cmd.Example = `  hostctl host add web1 --bmc redfish-virtualmedia://10.0.0.11 --credential lab --wait
  hostctl host provision web1 --image debian --wait
  hostctl host get web1
  hostctl host delete web1 --wait`
	return cmd
}

// plainCommand makes a verb that has no flags of its own.
func (h hosts) plainCommand(verb api.Verb,
	send func(client.Hosts, context.Context, string, api.Preconditions) (api.Operation, error),
	short string, warning func() string,
) *cobra.Command {
	return h.action(&cobra.Command{
		Use:     string(verb) + " NAME...",
		Short:   short,
		Example: fmt.Sprintf("  hostctl host %[1]s web1 --wait\n  hostctl host %[1]s -l rack=r1", verb),
	}, action[api.Host]{warning: warning, send: func(ctx context.Context, t *task) (api.Operation, error) {
		return send(h.client.Hosts(t.Scope), ctx, t.Name, t.pre)
	}})
}

func (h hosts) retryCommand() *cobra.Command {
	return h.action(&cobra.Command{
		Use:     "retry NAME...",
		Short:   "Resume hosts that have stopped on an error",
		Example: "  hostctl host retry web1 --wait\n  hostctl host retry -l rack=r1",
	}, action[api.Host]{
		warning: func() string { return "go on writing or wiping the disks of these hosts" },
		warnIf: func(host api.Host) bool {
			return slices.Contains([]api.State{
				api.StateProvisioning, api.StateDeprovisioning, api.StateCleaning, api.StateQuarantined, api.StateDeleting,
			}, host.Status.State)
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).Retry(ctx, t.Name, t.pre)
		},
	})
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
		"count the wipe as whole although a disk of the inventory is gone")
	return h.action(cmd, action[api.Host]{
		warning: func() string { return fmt.Sprintf("wipe every disk of these hosts (%s)", clean.Mode) },
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).Clean(ctx, t.Name, clean, t.pre)
		},
	})
}

func (h hosts) powerCommand() *cobra.Command {
	var power api.SetPower
	cmd := &cobra.Command{
		Use:     "power NAME... on|off|reboot",
		Short:   "Turn hosts on or off, or reboot them",
		Example: "  hostctl host power web1 reboot --wait\n  hostctl host power -l rack=r1 off --hard",
	}
	cmd.Flags().BoolVar(&power.Hard, "hard", false, "do not ask the OS to shut down first")
	return h.action(cmd, action[api.Host]{
		prepare: func(_ context.Context, args []string) ([]string, error) {
			last := len(args) - 1
			if last < 0 || oneOf(&power.Action, api.TurnOn, api.TurnOff, api.Reboot).Set(args[last]) != nil {
				return nil, usageErrorf("the last argument must be on, off or reboot")
			}
			return args[:last], nil
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).Power(ctx, t.Name, power, t.pre)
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
keeps its power and disks unless --wipe is given.`,
		Example: "  hostctl host delete web1 --wait\n  hostctl host delete -l rack=r1 --deadline 10m --yes",
	}
	deleteFlags(cmd, &o)
	return h.remove(cmd, &o, func() string {
		switch {
		case o.Force:
			return "delete these hosts now, and skip all cleanup"
		case o.KeepRunning:
			return "delete these hosts, and leave their power and disks alone"
		case o.Wipe:
			return "wipe the disks of these hosts, power them off and delete them"
		default:
			return "delete these hosts; unless adopted they are powered off, and wiped if cleaning is on"
		}
	})
}
