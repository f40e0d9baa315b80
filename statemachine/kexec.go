package statemachine

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// A hand-over by kexec has three steps. The BMC is told to boot the disk from now on. The agent takes the
// job, and its boot is ended, which revokes its token. Only then does it mount the disk, load the kernel
// and ask whether to start it. Whatever goes wrong before hostd has stored its yes, the plan goes on to
// the ordinary power-off and boot.
//
// Once its boot is over the agent is known by a ticket, which is that boot's id. The ticket is in the task
// until the yes, so whatever replaces the task ends it. After the yes it is in Host.OS.
var kexecSteps = []Step{StepPrepareKexec, StepOfferKexec, StepLoadKernel}

// Loaded says that the agent with a ticket has loaded the OS's kernel, or why it has not.
// Host.MayKexec then has the answer to give it.
type Loaded struct {
	Ticket string
	// Kernel names the file, for the host's events.
	Kernel string
	Err    *api.Error
}

func (l Loaded) apply(m *machine) error {
	if !m.AwaitsKernel(l.Ticket) || m.Paused(m.env.Spec) || m.whyNoKexec() != "" {
		return nil
	}
	if l.Err != nil {
		m.giveUpKexec(l.Err)
	} else {
		m.emit(api.Event{Type: api.EventStep, Step: string(StepLoadKernel), Message: "starting " + l.Kernel + " by kexec"})
		m.succeed(Result{})
	}
	return nil
}

// AwaitsKernel reports whether hostd has yet to hear from the agent with a ticket.
func (h Host) AwaitsKernel(ticket string) bool {
	return ticket != "" && h.Task.Ticket == ticket && h.Task.Step == StepLoadKernel
}

// MayKexec returns nil if the agent with a ticket is to start the kernel that it has loaded. An agent
// that missed its yes gets api.CodeUnavailable during maintenance or a later task, since those can end
// with the host still provisioned. Any other error is final.
func (h Host) MayKexec(spec api.HostSpec, ticket string) error {
	switch {
	case ticket == "" || h.OS.Ticket != ticket:
		return api.Errorf(api.CodeGone, "the hand-over by kexec is off")
	case h.Busy() || h.Paused(spec):
		return api.Errorf(api.CodeUnavailable, "the hand-over by kexec has to wait")
	}
	return nil
}

func (m *machine) triesKexec() bool {
	return m.env.Startup.Handover == api.HandoverKexec && m.OS.Fallback == ""
}

func (m *machine) inKexec() bool { return slices.Contains(kexecSteps, m.Task.Step) }

// whyNoKexec says why the current step of a hand-over cannot work, or returns "".
func (m *machine) whyNoKexec() string {
	switch step := m.Task.Step; {
	case !m.inKexec() || !m.triesKexec():
	case m.hasBackend():
		return "the host's backend starts the OS itself"
	case !m.env.Driver.Power:
		return "hostd cannot switch the host's power, and so could not recover from a kexec that hangs"
	case !m.Awake:
		return "the machine was powered off before the kexec"
	case step == StepLoadKernel && m.Task.Ticket == "", step != StepLoadKernel && !m.Boot.On:
		return "the hand-over was interrupted"
	}
	return ""
}

// cannotKexec falls back if the hand-over cannot work, and reports whether it did.
func (m *machine) cannotKexec() bool {
	why := m.whyNoKexec()
	if why != "" {
		m.leaveKexec(why)
	}
	return why != ""
}

// retriesKexec reports whether a failure is worth another try. A BMC is often busy for a moment, and a firmware boot takes minutes.
func (m *machine) retriesKexec(err *api.Error) bool {
	return m.Task.Step == StepPrepareKexec && err.Code.Class() == api.ClassTransient && err.Code != api.CodeSettingsPending
}

// giveUpKexec falls back after a step of the hand-over has failed.
func (m *machine) giveUpKexec(err *api.Error) {
	why := err.Message
	if m.Task.Step == StepPrepareKexec { // a tenant sees the reason, and a BMC's error can hold its address
		m.note(err, "skipped")
		why = "the BMC did not eject the media or take the boot device while the machine was on (" + string(err.Code) + ")"
	}
	m.leaveKexec(why)
}

func (m *machine) leaveKexec(why string) {
	m.fallBack(why)
	m.Error, m.Task.Ticket = nil, ""
	m.advance()
}

// offeredKexec ends the boot, so that the agent has no token by the time that it mounts what a tenant supplied.
func (m *machine) offeredKexec(Result) {
	m.Task.Ticket = m.Boot.ID
	m.endBoot()
}

// loadedKernel is the yes. From here on the machine counts as running its OS, so parking leaves it on.
func (m *machine) loadedKernel(Result) {
	m.OS.Kexec, m.OS.Ticket, m.Awake = true, m.Task.Ticket, false
}

// bootsByFirmware reports whether a deploy is to end with a power-off and a boot.
func (m *machine) bootsByFirmware() bool { return m.hasNoBackend() && m.Task.Ticket == "" }

// spareOS calls off the power-off of a fallback that has been held up, and reports whether it did. The OS
// has come up after all, has been protected, or has had so long that it may be in use. The task goes on, since the power may be off already.
func (m *machine) spareOS() bool {
	t := &m.Task
	inUse := m.OS.State == api.OSUp || m.env.Spec.Protected || m.now.Sub(t.At) >= shortLimit
	if !t.Unasked || t.Step != StepPowerOff || t.Power.Action != api.Reboot || !inUse {
		return false
	}
	t.Power.Action, m.Error = api.TurnOn, nil
	m.emit(api.Event{Type: api.EventStep, Step: string(t.Step), Message: "called off, because the OS may be in use by now"})
	return true
}
