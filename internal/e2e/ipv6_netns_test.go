//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
)

func TestNetnsLifecycleOverIPv6(t *testing.T) {
	if !insideNewNetns(t) {
		return
	}
	netnsShell(t, "ip link set lo up; ip address add fd77::1/64 dev lo nodad")
	// OpenBMC takes its ISO only over HTTPS.
	for _, rack := range []sim.Config{{Hosts: 4}, {Hosts: 1, Profile: "openbmc"}, {Hosts: 1, BMC: sim.IPMI}} {
		rack.Listen = "[::1]:0"
		s := newSite(t, rack)
		s.boot, s.agent = "[fd77::1]:8080", "[::]:8443"
		s.rack.SetBootURL("http://" + s.boot)
		s.start()
		hosts := s.rack.Hosts
		if len(hosts) == 4 {
			hosts[1].BMC, hosts[2].BMC, hosts[3].BMC = hosts[1].NetworkBMC, hosts[2].HTTPBMC, strings.TrimPrefix(hosts[3].URL, "https://")
		}
		for _, h := range hosts {
			s.ctl(s.add(h, "--mac", h.MAC)...)
			s.ctl(s.provision(h, "--wait")...)
			if !strings.Contains(h.BMC, "[::1]:") || !s.holdsImage(h.Disks[0]) {
				t.Errorf("%s after provisioning: %+v", h.BMC, h.Status())
			}
			s.ctl("host", "delete", h.Name, "--wait", "--yes")
			if !s.wiped(h.Disks[0]) {
				t.Errorf("%s after deletion: %+v", h.BMC, h.Status())
			}
		}
		s.stop()
		if !strings.Contains(s.log(), "advertised=[fd77::1]:8443") {
			t.Error("the agent listener does not advertise the machine's one address")
		}
	}
}
