package redfish

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// The types of iDRAC's RAID jobs.
const (
	dellStagedRAID   = "RAIDConfiguration"
	dellRealTimeRAID = "RealTimeNoRebootConfiguration"
)

// erasePrefix starts the id of a drive's erase. Only its job shows that it has worked, so one that the BMC forgets has failed.
const erasePrefix = "erase:"

// noRAIDChange leaves nothing to wait for.
var noRAIDChange = drivers.Change{Area: api.AreaRAID}

// raidCall is a change of one controller, with all that was read for it.
type raidCall struct {
	storage
	h    *handle
	host storageSystem
	// unfinished holds the controller's jobs.
	unfinished []job
}

func isRAIDJob(j job) bool {
	target := strings.ToLower(j.Payload.TargetURI)
	return ofKind(dellStagedRAID, dellRealTimeRAID)(j) || strings.Contains(target, "/storage/") || strings.HasSuffix(target, "/drive.secureerase")
}

// owns tells the controller's jobs from those of the others. iDRAC names the controller at the end of a job's name.
func (s storage) owns(j job) bool {
	if j.Payload.TargetURI == "" {
		return strings.HasSuffix(j.Name, s.ID)
	}
	return within(j.Payload.TargetURI, link{s.path}) || within(j.Payload.TargetURI, s.Drives...)
}

// changeRAID frames a change. It reads the jobs before the volumes, so that work which ends in between shows in one of them.
func (h *handle) changeRAID(
	ctx context.Context, doing, controller string, work func(context.Context, raidCall) (drivers.Change, error),
) (change drivers.Change, err error) {
	err = h.callOnSystem(ctx, doing, func(ctx context.Context, sys system) error {
		jobs, err := h.unfinishedJobs(ctx, isRAIDJob)
		if err != nil {
			return err
		}
		host, all, err := h.raidStorage(ctx, sys)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(s storage) bool { return s.ID == controller })
		if i < 0 {
			return &failure{code: api.CodeNotFound, what: "the machine has no such RAID controller", quote: controller}
		}
		change, err = work(ctx, raidCall{all[i], h, host, slices.DeleteFunc(jobs, func(j job) bool { return !all[i].owns(j) })})
		return err
	})
	return change, err
}

// raidWrite is one request to a controller.
type raidWrite struct {
	method, target string
	// bodies are tried in turn, for as long as the BMC declines them.
	bodies []any
	// mentions is text by which this request's body is told from another for the same target.
	mentions string
	staged   bool
	// unreadable says that no read shows the outcome, so that the job is the only witness.
	unreadable bool
}

// repeats reports whether a job is that of an earlier try. iDRAC does not say what a job is for.
func (w raidWrite) repeats(j job) bool {
	if j.Payload.TargetURI == "" {
		return !w.unreadable
	}
	return sameResource(j.Payload.TargetURI, w.target) && (j.Payload.JSONBody == "" || strings.Contains(j.Payload.JSONBody, w.mentions))
}

// checkIdle fails while the controller has a job. staged is what to assume of one that does not say.
func (c raidCall) checkIdle(staged bool) error {
	switch {
	case len(c.unfinished) == 0:
		return nil
	case c.changeFor(c.unfinished[0], staged).Restart:
		return failf(api.CodeSettingsPending, "the controller holds another change until the machine next starts")
	}
	return failf(api.CodeBMCBusy, "the controller is at work on another change")
}

// write never sends a request again that may have been taken. It leaves that to the caller, whose next call reads first.
func (c raidCall) write(ctx context.Context, w raidWrite) (drivers.Change, error) {
	if i := slices.IndexFunc(c.unfinished, w.repeats); i >= 0 {
		return c.changeFor(c.unfinished[i], w.staged), nil
	}
	if err := c.checkIdle(w.staged); err != nil {
		return noRAIDChange, err
	}
	if !w.staged && c.host.PowerState == schemas.OffPowerState {
		return noRAIDChange, failf(api.CodeNeedsPower, "the controller takes changes only while the machine is on")
	}
	var first error
	for _, body := range w.bodies {
		rep, err := c.h.send(ctx, request{method: w.method, link: w.target, body: body})
		switch {
		case declined(err):
			// That a body has the wrong shape says less than any other refusal.
			if first == nil || classify(first).hasID("PropertyUnknown") && !classify(err).hasID("PropertyUnknown") {
				first = err
			}
		case err != nil:
			return noRAIDChange, err
		case rep.lost:
			return noRAIDChange, failf(api.CodeBMCBusy, "the BMC did not answer, and may have taken the request")
		default:
			return c.accepted(ctx, rep, w)
		}
	}
	return noRAIDChange, first
}

func (c raidCall) accepted(ctx context.Context, rep reply, w raidWrite) (drivers.Change, error) {
	id := jobOf(rep)
	if id == "" {
		if w.unreadable && rep.status == http.StatusAccepted {
			return noRAIDChange, failf(api.CodeBMCRefused, "the BMC accepted the request but named no task, so its end cannot be known")
		}
		return drivers.Change{Area: api.AreaRAID, Restart: w.staged}, nil
	}
	j, err := c.h.awaitJob(ctx, id)
	if ignored(err) && !w.unreadable {
		err = nil // it may have ended already, which reading back will show
	}
	return c.changeFor(j, w.staged), err
}

// changeFor goes by iDRAC's type of job, which it picks itself where a request has no apply time.
func (c raidCall) changeFor(j job, restart bool) drivers.Change {
	if j.kind() != "" {
		restart = j.kind() != dellRealTimeRAID || c.host.PowerState == schemas.OffPowerState
	}
	return drivers.Change{Area: api.AreaRAID, ID: j.id, Restart: restart}
}

func (s storage) isDell() bool { return s.Oem.Dell != nil }

type dellTarget struct{ TargetFQDD string }

// dellAction runs an action of iDRAC's RAID service.
func (c raidCall) dellAction(ctx context.Context, name string, body any) (drivers.Change, error) {
	var actions map[string]action
	if at := c.host.Links.Oem.Dell.DellRaidService.Path; at != "" {
		service, err := get[struct{ Actions map[string]action }](ctx, c.h, at)
		if err != nil {
			return noRAIDChange, err
		}
		actions = service.Actions
	}
	target := actions["#DellRaidService."+name].Target
	if target == "" {
		return noRAIDChange, failf(api.CodeUnsupported, "the BMC has no action %s; do that in its own pages", name)
	}
	return c.write(ctx, raidWrite{method: http.MethodPost, target: target, bodies: []any{body}, staged: c.staged()})
}

// raidTracker takes a job that needs no restart for running while it is queued, which iDRAC calls Scheduled too.
func (h *handle) raidTracker() tracker {
	follow := func(ctx context.Context, c drivers.Change) (drivers.ChangeState, error) {
		if c.ID == "" {
			return h.followAnyRAID(ctx)
		}
		id, erases := strings.CutPrefix(c.ID, erasePrefix)
		j, err := h.readJob(ctx, id)
		if err != nil {
			return "", err
		}
		state, err := j.progress()
		switch {
		case erases && err == nil && j.state() == "":
			err = failf(api.CodeChangeFailed, "the BMC has forgotten the erase, which may not have ended")
		case state == drivers.ChangeStaged && !c.Restart:
			state = drivers.ChangeRunning
		}
		return state, err
	}
	return tracker{follow, func(ctx context.Context, c drivers.Change) error {
		c.ID = strings.TrimPrefix(c.ID, erasePrefix)
		return h.discardJobs(ctx, c, isRAIDJob)
	}}
}

// followAnyRAID is staged if the next start would run any job of a controller.
func (h *handle) followAnyRAID(ctx context.Context) (drivers.ChangeState, error) {
	jobs, err := h.unfinishedJobs(ctx, isRAIDJob)
	for _, j := range jobs {
		if state, _ := j.progress(); state == drivers.ChangeStaged {
			return state, err
		}
	}
	return drivers.ChangeOver, err
}
