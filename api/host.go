package api

import "time"

// Host is one machine.
type Host struct {
	Meta
	Spec   HostSpec   `json:"spec"`
	Status HostStatus `json:"status"`
}

// NewHost is a request to enrol a machine.
type NewHost struct {
	NewMeta
	Spec  HostSpec `json:"spec"`
	Login *Login   `json:"login,omitempty" doc:"Becomes a credential that belongs to the host, in place of spec.bmc.credential."`
}

// HostSpec is what the operator wants. Editing it never writes or wipes a disk.
type HostSpec struct {
	BMC         BMC          `json:"bmc"`
	MAC         string       `json:"mac,omitempty" doc:"The NIC on the provisioning network. If the network needs one and there is none, hostd sets it from the inspection."`
	Serial      string       `json:"serial,omitempty" doc:"The serial number or service tag that the machine must report. Only an administrator changes it."`
	BootMode    BootMode     `json:"bootMode,omitempty" enum:"uefi,legacy"`
	SecureBoot  bool         `json:"secureBoot,omitempty" doc:"The firmware enforces Secure Boot, so a network boot uses shim and GRUB."`
	Arch        string       `json:"arch,omitempty" enum:"amd64,arm64" doc:"Picks the ramdisk. The default is what the inventory or the firmware says. Only an administrator changes it."`
	Ramdisk     string       `json:"ramdisk,omitempty" doc:"The name of a ramdisk, in place of the architecture's. Only an administrator changes it."`
	Inspect     InspectMode  `json:"inspect,omitempty" enum:"agent,bmc,none"`
	Cleaning    CleaningMode `json:"cleaning,omitempty" enum:"metadata,full,none"`
	RootDisk    DiskHints    `json:"rootDisk,omitzero"`
	KeepDisks   []DiskHints  `json:"keepDisks,omitempty" doc:"Disks that match any of these are never wiped or written. The host then does not count as wiped."`
	Adopt       bool         `json:"adopt,omitempty" doc:"Enrol as provisioned, leaving power and disks alone."`
	AllowReboot bool         `json:"allowReboot,omitempty" doc:"Enrol a machine that is found powered on, and reboot it as needed."`
	Protected   bool         `json:"protected,omitempty" doc:"Refuse every write, wipe, power-off and delete."`
	Maintenance string       `json:"maintenance,omitempty" doc:"A reason. While it is set, everything but a delete is paused."`

	Held bool `json:"held,omitempty" doc:"hostd starts nothing by itself: it does not register or inspect the host, and no pool, claim or rollout takes it. Requests still work."`

	Mirror     bool       `json:"mirror,omitempty" doc:"Write an OS to two disks, as a software RAID 1, unless its request says otherwise."`
	MirrorDisk *DiskHints `json:"mirrorDisk,omitempty" doc:"Picks a mirror's second disk."`

	Profile string `json:"profile,omitempty" doc:"The name of a profile in the host's namespace. Naming one changes no machine."`

	RecordConsole bool `json:"recordConsole,omitempty" doc:"Keep the serial console open, and its last lines in memory. Many BMCs allow only one session."`

	Network      *Network `json:"network,omitempty" doc:"For the installed OS, and for the agent unless it has its own. Only an administrator changes it."`
	AgentNetwork *Network `json:"agentNetwork,omitempty" doc:"Replaces network for the agent. An empty one means DHCP on every NIC. Only an administrator changes it."`
}

// BMC says how to reach a host's management controller.
type BMC struct {
	Address     string `json:"address,omitempty" doc:"Its scheme picks the driver. Without one the host is discovered."`
	Credential  string `json:"credential,omitempty" doc:"The name of a credential in the host's namespace."`
	CACert      string `json:"caCert,omitempty" doc:"PEM certificates to check the BMC's against."`
	Fingerprint string `json:"fingerprint,omitempty" doc:"sha256:HEX of the one certificate to accept."`
	SSHHostKey  string `json:"sshHostKey,omitempty" doc:"SHA256:BASE64 of the one SSH host key to accept for the console. If there is none, hostd sets it on first contact."`
}

// BootMode is the kind of firmware that a host boots with.
type BootMode string

// The boot modes. UEFI is the default.
const (
	BootUEFI   BootMode = "uefi"
	BootLegacy BootMode = "legacy"
)

// InspectMode says where a host's inventory comes from.
type InspectMode string

// The inspection modes. InspectAgent is the default.
const (
	InspectAgent InspectMode = "agent"
	InspectBMC   InspectMode = "bmc"
	InspectNone  InspectMode = "none"
)

// CleaningMode says how thoroughly disks are wiped.
type CleaningMode string

// The cleaning modes. CleanMetadata is the default.
const (
	CleanMetadata CleaningMode = "metadata"
	CleanFull     CleaningMode = "full"
	CleanNone     CleaningMode = "none"
)

// State is a host's place in the lifecycle.
type State string

// The states of a host.
const (
	StateDiscovered     State = "discovered"
	StateRegistering    State = "registering"
	StateInspecting     State = "inspecting"
	StateAvailable      State = "available"
	StateProvisioning   State = "provisioning"
	StateProvisioned    State = "provisioned"
	StateDeprovisioning State = "deprovisioning"
	StateCleaning       State = "cleaning"
	StateQuarantined    State = "quarantined"
	StateDeleting       State = "deleting"
)

// States returns every state, in the order of the lifecycle.
func States() []State {
	return []State{
		StateDiscovered, StateRegistering, StateInspecting, StateAvailable, StateProvisioning,
		StateProvisioned, StateDeprovisioning, StateCleaning, StateQuarantined, StateDeleting,
	}
}

// Power is whether a host is on.
type Power string

// The power states.
const (
	PowerOn      Power = "on"
	PowerOff     Power = "off"
	PowerUnknown Power = "unknown"
)

// DiskState is what is known about the data on a host's disks.
type DiskState string

// The disk states.
const (
	DisksUnknown DiskState = "unknown"
	DisksDirty   DiskState = "dirty"
	// DisksCleared means that partition tables and signatures are gone.
	DisksCleared DiskState = "cleared"
	// DisksErased means that every byte is gone.
	DisksErased DiskState = "erased"
)

// HostStatus is what hostd has seen and is doing.
type HostStatus struct {
	State        State       `json:"state"`
	Since        time.Time   `json:"since" doc:"When the state was entered."`
	Task         Verb        `json:"task,omitempty" doc:"The work that is under way, or has stopped on an error."`
	Step         string      `json:"step,omitempty" doc:"For people to read. Step names may change."`
	Waiting      string      `json:"waiting,omitempty" doc:"What holds the host up, if anything."`
	Warning      string      `json:"warning,omitempty" doc:"What is doubtful in the spec, such as a MAC address that the machine has not shown."`
	Progress     *Progress   `json:"progress,omitempty"`
	Operation    string      `json:"operation,omitempty" doc:"The id of the latest operation."`
	Error        *Failure    `json:"error,omitempty"`
	Power        Power       `json:"power"`
	PowerSeenAt  time.Time   `json:"powerSeenAt,omitzero"`
	Disks        DiskState   `json:"disks" doc:"The worst state of any disk."`
	SeenDisks    *SeenDisks  `json:"seenDisks,omitempty" doc:"Each disk's state. Left out until the agent has looked."`
	Wipe         *WipeReport `json:"wipe,omitempty" doc:"The latest wipe by the agent. The disks may have been written since."`
	NeedsRamdisk bool        `json:"needsRamdisk" doc:"Whether a remaining step runs in the agent, and so needs the preprovisioning image."`
	Boot         BootStage   `json:"boot,omitempty" doc:"How far the current boot of the agent has got."`
	Warm         Warmth      `json:"warm,omitempty" doc:"Set if a pool keeps the host waiting in the agent (warm), is booting it for that (warming), or has to leave it alone (suspended)."`
	Adopted      bool        `json:"adopted,omitempty" doc:"The host runs an OS that hostd did not write."`
	Driver       string      `json:"driver,omitempty"`
	Address      string      `json:"address,omitempty" doc:"What a BMC address without a scheme turned out to be."`
	Fingerprint  string      `json:"fingerprint,omitempty" doc:"The BMC certificate that was pinned on first contact."`
	Hardware     *Hardware   `json:"hardware,omitempty"`
	Deployment   *Deployment `json:"deployment,omitempty"`
	OS           *OS         `json:"os,omitempty" doc:"Left out unless the host is provisioned with a readiness check, and is not known to be off."`
	Running      *Deployment `json:"running,omitempty" doc:"During a rebuild, the deployment that is being replaced."`
	Rollout      *Upcoming   `json:"rollout,omitempty" doc:"The rollout in which it waits for its turn."`
	Claim        *Ref        `json:"claim,omitempty"`
	Deletion     *Deletion   `json:"deletion,omitempty"`

	Rescue   *RescueStatus `json:"rescue,omitempty" doc:"Set while the host boots a live system in place of its OS."`
	NextBoot BootDevice    `json:"nextBoot,omitempty" doc:"What boot-once has picked, until hostd sees the machine start."`

	Conformance *Conformance `json:"conformance,omitempty" doc:"Left out if the host names no profile."`

	Node *Node `json:"node,omitempty" doc:"Set if the host is managed through Ironic's API."`
}

// Node is how Ironic's clients know a host.
type Node struct {
	UUID string `json:"uuid"`
	Name string `json:"name,omitempty"`
}

// Progress is how far a download, write or erase has got, in bytes.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total" doc:"Zero if it is not known."`

	Seconds bool `json:"seconds,omitempty" doc:"The numbers are seconds, not bytes."`
}

// Failure is the latest error of a host.
type Failure struct {
	Error
	Step     string    `json:"step,omitempty"`
	At       time.Time `json:"at"`
	Attempts int       `json:"attempts,omitempty"`
	Boot     BootStage `json:"boot,omitempty" doc:"How far the boot had got, if the agent was waited for."`
	RetryAt  time.Time `json:"retryAt,omitzero" doc:"Set while hostd will try again by itself."`
	Undo     *Error    `json:"undo,omitempty" doc:"Powering the agent off, ejecting its media or taking back a staged change has failed too, and is being retried."`
}

// BootStage is the last thing that the daemon saw of a boot of the agent.
type BootStage string

// The stages of a boot, in order.
const (
	BootPrepared      BootStage = "prepared"
	BootMediaInserted BootStage = "media-inserted"
	BootDHCPSeen      BootStage = "dhcp-seen"
	BootDHCPOffered   BootStage = "dhcp-offered"
	BootLoaderFetched BootStage = "loader-fetched"
	BootScriptFetched BootStage = "script-fetched"
	BootFileFetched   BootStage = "file-fetched"
	BootAgentCalled   BootStage = "agent-called"
)

// Deployment is the OS that a host has, or is being given.
type Deployment struct {
	Image     string    `json:"image" doc:"The image's name, or its URL without the query."`
	ImageKind ImageKind `json:"imageKind,omitempty" doc:"Left out for a disk image."`
	Checksum  string    `json:"checksum,omitempty"`
	Hostname  string    `json:"hostname,omitempty"`
	RootDisk  *Disk     `json:"rootDisk,omitempty"`

	Mirror     bool  `json:"mirror,omitempty" doc:"The OS is written to two disks. hostd does not learn whether both still work."`
	MirrorDisk *Disk `json:"mirrorDisk,omitempty" doc:"The second disk, once it has been picked."`

	ConfigDrive ConfigDrive `json:"configDrive,omitempty" doc:"Left out if neither the request nor the image chose one, which means config-2."`

	Addresses []string `json:"addresses,omitempty" doc:"The static addresses that the OS was given from the host's spec.network."`
	Warnings  []string `json:"warnings,omitempty" doc:"What may keep the OS from starting, such as a bootloader on another disk."`

	Startup
	Fallback string `json:"fallback,omitempty" doc:"Why the OS was booted through firmware, although kexec was asked for."`
}

// Event is one entry in a host's history.
type Event struct {
	Seq     uint64    `json:"seq"`
	At      time.Time `json:"at"`
	Type    EventType `json:"type"`
	State   State     `json:"state"`
	Step    string    `json:"step,omitempty"`
	Message string    `json:"message"`
	Millis  int64     `json:"millis,omitempty" doc:"How long the step took."`
	Error   *Error    `json:"error,omitempty"`
}

// EventType says what an event is about.
type EventType string

// The types of event.
const (
	EventRequest EventType = "request"
	EventState   EventType = "state"
	EventStep    EventType = "step"
	EventPower   EventType = "power"
	EventError   EventType = "error"
)

// LogLine is one line of the agent's log, or of a console's. Its text comes from the machine.
type LogLine struct {
	Seq  uint64    `json:"seq"`
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}
