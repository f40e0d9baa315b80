package statemachine

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// A burn-in is a task of a resting host, and changes no disk. The event log is noted once the
// agent is up, since BMCs log every restart's lost links as faults.
var burnInPlan = slices.Concat(bootSteps, []Step{StepBeginBurnIn, StepBurnIn})

func (h Host) burningIn() bool { return h.Task.Verb == api.VerbBurnIn }

func (m *machine) burnIn(r Request) error {
	if err := requireDriver(m.hasNoBackend(), "boot hostd's agent, which a burn-in needs"); err != nil {
		return err
	}
	return m.start(m.State, Task{Verb: r.Verb, BurnIn: r.BurnIn}, api.StateAvailable, api.StateQuarantined)
}

// failsBurnIn reports whether an error counts against the hardware. An agent that is lost under load does: booting
// it again would hide a crash.
func (m *machine) failsBurnIn(err *api.Error) bool {
	return m.Task.Step == StepBurnIn && (err.Code == api.CodeBurnInFailed || err.Code == api.CodeAgentLost)
}

// failBurnIn ends the task, and has the machine powered off at once.
func (m *machine) failBurnIn(err *api.Error) {
	if err.Code != api.CodeBurnInFailed {
		err = api.Errorf(api.CodeBurnInFailed, "the machine stopped during its burn-in: %s", err.Message)
	}
	m.endBoot()
	m.note(err, "failed")
	m.FailedBurnIn = m.Error
	m.rest(m.State, m.Error)
}

// acceptBurnIn takes a retry as the word that the hardware has been dealt with, unless there is another error for it to clear.
func (m *machine) acceptBurnIn() {
	if m.State == api.StateAvailable && (m.Error == nil || m.Error.Code == api.CodeBurnInFailed) {
		m.FailedBurnIn = nil
	}
}
