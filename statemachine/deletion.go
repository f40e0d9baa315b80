package statemachine

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	defaultDeadline = 30 * time.Minute
	eraseDeadline   = 48 * time.Hour
	// Grace is the time for the power-off when a deadline passed during downtime.
	Grace = time.Minute
	// maxReserve is the most time that a delete holds back from the wipe, so that the later steps can run.
	maxReserve = 2 * time.Minute

	keptRunning = "the delete asked to keep it running"
	wasHeld     = "the host was held"

	// revokeBoot is listed in the record of cleanup but is in no plan, because
	// removing the host is what revokes its boot files.
	revokeBoot Step = "revoke-boot"
)

// DefaultDeadline is the time that a delete gets when it wipes in this mode.
func DefaultDeadline(wipe api.CleaningMode) time.Duration {
	if wipe == api.CleanFull {
		return eraseDeadline
	}
	return defaultDeadline
}

// delete stores a delete. A later one can shorten the deadline, and can ask to
// wipe or to keep running as long as cleanup has done nothing yet.
func (m *machine) delete(r Request) error {
	d := &m.Deletion
	first := !m.Deleting()
	changed := (r.Delete.KeepRunning && d.Leave == "") || (r.Delete.Wipe && d.Wipe == "")
	if !first && changed && (m.Task.Touched || len(d.Steps) > 0) {
		return api.Errorf(api.CodeWrongState, "the host's cleanup has gone too far to change whether it is wiped or kept running")
	}
	if first {
		d.RequestedAt, d.NoOS = m.now, m.State != api.StateProvisioned && m.Task.From != api.StateProvisioned && m.Task.Verb != api.VerbRebuild
	}
	if first && r.Delete.KeepRunning && m.wiping() && m.Task.Touched {
		m.recordCleanup(api.CleanupStep{
			Step: string(StepWipe), Outcome: api.OutcomeSkipped, Reason: keptRunning + ", so the wipe that was under way was given up half done",
		})
	}
	if first || changed {
		d.Wipe, d.Leave = m.wipeOnDelete(r)
	}
	deadline := r.Deadline
	switch {
	case r.Delete.Force:
		deadline = m.now
	case !deadline.IsZero():
	case r.Delete.Deadline > 0:
		deadline = m.now.Add(r.Delete.Deadline)
	default:
		deadline = m.now.Add(DefaultDeadline(d.Wipe))
	}
	asked := r.Delete.Force || r.Delete.Deadline > 0 || !r.Deadline.IsZero()
	if first || (asked && deadline.Before(d.Deadline)) {
		d.Deadline, d.Allowed = deadline, max(0, deadline.Sub(m.now))
		if !r.Deadline.IsZero() && !r.Delete.Force && d.Allowed == 0 {
			d.Allowed = Grace // the namespace's or tenant's deadline has passed, but nobody asked to skip cleanup
		}
	}
	if first || changed {
		m.settleNow()
		m.beginCleanup()
	}
	return nil
}

// wipeOnDelete returns the wipe that a delete owes, or why it leaves the machine alone. Of
// earlier requests, only a wipe that is under way and one that a release owes count.
func (m *machine) wipeOnDelete(r Request) (wipe api.CleaningMode, leave string) {
	mode, owed := m.env.Spec.Cleaning, m.Owed
	if m.Task.Release && !m.WipedTo(m.Task.Wipe) {
		owed = stronger(owed, m.Task.Wipe)
	}
	switch {
	case r.Delete.KeepRunning:
		return "", keptRunning
	case m.wiping():
		return m.Task.Wipe, ""
	case r.Delete.Wipe:
		return stronger(api.CleanMetadata, mode, owed, r.Wipe, m.FailedWipe), ""
	case m.Adopted && stronger(owed, r.Wipe) == "" && (m.State != api.StateDeprovisioning || m.Task.Halted):
		return "", "the host was adopted"
	case m.dirty():
		owed = stronger(mode, owed, r.Wipe)
	}
	// A held machine may run an OS that hostd was never given, even while a provision has yet to start.
	ours := m.Awake || (states[m.State].hasOS && (m.State != api.StateProvisioning || m.dirty()))
	if m.env.Spec.Held && owed == "" && !ours {
		return "", wasHeld
	}
	return owed, ""
}

// wiping reports whether a wipe is under way, or the agent is being booted for one.
func (m *machine) wiping() bool {
	t := m.Task
	return t.wipe() != "" && !t.Halted && m.unknown() == nil && (t.Step == "" || steps[t.Step].partOfWipe)
}

// skipWipe takes the wipe out of a delete, if it is still due.
func (m *machine) skipWipe(reason string) {
	if m.wipeDue() != "" {
		m.recordCleanup(api.CleanupStep{Step: string(StepWipe), Outcome: api.OutcomeSkipped, Reason: reason})
	}
}

// leaveOn takes the power-off out of a delete.
func (m *machine) leaveOn(reason string) {
	if m.notNeeded(StepPowerOff) == "" {
		m.recordCleanup(api.CleanupStep{Step: string(StepPowerOff), Outcome: api.OutcomeSkipped, Reason: reason})
	}
	m.Deletion.Leave = cmp.Or(m.Deletion.Leave, reason)
}

// beginCleanup lets a wipe that is under way go on if it is still due, and replaces any other task with cleanup.
func (m *machine) beginCleanup() {
	if m.wiping() && m.wipeDue() != "" {
		return
	}
	m.interrupt()
	if states[m.State].hasOS {
		m.begin(api.StateDeprovisioning, Task{Verb: api.VerbDelete, Wipe: m.wipeDue()})
	} else {
		m.beginDeleting()
	}
}

func (m *machine) beginDeleting() {
	m.begin(api.StateDeleting, Task{Verb: api.VerbDelete, Wipe: m.wipeDue()})
}

// wipeDue is the wipe that the delete has yet to try.
func (m *machine) wipeDue() api.CleaningMode {
	if _, tried := m.recorded(StepWipe); tried {
		return ""
	}
	return m.Deletion.Wipe
}

// cleanupCutoff is when the current step must make way for those after it.
func (m *machine) cleanupCutoff() time.Time {
	d := m.Deletion
	reserve := min(d.Allowed/4, maxReserve)
	rest := m.remaining()[1:]
	switch {
	case steps[m.Task.Step].partOfWipe:
		return d.Deadline.Add(-reserve)
	case !slices.ContainsFunc(rest, m.applies):
		return d.Deadline
	case m.Task.Step == StepPowerOff:
		return d.Deadline.Add(-reserve / 4)
	default:
		return d.Deadline.Add(-reserve / 8)
	}
}

// deadlinePassed removes the host. If the deadline passed while hostd was down, it
// first allows one Grace for the power-off, and returns true.
func (m *machine) deadlinePassed() bool {
	d := &m.Deletion
	switch {
	case m.out.Remove:
	case d.Allowed == 0:
		m.remove("the delete was forced")
	case d.Grace || !m.env.Started.After(d.Deadline):
		m.remove("the deadline passed")
	default:
		m.skipWipe("the deadline passed while hostd was down")
		d.Grace, d.Deadline, d.Allowed = true, m.now.Add(Grace), Grace
		if by := m.env.ScopeDeadline; !by.IsZero() && by.Before(d.Deadline) {
			d.Deadline, d.Allowed = by, max(by.Sub(m.now), 1) // zero would mean that the delete was forced
		}
		m.beginDeleting()
		return true
	}
	return false
}

// recordCleanup keeps the first outcome of each step of a delete. Outside a delete it does nothing.
func (m *machine) recordCleanup(step api.CleanupStep) {
	if _, done := m.recorded(Step(step.Step)); m.Deleting() && !done {
		m.Deletion.Steps = append(slices.Clip(m.Deletion.Steps), step)
	}
}

func (h Host) recorded(step Step) (api.CleanupStep, bool) {
	i := slices.IndexFunc(h.Deletion.Steps, func(s api.CleanupStep) bool { return s.Step == string(step) })
	if i < 0 {
		return api.CleanupStep{}, false
	}
	return h.Deletion.Steps[i], true
}

// remove completes the record of cleanup. reason is why steps that are still due
// were not reached.
func (m *machine) remove(reason string) {
	// These are listed even if they were not needed. Other steps are listed only if they were due.
	always := []Step{StepWipe, StepPowerOff, StepEject, revokeBoot}
	if m.hasBackend() {
		always = []Step{StepWipe, StepPowerOff, StepLeave}
	}
	if m.Settling() {
		m.skipUnsettled()
	}
	var record []api.CleanupStep
	for _, name := range slices.Concat([]Step{StepSettle}, deletePlan, []Step{revokeBoot}) {
		due := steps[name].cleanup == name && slices.Contains(m.remaining(), name) && m.applies(name)
		if step, ok := m.recorded(name); ok {
			record = append(record, step)
		} else if due || slices.Contains(always, name) {
			record = append(record, m.unreached(name, reason))
		}
	}
	m.enter(api.StateDeleting)
	m.endBoot()
	m.Deletion.Steps, m.out.Remove = record, true
}

// unreached is the record of a step of cleanup that never ended.
func (m *machine) unreached(name Step, reason string) api.CleanupStep {
	step := api.CleanupStep{Step: string(name), Outcome: api.OutcomeNotNeeded, Reason: m.notNeeded(name)}
	switch {
	case name == StepWipe && !m.Registered && m.Deletion.Wipe != "":
		step.Outcome = api.OutcomeSkipped
	case step.Reason != "":
	case name == revokeBoot:
		step.Outcome = api.OutcomeDone
	default:
		step.Outcome, step.Reason = api.OutcomeSkipped, reason
		if m.Error != nil {
			err := m.Error.Error
			step.Error = &err
		}
	}
	return step
}

// notNeeded says why a step of cleanup was never due, or returns "".
func (m *machine) notNeeded(name Step) string {
	d := m.Deletion
	switch {
	case !m.Registered:
		return "the host never finished registering"
	case d.Leave != "" && (name == StepPowerOff || (name == StepWipe && d.Leave != mayBeFlashing && d.Leave != wasHeld)): // neither makes a wipe needless
		return d.Leave
	case name == StepWipe && d.Wipe == "" && m.WipedTo(api.CleanMetadata):
		return "the disks were already " + string(m.Disks)
	case name == StepWipe && d.Wipe == "" && m.dirty():
		return "cleaning is off"
	case name == StepWipe && d.Wipe == "" && m.DisksAtBackup != "":
		return "hostd knows of no write to the disks, but it was restored from a backup"
	case name == StepWipe && d.Wipe == "" && m.Doubted:
		return "hostd knows of no write to the disks since their last wipe, but they may have changed"
	case name == StepWipe && d.Wipe == "":
		return "hostd never wrote to the disks"
	case name == StepPowerOff && !m.env.Driver.Power:
		return "the driver cannot switch the power"
	case name == StepEject && !m.Media:
		return "no media was inserted"
	default:
		return ""
	}
}
