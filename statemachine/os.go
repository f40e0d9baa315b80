package statemachine

import (
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
)

// OS is hostd's wait for the OS that it wrote to come up. The wait is no task, so it holds up no request.
type OS struct {
	// State is empty while nothing is awaited and nothing has been heard.
	State api.OSState `json:"state,omitempty"`
	Since time.Time   `json:"since,omitzero"`
	// Sign is what made the state api.OSUp.
	Sign *Sign `json:"sign,omitempty"`
	// Job is the backend's deploy during which the sign came, if it came that early.
	Job uint64 `json:"job,omitempty"`
	// Kexec is set from a hand-over by kexec until the machine is next stopped, or its OS is waited for a second time.
	Kexec bool `json:"kexec,omitempty"`
	// Ticket names the agent that was told to kexec. It is kept, in case the agent missed that.
	Ticket string `json:"ticket,omitempty"`
	// Fallback is why the OS was booted through firmware, although kexec was asked for.
	Fallback string `json:"fallback,omitempty"`
}

// Sign is what a phone-home or an open port has told hostd.
type Sign struct {
	Address     string   `json:"address,omitempty"`
	SSHHostKeys []string `json:"sshHostKeys,omitempty"`
}

// WaitStep is the step that an error names when the OS did not come up.
const WaitStep = "wait-for-os"

// Up says that the OS which was last written has given its sign. That can come before the deploy has ended.
// The first sign counts, so that nobody can replace the host keys later.
type Up Sign

func (u Up) apply(m *machine) error {
	if !m.runsOurOS() || m.OS.State == api.OSUp {
		return nil
	}
	if m.OS.Sign = new(Sign(u)); m.Task.Step == StepDeploy {
		m.OS.Job = m.Task.Job
	}
	done := api.Event{Type: api.EventStep, Step: WaitStep, Message: "done"}
	if m.OS.State != "" {
		done.Millis = m.now.Sub(m.OS.Since).Milliseconds()
	}
	m.emit(done)
	m.OS.State, m.OS.Since = api.OSUp, m.now
	m.forgetTimeout()
	return nil
}

// AwaitsOS reports whether the clock of a wait for the OS is running.
func (h Host) AwaitsOS() bool {
	return h.State == api.StateProvisioned && !h.Busy() && h.OS.State == api.OSBooting
}

// WorkError is the error that the host's latest work ended with, or nil. A failed look at the power is none.
func (h Host) WorkError() *api.Failure {
	if h.Error != nil && h.Error.Step == pollStep {
		return nil
	}
	return h.Error
}

// expectOS starts the wait, once the machine has been told to boot its OS.
func (m *machine) expectOS() {
	if m.OS.State == api.OSBooting || m.OS.State == api.OSTimeout {
		m.OS.Kexec = false // a second wait must not end in a restart that the first would not have dared
	}
	if m.env.Startup.Ready.Checked() && m.OS.State != api.OSUp && !m.Rescue.Ended {
		m.OS.State, m.OS.Since = api.OSBooting, m.now
	}
}

// stoppedOS ends the wait. An OS phones home only once, so what that said stands. A port can be tried again.
func (m *machine) stoppedOS() {
	if m.OS.Kexec = false; m.OS.State != api.OSUp || m.env.Startup.Ready != api.ReadyPhoneHome {
		m.OS.State, m.OS.Since, m.OS.Sign = "", time.Time{}, nil
	}
}

// forgetOS is for an OS that is being overwritten. A backend starts the new one while its job still runs, and a sign from that stands.
func (m *machine) forgetOS() {
	if m.OS.Job != m.Task.Job {
		m.OS = OS{}
	}
}

// foundOn tries the port of an OS again after something other than hostd has started its machine. was is the power before.
func (m *machine) foundOn(was api.Power) {
	if m.Busy() || !m.runsOurOS() {
		return
	}
	restarted := was == api.PowerOff
	m.OS.Kexec = m.OS.Kexec && !restarted // firmware has booted it, so there is nothing left to fall back to
	if m.env.Startup.Ready.Port() != 0 && (restarted || m.OS.State == "") {
		m.forgetTimeout()
		m.stoppedOS()
		m.expectOS()
	}
}

// forgetTimeout clears the error of an earlier wait.
func (m *machine) forgetTimeout() {
	if m.Error != nil && m.Error.Step == WaitStep {
		m.Error = nil
	}
}

// osDeadline is when the wait ends. Downtime does not count. It is zero if there is no wait.
func (m *machine) osDeadline() time.Time {
	if !m.AwaitsOS() {
		return time.Time{}
	}
	return m.clockStart(m.OS.Since).Add(m.env.Startup.ReadyTimeout())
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
	err := api.Errorf(api.CodeTimeout, "the OS did not phone home within %s: it may not have booted, may lack cloud-init, or may have no route to hostd", limit)
	if port := m.env.Startup.Ready.Port(); port != 0 {
		err = api.Errorf(api.CodeTimeout, "the OS did not answer on port %d within %s: it may not have booted, may have another address, or may keep the port closed", port, limit)
	}
	m.OS.State, m.OS.Since = api.OSTimeout, m.now
	if m.WorkError() == nil { // otherwise whoever asked for that work has yet to read how it ended
		m.Error = &api.Failure{Error: *err, Step: WaitStep, At: m.now}
	}
	m.emit(api.Event{Type: api.EventError, Step: WaitStep, Message: "failed", Error: err})
	return true
}

// mayFallBack reports whether an OS that kexec did not bring up may be restarted. After a long
// downtime it may not, because hostd can have missed the sign of an OS that is now in use.
func (m *machine) mayFallBack() bool {
	if m.NextBoot.Device != "" { // the restart would boot that device, which may be an installer
		return false
	}
	limit := m.env.Startup.ReadyTimeout()
	if m.env.Startup.Ready == api.ReadyPhoneHome {
		limit = min(limit, api.PhoneHomePatience)
	}
	fresh := m.env.Started.Before(m.OS.Since.Add(limit))
	return m.OS.Kexec && fresh && m.WorkError() == nil && m.env.Driver.Power && m.Power != api.PowerOff && !m.env.Spec.Protected && !m.Paused(m.env.Spec)
}

// fallBack notes why kexec was given up.
func (m *machine) fallBack(why string) {
	m.OS.Kexec, m.OS.Fallback = false, why
	m.emit(api.Event{Type: api.EventStep, Step: string(m.Task.Step), Message: "booting through firmware, because " + why})
}
