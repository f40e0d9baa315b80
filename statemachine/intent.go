package statemachine

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// An intent is the consent, held in a task, to write or wipe disks once. This file
// has the ways in which one ends before it is used.

// IntentLifetime is how long a request may wait before it changes a disk or the
// power, and how long a write or a wipe may stay stopped.
const IntentLifetime = 24 * time.Hour

// hasIntent reports whether the host's task or delete has yet to finish a write or a wipe.
func (m *machine) hasIntent() bool {
	if m.Deleting() {
		return m.wipeDue() != ""
	}
	if m.InRounds() {
		return m.Task.Conform.MayDestroy
	}
	return m.Task.Dropped == nil && slices.ContainsFunc(m.remaining(), func(s Step) bool {
		// A live ISO can write to the disks, from the moment that it boots.
		return (steps[s].changesDisks && m.applies(s)) || (m.State == api.StateProvisioning && m.env.Live)
	})
}

// Withdrawn reports whether the host is stopped in a deploy whose intent has ended. It keeps its
// image and first-boot data for a new provision or rebuild, and a retry does not resume it.
func (h Host) Withdrawn() bool { return h.State == api.StateProvisioning && h.Task.Dropped != nil }

func (m *machine) canLapse() bool {
	return m.Busy() && !m.Deleting() && m.Task.Dropped == nil && m.Registered && m.unknown() == nil
}

// tooOldToStart reports whether the task has changed no disk in the day since it was asked for.
func (m *machine) tooOldToStart() bool {
	return m.canLapse() && !m.Task.Touched && !m.now.Before(m.Task.At.Add(IntentLifetime))
}

// lapsesAt is when the task will have waited too long. It is zero if the task can go on for ever.
func (m *machine) lapsesAt() time.Time {
	switch t := m.Task; {
	case !m.canLapse(), t.Step == StepBurnIn && !t.Paused:
	case !t.Touched && !t.Halted:
		return t.At.Add(IntentLifetime)
	case !m.hasIntent():
	case t.Halted:
		return cmp.Or(m.Error, &api.Failure{At: t.StepSince}).At.Add(IntentLifetime)
	case t.Paused:
		return t.StepSince.Add(IntentLifetime)
	case m.env.Started.Sub(t.StepSince) > steps[t.Step].limit+IntentLifetime:
		return m.env.Started // hostd was down for a day after the step must have ended
	}
	return time.Time{}
}

// lapse ends a task that has waited too long, and reports whether it did.
func (m *machine) lapse() bool {
	if at := m.lapsesAt(); at.IsZero() || m.now.Before(at) {
		return false
	}
	const format = "the %s %s, so it was dropped; ask again if it is still wanted"
	switch t := m.Task; {
	case t.Touched || t.Halted:
		m.drop(api.Errorf(api.CodeLapsed, format, t.Verb, "was stopped for over a day"))
	case t.Step == StepBurnIn:
		m.withdraw(api.Errorf(api.CodeLapsed, format, t.Verb, "was stopped by maintenance and could not start over within a day of the request"))
	default:
		m.withdraw(api.Errorf(api.CodeLapsed, format, t.Verb, "could not start within a day"))
	}
	return true
}

// Edited says that the terms on which a write or a wipe was asked for have been changed in
// the spec. That ends the intent, which was consent to something else.
type Edited struct {
	// KeepList is set if the keep list has changed. That is refused while disks are being changed.
	KeepList bool
	// LessCleaning is set if the mode of cleaning is weaker than it was.
	LessCleaning bool
}

func (e Edited) apply(m *machine) error {
	t, what := m.Task, ""
	switch {
	case e.KeepList && t.Touched && !t.Halted:
		return api.Errorf(api.CodeWrongState, "it is too late to change the keep list for the %s that is under way; abort that, or wait", t.Verb)
	case e.KeepList:
		what = "keep list"
		if len(m.env.Spec.KeepDisks) > 0 { // a disk is kept for the data on it
			m.forgetWipe()
		}
	case e.LessCleaning && !t.Touched && (t.Verb == api.VerbDeprovision || t.Verb == api.VerbDelete):
		what = "cleaning mode"
	}
	err := api.Errorf(api.CodeCancelled, "the host's %s was changed, so the %s was dropped; ask again if it is still wanted", what, t.Verb)
	switch {
	case what == "" || !m.hasIntent():
	case m.Deleting() && !e.KeepList && m.env.Spec.Cleaning != api.CleanNone:
		// The host would be gone, with no wipe at all, before anyone could ask again.
		return api.Errorf(api.CodeWrongState, "the host's delete has been asked for with its wipe; shorten its deadline, or turn cleaning off to skip the wipe")
	case m.Deleting():
		m.skipWipe("the host's " + what + " was changed after the delete was asked for")
		m.beginCleanup()
	case t.Halted:
		m.drop(err)
	default:
		m.withdraw(err)
	}
	return nil
}

// Replaced says that whatever machine is now at the BMC's address has been accepted as this
// host. Nothing that was asked of the old machine is done to the new one, which may be in use.
type Replaced struct{}

func (Replaced) apply(m *machine) error {
	m.FailedBurnIn = nil
	m.Doubted = m.Doubted || m.env.Claim != "" || m.WipedTo(api.CleanMetadata)
	m.forgetWipe()
	m.endBoot()
	awaited := m.AwaitsOS()
	m.endRescue()
	if m.stoppedOS(); awaited { // the disks may have come along, and whoever waits must not be told that the OS is up
		m.expectOS()
	}
	m.Power, m.NextBoot = api.PowerUnknown, NextBoot{}
	m.doubtSettled()
	m.Park, m.Awake, m.Media, m.FailedWipe = Park{}, false, m.Media && m.LiveMedia, ""
	switch {
	case !m.Registered:
	case m.Deleting():
		const reason = "the host's hardware was replaced after the delete was asked for"
		m.skipWipe(reason)
		m.leaveOn(reason)
		m.Unsettled = Unsettled{} // nothing is booted or powered off now
		m.beginCleanup()
	case m.Busy():
		m.Task.Begun = m.Task.Touched // only the disks can have come along, so an abort has nothing else to undo
		m.drop(api.Errorf(api.CodeCancelled, "the host's hardware was replaced, so the %s was dropped; ask again if it is still wanted", m.Task.Verb))
	}
	return nil
}

// cancelStep makes sure that whatever is in flight no longer counts, and notes why.
func (m *machine) cancelStep(err *api.Error) *api.Failure {
	m.interrupt()
	m.Run++
	m.note(err, "withdrawn")
	return m.Error
}

// drop ends a task where it stands. Unlike withdraw it starts nothing to undo the task,
// because nobody is there to ask for that, or the machine is no longer the same.
func (m *machine) drop(err *api.Error) {
	t, cause, unfinished := m.Task, m.Error, m.hasIntent()
	why := m.cancelStep(err)
	switch {
	case m.State == api.StateProvisioning:
		m.Task.Dropped, m.Task.Paused = why, false
		m.Task.halt()
		if t.Halted { // why it stopped is still what there is to mend
			m.Error = cause
		}
	case t.Verb == api.VerbConform, !t.Touched && t.From != "" && (t.Wipe != "" || !t.Release):
		m.rest(t.From, why)
	case unfinished || t.Dropped != nil && t.Wipe != "":
		m.rest(api.StateQuarantined, why)
	case m.Resting():
		m.rest(m.State, why)
	default:
		m.rest(api.StateAvailable, why)
	}
}

// withdraw drops the task, and leaves the host as near to how it was as it
// can. It never leads to a wipe.
func (m *machine) withdraw(err *api.Error) {
	t := m.Task
	why := m.cancelStep(err)
	m.Park = Park{}
	switch {
	case m.InRounds():
		if m.endRounds(why); !m.Settling() {
			m.advance() // which ends the task at once if there is nothing to undo, even in maintenance
		}
	case m.Resting():
		m.rest(m.State, why)
	case t.From == api.StateProvisioned && !t.Touched && (t.Begun || (t.Step == StepBootPowerOff && m.Power == api.PowerOn)):
		// The OS is undamaged. It is started again if it was stopped, or may have been.
		back := Task{Verb: api.VerbPower, Power: api.SetPower{Action: api.TurnOn, Hard: true}, Dropped: why}
		if t.Begun {
			back.Power.Action = api.Reboot
		}
		m.begin(t.From, back)
	case !t.Begun && t.From != "":
		m.rest(t.From, why)
	case m.State == api.StateInspecting:
		m.rest(api.StateAvailable, why)
	case m.State == api.StateProvisioning && t.Verb == api.VerbProvision:
		m.begin(api.StateDeprovisioning, Task{Verb: api.VerbAbort, Dropped: why})
	case m.cleaningUp() && t.Wipe != "":
		// The rest of the plan still runs, and powers off.
		m.Task.Dropped, m.FailedWipe = why, ""
		m.Task.goTo("")
	case m.State == api.StateProvisioning && m.hasIntent():
		m.Task.Dropped = why
		m.Task.halt()
	default:
		m.Task.halt()
	}
}
