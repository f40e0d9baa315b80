package redfish

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// Inventory reads what the BMC knows of the hardware. A part that the BMC
// declines to show, for want of a licence say, is left out.
func (h *handle) Inventory(ctx context.Context) (*api.Inventory, error) {
	inv := &api.Inventory{Source: api.InspectBMC}
	err := h.callOnSystem(ctx, "read the inventory", func(ctx context.Context, sys system) (err error) {
		inv.System = sys.identity()
		for mode, name := range bootModes {
			if name == sys.Boot.Mode {
				inv.BootMode = mode
			}
		}
		processors, err := getAll[processor](ctx, h, sys.Processors)
		if err != nil {
			return err
		}
		inv.CPU = sys.cpu(processors)
		if inv.MemoryBytes, err = h.memory(ctx, sys); err != nil {
			return err
		}
		if inv.NICs, err = h.nics(ctx, sys); err != nil {
			return err
		}
		if inv.Disks, inv.DiskHealth, err = h.disks(ctx, sys); err != nil {
			return err
		}
		if err := h.addCondition(ctx, sys, inv); err != nil {
			return err
		}
		return h.addParts(ctx, sys, processors, inv)
	})
	if err != nil {
		return nil, err
	}
	return inv, nil
}

// tidy makes a BMC's name for something fit to store and show.
func tidy(text string) string { return redact.Text(text) }

// getAll reads those members of a collection that the BMC will show.
func getAll[T any](ctx context.Context, h *handle, collection link) ([]T, error) {
	links, err := h.members(ctx, collection)
	if err != nil && !declined(err) {
		return nil, err
	}
	return getEach[T](ctx, h, links)
}

func getEach[T any](ctx context.Context, h *handle, links []link) ([]T, error) {
	var all []T
	for _, l := range links {
		resource, err := get[T](ctx, h, l.Path)
		if declined(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, resource)
	}
	return all, nil
}

func (s system) cpu(processors []processor) api.CPU {
	var cpu api.CPU
	for _, p := range processors {
		if p.Status.absent() || cmp.Or(p.ProcessorType, "CPU") != "CPU" {
			continue
		}
		cpu.Sockets++
		cpu.Threads += p.TotalThreads.count()
		cpu.Arch = cmp.Or(cpu.Arch, p.arch())
		cpu.Model = cmp.Or(cpu.Model, tidy(p.Model))
	}
	summary := s.ProcessorSummary
	cpu.Arch = cmp.Or(cpu.Arch, archIn(summary.Model))
	cpu.Model = cmp.Or(cpu.Model, tidy(summary.Model))
	cpu.Sockets = cmp.Or(summary.Count.count(), cpu.Sockets)
	cpu.Threads = cmp.Or(summary.LogicalProcessorCount.count(), cpu.Threads)
	return cpu
}

func (h *handle) memory(ctx context.Context, sys system) (int64, error) {
	const maxGiB = 1 << 30 // more is junk, and would overflow
	if gib := sys.MemorySummary.TotalSystemMemoryGiB; gib > 0 && gib < maxGiB {
		return int64(gib * (1 << 30)), nil
	}
	modules, err := getAll[struct {
		CapacityMiB number
		Status      status
	}](ctx, h, sys.Memory)
	var total int64
	for _, m := range modules {
		if !m.Status.absent() && m.CapacityMiB < maxGiB {
			total += int64(m.CapacityMiB) << 20
		}
	}
	return total, err
}

func (h *handle) nics(ctx context.Context, sys system) ([]api.NIC, error) {
	interfaces, err := getAll[struct {
		ID, MACAddress, PermanentMACAddress, LinkStatus string
		SpeedMbps                                       number
	}](ctx, h, sys.EthernetInterfaces)
	var nics []api.NIC
	for _, i := range interfaces {
		current, _ := api.ParseMAC(i.MACAddress) // a placeholder gives ""
		permanent, _ := api.ParseMAC(i.PermanentMACAddress)
		mac := cmp.Or(current, permanent)
		// On Lenovo and Supermicro, ToManager is the USB link to the BMC.
		if mac == "" || i.ID == "ToManager" || slices.ContainsFunc(nics, func(n api.NIC) bool { return n.MAC == mac }) {
			continue
		}
		nics = append(nics, api.NIC{Name: tidy(i.ID), MAC: mac, LinkUp: i.LinkStatus == "LinkUp", SpeedMbps: i.SpeedMbps.count()})
	}
	return nics, err
}

type drive struct {
	controller string // its id

	ID, Name, Manufacturer, Model, SerialNumber, MediaType string
	CapacityBytes                                          number
	PredictedMediaLifeLeftPercent                          *number
	FailurePredicted                                       toggle
	Identifiers                                            []struct{ DurableName, DurableNameFormat string }
	Status                                                 status
}

func (h *handle) disks(ctx context.Context, sys system) (disks []api.Disk, health []api.DiskHealth, _ error) {
	drives, err := h.drives(ctx, sys)
	drives = slices.DeleteFunc(drives, func(d drive) bool { return d.Status.absent() || d.CapacityBytes == 0 })
	names := driveNames(drives)
	for i, d := range drives {
		disk := api.Disk{
			Name: names[i], SizeBytes: int64(d.CapacityBytes), Rotational: d.MediaType == "HDD",
			Vendor: tidy(d.Manufacturer), Model: tidy(d.Model), Serial: tidy(d.SerialNumber),
		}
		for _, id := range d.Identifiers {
			if id.DurableNameFormat == "NAA" || id.DurableNameFormat == "EUI" {
				disk.WWN = tidy(id.DurableName)
			}
		}
		disks, health = append(disks, disk), append(health, d.health(disk.Name))
	}
	return disks, health, err
}

// driveNames gives each drive a name of its own. An id is unique only at its
// controller, so if any repeats, every name starts with the controller's.
func driveNames(drives []drive) []string {
	names := make([]string, len(drives))
	for i, d := range drives {
		names[i] = tidy(cmp.Or(d.ID, d.Name))
	}
	if len(unique(names)) == len(names) {
		return names
	}
	seen := map[string]int{}
	for i, d := range drives {
		names[i] = tidy(path.Join(d.controller, names[i]))
		if seen[names[i]]++; seen[names[i]] > 1 { // SimpleStorage has no ids, and may name drives by their model
			names[i] += fmt.Sprintf(" (%d)", seen[names[i]])
		}
	}
	return names
}

// drives reads Storage, or else the older SimpleStorage, which repeats it.
func (h *handle) drives(ctx context.Context, sys system) ([]drive, error) {
	controllers, err := getAll[struct {
		ID     string
		Drives []link
	}](ctx, h, sys.Storage)
	if err != nil {
		return nil, err
	}
	var drives []drive
	var links []link
	for _, c := range controllers {
		first := len(links)
		for _, l := range c.Drives {
			if len(links) == maxMembers {
				return nil, failf(api.CodeBMCRefused, "the BMC lists more than %d drives", maxMembers)
			}
			if !slices.Contains(links, l) {
				links = append(links, l)
			}
		}
		found, err := getEach[drive](ctx, h, links[first:])
		if err != nil {
			return nil, err
		}
		drives = appendDrives(drives, c.ID, found)
	}
	if len(drives) > 0 {
		return drives, nil
	}
	simple, err := getAll[struct {
		ID      string
		Devices []drive
	}](ctx, h, sys.SimpleStorage)
	for _, c := range simple {
		drives = appendDrives(drives, c.ID, c.Devices)
	}
	return drives[:min(len(drives), maxMembers)], err
}

func appendDrives(drives []drive, controller string, more []drive) []drive {
	for _, d := range more {
		d.controller = controller
		drives = append(drives, d)
	}
	return drives
}
