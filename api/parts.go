package api

import "time"

// The ratings of a machine's or a part's health, and the severities of a SELEntry. They are spelled as in Redfish.
const (
	HealthOK       = "OK"
	HealthWarning  = "Warning"
	HealthCritical = "Critical"
)

// DIMM is a memory module.
type DIMM struct {
	Slot         string `json:"slot"`
	SizeBytes    int64  `json:"sizeBytes"`
	Type         string `json:"type,omitempty" doc:"Such as DDR5."`
	SpeedMTs     int    `json:"speedMTs,omitempty" doc:"The speed that it runs at, in megatransfers a second."`
	Manufacturer string `json:"manufacturer,omitempty"`
	PartNumber   string `json:"partNumber,omitempty"`
	Serial       string `json:"serial,omitempty"`
	Health       string `json:"health,omitempty" doc:"As the BMC rates it: OK, Warning or Critical."`
}

// PCIDevice is a function on the PCI bus or, where a BMC lists it, a whole card.
type PCIDevice struct {
	Address  string   `json:"address,omitempty" doc:"Such as 0000:3b:00.0. Only the agent knows it."`
	Slot     string   `json:"slot,omitempty" doc:"The BMC's name for the device."`
	Class    PCIClass `json:"class,omitempty" doc:"storage, network, display, accelerator or other."`
	VendorID string   `json:"vendorID,omitempty" doc:"Four hexadecimal digits, such as 10de."`
	DeviceID string   `json:"deviceID,omitempty"`
	Model    string   `json:"model,omitempty" doc:"Only a BMC knows it."`
	Driver   string   `json:"driver,omitempty" doc:"The ramdisk's, which has none for GPUs."`
	GPU      bool     `json:"gpu,omitempty" doc:"A GPU or other accelerator. The BMC's own VGA is not one."`
}

// PCIClass says what a PCI device is for.
type PCIClass string

// The classes of PCI device.
const (
	PCIStorage     PCIClass = "storage"
	PCINetwork     PCIClass = "network"
	PCIDisplay     PCIClass = "display"
	PCIAccelerator PCIClass = "accelerator"
	PCIOther       PCIClass = "other"
)

// DiskHealth is what the agent or the BMC says of one drive. A drive that both see has two.
// It is apart from Disk, which says which disk it is and must stay the same as the drive ages.
type DiskHealth struct {
	Name         string      `json:"name" doc:"As the source names the drive."`
	Serial       string      `json:"serial,omitempty"`
	Source       InspectMode `json:"source"`
	Health       string      `json:"health,omitempty" doc:"OK, Warning, or Critical if the drive reports failure. Left out if it gave no verdict."`
	Problem      string      `json:"problem,omitempty"`
	WearPercent  *int        `json:"wearPercent,omitempty" doc:"How much of an SSD's rated life is used. It can pass 100."`
	PowerOnHours int64       `json:"powerOnHours,omitempty"`
	MediaErrors  int64       `json:"mediaErrors,omitempty" doc:"NVMe's count of media errors, or an ATA drive's reallocated and pending sectors."`
}

// Neighbour is the switch port, or other device, that a NIC has heard from by LLDP. Anything on the link can claim to be one.
type Neighbour struct {
	MAC        string    `json:"mac" doc:"The machine's own NIC."`
	Chassis    string    `json:"chassis" doc:"The switch's id, most often a MAC address."`
	Port       string    `json:"port"`
	PortName   string    `json:"portName,omitempty" doc:"The port's description."`
	SystemName string    `json:"systemName,omitempty"`
	VLAN       int       `json:"vlan,omitempty" doc:"The port's untagged VLAN."`
	At         time.Time `json:"at,omitzero" doc:"When it was last reported."`
}

// HardwareSummary groups hosts by identical hardware.
type HardwareSummary struct {
	Hosts  int             `json:"hosts"`
	Groups []HardwareGroup `json:"groups" doc:"The largest first, and 256 at most."`
	Others int             `json:"others,omitempty" doc:"The hosts of the groups that are left out."`
}

// HardwareGroup is hosts that have the same parts.
type HardwareGroup struct {
	Count       int              `json:"count"`
	Hosts       []Ref            `json:"hosts" doc:"The first 100."`
	Parts       []Part           `json:"parts"`
	Like        int              `json:"like,omitempty" doc:"The earlier group that is most like this one, counting from 1."`
	Differences []PartDifference `json:"differences,omitempty" doc:"How it differs from that group."`
}

// Part is so many parts of one make.
type Part struct {
	Kind  PartKind `json:"kind" doc:"system, cpu, memory, dimm, gpu, disk, nic, pci, or source for where the inventory came from."`
	Name  string   `json:"name" doc:"For people to read."`
	Count int      `json:"count"`
}

// PartDifference is a part of which two groups have different numbers.
type PartDifference struct {
	Part
	Usual int `json:"usual" doc:"How many the other group has."`
}

// PartKind says what a Part is.
type PartKind string

// The kinds of part.
const (
	PartSystem PartKind = "system"
	PartCPU    PartKind = "cpu"
	PartMemory PartKind = "memory"
	PartDIMM   PartKind = "dimm"
	PartGPU    PartKind = "gpu"
	PartDisk   PartKind = "disk"
	PartNIC    PartKind = "nic"
	PartPCI    PartKind = "pci"
	PartSource PartKind = "source"
)
