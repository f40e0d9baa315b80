package runner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

// keepWarm makes some of the changes that warm pools need. Storing those brings it back for the rest.
func (r *Runner) keepWarm() error {
	if s := r.DB.Snapshot(); len(placement.PlanWarm(s.State, s.MaxDeploys, 1)) == 0 {
		return nil
	}
	return r.DB.Update(r.ctx, (*rules.Tx).KeepWarm)
}

// syncWatch watches the agent for as long as the host is warm. The caller holds w.mu.
func (w *worker) syncWatch(h *record.Host) {
	if syncSlot(&w.watch, h, h.Life.Warmth() == api.Warm) {
		w.watch = w.launch(h, &w.watch, func(ctx context.Context) *rules.Outcome {
			return &rules.Outcome{Run: h.Life.Run, Input: w.watchAgent(ctx)}
		})
	}
}

// watchAgent returns once a warm host's agent is of no more use, or ctx ends. It counts
// its own looks and not the time, so that a daemon which was frozen loses no agent.
func (w *worker) watchAgent(ctx context.Context) statemachine.Input {
	var heardAt time.Time
	for silence := time.Duration(0); silence < agentSilence; {
		if h := w.DB.State().Host(w.uid); h != nil && w.Boots.Outdated(h) {
			return statemachine.Cooled{Outdated: true}
		}
		select {
		case <-time.After(agentapi.PollHold):
		case <-ctx.Done():
			return nil
		}
		w.mu.Lock()
		if silence += agentapi.PollHold; w.agent.heardAt.After(heardAt) {
			silence, heardAt = 0, w.agent.heardAt
		}
		w.mu.Unlock()
	}
	return statemachine.Silent{}
}
