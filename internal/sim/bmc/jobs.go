package bmc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	// jobTime is how long each piece of a job's work takes.
	jobTime = 20 * time.Millisecond
	// keptJobs is how many jobs a BMC remembers, unless more are unfinished.
	keptJobs = 32
)

// job is work that goes on after the reply. b.mu guards it once it is added.
type job struct {
	area api.Area
	// name and kind are Dell's Name and JobType, such as "Configure: BIOS.Setup.1-1" and "BIOSConfiguration".
	name, kind string
	// payload, if set, is the request as the task shows it.
	payload object
	// hidden work has no task, as pending BIOS settings have none on most BMCs.
	hidden bool
	// now is done at once, and atPOST when the machine next starts. Either can be nil. They are called
	// without b.mu. An error fails the job, and a refusal gives it the vendor's message id.
	now, atPOST func() error
	// dropped, if set, is called with b.mu when the job is deleted before it has run.
	dropped func()

	id    string
	state jobState
	err   error // why it failed
	// A fleeting task appears late and vanishes early, as that of an iDRAC's import does.
	fleeting bool
	reads    int
	// The rest is for updates. handedTo is the path of a job
	// which the task has left the work to. With noTask only the job is left, and seemsDone hides a failure.
	handedTo                   string
	noTask, seemsDone, spoiled bool
}

type jobState int

const (
	jobNew jobState = iota // a POST does not run it yet
	jobRunning
	jobStaged
	jobDone
	jobFailed
)

func (j *job) unfinished() bool { return j.state < jobDone }

func (r refusal) Error() string { return r.text }

// addJob numbers a job and starts it. It needs b.mu.
func (b *BMC) addJob(j *job) *job {
	if !j.hidden {
		b.lastJob++
		if j.id = strconv.Itoa(b.lastJob); b.profile.isDell {
			j.id = fmt.Sprintf("JID_%012d", b.lastJob)
		}
	}
	if i := slices.IndexFunc(b.jobs, func(j *job) bool { return !j.unfinished() }); i >= 0 && len(b.jobs) >= keptJobs {
		b.jobs = slices.Delete(b.jobs, i, i+1)
	}
	b.jobs = append(b.jobs, j)
	switch {
	case b.closed, !j.unfinished():
	case j.now == nil && (j.hidden || !b.profile.isDell):
		j.settle(nil)
	default:
		if j.now != nil && !b.profile.isDell {
			j.state = jobRunning
		}
		b.serving.Go(func() { b.runNow(j) })
	}
	return j
}

// settle records the end of the work that was done at once. It needs b.mu.
func (j *job) settle(err error) {
	if j.finish(err); err == nil && j.atPOST != nil {
		j.state = jobStaged
	}
}

// finish needs b.mu.
func (j *job) finish(err error) {
	if j.state, j.err = jobDone, err; err != nil {
		j.state = jobFailed
	}
}

func (b *BMC) runNow(j *job) {
	if b.profile.isDell { // iDRAC takes a moment to schedule a job
		b.pause(b.life, func(Faults) bool { return false })
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !slices.Contains(b.jobs, j):
	case j.now == nil:
		j.settle(nil)
	default:
		j.settle(b.work(b.life, j, j.now))
		j.now = nil // which can hold a firmware file
	}
}

// work runs one piece of a job. It needs b.mu, and lets go of it meanwhile.
func (b *BMC) work(ctx context.Context, j *job, piece func() error) error {
	j.state = jobRunning
	b.mu.Unlock()
	defer b.mu.Lock()
	switch {
	case !b.pause(ctx, func(f Faults) bool { return f.HoldJobs }):
		return errors.New("the power was cut while the job ran")
	case b.Faults().FailJobs:
		return errors.New("the job failed because of an injected fault")
	}
	return piece()
}

// pause waits for jobTime, and then while a fault holds it. It reports whether ctx is still live.
func (b *BMC) pause(ctx context.Context, held func(Faults) bool) bool {
	select {
	case <-time.After(jobTime):
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		changed := load(b, &b.faultsChanged)
		if !held(b.Faults()) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// findJob returns the oldest job that matches, or nil. It needs b.mu.
func (b *BMC) findJob(matches func(*job) bool) *job {
	if i := slices.IndexFunc(b.jobs, matches); i >= 0 {
		return b.jobs[i]
	}
	return nil
}

// dropJobs deletes the jobs that match, but for those that are running. It needs b.mu.
func (b *BMC) dropJobs(matches func(*job) bool) {
	b.jobs = slices.DeleteFunc(b.jobs, func(j *job) bool {
		drop := j.state != jobRunning && matches(j)
		if drop && j.unfinished() && j.dropped != nil {
			j.dropped()
		}
		return drop
	})
}
