package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// forOne makes cmd take exactly one name.
func (n noun[T]) forOne(cmd *cobra.Command, run func(ctx context.Context, name string) error) *cobra.Command {
	cmd.Args = exactly(1, "one name")
	cmd.RunE = n.online(func(ctx context.Context, args []string) error {
		if err := n.choose(&selection{}, args); err != nil {
			return err
		}
		return run(ctx, args[0])
	})
	return cmd
}

// record makes cmd show something of each selected object. Names are not looked
// up first, so that the record of a deleted object can be shown too.
func (n noun[T]) record(cmd *cobra.Command, show func(context.Context, selection, []api.Ref) error) *cobra.Command {
	return n.selecting(cmd, func(ctx context.Context, s selection) error {
		tasks, err := n.tasks(ctx, s, question[T]{})
		if err != nil {
			return err
		}
		return show(ctx, s, mapped(tasks, func(t *task) api.Ref { return t.Ref }))
	})
}

// owned is a record, with the name of the object that it is about.
type owned[R any] struct {
	api.Ref
	Item R `json:"item"`
}

// readEach goes on past an object that is missing or has no such record. Any other error ends it.
func readEach[R any](ctx context.Context, refs []api.Ref, read func(context.Context, api.Ref) (R, error)) (found []owned[R], failed error) {
	for _, ref := range refs {
		record, err := read(ctx, ref)
		if err == nil {
			found = append(found, owned[R]{ref, record})
		} else if failed = errors.Join(failed, err); !api.HasCode(err, api.CodeNotFound) && !api.HasCode(err, api.CodeWrongState) {
			break
		}
	}
	return found, failed
}

// showEach prints one record for each object. inList is a record's form among several.
func showEach[R, Item any](ctx context.Context, a *app, s selection, refs []api.Ref,
	read func(context.Context, api.Ref) (R, error), inList func(api.Ref, R) Item, draw func(*table, api.Ref, R),
) error {
	found, failed := readEach(ctx, refs, read)
	if len(found) == 0 {
		return failed
	}
	var doc any = found[0].Item
	if s.several {
		doc = listOf(mapped(found, func(f owned[R]) Item { return inList(f.Ref, f.Item) }))
	}
	return errors.Join(failed, a.print(doc, func(t *table) {
		for i, f := range found {
			if i > 0 {
				t.row()
			}
			draw(t, f.Ref, f.Item)
		}
	}))
}

func (n noun[T]) inventoryCommand() *cobra.Command {
	return n.record(&cobra.Command{
		Use:     "inventory NAME...",
		Short:   "Show the hardware that inspection found",
		Example: fmt.Sprintf("  hostctl %[1]s inventory %[2]s\n  hostctl %[1]s inventory -l rack=r1 -o json", n.name, n.sample),
	}, func(ctx context.Context, s selection, refs []api.Ref) error {
		read := func(ctx context.Context, ref api.Ref) (api.Inventory, error) {
			return n.machines(ref.Scope).Inventory(ctx, ref.Name)
		}
		inList := func(ref api.Ref, inv api.Inventory) owned[api.Inventory] { return owned[api.Inventory]{ref, inv} }
		return showEach(ctx, n.app, s, refs, read, inList, func(t *table, ref api.Ref, inv api.Inventory) {
			t.field("Name", when(s.several, n.label(ref)))
			describeInventory(t, inv)
		})
	})
}

func describeInventory(t *table, inv api.Inventory) {
	t.field("Source", join(", ", string(inv.Source), clock(inv.At), prefixed("refreshed from the BMC ", clock(inv.RefreshedAt))))
	t.field("System", systemText(inv.System))
	t.field("UUID", inv.System.UUID)
	t.field("Firmware", join(", ", string(inv.BootMode), when(inv.SecureBoot != nil && *inv.SecureBoot, "Secure Boot on")))
	t.field("SBAT level", inv.SBATLevel)
	t.field("Health", inv.Health)
	t.field("CPU", join(", ", inv.CPU.Model, inv.CPU.Arch, when(inv.CPU.Sockets > 1, fmt.Sprintf("%d sockets", inv.CPU.Sockets)),
		when(inv.CPU.Threads > 0, fmt.Sprintf("%d threads", inv.CPU.Threads))))
	t.field("Memory", when(inv.MemoryBytes > 0, byteSize(inv.MemoryBytes)))
	t.field("GPUs", positive(inv.GPUs()))
	section(t, inv.NICs, []string{"NIC", "MAC", "LINK", "DRIVER"}, func(n api.NIC) []string {
		return []string{n.Name, n.MAC, when(n.LinkUp, join(", ", "up", when(n.SpeedMbps > 0, fmt.Sprintf("%d Mb/s", n.SpeedMbps)))), n.Driver}
	})
	section(t, inv.Disks, []string{"DISK", "SIZE", "TYPE", "MODEL", "SERIAL", "WWN", "BUS PATH"}, func(d api.Disk) []string {
		return []string{d.Name, byteSize(d.SizeBytes), join(", ", cmp.Or(when(d.Rotational, "hdd"), "ssd"), when(d.Removable, "removable"), string(d.Restriction)),
			join(" ", d.Vendor, d.Model), d.Serial, d.WWN, d.BusPath}
	})
	describeParts(t, inv)
	section(t, inv.Firmware, []string{"FIRMWARE", "VERSION"}, func(f api.Firmware) []string { return []string{f.Name, f.Version} })
	section(t, inv.Ignored, []string{"IGNORED", "REASON"}, func(d api.IgnoredDisk) []string { return []string{d.Name, d.Reason} })
}

// section adds a table below a summary, if it has rows.
func section[T any](t *table, items []T, headings []string, cells func(T) []string) {
	if len(items) > 0 {
		t.row()
		drawRows(t, items, headings, cells)
	}
}
