package bmc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

// Config describes a BMC.
type Config struct {
	Machine machine.Machine
	Login   api.Login
	// Listen is a TCP address. The default is a free port on loopback.
	Listen string
	// Certificate turns on HTTPS.
	Certificate *tls.Certificate
	Profile     Profile
	// SecureBoot turns it on at first, as the machine's hardware can too.
	SecureBoot bool
	// Console is the file that the machine's serial port is appended to.
	Console string
	// IPMI says that something serves IPMI for this BMC, at the same port number.
	IPMI bool
	// RAID is the machine's controller, if it has one.
	RAID *raid.Controller
	// Quirks may wrap the conformant Redfish service, to behave as some hardware does.
	Quirks func(http.Handler) http.Handler
}

// Counters says what a BMC has been through.
type Counters struct {
	Requests int `json:"requests"`
	// Logins counts sessions made. FailedLogins counts wrong passwords, in basic auth too.
	Logins       int `json:"logins"`
	FailedLogins int `json:"failedLogins"`
	OpenSessions int `json:"openSessions"`
	// PowerOns and PowerOffs count changes that a client asked for.
	PowerOns  int `json:"powerOns"`
	PowerOffs int `json:"powerOffs"`
	Inserts   int `json:"inserts"`
	// POSTs counts starts of the machine, whoever asked for them.
	POSTs int `json:"posts"`
	// Resets counts restarts of the BMC itself.
	Resets int `json:"resets"`
	// Flashes counts firmware updates that were accepted. DisturbedFlashes counts what must never
	// happen during one: a power cut, a reset of the BMC, a cleared job queue or a second update.
	Flashes          int `json:"flashes"`
	DisturbedFlashes int `json:"disturbedFlashes"`
	// HungCalls is how many requests Faults.Hang holds at the moment.
	HungCalls int `json:"hungCalls"`
	// CallDroppedAt is when the client of a held request last gave up on it.
	CallDroppedAt time.Time `json:"callDroppedAt,omitzero"`
}

// Override is the boot override. Without a device the machine boots from disk.
type Override struct {
	Device drivers.Device `json:"device,omitempty"`
	Mode   api.BootMode   `json:"mode"`
	Span   Span           `json:"span"`
	// URL is what an HTTP boot fetches.
	URL string `json:"url,omitempty"`
}

// Span says how long an override holds.
type Span string

// The spans, as Redfish spells them.
const (
	Disabled   Span = "Disabled"
	Once       Span = "Once"
	Continuous Span = "Continuous"
)

// BMC is a running BMC. Its methods are safe for concurrent use.
type BMC struct {
	machine  machine.Machine
	profile  *profile
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
	console  string
	hasIPMI  bool
	raid     *raid.Controller // nil without one
	// life ends at Close, and with it every job.
	life context.Context
	end  context.CancelFunc
	// consoleUser is held by the one SSH session that has the console.
	consoleUser sync.Mutex

	// switching orders changes of power, which can be slow, without holding mu.
	switching sync.Mutex

	mu            sync.Mutex
	closed        bool
	observe       func(*http.Request)
	login         api.Login
	certificate   *tls.Certificate
	sessions      []*session
	override      Override
	target        string // the name by which override.Device was set
	serverBoot    serverBoot
	discs         []disc // one for each of the profile's drives
	power         powerQuirks
	jobs          []*job // oldest first
	lastJob       int
	post          *post
	bios          biosState
	firmware      firmwareState
	events        []LoggedEvent // oldest first
	locator       bool
	failedInARow  int
	lockedUntil   time.Time
	backAt        time.Time // the end of a restart
	counters      Counters
	faults        Faults
	faultsChanged chan struct{}
	conns         map[net.Conn]struct{}
}

// Start starts a BMC, which serves until Close.
func Start(c Config) (*BMC, error) {
	p := profiles[c.Profile]
	if p == nil {
		return nil, fmt.Errorf("there is no profile %q", c.Profile)
	}
	b := &BMC{
		profile:       p,
		discs:         make([]disc, len(p.drives)),
		machine:       c.Machine,
		console:       c.Console,
		raid:          c.RAID,
		hasIPMI:       c.IPMI,
		login:         c.Login,
		certificate:   c.Certificate,
		override:      Override{Mode: cmp.Or(c.Machine.Hardware().BootMode, api.BootUEFI), Span: Disabled},
		faultsChanged: make(chan struct{}),
		conns:         map[net.Conn]struct{}{},
	}
	b.life, b.end = context.WithCancel(context.Background())
	hw, w := c.Machine.Hardware(), p.bios()
	b.setSetting(w.secureBoot, w.either(w.secureBoot, c.SecureBoot || hw.SecureBoot != nil && *hw.SecureBoot))
	b.endBIOS(b.override.Mode)
	handler := b.redfish()
	if c.Quirks != nil {
		handler = c.Quirks(handler)
	}
	if err := b.serve(cmp.Or(c.Listen, "127.0.0.1:0"), handler); err != nil {
		return nil, err
	}
	return b, nil
}

// load reads a field that b.mu guards.
func load[T any](b *BMC, field *T) T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *field
}

// Counters returns the counters as they are now.
func (b *BMC) Counters() Counters {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropIdleSessions()
	c := b.counters
	c.OpenSessions = len(b.sessions)
	return c
}

// Login returns the BMC's one account.
func (b *BMC) Login() api.Login { return load(b, &b.login) }

// SetPassword changes the password, which ends every session.
func (b *BMC) SetPassword(password api.Secret) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.login.Password, b.sessions, b.lockedUntil = password, nil, time.Time{}
}

// SystemPath returns the path of the machine's system.
func (b *BMC) SystemPath() string { return b.profile.systemPath() }

// Media returns the URL in the first virtual drive that holds one, or "".
func (b *BMC) Media() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.discs {
		if d.image != "" {
			return d.image
		}
	}
	return ""
}

// Override returns the boot override.
func (b *BMC) Override() Override {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := b.override
	if b.serverBoot.Device == dellVirtualCD {
		o.Device, o.Span = drivers.DeviceCD, Once
		if b.serverBoot.Once == "Disabled" {
			o.Span = Continuous
		}
	}
	return o
}

// SetPower changes the power as someone at the machine would. It is not counted.
func (b *BMC) SetPower(want api.Power) error {
	_, err := b.switchPower(want)
	return err
}

// Command changes the power for a client.
func (b *BMC) Command(want api.Power) error {
	changed, err := b.switchPower(want)
	if !changed || err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if want == api.PowerOn {
		b.counters.PowerOns++
	} else {
		b.counters.PowerOffs++
	}
	return nil
}

func (b *BMC) switchPower(want api.Power) (changed bool, err error) {
	b.switching.Lock()
	defer b.switching.Unlock()
	switch {
	case want != api.PowerOn && want != api.PowerOff:
		return false, errors.New("power can be set to on or off")
	case want == b.Power():
		return false, nil
	case want == api.PowerOff:
		return true, b.powerOff()
	}
	return true, b.powerOn()
}

// nextBoot uses up a one-time override.
func (b *BMC) nextBoot() (machine.Boot, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return machine.Boot{}, errors.New("the BMC has been stopped")
	}
	b.faults.PendingJob = false
	b.activateFirmware()
	b.endBIOS(b.override.Mode)
	boot := machine.Boot{Device: drivers.DeviceDisk, Mode: b.override.Mode, SecureBoot: b.enforcesSecureBoot(), MediaURL: b.bootMedia()}
	if b.override.Span != Disabled {
		boot.Device = cmp.Or(b.override.Device, boot.Device)
	}
	if b.override.Span == Once {
		b.override.Device, b.override.Span = "", Disabled
	}
	if b.serverBoot.Device == dellVirtualCD {
		boot.Device = drivers.DeviceCD
		if b.serverBoot.Once != "Disabled" {
			b.serverBoot.Device = ""
		}
	}
	if boot.Device == drivers.DeviceHTTP {
		boot.MediaURL = b.override.URL
	}
	if b.faults.MediaNeverFetched {
		boot.MediaURL = ""
	}
	if (boot.Device == drivers.DeviceCD || boot.Device == drivers.DeviceHTTP) && boot.MediaURL == "" {
		boot.Device = drivers.DeviceDisk // firmware moves on from an empty drive
	}
	return boot, nil
}
