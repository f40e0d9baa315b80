package client

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// ConformPlan reads a host's BMC, and says what a conform would do. Of c, only AllowReboot and FirmwareFirst count.
func (h Hosts) ConformPlan(ctx context.Context, name string, c api.Conform) (api.ConformPlan, error) {
	r := h.at(h.plural, name, "conform-plan")
	r.query = query("allowReboot", optional(c.AllowReboot), "firmwareFirst", optional(c.FirmwareFirst))
	return readBMC[api.ConformPlan](ctx, h.client, r)
}

// Conform makes a machine as its profile declares.
func (h Hosts) Conform(ctx context.Context, name string, c api.Conform, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbConform, c, pre)
}

// ForgetChanges stops the wait for a BMC to say that a conform has left nothing staged and no update running.
func (h Hosts) ForgetChanges(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbForgetChanges, nil, pre)
}
