package rest

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/server/internal/access"
)

type driftInput struct {
	Request request
	Cached  bool `query:"cached" doc:"Compare with what was last read, and leave the BMC alone."`
}

// addDrift adds the routes that read a BMC while the client waits.
func (a *restAPI) addDrift(host kind) {
	read := func(name, summary string) route {
		r := host.detail(name, summary)
		r.load = waiting // so that slow BMCs do not use up their tenant's turns
		return r
	}
	add(a, read("drift", "Read the BMC, and say how a host differs from its profile"), func(ctx context.Context, in *driftInput) (api.Drift, error) {
		if in.Cached {
			return a.p.CachedDrift(ctx, in.Request.ref)
		}
		return a.p.Drift(ctx, in.Request.ref)
	})
	addGet(a, read("bios", "Read a host's BIOS settings from its BMC"), a.p.BIOS)
	addList(a, read("firmware", "Read the versions of a host's firmware from its BMC"), func(ctx context.Context, in *plainInput) (api.List[api.Component], error) {
		components, err := a.p.Firmware(ctx, in.Request.ref)
		return api.List[api.Component]{Items: components}, err
	})
	draft := read("profile-draft", "Read the BMC, and describe a host as a profile")
	draft.roles = access.AdminOnly // as making a profile is
	addGet(a, draft, a.p.DraftProfile)
}
