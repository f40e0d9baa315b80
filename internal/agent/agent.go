package agent

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent/burnin"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

// The bounds of the pause between tries.
const (
	minPause = 50 * time.Millisecond
	maxPause = 2 * time.Second
)

// Machine is the hardware that the agent works on.
type Machine interface {
	// Inventory inspects the machine. Disks holds only its own disks.
	Inventory(ctx context.Context) (*api.Inventory, error)
	// OpenDisk opens a disk of the latest inventory. Several may be opened at once.
	OpenDisk(disk api.Disk) (images.Device, error)
	// Attach brings a detached disk within OpenDisk's reach, as the disk that it returns, until detach is called.
	Attach(ctx context.Context, disk api.Disk) (attached api.Disk, detach func() error, err error)
	// SetClock sets the hardware clock, and returns what it read before. It is called after a write.
	SetClock(now time.Time) (was time.Time, err error)
	// SetBootEntry is called after a write, and only when the boot mode is UEFI.
	SetBootEntry(entry BootEntry) error
}

// Surveyor is a Machine that knows more than every job needs. Only the inventories that the daemon stores get that.
type Surveyor interface {
	// Survey adds the disks' health and the neighbours that have been heard. It takes a few seconds at most, and cannot fail.
	Survey(ctx context.Context, inv *api.Inventory)
	// AwaitNeighbours returns once every link has had the time to hear its switch.
	AwaitNeighbours(ctx context.Context)
}

// BootEntry is a UEFI boot option for a loader on a disk's EFI system partition.
type BootEntry = images.Loader

// Options are what the agent runs with.
type Options struct {
	Boot    agentapi.BootConfig
	Machine Machine
	// Kexec is nil for a machine that cannot do it.
	Kexec KexecMachine
	// BurnIn is nil for a machine that cannot run one.
	BurnIn *burnin.Hardware
	// Console also gets the log. It may be nil.
	Console io.Writer
	// FollowLog, if set, is given a function that sends a line of the machine's own log on to the daemon.
	FollowLog func(send func(line string))
}

// Run takes jobs from the daemon until ctx ends or the daemon ends the boot,
// and returns ctx's cause, ErrBootOver or ErrStartOS. Nothing writes once it has returned.
func Run(parent context.Context, o Options) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	client, err := newClient(o.Boot, stop)
	if err != nil {
		return err
	}
	defer client.http.CloseIdleConnections()
	a := &agent{
		machine: o.Machine,
		kexec:   o.Kexec,
		burnIn:  o.BurnIn,
		client:  client,
		log:     newReporter(client, o.Console),
		runs:    map[string]*run{},
	}
	if o.FollowLog != nil {
		o.FollowLog(a.log.send)
	}
	var reporting sync.WaitGroup
	reporting.Go(func() { a.log.stream(ctx) })
	a.serve(ctx)
	a.current.stop()
	reporting.Wait()
	if r := a.current; r != nil && r.ticket != "" && r.result.Error == nil && errors.Is(context.Cause(ctx), ErrBootOver) {
		return a.handOver(parent, r.ticket)
	}
	return context.Cause(ctx)
}

type agent struct {
	machine Machine
	kexec   KexecMachine
	burnIn  *burnin.Hardware
	client  *client
	log     *reporter

	// runs has every job of this boot, so that none runs twice.
	runs    map[string]*run
	current *run
	// written is set while the OS that this boot wrote is on its disk.
	written *writtenOS
	// ahead belongs to the running job.
	ahead writtenAhead
}

// run is one job, running or over.
type run struct {
	id     string
	cancel context.CancelFunc
	// ticket is set for a JobKexec.
	ticket api.Secret
	// ended ends when result is set.
	ended  context.Context
	result agentapi.Result
}

func (r *run) stop() {
	if r != nil {
		r.cancel()
		<-r.ended.Done()
	}
}

// serve polls until ctx ends.
func (a *agent) serve(ctx context.Context) {
	pauses, lastFailure := backoff.Pauses{First: minPause, Longest: maxPause}, ""
	for ctx.Err() == nil {
		orders, err := a.poll(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			if err.Error() != lastFailure {
				lastFailure = err.Error()
				a.log.printf("cannot reach the daemon, still trying: %v", err)
			}
			_ = backoff.Sleep(ctx, pauses.Next())
		default:
			if lastFailure != "" {
				a.log.printf("reached the daemon")
			}
			pauses.Reset()
			lastFailure = ""
			if orders.Job != nil {
				a.take(ctx, *orders.Job)
			}
		}
	}
}

// poll asks for orders. It returns early, with none, when the running job ends.
func (a *agent) poll(parent context.Context) (agentapi.Orders, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	poll := agentapi.Poll{Version: agentapi.Version}
	if r := a.current; r != nil {
		poll.Job = r.id
		if r.ended.Err() != nil {
			poll.Result = &r.result
		} else {
			defer context.AfterFunc(r.ended, cancel)()
		}
	}
	began := time.Now()
	orders, err := a.client.poll(ctx, poll)
	if err != nil && ctx.Err() != nil {
		return agentapi.Orders{}, nil //nolint:nilerr // cut short on purpose
	}
	if err == nil && (orders.Job == nil || orders.Job.ID == poll.Job) {
		// A daemon that does not hold polls, as when it shuts down, must not make this spin.
		_ = backoff.Sleep(ctx, minPause-time.Since(began))
		orders.Job = nil
	}
	return orders, err
}

// take stops the running job and starts another, or brings back its result if it has run.
func (a *agent) take(ctx context.Context, job agentapi.Job) {
	a.current.stop()
	if a.current = a.runs[job.ID]; a.current != nil {
		return
	}
	jobCtx, cancel := context.WithCancel(ctx)
	ended, end := context.WithCancel(context.Background())
	r := &run{id: job.ID, cancel: cancel, ticket: job.Ticket, ended: ended}
	a.current, a.runs[job.ID] = r, r
	a.log.begin(job.ID)
	go func() {
		defer end()
		defer cancel()
		a.log.printf("%s: started", job.Kind)
		err := a.do(jobCtx, job, &r.result)
		if err != nil && jobCtx.Err() != nil {
			err = api.Errorf(api.CodeCancelled, "the %s job was stopped", job.Kind)
		}
		if r.result.Error = api.AsError(err); err != nil {
			a.log.printf("%s: failed: %v", job.Kind, err)
		} else {
			a.log.printf("%s: done", job.Kind)
		}
		// The daemon may power the machine off as soon as it has the result.
		flushCtx, cancelFlush := context.WithTimeout(jobCtx, maxPause)
		defer cancelFlush()
		a.log.flush(flushCtx)
	}()
}
