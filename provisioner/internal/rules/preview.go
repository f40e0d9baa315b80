package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// powerChanges are the previews of the verb power. Each Summary is the end of its sentence.
var powerChanges = []api.Action{
	{Verb: api.VerbPower, Power: api.TurnOn, Summary: "power the machine on"},
	{Verb: api.VerbPower, Power: api.TurnOff, Summary: "leave it off"},
	{Verb: api.VerbPower, Power: api.Reboot, Summary: "start it again"},
}

// PreviewHost says what each request would do to the target host, or why it would be refused.
func (s Snapshot) PreviewHost(r Request[api.ActionOptions]) (list []api.Action, _ error) {
	h, err := record.Hosts.Lookup(s.State, r.Target, r.UID)
	if err := cmp.Or(err, validate.Delete(r.Body.Delete), validate.OneOf("mode", cmp.Or(r.Body.Mode, api.CleanFull), api.CleanMetadata, api.CleanFull)); err != nil {
		return nil, err
	}
	actions := slices.Clone(powerChanges)
	for _, row := range hostVerbs {
		if row.leadsTo != "" && (!row.repair || !r.Confined) {
			actions = append(actions, api.Action{Verb: row.verb, Summary: row.leadsTo})
		}
	}
	for _, a := range actions {
		r.Verb = a.Verb
		list = append(list, s.preview(a, h, func(tx *Tx) (*record.Operation, error) { return AskHost(tx, r, previewAction(a)) }))
	}
	remove := api.Action{Verb: api.VerbDelete, Summary: "delete the host"}
	if r.Body.Delete.Force {
		remove.Summary += " at once, skipping all cleanup"
	}
	if current, _ := s.Effect(h); r.Body.Delete.KeepRunning && current.Wipe != "" && h.Life.Task.Touched {
		remove.Summary += ", leaving the wipe that is under way half done"
	}
	if c := s.ClaimOf(h); c != nil && c.Deletion == nil {
		remove.Summary += ", evicting the claim that holds it"
	}
	return append(list, s.preview(remove, h, func(tx *Tx) (*record.Operation, error) { return tx.DeleteHost(r.Call, h, r.Body.Delete) })), nil
}

// PreviewClaim is PreviewHost for the holder of a claim.
func (s Snapshot) PreviewClaim(r Request[api.ActionOptions]) (list []api.Action, _ error) {
	c, err := record.Claims.Lookup(s.State, r.Target, r.UID)
	if err := cmp.Or(err, validate.Delete(r.Body.Delete)); err != nil {
		return nil, err
	}
	h := s.HostOf(c)
	action := func(verb api.Verb) api.Action { return api.Action{Verb: verb, Summary: verbRow(verb).leadsTo} }
	for _, a := range slices.Concat([]api.Action{action(api.VerbRebuild)}, powerChanges, []api.Action{action(api.VerbRescue), action(api.VerbUnrescue)}) {
		r.Verb = a.Verb
		list = append(list, s.preview(a, h, func(tx *Tx) (*record.Operation, error) { return AskClaim(tx, r, previewAction(a)) }))
	}
	retry := api.Action{Verb: api.VerbRetry, Summary: "let the claim wait for a host again, and write its image to the one that it gets"}
	release := api.Action{Verb: api.VerbDelete, Summary: "give the host back"}
	if h == nil {
		release.Summary = "delete the claim, which has no host; no disk is wiped"
	}
	return append(list,
		s.preview(retry, nil, func(tx *Tx) (*record.Operation, error) { return tx.RetryClaim(r.Call, r.Target) }),
		s.preview(release, h, func(tx *Tx) (*record.Operation, error) { return tx.DeleteClaim(r.Call, c, r.Body.Delete) }),
	), nil
}

// previewAction is a verb's action with only the arguments that decide what happens to the machine.
func previewAction(a api.Action) Action[api.ActionOptions] {
	return func(tx *Tx, r Request[api.ActionOptions], h *record.Host) (*record.Operation, error) {
		switch {
		case verbRow(a.Verb).repair:
			return tx.addRepair(r.Call, h, a.Verb, nil)
		case a.Verb == api.VerbPower:
			return tx.SetPower(Request[api.SetPower]{Body: api.SetPower{Action: a.Power}}, h)
		case a.Verb == api.VerbClean:
			return tx.Clean(Request[api.Clean]{Body: api.Clean{Mode: r.Body.Mode}}, h)
		case a.Verb == api.VerbRescue:
			next, err := tx.finder(r.Call, targetOf(r.Call, h)).RescueOfKind("preview", r.Body, h)
			return tx.rescue(r.Call, h, false, next, err)
		case a.Verb == api.VerbUnrescue:
			return tx.Unrescue(Request[api.Unrescue]{}, h)
		case a.Verb == api.VerbBootOnce:
			return tx.BootOnce(Request[api.BootOnce]{Body: api.BootOnce{Device: api.BootDisk}}, h)
		case a.Verb == api.VerbRebuild:
			return tx.previewDeploy(r, h, rebuildVerb(r.Call, h), cmp.Or(h.Pending, h.Running))
		case a.Verb == api.VerbProvision:
			return tx.previewDeploy(r, h, a.Verb, nil)
		}
		return tx.Simple(Request[struct{}]{Call: r.Call, Verb: a.Verb}, h)
	}
}

// previewDeploy starts a deploy of which only the image's kind is known. base is as for newDeployment.
func (tx *Tx) previewDeploy(r Request[api.ActionOptions], h *record.Host, verb api.Verb, base *record.Deployment) (*record.Operation, error) {
	return tx.deploy(r.Call, h, verb, func() (*record.Deployment, error) {
		if r.Body.Image == "" || origin.IsURL(r.Body.Image) { // only a named image has a kind of its own
			return cmp.Or(base, &record.Deployment{Kind: r.Body.ImageKind}), nil
		}
		from, err := tx.finder(r.Call, targetOf(r.Call, h)).Of(api.Provision{Image: r.Body.Image}, base)
		return &record.Deployment{Kind: from.Kind()}, err
	})
}

// preview runs a request in a transaction that is thrown away, so it cannot disagree with
// the real one. It completes the action with what the lifecycle would then do to h, which can be nil.
func (s Snapshot) preview(a api.Action, h *record.Host, run func(*Tx) (*record.Operation, error)) api.Action {
	tx := s.Begin()
	_, err := run(tx)
	if err == nil && h != nil {
		// A repair does nothing to the machine, whatever the task beside it may be doing.
		if after := tx.Host(h.UID); after != nil && !verbRow(a.Verb).repair {
			a.Effect, err = tx.Effect(after)
		}
		a.Summary = summary(a, h)
	}
	if err != nil {
		return api.Action{Verb: a.Verb, Power: a.Power, Refusal: api.AsError(err)}
	}
	return a
}

// Effect is what the rest of the host's current task would do to its machine.
func (s Snapshot) Effect(h *record.Host) (api.Effect, error) {
	return statemachine.Preview(h.Life, s.Env(h), nil, s.Now)
}

// summary puts an action's effect into words, in front of what the action leads to.
func summary(a api.Action, h *record.Host) string {
	var parts []string
	if a.Effect.PowerOff {
		parts = append(parts, "stop whatever the machine runs")
	}
	if a.Effect.Wipe != "" && len(h.Spec.KeepDisks) > 0 {
		parts = append(parts, "wipe every disk that is not on the keep list ("+string(a.Effect.Wipe)+")")
	} else if a.Effect.Wipe != "" {
		parts = append(parts, "wipe every disk ("+string(a.Effect.Wipe)+")")
	}
	if a.Effect.Write {
		parts = append(parts, "overwrite the root disk")
	}
	if a.Effect.LiveISO && a.Verb != api.VerbRescue {
		parts = append(parts, "attach a live ISO that has access to the disks")
	}
	text := strings.TrimPrefix(strings.Join(parts, ", ")+" and "+a.Summary, " and ")
	if !a.Effect.RisksData() && h.Life.Task.Touched && h.Life.Task.Wipe != "" {
		text += "; nothing more is wiped"
	} else if !a.Effect.RisksData() {
		text += "; no disk is wiped"
	}
	return text
}
