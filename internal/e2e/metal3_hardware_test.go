package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/metal3test"
)

// wantHardware asks for a BIOS setting and a BIOS update, and returns a check that the machine has both and that the operator knows.
func (c *cluster) wantHardware() func() {
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(firmwareFor(sim.PartBIOS)) }))
	c.t.Cleanup(files.Close)
	name, value := changedSettings[""][0], changedSettings[""][1]
	c.Until(c.bmh, "the settings are listed", func() bool { return c.bmh.Settings[name] != "" })
	expect.Equal(c.t, "the setting that is listed", c.bmh.Settings[name], c.machine.BIOSSetting(name))
	expect.Equal(c.t, "the BMC's version", c.bmh.Versions["bmc"], c.machine.FirmwareVersion(sim.PartBMC))
	c.bmh.BIOS, c.bmh.Firmware = map[string]string{name: value}, map[string]string{"bios": files.URL + "/bios.bin"}
	return func() {
		c.t.Helper()
		want := [2]string{value, newVersion}
		expect.Equal(c.t, "the machine", [2]string{c.machine.BIOSSetting(name), c.machine.FirmwareVersion(sim.PartBIOS)}, want)
		expect.Equal(c.t, "what the operator has read", [2]string{c.bmh.Settings[name], c.bmh.Versions["bios"]}, want)
		expect.Equal(c.t, "flashes", c.machine.Counters().Flashes, 1)
		c.wantFailures(c.bmh, 0)
	}
}

func TestMetal3PreparesVolumesSettingsAndFirmware(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{RAID: raid.Usual})
	c.Settle(c.bmh, metal3test.Available)
	checkHardware := c.wantHardware()
	c.bmh.RAID = []nodes.LogicalDisk{{RAIDLevel: nodes.RAID1, VolumeName: "os", IsRootVolume: new(true), NumberOfPhysicalDisks: 2}}
	c.Settle(c.bmh, metal3test.Available)
	checkHardware()
	if volumes := must(c.machine.RAID())(t).Volumes; len(volumes) != 1 || volumes[0].Level != api.RAID1 {
		t.Fatalf("the volumes are %+v", volumes)
	}
	c.wantImage()
	c.Settle(c.bmh, metal3test.Provisioned)
	c.wantFailures(c.bmh, 0)
}

func TestMetal3GoesOnAfterAPreparationThatIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.bmh.RAID = []nodes.LogicalDisk{{RAIDLevel: nodes.RAID1}} // and the machine has no controller
	c.untilFailure(c.bmh, 2)
	expect.Equal(t, "disk writes", c.machine.Counters().DiskWrites, 0)
	c.bmh.RAID = nil
	c.deploy()
	c.wantFailures(c.bmh, 2, "controller")
}

func TestMetal3ServicesAHostInAReboot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.deploy()
	before, untouched, checkHardware := c.machine.Counters(), c.watch(), c.wantHardware()
	c.Settle(c.bmh, metal3test.Provisioned)
	untouched("before the reboot")
	c.bmh.Reboot = true
	c.Settle(c.bmh, metal3test.Provisioned)
	checkHardware()
	eventually(t, "the OS boots again", func() bool { return c.machine.Counters().DiskBoots > before.DiskBoots })
	expect.Equal(t, "disk writes", c.machine.Counters().DiskWrites, before.DiskWrites)
}

func TestMetal3WithdrawsAService(t *testing.T) {
	t.Parallel()
	for name, fails := range map[string]bool{"while it is under way": false, "after it has failed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, sim.Config{})
			c.deploy()
			c.wantHardware()
			c.bmh.Firmware, c.bmh.Reboot = nil, true
			if fails {
				var f sim.BMCFaults
				f.Lockdown = true
				c.fault(c.machine, sim.Faults{BMC: f})
				c.untilFailure(c.bmh, 2)
			} else {
				c.fault(c.machine, sim.Faults{BMC: sim.BMCFaults{HoldPOST: true}})
				c.untilNodeIs(nodes.ServiceWait, func() bool { return c.machine.Power() == api.PowerOn })
			}
			c.bmh.BIOS = nil
			c.Pass(c.bmh)
			c.fault(c.machine, sim.Faults{})
			c.untilNodeIs(nodes.Active, func() bool { return true })
			c.Settle(c.bmh, metal3test.Provisioned)
			if c.machine.Power() != api.PowerOn || !c.holdsImage(c.machine.Disks[0]) {
				t.Errorf("the machine must run its OS again; it is %s", c.machine.Power())
			}
		})
	}
}
