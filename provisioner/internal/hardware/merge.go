package hardware

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// The functions in this file combine the agent's inventory with the BMC's. Each sees things that the other
// does not, and they are read at different times. Their arguments are shared, and are never changed.

// FromAgent returns an agent's new inventory, with what only the BMC knows. That is
// taken from the stored inventory if the BMC was not asked or did not answer, and bmc is nil.
func FromAgent(seen, bmc *api.Inventory, stored api.Inventory) *api.Inventory {
	inv, other, drives := *seen, &stored, reportedBy(api.InspectBMC, stored.DiskHealth)
	if bmc != nil {
		other, drives = bmc, labelled(api.InspectBMC, bmc.DiskHealth)
	}
	inv.Health, inv.Firmware, inv.SecureBoot = other.Health, other.Firmware, cmp.Or(seen.SecureBoot, other.SecureBoot)
	inv.DIMMs, inv.PCI = ratedDIMMs(seen.DIMMs, other.DIMMs), namedDevices(namedDevices(seen.PCI, other.PCI), stored.PCI)
	inv.DiskHealth = append(agentVerdicts(seen, stored), drives...)
	// An agent that has only just started may have heard nothing yet.
	inv.Neighbours = slices.DeleteFunc(orNeighbours(orNeighbours(seen.Neighbours, other.Neighbours), stored.Neighbours), func(n api.Neighbour) bool {
		return !slices.ContainsFunc(seen.NICs, func(nic api.NIC) bool { return nic.MAC == n.MAC && nic.LinkUp })
	})
	return &inv
}

// FromBMC returns a BMC's new inventory, with the drives' own verdicts and the neighbours from the stored one.
func FromBMC(bmc *api.Inventory, stored api.Inventory) *api.Inventory {
	inv := *bmc
	if stored.Source == api.InspectBMC { // a BMC that was slow this time has left these out
		inv.DIMMs, inv.PCI = orElse(bmc.DIMMs, stored.DIMMs), orElse(bmc.PCI, stored.PCI)
	}
	// A drive that the BMC used to list, and no longer does, has been taken out.
	kept := slices.DeleteFunc(reportedBy(api.InspectAgent, stored.DiskHealth), func(d api.DiskHealth) bool {
		same := func(other api.DiskHealth) bool { return sameSerial(d.Serial, other.Serial) }
		return len(bmc.DiskHealth) > 0 && !slices.ContainsFunc(bmc.DiskHealth, same) && slices.ContainsFunc(reportedBy(api.InspectBMC, stored.DiskHealth), same)
	})
	inv.DiskHealth = slices.Concat(kept, labelled(api.InspectBMC, bmc.DiskHealth))
	// The agent hears more of a neighbour than a BMC passes on, so only a cable that has moved is news.
	moved := slices.DeleteFunc(slices.Clone(bmc.Neighbours), func(n api.Neighbour) bool {
		return slices.ContainsFunc(stored.Neighbours, func(was api.Neighbour) bool {
			return was.MAC == n.MAC && was.Chassis == n.Chassis && was.Port == n.Port
		})
	})
	inv.Neighbours = orNeighbours(moved, stored.Neighbours)
	return &inv
}

// refreshed returns the stored inventory with the BMC's part read again. An agent's inventory
// keeps its source and its disks, since the next wipe has to reach every one of those.
func refreshed(bmc *api.Inventory, stored api.Inventory, now time.Time) *api.Inventory {
	fresh := FromBMC(bmc, stored)
	if stored.Source != api.InspectAgent {
		fresh.Source, fresh.At = api.InspectBMC, now
		return fresh
	}
	inv := stored
	inv.RefreshedAt, inv.Health, inv.DiskHealth, inv.Neighbours = now, bmc.Health, fresh.DiskHealth, fresh.Neighbours
	inv.Firmware, inv.SecureBoot = orElse(bmc.Firmware, stored.Firmware), cmp.Or(bmc.SecureBoot, stored.SecureBoot)
	inv.DIMMs, inv.PCI = ratedDIMMs(stored.DIMMs, bmc.DIMMs), namedDevices(stored.PCI, bmc.PCI)
	if total := totalSize(bmc.DIMMs); total > 0 && total != totalSize(inv.DIMMs) { // modules have been added, or have dropped out
		inv.DIMMs, inv.MemoryBytes = bmc.DIMMs, total
	}
	return &inv
}

// DateNeighbours gives the time to the neighbours that have just been reported. A machine's clock can be years off.
func DateNeighbours(inv *api.Inventory, now time.Time) {
	inv.Neighbours = slices.Clone(inv.Neighbours)
	for i, n := range inv.Neighbours {
		inv.Neighbours[i].At = cmp.Or(n.At, now)
	}
}

func orElse[T any](list, other []T) []T {
	if len(list) == 0 {
		return other
	}
	return list
}

func sameSerial(a, b string) bool { return a != "" && strings.EqualFold(a, b) }

func totalSize(modules []api.DIMM) (bytes int64) {
	for _, m := range modules {
		bytes += m.SizeBytes
	}
	return bytes
}

func reportedBy(source api.InspectMode, drives []api.DiskHealth) []api.DiskHealth {
	return slices.DeleteFunc(slices.Clone(drives), func(d api.DiskHealth) bool { return d.Source != source })
}

func labelled(source api.InspectMode, drives []api.DiskHealth) []api.DiskHealth {
	drives = slices.Clone(drives)
	for i := range drives {
		drives[i].Source = source
	}
	return drives
}

// agentVerdicts keeps the earlier verdict of a drive that is still there and has given none, so that silence cures nothing.
func agentVerdicts(seen *api.Inventory, stored api.Inventory) []api.DiskHealth {
	verdicts := labelled(api.InspectAgent, seen.DiskHealth)
	for _, was := range reportedBy(api.InspectAgent, stored.DiskHealth) {
		if was.Health == "" || !slices.ContainsFunc(seen.Disks, func(d api.Disk) bool { return sameSerial(d.Serial, was.Serial) }) {
			continue
		}
		if i := slices.IndexFunc(verdicts, func(d api.DiskHealth) bool { return sameSerial(d.Serial, was.Serial) }); i < 0 {
			verdicts = append(verdicts, was)
		} else if verdicts[i].Health == "" {
			was.Name = verdicts[i].Name
			verdicts[i] = was
		}
	}
	return verdicts
}

// ratedDIMMs adds the BMC's ratings to the agent's modules. The two name slots differently.
func ratedDIMMs(modules, rated []api.DIMM) []api.DIMM {
	ratings := map[string]string{}
	for _, m := range rated {
		ratings[strings.ToUpper(m.Serial)] = m.Health
	}
	modules = slices.Clone(modules)
	for i, m := range modules {
		if health, ok := ratings[strings.ToUpper(m.Serial)]; ok && m.Serial != "" {
			modules[i].Health = health
		}
	}
	return orElse(modules, rated)
}

// namedDevices adds the BMC's names to the agent's devices, which have only numbers.
func namedDevices(devices, named []api.PCIDevice) []api.PCIDevice {
	models := map[[2]string]string{}
	for _, d := range named {
		if d.DeviceID != "" && d.Model != "" {
			models[[2]string{d.VendorID, d.DeviceID}] = d.Model
		}
	}
	devices = slices.Clone(devices)
	for i, d := range devices {
		devices[i].Model = cmp.Or(d.Model, models[[2]string{d.VendorID, d.DeviceID}])
	}
	return orElse(devices, named)
}

// orNeighbours adds the others of each NIC that has none.
func orNeighbours(have, others []api.Neighbour) []api.Neighbour {
	all := slices.Clone(have)
	for _, n := range others {
		if !slices.ContainsFunc(have, func(own api.Neighbour) bool { return own.MAC == n.MAC }) {
			all = append(all, n)
		}
	}
	return all
}
