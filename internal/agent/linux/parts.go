//go:build linux

package linux

import (
	"cmp"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/pci"
)

// maxPCIDevices keeps an inventory within what the daemon takes from a machine that it has discovered.
const maxPCIDevices = 512

var (
	// pciClasses are by the first byte of the class code.
	pciClasses = map[string]api.PCIClass{"01": api.PCIStorage, "02": api.PCINetwork, "03": api.PCIDisplay, "12": api.PCIAccelerator}
	// chipsetClasses are bridges, system peripherals, performance counters and the like. A large processor has hundreds.
	chipsetClasses = []string{"06", "08", "11", "13", "ff"}
)

// pci lists the PCI functions, except the chipset's own and SR-IOV's virtual ones.
func (t tree) pci() (devices []api.PCIDevice) {
	for _, address := range t.list(pciDevices) {
		dir := path.Join(pciDevices, address)
		hex := func(name string) string { return strings.TrimPrefix(t.text(dir, name), "0x") }
		class := hex("class")
		if len(class) < 2 || slices.Contains(chipsetClasses, class[:2]) || t.exists(dir, "physfn") || len(devices) == maxPCIDevices {
			continue
		}
		d := api.PCIDevice{Address: address, Class: cmp.Or(pciClasses[class[:2]], api.PCIOther), VendorID: hex("vendor"), DeviceID: hex("device"), Driver: t.driver(dir)}
		d.GPU = pci.IsGPU(d)
		devices = append(devices, d)
	}
	return devices
}

// memoryTypes has Redfish's names for SMBIOS's numbers.
var memoryTypes = map[byte]string{0x18: "DDR3", 0x1a: "DDR4", 0x1e: "LPDDR4_SDRAM", 0x20: "HBM", 0x21: "HBM2", 0x22: "DDR5", 0x23: "LPDDR5_SDRAM", 0x24: "HBM3"}

// dimms lists the modules of system memory in an SMBIOS table.
func dimms(table []byte) (modules []api.DIMM) {
	const typeArray, typeModule, useSystemMemory = 16, 17, 3
	le := binary.LittleEndian
	otherUse := map[uint16]bool{} // by the handle of an array
	for s := range smbiosStructures(table) {
		if s[0] == typeArray && len(s) > 5 {
			otherUse[le.Uint16(s[2:])] = s[5] != useSystemMemory // the BIOS's flash, for one
		}
	}
	for s, texts := range smbiosStructures(table) {
		if s[0] == typeModule && len(s) >= 0x0e && !otherUse[le.Uint16(s[4:])] {
			if module := dimm(s, strings.Split(string(texts), "\x00")); module.SizeBytes > 0 {
				modules = append(modules, module)
			}
		}
	}
	return modules
}

// dimm reads a memory device. An empty slot, and a module of unknown size, have no size.
func dimm(structure []byte, texts []string) api.DIMM {
	le, s := binary.LittleEndian, make([]byte, 0x5c) // what an older version lacks reads as zero, which means unknown
	copy(s, structure)
	text := func(at int) string {
		if n := int(s[at]); n > 0 && n <= len(texts) {
			return trim([]byte(texts[n-1]))
		}
		return ""
	}
	speed := func(at, extended int) int {
		if n := le.Uint16(s[at:]); n != 0xffff {
			return int(n)
		}
		return int(le.Uint32(s[extended:]) & 0x7fffffff)
	}
	m := api.DIMM{
		Slot: text(0x10), Type: memoryTypes[s[0x12]], SpeedMTs: cmp.Or(speed(0x20, 0x58), speed(0x15, 0x54)),
		Manufacturer: text(0x17), Serial: text(0x18), PartNumber: text(0x1a),
	}
	switch size := int64(le.Uint16(s[0x0c:])); {
	case size == 0xffff:
	case size == 0x7fff:
		m.SizeBytes = int64(le.Uint32(s[0x1c:])&0x7fffffff) << 20
	case size&0x8000 != 0:
		m.SizeBytes = (size & 0x7fff) << 10
	default:
		m.SizeBytes = size << 20
	}
	return m
}

// installedMemory adds up the memory modules in an SMBIOS table.
func installedMemory(table []byte) (total int64) {
	for _, module := range dimms(table) {
		total += module.SizeBytes
	}
	return total
}
