package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

// This file follows the drives behind RAID controllers, which only the BMC can see. It does so within the agent's steps.

// eraseLimit is how long the drives of one machine have to erase themselves.
const eraseLimit = 48 * time.Hour

// within limits work on the BMC. In a delete it gets at most a quarter of the time that is left.
func (a *attempt) within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if life := a.host.Life; life.Deleting() {
		limit = min(limit, life.Deletion.Deadline.Sub(database.Now())/4)
	}
	return context.WithTimeout(ctx, limit)
}

// persist repeats a call for a few minutes while its failure may pass. A delete does not wait for that.
func (a *attempt) persist(ctx context.Context, call func(context.Context) error) (err error) {
	ctx, cancel := a.within(ctx, bmc.CallTimeout)
	defer cancel()
	late := backoff.Until(ctx, time.Second, readPause, func() (bool, error) {
		err = call(ctx)
		return err == nil || api.AsError(err).Code.Class() != api.ClassTransient || api.HasCode(err, api.CodeSettingsPending) || a.host.Life.Deleting(), nil
	})
	return cmp.Or(err, late)
}

// controllers returns nil only with an error. A BMC that has no way to show any counts as having none, unless it has shown some before.
func (a *attempt) controllers(ctx context.Context) ([]api.Controller, error) {
	reading, err := a.conn.Read(ctx, api.AreaRAID)
	if err != nil {
		return nil, err
	}
	switch unread := reading.Unread[api.AreaRAID]; {
	case unread == nil:
		return reading.Controllers, nil
	case unread.Code == api.CodeUnsupported && len(a.host.Extents) == 0:
		return []api.Controller{}, nil
	default:
		return nil, unread
	}
}

// mayHaveRAID reports whether the step should ask the BMC. A delete asks only if it has something to check.
func (a *attempt) mayHaveRAID() bool {
	h := a.host
	return h.Link.Capabilities.RAID && (!h.NoRAID || h.Life.Task.Step == statemachine.StepInspect) && (len(h.Extents) > 0 || !h.Life.Deleting())
}

// andDrives adds the controllers to the finding of a step that has worked. It makes one try, and the step counts without them.
func andDrives(step func(*attempt, context.Context) error) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		if err := step(a, ctx); err != nil || !a.mayHaveRAID() {
			return err
		}
		if controllers, err := a.controllers(ctx); err != nil {
			a.Log.Warn("cannot read which drives lie beneath the disks", "host", a.host.String(), "error", err)
		} else {
			a.finding = a.finding.And(rules.Looked(controllers))
		}
		return nil
	}
}

// checkWipe says why a pass of the agent does not count, after a full erase has had the drives that it cannot see erase themselves.
// failure is the agent's own. The findings are nil for a machine with no RAID.
func (a *attempt) checkWipe(ctx context.Context, mode api.CleaningMode, result *agentapi.Result, known []api.Disk, failure error) (looked, reached rules.Finding, err error) {
	h := record.Edit(a.host)
	pass := disks.Pass{Host: h, Mode: mode, Wiped: result.Wiped}
	read := func(ctx context.Context) (err error) {
		pass.Controllers, err = a.controllers(ctx)
		return err
	}
	if len(h.Extents) > 0 {
		pass.Unread = api.AsError(a.persist(ctx, read))
	} else if a.mayHaveRAID() {
		pass.Unread = api.AsError(read(ctx))
	}
	if pass.Controllers != nil {
		disks.Look(h, pass.Controllers)
		looked = rules.Looked(pass.Controllers)
	}
	err = cmp.Or(failure, disks.CheckWipe(h, result, known))
	if len(h.Extents) == 0 && len(pass.Controllers) == 0 {
		return looked, nil, err
	}
	if err == nil {
		pass.Erases, err = a.eraseDrives(ctx, pass.ToErase())
	}
	reach := pass.Reach()
	switch missed := reach.Err(); {
	case missed == nil:
	case err != nil:
		err = api.Errorf(api.CodeDiskFailed, "%s; also, %s", api.AsError(err).Message, api.AsError(missed).Message)
	case mode != h.Life.Task.Wipe: // the erase that follows may reach them
	case h.AcceptMissingDisks:
		pass.Accept(&reach)
	default:
		err = missed
	}
	return looked, rules.Reached(reach), err
}

// eraseDrives has one drive after another erase itself. It fails only if an erase may be left staged.
func (a *attempt) eraseDrives(ctx context.Context, slots []disks.Slot) (map[disks.Slot]*api.Error, error) {
	limited, cancel := a.within(ctx, eraseLimit)
	defer cancel()
	erases := map[disks.Slot]*api.Error{}
	for _, slot := range slots {
		staged, err := a.eraseDrive(limited, slot)
		if erases[slot] = api.AsError(err); staged == nil {
			continue
		}
		// Not even an abort may leave it for a later start to make.
		if err := a.persist(context.WithoutCancel(ctx), func(ctx context.Context) error { return a.conn.Discard(ctx, *staged) }); err != nil {
			return erases, api.Errorf(api.CodeDiskFailed, "the BMC has staged an erase of the drive %.128s, and did not take it back (%s); delete that job on the BMC, and retry",
				slot.Drive, api.AsError(err).Code)
		}
	}
	return erases, nil
}

// eraseDrive returns the change too if the BMC has staged it, which is of no use to a wipe.
func (a *attempt) eraseDrive(ctx context.Context, slot disks.Slot) (staged *drivers.Change, err error) {
	var change drivers.Change
	err = a.persist(ctx, func(ctx context.Context) error {
		if _, err := a.conn.Identify(ctx); err != nil {
			return err
		}
		return bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.DriveEraser) (err error) {
			change, err = m.EraseDrive(ctx, slot.Controller, slot.Drive)
			return err
		})
	})
	if err == nil && !change.Restart {
		err = backoff.Until(ctx, firstPause, longestPause, func() (done bool, err error) {
			err = a.persist(ctx, func(ctx context.Context) error {
				state, err := a.conn.Progress(ctx, record.Change{Area: api.AreaRAID, Accepted: &change})
				done, change.Restart = state != drivers.ChangeRunning, state == drivers.ChangeStaged
				return err
			})
			return done, err
		})
	}
	if change.Restart {
		return &change, api.Errorf(api.CodeUnsupported, "the drive erases itself only when the machine starts")
	}
	if err != nil {
		return nil, err
	}
	// The BMC of a machine that was swapped in meanwhile knows of no erase, which reads as one that is over.
	return nil, a.persist(ctx, func(ctx context.Context) error {
		_, err := a.conn.Identify(ctx)
		return err
	})
}
