package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
)

const (
	// defaultWaitTimeout is above the longest that an operation takes by
	// default: a day in the queue, and two for a full erase.
	defaultWaitTimeout = 72 * time.Hour
	// parallel is how many objects are asked about, and shown, at a time.
	parallel = 32
)

// workFlags are the flags of whatever starts work.
type workFlags struct {
	wait    bool
	timeout time.Duration
	yes     bool
	key     string
}

func (w *workFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.BoolVar(&w.wait, "wait", false, "wait until the work is over, and show its progress")
	w.registerTimeout(cmd, "wait-timeout")
	f.BoolVarP(&w.yes, "yes", "y", false, "do not ask before a write, wipe or delete")
	f.StringVar(&w.key, "idempotency-key", "", "a `KEY` that makes a repeat of this command start nothing new")
}

// registerWaiting is for a command that does nothing but wait.
func (w *workFlags) registerWaiting(cmd *cobra.Command) {
	w.wait = true
	w.registerTimeout(cmd, "wait-timeout")
	w.registerTimeout(cmd, "timeout")
	cmd.Flags().Lookup("timeout").Usage = "the same as --wait-timeout `DURATION`"
}

func (w *workFlags) registerTimeout(cmd *cobra.Command, name string) {
	cmd.Flags().Func(name, "wait, but at most for this `DURATION`; the work goes on (default 72h)", func(text string) (err error) {
		if w.timeout, err = parseDuration(text); err == nil && w.timeout == 0 {
			err = errors.New("it must be more than zero")
		}
		return err
	})
}

// task is the work on one object.
type task struct {
	api.Ref
	label   string
	pre     api.Preconditions
	answer  api.Action    // what the daemon said that the request would do, if it was asked
	op      api.Operation // the work to wait for, if it has an id
	doc     any           // what -o json prints
	summary string        // what a table prints
	draw    func(*table)  // what it prints in place of that, even after a failure
	next    []string      // what to do about err
	console []string      // the last lines before err
	err     error
}

// failure is why the task's operation failed, or else the task's own error.
func (t *task) failure() error {
	if t.op.State == api.OperationFailed {
		return fmt.Errorf("%s failed%s: %s", t.op.Verb, prefixed(" at ", t.op.Step), errorText(t.op.Error))
	}
	return t.err
}

// job is what a command does for each of its tasks.
type job struct {
	// start sends the request.
	start func(context.Context, *task) error
	// wait, if it is set, replaces waiting for the task's operation.
	wait func(context.Context, *task, func(api.Operation)) error
	// finish sets the task's doc and summary, also after a wait that failed.
	finish func(context.Context, *task) error
}

// perform starts every task before it waits for any, and one that fails does not stop the rest.
func (a *app) perform(ctx context.Context, w workFlags, s selection, tasks []*task, j job) error {
	inParallel(tasks, func(t *task) {
		t.pre.IdempotencyKey = w.key
		if w.key != "" && s.several {
			// The daemon refuses one key for two different requests, so each object gets its own.
			t.pre.IdempotencyKey = fmt.Sprintf("%x", sha256.Sum256([]byte(w.key+"\x00"+t.String())))
		}
		if t.err == nil {
			t.err = j.start(ctx, t)
		}
	})
	started := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.err != nil })
	if w.wait || w.timeout > 0 {
		a.await(ctx, cmp.Or(w.timeout, defaultWaitTimeout), started, j)
	}
	inParallel(started, func(t *task) { t.err = cmp.Or(t.failure(), j.finish(ctx, t)) })
	return a.report(s, tasks)
}

func inParallel[T any](items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, item := range items {
		group.Go(func() error { do(item); return nil })
	}
	_ = group.Wait()
}

func (a *app) await(ctx context.Context, timeout time.Duration, tasks []*task, j job) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	display := a.newDisplay()
	defer display.close()
	wait := j.wait
	if wait == nil {
		wait = a.waitForOperation
	}
	inParallel(tasks, func(t *task) {
		line := display.add(t.label)
		defer line.close()
		t.err = wait(limited, t, line.update)
		if t.err == nil || !errors.Is(t.err, limited.Err()) {
			return
		}
		// Only so many tasks are waited for at once, so this one may have ended without being looked at.
		if t.op.ID != "" && j.wait == nil {
			if op, err := a.client.Operation(ctx, t.op.ID); err == nil && op.State != api.OperationRunning {
				t.op, t.err = op, nil
				return
			}
		}
		why := fmt.Sprintf("gave up waiting after %v", timeout)
		if ctx.Err() != nil {
			why = "interrupted"
		}
		t.err = errors.New(why + prefixed("; last seen: ", join(", ", activity(line.current()), errorText(line.current().Error))) +
			prefixed("; the work goes on: hostctl operation wait ", t.op.ID))
	})
}

func (a *app) waitForOperation(ctx context.Context, t *task, show func(api.Operation)) error {
	if t.op.ID == "" {
		return nil
	}
	op, err := a.client.Wait(ctx, t.op.ID, show)
	if op.State != "" { // it was read at least once
		t.op = op
	}
	return err
}

// report prints the results in the order of the command line, and picks the exit code.
func (a *app) report(s selection, tasks []*task) error {
	var docs []any
	for _, t := range tasks {
		if t.doc != nil {
			docs = append(docs, t.doc)
		}
	}
	if len(docs) > 0 || s.several {
		err := a.print(document(s, docs), func(out *table) {
			for _, t := range tasks {
				if t.draw != nil {
					t.draw(out)
				} else if t.err == nil {
					out.row(t.label + ": " + t.summary)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	code := exitDone
	for _, t := range tasks {
		for _, step := range t.op.Skipped {
			a.note("%s: skipped %s", t.label,
				join(": ", step.Step+when(step.Name != t.Name, prefixed(" of ", step.Name)), cleanupText(step.CleanupStep)))
		}
		switch {
		case t.err != nil:
			// The daemon names the object in some of its errors.
			a.note("hostctl: %s: %s", t.label, strings.TrimPrefix(t.err.Error(), t.label+": "))
			for _, line := range t.console {
				a.note("Console: %s", line)
			}
			for _, line := range t.next {
				a.note("Next: %s", line)
			}
			code = exitFailed
		case t.op.State == api.OperationSucceeded && len(t.op.Skipped) > 0 && code == exitDone:
			code = exitSkipped
		}
	}
	if code != exitDone {
		return exitStatus(code)
	}
	return nil
}

func operationSummary(op api.Operation) string {
	switch {
	case op.State != api.OperationSucceeded:
		return fmt.Sprintf("%s started (operation %s)", op.Verb, op.ID)
	case op.Verb == api.VerbDelete:
		return "deleted" + when(len(op.Skipped) > 0, ", with cleanup skipped")
	default:
		return string(op.Verb) + " done"
	}
}

// finishWithOperation is the finish of a job whose object may be gone.
func finishWithOperation(_ context.Context, t *task) error {
	t.doc, t.summary = t.op, operationSummary(t.op)
	return nil
}
