//go:build peers

package sim_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// sushy can only ask for a download, and here it names no target, which the other vendors need.
func TestPeerSushyUpdatesFirmware(t *testing.T) {
	for profile, updates := range map[sim.Profile]bool{
		"": true, "dell": true, "hpe": true, "lenovo": true, "supermicro": false, "openbmc": false, "ami": false, "cisco": false,
	} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			h := startRack(t, sim.Config{Profile: profile, PlainHTTP: true}).Hosts[0]
			files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = w.Write(sim.FirmwareFile(sim.PartBMC, "9.9", 1024))
			}))
			defer files.Close()
			var image string
			if updates {
				image = files.URL + "/bmc.bin"
			}
			before := h.FirmwareVersion(sim.PartBMC)
			expect.NoError(t, h.SetFaults(sim.Faults{BMC: sim.BMCFaults{HoldJobs: true}}))
			out := testtool.Run(t, "/usr/bin/python3", "testdata/update_with_sushy.py", h.URL, sim.Username, h.Login().Password.Reveal(), image)
			expect.Text(t, out, "firmware 2.0 True", "firmware 20.1 True", "firmware "+before+" True")
			if updates {
				expect.Text(t, out, "monitor /redfish/v1/TaskService/", "\ntask ")
				expect.NoError(t, h.SetFaults(sim.Faults{}))
				expect.Eventually(t, "the new version runs", func() bool { return h.FirmwareVersion(sim.PartBMC) == "9.9" })
			}
		})
	}
}
