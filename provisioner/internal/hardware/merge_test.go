package hardware

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

const ownMAC = "52:54:00:00:00:01"

func agentsView() *api.Inventory {
	return &api.Inventory{
		Source: api.InspectAgent, MemoryBytes: 64 << 30, NICs: []api.NIC{{MAC: ownMAC, LinkUp: true}}, Disks: []api.Disk{{Name: "/dev/sda", Serial: "D1"}},
		DIMMs:      []api.DIMM{{Slot: "A1", Serial: "m1", SizeBytes: 32 << 30}, {Slot: "A2", Serial: "m2", SizeBytes: 32 << 30}},
		PCI:        []api.PCIDevice{{Address: "0000:17:00.0", VendorID: "10de", DeviceID: "2331", GPU: true}},
		DiskHealth: []api.DiskHealth{{Name: "/dev/sda", Serial: "D1", Source: api.InspectAgent, Health: api.HealthCritical}},
		Neighbours: []api.Neighbour{{MAC: ownMAC, Chassis: "c", Port: "7", VLAN: 42}},
	}
}

func bmcsView() *api.Inventory {
	return &api.Inventory{
		Health: api.HealthWarning, Firmware: []api.Firmware{{Name: "BIOS", Version: "1"}}, Disks: []api.Disk{{Name: "Bay 0", Serial: "D1"}, {Name: "Bay 1", Serial: "D2"}},
		DIMMs:      []api.DIMM{{Slot: "DIMM A1", Serial: "M1", SizeBytes: 32 << 30, Health: api.HealthWarning}, {Slot: "DIMM A2", SizeBytes: 32 << 30}},
		PCI:        []api.PCIDevice{{Slot: "2", VendorID: "10de", DeviceID: "2331", Model: "H100", GPU: true}},
		DiskHealth: []api.DiskHealth{{Name: "Bay 0", Serial: "D1", Health: api.HealthOK}, {Name: "Bay 1", Serial: "D2", Health: api.HealthOK}},
		Neighbours: []api.Neighbour{{MAC: ownMAC, Chassis: "c", Port: "7"}},
	}
}

func TestNeitherSourceLosesWhatTheOtherKnew(t *testing.T) {
	stored := FromAgent(agentsView(), bmcsView(), api.Inventory{})
	want := agentsView()
	want.Health, want.Firmware, want.DIMMs[0].Health, want.PCI[0].Model = api.HealthWarning, bmcsView().Firmware, api.HealthWarning, "H100"
	want.DiskHealth = append(want.DiskHealth, labelled(api.InspectBMC, bmcsView().DiskHealth)...)
	silent, hung := agentsView(), agentsView()
	silent.DiskHealth, silent.Neighbours, hung.DiskHealth[0].Health = nil, nil, ""
	for name, got := range map[string]*api.Inventory{
		"an inspection":               stored,
		"a wipe that heard nothing":   FromAgent(silent, nil, *stored),
		"a wipe whose drive is stuck": FromAgent(hung, nil, *stored),
		"a refresh":                   refreshed(bmcsView(), *stored, time.Time{}),
	} {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("after %s:\ngot  %+v\nwant %+v", name, got, want)
		}
	}
	expect.Equal(t, "after an inspection by the BMC", failingDisks(FromBMC(bmcsView(), *stored)), "the drive /dev/sda (serial D1) reports failure")
}

func TestRefreshTakesWhatHasChangedInService(t *testing.T) {
	stored, bmc := FromAgent(agentsView(), bmcsView(), api.Inventory{}), bmcsView()
	bmc.DiskHealth[0].Serial, bmc.DIMMs, bmc.Neighbours[0].Port = "NEW", bmc.DIMMs[:1], "8"
	h := &record.Host{}
	got, err := Refresh(h, bmc, *stored, time.Now())
	expect.NoError(t, err)
	expect.Equal(t, "the cause, with the drive swapped", h.Hardware.Critical(), "")
	expect.Equal(t, "memory", h.Hardware.MemoryBytes, 32<<30)
	expect.Equal(t, "port", got.Neighbours[0].Port, "8")
	expect.Equal(t, "the disks to wipe", got.Source == api.InspectAgent && slices.Equal(got.Disks, agentsView().Disks), true)

	h.Identity.Serial, bmc.System.Serial = "ONE", "ANOTHER"
	_, err = Refresh(h, bmc, *stored, time.Now())
	expect.Code(t, err, api.CodeWrongMachine, "ANOTHER")
}

func TestGroupsAreLimitedAndReadOnce(t *testing.T) {
	var hosts []*record.Host
	inventories := map[*record.Host]api.Inventory{}
	for i := range 10_000 {
		h, inv := &record.Host{}, agentsView()
		inv.Disks[0].Serial = fmt.Sprint(i)
		if i < 300 {
			inv.MemoryBytes = int64(100+i) << 30
		}
		if Summarise(h, inv); i >= 9_990 { // as an earlier release stored them
			h.Parts = 0
		}
		hosts, inventories[h] = append(hosts, h), *inv
	}
	reads := 0
	got, err := Group(hosts, func(h *record.Host) (api.Inventory, error) {
		reads++
		return inventories[h], nil
	})
	expect.NoError(t, err)
	expect.Equal(t, "groups, reads and hosts left out", [3]int{len(got.Groups), reads, got.Others}, [3]int{maxGroups, maxGroups - 1, 302 - maxGroups})
	expect.Equal(t, "the largest", [2]int{got.Groups[0].Count, len(got.Groups[0].Hosts)}, [2]int{9_690, maxGroupHosts})
	expect.Equal(t, "the next", got.Groups[1].Parts[0].Name, "needs an inspection")
	expect.Equal(t, "an odd one", fmt.Sprint(got.Groups[2].Like, got.Groups[2].Differences), "1 [{{memory 100 GiB 1} 0} {{memory 64 GiB 0} 1}]")
}

// BenchmarkGroup has 10,000 hosts of 20 kinds. It leaves out the store, from which it would read 20 inventories.
func BenchmarkGroup(b *testing.B) {
	hosts := make([]*record.Host, 10_000)
	for i := range hosts {
		inv := agentsView()
		inv.MemoryBytes, hosts[i] = int64(1+i%20)<<30, &record.Host{}
		Summarise(hosts[i], inv)
	}
	for b.Loop() {
		_, err := Group(hosts, func(*record.Host) (api.Inventory, error) { return *agentsView(), nil })
		expect.NoError(b, err)
	}
}
