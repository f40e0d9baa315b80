package api

import "time"

// MaxKeepDisks is the most entries in a host's keep list.
const MaxKeepDisks = 64

// WipeReport says what a wipe by the agent did with each block device.
type WipeReport struct {
	At    time.Time    `json:"at"`
	Mode  CleaningMode `json:"mode"`
	Disks []DiskWipe   `json:"disks"`
}

// DiskWipe is what became of one block device.
type DiskWipe struct {
	Disk   Disk       `json:"disk"`
	Result WipeResult `json:"result"`
	Method WipeMethod `json:"method,omitempty" doc:"The last method that was tried."`
	Detail string     `json:"detail,omitempty" doc:"Why the disk failed or was left alone, or why a better method did not work."`

	Beneath *Beneath `json:"beneath,omitempty" doc:"Absent unless the disk is a RAID volume and the BMC could be read."`
}

// Beneath is what a RAID volume lay on when it was wiped.
type Beneath struct {
	Drives []ErasureDisk `json:"drives" doc:"If volumes could not be told apart, these are the drives of them all."`
}

// WipeResult is the outcome of a wipe for one block device.
type WipeResult string

// The outcomes of a wipe.
const (
	DiskWiped  WipeResult = "wiped"
	DiskFailed WipeResult = "failed"
	// DiskKept is on the host's keep list.
	DiskKept WipeResult = "kept"
	// DiskShared holds a cluster filesystem that other machines may be using.
	DiskShared WipeResult = "shared"
	// DiskIgnored is not one of the machine's own disks.
	DiskIgnored WipeResult = "ignored"
	// DiskUnreached is a drive behind a RAID controller that the wipe missed, in whole or in part.
	DiskUnreached WipeResult = "unreached"
)

// WipeMethod is how a disk was wiped. More may be added.
type WipeMethod string

// The methods of wiping.
const (
	WipeMetadata      WipeMethod = "metadata"
	WipeNVMeSanitize  WipeMethod = "nvme-sanitize"
	WipeNVMeFormat    WipeMethod = "nvme-format"
	WipeSecureDiscard WipeMethod = "secure-discard"
	WipeOverwrite     WipeMethod = "overwrite"
	// WipeDriveErase is the erase that a drive behind a RAID controller does by itself, when its BMC asks.
	WipeDriveErase WipeMethod = "drive-erase"
)
