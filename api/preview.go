package api

// Action says what one request would do to a host or a claim if it were made now.
type Action struct {
	Verb    Verb        `json:"verb" doc:"More verbs may be added."`
	Power   PowerAction `json:"power,omitempty" doc:"For the verb power, which is listed once for each of on, off and reboot."`
	Refusal *Error      `json:"refusal,omitempty" doc:"Why the request would be refused. A refused action has no effect and no summary."`
	Effect  Effect      `json:"effect"`
	Summary string      `json:"summary,omitempty" doc:"For people: it completes 'This will ...' and names no host. The words may change."`
}

// Effect is what a request would do to a machine if every step succeeded.
type Effect struct {
	Wipe     CleaningMode `json:"wipe,omitempty" enum:"metadata,full" doc:"How the disks are wiped, if they are."`
	Write    bool         `json:"write,omitempty" doc:"The root disk is overwritten, and its mirror if it has one."`
	LiveISO  bool         `json:"liveISO,omitempty" doc:"The machine is given a live ISO or a rescue system, which is not written but can reach every disk."`
	Volumes  bool         `json:"volumes,omitempty" doc:"RAID volumes that are not as declared are deleted, and others are made."`
	PowerOff bool         `json:"powerOff,omitempty" doc:"Whatever the machine runs is stopped, for good or by a restart."`
}

// RisksData reports whether data on the disks would or could be lost.
func (e Effect) RisksData() bool { return e.Wipe != "" || e.Write || e.LiveISO || e.Volumes }

// ActionOptions are the parts of a request that change what it would do.
type ActionOptions struct {
	// Delete is the options of the delete.
	Delete DeleteOptions
	// Mode is the mode of the clean.
	Mode CleaningMode
	// Image is the name of the stored image to provision, or to rescue with. For a URL, give ImageKind instead.
	Image     string
	ImageKind ImageKind
	// RootDisk and Mirroring are those of the provision or the rebuild.
	RootDisk DiskHints
	Mirroring
}
