package hardware

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Summarise sets in a host the part of an inventory that is kept in memory.
func Summarise(h *record.Host, inv *api.Inventory) {
	system := ClipSystem(inv.System)
	h.Hardware = &api.Hardware{Arch: record.KnownArch(inv.CPU.Arch), CPUs: inv.CPU.Threads, MemoryBytes: inv.MemoryBytes, MACs: InventoryMACs(inv), System: api.System{
		Manufacturer: cmp.Or(h.Identity.Manufacturer, system.Manufacturer), Model: cmp.Or(h.Identity.Model, system.Model),
		Serial: cmp.Or(h.Identity.Serial, system.Serial), UUID: cmp.Or(h.Identity.UUID, system.UUID),
	}}
	summariseParts(h, inv)
	h.AllNICs = inv.Source == api.InspectAgent && len(inv.NICs) > 0 && len(inv.NICs) <= record.MaxSummaryItems
	h.LinkedMACs = InventoryMACs(&api.Inventory{NICs: slices.DeleteFunc(slices.Clone(inv.NICs), func(nic api.NIC) bool { return !nic.LinkUp })})
	for _, disk := range inv.Disks[:min(len(inv.Disks), record.MaxSummaryItems)] {
		h.Hardware.DiskBytes = append(h.Hardware.DiskBytes, disk.SizeBytes)
	}
}

// summariseParts sets what can change while a host is in service. h.Hardware must be the caller's own copy.
func summariseParts(h *record.Host, inv *api.Inventory) {
	hw := h.Hardware
	hw.Health, hw.FailingDisks = record.Clip(inv.Health, record.MaxSummaryText), failingDisks(inv)
	hw.MemoryBytes, hw.GPUs, h.Parts = inv.MemoryBytes, inv.GPUs(), digest(inspectedParts(inv))
}

// failingDisks names the first drive that reports failure, and counts the rest.
func failingDisks(inv *api.Inventory) string {
	var failing []api.DiskHealth
	for _, d := range inv.DiskHealth {
		if d.Health == api.HealthCritical && !slices.ContainsFunc(failing, func(other api.DiskHealth) bool { return sameSerial(d.Serial, other.Serial) }) {
			failing = append(failing, d)
		}
	}
	if len(failing) == 0 {
		return ""
	}
	first := failing[0]
	clipAll(&first.Name, &first.Serial, &first.Problem)
	text := "the drive " + first.Name
	if first.Serial != "" {
		text += " (serial " + first.Serial + ")"
	}
	if text += " reports failure"; first.Problem != "" {
		text += " (" + first.Problem + ")"
	}
	if len(failing) > 1 {
		text += ", along with " + record.Counted(len(failing)-1, "other drive")
	}
	return text
}

// IsNewRating reports whether a BMC's rating is worth storing. That a machine is well is no news until it has been unwell.
func IsNewRating(h *record.Host, health string) bool {
	known := []string{api.HealthOK, api.HealthWarning, api.HealthCritical}
	return slices.Contains(known, health) && health != cmp.Or(h.KnownHardware().Health, api.HealthOK)
}

// Refresh returns the inventory to store after an inspection in service, and sets its summary in h. It refuses another machine's.
func Refresh(h *record.Host, bmc *api.Inventory, stored api.Inventory, now time.Time) (*api.Inventory, error) {
	if is := ClipSystem(bmc.System); identity.Contradict(h.Identity, is) {
		return nil, api.Errorf(api.CodeWrongMachine, "the BMC has %s, and this host is %s; if its motherboard is new, run `hostctl host replace-hardware NAME`",
			Describe(is), Describe(h.Identity))
	}
	if err := CheckSameNICs(h, InventoryMACs(bmc)); err != nil {
		return nil, err
	}
	inv := refreshed(bmc, stored, now)
	DateNeighbours(inv, now)
	if inv.Source == api.InspectAgent { // its NICs may be those of a motherboard that has been replaced
		h.Hardware = record.Edit(h.KnownHardware())
		summariseParts(h, inv)
	} else {
		Summarise(h, inv)
	}
	return inv, nil
}

// InventoryMACs is CleanMACs for the NICs of an inventory.
func InventoryMACs(inv *api.Inventory) []string {
	var macs []string
	for _, nic := range inv.NICs {
		macs = append(macs, nic.MAC)
	}
	return CleanMACs(macs)
}

// CleanMACs returns the well-formed addresses among those that a machine reported, each once and as many as a host keeps.
func CleanMACs(macs []string) (clean []string) {
	for _, text := range macs {
		if mac, err := api.ParseMAC(text); err == nil && len(clean) < record.MaxSummaryItems && !slices.Contains(clean, mac) {
			clean = append(clean, mac)
		}
	}
	return clean
}

// ClipSystem cuts what a machine says of itself to the length that a host keeps.
func ClipSystem(s api.System) api.System {
	clipAll(&s.Manufacturer, &s.Model, &s.Serial, &s.UUID)
	return s
}

func clipAll(texts ...*string) {
	for _, text := range texts {
		*text = record.Clip(*text, record.MaxSummaryText)
	}
}
