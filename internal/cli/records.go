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

// record makes cmd show something of one object.
func (n noun[T]) record(cmd *cobra.Command, show func(ctx context.Context, name string) error) *cobra.Command {
	cmd.Args = exactly(1, "one name")
	cmd.RunE = n.online(func(ctx context.Context, args []string) error {
		if err := n.choose(&selection{}, args); err != nil {
			return err
		}
		return show(ctx, args[0])
	})
	return cmd
}

func followFlag(cmd *cobra.Command, o *client.HistoryOptions) {
	cmd.Flags().BoolVarP(&o.Follow, "follow", "f", false, "go on printing what is new; with -o json, one object a line")
}

// history makes cmd list, or follow, the entries that read yields. In is the client of the noun's kind.
func history[T, In, Entry any](n noun[T], cmd *cobra.Command, in func(*client.Client, api.Scope) In,
	read func(In, context.Context, string, client.HistoryOptions) iter.Seq2[Entry, error], text func(Entry) string,
) *cobra.Command {
	var o client.HistoryOptions
	followFlag(cmd, &o)
	draw := func(t *table, entry Entry) { t.row(text(entry)) }
	return n.record(cmd, func(ctx context.Context, name string) error {
		entries := read(in(n.client, n.scope), ctx, name, o)
		if !o.Follow {
			return printAll(n.app, entries, nil, draw)
		}
		// Following rides out a restart, but a daemon that is not there is an error at once.
		if _, err := n.get(ctx, n.scope.Ref(name)); err != nil {
			return err
		}
		err := follow(n.app, entries, draw)
		if api.HasCode(err, api.CodeNotFound) {
			n.note("%s %s was deleted", n.name, name)
			return nil
		}
		return err
	})
}

// printAll prints the entries as one list.
func printAll[T any](a *app, entries iter.Seq2[T, error], headings []string, draw func(*table, T)) error {
	all, err := collect(entries)
	if err != nil {
		return err
	}
	return a.print(listOf(all), func(t *table) {
		if len(headings) > 0 {
			t.row(headings...)
		}
		for _, entry := range all {
			draw(t, entry)
		}
	})
}

// follow prints each entry as it comes.
func follow[T any](a *app, entries iter.Seq2[T, error], draw func(*table, T)) error {
	for entry, err := range entries {
		if err == nil {
			err = a.printNext(entry, func(t *table) { draw(t, entry) })
		}
		if err != nil && !api.HasCode(err, api.CodeCancelled) { // an interrupt is how following ends
			return err
		}
	}
	return nil
}

func (h hosts) eventsCommand() *cobra.Command {
	return history(h.noun, &cobra.Command{
		Use:     "events NAME",
		Short:   "Show what has happened to a host",
		Example: "  hostctl host events web1",
	}, (*client.Client).Hosts, client.Hosts.Events, eventText)
}

func eventText(e api.Event) string {
	text := e.Message
	if e.Error != nil && strings.Contains(text, e.Error.Message) {
		text += " (" + string(e.Error.Code) + ")"
	} else {
		text = join(": ", text, errorText(e.Error))
	}
	return fmt.Sprintf("%s  %-14s  %-7s  %s", clock(e.At), e.State, e.Type,
		join(": ", when(!strings.Contains(text, e.Step), e.Step), text)+
			when(e.Millis > 0, fmt.Sprintf(" [%v]", time.Duration(e.Millis)*time.Millisecond)))
}

func (h hosts) logsCommand() *cobra.Command {
	return history(h.noun, &cobra.Command{
		Use:     "logs NAME",
		Short:   "Show the log of the agent on a host",
		Example: "  hostctl host logs web1 -f",
	}, (*client.Client).Hosts, client.Hosts.Logs, func(l api.LogLine) string { return clock(l.At) + "  " + l.Text })
}

func (n noun[T]) inventoryCommand(read func(ctx context.Context, name string) (api.Inventory, error)) *cobra.Command {
	return n.record(&cobra.Command{
		Use:     "inventory NAME",
		Short:   "Show the hardware that inspection found",
		Example: fmt.Sprintf("  hostctl %[1]s inventory %[2]s\n  hostctl %[1]s inventory %[2]s -o json", n.name, n.sample),
	}, func(ctx context.Context, name string) error {
		inv, err := read(ctx, name)
		if err != nil {
			return err
		}
		return n.print(inv, func(t *table) { describeInventory(t, inv) })
	})
}

func describeInventory(t *table, inv api.Inventory) {
	t.field("Source", join(", ", string(inv.Source), clock(inv.At)))
	t.field("System", systemText(inv.System))
	t.field("UUID", inv.System.UUID)
	t.field("Firmware", join(", ", string(inv.BootMode), when(inv.SecureBoot != nil && *inv.SecureBoot, "Secure Boot on")))
	t.field("Health", inv.Health)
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
	section(t, inv.Firmware, []string{"FIRMWARE", "VERSION"}, func(f api.Firmware) []string { return []string{f.Name, f.Version} })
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
