package redfish

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

var _ drivers.Flasher = (*handle)(nil)

var (
	// updateWords finds an update among the tasks. On OpenBMC and iLO only the request's path tells.
	updateWords = regexp.MustCompile(`(?i)update|firmware|flash|(bios|bmc) verify`)
	// urlToken matches a part of a path that is too long to be a plain word.
	urlToken = regexp.MustCompile(`^[\w-]{16,}$`)
	// iLOAtWork has the states of iLO's update service, which is all that shows of an update that came by its own protocol.
	iLOAtWork = []string{"Uploading", "Verifying", "Writing", "Updating", "Busy"}
)

func isUpdate(j job) bool {
	if kind := j.kind(); kind != "" {
		return strings.Contains(kind, "Update") || strings.Contains(kind, "Firmware")
	}
	return updateWords.MatchString(j.Name + " " + j.id + " " + j.Payload.TargetURI)
}

// updates is what the BMC shows of its updates, whoever started them.
type updates struct {
	service updateService
	jobs    []job
	running bool
	staged  []job
}

func (h *handle) updates(ctx context.Context) (u updates, err error) {
	if u.service, err = h.updateService(ctx); err != nil && (!missing(err) || h.updating()) {
		return u, err
	}
	u.running = slices.Contains(iLOAtWork, u.service.Oem.Hpe.State)
	u.jobs, err = h.jobs(ctx)
	u.jobs = slices.DeleteFunc(u.jobs, func(j job) bool { return !isUpdate(j) })
	for _, j := range u.jobs {
		switch state, _ := h.updateProgress(j); state {
		case drivers.ChangeRunning:
			u.running = true
		case drivers.ChangeStaged:
			u.staged = append(u.staged, j)
		}
	}
	return u, err
}

// Flashing reports whether the BMC is at work on any update.
func (h *handle) Flashing(ctx context.Context) (running bool, err error) {
	err = h.call(ctx, "look for firmware updates", func(ctx context.Context) error {
		u, err := h.updates(ctx)
		running = u.running
		return err
	})
	return running, err
}

// Flash hands a file to the BMC. It sends it once at most, since a lost reply does not show that nothing has begun.
func (h *handle) Flash(ctx context.Context, file drivers.FirmwareFile) (change drivers.Change, err error) {
	limit := h.driver.limits.call + h.driver.limits.upload
	err = h.callWithin(ctx, limit, "update the firmware of "+tidy(file.Component), func(ctx context.Context) (err error) {
		change, err = h.flash(ctx, file)
		return err
	})
	return change, err
}

func (h *handle) flash(ctx context.Context, file drivers.FirmwareFile) (none drivers.Change, err error) {
	f, err := h.planFlash(ctx, file)
	if err != nil {
		return none, err
	}
	isBMC := file.Component == api.ComponentBMC
	var id flashID
	if isBMC {
		if id.boot, err = h.bmcBoot(ctx); err != nil {
			return none, err
		}
	}
	before, err := h.updates(ctx)
	if err != nil {
		return none, err
	}
	if before.running {
		return none, failf(api.CodeBMCBusy, "another update is running")
	}
	if i := slices.IndexFunc(before.staged, func(j job) bool { return slices.Contains(strings.Fields(j.Name), file.Component) }); i >= 0 && !isBMC {
		return flashID{job: before.staged[i].id}.change(), nil
	}
	f.service = before.service
	if err := f.check(); err != nil {
		return none, err
	}
	requests, err := f.requests()
	if err != nil {
		return none, err
	}

	for segment := range strings.SplitSeq(strings.TrimSuffix(file.URL, file.Name), "/") {
		if urlToken.MatchString(segment) { // a BMC may quote it outside a URL
			h.hideMedia(segment)
		}
	}
	rep, err := h.handOver(ctx, requests)
	if isBMC && (err == nil || mayHaveBegun(err)) {
		id.until = time.Now().Add(h.driver.limits.update)
		h.expectRestart(id.until)
	}
	if err != nil {
		if f := classify(err); f.hasID("OemFirmwareAlreadyInUpdateMode", "UpdateInProgress") {
			f.code = api.CodeBMCBusy
		}
		return none, err
	}
	if id.job, err = h.findUpdate(ctx, rep, before, isBMC); err != nil {
		return none, err
	}
	return id.change(), nil
}

// mayHaveBegun reports whether a request that failed may have started an update. A web server that has given
// up waiting for the service behind it answers 500, 502 or 504.
func mayHaveBegun(err error) bool {
	return !answered(err) && !classify(err).badLogin ||
		refusal(err, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout) != nil
}

// findUpdate returns the job of an update that was just handed over, or "" if none shows. It waits for
// the update to show, since one that does not passes for over, and the machine may then be switched off.
func (h *handle) findUpdate(ctx context.Context, rep reply, before updates, isBMC bool) (id string, _ error) {
	// No failure of a read may hide that the BMC has taken the file.
	if id = jobOf(rep); id != "" {
		if !isBMC { // which runs until the BMC has restarted, whatever its job says
			_, _ = h.awaitJob(ctx, id)
		}
		return id, nil
	}
	err := h.confirm(ctx, reply{}, change{awaited: "an update", limit: h.briefly(), shows: func(bool) (bool, error) {
		after, err := h.updates(ctx)
		for _, j := range after.jobs { // Supermicro names no task
			if !slices.ContainsFunc(before.jobs, func(old job) bool { return old.id == j.id }) {
				id = j.id
			}
		}
		if id != "" || after.running || isBMC && !rep.lost {
			return true, nil
		}
		return false, err
	}})
	if err != nil && rep.lost {
		return "", failf(api.CodeBMCUnreachable, "the BMC did not answer, and shows no update yet")
	}
	return id, nil
}

func (h *handle) planFlash(ctx context.Context, file drivers.FirmwareFile) (flash, error) {
	if file.Contents == nil || file.Contents.Size() == 0 || file.Name == "" {
		return flash{}, failf(api.CodeInvalid, "the firmware file is empty, or has no name")
	}
	sys, err := h.system(ctx)
	if err != nil {
		return flash{}, err
	}
	all, err := h.components(ctx, sys)
	if err != nil {
		return flash{}, err
	}
	i := slices.IndexFunc(all, func(c component) bool { return c.Name == file.Component })
	if i < 0 {
		return flash{}, failf(api.CodeInvalid, "the BMC lists no such component; `hostctl host firmware` shows their names")
	}
	v, err := h.vendor(ctx)
	return flash{file: file, component: all[i], vendor: v, system: sys.path, off: sys.power() == api.PowerOff}, err
}

func (f flash) check() error {
	switch on, limit := f.service.ServiceEnabled.on, int64(f.service.MaxImageSizeBytes); {
	case on != nil && !*on:
		return failf(api.CodeUnsupported, "the BMC's update service is turned off")
	case !f.component.Updateable:
		return failf(api.CodeUnsupported, "the BMC cannot update that component")
	case limit > 0 && f.file.Contents.Size() > limit:
		return failf(api.CodeInvalid, "the file has %d bytes, and the BMC takes at most %d", f.file.Contents.Size(), limit)
	}
	return nil
}
