package hardware

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Summarise sets in a host the part of an inventory that is kept in memory.
func Summarise(h *record.Host, inv *api.Inventory) {
	system := ClipSystem(inv.System)
	h.Hardware = &api.Hardware{Arch: record.KnownArch(inv.CPU.Arch), CPUs: inv.CPU.Threads, MemoryBytes: inv.MemoryBytes, MACs: InventoryMACs(inv), System: api.System{
		Manufacturer: cmp.Or(h.Identity.Manufacturer, system.Manufacturer), Model: cmp.Or(h.Identity.Model, system.Model),
		Serial: cmp.Or(h.Identity.Serial, system.Serial), UUID: cmp.Or(h.Identity.UUID, system.UUID),
	}}
	h.Hardware.Health = record.Clip(inv.Health, record.MaxSummaryText)
	h.AllNICs = inv.Source == api.InspectAgent && len(inv.NICs) > 0 && len(inv.NICs) <= record.MaxSummaryItems
	h.LinkedMACs = InventoryMACs(&api.Inventory{NICs: slices.DeleteFunc(slices.Clone(inv.NICs), func(nic api.NIC) bool { return !nic.LinkUp })})
	for _, disk := range inv.Disks[:min(len(inv.Disks), record.MaxSummaryItems)] {
		h.Hardware.DiskBytes = append(h.Hardware.DiskBytes, disk.SizeBytes)
	}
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
