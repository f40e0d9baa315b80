package conform

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func TestAFileIsSkippedOnlyWhereItIsKnownToBringTheRunningVersion(t *testing.T) {
	host := func(namespace, model string) *record.Host {
		h := &record.Host{Identity: api.System{Model: model}}
		h.Ref = api.Scope{Tenant: api.Default, Namespace: namespace}.Ref("a")
		return h
	}
	s, flashed := record.NewState(), host("red", "R650")
	flashed.Node = &record.Node{Conformed: &nodeapi.Conformed{Flashes: map[string]nodeapi.Flash{api.ComponentBIOS: {Digest: "known", Version: "2"}}}}
	s.Replace(record.Hosts.Key(flashed.Ref), flashed)
	for name, c := range map[string]struct {
		host            *record.Host
		digest, running string
		flashes         int
	}{
		"all the same":      {host("red", "R650"), "known", "2", 0},
		"another file":      {host("red", "R650"), "new", "2", 1},
		"another version":   {host("red", "R650"), "known", "1", 1},
		"another model":     {host("red", "R750"), "known", "2", 1},
		"another namespace": {host("blue", "R650"), "known", "2", 1},
	} {
		steps := &record.Conform{OneOff: true, Digests: map[string]string{api.ComponentBIOS: c.digest}}
		steps.Profile.Spec.Firmware = []api.FirmwareFile{{Component: api.ComponentBIOS, Version: record.UnknownVersion, URL: "http://files.invalid/bios"}}
		reading := &record.Reading{Firmware: []api.Component{{Name: api.ComponentBIOS, Version: c.running, Updateable: true}}}
		expect.Equal(t, "the updates for "+name, len(Compare(s, c.host, steps, reading, nil).Flashes), c.flashes)
	}
}
