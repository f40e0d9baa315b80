//go:build linux

package linux

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const (
	pciDevices = "sys/bus/pci/devices"

	pciClassStorage, pciClassFloppy, pciClassEthernet = "0x01", "0x0102", "0x0200"
	pciClassSD, pciClassUSB                           = "0x0805", "0x0c03"
)

var (
	// pexEndpoints are parts of Broadcom's PCIe switches, which call themselves storage
	// controllers. A drive behind such a switch is a PCI device of its own.
	pexEndpoints = []string{"0x00b2", "0x02b0", "0x02b1", "0x02b2", "0xc010", "0xc012", "0xc030", "0xc034"}
	// fabricVendors are Emulex, its ServerEngines and Chelsio, whose storage functions are all iSCSI or Fibre Channel.
	fabricVendors = []string{"0x10df", "0x19a2", "0x1425"}
)

// driverless returns the PCI devices of a class that no driver has taken.
func (t tree) driverless(class, kind string) []api.IgnoredDisk {
	var found []api.IgnoredDisk
	for _, address := range t.list(pciDevices) {
		dir := path.Join(pciDevices, address)
		if !strings.HasPrefix(t.text(dir, "class"), class) || t.driver(dir) != "" {
			continue
		}
		vendor, device := t.text(dir, "vendor"), t.text(dir, "device")
		entry := api.IgnoredDisk{Name: "pci-" + address, Opaque: class == pciClassStorage, Reason: fmt.Sprintf(
			"%s (%s:%s) with no working driver; the ramdisk may lack its module or firmware", kind, vendor, device)}
		switch {
		case vendor == "0x1000" && slices.Contains(pexEndpoints, device), strings.HasPrefix(t.text(dir, "class"), pciClassFloppy):
			continue
		case entry.Opaque && slices.Contains(fabricVendors, vendor):
			entry.Opaque, entry.Reason = false, fmt.Sprintf("an adapter (%s:%s) for a storage network, where other machines may use the volumes", vendor, device)
		}
		found = append(found, entry)
	}
	return found
}

// hiddenStorage returns the storage that Linux knows of and has no block device for.
func (t tree) hiddenStorage() []api.IgnoredDisk {
	found := t.driverless(pciClassStorage, "a storage controller")
	for _, address := range t.list(pciDevices) {
		if t.number(pciDevices, address, "remapped_nvme") > 0 {
			found = append(found, api.IgnoredDisk{Name: "pci-" + address, Opaque: true,
				Reason: "a SATA controller that hides NVMe drives; change its mode from RAID to AHCI in the firmware's setup"})
		}
	}
	if strings.Contains(string(t.bytes("proc/iomem")), " : Persistent Memory") && !t.exists("sys/block/pmem0") {
		found = append(found, api.IgnoredDisk{Name: "pmem", Opaque: true, Reason: "persistent memory, for which the ramdisk has no driver"})
	}
	return found
}

// starting returns the devices that have a driver, and may not be showing all of their disks yet.
func (t tree) starting() (found []api.IgnoredDisk) {
	add := func(dir, what string) {
		found = append(found, t.startingDevice(dir, what))
	}
	for _, name := range t.list("sys/class/nvme") {
		dir := "sys/class/nvme/" + name
		if state := t.text(dir, "state"); state != "live" {
			add(dir, "an NVMe drive in the state "+state)
			// The kernel has given up on these, so waiting would not help.
			found[len(found)-1].Starting = state != "dead" && !strings.HasPrefix(state, "deleting")
		}
	}
	for _, name := range t.list("sys/class/scsi_host") {
		// A SATA port finds its drive in this state too.
		if dir := "sys/class/scsi_host/" + name; t.text(dir, "state") == "recovery" {
			add(dir, "a storage controller that is resetting a port")
		}
	}
	for _, name := range t.list("sys/bus/scsi/devices") {
		if dir := "sys/bus/scsi/devices/" + name; t.driver(dir) == "sd" && len(t.list(dir, "block")) == 0 {
			add(dir, "a drive that has not answered yet")
		}
	}
	return found
}

func (t tree) startingDevice(dir, what string) api.IgnoredDisk {
	return api.IgnoredDisk{Name: lastingName(api.Disk{Name: path.Base(dir), BusPath: t.busPath(t.resolve(dir), "")}), Reason: what, Opaque: true, Starting: true}
}
