//go:build e2e

package e2e

import (
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
)

// provisionARM takes a machine from enrolment to its OS. Nobody tells hostd its architecture, and the default ramdisk is for amd64.
func (g *guest) provisionARM(flags ...string) {
	g.t.Helper()
	checkInventory(g.t, g.enrol(flags...), g.Hardware())
	g.provision(g.publish("HOSTD_TEST_OS_ARM64"), "--handover", "kexec")
	g.wantFallback("does not offer kexec_file_load") // Debian builds its kernel for arm64 without it
	g.awaitConsole(`BdsDxe: starting Boot\w{4} "hostd" from HD\(2,GPT,.*BOOTAA64\.EFI(?s:.*)` + upOnUEFI)
	g.wantAgentBoots(1)
}

func TestQEMUSlowARM64VirtualMedia(t *testing.T) {
	t.Parallel()
	startGuest(t, sim.Config{EditHardware: asARM, Disks: []int64{5 << 30}}).provisionARM()
}

func TestQEMUSlowARM64NetworkBoot(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	// IPMI tells no architecture, so only the DHCP request does.
	g := w.startGuest(sim.Config{EditHardware: asARM, BMC: sim.IPMI}, w.fullDHCP()...)
	g.provisionARM("--mac", g.MAC)
}
