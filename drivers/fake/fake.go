// Package fake is the driver of fake://ID hosts, for trying hostd out and for
// benchmarks. They need no credential and no ramdisk, start powered off, accept
// any image without fetching it, and finish each step at once.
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
func New() drivers.Driver { return driver{} }

type driver struct{}

func (driver) Name() string      { return "fake" }
func (driver) Schemes() []string { return []string{"fake"} }

func (driver) Locate(address *url.URL) (drivers.Location, error) {
	if address.Host == "" {
		return drivers.Location{}, api.Errorf(api.CodeInvalid, "a fake host's address is fake://ID")
	}
	return drivers.Location{
		Endpoint:     "fake://" + id(address),
		Capabilities: api.Capabilities{Power: true, Inventory: true, Deploy: true},
	}, nil
}

func id(address *url.URL) string { return address.Host + strings.TrimSuffix(address.Path, "/") }

func (driver) Open(target drivers.Target) (drivers.Machine, error) {
	m := &machine{system: api.System{Manufacturer: "hostd", Model: "fake", Serial: "fake-" + id(target.Address)}}
	m.on.Store(target.LastPower == api.PowerOn)
	return m, nil
}

type machine struct {
	system api.System
	on     atomic.Bool
}

func (m *machine) Identify(ctx context.Context) (drivers.Identity, error) {
	power, err := m.Power(ctx)
	return drivers.Identity{Hardware: m.system, Power: power}, err
}

func (m *machine) Power(context.Context) (api.Power, error) {
	if m.on.Load() {
		return api.PowerOn, nil
	}
	return api.PowerOff, nil
}

func (m *machine) SetPower(_ context.Context, want api.Power) error {
	m.on.Store(want == api.PowerOn)
	return nil
}

func (m *machine) Inventory(context.Context) (*api.Inventory, error) {
	return &api.Inventory{
		System:      m.system,
		BootMode:    api.BootUEFI,
		CPU:         api.CPU{Arch: "amd64", Model: "fake", Sockets: 1, Threads: 16},
		MemoryBytes: 64 << 30,
		Disks:       []api.Disk{{Name: "/dev/sda", SizeBytes: 512 << 30, SectorSize: 512, Model: "fake"}},
	}, nil
}

func (m *machine) Deploy(ctx context.Context, _ drivers.Job, _ drivers.Deployment) (bool, error) {
	return true, m.SetPower(ctx, api.PowerOn)
}

func (m *machine) Undeploy(ctx context.Context, _ drivers.Job) (bool, error) {
	return true, m.SetPower(ctx, api.PowerOff)
}

func (*machine) Inspect(context.Context, drivers.Job) (bool, error)                 { return true, nil }
func (*machine) Clean(context.Context, drivers.Job, api.CleaningMode) (bool, error) { return true, nil }
func (*machine) Leave(context.Context) error                                        { return nil }
func (*machine) Close(context.Context) error                                        { return nil }
