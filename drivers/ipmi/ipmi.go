package ipmi

import (
	"context"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/base/ipmikey"
)

// limits bounds every wait.
type limits struct {
	// A request is sent up to tries times, reply apart.
	reply time.Duration
	tries int
	// pause spaces power polls and tries at a busy BMC, since rapid requests crash some BMCs.
	pause time.Duration
	// A power command is repeated every nudge, and has settle to take effect.
	nudge, settle time.Duration
	// keepalive is well inside the minute after which BMCs drop an idle session.
	keepalive time.Duration
}

// New returns the driver for ipmi:// addresses, and Metal3's libvirt://.
func New() drivers.Driver {
	return driver{limits{
		reply: 2 * time.Second, tries: 5, pause: time.Second,
		nudge: 15 * time.Second, settle: 90 * time.Second, keepalive: 10 * time.Second,
	}}
}

type driver struct{ limits limits }

func (driver) Name() string      { return "ipmi" }
func (driver) Schemes() []string { return []string{"ipmi", "libvirt"} }

func (driver) Locate(u *url.URL) (drivers.Location, error) {
	a, err := parseAddress(u)
	if err != nil {
		return drivers.Location{}, err
	}
	return drivers.Location{Endpoint: a.endpoint(), NeedsLogin: true, Capabilities: api.Capabilities{
		Power: true, BootDevice: true, Inventory: true, Boot: api.BootByNetwork, Console: true, Reset: true, Password: true, EventLog: true, Locator: true,
	}}, nil
}

func (d driver) Open(target drivers.Target) (drivers.Machine, error) {
	a, err := parseAddress(target.Address)
	if err != nil {
		return nil, err
	}
	key, err := ipmikey.Parse(target.IPMIKey.Reveal())
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "%v", err)
	}
	return &machine{limits: d.limits, address: a, spelled: target.Address.String(), login: target.Login, key: key, permit: target.Permit}, nil
}

// machine holds no session between calls: BMCs have few, and drop idle ones.
type machine struct {
	limits  limits
	address address
	spelled string
	login   api.Login
	key     []byte // the BMC key (Kg), or nil
	permit  func() error

	// suite is the id of the cipher suite that worked last.
	suite atomic.Uint32
	// boot is the override to set again before a power-on, or nil.
	boot atomic.Pointer[bootRequest]
}

func (*machine) Close(context.Context) error { return nil }

// with runs work in a session of its own.
func (m *machine) with(ctx context.Context, work func(*session) error) error {
	return m.at(ctx, m.address, work)
}

// at is with for an address that may have another port than the machine's.
func (m *machine) at(ctx context.Context, a address, work func(*session) error) error {
	s, err := dial(ctx, a, m.limits, m.permit)
	if err != nil {
		return err
	}
	s.bmcKey = m.key
	defer s.close(ctx)
	if err := m.logIn(ctx, s); err != nil {
		return err
	}
	return explain(work(s))
}

func (m *machine) CheckLogin(ctx context.Context) error {
	return m.with(ctx, func(*session) error { return nil })
}
