package statemachine

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	maxBackoff = 5 * time.Minute
	// A delete has little time, so it retries more often.
	maxCleanupBackoff = 15 * time.Second
	// maxReboots is how many times a task boots the agent again before it gives up.
	maxReboots = 2
)

// policy is what a class of error does to the step that failed.
type policy struct {
	act func(*machine, *api.Error)
	// onlyIf, if it is set, limits act to some hosts. On the others the step is given up.
	onlyIf func(*machine) bool
}

var policies = map[api.Class]policy{
	api.ClassTransient:   {act: (*machine).backOff},
	api.ClassPermanent:   {act: (*machine).giveUp},
	api.ClassUnsupported: {act: (*machine).giveUp},
	// A rejected login halts the task until the login is changed, someone retries or a delete's time
	// runs out. A change of power is given up instead, so that it does not happen much later.
	api.ClassRejected: {act: (*machine).halt, onlyIf: func(m *machine) bool { return !m.Resting() }},
	// Cleanup goes on past a step that is refused because a tenant or namespace is being deleted.
	api.ClassTerminating: {act: (*machine).skip, onlyIf: (*machine).cleaningUp},
	// A step of cleanup counts as done if what it was to undo is already gone.
	api.ClassGone: {act: func(m *machine, _ *api.Error) { m.succeed(Result{}) }, onlyIf: (*machine).undoing},
}

func (m *machine) fail(err *api.Error) {
	switch p, known := policies[err.Code.Class()]; {
	case m.inKexec() && !m.retriesKexec(err):
		m.giveUpKexec(err)
	case m.failsBurnIn(err):
		m.failBurnIn(err)
	case err.Code == api.CodeAgentLost:
		m.reboot(err)
	case m.mayPass(err):
		m.backOff(err)
	case !known:
		m.halt(err)
	case p.onlyIf != nil && !p.onlyIf(m):
		m.giveUp(err)
	default:
		p.act(m, err)
	}
}

// mayPass reports whether cleanup should outwait a refusal. A BMC that is starting or stuck refuses in
// ways that no driver can list, and giving up leaves data and power behind. A driver that knows
// a refusal to be final gives it another code. A backend's job that has failed stays failed.
func (m *machine) mayPass(err *api.Error) bool {
	return err.Code == api.CodeBMCRefused && m.cleaningUp() && steps[m.Task.Step].place == onBMC
}

// undoing reports whether the current step is cleanup other than a wipe or the boot that leads to one.
func (m *machine) undoing() bool {
	row := steps[m.Task.Step]
	return m.cleaningUp() && !row.changesDisks && row.cleanup != StepWipe
}

func (m *machine) cleaningUp() bool { return states[m.State].cleansUp }

// backOff tries the step again after a wait, until its deadline.
func (m *machine) backOff(err *api.Error) {
	limit := maxBackoff
	if m.Deleting() || err.Code == api.CodeSettingsPending { // the machine is to be stopped before its old OS is up
		limit = maxCleanupBackoff
	}
	m.Run++
	m.Task.RetryAt = m.now.Add(backoff(m.Task.Attempts, limit))
	m.Task.Attempts++
	m.note(err, "failed, and will be tried again")
	m.Error.RetryAt = m.Task.RetryAt
}

func backoff(failures int, limit time.Duration) time.Duration {
	return min(time.Second<<min(failures, 16), limit)
}

// reboot starts the agent afresh, after it has gone quiet or never called.
func (m *machine) reboot(err *api.Error) {
	m.endBoot()
	if m.Task.Reboots >= maxReboots {
		m.abandon(err)
		return
	}
	m.Task.Reboots++
	m.note(err, "failed, so the agent will be booted again")
	m.Error.RetryAt = m.now
	m.startStep(StepBootPowerOff)
}

// giveUp stops retrying a step, and decides what the task does without it.
func (m *machine) giveUp(err *api.Error) {
	step := m.Task.Step
	switch optional := steps[step].optional; {
	case m.inKexec():
		m.giveUpKexec(err)
	case optional != nil && optional(err):
		m.skip(err)
	case err.Code == api.CodeTimeout && step == StepWaitAgent && !m.Deleting() && !m.env.Driver.ByHand():
		// BMCs sometimes ignore a boot override, so boot again, but only once: each try is slow.
		m.Task.Reboots = max(m.Task.Reboots, maxReboots-1)
		m.reboot(err)
	case err.Code == api.CodeTimeout && step.InAgent(m.env.Driver):
		m.endBoot() // an agent that hangs is not given more work
		m.abandon(err)
	default:
		m.abandon(err)
	}
}

// abandon ends a change of power, skips a step that cleanup has to get past, and halts any other task.
func (m *machine) abandon(err *api.Error) {
	if err.Code == api.CodeWrongMachine {
		m.endBoot() // otherwise a retry would go to the same wrong machine's agent
	}
	switch {
	case m.InRounds():
		m.failConform(err)
	case m.Resting():
		m.note(err, "failed")
		m.rest(m.State, m.Error)
	case m.Deleting(), m.cleaningUp() && (m.Task.Dropped != nil || steps[m.Task.Step].partOfWipe):
		m.skip(err)
	default:
		m.halt(err)
	}
}

// skip goes on without the step. If the wipe depends on it, the wipe is dropped too.
func (m *machine) skip(err *api.Error) {
	row := steps[m.Task.Step]
	m.note(err, "skipped")
	// A delete still tries the wipe after a step that cleanup lists by its own name.
	if row.partOfWipe && (row.cleanup == StepWipe || !m.Deleting()) {
		m.Task.Dropped = cmp.Or(m.Task.Dropped, m.Error) // a wipe that was aborted must not pass for one that failed
	}
	m.recordCleanup(api.CleanupStep{Step: string(row.cleanup), Outcome: api.OutcomeSkipped, Reason: "it failed", Error: err})
	m.advance()
}

func (m *machine) halt(err *api.Error) {
	m.note(err, "stopped")
	m.Task.halt()
}

// unknown returns an error if the stored host has a state, a task or a step that
// this version has no row for. That happens when a newer version stored it.
func (m *machine) unknown() *api.Error {
	const advice = "so it leaves the host alone; run the version that stored it, or delete the host"
	_, knownState := states[m.State]
	_, knownVerb := verbs[m.Task.Verb]
	switch step := m.Task.Step; {
	case !knownState:
		return api.Errorf(api.CodeInternal, "this version of hostd does not know the state %q, %s", m.State, advice)
	case m.Busy() && !knownVerb:
		return api.Errorf(api.CodeInternal, "this version of hostd does not know the task %q, %s", m.Task.Verb, advice)
	case step != "" && step != StepBootPowerOff && !slices.Contains(m.plan(), step): // a lost agent sends any plan to that step
		return api.Errorf(api.CodeInternal, "this version of hostd has no step %q for a host that is %s, %s", step, m.State, advice)
	}
	return nil
}

// haltUnknown halts the task, if there is one, and reports the error once.
func (m *machine) haltUnknown(err *api.Error) {
	if m.Error == nil || m.Error.Code != err.Code || m.Busy() != m.Task.Halted {
		m.note(err, "stopped")
	}
	if m.Busy() {
		m.Task.halt()
	}
}

// note makes an error the host's current one, and adds it to the host's events.
func (m *machine) note(err *api.Error, what string) {
	step := string(m.Task.Step)
	m.Error = &api.Failure{Error: *err, Step: step, At: m.now, Attempts: m.Task.Attempts}
	if m.Task.Step == StepWaitAgent {
		m.Error.Boot = m.env.BootStage
	}
	m.emit(api.Event{Type: api.EventError, Step: step, Message: what, Error: err})
}
