package drivers

import (
	"context"
	"net/url"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Driver serves the BMC addresses of some URL schemes.
type Driver interface {
	// Name is what a host's status shows.
	Name() string
	// Schemes lists every scheme served, in lower case.
	Schemes() []string
	// Locate checks an address and says what it leads to. It does no I/O.
	Locate(address *url.URL) (Location, error)
	// Open returns a handle on the machine. It does no I/O. The handle also
	// implements the interfaces that the location's capabilities promise.
	Open(target Target) (Machine, error)
}

// Exampler is a Driver whose addresses need more than SCHEME://HOST.
type Exampler interface {
	// Example returns an address that Locate accepts, with capitals for what varies.
	Example(scheme string) string
}

// Location is what an address leads to.
type Location struct {
	// Endpoint identifies the BMC, and is equal for every spelling of its address.
	Endpoint string
	// System picks one of the BMC's machines. It is empty if the address does not.
	System string
	// NeedsLogin says that the address cannot work without a credential.
	NeedsLogin   bool
	Capabilities api.Capabilities
}

// Target is everything needed to talk to one machine.
type Target struct {
	Address *url.URL
	// System is the Identity.System of an earlier Identify, which saves a search.
	System string
	Login  api.Login
	// IPMIKey is the credential's, as api.CredentialSpec describes it.
	IPMIKey api.Secret
	Trust   Trust
	// TrustSSHKey is asked about a host key, as SHA256:BASE64, before the password is sent. Without it no key is accepted.
	TrustSSHKey func(ctx context.Context, fingerprint string) error
	// LastPower is for drivers that have no way to read the power state.
	LastPower api.Power
	// Adopted says that the machine was enrolled with its OS, which a Deployer may therefore undeploy.
	Adopted bool
	// UpdatingUntil is the deadline of an update of the BMC's own firmware that may have begun. A handle
	// remembers a Flash of its own, so this is for one that is opened later, as after a restart of hostd.
	UpdatingUntil time.Time
	// Permit, if it is set, fails once another daemon may have taken over. A driver
	// asks it just before it sends anything, a logout included. It does no I/O.
	Permit func() error
}

// Trust says which TLS certificate the BMC may present. With neither a
// fingerprint nor a CA, the system's roots decide.
type Trust struct {
	// Fingerprint is "sha256:HEX" of the one certificate to accept. It wins over CACert.
	Fingerprint string
	// CACert holds PEM certificates that replace the system's roots.
	CACert string
	// FirstContact accepts a certificate that the system's roots do not vouch
	// for, and holds the handle to it. Identify reports it to be pinned.
	FirstContact bool
}

// Machine is a handle on one machine.
type Machine interface {
	// Identify logs in and reads who the machine is. It changes nothing. With
	// an error it still returns the fingerprint, if it got that far.
	Identify(ctx context.Context) (Identity, error)
	// Close gives up the handle's share of any session.
	Close(ctx context.Context) error
}

// Identity is what registration learns.
type Identity struct {
	// System is the machine's id at its BMC, spelled as Location.System is.
	System   string
	Hardware api.System
	// BoardSerial is set if the BMC has a second serial number, which earlier
	// versions of hostd took for the machine's. A Dell's is not its service tag.
	BoardSerial string
	MACs        []string
	Power       api.Power
	// Arch, as Go spells it, picks the ramdisk of the first boot. It is empty if the BMC does not tell.
	Arch string
	// Fingerprint is set only if the certificate was accepted on first contact.
	Fingerprint string
	// Address, if it is set, is the one to reach the machine by from now on.
	Address string
}

// PowerReader reads the power state in one request. A machine that is between
// states is api.PowerUnknown.
type PowerReader interface {
	Power(ctx context.Context) (api.Power, error)
}

// HealthReader is a PowerReader whose one request also shows how the BMC rates the
// machine: api.HealthOK, api.HealthWarning, api.HealthCritical, or "" if it does not say.
type HealthReader interface {
	PowerAndHealth(ctx context.Context) (power api.Power, health string, err error)
}

// PowerSwitch changes the power state.
type PowerSwitch interface {
	// SetPower returns once the machine reads as on or off. Off is a hard cut.
	SetPower(ctx context.Context, want api.Power) error
}

// Shutdowner asks the OS to shut down, and does not wait for it.
type Shutdowner interface {
	Shutdown(ctx context.Context) error
}

// Device is something to boot from.
type Device string

// The boot devices.
const (
	DeviceDisk    Device = "disk"
	DeviceCD      Device = "cd"
	DeviceNetwork Device = "network"
	DeviceHTTP    Device = "http"
	// DeviceSetup is the firmware's own set-up.
	DeviceSetup Device = "setup"
)

// Boot is a boot override.
type Boot struct {
	Device Device
	Mode   api.BootMode
	// Persistent asks for every boot, where the BMC can; otherwise the next one.
	Persistent bool
	// URL is the ISO that DeviceHTTP boots.
	URL string
	// Failures counts the boots of this task that came to nothing, so that a
	// driver with another way to ask can try it.
	Failures int
}

// BootSetter picks what the machine boots next. If the BMC takes no override until the machine has
// started once, the error is api.CodeSettingsPending. hostd then powers it on and keeps asking.
type BootSetter interface {
	SetBoot(ctx context.Context, boot Boot) error
}

// VirtualMedia attaches an ISO by URL.
type VirtualMedia interface {
	// InsertMedia replaces whatever the virtual CD drive holds. hostd serves an
	// http:// URL over HTTPS too, on the same port, for a BMC that takes only that.
	InsertMedia(ctx context.Context, isoURL string) error
	// EjectMedia succeeds if the drive is empty already. It may end an override that boots from the drive.
	EjectMedia(ctx context.Context) error
}

// InventoryReader reads what the BMC knows of the hardware, without a boot.
type InventoryReader interface {
	Inventory(ctx context.Context) (*api.Inventory, error)
}

// Job names one try at a long piece of work. It is the same after a restart.
type Job string

// Deployer is a backend that inspects, writes and wipes by itself. The long
// calls start the job unless it has been started, and are repeated until done.
type Deployer interface {
	Inspect(ctx context.Context, job Job) (done bool, err error)
	// Deploy leaves the machine running the image.
	Deploy(ctx context.Context, job Job, d Deployment) (done bool, err error)
	// Undeploy stops the OS or a deploy that is under way, and wipes nothing. If it is not
	// allowed to do that without a wipe, the error is api.CodeForbidden, and Clean stops the OS.
	Undeploy(ctx context.Context, job Job) (done bool, err error)
	// Clean is done only when every disk is wiped.
	Clean(ctx context.Context, job Job, mode api.CleaningMode) (done bool, err error)
	// Leave ends hostd's use of the machine.
	Leave(ctx context.Context) error
}

// DriveDeployer is a Deployer that writes a finished config drive. No other is given a Deployment with FirstBoot.Drive.
type DriveDeployer interface {
	Deployer
	// WritesFinishedDrives only marks the type, and is not called.
	WritesFinishedDrives()
}

// Deployment is the OS for a Deployer to write.
type Deployment struct {
	ImageURL   string
	Checksum   string
	RootDisk   api.DiskHints
	InstanceID string
	FirstBoot  api.FirstBoot
}
