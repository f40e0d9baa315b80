//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/qemu"
)

// ipxeGetsScript is how iPXE reports its script.
const ipxeGetsScript = `/ipxe/[^ ]*\.\.\. ok`

func TestQEMUNetworkBIOSIsMatchedByUUID(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, w.fullDHCP()...)

	got := g.enrol("--boot-mode", "legacy")
	if got.BootMode != api.BootLegacy || got.System != g.Hardware().System || len(got.NICs) != 1 || got.NICs[0].MAC != g.MAC {
		t.Errorf("the inventory is not that of this machine under a BIOS: %+v", got)
	}
	g.provisionTestOS(upOnBIOS)
	g.wantAgentBoots(1)
	g.checkSentToDisk(api.BootLegacy, ipxeGetsScript, upOnBIOS)
}

func TestQEMUNetworkUEFIIsDiscoveredAndProvisioned(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, w.fullDHCP("--discovery")...)

	g.Name = "host-" + strings.ReplaceAll(g.MAC, ":", "")
	g.timed("discovery", func() {
		g.bootFromNetwork(api.BootUEFI)
		g.await("a host is discovered", func() bool {
			_, err := g.daemon.client.Hosts(home).Get(t.Context(), g.Name)
			return err == nil
		})
	})
	if state := g.daemon.host(g.Name).Status.State; state != api.StateDiscovered {
		t.Fatalf("the host is %s, want discovered", state)
	}
	checkInventory(t, g.inventory(), g.Hardware())

	g.daemon.ctl(append([]string{"host", "set", g.Name}, g.bmcFlags()...)...)
	g.daemon.ctl("host", "wait", g.Name, "--for", "available", "--wait-timeout", guestPatience.String())
	g.provisionTestOS(upOnUEFI)
	g.checkSentToDisk(api.BootUEFI, ipxeGetsScript, upOnUEFI)
}

func TestQEMUNetworkProxyBesideDnsmasq(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	siteLog := w.startDnsmasq()
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, "--dhcp", "proxy", "--dhcp-interface", w.bridge)

	checkInventory(t, g.enrol("--mac", g.MAC), g.Hardware())
	// The image has no kernel for a kexec, and comes up all the same.
	g.provisionTestOS(upOnUEFI, "--handover", "kexec")
	g.wantFallback("no kernel was found")
	g.wantAgentBoots(1)
	// One lease each for the firmware, iPXE and the agent.
	if n := strings.Count(siteLog(), "DHCPACK"); n < 3 {
		t.Errorf("dnsmasq gave %d leases, want at least 3", n)
	}
	// A BIOS takes a proxy's offer in another way, and the image boots under both.
	g.checkSentToDisk(api.BootLegacy, ipxeGetsScript, upOnBIOS)
}

func TestQEMUSlowNetworkSecureBoot(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{BMC: sim.IPMI, SecureBoot: true}, w.fullDHCP()...)

	checkInventory(t, g.enrol("--mac", g.MAC, "--secure-boot"), g.Hardware())
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)

	// As in a Debian install, the only loader is in the distribution's folder.
	check(t, g.SetPower(api.PowerOff))
	esp := g.Disks[0] + "@@2M"
	diskTool(t, "mmove", "-i", esp, "::EFI/BOOT/BOOTX64.EFI", "::EFI/debian/shimx64.efi")
	diskTool(t, "mmove", "-i", esp, "::EFI/BOOT/grubx64.efi", "::EFI/debian/grubx64.efi")
	g.checkSentToDisk(api.BootUEFI, `Fetching Netboot Image`, upOnUEFI)
}

func TestQEMUNetworkStaticVLANOverBond(t *testing.T) {
	t.Parallel()
	w := newWire(t, 40)
	g := w.startGuest(sim.Config{SecondNIC: true})
	nics, settings := g.Hardware().NICs, filepath.Join(t.TempDir(), "network.yaml")
	check(t, os.WriteFile(settings, []byte(`interfaces:
  - bond: {mode: active-backup, members: ["`+nics[0].MAC+`", "`+nics[1].MAC+`"]}
    vlans: [{id: 40, addresses: [`+w.address(7)+`/24]}]
`), 0o600))

	// No DHCP is served, and only frames with the VLAN's tag reach hostd.
	got := g.enrol("--network", settings)
	for _, want := range nics {
		if !slices.ContainsFunc(got.NICs, func(nic api.NIC) bool { return nic.MAC == want.MAC }) || len(got.NICs) != 2 {
			t.Errorf("the NICs are %+v, want two with their own MACs, one of them %s", got.NICs, want.MAC)
		}
	}
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
}

func TestQEMUSlowNetworkHTTPBootWithNoBMC(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{}, w.fullDHCP()...)
	// The rack's machine stays off, and this twin of it has no BMC.
	m := must(qemu.New(qemu.Config{Dir: t.TempDir(), Hardware: g.Hardware(), Tap: w.tap, HTTPBoot: true}))(t)
	t.Cleanup(func() { check(t, m.PowerOff()) })
	g.Console = filepath.Join(filepath.Dir(g.Console), "twin.log")
	check(t, os.Link(m.ConsolePath(), g.Console)) // so that a failure's report outlasts the twin's folder

	g.daemon.ctl("host", "add", g.Name, "--bmc", "manual://nuc", "--mac", g.MAC)
	eventually(t, "hostd asks for a boot", func() bool {
		return strings.Contains(g.daemon.host(g.Name).Status.Waiting, "boot the machine from the network")
	})
	check(t, m.PowerOn(networkFirst))
	g.timed("inspection", func() {
		g.daemon.ctl("host", "wait", g.Name, "--for", "available", "--wait-timeout", guestPatience.String())
	})
	checkInventory(t, g.inventory(), g.Hardware())

	// Nobody touches the machine again: the agent restarts it, and hostd sends it on to its disk.
	g.provisionTestOS(upOnUEFI)
	g.wantAgentBoots(1)
	g.awaitConsole(`(?s)Start HTTP Boot over IPv4.*` + agentStarts + `.*Start HTTP Boot over IPv4.*` + ipxeGetsScript + `.*` + upOnUEFI)
}
