package explain

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// conformSteps are the steps that only a conform has.
var conformSteps = []statemachine.Step{
	statemachine.StepPlanChanges, statemachine.StepFetchFirmware, statemachine.StepPrepareMachine, statemachine.StepFlash, statemachine.StepChangeSettings,
	statemachine.StepChangeVolumes, statemachine.StepAwaitChange, statemachine.StepStartMachine, statemachine.StepReadBack,
}

// addConform adds what a conform means for a host: why it must not be disturbed, or what to do after a failure.
func (a *account) addConform() {
	u, failure := a.Life.Unsettled, a.Life.Error
	switch {
	case a.Life.Settling():
		a.settling()
	case u.Flashing && a.Life.InRounds():
		a.detail("A firmware update may be running, so do not cut the machine's power. A BMC is out of reach for some minutes during its own.")
	case failure != nil && !a.Life.Busy() && slices.Contains(conformSteps, statemachine.Step(failure.Step)):
		if a.out.Cause == api.CauseImageTrouble {
			a.out.Summary, a.out.Try = "A firmware file of the host's profile cannot be downloaded, or does not match its checksum.", nil
		}
		a.try("See what is left to change", "conform", "--dry-run")
	}
}

func (a *account) settling() {
	u := a.Life.Unsettled
	a.out.Details, a.out.Try, a.out.Step, a.out.RetryAt = nil, nil, string(statemachine.StepSettle), u.At
	a.say(api.CauseUnsettled, api.SeverityWorking, "hostd neither boots the machine nor stops it, because "+u.Risk()+" since a conform was cut short.")
	switch {
	case u.Dormant:
		a.out.Severity, a.out.Step = api.SeverityBlocked, ""
		a.detail("After a restore or a change of hardware, hostd does not ask the BMC by itself.")
		a.try("Have it wait for any update, and discard what is staged", "retry", "--wait")
	case u.Error != nil:
		summary := a.out.Summary
		a.cause(&api.Failure{Error: *u.Error})
		a.detail("%s hostd keeps asking.", a.out.Summary)
		a.say(api.CauseUnsettled, api.SeverityWarning, summary)
		a.out.Error = u.Error
	default:
		a.detail("It waits for any update to end, and discards what is staged.")
	}
	a.tryAsAdmin("If you know that the BMC runs no update and holds no change, or it will never answer", "forget-changes", "")
}
