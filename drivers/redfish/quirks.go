package redfish

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// This file holds what no read reveals: values that a BMC accepts and does not act on.

// bootTargets holds each device's names, best first. All but the first are Supermicro's.
var bootTargets = map[drivers.Device][]string{
	drivers.DeviceDisk:    {"Hdd", "UefiHdd"},
	drivers.DeviceCD:      {"Cd", "UsbCd", "UefiUsbCd", "UefiCd", "CD/DVD"},
	drivers.DeviceNetwork: {"Pxe"},
	drivers.DeviceHTTP:    {"UefiHttp"},
	drivers.DeviceSetup:   {"BiosSetup"},
}

// cdTargets are the values of an address's cd option.
var cdTargets = append(slices.Clone(bootTargets[drivers.DeviceCD]), dellVirtualCD)

// targets returns the names to ask for a device by, in order. pinnedCD is the address's option.
func (b bootState) targets(boot drivers.Boot, v vendorInfo, systemModel, pinnedCD string) []string {
	isCD := boot.Device == drivers.DeviceCD
	if isCD && pinnedCD != "" {
		return []string{pinnedCD}
	}
	all := slices.Clone(bootTargets[boot.Device])
	if isCD && v.maker == makerSupermicro && !strings.HasPrefix(systemModel, "ARS-") {
		all[0], all[1] = all[1], all[0] // Cd is a SATA drive, except on the Arm boards
	}
	names := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !slices.Contains(b.Targets, name) })
	switch {
	case len(b.Targets) == 0:
		names = all[:min(len(all), 2)]
	case len(names) == 0 && boot.Device == drivers.DeviceHTTP:
		return nil
	case len(names) == 0: // lists can be wrong
		names = bootTargets[boot.Device][:1]
	case b.Mode == "" && boot.Mode == api.BootUEFI: // on Supermicro X10 the name sets the mode
		slices.SortStableFunc(names, func(x, y string) int {
			return cmp.Compare(rank(strings.HasPrefix(x, "Uefi")), rank(strings.HasPrefix(y, "Uefi")))
		})
	}
	if !isCD {
		return names
	}
	if v.maker == makerDell {
		names = []string{dellVirtualCD, "Cd"}
		if v.dellCdIsVirtual() {
			slices.Reverse(names)
		}
	}
	// After a boot that came to nothing, the next name gets its turn.
	turn := max(0, boot.Failures) % len(names)
	return slices.Concat(names[turn:], names[:turn])
}

// rank sorts what is preferred first.
func rank(preferred bool) int {
	if preferred {
		return 0
	}
	return 1
}

// dellGeneration reads a model such as "15G Monolithic", or returns 0. The
// firmware's version would mislead, as iDRAC10 starts again from 1.
func (v vendorInfo) dellGeneration() (generation int) {
	if v.maker == makerDell {
		_, _ = fmt.Sscanf(v.model, "%dG", &generation)
	}
	return generation
}

// dellCdIsVirtual holds for iDRAC9 from firmware 6. On the others, Cd is the physical drive.
func (v vendorInfo) dellCdIsVirtual() bool {
	var major int
	_, _ = fmt.Sscanf(v.firmware, "%d.", &major)
	return v.dellGeneration() >= 14 && v.dellGeneration() <= 16 && major >= 6
}

// bootable leaves out the drives that iDRAC10 fills and does not boot.
func (v vendorInfo) bootable(slots []slot) []slot {
	i := slices.IndexFunc(slots, func(s slot) bool { return path.Base(s.path) == "1" })
	if v.dellGeneration() >= 17 && i >= 0 {
		return slots[i : i+1]
	}
	return slots
}

// rank puts last the drives that are for Lenovo's uploads and console, and those without an action.
func (s slot) rank() int {
	id := strings.ToUpper(path.Base(s.path))
	return 2*rank(!strings.HasPrefix(id, "RDOC") && !strings.HasPrefix(id, "REMOTE")) + rank(s.Actions.Insert.Target != "")
}
