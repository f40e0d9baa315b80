package api

// Ramdisk is a preprovisioning image in the daemon's folder of them.
type Ramdisk struct {
	Name          string `json:"name"`
	Arch          string `json:"arch,omitempty"`
	KernelRelease string `json:"kernelRelease,omitempty"`
	Error         *Error `json:"error,omitempty" doc:"Why it cannot be used."`
}
