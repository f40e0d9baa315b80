package runner

import (
	"context"
	"fmt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// checkRebuild finds, while the old OS still runs, every reason to refuse that does not need the
// machine. The agent makes the same checks again on the real disks, before it writes.
func (a *attempt) checkRebuild(ctx context.Context, lease *imageLease) error {
	if !a.host.Life.Boot.On {
		if err := a.Boots.Check(a.host); err != nil {
			return err
		}
	}
	boot, err := a.configDrive(ctx)
	if err != nil {
		return err
	}
	use := a.imageUse()
	use.FirstBoot = &boot
	if err := lease.Check(ctx, use); err != nil || a.host.Pending.IgnoreInventory {
		return err
	}
	if err := a.foreseeLoaders(ctx); err != nil {
		return err
	}
	known, err := a.knownDisks(ctx)
	if err != nil {
		return err
	}
	if use.Disk, err = a.expectedRootDisk(known); err == nil && use.Disk != (api.Disk{}) {
		if err = lease.Check(ctx, use); err != nil {
			err = fmt.Errorf("%s: %w", use.Disk.Name, err)
		} else {
			err = disks.CheckOldConfigDrive(a.host, use.Disk, boot.ConfigDrive)
		}
	}
	if err != nil && api.AsError(err).Code.Class() != api.ClassTransient {
		return fmt.Errorf("%w. That is by what the agent last saw; if the disks have changed since, pass --ignore-inventory", err)
	}
	return err
}

// expectedRootDisk is the disk that the agent would pick among those that it last saw, or the zero disk if that cannot be told.
func (a *attempt) expectedRootDisk(inventory []api.Disk) (api.Disk, error) {
	chosen, last := a.host.Pending.Disk, inventory
	switch seen := a.host.Life.Seen; {
	case seen != nil:
		last = nil
		for _, entry := range seen.Disks {
			if entry.Disk.SizeBytes > 0 { // an entry with no size stands for a controller that has no driver
				last = append(last, entry.Disk)
			}
		}
	case chosen != nil:
		// A host from a store of format 1 can have only its inventory, which may be older than its root disk.
		if _, listed := identity.FindDisk(*chosen, inventory); !listed {
			return *chosen, nil
		}
	case len(inventory) == 0:
		return api.Disk{}, nil
	}
	job := agentapi.Job{Hints: rules.RootDiskHints(a.host), Disk: chosen, HasTwin: disks.HasTwin(chosen, inventory), Keep: a.host.Spec.KeepDisks}
	return agent.RootDisk(job, &api.Inventory{Disks: last})
}
