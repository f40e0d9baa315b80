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
	if critical && status.State == api.StateAvailable && a.Claim == nil {
		a.detail("No pool hands it out or warms it until it is well again.")
	}
	if status.Hardware.FailingDisks == "" {
		a.suggest("Look for the faulty part in the BMC's event log", "")
	} else {
		a.suggest("Replace the drive", "")
	}
	if a.Claim == nil {
		a.try("Once it is mended, read the hardware again", "inspect", "--wait")
	}
}
