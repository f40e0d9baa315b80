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
)
