//go:build e2e

package e2e

import (
	"testing"

	"github.com/hostd-project/hostd/api"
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

func TestQEMUSlowIPv6PXEIsMatchedByUUID(t *testing.T) {
	t.Parallel()
	w := newIPv6Wire(t)
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, w.fullDHCP("--dhcp-ra")...)

	checkInventory(t, g.enrol(), g.Hardware())
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
	g.checkSentToDisk(api.BootUEFI, `Start PXE over IPv6.*`+ipxeGetsScript, upOnUEFI)
}

func TestQEMUSlowIPv6SecureBoot(t *testing.T) {
	t.Parallel()
	w := newIPv6Wire(t)
	g := w.startGuest(sim.Config{BMC: sim.IPMI, SecureBoot: true}, w.fullDHCP("--dhcp-ra")...)

	checkInventory(t, g.enrol("--mac", g.MAC, "--secure-boot"), g.Hardware())
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
	g.awaitConsole(`(?s)Start PXE over IPv6.*Fetching Netboot Image.*` + agentStarts)
}

func TestQEMUSlowIPv6HTTPBoot(t *testing.T) {
	t.Parallel()
	w := newIPv6Wire(t)
	g := w.startGuest(sim.Config{BMC: sim.IPMI, HTTPBoot: true}, w.fullDHCP("--dhcp-ra")...)

	checkInventory(t, g.enrol("--mac", g.MAC), g.Hardware())
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
	g.awaitConsole(`(?s)Start HTTP Boot over IPv6.*` + ipxeGetsScript + `.*` + agentStarts)
}

// The settings are those of docs/network.md.
func TestQEMUSlowIPv6BesideDnsmasq(t *testing.T) {
	t.Parallel()
	w := newIPv6Wire(t)
	hostd := "[" + w.address(1) + "]"
	w.startDnsmasq("--enable-ra", "--dhcp-userclass=set:ipxe,iPXE",
		"--dhcp-option=tag:!ipxe,option6:bootfile-url,tftp://"+hostd+"/02-00-00-00-00-00/amd64/ipxe.efi",
		"--dhcp-option=tag:ipxe,option6:bootfile-url,http://"+hostd+":8080/ipxe/${mac}")
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, "--dhcp", "tftp", "--dhcp-interface", w.bridge)

	checkInventory(t, g.enrol("--mac", g.MAC), g.Hardware())
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
}
