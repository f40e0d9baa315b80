package api

// Profile declares what a machine should be. Editing it changes no machine: only a conform does.
type Profile struct {
	Meta
	Spec   ProfileSpec   `json:"spec"`
	Status ProfileStatus `json:"status"`
}

// NewProfile is a request to make a profile.
type NewProfile struct {
	NewMeta
	Spec ProfileSpec `json:"spec"`
}

// ProfileSpec is what a profile declares. Whatever it leaves out is left as it is.
type ProfileSpec struct {
	BIOS         map[string]string `json:"bios,omitempty" doc:"By the vendor's name for an attribute, or by a portable name. Numbers, true and false are given as text."`
	BIOSPassword Secret            `json:"biosPassword,omitempty" writeOnly:"true" doc:"The set-up password that the BIOS already has, for a BMC that asks for it."`
	SecureBoot   *bool             `json:"secureBoot,omitempty"`
	RAID         *RAID             `json:"raid,omitempty"`
	Firmware     []FirmwareFile    `json:"firmware,omitempty"`
	Expect       Contents          `json:"expect,omitzero" doc:"Shown as drift if it differs. A conform cannot change it."`
}

// ProfileStatus counts the hosts that name a profile.
type ProfileStatus struct {
	Hosts           int  `json:"hosts"`
	HasBIOSPassword bool `json:"hasBIOSPassword,omitempty"`

	Conforming int `json:"conforming" doc:"As they were last read. Of the hosts that neither conform nor have drifted, it is not known."`
	Drifted    int `json:"drifted"`
}

// RAID is every volume that a machine's controllers should have.
type RAID struct {
	Volumes []VolumeSpec `json:"volumes" doc:"Any other volume is deleted, so an empty list deletes them all. One that its controller cannot delete is left alone."`
}

// VolumeSpec declares one volume.
type VolumeSpec struct {
	Name       string    `json:"name,omitempty" doc:"Given to a new volume. Another name alone is not drift."`
	Level      RAIDLevel `json:"level" enum:"0,1,5,6,10,50,60"`
	SizeGiB    int64     `json:"sizeGiB,omitempty" doc:"The default is all the space."`
	Controller string    `json:"controller,omitempty" doc:"The BMC's id for it. The default is the first that can hold the volume."`
	Drives     []string  `json:"drives,omitempty" doc:"The BMC's ids for them. By default hostd picks the smallest that are alike."`
	DriveCount int       `json:"driveCount,omitempty" doc:"The default is the fewest that the level takes."`
	Rotational *bool     `json:"rotational,omitempty"`
}

// FirmwareFile declares the version of one component, and where to get it.
type FirmwareFile struct {
	Component string `json:"component" doc:"BIOS, BMC, or another name from the host's list of firmware."`
	Version   string `json:"version" doc:"As the BMC reports it. Vendors' versions have no common order, so any other is drift."`
	URL       string `json:"url,omitempty" doc:"Without one, another version is reported and cannot be mended."`
	Checksum  string `json:"checksum,omitempty" doc:"A digest, or the URL of a checksum file. A url needs one."`
}

// Contents is what a machine is expected to contain.
type Contents struct {
	Model       string `json:"model,omitempty"`
	CPUModel    string `json:"cpuModel,omitempty"`
	CPUs        int    `json:"cpus,omitempty" doc:"Logical processors in all."`
	MemoryBytes int64  `json:"memoryBytes,omitempty"`
	DIMMs       int    `json:"dimms,omitempty"`
	GPUs        *int   `json:"gpus,omitempty"`
	Disks       int    `json:"disks,omitempty"`
	NICs        int    `json:"nics,omitempty"`
}
