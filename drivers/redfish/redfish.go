package redfish

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/shared"
)

// Driver is the Redfish driver. Its handles share one session per BMC and login.
type Driver struct {
	sessions shared.Pool[sessionKey, *session] // BMCs allow only a few
	limits   timeLimits
}

// New returns the driver.
func New() *Driver { return &Driver{limits: defaultLimits} }

// Name returns "redfish".
func (*Driver) Name() string { return "redfish" }

// Schemes lists Metal3's spellings, each also with +http and +https.
func (*Driver) Schemes() []string {
	var all []string
	for _, s := range schemes {
		all = append(all, s.name, s.name+"+http", s.name+"+https")
	}
	return all
}

// Locate checks an address and says what it leads to.
func (*Driver) Locate(u *url.URL) (drivers.Location, error) {
	a, err := parseAddress(u)
	if err != nil {
		return drivers.Location{}, err
	}
	return drivers.Location{
		Endpoint:     a.endpoint(),
		System:       a.system,
		NeedsLogin:   true,
		Capabilities: api.Capabilities{Power: true, BootDevice: true, Inventory: true, Console: true, Reset: true, Password: true, BIOS: true, SecureBoot: true, RAID: true, Firmware: true, EventLog: true, Locator: true, Boot: a.boot},
	}, nil
}

// Open returns a handle on the machine. With an empty login it sends no credentials.
func (d *Driver) Open(target drivers.Target) (drivers.Machine, error) {
	a, err := parseAddress(target.Address)
	if err != nil {
		return nil, err
	}
	w, err := newWire(a, target.Trust, target.Permit, d.limits)
	if err != nil {
		return nil, err
	}
	s := d.sessions.Acquire(sessionKey{origin: a.origin(), login: target.Login, basic: a.basicAuth}, newSession)
	identified := target.System != "" && !target.Trust.FirstContact
	return &handle{
		driver: d, wire: w, session: s, systemPath: cmp.Or(a.system, target.System), identified: identified,
		ipmiKey: target.IPMIKey, trustSSHKey: target.TrustSSHKey, updatingUntil: target.UpdatingUntil,
	}, nil
}

// handle is one machine at one BMC.
type handle struct {
	driver  *Driver
	wire    *wire
	session *session
	closed  atomic.Bool
	// identified says that this address has answered as a Redfish BMC before.
	identified bool
	// These two are for the console.
	ipmiKey     api.Secret
	trustSSHKey func(context.Context, string) error

	knownVendor   atomic.Pointer[vendorInfo]
	knownRegistry atomic.Pointer[knownRegistry]

	mu           sync.Mutex
	systemPath   string   // empty until found
	mediaSecrets []string // of the latest ISO URLs, which a BMC may quote
	biosLogin    []string // the BIOS's latest password, and its hash
	biosSecrets  []string // the values of its secret attributes
	// updatingUntil ends the time in which the BMC may be restarting for its own update.
	updatingUntil time.Time
	// settlingUntil ends the time after that in which it may still reject a login.
	settlingUntil time.Time
	starting      []startingTask
}

var _ interface {
	drivers.Machine
	drivers.PowerReader
	drivers.HealthReader
	drivers.PowerSwitch
	drivers.Shutdowner
	drivers.BootSetter
	drivers.VirtualMedia
	drivers.InventoryReader
	drivers.Surveyor
	drivers.BIOSReader
	drivers.BIOSWriter
	drivers.SecureBootSwitch
	drivers.Console
	drivers.ConsoleFinder
	drivers.Resetter
	drivers.EventLogReader
	drivers.Locator
	drivers.LoginChecker
	drivers.PasswordChanger
} = (*handle)(nil)

// call frames every exported method: it bounds the work, and is the one place
// where a failure becomes an error that is safe to show. doing completes "cannot ...".
func (h *handle) call(ctx context.Context, doing string, work func(context.Context) error) error {
	return h.callWithin(ctx, h.driver.limits.call, doing, work)
}

func (h *handle) callWithin(ctx context.Context, limit time.Duration, doing string, work func(context.Context) error) error {
	if h.closed.Load() {
		return api.Errorf(api.CodeInternal, "cannot %s: the BMC's handle is closed", doing)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// BMCs cut idle connections without a word, so none is kept between calls.
	defer h.wire.hangUp()
	return h.explain(doing, withBudget(ctx, work))
}

// callOnSystem is call for work that starts from a fresh read of the machine.
func (h *handle) callOnSystem(ctx context.Context, doing string, work func(context.Context, system) error) error {
	return h.call(ctx, doing, func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err != nil {
			return err
		}
		return work(ctx, sys)
	})
}

// Close deletes the session if no other handle shares it.
func (h *handle) Close(ctx context.Context) error {
	if h.closed.Swap(true) || !h.driver.sessions.Release(h.session.key) {
		return nil
	}
	return h.explain("log out", h.session.logOut(ctx))
}
