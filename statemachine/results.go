package statemachine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
)

// Result is how one try at a step ended.
type Result struct {
	// Run is the Host.Run at which the step was handed out.
	Run uint64
	Err *api.Error
	// Power is what the step saw, if it read the power state.
	Power api.Power
	// OwnAgent says that registration found the agent that discovered the machine still running on it.
	OwnAgent bool
	// Spared says that a wipe left disks alone, when there is no report to say which. None then counts as wiped.
	Spared bool
	// Disks is what the agent saw of the disks, if it looked. It counts even if the step failed.
	Disks *DiskReport
	// Arriving says that the image is not verified yet, and that the agent could begin to write it.
	Arriving bool
	// Round is what a step of a conform has found to be left of its round.
	Round Round
	// Refused says that Err is a fault in what was asked for, which no retry would mend.
	// A rebuild that has not yet stopped the OS is then dropped, and the host is as it was.
	Refused bool
}

func (r Result) apply(m *machine) error {
	if r.Run != m.Run || m.unknown() != nil {
		return nil //nolint:nilerr // the result is ignored, and move reports the error on the host
	}
	if m.Unsettled.Trying {
		m.settled(r)
		return nil
	}
	if m.Park.Step != "" {
		m.parked(r)
		return nil
	}
	if !m.Busy() || m.Task.Step == "" || m.Task.Halted || m.Task.Paused || m.Settling() {
		return nil
	}
	if r.Power != "" {
		m.Power = r.Power
	}
	if r.Disks != nil {
		m.saw(r.Disks.Seen)
		r.Err = cmp.Or(m.checkClaimsRebuild(), r.Err)
	}
	if r.OwnAgent && r.Err == nil && m.Task.Step == StepConnect && !m.env.Spec.Adopt {
		m.Awake = true
	}
	switch {
	case r.Err == nil:
		m.succeed(r)
	case r.Refused && m.Task.Verb == api.VerbRebuild && m.Task.From == api.StateProvisioned && !m.Task.Begun:
		m.withdraw(r.Err)
	default:
		m.fail(r.Err)
	}
	return nil
}

func (m *machine) succeed(r Result) {
	row := steps[m.Task.Step]
	m.emit(api.Event{
		Type: api.EventStep, Step: string(m.Task.Step), Message: "done", Millis: m.now.Sub(m.Task.StepSince).Milliseconds(),
	})
	m.Error = nil
	if row.after != nil {
		row.after(m, r)
	}
	if row.cleanup != StepWipe { // the wipe has several steps, and wiped records it after the last
		m.recordCleanup(api.CleanupStep{Step: string(row.cleanup), Outcome: api.OutcomeDone})
	}
	m.advance()
}

// Poll is the result of a periodic read of the power state, outside any step.
type Poll struct {
	// Run is the Host.Run from before the read.
	Run   uint64
	Power api.Power
	Err   *api.Error
}

// pollStep is the step that an error names when a poll found it.
const pollStep = "poll-power"

func (p Poll) apply(m *machine) error {
	if p.Run != m.Run {
		return nil // a step has run since, so the poll may be out of date
	}
	ours := m.Error != nil && m.Error.Step == pollStep
	if p.Err != nil {
		m.Power = api.PowerUnknown
		if (m.Error == nil && !m.Busy()) || (ours && m.Error.Code != p.Err.Code) {
			m.Error = &api.Failure{Error: *p.Err, Step: pollStep, At: m.now}
			m.emit(api.Event{Type: api.EventError, Step: pollStep, Message: "failed", Error: p.Err})
		}
		return nil
	}
	if ours {
		m.Error = nil
	}
	if p.Power == api.PowerOn && (m.Power == api.PowerOff || m.NextBoot.Unused) {
		m.NextBoot = NextBoot{} // someone else has started the machine
	}
	if p.Power != m.Power {
		m.emit(api.Event{Type: api.EventPower, Message: fmt.Sprintf("power was %s and is now %s", m.Power, p.Power)})
		if p.Power == api.PowerOn {
			m.foundOn(m.Power)
		}
		m.Power = p.Power
	}
	m.Awake = m.Awake && p.Power != api.PowerOff
	if p.Power == api.PowerOff && m.Boot.On {
		m.switchedOff()
		m.endBoot()
		if !m.Task.Halted && m.agentMissing() {
			m.fail(api.Errorf(api.CodeAgentLost, "the machine was powered off under the agent"))
		}
	}
	return nil
}

// Mended says that the BMC's address, login or certificate, or the terms of enrolment,
// have changed. A task that stopped for such a cause goes on, unless it is to write or
// wipe. Then it waits for a retry, or for a new password if it stopped for want of one.
type Mended struct {
	// Incidental is set if the change was anything but a new password for the same BMC.
	Incidental bool
}

func (r Mended) apply(m *machine) error {
	if m.Park.Error != nil {
		m.Park.At = m.now
	}
	if m.settleNow(); m.Error == nil {
		return nil
	}
	stoppedByBMC := m.Error.FromBMC || m.Error.Code == api.CodeMissing
	gotPassword := !r.Incidental && (m.Error.Code == api.CodeCredentialsRejected || m.Error.Code == api.CodeMissing)
	switch {
	case m.Withdrawn(), m.Task.Halted && !m.Deleting() && m.hasIntent() && !gotPassword:
	case m.Task.Halted && m.tooOldToStart(): // it would lapse at once, and undoing it can reboot the machine
	case m.Busy() && (stoppedByBMC || m.State == api.StateRegistering):
		m.resume()
	case m.Error.Step == pollStep, stoppedByBMC && m.State != api.StateQuarantined:
		m.Error = nil
	}
	return nil
}

// resume tries a stopped or waiting step again at once.
func (m *machine) resume() {
	m.Error, m.Task.Reboots, m.Park = nil, 0, Park{}
	if !m.Boot.On && slices.Contains(bootSteps, m.Task.Step) {
		m.Task.Step = StepBootPowerOff // parking may have undone the boot's earlier steps
	}
	m.restartStep()
}

// restartStep goes on after a halt or a pause. A claim that has yet to get its live ISO
// starts over, because disks may have been fitted since they were checked. So does a
// burn-in, or a machine that a technician has switched off would count as having crashed.
func (m *machine) restartStep() {
	if m.burningIn() {
		m.endBoot()
		m.Task.Step = StepBootPowerOff
	}
	if m.env.Claim != "" && m.State == api.StateProvisioning && m.env.Live && !m.Task.Touched && !slices.Contains(m.remaining(), StepCheckDisks) {
		m.Task.Step = StepFetchImage
	}
	m.startStep(m.Task.Step)
}
