package statemachine

import (
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Input is something that happened to a host: a Request, a Result, a Poll, Loaded, Up, Cooled, Silent,
// Mended, Edited, Swapped, Replaced or Restored. Nil means only that time has passed or the Env has changed.
type Input interface{ apply(*machine) error }

// Decision is what to store and then what to do.
type Decision struct {
	Host Host
	// Step should be running, as try number Host.Run. Anything else should be
	// cancelled. It is empty when there is nothing to run.
	Step Step
	// WakeAt is when to ask again if nothing else happens first.
	WakeAt time.Time
	// Remove says that cleanup is over, and Host.Deletion.Steps is complete.
	Remove bool
	// Unbind says that the host is not fit for its claim, which has to wait for another.
	Unbind bool
	Events []api.Event
}

// machine is a host in the middle of one call of Next.
type machine struct {
	Host
	env Env
	now time.Time
	out Decision
}

// Next returns the host after the input, and its next step. The only errors
// are refused requests.
func Next(h Host, env Env, in Input, now time.Time) (Decision, error) {
	m := &machine{Host: h, env: env, now: now}
	if m.State == "" {
		m.State, m.Since, m.Power, m.Disks = api.StateDiscovered, now, api.PowerUnknown, api.DisksUnknown
	}
	// No input may resume what has lapsed while nobody was looking. But work in a backup
	// has most likely run since, so a restore must not treat it as never started.
	if _, restored := in.(Restored); !restored {
		m.lapse()
	}
	if in != nil {
		if err := in.apply(m); err != nil {
			return Decision{}, err
		}
	}
	for m.move() {
		m.out.WakeAt = time.Time{}
	}
	if at := m.lapsesAt(); !at.IsZero() {
		m.wakeAt(at)
	}
	m.out.Host = m.Host
	return m.out, nil
}

// move makes one transition and returns true, or decides what to wait for.
func (m *machine) move() bool {
	if m.env.Driver.ByHand() { // with no BMC, hostd can neither see the power and media nor change them
		m.Power, m.Awake, m.Media = api.PowerUnknown, false, false
	}
	if m.Deleting() {
		if !m.now.Before(m.Deletion.Deadline) {
			return m.deadlinePassed()
		}
		m.wakeAt(m.Deletion.Deadline)
	}
	switch unknown := m.unknown(); {
	case m.out.Remove:
		return false
	case unknown != nil:
		m.haltUnknown(unknown)
		return false
	case m.State == api.StateDiscovered && m.env.Spec.BMC.Address != "" && !m.env.Spec.Held:
		m.begin(api.StateRegistering, Task{Verb: api.VerbRegister})
		return true
	case m.handingOver() && m.unknownDisk() != "":
		m.refuseClaim()
		return true
	case m.lapse(), m.tendWarm(), m.osLate():
		return true
	case m.Settling():
		return m.settle()
	case !m.Busy(), m.Task.Halted && !m.Deleting():
		m.park()
		return false
	case m.heldUp():
		return false
	case m.cannotKexec(), m.spareOS():
		return true
	case m.Task.Step == "" || !m.applies(m.Task.Step):
		m.advance()
		return true
	case m.agentMissing():
		m.startStep(StepBootPowerOff)
		return true
	}

	deadline := m.stepDeadline()
	if !m.now.Before(deadline) {
		m.giveUp(m.timeout())
		return true
	}
	m.wakeAt(deadline)
	switch {
	case m.Task.Halted:
	case m.now.Before(m.Task.RetryAt):
		m.wakeAt(m.Task.RetryAt)
	default:
		m.issue()
	}
	return false
}

// heldUp reports whether maintenance or the limit on deploys holds the task up.
func (m *machine) heldUp() bool {
	t := &m.Task
	if m.Paused(m.env.Spec) {
		if !t.Paused && t.Step != "" {
			t.StepSince = m.now // the step's clock now times the pause
		}
		t.Paused, t.Admitted, t.Ticket = true, false, ""
		return true
	}
	if t.Paused {
		t.Paused = false
		m.restartStep()
	}
	t.Unhurried = m.env.Driver.ByHand() && (t.Step == "" || slices.Contains(bootSteps, t.Step))
	t.Admitted = t.Admitted && !t.Unhurried
	if m.Queued() {
		if !m.env.SlotFree {
			return true
		}
		t.Admitted = true
		m.startStep(t.Step)
	}
	return false
}

// begin starts a task in a state, in place of any other.
func (m *machine) begin(state api.State, t Task) {
	t.At = m.now
	m.Task, m.Error, m.Park, m.Warm.Since = t, nil, Park{}, time.Time{}
	m.enter(state)
}

func (m *machine) enter(state api.State) {
	if state != m.State {
		from := m.State
		m.State, m.Since = state, m.now
		m.emit(api.Event{Type: api.EventState, Message: fmt.Sprintf("%s -> %s", from, state)})
	}
}

// advance goes to the next step that applies, or ends the plan.
func (m *machine) advance() {
	rest := m.remaining()
	if m.Task.Step != "" {
		rest = rest[1:]
	}
	switch i := slices.IndexFunc(rest, m.applies); {
	case i >= 0:
		m.startStep(rest[i])
	case m.Deleting() && m.State != api.StateDeleting:
		m.beginDeleting()
	default:
		states[m.State].end(m)
	}
}

// startStep gives a step a new run number, a new clock and a clean count of attempts.
func (m *machine) startStep(step Step) {
	m.Run++
	t := &m.Task
	t.goTo(step)
	t.StepSince, t.Job, t.Attempts, t.RetryAt = m.now, m.Run, 0, time.Time{}
}

// issue hands out the current step. What the step might do is recorded first,
// since the host is stored before the step runs.
func (m *machine) issue() {
	row := steps[m.Task.Step]
	m.out.Step = m.Task.Step
	m.Task.Begun = m.Task.Begun || !row.harmless
	m.Task.Touched = m.Task.Touched || row.changesDisks
	if row.before != nil {
		row.before(m)
	}
}

func (m *machine) wakeAt(t time.Time) {
	if m.out.WakeAt.IsZero() || t.Before(m.out.WakeAt) {
		m.out.WakeAt = t
	}
}

func (m *machine) emit(e api.Event) {
	e.At, e.State = m.now, m.State
	m.out.Events = append(m.out.Events, e)
}
