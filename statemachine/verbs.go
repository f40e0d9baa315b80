package statemachine

import (
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Request is something that a user asked for. Nothing else starts a task that
// writes or wipes a disk.
//
// A request for a repair (reset-bmc, verify-login, change-password or
// replace-hardware) is only accepted or refused. It starts no task and changes
// nothing, because the caller stores a repair and runs it beside the task.
type Request struct {
	Verb api.Verb
	// Wipe is the mode of a clean. In a deprovision or delete it is the wipe that
	// the host's claim owes its pool, and it makes the deprovision a release.
	Wipe   api.CleaningMode
	Power  api.SetPower
	Delete api.DeleteOptions
	// BurnIn is how long a burn-in runs.
	BurnIn time.Duration
	// Rescue is the id of a rescue, and Device is what a boot-once picks.
	Rescue string
	Device api.BootDevice
	// Conform has the terms of a conform.
	Conform api.Conform
	// SeeVolumes has the agent look at the disks after a conform has changed volumes, whatever the host's mode of inspection.
	SeeVolumes bool
	// Deadline is set when a delete is part of a larger one, and replaces Delete's.
	Deadline time.Time
	// Beside marks a request that the caller is to run as a repair. An inspection then only reads the BMC.
	Beside bool
	// InWarmPool is set if a pool could warm the host. A change of power or an abort then keeps it from doing so.
	InWarmPool bool
}

// verbRow says when a verb is allowed and what it starts.
type verbRow struct {
	// whenProtected reports whether a protected host allows the request. Nil means never.
	whenProtected func(*machine, Request) bool
	// whenConforming is the same for a host that is in a conform, or is Settling after one.
	whenConforming func(*machine, Request) bool
	// whenDeleting is set if a host that is being deleted allows the request.
	whenDeleting bool
	// accept makes the verb's own checks and starts its work. It is nil if no user can ask for the verb.
	accept func(*machine, Request) error
}

// verbs is filled in by init, because its functions refer back to it.
var verbs map[api.Verb]verbRow

func init() {
	verbs = map[api.Verb]verbRow{
		api.VerbRegister:    {whenProtected: allowed, accept: (*machine).register},
		api.VerbAdopt:       {whenProtected: allowed, accept: (*machine).adopt},
		api.VerbProvision:   {accept: func(m *machine, r Request) error { return m.deploy(r.Verb, api.StateAvailable) }},
		api.VerbRebuild:     {accept: func(m *machine, r Request) error { return m.deploy(r.Verb, api.StateProvisioned) }},
		api.VerbDeprovision: {whenConforming: func(_ *machine, r Request) bool { return r.Wipe != "" }, accept: (*machine).deprovision},
		api.VerbClean:       {accept: (*machine).clean},
		api.VerbWarm:        {accept: (*machine).warm},
		api.VerbBurnIn:      {accept: (*machine).burnIn},
		api.VerbInspect:     {whenProtected: allowed, accept: (*machine).inspect},
		api.VerbPower: {
			whenProtected: func(_ *machine, r Request) bool { return r.Power.Action == api.TurnOn },
			accept:        (*machine).setPower,
		},
		api.VerbRetry:  {whenProtected: (*machine).retrySparesDisks, whenConforming: allowed, whenDeleting: true, accept: (*machine).retry},
		api.VerbAbort:  {whenProtected: allowed, whenConforming: allowed, accept: (*machine).abort},
		api.VerbDelete: {whenConforming: allowed, whenDeleting: true, accept: (*machine).delete},

		api.VerbRescue:   {accept: (*machine).rescue},
		api.VerbUnrescue: {accept: (*machine).unrescue},
		api.VerbBootOnce: {accept: (*machine).bootOnce},

		api.VerbConform:       {accept: (*machine).conform},
		api.VerbForgetChanges: {whenProtected: allowed, whenConforming: allowed, whenDeleting: true, accept: (*machine).forgetChanges},

		// Repairs are allowed during a delete, because its cleanup may need the BMC.
		// A protected host allows the two that cannot disturb the machine.
		api.VerbVerifyLogin:     {whenProtected: allowed, whenConforming: allowed, whenDeleting: true, accept: func(*machine, Request) error { return nil }},
		api.VerbChangePassword:  {whenProtected: allowed, whenConforming: (*machine).bmcAtRest, whenDeleting: true, accept: (*machine).checkChangePassword},
		api.VerbResetBMC:        {whenConforming: (*machine).bmcAtRest, whenDeleting: true, accept: (*machine).checkResetBMC},
		api.VerbReplaceHardware: {whenConforming: allowed, whenDeleting: true, accept: (*machine).checkReplaceHardware},
	}
}

func allowed(*machine, Request) bool { return true }

func (r Request) apply(m *machine) error {
	row := verbs[r.Verb]
	switch {
	case row.accept == nil:
		return api.Errorf(api.CodeInvalid, "%q is not something that a host can be asked", r.Verb)
	case m.env.Spec.Protected && (row.whenProtected == nil || !row.whenProtected(m, r)):
		return api.Errorf(api.CodeProtected,
			"the host is protected, so %s is refused; `hostctl host set NAME --protected=false` lifts that", r.Verb)
	case m.Deleting() && !row.whenDeleting:
		return api.Errorf(api.CodeWrongState, "the host is being deleted")
	}
	if err := m.checkSettled(r, row); err != nil {
		return err
	}
	was := m.Host
	if err := row.accept(m, r); err != nil {
		return err
	}
	m.noteRequest(r, was)
	return nil
}

func (m *machine) clean(r Request) error {
	return m.start(api.StateCleaning, Task{Verb: r.Verb, Wipe: r.Wipe}, api.StateAvailable, api.StateQuarantined)
}

func (m *machine) inspect(r Request) error {
	if r.Beside {
		return requireDriver(m.env.Driver.Inventory, "read the hardware without a boot")
	}
	return m.start(api.StateInspecting, Task{Verb: r.Verb}, api.StateAvailable)
}

func (m *machine) setPower(r Request) error {
	if err := requireDriver(m.env.Driver.Power, "switch its power"); err != nil && m.Registered {
		return err
	}
	if m.env.Claim != "" && m.State == api.StateAvailable && !m.dirty() && r.Power.Action != api.TurnOff {
		// It would boot from disks that have not been checked for the claim.
		return api.Errorf(api.CodeWrongState, "the claim's image has not been written, so there is nothing to boot; rebuild the claim")
	}
	return m.start(m.State, Task{Verb: r.Verb, Power: r.Power}, api.StateAvailable, api.StateProvisioned, api.StateQuarantined)
}

func (m *machine) checkChangePassword(Request) error {
	return requireDriver(m.env.Driver.Password, "change a password")
}

func (m *machine) checkResetBMC(Request) error {
	return requireDriver(m.env.Driver.Reset, "restart a BMC")
}

func (m *machine) checkReplaceHardware(Request) error {
	if m.Busy() && m.Error == nil && m.Unsettled.Error == nil && !m.keptWarm() {
		return api.Errorf(api.CodeWrongState, "it is in the middle of a %s; wait for that to end or abort it", m.Task.Verb)
	}
	return nil
}

// requireDriver refuses a request that the host's driver is not capable of.
func requireDriver(capable bool, action string) error {
	if !capable {
		return api.Errorf(api.CodeUnsupported, "the host's driver cannot %s", action)
	}
	return nil
}

// start begins a task, if the host is in one of the states that allow it.
func (m *machine) start(state api.State, t Task, from ...api.State) error {
	if !slices.Contains(from, m.State) {
		return m.wrongState(t.Verb)
	}
	if m.burningIn() {
		return api.Errorf(api.CodeWrongState, "cannot %s: the host is in a burn-in; wait for that to end or abort it", t.Verb)
	}
	t.From = m.State
	m.begin(state, t)
	return nil
}

func (m *machine) wrongState(verb api.Verb) error {
	hint := ""
	switch {
	case m.Task.Halted:
		hint = " and has stopped on an error; see `hostctl host get NAME`"
	case m.Busy() && !m.Resting():
		hint = "; wait for that to end"
	case m.State == api.StateProvisioned:
		hint = "; deprovision or rebuild it"
	case m.State == api.StateQuarantined:
		hint = "; clean it first"
	}
	return api.Errorf(api.CodeWrongState, "cannot %s: the host is %s%s", verb, m.State, hint)
}

// deploy starts a provision or a rebuild. from is the state that allows it.
func (m *machine) deploy(verb api.Verb, from api.State) error {
	if err := m.refuseInRescue(verb); err != nil {
		return err
	}
	old := m.Task
	if m.State != api.StateProvisioning || !old.Halted {
		return m.start(api.StateProvisioning, Task{Verb: verb}, from)
	}
	// A deploy that has stopped is asked for again, most often with a corrected image.
	if verb == api.VerbProvision && old.Verb == api.VerbRebuild {
		// A provision would pick a root disk afresh, and that could be a data disk.
		return api.Errorf(api.CodeWrongState, "the host stopped in a rebuild; mend that with `hostctl host rebuild NAME`, or abort it")
	}
	t := Task{Verb: old.Verb, From: old.From, Begun: old.Begun}
	if old.Touched {
		t.From = ""
	}
	m.begin(api.StateProvisioning, t)
	return nil
}

func (m *machine) deprovision(r Request) error {
	t, release := Task{Verb: r.Verb}, r.Wipe
	switch {
	case release != "":
		// Whatever happens, the host does not go back to its tenant.
		t.From, t.Release = api.StateQuarantined, true
		if !m.WipedTo(release) {
			t.Wipe = stronger(release, m.env.Spec.Cleaning)
		}
	case m.State != api.StateProvisioned && m.State != api.StateProvisioning:
		return m.wrongState(t.Verb)
	default:
		if m.State == api.StateProvisioned && !m.env.Driver.Deploy { // a backend's undeploy cannot be taken back
			t.From = m.State
		}
		if m.dirty() {
			t.Wipe = stronger(m.env.Spec.Cleaning)
		}
	}
	m.interrupt()
	m.begin(api.StateDeprovisioning, t)
	return nil
}

// interrupt ends the boot of an agent that is cut off in the middle of a job.
// It may be hung, and only a power-off makes sure that it has stopped writing.
// A step that this version does not know may have been such a job.
func (m *machine) interrupt() {
	if (m.Task.Step.InAgent(m.env.Driver) && !m.Task.Halted) || m.unknown() != nil {
		m.endBoot()
	}
	if m.InRounds() && m.Task.Touched && !m.Unsettled.Staged { // the agent may not have seen the new volumes
		m.endBoot()
	}
}

// stronger returns the most thorough of the modes, or "" if none wipes.
func stronger(modes ...api.CleaningMode) api.CleaningMode {
	for _, mode := range []api.CleaningMode{api.CleanFull, api.CleanMetadata} {
		if slices.Contains(modes, mode) {
			return mode
		}
	}
	return ""
}

// retrySparesDisks reports whether a retry would neither write nor wipe a disk.
func (m *machine) retrySparesDisks(Request) bool {
	return m.State != api.StateProvisioning && m.Task.Wipe == "" && m.State != api.StateQuarantined
}

func (m *machine) retry(Request) error {
	switch wipe := stronger(m.Owed, m.FailedWipe); {
	case m.Withdrawn():
		return api.Errorf(api.CodeWrongState, "there is nothing to retry: %s", m.Task.Dropped.Message)
	case m.Settling():
		if m.settleNow(); !m.Busy() { // a task gives whoever asked something to wait for
			m.begin(m.State, Task{Verb: api.VerbConform, From: m.State, Conform: Conforming{Ending: true}})
		}
	case m.Busy() && m.Error != nil:
		if m.Error.Code == api.CodeUnknownDisk { // whoever looks after the host leaves the disk to its claim
			m.setDisks(api.DisksDirty)
		}
		m.Task.At = m.now
		m.resume()
	case m.Busy():
		return api.Errorf(api.CodeWrongState, "there is nothing to retry: the host is %s, with no error", m.State)
	case m.State == api.StateQuarantined && wipe != "":
		m.begin(api.StateCleaning, Task{Verb: api.VerbClean, Wipe: wipe, From: m.State})
	case m.State == api.StateQuarantined:
		return m.wrongState(api.VerbRetry)
	case m.OS.State == api.OSTimeout:
		m.Run++
		m.Error = nil
		m.expectOS()
	default:
		m.acceptBurnIn()
		m.Error = nil
	}
	return nil
}

func (m *machine) abort(Request) error {
	if m.AwaitsOS() { // the machine is left as it is
		m.stoppedOS()
		return nil
	}
	if !m.Busy() {
		return api.Errorf(api.CodeWrongState, "there is nothing to abort: the host is %s", m.State)
	}
	if m.Task.Step == StepWaitAgent && m.env.BootStage != api.BootAgentCalled {
		m.endBoot() // it may be stuck, so the next request boots the machine again and does not wait for it
	}
	m.withdraw(api.Errorf(api.CodeCancelled, "the %s was aborted", m.Task.Verb))
	return nil
}
