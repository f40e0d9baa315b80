//go:build peers

package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// termsEnded counts the terms that are over, logouts included.
func (p *peer) termsEnded() int { return strings.Count(p.log(), "the term has ended") }

// each starts an operation on every host, and waits for them all.
func (g *group) each(hosts []*sim.Host, start func(*sim.Host) (api.Operation, error)) {
	g.t.Helper()
	var ids []string
	for _, h := range hosts {
		ids = append(ids, must(start(h))(g.t).ID)
	}
	for _, id := range ids {
		g.await(id)
	}
}

func (g *group) enrolAll(hosts []*sim.Host) {
	g.each(hosts, func(h *sim.Host) (api.Operation, error) {
		host, err := g.hosts().Create(g.t.Context(), enrolment(h), anyway)
		return api.Operation{ID: host.Status.Operation}, err
	})
}

// offer enrols and erases hosts, after which a claim can have them.
func (g *group) offer(hosts []*sim.Host) {
	g.enrolAll(hosts)
	g.each(hosts, func(h *sim.Host) (api.Operation, error) {
		return g.hosts().Clean(g.t.Context(), h.Name, api.Clean{}, anyway)
	})
}

// holdWork returns once every host is stuck in mid-provision or mid-delete, some in the agent and some at the BMC.
func (g *group) holdWork(claimed, provisioned, deleted []*sim.Host) (work []heldWork) {
	t, ctx := g.t, g.t.Context()
	g.furnish()
	g.offer(claimed)
	g.enrolAll(slices.Concat(provisioned, deleted))
	all := slices.Concat(claimed, provisioned, deleted)
	for i, h := range all {
		if i%2 == 0 {
			g.fault(h, sim.Faults{Machine: sim.MachineFaults{HangWrite: true, HangWipe: true}})
		} else {
			g.fault(h, hangBMC("eject"))
		}
	}
	for i := range claimed {
		name := fmt.Sprint("claim-", i)
		id := g.claim(claimFor(name))
		eventually(t, name+" is bound", func() bool { return g.claimStatus(name).Host != "" })
		work = append(work, heldWork{g.rack.Host(g.claimStatus(name).Host), id})
	}
	for _, h := range provisioned {
		work = append(work, heldWork{h, must(g.hosts().Provision(ctx, h.Name, api.Provision{Image: imageName, RootDisk: firstDisk}, anyway))(t).ID})
	}
	for _, h := range deleted {
		work = append(work, heldWork{h, must(g.hosts().Delete(ctx, h.Name, api.DeleteOptions{Wipe: true}, anyway))(t).ID})
	}
	for _, h := range all {
		eventually(t, h.Name+" is held", func() bool { return h.Counters().HungCalls+h.Counters().HungWrites > 0 })
	}
	return work
}
