package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// Planner makes rollouts for one caller, in the Finder's scope.
type Planner struct {
	origin.Finder
	Caller
	Readiness readiness.Site
	Now       time.Time
}

// Plan is a rollout that has not been stored.
type Plan struct {
	Rollout *record.Rollout
	Targets []*record.Target

	from record.Origin
	// terms stands for what every target would be given.
	terms string
}

const hasImage = "it has this image already"

// Plan lists the targets that a request has now.
func (p Planner) Plan(meta api.Meta, request api.NewRollout) (*Plan, error) {
	spec := request.Spec
	selector, err := validate.Selector(spec.Selector)
	if err == nil && len(selector.Terms()) == 0 {
		err = api.Errorf(api.CodeInvalid, "a rollout needs a selector")
	}
	if err := cmp.Or(p.May(spec), err, validate.HostSelector(spec.Selector), checkLimits(&spec)); err != nil {
		return nil, err
	}
	plan := &Plan{Rollout: &record.Rollout{
		Meta: meta, Spec: spec, Confined: p.Confined, Token: p.token(p.State), State: api.RolloutRunning, Since: p.Now, ProgressAt: p.Now,
	}}
	if err := p.resolve(plan); err != nil {
		return nil, err
	}
	agreed := map[string]bool{}
	for _, consent := range request.Consents {
		agreed[consent] = true
	}
	for o := range record.TableOf(kindOf(spec)).In(p.State, p.Scope) {
		if !selector.Matches(o.Metadata().Labels) {
			continue
		}
		if len(plan.Targets) == api.MaxRolloutTargets {
			return nil, api.Errorf(api.CodeTooLarge, "the selector matches more than %d %ss, which is the limit of a rollout", api.MaxRolloutTargets, noun(spec))
		}
		t := p.target(plan, o)
		if t.State == api.TargetPending && request.Consents != nil && !agreed[plan.consent(p.State, t)] {
			skip(t, "it, or the image, is not as it was in the plan that was agreed to")
			unfollow(t)
		}
		plan.Targets = append(plan.Targets, t)
	}
	if len(plan.Targets) == 0 {
		return nil, api.Errorf(api.CodeInvalid, "the selector matches no %s%s", noun(spec), record.InScope(p.Scope))
	}
	return plan, p.checkTargets(plan)
}

// CheckUseful refuses a plan in which no target has the image or would get it.
func (plan *Plan) CheckUseful() error {
	if slices.ContainsFunc(plan.Targets, func(t *record.Target) bool { return t.Followed }) {
		return nil
	}
	first := plan.Targets[0]
	return api.Errorf(api.CodeWrongState, "no %s that the selector matches can be rebuilt; the first is %q, and %s", noun(plan.Rollout.Spec), first.Name, first.Reason)
}

func kindOf(spec api.RolloutSpec) api.Kind {
	if spec.Claims {
		return api.KindClaim
	}
	return api.KindHost
}

func noun(spec api.RolloutSpec) string { return record.TableOf(kindOf(spec)).Noun() }

// checkLimits checks the limits of a spec, and fills in their defaults.
func checkLimits(spec *api.RolloutSpec) error {
	limits := []int{spec.MaxUnavailable, spec.MaxPerLabel, spec.MaxFailures}
	switch {
	case slices.Min(limits) < 0 || slices.Max(limits) > api.MaxRolloutLimit:
		return api.Errorf(api.CodeInvalid, "maxUnavailable, maxPerLabel and maxFailures must each be from 1 to %d", api.MaxRolloutLimit)
	case spec.PerLabel == "" && spec.MaxPerLabel > 0:
		return api.Errorf(api.CodeInvalid, "maxPerLabel needs perLabel, which names the label and cannot be added later")
	}
	spec.MaxUnavailable, spec.MaxFailures = max(spec.MaxUnavailable, 1), max(spec.MaxFailures, 1)
	if spec.PerLabel == "" {
		return nil
	}
	spec.MaxPerLabel = max(spec.MaxPerLabel, 1)
	return api.NewMeta{Name: "any", Labels: map[string]string{spec.PerLabel: ""}}.Validate()
}

// resolve fixes the rollout's image, so that no later edit or delete of a named one changes what is written.
func (p Planner) resolve(plan *Plan) error {
	r := plan.Rollout
	from, err := p.Of(Order(r), nil)
	if err != nil {
		return err
	}
	if from.Live {
		return api.Errorf(api.CodeInvalid, "image %q is a live ISO, and a rollout writes a disk image", r.Spec.Image)
	}
	if origin.IsURL(from.Checksum) && !origin.IsURL(r.Spec.Image) {
		// A checksum file can move on, so every target is held to the file that hostd has verified.
		if i, err := record.Resolve(p.State, record.Images, p.Scope, r.Spec.Image); err == nil && i.Status.State == api.ImageReady {
			from.Checksum = cmp.Or(i.Status.Digest, from.Checksum)
		}
	}
	if from.HasDigest() {
		r.Digest = from.Checksum
	} else {
		r.Warnings = append(r.Warnings, "the image has no fixed digest, so each target gets the file that its checksum file or tag names at the time")
	}
	r.Spec.Image, r.Spec.Checksum, r.Spec.Startup = record.WithoutQuery(r.Spec.Image), record.WithoutQuery(r.Spec.Checksum), r.Spec.Or(from.Startup)
	r.Origin, r.ConfigDrive = record.Seal(p.Key, r.UID, from), from.ConfigDrive
	plan.from, plan.terms = from, record.Digest(p.Key, "rollout", record.JSONText(from), record.JSONText(Order(r)), string(r.ConfigDrive))
	return nil
}

// Order is the rebuild that a rollout asks of each target.
func Order(r *record.Rollout) api.Provision {
	return api.Provision{Image: r.Spec.Image, Checksum: r.Spec.Checksum, AllowUnbootable: r.Spec.AllowUnbootable, Startup: r.Spec.Startup}
}

// target makes the target of a host or a claim, which is pending or else skipped.
func (p Planner) target(plan *Plan, o record.Object) *record.Target {
	r, m := plan.Rollout, o.Metadata()
	t := &record.Target{RolloutTarget: api.RolloutTarget{Name: m.Name, UID: m.UID, State: api.TargetPending}, Rollout: r.UID, Tenant: p.Scope.Tenant}
	h, _ := o.(*record.Host)
	if c, ok := o.(*record.Claim); ok {
		h = p.State.HostOf(c)
	}
	if h == nil {
		skip(t, "it has no host")
		return t
	}
	base := current(h)
	t.Host, t.Base, t.Group = h.UID, base.ID(), cmp.Or(m.Labels[r.Spec.PerLabel], h.Labels[r.Spec.PerLabel])
	from := base
	if h.Life.Task.Halted { // a rebuild that has stopped may never have written its image
		from = cmp.Or(h.Running, base)
	}
	if from != nil {
		t.From = record.Clip(from.Image, maxText)
	}
	why := p.unfit(plan, t, h)
	if why != "" {
		skip(t, why)
	}
	// One that has the image is still part of the fleet, and may be down because it is only now getting it.
	if t.Followed = why == "" || why == hasImage; t.Followed {
		t.Down, t.Broken = down(h)
	}
	return t
}

// unfit says why a new rollout leaves a target out.
func (p Planner) unfit(plan *Plan, t *record.Target, h *record.Host) string {
	r, base := plan.Rollout, current(h)
	other, _ := p.State.RolloutOn(h.UID)
	switch why := cmp.Or(gone(r, t, h), held(h)); {
	case h.Binding != nil && !r.Spec.Claims:
		return "it is held by a claim, and only a rollout over claims rebuilds it"
	case h.Life.Adopted:
		return "it is adopted, so hostd knows neither its root disk nor its first-boot data"
	case !hasOS(h) || base == nil:
		return "it is " + string(h.Life.State) + ", with no OS to replace"
	case h.Spec.Protected:
		return "it is protected"
	case h.Spec.Held && h.Binding == nil:
		return "it is held"
	case why != "":
		return why
	case base.Live():
		return "it runs a live ISO"
	case other != nil:
		return "it is in rollout " + other.Name
	case !r.Spec.Rewrite && !broken(h) && !h.Life.Task.Halted && p.hasImage(plan, base):
		return hasImage
	case base.FinishedDrive && cmp.Or(r.ConfigDrive, api.ConfigDriveOpenStack) != api.ConfigDriveOpenStack:
		return "it has a finished config drive, and the image asks for " + string(r.ConfigDrive)
	}
	next := &record.Deployment{Startup: r.Spec.Or(base.Startup), ConfigDrive: r.ConfigDrive, FinishedDrive: base.FinishedDrive}
	if origin.IsURL(r.Spec.Image) {
		next.ConfigDrive = base.ConfigDrive
	}
	if err := p.Readiness.Check(next, slices.Values([]*record.Host{h})); err != nil {
		return err.Error()
	}
	return ""
}

// hasImage reports whether a deployment is known to be of the plan's very file, under the same name.
func (p Planner) hasImage(plan *Plan, d *record.Deployment) bool {
	if d.Image != plan.Rollout.Spec.Image || !plan.from.HasDigest() {
		return false
	}
	has, err := d.Origin.Open(p.Key, d.ID())
	same := has.Checksum == plan.from.Checksum || (d.Written != "" && d.Written == plan.from.Checksum)
	return err == nil && same && record.WithoutQuery(has.URL) == record.WithoutQuery(plan.from.URL)
}

// checkTargets checks the image for the drivers of the pending targets, and warns of what weakens the rollout's limits.
func (p Planner) checkTargets(plan *Plan) error {
	r := plan.Rollout
	unchecked, unlabelled, fetched := 0, 0, false
	for _, t := range plan.Targets {
		if t.State != api.TargetPending {
			continue
		}
		h := p.State.Host(t.Host)
		fetched = fetched || !h.Link.Capabilities.Deploy
		if !r.Spec.Or(current(h).Startup).Ready.Checked() {
			unchecked++
		}
		if r.Spec.PerLabel != "" && t.Group == "" {
			unlabelled++
		}
	}
	if unchecked > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("there is no readiness check for %s: each counts as done once it is told to boot, "+
			"so an OS that does not come up will not stop the rollout; give --ready", record.Counted(unchecked, noun(r.Spec))))
	}
	if unlabelled > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the label %s is missing on %s; those without it count as one group", r.Spec.PerLabel, record.Counted(unlabelled, noun(r.Spec))))
	}
	return p.Check(plan.from, fetched)
}

// consent stands for the rebuild of a pending target as the plan has it: this image, on this machine and disk, in place of this OS.
func (plan *Plan) consent(s *record.State, t *record.Target) string {
	h := s.Host(t.Host)
	sum := sha256.Sum256(record.JSON([]string{plan.terms, t.UID, t.Host, t.Base, h.Identity.UUID, h.Identity.Serial, record.JSONText(h.Spec.KeepDisks), record.JSONText(h.Spec.RootDisk),
		strconv.FormatBool(h.Spec.Mirror), record.JSONText(h.Spec.MirrorDisk)}))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
