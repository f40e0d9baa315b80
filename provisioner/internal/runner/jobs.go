package runner

import (
	"cmp"
	"time"

	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
	"github.com/hostd-project/hostd/provisioner/internal/stall"
)

// Job is one key of the queue: what to do, and the uid of the object to do it for.
type Job struct {
	Kind JobKind
	UID  string
}

// JobKind is what a job does.
type JobKind string

// The kinds of job. The last five are for the whole site, and have no uid.
const (
	HostJob    JobKind = "host"
	claimJob   JobKind = "claim"
	scopeJob   JobKind = "scope"
	poolJob    JobKind = "pool"
	imageJob   JobKind = "image"
	rolloutJob JobKind = "rollout"
	// repairJob and consoleJob run beside the queue, and are only passed to BeforeJob.
	repairJob    JobKind = "repair"
	consoleJob   JobKind = "console"
	bindJob      JobKind = "bind"
	warmJob      JobKind = "warm"
	upkeepJob    JobKind = "upkeep"
	sweepJob     JobKind = "sweep"
	heartbeatJob JobKind = "heartbeat"
)

// runJob does whatever is due for one job, and says when to come back.
func (r *Runner) runJob(job Job) (again time.Time) {
	r.BeforeJob(job)
	var err error
	switch job.Kind {
	case HostJob:
		again, err = r.reconcileHost(job.UID)
	case claimJob:
		err = r.DB.Store(r.ctx, func(tx *rules.Tx) { again = tx.ExpireClaim(job.UID) })
	case scopeJob:
		err = r.DB.Update(r.ctx, func(tx *rules.Tx) error { return kinds.ContinueDelete(tx, job.UID) })
	case poolJob:
		err = r.DB.Update(r.ctx, func(tx *rules.Tx) error { return tx.ContinuePoolDelete(job.UID) })
	case imageJob:
		err = r.Images.Reconcile(job.UID)
	case rolloutJob:
		again, err = r.continueRollout(job.UID)
	case bindJob:
		again, err = r.bind()
	case warmJob:
		err = r.keepWarm()
	case upkeepJob:
		err = r.keepConforming()
	case heartbeatJob:
		again = r.heartbeat()
	case sweepJob:
		again, err = r.sweep()
	}
	if err != nil && r.ctx.Err() == nil {
		r.Log.Error("cannot store progress, and will try again", "job", job.Kind, "uid", job.UID, "error", err)
		return database.Now().Add(database.RetryPause)
	}
	return again
}

// bind binds some of the claims whose turn it is. Storing that brings it back for the
// rest. It plans on a snapshot first, so that most of the work is outside the commit loop.
func (r *Runner) bind() (again time.Time, err error) {
	s := r.DB.Snapshot()
	for range placement.Plan(s.State, s.Now) {
		err = r.DB.Update(r.ctx, (*rules.Tx).BindSome)
		break
	}
	if s.AnyIndex(record.Unbound) {
		again = placement.NextTurn(s.Now)
	}
	return again, err
}

// heartbeat comes late if the process has been frozen. It rests while no host has a clock running.
func (r *Runner) heartbeat() (again time.Time) {
	now := database.Now()
	if r.DB.State().AnyIndex(record.Timed) {
		again = now.Add(stall.Heartbeat)
	}
	r.DB.Stalls.Expect(stall.HeartBeats, now, again)
	return again
}

// schedule starts the jobs that follow from a change that has been stored.
func (r *Runner) schedule(s rules.Snapshot, c rules.Change) {
	if r.changes.Add(1)%SweepAfter == 0 {
		r.queue.Kick(Job{Kind: sweepJob})
	}
	switch changed := cmp.Or(c.After, c.Before).(type) {
	case *record.Host:
		r.queue.Kick(Job{HostJob, changed.UID})
		old, _ := c.Before.(*record.Host)
		if !r.NoHeartbeat && changed.Timed() && (old == nil || !old.Timed()) {
			r.queue.Kick(Job{Kind: heartbeatJob})
		}
		if old != nil && (old.Life.Task.Admitted || old.Life.Queued()) {
			for _, h := range s.NextInLine() { // a deploy slot may have come free
				r.queue.Kick(Job{HostJob, h.UID})
			}
		}
	case *record.Claim:
		if changed.Deletion != nil {
			r.queue.Kick(Job{claimJob, changed.UID})
		}
	case *record.Pool:
		if changed.Deletion != nil && !changed.Deletion.Propagated {
			r.queue.Kick(Job{poolJob, changed.UID})
		}
	case *record.Image:
		r.queue.Kick(Job{imageJob, changed.UID})
	case *record.Upload:
		r.queue.Kick(Job{imageJob, changed.Image})
	case *record.Rollout:
		r.queue.Kick(Job{rolloutJob, changed.UID})
	case *record.Target:
		r.queue.Kick(Job{rolloutJob, changed.Rollout})
	case *record.Scope:
		if changed.Deletion != nil {
			r.queue.Kick(Job{scopeJob, changed.UID})
		}
	case *record.Rejection:
		if c.After == nil {
			r.wakeConsoles(s, changed.Endpoint)
		}
	case *record.Operation:
		r.signals.notify(changed.ID)
	}
	upkeep := placement.MayChangeUpkeep(s.State, c.Before, c.After)
	if upkeep {
		r.queue.Kick(Job{Kind: upkeepJob})
	}
	if s.AnyIndex(record.Unbound) && (upkeep || placement.MayLetBind(c.Before, c.After)) {
		r.queue.Kick(Job{Kind: bindJob})
	}
	if (upkeep && s.AnyIndex(record.WarmPools)) || placement.MayChangeWarm(s.State, c.Before, c.After) {
		r.queue.Kick(Job{Kind: warmJob})
	}
	if gone, ok := c.Before.(record.Object); ok && c.After == nil {
		for _, scope := range s.Terminating(gone.Metadata().Scope) {
			r.queue.Kick(Job{scopeJob, scope.UID})
		}
	}
}
