package bmc

import (
	"context"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

const (
	// uploadTimeout bounds the call that hands firmware over. A delete cancels the call, and so does not wait for it.
	uploadTimeout = 30 * time.Minute
	// bmcUpdateTime is how long a BMC may reject a right password while it updates itself.
	bmcUpdateTime = 30 * time.Minute
	// restartLag is how long a BMC may go on answering between the end of its own update's task and its restart.
	restartLag = 5 * time.Minute
)

// updatingUntil is the drivers.Target's field for a handle that is opened now.
func updatingUntil(h *record.Host, now time.Time) (until time.Time) {
	if ownUpdate(h) != nil {
		until = now.Add(bmcUpdateTime)
	}
	return until
}

// ownUpdate returns the host's update of the BMC's own firmware, if that may be under way.
func ownUpdate(h *record.Host) *record.Change {
	if c := h.Conform; c != nil && h.Life.Unsettled.Flashing {
		if i := slices.IndexFunc(c.Round[:c.Handed], func(change record.Change) bool { return change.Component == api.ComponentBMC }); i >= 0 {
			return &c.Round[i]
		}
	}
	return nil
}

// updatedByOther reports whether another host is updating the BMC, which the driver of this one cannot know.
// Only a host with a task counts, so that a password which is really wrong is not tried for ever.
func (c Conn) updatedByOther(endpoint string) bool {
	for other := range record.Hosts.Indexed(c.pool.DB.State(), record.ByEndpoint(endpoint)) {
		if other.UID != c.uid && other.Life.Busy() && ownUpdate(other) != nil {
			return true
		}
	}
	return false
}

// ask is Use for a call that has a result.
func ask[Capability, Result any](ctx context.Context, c Conn, call func(Capability, context.Context) (Result, error)) (result Result, err error) {
	err = Use(ctx, c, func(ctx context.Context, m Capability) (err error) {
		result, err = call(m, ctx)
		return err
	})
	return result, err
}

// Change hands the BMC a change of settings or volumes. password is the BIOS's.
func (c Conn) Change(ctx context.Context, change record.Change, password api.Secret) (drivers.Change, error) {
	switch change.Area {
	case api.AreaBIOS:
		return ask(ctx, c, func(m drivers.BIOSWriter, ctx context.Context) (drivers.Change, error) {
			return m.SetBIOS(ctx, change.BIOS, password)
		})
	case api.AreaSecureBoot:
		return ask(ctx, c, func(m drivers.SecureBootSwitch, ctx context.Context) (drivers.Change, error) {
			return m.SetSecureBoot(ctx, change.SecureBoot)
		})
	}
	return ask(ctx, c, func(m drivers.RAIDWriter, ctx context.Context) (drivers.Change, error) {
		switch {
		case change.Delete != nil:
			return m.DeleteVolume(ctx, change.Controller, *change.Delete)
		case change.Create != nil:
			return m.CreateVolume(ctx, change.Controller, *change.Create)
		}
		return m.PrepareDrives(ctx, change.Controller, change.Prepare)
	})
}

// Flash starts an update, unless an earlier try whose answer was lost has.
// The caller has seen no update running before the first try, so one that runs now counts as that.
func (c Conn) Flash(ctx context.Context, update record.Change, file drivers.FirmwareFile) (drivers.Change, error) {
	begun := drivers.Change{Area: api.AreaFirmware}
	if running, err := c.flashing(ctx, true); running || err != nil {
		return begun, err
	}
	if done, err := c.shows(ctx, update); done || err != nil {
		return begun, err
	}
	c.timeout = uploadTimeout
	return ask(ctx, c, func(m drivers.Flasher, ctx context.Context) (drivers.Change, error) { return m.Flash(ctx, file) })
}

func (c Conn) shows(ctx context.Context, update record.Change) (bool, error) {
	components, err := ask(ctx, c, drivers.FirmwareReader.Firmware)
	return slices.ContainsFunc(components, func(is api.Component) bool { return is.Name == update.Component && update.ShownBy(is.Version) }), err
}

// flashing reports whether an update runs. A BMC that refuses to say, as for want of a licence, is taken to run none unless one is expected.
func (c Conn) flashing(ctx context.Context, expected bool) (bool, error) {
	running, err := ask(ctx, c, drivers.Flasher.Flashing)
	if api.HasCode(err, api.CodeUnsupported) || (api.HasCode(err, api.CodeBMCRefused) && !expected) {
		return false, nil
	}
	return running, err
}

// AwaitFlash returns once the BMC says that no update is running. expected says that hostd may have started one.
func (c Conn) AwaitFlash(ctx context.Context, expected bool) error {
	return backoff.Until(ctx, 50*time.Millisecond, 5*time.Second, func() (bool, error) {
		running, err := c.flashing(ctx, expected)
		return !running, err
	})
}

// AwaitRestart waits for an update of the BMC's own firmware that has no id to follow it by, because the answer was lost. Its task ends
// before the BMC restarts, so it is over only when the new version shows, or after restartLag with no update running.
// justHanded says that the hand-over was so recent that an update would still be running.
func (c Conn) AwaitRestart(ctx context.Context, h *record.Host, justHanded bool) error {
	update := ownUpdate(h)
	if update == nil || (update.Accepted != nil && update.Accepted.ID != "") {
		return nil
	}
	mayHaveRun, quietSince := update.Accepted != nil || !justHanded, time.Now()
	return backoff.Until(ctx, 50*time.Millisecond, 10*time.Second, func() (bool, error) {
		switch running, err := c.flashing(ctx, true); {
		case running || err != nil:
			mayHaveRun, quietSince = true, time.Now()
			return false, err
		case !mayHaveRun || time.Since(quietSince) > restartLag:
			return true, nil
		}
		return c.shows(ctx, *update)
	})
}

// Progress is running if any of the accepted changes is, or else staged if any is.
func (c Conn) Progress(ctx context.Context, changes ...record.Change) (drivers.ChangeState, error) {
	all := drivers.ChangeOver
	for _, change := range changes {
		state, running, err := drivers.ChangeOver, false, error(nil)
		if change.Accepted.ID != "" {
			state, err = ask(ctx, c, func(m drivers.Follower, ctx context.Context) (drivers.ChangeState, error) {
				return m.Follow(ctx, *change.Accepted)
			})
		}
		if err == nil && change.Area == api.AreaFirmware { // a BMC can forget the task of an update that goes on
			running, err = c.flashing(ctx, true)
		}
		switch {
		case err != nil, running, state == drivers.ChangeRunning:
			return drivers.ChangeRunning, err
		case state == drivers.ChangeStaged:
			all = state
		}
	}
	return all, nil
}

// HasStagedVolumes reports whether the BMC shows a change of volumes that waits for the machine to start, whoever made it.
func (c Conn) HasStagedVolumes(ctx context.Context) (bool, error) {
	state, err := ask(ctx, c, func(m drivers.Follower, ctx context.Context) (drivers.ChangeState, error) {
		return m.Follow(ctx, drivers.Change{Area: api.AreaRAID})
	})
	if api.HasCode(err, api.CodeUnsupported) || api.HasCode(err, api.CodeBMCRefused) {
		return false, nil
	}
	return state == drivers.ChangeStaged, err
}

// Discard takes a staged change back.
func (c Conn) Discard(ctx context.Context, change drivers.Change) error {
	err := Use(ctx, c, func(ctx context.Context, m drivers.Follower) error { return m.Discard(ctx, change) })
	// A BMC that lacks the area, or has it only while the machine is on, has staged nothing there unless it said so.
	// Some cannot take back an image that is written and waits for a start, which then does no more than run it.
	if (api.HasCode(err, api.CodeUnsupported) || api.HasCode(err, api.CodeNeedsPower)) && (!change.Restart || change.Area == api.AreaFirmware) {
		return nil
	}
	return err
}
