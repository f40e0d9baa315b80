package explain

import "github.com/hostd-project/hostd/api"

func (a *account) burnInFailed() {
	a.out.Cause, a.out.Summary = api.CauseUnhealthy, "The machine failed its burn-in, so no pool hands it out."
	a.try("See what it found", "burn-in-report", "")
	a.try("Once it is mended, test it again", "burn-in", "--wait")
	if a.Life.State == api.StateAvailable {
		a.try("Or accept the machine as it is", "retry", "")
	}
}
