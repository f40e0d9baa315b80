//go:build peers

package sim_test

import (
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// sushy knows only IndicatorLED, and takes Lit for on.
func TestPeerSushyLightsTheLocator(t *testing.T) {
	for _, profile := range []sim.Profile{"", "hpe"} {
		h := startRack(t, sim.Config{Profile: profile, PlainHTTP: true}).Hosts[0]
		expect.NoError(t, h.AddEvent(bmc.Event{Message: "fan 2 has stopped"}))
		out := testtool.Run(t, "/usr/bin/python3", "testdata/log_with_sushy.py", h.URL, h.SystemPath(), sim.Username, h.Login().Password.Reveal())
		expect.Text(t, out, "light Lit", "entry Critical fan 2 has stopped")
		expect.Equal(t, "the light", h.Locator(), true)
	}
}
