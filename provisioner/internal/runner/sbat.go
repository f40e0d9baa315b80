package runner

import (
	"context"
	"fmt"

	"github.com/hostd-project/hostd/api"
)

// checkLoaders refuses the pending image if a machine with that SBAT level would not start it.
func (a *attempt) checkLoaders(ctx context.Context, level string) error {
	lease := a.pendingImage()
	if level == "" || lease == nil {
		return nil
	}
	use := a.imageUse()
	use.SBATLevel = level
	return lease.Check(ctx, use)
}

// foreseeLoaders is checkLoaders for a machine that still runs its OS. The level will be what the agent
// last saw or what the ramdisk's shim sets, whichever is higher.
func (a *attempt) foreseeLoaders(ctx context.Context) error {
	inv, err := a.storedInventory(ctx)
	secure := a.host.Spec.SecureBoot
	if inv.SecureBoot != nil {
		secure = *inv.SecureBoot
	}
	if err != nil || !secure {
		return err
	}
	err = a.checkLoaders(ctx, inv.SBATLevel+" "+a.Boots.SBATLevel(a.host))
	if api.HasCode(err, api.CodeImageInvalid) {
		return fmt.Errorf("%w. If Secure Boot has been turned off since the last inspection, pass --ignore-inventory", err)
	}
	return err
}
