package redfish

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// flashID is the ID of a firmware change. It holds all that following needs, because hostd may restart.
type flashID struct {
	job string // empty if the BMC named none
	// These two are set for the BMC's own update: what bmcBoot read before it, and when to stop waiting for another.
	boot  string
	until time.Time
}

func (id flashID) change() drivers.Change {
	values := url.Values{"job": {id.job}}
	if id.boot != "" {
		values.Set("boot", id.boot)
		values.Set("until", id.until.UTC().Format(time.RFC3339Nano))
	}
	return drivers.Change{Area: api.AreaFirmware, ID: values.Encode(), Restart: id.boot == ""}
}

func parseFlashID(c drivers.Change) flashID {
	values, _ := url.ParseQuery(c.ID) // what cannot be read counts as absent
	until, _ := time.Parse(time.RFC3339Nano, values.Get("until"))
	return flashID{job: values.Get("job"), boot: values.Get("boot"), until: until}
}

// bmcBoot returns something that changes when the BMC restarts into an update.
func (h *handle) bmcBoot(ctx context.Context) (string, error) {
	v, err := h.vendor(ctx)
	if err != nil {
		return "", err
	}
	if v.managerPath == "" {
		return "", failf(api.CodeUnsupported, "the BMC does not say which of its managers it is")
	}
	m, err := get[manager](ctx, h, v.managerPath)
	return tidy(m.FirmwareVersion) + "@" + tidy(m.LastResetTime), err
}

// expectRestart says until when the BMC may be restarting.
func (h *handle) expectRestart(until time.Time) {
	h.knownVendor.Store(nil)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.updatingUntil = until
}

func (h *handle) updating() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Now().Before(h.updatingUntil)
}

// allowForUpdate makes a refusal one that passes. A BMC's web server is up before it has its accounts and resources.
func (h *handle) allowForUpdate(f *failure) *failure {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch now := time.Now(); {
	case f.code == api.CodeCredentialsRejected && (now.Before(h.updatingUntil) || now.Before(h.settlingUntil)):
		return failf(api.CodeBMCBusy, "the BMC does not take the login yet; it may be restarting after its firmware update")
	case declined(f) && now.Before(h.updatingUntil):
		return &failure{code: api.CodeBMCBusy, what: "the BMC may be restarting after its firmware update: " + f.what, quote: f.quote}
	}
	return f
}

func (h *handle) followFlash(ctx context.Context, c drivers.Change) (drivers.ChangeState, error) {
	id := parseFlashID(c)
	switch {
	case c.ID == "":
		return drivers.ChangeOver, nil
	case id.boot == "":
		return h.followUpdate(ctx, id.job)
	}
	h.expectRestart(id.until)
	state, err := h.followUpdate(ctx, id.job)
	switch {
	case state == drivers.ChangeOver && err != nil:
		h.expectRestart(time.Time{})
		return state, err
	case err != nil:
		return "", err
	}
	// The task ends, or vanishes, before the restart. A restart ends the update whatever a task of the same number says.
	boot, err := h.bmcBoot(ctx)
	version, _, _ := strings.Cut(boot, "@")
	switch upgraded := version != "" && !strings.HasPrefix(id.boot, version+"@"); {
	case err != nil:
		return "", err
	case !upgraded && state == drivers.ChangeStaged && !h.updating(): // the BMC has put it off, so it can be taken back
		return state, nil
	case !upgraded && (state != drivers.ChangeOver || (boot == id.boot || version == "") && h.updating()):
		return drivers.ChangeRunning, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.updatingUntil, h.settlingUntil = time.Time{}, time.Now().Add(h.driver.limits.settle)
	return drivers.ChangeOver, nil
}

// followUpdate reads an update's job. Without one it goes by all updates.
func (h *handle) followUpdate(ctx context.Context, id string) (drivers.ChangeState, error) {
	j, err := h.readUpdate(ctx, id)
	if err != nil {
		return "", err
	}
	// With RED014, iDRAC says that it has a job for the device already, as it does when a Flash is repeated.
	state, failed := h.updateProgress(j)
	if j.state() != "" && (failed == nil || !classify(failed).hasID("RED014")) {
		return state, failed
	}
	switch u, err := h.updates(ctx); {
	case err != nil:
		return "", err
	case u.running:
		return drivers.ChangeRunning, nil
	case len(u.staged) > 0 && (id == "" || failed != nil):
		return drivers.ChangeStaged, nil //nolint:nilerr // the job that failed repeats one that is staged
	case id == "" && u.service.Oem.Hpe.State == "Error":
		return drivers.ChangeOver, failf(api.CodeChangeFailed, "iLO reports that the update failed")
	}
	return drivers.ChangeOver, nil
}

// readUpdate goes on to the job that a task has handed over to, as Lenovo's do.
func (h *handle) readUpdate(ctx context.Context, id string) (job, error) {
	j, err := h.readJob(ctx, id)
	for _, m := range j.Messages {
		if strings.HasSuffix(m.MessageID, ".OperationTransitionedToJob") && len(m.MessageArgs) > 0 && jobID(m.MessageArgs[0]) != "" {
			return h.readJob(ctx, jobID(m.MessageArgs[0]))
		}
	}
	return j, err
}

// startingTask is an update that has not begun, and when it was first seen so.
type startingTask struct {
	id    string
	since time.Time
}

// updateProgress takes an update that stays in Starting for staged, as those of some NICs wait there for a reboot.
func (h *handle) updateProgress(j job) (drivers.ChangeState, error) {
	if j.state() != "Starting" || j.PercentComplete > 0 {
		return j.progress()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.starting, func(s startingTask) bool { return s.id == j.id+j.StartTime })
	if i < 0 {
		const keep = 16
		h.starting = append(h.starting[max(0, len(h.starting)+1-keep):], startingTask{j.id + j.StartTime, time.Now()})
	} else if time.Since(h.starting[i].since) >= h.driver.limits.starting {
		return drivers.ChangeStaged, nil
	}
	return drivers.ChangeRunning, nil
}

// discardFlash deletes staged jobs. An image that is written already cannot be taken back.
func (h *handle) discardFlash(ctx context.Context, c drivers.Change) error {
	if c.ID != "" {
		switch state, err := h.followFlash(ctx, c); state {
		case drivers.ChangeOver:
			return nil
		case drivers.ChangeRunning:
			return errAtWork()
		case "":
			return err
		}
	}
	u, err := h.updates(ctx)
	if err != nil {
		return err
	}
	own, err := h.readUpdate(ctx, parseFlashID(c).job)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(u.staged, func(j job) bool { return j.id == own.id }); i >= 0 {
		u.staged = u.staged[i : i+1]
	} else if u.running {
		return errAtWork()
	}
	for _, j := range u.staged {
		if err := h.discardJob(ctx, j.id, h.updateProgress); err != nil {
			return err
		}
	}
	return nil
}
