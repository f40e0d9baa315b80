package provisioner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// simConform is an acknowledged conform.
type simConform struct {
	api.Conform
	host      *simObject
	intent    *simIntent
	previous  *simConform
	operation string
	// spec is the profile as it was then, and shown the plan that the request named, if any.
	spec      api.ProfileSpec
	shown     *api.ConformPlan
	inService bool
	starts    int
	// meddled is set once someone else has changed the machine, and judged once the outcome has been checked.
	meddled, judged bool
	// tampered is set if that was a tenant.
	tampered bool
	simUpkeep
	// steps is nil for a conform to the host's profile.
	steps *simSteps
	// forgotten is set once an operator has told hostd not to wait for its changes, of which one may still be on its way.
	forgotten bool
}

// simMostStarts is more than any profile here needs, with every change tried as often as it may be.
const simMostStarts = 15

func (c *simConform) mayDestroy() bool { return c.AllowDataLoss && !c.inService }

// simValues is what a profile declares, under the names of simHardware.values.
func simValues(spec api.ProfileSpec) map[string]string {
	values := map[string]string{}
	maps.Copy(values, spec.BIOS)
	if on := spec.SecureBoot; on != nil {
		values[simSecureBoot] = simOnOff[*on]
	}
	for _, file := range spec.Firmware {
		values[file.Component] = file.Version
	}
	return values
}

// answersFor reports whether hostd asked for a change, and can still know that.
func (m *simMachine) answersFor(c *simChange) bool {
	return c.by != nil && !c.excused && !c.by.forgotten && c.by.host == m.host
}

// meddle notes that the machine has been changed behind hostd's back.
func (m *simMachine) meddle() {
	if m.host != nil && m.host.conform != nil {
		m.host.conform.meddled = true
	}
}

// checkChange fails if hostd hands over a change that nobody asked for. It returns the conform that allows it.
func (m *simMachine) checkChange(c *simChange) *simConform {
	by := m.host.conform
	caller := by
	for caller != nil && caller.previous != nil && m.askedAt.Before(caller.intent.askedAt) { // the call has hung since an earlier conform
		caller = caller.previous
	}
	if caller != nil && caller.forgotten {
		by = caller
	}
	if why := cmp.Or(m.objection(by, c), m.beyondPlan(by, c)); why != "" {
		m.s.failf("by surprise: %s was handed %s, but %s", m.name, c.what, why)
	}
	return by
}

// checkStaged fails if hostd starts the machine into a change that is no longer wanted.
func (m *simMachine) checkStaged() {
	for _, c := range m.staged {
		if c.unbidden = false; !m.answersFor(c) || c.written {
			continue
		}
		if why := m.objection(c.by, c); why != "" {
			m.s.failf("by surprise: %s was started with %s staged, but %s", m.name, c.what, why)
		}
	}
}

// objection says why a conform does not allow a change at the time of the call that is being answered.
func (m *simMachine) objection(by *simConform, c *simChange) string {
	if by == nil {
		return "nobody asked for a conform"
	}
	host, i := m.host, by.intent
	m.s.live(host)
	for name, value := range c.values {
		if simValues(by.spec)[name] != value {
			return "the profile did not declare that when the conform was asked for"
		}
	}
	switch {
	case !i.endedAt.IsZero() && m.askedAt.After(m.s.heardBy(i)):
		return "the conform was ended by " + i.endedBy
	case by.checks:
		return "its pool was only to check it"
	case !by.unkeptAt.IsZero() && m.askedAt.After(m.s.settled(by.unkeptAt)):
		return "its pool no longer conforms it"
	case host.protected && m.askedAt.After(host.protectedAt.Add(time.Second)):
		return "the host is protected"
	case c.Area != api.AreaRAID:
		return ""
	case !by.mayDestroy() || by.spec.RAID == nil:
		return "the conform may not change volumes"
	case by.steps != nil && !by.steps.deletes && c.deletes != nil:
		return "no step deletes volumes"
	case slices.ContainsFunc(m.lost(c.simVolumeChange), func(d *simDisk) bool { return d.serial == i.keep }):
		return "that destroys a kept disk"
	case by.pool != nil && slices.ContainsFunc(m.overwritten(c.simVolumeChange), func(d *simDisk) bool {
		return by.spares(d) && d.fittedAt.Before(m.askedAt) // a drive can be swapped while the call is on its way
	}):
		return "a pool may destroy no data"
	case host.board != "" && host.board != m.board && m.askedAt.After(m.boardAt.Add(simLongestHang)): // it can be swapped after hostd has looked
		return "this is another machine"
	}
	return ""
}

// beyondPlan objects to the loss of a disk that the plan did not show. One that could not read the volumes shows none.
func (m *simMachine) beyondPlan(by *simConform, c *simChange) string {
	if by == nil || by.shown == nil || c.Area != api.AreaRAID || (by.shown.LosesData && by.shown.Loses == nil) {
		return ""
	}
	for _, d := range m.lost(c.simVolumeChange) {
		if d.fittedAt.Before(by.intent.askedAt) && !slices.ContainsFunc(by.shown.Loses, func(loss api.DataLoss) bool {
			return (loss.Drive != nil && loss.Drive.Serial == d.serial) || (loss.Volume != nil && d.volume != nil && loss.Volume.Same(d.volume.Volume))
		}) {
			return "the plan did not show the loss of " + d.serial
		}
	}
	return ""
}

// checkUndisturbed fails if hostd does something to a machine during an update of its own.
func (m *simMachine) checkUndisturbed(did string) {
	// Someone else can start the machine between hostd's question and its next two calls, each of which can hang.
	if c := m.running; m.flashing() && m.answersFor(c) && (!c.unbidden || time.Since(m.saidQuietAt) > 2*simLongestHang) {
		m.s.failf("hostd %s %s during %s", did, m.name, c.what)
	}
}

// switchPower is setPower at hostd's request.
func (m *simMachine) switchPower(want api.Power) {
	s, c := m.s, m.host.conform
	if want == m.power {
		return
	}
	if m.checkUndisturbed("switched the power of"); want == api.PowerOn {
		m.checkStaged()
	}
	if m.conforming() && c != nil && m.askedAt.After(c.intent.askedAt) {
		if c.inService && !c.AllowReboot {
			s.failf("%s is in service, and a conform that may not reboot it switched it %s", m.name, want)
		}
		if want == api.PowerOn {
			c.starts++
		}
		if c.starts > simMostStarts {
			s.failf("one conform has started %s %d times", m.name, c.starts)
		}
	}
	m.setPower(want)
}

func (m *simMachine) conforming() bool {
	h := m.s.storedHost(m)
	return h != nil && h.Life.Task.Verb == api.VerbConform
}

// leftBehind returns a change of hostd's that is running or that a start would make, or nil.
func (m *simMachine) leftBehind() *simChange {
	for _, c := range m.unfinished() {
		if m.answersFor(c) && !c.written {
			return c
		}
	}
	return nil
}

// watchConform holds what is stored of a host against the changes that its BMC holds, and a conform against its outcome.
func (s *simulation) watchConform(o *simObject, h *record.Host) {
	m, c, life := o.machine, o.conform, h.Life
	if c == nil {
		return
	}
	if !life.InRounds() {
		s.end(o, "its last round", func(i *simIntent) bool { return i.conform != nil })
	}
	s.watchPoolsConsent(c)
	if left := m.leftBehind(); left != nil {
		s.checkLeftBehind(m, left, life)
	}
	op := s.daemon.p.db.State().Operation(c.operation)
	if c.judged || op == nil || op.Running() {
		return
	}
	if c.judged = true; op.State == api.OperationSucceeded && !c.meddled && !c.checks {
		s.checkConformed(m, c)
	} else if op.Error != nil {
		s.reached["conform failed: "+string(op.Error.Code)] = true
	}
}

// checkLeftBehind fails if hostd has lost track of a change, or leaves one that is no longer wanted for someone else's boot to make.
func (s *simulation) checkLeftBehind(m *simMachine, c *simChange, life statemachine.Host) {
	i := c.by.intent
	if _, skipped := simStep(life.Deletion.Steps, statemachine.StepSettle); skipped || (life.Deleting() && m.forgottenAt.After(i.askedAt)) {
		return
	}
	if !life.Unsettled.Staged {
		s.failf("the BMC of %s holds %s, and hostd does not know", m.name, c.what)
	}
	if i.endedAt.IsZero() || m.forgottenAt.After(i.askedAt) || life.Unsettled.Error != nil {
		return
	}
	since := slices.MaxFunc([]time.Time{i.endedAt, m.faultAt}, time.Time.Compare)
	if time.Since(since) > time.Hour && !slices.ContainsFunc(s.gaps, func(gap simGap) bool { return time.Since(gap.to) < time.Hour }) {
		s.failf("the BMC of %s still holds %s, long after the conform was ended by %s", m.name, c.what, i.endedBy)
	}
}

func simStep(steps []api.CleanupStep, name statemachine.Step) (api.CleanupStep, bool) {
	if i := slices.IndexFunc(steps, func(step api.CleanupStep) bool { return step.Step == string(name) }); i >= 0 {
		return steps[i], true
	}
	return api.CleanupStep{}, false
}

// differs names something in the machine that is not as a profile declares, or returns "".
func (m *simMachine) differs(spec api.ProfileSpec) string {
	values := simValues(spec)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if m.values[name] != values[name] {
			return fmt.Sprintf("its %s is %s, not %s", name, m.values[name], values[name])
		}
	}
	if spec.RAID == nil || m.raid == nil {
		return ""
	}
	var have, want []string
	for _, d := range m.raid.volumes {
		have = append(have, fmt.Sprint(d.volume.Level, " of ", len(d.volume.Drives), d.volume.partial))
	}
	for _, v := range spec.RAID.Volumes {
		want = append(want, fmt.Sprint(v.Level, " of ", v.DriveCount, v.SizeGiB > 0))
	}
	slices.Sort(have)
	if slices.Sort(want); !slices.Equal(have, want) {
		return fmt.Sprintf("its volumes are %q, not %q", have, want)
	}
	return ""
}

// checkConformed fails unless the machine is as the profile declared.
func (s *simulation) checkConformed(m *simMachine, c *simConform) {
	spec := c.spec
	if c.steps != nil {
		spec = s.checkSteps(m, c)
	}
	if c.inService {
		spec.RAID = nil
	}
	if what := m.differs(spec); what != "" {
		s.failf("the conform of %s has succeeded, and %s", m.name, what)
	}
	if c.inService && c.starts > 0 && m.power != api.PowerOn {
		s.failf("the conform of %s has succeeded, and has left its OS off", m.name)
	}
	for goal, met := range map[string]bool{
		"conformed": true, "conformed by a pool": c.pool != nil && c.starts > 0, "conformed in service": c.inService && c.starts > 0, "conformed in three starts or more": c.starts > 2,
		"conformed one volume at a time": c.starts > 1 && c.spec.RAID != nil && m.raid != nil && m.raid.OneAtATime,
	} {
		s.reached[goal] = s.reached[goal] || met
	}
}

// checkTombstoneWarns fails if a host is gone, and nothing says that its BMC still holds a change.
func (s *simulation) checkTombstoneWarns(m *simMachine, t simTombstone) {
	c := m.leftBehind()
	if c == nil || m.forgottenAt.After(t.Status.RequestedAt) { // hostd was told that this is another machine
		return
	}
	if step, _ := simStep(t.Status.Cleanup, statemachine.StepSettle); step.Outcome != api.OutcomeSkipped {
		s.failf("the BMC of %s holds %s, and its tombstone does not say so", m.name, c.what)
	}
	s.reached["host removed with a change left"] = true
}
