package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

func (n noun[T]) listCommand() *cobra.Command {
	var s selection
	var watch bool
	example := fmt.Sprintf("  hostctl %[1]s list\n  hostctl %[1]s list %[2]s-l site=ams -o json", n.name, when(n.home != inSite, "-A "))
	cmd := n.listVerb("List "+n.name+"s", example, func(ctx context.Context) error {
		n.narrowScope()
		if watch {
			return n.watchList(ctx, s)
		}
		items, err := collect(n.each(ctx, n.scope, api.ListOptions{Selector: s.selector}))
		if err != nil {
			return err
		}
		if len(items) == 0 && n.format.forPeople() {
			n.note("%s.", n.noneText(s))
			return nil
		}
		return n.print(listOf(items), func(t *table) { n.drawList(t, items) })
	})
	s.register(cmd)
	if n.watched != nil {
		cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on printing a row for each change; with -o json, one change a line")
	}
	return prints(cmd, formatName, formatCSV)
}

// listVerb makes a command called list, which takes no arguments.
func (a *app) listVerb(short, example string, run func(context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: short, Example: example, Args: exactly(0, "no arguments"),
		RunE: a.online(func(ctx context.Context, _ []string) error { return run(ctx) }),
	}
}

// printRows prints a list with a row for each item.
func printRows[T any](a *app, items []T, headings []string, cells func(T) []string) error {
	return a.print(listOf(items), func(t *table) { drawRows(t, items, headings, cells) })
}

func drawRows[T any](t *table, items []T, headings []string, cells func(T) []string) {
	t.row(headings...)
	for _, item := range items {
		t.record(cells(item)...)
	}
}

// scopeColumns is how many of the columns TENANT and NAMESPACE a list has.
func (n noun[T]) scopeColumns() int {
	if !n.all {
		return 0
	}
	return int(inSite - n.home)
}

func (n noun[T]) listHeadings() []string {
	headings := slices.Concat([]string{"TENANT", "NAMESPACE"}[:n.scopeColumns()], []string{"NAME"}, n.headings)
	if n.format.wide() {
		headings = slices.Concat(headings, n.wideHeadings, []string{"LABELS"})
	}
	return headings
}

func (n noun[T]) listCells(item T) []string {
	m := n.meta(item)
	if n.format == formatName {
		return []string{n.label(m.Ref)}
	}
	cells := slices.Concat([]string{m.Tenant, m.Namespace}[:n.scopeColumns()], []string{m.Name}, n.cells(item))
	if !n.format.wide() {
		return cells
	}
	if n.wideCells != nil {
		cells = append(cells, n.wideCells(item)...)
	}
	return append(cells, strings.Join(pairs(m.Labels), ","))
}

func (n noun[T]) drawList(t *table, items []T) {
	if n.format != formatName {
		t.heading(n.listHeadings()...)
	}
	for _, item := range items {
		t.record(n.listCells(item)...)
	}
}

// label is an object's name, with its scope if the command covers several.
func (a *app) label(ref api.Ref) string {
	if a.all {
		return ref.String()
	}
	return ref.Name
}

// watchList prints the list, and then each change to it.
func (n noun[T]) watchList(ctx context.Context, s selection) error {
	source := n.watched(n.scope)
	// The watch starts from before the list, so that nothing falls between them.
	first, err := source.List(ctx, api.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	items, err := collect(n.each(ctx, n.scope, api.ListOptions{Selector: s.selector}))
	if err != nil {
		return err
	}
	w := listWatch[T]{noun: n, shown: map[string]T{}, widest: n.listHeadings()}
	if err := w.start(items); err != nil {
		return err
	}
	return follow(source.Watch(ctx, client.WatchOptions{Selector: s.selector, Version: first.Version}), w.show)
}

// listWatch is what a watch has printed.
type listWatch[T any] struct {
	noun[T]
	shown  map[string]T // by uid
	widest []string     // the widest cell so far of each column
}

func (w *listWatch[T]) start(items []T) error {
	for _, item := range items {
		w.remember(item)
		if w.format.structured() {
			if err := w.printNext(api.Change[T]{Type: api.Added, Object: item}, nil); err != nil {
				return err
			}
		}
	}
	if w.format.structured() {
		return nil
	}
	return w.print(nil, func(t *table) { w.drawList(t, items) })
}

func (w *listWatch[T]) remember(item T) {
	w.shown[w.meta(item).UID] = item
	for i, cell := range w.listCells(item) {
		if len(cell) > len(w.widest[i]) {
			w.widest[i] = cell
		}
	}
}

func (w *listWatch[T]) show(change api.Change[T]) error {
	m, cells := w.meta(change.Object), w.listCells(change.Object)
	old, known := w.shown[m.UID]
	switch {
	case change.Type == api.Deleted:
		delete(w.shown, m.UID)
		if !w.format.structured() {
			w.note("%s %s has left the list", w.name, w.label(m.Ref))
			return nil
		}
	case known && m.Version < w.meta(old).Version:
		return nil // the list was newer
	default:
		w.remember(change.Object)
	}
	switch {
	case w.format.structured():
		return w.printNext(change, nil)
	case known && slices.Equal(cells, w.listCells(old)):
		return nil
	case !w.format.forPeople():
		return w.print(nil, func(t *table) { t.record(cells...) })
	}
	// The heading and the widest cells are drawn too, but not printed, so that this row lines up with those above.
	lines := slices.Collect(bytes.Lines(w.drawn(func(t *table) {
		t.heading(w.listHeadings()...)
		t.row(w.widest...)
		t.record(cells...)
	})))
	_, err := w.stdout.Write(lines[len(lines)-1])
	return err
}

func (h hosts) findCommand() *cobra.Command {
	return prints(&cobra.Command{
		Use:   "find TEXT",
		Short: "Find hosts by serial number, UUID, MAC, IP address or BMC address",
		Long: `Find hosts by name, serial number, UUID, MAC, IP address or BMC address, or by
the name or UUID that Ironic's clients know them by.

The text must be the whole value, in either case. -A looks in every namespace.`,
		Example: "  hostctl host find 52-54-00-AB-CD-EF\n  hostctl host find -A 10.0.0.11 -o name",
		Args:    exactly(1, "one text to look for"),
		RunE: h.online(func(ctx context.Context, args []string) error {
			if strings.TrimSpace(args[0]) == "" {
				return usageErrorf("the text to look for is empty")
			}
			items, err := collect(h.each(ctx, h.scope, api.ListOptions{Find: args[0]}))
			if err != nil {
				return err
			}
			if len(items) == 0 {
				return fmt.Errorf("%s with %q%s", h.noneText(selection{}), args[0], when(!h.all, "; -A looks in every namespace"))
			}
			return h.print(listOf(items), func(t *table) { h.drawList(t, items) })
		}),
	}, formatName, formatCSV)
}
