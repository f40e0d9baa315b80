package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// Rehearse is a verb's action with only the arguments that decide what happens to the machine.
func Rehearse(a api.Action) Action[api.ActionOptions] {
	return func(tx *Tx, r Request[api.ActionOptions], h *record.Host) (*record.Operation, error) {
		switch {
		case verbRow(a.Verb).repair:
			return tx.addRepair(r.Call, h, a.Verb, nil)
		case a.Verb == api.VerbPower:
			return tx.SetPower(Request[api.SetPower]{Body: api.SetPower{Action: a.Power}}, h)
		case a.Verb == api.VerbClean:
			return tx.Clean(Request[api.Clean]{Body: api.Clean{Mode: r.Body.Mode}}, h)
		case a.Verb == api.VerbBurnIn:
			return tx.BurnIn(Request[api.BurnIn]{Body: api.BurnIn{Seconds: 1}}, h)
		case a.Verb == api.VerbRescue:
			next, err := tx.finder(r.Call, targetOf(r.Call, h)).RescueOfKind("preview", r.Body, h)
			return tx.rescue(r.Call, h, false, next, err)
		case a.Verb == api.VerbUnrescue:
			return tx.Unrescue(Request[api.Unrescue]{}, h)
		case a.Verb == api.VerbBootOnce:
			return tx.BootOnce(Request[api.BootOnce]{Body: api.BootOnce{Device: api.BootDisk}}, h)
		case a.Verb == api.VerbConform: // with all that its profile could need
			p := tx.ProfileOf(h)
			return tx.Conform(Request[api.Conform]{Body: api.Conform{AllowDataLoss: p != nil && p.Spec.RAID != nil, AllowReboot: true}}, h)
		case a.Verb == api.VerbRebuild:
			return tx.previewDeploy(r, h, rebuildVerb(r.Call, h), cmp.Or(h.Pending, h.Running))
		case a.Verb == api.VerbProvision:
			return tx.previewDeploy(r, h, a.Verb, nil)
		}
		return tx.Simple(Request[struct{}]{Call: r.Call, Verb: a.Verb}, h)
	}
}

// previewDeploy starts a deploy of which only the image's kind and the disks are known. base is as for newDeployment.
func (tx *Tx) previewDeploy(r Request[api.ActionOptions], h *record.Host, verb api.Verb, base *record.Deployment) (*record.Operation, error) {
	return tx.deploy(r.Call, h, verb, func() (d *record.Deployment, err error) {
		d = record.Edit(cmp.Or(base, &record.Deployment{Kind: r.Body.ImageKind}))
		if r.Body.Image != "" && !origin.IsURL(r.Body.Image) { // only a named image has a kind of its own
			var from record.Origin
			from, err = tx.finder(r.Call, targetOf(r.Call, h)).Of(api.Provision{Image: r.Body.Image}, base)
			d = &record.Deployment{Kind: from.Kind()}
		}
		d.AskDisks(r.Body.RootDisk, r.Body.Mirroring, base)
		return d, cmp.Or(err, validate.Disks(r.Body.RootDisk, r.Body.Mirroring))
	})
}

// Effect is what the rest of the host's current task would do to its machine.
func (s Snapshot) Effect(h *record.Host) (api.Effect, error) {
	if terms := h.Life.Task.Conform; h.Life.InRounds() { // without a reading, all that is known is what the conform may do
		return api.Effect{Volumes: terms.MayDestroy, PowerOff: terms.MayRestart}, nil
	}
	return statemachine.Preview(h.Life, s.Env(h), nil, s.Now)
}
