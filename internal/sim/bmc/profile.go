package bmc

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/drivers"
)

// Profile names the vendor that a BMC imitates. The empty one follows the standard.
type Profile string

// Profiles lists the vendors.
func Profiles() []Profile {
	return slices.Sorted(maps.Keys(profiles))[1:]
}

// Valid reports whether there is such a profile.
func (p Profile) Valid() bool { return profiles[p] != nil }

// profile is how a vendor's BMC differs. What is left out follows the standard.
type profile struct {
	name                       Profile // the key to the tables of BIOS, RAID and firmware ways
	vendor, oemKey, maker      string  // the root's Vendor and Oem key, and the system's Manufacturer
	model, firmware            string  // the manager's
	systemID, managerID        string
	accountID                  string
	baseboard                  bool // a GPU baseboard is listed first, with a manager of its own
	noNICs, managerNIC, isJunk bool

	maxSessions    int
	sessionTimeout time.Duration
	tableFull      answer
	wrongLogin     answer
	lockAfter      int           // failed logins in a row
	loginDelay     time.Duration // after a failed login

	errors                   errorShape
	needsAccept, plainType   bool
	needsETag, strongETag    bool
	noETagOnActions          bool
	busyAfterPowerOn, isDell bool

	resetTypes       []string
	resetInfo        bool // the types are behind a link
	ignoresRestart   bool
	isOn, isOff      answer // for a change to the state that it is in
	notYet           answer // for the first power-on after a power-off
	goingOn          []any  // what PowerState reads as at first
	goingOff         []any
	lockedDuringPOST bool

	targets        map[string]drivers.Device
	settings       string // the id of the system's settings object
	settingsBoot   bool   // the override is writable there, and only there
	onceOnly       bool
	noMode         bool
	needsWholeBoot bool
	resetsOmitted  bool

	drives          []drive
	drivesOnSystem  bool
	patchedMedia    bool     // there are no actions
	insertNeeds     []string // parameters
	imageOnly       bool
	plainISOURL     bool
	httpsOnly       bool
	occupied, empty answer
	fussyEject      bool // needs a body
	dropsInsert     bool // the first insert works, and gets no reply
	insertTask      bool
	staleReads      int  // for which an ejected image still shows
	keepsImageName  bool // and an empty drive has no eject action

	ssh commandLine
}

// refusal is an error reply. An id without a registry is of the Base registry.
type refusal struct {
	status   int
	id, text string
}

type errorShape int

const (
	errorsPlain   errorShape = iota
	errorsGeneral            // the code says nothing; the cause is in the list
	errorsObject             // the same, with an object in place of the list
	errorsTerse              // MessageID and arguments, without text
	errorsNoCode
)

// drive is a virtual drive.
type drive struct {
	id    string
	types []string
	kind  driveKind
}

type driveKind int

const (
	driveBoots    driveKind = iota
	driveNoBoot             // takes an image that the firmware never sees
	driveConsole            // is for the BMC's own console, and refuses
	driveNoAction           // cannot be changed
)

var (
	optical = []string{"CD", "DVD"}
	anyDisc = []string{"CD", "DVD", "Floppy", "USBStick"}
)

// named tells each profile its own name.
func named(all map[Profile]*profile) map[Profile]*profile {
	for name, p := range all {
		p.name = name
	}
	return all
}

// complete fills in the standard's ways.
func complete(p profile) *profile {
	p.systemID, p.managerID, p.accountID = cmp.Or(p.systemID, "1"), cmp.Or(p.managerID, "1"), cmp.Or(p.accountID, "1")
	// Real BMCs have a table about this small, so a client that leaks soon fails.
	p.maxSessions, p.sessionTimeout = cmp.Or(p.maxSessions, 8), cmp.Or(p.sessionTimeout, 30*time.Minute)
	p.tableFull = cmp.Or[answer](p.tableFull, refusal{503, "SessionLimitExceeded", "Every session is in use."})
	p.wrongLogin = cmp.Or[answer](p.wrongLogin, refusal{401, "ResourceAtUriUnauthorized", "The username or password is wrong."})
	if p.resetTypes == nil {
		p.resetTypes = []string{"On", "ForceOn", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "PowerCycle", "PushPowerButton"}
	}
	targets := map[string]drivers.Device{
		"None": "", "Pxe": drivers.DeviceNetwork, "Cd": drivers.DeviceCD, "Hdd": drivers.DeviceDisk, "UefiHttp": drivers.DeviceHTTP,
		"BiosSetup": drivers.DeviceSetup,
	}
	maps.Copy(targets, p.targets)
	p.targets = targets
	return &p
}

func (p *profile) systemPath() string   { return systemsPath + "/" + p.systemID }
func (p *profile) managerPath() string  { return managersPath + "/" + p.managerID }
func (p *profile) networkPath() string  { return p.managerPath() + "/NetworkProtocol" }
func (p *profile) accountPath() string  { return accountsPath + "/" + p.accountID }
func (p *profile) settingsPath() string { return p.systemPath() + "/" + p.settings }

func (p *profile) drivesPath() string {
	if p.drivesOnSystem {
		return p.systemPath() + "/VirtualMedia"
	}
	return p.managerPath() + "/VirtualMedia"
}
