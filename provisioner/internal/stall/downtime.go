package stall

import (
	"time"

	"github.com/hostd-project/hostd/statemachine"
)

// Missed reports whether a deadline passed before the daemon started, or during a stall.
func (h History) Missed(started, deadline time.Time) bool {
	_, stalled := h.covering(deadline)
	return stalled || started.After(deadline)
}

// Started is when the daemon started, as a host's lifecycle is told it. Stalls move that forward: by
// their length, so that they do not count against the step, or past a delete's deadline that they hid.
func (h History) Started(started time.Time, life *statemachine.Host) time.Time {
	if end, ok := h.covering(life.Deletion.Deadline); ok && life.Deleting() {
		return end
	}
	since := life.Task.StepSince
	if life.AwaitsOS() {
		since = life.OS.Since
	}
	if started.After(since) {
		since = started
	}
	if shifted := h.Shift(since); shifted.After(since) {
		return shifted
	}
	return started
}
