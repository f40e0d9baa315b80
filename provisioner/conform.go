package provisioner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// ConformPlan reads a host's BMC, and says what Conform would do. It changes and stores nothing.
func (p *Provisioner) ConformPlan(ctx context.Context, call Call, ref api.Ref, request api.Conform) (api.ConformPlan, error) {
	return p.runner.PlanConform(ctx, newRequest(call, ref, api.VerbConform, request))
}

// Conform makes a machine as its profile declares. What the machine's plan does not allow fails the operation before anything changes.
func (p *Provisioner) Conform(ctx context.Context, call Call, ref api.Ref, request api.Conform) (api.Operation, error) {
	// By the time of a repeat the plan is another, so an idempotency key goes by the rest of the request.
	options := api.Conform{AllowReboot: request.AllowReboot, FirmwareFirst: request.FirmwareFirst}
	return askHost(ctx, p, newRequest(call, ref, api.VerbConform, options), func(tx *rules.Tx, r rules.Request[api.Conform], h *record.Host) (*record.Operation, error) {
		r.Body = request
		return tx.Conform(r, h)
	})
}

// ForgetChanges stops the wait for a BMC to say that a conform has left nothing staged and no update running.
func (p *Provisioner) ForgetChanges(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	return p.Do(ctx, call, ref, api.VerbForgetChanges)
}

// FirmwareFile opens the file of the update in a URL. The caller closes it.
func (b Boots) FirmwareFile(ctx context.Context, name, secret string) (*images.Contents, error) {
	return b.p.runner.FirmwareFile(ctx, name, secret)
}
