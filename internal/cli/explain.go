package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (n noun[T]) explainCommand(read func(context.Context, api.Ref) (api.Explanation, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain NAME...",
		Short:   "Say what " + n.name + "s are doing or waiting for, and what to try",
		Example: fmt.Sprintf("  hostctl %[1]s explain %[2]s\n  hostctl %[1]s explain -l rack=r1 -o json", n.name, n.sample),
	}
	return n.record(cmd, func(ctx context.Context, s selection, refs []api.Ref) error {
		return showEach(ctx, n.app, s, refs, read, func(_ api.Ref, e api.Explanation) api.Explanation { return e },
			func(t *table, ref api.Ref, e api.Explanation) {
				t.row(n.name + " " + n.label(ref) + ": " + e.Summary)
				for _, detail := range e.Details {
					t.row("  " + detail)
				}
				describeExplanation(t, e, n.reach(cmd, ref))
			})
	})
}

// describeExplanation adds the flags to each command that it suggests.
func describeExplanation(t *table, e api.Explanation, flags string) {
	t.row()
	t.field("Cause", fmt.Sprintf("%s (%s)", e.Cause, e.Severity))
	t.field("State", e.State)
	t.field("Step", join(", ", e.Step, progressText(e.Progress)))
	t.field("Since", when(!e.Since.IsZero(), clock(e.Since)+", "+age(e.Since)+" ago"))
	t.field("Boot stage", string(e.Boot))
	t.field("Error", errorText(e.Error))
	t.field("Next retry", due(e.RetryAt))
	t.field("Deadline", due(e.Deadline))
	if len(e.Try) > 0 {
		t.row()
		t.row("What to try:")
	}
	for _, s := range e.Try {
		if s.Command == "" {
			t.row("  " + s.Text + ".")
			continue
		}
		offline := strings.HasPrefix(s.Command, "hostctl bmc probe ") || strings.HasPrefix(s.Command, "hostctl ramdisk build")
		t.row("  " + s.Text + ":")
		t.row("    " + join(" ", s.Command, when(!offline, flags)))
	}
}

func due(t time.Time) string { return when(!t.IsZero(), clock(t)+", in "+span(time.Until(t))) }

// reach returns the flags that take a suggested command to the same object as
// cmd. The daemon names the scope only where that is not the default one.
func (a *app) reach(cmd *cobra.Command, ref api.Ref) string {
	var words []string
	for _, name := range append([]string{"context"}, siteFlags...) {
		if f := cmd.Flags().Lookup(name); f.Changed {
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
