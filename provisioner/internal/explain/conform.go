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
		if a.Host.Spec.Profile == "" { // the conform was of steps from Ironic's API, and its error says all there is
			return
		}
		if a.out.Cause == api.CauseImageTrouble {
			a.out.Summary, a.out.Try = "A firmware file of the host's profile cannot be downloaded, or does not match its checksum.", nil
			a.suggest("Check its URL and its checksum", command("profile", "get", a.Host.Scope.Ref(a.Host.Spec.Profile), ""))
		} else if failure.Code == api.CodeBMCRefused && !a.Confined { // a restart of the BMC mends no password, licence or lockdown
			a.out.Summary, a.out.Try = "The BMC has refused a change. The error says why.", nil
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

// mayLackVolume reports whether the agent saw no disk at all on an unclaimed host whose driver can make volumes.
func (a *account) mayLackVolume() bool {
	status := a.Host.Status
	none := status.Hardware != nil && len(status.Hardware.DiskBytes) == 0
	if seen := status.SeenDisks; seen != nil { // the summary also lacks the disks of a host that was never inspected
		none = len(seen.Disks) == 0
	}
	return a.Env.Driver.RAID && status.Claim == nil && none
}

// suggestVolume leads a new machine, whose controller has no volume yet, to its first disk.
func (a *account) suggestVolume() {
	a.out.Summary = "The agent sees no disk. A RAID controller may show its drives only once they are in a volume."
	a.try("See whether the BMC lists drives", "inventory", "")
	if a.Life.Task.Halted {
		a.try("If so, end the request", "abort", "--wait")
	}
	if a.Host.Spec.Profile == "" {
		a.try("Name a profile that declares a volume", "set", "--profile PROFILE")
	}
	a.try("Make the volumes that its profile declares", "conform", "--wait")
}
