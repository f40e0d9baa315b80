package statemachine

import "github.com/hostd-project/hostd/api"

// stateRow is all that the lifecycle knows about a state.
type stateRow struct {
	// plan is the steps of a task in this state. A resting state's task only changes the power, and what the machine boots.
	plan []Step
	// resting is set if a registered host stays in the state until someone asks for a change.
	resting bool
	// cleansUp is set if the plan goes on past a wipe that has failed, so that it still powers off.
	cleansUp bool
	// hasOS is set if the machine may hold an OS, so that a delete deprovisions it first.
	hasOS bool
	// turnsOff reports whether the plan's power-off is wanted. It is nil if the plan has none.
	turnsOff func(*machine) bool
	// end moves the host on when every step of the plan is done or skipped.
	end func(*machine)
}

// states is filled in by init, because its functions refer back to it.
var states map[api.State]stateRow

func init() {
	states = map[api.State]stateRow{
		api.StateDiscovered:  {end: (*machine).stay},
		api.StateRegistering: {plan: registerPlan, end: (*machine).finishRegistering},
		api.StateInspecting:  {plan: inspectPlan, end: func(m *machine) { m.rest(api.StateAvailable, nil) }},
		api.StateAvailable:   {plan: powerPlan, resting: true, turnsOff: (*machine).askedOff, end: (*machine).stay},
		api.StateProvisioning: {
			plan: provisionPlan, hasOS: true, turnsOff: (*machine).bootsByFirmware,
			end: func(m *machine) {
				m.rest(api.StateProvisioned, nil)
				m.expectOS()
			},
		},
		api.StateProvisioned:    {plan: powerPlan, resting: true, hasOS: true, turnsOff: (*machine).askedOff, end: (*machine).stay},
		api.StateDeprovisioning: {plan: cleanPlan, cleansUp: true, hasOS: true, turnsOff: (*machine).offAfterCleaning, end: (*machine).finishCleaning},
		api.StateCleaning:       {plan: cleanPlan, cleansUp: true, turnsOff: (*machine).offAfterCleaning, end: (*machine).finishCleaning},
		api.StateQuarantined:    {plan: powerPlan, resting: true, turnsOff: (*machine).askedOff, end: (*machine).stay},
		api.StateDeleting: {
			plan: deletePlan, cleansUp: true, turnsOff: func(m *machine) bool { return m.Deletion.Leave == "" },
			end: func(m *machine) { m.remove("") },
		},
	}
}

func (m *machine) askedOff() bool {
	return m.Task.Power.Action == api.TurnOff || m.Task.Power.Action == api.Reboot
}

// offAfterCleaning keeps an agent that has wiped the disks up for the next
// operation. During a delete it leaves the power-off to the deleting state.
func (m *machine) offAfterCleaning() bool {
	return !m.Deleting() && (!m.Boot.On || m.Task.wipe() == "")
}

func (m *machine) stay() {
	if m.Task.Conform.Started && m.Power == api.PowerOn && m.runsOurOS() { // only now, since an update can make a start take long
		m.expectOS()
	}
	m.rest(m.State, m.Task.Dropped)
}

// finishCleaning quarantines a host whose cleaning was cut short. The exception
// is an aborted provision, which only powers off and never owed a wipe.
func (m *machine) finishCleaning() {
	if t := m.Task; t.Dropped != nil && (t.Wipe != "" || t.Verb != api.VerbAbort) {
		m.rest(api.StateQuarantined, t.Dropped)
	} else {
		m.rest(api.StateAvailable, t.Dropped)
	}
}

func (m *machine) finishRegistering() {
	spec := m.env.Spec
	if m.Power != api.PowerOff && !m.Awake && !spec.Adopt && !spec.AllowReboot && !spec.Held && !m.env.Driver.ByHand() {
		found := "is powered on"
		if m.Power != api.PowerOn {
			found = "may be powered on"
		}
		m.halt(api.Errorf(api.CodeFoundPoweredOn, "the machine %s, so it was left alone: "+
			"`hostctl host set NAME --adopt` keeps it running as it is, and `--allow-reboot` lets hostd reboot it", found))
		return
	}
	m.Registered = true
	switch {
	case spec.Adopt:
		m.takeAsItIs()
	case spec.Held, m.inspectMode() == api.InspectNone:
		m.rest(api.StateAvailable, nil)
	default:
		m.begin(api.StateInspecting, Task{Verb: api.VerbRegister})
	}
}

// rest ends the task in a resting state.
func (m *machine) rest(state api.State, why *api.Failure) {
	if m.Task.Verb == api.VerbWarm {
		why = m.warmed(why)
	}
	switch {
	case state != api.StateQuarantined:
		m.Owed, m.FailedWipe, m.Quarantine = "", "", nil
	case m.State == state:
	case m.Task.Release:
		m.Owed, m.Quarantine = stronger(m.Owed, m.Task.Wipe), why
	case calledOff(why), calledOff(m.Task.Dropped):
		m.FailedWipe, m.Quarantine = "", why
	default:
		m.FailedWipe, m.Quarantine = m.Task.Wipe, why
	}
	if state != api.StateProvisioned {
		m.Adopted, m.Live, m.LiveMedia, m.OS = false, false, false, OS{}
		m.Rescue = Rescue{}
	}
	m.WasAdopted = m.WasAdopted && state != api.StateAvailable
	m.Task, m.Error = Task{}, why
	m.enter(state)
}

// calledOff reports whether a task ended because it was no longer wanted, and not because it failed.
func calledOff(why *api.Failure) bool {
	return why != nil && (why.Code == api.CodeCancelled || why.Code == api.CodeLapsed)
}
