package statemachine

import (
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// OS is hostd's wait for the OS that it wrote to come up. The wait is no task, so it holds up no request.
type OS struct {
	// State is empty while nothing is awaited and nothing has been heard.
	State api.OSState `json:"state,omitempty"`
	Since time.Time   `json:"since,omitzero"`
	// Kexec is set from a hand-over by kexec until hostd next stops the machine.
	Kexec bool `json:"kexec,omitempty"`
	// Ticket names the agent that was told to do that kexec.
	Ticket string `json:"ticket,omitempty"`
	// Fallback is why the OS was booted through firmware, although kexec was asked for.
	Fallback string `json:"fallback,omitempty"`
}

// waitStep is the step that an error names when the OS did not come up.
const waitStep = "wait-for-os"

// Up says that the OS which was last written has given its sign. That can come before the deploy has ended.
type Up struct{}

func (Up) apply(m *machine) error {
	if !m.runsOurOS() || m.OS.State == api.OSUp {
		return nil
	}
	done := api.Event{Type: api.EventStep, Step: waitStep, Message: "done"}
	if m.OS.State != "" {
		done.Millis = m.now.Sub(m.OS.Since).Milliseconds()
	}
	m.emit(done)
	m.OS.State, m.OS.Since = api.OSUp, m.now
	if m.Error != nil && m.Error.Step == waitStep {
		m.Error = nil
	}
	return nil
}

// expectOS starts the wait, once the machine has been told to boot its OS.
func (m *machine) expectOS() {
	if m.env.Startup.Ready.Checked() && m.OS.State != api.OSUp {
		m.OS.State, m.OS.Since = api.OSBooting, m.now
	}
}

// stoppedOS ends the wait. An OS phones home only once, so what that said stands. A port can be tried again.
func (m *machine) stoppedOS() {
	if m.OS.Kexec = false; m.OS.State != api.OSUp || m.env.Startup.Ready != api.ReadyPhoneHome {
		m.OS.State, m.OS.Since = "", time.Time{}
	}
}

// osDeadline is when the wait ends. Downtime does not count. It is zero if there is no wait.
func (m *machine) osDeadline() time.Time {
	if m.State != api.StateProvisioned || m.Busy() || m.OS.State != api.OSBooting {
		return time.Time{}
	}
	return slices.MaxFunc([]time.Time{m.OS.Since, m.env.Started}, time.Time.Compare).Add(m.env.Startup.ReadyTimeout())
}

// osLate ends a wait whose time has run out, and reports whether it did.
func (m *machine) osLate() bool {
	switch at := m.osDeadline(); {
	case at.IsZero():
		return false
	case m.now.Before(at):
		m.wakeAt(at)
		return false
	}
	limit := m.env.Startup.ReadyTimeout()
	if m.mayFallBack() {
		m.fallBack(fmt.Sprintf("the OS did not come up within %s of the kexec", limit))
		m.begin(m.State, Task{Verb: api.VerbPower, From: m.State, Unasked: true, Power: api.SetPower{Action: api.Reboot, Hard: true}})
		return true
	}
	err := api.Errorf(api.CodeTimeout, "the OS did not come up within %s (%s)", limit, m.env.Startup.Ready)
	m.OS.State, m.OS.Since, m.Error = api.OSTimeout, m.now, &api.Failure{Error: *err, Step: waitStep, At: m.now}
	m.emit(api.Event{Type: api.EventError, Step: waitStep, Message: "failed", Error: err})
	return true
}

// mayFallBack reports whether an OS that kexec did not bring up may be restarted. After a long
// downtime it may not, because hostd can have missed the sign of an OS that is now in use.
func (m *machine) mayFallBack() bool {
	fresh := m.env.Started.Before(m.OS.Since.Add(m.env.Startup.ReadyTimeout()))
	return m.OS.Kexec && fresh && m.env.Driver.Power && m.Power != api.PowerOff && !m.env.Spec.Protected && !m.Paused(m.env.Spec)
}

// fallBack notes why kexec was given up.
func (m *machine) fallBack(why string) {
	m.OS.Kexec, m.OS.Fallback = false, why
	m.emit(api.Event{Type: api.EventStep, Step: string(m.Task.Step), Message: "booting through firmware, because " + why})
}
