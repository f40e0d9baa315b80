package provisioner_test

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// call is something that hostd asks of a machine.
type call string

const (
	identify call = "identify"
	setPower call = "set-power"
	inspect  call = "inspect"
	deploy   call = "deploy"
	undeploy call = "undeploy"
	wipe     call = "wipe"
	erase    call = "erase"
	leave    call = "leave"
	// readInventory can fail, and is not among the calls that a machine remembers.
	readInventory call = "read-inventory"
	// everyCall sets a fault on all of them, and on reading the power.
	everyCall call = "*"

	// hang is the fault of a call that waits until it is mended or cancelled.
	hang api.Code = "hang"

	gib = 1 << 30
)

var login = api.Login{Username: "admin", Password: "right"}

// rack is the driver of test://ID. Unlike fake:// hosts, its machines outlive a
// restart, remember what they were asked, and can break and mend at any time.
// With ?agent a machine has only a BMC, and so needs the ramdisk.
type rack map[string]*machine

func (rack) Name() string      { return "test" }
func (rack) Schemes() []string { return []string{"test"} }

func (rack) Locate(address *url.URL) (drivers.Location, error) {
	can := api.Capabilities{Power: true, Inventory: true, Deploy: true, Reset: true, Password: true}
	can.Console = !address.Query().Has("no-console")
	if address.Query().Has("agent") {
		can.Deploy, can.Boot = false, api.BootByVirtualMedia
	}
	return drivers.Location{Endpoint: "test://" + address.Host, NeedsLogin: true, Capabilities: can}, nil
}

func (r rack) Open(target drivers.Target) (drivers.Machine, error) {
	m := r[target.Address.Host]
	if m != nil {
		m.adopted.Store(target.Adopted)
	}
	return session{m, target.Login, target.TrustSSHKey}, nil
}

type machine struct {
	id string
	// adopted is drivers.Target.Adopted, as the latest session was opened with.
	adopted atomic.Bool

	mu       sync.Mutex
	account  api.Login
	hardware api.Inventory
	power    api.Power
	running  drivers.Deployment
	calls    []call
	hung     int
	faults   map[call]api.Code
	mended   chan struct{}
	serial   serialPort
	// asAdopted has the calls that were made while adopted was set.
	asAdopted []call
}

func newMachine(id string) *machine {
	return &machine{
		id: id, power: api.PowerOff, faults: map[call]api.Code{}, mended: make(chan struct{}),
		hardware: hardware(16, 64, 500), account: login,
	}
}

func hardware(cpus int, memoryGiB int64, diskGiB ...int64) api.Inventory {
	inv := api.Inventory{CPU: api.CPU{Threads: cpus}, MemoryBytes: memoryGiB * gib}
	for _, size := range diskGiB {
		inv.Disks = append(inv.Disks, api.Disk{SizeBytes: size * gib})
	}
	return inv
}

func locked[T any](m *machine, read func() T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return read()
}

func (m *machine) fail(c call, code api.Code) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults[c] = code
}

func (m *machine) mend() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.mended)
	m.faults, m.mended = map[call]api.Code{}, make(chan struct{})
}

// asked returns the calls since the last time, without those that read the power.
func (m *machine) asked() (calls []call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	calls, m.calls = m.calls, nil
	return calls
}

func (m *machine) erased() bool { return slices.Contains(m.asked(), erase) }
func (m *machine) on() bool     { return locked(m, func() bool { return m.power == api.PowerOn }) }
func (m *machine) hanging() int { return locked(m, func() int { return m.hung }) }
func (m *machine) os() drivers.Deployment {
	return locked(m, func() drivers.Deployment { return m.running })
}

type session struct {
	*machine
	login       api.Login
	trustSSHKey func(context.Context, string) error
}

// do records a call, and has its effect unless a fault strikes.
func (s session) do(ctx context.Context, c call, effect func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c != everyCall && c != readInventory {
		if s.calls = append(s.calls, c); s.adopted.Load() {
			s.asAdopted = append(s.asAdopted, c)
		}
	}
	code, ok := s.faults[c]
	if !ok {
		code = s.faults[everyCall]
	}
	switch {
	case s.login != s.account:
		return api.Errorf(api.CodeCredentialsRejected, "wrong password")
	case code == hang:
		mended := s.mended
		s.hung++
		s.mu.Unlock()
		select {
		case <-mended:
		case <-ctx.Done():
		}
		s.mu.Lock()
		s.hung--
		if ctx.Err() != nil {
			return ctx.Err()
		}
	case code != "":
		return api.Errorf(code, "%s failed", c)
	}
	if effect != nil {
		effect()
	}
	return nil
}

func (s session) Identify(ctx context.Context) (id drivers.Identity, err error) {
	err = s.do(ctx, identify, func() {
		id = drivers.Identity{Hardware: api.System{Serial: cmp.Or(s.hardware.System.Serial, "serial-"+s.id)}, Power: s.power}
		for _, nic := range s.hardware.NICs {
			id.MACs = append(id.MACs, nic.MAC)
		}
	})
	return id, err
}

func (s session) Power(ctx context.Context) (power api.Power, err error) {
	err = s.do(ctx, everyCall, func() { power = s.power })
	return power, err
}

func (s session) SetPower(ctx context.Context, want api.Power) error {
	return s.do(ctx, setPower, func() { s.power = want })
}

func (s session) Inventory(ctx context.Context) (inv *api.Inventory, err error) {
	err = s.do(ctx, readInventory, func() { inv = new(s.hardware) })
	return inv, err
}

func (s session) Inspect(ctx context.Context, _ drivers.Job) (bool, error) {
	return true, s.do(ctx, inspect, nil)
}

func (s session) Deploy(ctx context.Context, _ drivers.Job, d drivers.Deployment) (bool, error) {
	return true, s.do(ctx, deploy, func() { s.power, s.running = api.PowerOn, d })
}

func (s session) Undeploy(ctx context.Context, _ drivers.Job) (bool, error) {
	return true, s.do(ctx, undeploy, nil)
}

func (s session) Clean(ctx context.Context, _ drivers.Job, mode api.CleaningMode) (bool, error) {
	c := wipe
	if mode == api.CleanFull {
		c = erase
	}
	return true, s.do(ctx, c, func() { s.running = drivers.Deployment{} })
}

func (s session) Leave(ctx context.Context) error { return s.do(ctx, leave, nil) }
func (session) Close(context.Context) error       { return nil }
