package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (n noun[T]) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain NAME...",
		Short:   "Say what " + n.name + "s are doing or waiting for, and what to try",
		Example: fmt.Sprintf("  hostctl %[1]s explain %[2]s\n  hostctl %[1]s explain -l rack=r1 -o json", n.name, n.sample),
	}
	return n.record(cmd, func(ctx context.Context, s selection, refs []api.Ref) error {
		return showEach(ctx, n.app, s, refs, n.explain, func(_ api.Ref, e api.Explanation) api.Explanation { return e },
			func(t *table, ref api.Ref, e api.Explanation) {
				t.row(n.name + " " + n.label(ref) + ": " + e.Summary)
				for _, detail := range e.Details {
					t.row("  " + detail)
				}
				n.describeExplanation(t, e)
			})
	})
}

func (n noun[T]) explain(ctx context.Context, ref api.Ref) (api.Explanation, error) {
	return n.machines(ref.Scope).Explain(ctx, ref.Name)
}

// advice returns what the daemon suggests for a host or a claim that needs attention, a line each.
// It only adds to a result, so if the daemon does not answer there is none.
func (n noun[T]) advice(ctx context.Context, ref api.Ref) []string {
	t := task{Ref: ref}
	n.advise(ctx, &t)
	return t.next
}

// advise gives a task that advice, and the console's last lines if the daemon shows the caller any.
func (n noun[T]) advise(ctx context.Context, t *task) {
	if n.machines == nil {
		return
	}
	e, err := n.explain(ctx, t.Ref)
	if err != nil || e.Severity == api.SeverityOK || e.Severity == api.SeverityWorking {
		return
	}
	t.next, t.console = nil, e.Console
	if !e.RetryAt.IsZero() {
		t.next = append(t.next, "hostd tries again in "+span(time.Until(e.RetryAt)))
	}
	for _, s := range e.Try {
		t.next = append(t.next, join(": ", s.Text, n.runnable(s.Command, t.Ref)))
	}
}

func (a *app) describeExplanation(t *table, e api.Explanation) {
	t.row()
	t.field("Cause", fmt.Sprintf("%s (%s)", e.Cause, e.Severity))
	t.field("State", e.State)
	t.field("Step", join(", ", e.Step, progressText(e.Progress)))
	t.field("Since", when(!e.Since.IsZero(), clock(e.Since)+", "+age(e.Since)+" ago"))
	t.field("Boot stage", string(e.Boot))
	t.field("Error", errorText(e.Error))
	t.field("Next retry", due(e.RetryAt))
	t.field("Deadline", due(e.Deadline))
	if len(e.Console) > 0 {
		t.row()
		t.row("The console's last lines:")
	}
	for _, line := range e.Console {
		t.row("  " + line)
	}
	if len(e.Try) > 0 {
		t.row()
		t.row("What to try:")
	}
	for _, s := range e.Try {
		if s.Command == "" {
			t.row("  " + s.Text + ".")
			continue
		}
		t.row("  " + s.Text + ":")
		t.row("    " + a.runnable(s.Command, e.Ref))
	}
}

func due(t time.Time) string { return when(!t.IsZero(), clock(t)+", in "+span(time.Until(t))) }

// runnable adds the flags that take a suggested command to the same daemon and object as
// the running one. The daemon names the scope only where that is not the default one.
func (a *app) runnable(command string, ref api.Ref) string {
	if command == "" || strings.HasPrefix(command, "hostctl bmc probe ") || strings.HasPrefix(command, "hostctl ramdisk build") {
		return command // it needs no daemon
	}
	words := []string{command}
	for _, name := range append([]string{"context"}, siteFlags...) {
		if f := a.cmd.Flags().Lookup(name); f.Changed {
			words = append(words, "--"+name, shellWord(f.Value.String()))
		}
	}
	return join(" ", strings.Join(words, " "),
		when(ref.Tenant == api.Default && a.usual.Tenant != api.Default, "--tenant "+api.Default),
		when(ref.Namespace == api.Default && a.usual.Namespace != api.Default, "-n "+api.Default))
}

func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:"
	if strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
