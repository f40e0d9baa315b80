package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// record makes cmd show something of one host.
func (h hosts) record(cmd *cobra.Command, show func(ctx context.Context, in client.Hosts, name string) error) *cobra.Command {
	cmd.Args = exactly(1, "one name")
	cmd.RunE = h.online(func(ctx context.Context, args []string) error {
		if err := h.choose(&selection{}, args); err != nil {
			return err
		}
		return show(ctx, h.client.Hosts(h.scope), args[0])
	})
	return cmd
}

// history makes cmd list, or follow, the entries that read yields.
func history[T any](h hosts, cmd *cobra.Command,
	read func(client.Hosts, context.Context, string, client.HistoryOptions) iter.Seq2[T, error], text func(T) string,
) *cobra.Command {
	var o client.HistoryOptions
	cmd.Flags().BoolVarP(&o.Follow, "follow", "f", false, "go on printing what is new; with -o json, one object a line")
	return h.record(cmd, func(ctx context.Context, in client.Hosts, name string) error {
		if !o.Follow {
			entries, err := collect(read(in, ctx, name, o))
			if err != nil {
				return err
			}
			return h.print(listOf(entries), func(t *table) {
				for _, entry := range entries {
					t.row(text(entry))
				}
			})
		}
		// Following rides out a restart, but a daemon that is not there is an error at once.
		if _, err := in.Get(ctx, name); err != nil {
			return err
		}
		for entry, err := range read(in, ctx, name, o) {
			switch {
			case api.HasCode(err, api.CodeCancelled): // an interrupt is how following ends
			case api.HasCode(err, api.CodeNotFound):
				h.note("host %s was deleted", name)
			case err != nil:
				return err
			default:
				if err := h.printNext(entry, func(t *table) { t.row(text(entry)) }); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (h hosts) eventsCommand() *cobra.Command {
	return history(h, &cobra.Command{
		Use:     "events NAME",
		Short:   "Show what has happened to a host",
		Example: "  hostctl host events web1",
	}, client.Hosts.Events, func(e api.Event) string {
		text := e.Message
		if e.Error != nil && strings.Contains(text, e.Error.Message) {
			text += " (" + string(e.Error.Code) + ")"
		} else {
			text = join(": ", text, errorText(e.Error))
		}
		return fmt.Sprintf("%s  %-14s  %-7s  %s", clock(e.At), e.State, e.Type,
			join(": ", when(!strings.Contains(text, e.Step), e.Step), text)+
				when(e.Millis > 0, fmt.Sprintf(" [%v]", time.Duration(e.Millis)*time.Millisecond)))
	})
}

func (h hosts) logsCommand() *cobra.Command {
	return history(h, &cobra.Command{
		Use:     "logs NAME",
		Short:   "Show the log of the agent on a host",
		Example: "  hostctl host logs web1 -f",
	}, client.Hosts.Logs, func(l api.LogLine) string { return clock(l.At) + "  " + l.Text })
}

func (h hosts) inventoryCommand() *cobra.Command {
	return h.record(&cobra.Command{
		Use:     "inventory NAME",
		Short:   "Show the hardware that inspection found",
		Example: "  hostctl host inventory web1\n  hostctl host inventory web1 -o json",
	}, func(ctx context.Context, in client.Hosts, name string) error {
		inv, err := in.Inventory(ctx, name)
		if err != nil {
			return err
		}
		return h.print(inv, func(t *table) { describeInventory(t, inv) })
	})
}

func describeInventory(t *table, inv api.Inventory) {
	t.field("Source", join(", ", string(inv.Source), clock(inv.At)))
	t.field("System", systemText(inv.System))
	t.field("UUID", inv.System.UUID)
	t.field("Firmware", join(", ", string(inv.BootMode), when(inv.SecureBoot != nil && *inv.SecureBoot, "Secure Boot on")))
	t.field("CPU", join(", ", inv.CPU.Model, inv.CPU.Arch, when(inv.CPU.Sockets > 1, fmt.Sprintf("%d sockets", inv.CPU.Sockets)),
		when(inv.CPU.Threads > 0, fmt.Sprintf("%d threads", inv.CPU.Threads))))
	t.field("Memory", when(inv.MemoryBytes > 0, byteSize(inv.MemoryBytes)))
	section(t, inv.NICs, []string{"NIC", "MAC", "LINK", "DRIVER"}, func(n api.NIC) []string {
		return []string{n.Name, n.MAC, when(n.LinkUp, join(", ", "up", when(n.SpeedMbps > 0, fmt.Sprintf("%d Mb/s", n.SpeedMbps)))), n.Driver}
	})
	section(t, inv.Disks, []string{"DISK", "SIZE", "TYPE", "MODEL", "SERIAL", "WWN", "BUS PATH"}, func(d api.Disk) []string {
		return []string{d.Name, byteSize(d.SizeBytes), cmp.Or(when(d.Rotational, "hdd"), "ssd"),
			join(" ", d.Vendor, d.Model), d.Serial, d.WWN, d.BusPath}
	})
	section(t, inv.Ignored, []string{"IGNORED", "REASON"}, func(d api.IgnoredDisk) []string { return []string{d.Name, d.Reason} })
}

// section adds a table below a summary, if it has rows.
func section[T any](t *table, items []T, headings []string, cells func(T) []string) {
	if len(items) == 0 {
		return
	}
	t.row()
	t.row(headings...)
	for _, item := range items {
		t.record(cells(item)...)
	}
}
