package redfish

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

const (
	// The pauses between the reads that confirm a write.
	firstPoll   = 10 * time.Millisecond
	slowestPoll = 2 * time.Second

	// The pauses between the tries of a write.
	firstRewrite   = 40 * time.Millisecond
	slowestRewrite = 10 * time.Second
	// quickTries is for a failure that does not say it will pass. The provisioner tries again later.
	quickTries = 4
)

// notYetIDs refuse a write that the BMC will take in a while.
var notYetIDs = []string{
	"ActionParameterValueConflict", "RAC0679", // Dell iDRAC
	"InvalidOperationForSystemState", "UnableToModifyDuringSystemPOST", // HPE iLO
	"ResourceInStandby",
}

// change is a write that is judged by reading, since BMCs refuse what they have
// done, accept what they will not do, and hang up without a verdict.
type change struct {
	// awaited completes "the BMC does not show ...".
	awaited string
	write   func() (reply, error)
	// shows reads whether the change is there. Unless the write was accepted, a near miss must not count.
	shows func(accepted bool) (bool, error)

	// limit is how long an accepted write has to show. The default is the driver's.
	limit time.Duration
	// nudge, if set, is called now and then while an accepted write does not show.
	nudge func() error
	// dependsOnState says that a conflict passes with time, and any refusal might.
	dependsOnState bool
}

// notShown is the failure of a write that was accepted.
type notShown struct{ *failure }

func (n notShown) Unwrap() error { return n.failure }

func ignored(err error) bool {
	_, ok := errors.AsType[notShown](err)
	return ok
}

func notYet(err error) bool { return err != nil && classify(err).hasID(notYetIDs...) || pending(err) }

// pending reports whether iDRAC refuses a write because it holds a job, which runs only while the machine starts.
func pending(err error) bool { return err != nil && classify(err).hasID("LC068", "SYS011") }

// apply makes a change. It repeats a write only after reading that it has not worked.
func (h *handle) apply(ctx context.Context, c change) error {
	giveUp := time.Now().Add(h.driver.limits.confirm)
	pauses := backoff.Pauses{First: firstRewrite, Longest: slowestRewrite}
	for try := 1; ; try++ {
		pause := pauses.Next()
		rep, err := c.write()
		if err == nil && rep.lost && try == 1 { // it may never have arrived
			brief := c
			brief.limit, brief.nudge = h.briefly(), nil
			if err := h.confirm(ctx, rep, brief); !ignored(err) || ctx.Err() != nil {
				return err
			}
			continue
		}
		if err == nil {
			return h.confirm(ctx, rep, c)
		}
		if !answered(err) || ctx.Err() != nil {
			return err
		}
		switch done, readErr := c.shows(false); {
		case done:
			return nil
		case readErr != nil && !answered(readErr):
			return readErr
		}

		f := *classify(err)
		passes := notYet(err) || c.dependsOnState && f.status == http.StatusConflict
		if passes {
			f.code = api.CodeBMCBusy
			err = &f
		}
		mayPass := !declined(err) || c.dependsOnState && f.status != 0
		if !passes && (!mayPass || try >= quickTries) || pending(err) || !time.Now().Before(giveUp) {
			return err
		}
		// The last pause is cut short, so that a slow BMC gets the whole limit.
		if backoff.Sleep(ctx, min(pause, time.Until(giveUp))) != nil {
			return interrupted(ctx, err)
		}
	}
}

// briefly is how long to wait for a write to show when there is something else to try.
func (h *handle) briefly() time.Duration { return h.driver.limits.confirm / 12 }

// confirm reads until an accepted write shows.
func (h *handle) confirm(ctx context.Context, write reply, c change) error {
	limit := cmp.Or(c.limit, h.driver.limits.confirm)
	giveUp, nudged := time.Now().Add(limit), time.Now()
	missing := notShown{failf(api.CodeBMCBusy, "the BMC accepted the request but does not show %s yet", c.awaited)}
	pauses, heard := backoff.Pauses{First: firstPoll, Longest: slowestPoll}, false
	for {
		done, err := c.shows(true)
		if err == nil && !done {
			heard = true
			_, err = h.taskDone(ctx, write)
		}
		if err == nil && !done && c.nudge != nil && time.Since(nudged) > limit/6 {
			if nudged, err = time.Now(), c.nudge(); answered(err) {
				err = nil // the first write may be under way
			}
		}
		switch {
		case heard && errors.Is(err, context.DeadlineExceeded):
			return missing
		case done, err != nil && classify(err).code != api.CodeBMCBusy:
			return err
		case time.Now().After(giveUp):
			return cmp.Or(err, error(missing))
		}
		_ = backoff.Sleep(ctx, pauses.Next()) // if ctx ends, the next read reports it
	}
}

// taskDone reads the task of a write that was answered with 202. One that is
// missing proves nothing, as iDRAC's come late and vanish early.
func (h *handle) taskDone(ctx context.Context, write reply) (bool, error) {
	monitor := write.header.Get("Location")
	if write.status != http.StatusAccepted || monitor == "" {
		return false, nil
	}
	task, err := get[taskResource](ctx, h, monitor)
	if err != nil {
		// A monitor answers as the write itself would have.
		if f := refusal(err, http.StatusBadRequest); f != nil && !f.hasID("ResourceMissingAtURI", "ResourceNotFound") || !answered(err) {
			return false, err
		}
		return false, nil
	}
	if f := task.failure(api.CodeBMCRefused); f != nil {
		return false, f
	}
	return task.state() == "Completed", nil
}

// firstAccepted sends each body until the BMC takes one. Vendors refuse a body
// with all sorts of statuses, so only "not yet" ends the search.
func firstAccepted[T any](bodies []T, send func(T) (reply, error)) (reply, error) {
	var worst error
	for _, body := range bodies {
		rep, err := send(body)
		if !answered(err) || notYet(err) {
			return rep, err
		}
		worst = moreRelevant(worst, err)
	}
	return reply{}, worst
}

// moreRelevant picks the failure to report: the first, unless only the later may pass.
func moreRelevant(first, later error) error {
	if first == nil || declined(first) && !declined(later) {
		return later
	}
	return first
}

// absent reports whether the BMC lacks the resource or the method.
func absent(err error) bool {
	return refusal(err, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented) != nil
}
