package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// These states are for --for only. A host that is deleted no longer exists, and one that is up is provisioned with an OS that has given its sign.
const stateDeleted, stateUp api.State = "deleted", "up"

func (h hosts) waitCommand() *cobra.Command {
	var want api.State
	var w workFlags
	cmd := &cobra.Command{
		Use:   "wait NAME...",
		Short: "Wait for the current operation of hosts, or for a state",
		Long: `Wait for the current operation of hosts, or with --for until they are in a state.

It fails as soon as a host has stopped on an error. For a host that is gone,
the result and the output come from its tombstone. --for up needs a host that was
provisioned with --ready.`,
		Example: "  hostctl host wait web1\n  hostctl host wait -l rack=r1 --for available --wait-timeout 20m",
	}
	states := oneOf(&want, append(api.States(), stateUp, stateDeleted)...)
	cmd.Flags().Var(states, "for", "wait for the `STATE`: "+states.words(", "))
	cmd.Flags().Var(states, "state", "the same as --for `STATE`")
	w.registerWaiting(cmd)
	return h.selecting(cmd, func(ctx context.Context, s selection) error {
		if want == stateUp {
			return h.change(ctx, w, s, question[api.Host]{}, h.untilUp(hostBoot))
		}
		j := job{
			start:  func(ctx context.Context, t *task) error { return h.startWait(ctx, t, want) },
			finish: func(ctx context.Context, t *task) error { return h.finishWait(ctx, t, want) },
		}
		if want != "" {
			j.wait = func(ctx context.Context, t *task, show func(api.Operation)) error {
				return h.waitForState(ctx, t, want, show)
			}
		}
		return h.change(ctx, w, s, question[api.Host]{}, j)
	})
}

func (h hosts) startWait(ctx context.Context, t *task, want api.State) error {
	host, err := h.get(ctx, t.Ref)
	if api.HasCode(err, api.CodeNotFound) && (want == "" || want == stateDeleted) {
		return h.readTombstone(ctx, t)
	}
	if err != nil {
		return err
	}
	t.pre.UID = host.UID
	if want == "" {
		t.op.ID = host.Status.Operation
	}
	_, err = h.checkState(ctx, t, host, want)
	return err
}

// checkState records a reading of the host, and reports whether it ends a wait for a state.
func (h hosts) checkState(ctx context.Context, t *task, host api.Host, want api.State) (bool, error) {
	t.doc = host
	failure := host.Status.Error
	if want == "" || host.Status.State == want {
		return true, nil
	}
	if failure == nil || !failure.RetryAt.IsZero() || host.Status.Deletion != nil {
		return false, nil
	}
	if h.stillRuns(ctx, host.Status.Operation) {
		return false, nil
	}
	h.advise(ctx, t)
	return true, fmt.Errorf("stopped in %s: %s", host.Status.State, errorText(&failure.Error))
}

// stillRuns tells work that has stopped on an error from work whose next attempt is running, since the error has no RetryAt in either.
func (a *app) stillRuns(ctx context.Context, operation string) bool {
	op, err := a.client.Operation(ctx, operation)
	return api.HasCode(err, api.CodeUnavailable) || op.State == api.OperationRunning
}

func (h hosts) waitForState(ctx context.Context, t *task, want api.State, show func(api.Operation)) error {
	if host, exists := t.doc.(api.Host); !exists || host.Status.State == want {
		return nil
	}
	for host, err := range h.in(t.Scope).Poll(ctx, t.Name) {
		if api.HasCode(err, api.CodeNotFound) || err == nil && host.UID != t.pre.UID {
			break
		}
		if err != nil {
			return err
		}
		if over, err := h.checkState(ctx, t, host, want); over {
			return err
		}
		status := host.Status
		now := api.Operation{Step: join(", ", string(status.State), status.Step), Waiting: status.Waiting, Progress: status.Progress}
		if status.Error != nil {
			now.Error = &status.Error.Error
		}
		show(now)
	}
	if t.doc = nil; want != stateDeleted {
		return errors.New("it was deleted before it became " + string(want))
	}
	return h.readTombstone(ctx, t)
}

// readTombstone gives a task the result of a delete that is already over.
func (h hosts) readTombstone(ctx context.Context, t *task) error {
	stone, err := h.latestTombstone(ctx, t.Ref, api.KindHost, t.pre.UID)
	if api.HasCode(err, api.CodeNotFound) {
		return api.Errorf(api.CodeNotFound, "not found in %s/%s, and neither is its tombstone", t.Tenant, t.Namespace)
	}
	if err != nil {
		return err
	}
	t.doc, t.op = stone, api.Operation{Verb: api.VerbDelete, State: api.OperationSucceeded}
	t.op.Skipped = mapped(skippedSteps(stone), func(step api.CleanupStep) api.Skipped { return api.Skipped{Name: t.Name, CleanupStep: step} })
	return nil
}

func (h hosts) finishWait(ctx context.Context, t *task, want api.State) error {
	switch doc := t.doc.(type) {
	case api.Tombstone:
		t.summary = operationSummary(t.op)
	case api.Host:
		if want == "" && t.op.ID != "" {
			return h.finish("")(ctx, t)
		}
		t.summary = h.condition(doc)
	}
	return nil
}
