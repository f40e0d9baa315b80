package runner

import (
	"cmp"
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
	choice, err := a.expectedDisks(known)
	if choice.Guessed && err == nil {
		// Only the agent could tell whether it is blank, and the OS would have been stopped by then.
		return api.Errorf(api.CodeNoRootDisk, "%s would become the mirror's second disk, and the OS may keep data there; "+
			"if that can go, name it with --mirror-disk", choice.Mirror.Name).Because(api.ReasonNoMirrorDisk)
	}
	if use.Disk = choice.Root; err == nil && use.Disk != (api.Disk{}) {
		if choice.Mirror != nil && choice.Mirror.SizeBytes < use.Disk.SizeBytes {
			use.Disk = *choice.Mirror
		}
		if err = lease.Check(ctx, use); err != nil {
			err = fmt.Errorf("%s: %w", use.Disk.Name, err)
		} else {
			err = disks.CheckOldConfigDrive(a.host, choice, boot.ConfigDrive)
		}
	}
	if err != nil && api.AsError(err).Code.Class() != api.ClassTransient {
		return fmt.Errorf("%w. That is by what the agent last saw; if the disks have changed since, pass --ignore-inventory", err)
	}
	return err
}

// expectedDisks are those that the agent would pick among the disks that it last saw. The root is the zero disk if that cannot be told.
func (a *attempt) expectedDisks(inventory []api.Disk) (agent.Choice, error) {
	chosen, last := a.host.Pending.Disk, &api.Inventory{Disks: inventory}
	switch {
	case a.host.Life.Seen != nil:
		last.Disks = disks.LastSeen(a.host)
	case chosen != nil:
		// A host from a store of format 1 can have only its inventory, which may be older than its root disk.
		if _, listed := identity.FindDisk(*chosen, inventory); !listed {
			return agent.Choice{Root: *chosen}, nil
		}
	case len(inventory) == 0:
		return agent.Choice{}, nil
	}
	var job agentapi.Job
	disks.Aim(&job, a.host, rules.RootDiskHints(a.host), inventory)
	choice, err := agent.Choose(job, last)
	return choice, cmp.Or(err, agent.CheckKeptHalves(job, last, a.host.Running.Halves()))
}
