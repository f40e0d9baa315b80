package agentapi

import (
	"crypto/x509"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/base/certs"
)

// Version is the protocol's version. An agent can outlive a daemon's upgrade,
// so a daemon keeps serving every earlier one.
const Version = 3

// The routes of the agent listener.
const (
	// PathNext takes a Poll and answers with Orders.
	PathNext = "/agent/v1/next"
	// PathReport takes a Report and answers 204.
	PathReport = "/agent/v1/report"
	// PathImage, with ?job=ID, serves that job's packed image, with ranges.
	// JobSelectDisk reads it as well as JobWrite.
	PathImage = "/agent/v1/image"
	// PathKexec takes Loaded, with Job.Ticket as the bearer token. It answers 204 if the kernel is to be started.
	PathKexec = "/agent/v1/kexec"
	// PathDraft, with ?job=ID&draft=ID, streams the draft of that job's image as it is made.
	PathDraft = "/agent/v1/draft"
)

// PollHold is the longest that the daemon keeps a Poll waiting.
const PollHold = 20 * time.Second

// Limits on what an agent sends.
const (
	MaxMessageBytes = 4 << 20
	MaxLineBytes    = 2048
	MaxLoadedBytes  = 32 << 10
)

// BootConfig is the JSON file that the per-boot cpio adds to the ramdisk.
type BootConfig struct {
	// Servers are https URLs of the agent listener, tried in turn.
	Servers []string   `json:"servers"`
	Pin     string     `json:"pin"`
	Token   api.Secret `json:"token"`
	// Network is resolved. NICs that it does not name use DHCP.
	Network *api.Network `json:"network,omitempty"`
	// Reboot has the agent restart the machine when the daemon ends the boot.
	Reboot bool `json:"reboot,omitempty"`
	// StayFirst keeps the OS behind the agent's device, if that heads the UEFI
	// boot order. It is set where the driver cannot pick the boot device.
	StayFirst bool `json:"stayFirst,omitempty"`
}

// Pin identifies a certificate's key. Dates play no part, because a machine's
// clock can be years off.
func Pin(cert *x509.Certificate) string { return certs.Fingerprint(cert.RawSubjectPublicKeyInfo) }

// Poll tells the daemon where the agent stands. One is always in flight, as a
// heartbeat. When a job ends the agent polls afresh, and every Poll repeats the
// result until another job starts, so a daemon that restarts misses nothing.
type Poll struct {
	Version int `json:"version"`
	// Job is the id of the job that is running or ran last.
	Job    string  `json:"job,omitempty"`
	Result *Result `json:"result,omitempty"`
}

// Orders answers a Poll, as soon as the daemon wants a job other than Poll.Job.
type Orders struct {
	// Job replaces the running job, which is stopped first. Nil means carry on.
	Job *Job `json:"job,omitempty"`
}

// JobKind says what a job does.
type JobKind string

// The kinds of job.
const (
	// JobIdle does nothing, and so only stops the job before it.
	JobIdle JobKind = "idle"
	// JobInspect returns Result.Inventory.
	JobInspect JobKind = "inspect"
	// JobSelectDisk picks the root disk, checks that the image can go on it
	// and returns it as Result.RootDisk. It writes nothing.
	JobSelectDisk JobKind = "select-disk"
	// JobWriteAhead writes what it gets of Job.Draft to Job.Disk, and nothing that could boot. A JobWrite leaves
	// those chunks out if the draft has become its image, and no job but JobSelectDisk has come between.
	JobWriteAhead JobKind = "write-ahead"
	// JobWrite writes the image and the config drive to Job.Disk, and sets the UEFI boot entry.
	JobWrite JobKind = "write"
	// JobWipe wipes every disk that is not spared, and returns Result.Wiped and Result.Inventory.
	JobWipe JobKind = "wipe"
	// JobKexec touches no disk. If the boot ends with no job after it, the agent
	// loads the kernel of the OS that it has just written, and sends Loaded.
	JobKexec JobKind = "kexec"
	// JobBurnIn tests the hardware for Job.Seconds, and returns Result.BurnIn. It only reads disks.
	JobBurnIn JobKind = "burn-in"
)

// Job is one piece of work. The agent runs an id once.
type Job struct {
	ID   string  `json:"id"`
	Kind JobKind `json:"kind"`
	// Expect is checked before every job but JobIdle and JobKexec.
	Expect Identity `json:"expect"`

	// AwaitNeighbours lets a JobInspect wait until each link has had the time to hear LLDP. Agents before NeighboursVersion hear none.
	AwaitNeighbours bool `json:"awaitNeighbours,omitempty"`

	// Hints pick the root disk, unless Disk names it.
	Hints api.DiskHints `json:"hints,omitzero"`
	// Disk is the root disk as seen earlier, perhaps in another boot under another name.
	Disk *api.Disk `json:"disk,omitempty"`
	// HasTwin says that only its bus path tells Disk from another, which must not stand in if it is gone.
	HasTwin    bool          `json:"hasTwin,omitempty"`
	Image      *images.Pack  `json:"image,omitempty"`
	InstanceID string        `json:"instanceID,omitempty"`
	FirstBoot  api.FirstBoot `json:"firstBoot,omitzero"`
	// Draft stands in place of an Image that is not yet verified, in JobSelectDisk and JobWriteAhead.
	Draft *images.Draft `json:"draft,omitempty"`
	// VendorData is FirstBoot's, whose JSON leaves it out.
	VendorData []byte `json:"vendorData,omitempty"`
	// Mirror has the image written to a second disk too.
	Mirror *Mirror `json:"mirror,omitempty"`
	// Halves are the disks of the host's earlier mirrors. JobWrite clears what is left of those arrays on other disks than its own.
	Halves []api.Disk `json:"halves,omitempty"`

	// Cleaning is metadata or full.
	Cleaning api.CleaningMode `json:"cleaning,omitempty"`
	// EraseFollows marks the metadata wipe that begins a full one, in which a drive that refuses writes may erase itself.
	EraseFollows bool `json:"eraseFollows,omitempty"`
	// Keep matches the disks that are neither wiped nor written.
	Keep []api.DiskHints `json:"keep,omitempty"`
	// Only, if it is set, has the disks that a wipe may find. With any other, the job fails and wipes none.
	Only []api.Disk `json:"only,omitempty"`
	// Own are disks that no other machine uses, whatever is on them. WipeShared says that of every disk.
	Own        []api.Disk `json:"own,omitempty"`
	WipeShared bool       `json:"wipeShared,omitempty"`

	// Seconds is how long a JobBurnIn runs.
	Seconds int `json:"seconds,omitempty"`

	// Ticket is JobKexec's secret for PathKexec. It is good for nothing else.
	Ticket api.Secret `json:"ticket,omitempty"`
}

// Mirror picks a mirror's second disk, as a Job's fields of the same names pick the first.
type Mirror struct {
	Hints   api.DiskHints `json:"hints,omitzero"`
	Disk    *api.Disk     `json:"disk,omitempty"`
	HasTwin bool          `json:"hasTwin,omitempty"`
	// Wiped are known to hold no data, though a drive that has erased itself need not read as blank.
	Wiped []api.Disk `json:"wiped,omitempty"`
}

// DraftVersion is the first protocol with Job.Draft.
const DraftVersion = 3

// NeighboursVersion is the first protocol whose agents report LLDP neighbours.
const NeighboursVersion = 3

// MinVersion is the first protocol whose agents can be trusted with the job.
func (j Job) MinVersion() int {
	if j.Draft != nil {
		return DraftVersion
	}
	if len(j.VendorData) > 0 || len(j.FirstBoot.Drive) > 0 || j.Mirror != nil || len(j.Halves) > 0 || len(j.Only) > 0 || j.Kind == JobBurnIn {
		return 3
	}
	if len(j.Keep) > 0 {
		return 2
	}
	return 1
}

// Identity is the machine that the daemon means. Any part can be missing.
type Identity struct {
	UUID   string   `json:"uuid,omitempty"`
	Serial string   `json:"serial,omitempty"`
	MACs   []string `json:"macs,omitempty"`
	// SharedUUID and SharedSerial stand in place of a UUID and a serial number that other machines have too. They can
	// show that a machine is wrong, and only MACs that it is right. So an older agent, which knows neither, goes by MACs.
	SharedUUID   string `json:"sharedUUID,omitempty"`
	SharedSerial string `json:"sharedSerial,omitempty"`
	// NotMACs are those of the other hosts with this identity. A machine that has one is enrolled twice, or is the wrong one.
	NotMACs []string `json:"notMACs,omitempty"`
}

// Result is how a job ended.
type Result struct {
	Error *api.Error `json:"error,omitempty"`
	// Inventory is from the start of the job. Older agents send it only for JobInspect and JobWipe.
	Inventory *api.Inventory `json:"inventory,omitempty"`
	RootDisk  *api.Disk      `json:"rootDisk,omitempty"`
	// MirrorDisk goes with RootDisk, for a job with a Mirror.
	MirrorDisk *api.Disk `json:"mirrorDisk,omitempty"`
	// Warnings are JobSelectDisk's.
	Warnings []string `json:"warnings,omitempty"`
	// Wiped has an entry for every disk, also when Error is set, unless the wipe never began.
	Wiped []WipedDisk `json:"wiped,omitempty"`
	// BurnIn is what a JobBurnIn covered and found.
	BurnIn *api.BurnInFindings `json:"burnIn,omitempty"`
}

// WipedDisk is the result of wiping one disk.
type WipedDisk struct {
	Disk   api.Disk       `json:"disk"`
	Method api.WipeMethod `json:"method"`
	// Spared is api.DiskKept or api.DiskShared for a disk that was left alone.
	Spared api.WipeResult `json:"spared,omitempty"`
	Detail string         `json:"detail,omitempty"`
	Error  *api.Error     `json:"error,omitempty"`
	// ReadBack is what the wipe checked. Older agents do not send it.
	ReadBack api.ReadBack `json:"readBack,omitzero"`
}

// Report carries progress and new log lines. Losing one does no harm.
type Report struct {
	Job      string        `json:"job,omitempty"`
	Progress *api.Progress `json:"progress,omitempty"`
	Log      []string      `json:"log,omitempty"`
}

// Loaded says which kernel the agent is ready to start, or why there is none.
type Loaded struct {
	Kernel  string `json:"kernel,omitempty"`
	Failure string `json:"failure,omitempty"`
}
