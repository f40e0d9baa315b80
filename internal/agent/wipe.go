package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
)

// wipeAll wipes every disk that is not spared, all at once. One that fails does not stop the others.
func (a *agent) wipeAll(ctx context.Context, job agentapi.Job, inv *api.Inventory) ([]agentapi.WipedDisk, error) {
	if len(inv.Disks) == 0 {
		return nil, api.Errorf(api.CodeDiskFailed, "found no disk to wipe; check that the ramdisk has the storage controller's driver, or turn cleaning off for a machine with none. %s", listDisks(inv))
	}
	if err := cmp.Or(checkKeepList(job.Keep, inv), checkOnly(job.Only, inv)); err != nil {
		return nil, err
	}
	var (
		wiping sync.WaitGroup
		mu     sync.Mutex
		total  api.Progress
	)
	wiped, attached := make([]agentapi.WipedDisk, len(inv.Disks)), slices.Clone(inv.Disks)
	// This comes before any wipe, since Linux finds no new namespace on a drive that is formatting another.
	for i, disk := range inv.Disks {
		if disk.Restriction != api.DiskDetached || kept(job.Keep, disk) {
			continue
		}
		reachable, detach, err := a.machine.Attach(ctx, disk)
		if err != nil {
			wiped[i] = agentapi.WipedDisk{Disk: disk, Error: api.AsError(err)}
			continue
		}
		attached[i] = reachable
		defer func() {
			if err := detach(); err != nil {
				a.log.printf("warning: cannot detach %s again: %v", disk.Name, err)
			}
		}()
	}
	for i, disk := range inv.Disks {
		if wiped[i].Error != nil {
			continue
		}
		var last api.Progress
		progress := func(now api.Progress) {
			mu.Lock()
			defer mu.Unlock()
			total.Done += now.Done - last.Done
			total.Total += now.Total - last.Total
			last = now
			a.log.setProgress(total)
		}
		wiping.Go(func() { wiped[i] = a.wipe(ctx, job, inv, disk, attached[i], progress) })
	}
	wiping.Wait()

	var failures []string
	var code api.Code
	for _, w := range wiped {
		if w.Error != nil {
			failures, code = append(failures, w.Disk.Name+": "+w.Error.Message), w.Error.Code
		}
	}
	if len(failures) > 0 {
		return wiped, api.Errorf(code, "%d of %d disks are not wiped: %s", len(failures), len(wiped), strings.Join(failures, "; "))
	}
	return wiped, nil
}

// checkOnly refuses a wipe that is limited to some disks, if the machine has any other.
func checkOnly(only []api.Disk, inv *api.Inventory) error {
	if len(only) == 0 {
		return nil
	}
	only = slices.Clone(only)
	for _, disk := range inv.Disks {
		i := identity.IndexOfDisk(disk, only)
		if i < 0 {
			return api.Errorf(api.CodeUnknownDisk, "%s has been fitted since the wipe was asked for, so no disk was wiped", describe(disk))
		}
		only = slices.Delete(only, i, i+1)
	}
	return nil
}

// wipe reports on disk, and opens it as attached. The two differ only if it was detached.
func (a *agent) wipe(ctx context.Context, job agentapi.Job, inv *api.Inventory, disk, attached api.Disk, progress func(api.Progress)) agentapi.WipedDisk {
	if kept(job.Keep, disk) {
		a.log.printf("kept %s", describe(disk))
		return agentapi.WipedDisk{Disk: disk, Spared: api.DiskKept}
	}
	device, err := a.machine.OpenDisk(attached)
	if err != nil {
		return agentapi.WipedDisk{Disk: disk, Error: api.AsError(err)}
	}
	defer device.Close()
	if why := whyShared(job, inv, disk, device); why != "" {
		a.log.printf("left %s alone: %s", describe(disk), why)
		return agentapi.WipedDisk{Disk: disk, Spared: api.DiskShared, Detail: why}
	}
	result, err := images.Wipe(ctx, device, images.WipeOptions{Mode: job.Cleaning, EraseFollows: job.EraseFollows, Progress: progress})
	if err == nil {
		a.log.printf("wiped %s: %s", describe(disk), result.Method)
	} else if ctx.Err() != nil {
		err = api.Errorf(api.CodeCancelled, "the wipe was stopped")
	}
	return agentapi.WipedDisk{Disk: disk, Method: result.Method, ReadBack: result.ReadBack, Detail: strings.Join(result.Notes, "; "), Error: api.AsError(err)}
}
