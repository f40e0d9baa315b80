package statemachine

import "time"

// Deadline is when the current step is given up. It is zero while no step's clock runs.
func Deadline(h Host, env Env) time.Time {
	if h.Task.Step == "" || h.Task.Paused || h.Queued() || (h.Task.Halted && !h.Deleting()) {
		return time.Time{}
	}
	m := machine{Host: h, env: env}
	return m.stepDeadline()
}
