package explain

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Upkeep is how a host stands with a pool that wants it to conform.
type Upkeep struct {
	Pool string
	// Stopped is set if the pool changes no more hosts.
	Stopped    bool
	HasProfile bool
	// Stage is empty if the pool has not checked the host against its profile as that is now.
	Stage record.UpkeepStage
}

// addUpkeep says what a conforming pool does with the host, or why that pool does not hand it out.
func (a *account) addUpkeep() {
	u, status := a.Upkeep, a.Host.Status
	if u == nil {
		return
	}
	unfit := func(why string) {
		if !a.troubled() {
			a.say(api.CauseNotConforming, api.SeverityWarning, "Pool "+u.Pool+" does not hand the host out, because "+why+".")
		} else {
			a.detail("Pool %s does not hand the host out, because %s.", u.Pool, why)
		}
	}
	switch {
	case u.Stage == record.UpkeepChecking:
		a.detail("Pool %s is checking that it conforms, which changes nothing.", u.Pool)
	case u.Stage == record.UpkeepChanging:
		a.detail("Pool %s is conforming it to its profile.", u.Pool)
	case u.Stage == record.UpkeepWiping:
		a.detail("Pool %s has changed its volumes, and is wiping them.", u.Pool)
	case status.State != api.StateAvailable, a.Host.Spec.Held && u.Stage != record.UpkeepFailed:
	case !u.HasProfile:
		unfit("it has no profile to conform to")
		a.try("Give it one", "set", "--profile PROFILE")
	case u.Stage == record.UpkeepFailed:
		if status.Error != nil && a.Life.Error == nil && !a.Life.Busy() { // only the pool has a quarrel with it
			a.out.Severity, a.out.Details, a.out.Try = api.SeverityOK, nil, nil
		}
		unfit("it could not be made to conform")
		a.try("See how it differs", "drift", "")
		a.try("Once the cause is mended, let the pool try again", "retry", "")
	case u.Stage == record.UpkeepDrifted && u.Stopped:
		unfit("it has drifted, and the pool has stopped changing hosts after several failures")
		a.suggest("Mend the profile, or retry the pool's hosts that have failed", "")
	case u.Stage != record.UpkeepPassed || status.Conformance.State != api.Conforms:
		a.detail("It is free in pool %s only once that has found it to conform. It gets its turn while it is wiped, idle and not powered on by anyone else.", u.Pool)
	}
}
