package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// selection is the objects that a command is for: names, or a selector.
type selection struct {
	names    []string
	selector string
	several  bool
}

func (s *selection) register(cmd *cobra.Command) {
	name := "selector"
	if cmd.Flags().Lookup(name) != nil { // the object has one of its own
		name = "matching"
	}
	cmd.Flags().VarP(s, name, "l", "choose by labels, with a `SELECTOR` such as rack=r1,role!=db")
}

// Set, String and Type make a selection the value of its flag.
func (s *selection) Set(text string) error { return selectorFlag(&s.selector)(text) }
func (s *selection) String() string        { return s.selector }
func (*selection) Type() string            { return "selector" }

// selectorFlag adds the terms of each use to a selector.
func selectorFlag(selector *string) func(string) error {
	return func(text string) error {
		// An empty selector matches everything, and is most likely an unset variable.
		if strings.TrimSpace(text) == "" {
			return errors.New("the selector is empty")
		}
		*selector = join(",", *selector, text)
		_, err := api.ParseSelector(*selector)
		return err
	}
}

// document is what -o json prints: the one item, or a list. That depends on the command
// line alone, so a script gets a list from a selector that matches just one object.
func document[T any](s selection, items []T) any {
	if s.several {
		return listOf(items)
	}
	return items[0]
}

// choose checks the names on the command line, and adds them to s.
func (n noun[T]) choose(s *selection, names []string) error {
	switch {
	case len(names) == 0 && s.selector == "":
		return usageErrorf("which %s? Give a name, or -l SELECTOR", n.name)
	case len(names) > 0 && s.selector != "":
		return usageErrorf("give names or -l SELECTOR, not both")
	case len(names) > 0 && n.all:
		if n.home == inTenant {
			return usageErrorf("a name needs one tenant: leave out -A")
		}
		return usageErrorf("a name needs one namespace: give -n in place of -A")
	case len(names) > 1 && (slices.Contains(names, "true") || slices.Contains(names, "false")):
		// "--wipe false" would turn the flag on, and take "false" for the name of a host.
		return usageErrorf("true or false after a switch needs an equals sign, as in --protected=false")
	}
	for _, name := range names {
		if err := api.ValidateName(name); err != nil {
			return usageError{err}
		}
		if !slices.Contains(s.names, name) {
			s.names = append(s.names, name)
		}
	}
	s.several = len(names) != 1
	return nil
}

// fetch reads the selected objects.
func (n noun[T]) fetch(ctx context.Context, s selection) ([]T, error) {
	if s.selector != "" {
		items, err := collect(n.each(ctx, n.scope, api.ListOptions{Selector: s.selector}))
		if err == nil && len(items) == 0 {
			err = errors.New(n.noneText(s))
		}
		return items, err
	}
	items := make([]T, len(s.names))
	for i, name := range s.names {
		var err error
		if items[i], err = n.get(ctx, n.scope.Ref(name)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (n noun[T]) noneText(s selection) string {
	return "found no " + n.name + "s" + prefixed(" in ", join("/", n.scope.Tenant, n.scope.Namespace)) + prefixed(" that match ", s.selector)
}

// selecting makes cmd take names or a selector.
func (n noun[T]) selecting(cmd *cobra.Command, run func(context.Context, selection) error) *cobra.Command {
	var s selection
	s.register(cmd)
	cmd.RunE = n.online(func(ctx context.Context, args []string) error {
		if err := n.choose(&s, args); err != nil {
			return err
		}
		return run(ctx, s)
	})
	return cmd
}

// tasks makes a task for each selected object, and asks first if q calls for it.
// An object that was listed or shown is pinned by its uid, so a name that is
// reused in the meantime is not acted on.
func (n noun[T]) tasks(ctx context.Context, s selection, q question[T]) ([]*task, error) {
	if s.selector == "" {
		tasks := mapped(s.names, func(name string) *task { return &task{Ref: n.scope.Ref(name), label: n.name + " " + name} })
		// Named objects are read only if there may be a question to show them in.
		if (!n.canAsk && !q.manyHosts) || (q.needsYes == nil && !n.preview(ctx, q, tasks)) {
			return tasks, nil
		}
	}
	items, err := n.fetch(ctx, s)
	if err != nil {
		return nil, err
	}
	return n.confirm(ctx, q, items)
}

// pinnedTasks makes tasks that act on these very objects, and on no others that take their names.
func (n noun[T]) pinnedTasks(items []T) []*task {
	return mapped(mapped(items, n.meta), func(m api.Meta) *task {
		return &task{Ref: m.Ref, label: n.name + " " + n.label(m.Ref), pre: api.Preconditions{UID: m.UID}}
	})
}
