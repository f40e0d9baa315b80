package bmc

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/metrics"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

const (
	// CallTimeout bounds one call of a driver. Real BMCs can take over a minute.
	CallTimeout = 3 * time.Minute
	// CloseWait bounds a logout once the daemon has begun to stop.
	CloseWait = 2 * time.Second
)

// Config is what the connections to all BMCs share.
type Config struct {
	DB      *database.DB
	Drivers *drivers.Registry
	Metrics *metrics.Metrics
	Log     *slog.Logger
	// Permit, if it is set, fails once another daemon may have become the leader.
	Permit func() error
}

// Pool makes the connections to BMCs.
type Pool struct {
	Config
	locks locks
	// ctx ends when the daemon begins to stop.
	ctx     context.Context
	logouts sync.WaitGroup
}

// NewPool returns a pool for a daemon that begins to stop when ctx ends.
func NewPool(ctx context.Context, cfg Config) *Pool {
	return &Pool{Config: cfg, locks: locks{byBMC: map[string]*lock{}}, ctx: ctx}
}

// Wait returns once the connections that have been closed are logged out.
func (p *Pool) Wait() { p.logouts.Wait() }

// Busy counts the BMCs that have a call in progress.
func (p *Pool) Busy() int {
	p.locks.mu.Lock()
	defer p.locks.mu.Unlock()
	return len(p.locks.byBMC)
}

func (p *Pool) permitted() error {
	if p.Permit == nil {
		return nil
	}
	return p.Permit()
}

// Conn is one host's connection to its BMC. Each call uses the host's address and login as they are stored then.
type Conn struct {
	*session
	// credential, if it is set, is the uid of the credential to log in with in place of the host's.
	credential string
	// yield, if it is set, makes a call wait until no other wants the BMC, and is called when one does.
	yield yielder
	// poll marks a routine look at the power, which not every call yields to.
	poll bool
	// check, if it is set, can refuse a call once its turn has come.
	check func(*record.Host) error
	// used, if it is set, is given the settings that a call is made with.
	used *settings
	// timeout, if it is set, replaces CallTimeout.
	timeout time.Duration
}

type session struct {
	pool *Pool
	uid  string

	mu     sync.Mutex
	handle *handle
	closed bool
	// seenAt is when the power was last read or switched.
	seenAt time.Time
}

// handle is an open drivers.Machine, and the settings that it was opened with.
type handle struct {
	machine drivers.Machine
	settings
}

// settings is all that decides how a machine is reached. A handle is replaced when they change.
type settings struct {
	address, endpoint, system string
	login                     api.Login
	ipmiKey                   api.Secret
	trust                     drivers.Trust
	adopted                   bool
}

// Connect returns the connection of the host with a uid. It does no I/O.
func (p *Pool) Connect(uid string) Conn { return Conn{session: &session{pool: p, uid: uid}} }

// Close logs out in the background. Later calls fail.
func (c Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.replaceHandle(nil)
}

// open returns a handle for the host as it is stored now.
func (c Conn) open() (*handle, error) {
	s := c.pool.DB.Snapshot()
	h := s.Host(c.uid)
	if h == nil {
		return nil, rules.ErrHostGone
	}
	login, err := s.HostLogin(h)
	if c.credential != "" {
		login, err = s.Login(c.credential)
	}
	if err != nil {
		return nil, err
	}
	if rejected := s.Rejected(h.Link.Endpoint, login); rejected != nil {
		return nil, rejected
	}
	want := settings{address: h.Address(), endpoint: h.Link.Endpoint, system: h.Link.System, login: login, adopted: adopted(h)}
	if want.ipmiKey, err = s.Credential(cmp.Or(c.credential, h.Link.Credential)).OpenIPMIKey(s.Key); err != nil {
		return nil, api.Errorf(api.CodeMissing, "%v", err)
	}
	want.trust = drivers.Trust{Fingerprint: cmp.Or(h.Spec.BMC.Fingerprint, h.Link.Pin), CACert: h.Spec.BMC.CACert}
	want.trust.FirstContact = !h.Link.Verified && want.trust == drivers.Trust{}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, rules.ErrHostGone
	case c.handle != nil && c.handle.settings == want:
		return c.handle, nil
	}
	driver, address, err := c.pool.Drivers.Lookup(want.address)
	if err != nil {
		return nil, api.Errorf(api.CodeMissing, "the host's driver, %s, is not loaded in this hostd", h.Link.Driver)
	}
	machine, err := driver.Open(drivers.Target{
		Address: address, System: want.system, Login: login, IPMIKey: want.ipmiKey, Trust: want.trust,
		LastPower: h.Life.Power, Adopted: want.adopted, Permit: c.pool.Permit, UpdatingUntil: updatingUntil(h, s.Now),
		TrustSSHKey: func(ctx context.Context, key string) error { return c.trustSSHKey(ctx, want.endpoint, key) },
	})
	if err != nil {
		return nil, fromBMC(err)
	}
	c.replaceHandle(&handle{machine, want})
	return c.handle, nil
}

// adopted is drivers.Target.Adopted. The verb adopt makes no call, so a backend notes what a held
// machine runs as it is registered. Nothing can be undeployed until then.
func adopted(h *record.Host) bool {
	return h.Spec.Adopt || (h.Link.Capabilities.Deploy && (h.Life.WasAdopted || (h.Spec.Held && !h.Life.Registered)))
}

// replaceHandle logs the old handle out in the background, once its BMC is free. The caller holds c.mu.
func (c Conn) replaceHandle(next *handle) {
	p, old := c.pool, c.handle
	if c.handle = next; old == nil {
		return
	}
	p.logouts.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), CallTimeout)
		defer cancel()
		defer context.AfterFunc(p.ctx, func() { time.AfterFunc(CloseWait, cancel) })()
		if release, err := p.locks.acquire(ctx, old.endpoint, nil, false); err == nil {
			defer release()
		}
		if err := old.machine.Close(ctx); err != nil {
			p.Log.Debug("cannot log out of a BMC", "bmc", old.endpoint, "error", err)
		}
	})
}

// fromBMC marks a driver's error, whose text may hold the BMC's address and so is hidden from tenants.
func fromBMC(err error) *api.Error {
	failure := api.AsError(err)
	failure.FromBMC, failure.Message = true, record.Clip(failure.Message, 4*api.MaxTextLength)
	return failure
}

// locks lets one call at a time through to each BMC.
type locks struct {
	mu    sync.Mutex
	byBMC map[string]*lock
}

type lock struct {
	held chan struct{}
	// users counts those who hold the lock or wait for it. It is dropped with the last of them.
	users int
	// dropped is closed then.
	dropped chan struct{}
	// yield asks the first user to give way, if it has offered to.
	yield yielder
}

// yielder is told that another call wants the BMC, and reports whether its own call will give way.
type yielder func(toPoll bool) bool

// acquire waits for a BMC's lock. With yield it joins no queue, and so is never ahead of a call that waits.
func (l *locks) acquire(ctx context.Context, bmc string, yield yielder, poll bool) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	one := l.byBMC[bmc]
	switch {
	case one == nil:
		one = &lock{held: make(chan struct{}, 1), dropped: make(chan struct{}), yield: yield}
		l.byBMC[bmc] = one
	case yield != nil:
		l.mu.Unlock()
		select {
		case <-one.dropped:
		case <-ctx.Done():
		}
		return l.acquire(ctx, bmc, yield, poll)
	case one.yield != nil && one.yield(poll):
		one.yield = nil
	}
	one.users++
	l.mu.Unlock()

	forget := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if one.users--; one.users == 0 {
			delete(l.byBMC, bmc)
			close(one.dropped)
		}
	}
	select {
	case one.held <- struct{}{}:
		return func() { <-one.held; forget() }, nil
	case <-ctx.Done():
		forget()
		return nil, ctx.Err()
	}
}

// lockName names what takes one call at a time: a BMC, or one machine of a backend.
func lockName(link record.Link) string {
	if link.Capabilities.Deploy && link.System != "" {
		return link.Endpoint + "\x00" + link.System
	}
	return link.Endpoint
}
