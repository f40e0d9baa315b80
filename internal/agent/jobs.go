package agent

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent/burnin"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// do runs a job and fills in its result, but for the error.
func (a *agent) do(ctx context.Context, job agentapi.Job, result *agentapi.Result) error {
	defer a.ahead.forgetAfter(job.Kind)
	if job.Kind == agentapi.JobIdle {
		return nil
	}
	if job.Kind == agentapi.JobKexec {
		return a.checkKexec()
	}
	a.written = nil
	inv, err := a.machine.Inventory(ctx)
	if err != nil {
		return fmt.Errorf("inspecting the machine: %w", err)
	}
	if err := checkIdentity(job.Expect, inv); err != nil {
		return err
	}
	result.Inventory = inv
	switch job.Kind {
	case agentapi.JobInspect:
		a.survey(ctx, job, inv)
		return nil
	case agentapi.JobSelectDisk, agentapi.JobWriteAhead, agentapi.JobWrite:
		choice, err := Choose(job, inv)
		if err != nil {
			return err
		}
		a.log.printf("the root disk is %s", describe(choice.Root))
		if choice.Mirror != nil {
			a.log.printf("its mirror is %s", describe(*choice.Mirror))
		}
		stale, err := a.staleHalves(job, inv, choice)
		if err != nil {
			return err
		}
		warnings, err := a.surveyDisks(job, inv, choice, stale)
		if err != nil {
			return err
		}
		if err := a.deploy(ctx, job, inv, choice, stale); err != nil {
			return fmt.Errorf("%s: %w", choice.names(), err)
		}
		if result.RootDisk, result.MirrorDisk = &choice.Root, choice.Mirror; job.Kind == agentapi.JobSelectDisk {
			result.Warnings = warnings
			for _, warning := range warnings {
				a.log.printf("warning: %s", warning)
			}
		}
		return nil
	case agentapi.JobBurnIn:
		if a.burnIn == nil {
			return api.Errorf(api.CodeUnsupported, "this machine cannot run a burn-in")
		}
		result.BurnIn, err = burnin.Run(ctx, *a.burnIn, inv, time.Duration(job.Seconds)*time.Second, a.log.setProgress, a.log.printf)
		return err
	case agentapi.JobWipe:
		if result.Wiped, err = a.wipeAll(ctx, job, inv); err == nil {
			a.survey(ctx, job, inv) // afterwards, so that a query that hangs is not in the wipe's way
		}
		return err
	default:
		return api.Errorf(api.CodeUnsupported, "this agent does not know the job %q; rebuild the ramdisk", job.Kind)
	}
}

func (a *agent) survey(ctx context.Context, job agentapi.Job, inv *api.Inventory) {
	if machine, ok := a.machine.(Surveyor); ok {
		if job.AwaitNeighbours {
			machine.AwaitNeighbours(ctx)
		}
		machine.Survey(ctx, inv)
	}
}

// deploy checks that the image suits the disks and, for JobWrite, clears the stale halves of a mirror and writes it.
func (a *agent) deploy(ctx context.Context, job agentapi.Job, inv *api.Inventory, choice Choice, stale []api.Disk) error {
	disk, draft := choice.Root, job.Draft != nil && job.Kind != agentapi.JobWrite && job.Mirror == nil
	if !draft && (job.Image == nil || job.Kind == agentapi.JobWriteAhead) {
		return api.Errorf(api.CodeInvalid, "the %s job has no image", job.Kind)
	}
	device, err := a.machine.OpenDisk(disk)
	if err != nil {
		return err
	}
	defer device.Close()
	if job.Disk == nil {
		if why := whyShared(job, inv, disk, device); why != "" {
			return api.Errorf(api.CodeNoRootDisk, "it cannot be the root disk: %s", why)
		}
	}
	if draft {
		return a.useDraft(ctx, job, disk, device)
	}
	var second images.Device
	if choice.Mirror != nil {
		if second, err = a.openSecond(job, inv, choice); err != nil {
			return err
		}
		defer second.Close()
	}
	boot := job.FirstBoot
	boot.VendorData = job.VendorData
	plan, err := images.PlanWrite(ctx, device, images.WriteOptions{
		Pack: *job.Image,
		Fetch: func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
			return a.client.image(ctx, job.ID, offset, length)
		},
		Drafted:    a.ahead.on(disk),
		Mirror:     second,
		InstanceID: job.InstanceID,
		FirstBoot:  boot,
		Arch:       inv.CPU.Arch,
		Progress:   a.log.setProgress,
		Warn:       func(message string) { a.log.printf("warning: %s", message) },
	})
	if err != nil || job.Kind == agentapi.JobSelectDisk {
		return err
	}
	if err := a.clearHalves(ctx, stale); err != nil {
		return err
	}
	if err := plan.Write(ctx); err != nil {
		return err
	}
	a.log.printf("wrote %s to %s", job.Image.Digest, choice.names())
	a.written = &writtenOS{disk: disk, arch: inv.CPU.Arch}
	a.written.findLoader(inv.BootMode, device, plan.Loader)
	a.setClock()
	if inv.BootMode != api.BootUEFI {
		return nil
	}
	return a.setBootEntry(plan)
}

// setClock gives the new OS the daemon's time. With a clock that is far off, it would refuse
// certificates and package signatures before it had asked a time server.
func (a *agent) setClock() {
	clock := a.client.clock.Load()
	if clock == nil {
		return
	}
	now := (*clock)().UTC()
	switch was, err := a.machine.SetClock(now); {
	case err != nil:
		a.log.printf("warning: cannot set the hardware clock: %v", err)
	case now.Sub(was).Abs() > time.Minute:
		a.log.printf("set the hardware clock from %s to %s", was.Format(time.RFC3339), now.Format(time.RFC3339))
	}
}

// setBootEntry sets one entry for a mirror too. It names the partition by its GUID, which both halves have.
func (a *agent) setBootEntry(plan *images.WritePlan) error {
	loader, why := plan.Loader()
	if why != nil {
		a.log.printf("warning: no boot entry is set, and the machine may not boot under UEFI: %v", why)
		return nil
	}
	err := a.machine.SetBootEntry(loader)
	switch {
	case err == nil:
		a.log.printf("set the boot entry %q to %s", loader.Label, loader.Path)
	case loader.HasDefault:
		a.log.printf("warning: the firmware refused the boot entry, and must find the image's default loader itself: %v", err)
	default:
		return api.Errorf(api.CodeDiskFailed, "the image is written, but it has no default loader and the firmware refused its boot entry: %v; clear old entries in the firmware's setup", err)
	}
	return nil
}
