package bmc

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// post is a power-on self-test that has staged work to do. The machine itself is off until it ends.
type post struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// Power is the power as the BMC shows it, which is on from the start of a POST.
func (b *BMC) Power() api.Power {
	if load(b, &b.post) != nil {
		return api.PowerOn
	}
	return b.machine.Power()
}

// PressPowerButton asks the OS to shut down. During a POST there is none, and the power goes off at once.
func (b *BMC) PressPowerButton() error {
	if load(b, &b.post) != nil {
		return b.SetPower(api.PowerOff)
	}
	b.mu.Lock()
	b.spoilFlash()
	b.mu.Unlock()
	return b.machine.PressPowerButton()
}

func isStaged(j *job) bool { return j.state == jobStaged }

// powerOn needs b.switching.
func (b *BMC) powerOn() error {
	b.mu.Lock()
	b.counters.POSTs++
	b.beginBIOS()
	if b.closed || !b.faults.HoldPOST && b.findJob(isStaged) == nil {
		b.mu.Unlock()
		return b.boot()
	}
	defer b.mu.Unlock()
	ctx, cancel := context.WithCancel(b.life)
	p := &post{cancel, make(chan struct{})}
	b.post = p
	b.serving.Go(func() {
		defer close(p.done)
		defer cancel()
		if b.pause(ctx, func(f Faults) bool { return f.HoldPOST }) && b.runStaged(ctx) {
			_ = b.boot() // a machine that cannot start reads as off
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.post = nil
	})
	return nil
}

// runStaged does the staged work, oldest first. It reports whether the power is still on.
func (b *BMC) runStaged(ctx context.Context) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for j := b.findJob(isStaged); j != nil && ctx.Err() == nil; j = b.findJob(isStaged) {
		j.finish(b.work(ctx, j, j.atPOST))
	}
	return ctx.Err() == nil
}

func (b *BMC) boot() error {
	boot, err := b.nextBoot()
	if err != nil {
		return err
	}
	return b.machine.PowerOn(boot)
}

// powerOff fails the job that a POST is running, and leaves the later ones staged. It needs b.switching.
func (b *BMC) powerOff() error {
	b.mu.Lock()
	b.spoilFlash()
	p := b.post
	b.mu.Unlock()
	if p != nil {
		p.cancel()
		<-p.done
	}
	return b.machine.PowerOff()
}
