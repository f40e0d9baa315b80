package provisioner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/finisheddrive"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
	"github.com/hostd-project/hostd/provisioner/internal/rules/nodes"
)

// Nodes is the hosts of one namespace, as the translator of Ironic's API needs them. A host that is being deleted is not among them.
type Nodes struct {
	p     *Provisioner
	scope api.Scope
}

// Nodes returns the hosts of a namespace as nodes.
func (p *Provisioner) Nodes(scope api.Scope) Nodes { return Nodes{p, scope} }

// Find returns the node that has a key, or nil.
func (n Nodes) Find(key nodeapi.Key) *nodeapi.Node {
	s := n.p.db.State()
	if h := nodes.Find(s, n.scope, key); h != nil && !h.Life.Deleting() {
		return new(nodes.Show(s, h))
	}
	return nil
}

// All returns every node.
func (n Nodes) All() (all []*nodeapi.Node) {
	s := n.p.db.State()
	for h := range record.Hosts.In(s, n.scope) {
		if !h.Life.Deleting() {
			all = append(all, new(nodes.Show(s, h)))
		}
	}
	return all
}

// SharesMAC reports whether a MAC address that is not one of a node's ports is another host's too.
func (n Nodes) SharesMAC(node *nodeapi.Node, mac string) bool {
	s := n.p.db.State()
	if h := nodes.Find(s, n.scope, nodeapi.Key{Kind: nodeapi.ByMAC, Value: mac}); h != nil {
		return h.UID != node.UID
	}
	return s.OtherHost(&record.Host{Meta: *node.Meta}, record.ByMAC(mac)) != nil
}

// Change makes a change in one transaction, and returns the node as that left it.
func (n Nodes) Change(ctx context.Context, call Call, c nodeapi.Change) (after *nodeapi.Node, _ error) {
	for _, r := range c.Requests {
		if err := finisheddrive.Check(r.Provision.Drive); err != nil {
			return nil, err
		}
	}
	ask := n.asker(ctx, call, c)
	err := n.p.db.Update(ctx, func(tx *rules.Tx) error {
		h, err := nodes.Change(tx, rules.Call(call), n.scope, c, ask)
		switch {
		case err != nil:
			return err
		case h == nil:
			return rules.ErrHostGone
		case c.DryRun:
			return errDryRun
		}
		after = new(nodes.Show(tx.State, h))
		return nil
	})
	if errors.Is(err, errDryRun) {
		return c.Of, nil
	}
	return after, err
}

// asker reads what the change's requests need and a transaction cannot read.
func (n Nodes) asker(ctx context.Context, call Call, c nodeapi.Change) nodes.Ask {
	if len(c.Requests) == 0 {
		return nil
	}
	var bootErr error
	var rebuild rules.Action[api.Provision]
	h := n.p.db.State().Host(c.Of.UID)
	if slices.ContainsFunc(c.Requests, func(r nodeapi.Request) bool { return rules.MayBoot(r.Verb) }) {
		bootErr = n.p.runner.CheckAgentBoot(h)
	}
	if slices.ContainsFunc(c.Requests, func(r nodeapi.Request) bool { return r.Verb == api.VerbRebuild }) {
		rebuild = n.p.rebuildOf(ctx, h)
	}
	return func(tx *rules.Tx, ref api.Ref, r nodeapi.Request) error {
		base := newRequest(call, ref, r.Verb, struct{}{})
		base.AgentBootErr = bootErr
		switch r.Verb {
		case api.VerbProvision:
			return askWith(tx, base, r.Provision, n.p.limitedDeploy((*rules.Tx).Provision))
		case api.VerbRebuild:
			return askWith(tx, base, r.Provision, n.p.limitedDeploy(rebuild))
		case api.VerbClean:
			return askWith(tx, base, r.Clean, (*rules.Tx).Clean)
		case api.VerbPower:
			return askWith(tx, base, r.Power, (*rules.Tx).SetPower)
		case api.VerbConform:
			return askWith(tx, base, struct{}{}, nodes.Conform(r.Steps))
		case api.VerbBootOnce:
			return askWith(tx, base, r.BootOnce, (*rules.Tx).BootOnce)
		}
		return askWith(tx, base, struct{}{}, (*rules.Tx).Simple)
	}
}

func askWith[Body any](tx *rules.Tx, r rules.Request[struct{}], body Body, do rules.Action[Body]) error {
	_, err := rules.AskHost(tx, rules.Request[Body]{Call: r.Call, Verb: r.Verb, Target: r.Target, Body: body, AgentBootErr: r.AgentBootErr}, do)
	return err
}

// Delete deletes a node's host, and leaves its machine's power and disks alone.
func (n Nodes) Delete(ctx context.Context, call Call, node *nodeapi.Node) (api.Operation, error) {
	return n.p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) {
		if _, err := nodes.Check(tx.State, node); err != nil {
			return nil, err
		}
		return kinds.Hosts.Delete(tx, newRequest(call, node.Ref, api.VerbDelete, api.DeleteOptions{KeepRunning: true}))
	})
}

// Listing returns what was last read of a node's BIOS or firmware. It waits a few seconds at most, and no BMC can make it fail.
func (n Nodes) Listing(ctx context.Context, node *nodeapi.Node, area api.Area) (nodeapi.Listing, error) {
	listing, err := n.p.runner.Listing(ctx, node.UID, area)
	listing.BIOS = drift.WithPortableNames(listing.BIOS)
	return listing, err
}

// Fields opens a node's sealed fields. They are nil if it has no record.
func (n Nodes) Fields(node *nodeapi.Node) (json.RawMessage, error) {
	if node.Record == nil {
		return nil, nil
	}
	return record.Sealed[json.RawMessage](node.Sealed).Open(n.p.db.Site.Key, node.UID)
}
