package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/hostd-project/hostd/api"
)

// osBoot is how far a host or a claim is on its way to an OS that is up.
type osBoot struct {
	// now is what to show meanwhile, with the id of the latest operation.
	now        api.Operation
	failure    *api.Failure
	deployment *api.Deployment
	os         *api.OS
	// settled is set if it is provisioned, and no work is under way.
	settled, inRescue bool
}

func hostBoot(h api.Host) osBoot {
	s := h.Status
	now := api.Operation{ID: s.Operation, Step: s.Step, Waiting: s.Waiting, Progress: s.Progress}
	return osBoot{now, s.Error, s.Deployment, s.OS, s.State == api.StateProvisioned && s.Task == "", s.Rescue != nil}
}

func claimBoot(c api.Claim) osBoot {
	s := c.Status
	now := api.Operation{ID: s.Operation, Step: s.Step, Waiting: s.Waiting, Progress: s.Progress}
	return osBoot{now, s.Error, s.Deployment, s.OS, s.State == api.ClaimProvisioned && s.Step == "" && (s.OS != nil || s.Waiting == ""), s.Rescue != nil}
}

// untilUp is the job of wait --for up.
func (r resource[T, N]) untilUp(bootOf func(T) osBoot) job {
	look := func(ctx context.Context, t *task, object T) (over bool, err error) {
		t.doc, t.summary = object, r.condition(object)
		return r.checkUp(ctx, t, bootOf(object))
	}
	return job{
		start: func(ctx context.Context, t *task) error {
			object, err := r.get(ctx, t.Ref)
			if err == nil {
				t.pre.UID = r.meta(object).UID
				_, err = look(ctx, t, object)
			}
			return err
		},
		wait: func(ctx context.Context, t *task, show func(api.Operation)) error {
			if over, err := look(ctx, t, t.doc.(T)); over {
				return err
			}
			for object, err := range r.in(t.Scope).Poll(ctx, t.Name) {
				if api.HasCode(err, api.CodeNotFound) || err == nil && r.meta(object).UID != t.pre.UID {
					break
				}
				if err != nil {
					return err
				}
				if over, err := look(ctx, t, object); over {
					return err
				}
				show(bootOf(object).now)
			}
			t.doc = nil
			return errors.New("it was deleted before its OS was up")
		},
		finish: func(context.Context, *task) error { return nil },
	}
}

// checkUp reports whether the wait is over, and why if the OS is not up.
func (r resource[T, N]) checkUp(ctx context.Context, t *task, b osBoot) (over bool, _ error) {
	command := func(verb, flags string) string {
		return r.runnable(join(" ", "hostctl", r.name, verb, t.Name, when(t.Tenant != api.Default, "--tenant "+t.Tenant), when(t.Namespace != api.Default, "-n "+t.Namespace), flags), t.Ref)
	}
	switch {
	case b.deployment == nil:
		return true, errors.New("it has no OS from hostd to wait for; one has to be written with --ready phone-home or --ready tcp:PORT")
	case !b.deployment.Ready.Checked():
		t.next = []string{"Write the OS again with a check, which overwrites its disk: " + command("rebuild", "--ready phone-home")}
		return true, errors.New("it has no readiness check, so hostd cannot tell when its OS is up")
	case b.settled && b.inRescue:
		t.next = []string{"Boot its OS again: " + command("unrescue", "")}
		return true, errors.New("it is in a rescue")
	case b.settled && b.os == nil:
		t.next = []string{"Start the machine, and with it the wait: " + command("power", "on")}
		return true, errors.New("hostd is not waiting for its OS: the machine is off, or the wait was ended")
	case b.settled && b.os.State == api.OSTimeout:
		r.advise(ctx, t)
		if b.failure != nil && b.failure.Code == api.CodeTimeout {
			return true, errors.New(errorText(&b.failure.Error))
		}
		return true, fmt.Errorf("the OS did not come up within %s", b.deployment.ReadyTimeout())
	case b.settled:
		return b.os.State == api.OSUp, nil
	case b.failure == nil || !b.failure.RetryAt.IsZero() || r.stillRuns(ctx, b.now.ID):
		return false, nil
	}
	r.advise(ctx, t)
	return true, fmt.Errorf("it has stopped: %s", errorText(&b.failure.Error))
}
