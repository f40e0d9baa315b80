//go:build linux

package linux

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

var (
	hctlPattern = regexp.MustCompile(`^\d+:\d+:\d+:\d+$`)
	// fabricPattern finds Fibre Channel, iSCSI and NVMe over fabrics in a device's path.
	fabricPattern = regexp.MustCompile(`/(rport-\d+:[\d-]+|session\d+|nvme-fabrics)(/|$)`)
	// emmcBootPattern matches the small areas of an eMMC chip that hold a board's firmware. Linux makes them read-only.
	emmcBootPattern = regexp.MustCompile(`^mmcblk\d+boot\d$`)
)

var kindByPrefix = map[string]string{
	"sr": "a CD drive", "fd": "a floppy drive", "loop": "a loop device", "zram": "held in memory", "ram": "held in memory",
}

// disks returns the machine's own disks, and every other block device.
func (t tree) disks() (disks []api.Disk, ignored []api.IgnoredDisk) {
	sasPaths := map[api.Disk]string{}
	arrayVolumes := map[string]bool{} // by the name of the first path
	for _, name := range t.list("sys/block") {
		if t.text("sys/block", name, "hidden") == "1" {
			continue // one path to an NVMe namespace, with no device file
		}
		device := t.deviceOf(name)
		disk := t.disk(name, device)
		reason := t.whyIgnored(name, device, disk)
		// RAID controllers can give every volume one WWN, so only SAS drives are merged.
		if reason == "" && disk.WWN != "" && disk.Serial != "" && strings.Contains(device, "/end_device-") {
			identity := api.Disk{WWN: disk.WWN, Serial: disk.Serial, SizeBytes: disk.SizeBytes}
			if first, ok := sasPaths[identity]; ok {
				reason = "another path to " + first
				arrayVolumes[first] = arrayVolumes[first] || t.hasPortGroups(device)
			} else {
				sasPaths[identity] = disk.Name
			}
		}
		switch unwipeable := t.whyUnwipeable(name, disk); {
		case reason != "":
			ignored = append(ignored, api.IgnoredDisk{Name: disk.Name, Reason: reason})
		case unwipeable != "":
			ignored = append(ignored, api.IgnoredDisk{Name: lastingName(disk), Reason: unwipeable + " (" + disk.Name + ")", Opaque: true})
		default:
			disks = append(disks, disk)
		}
	}
	for _, disk := range disks {
		if arrayVolumes[disk.Name] {
			ignored = append(ignored, api.IgnoredDisk{Name: disk.Name, Reason: "a multipath volume of a storage array, where other machines may use it"})
		}
	}
	return slices.DeleteFunc(disks, func(disk api.Disk) bool { return arrayVolumes[disk.Name] }), ignored
}

// hasPortGroups reports whether a SCSI device has ALUA. An array's volumes do, and a drive with two ports does not.
func (t tree) hasPortGroups(device string) bool {
	inquiry := t.bytes(device, "inquiry")
	return len(inquiry) > 5 && inquiry[5]&0x30 != 0
}

// deviceOf returns the folder of the hardware behind a block device, if any.
func (t tree) deviceOf(name string) string {
	device := t.resolve("sys/block", name, "device")
	if strings.HasPrefix(path.Base(device), "nvme-subsys") {
		for _, entry := range t.list(device) {
			if strings.HasPrefix(entry, "nvme") && t.exists(device, entry, "transport") {
				return t.resolve(device, entry)
			}
		}
	}
	return device
}

func (t tree) disk(name, device string) api.Disk {
	block := "sys/block/" + name
	disk := api.Disk{
		Name:       "/dev/" + strings.ReplaceAll(name, "!", "/"),
		SizeBytes:  t.number(block, "size") * 512, // whatever the sector size
		SectorSize: int(t.number(block, "queue/logical_block_size")),
		Rotational: t.text(block, "queue/rotational") == "1",
	}
	if device == "" {
		return disk
	}
	switch {
	case t.text(block, "ro") == "1":
		disk.Restriction = api.DiskReadOnly
	case t.text(block, "queue/zoned") == "host-managed":
		disk.Restriction = api.DiskZoned
	}
	disk.Removable = t.usbDevice(device) != "" || t.text(device, "type") == "SD"
	disk.BusPath = t.busPath(device, t.text(block, "nsid"))
	disk.Vendor = t.text(device, "vendor")
	disk.Model = cmp.Or(ataModel(t.bytes(device, "vpd_pg89")), t.text(device, "model"), t.text(device, "name"))
	disk.Serial = cmp.Or(t.text(block, "serial"), t.text(device, "serial"))
	if page := t.bytes(device, "vpd_pg80"); disk.Serial == "" && len(page) > 4 {
		disk.Serial = trim(page[4:])
	}
	// These are udev's spellings, which root disk hints are copied from.
	disk.WWN = t.text(block, "wwid")
	if kind, id, _ := strings.Cut(t.text(device, "wwid"), "."); kind == "naa" || kind == "eui" {
		disk.WWN = "0x" + id
	}
	if hctlPattern.MatchString(path.Base(device)) {
		disk.HCTL = path.Base(device)
	}
	return disk
}

// ataModel returns a SATA drive's whole model, which SCSI cuts to 16 letters.
func ataModel(page []byte) string {
	const at, size = 60 + 27*2, 40 // words 27 to 46 of IDENTIFY DEVICE
	if len(page) < at+size {
		return ""
	}
	model := make([]byte, size)
	for i := range model {
		model[i] = page[at+(i^1)]
	}
	return trim(model)
}

func (t tree) whyIgnored(name, device string, disk api.Disk) string {
	switch kind := kindByPrefix[strings.TrimRight(name, "0123456789")]; {
	case kind != "":
		return kind
	case device == "":
		return "not backed by hardware"
	case emmcBootPattern.MatchString(name):
		return "a boot area of an eMMC chip, which is for firmware"
	case t.isBMCDrive(device, disk):
		return "virtual media of the BMC"
	case fabricPattern.MatchString(device):
		return "on a storage network, where other machines may use it"
	case disk.SizeBytes == 0 && t.text("sys/block", name, "removable") == "1":
		return "a slot with no medium"
	}
	return ""
}

// whyUnwipeable says why a disk of the machine's own, which may well hold data, is out of reach.
func (t tree) whyUnwipeable(name string, disk api.Disk) string {
	switch {
	case disk.SizeBytes == 0:
		return "a drive whose size is zero, as with sectors of 520 bytes or a format that broke off"
	case disk.Restriction == api.DiskReadOnly && !t.exists("sys/block", name, "nsid"): // only NVMe can be told to erase itself
		return "a read-only drive"
	}
	return ""
}

// lastingName names storage that is out of reach. An operator can accept it as
// empty by this name, so it must not pass to another device as /dev names do.
func lastingName(disk api.Disk) string {
	name := cmp.Or(disk.BusPath, disk.Name)
	if disk.Serial != "" {
		name += " (serial " + disk.Serial + ")"
	}
	return name
}

var (
	pciPattern = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	usbPattern = regexp.MustCompile(`^\d+-([\d.]+:\d+\.\d+)$`)
	ataPattern = regexp.MustCompile(`^ata\d+$`)
)

// busPath returns the name that udev gives a disk under /dev/disk/by-path.
func (t tree) busPath(device, nvmeNamespace string) string {
	var names []string
	parts := strings.Split(device, "/")
	for i, part := range parts {
		switch {
		case pciPattern.MatchString(part):
			if i+1 == len(parts) || !pciPattern.MatchString(parts[i+1]) { // else a bridge
				names = append(names, "pci-"+part)
			}
		case i > 0 && parts[i-1] == "platform":
			names = append(names, "platform-"+part)
		case usbPattern.MatchString(part):
			names = append(names, "usb-0:"+usbPattern.FindStringSubmatch(part)[1])
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case nvmeNamespace != "":
		names = append(names, "nvme-"+nvmeNamespace)
	case hctlPattern.MatchString(path.Base(device)):
		names = append(names, t.scsiPath(device))
	}
	return strings.Join(names, "-")
}

func (t tree) scsiPath(device string) string {
	var host, channel, target, lun int
	_, _ = fmt.Sscanf(path.Base(device), "%d:%d:%d:%d", &host, &channel, &target, &lun) // the pattern has matched
	// Host numbers depend on the order of probing, so count from the controller's first.
	first := host
	for dir := device; dir != "."; dir = path.Dir(dir) {
		switch name := path.Base(dir); {
		case strings.HasPrefix(name, "end_device-"):
			return fmt.Sprintf("sas-%s-lun-%d", t.sasPort(dir), lun)
		case ataPattern.MatchString(name):
			port := t.text(dir, "ata_port", name, "port_no")
			if channel != 0 { // behind a port multiplier
				return fmt.Sprintf("ata-%s.%d.0", port, channel)
			}
			return fmt.Sprintf("ata-%s.%d", port, target)
		case name == "host"+strconv.Itoa(host):
			for _, sibling := range t.list(path.Dir(dir)) {
				if n, err := strconv.Atoi(strings.TrimPrefix(sibling, "host")); err == nil {
					first = min(first, n)
				}
			}
		}
	}
	return fmt.Sprintf("scsi-%d:%d:%d:%d", host-first, channel, target, lun)
}

func (t tree) sasPort(end string) string {
	attribute := func(dir, name string) string { return t.text(dir, "sas_device", path.Base(dir), name) }
	port := path.Dir(end)
	if t.number(port, "sas_port", path.Base(port), "num_phys") > 1 {
		return attribute(end, "sas_address")
	}
	phy := "phy" + attribute(end, "phy_identifier")
	if expander := attribute(path.Dir(port), "sas_address"); expander != "" {
		return "exp" + expander + "-" + phy
	}
	return phy
}
