package client

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// readBMC is call for a request that the daemon answers only once it has read a BMC.
func readBMC[T any](ctx context.Context, c *Client, r request) (T, error) {
	patient := *c
	patient.config.Timeout += api.MaxBMCRead
	return call[T](ctx, &patient, r)
}

// Drift reads a host's BMC, and says how the machine differs from its profile.
func (h Hosts) Drift(ctx context.Context, name string) (api.Drift, error) {
	return readBMC[api.Drift](ctx, h.client, h.at(h.plural, name, "drift"))
}

// CachedDrift is Drift by what was last read. It leaves the BMC alone.
func (h Hosts) CachedDrift(ctx context.Context, name string) (api.Drift, error) {
	r := h.at(h.plural, name, "drift")
	r.query = query("cached", "true")
	return call[api.Drift](ctx, h.client, r)
}

// BIOS reads a host's BIOS settings from its BMC.
func (h Hosts) BIOS(ctx context.Context, name string) (api.BIOS, error) {
	return readBMC[api.BIOS](ctx, h.client, h.at(h.plural, name, "bios"))
}

// Firmware reads the versions of a host's firmware from its BMC.
func (h Hosts) Firmware(ctx context.Context, name string) ([]api.Component, error) {
	list, err := readBMC[api.List[api.Component]](ctx, h.client, h.at(h.plural, name, "firmware"))
	return list.Items, err
}

// DraftProfile reads a host's BMC, and describes the machine as a profile. It stores nothing.
func (h Hosts) DraftProfile(ctx context.Context, name string) (api.ProfileDraft, error) {
	return readBMC[api.ProfileDraft](ctx, h.client, h.at(h.plural, name, "profile-draft"))
}
