package explain

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// addRescue adds what a rescue means for a provisioned host, and reports whether it did. Whoever asks for a
// rescue wants the data on the disks, so that is in place of any advice to rebuild or release.
func (a *account) addRescue() bool {
	status := a.Host.Status
	fetchFailed := status.Error != nil && status.Error.Step == string(statemachine.StepFetchRescue)
	if status.State != api.StateProvisioned || (!a.Life.InRescue() && !a.Life.Rescue.Ended && !fetchFailed) {
		return false
	}
	try := func(text, verb, flags string) {
		line := command("host", verb, a.Host.Ref, flags)
		if status.Claim != nil {
			line = command("claim", verb, *status.Claim, flags)
		}
		a.out.Try = append(a.out.Try, api.Suggestion{Text: text, Command: line})
	}
	if a.Claim != nil && a.troubled() && a.out.Cause != api.CauseImageTrouble {
		a.tryOperator()
	}
	if fetchFailed && !a.Life.Busy() {
		a.detail("The rescue was dropped before it stopped the machine.")
		if a.out.Cause == api.CauseImageTrouble {
			a.out.Try = nil
		}
		try("Ask again", "rescue", "--image IMAGE")
	}
	switch {
	case a.Life.Busy():
	case status.Rescue != nil && a.out.Cause == api.CauseAllWell:
		a.say(api.CauseRescue, api.SeverityOK, "The host is in a rescue: it boots a live system in place of its OS. Its power is "+string(status.Power)+".")
		a.out.Since, a.out.Details = status.Rescue.Since, []string{"hostd does not see whether that system has started."}
		try("When the work is done, boot the OS again", "unrescue", "--wait")
	case status.Rescue != nil:
		a.detail("The host is in a rescue, so a power-on boots the live system.")
		try("Or boot the OS again", "unrescue", "--wait")
	case a.Life.Rescue.Ended:
		a.detail("Its rescue has ended, and hostd has not booted the OS since.")
		try("Boot the OS", "unrescue", "--wait")
	}
	return true
}
