package provisioner

import (
	"context"
	"hash/fnv"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/statemachine"
)

// hostRun is what is going on for one host and is not stored. The queue never
// waits for a step: it starts and cancels them, and is kicked when one ends. So
// a call that hangs holds up nothing, least of all a deadline.
type hostRun struct {
	mu sync.Mutex
	// step and poll are the calls in flight, if any.
	step, poll *call
	// outcome waits here until it has been stored.
	outcome  *outcome
	nextPoll time.Time
	seenAt   time.Time
	progress *api.Progress
	dropped  bool

	errand *errandRun
	// console is set while someone is attached.
	console atomic.Bool

	handle *handle
	lease  *imageLease
	// live has the live ISOs that are served, by deployment.
	live  map[string]*images.Lease
	agent agentLine
	log   agentLog
}

type call struct {
	run    uint64
	cancel context.CancelFunc
}

// outcome is what a step or a poll has to tell the lifecycle.
type outcome struct {
	run   uint64
	input statemachine.Input
	// save stores what the step found, and can still fail it.
	save func(*txn, *hostRecord) error
}

func (p *Provisioner) run(uid string) *hostRun {
	r, ok := p.runs.Load(uid)
	if !ok {
		// Each host polls at its own point of the interval, so that they spread out.
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(uid))
		offset := time.Duration(hash.Sum64() % uint64(p.cfg.PowerPoll))
		r, _ = p.runs.LoadOrStore(uid, &hostRun{nextPoll: now().Add(offset)})
	}
	return r.(*hostRun)
}

// running is run for everyone but the host's worker, which alone may make one.
func (p *Provisioner) running(uid string) (*hostRun, bool) {
	value, _ := p.runs.Load(uid)
	r, ok := value.(*hostRun)
	return r, ok
}

// dropRun lets go of all that a host held.
func (p *Provisioner) dropRun(uid string) {
	value, ok := p.runs.LoadAndDelete(uid)
	if !ok {
		return
	}
	r := value.(*hostRun)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropped = true
	r.step.stop()
	r.poll.stop()
	if r.errand != nil {
		r.errand.cancel()
	}
	r.dropLease()
	p.holdLive(r)
	p.closeHandle(r.handle)
	p.signals.notify(uid)
}

func (c *call) stop() {
	if c != nil {
		c.cancel()
	}
}

func (r *hostRun) observed(run uint64) (seenAt time.Time, progress *api.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.step != nil && r.step.run == run {
		progress = r.progress
	}
	return r.seenAt, progress
}

// reconcileHost stores what is due, and then makes what runs match what is stored.
func (p *Provisioner) reconcileHost(uid string) (time.Time, error) {
	for {
		s := p.live.Load()
		h := s.host(uid)
		if h == nil {
			p.dropRun(uid)
			return time.Time{}, nil
		}
		r := p.run(uid)
		r.mu.Lock()
		out := r.outcome
		r.mu.Unlock()

		env := p.env(s, h)
		d, _ := statemachine.Next(h.Life, env, nil, now()) // only requests are refused
		if out == nil && !d.Remove && reflect.DeepEqual(d.Host, h.Life) {
			return p.direct(r, h, d, env), nil
		}
		if err := p.update(p.ctx, func(tx *txn) error { return tx.absorb(uid, out) }); err != nil {
			return time.Time{}, err
		}
		r.mu.Lock()
		if r.outcome == out {
			r.outcome = nil
		}
		r.mu.Unlock()
	}
}

// absorb feeds an outcome, or with nil only the time, to a host.
func (tx *txn) absorb(uid string, out *outcome) error {
	stored := tx.host(uid)
	if stored == nil {
		return nil
	}
	h := edit(stored)
	if out == nil || out.run != h.Life.Run {
		return tx.advance(h, nil)
	}
	in := out.input
	if out.save != nil && !h.Life.Task.Paused && !h.Life.Task.Halted {
		if err := out.save(tx, h); err != nil {
			in = statemachine.Result{Run: out.run, Err: api.AsError(err)}
		}
	}
	return tx.advance(h, in)
}

// direct starts and cancels calls to match a decision that changes nothing, and
// returns when to look again.
func (p *Provisioner) direct(r *hostRun, h *hostRecord, d statemachine.Decision, env statemachine.Env) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer p.signals.notify(h.UID) // the agent's orders follow from the stored host

	if r.step != nil && (d.Step == "" || r.step.run != h.Life.Run) {
		r.step.stop()
		r.step = nil
	}
	p.startErrand(r, h)
	p.holdLive(r, h.Running, h.Pending)
	// The download overlaps the machine's boot.
	if h.Life.Task.Admitted && statemachine.NeedsImage(h.Life, env) {
		p.holdLease(r, h)
	} else {
		r.dropLease()
	}
	if d.Step != "" && r.step == nil {
		r.poll.stop()
		r.poll, r.progress = nil, nil
		r.step = p.launch(r, h, &r.step, func(ctx context.Context) *outcome { return p.runStep(ctx, r, h, d.Step) })
	}

	if r.poll != nil || !pollable(h) {
		return d.WakeAt
	}
	if t := now(); !t.Before(r.nextPoll) {
		r.nextPoll = r.nextPoll.Add((t.Sub(r.nextPoll)/p.cfg.PowerPoll + 1) * p.cfg.PowerPoll)
		r.poll = p.launch(r, h, &r.poll, func(ctx context.Context) *outcome { return p.pollPower(ctx, r, h) })
	}
	if d.WakeAt.IsZero() || r.nextPoll.Before(d.WakeAt) {
		return r.nextPoll
	}
	return d.WakeAt
}

// launch runs work beside the queue. Its outcome counts only if the call is still in slot.
func (p *Provisioner) launch(r *hostRun, h *hostRecord, slot **call, work func(context.Context) *outcome) *call {
	ctx, cancel := context.WithCancel(p.ctx)
	c := &call{run: h.Life.Run, cancel: cancel}
	p.calls.Go(func() {
		defer cancel()
		out := work(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		if *slot != c || ctx.Err() != nil {
			return
		}
		// A step stays in its slot until the stored host moves on, so that it does not run twice.
		isPoll := slot == &r.poll
		if isPoll {
			r.poll = nil
		}
		if out != nil && (!isPoll || r.outcome == nil) {
			r.outcome = out
		}
		p.queue.Kick(hostJob + h.UID)
	})
	return c
}

// pollable reports whether the BMC is free to be asked about the power.
func pollable(h *hostRecord) bool {
	life := h.Life
	if !life.Registered || !h.Link.Capabilities.Power || life.Task.Paused || (h.Spec.Maintenance != "" && !life.Deleting()) {
		return false
	}
	if life.Park.Step != "" || h.Errand != nil {
		return false
	}
	step := life.Task.Step
	return step == "" || life.Task.Halted || step.InAgent(h.Link.Capabilities) ||
		step == statemachine.StepWaitAgent || step == statemachine.StepFetchImage
}

// pollPower returns nil, and so commits nothing, when it finds nothing new.
func (p *Provisioner) pollPower(ctx context.Context, r *hostRun, h *hostRecord) *outcome {
	power, err := bmc{p: p, r: r, uid: h.UID}.power(ctx)
	poll := statemachine.Poll{Run: h.Life.Run, Power: power, Err: api.AsError(err)}
	s := p.live.Load()
	if h = s.host(h.UID); h == nil {
		return nil
	}
	if d, _ := statemachine.Next(h.Life, p.env(s, h), poll, now()); reflect.DeepEqual(d.Host, h.Life) {
		return nil
	}
	return &outcome{run: poll.Run, input: poll}
}
