package hardware

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// The limits on a summary of a fleet.
const maxGroups, maxGroupHosts, maxParts = 256, 100, 64

var partOrder = []api.PartKind{api.PartSource, api.PartSystem, api.PartCPU, api.PartMemory, api.PartGPU, api.PartDIMM, api.PartDisk, api.PartNIC, api.PartPCI}

func byKindAndName(a, b api.Part) int {
	return cmp.Or(cmp.Compare(slices.Index(partOrder, a.Kind), slices.Index(partOrder, b.Kind)), cmp.Compare(a.Name, b.Name))
}

// partsOf lists what a machine is made of. It leaves out what differs between machines
// that were bought alike, such as serial numbers, and what changes by itself, such as links and health.
func partsOf(inv *api.Inventory, source string) []api.Part {
	counts := map[api.Part]int{}
	add := func(kind api.PartKind, count int, words ...string) {
		if name := strings.Join(strings.Fields(strings.Join(words, " ")), " "); name != "" {
			counts[api.Part{Kind: kind, Name: record.Clip(name, record.MaxSummaryText)}] += count
		}
	}
	add(api.PartSource, 1, source)
	add(api.PartSystem, 1, inv.System.Manufacturer, inv.System.Model)
	add(api.PartCPU, max(1, inv.CPU.Sockets), inv.CPU.Model, amount(int64(inv.CPU.Threads), "(%d threads in all)"))
	add(api.PartMemory, 1, memorySize(inv.MemoryBytes))
	for _, m := range inv.DIMMs {
		add(api.PartDIMM, 1, memorySize(m.SizeBytes), m.Type, amount(int64(m.SpeedMTs), "%d MT/s"))
	}
	for _, d := range inv.PCI {
		id := strings.Trim(d.VendorID+":"+d.DeviceID, ":")
		if d.GPU {
			add(api.PartGPU, 1, d.Model, cmp.Or(id, "GPU"))
		} else if d.Class == api.PCINetwork || d.Class == api.PCIStorage {
			add(api.PartPCI, 1, string(d.Class), cmp.Or(id, d.Model))
		}
	}
	for _, d := range inv.Disks {
		if !d.Removable {
			add(api.PartDisk, 1, fmt.Sprintf("%d GB", (d.SizeBytes+5e8)/1e9), d.Model)
		}
	}
	for _, nic := range inv.NICs {
		add(api.PartNIC, 1, cmp.Or(nic.Driver, "port"))
	}
	parts := slices.SortedFunc(maps.Keys(counts), byKindAndName)
	for i, part := range parts {
		parts[i].Count = counts[part]
	}
	return parts[:min(len(parts), maxParts)]
}

func amount(n int64, format string) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf(format, n)
}

// memorySize rounds, since without SMBIOS the total is the kernel's, which differs a little from boot to boot.
func memorySize(bytes int64) string {
	return cmp.Or(amount((bytes+1<<29)>>30, "%d GiB"), amount(bytes>>20, "%d MiB"))
}

func digest(parts []api.Part) uint64 {
	hash := fnv.New64a()
	for _, part := range parts {
		fmt.Fprintf(hash, "%s\x00%s\x00%d\x00", part.Kind, part.Name, part.Count)
	}
	return hash.Sum64()
}

func inspectedParts(inv *api.Inventory) []api.Part { return partsOf(inv, string(inv.Source)) }

// knownParts is for a host that has no record.Host.Parts: it was never inspected, or last by an earlier release.
func knownParts(h *record.Host) []api.Part {
	hw := h.KnownHardware()
	inv := &api.Inventory{System: hw.System, CPU: api.CPU{Threads: hw.CPUs}, MemoryBytes: hw.MemoryBytes}
	for _, size := range hw.DiskBytes {
		inv.Disks = append(inv.Disks, api.Disk{SizeBytes: size})
	}
	return partsOf(inv, "needs an inspection")
}

// Group sorts hosts by their hardware. read returns a host's inventory, and is called for only one host of each group.
func Group(hosts []*record.Host, read func(*record.Host) (api.Inventory, error)) (api.HardwareSummary, error) {
	summary := api.HardwareSummary{Hosts: len(hosts), Others: len(hosts), Groups: []api.HardwareGroup{}}
	var groups [][]*record.Host
	places := map[uint64]int{}
	for _, h := range hosts {
		key := h.Parts
		if key == 0 {
			key = digest(knownParts(h))
		}
		place, ok := places[key]
		if !ok {
			place, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], h)
	}
	slices.SortStableFunc(groups, func(a, b []*record.Host) int { return cmp.Compare(len(b), len(a)) })
	for _, members := range groups[:min(len(groups), maxGroups)] {
		group := api.HardwareGroup{Count: len(members), Parts: knownParts(members[0])}
		if members[0].Parts != 0 {
			inv, err := read(members[0])
			if err != nil {
				return summary, err
			}
			group.Parts = inspectedParts(&inv)
		}
		for _, h := range members[:min(len(members), maxGroupHosts)] {
			group.Hosts = append(group.Hosts, h.Ref)
		}
		for i, earlier := range summary.Groups {
			if found := differences(group.Parts, earlier.Parts); i == 0 || len(found) < len(group.Differences) {
				group.Like, group.Differences = i+1, found
			}
		}
		summary.Groups, summary.Others = append(summary.Groups, group), summary.Others-group.Count
	}
	return summary, nil
}

// differences compares two sorted lists of parts.
func differences(have, usual []api.Part) (found []api.PartDifference) {
	for len(have)+len(usual) > 0 {
		var d api.PartDifference
		switch {
		case len(usual) == 0 || (len(have) > 0 && byKindAndName(have[0], usual[0]) < 0):
			d.Part, have = have[0], have[1:]
		case len(have) == 0 || byKindAndName(have[0], usual[0]) > 0:
			d.Kind, d.Name, d.Usual, usual = usual[0].Kind, usual[0].Name, usual[0].Count, usual[1:]
		default:
			d.Part, d.Usual, have, usual = have[0], usual[0].Count, have[1:], usual[1:]
		}
		if d.Count != d.Usual {
			found = append(found, d)
		}
	}
	return found
}
