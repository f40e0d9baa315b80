package cli

import (
	"context"
	"iter"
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
	byKind := map[string]cobra.CompletionFunc{
		"host": completeNames(a, func(h api.Host) string { return h.Name },
			func() lister[api.Host] { return a.client.Hosts(a.scope) }),
		"claim": completeNames(a, func(c api.Claim) string { return c.Name },
			func() lister[api.Claim] { return a.client.Claims(a.scope) }),
		"credential": completeNames(a, func(c api.Credential) string { return c.Name },
			func() lister[api.Credential] { return a.client.Credentials(a.scope) }),
		"image": completeNames(a, func(i api.Image) string { return i.Name },
			func() lister[api.Image] { return a.client.Images(a.scope) }),
		"pool": completeNames(a, func(p api.Pool) string { return p.Name },
			func() lister[api.Pool] { return a.client.Pools(a.scope) }),
		"tombstone": completeNames(a, func(t api.Tombstone) string { return t.Name },
			func() lister[api.Tombstone] { return a.client.Tombstones(a.scope) }),
		"namespace": completeNames(a, func(n api.Namespace) string { return n.Name },
			func() lister[api.Namespace] { return a.client.Namespaces(a.scope.Tenant) }),
		"tenant": completeNames(a, func(t api.Tenant) string { return t.Name },
			func() lister[api.Tenant] { return a.client.Tenants() }),
		"token": completeNames(a, func(t api.Token) string { return t.Name },
			func() lister[api.Token] { return a.client.Tokens() }),
		"context": completeContexts,
	}
	walk(root, func(cmd *cobra.Command) {
		switch verb := cmd.Name(); {
		case !cmd.HasParent(), verb == "add", verb == "create":
		case strings.HasPrefix(cmd.Use, verb+" HOST"):
			cmd.ValidArgsFunction = byKind["host"]
		case strings.HasPrefix(cmd.Use, verb+" NAME"), strings.HasPrefix(cmd.Use, verb+" OLD"):
			cmd.ValidArgsFunction = byKind[cmd.Parent().Name()]
		}
		for kind, complete := range byKind {
			if cmd.Flag(kind) != nil {
				_ = cmd.RegisterFlagCompletionFunc(kind, complete) // it fails for an inherited flag, which has one
			}
		}
	})
}

type lister[T any] interface {
	All(context.Context, api.ListOptions) iter.Seq2[T, error]
}

// completeNames offers what the daemon lists in time, and says nothing of an error.
func completeNames[T any](a *app, name func(T) string, source func() lister[T]) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		cmd.SetContext(ctx)
		var names []string
		_ = a.online(func(ctx context.Context, _ []string) error {
			for item, err := range source().All(ctx, api.ListOptions{}) {
				if err != nil {
					return err
				}
				names = append(names, name(item))
			}
			return nil
		})(cmd, args)
		if cmd.Name() == "power" && len(args) > 0 {
			names = append(names, string(api.TurnOn), string(api.TurnOff), string(api.Reboot))
		}
		return candidates(names, args, typed)
	}
}

func completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if file, err := loadContexts(); err == nil {
		for _, c := range file.Items {
			names = append(names, c.Name)
		}
	}
	return candidates(names, nil, typed)
}

// candidates keeps valid names only, since a shell will read them.
func candidates(names, taken []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.Compact(slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || slices.Contains(taken, name) || api.ValidateName(name) != nil
	})), cobra.ShellCompDirectiveNoFileComp
}
