package provisioner

import (
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/agentapi"
)

func TestADiscoveryTokenOnlyReports(t *testing.T) {
	const mac = "02:00:00:00:00:01"
	registry, _ := drivers.NewRegistry()
	p, err := Open(Config{DataDir: t.TempDir(), Drivers: registry, Discovery: Discovery{Enabled: true}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	call := func(age time.Duration) *Agent {
		agent, err := p.Boots().Agent(t.Context(), p.Boots().bootConfig(visit{mac, now().Add(-age)}.name()).Token, "key")
		if err != nil {
			t.Fatal(err)
		}
		return agent
	}
	revision := p.live.Load().revision
	if _, err := p.Boots().Agent(t.Context(), api.Secret(visit{mac, now()}.name()+"/00"), "key"); !api.HasCode(err, api.CodeUnauthenticated) {
		t.Errorf("a made-up token: %v", err)
	}
	if _, err := call(0).Image(t.Context(), ""); !api.HasCode(err, api.CodeForbidden) {
		t.Errorf("asking for an image: %v", err)
	}
	if orders, err := call(0).Next(t.Context(), agentapi.Poll{Version: 1, Job: "write-image-1"}); err != nil || orders.Job.Kind != agentapi.JobInspect {
		t.Errorf("naming another job: %+v, %v", orders, err)
	}
	nics := []api.NIC{{MAC: mac}}
	for name, test := range map[string]struct {
		age       time.Duration
		inventory *api.Inventory
	}{
		"late":        {visitLifetime + time.Minute, &api.Inventory{NICs: nics}},
		"empty":       {},
		"another NIC": {0, &api.Inventory{NICs: []api.NIC{{MAC: "02:00:00:00:00:02"}}}},
		"too large":   {0, &api.Inventory{NICs: nics, Disks: make([]api.Disk, 10_000)}},
	} {
		poll := agentapi.Poll{Version: 1, Job: jobDiscover, Result: &agentapi.Result{Inventory: test.inventory}}
		if _, err := call(test.age).Next(t.Context(), poll); !api.HasCode(err, api.CodeGone) || p.live.Load().revision != revision {
			t.Errorf("a report that is %s: %v, or something was stored", name, err)
		}
	}
}
