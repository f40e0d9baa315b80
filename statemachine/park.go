package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Park is the shutting down of an agent that is no longer needed, because the host
// is idle or its task has halted. hostd powers the machine off and then ejects the
// media, and retries each until it works.
type Park struct {
	At    time.Time  `json:"at"`
	Step  Step       `json:"step,omitempty"`
	Tries int        `json:"tries,omitempty"`
	Error *api.Error `json:"error,omitempty"`
}

// park hands out the next step of parking, once the agent has been idle for long enough.
func (m *machine) park() {
	p := &m.Park
	if !m.Boot.On {
		m.endBoot() // a boot that never powered on cannot be reused, so its token is revoked now
	}
	if m.env.Driver.ByHand() && (m.State == api.StateProvisioned || m.env.BootStage != api.BootAgentCalled) {
		// An agent whose boot is ended restarts the machine, which starts a provisioned
		// host's OS. On other hosts an agent that has called in is left running,
		// because without a BMC hostd could not boot it again.
		m.endBoot()
	}
	switch {
	case !m.Awake && (!m.Media || m.LiveMedia), m.Warmth() == api.Warm:
		*p = Park{}
		return
	case p.At.IsZero() && m.Boot.On:
		p.At = m.now.Add(m.env.AgentIdle)
	case p.At.IsZero():
		p.At = m.now
	}
	switch {
	case m.env.Spec.Maintenance != "" || m.env.Spec.Protected:
		p.Step = ""
	case m.now.Before(p.At):
		m.wakeAt(p.At)
	default:
		step := StepEject
		if m.Awake {
			step = StepPowerOff
		}
		if p.Step != step {
			p.Step = step
			m.Run++
		}
		m.endBoot()
		m.out.Step = step
	}
}

// parked takes the result of a step of parking.
func (m *machine) parked(r Result) {
	p, err := &m.Park, r.Err
	step := p.Step
	p.Step = ""
	m.Run++
	if err != nil {
		if p.Error == nil || p.Error.Code != err.Code {
			m.emit(api.Event{Type: api.EventError, Step: string(step), Message: "undoing the boot failed, and will be tried again", Error: err})
		}
		p.At, p.Tries, p.Error = m.now.Add(backoff(p.Tries, maxBackoff)), p.Tries+1, err
		return
	}
	m.emit(api.Event{Type: api.EventStep, Step: string(step), Message: "done"})
	p.Tries, p.Error = 0, nil
	if after := steps[step].after; after != nil {
		after(m, r)
	}
}

// Failure is the error to show beside the state, or nil.
func (h Host) Failure() *api.Failure {
	failure := h.Error
	if failure == nil && h.State == api.StateAvailable && !h.Busy() {
		failure = h.FailedBurnIn
	}
	if failure == nil && h.State == api.StateQuarantined {
		failure = h.Quarantine
	}
	undo := h.Park
	if u := h.Unsettled; u.Error != nil {
		undo = Park{At: u.At, Tries: u.Tries, Error: u.Error}
	}
	switch {
	case undo.Error == nil:
		return failure
	case failure == nil:
		return &api.Failure{Error: *undo.Error, At: h.Since, Attempts: undo.Tries, RetryAt: undo.At}
	}
	both := *failure
	both.Undo = undo.Error
	return &both
}
