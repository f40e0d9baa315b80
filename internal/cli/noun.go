package cli

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// noun describes a kind of resource. The list and get commands follow from it.
type noun[T any] struct {
	*app
	name     string // singular; the plural adds an s
	sample   string // a name for examples
	home     home
	meta     func(T) api.Meta
	each     func(context.Context, api.Scope, api.ListOptions) iter.Seq2[T, error]
	get      func(context.Context, api.Ref) (T, error)
	headings []string // of the columns after the name
	cells    func(T) []string
	describe func(*table, T)
	details  func(*table, T) // tables below the summary; it may be nil

	// What -o wide and -o csv add, besides the labels. They may be nil.
	wideHeadings []string
	wideCells    func(T) []string
	// watched is nil for a kind that cannot be watched.
	watched func(api.Scope) watchable[T]
	// machines is set for hosts and claims.
	machines func(api.Scope) machineClient
}

// machineClient is what the clients of hosts and of claims have in common.
type machineClient interface {
	Power(context.Context, string, api.SetPower, api.Preconditions) (api.Operation, error)
	Rebuild(context.Context, string, api.Provision, api.Preconditions) (api.Operation, error)
	Rescue(context.Context, string, api.Rescue, api.Preconditions) (api.Operation, error)
	Unrescue(context.Context, string, api.Unrescue, api.Preconditions) (api.Operation, error)
	Actions(context.Context, string, api.ActionOptions) ([]api.Action, error)
	Explain(context.Context, string) (api.Explanation, error)
	Inventory(context.Context, string) (api.Inventory, error)
}

type watchable[T any] interface {
	List(context.Context, api.ListOptions) (api.List[T], error)
	Watch(context.Context, client.WatchOptions) iter.Seq2[api.Change[T], error]
}

// home is what holds the objects of a kind.
type home int

const (
	inNamespace home = iota
	inTenant
	inSite
)

// narrowScope drops the parts of the command's scope that the kind does not have.
func (n noun[T]) narrowScope() {
	switch n.home {
	case inTenant:
		n.scope.Namespace = ""
	case inSite:
		n.scope, n.all = api.Scope{}, false
	}
}

// online is app.online for a command about this kind.
func (n noun[T]) online(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return n.app.online(func(ctx context.Context, args []string) error {
		n.narrowScope()
		return run(ctx, args)
	})
}

// group returns the command that holds the noun's verbs.
func (n noun[T]) group(short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: n.name, Aliases: []string{n.name + "s"}, Short: short}
	cmd.AddCommand(n.listCommand(), n.getCommand())
	cmd.AddCommand(verbs...)
	n.completers[n.name] = n.completeNames
	return cmd
}

func (n noun[T]) getCommand() *cobra.Command {
	return n.selecting(prints(&cobra.Command{
		Use:     "get NAME...",
		Aliases: []string{"show"},
		Short:   "Show " + n.name + "s in detail",
		Example: fmt.Sprintf("  hostctl %[1]s get %[2]s\n  hostctl %[1]s get %[2]s -o yaml", n.name, n.sample),
	}, formatName, formatCSV), func(ctx context.Context, s selection) error {
		items, err := n.fetch(ctx, s)
		if err != nil {
			return err
		}
		return n.print(document(s, items), func(t *table) {
			if n.format.forPeople() {
				n.drawSummaries(ctx, t, items)
			} else {
				n.drawList(t, items)
			}
		})
	})
}

func (n noun[T]) drawSummaries(ctx context.Context, t *table, items []T) {
	tasks := n.pinnedTasks(items)
	inParallel(tasks, func(t *task) { t.next = n.advice(ctx, t.Ref) })
	for i, item := range items {
		if i > 0 {
			t.row()
		}
		m := n.meta(item)
		t.field("Name", m.Name)
		t.field("Tenant", when(n.home == inTenant, m.Tenant))
		t.field("Namespace", when(n.home == inNamespace && m.Scope != defaultScope, join("/", m.Tenant, m.Namespace)))
		n.describe(t, item)
		t.field("Labels", strings.Join(pairs(m.Labels), ", "))
		t.field("Annotations", pairs(m.Annotations)...)
		t.field("UID", fmt.Sprintf("%s, version %d", m.UID, m.Version))
		t.field("Next", tasks[i].next...)
		if n.details != nil {
			n.details(t, item)
		}
	}
}

var defaultScope = api.Scope{Tenant: api.Default, Namespace: api.Default}

// resource is a noun that can also be added, edited and deleted. N is the request that creates a T.
type resource[T, N any] struct {
	noun[T]
	in func(api.Scope) client.Collection[T, N]
	// For a kind whose changes start work: the id of its latest operation, and its state in a few words.
	operation, condition func(T) string
	// wait, for a kind whose work is not an operation, waits for that work.
	wait func(context.Context, *task, func(api.Operation)) error
	// created, if it is set, completes an object that has just been made.
	created func(context.Context, *task, T) error
}

func newResource[T, N any](n noun[T], in func(*client.Client, api.Scope) client.Collection[T, N]) resource[T, N] {
	r := resource[T, N]{
		noun:      n,
		in:        func(scope api.Scope) client.Collection[T, N] { return in(n.client, scope) },
		operation: func(T) string { return "" },
		condition: func(T) string { return "" },
	}
	r.each = func(ctx context.Context, scope api.Scope, o api.ListOptions) iter.Seq2[T, error] {
		return r.in(scope).All(ctx, o)
	}
	r.watched = func(scope api.Scope) watchable[T] { return r.in(scope) }
	r.get = func(ctx context.Context, ref api.Ref) (T, error) { return r.in(ref.Scope).Get(ctx, ref.Name) }
	return r
}
