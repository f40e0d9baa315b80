package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Warm is what a host knows of being kept warm: available, with its agent up, so that a claim need not wait for a boot.
// A request to warm starts a task that boots the agent and has it look at the disks. Any other task takes its place.
type Warm struct {
	// Since is set from the end of that task for as long as the agent is kept up.
	Since time.Time `json:"since,omitzero"`
	// Suspended is set while the host may not be warmed. That lasts until a request for other work or a retry, or else until Until.
	Suspended bool      `json:"suspended,omitempty"`
	Until     time.Time `json:"until,omitzero"`
	// Failures counts the boots in a row that failed or did not last. Error is the latest, until the suspension
	// ends. It is not the host's own Error, which could keep claims away for good after a short outage.
	Failures int          `json:"failures,omitempty"`
	Error    *api.Failure `json:"error,omitempty"`
}

// warmPauses is how long a host is suspended after each failure in a row. After one more it waits for a person.
var warmPauses = []time.Duration{10 * time.Minute, time.Hour}

// warmEnough is how long an agent has to stay up for earlier failures to be forgotten.
const warmEnough = 24 * time.Hour

// Warmth is how the host stands as a warm one. It is empty for a host that no pool has asked anything of.
func (h Host) Warmth() api.Warmth {
	switch {
	case h.Task.Verb == api.VerbWarm:
		return api.Warming
	case !h.Warm.Since.IsZero():
		return api.Warm
	case h.Warm.Suspended && h.State == api.StateAvailable:
		return api.WarmSuspended
	}
	return ""
}

// CanWarm reports whether a request to warm the host would be accepted. A machine that
// is on, and not for the agent, is left alone: someone is doing something with it.
func CanWarm(h Host, env Env) bool {
	return !h.Busy() && h.Warmth() == "" && h.mayBeWarm(env) && (h.Boot.On || h.Power == api.PowerOff)
}

// mayBeWarm is what has to hold for as long as a host is warm or warming.
func (h Host) mayBeWarm(env Env) bool {
	return h.State == api.StateAvailable && h.WipedTo(api.CleanMetadata) && env.Claim == "" && !h.Unsettled.Staged &&
		env.Driver.Power && !env.Driver.Deploy && !env.Spec.Protected && !env.Spec.Held && env.Spec.Maintenance == ""
}

func (h Host) keptWarm() bool { return h.Warmth() == api.Warming || h.Warmth() == api.Warm }

func (m *machine) warm(r Request) error {
	if !CanWarm(m.Host, m.env) {
		return api.Errorf(api.CodeWrongState, "only an idle, wiped host that hostd can boot the agent on can be warmed")
	}
	return m.start(m.State, Task{Verb: r.Verb}, api.StateAvailable)
}

// noteRequest is called for a request that has been accepted, with the host as it was before.
func (m *machine) noteRequest(r Request, was Host) {
	switch {
	case r.Verb == api.VerbPower, r.Verb == api.VerbBootOnce, r.Verb == api.VerbAbort:
		if (r.InWarmPool && m.env.Claim == "") || was.keptWarm() { // or its pool would undo the request at once
			m.Warm = Warm{Suspended: true}
		}
	case m.keptWarm():
	case r.Verb == api.VerbRetry, m.Task != was.Task:
		m.Warm = Warm{}
	}
}

// warmed takes the end of the task that warms, and returns the error that the host is left with.
func (m *machine) warmed(why *api.Failure) *api.Failure {
	switch {
	case calledOff(why), why != nil && why.Code == api.CodeRestored:
		return why
	case why != nil:
		m.failWarm(why)
	case m.unknownDisk() != "":
		m.note(api.Errorf(api.CodeUnknownDisk, "%s has not been wiped, so the host is no longer free; "+
			"if its data can go, run `hostctl host clean NAME`", m.unknownDisk()), "withdrawn")
		return m.Error
	default:
		m.Warm.Since = m.now
	}
	return nil
}

// failWarm gives the host's place to another, and has the machine powered off at once.
func (m *machine) failWarm(why *api.Failure) {
	failures := m.Warm.Failures
	m.Warm = Warm{Suspended: true, Failures: failures + 1, Error: why}
	if failures < len(warmPauses) {
		m.Warm.Until = m.now.Add(warmPauses[failures])
	}
	m.endBoot()
}

// Cooled says that a host is no longer to be warm. Its agent is then an idle one.
type Cooled struct {
	// Outdated is set if the agent was not booted from today's ramdisk and network, so that it is not used again.
	Outdated bool
}

func (c Cooled) apply(m *machine) error {
	switch {
	case !m.keptWarm():
	case c.Outdated:
		m.cool("its ramdisk or the agent's network has changed")
		m.endBoot()
	default:
		m.cool("no pool needs it")
	}
	return nil
}

func (m *machine) cool(reason string) {
	if m.Task.Verb == api.VerbWarm {
		m.Task, m.Error = Task{}, nil
	}
	m.endWarmth()
	m.emit(api.Event{Type: api.EventStep, Step: string(api.VerbWarm), Message: "no longer kept warm, because " + reason})
}

// endWarmth stops keeping the agent up. One that has lasted shows that earlier failures are over.
func (m *machine) endWarmth() {
	if m.Warmth() == api.Warm && m.now.Sub(m.Warm.Since) >= warmEnough {
		m.Warm.Failures = 0
	}
	m.Run++
	m.Warm.Since = time.Time{}
}

// Silent says that the agent of a warm host has stopped calling.
type Silent struct{}

func (Silent) apply(m *machine) error {
	if m.Warmth() != api.Warm {
		return nil
	}
	m.endWarmth()
	err := api.Errorf(api.CodeAgentLost, "the agent fell silent while the host was warm")
	m.emit(api.Event{Type: api.EventError, Step: string(api.VerbWarm), Message: "failed", Error: err})
	m.failWarm(&api.Failure{Error: *err, Step: string(api.VerbWarm), At: m.now})
	return nil
}

// switchedOff takes a power-off under the agent that hostd did not ask for. Whoever did that may have their hands in the machine.
func (m *machine) switchedOff() {
	if m.keptWarm() {
		m.cool("someone has powered it off")
		m.Warm = Warm{Suspended: true}
	}
}

// tendWarm ends a warmth or a suspension that is over, and reports whether it did.
func (m *machine) tendWarm() bool {
	switch until := m.Warm.Until; {
	case m.keptWarm() && (!m.mayBeWarm(m.env) || (!m.Busy() && !m.Boot.On)):
		m.cool("it is no longer free")
		return true
	case until.IsZero():
	case m.now.Before(until):
		m.wakeAt(until)
	default:
		m.Warm = Warm{Failures: m.Warm.Failures}
		return true
	}
	return false
}
