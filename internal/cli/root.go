package cli

import (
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

// The exit codes of hostctl.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitSkipped = 3
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// exitStatus ends a command that has already said what went wrong.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// app is one run of hostctl.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	canAsk         bool // stdin is a terminal
	canDraw        bool // stderr is one, and it can move its cursor
	canColour      bool // stdout is one, and NO_COLOR is not set
	stdinTakenBy   string

	scope  api.Scope
	all    bool
	format format
	client *client.Client
	// namedTenant is the tenant that --tenant, the environment or the context gave, if any did.
	namedTenant string
	// site is the saved context in use, if any. usual is the scope of a command without --tenant or -n.
	site  savedContext
	usual api.Scope
	// cmd is the command that is running, once it has connected.
	cmd *cobra.Command
	// completers complete the names of each noun at a press of Tab.
	completers map[string]cobra.CompletionFunc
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
	a.canColour = term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""
	return a.run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // with nil, cobra reads os.Args
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		a.addCompletion(root)
	}
	started := false
	walk(root, func(cmd *cobra.Command) {
		if cmd.HasSubCommands() {
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needVerb
		} else if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				if err := a.checkFormat(cmd); err != nil {
					return err
				}
				return run(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if a.client != nil {
		a.client.Close()
	}
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	for line := range strings.SplitSeq("hostctl: "+err.Error(), "\n") {
		a.note("%s", line)
	}
	// cobra's usage errors cannot be told by their type, but they all come before a command starts.
	if started && !errors.As(err, new(usageError)) {
		return exitFailed
	}
	a.note("Run '%s --help' for usage.", cmd.CommandPath())
	return exitUsage
}

// Commands returns hostctl's commands, to make its manual from.
func Commands() *cobra.Command { return new(app).rootCommand() }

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

	a.format, a.completers = formatTable, map[string]cobra.CompletionFunc{"context": completeContexts}
	a.registerConnection(root)
	root.PersistentFlags().VarP(oneOf(&a.format, formatTable, formatWide, formatName, formatCSV, formatJSON, formatYAML),
		"output", "o", "the `FORM` of the output: table, json or yaml, and for lists wide, name or csv")

	root.AddCommand(a.hostCommand(), a.credentialCommand(), a.imageCommand(), a.profileCommand(), a.tombstoneCommand(), a.erasureCommand(),
		a.tenantCommand(), a.namespaceCommand(), a.poolCommand(), a.offerCommand(), a.claimCommand(), a.rolloutCommand(),
		a.tokenCommand(), a.auditCommand(), a.whoamiCommand(), a.contextCommand(), a.bmcCommand(), a.driverCommand(), a.leaseCommand(),
		a.operationCommand(), a.backupCommand(), a.applyCommand(), a.importCommand(), a.ramdiskCommand(), a.uiCommand(), a.versionCommand())
	addHelp(root)
	return root
}

// parent makes cmd a command that only holds others.
func parent(cmd *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(verbs...)
	return cmd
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
