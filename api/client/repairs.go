package client

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// Drivers returns the daemon's drivers.
func (c *Client) Drivers(ctx context.Context) ([]api.Driver, error) {
	list, err := call[api.List[api.Driver]](ctx, c, at("drivers"))
	return list.Items, err
}

// ResetBMC restarts a host's BMC.
func (h Hosts) ResetBMC(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbResetBMC, nil, pre)
}

// VerifyLogin logs in to a host's BMC once.
func (h Hosts) VerifyLogin(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbVerifyLogin, nil, pre)
}

// ChangePassword changes the password on a host's BMC, and then the host's credential.
func (h Hosts) ChangePassword(ctx context.Context, name string, c api.ChangePassword, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbChangePassword, c, pre)
}

// ReplaceHardware accepts a new motherboard as the host.
func (h Hosts) ReplaceHardware(ctx context.Context, name string, r api.ReplaceHardware, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbReplaceHardware, r, pre)
}
