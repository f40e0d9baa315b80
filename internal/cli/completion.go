package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// completionWait is how long a press of Tab waits for the daemon.
const completionWait = time.Second

// addCompletion is called only when a shell asks, so other commands start no slower.
func (a *app) addCompletion(root *cobra.Command) {
	walk(root, func(cmd *cobra.Command) {
		switch verb := cmd.Name(); {
		case !cmd.HasParent(), verb == "add", verb == "create":
		case strings.HasPrefix(cmd.Use, verb+" HOST"):
			cmd.ValidArgsFunction = a.completers["host"]
		case strings.HasPrefix(cmd.Use, verb+" NAME"), strings.HasPrefix(cmd.Use, verb+" OLD"):
			cmd.ValidArgsFunction = a.completers[cmd.Parent().Name()]
		}
		for kind, complete := range a.completers {
			if cmd.Flag(kind) != nil {
				_ = cmd.RegisterFlagCompletionFunc(kind, complete) // it fails for an inherited flag, which has one
			}
		}
	})
}

// completeNames offers the names that the daemon lists within completionWait. It shows no error.
func (n noun[T]) completeNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
	defer cancel()
	cmd.SetContext(ctx)
	var names []string
	_ = n.online(func(ctx context.Context, _ []string) error {
		for item, err := range n.each(ctx, n.scope, api.ListOptions{}) {
			if err != nil {
				return err
			}
			names = append(names, n.meta(item).Name)
		}
		return nil
	})(cmd, args)
	if cmd.Name() == "power" && len(args) > 0 {
		names = append(names, string(api.TurnOn), string(api.TurnOff), string(api.Reboot))
	}
	if cmd.Name() == "locate" && len(args) > 0 {
		names = []string{"on", "off"}
	}
	if cmd.Name() == "boot-once" && len(args) > 0 {
		names = append(names, mapped(bootDevices, func(d api.BootDevice) string { return string(d) })...)
	}
	return candidates(names, args, typed)
}

func completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if file, err := loadContexts(); err == nil {
		names = mapped(file.Items, func(c savedContext) string { return c.Name })
	}
	return candidates(names, nil, typed)
}

// candidates keeps valid names only, since a shell will read them.
func candidates(names, taken []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.Compact(slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || slices.Contains(taken, name) || api.ValidateName(name) != nil
	})), cobra.ShellCompDirectiveNoFileComp
}
