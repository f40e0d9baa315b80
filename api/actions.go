package api

import (
	"time"
)

// Provision asks for an OS to be written. In a rebuild every field is
// optional, and one that is left out keeps its value.
type Provision struct {
	Image     string    `json:"image,omitempty" doc:"An http(s) URL, or the name of an image."`
	Checksum  string    `json:"checksum,omitempty" doc:"A digest, or the URL of a checksum file. Only with a URL."`
	ImageKind ImageKind `json:"imageKind,omitempty" enum:"disk,live-iso" doc:"What a URL leads to. The default is disk."`
	RootDisk  DiskHints `json:"rootDisk,omitzero" doc:"Replaces the host's spec.rootDisk for this deployment."`

	Mirroring

	AllowUnbootable bool `json:"allowUnbootable,omitempty" doc:"Accept an image that firmware would not boot. A rebuild keeps this only if it names no image and no checksum, and the image was given by its digest."`
	IgnoreInventory bool `json:"ignoreInventory,omitempty" doc:"In a rebuild, stop the OS even if none of the disks that the agent last saw suits. For a host whose disks or Secure Boot have changed."`
	AllowUnverified bool `json:"allowUnverified,omitempty" doc:"Accept a live ISO's URL with no checksum. Its first download then decides which file it is."`

	// What Startup leaves out is the named image's, and then in a rebuild the last deployment's.
	Startup
	FirstBoot
}

// FirstBoot is what goes on the config drive. It is stored sealed, and only
// the drive's form and the host name are ever returned.
type FirstBoot struct {
	ConfigDrive ConfigDrive `json:"configDrive,omitempty" enum:"config-2,nocloud,none" doc:"The default is the named image's, or else config-2."`

	Hostname    string   `json:"hostname,omitempty" doc:"It can hold {name}, {host}, {serial}, {label.KEY} and, in a batch of claims, {number}."`
	SSHKeys     []string `json:"sshKeys,omitempty"`
	UserData    []byte   `json:"userData,omitempty" doc:"Reaches the disk byte for byte."`
	NetworkData []byte   `json:"networkData,omitempty" doc:"A JSON object: OpenStack's network_data.json or, for nocloud, cloud-init's network-config."`
	MetaData    []byte   `json:"metaData,omitempty" doc:"A JSON object, merged over the default meta_data.json."`

	Drive []byte `json:"drive,omitempty" doc:"A finished config drive, gzipped, in place of all the above. It reaches the disk unread."`

	// VendorData is hostd's own cloud-config, which it adds as the drive is made. No request can set it.
	VendorData []byte `json:"-"`
}

// Clean asks for a host's disks to be wiped.
type Clean struct {
	Mode               CleaningMode `json:"mode,omitempty" enum:"metadata,full" doc:"The default is full."`
	AcceptMissingDisks bool         `json:"acceptMissingDisks,omitempty" doc:"Count the wipe as whole although a disk of the inventory is gone, some storage is out of the agent's reach, or a drive behind a RAID controller holds data that the wipe misses."`
	WipeShared         bool         `json:"wipeShared,omitempty" doc:"Also wipe the machine's disks that hold a cluster filesystem. Only an administrator sets it."`
}

// PowerAction is a change of power that a user can ask for.
type PowerAction string

// The power actions.
const (
	TurnOn  PowerAction = "on"
	TurnOff PowerAction = "off"
	Reboot  PowerAction = "reboot"
)

// SetPower asks for a change of power.
type SetPower struct {
	Action PowerAction `json:"action" enum:"on,off,reboot"`
	Hard   bool        `json:"hard,omitempty" doc:"Do not ask the OS to shut down first."`
}

// DeleteOptions are the query parameters of a delete.
type DeleteOptions struct {
	// Deadline is how long cleanup may take. Zero picks the default.
	Deadline time.Duration
	// Force is a deadline of zero: remove now and skip all cleanup.
	Force bool
	// Wipe also wipes a host that is adopted or has cleaning off.
	Wipe bool
	// KeepRunning leaves power and disks alone.
	KeepRunning bool
	// Evict allows a delete that takes hosts away from their claims.
	Evict bool
}

// Preconditions guard a request that starts work.
type Preconditions struct {
	// IdempotencyKey makes a repeat of the request return the first one's operation.
	IdempotencyKey string
	// UID refuses the request if the name now belongs to another object.
	UID string
}

// Verb names what an operation does.
type Verb string

// The verbs.
const (
	VerbRegister    Verb = "register"
	VerbInspect     Verb = "inspect"
	VerbProvision   Verb = "provision"
	VerbRebuild     Verb = "rebuild"
	VerbDeprovision Verb = "deprovision"
	VerbClean       Verb = "clean"
	VerbPower       Verb = "power"
	VerbRetry       Verb = "retry"
	VerbAbort       Verb = "abort"
	VerbDelete      Verb = "delete"
	VerbClaim       Verb = "claim"
	VerbConform     Verb = "conform"
	VerbBurnIn      Verb = "burn-in"
	VerbLocate      Verb = "locate"
	VerbMove        Verb = "move"
	VerbAdopt       Verb = "adopt"
	// VerbWarm is a task that only a pool asks for, and has no operation.
	VerbWarm Verb = "warm"
	// These verbs start no operation, and appear only in the audit trail.
	VerbCreate  Verb = "create"
	VerbEdit    Verb = "edit"
	VerbBackup  Verb = "backup"
	VerbRestore Verb = "restore"
)

// OperationState is whether an operation is over, and how it ended.
type OperationState string

// The states of an operation.
const (
	OperationRunning   OperationState = "running"
	OperationSucceeded OperationState = "succeeded"
	OperationFailed    OperationState = "failed"
)

// Operation is a piece of work that a request started. It outlives its target.
type Operation struct {
	ID         string         `json:"id"`
	Verb       Verb           `json:"verb"`
	TargetKind Kind           `json:"targetKind"`
	Target     Ref            `json:"target"`
	TargetUID  string         `json:"targetUID"`
	State      OperationState `json:"state"`
	StartedAt  time.Time      `json:"startedAt"`
	EndedAt    time.Time      `json:"endedAt,omitzero"`
	Step       string         `json:"step,omitempty"`
	Waiting    string         `json:"waiting,omitempty"`
	Progress   *Progress      `json:"progress,omitempty"`
	Error      *Error         `json:"error,omitempty" doc:"Why it failed or, while it runs, the error that is being retried."`
	Skipped    []Skipped      `json:"skipped,omitempty" doc:"Cleanup that a delete could not do; the first 100."`
}

// Skipped is a cleanup step that did not happen on the named object.
type Skipped struct {
	Name string `json:"name"`
	CleanupStep
}
