package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/light"
)

func discoveredName(h *sim.Host) string { return "host-" + strings.ReplaceAll(h.MAC, ":", "") }

// offersAgent reports whether the iPXE script at MAC[?QUERY] boots the agent.
func (s *site) offersAgent(machine string) bool {
	_, script := fetch(s.t, "http://"+s.boot+"/ipxe/"+machine)
	return strings.Contains(string(script), "vmlinuz")
}

// discover boots a twin of h from the network, and waits for its report.
func (s *site) discover(h *sim.Host) *light.Machine {
	s.t.Helper()
	m := must(light.New(light.Config{Dir: s.t.TempDir(), Hardware: h.Hardware(), BootURL: "http://" + s.boot}))(s.t)
	s.t.Cleanup(func() { _ = m.PowerOff() })
	check(s.t, m.PowerOn(networkFirst))
	s.awaitConsole(m, "idle: done")
	return m
}

func (s *site) awaitConsole(m *light.Machine, text string) {
	s.t.Helper()
	eventually(s.t, "the console says "+text, func() bool {
		console, _ := os.ReadFile(m.ConsolePath())
		return strings.Contains(string(console), text)
	})
}

func (s *site) giveBMC(name string, h *sim.Host) []string {
	return append([]string{"host", "set", name}, s.add(h)[3:]...)
}

func TestDiscovery(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2, PoweredOn: true}, "--discovery")
	h, other := s.rack.Hosts[0], s.rack.Hosts[1]
	name := discoveredName(h)
	if !s.offersAgent(h.MAC) || strings.Contains(s.ctl("host", "list"), name) {
		t.Fatal("a script request must get the agent, and make no host")
	}
	check(t, s.discover(h).PowerOff())
	first := s.host(name)
	m := s.discover(h)
	got := s.host(name)
	if got.UID != first.UID || got.Status.State != api.StateDiscovered || got.Spec.MAC != h.MAC ||
		got.Status.Hardware.UUID != h.Hardware().System.UUID || strings.Count(s.ctl("host", "list"), "discovered") != 1 {
		t.Fatalf("after two reports: %+v", got)
	}
	s.expect(0, h.Hardware().Disks[0].Serial, "host", "inventory", name)
	s.expect(1, "discovered", "host", "clean", name, "--yes")

	s.kill()
	s.start()
	s.expect(1, "the one that was discovered", s.giveBMC(name, other)...)
	s.ctl(s.giveBMC(name, h)...)
	if got := s.host(name).Status; got.State != api.StateAvailable || m.Counters().DiskWrites != 0 || other.Counters().Boots != 1 {
		t.Fatalf("after registration: %+v, %+v, %+v", got, m.Counters(), other.Counters())
	}
	if s.offersAgent(h.MAC) || s.offersAgent("02:00:00:00:00:01?uuid="+h.Hardware().System.UUID) {
		t.Error("an enrolled machine is discovered again")
	}

	// One that hides who it is until it reports cannot alter the enrolled host.
	before := s.host(name).Version
	forged := h.Hardware()
	forged.NICs, forged.System.UUID = []api.NIC{{MAC: "02:00:00:00:00:02"}, {MAC: h.MAC}}, other.Hardware().System.UUID
	forger := must(light.New(light.Config{Dir: t.TempDir(), Hardware: forged, BootURL: "http://" + s.boot}))(t)
	t.Cleanup(func() { _ = forger.PowerOff() })
	check(t, forger.PowerOn(networkFirst))
	s.awaitConsole(forger, "halted")
	if forger.Counters().AgentBoots != 1 || s.host(name).Version != before || strings.Contains(s.ctl("host", "list"), "discovered") {
		t.Errorf("a report of an enrolled host's MAC changed something: %+v", forger.Counters())
	}
}

func TestADiscoveredMachineThatRunsSomethingElseIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{PoweredOn: true}, "--discovery")
	h := s.rack.Hosts[0]
	check(t, s.discover(h).PowerOff())
	s.expect(1, "has been discovered", s.add(h)...)
	s.ctl("host", "delete", h.Name, "--wait")
	s.expect(1, "is powered on", s.giveBMC(discoveredName(h), h)...)
	if h.Counters().Boots != 1 || h.Power() != api.PowerOn {
		t.Errorf("the machine was touched: %+v", h.Counters())
	}
}

func TestDiscoveryLimitsAndDeletion(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--discovery", "--discovery-namespace", "new", "--discovery-max-hosts", "1", "--discovery-max-boots", "1")
	h, stranger := s.rack.Hosts[0], "02:00:00:00:00:01"
	if s.offersAgent(h.MAC) {
		t.Error("a machine gets the agent while there is no namespace for it")
	}
	s.ctl("namespace", "create", "new")
	if !s.offersAgent(h.MAC) || s.offersAgent(stranger) {
		t.Error("one boot, and no more, must be allowed")
	}
	m := s.discover(h)
	if s.offersAgent(stranger) {
		t.Error("a machine gets the agent beyond the limit on hosts")
	}
	s.ctl("-n", "new", "host", "delete", discoveredName(h), "--wait")
	s.kill()
	s.start()
	s.awaitConsole(m, "halted")
	if c := m.Counters(); c.DiskWrites != 0 || c.Boots != 1 || m.Power() != api.PowerOn || strings.Contains(s.ctl("host", "list", "-A"), discoveredName(h)) {
		t.Errorf("the delete touched the machine, or its host is back: %+v", c)
	}
}

func TestAnIPMIHostWithNoMAC(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{BMC: sim.IPMI})
	h := s.rack.Hosts[0]
	if s.offersAgent(h.MAC) {
		t.Error("an unknown machine gets the agent with discovery off")
	}
	s.ctl(s.add(h)...)
	if got := s.host(h.Name).Status; got.State != api.StateAvailable || strings.Join(got.Hardware.MACs, ",") != h.MAC {
		t.Errorf("after enrolment: %+v", got.Hardware)
	}
}

func TestNamedRamdisks(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--discovery")
	h := s.rack.Hosts[0]
	s.expect(1, "ramdisk", s.add(h, "--ramdisk", "../images")...)
	s.ctl(s.add(h, "--inspect", "bmc", "--ramdisk", "special")...)
	special := filepath.Join(s.dir, "ramdisks", "special")
	s.expect(1, "scripts/ramdisk.sh "+special, s.provision(h)...)
	s.ctl("host", "set", h.Name, "--ramdisk", "", "--arch", "arm64")
	s.expect(1, "ramdisks/arm64 --arch arm64", s.provision(h)...)
	if s.offersAgent("02:00:00:00:00:01?arch=arm64") || !s.offersAgent("02:00:00:00:00:01?arch=amd64") {
		t.Error("only amd64 firmware may get the amd64 ramdisk")
	}

	check(t, os.Rename(filepath.Join(s.dir, "ramdisks", "default"), special))
	s.expect(0, "special", "ramdisk", "list")
	s.ctl("host", "set", h.Name, "--ramdisk", "special", "--arch", "")
	s.ctl(s.provision(h, "--wait")...)
	check(t, os.Rename(special, filepath.Join(s.dir, "ramdisks", "amd64")))
	s.ctl("host", "set", h.Name, "--ramdisk", "")
	s.ctl("host", "deprovision", h.Name, "--wait")
	if got := h.Counters().AgentBoots; got != 2 {
		t.Errorf("the agent booted %d times", got)
	}
}
