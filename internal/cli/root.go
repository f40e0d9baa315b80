// Package cli is hostctl: a client of the REST API, and a few offline tools.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// app is one run of hostctl.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	canAsk         bool // stdin is a terminal
	canDraw        bool // stderr is one, and it can move its cursor
	stdinTakenBy   string

	scope  api.Scope
	all    bool
	format format
	client *client.Client
}

// Main runs hostctl and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt kills
	a := &app{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		canAsk:  term.IsTerminal(int(os.Stdin.Fd())),
		canDraw: term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb",
	}
	return a.run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // with nil, cobra reads os.Args
	started := false
	walk(root, func(cmd *cobra.Command) {
		if cmd.HasSubCommands() {
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needVerb
		} else if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if a.client != nil {
		a.client.Close()
	}
	// cobra's own errors have no type, but they all come before a command starts.
	if err != nil && !started {
		err = usageError{err}
	}
	if err != nil && !errors.As(err, new(exitStatus)) {
		for i, line := range strings.Split(err.Error(), "\n") {
			if i == 0 {
				line = "hostctl: " + line
			}
			a.note("%s", line)
		}
	}
	if exitCode(err) == exitUsage {
		a.note("Run '%s --help' for usage.", cmd.CommandPath())
	}
	return exitCode(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hostctl",
		Short: "Take machines from a BMC address to a running OS, and back",
		Long: `Take machines from a BMC address to a running OS, and back.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 finished with cleanup skipped.`,
		Example: `  hostctl host add web1 --bmc redfish-virtualmedia://10.0.0.11 --username admin --password-file pw --wait
  hostctl host provision web1 --image debian --ssh-key ~/.ssh/id_ed25519.pub --wait
  hostctl host list`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
			return needVerb(cmd, cmd.Flags().Args()) // the flag is unknown because the verb is
		}
		return err
	})

	a.format = formatTable
	f := root.PersistentFlags()
	f.String("server", "", "the daemon's `URL` (default $HOSTCTL_SERVER, or "+client.DefaultServer+")")
	f.StringVar(&a.scope.Tenant, "tenant", api.Default, "the tenant's `NAME`")
	f.StringVarP(&a.scope.Namespace, "namespace", "n", api.Default, "the namespace's `NAME`")
	f.BoolVarP(&a.all, "all-namespaces", "A", false, "every namespace: of --tenant if it is given, else of every tenant")
	f.VarP(oneOf(&a.format, formatTable, formatJSON, formatYAML), "output", "o", "the form of the output")

	root.AddCommand(a.hostCommand(), a.credentialCommand(), a.imageCommand(), a.tombstoneCommand(),
		a.operationCommand(), ramdiskCommand(), a.versionCommand())
	addHelp(root)
	return root
}

// online makes the RunE of a command that talks to the daemon.
func (a *app) online(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		f := cmd.Flags()
		if err := api.ValidateName(a.scope.Tenant); err != nil {
			return usageErrorf("--tenant: %w", err)
		}
		if err := api.ValidateName(a.scope.Namespace); err != nil {
			return usageErrorf("--namespace: %w", err)
		}
		if a.all {
			if f.Changed("namespace") {
				return usageErrorf("give -n or -A, not both")
			}
			a.scope.Namespace = ""
			if !f.Changed("tenant") {
				a.scope.Tenant = ""
			}
		}
		server := f.Lookup("server").Value.String()
		if server == "" && f.Changed("server") {
			// Most likely an unset variable, and the default may be another site.
			return usageErrorf("--server is empty")
		}
		var err error
		if a.client, err = client.New(client.Config{Server: cmp.Or(server, os.Getenv("HOSTCTL_SERVER"))}); err != nil {
			return usageError{err}
		}
		return run(cmd.Context(), args)
	}
}

// note writes one line to stderr.
func (a *app) note(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable(fmt.Sprintf(format, args...)))
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}
