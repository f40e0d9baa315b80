//go:build e2e

package e2e

import (
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
)

func TestQEMUSlowIPv6VirtualMedia(t *testing.T) {
	t.Parallel()
	w := newIPv6Wire(t)
	w.startDnsmasq("--enable-ra")
	g := w.startGuest(sim.Config{})

	checkInventory(t, g.enrol(), g.Hardware())
	g.awaitConsole(`got fd77:\S+ by DHCPv6`)
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
}
