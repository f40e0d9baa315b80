package drivers

import (
	"context"
	"io"

	"github.com/hostd-project/hostd/api"
)

// The interfaces in this file read and change what a profile declares. None of them switches the
// machine's power. If the BMC can answer only while the machine is on, the error is api.CodeNeedsPower,
// and while the machine is still starting it is api.CodeBMCBusy.
//
// hostd may stop between a BMC's taking a change and its own storing that, so every change is safe to
// repeat: one that is made already succeeds, and one that is staged already returns the same Change.

// Change is something that a BMC has accepted. That is no proof that it is made: only reading back is.
type Change struct {
	Area api.Area `json:"area"`
	// ID lets Follow find the change, also after hostd or the BMC has restarted. It is empty if there is nothing to follow.
	ID string `json:"id,omitempty"`
	// Restart says that the change takes effect when the machine next starts.
	Restart bool `json:"restart,omitempty"`
	// BIOSPassword is given to Discard, since a BMC can ask for it again to take settings back. It is never stored.
	BIOSPassword api.Secret `json:"-"`
}

// ChangeState is how far a BMC has got with a Change.
type ChangeState string

// The states of a change.
const (
	// ChangeRunning is work that must not be disturbed.
	ChangeRunning ChangeState = "running"
	// ChangeStaged waits for the machine to start.
	ChangeStaged ChangeState = "staged"
	// ChangeOver has ended with no error, or the BMC no longer knows of it.
	ChangeOver ChangeState = "over"
)

// Follower goes with every interface whose methods return a Change.
type Follower interface {
	// Follow reads the state once. If the change has failed, the error is api.CodeChangeFailed and has the BMC's reason.
	// For api.AreaRAID with no ID, a driver that can tell says whether anyone has staged a change of volumes.
	Follow(ctx context.Context, change Change) (ChangeState, error)
	// Discard takes a staged change back, so that no later start makes it. With no ID it takes back all that is
	// staged in the area. It succeeds if nothing is staged, and fails with api.CodeBMCBusy while the change runs.
	Discard(ctx context.Context, change Change) error
}

// BIOSReader reads the BIOS's attributes, sorted by name. It leaves Portable empty.
type BIOSReader interface {
	BIOS(ctx context.Context) ([]api.BIOSAttribute, error)
}

// BIOSWriter stages BIOS settings.
type BIOSWriter interface {
	// SetBIOS takes the vendor's names, and values as BIOS spells them. password is the BIOS's own, if it has one.
	// If someone else has staged settings, it changes nothing, and the error is api.CodeSettingsPending.
	SetBIOS(ctx context.Context, values map[string]string, password api.Secret) (Change, error)
}

// SecureBootSwitch reads and stages Secure Boot. Called after SetBIOS, it shares that call's start of the machine.
// It cannot tell that call's pending settings from someone else's, so a caller that makes none looks at BIOS first.
type SecureBootSwitch interface {
	SecureBoot(ctx context.Context) (api.SecureBoot, error)
	SetSecureBoot(ctx context.Context, on bool) (Change, error)
}

// RAIDReader lists the controllers that can make volumes, sorted by id. It shows all of them whole, or fails.
type RAIDReader interface {
	Controllers(ctx context.Context) ([]api.Controller, error)
}

// NewVolume is a volume to make.
type NewVolume struct {
	Name   string        `json:"name,omitempty"`
	Level  api.RAIDLevel `json:"level"`
	Drives []string      `json:"drives"`
	// SizeBytes is zero for all the space.
	SizeBytes int64 `json:"sizeBytes,omitempty"`
	// Beside is how many volumes the same drives hold before this one. It tells a repeat from a second volume that is alike.
	Beside int `json:"beside,omitempty"`
}

// RAIDWriter changes volumes, which destroys the data on their drives but does not erase it.
// A controller that is OneAtATime may not say what its unfinished change is. Until that is over, a call
// for any other then returns it too, so Discard what others have staged before the first call.
type RAIDWriter interface {
	// PrepareDrives makes drives that are Direct or Foreign fit to join a volume. It may do one kind at a time,
	// so call it until none is either. Where the controller TakesDirect, a Direct drive needs no call.
	PrepareDrives(ctx context.Context, controller string, drives []string) (Change, error)
	// CreateVolume may return a change that only clears the way. If the volume is missing once that is over, call it a second time.
	CreateVolume(ctx context.Context, controller string, volume NewVolume) (Change, error)
	// DeleteVolume takes the volume as it was read, since ids are used again. If none is the Same, it is gone already.
	DeleteVolume(ctx context.Context, controller string, volume api.Volume) (Change, error)
}

// DriveEraser has a drive that is in no volume erase itself.
type DriveEraser interface {
	// EraseDrive cannot be read back, so it takes an unfinished change for its own only if the BMC says that it is. Otherwise it
	// fails with api.CodeBMCBusy while one runs, and with api.CodeSettingsPending while one is staged.
	EraseDrive(ctx context.Context, controller, drive string) (Change, error)
}

// FirmwareReader lists the firmware that is running, with the BIOS and the BMC first. No two entries have the same name.
type FirmwareReader interface {
	Firmware(ctx context.Context) ([]api.Component, error)
}

// FirmwareFile is a file that hostd has verified, for the driver to hand over as the BMC prefers.
type FirmwareFile struct {
	// Component is a name from FirmwareReader.
	Component string
	// Name is the file's own, by whose ending some BMCs tell its format.
	Name string
	// URL is where the BMC can download Contents. It ends in Name, and is empty if hostd has no boot listener.
	URL      string
	Contents *io.SectionReader
}

// Flasher updates firmware. While a BMC restarts for its own update, every call of its driver
// fails with a transient error, and never with api.CodeCredentialsRejected; see Target.UpdatingUntil.
// A new certificate is api.CodeCertificateChanged as ever. Follow has the BMC's update as running until it has
// restarted. Any other update needs a Restart even when it is over, and then Discard cannot take it back.
type Flasher interface {
	// Flash starts an update. While another is running it starts none, and the error is api.CodeBMCBusy.
	// An upload can take half an hour. After a transient error the update may have begun all the same.
	Flash(ctx context.Context, file FirmwareFile) (Change, error)
	// Flashing reports whether any update is running, whoever started it. One that is staged does not count.
	Flashing(ctx context.Context) (bool, error)
}

// EventLogReader reads the newest api.MaxSELEntries of the log of hardware events, oldest first.
type EventLogReader interface {
	EventLog(ctx context.Context) ([]api.SELEntry, error)
}

// Locator switches the light by which a person finds the machine in its rack.
type Locator interface {
	SetLocator(ctx context.Context, on bool) error
}
