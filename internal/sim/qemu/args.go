package qemu

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// args is QEMU's command line for one boot.
//
// A boot override is expressed with bootindex. When any device has one, OVMF
// rewrites BootOrder to match and deletes the entries of devices that have
// none. So a boot from disk sets no index and leaves the choice to the
// firmware's own entries, and any other boot lists the disks after its device,
// to keep their entries. OVMF still drops one whose loader is no valid program.
func (c Config) args(device drivers.Device) []string {
	args := append(c.boardArgs(), c.firmwareArgs()...)
	next := 0
	bootIndex := func() string {
		if device != drivers.DeviceCD && device != drivers.DeviceNetwork {
			return ""
		}
		next++
		return strconv.Itoa(next)
	}

	// The drive is empty unless it is booted from: an earlier override has left
	// it first in BootOrder, where a real one-time override would not.
	drive, cd := option("if=none", "id", "cd", "media", "cdrom", "readonly", "on"), "ide-cd,drive=cd,bus=ide.0"
	if c.arm() { // The board has no SATA, and its firmware scans no SCSI id above 31.
		cd = "scsi-cd,drive=cd,bus=scsi.0,scsi-id=31"
	}
	if device == drivers.DeviceCD {
		drive, cd = option(drive, "format", "raw", "file", c.mediaPath()), option(cd, "bootindex", bootIndex())
	}
	args = append(args, "-drive", drive, "-device", cd)

	// Every NIC is plugged into one switch.
	uplink := "user,id=uplink,ipv6=off"
	if c.Tap != "" {
		uplink = option("tap,id=uplink,script=no,downscript=no,vnet_hdr=off", "ifname", c.Tap)
	}
	// With no option ROM, network boot is UEFI's own. A BIOS has none, and gets iPXE.
	card := "virtio-net-pci,romfile="
	if c.legacy() && device == drivers.DeviceNetwork {
		card = "virtio-net-pci" // QEMU fits only its default ROM to the card's PCI ids
	}
	args = append(args, "-netdev", uplink, "-netdev", "hubport,id=switch,hubid=0,netdev=uplink")
	for i, nic := range c.Hardware.NICs {
		id := fmt.Sprintf("net%d", i)
		dev := option(card, "netdev", id, "mac", nic.MAC)
		if device == drivers.DeviceNetwork {
			dev = option(dev, "bootindex", bootIndex())
		}
		args = append(args, "-netdev", option("hubport", "id", id, "hubid", "0"), "-device", dev)
	}

	for i, disk := range c.Hardware.Disks {
		id := fmt.Sprintf("disk%d", i)
		args = append(args,
			"-drive", option("if=none", "id", id, "format", "raw", "file", c.files().DiskPaths()[i],
				"cache", "unsafe", "discard", "unmap", "detect-zeroes", "unmap"),
			"-device", option(diskDevice(i, disk), "drive", id, "bootindex", bootIndex()))
	}
	return append(args, c.Args...)
}

func (c Config) boardArgs() []string {
	hw := c.Hardware
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-accel", "tcg",
		"-m", fmt.Sprintf("%dB", hw.MemoryBytes), "-smp", strconv.Itoa(hw.CPU.Threads),
		"-smbios", option("type=1", "manufacturer", hw.System.Manufacturer, "product", hw.System.Model,
			"serial", hw.System.Serial, "uuid", hw.System.UUID),
		"-chardev", option("file,id=console,append=on", "path", c.files().ConsolePath()), "-serial", "chardev:console",
		"-qmp", "stdio",
		// A fixed slot gives the disks the same bus paths whatever else is plugged in.
		"-device", "virtio-scsi-pci,id=scsi,addr=4",
		// An emulated processor has no random source, and a guest would wait for one.
		"-device", "virtio-rng-pci",
	}
}

func (c Config) firmwareArgs() []string {
	if c.legacy() {
		// SeaBIOS is QEMU's default. With no graphics it writes to the serial port.
		return []string{"-machine", "q35,smm=off,graphics=off"}
	}
	code, _ := c.firmware()
	args := []string{
		"-drive", option("if=pflash,unit=0,format=raw,readonly=on", "file", code),
		"-drive", option("if=pflash,unit=1,format=raw", "file", c.varsPath()),
	}
	// Firmware waits a minute on each kind of network boot that nothing answers.
	if c.HTTPBoot || !c.IPv6 {
		args = append(args, "-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n")
	}
	if c.HTTPBoot || c.IPv6 {
		args = append(args, "-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=n")
	}
	if c.arm() {
		return append(args, "-machine", "virt", "-cpu", "neoverse-n1")
	}
	if c.SecureBoot {
		return append(args, "-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on")
	}
	return append(args, "-machine", "q35,smm=off")
}

func diskDevice(i int, d api.Disk) string {
	var dev string
	switch {
	case strings.HasPrefix(d.Name, "/dev/nvme"):
		dev = option("nvme", "serial", cmp.Or(d.Serial, fmt.Sprintf("nvme%d", i)))
	case strings.HasPrefix(d.Name, "/dev/vd"):
		dev = option("virtio-blk-pci", "serial", d.Serial)
	default:
		rpm := "1" // SCSI's way to say solid state
		if d.Rotational {
			rpm = "7200"
		}
		dev = option("scsi-hd,bus=scsi.0", "scsi-id", strconv.Itoa(i), "serial", d.Serial,
			"vendor", d.Vendor, "product", d.Model, "wwn", d.WWN, "rotation_rate", rpm)
	}
	sector := strconv.Itoa(d.SectorSize)
	return option(dev, "logical_block_size", sector, "physical_block_size", sector)
}

// option adds keys and values to a QEMU option, leaving out empty values. A
// comma is doubled, or it would start another key.
func option(head string, pairs ...string) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		if value := pairs[i+1]; value != "" {
			head += "," + pairs[i] + "=" + strings.ReplaceAll(value, ",", ",,")
		}
	}
	return head
}
