package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// A host's record is held in memory, so what a machine says of itself is cut to fit.
const (
	maxSummaryItems = 256
	maxSummaryText  = 128
)

func inventoryKey(uid string) string { return hostData(uid) + "inventory" }

// Inventory returns what the latest inspection of a host found.
func (p *Provisioner) Inventory(ctx context.Context, ref api.Ref) (*api.Inventory, error) {
	h, err := lookup[*hostRecord](p.live.Load(), hosts, ref, "")
	if err != nil {
		return nil, err
	}
	return p.inventoryOf(ctx, h)
}

func (p *Provisioner) inventoryOf(ctx context.Context, h *hostRecord) (*api.Inventory, error) {
	inv, err := p.readInventory(ctx, h.UID)
	if err == nil && inv == nil {
		err = api.Errorf(api.CodeNotFound, "host %q has not been inspected", h.Name)
	}
	return inv, err
}

func (p *Provisioner) readInventory(ctx context.Context, uid string) (inv *api.Inventory, err error) {
	data, err := p.store.Read(ctx, inventoryKey(uid))
	if err != nil || data == nil {
		return nil, err
	}
	err = json.Unmarshal(data, &inv)
	return inv, err
}

// knownDisks returns the disks that an agent saw last time. A BMC's list is left
// out, as it shows the drives behind a RAID volume.
func (p *Provisioner) knownDisks(ctx context.Context, uid string) ([]api.Disk, error) {
	inv, err := p.readInventory(ctx, uid)
	if err != nil || inv == nil || inv.Source != api.InspectAgent {
		return nil, err
	}
	return inv.Disks, nil
}

// missingDisks returns those of want that are not among have.
func missingDisks(want, have []api.Disk) (missing []api.Disk) {
	have = slices.Clone(have)
	for _, disk := range want {
		if found, ok := agentapi.FindDisk(disk, have); ok {
			i := slices.Index(have, found)
			have = slices.Delete(have, i, i+1)
		} else {
			missing = append(missing, disk)
		}
	}
	return missing
}

func (tx *txn) putInventory(h *hostRecord, source api.InspectMode, found *api.Inventory) {
	inv := *found
	inv.Source, inv.At = source, tx.now
	tx.putData(inventoryKey(h.UID), mustJSON(inv))

	system := clipSystem(inv.System)
	hardware := &api.Hardware{Arch: knownArch(inv.CPU.Arch), CPUs: inv.CPU.Threads, MemoryBytes: inv.MemoryBytes, System: api.System{
		Manufacturer: cmp.Or(h.Identity.Manufacturer, system.Manufacturer), Model: cmp.Or(h.Identity.Model, system.Model),
		Serial: cmp.Or(h.Identity.Serial, system.Serial), UUID: cmp.Or(h.Identity.UUID, system.UUID),
	}}
	hardware.MACs = inventoryMACs(&inv)
	for _, disk := range inv.Disks[:min(len(inv.Disks), maxSummaryItems)] {
		hardware.DiskBytes = append(hardware.DiskBytes, disk.SizeBytes)
	}
	h.Hardware = hardware
}

func inventoryMACs(inv *api.Inventory) []string {
	var macs []string
	for _, nic := range inv.NICs {
		macs = append(macs, nic.MAC)
	}
	return cleanMACs(macs)
}

func cleanMACs(macs []string) (clean []string) {
	for _, text := range macs {
		if mac, err := api.ParseMAC(text); err == nil && len(clean) < maxSummaryItems && !slices.Contains(clean, mac) {
			clean = append(clean, mac)
		}
	}
	return clean
}

func clipSystem(s api.System) api.System {
	for _, text := range []*string{&s.Manufacturer, &s.Model, &s.Serial, &s.UUID} {
		*text = clip(*text, maxSummaryText)
	}
	return s
}

func clip(text string, characters int) string { return fmt.Sprintf("%.*s", characters, text) }
