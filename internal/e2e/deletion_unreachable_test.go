package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestDeleteWithEveryBMCOfAPoolUnreachable(t *testing.T) {
	t.Parallel()
	const (
		machines = 4
		deadline = time.Second
	)
	evict := api.DeleteOptions{Deadline: deadline, Evict: true}
	for name, c := range map[string]struct {
		remove  func(estate) (api.Operation, error)
		hostsGo bool
	}{
		"the batch of claims": {remove: func(e estate) (api.Operation, error) {
			return e.claims().DeleteBatch(e.t.Context(), "web", api.DeleteOptions{Deadline: deadline}, anyway)
		}},
		"the pool": {remove: func(e estate) (api.Operation, error) {
			return e.client.Pools(lender).Delete(e.t.Context(), poolName, evict, anyway)
		}},
		"the claims' tenant":   {remove: func(e estate) (api.Operation, error) { return e.deleteScope(api.KindTenant, borrower, evict) }},
		"the hosts' namespace": {func(e estate) (api.Operation, error) { return e.deleteScope(api.KindNamespace, lender, evict) }, true},
		"the hosts' tenant":    {func(e estate) (api.Operation, error) { return e.deleteScope(api.KindTenant, lender, evict) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := startEstate(t, machines)
			for _, h := range e.rack.Hosts {
				e.stock(enrolment(h))
			}
			batch := api.NewClaimBatch{NewClaim: claimFor("web"), Count: machines}
			for _, claim := range must(e.claims().CreateBatch(t.Context(), batch, anyway))(t) {
				e.await(claim.Status.Operation)
			}
			// Half reset every connection, and half never answer.
			for i, h := range e.rack.Hosts {
				e.fault(h, []sim.Faults{{BMC: sim.BMCFaults{Dead: true}}, hangBMC("all")}[i%2])
			}

			op := e.finish(c.remove(e))
			late := op.EndedAt.Sub(op.StartedAt.Add(deadline))
			t.Logf("ended %v after its deadline", late)
			if late > 2*time.Second || late < -deadline/4 {
				t.Errorf("want it to try until its deadline and end within 2 s of it; it ended %v after", late)
			}
			e.wantNoKeys("claim/")
			for n := 1; n <= machines; n++ {
				if wipe := e.wantSkipped(borrower.Ref(fmt.Sprintf("web-%d", n)), "wipe")["wipe"]; wipe.Reason == "" {
					t.Errorf("the tombstone of claim %d does not say why: %+v", n, wipe)
				}
			}
			for _, h := range e.rack.Hosts {
				if !e.holdsImage(h.Disks[0]) || h.Power() != api.PowerOn {
					t.Errorf("%s was reached after all", h.Name)
				}
			}
			if c.hostsGo {
				e.wantHostsAbandoned(op)
			} else {
				e.wantHostsWipedLater(op)
			}
		})
	}
}

func (e estate) wantHostsAbandoned(op api.Operation) {
	if len(op.Skipped) != 2*len(e.rack.Hosts) {
		e.t.Errorf("want the delete to report each host's wipe and power-off, got %+v", op.Skipped)
	}
	for _, h := range e.rack.Hosts {
		for _, step := range e.wantSkipped(lender.Ref(h.Name), "wipe", "power-off") {
			if step.Reason == "" {
				e.t.Errorf("the tombstone of %s does not say why: %+v", h.Name, step)
			}
		}
		e.fault(h, sim.Faults{})
	}
	for _, stone := range everything(e.t, e.client.Tombstones(lender)) {
		if s := stone.Status; s.Disks != api.DisksDirty || s.Power == api.PowerOff || s.BMC == "" {
			e.t.Errorf("want the tombstone of %s to show a dirty machine, and where it is; got %+v", stone.Name, s)
		}
	}
	e.wantScopeGone(op.TargetKind)
}

// wantHostsWipedLater checks that hosts which outlive their claims are kept back until their BMCs return.
func (e estate) wantHostsWipedLater(op api.Operation) {
	if len(op.Skipped) != len(e.rack.Hosts) {
		e.t.Errorf("want the delete to report each claim's wipe, got %+v", op.Skipped)
	}
	for _, h := range e.rack.Hosts {
		if s := e.hostStatus(h.Name); s.State != api.StateDeprovisioning || s.Disks != api.DisksDirty || s.Claim != nil {
			e.t.Errorf("want %s dirty, unclaimed and still deprovisioning, got %+v", h.Name, s)
		}
		e.fault(h, sim.Faults{})
	}
	for _, h := range e.rack.Hosts {
		eventually(e.t, h.Name+" is available", func() bool { return e.hostStatus(h.Name).State == api.StateAvailable })
		if !blank(e.t, h) {
			e.t.Errorf("%s is available and not erased", h.Name)
		}
	}
}
