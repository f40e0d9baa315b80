package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Park is the undoing of a boot that nothing needs any more, while the host
// rests or its task has stopped: power off, then eject. It is tried until it works.
type Park struct {
	At    time.Time  `json:"at"`
	Step  Step       `json:"step,omitempty"`
	Tries int        `json:"tries,omitempty"`
	Error *api.Error `json:"error,omitempty"`
}

func (m *machine) park() {
	p := &m.Park
	if !m.Boot.On {
		m.Boot = Boot{} // one that never came up is of no use, and its token goes now
	}
	if m.env.Driver.ByHand() && (m.State == api.StateProvisioned || m.env.BootStage != api.BootAgentCalled) {
		// The end of its boot has the agent restart the machine, into the OS. Any
		// other agent that has called stays up, since nothing could bring it back.
		m.Boot = Boot{}
	}
	switch {
	case !m.Awake && (!m.Media || m.LiveMedia):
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
		m.Boot, m.out.Step = Boot{}, step
	}
}

// parked takes the result of a step of parking.
func (m *machine) parked(err *api.Error) {
	p := &m.Park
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
	if step == StepPowerOff {
		m.Power, m.Awake = api.PowerOff, false
	} else {
		m.Media = false
	}
}

// Failure is the error to show beside the state, or nil.
func (h Host) Failure() *api.Failure {
	failure := h.Error
	if failure == nil && h.State == api.StateQuarantined {
		failure = h.Quarantine
	}
	switch {
	case h.Park.Error == nil:
		return failure
	case failure == nil:
		return &api.Failure{Error: *h.Park.Error, At: h.Since, Attempts: h.Park.Tries, RetryAt: h.Park.At}
	}
	both := *failure
	both.Undo = h.Park.Error
	return &both
}
