package explain

import "github.com/hostd-project/hostd/api"

// addHealth makes a fault of the hardware the cause if the host has no other, and otherwise mentions it.
func (a *account) addHealth() {
	status := a.Host.Status
	cause := status.Hardware.Critical()
	critical := cause != ""
	if !critical && status.Hardware != nil && status.Hardware.Health == api.HealthWarning {
		cause = "the BMC rates the machine's health as Warning"
	}
	if cause == "" {
		return
	}
	if a.out.Cause != api.CauseAllWell {
		a.detail("The hardware has a fault: %s.", cause)
		return
	}
	a.say(api.CauseUnhealthy, api.SeverityWarning, "The hardware has a fault: "+cause+". The host is "+string(status.State)+", and its power is "+string(status.Power)+".")
	switch {
	case status.Hardware.FailingDisks != "":
		a.suggest("Replace the drive", "")
	case a.Claim == nil:
		a.try("Look for the faulty part in the BMC's event log", "sel", "")
	}
	if a.Claim != nil {
		return
	}
	a.try("Once it is mended, read the hardware again", "inspect", "--wait")
	switch {
	case a.FaultAccepted:
		a.detail("A retry has accepted this fault, so pools hand the host out.")
	case critical && status.State == api.StateAvailable:
		a.detail("No pool hands it out or warms it until it is well again.")
		a.try("Or, if the fault does no harm, let pools hand it out as it is", "retry", "")
	}
}
