package client

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// Rescue boots a live system on a provisioned host, and leaves its disks and its deployment alone.
func (h Hosts) Rescue(ctx context.Context, name string, r api.Rescue, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbRescue, r, pre)
}

// Unrescue ends a host's rescue, and boots its OS.
func (h Hosts) Unrescue(ctx context.Context, name string, u api.Unrescue, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbUnrescue, u, pre)
}

// BootOnce picks the device of a host's next boot.
func (h Hosts) BootOnce(ctx context.Context, name string, b api.BootOnce, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbBootOnce, b, pre)
}

// Rescue boots a live system on a claim's host, and leaves its disks and its deployment alone.
func (c Claims) Rescue(ctx context.Context, name string, r api.Rescue, pre api.Preconditions) (api.Operation, error) {
	return c.act(ctx, name, api.VerbRescue, r, pre)
}

// Unrescue ends the rescue of a claim's host, and boots its OS.
func (c Claims) Unrescue(ctx context.Context, name string, u api.Unrescue, pre api.Preconditions) (api.Operation, error) {
	return c.act(ctx, name, api.VerbUnrescue, u, pre)
}
