package statemachine

import (
	"cmp"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Unsettled is what a conform may have left on the BMC. It is stored before a change is handed out, outlives the task,
// and is cleared only on the BMC's word. Once the conform's rounds are over, the only step is StepSettle until then.
type Unsettled struct {
	// Staged is set while the BMC may hold a change that a start of the machine would make.
	Staged bool `json:"staged,omitempty"`
	// Flashing is set, with Staged, while an update may be running or may begin in the machine's start.
	Flashing bool `json:"flashing,omitempty"`
	// Unanswered is set while a change may still be on its way to the BMC.
	Unanswered bool `json:"unanswered,omitempty"`
	// Dormant is set after a restore or a change of hardware, when the BMC is left alone until someone asks for something.
	Dormant bool `json:"dormant,omitempty"`
	// Trying is set while StepSettle is handed out. At is when it is next tried.
	Trying bool       `json:"trying,omitempty"`
	At     time.Time  `json:"at,omitzero"`
	Tries  int        `json:"tries,omitempty"`
	Error  *api.Error `json:"error,omitempty"`
}

const (
	// lateChange is how long a change whose call was cut off gets to arrive, so that it is there to be taken back.
	lateChange = 30 * time.Second
	// flashLimit is longer than the two hours after which iDRAC fails a job that has stalled.
	flashLimit = 3 * time.Hour

	mayBeFlashing = "a firmware update may be running"
)

// Settling reports whether the host waits for its BMC to say that a conform has left nothing behind.
func (h Host) Settling() bool {
	if !h.Unsettled.Staged || h.InRounds() {
		return false
	}
	_, givenUp := h.recorded(StepSettle)
	return !givenUp
}

// Risk says what may be the case, as part of a sentence.
func (u Unsettled) Risk() string {
	if u.Flashing {
		return mayBeFlashing
	}
	return "the BMC may hold a change that the next boot would make"
}

// checkSettled refuses what could disturb a conform, cut an update short, or boot the machine into a change that nobody wants.
func (m *machine) checkSettled(r Request, row verbRow) error {
	switch {
	case row.whenConforming != nil && row.whenConforming(m, r):
	case m.Settling():
		return api.Errorf(api.CodeWrongState, "cannot %s: %s, and hostd waits for the BMC to say otherwise; see `hostctl host explain NAME`", r.Verb, m.Unsettled.Risk())
	case m.Task.Verb == api.VerbConform:
		return api.Errorf(api.CodeWrongState, "cannot %s: the host is in the middle of a conform; wait for that to end or abort it", r.Verb)
	case m.Unsettled.Flashing:
		return api.Errorf(api.CodeWrongState, "cannot %s: %s", r.Verb, m.Unsettled.Risk())
	}
	return nil
}

// bmcAtRest reports whether the BMC can be disturbed, which may be what it takes to have a change discarded.
func (m *machine) bmcAtRest(Request) bool { return !m.InRounds() && !m.Unsettled.Flashing }

// settle hands out StepSettle until it succeeds. It returns true if the task that waits for that has run out of time.
func (m *machine) settle() bool {
	u := &m.Unsettled
	if u.Dormant = u.Dormant && !m.Busy(); u.Dormant {
		return false
	}
	if m.Busy() {
		if !m.now.Before(m.settleDeadline()) {
			m.stopWaiting()
			return true
		}
		m.wakeAt(m.settleDeadline())
	}
	if u.Unanswered {
		u.Unanswered, u.At = false, m.now.Add(lateChange)
	}
	if m.now.Before(u.At) {
		m.wakeAt(u.At)
		return false
	}
	if !u.Trying {
		u.Trying = true
		m.Run++
	}
	m.out.Step = StepSettle
	return false
}

// settleDeadline is when the task stops waiting. A delete leaves time for the cleanup that it can still do.
func (m *machine) settleDeadline() time.Time {
	if d := m.Deletion; m.Deleting() {
		return d.Deadline.Add(-min(d.Allowed/4, maxReserve))
	}
	since := m.clockStart(cmp.Or(m.Task.StepSince, m.Task.At))
	if m.Unsettled.Flashing {
		return since.Add(flashLimit)
	}
	return since.Add(shortLimit)
}

func (m *machine) stopWaiting() {
	switch t := m.Task; {
	case m.Deleting():
		m.skipUnsettled()
		m.Unsettled.Trying = false
		m.beginCleanup()
	case t.Verb == api.VerbConform && t.Dropped != nil && !calledOff(t.Dropped):
		m.rest(m.State, t.Dropped)
	default:
		m.drop(api.Errorf(api.CodeTimeout, "hostd left the machine alone, because %s; it goes on asking the BMC", m.Unsettled.Risk()))
	}
}

// skipUnsettled takes out of a delete whatever would boot the machine, or cut its power during an update.
func (m *machine) skipUnsettled() {
	u := m.Unsettled
	m.recordCleanup(api.CleanupStep{Step: string(StepSettle), Outcome: api.OutcomeSkipped, Reason: u.Risk(), Error: u.Error})
	m.skipWipe(u.Risk())
	if u.Flashing {
		m.leaveOn(u.Risk())
	}
}

// settled takes the result of StepSettle.
func (m *machine) settled(r Result) {
	u := &m.Unsettled
	m.Run++
	if r.Err == nil {
		m.emit(api.Event{Type: api.EventStep, Step: string(StepSettle), Message: "done"})
		m.clearUnsettled()
		return
	}
	if u.Error == nil || u.Error.Code != r.Err.Code {
		m.emit(api.Event{Type: api.EventError, Step: string(StepSettle), Message: "failed, and will be tried again", Error: r.Err})
	}
	limit := maxBackoff
	if m.Deleting() {
		limit = maxCleanupBackoff
	}
	u.Trying, u.At, u.Tries, u.Error = false, m.now.Add(backoff(u.Tries, limit)), u.Tries+1, r.Err
}

// clearUnsettled ends the boot of an agent that may not have seen every change. That cannot come sooner, since such an agent restarts the machine.
func (m *machine) clearUnsettled() {
	m.Unsettled = Unsettled{}
	m.endBoot()
}

// settleNow ends the pause after a failed try.
func (m *machine) settleNow() {
	if m.Unsettled.Error != nil {
		m.Unsettled.At = time.Time{}
	}
}

// doubtSettled is for a machine that may no longer be as the host's record has it.
func (m *machine) doubtSettled() {
	m.Unsettled = Unsettled{Staged: m.Unsettled.Staged, Flashing: m.Unsettled.Flashing, Dormant: m.Unsettled.Staged}
}

// forgetChanges takes an operator's word in place of the BMC's.
func (m *machine) forgetChanges(Request) error {
	switch {
	case m.InRounds():
		return api.Errorf(api.CodeWrongState, "the conform is still under way; abort it first")
	case !m.Settling():
		return api.Errorf(api.CodeWrongState, "there is nothing to forget: no conform has left anything on the BMC")
	}
	m.Run++
	m.clearUnsettled()
	if m.Task.Verb == api.VerbConform || !m.Busy() {
		m.rest(m.State, nil)
	}
	return nil
}
