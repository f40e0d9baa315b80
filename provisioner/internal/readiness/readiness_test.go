package readiness

import (
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

func TestCheck(t *testing.T) {
	plain, backend, fake := &record.Host{}, &record.Host{}, &record.Host{}
	backend.Link.Capabilities.Deploy = true
	fake.Link = record.Link{Driver: "fake", Capabilities: backend.Link.Capabilities}
	static := &record.Host{Spec: api.HostSpec{Network: &api.Network{Interfaces: []api.Interface{{LinkSettings: api.LinkSettings{Addresses: []string{"192.0.2.5/24"}}}}}}}
	phone, port, kexec := api.Startup{Ready: api.ReadyPhoneHome}, api.Startup{Ready: "tcp:22"}, api.Startup{Handover: api.HandoverKexec}
	for i, c := range []struct {
		site    Site
		startup api.Startup
		hosts   []*record.Host
		refusal string
	}{
		{Site{}, phone, []*record.Host{plain}, "--ready-listen"},
		{Site{}, phone, nil, "--ready-listen"},
		{Site{}, phone, []*record.Host{fake}, ""},
		{Site{PhoneHomeURL: "u"}, phone, []*record.Host{backend}, ""},
		{Site{}, port, []*record.Host{plain}, "no address"},
		{Site{}, port, []*record.Host{plain, static}, ""},
		{Site{}, port, nil, ""},
		{Site{Leases: true}, port, []*record.Host{plain}, ""},
		{Site{}, kexec, []*record.Host{backend}, "backend"},
		{Site{}, kexec, []*record.Host{backend, plain}, ""},
	} {
		err := c.site.Check(&record.Deployment{Startup: c.startup}, slices.Values(c.hosts))
		if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("case %d: got %v, want %q", i, err, c.refusal)
		}
	}
}

func TestOnlyTheOSOnTheDiskMayPhoneHome(t *testing.T) {
	deployment := func(id string) *record.Deployment {
		return &record.Deployment{InstanceID: id, Startup: api.Startup{Ready: api.ReadyPhoneHome}}
	}
	old, next := deployment("old"), deployment("new")
	for name, c := range map[string]struct {
		running *record.Deployment
		task    statemachine.Task
		want    string
	}{
		"a rebuild that can be aborted":       {old, statemachine.Task{From: api.StateProvisioned, Step: statemachine.StepFetchImage}, "old"},
		"the write":                           {old, statemachine.Task{From: api.StateProvisioned, Touched: true, Step: statemachine.StepWriteImage}, ""},
		"a rebuild after a write that failed": {old, statemachine.Task{Step: statemachine.StepFetchImage}, ""},
		"the boot":                            {next, statemachine.Task{From: api.StateProvisioned, Touched: true, Step: statemachine.StepBootOS}, "new"},
		"a backend's deploy":                  {old, statemachine.Task{From: api.StateProvisioned, Touched: true, Step: statemachine.StepDeploy}, "new"},
	} {
		h := &record.Host{Running: c.running, Pending: next, Life: statemachine.Host{State: api.StateProvisioning, Task: c.task}}
		for _, id := range []string{"old", "new"} {
			if got := MayPhoneHome(h, id); got != (id == c.want) {
				t.Errorf("during %s, the %s OS gets %t", name, id, got)
			}
		}
	}
}
