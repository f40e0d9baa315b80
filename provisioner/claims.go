package provisioner

import (
	"context"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/finisheddrive"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/preview"
	"github.com/hostd-project/hostd/provisioner/internal/view"
)

// Offers returns the pools and images that a tenant may use.
func (p *Provisioner) Offers(tenant string) (api.List[api.Offer], error) {
	return p.view().Offers(tenant)
}

// CreateClaimBatch makes several claims that are bound all at once, or not yet.
func (p *Provisioner) CreateClaimBatch(ctx context.Context, call Call, scope api.Scope, request api.NewClaimBatch) (api.List[api.Claim], error) {
	if err := finisheddrive.Check(request.FirstBoot.Drive); err != nil {
		return api.List[api.Claim]{}, err
	}
	show := func(v view.View, made []*record.Claim) (list api.List[api.Claim]) {
		for _, c := range made {
			list.Items = append(list.Items, v.ShowClaim(c))
		}
		return list
	}
	return transact(ctx, p, show, limited(call, scope.Tenant, func(tx *rules.Tx) ([]*record.Claim, error) {
		return tx.CreateClaimBatch(rules.Call(call), scope, request)
	}))
}

// DeleteClaimBatch releases the claims of a batch, under one deadline.
func (p *Provisioner) DeleteClaimBatch(ctx context.Context, call Call, ref api.Ref, opts api.DeleteOptions) (api.Operation, error) {
	return p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) {
		return tx.DeleteClaimBatch(newRequest(call, ref, api.VerbDelete, opts))
	})
}

// RetryClaim lets a claim that a restore has held wait for a host again.
func (p *Provisioner) RetryClaim(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	return p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) { return tx.RetryClaim(rules.Call(call), ref) })
}

// claimedHost returns nil if there is no such claim or it has no host, which the transaction then reports.
func (p *Provisioner) claimedHost(ref api.Ref) *record.Host {
	_, h, _ := p.db.State().ClaimedHost(ref, "")
	return h
}

// askClaim runs a request on the host of the claim that it names.
func askClaim[Body any](ctx context.Context, p *Provisioner, r rules.Request[Body], do rules.Action[Body]) (api.Operation, error) {
	if rules.MayBoot(r.Verb) {
		r.AgentBootErr = p.runner.CheckAgentBoot(p.claimedHost(r.Target))
	}
	return p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) { return rules.AskClaim(tx, r, do) })
}

// SetClaimPower switches a claim's host on or off, or reboots it.
func (p *Provisioner) SetClaimPower(ctx context.Context, call Call, ref api.Ref, request api.SetPower) (api.Operation, error) {
	return askClaim(ctx, p, newRequest(call, ref, api.VerbPower, request), (*rules.Tx).SetPower)
}

// RebuildClaim writes the root disk of a claim's host again.
func (p *Provisioner) RebuildClaim(ctx context.Context, call Call, ref api.Ref, request api.Provision) (api.Operation, error) {
	return askClaim(ctx, p, newRequest(call, ref, api.VerbRebuild, request), p.checkedDeploy(request, p.rebuildOf(ctx, p.claimedHost(ref))))
}

// ClaimActions is HostActions for the holder of a claim.
func (p *Provisioner) ClaimActions(call Call, ref api.Ref, o api.ActionOptions) ([]api.Action, error) {
	r := newRequest(call, ref, "", o)
	r.AgentBootErr = p.runner.CheckAgentBoot(p.claimedHost(ref))
	return preview.Claim(p.db.Snapshot(), r)
}

// ExplainClaim is ExplainHost for the holder of a claim.
func (p *Provisioner) ExplainClaim(call Call, ref api.Ref) (api.Explanation, error) {
	e, err := p.view().ExplainClaim(p.siteFacts(call), ref)
	p.runner.AddConsole(rules.Call(call), &e)
	return e, err
}

// ClaimInventory returns the hardware of a claim's host.
func (p *Provisioner) ClaimInventory(ctx context.Context, ref api.Ref) (*api.Inventory, error) {
	_, h, err := p.db.State().ClaimedHost(ref, "")
	if err != nil {
		return nil, err
	}
	inv, err := p.inventoryOf(ctx, h)
	if err == nil {
		inv.Neighbours = nil // the site's switches are not the tenant's business
	}
	return inv, err
}

// ClaimEvents returns the events of a claim's host since it was bound, oldest first.
func (p *Provisioner) ClaimEvents(ctx context.Context, ref api.Ref, after uint64, limit int) (api.List[api.Event], error) {
	_, h, err := p.db.State().ClaimedHost(ref, "")
	if api.HasCode(err, api.CodeWrongState) {
		return api.List[api.Event]{Items: []api.Event{}}, nil
	}
	if err != nil {
		return api.List[api.Event]{}, err
	}
	list, err := p.db.Events(ctx, h.UID, max(after, h.Binding.Since), limit)
	// The host may have gone on to another tenant during the read.
	list.Items = slices.DeleteFunc(list.Items, func(e api.Event) bool { return e.Seq > h.Events })
	for i, e := range list.Items {
		list.Items[i] = view.ClaimEvent(e)
	}
	return list, err
}

// ClaimConsole returns the output of the console of a claim's host, until its
// release. Keystrokes are dropped, or a tenant could enter the firmware's setup.
func (p *Provisioner) ClaimConsole(call Call, ref api.Ref) (Console, error) {
	return p.runner.ClaimConsole(rules.Call(call), ref)
}

// ClaimConsoleLog returns what the console of a claim's host last showed between its binding and its release.
func (p *Provisioner) ClaimConsoleLog(_ Call, ref api.Ref) (api.ConsoleLog, error) {
	return p.runner.ClaimConsoleLog(ref)
}
