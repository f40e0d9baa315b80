package api

import "time"

// The verbs that boot a host into something other than its OS, and back.
const (
	VerbRescue   Verb = "rescue"
	VerbUnrescue Verb = "unrescue"
	VerbBootOnce Verb = "boot-once"
)

// Rescue asks for a live system to be booted on a provisioned host, in place of its OS.
type Rescue struct {
	Image    string `json:"image" doc:"The name of a live-iso or netboot image, or the URL of a live ISO. With initrd, the URL of a kernel."`
	Checksum string `json:"checksum,omitempty" doc:"A digest, or the URL of a checksum file. Only with a URL."`
	Netboot

	AllowUnbootable bool `json:"allowUnbootable,omitempty" doc:"Accept an ISO or a kernel that does not look bootable."`
	Hard            bool `json:"hard,omitempty" doc:"Do not ask the OS to shut down first."`
}

// Netboot is what goes with a kernel to make a system that boots from the network.
type Netboot struct {
	Initrd         string `json:"initrd,omitempty" doc:"The URL of the kernel's initrd. Returned without its query."`
	InitrdChecksum string `json:"initrdChecksum,omitempty" doc:"A digest, or the URL of a checksum file. The default is the kernel's checksum file."`
	KernelArgs     string `json:"kernelArgs,omitempty" doc:"The kernel's command line, of up to 1,024 bytes. Those of a rescue follow those of its named image."`
}

// Unrescue asks for a rescue to end, and for the host's OS to be booted.
type Unrescue struct {
	Hard bool `json:"hard,omitempty" doc:"Do not ask the rescue system to shut down first."`
}

// RescueStatus is the live system that a host boots in place of its OS.
type RescueStatus struct {
	Image     string    `json:"image" doc:"The image's name, or its URL without the query."`
	ImageKind ImageKind `json:"imageKind"`
	Since     time.Time `json:"since"`
}

// BootDevice is something that a machine can be told to boot.
type BootDevice string

// The boot devices.
const (
	BootDisk    BootDevice = "disk"
	BootNetwork BootDevice = "network"
	BootCD      BootDevice = "cd"
	// BootSetup is the firmware's own set-up.
	BootSetup BootDevice = "setup"
)

// BootOnce picks the device of a host's next boot only.
type BootOnce struct {
	Device BootDevice `json:"device" enum:"disk,network,cd,setup"`
	Reboot bool       `json:"reboot,omitempty" doc:"Reboot now, or power on a machine that is off."`
	Hard   bool       `json:"hard,omitempty" doc:"With reboot, do not ask the OS to shut down first."`
}
