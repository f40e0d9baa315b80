package preview

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// powerChanges are the previews of the verb power. Each Summary is the end of its sentence.
var powerChanges = []api.Action{
	{Verb: api.VerbPower, Power: api.TurnOn, Summary: "power the machine on"},
	{Verb: api.VerbPower, Power: api.TurnOff, Summary: "leave it off"},
	{Verb: api.VerbPower, Power: api.Reboot, Summary: "start it again"},
}

// previewed are the other verbs of a host that are previewed, in the order in which they are shown.
var previewed = []api.Action{
	{Verb: api.VerbRegister, Summary: "log in to the BMC"},
	{Verb: api.VerbAdopt, Summary: "take whatever is on the disks as the host's OS"},
	{Verb: api.VerbProvision, Summary: "boot the image"},
	{Verb: api.VerbRebuild, Summary: "boot the image"},
	{Verb: api.VerbDeprovision, Summary: "make the host available"},
	{Verb: api.VerbClean, Summary: "make the host available"},
	{Verb: api.VerbInspect, Summary: "read the hardware again"},
	{Verb: api.VerbBurnIn, Summary: "test the CPUs, the memory and the disks under load"},
	{Verb: api.VerbRetry, Summary: "finish any work that had failed"},
	{Verb: api.VerbAbort, Summary: "drop the work in hand"},
	{Verb: api.VerbRescue, Summary: "boot a live system that can read and change every disk"},
	{Verb: api.VerbUnrescue, Summary: "boot the host's own OS"},
	{Verb: api.VerbBootOnce, Summary: "set the device of the next boot"},
	{Verb: api.VerbConform, Summary: "make the machine as its profile declares"},
	{Verb: api.VerbForgetChanges, Summary: "let hostd boot and stop the machine again, although an update may be running or a change staged"},
	{Verb: api.VerbResetBMC, Summary: "restart the BMC"},
	{Verb: api.VerbVerifyLogin, Summary: "log in to the BMC once"},
	{Verb: api.VerbChangePassword, Summary: "change the password on the BMC"},
	{Verb: api.VerbReplaceHardware, Summary: "accept the machine at the BMC's address as this host"},
}

func isRepair(verb api.Verb) bool { return slices.Contains(rules.Repairs(), verb) }

// offered leaves out what is an administrator's, and the verbs of enrolment and of profiles for a host that has no use for them.
func offered(verb api.Verb, h *record.Host, confined bool) bool {
	switch verb {
	case api.VerbRegister:
		return h.Life.State == api.StateDiscovered
	case api.VerbAdopt:
		return h.Life.State == api.StateAvailable && h.Binding == nil
	case api.VerbConform:
		return h.Spec.Profile != ""
	case api.VerbForgetChanges:
		return h.Life.Unsettled.Staged && !confined
	}
	return !isRepair(verb) || !confined
}

// Host says what each request would do to the target host, or why it would be refused.
func Host(s rules.Snapshot, r rules.Request[api.ActionOptions]) (list []api.Action, _ error) {
	h, err := record.Hosts.Lookup(s.State, r.Target, r.UID)
	if err := cmp.Or(err, validate.Delete(r.Body.Delete), validate.OneOf("mode", cmp.Or(r.Body.Mode, api.CleanFull), api.CleanMetadata, api.CleanFull)); err != nil {
		return nil, err
	}
	actions := slices.Clone(powerChanges)
	for _, a := range previewed {
		if offered(a.Verb, h, r.Confined) {
			actions = append(actions, a)
		}
	}
	for _, a := range actions {
		r.Verb = a.Verb
		list = append(list, try(s, a, h, func(tx *rules.Tx) (*record.Operation, error) { return rules.AskHost(tx, r, rules.Rehearse(a)) }))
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
	return append(list, try(s, remove, h, func(tx *rules.Tx) (*record.Operation, error) { return tx.DeleteHost(r.Call, h, r.Body.Delete) })), nil
}

// Claim is Host for the holder of a claim.
func Claim(s rules.Snapshot, r rules.Request[api.ActionOptions]) (list []api.Action, _ error) {
	c, err := record.Claims.Lookup(s.State, r.Target, r.UID)
	if err := cmp.Or(err, validate.Delete(r.Body.Delete)); err != nil {
		return nil, err
	}
	h := s.HostOf(c)
	action := func(verb api.Verb) api.Action {
		return previewed[slices.IndexFunc(previewed, func(a api.Action) bool { return a.Verb == verb })]
	}
	for _, a := range slices.Concat([]api.Action{action(api.VerbRebuild)}, powerChanges, []api.Action{action(api.VerbRescue), action(api.VerbUnrescue)}) {
		r.Verb = a.Verb
		list = append(list, try(s, a, h, func(tx *rules.Tx) (*record.Operation, error) { return rules.AskClaim(tx, r, rules.Rehearse(a)) }))
	}
	retry := api.Action{Verb: api.VerbRetry, Summary: "let the claim wait for a host again, and write its image to the one that it gets"}
	release := api.Action{Verb: api.VerbDelete, Summary: "give the host back"}
	if h == nil {
		release.Summary = "delete the claim, which has no host; no disk is wiped"
	}
	return append(list,
		try(s, retry, nil, func(tx *rules.Tx) (*record.Operation, error) { return tx.RetryClaim(r.Call, r.Target) }),
		try(s, release, h, func(tx *rules.Tx) (*record.Operation, error) { return tx.DeleteClaim(r.Call, c, r.Body.Delete) }),
	), nil
}

// try runs a request in a transaction that is thrown away, so it cannot disagree with
// the real one. It completes the action with what the lifecycle would then do to h, which can be nil.
func try(s rules.Snapshot, a api.Action, h *record.Host, run func(*rules.Tx) (*record.Operation, error)) api.Action {
	tx := s.Begin()
	_, err := run(tx)
	if err == nil && h != nil {
		// A repair does nothing to the machine, whatever the task beside it may be doing.
		after := tx.Host(h.UID)
		if after != nil && !isRepair(a.Verb) && (a.Verb != api.VerbInspect || !h.InService()) {
			a.Effect, err = tx.Effect(after)
		}
		a.Summary = summary(a, h, after)
	}
	if err != nil {
		return api.Action{Verb: a.Verb, Power: a.Power, Refusal: api.AsError(err)}
	}
	return a
}

// summary puts an action's effect into words, in front of what the action leads to.
func summary(a api.Action, h, after *record.Host) string {
	var parts []string
	if a.Effect.PowerOff {
		parts = append(parts, "stop whatever the machine runs")
	}
	if a.Effect.Wipe != "" && len(h.Spec.KeepDisks) > 0 {
		parts = append(parts, "wipe every disk that is not on the keep list ("+string(a.Effect.Wipe)+")")
	} else if a.Effect.Wipe != "" {
		parts = append(parts, "wipe every disk ("+string(a.Effect.Wipe)+")")
	}
	if can := h.Link.Capabilities; a.Effect.Wipe == api.CleanFull && len(h.Spec.KeepDisks) == 0 && can.RAID && !can.Deploy && !h.NoRAID {
		parts = append(parts, "erase any RAID drive that is in no volume")
	}
	if a.Effect.Volumes {
		parts = append(parts, "destroy any RAID volume that is not as declared")
	}
	if a.Effect.Write && after.Pending != nil {
		parts = append(parts, disks.Overwritten(after, rules.RootDiskHints(after)))
	}
	if a.Effect.LiveISO && a.Verb != api.VerbRescue {
		parts = append(parts, "attach a live ISO that has access to the disks")
	}
	if a.Verb == api.VerbAdopt && h.Life.Awake {
		parts = append(parts, "leave the machine on in the agent until it is rebooted")
	}
	text := strings.TrimPrefix(strings.Join(parts, ", ")+" and "+a.Summary, " and ")
	if !a.Effect.RisksData() && h.Life.Task.Touched && h.Life.Task.Wipe != "" {
		text += "; nothing more is wiped"
	} else if !a.Effect.RisksData() {
		text += "; no disk is wiped"
	}
	return text
}
