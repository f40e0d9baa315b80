package redfish

import (
	"context"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

var _ drivers.Follower = (*handle)(nil)

// tracker is how the changes of one area are followed and taken back.
type tracker struct {
	follow  func(context.Context, drivers.Change) (drivers.ChangeState, error)
	discard func(context.Context, drivers.Change) error
}

func (h *handle) tracker(area api.Area) (tracker, error) {
	switch area {
	case api.AreaBIOS:
		return tracker{h.followBIOS, h.discardBIOS}, nil

	case api.AreaSecureBoot:
		return tracker{h.followSecureBoot, h.discardSecureBoot}, nil

	case api.AreaRAID:
		return h.raidTracker(), nil

	case api.AreaFirmware:
		return tracker{h.followFlash, h.discardFlash}, nil
	}
	return tracker{}, failf(api.CodeInvalid, "a BMC makes no changes in the area %q", area)
}

func ofKind(kinds ...string) func(job) bool {
	return func(j job) bool { return slices.Contains(kinds, j.kind()) }
}

// Follow reads how far the BMC has got with a change.
func (h *handle) Follow(ctx context.Context, c drivers.Change) (state drivers.ChangeState, err error) {
	err = h.call(ctx, "complete the "+string(c.Area)+" change", func(ctx context.Context) error {
		t, err := h.tracker(c.Area)
		if err == nil {
			state, err = t.follow(ctx, c)
		}
		return err
	})
	return state, err
}

// Discard takes back what is staged.
func (h *handle) Discard(ctx context.Context, c drivers.Change) error {
	if c.BIOSPassword != "" {
		h.keepBIOSPassword(c.BIOSPassword)
	}
	return h.call(ctx, "take back the "+string(c.Area)+" change", func(ctx context.Context) error {
		t, err := h.tracker(c.Area)
		if err != nil {
			return err
		}
		return t.discard(ctx, c)
	})
}

func (h *handle) followJob(ctx context.Context, c drivers.Change) (drivers.ChangeState, error) {
	if c.ID == "" {
		return drivers.ChangeOver, nil
	}
	j, err := h.readJob(ctx, c.ID)
	if err != nil {
		return "", err
	}
	return j.progress()
}

// discardJobs deletes the change's job, or with no ID every staged job of the area.
func (h *handle) discardJobs(ctx context.Context, c drivers.Change, owns func(job) bool) error {
	if c.ID != "" {
		return h.discardJob(ctx, c.ID, job.progress)
	}
	jobs, err := h.unfinishedJobs(ctx, owns)
	for _, j := range jobs {
		if err := h.discardJob(ctx, j.id, job.progress); err != nil {
			return err
		}
	}
	return err
}

func errAtWork() error {
	return failf(api.CodeBMCBusy, "the BMC is at work on it, and must not be disturbed")
}

func (h *handle) discardJob(ctx context.Context, id string, progress func(job) (drivers.ChangeState, error)) error {
	over := func(bool) (bool, error) {
		j, err := h.readJob(ctx, id)
		if err != nil {
			return false, err
		}
		state, _ := progress(j) // one that has failed is over too
		if state == drivers.ChangeRunning {
			return false, errAtWork()
		}
		return state == drivers.ChangeOver, nil
	}
	if done, err := over(false); done || err != nil {
		return err
	}
	return h.apply(ctx, change{
		awaited: "the job as deleted",
		write:   func() (reply, error) { return reply{}, h.deleteJob(ctx, id) },
		shows:   over,
	})
}
