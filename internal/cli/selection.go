package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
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
	cmd.Flags().VarP(selectorFlag(&s.selector), name, "l", "choose by labels, with a `SELECTOR` such as rack=r1,role!=db")
}

// selectorFlag adds the terms of each use to a selector.
func selectorFlag(selector *string) parsed {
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

// single reports whether the output is one object. It depends on the command
// line alone, so a script gets a list from a selector that matches just one.
func (s selection) single() bool { return !s.several }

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
		// "--wipe false" turns the flag on, and names another host.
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

// warning is what a user must agree to. The zero value asks nothing.
type warning[T any] struct {
	text string       // completes "This will"
	only func(T) bool // the objects that it is true of; nil is all
	// sweeping needs --yes without a terminal, for names too.
	sweeping bool
}

// tasks makes a task for each selected object. With a warning it asks first.
// What was listed or shown is pinned by its uid, so a name that is reused in
// the meantime is not acted on.
func (n noun[T]) tasks(ctx context.Context, s selection, warn warning[T]) ([]*task, error) {
	var tasks []*task
	if s.selector == "" && (warn.text == "" || (!n.canAsk && !warn.sweeping)) {
		for _, name := range s.names {
			tasks = append(tasks, &task{Ref: n.scope.Ref(name), label: n.name + " " + name})
		}
		return tasks, nil
	}
	items, err := n.fetch(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		m := n.meta(item)
		t := &task{Ref: m.Ref, label: n.name + " " + m.Name, pre: api.Preconditions{UID: m.UID}}
		if n.all {
			t.label = n.name + " " + m.String()
		}
		tasks = append(tasks, t)
	}
	if warn.only != nil {
		items = slices.DeleteFunc(items, func(item T) bool { return !warn.only(item) })
	}
	if warn.text == "" || len(items) == 0 {
		return tasks, nil
	}
	return tasks, n.confirm(ctx, warn.text, items)
}

// confirm shows the objects that a warning is about, and asks.
func (n noun[T]) confirm(ctx context.Context, warning string, items []T) error {
	n.note("This will %s:", warning)
	_, _ = n.stderr.Write(render(func(t *table) { n.drawList(t, items) }))
	if !n.canAsk {
		return usageErrorf("nothing was changed: without a terminal to ask on, this needs --yes")
	}
	return n.ask(ctx)
}

func (a *app) ask(ctx context.Context) error {
	fmt.Fprint(a.stderr, "Go ahead? [y/N] ")
	answer, err := interruptible(ctx, func() (string, error) {
		return bufio.NewReader(io.LimitReader(a.stdin, 4096)).ReadString('\n')
	})
	if err != nil {
		fmt.Fprintln(a.stderr)
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}
