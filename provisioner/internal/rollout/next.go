package rollout

import (
	"fmt"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// batch is how many targets of a rollout that is over are tidied in one transaction, which keeps it short.
const batch = 500

// Step is what is due for a rollout. Storing it leads to the next one.
type Step struct {
	Put    []record.Record
	Remove []*record.Target
	// Start is the target to rebuild, if there is one.
	Start *record.Target
	// WakeAt is when to look again if nothing changes. It is zero if there is no need.
	WakeAt time.Time
}

// Due reports whether there is anything to store.
func (s Step) Due() bool { return len(s.Put)+len(s.Remove) > 0 || s.Start != nil }

// fleet is a stored rollout among the other records.
type fleet struct {
	s *record.State
	*record.Rollout
}

func (f fleet) count(set record.TargetSet) int { return f.s.CountIndex(set.Of(f.UID)) }

func (f fleet) in(state api.TargetState) int { return f.count(record.InState(state)) }

func (f fleet) failures() int { return f.count(record.FailedIn(f.Round)) }

func (f fleet) first(set record.TargetSet, n int) []*record.Target {
	return record.Take(record.Targets.Indexed(f.s, set.Of(f.UID)), n)
}

// Next returns what is due for the rollout with a uid, which may have been removed.
func Next(s *record.State, uid string, now time.Time) Step {
	f := fleet{s, s.Rollout(uid)}
	switch {
	case f.Rollout == nil:
		return Step{Remove: record.Take(record.Scan[*record.Target](s, record.TargetPrefix(uid), ""), batch)}
	case f.State.Ended():
		return f.letGo()
	}
	if r := f.stop(now); r != nil {
		return Step{Put: []record.Record{r}}
	}
	if f.State != api.RolloutRunning || f.in(api.TargetPending) == 0 {
		return Step{}
	}
	t := f.pick()
	if t != nil && len(s.Terminating(s.Host(t.Host).Scope)) > 0 { // that delete has yet to reach a claim's host
		t = record.Edit(t)
		leave(t, deleted)
		return Step{Put: []record.Record{t}}
	}
	return Step{Start: t, WakeAt: f.ProgressAt.Add(statemachine.IntentLifetime)}
}

// letGo stops following some targets of a rollout that has ended. One that is being rebuilt gets its result first.
func (f fleet) letGo() (step Step) {
	for _, t := range f.first(record.Watched, batch) {
		t = record.Edit(t)
		leave(t, "the rollout was aborted")
		step.Put = append(step.Put, t)
	}
	return step
}

// stop returns a live rollout as ended or paused if it has to be, or else nil.
func (f fleet) stop(now time.Time) *record.Rollout {
	pending, failures := f.in(api.TargetPending), f.failures()
	over := pending+f.in(api.TargetRebuilding) == 0
	pauseForFailures := func(why string) *record.Rollout {
		failed := " failed, "
		if failures < f.in(api.TargetFailed) {
			failed = " failed since it was resumed, "
		}
		r := enter(f.Rollout, api.RolloutPaused, record.Counted(failures, noun(f.Spec))+failed+why, now)
		r.ForFailures = true
		return r
	}
	switch {
	case len(f.s.Terminating(f.Scope)) > 0:
		return enter(f.Rollout, api.RolloutAborted, "its namespace is being deleted", now)
	case over && f.in(api.TargetFailed) > 0:
		return enter(f.Rollout, api.RolloutFailed, record.Counted(f.in(api.TargetFailed), noun(f.Spec))+" failed", now)
	case over:
		return enter(f.Rollout, api.RolloutDone, "", now)
	case f.State == api.RolloutPaused || pending == 0:
		return nil
	case failures >= f.Spec.MaxFailures:
		return pauseForFailures(fmt.Sprint("and the limit is ", f.Spec.MaxFailures))
	case failures > 0 && f.onlyFailuresAreDown() && f.pick() == nil:
		return pauseForFailures("and those that are down leave no room for another rebuild")
	case !now.Before(f.ProgressAt.Add(statemachine.IntentLifetime)):
		return enter(f.Rollout, api.RolloutPaused, "it has started no rebuild for a day", now)
	case f.lostToken(now):
		return enter(f.Rollout, api.RolloutPaused, "the token that it ran under has expired or been revoked", now)
	}
	return nil
}

func (f fleet) lostToken(now time.Time) bool {
	if f.Token == "" {
		return false
	}
	t := record.Find[*record.Token](f.s, record.ByUID(f.Token))
	return t == nil || t.Expired(now)
}

// onlyFailuresAreDown reports whether waiting is unlikely to make room, as every unavailable target has failed and is broken.
func (f fleet) onlyFailuresAreDown() bool {
	for t := range record.Targets.Indexed(f.s, record.Unavailable.Of(f.UID)) {
		if t.State != api.TargetFailed || !t.Broken {
			return false
		}
	}
	return true
}

// pick returns the target that the limits let start now, or nil.
func (f fleet) pick() *record.Target {
	// Until the image has worked once, no more targets are risked than may fail.
	if f.in(api.TargetDone) == 0 && f.in(api.TargetRebuilding)+f.failures() >= f.Spec.MaxFailures {
		return nil
	}
	// A broken target is unavailable already, so it goes first and only other rebuilds are in its way.
	if t := f.pickFrom(record.Broken, record.InState(api.TargetRebuilding)); t != nil {
		return t
	}
	return f.pickFrom(record.Serving, record.Unavailable)
}

// pickFrom returns the first of the candidates that would not take the counted set past a limit.
// It passes over only groups that are full, and there are fewer of those than MaxUnavailable.
func (f fleet) pickFrom(candidates, counted record.TargetSet) *record.Target {
	if f.count(counted) >= f.Spec.MaxUnavailable {
		return nil
	}
	for group := range f.s.IndexBranches(candidates.Of(f.UID)) {
		if f.Spec.PerLabel == "" || f.s.CountIndex(counted.Of(f.UID)+group) < f.Spec.MaxPerLabel {
			return record.Take(record.Targets.Indexed(f.s, candidates.Of(f.UID)+group), 1)[0]
		}
	}
	return nil
}

// waiting says what a running rollout waits for.
func (f fleet) waiting() string {
	const most = 3
	var parts []string
	for _, t := range f.first(record.Unavailable, most) {
		if t.State == api.TargetRebuilding {
			parts = append(parts, t.Name+" to be rebuilt")
		} else {
			parts = append(parts, t.Name+" to be back in service ("+t.Down+")")
		}
	}
	if more := f.count(record.Unavailable) - most; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, ", ")
}
