package provisioner

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
)

const testMAC = "02:00:00:00:00:01"

// bootAgent boots a machine from the network, and returns its agent's first call.
func (a *archive) bootAgent() *Agent {
	files, err := a.Boots().Plan(Machine{MAC: testMAC}).Files()
	a.check(err)
	var config agentapi.BootConfig
	a.check(json.Unmarshal(files.Config, &config))
	_, err = a.Boots().Agent(a.t.Context(), config.Token+"0", "key")
	expect.Code(a.t, err, api.CodeUnauthenticated)
	agent, err := a.Boots().Agent(a.t.Context(), config.Token, "key")
	a.check(err)
	return agent
}

func TestDiscoveryLeavesAHeldHostAlone(t *testing.T) {
	withArchive(t, kinds.Limits{}, func(a *archive) {
		t, ref := a.t, a.scope.Ref("spare")
		a.settled(a.Hosts().Create(t.Context(), Call{}, a.scope, api.NewHost{NewMeta: api.NewMeta{Name: ref.Name}, Spec: api.HostSpec{MAC: testMAC}}))
		booted := a.bootAgent()
		a.settled(a.Hosts().Patch(t.Context(), Call{}, ref, []byte(`{"spec":{"held":true}}`)))
		if plan := a.Boots().Plan(Machine{MAC: testMAC}); !plan.Known || plan.Agent || plan.Rescue {
			t.Errorf("it must be sent to its disk: %+v", plan)
		}
		revision := a.db.State().Revision
		report := agentapi.Poll{Version: 1, Job: "discover", Result: &agentapi.Result{Inventory: &api.Inventory{NICs: []api.NIC{{MAC: testMAC}}}}}
		if _, err := booted.Next(t.Context(), report); !api.HasCode(err, api.CodeGone) || a.db.State().Revision != revision {
			t.Errorf("a report from before the hold: %v, or something was stored", err)
		}
	})
}

func TestANodeIsKnownByEachOfItsPorts(t *testing.T) {
	withArchive(t, kinds.Limits{}, func(a *archive) {
		const port = "02:00:00:00:00:02"
		t, booted := a.t, a.bootAgent() // from a NIC that is no port
		node := &nodeapi.Record{Ports: []nodeapi.Port{{UUID: "second", MAC: port}}}
		_, err := a.Nodes(a.scope).Change(t.Context(), Call{}, nodeapi.Change{Record: node})
		a.check(err)
		if plan := a.Boots().Plan(Machine{MAC: port}); !plan.Known || plan.Agent {
			t.Errorf("it must be sent to its disk: %+v", plan)
		}
		revision := a.db.State().Revision
		report := agentapi.Poll{Version: 1, Job: "discover", Result: &agentapi.Result{Inventory: &api.Inventory{NICs: []api.NIC{{MAC: testMAC}, {MAC: port}}}}}
		if _, err := booted.Next(t.Context(), report); !api.HasCode(err, api.CodeGone) || a.db.State().Revision != revision {
			t.Errorf("a report with the port in it: %v, or something was stored", err)
		}
	})
}

func TestADiscoveryTokenOnlyReports(t *testing.T) {
	withArchive(t, kinds.Limits{}, func(a *archive) {
		t, revision := a.t, a.db.State().Revision
		_, err := a.bootAgent().Image(t.Context(), "")
		expect.Code(t, err, api.CodeForbidden)
		if orders, err := a.bootAgent().Next(t.Context(), agentapi.Poll{Version: 1, Job: "write-image-1"}); err != nil || orders.Job.Kind != agentapi.JobInspect {
			t.Errorf("naming another job: %+v, %v", orders, err)
		}
		nics := []api.NIC{{MAC: testMAC}}
		for name, test := range map[string]struct {
			after     time.Duration
			inventory *api.Inventory
		}{
			"late":        {21 * time.Minute, &api.Inventory{NICs: nics}},
			"empty":       {},
			"another NIC": {0, &api.Inventory{NICs: []api.NIC{{MAC: "02:00:00:00:00:02"}}}},
			"too large":   {0, &api.Inventory{NICs: nics, Disks: make([]api.Disk, 10_000)}},
		} {
			agent := a.bootAgent()
			a.pass(test.after)
			poll := agentapi.Poll{Version: 1, Job: "discover", Result: &agentapi.Result{Inventory: test.inventory}}
			if _, err := agent.Next(t.Context(), poll); !api.HasCode(err, api.CodeGone) || a.db.State().Revision != revision {
				t.Errorf("a report that is %s: %v, or something was stored", name, err)
			}
		}
	})
}
