package runner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rollout"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// continueRollout takes a rollout one step further. Storing that brings it back for the next.
func (r *Runner) continueRollout(uid string) (again time.Time, _ error) {
	s := r.DB.Snapshot()
	step := rollout.Next(s.State, uid, s.Now)
	if !step.Due() {
		return step.WakeAt, nil
	}
	var rebuild rules.Action[api.Provision]
	var agentBootErr error
	if t := step.Start; t != nil {
		ctx, cancel := context.WithTimeout(r.ctx, database.Timeout)
		defer cancel()
		kept, unread := r.DB.FirstBoot(ctx, t.Base)
		if unread != nil && api.AsError(unread).Code.Class() == api.ClassTransient {
			return again, unread // the store's trouble is no failure of the target
		}
		rebuild, agentBootErr = rules.Rebuild(t.Base, kept, unread), r.CheckAgentBoot(s.Host(t.Host))
	}
	err := r.DB.Store(r.ctx, func(tx *rules.Tx) { tx.ContinueRollout(uid, step.Start, rebuild, agentBootErr) })
	// The step may have been overtaken by a change that is not the rollout's, so it is worked out again.
	return s.Now, err
}

// CheckAgentBoot says why the agent could not be booted on a host, which can be nil.
func (r *Runner) CheckAgentBoot(h *record.Host) error {
	if h == nil || h.Link.Capabilities.Deploy {
		return nil
	}
	return r.Boots.Check(h)
}
