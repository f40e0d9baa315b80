package provisioner

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// A job in the queue is one of these, and the uid of what to work on.
const (
	hostJob    = "host:"
	claimJob   = "claim:"
	scopeJob   = "scope:"
	fetchJob   = "image:"
	binderJob  = "binder:"
	janitorJob = "janitor:"
)

// storeRetry is the wait after a commit that failed.
const storeRetry = time.Second

// reconcile does whatever is due for one job, and says when to come back.
func (p *Provisioner) reconcile(job string) time.Time {
	p.cfg.seams.beforeJob(job)
	var again time.Time
	var err error
	switch kind, uid, _ := strings.Cut(job, ":"); kind + ":" {
	case hostJob:
		again, err = p.reconcileHost(uid)
	case claimJob:
		err = p.update(p.ctx, func(tx *txn) error {
			tx.expireClaim(uid)
			again = tx.claimDeadline(uid)
			return nil
		})
	case scopeJob:
		err = p.update(p.ctx, func(tx *txn) error {
			if r := find[*scopeRecord](tx.state, byUID(uid)); r != nil {
				return tx.dismantle(r)
			}
			return nil
		})
	case fetchJob:
		err = p.reconcileImage(uid)
	case binderJob:
		err = p.update(p.ctx, (*txn).bindWaiting)
	case janitorJob:
		again, err = p.sweep()
	}
	if err != nil && p.ctx.Err() == nil {
		p.log.Error("cannot store progress, and will try again", "job", job, "error", err)
		return now().Add(storeRetry)
	}
	return again
}

// react starts the work that follows from a change that has been stored.
func (p *Provisioner) react(s *state, c change) {
	if p.changes.Add(1)%sweepAfter == 0 {
		p.queue.Kick(janitorJob)
	}
	mayBind := false
	switch r := cmp.Or(c.after, c.before).(type) {
	case *hostRecord:
		p.queue.Kick(hostJob + r.UID)
		old, _ := c.before.(*hostRecord)
		if old != nil && (old.Life.Task.Admitted || old.Life.Queued()) {
			for _, h := range p.nextInLine(s) {
				p.queue.Kick(hostJob + h.UID)
			}
		}
		mayBind = r.standing(api.CleanMetadata) == free && (old == nil || old.standing(api.CleanMetadata) != free ||
			old.Life.Disks != r.Life.Disks || old.Hardware != r.Hardware || !maps.Equal(old.Labels, r.Labels))
		mayBind = mayBind || (old != nil && old.Debt != "" && (c.after == nil || r.Debt == ""))
	case *claimRecord:
		if r.Deletion != nil {
			p.queue.Kick(claimJob + r.UID)
		}
		mayBind = c.after == nil
	case *imageRecord:
		p.queue.Kick(fetchJob + r.UID)
	case *uploadRecord:
		p.queue.Kick(fetchJob + r.Image)
	case *poolRecord:
		mayBind = true
	case *scopeRecord:
		if r.Deletion != nil {
			p.queue.Kick(scopeJob + r.UID)
		}
	case *operationRecord:
		p.signals.notify(r.ID)
	}
	if mayBind && s.anyIndex(unbound) {
		p.queue.Kick(binderJob)
	}
	if gone, ok := c.before.(object); ok && c.after == nil {
		for _, scope := range s.terminating(gone.meta().Scope) {
			p.queue.Kick(scopeJob + scope.UID)
		}
	}
}
