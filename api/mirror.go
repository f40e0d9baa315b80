package api

// Mirroring asks for an OS to be written to two disks, as a Linux software RAID 1.
type Mirroring struct {
	Mirror     *bool     `json:"mirror,omitempty" doc:"Write the OS to two disks, as a software RAID 1. The default is the host's spec.mirror, and in a rebuild the last deployment's."`
	MirrorDisk DiskHints `json:"mirrorDisk,omitzero" doc:"Picks the second disk, in place of the host's spec.mirrorDisk. It implies mirror."`
}

// Wanted reports whether a mirror is asked for, and not left to a default.
func (m Mirroring) Wanted() bool {
	return m.MirrorDisk != DiskHints{} || (m.Mirror != nil && *m.Mirror)
}
