package e2e

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestInventoryHasItsPartsAndTheOddMachineStandsOut(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 4, GPUs: 2, DIMMs: 4, Disks: []int64{sim.MinDiskBytes}, EditHardware: func(hw *api.Inventory) {
		hw.Neighbours = []api.Neighbour{{MAC: hw.NICs[0].MAC, Chassis: "00:1c:73:aa:bb:cc", Port: "Ethernet7", SystemName: "leaf1"}}
		hw.DiskHealth = []api.DiskHealth{{Serial: hw.Disks[0].Serial, WearPercent: new(12)}}
		if strings.HasSuffix(hw.System.Serial, "00001") {
			hw.PCI = hw.PCI[:1]
		}
	}})
	for _, h := range s.rack.Hosts[:3] {
		s.ctl(s.add(h)...)
	}
	s.ctl(append(s.add(s.rack.Hosts[3]), "--inspect", "bmc", "--label", "by=bmc")...)
	for _, name := range []string{"host-2", "host-4"} {
		out := strings.Join(strings.Fields(s.ctl("host", "inventory", name)), " ")
		for _, want := range []string{"GPUs: 2", "GPU 10de:2331 Simulated GPU", "DIMM 4 4 GiB DDR5 4800", "leaf1 00:1c:73:aa:bb:cc Ethernet7", "bmc OK 12%"} {
			if !strings.Contains(out, want) {
				t.Errorf("%s lacks %q: %s", name, want, out)
			}
		}
	}
	out := s.ctl("host", "inventory", "--summary", "-l", "!by")
	t.Log(out)
	for _, want := range []string{"Group 1, with 2 of 3 hosts: host-2, host-3", "4 x 4 GiB DDR5", "Group 2, with 1 of 3 hosts: host-1", "has 1 x Simulated GPU 10de:2331, not 2"} {
		if !strings.Contains(out, want) {
			t.Errorf("the summary lacks %q", want)
		}
	}
	s.expect(0, "with 1 of 4 hosts: default/default/host-4", "host", "inventory", "--summary", "-A")
	s.expect(2, "takes no names", "host", "inventory", "--summary", "host-1")

	listened := func() bool {
		return strings.Contains(string(must(os.ReadFile(s.rack.Hosts[0].Console))(t)), "listening for LLDP")
	}
	atEnrolment := listened()
	if s.ctl("host", "inspect", "host-1", "--wait"); atEnrolment || !listened() {
		t.Errorf("only an inspection that is asked for waits for LLDP; got %v, and then %v", atEnrolment, listened())
	}
}

func TestFailingDiskKeepsAHostOutOfItsPool(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{GPUs: 1, Disks: []int64{32 << 20}, EditHardware: func(hw *api.Inventory) {
		hw.Neighbours = []api.Neighbour{{MAC: hw.NICs[0].MAC, Chassis: "00:1c:73:aa:bb:cc", Port: "Ethernet7", VLAN: 42}}
	}})
	h := s.rack.Hosts[0]
	serial, hosts := h.Hardware().Disks[0].Serial, s.client.Hosts(home)
	s.ctl(s.add(h)...)
	s.fault(h, sim.Faults{Machine: sim.MachineFaults{FailingDisk: serial}})
	s.ctl("host", "clean", h.Name, "--wait")
	s.ctl("pool", "create", "all", "--warm", "1")
	for _, command := range []string{"get", "explain"} {
		s.expect(0, "the drive /dev/sda (serial "+serial+") reports failure", "host", command, h.Name)
	}
	s.expect(0, "unhealthy: the drive", "host", "list")
	s.expect(0, "0 free, 0 claimed, 0 quarantined, 1 unhealthy", "pool", "get", "all")
	if warm := s.host(h.Name).Status.Warm; warm != "" {
		t.Errorf("the host is %s", warm)
	}
	s.fault(h, sim.Faults{})
	s.ctl("host", "inspect", h.Name, "--wait")
	s.ctl("claim", "create", "web", "--min-gpus", "1", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "path=/dev/sda", "--wait")
	if got := must(s.client.Claims(home).Inventory(t.Context(), "web"))(t); got.GPUs() != 1 || got.Neighbours != nil {
		t.Errorf("the claim's inventory is %+v", got)
	}

	before, boots := must(hosts.Inventory(t.Context(), h.Name))(t), h.Counters().MachineCounters
	s.fault(h, sim.Faults{BMC: sim.BMCFaults{FailingDrive: serial}})
	s.ctl("host", "inspect", h.Name, "--wait")
	s.expect(0, "its failure is predicted", "host", "get", h.Name)
	after := must(hosts.Inventory(t.Context(), h.Name))(t)
	if after.Source != api.InspectAgent || !slices.Equal(after.Disks, before.Disks) || !reflect.DeepEqual(after.Neighbours, before.Neighbours) ||
		after.RefreshedAt.IsZero() || h.Counters().MachineCounters != boots {
		t.Errorf("the refresh has made\n%+v of\n%+v, and the counters %+v of %+v", after, before, h.Counters().MachineCounters, boots)
	}
	s.ctl("claim", "release", "web", "--wait", "--yes")
	s.expect(0, "1 unhealthy", "pool", "get", "all")
}
