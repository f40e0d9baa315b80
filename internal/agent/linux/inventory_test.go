//go:build linux

package linux

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// files are contents by path. One that starts with "->" is a link to a path in the tree.
type files map[string]string

func (f files) write(t *testing.T, sys tree, dir string) {
	t.Helper()
	for name, content := range f {
		path := sys.path(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, ok := strings.CutPrefix(content, "->"); ok && err == nil {
			if err = os.MkdirAll(sys.path(target), 0o755); err == nil {
				err = os.Symlink(sys.path(target), path)
			}
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		expect.NoError(t, err)
	}
}

const pciRoot = "sys/devices/pci0000:00/"

// addDisk adds a disk of 1 MiB, whose attributes are relative to its folder in sys/block.
func addDisk(t *testing.T, sys tree, name, device string, attributes files) {
	t.Helper()
	base := files{"size": "2048\n", "queue/logical_block_size": "512\n"}
	if device != "" {
		base["device"] = "->" + device
	}
	base.write(t, sys, "sys/block/"+name)
	attributes.write(t, sys, "sys/block/"+name)
}

func TestDisks(t *testing.T) {
	const expander = pciRoot + "0000:03:00.0/host0/port-0:0/expander-0:0/"
	for _, c := range []struct {
		name, device      string
		attributes, other files
		want              api.Disk
	}{
		{
			"sda", pciRoot + "0000:00:17.0/ata5/host4/target4:0:0/4:0:0:0",
			files{
				"queue/rotational": "1\n", "device/vendor": "ATA     \n", "device/model": "Samsung SSD 870 \n",
				"device/vpd_pg80": "\x00\x80\x00\x0a    S6PN01", "device/wwid": "naa.5002538f01\n",
				"device/vpd_pg89": strings.Repeat("\x00", 114) + "aSsmnu gSS D78 0VE OT1 B" + strings.Repeat(" ", 16),
			},
			files{pciRoot + "0000:00:17.0/ata5/ata_port/ata5/port_no": "3\n"},
			api.Disk{BusPath: "pci-0000:00:17.0-ata-3.0", Rotational: true, Vendor: "ATA", Model: "Samsung SSD 870 EVO 1TB", Serial: "S6PN01", WWN: "0x5002538f01", HCTL: "4:0:0:0"},
		},
		{
			"sdb", pciRoot + "0000:00:02.0/0000:18:00.0/host3/target3:2:1/3:2:1:0",
			files{"device/model": "Virtual Disk\n", "device/wwid": "t10.DELL x\n", "queue/logical_block_size": "4096\n"}, nil,
			api.Disk{BusPath: "pci-0000:18:00.0-scsi-0:2:1:0", Model: "Virtual Disk", HCTL: "3:2:1:0", SectorSize: 4096},
		},
		{
			"sdc", expander + "port-0:0:4/end_device-0:0:4/target0:0:4/0:0:4:0", nil,
			files{
				expander + "sas_device/expander-0:0/sas_address":                                    "0x500304\n",
				expander + "port-0:0:4/end_device-0:0:4/sas_device/end_device-0:0:4/phy_identifier": "7\n",
			},
			api.Disk{BusPath: "pci-0000:03:00.0-sas-exp0x500304-phy7-lun-0", HCTL: "0:0:4:0"},
		},
		{
			"sdd", pciRoot + "0000:00:14.0/usb2/2-3/2-3.1/2-3.1:1.0/host6/target6:0:0/6:0:0:0", files{"device/model": "Internal SD-CARD"},
			files{pciRoot + "0000:00:14.0/usb2/idVendor": "1d6b\n", pciRoot + "0000:00:14.0/usb2/2-3/2-3.1/idVendor": "0424\n"},
			api.Disk{BusPath: "pci-0000:00:14.0-usb-0:3.1:1.0-scsi-0:0:0:0", Model: "Internal SD-CARD", HCTL: "6:0:0:0", Removable: true},
		},
		{
			"mmcblk0", pciRoot + "0000:00:1e.6/mmc_host/mmc0/mmc0:0001", files{"device/type": "SD\n"}, nil,
			api.Disk{BusPath: "pci-0000:00:1e.6", Removable: true},
		},
		{
			"mmcblk1", pciRoot + "0000:00:1c.0/mmc_host/mmc1/mmc1:0001", files{"device/type": "MMC\n"}, nil,
			api.Disk{BusPath: "pci-0000:00:1c.0"},
		},
		{
			"vda", pciRoot + "0000:00:04.0/virtio1", files{"serial": "V\x1b1"}, nil,
			api.Disk{BusPath: "pci-0000:00:04.0", Serial: "V 1"},
		},
		{
			"nvme0n2", pciRoot + "0000:00:0e.0/pci10000:e0/10000:e0:06.0/10000:e1:00.0/nvme/nvme0",
			files{"nsid": "2\n", "wwid": "eui.0025\n", "device/serial": "N1   \n", "device/model": "PM9A3  \n"}, nil,
			api.Disk{BusPath: "pci-0000:00:0e.0-pci-10000:e1:00.0-nvme-2", Model: "PM9A3", Serial: "N1", WWN: "eui.0025"},
		},
		{
			"nvme1n1", "sys/devices/virtual/nvme-subsystem/nvme-subsys1",
			files{"nsid": "1\n", "device/nvme1": "->" + pciRoot + "0000:05:00.0/nvme/nvme1"},
			files{pciRoot + "0000:05:00.0/nvme/nvme1/transport": "pcie\n", pciRoot + "0000:05:00.0/nvme/nvme1/serial": "N2\n", "sys/block/nvme1c1n1/hidden": "1\n"},
			api.Disk{BusPath: "pci-0000:05:00.0-nvme-1", Serial: "N2"},
		},
	} {
		sys := tree(t.TempDir())
		addDisk(t, sys, c.name, c.device, c.attributes)
		c.other.write(t, sys, "")
		c.want.Name, c.want.SizeBytes, c.want.SectorSize = "/dev/"+c.name, 1<<20, max(c.want.SectorSize, 512)
		if disks, ignored := sys.disks(); !slices.Equal(disks, []api.Disk{c.want}) || ignored != nil {
			t.Errorf("got %+v, ignoring %v\nwant %+v", disks, ignored, c.want)
		}
	}
}

func TestIgnoredDisks(t *testing.T) {
	const scsi, usb = pciRoot + "0000:01:00.0/host0/", pciRoot + "0000:00:14.0/usb1/"
	sys := tree(t.TempDir())
	files{"1-1/idVendor": "413c\n", "1-2/idVendor": "046b\n"}.write(t, sys, usb)
	sameID := files{"device/wwid": "naa.5000\n", "device/serial": "S\n"}
	cases := []struct {
		name, device string
		attributes   files
		reason       string
	}{
		{"sr0", scsi + "0:0:0:0", nil, "CD"},
		{"fd0", "sys/devices/platform/floppy.0", nil, "floppy"},
		{"loop12", "", nil, "loop"},
		{"zram0", "", nil, "memory"},
		{"md127", "", nil, "hardware"},
		{"sda", scsi + "0:0:1:0", files{"size": "0\n", "removable": "1\n"}, "no medium"},
		{"mmcblk0boot1", pciRoot + "0000:00:1c.0/mmc_host/mmc0/mmc0:0001", files{"ro": "1\n"}, "eMMC"},
		{"sdb", usb + "1-1/1-1:1.0/host1/1:0:0:1", files{"device/model": "LUN 00 Media 0", "ro": "1\n"}, "BMC"},
		{"sdc", usb + "1-1/1-1:1.0/host1/1:0:0:0", files{"device/model": "Virtual Floppy"}, "BMC"},
		{"sdd", usb + "1-2/1-2:1.0/host2/2:0:0:0", nil, "BMC"},
		{"sde", scsi + "rport-0:0-3/target0:0:3/0:0:3:0", nil, "storage network"},
		{"sdf", scsi + "session1/target0:0:4/0:0:4:0", nil, "storage network"},
		{"sdg", scsi + "port-0:0/end_device-0:0/0:0:5:0", sameID, ""},
		{"sdh", scsi + "port-0:1/end_device-0:1/0:0:6:0", sameID, "another path to /dev/sdg"},
		// RAID volumes that share an identity are still two disks.
		{"sdi", scsi + "0:2:0:0", sameID, ""},
		{"sdj", scsi + "0:2:1:0", sameID, ""},
	}
	for _, c := range cases {
		addDisk(t, sys, c.name, c.device, c.attributes)
	}
	disks, ignored := sys.disks()
	for _, c := range cases {
		isDisk := slices.ContainsFunc(disks, func(d api.Disk) bool { return d.Name == "/dev/"+c.name })
		isIgnored := slices.ContainsFunc(ignored, func(d api.IgnoredDisk) bool {
			return d.Name == "/dev/"+c.name && strings.Contains(d.Reason, c.reason)
		})
		if isDisk != (c.reason == "") || isIgnored == isDisk {
			t.Errorf("%s: want the reason %q; ignored: %v", c.name, c.reason, ignored)
		}
	}
}

func TestControllerWithNoDriverIsReported(t *testing.T) {
	sys := tree(t.TempDir())
	files{
		"a/class": "0x010400\n", "a/vendor": "0x1000\n", "a/device": "0x00a5\n",
		"b/class": "0x010601\n", "b/driver": "->drivers/ahci", "c/class": "0x030000\n",
	}.write(t, sys, "sys/bus/pci/devices")
	if got := sys.inventory().Ignored; len(got) != 1 || got[0].Name != "pci-a" || !strings.Contains(got[0].Reason, "0x1000:0x00a5") {
		t.Errorf("ignored: %v", got)
	}
}

func smbiosArray(handle, use byte) string { return string([]byte{16, 6, handle, 0, 3, use, 0, 0}) }

func smbiosModule(array byte, size uint16, extended uint32) string {
	s := make([]byte, 0x20)
	s[0], s[1], s[4] = 17, 0x20, array
	binary.LittleEndian.PutUint16(s[0x0c:], size)
	binary.LittleEndian.PutUint32(s[0x1c:], extended)
	return string(s) + "DIMM\x00maker\x00\x00"
}

func TestInventory(t *testing.T) {
	sys := tree(t.TempDir())
	files{
		"proc/cpuinfo": "processor\t: 0\nmodel\t: 85\nmodel name\t: Xeon: Gold\n", "proc/meminfo": "MemTotal:   1000 kB\n",
		"sys/devices/system/cpu/cpu0/topology/physical_package_id": "0\n",
		"sys/devices/system/cpu/cpu1/topology/physical_package_id": "0\n",
		"sys/devices/system/cpu/cpu2/topology/physical_package_id": "1\n",
		"sys/devices/system/cpu/cpufreq/x":                         "",
	}.write(t, sys, "")
	files{"sys_vendor": "Maker\n", "product_name": "R1\n", "product_serial": "S1 \n", "product_uuid": "AB-cd\n"}.write(t, sys, "sys/class/dmi/id")
	files{
		"eth0/type": "1\n", "eth0/address": "52:54:00:00:00:01\n", "eth0/carrier": "1\n", "eth0/speed": "25000\n", "eth0/device/driver": "->drivers/ice",
		"eth1/type": "1\n", "eth1/address": "52:54:00:00:00:02\n", "eth1/carrier": "1\n", "eth1/speed": "-1\n", "eth1/device/x": "",
		"bond0/type": "1\n", "bond0/address": "52:54:00:00:00:01\n", "lo/type": "772\n", "lo/address": "00:00:00:00:00:00\n",
	}.write(t, sys, "sys/class/net")
	want := &api.Inventory{
		Source: api.InspectAgent, System: api.System{Manufacturer: "Maker", Model: "R1", Serial: "S1", UUID: "ab-cd"},
		BootMode: api.BootLegacy, CPU: api.CPU{Arch: runtime.GOARCH, Model: "Xeon: Gold", Sockets: 2, Threads: 3}, MemoryBytes: 1000 << 10,
		NICs: []api.NIC{
			{Name: "eth0", MAC: "52:54:00:00:00:01", LinkUp: true, SpeedMbps: 25000, Driver: "ice"},
			{Name: "eth1", MAC: "52:54:00:00:00:02", LinkUp: true},
		},
	}
	if got := sys.inventory(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}

	table := smbiosArray(1, 3) + smbiosModule(1, 16384, 0) + smbiosModule(1, 0x7fff, 65536) + smbiosModule(1, 0, 0) +
		smbiosModule(1, 0xffff, 0) + smbiosModule(1, 0x8000|512, 0) + smbiosModule(2, 16, 0) + smbiosArray(2, 5)
	files{
		"sys/firmware/dmi/tables/DMI":                    table,
		efivarsDir + "/SecureBoot-" + efiGlobal.String(): "\x06\x00\x00\x00\x01",
		efivarsDir + "/" + sbatLevelVar:                  "\x06\x00\x00\x00sbat,1,2025021800\nshim,4\ngrub,5\n",
	}.write(t, sys, "")
	want.DIMMs = []api.DIMM{{SizeBytes: 16 << 30}, {SizeBytes: 64 << 30}, {SizeBytes: 512 << 10}}
	want.SBATLevel = "sbat,1,2025021800 shim,4 grub,5"
	want.BootMode, want.SecureBoot, want.MemoryBytes = api.BootUEFI, new(true), 80<<30+512<<10
	if got := sys.inventory(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	for n := range len(table) {
		if got := installedMemory([]byte(table[:n])); got > want.MemoryBytes+16<<20 {
			t.Errorf("a table cut at %d gives %d bytes", n, got)
		}
	}
}
