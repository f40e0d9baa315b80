package rollout

import (
	"cmp"
	"maps"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// maxText bounds each text in a target, since ten thousand are held in memory.
const maxText = 300

// Follow returns the targets that change when a record is put in place of another, which can be nil.
func Follow(s *record.State, before, after record.Record) (changed []*record.Target) {
	h, _ := after.(*record.Host)
	if c, ok := after.(*record.Claim); ok && relabelled(before, c) {
		h = s.HostOf(c)
	}
	if h == nil {
		return nil
	}
	old, _ := before.(*record.Host)
	o := after.(record.Object)
	for t := range s.TargetsOn(h.UID) {
		r := s.Rollout(t.Rollout)
		if r == nil {
			continue
		}
		next := follow(r, *t, cmp.Or(old, h), h)
		if next.State == api.TargetPending && t.UID == o.Metadata().UID && relabelled(before, o) && !selects(r, o) {
			skip(&next, "it stopped matching the selector")
		}
		if next != *t {
			changed = append(changed, new(next))
		}
	}
	return changed
}

func relabelled(before record.Record, after record.Object) bool {
	old, ok := before.(record.Object)
	return ok && !maps.Equal(old.Metadata().Labels, after.Metadata().Labels)
}

func selects(r *record.Rollout, o record.Object) bool {
	selector, err := api.ParseSelector(r.Spec.Selector)
	return err == nil && selector.Matches(o.Metadata().Labels)
}

// Removed returns the targets that change when a record is removed. A host is also removed when it is moved.
func Removed(s *record.State, removed record.Record) (changed []*record.Target) {
	h, ok := removed.(*record.Host)
	if !ok {
		return nil
	}
	for t := range s.TargetsOn(h.UID) {
		t = record.Edit(t)
		if h.Life.Deleting() {
			leave(t, deleted)
		} else {
			leave(t, "it was moved to another namespace")
		}
		changed = append(changed, t)
	}
	return changed
}

// Started returns a target once its rebuild has been asked for, or has been refused with an error.
func Started(s *record.State, r *record.Rollout, t *record.Target, refusal error) *record.Target {
	next, h := *t, s.Host(t.Host)
	if refusal != nil {
		fail(r, &next, api.AsError(refusal))
		return &next
	}
	next.State, next.Deployment = api.TargetRebuilding, h.Pending.ID()
	return new(follow(r, next, h, h))
}

// follow returns a target as it is after its host has changed from old to h.
func follow(r *record.Rollout, t record.Target, old, h *record.Host) record.Target {
	if why := gone(r, &t, h); why != "" {
		leave(&t, why)
		return t
	}
	switch {
	case t.State == api.TargetPending:
		if why := changedHands(&t, old, h); why != "" {
			skip(&t, why)
		}
	case t.State == api.TargetRebuilding, t.State == api.TargetFailed && t.Deployment != "" && current(h).ID() == t.Deployment:
		judge(r, &t, h) // a failed one can be retried, or come up late
	}
	if t.Down, t.Broken = "", false; t.State != api.TargetRebuilding {
		t.Down, t.Broken = down(h)
	}
	return t
}

// current is the deployment that a rebuild would start from, or nil.
func current(h *record.Host) *record.Deployment { return cmp.Or(h.Pending, h.Running) }

func hasOS(h *record.Host) bool {
	return h.Life.State == api.StateProvisioned || (h.Life.State == api.StateProvisioning && h.Life.Task.Verb == api.VerbRebuild)
}

const (
	deleted = "its host was deleted"
	rebuilt = "someone else has rebuilt it"
)

// gone says why a host is no longer part of the fleet that a rollout keeps available.
func gone(r *record.Rollout, t *record.Target, h *record.Host) string {
	switch {
	case h.Life.Deleting():
		return deleted
	case r.Spec.Claims && (h.Binding == nil || h.Binding.UID != t.UID || h.Binding.Releasing):
		return "it has given its host back"
	case !r.Spec.Claims && h.Binding != nil:
		return "it was claimed"
	case !hasOS(h):
		return "it was deprovisioned"
	}
	return ""
}

// changedHands says why the consent to rebuild a pending target has ended.
func changedHands(t *record.Target, old, h *record.Host) string {
	switch {
	case current(h).ID() != t.Base:
		return rebuilt
	case h.Spec.Protected:
		return "it was protected"
	case h.Spec.Held && h.Binding == nil:
		return "it was held"
	case validate.KeepListChanged(h, old.Spec.KeepDisks):
		return "its keep list was changed"
	case h.Spec.RootDisk != old.Spec.RootDisk, h.Spec.Mirror != old.Spec.Mirror, h.MirrorHints() != old.MirrorHints(): // a rebuild can go by them, and so overwrite another disk
		return "its root disk hints were changed"
	case replacing(h):
		return "its hardware was replaced"
	}
	return ""
}

func replacing(h *record.Host) bool {
	return h.Repair != nil && h.Repair.Verb == api.VerbReplaceHardware
}

// judge sets a target's state from how its rebuild is going.
func judge(r *record.Rollout, t *record.Target, h *record.Host) {
	life, d := h.Life, current(h)
	switch {
	case d.ID() != t.Deployment && d != h.Running:
		skip(t, rebuilt)
	case d.ID() != t.Deployment: // it was refused or dropped, and the old OS is still there
		fail(r, t, cause(life, "the rebuild was dropped"))
	case life.Task.Halted:
		fail(r, t, cause(life, "the rebuild has stopped"))
	case life.State == api.StateProvisioned && (life.OS.State == api.OSUp || !d.Startup.Ready.Checked()):
		t.State, t.Error = api.TargetDone, nil
	case life.State == api.StateProvisioned && life.OS.State == api.OSTimeout:
		fail(r, t, cause(life, "the OS did not come up"))
	case !life.Busy() && life.OS.State != api.OSBooting:
		fail(r, t, cause(life, "it was stopped before its OS came up"))
	case h.Pending != nil || t.State != api.TargetFailed: // a reboot does not mend a failed one until the OS is up
		t.State, t.Error = api.TargetRebuilding, nil
	}
}

// cause is a host's error or, if it has none, one with the given words.
func cause(life statemachine.Host, otherwise string) *api.Error {
	if f := cmp.Or(life.WorkError(), life.Task.Dropped); f != nil {
		return &f.Error
	}
	return api.Errorf(api.CodeCancelled, "%s", otherwise)
}

func fail(r *record.Rollout, t *record.Target, why *api.Error) {
	if t.State != api.TargetFailed {
		t.State, t.Round, t.Error = api.TargetFailed, r.Round, record.Edit(why)
		t.Error.Message = record.Clip(why.Message, maxText)
	}
}

func skip(t *record.Target, why string) {
	t.State, t.Reason = api.TargetSkipped, record.Clip(why, maxText)
}

func unfollow(t *record.Target) { t.Followed, t.Down, t.Broken = false, "", false }

// leave stops following a target. One that was done or had failed keeps that result.
func leave(t *record.Target, why string) {
	if unfollow(t); t.State == api.TargetPending || t.State == api.TargetRebuilding {
		skip(t, why)
	}
}

// broken reports whether a host's last deploy has failed and left it with no OS that is known to work.
func broken(h *record.Host) bool {
	life := h.Life
	if life.State == api.StateProvisioning {
		// A rebuild that stops at its image's download has left the old OS as it was.
		spared := life.Task.Step == statemachine.StepFetchImage && !life.Task.Begun && life.Power != api.PowerOff
		return life.Task.Halted && (!spared || life.OS.State == api.OSTimeout)
	}
	return life.OS.State == api.OSTimeout && !life.Busy()
}

// held says why a host is out of service and is not to be rebuilt until a person acts.
// Its words are for a claim's tenant too, so they hold nothing that the host's owner wrote.
func held(h *record.Host) string {
	switch life := h.Life; {
	case h.Spec.Maintenance != "":
		return "it is in maintenance"
	case h.MayRunRescue():
		return "it is in rescue"
	case replacing(h):
		return "its hardware is being replaced"
	case h.Working():
		return ""
	case life.State == api.StateProvisioned && life.Task.Halted:
		return "its " + string(life.Task.Verb) + " request has stopped on an error"
	case life.State == api.StateProvisioned && life.Power == api.PowerOff:
		return "it is powered off"
	}
	return ""
}

// down says why a host is out of service, and whether all that it needs is a rebuild.
func down(h *record.Host) (why string, isBroken bool) {
	switch why := held(h); {
	case why != "":
		return why, false
	case broken(h) && h.Life.State == api.StateProvisioning:
		return "its rebuild has stopped", true
	case broken(h):
		return "its OS did not come up", true
	case h.Working():
		return "it is busy with a " + string(h.Life.Task.Verb) + " request", false
	case h.Life.Settling():
		return h.Life.Unsettled.Risk(), false
	case h.Life.OS.State == api.OSBooting:
		return "its OS is booting", false
	}
	return "", false
}
