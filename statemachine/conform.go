package statemachine

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// A conform is a task of a resting host, and works in rounds. Each reads the machine, hands some changes to the BMC
// one by one, restarts the machine if they need that, and reads them back. A step goes back to the top of the plan for
// the next change or round. However the rounds end, a second plan follows, and unsettled.go has what comes between.
var (
	roundPlan = []Step{
		StepPlanChanges, StepFetchFirmware, StepPrepareMachine, StepFlash, StepChangeSettings, StepChangeVolumes, StepAwaitChange,
		StepShutdown, StepPowerOff, StepStartMachine, StepReadBack,
	}
	conformEndPlan = slices.Concat([]Step{StepShutdown}, inspectPlan, []Step{StepPowerOff, StepEject, StepBootOS, StepPowerOn})
)

// Conforming is how far a conform has got.
type Conforming struct {
	Round Round `json:"round,omitzero"`
	// MayDestroy is the consent to change volumes, which makes the task an intent. MayRestart is for a provisioned host.
	MayDestroy bool `json:"mayDestroy,omitempty"`
	MayRestart bool `json:"mayRestart,omitempty"`
	// SeeVolumes has the agent look at the disks after a change of volumes.
	SeeVolumes bool `json:"seeVolumes,omitempty"`
	// WasOn is set if the machine was on when the round began.
	WasOn bool `json:"wasOn,omitempty"`
	// Changed is set once a change has been handed out, and Started once the machine has been started.
	Changed bool `json:"changed,omitempty"`
	Started bool `json:"started,omitempty"`
	// Ending is set once the rounds are over.
	Ending bool `json:"ending,omitempty"`
}

// Round is what is left to do of a round. The caller keeps the changes themselves.
type Round struct {
	// Next is the area of the next change to hand out. It is empty after the last.
	Next api.Area `json:"next,omitempty"`
	// Planned is set unless there is nothing more to change.
	Planned bool `json:"planned,omitempty"`
	// Fetch is set if files have yet to be verified. The round is planned again after that, since it can take hours.
	Fetch bool `json:"fetch,omitempty"`
	// OffFirst and ToSetup are what comes before the first change: a power-off, and picking the firmware's set-up for the next boot.
	OffFirst bool `json:"offFirst,omitempty"`
	ToSetup  bool `json:"toSetup,omitempty"`
	// Restart is set if the machine is to be started after the last change.
	Restart bool `json:"restart,omitempty"`
}

// InRounds reports whether a conform is under way and may still change the machine.
func (h Host) InRounds() bool { return h.Task.Verb == api.VerbConform && !h.Task.Conform.Ending }

// HandsOver reports whether the step gives the BMC a change.
func (s Step) HandsOver() bool {
	return s == StepFlash || s == StepChangeSettings || s == StepChangeVolumes
}

func (m *machine) conform(r Request) error {
	switch {
	case m.Rescue != Rescue{} || m.InRescue():
		return api.Errorf(api.CodeWrongState, "cannot conform: the host is in a rescue; end that with unrescue first")
	case m.Live:
		return api.Errorf(api.CodeWrongState, "cannot conform: the host runs a live ISO, which a restart of its BMC would take away; deprovision it first")
	case m.env.Claim != "" && m.State == api.StateAvailable:
		return api.Errorf(api.CodeWrongState, "the claim's image has not been written; rebuild or release the claim first")
	case m.Resting() && m.Busy() && !m.keptWarm():
		return api.Errorf(api.CodeWrongState, "it is in the middle of a %s; wait for that to end or abort it", m.Task.Verb)
	}
	inService := m.State == api.StateProvisioned
	terms := Conforming{MayDestroy: r.Conform.AllowDataLoss && !inService, MayRestart: r.Conform.AllowReboot || !inService, SeeVolumes: r.SeeVolumes}
	return m.start(m.State, Task{Verb: r.Verb, Conform: terms}, api.StateAvailable, api.StateProvisioned, api.StateQuarantined)
}

// nextIs makes the applies of a step that hands out a change in one of the areas.
func nextIs(areas ...api.Area) func(*machine) bool {
	return func(m *machine) bool { return slices.Contains(areas, m.Task.Conform.Round.Next) }
}

func (m *machine) planned(r Result) {
	if !r.Round.Planned {
		m.endRounds(nil)
		return
	}
	m.Task.Conform.WasOn = m.Power != api.PowerOff
	m.setRound(r.Round)
}

func (m *machine) setRound(round Round) {
	m.Task.Conform.Round, m.Task.Power = round, api.SetPower{}
	if round.Restart {
		m.Task.Power = api.SetPower{Action: api.Reboot, Hard: m.State != api.StateProvisioned}
	}
}

func (m *machine) planAgain(Result) {
	m.setRound(Round{})
	m.Task.Step = ""
}

func (m *machine) preparing() {
	if m.Task.Conform.Round.OffFirst {
		m.endBoot()
	}
}

func (m *machine) prepared(r Result) {
	round := &m.Task.Conform.Round
	if round.OffFirst {
		m.poweredOff(r)
	}
	round.OffFirst, round.ToSetup = false, false
}

// changing records all that a change could do, before the BMC hears of it.
func (m *machine) changing() {
	u := &m.Unsettled
	m.Task.Conform.Changed, u.Staged, u.Unanswered = true, true, true
	u.Flashing = u.Flashing || m.Task.Step == StepFlash
	if m.Task.Step == StepChangeVolumes { // a new volume can show what its drives held before any wipe
		m.Task.Touched, m.Doubted = true, m.Doubted || m.WipedTo(api.CleanMetadata)
		m.forgetWipe()
	}
}

func (m *machine) changeAccepted(Result) { m.Unsettled.Unanswered = false }

func (m *machine) changeAwaited(r Result) {
	restart := m.Task.Conform.Round.Restart || r.Round.Restart // the BMC can ask for one that was not planned
	if m.setRound(Round{Planned: true, Next: r.Round.Next, Restart: restart}); r.Round.Next != "" {
		m.Task.Step = ""
	}
}

// startingMachine has parking power off a machine that is not in service, if the conform gets no further.
func (m *machine) startingMachine() {
	m.Task.Conform.Started, m.Awake, m.NextBoot = true, m.State != api.StateProvisioned, NextBoot{}
}

func (m *machine) readBack(r Result) {
	m.Unsettled = Unsettled{}
	m.planAgain(r)
}

// endRounds goes on to the plan that leaves the machine as it should be. why is nil if the rounds have succeeded.
func (m *machine) endRounds(why *api.Failure) {
	t, c := &m.Task, &m.Task.Conform
	m.interrupt()
	c.Ending, c.Round, t.Dropped, t.Power = true, Round{}, why, api.SetPower{}
	switch inService := m.State == api.StateProvisioned; {
	case inService && c.WasOn && (t.Step == StepShutdown || t.Step == StepPowerOff): // the OS may be on its way down
		t.Power.Action = api.Reboot
	case inService && c.WasOn && t.Step == StepStartMachine:
		t.Power.Action = api.TurnOn
	case !inService && m.Awake && !m.Boot.On && m.inspectMode() != api.InspectAgent:
		t.Power = api.SetPower{Action: api.TurnOff, Hard: true}
	}
	m.startStep("")
}

// failConform ends the rounds after a step has failed for good.
func (m *machine) failConform(err *api.Error) {
	if m.Task.Attempts == 0 && err.Code != api.CodeTimeout { // the BMC has answered the only try
		m.Unsettled.Unanswered = false
	}
	m.note(err, "failed")
	m.endRounds(m.Error)
}

// inspectAfterConform is the inspection that follows a conform, on a host whose spec asks for mode. The agent
// is booted only if it could find something new, and not on a quarantined host, whose wipe must miss no known disk.
func (m *machine) inspectAfterConform(mode api.InspectMode) api.InspectMode {
	switch t := m.Task; {
	case !t.Conform.Changed || t.Dropped != nil:
		return api.InspectNone
	case t.Conform.SeeVolumes && t.Touched:
		return api.InspectAgent
	case mode == api.InspectAgent && (m.State != api.StateAvailable || (!t.Conform.Started && !t.Touched)):
		return api.InspectBMC
	}
	return mode
}
