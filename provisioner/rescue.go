package provisioner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Rescue boots a live system on a provisioned host, and leaves its disks and its deployment alone.
func (p *Provisioner) Rescue(ctx context.Context, call Call, ref api.Ref, request api.Rescue) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbRescue, request), (*rules.Tx).Rescue)
}

// Unrescue ends a host's rescue, and boots its OS.
func (p *Provisioner) Unrescue(ctx context.Context, call Call, ref api.Ref, request api.Unrescue) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbUnrescue, request), (*rules.Tx).Unrescue)
}

// RescueClaim is Rescue for the holder of a claim.
func (p *Provisioner) RescueClaim(ctx context.Context, call Call, ref api.Ref, request api.Rescue) (api.Operation, error) {
	return askClaim(ctx, p, newRequest(call, ref, api.VerbRescue, request), (*rules.Tx).Rescue)
}

// UnrescueClaim is Unrescue for the holder of a claim.
func (p *Provisioner) UnrescueClaim(ctx context.Context, call Call, ref api.Ref, request api.Unrescue) (api.Operation, error) {
	return askClaim(ctx, p, newRequest(call, ref, api.VerbUnrescue, request), (*rules.Tx).Unrescue)
}

// BootOnce picks the device of a host's next boot.
func (p *Provisioner) BootOnce(ctx context.Context, call Call, ref api.Ref, request api.BootOnce) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbBootOnce, request), (*rules.Tx).BootOnce)
}

// RescueFile opens a file of the rescue in a URL. The caller closes it.
func (b Boots) RescueFile(ctx context.Context, name, secret, file string) (*images.Contents, error) {
	return b.p.runner.RescueFile(ctx, name, secret, file)
}
