package rollout

import (
	"cmp"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Caller is who makes, changes or reads a rollout.
type Caller struct {
	Actor string
	Role  api.Role
}

// May refuses a caller a rollout of something that it could not rebuild itself.
func (c Caller) May(spec api.RolloutSpec) error {
	if c.Role == api.RoleUser && !spec.Claims {
		return api.Errorf(api.CodeForbidden, "a token with the role user may roll out only over claims; give --claims")
	}
	return nil
}

// token is the uid of the caller's token, or "" if it has none.
func (c Caller) token(s *record.State) string {
	name, isToken := strings.CutPrefix(c.Actor, "token:")
	if !isToken {
		return ""
	}
	if t := record.Tokens.Get(s, api.Ref{Name: name}); t != nil {
		return t.UID
	}
	return c.Actor // it has just been revoked, and no token has this uid
}

// enter returns a copy of a rollout in another state.
func enter(r *record.Rollout, state api.RolloutState, reason string, now time.Time) *record.Rollout {
	r = record.Edit(r)
	r.State, r.Since, r.Reason, r.ForFailures = state, now, reason, false
	return r
}

// Steer returns a copy of a rollout after a pause, a resume or an abort. A repeat changes nothing.
func (c Caller) Steer(s *record.State, ref api.Ref, uid string, verb api.Verb, now time.Time) (*record.Rollout, error) {
	r, err := record.Rollouts.Lookup(s, ref, uid)
	if err != nil {
		return nil, err
	}
	to, known := map[api.Verb]api.RolloutState{api.VerbPause: api.RolloutPaused, api.VerbResume: api.RolloutRunning, api.VerbAbort: api.RolloutAborted}[verb]
	switch err := c.May(r.Spec); {
	case err != nil:
		return nil, err
	case !known:
		return nil, api.Errorf(api.CodeInvalid, "%.40q is not something that a rollout can be asked", verb)
	case r.State == to:
		return record.Edit(r), nil
	case r.State.Ended():
		return nil, api.Errorf(api.CodeWrongState, "cannot %s rollout %q: it has ended as %s; make a new one", verb, r.Name, r.State)
	case verb != api.VerbResume:
		return enter(r, to, "by request", now), nil
	}
	resumed := enter(r, to, "", now)
	// Failures that came during another kind of pause may not have been seen, so they still count.
	if resumed.ProgressAt, resumed.Token = now, c.token(s); r.ForFailures {
		resumed.Round++
	}
	return resumed, s.CheckActive(r.Scope)
}

// Patch returns a copy of a rollout with other labels, annotations or limits, or nil if nothing changes.
func (c Caller) Patch(r *record.Rollout, patch merge.Patch) (*record.Rollout, error) {
	r = record.Edit(r)
	spec, changed, err := merge.Apply(patch, &r.Meta, r.Spec)
	if err := cmp.Or(c.May(r.Spec), err, checkLimits(&spec)); err != nil || !changed {
		return nil, err
	}
	if r.State.Ended() && spec.RolloutLimits != r.Spec.RolloutLimits {
		return nil, api.Errorf(api.CodeWrongState, "rollout %q has ended as %s, so its limits no longer count; make a new one", r.Name, r.State)
	}
	if r.Spec.RolloutLimits = spec.RolloutLimits; r.Spec != spec {
		return nil, api.Errorf(api.CodeInvalid, "only the limits, labels and annotations of a rollout can be edited; abort it and make another")
	}
	return r, nil
}

// Restored returns a copy of a rollout that has been read from a backup. Its targets may have changed hands since.
func Restored(r *record.Rollout, now time.Time) *record.Rollout {
	if r.State.Ended() {
		return record.Edit(r)
	}
	return enter(r, api.RolloutAborted, "hostd was restored from a backup", now)
}

// Image returns the image of a rollout as it was resolved when that was made.
func Image(key record.Key, r *record.Rollout) (*record.Origin, error) {
	from, err := r.Origin.Open(key, r.UID)
	from.ConfigDrive = r.ConfigDrive
	return &from, err
}
