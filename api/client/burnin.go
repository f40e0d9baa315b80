package client

import (
	"context"
	"net/http"

	"github.com/hostd-project/hostd/api"
)

// BurnIn tests a host's CPUs, memory and disks under load. The operation fails if that finds errors.
func (h Hosts) BurnIn(ctx context.Context, name string, b api.BurnIn, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbBurnIn, b, pre)
}

// BurnInReport returns the report of a host's latest burn-in.
func (h Hosts) BurnInReport(ctx context.Context, name string) (api.BurnInReport, error) {
	return call[api.BurnInReport](ctx, h.client, h.at(h.plural, name, "burn-in-report"))
}

// EventLog reads a host's log of hardware events from its BMC, oldest first.
func (h Hosts) EventLog(ctx context.Context, name string) ([]api.SELEntry, error) {
	list, err := readBMC[api.List[api.SELEntry]](ctx, h.client, h.at(h.plural, name, "sel"))
	return list.Items, err
}

// Locate switches a host's locator light, and returns once the BMC has.
func (h Hosts) Locate(ctx context.Context, name string, l api.Locate) error {
	r := h.at(h.plural, name, string(api.VerbLocate))
	r.method, r.body = http.MethodPost, l
	_, err := readBMC[api.Locate](ctx, h.client, r)
	return err
}
