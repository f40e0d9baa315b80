package api

import "time"

// Inventory is everything that an inspection found.
type Inventory struct {
	Source      InspectMode   `json:"source"`
	At          time.Time     `json:"at,omitzero"`
	System      System        `json:"system"`
	BootMode    BootMode      `json:"bootMode,omitempty"`
	SecureBoot  *bool         `json:"secureBoot,omitempty"`
	SBATLevel   string        `json:"sbatLevel,omitempty" doc:"With Secure Boot on, the oldest generations of boot loaders that the machine starts, such as shim,4 grub,5."`
	Health      string        `json:"health,omitempty" doc:"As the BMC rates the machine: OK, Warning or Critical."`
	Firmware    []Firmware    `json:"firmware,omitempty"`
	CPU         CPU           `json:"cpu"`
	MemoryBytes int64         `json:"memoryBytes"`
	DIMMs       []DIMM        `json:"dimms,omitempty"`
	PCI         []PCIDevice   `json:"pci,omitempty"`
	NICs        []NIC         `json:"nics,omitempty"`
	Disks       []Disk        `json:"disks,omitempty"`
	Ignored     []IgnoredDisk `json:"ignoredDisks,omitempty" doc:"Block devices that are never written or wiped."`

	DiskHealth  []DiskHealth `json:"diskHealth,omitempty"`
	Neighbours  []Neighbour  `json:"neighbours,omitempty" doc:"Left out of a claim's inventory."`
	RefreshedAt time.Time    `json:"refreshedAt,omitzero" doc:"When the BMC's part of an agent's inventory was read again, with the host in service."`
}

// Firmware is the version of one part's firmware. The names "BIOS" and "BMC" mean the same on every machine.
type Firmware struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// System identifies a machine.
type System struct {
	Manufacturer string `json:"manufacturer,omitempty"`
	Model        string `json:"model,omitempty"`
	Serial       string `json:"serial,omitempty"`
	UUID         string `json:"uuid,omitempty"`
}

// CPU describes a machine's processors.
type CPU struct {
	Arch    string `json:"arch,omitempty" doc:"As Go spells it: amd64, arm64."`
	Model   string `json:"model,omitempty"`
	Sockets int    `json:"sockets,omitempty"`
	Threads int    `json:"threads" doc:"Logical processors in all."`
}

// GPUs counts the GPUs.
func (inv *Inventory) GPUs() (n int) {
	for _, device := range inv.PCI {
		if device.GPU {
			n++
		}
	}
	return n
}

// NIC is a network interface.
type NIC struct {
	Name      string `json:"name,omitempty"`
	MAC       string `json:"mac"`
	LinkUp    bool   `json:"linkUp,omitempty"`
	SpeedMbps int    `json:"speedMbps,omitempty"`
	Driver    string `json:"driver,omitempty"`
}

// Disk is a drive or RAID volume.
type Disk struct {
	Name        string          `json:"name" doc:"Such as /dev/sda. It can differ on the next boot."`
	BusPath     string          `json:"busPath,omitempty" doc:"As under /dev/disk/by-path."`
	SizeBytes   int64           `json:"sizeBytes"`
	SectorSize  int             `json:"sectorSize,omitempty"`
	Rotational  bool            `json:"rotational"`
	Vendor      string          `json:"vendor,omitempty"`
	Model       string          `json:"model,omitempty"`
	Serial      string          `json:"serial,omitempty"`
	WWN         string          `json:"wwn,omitempty"`
	HCTL        string          `json:"hctl,omitempty"`
	Removable   bool            `json:"removable,omitempty" doc:"It is on USB, or is an SD card, so only hints can make it the root disk."`
	Restriction DiskRestriction `json:"restriction,omitempty" doc:"Why it can be wiped but cannot be the root disk: zoned, read-only, detached or foreign-format."`
}

// DiskRestriction says why a disk cannot take an image.
type DiskRestriction string

// The restrictions.
const (
	// DiskZoned is a drive that takes writes only in order.
	DiskZoned DiskRestriction = "zoned"
	// DiskReadOnly is an NVMe namespace that refuses writes.
	DiskReadOnly DiskRestriction = "read-only"
	// DiskDetached is an NVMe namespace that is attached to no controller.
	DiskDetached DiskRestriction = "detached"
	// DiskForeignFormat is an NVMe namespace whose format Linux cannot use, such as one with extended metadata.
	DiskForeignFormat DiskRestriction = "foreign-format"
)

// IgnoredDisk is a block device that is not one of the machine's own disks, or storage that the agent cannot reach.
type IgnoredDisk struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Opaque marks storage of the machine's own that the agent cannot reach, such as a controller with no driver.
	Opaque bool `json:"opaque,omitempty" doc:"There may be disks behind it that the agent cannot see."`
	// Starting marks opaque storage that may yet come within reach.
	Starting bool `json:"starting,omitempty" doc:"It was still starting when the agent stopped waiting."`
}

// Hardware is the summary of an inventory that a host's status carries.
type Hardware struct {
	System
	Arch        string   `json:"arch,omitempty"`
	CPUs        int      `json:"cpus,omitempty"`
	MemoryBytes int64    `json:"memoryBytes,omitempty"`
	DiskBytes   []int64  `json:"diskBytes,omitempty" doc:"The size of each disk."`
	MACs        []string `json:"macs,omitempty"`
	Health      string   `json:"health,omitempty" doc:"As the BMC last rated the machine: OK, Warning or Critical."`

	GPUs         int    `json:"gpus,omitempty"`
	FailingDisks string `json:"failingDisks,omitempty" doc:"The drives that reported failure when they were last asked, in words."`
}

// Critical says why the machine needs attention and is not free in a pool, or returns "". hw can be nil.
func (hw *Hardware) Critical() string {
	switch {
	case hw == nil:
		return ""
	case hw.FailingDisks != "":
		return hw.FailingDisks
	case hw.Health == HealthCritical:
		return "the BMC rates the machine's health as Critical"
	}
	return ""
}

// DiskHints picks the root disk, which must match every hint that is set.
type DiskHints struct {
	DevicePath     string `json:"devicePath,omitempty" doc:"/dev/NAME or /dev/disk/by-path/NAME."`
	HCTL           string `json:"hctl,omitempty"`
	Serial         string `json:"serial,omitempty"`
	WWN            string `json:"wwn,omitempty"`
	ModelContains  string `json:"modelContains,omitempty"`
	VendorContains string `json:"vendorContains,omitempty"`
	MinSizeGiB     int64  `json:"minSizeGiB,omitempty"`
	Rotational     *bool  `json:"rotational,omitempty"`
}
