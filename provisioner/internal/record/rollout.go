package record

import (
	"fmt"
	"iter"
	"net/url"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Rollout is the consent to rebuild some hosts or claims. Each of those has a Target, so a step rewrites only small records.
type Rollout struct {
	api.Meta
	// Spec is as it is shown. Origin and ConfigDrive are its image as that was when the rollout was made.
	Spec        api.RolloutSpec `json:"spec"`
	Origin      Sealed[Origin]  `json:"origin"`
	ConfigDrive api.ConfigDrive `json:"configDrive,omitempty"`
	Digest      string          `json:"digest,omitempty"`
	Warnings    []string        `json:"warnings,omitempty"`
	// Confined is set if a tenant made it. Token is the uid of the token that made or last resumed it, if one did.
	Confined bool   `json:"confined,omitempty"`
	Token    string `json:"token,omitempty"`

	State  api.RolloutState `json:"state"`
	Since  time.Time        `json:"since"`
	Reason string           `json:"reason,omitempty"`
	// ForFailures is set while failures are why it is paused. Round counts the resumes from such a pause.
	ForFailures bool `json:"forFailures,omitempty"`
	Round       int  `json:"round,omitempty"`
	// ProgressAt is when it was made, was resumed or last started a rebuild.
	ProgressAt time.Time `json:"progressAt"`
}

// EndedRollouts starts the index keys of the rollouts that have ended, oldest first.
const EndedRollouts = "ended-rollout/"

// Metadata implements Object.
func (r *Rollout) Metadata() *api.Meta { return &r.Meta }

// Key implements Record.
func (r *Rollout) Key() string { return Rollouts.Key(r.Ref) }

// IndexKeys implements Record.
func (r *Rollout) IndexKeys() []string {
	if r.State.Ended() {
		return []string{ByUID(r.UID), EndedRollouts + sortable(r.Since) + r.UID}
	}
	return []string{ByUID(r.UID)}
}

// Live reports whether there is a rollout, and it may yet start a rebuild.
func (r *Rollout) Live() bool { return r != nil && !r.State.Ended() }

// Rollout returns the rollout with a uid, or nil.
func (s *State) Rollout(uid string) *Rollout { return Find[*Rollout](s, ByUID(uid)) }

// Target is one host or claim of a rollout. It can outlast its rollout by a moment.
type Target struct {
	api.RolloutTarget
	// Rollout and Host are uids. Host is empty for a claim that had none.
	Rollout string `json:"rollout"`
	Host    string `json:"host,omitempty"`
	// Tenant is whose limit it counts against.
	Tenant string `json:"tenant"`
	// Base is the deployment that the rollout may replace, and Deployment the one that it has asked for.
	Base       string `json:"base,omitempty"`
	Deployment string `json:"deployment,omitempty"`
	// Broken is set if all that has it down is a deploy that failed, so that a rebuild takes nothing out of service.
	Broken bool `json:"broken,omitempty"`
	// Round is the rollout's at the time that the target failed.
	Round int `json:"round,omitempty"`
	// Followed is set for as long as each change to its host is noted here.
	Followed bool `json:"followed,omitempty"`
}

// TargetSet is one of the indexes of a rollout's targets.
type TargetSet string

// The sets, besides those of InState and FailedIn.
const (
	// Unavailable targets are being rebuilt or are down.
	Unavailable TargetSet = "unavailable"
	// Serving and Broken targets are the pending ones that could be rebuilt now.
	Serving TargetSet = "serving"
	Broken  TargetSet = "broken"
	// Watched targets are followed, and are not being rebuilt.
	Watched TargetSet = "watched"
)

// InState is the set of the targets in a state.
func InState(state api.TargetState) TargetSet { return TargetSet(state) }

// FailedIn is the set of the targets that failed in a round, and have not recovered.
func FailedIn(round int) TargetSet { return TargetSet(fmt.Sprint("round-", round)) }

// Of starts the index keys of the set in a rollout. A branch for each group follows.
func (set TargetSet) Of(rollout string) string { return "target/" + rollout + "/" + string(set) + "/" }

// TargetPrefix starts the keys of a rollout's targets, which end in their names.
func TargetPrefix(rollout string) string { return string(Targets) + rollout + "/" }

func byFollowedHost(uid string) string { return "followed/" + uid + "/" }

// Key implements Record.
func (t *Target) Key() string { return TargetPrefix(t.Rollout) + t.Name }

// IndexKeys implements Record.
func (t *Target) IndexKeys() (keys []string) {
	rest := url.PathEscape(t.Group) + "/" + t.Name
	add := func(set TargetSet, member bool) {
		if member {
			keys = append(keys, set.Of(t.Rollout)+rest)
		}
	}
	pending, rebuilding := t.State == api.TargetPending, t.State == api.TargetRebuilding
	add(InState(t.State), true)
	add(Unavailable, rebuilding || t.Down != "")
	add(Serving, pending && t.Down == "")
	add(Broken, pending && t.Broken)
	add(Watched, t.Followed && !rebuilding)
	if t.State == api.TargetFailed {
		add(FailedIn(t.Round), true)
	}
	if t.Followed {
		keys = append(keys, byFollowedHost(t.Host)+t.Rollout)
	}
	return keys
}

// TargetsOn yields the targets that follow the host with a uid.
func (s *State) TargetsOn(host string) iter.Seq[*Target] {
	return Targets.Indexed(s, byFollowedHost(host))
}

// RolloutOn returns the live rollout that has yet to finish with a host, and its target, or nil.
func (s *State) RolloutOn(host string) (*Rollout, *Target) {
	for t := range s.TargetsOn(host) {
		if r := s.Rollout(t.Rollout); r.Live() && (t.State == api.TargetPending || t.State == api.TargetRebuilding) {
			return r, t
		}
	}
	return nil, nil
}
