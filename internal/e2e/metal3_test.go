package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/metal3test"
)

func TestMetal3TakesAHostThroughItsLife(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		rack    sim.Config
		prepare func(*cluster)
	}{
		"virtual media, with Secure Boot": {prepare: func(c *cluster) {
			check(c.t, c.machine.ChangeBIOS(sim.BIOSChange{SecureBoot: new(true)}))
			c.bmh.SecureBoot = true
		}},
		"iDRAC, with TLS and a token": {sim.Config{Profile: "dell"}, func(c *cluster) {
			c.bmh.BMC = strings.Replace(c.machine.BMC, "redfish", "idrac", 1)
			c.serveFromAfar()
		}},
		"network boot": {sim.Config{PlainHTTP: true}, func(c *cluster) { c.bmh.BMC = c.machine.NetworkBMC }},
		"IPMI":         {sim.Config{BMC: sim.IPMI}, func(c *cluster) { c.bmh.BMC = c.machine.IPMI }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, way.rack)
			way.prepare(c)
			h, bmh := c.machine, c.bmh
			bmh.BootMAC, bmh.UserData = strings.ToUpper(h.MAC), "#cloud-config\nruncmd: [kubeadm join]\n"
			bmh.NetworkData = map[string]any{
				"links":    []any{map[string]any{"id": "eth0", "type": "phy", "ethernet_mac_address": h.MAC, "mtu": 9000}},
				"networks": []any{map[string]any{"id": "pods", "link": "eth0", "type": "ipv4_dhcp"}},
			}
			bmh.RamdiskNetwork = bmh.NetworkData
			c.Settle(bmh, metal3test.Available)
			if n := h.Counters(); n.DiskWrites != 0 || n.AgentBoots != 1 || h.Power() != api.PowerOff {
				t.Fatalf("after an inspection the power is %s, and the counters are %+v", h.Power(), n)
			}

			c.deploy()
			c.wantWipes(1)
			expect.Equal(t, "the host's secureBoot", c.host(c.hostName()).Spec.SecureBoot, bmh.SecureBoot)
			disk := readDisk(t, h.Disks[0], smallDisk)
			for _, part := range []string{bmh.UserData, `"metal3-name":"host-1"`, bmh.UID, `"mtu":9000`} {
				if !bytes.Contains(disk, []byte(part)) {
					t.Errorf("the config drive lacks %q", part)
				}
			}

			for _, online := range []bool{false, true} {
				bmh.Online = online
				c.Settle(bmh, metal3test.Provisioned)
				expect.Equal(t, "the machine is on", h.Power() == api.PowerOn, online)
			}
			starts := h.Counters().POSTs
			bmh.Reboot = true
			c.Settle(bmh, metal3test.Provisioned)
			expect.Equal(t, "starts after a reboot", h.Counters().POSTs, starts+1)

			bmh.Image, bmh.Online = metal3test.Image{}, false
			c.Settle(bmh, metal3test.Available)
			if n := c.Node(bmh); !c.wiped(h.Disks[0]) || n.InstanceUUID != "" || len(n.InstanceInfo) > 0 {
				t.Errorf("the disk must be wiped and the instance forgotten; the node is %+v", n)
			}

			c.remove()
			c.wantWipes(2)
			c.wantFailures(bmh, 0)
			if !c.wiped(h.Disks[0]) || h.Power() != api.PowerOff || h.Media() != "" || strings.Contains(c.log(), bmh.Password) {
				t.Errorf("after the delete the power is %s and the media %q, or the disk has data, or the log the password", h.Power(), h.Media())
			}
		})
	}
}

func TestMetal3WipesNothingWithCleaningDisabled(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.bmh.BMC, c.bmh.CleaningDisabled = c.machine.HTTPBMC, true // no other replay boots by HTTP
	c.deploy()
	c.bmh.Image = metal3test.Image{}
	c.Settle(c.bmh, metal3test.Available)

	// A change just before the delete counts.
	c.bmh.CleaningDisabled = false
	c.deploy()
	c.bmh.CleaningDisabled = true
	c.remove()
	c.wantWipes(0)
	c.wantFailures(c.bmh, 0)
	if !c.holdsImage(c.machine.Disks[0]) || c.machine.Power() != api.PowerOff {
		t.Errorf("the disk must keep the image, and the machine be off; it is %s", c.machine.Power())
	}
}

func TestMetal3DeploysFromASignedURL(t *testing.T) {
	t.Parallel()
	const query = "X-Amz-Credential=a%2Fb&X-Amz-Signature=5ec2e7"
	c := startCluster(t, sim.Config{})
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.RawQuery != query:
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/SHA256SUMS":
			fmt.Fprintf(w, "%s  os.raw\n", strings.TrimPrefix(c.checksum, "sha256:"))
		default:
			_, _ = w.Write(c.image)
		}
	}))
	defer store.Close()
	c.bmh.Online, c.bmh.Image = true, metal3test.Image{URL: store.URL + "/os.raw?" + query + "0", Checksum: store.URL + "/SHA256SUMS?" + query}
	c.untilFailure(c.bmh, 1)
	c.bmh.Image.URL = strings.TrimSuffix(c.bmh.Image.URL, "0")
	c.Settle(c.bmh, metal3test.Provisioned)
	c.wantFailures(c.bmh, 1, "403")
	if shown := c.ctl("host", "get", c.hostName(), "-o", "json") + c.log() + c.bmh.Failures[0]; strings.Contains(shown, "5ec2e7") || !c.holdsImage(c.machine.Disks[0]) {
		t.Errorf("the disk must hold the image, and the signature be nowhere in:\n%s", shown)
	}
}

func TestMetal3TriesABadChecksumAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.wantImage()
	c.bmh.Image.Checksum = strings.Repeat("5", 64)
	c.untilFailure(c.bmh, 2)
	c.wantFailures(c.bmh, 2, "checksum")
	n := c.machine.Counters()
	// The one wipe is before the first try. An image this small is checked before it is written, so no try leaves anything to wipe.
	c.wantWipes(1)
	if n.BytesWritten != 0 || !c.wiped(c.machine.Disks[0]) {
		t.Errorf("nothing of the image may be written: %+v", n)
	}
	c.remove()
}

func TestMetal3IsToldBeforehandOfADeployThatCannotWork(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.wantImage()
	sound := c.bmh.Spec
	for i, spoil := range []struct {
		edit func(*metal3test.Host)
		says string
	}{
		{func(h *metal3test.Host) { h.CustomDeploy = "install_coreos" }, "custom-agent"},
		{func(h *metal3test.Host) { h.RootDevice = map[string]string{"serial": "s== NONE"} }, "NONE"},
		{func(h *metal3test.Host) { h.SecureBoot = true }, "Secure Boot"},
	} {
		c.bmh.Spec = sound
		spoil.edit(c.bmh)
		c.untilFailure(c.bmh, i+1)
		expect.Text(t, c.bmh.Failures[i], spoil.says)
	}
	c.Settle(c.bmh, metal3test.Available)
	c.wantFailures(c.bmh, 5)
	c.wantWipes(1)
	expect.Equal(t, "bytes written", c.machine.Counters().BytesWritten, 0)
	c.remove() // of a node that has kept its instance
}

func TestMetal3BootsALiveISO(t *testing.T) {
	t.Parallel()
	c, iso := startCluster(t, sim.Config{}), serveLiveISO(t)
	c.bmh.Online, c.bmh.CleaningDisabled, c.bmh.Image = true, true, metal3test.Image{URL: iso.url, Format: metal3test.LiveISO}
	c.Settle(c.bmh, metal3test.Provisioned)
	iso.checkServed(t, c.machine.Media())
	c.bmh.Reboot = true
	c.Settle(c.bmh, metal3test.Provisioned)
	iso.checkServed(t, c.machine.Media())
	if n := c.machine.Counters(); n.DiskWrites != 0 || n.DiskBoots != 0 {
		t.Errorf("the disk was used: %+v", n)
	}

	c.bmh.Image = metal3test.Image{}
	c.Until(c.bmh, "the ISO is given up", func() bool { return c.bmh.State == metal3test.Available })
	c.deploy()
	c.wantFailures(c.bmh, 0)
	expect.Equal(t, "media", c.machine.Media(), "")
}

func TestMetal3TakesALiveISOFromADetachedHost(t *testing.T) {
	t.Parallel()
	c, iso := startCluster(t, sim.Config{}), serveLiveISO(t)
	c.bmh.Online, c.bmh.CleaningDisabled, c.bmh.FastInspection, c.bmh.Image = true, true, true, metal3test.Image{URL: iso.url, Format: metal3test.LiveISO}
	c.Settle(c.bmh, metal3test.Provisioned)
	untouched, url := c.watch(), c.machine.Media()
	for _, c.bmh.Detached = range []bool{true, false} {
		c.Settle(c.bmh, metal3test.Provisioned)
	}
	untouched("in a detach")
	if status, _ := fetch(t, url); status != http.StatusNotFound {
		t.Errorf("the ISO of a deleted node is served with the status %d", status)
	}
}

func TestMetal3ReadsTheInventory(t *testing.T) {
	t.Parallel()
	for name, fast := range map[string]bool{"by the agent": false, "by the BMC": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, sim.Config{SecondNIC: true, Disks: []int64{smallDisk, 2 * smallDisk}, EditHardware: func(hw *api.Inventory) {
				hw.Disks[0].Rotational, hw.Disks[1].WWN = true, "0x6b083fe0d1a2b3002a5c7d1e0f4b6c88"
				hw.Neighbours = []api.Neighbour{{MAC: hw.NICs[1].MAC, Chassis: "00:1c:73:aa:bb:cc", Port: "Ethernet7", SystemName: "leaf1", VLAN: 42}}
			}})
			hw := c.machine.Hardware()
			c.bmh.FastInspection = fast
			c.Settle(c.bmh, metal3test.Available)
			expect.Equal(t, "the machine was booted", c.machine.Counters().Boots > 0, !fast)
			got := c.bmh.Hardware.Inventory
			plugins, inspectors, err := c.bmh.Hardware.PluginData.GuessFormat()
			if check(t, err); inspectors != nil || len(got.Disks) != 2 || len(got.Interfaces) != 2 {
				t.Fatalf("the inventory is %+v", got)
			}
			same := func(what string, got, want any) {
				t.Helper()
				expect.Equal(t, what, fmt.Sprint(got), fmt.Sprint(want))
			}
			system := got.SystemVendor
			same("the system", []string{system.Manufacturer, system.ProductName, system.SerialNumber}, []string{hw.System.Manufacturer, hw.System.Model, hw.System.Serial})
			same("the BIOS", system.Firmware.Version, c.machine.FirmwareVersion(sim.PartBIOS))
			same("the memory", got.Memory.PhysicalMb, hw.MemoryBytes/mib)
			same("the CPU", []any{got.CPU.Architecture, got.CPU.ModelName, got.CPU.Count}, []any{"x86_64", hw.CPU.Model, hw.CPU.Threads})
			for i, want := range hw.Disks {
				d := got.Disks[i]
				same("a disk", []any{d.Size, d.Rotational, d.Vendor, d.Model, d.Serial}, []any{want.SizeBytes, want.Rotational, want.Vendor, want.Model, want.Serial})
				if !fast { // a BMC does not know what Linux calls a disk
					same("a disk's names", []string{d.Name, d.ByPath, d.Hctl, d.Wwn, d.WwnWithExtension}, []string{want.Name, "/dev/disk/by-path/" + want.BusPath, want.HCTL, want.WWN, want.WWN})
				}
			}
			for i, want := range hw.NICs {
				nic := got.Interfaces[i]
				same("a NIC", []any{nic.MACAddress, nic.SpeedMbps, plugins.AllInterfaces[nic.Name].PXEEnabled}, []any{want.MAC, want.SpeedMbps, i == 0})
			}
			lldp := plugins.ParsedLLDP[got.Interfaces[1].Name]
			same("the switch", []any{lldp["switch_chassis_id"], lldp["switch_port_id"], lldp["switch_system_name"]}, []string{"00:1c:73:aa:bb:cc", "Ethernet7", "leaf1"})
			if fast {
				c.bmh.FastInspection, c.bmh.InspectAgain = false, true
				c.Settle(c.bmh, metal3test.Available)
				same("the disk, after the agent has looked too", c.bmh.Hardware.Inventory.Disks[0].Name, "/dev/sda")
				return
			}
			same("the VLAN", lldp["switch_port_untagged_vlan_id"], 42)

			// Users copy their root device hints from the inventory.
			second := got.Disks[1]
			c.bmh.RootDevice = map[string]string{
				"by_path": "s== " + second.ByPath, "hctl": "s== " + second.Hctl, "serial": "s== " + second.Serial,
				"wwn_with_extension": "s== " + second.WwnWithExtension, "model": "<in> " + second.Model, "vendor": "<in> " + second.Vendor, "rotational": "false",
			}
			c.wantImage()
			c.Settle(c.bmh, metal3test.Provisioned)
			if !c.holdsImage(c.machine.Disks[1]) || c.holdsImage(c.machine.Disks[0]) {
				t.Error("the image is not on the second disk alone")
			}
		})
	}
}

func TestMetal3GoesOnAcrossRestartsOfTheDaemon(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	var seen []string
	restartOnceInEachState := func() {
		if n := c.Node(c.bmh); n != nil && !slices.Contains(seen, n.ProvisionState+" "+n.TargetProvisionState) {
			seen = append(seen, n.ProvisionState+" "+n.TargetProvisionState)
			c.kill()
			c.start()
		}
	}
	reach := func(state metal3test.State) {
		c.Until(c.bmh, "the host is "+string(state), func() bool {
			restartOnceInEachState()
			return c.bmh.State == state
		})
		c.Settle(c.bmh, state)
	}
	c.wantImage()
	reach(metal3test.Provisioned)
	expect.Equal(t, "the disk holds the image", c.holdsImage(c.machine.Disks[0]), true)
	c.bmh.Deleted, seen = true, nil
	reach(metal3test.Gone)
	c.wantFailures(c.bmh, 0)
	expect.Equal(t, "the disk is wiped", c.wiped(c.machine.Disks[0]), true)
	expect.Equal(t, "the power", c.machine.Power(), api.PowerOff)
}
