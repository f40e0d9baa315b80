package api

import "time"

// Rollout rebuilds the hosts or claims that a selector matched when it was made, a few at a time.
type Rollout struct {
	Meta
	Spec   RolloutSpec   `json:"spec"`
	Status RolloutStatus `json:"status"`
}

// NewRollout is a request to start a rollout, or to plan one.
type NewRollout struct {
	NewMeta
	Spec     RolloutSpec `json:"spec"`
	Consents []string    `json:"consents,omitzero" doc:"The consents of a plan's targets. If this is given, a target is left out unless it and the image are still as the plan had them."`
}

// The limits of a rollout.
const (
	MaxRolloutTargets = 10_000
	// MaxRolloutLimit is the largest value of each of the RolloutLimits.
	MaxRolloutLimit = 1000
)

// The verbs of a rollout, besides abort.
const (
	VerbPause  Verb = "pause"
	VerbResume Verb = "resume"
)

// RolloutSpec says what to rebuild, and with what. Only its limits can be edited.
type RolloutSpec struct {
	Selector string `json:"selector" doc:"Picks the targets from the rollout's namespace, once."`
	Claims   bool   `json:"claims,omitempty" doc:"The targets are claims, and not hosts."`
	Image    string `json:"image" doc:"An http(s) URL, which is returned without its query, or the name of an image."`
	Checksum string `json:"checksum,omitempty" doc:"A digest, or the URL of a checksum file. Only with a URL."`
	PerLabel string `json:"perLabel,omitempty" doc:"A label, such as rack, for each value of which maxPerLabel holds. A claim that lacks it has its host's."`
	Rewrite  bool   `json:"rewrite,omitempty" doc:"Also rebuild the targets that have the image already."`

	AllowUnbootable bool `json:"allowUnbootable,omitempty" doc:"Accept an image that firmware would not boot."`

	// What Startup leaves out is the named image's, and then each target's own.
	Startup
	RolloutLimits
}

// RolloutLimits say how much of a fleet a rollout may put at risk.
type RolloutLimits struct {
	MaxUnavailable int `json:"maxUnavailable,omitempty" doc:"How many targets may be out of service at once, for whatever reason. The default is 1."`
	MaxPerLabel    int `json:"maxPerLabel,omitempty" doc:"The same for each value of perLabel. The default is 1."`
	MaxFailures    int `json:"maxFailures,omitempty" doc:"The rollout pauses once this many targets have failed. The default is 1."`
}

// RolloutState is whether a rollout starts rebuilds.
type RolloutState string

// The states of a rollout. The last three are final.
const (
	RolloutRunning RolloutState = "running"
	RolloutPaused  RolloutState = "paused"
	// RolloutDone has no target left, and none that failed. Some may have been skipped.
	RolloutDone RolloutState = "done"
	// RolloutFailed has no target left, and some that failed.
	RolloutFailed  RolloutState = "failed"
	RolloutAborted RolloutState = "aborted"
)

// Ended reports whether the state is final.
func (s RolloutState) Ended() bool { return s != RolloutRunning && s != RolloutPaused }

// RolloutStatus is how far a rollout has got.
type RolloutStatus struct {
	State    RolloutState `json:"state" doc:"running, paused, done, failed or aborted."`
	Since    time.Time    `json:"since" doc:"When the state was entered."`
	Reason   string       `json:"reason,omitempty" doc:"Why it is paused, has failed or was aborted."`
	Waiting  string       `json:"waiting,omitempty" doc:"What a running rollout waits for."`
	Digest   string       `json:"digest,omitempty" doc:"The image's checksum, if every target is held to one."`
	Warnings []string     `json:"warnings,omitempty"`

	Targets     int `json:"targets" doc:"The sum of the next five."`
	Pending     int `json:"pending"`
	Rebuilding  int `json:"rebuilding"`
	Done        int `json:"done"`
	Failed      int `json:"failed"`
	Skipped     int `json:"skipped"`
	Unavailable int `json:"unavailable" doc:"The targets that count against maxUnavailable."`

	Notable []RolloutTarget `json:"notable,omitempty" doc:"Up to 10 of the targets that have failed, are unavailable or were skipped."`
}

// TargetState is what a rollout has done with one target.
type TargetState string

// The states of a target.
const (
	TargetPending TargetState = "pending"
	// TargetRebuilding lasts until the OS is up or, with no readiness check, until the host is provisioned.
	TargetRebuilding TargetState = "rebuilding"
	TargetDone       TargetState = "done"
	TargetFailed     TargetState = "failed"
	TargetSkipped    TargetState = "skipped"
)

// RolloutTarget is one host or claim of a rollout.
type RolloutTarget struct {
	Name    string      `json:"name"`
	UID     string      `json:"uid"`
	State   TargetState `json:"state" doc:"pending, rebuilding, done, failed or skipped."`
	From    string      `json:"from,omitempty" doc:"The image that it had when the rollout was made."`
	Group   string      `json:"group,omitempty" doc:"A host's value of perLabel."`
	Reason  string      `json:"reason,omitempty" doc:"Why it was skipped."`
	Error   *Error      `json:"error,omitempty" doc:"Why it failed."`
	Down    string      `json:"down,omitempty" doc:"Why it is out of service, unless the rollout is rebuilding it."`
	Consent string      `json:"consent,omitempty" doc:"In a plan, for a pending target: what to send in consents."`
}

// RolloutPlan is the rollout that a request would make now.
type RolloutPlan struct {
	Spec     RolloutSpec     `json:"spec" doc:"With its defaults filled in."`
	Digest   string          `json:"digest,omitempty" doc:"The image's checksum, if every target would be held to one."`
	Warnings []string        `json:"warnings,omitempty"`
	Targets  []RolloutTarget `json:"targets" nullable:"false"`
}

// Upcoming is the rollout that a host or a claim waits for.
type Upcoming struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}
