package drift

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// contentsOf leaves empty what the inventory does not tell.
func contentsOf(inv *api.Inventory) api.Contents {
	has := api.Contents{
		Model: inv.System.Model, CPUModel: inv.CPU.Model, CPUs: inv.CPU.Threads, MemoryBytes: inv.MemoryBytes, DIMMs: len(inv.DIMMs), NICs: len(inv.NICs),
	}
	if len(inv.PCI) > 0 {
		has.GPUs = new(inv.GPUs())
	}
	for _, disk := range inv.Disks {
		if !disk.Removable {
			has.Disks++
		}
	}
	return has
}

func contents(want api.Contents, inv *api.Inventory) (items []api.DriftItem) {
	has := contentsOf(cmp.Or(inv, &api.Inventory{}))
	// Linux counts less memory than is fitted. The margin is less than one module in 32.
	if gap := want.MemoryBytes - has.MemoryBytes; max(gap, -gap) <= want.MemoryBytes/40 {
		has.MemoryBytes = want.MemoryBytes
	}
	disks := number(has.Disks)
	if inv != nil && inv.Source == api.InspectAgent { // a BMC that lists no disk may just not see them
		disks = strconv.Itoa(has.Disks)
	}
	for _, field := range []struct{ name, wanted, found string }{
		{"model", want.Model, has.Model},
		{"cpuModel", want.CPUModel, has.CPUModel},
		{"cpus", number(want.CPUs), number(has.CPUs)},
		{"memoryBytes", number(want.MemoryBytes), number(has.MemoryBytes)},
		{"dimms", number(want.DIMMs), number(has.DIMMs)},
		{"gpus", optional(want.GPUs), optional(has.GPUs)},
		{"disks", number(want.Disks), disks},
		{"nics", number(want.NICs), number(has.NICs)},
	} {
		item := api.DriftItem{Area: api.AreaContents, Name: field.name, Wanted: field.wanted, Found: field.found, Problem: "a conform cannot change what a machine contains"}
		switch {
		case field.wanted == "" || strings.EqualFold(words(field.wanted), words(field.found)):
			continue
		case inv == nil:
			item.Found, item.Unknown, item.Problem = notKnown, true, "the host has not been inspected"
		case field.found == "":
			item.Found, item.Unknown, item.Problem = notKnown, true, "the host's inventory does not tell"
		}
		items = append(items, item)
	}
	return items
}

func number[N int | int64](n N) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func optional(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

// words evens out the spaces that firmware pads names with.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }
