package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// maxPreviewTurns is far more turns than the longest chain of plans takes.
const maxPreviewTurns = 200

// Preview returns what an input would do to the machine if every step that
// follows succeeded, once maintenance is over and a deploy slot is free. A nil
// input gives the effect of the current task. The error is the request's refusal.
//
// It runs Next on a copy of the host, so it cannot disagree with the lifecycle.
// The later power-off of an idle agent is not counted.
func Preview(h Host, env Env, in Input, now time.Time) (api.Effect, error) {
	env.SlotFree, env.Spec.Maintenance = true, ""
	var effect api.Effect
	for range maxPreviewTurns {
		d, err := Next(h, env, in, now)
		if err != nil {
			return api.Effect{}, err
		}
		h = d.Host
		switch {
		case d.Remove, !h.Busy(), h.Task.Halted && !h.Deleting():
			return effect, nil
		case d.Step == "": // it is backing off, or a delete is waiting to skip a stopped step
			in, now = nil, d.WakeAt
		default:
			addEffect(&effect, d.Step, h.State, env.Driver)
			effect.LiveISO = effect.LiveISO || (d.Step == StepAttachRescue && h.Task.Verb == api.VerbRescue)
			effect.PowerOff = effect.PowerOff || h.Task.Conform.Round.OffFirst
			in = Result{Run: h.Run}
		}
	}
	return api.Effect{}, api.Errorf(api.CodeInternal, "cannot tell what this would do: the host's work does not come to an end")
}

// addEffect adds what one step does, as its row says.
func addEffect(e *api.Effect, step Step, state api.State, driver api.Capabilities) {
	row := steps[step]
	e.Wipe = stronger(e.Wipe, row.wipes)
	e.Write = e.Write || (row.changesDisks && row.wipes == "")
	// A reboot attaches the same ISO again, which is nothing new.
	e.LiveISO = e.LiveISO || (step == StepAttachLive && state == api.StateProvisioning)
	// A backend restarts the machine itself for the jobs that our agent would do.
	e.PowerOff = e.PowerOff || row.stops || (driver.Deploy && row.place == inAgent)
}
