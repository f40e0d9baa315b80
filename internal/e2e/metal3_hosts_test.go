package e2e

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/metal3test"
)

func TestMetal3LeavesAnExternallyProvisionedHostRunning(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{PoweredOn: true})
	untouched := c.watch()
	c.bmh.Online, c.bmh.ExternallyProvisioned = true, true
	c.Settle(c.bmh, metal3test.ExternallyProvisioned)
	untouched("in an adoption")
	expect.Equal(t, "the node", c.Node(c.bmh).ProvisionState, string(nodes.Active))
	c.remove()
	c.wantFailures(c.bmh, 0)
	if n := c.machine.Counters(); n.DiskWrites != 0 || n.AgentBoots != 0 || c.machine.Power() != api.PowerOff {
		t.Errorf("a delete only powers it off; it is %s, with %+v", c.machine.Power(), n)
	}
}

func TestMetal3DetachesAndMovesARunningHostUntouched(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{SecondNIC: true})
	c.deploy()
	untouched, bmh := c.watch(), c.bmh
	attach := func(when string) {
		t.Helper()
		bmh.Detached, bmh.ForceDetach = false, false
		c.Settle(bmh, metal3test.Provisioned)
		expect.Equal(t, "the node "+when, c.Node(bmh).ProvisionState, string(nodes.Active))
		untouched(when)
	}
	for _, force := range []bool{false, true} {
		bmh.Detached, bmh.ForceDetach = true, force
		c.Settle(bmh, metal3test.Provisioned)
		c.awaitNoHost()
		untouched("in a detach")
		attach("after a detach")
	}

	node := bmh.NodeID
	bmh.Move(uuid.NewString())
	attach("in another cluster with the same daemon")
	expect.Equal(t, "the node", bmh.NodeID, node)

	c.replaceDaemon()
	bmh.Move(uuid.NewString())
	attach("in another cluster with a new daemon")

	// The adopted host is as good as any other.
	bmh.Image = metal3test.Image{}
	c.Until(bmh, "it is deprovisioned", func() bool { return bmh.State == metal3test.Available })
	expect.Equal(t, "the disk is wiped", c.wiped(c.machine.Disks[0]), true)
	c.deploy()

	untouched = c.watch()
	bmh.Detached = true
	c.Settle(bmh, metal3test.Provisioned)
	c.remove()
	untouched("in the delete of a detached host")
	c.wantFailures(bmh, 0)
}

// The new daemon has no inventory, since the operator has one and does not inspect again.
func TestMetal3MovesAnAvailableHost(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{SecondNIC: true})
	c.bmh.BMC = c.machine.NetworkBMC
	c.Settle(c.bmh, metal3test.Available)
	untouched := c.watch()
	c.replaceDaemon()
	c.Settle(c.bmh, metal3test.Available)
	untouched("in the move")
	c.deploy()
	c.wantWipes(1)
	c.wantFailures(c.bmh, 0)
}

func TestMetal3TakesOverAHostByItsBareName(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"available": false, "provisioned": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, want := startCluster(t, sim.Config{}), metal3test.Available
			h := c.machine
			c.ctl(c.add(h)...)
			if !running { // which makes the node available, and not manageable
				c.ctl("host", "clean", h.Name, "--wait")
			} else {
				c.ctl(c.provision(h, "--root-disk", "path=/dev/sda", "--wait")...)
				eventually(t, "the OS boots", func() bool { return h.Counters().DiskBoots == 1 })
				c.bmh.ExternallyProvisioned, want = true, metal3test.ExternallyProvisioned
			}
			untouched := c.watch()
			c.bmh.Online = h.Power() == api.PowerOn
			c.Settle(c.bmh, want)
			untouched("in the takeover")
			if host, n := c.host(h.Name), c.Node(c.bmh); n.UUID != host.UID || n.Name != "metal3~"+h.Name || !host.Spec.Held {
				t.Errorf("the host %+v has the node %+v", host, n)
			}
			if !running {
				c.deploy()
			}
			c.wantFailures(c.bmh, 0)
		})
	}
}

func TestMetal3CannotLeaveAFailedWipeByDisablingCleaning(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.deploy()
	c.fault(c.machine, sim.Faults{Machine: sim.MachineFaults{DiskErrors: true}})
	c.bmh.Image, c.bmh.Online = metal3test.Image{}, false
	c.untilFailure(c.bmh, 1)
	c.fault(c.machine, sim.Faults{})
	c.bmh.CleaningDisabled = true
	c.untilFailure(c.bmh, 2)
	expect.Text(t, c.bmh.Failures[1], "only a wipe")
	c.bmh.CleaningDisabled = false
	c.Settle(c.bmh, metal3test.Available)
	expect.Equal(t, "the disk is wiped", c.wiped(c.machine.Disks[0]), true)
}

func TestMetal3WithWrongAndChangedPasswords(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	right := c.bmh.Password
	c.bmh.Password = "wrong"
	c.untilFailure(c.bmh, 2)
	c.bmh.Password = right
	c.deploy()
	c.wantFailures(c.bmh, 2, "rejected")
	expect.Equal(t, "failed logins", c.machine.Counters().FailedLogins, 2)

	change := func(password api.Secret) {
		c.machine.SetPassword(password)
		c.machine.ExpireSessions()
	}
	untouched := c.watch()
	change("second")
	c.bmh.Password = "second"
	c.Settle(c.bmh, metal3test.Provisioned)
	untouched("in a change of password")

	// This time the Secret is late.
	change("third")
	c.bmh.Online = false
	c.untilFailure(c.bmh, 4)
	c.bmh.Password = "third"
	c.Settle(c.bmh, metal3test.Provisioned)
	expect.Text(t, c.bmh.Failures[2], "rejected")
	expect.Equal(t, "power", c.machine.Power(), api.PowerOff)
	expect.Equal(t, "failed logins", c.machine.Counters().FailedLogins, 3)
	expect.Equal(t, "the last error", c.Node(c.bmh).LastError, "")
}

func TestMetal3WithAWrongBootMAC(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{})
	c.bmh.BMC, c.bmh.BootMAC = c.machine.NetworkBMC, "02:00:00:00:00:99"
	c.untilFailure(c.bmh, 2)
	c.wantFailures(c.bmh, 2, c.bmh.BootMAC, c.machine.MAC)
	expect.Equal(t, "disk writes", c.machine.Counters().DiskWrites, 0)
	// Metal3 lets nobody edit the address, so the host is made again.
	c.remove()
	c.bmh = c.describe(c.machine)
	c.Settle(c.bmh, metal3test.Available)
}

func TestMetal3WithTwoHostsForOneMachine(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{SecondNIC: true})
	c.deploy()
	untouched := c.watch()
	for name, edit := range map[string]func(*metal3test.Host){
		"same-mac":   func(*metal3test.Host) {},
		"no-mac":     func(h *metal3test.Host) { h.BootMAC = "" },
		"other-name": func(h *metal3test.Host) { h.BootMAC, h.BMC = "", strings.Replace(h.BMC, "127.0.0.1", "localhost", 1) },
	} {
		twin := c.describe(c.machine)
		twin.Name, twin.Online, twin.Image = name, true, c.bmh.Image
		edit(twin)
		c.untilFailure(twin, 2)
		c.wantFailures(twin, 2, c.bmh.Name)
		twin.Deleted = true
		c.Settle(twin, metal3test.Gone)
		untouched("with the twin " + name)
	}
	c.Settle(c.bmh, metal3test.Provisioned)
	c.wantFailures(c.bmh, 0)
}

func TestMetal3WithAMACThatAllBoardsShare(t *testing.T) {
	t.Parallel()
	c := startCluster(t, sim.Config{Hosts: 3, EditHardware: func(hw *api.Inventory) {
		hw.NICs = append(hw.NICs, api.NIC{Name: "usb0", MAC: "be:3a:f2:b6:05:9f"})
	}})
	first, second, third := c.bmh, c.describe(c.rack.Hosts[1]), c.describe(c.rack.Hosts[2])
	// The first reads its inventory while it is alone, and makes its ports when it no longer is.
	c.Until(first, "it is inspected", func() bool { return first.Hardware != nil })
	c.Until(second, "it is inspected", func() bool { return second.Hardware != nil })
	settle := func(hosts ...*metal3test.Host) {
		for _, h := range hosts {
			c.Settle(h, metal3test.Available)
			c.wantFailures(h, 0)
		}
	}
	settle(second, first, third)
	c.replaceDaemon()
	settle(third, second, first)
	c.deploy()
}

func TestMetal3DeletesAHostWhateverItIsDoing(t *testing.T) {
	t.Parallel()
	dead := sim.Faults{BMC: sim.BMCFaults{Dead: true}}
	for name, c := range map[string]struct {
		reach func(*cluster)
		// failures is how many the operator counts in all, and dirty is set if the disk has to keep what it holds.
		failures    int
		on, dirty   bool
		thenHealthy bool
	}{
		"with a BMC that never answered": {failures: 1, dirty: true, reach: func(c *cluster) {
			c.fault(c.machine, dead)
			c.untilFailure(c.bmh, 1)
		}},
		"available, with a dead BMC": {dirty: true, reach: func(c *cluster) {
			c.Settle(c.bmh, metal3test.Available)
			c.fault(c.machine, dead)
		}},
		"in an inspection": {dirty: true, reach: (*cluster).holdInInspection},
		"in a failed inspection": {failures: 2, dirty: true, reach: func(c *cluster) {
			c.fault(c.machine, sim.Faults{Machine: sim.MachineFaults{WrongMachine: true}})
			c.untilFailure(c.bmh, 2)
			eventually(c.t, "the machine is off", func() bool { return c.Node(c.bmh).PowerState == string(nodes.PowerOff) })
		}},
		"in a write":    {reach: (*cluster).holdInWrite},
		"during a wipe": {reach: (*cluster).holdInWipe, thenHealthy: true},
		"with a wipe that fails": {failures: 4, dirty: true, reach: func(c *cluster) {
			c.deploy()
			c.fault(c.machine, sim.Faults{Machine: sim.MachineFaults{DiskErrors: true}})
		}},
		"with a rejected password": {failures: 5, on: true, dirty: true, reach: func(c *cluster) {
			c.deploy()
			c.machine.SetPassword("another")
			c.machine.ExpireSessions()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startCluster(t, sim.Config{})
			c.reach(s)
			s.bmh.Deleted = true
			if c.thenHealthy {
				for range 3 {
					s.Pass(s.bmh)
				}
				expect.Equal(t, "the state while the wipe is held", s.bmh.State, metal3test.Deprovisioning)
				s.fault(s.machine, sim.Faults{})
			}
			s.remove()
			s.wantFailures(s.bmh, c.failures)
			expect.Equal(t, "the machine is on", s.machine.Power() == api.PowerOn, c.on)
			expect.Equal(t, "the disk is blank", s.wiped(s.machine.Disks[0]), !c.dirty)
		})
	}
}

func (c *cluster) holdInInspection() {
	c.fault(c.machine, sim.Faults{Machine: sim.MachineFaults{AgentNeverCalls: true}})
	c.untilNodeIs(nodes.InspectWait, func() bool { return c.machine.Counters().Boots > 0 })
}

func (c *cluster) holdInWrite() {
	c.wantImage()
	c.fault(c.machine, sim.Faults{Machine: sim.MachineFaults{HangWrite: true}})
	c.untilNodeIs(nodes.DeployWait, func() bool { return c.machine.Counters().HungWrites > 0 })
}

func (c *cluster) holdInWipe() {
	c.deploy()
	c.bmh.Image = metal3test.Image{}
	c.fault(c.machine, sim.Faults{Machine: sim.MachineFaults{HangWipe: true}})
	c.untilNodeIs(nodes.CleanWait, func() bool { return c.machine.Counters().HungWrites > 0 })
}

func TestMetal3DetachesABusyHostOnlyByForce(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(*cluster){"inspection": (*cluster).holdInInspection, "write": (*cluster).holdInWrite, "wipe": (*cluster).holdInWipe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, sim.Config{})
			hold(c)
			state := c.bmh.State
			c.bmh.Detached = true
			if c.Pass(c.bmh); c.Node(c.bmh).TargetProvisionState == "" {
				t.Fatal("a detach with no force has ended the work")
			}
			c.bmh.ForceDetach = true
			c.Settle(c.bmh, state)
			c.awaitNoHost()
			expect.Equal(t, "media", c.machine.Media(), "")
			eventually(t, "the agent has stopped", func() bool { return c.machine.Counters().HungWrites == 0 })

			c.fault(c.machine, sim.Faults{})
			c.bmh.Detached, c.bmh.Image, c.bmh.Online = false, metal3test.Image{}, false
			c.Settle(c.bmh, metal3test.Available)
			c.wantFailures(c.bmh, 0)
			expect.Equal(t, "the disk is blank", c.wiped(c.machine.Disks[0]), name != "inspection")
		})
	}
}
