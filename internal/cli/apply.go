package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/cli/manifest"
)

// applier is one run of hostctl apply.
type applier struct {
	*app
	paths                              []string
	username, passwordFile, credential string
	dryRun                             bool
	work                               workFlags
}

func (a *app) applyCommand() *cobra.Command {
	ap := &applier{app: a}
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make or change what files describe, all or nothing",
		Long: fmt.Sprintf(`Make or change what files describe, all or nothing. It is safe to repeat.

A file is hostd's own YAML or JSON, as -o yaml prints it; a CSV or TSV inventory
with a header such as name,bmc,username,password,mac,labels; or Metal3's
BareMetalHosts with their Secrets. What a file leaves out is kept.

It asks first if a disk would be written or wiped: for a new claim, for a pool
that is to conform its hosts, or because a change lets work go ahead that had
stopped or was waiting.
The limits are %d resources and %s.`, api.MaxApplyItems, byteSize(maxApplyBytes)),
		Example: `  hostctl apply -f rack.csv --dry-run
  hostctl apply -f rack.csv --username admin --password-file pw --wait
  kubectl get baremetalhosts,secrets -n metal3 -o yaml | hostctl apply -f -`,
		Args: exactly(0, "no arguments (each file or folder needs its own -f)"),
		RunE: a.online(func(ctx context.Context, _ []string) error { return ap.apply(ctx) }),
	}
	f := cmd.Flags()
	f.StringArrayVarP(&ap.paths, "file", "f", nil, "a `FILE` or a folder; - is stdin; repeatable")
	f.BoolVar(&ap.dryRun, "dry-run", false, "show the difference and which hosts would be booted; change nothing, and contact no BMC")
	f.StringVar(&ap.username, "username", "", "the `USER` on the BMCs of hosts that have none in the files")
	f.StringVar(&ap.passwordFile, "password-file", "", "read the password of hosts that have none in the files from `FILE`; - is stdin")
	f.StringVar(&ap.credential, "credential", "", "use the stored credential `NAME` for hosts that have no login in the files")
	f.BoolVar(&ap.work.wait, "wait", false, "wait until the new hosts are enrolled and the new claims provisioned")
	ap.work.registerTimeout(cmd, "wait-timeout")
	f.BoolVarP(&ap.work.yes, "yes", "y", false, "do not ask before a disk is written or wiped")
	return cmd
}

func (ap *applier) apply(ctx context.Context) error {
	switch {
	case len(ap.paths) == 0:
		return usageErrorf("'hostctl apply' needs -f")
	case ap.all:
		return usageErrorf("apply takes no -A: a file names its namespaces, and -n is for what names none")
	case ap.credential != "" && ap.username+ap.passwordFile != "":
		return usageErrorf("give --credential, or --username and --password-file, not both")
	}
	files, err := ap.read(ctx)
	if err != nil {
		return err
	}
	for _, note := range files.Notes {
		ap.note("%s: note: %s", note.Place, note.Text)
	}
	if files.Blank {
		return usageErrorf("found no host or other resource to apply in %s", shorten(strings.Join(ap.paths, ", "), 200))
	}
	opts := api.ApplyOptions{DryRun: ap.dryRun || len(files.Faults) > 0, AllowWrites: ap.work.yes}
	if !opts.DryRun && !opts.AllowWrites && slices.ContainsFunc(files.Items, func(i api.ApplyItem) bool { return i.Kind == api.KindClaim || i.Kind == api.KindPool }) {
		if opts.AllowWrites, err = ap.confirmWrites(ctx, files); err != nil {
			return err
		}
	}
	applied, err := ap.send(ctx, files, opts)
	// The daemon refuses a change that lets a stopped write or wipe go on. Asking only after
	// that refusal saves a dry run of every apply, which would double its time.
	if api.HasCode(err, api.CodeWrongState) && !opts.DryRun && !opts.AllowWrites {
		if opts.AllowWrites, err = ap.confirmWrites(ctx, files); err == nil {
			applied, err = ap.send(ctx, files, opts)
		}
	}
	if err != nil {
		return err
	}
	if err := ap.print(applied, func(t *table) { ap.draw(t, applied) }); err != nil {
		return err
	}
	if ap.work.wait || ap.work.timeout > 0 {
		return ap.wait(ctx, applied)
	}
	return nil
}

// send reports the files' faults and the daemon's together.
func (ap *applier) send(ctx context.Context, files manifest.Result, opts api.ApplyOptions) (applied api.Applied, err error) {
	if len(files.Items) > 0 || len(files.Faults) == 0 {
		applied, err = ap.client.Apply(ctx, ap.scope, listOf(files.Items).Items, opts)
	}
	faults := files.Faults
	if refused, ok := errors.AsType[*api.ApplyError](err); ok {
		err = nil
		for _, r := range refused.Refusals {
			at := manifest.Place{File: "hostd"}
			if r.Item >= 0 && r.Item < len(files.Items) {
				at, r.Message = files.Places[r.Item], ap.label(files.Items[r.Item].Kind, files.Items[r.Item].Ref)+": "+r.Message
			}
			faults = append(faults, manifest.Message{Place: at, Text: r.Message})
		}
	}
	slices.SortStableFunc(faults, func(a, b manifest.Message) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	for _, fault := range faults {
		ap.note("%s", fault)
	}
	if len(faults) > 0 {
		err = errors.Join(fmt.Errorf("nothing was changed: %d to fix", len(faults)), err)
	}
	return applied, err
}

// confirmWrites asks about the disks that would be written or wiped, and reports whether any were agreed to.
func (ap *applier) confirmWrites(ctx context.Context, files manifest.Result) (bool, error) {
	trial, err := ap.send(ctx, files, api.ApplyOptions{DryRun: true})
	writes := slices.DeleteFunc(trial.Items, func(item api.AppliedItem) bool { return !item.Writes })
	if err != nil || len(writes)+len(trial.Resumes) == 0 {
		return false, err
	}
	var claims []api.AppliedItem
	for _, item := range writes {
		if item.Kind == api.KindPool {
			ap.note("This will let %s %s.", ap.label(item.Kind, item.Ref), conformConsent)
		} else {
			claims = append(claims, item)
		}
	}
	if len(claims) > 0 {
		ap.note("This will write an image to the disk of a host for each of these new claims:")
	}
	for _, claim := range claims {
		ap.note("  %s", ap.label(claim.Kind, claim.Ref))
	}
	if len(trial.Resumes) > 0 {
		ap.note("This will let a write or wipe that was asked for earlier go ahead on these hosts:")
	}
	for _, host := range trial.Resumes {
		ap.note("  %s", ap.label(api.KindHost, host))
	}
	if ap.stdinTakenBy != "" {
		return false, errNeedsYes
	}
	return true, ap.ask(ctx)
}

// label names a resource, with its scope if that is not the command's.
func (ap *applier) label(kind api.Kind, ref api.Ref) string {
	if ref.Scope == ap.scope || ref.Scope == (api.Scope{Tenant: ap.scope.Tenant}) {
		ref.Scope = api.Scope{}
	}
	return strings.ToLower(string(kind)) + " " + shorten(ref.String(), api.MaxNameLength)
}

func (ap *applier) draw(t *table, applied api.Applied) {
	would, will := when(applied.DryRun, "would be "), "will"
	if applied.DryRun {
		will = "would"
	}
	counts := map[api.ApplyResult]int{}
	for _, item := range applied.Items {
		counts[item.Result]++
		t.row(ap.label(item.Kind, item.Ref) + ": " + when(item.Result != api.ApplyUnchanged, would) + string(item.Result) +
			when(item.Writes && item.Kind == api.KindClaim, "; a host's disk "+will+" be written") +
			when(item.Writes && item.Kind == api.KindPool, "; it "+will+" conform its hosts, which can wipe volumes") + prefixed("; ", item.Note))
		for _, d := range item.Diff {
			switch {
			case d.Hidden:
				t.row("  " + d.Field + ": (secret)")
			case item.Result == api.ApplyCreated:
				t.row("  " + d.Field + ": " + d.To)
			default:
				t.row("  " + d.Field + ": " + cmp.Or(d.From, "(none)") + " -> " + cmp.Or(d.To, "(none)"))
			}
		}
	}
	list := func(heading string, hosts []api.Ref) {
		if len(hosts) > 0 {
			t.row(heading)
		}
		for _, ref := range hosts {
			t.row("  " + ap.label(api.KindHost, ref))
		}
	}
	if applied.DryRun {
		list("These would be booted; a new host that is found powered on waits, unless it has allowReboot:", applied.Boots)
	}
	list("These "+will+" go ahead with a write or wipe that was asked for earlier:", applied.Resumes)
	t.row(fmt.Sprintf("%s%d created, %d changed, %d unchanged; %d to boot", when(applied.DryRun, "Dry run, so nothing is stored: "),
		counts[api.ApplyCreated], counts[api.ApplyChanged], counts[api.ApplyUnchanged], len(applied.Boots)))
}

// wait follows the work that was started. It writes to stderr, so that stdout is one document.
func (ap *applier) wait(ctx context.Context, applied api.Applied) error {
	var tasks []*task
	for _, item := range applied.Items {
		if item.Operation != "" {
			tasks = append(tasks, &task{Ref: item.Ref, label: ap.label(item.Kind, item.Ref), op: api.Operation{ID: item.Operation}})
		}
	}
	if len(tasks) == 0 {
		return nil
	}
	ap.await(ctx, cmp.Or(ap.work.timeout, defaultWaitTimeout), tasks, job{})
	failed := 0
	for _, t := range tasks {
		if err := t.failure(); err != nil {
			ap.note("%s: %v", t.label, err)
			failed++
		} else {
			ap.note("%s: %s", t.label, operationSummary(t.op))
		}
	}
	if failed > 0 {
		return fmt.Errorf("the files are applied, but %d of %d did not finish", failed, len(tasks))
	}
	return nil
}
