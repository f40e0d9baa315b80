package provisioner

import (
	"cmp"
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// BurnIn tests the CPUs, memory and disks of an available or quarantined host under load. It writes no disk.
func (p *Provisioner) BurnIn(ctx context.Context, call Call, ref api.Ref, request api.BurnIn) (api.Operation, error) {
	request.Seconds = cmp.Or(request.Seconds, int(api.DefaultBurnIn.Seconds()))
	return askHost(ctx, p, newRequest(call, ref, api.VerbBurnIn, request), (*rules.Tx).BurnIn)
}

// BurnInReport returns the report of a host's latest burn-in.
func (p *Provisioner) BurnInReport(ctx context.Context, ref api.Ref) (api.BurnInReport, error) {
	h, err := record.Hosts.Lookup(p.db.State(), ref, "")
	if err != nil {
		return api.BurnInReport{}, err
	}
	stored, err := database.Read[record.BurnIn](ctx, p.db, record.BurnInKey(h.UID))
	if err == nil && stored.Result == "" {
		err = api.Errorf(api.CodeNotFound, "host %q has had no burn-in", h.Name)
	}
	return stored.BurnInReport, err
}

// EventLog reads a host's log of hardware events from its BMC, oldest first.
func (p *Provisioner) EventLog(ctx context.Context, ref api.Ref) ([]api.SELEntry, error) {
	h, err := record.Hosts.Lookup(p.db.State(), ref, "")
	if err != nil {
		return nil, err
	}
	return p.runner.EventLog(ctx, h)
}

// Locate switches a host's locator light, and returns once the BMC has. It leaves the host and its task as they are.
func (p *Provisioner) Locate(ctx context.Context, call Call, ref api.Ref, request api.Locate) error {
	h, err := record.Hosts.Lookup(p.db.State(), ref, call.UID)
	if err != nil {
		return err
	}
	if err := p.runner.SetLocator(ctx, h, request.On); err != nil {
		return err
	}
	entry := api.AuditEntry{Verb: api.VerbLocate, Detail: "off"}
	if request.On {
		entry.Detail = "on"
	}
	// The light has changed, so that is recorded even if the client has gone.
	return p.db.Store(context.WithoutCancel(ctx), func(tx *rules.Tx) { tx.Audit(rules.Call(call), entry, &h.Meta) })
}
