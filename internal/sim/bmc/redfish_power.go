package bmc

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/hostd-project/hostd/api"
)

// postReads is how many reads of the system a power-on self-test lasts.
const postReads = 4

// powerQuirks is what follows a change of power, counted in requests. b.mu guards it.
type powerQuirks struct {
	reads    int   // of the system, since the change
	passing  []any // what those reads show
	changed  bool
	tooSoon  bool // the next power-on is refused
	notReady bool // the next request is refused
}

func (x exchange) reset(req struct{ ResetType string }) answer {
	p, t, was := x.profile, req.ResetType, x.Power()
	on := was == api.PowerOn
	wantsOn := t == "On" || t == "ForceOn" || t == "PushPowerButton" && !on
	var err error
	switch {
	case !slices.Contains(p.resetTypes, t):
		return refusal{http.StatusBadRequest, "ActionParameterValueNotInList", fmt.Sprintf("%q is not a ResetType of this system.", t)}
	case wantsOn && on && p.isOn != nil:
		return p.isOn
	case !wantsOn && !on && p.isOff != nil:
		return p.isOff
	case wantsOn && x.take(&x.power.tooSoon) && p.notYet != nil:
		return p.notYet
	case wantsOn:
		err = x.Command(api.PowerOn)
	case t == "ForceOff":
		err = x.Command(api.PowerOff)
	case t == "GracefulShutdown", t == "PushPowerButton":
		if on {
			err = x.PressPowerButton()
		}
	case !p.ignoresRestart:
		if err = x.Command(api.PowerOff); err == nil {
			err = x.Command(api.PowerOn)
		}
	}
	if err != nil {
		return refusal{http.StatusInternalServerError, "InternalError", "The machine failed: " + err.Error()}
	}
	if now := x.Power(); now != was {
		x.notePower(now)
	}
	if p.errors == errorsTerse { // iLO 4 reports success as an error
		return refusal{http.StatusOK, "Base.0.10.Success", ""}
	}
	return noContent
}

func (b *BMC) notePower(now api.Power) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.power = powerQuirks{changed: true, passing: b.profile.goingOff, tooSoon: true}
	if now == api.PowerOn {
		b.power = powerQuirks{changed: true, passing: b.profile.goingOn, notReady: b.profile.busyAfterPowerOn}
	}
}

// take clears a flag that b.mu guards, and reports whether it was set.
func (b *BMC) take(flag *bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := *flag
	*flag = false
	return was
}

func (b *BMC) powerState() any {
	switch q := load(b, &b.power); {
	case q.reads > 0 && q.reads <= len(q.passing):
		return q.passing[q.reads-1]
	case b.Power() == api.PowerOn:
		return "On"
	}
	return "Off"
}

func (b *BMC) inPOST() bool {
	q := load(b, &b.power)
	return b.profile.lockedDuringPOST && b.Power() == api.PowerOn && (q.changed && q.reads <= postReads || load(b, &b.post) != nil)
}

func (p *profile) resetAction() object {
	action := object{"target": p.systemPath() + resetSuffix, "ResetType@Redfish.AllowableValues": p.resetTypes}
	if p.resetInfo {
		delete(action, "ResetType@Redfish.AllowableValues")
		action["@Redfish.ActionInfo"] = p.systemPath() + "/ResetActionInfo"
	}
	return action
}
