package runner

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/queue"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
)

// Config is the parts that a Runner works with.
type Config struct {
	DB     *database.DB
	Boots  *boot.Service
	Images *osimage.Service
	BMCs   *bmc.Pool
	Log    *slog.Logger
	// Dial opens a connection to the port of an OS.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// PowerPoll is the time between looks at a host's power.
	PowerPoll time.Duration
	// SweepEvery, if it is set, replaces the constant, so that a simulation can pass months quickly.
	SweepEvery time.Duration
	Limits     kinds.Limits
	// BeforeJob lets a simulation's seed, and not the scheduler, order jobs that are due at once.
	BeforeJob func(Job)
	// NoHeartbeat is for a simulation, whose virtual clock cannot freeze the process and runs for months.
	NoHeartbeat bool
}

// Runner is safe for concurrent use.
type Runner struct {
	Config
	queue   *queue.Queue[Job]
	signals signals
	workers sync.Map // host uid -> *worker
	// changes counts what has been stored, to bring a sweep forward after a burst.
	changes atomic.Uint64

	// ctx ends when the daemon begins to stop.
	ctx   context.Context
	calls sync.WaitGroup
}

// Start resumes every operation, and lets the database's transactions run. It works until ctx ends.
func Start(ctx context.Context, cfg Config) *Runner {
	r := &Runner{Config: cfg, ctx: ctx, signals: signals{waiters: map[string]map[chan struct{}]struct{}{}}}
	r.queue = queue.New(r.runJob)
	s := r.DB.Snapshot()
	// The files that hosts are served are held before any download can push them out of the cache.
	for h := range record.Hosts.All(s.State) {
		if h.Running.Served() || h.Pending.Served() || h.Life.InRescue() || h.Conform != nil {
			r.worker(h.UID).holdFiles(h)
		}
	}
	r.DB.Start(func(s rules.Snapshot, c rules.Change) {
		r.logChange(s, c)
		r.schedule(s, c)
	})
	for _, stored := range s.All() {
		r.schedule(s, rules.Change{After: stored})
	}
	r.queue.Kick(Job{Kind: sweepJob})
	return r
}

// Close leaves all work where it stands and logs out of the BMCs, after the context of Start has ended.
func (r *Runner) Close() {
	r.queue.Close()
	r.DB.Wait()
	r.workers.Range(func(uid, _ any) bool {
		r.dropWorker(uid.(string))
		return true
	})
	done := make(chan struct{})
	go func() {
		r.calls.Wait()
		r.BMCs.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(2 * bmc.CloseWait):
		r.Log.Warn("stopping with driver calls that have not returned")
	}
}

// Idle reports whether the runner holds nothing for any host or caller, so that a test can find leaks.
func (r *Runner) Idle() bool {
	for range r.workers.Range {
		return false
	}
	r.signals.mu.Lock()
	defer r.signals.mu.Unlock()
	return len(r.signals.waiters) == 0 && r.BMCs.Busy() == 0
}

// WaitOperation returns the records as soon as an operation has ended or is gone, or else after wait.
func (r *Runner) WaitOperation(ctx context.Context, id string, wait time.Duration) rules.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	changed, unsubscribe := r.signals.subscribe(id)
	defer unsubscribe()
	for r.DB.State().Operation(id).Running() && ctx.Err() == nil {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return r.DB.Snapshot()
}

// logChange writes to the daemon's log what an operator would want to find there.
func (r *Runner) logChange(s rules.Snapshot, c rules.Change) {
	h, _ := c.After.(*record.Host)
	old, _ := c.Before.(*record.Host)
	switch {
	case h == nil && (old == nil || s.Host(old.UID) != nil): // not a host, or one that has moved
	case h == nil:
		r.Log.Info("host removed", "host", old.String())
	case old == nil || old.Life.State != h.Life.State:
		r.Log.Info("host changed state", "host", h.String(), "state", h.Life.State)
	}
	if h == nil || h.Life.Error == nil {
		return
	}
	if e := h.Life.Error; old == nil || old.Life.Error == nil || !old.Life.Error.At.Equal(e.At) {
		r.Log.Warn("host has an error", "host", h.String(), "step", e.Step, "code", e.Code, "error", e.Message)
	}
}
