package fake

import (
	"context"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// New returns the driver.
func New() drivers.Driver { return driver{&rack{changed: map[string]*hardware{}}} }

type driver struct{ rack *rack }

func (driver) Name() string      { return "fake" }
func (driver) Schemes() []string { return []string{"fake"} }

func (driver) Locate(address *url.URL) (drivers.Location, error) {
	if address.Host == "" {
		return drivers.Location{}, api.Errorf(api.CodeInvalid, "a fake host's address is fake://ID")
	}
	if _, err := parseFaults(address); err != nil {
		return drivers.Location{}, err
	}
	can := api.Capabilities{Power: true, Inventory: true, Deploy: true, BIOS: true, SecureBoot: true, RAID: true, Firmware: true, EventLog: true, Locator: true}
	if address.Query().Has(noAgent) {
		can.Deploy, can.BootDevice, can.Boot = false, true, api.BootByVirtualMedia
	}
	return drivers.Location{Endpoint: "fake://" + id(address), Capabilities: can}, nil
}

func id(address *url.URL) string { return address.Host + strings.TrimSuffix(address.Path, "/") }

func (d driver) Open(target drivers.Target) (drivers.Machine, error) {
	faults, err := parseFaults(target.Address)
	m := &machine{rack: d.rack, faults: faults, system: api.System{Manufacturer: "hostd", Model: "fake", Serial: "fake-" + id(target.Address)}}
	m.on.Store(target.LastPower == api.PowerOn)
	return m, err
}

type machine struct {
	rack   *rack
	faults faults
	system api.System
	on     atomic.Bool
}

func (m *machine) power() api.Power {
	if m.on.Load() {
		return api.PowerOn
	}
	return api.PowerOff
}

func (m *machine) Identify(ctx context.Context) (drivers.Identity, error) {
	return drivers.Identity{Hardware: m.system, Power: m.power()}, m.faults.inject(ctx, callIdentify)
}

func (m *machine) Power(ctx context.Context) (api.Power, error) {
	return m.power(), m.faults.inject(ctx, callPower)
}

func (m *machine) SetPower(ctx context.Context, want api.Power) error {
	return m.switchTo(ctx, callSetPower, want)
}

func (m *machine) switchTo(ctx context.Context, c call, want api.Power) error {
	err := m.faults.inject(ctx, c)
	if on := want == api.PowerOn; err == nil && !m.on.Swap(on) && on {
		m.ifChanged((*hardware).start)
	}
	return err
}

func (m *machine) SetBoot(ctx context.Context, _ drivers.Boot) error {
	return m.faults.inject(ctx, callSetBoot)
}

func (m *machine) InsertMedia(ctx context.Context, _ string) error {
	return m.faults.inject(ctx, callInsert)
}

func (m *machine) EjectMedia(ctx context.Context) error { return m.faults.inject(ctx, callEject) }

func (m *machine) Inventory(context.Context) (*api.Inventory, error) {
	return &api.Inventory{
		System:      m.system,
		BootMode:    api.BootUEFI,
		CPU:         api.CPU{Arch: "amd64", Model: "fake", Sockets: 1, Threads: 16},
		MemoryBytes: 64 << 30,
		Disks:       []api.Disk{{Name: "/dev/sda", SizeBytes: 512 << 30, SectorSize: 512, Model: "fake"}},
	}, nil
}

func (m *machine) Inspect(ctx context.Context, _ drivers.Job) (bool, error) {
	return true, m.faults.inject(ctx, callInspect)
}

func (m *machine) Deploy(ctx context.Context, _ drivers.Job, _ drivers.Deployment) (bool, error) {
	return true, m.switchTo(ctx, callDeploy, api.PowerOn)
}

func (*machine) WritesFinishedDrives() {}

func (m *machine) Undeploy(ctx context.Context, _ drivers.Job) (bool, error) {
	return true, m.switchTo(ctx, callUndeploy, api.PowerOff)
}

func (m *machine) Clean(ctx context.Context, _ drivers.Job, mode api.CleaningMode) (bool, error) {
	if mode == api.CleanFull {
		return true, m.faults.inject(ctx, callErase)
	}
	return true, m.faults.inject(ctx, callWipe)
}

func (m *machine) Leave(ctx context.Context) error {
	m.ifChanged(func(*hardware) { delete(m.rack.changed, m.system.Serial) })
	return m.faults.inject(ctx, callLeave)
}

func (*machine) Close(context.Context) error { return nil }
