package runner

import (
	"context"
	"hash/fnv"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/console"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

// worker is what is going on for one host and is not stored.
type worker struct {
	*Runner
	uid  string
	conn bmc.Conn
	// flashed is set once this process has handed firmware to the BMC.
	flashed atomic.Bool
	// handedAt is when the first try to hand over the latest change ended. The first try to settle takes it.
	handedAt atomic.Pointer[time.Time]

	mu sync.Mutex
	// step and poll are the calls in flight, if any. watch runs while the host is warm.
	step, poll, watch *call
	// probe runs while the OS's port is tried.
	probe *call
	// repair is the stored repair that repairCall runs.
	repair     *record.Repair
	repairCall *call
	// outcome waits here until it has been stored.
	outcome  *rules.Outcome
	nextPoll time.Time
	progress *api.Progress
	// dropped is set once the host is gone or the daemon stops, so that nothing is held again.
	dropped bool

	// pending is the hold on the image that is to be written, and held has those on the files that are served.
	pending *imageLease
	held    map[heldFile]osimage.Lease
	agent   agentSession
	log     agentLog
	// console is nil until it is first wanted.
	console *console.Port
	// listings is nil until one of Ironic's clients first asks for one.
	listings map[api.Area]*listingRead
}

type call struct {
	// run is the host's Life.Run when the call began.
	run    uint64
	cancel context.CancelFunc
}

func (c *call) stop() {
	if c != nil {
		c.cancel()
	}
}

// worker returns a host's worker, which it makes if need be. Only the host's job may call it,
// or a worker could be made for a host that has just been removed.
func (r *Runner) worker(uid string) *worker {
	w, ok := r.findWorker(uid)
	if !ok {
		// Each host polls at its own point of the interval, so that the polls spread out.
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(uid))
		offset := time.Duration(hash.Sum64() % uint64(r.PowerPoll))
		w = &worker{Runner: r, uid: uid, conn: r.BMCs.Connect(uid), nextPoll: database.Now().Add(offset)}
		r.workers.Store(uid, w)
	}
	return w
}

func (r *Runner) findWorker(uid string) (*worker, bool) {
	value, _ := r.workers.Load(uid)
	w, ok := value.(*worker)
	return w, ok
}

// dropWorker lets go of all that a host held.
func (r *Runner) dropWorker(uid string) {
	w, ok := r.findWorker(uid)
	if !ok {
		return
	}
	r.workers.Delete(uid)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dropped = true
	w.probe.stop()
	w.step.stop()
	w.poll.stop()
	w.watch.stop()
	w.repairCall.stop()
	w.holdFiles(&record.Host{})
	w.releaseImage()
	if w.console != nil {
		w.console.Close(errConsoleLost)
	}
	w.conn.Close()
	r.signals.notify(uid)
}

// ObserveHost returns when the host's power was last read, and the progress of its current step.
func (r *Runner) ObserveHost(h *record.Host) (seenAt time.Time, progress *api.Progress) {
	w, ok := r.findWorker(h.UID)
	if !ok {
		return seenAt, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.step != nil && w.step.run == h.Life.Run {
		progress = w.progress
	}
	return w.conn.PowerSeenAt(), progress
}

// reconcileHost stores whatever is due for a host, and then makes what runs match what is stored.
func (r *Runner) reconcileHost(uid string) (time.Time, error) {
	for {
		s := r.DB.Snapshot()
		h := s.Host(uid)
		if h == nil {
			r.dropWorker(uid)
			return time.Time{}, nil
		}
		w := r.worker(uid)
		w.mu.Lock()
		out := w.outcome
		w.mu.Unlock()

		d, _ := statemachine.Next(h.Life, s.Env(h), nil, s.Now) // only requests are refused
		if out == nil && !d.Remove && reflect.DeepEqual(&d.Host, &h.Life) && s.Capabilities(h) == h.Link.Capabilities {
			return w.syncCalls(h, d), nil
		}
		if err := r.DB.Update(r.ctx, func(tx *rules.Tx) error { return tx.Advance(uid, out) }); err != nil {
			return time.Time{}, err
		}
		w.mu.Lock()
		if w.outcome == out {
			w.outcome = nil
		}
		w.mu.Unlock()
	}
}

// syncCalls starts and cancels calls to match a decision that needs nothing stored, and returns when to look again.
func (w *worker) syncCalls(h *record.Host, d statemachine.Decision) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.signals.notify(h.UID) // the agent's orders follow from the stored host

	stepDue := syncSlot(&w.step, h, d.Step != "")
	w.syncProbe(h)
	w.syncRepair(h.Repair)
	w.syncWatch(h)
	w.syncConsole(h)
	w.holdFiles(h)
	// The download starts now, so that it overlaps the machine's boot.
	if h.Life.Task.Admitted && statemachine.NeedsImage(h.Life, h.PlanEnv()) {
		w.holdImage(h)
	} else {
		w.releaseImage()
	}
	if step := d.Step; stepDue {
		w.poll.stop()
		w.poll, w.progress = nil, nil
		w.step = w.launch(h, &w.step, func(ctx context.Context) *rules.Outcome { return w.runStep(ctx, h, step) })
	}

	if w.poll != nil || !pollable(h) {
		return d.WakeAt
	}
	if now := database.Now(); !now.Before(w.nextPoll) {
		w.nextPoll = w.nextPoll.Add((now.Sub(w.nextPoll)/w.PowerPoll + 1) * w.PowerPoll)
		w.poll = w.launch(h, &w.poll, func(ctx context.Context) *rules.Outcome { return w.pollPower(ctx, h) })
	}
	if d.WakeAt.IsZero() || w.nextPoll.Before(d.WakeAt) {
		return w.nextPoll
	}
	return d.WakeAt
}

// syncSlot stops the call in a slot if none is wanted or the host has moved on, and reports whether one is to be launched.
func syncSlot(slot **call, h *record.Host, wanted bool) bool {
	if c := *slot; c != nil && (!wanted || c.run != h.Life.Run) {
		c.stop()
		*slot = nil
	}
	return wanted && *slot == nil
}

// launch runs work in a goroutine of its own. slot is the field that the call is kept
// in. If something else is there when the work ends, its outcome is dropped.
func (w *worker) launch(h *record.Host, slot **call, work func(context.Context) *rules.Outcome) *call {
	ctx, cancel := context.WithCancel(w.ctx)
	c := &call{run: h.Life.Run, cancel: cancel}
	w.calls.Go(func() {
		defer cancel()
		out := work(ctx)
		w.mu.Lock()
		defer w.mu.Unlock()
		if *slot != c || ctx.Err() != nil {
			return
		}
		// A step stays in its slot until the stored host moves on, so that it does not run twice.
		isPoll := slot == &w.poll
		if isPoll {
			w.poll = nil
		}
		if out != nil && (!isPoll || w.outcome == nil) {
			w.outcome = out
		}
		w.queue.Kick(Job{HostJob, h.UID})
	})
	return c
}

// pollable reports whether the BMC may be asked about the power, and is not busy with a step.
func pollable(h *record.Host) bool {
	life := h.Life
	if !life.Registered || !h.Link.Capabilities.Power || life.Task.Paused || (h.Spec.Maintenance != "" && !life.Deleting()) {
		return false
	}
	if life.Park.Step != "" || life.Unsettled.Trying || h.Repair != nil {
		return false
	}
	step := life.Task.Step
	return step == "" || life.Task.Halted || step.InAgent(h.Link.Capabilities) || steps[step].leavesBMCFree
}

// pollPower returns nil, so that nothing is stored, when it finds nothing new.
func (w *worker) pollPower(ctx context.Context, h *record.Host) *rules.Outcome {
	power, health, err := w.conn.ForPoll().PowerAndHealth(ctx)
	w.noteHealth(ctx, h, health)
	poll := statemachine.Poll{Run: h.Life.Run, Power: power, Err: api.AsError(err)}
	s := w.DB.Snapshot()
	if h = s.Host(h.UID); h == nil {
		return nil
	}
	d, _ := statemachine.Next(h.Life, s.Env(h), poll, s.Now)
	if reflect.DeepEqual(d.Host, h.Life) {
		return nil
	}
	out := &rules.Outcome{Run: poll.Run, Input: poll}
	if h.Life.Task.Step == statemachine.StepBurnIn && power == api.PowerOff {
		out.Finding = w.burnInLostPower(ctx, h)
	}
	return out
}
