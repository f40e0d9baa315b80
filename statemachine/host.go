package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Host is the stored lifecycle of one machine. The zero value is a new host.
type Host struct {
	State api.State    `json:"state"`
	Since time.Time    `json:"since"`
	Power api.Power    `json:"power"`
	Error *api.Failure `json:"error,omitempty"`
	// Disks is the worst state of any disk and of Env.Drives. Seen has each disk's, and is nil until an agent has looked.
	Disks api.DiskState  `json:"disks"`
	Seen  *api.SeenDisks `json:"seenDisks,omitempty"`

	// Registered is set once hostd may act on the machine.
	Registered bool `json:"registered,omitempty"`
	// Adopted is set while the machine runs an OS that hostd did not write.
	Adopted bool `json:"adopted,omitempty"`
	// WasAdopted is set with Adopted, and lasts until the host is available again. A rebuild clears Adopted as it
	// starts, and a backend that then refuses the rebuild must still be allowed to undeploy the adopted OS.
	WasAdopted bool `json:"wasAdopted,omitempty"`
	// Media is set from before an insert until after an eject.
	Media bool `json:"media,omitempty"`
	// LiveMedia is set while that media is a live ISO or a rescue's, which a running OS may need.
	LiveMedia bool `json:"liveMedia,omitempty"`
	// Live is set while the host's OS is a live ISO.
	Live bool `json:"live,omitempty"`
	// Awake is set from before a power-on for the agent until hostd sees that the machine is off.
	Awake bool `json:"awake,omitempty"`
	// Owed is the wipe that a quarantined host did not get when its claim was released. A retry or a delete does it.
	Owed api.CleaningMode `json:"owed,omitempty"`
	// FailedWipe is any other wipe whose failure quarantined the host. A retry, or a delete that asks to wipe, tries it again.
	FailedWipe api.CleaningMode `json:"failedWipe,omitempty"`
	// Quarantine is why the host is quarantined. Unlike Error, it outlasts a change of power.
	Quarantine *api.Failure `json:"quarantine,omitempty"`
	// FailedBurnIn keeps the host out of pools until a burn-in passes, the hardware is replaced or a retry accepts it.
	FailedBurnIn *api.Failure `json:"failedBurnIn,omitempty"`
	// DisksAtBackup is what was known of the disks before a restore. It is kept until they are wiped.
	DisksAtBackup api.DiskState `json:"disksAtBackup,omitempty"`
	// Doubted is set if a restore, new hardware, a boot-once or a change of volumes has come since the disks were wiped or a
	// claim got them, or if they were adopted after use. They then count neither as that claim's own nor as never used.
	// It is kept until they are wiped.
	Doubted bool `json:"doubted,omitempty"`
	// Run numbers the tries at steps, so that a late result is never mistaken
	// for that of the current one.
	Run uint64 `json:"run"`

	Task     Task     `json:"task,omitzero"`
	Boot     Boot     `json:"boot,omitzero"`
	OS       OS       `json:"os,omitzero"`
	Warm     Warm     `json:"warm,omitzero"`
	Park     Park     `json:"park,omitzero"`
	Deletion Deletion `json:"deletion,omitzero"`

	Rescue   Rescue   `json:"rescue,omitzero"`
	NextBoot NextBoot `json:"nextBoot,omitzero"`

	Unsettled Unsettled `json:"unsettled,omitzero"`
}

// Task is the host's current work. A task that writes or wipes is also the user's
// consent to do so once: only a Request makes it, and it is gone when its plan ends.
type Task struct {
	Verb  api.Verb         `json:"verb"`
	At    time.Time        `json:"at"`
	Wipe  api.CleaningMode `json:"wipe,omitempty"`
	Power api.SetPower     `json:"power,omitzero"`
	// Rescue is the id of the rescue that the task is to begin, and Device is what a boot-once picks.
	Rescue string         `json:"rescue,omitempty"`
	Device api.BootDevice `json:"device,omitempty"`
	// Conform is the progress of a conform.
	Conform Conforming `json:"conform,omitzero"`
	// BurnIn is how long a burn-in runs.
	BurnIn time.Duration `json:"burnIn,omitempty"`
	// Release marks the deprovision that deletes a claim.
	Release bool `json:"release,omitempty"`
	// From is the state to go back to if the task is dropped. It is empty when
	// there is no way back.
	From api.State `json:"from,omitempty"`

	Step      Step      `json:"step,omitempty"`
	StepSince time.Time `json:"stepSince,omitzero"`
	// Job is the Run at which the step was entered. Back-off does not change it.
	Job      uint64    `json:"job,omitempty"`
	Attempts int       `json:"attempts,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
	Reboots  int       `json:"reboots,omitempty"`

	// Admitted is set while the task holds a deploy slot.
	Admitted bool `json:"admitted,omitempty"`
	// Unhurried is set while a person has to boot the machine. That can take a
	// day, so the task neither holds a deploy slot nor queues for one.
	Unhurried bool `json:"unhurried,omitempty"`
	// Begun is set once more may have happened to the machine than a power-off.
	Begun bool `json:"begun,omitempty"`
	// Touched is set once a disk may have been changed.
	Touched bool `json:"touched,omitempty"`
	// Arriving is set if the task went past fetch-image before the image was verified, and Ahead if it may write some of it even so.
	Arriving bool `json:"arriving,omitempty"`
	Ahead    bool `json:"ahead,omitempty"`
	// Halted is set while the task waits for a person.
	Halted bool `json:"halted,omitempty"`
	// Paused is set while maintenance holds the task up.
	Paused bool `json:"paused,omitempty"`
	// Unasked is set if hostd began the task by itself, to restart an OS that kexec did not bring up.
	Unasked bool `json:"unasked,omitempty"`
	// Ticket names the agent that may load the OS's kernel. A halt or a pause ends it.
	Ticket string `json:"ticket,omitempty"`
	// Dropped is why the task's write or wipe will not happen.
	Dropped *api.Failure `json:"dropped,omitempty"`
}

// wipe is the wipe that the task is still meant to do, or "".
func (t Task) wipe() api.CleaningMode {
	if t.Dropped != nil {
		return ""
	}
	return t.Wipe
}

// halt stops the task until a person acts, and gives its deploy slot back.
func (t *Task) halt() { t.Halted, t.Admitted, t.RetryAt, t.Ticket = true, false, time.Time{}, "" }

// goTo puts the task at a step, which ends a halt. The empty step is the start of the plan.
func (t *Task) goTo(step Step) { t.Step, t.Halted = step, false }

// Boot is one boot of the agent. The agent's token is valid only while its Boot is stored.
type Boot struct {
	ID    string    `json:"id"`
	Since time.Time `json:"since,omitzero"`
	// On is set once the machine has been powered on for this boot.
	On bool `json:"on,omitempty"`
}

// Deletion is a stored delete.
type Deletion struct {
	RequestedAt time.Time `json:"requestedAt"`
	Deadline    time.Time `json:"deadline"`
	// Allowed is the time that was left when the deadline was set.
	Allowed time.Duration    `json:"allowed"`
	Wipe    api.CleaningMode `json:"wipe,omitempty"`
	// Leave is why power and disks are left alone, if they are.
	Leave string `json:"leave,omitempty"`
	// NoOS is set if the host had no OS in service when the delete came. A restore needs to know.
	NoOS bool `json:"noOS,omitempty"`
	// Grace is set once a deadline missed during downtime has been extended.
	Grace bool `json:"grace,omitempty"`
	// Steps records how each step of cleanup ended. It is complete when the host is removed.
	Steps []api.CleanupStep `json:"steps,omitempty"`
}

// Env is what the lifecycle depends on besides the host itself.
type Env struct {
	Spec   api.HostSpec
	Driver api.Capabilities
	// Drives is the worst state of the drives behind RAID controllers, which no agent sees. It is empty if they hold no known data.
	Drives api.DiskState
	// Live says that the image being provisioned is a live ISO.
	Live bool
	// Startup has the readiness check of the OS that was last written, and the hand-over of the one that is being written.
	Startup api.Startup
	// Claim is the wipe that the host's claim was promised. It is empty if no claim holds the host.
	Claim api.CleaningMode
	// SlotFree says whether this host could take a deploy slot.
	SlotFree bool
	// Started is when the daemon started. Downtime does not count against a step.
	Started time.Time
	// ScopeDeadline, if set, is when the host's namespace or tenant has to be gone.
	// The Grace that a delete gets after downtime never runs past it.
	ScopeDeadline time.Time
	// AgentIdle is how long an agent with no work stays up.
	AgentIdle time.Duration
	// BootStage goes into the error when a boot times out.
	BootStage api.BootStage
}

// Busy reports whether there is a task, stopped or not.
func (h Host) Busy() bool { return h.Task.Verb != "" }

// Deleting reports whether a delete is stored.
func (h Host) Deleting() bool { return !h.Deletion.RequestedAt.IsZero() }

// Queued reports whether the host waits for a deploy slot.
func (h Host) Queued() bool {
	t := h.Task
	return h.State == api.StateProvisioning && !t.Admitted && !t.Unhurried && !t.Halted && !t.Paused
}

// Paused reports whether maintenance holds the host's work up. It never holds up
// a delete or a release, because those have to finish.
func (h Host) Paused(spec api.HostSpec) bool {
	return spec.Maintenance != "" && !h.Deleting() && !h.Task.Release
}

// Phase says whether a host has a task, and whether that task is moving.
type Phase string

// The phases. They are derived from the Task, and are not stored.
const (
	// PhaseIdle is a host with no task.
	PhaseIdle Phase = "idle"
	// PhaseQueued is a task that waits for a deploy slot.
	PhaseQueued Phase = "queued"
	// PhaseRunning is a task whose step is running, or is backing off before its next try.
	PhaseRunning Phase = "running"
	// PhasePaused is a task that waits for maintenance to end.
	PhasePaused Phase = "paused"
	// PhaseHalted is a task that has stopped on an error and waits for a person.
	PhaseHalted Phase = "halted"
)

// Phase returns the host's phase. A task that is both halted and paused counts
// as halted, because the end of maintenance would not restart it.
func (h Host) Phase() Phase {
	switch {
	case !h.Busy():
		return PhaseIdle
	case h.Task.Halted:
		return PhaseHalted
	case h.Task.Paused:
		return PhasePaused
	case h.Queued():
		return PhaseQueued
	}
	return PhaseRunning
}

// Resting reports whether the host is in a state that it stays in until asked.
func (h Host) Resting() bool { return states[h.State].resting }
