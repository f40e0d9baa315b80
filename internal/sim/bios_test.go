package sim_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestBIOSChangedByATenantReachesTheAgent(t *testing.T) {
	rack := startRack(t, sim.Config{Profile: "hpe"})
	h := rack.Hosts[0]
	d := startDaemon(t, h)
	change := func(body string, status int) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, rack.URL+"/hosts/host-1/bios", strings.NewReader(body))
		expect.NoError(t, err)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		expect.NoError(t, err)
		expect.NoError(t, resp.Body.Close())
		expect.Equal(t, body, resp.StatusCode, status)
	}
	seenByAgent := func() *api.Inventory {
		expect.NoError(t, h.SetPower(api.PowerOff))
		d.boot(drivers.DeviceCD, "/boot.iso")
		return d.succeeds(d.start(inspect)()).Inventory
	}

	for _, bad := range []string{`{"Sriov": "On"}`, `{"Nothing": "a"}`, `{"SecureBootStatus": "Enabled"}`, `{"NetworkBootRetryCount": "21"}`} {
		change(`{"secureBoot": true, "attributes": `+bad+`}`, http.StatusUnprocessableEntity)
	}
	expect.Equal(t, "Secure Boot at first", *seenByAgent().SecureBoot, false)
	change(`{"secureBoot": true, "attributes": {"Sriov": "Enabled"}}`, http.StatusOK)
	expect.Equal(t, "SR-IOV", h.BIOSSetting("Sriov"), "Enabled")
	expect.Equal(t, "Secure Boot", *seenByAgent().SecureBoot, true)

	change(`{"staged": true, "attributes": {"BootMode": "LegacyBios"}}`, http.StatusOK)
	expect.Equal(t, "the boot mode before a start", h.BIOSSetting("BootMode"), "Uefi")
	expect.Equal(t, "the boot mode", seenByAgent().BootMode, api.BootLegacy)
	expect.Equal(t, "Secure Boot in legacy mode", h.SecureBoot(), false)
}
