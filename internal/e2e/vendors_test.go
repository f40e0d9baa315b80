package e2e

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestLifecycleOnEveryVendor(t *testing.T) {
	t.Parallel()
	for _, profile := range sim.Profiles() {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{Profile: profile, Hosts: 3})
			hosts := s.rack.Hosts
			hosts[1].BMC, hosts[2].BMC = hosts[1].NetworkBMC, hosts[2].HTTPBMC
			if profile != "dell" {
				hosts = hosts[:1]
			}
			for _, h := range hosts {
				s.ctl(s.add(h, "--mac", h.MAC)...)
				s.ctl(s.provision(h, "--wait")...)
				if !s.holdsImage(h.Disks[0]) || h.Counters().DiskBoots != 1 || h.Media() != "" {
					t.Errorf("%s after provisioning: %+v", h.BMC, h.Status())
				}
				s.ctl("host", "deprovision", h.Name, "--wait")
				s.ctl("host", "delete", h.Name, "--wait")
				eventually(t, "the session is closed", func() bool { return h.Counters().OpenSessions == 0 })
				if !s.wiped(h.Disks[0]) || h.Power() != api.PowerOff || h.Media() != "" {
					t.Errorf("%s after deletion: %+v", h.BMC, h.Status())
				}
			}
		})
	}
}
