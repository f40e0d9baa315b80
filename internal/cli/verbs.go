package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// add makes cmd create the object that build returns.
func (r resource[T, N]) add(cmd *cobra.Command, build func(context.Context, api.NewMeta) (N, error)) *cobra.Command {
	var w workFlags
	var m metaFlags
	w.register(cmd)
	m.register(cmd, false)
	cmd.Aliases = []string{"create"}
	if cmd.Name() == "create" {
		cmd.Aliases = []string{"add"}
	}
	return r.forOne(cmd, func(ctx context.Context, name string) error {
		object, err := build(ctx, m.newMeta(name))
		if err != nil {
			return err
		}
		return r.create(ctx, w, name, object)
	})
}

func (r resource[T, N]) create(ctx context.Context, w workFlags, name string, object N) error {
	return r.change(ctx, w, selection{names: []string{name}}, question[T]{}, job{wait: r.wait, finish: r.finish("added"), start: func(ctx context.Context, t *task) error {
		made, err := r.in(t.Scope).Create(ctx, object, t.pre)
		t.op.ID = r.operation(made)
		if err := keep(t, made, err); err != nil || r.created == nil {
			return err
		}
		return r.created(ctx, t, made)
	}})
}

// set makes cmd patch the selected objects. edit adds to the patch of labels
// and annotations; adjust, which may be nil, fits a copy of it to each object.
func (r resource[T, N]) set(cmd *cobra.Command, edit func(context.Context, *client.Patch) error,
	adjust func(context.Context, T, *client.Patch) error,
) *cobra.Command {
	var w workFlags
	var m metaFlags
	w.register(cmd)
	m.register(cmd, true)
	return r.selecting(cmd, func(ctx context.Context, s selection) error {
		if cmd.Flags().Changed("if-version") && (m.version == 0 || s.several) {
			return usageErrorf("--if-version takes the version of one named %s, which is 1 or more", r.name)
		}
		patch := m.patch()
		if err := edit(ctx, &patch); err != nil {
			return err
		}
		if len(patch.Labels)+len(patch.Annotations)+len(patch.Spec) == 0 && patch.Login == nil {
			return usageErrorf("nothing to set: give a flag such as --label K=V")
		}
		return r.change(ctx, w, s, question[T]{}, job{wait: r.wait, finish: r.finish("updated"), start: func(ctx context.Context, t *task) error {
			return r.patch(ctx, t, patch, adjust)
		}})
	})
}

func (r resource[T, N]) patch(ctx context.Context, t *task, patch client.Patch, adjust func(context.Context, T, *client.Patch) error) error {
	before, err := r.get(ctx, t.Ref)
	if err == nil && adjust != nil {
		err = adjust(ctx, before, &patch)
	}
	if err != nil {
		return err
	}
	// The edit may let a running operation go on, so --wait follows that one. One that is
	// already over says nothing about the edit.
	if id := r.operation(before); id != "" {
		if op, err := r.client.Operation(ctx, id); err == nil && op.State == api.OperationRunning {
			t.op.ID = id
		}
	}
	after, err := r.in(t.Scope).Patch(ctx, t.Name, patch, t.pre)
	if id := r.operation(after); id != r.operation(before) {
		t.op.ID = id
	}
	return keep(t, after, err)
}

// action is a verb that starts an operation on each selected object.
type action[T any] struct {
	// prepare checks flags and reads files. It may take arguments that are not names.
	prepare func(ctx context.Context, args []string) (names []string, err error)
	// question, which may be nil, is called once the flags have been read.
	question func() question[T]
	// did says what was done, for a verb that starts the kind's own work and no operation.
	did  string
	send func(context.Context, *task) (api.Operation, error)
	// ended, which may be nil, adds to the task once its operation is over.
	ended func(context.Context, *task) error
}

func (r resource[T, N]) action(cmd *cobra.Command, act action[T]) *cobra.Command {
	var w workFlags
	var s selection
	w.register(cmd)
	s.register(cmd)
	cmd.RunE = r.online(func(ctx context.Context, args []string) (err error) {
		if act.prepare != nil {
			if args, err = act.prepare(ctx, args); err != nil {
				return err
			}
		}
		if err := r.choose(&s, args); err != nil {
			return err
		}
		var q question[T]
		if act.question != nil {
			q = act.question().given(w)
		}
		j := job{finish: r.finish(act.did), start: func(ctx context.Context, t *task) (err error) {
			t.op, err = act.send(ctx, t)
			return err
		}}
		if finish := j.finish; act.ended != nil {
			j.finish = func(ctx context.Context, t *task) error {
				if err := finish(ctx, t); err != nil || t.op.State == api.OperationRunning {
					return err
				}
				return act.ended(ctx, t)
			}
		}
		if act.did != "" {
			j.wait = r.wait
		}
		return r.change(ctx, w, s, q, j)
	})
	return cmd
}

// remove makes cmd delete the selected objects, with the options that its flags fill in. ask may be nil.
func (r resource[T, N]) remove(cmd *cobra.Command, o *api.DeleteOptions, ask func() question[T]) *cobra.Command {
	cmd.Aliases = append(cmd.Aliases, "rm")
	return r.action(cmd, action[T]{question: ask, send: func(ctx context.Context, t *task) (api.Operation, error) {
		return r.in(t.Scope).Delete(ctx, t.Name, *o, t.pre)
	}})
}

func (r resource[T, N]) change(ctx context.Context, w workFlags, s selection, q question[T], j job) error {
	tasks, err := r.tasks(ctx, s, q)
	if err != nil {
		return err
	}
	return r.perform(ctx, w, s, tasks, j)
}

func keep[T any](t *task, object T, err error) error {
	if err == nil {
		t.doc = object
	}
	return err
}

// finish reports the object as it is afterwards. did says what was done, if that is not an operation's verb.
func (r resource[T, N]) finish(did string) func(context.Context, *task) error {
	return func(ctx context.Context, t *task) error {
		if t.op.Verb == api.VerbDelete && did == "" {
			return finishWithOperation(ctx, t)
		}
		object, known := t.doc.(T)
		if !known || t.op.State != "" {
			var err error
			if object, err = r.get(ctx, t.Ref); err != nil {
				return fmt.Errorf("the request was accepted, but the %s cannot be read back: %w", r.name, err)
			}
		}
		t.doc, t.summary = object, did
		if did == "" {
			t.summary = operationSummary(t.op)
		}
		if condition := r.condition(object); strings.HasPrefix(condition, t.summary+":") {
			t.summary = condition // a paused rollout's state says what was done
		} else {
			t.summary = join("; ", t.summary, condition)
		}
		if t.op.State == api.OperationFailed {
			r.advise(ctx, t)
		}
		return nil
	}
}
