package fake

import (
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const (
	controller = "raid0"
	driveBytes = 512 << 30
)

// rack holds the hardware of the machines that have been changed, by their serial numbers. It outlasts their handles.
type rack struct {
	mu      sync.Mutex
	changed map[string]*hardware
}

// hardware is what a profile can change of a machine.
type hardware struct {
	bios       []api.BIOSAttribute
	secureBoot api.SecureBoot
	volumes    []api.Volume
	firmware   []api.Component
}

func newHardware() *hardware {
	choice := func(name string, allowed ...string) api.BIOSAttribute {
		return api.BIOSAttribute{Name: name, Value: allowed[0], Type: api.AttributeEnumeration, Allowed: allowed}
	}
	return &hardware{
		// The names are Dell's, so that the portable ones work too.
		bios: []api.BIOSAttribute{
			choice("BootMode", "Uefi", "Bios"), choice("LogicalProc", "Enabled", "Disabled"), choice("ProcVirtualization", "Enabled", "Disabled"),
			choice("SriovGlobalEnable", "Disabled", "Enabled"), choice("SysProfile", "PerfPerWattOptimizedDapc", "PerfOptimized", "Custom"),
			choice("TpmSecurity", "Off", "On"),
		},
		firmware: []api.Component{{Name: api.ComponentBIOS, Version: "1.0", Updateable: true}, {Name: api.ComponentBMC, Version: "1.0", Updateable: true}},
	}
}

// asShipped stands for every machine that nothing has changed, so that those cost no memory.
var asShipped = newHardware()

func read[T any](ctx context.Context, m *machine, get func(*hardware) T) (T, error) {
	err := m.faults.inject(ctx, callRead)
	m.rack.mu.Lock()
	defer m.rack.mu.Unlock()
	if h := m.rack.changed[m.system.Serial]; h != nil {
		return get(h), err
	}
	return get(asShipped), err
}

func (m *machine) change(ctx context.Context, area api.Area, edit func(*hardware) error) (drivers.Change, error) {
	if err := m.faults.inject(ctx, callChange); err != nil {
		return drivers.Change{}, err
	}
	m.rack.mu.Lock()
	defer m.rack.mu.Unlock()
	if m.rack.changed[m.system.Serial] == nil {
		m.rack.changed[m.system.Serial] = newHardware()
	}
	return drivers.Change{Area: area, Restart: area == api.AreaBIOS || area == api.AreaSecureBoot}, edit(m.rack.changed[m.system.Serial])
}

// ifChanged edits the machine's hardware, unless that is as it was shipped.
func (m *machine) ifChanged(edit func(*hardware)) {
	m.rack.mu.Lock()
	defer m.rack.mu.Unlock()
	if h := m.rack.changed[m.system.Serial]; h != nil {
		edit(h)
	}
}

// start makes the changes that are staged.
func (h *hardware) start() {
	h.secureBoot.Enabled = h.secureBoot.NextBoot
	for i, a := range h.bios {
		if a.Pending != nil {
			h.bios[i].Value, h.bios[i].Pending = *a.Pending, nil
		}
	}
}

func (m *machine) Follow(ctx context.Context, change drivers.Change) (drivers.ChangeState, error) {
	return read(ctx, m, func(h *hardware) drivers.ChangeState {
		if change.Area == api.AreaBIOS && slices.ContainsFunc(h.bios, func(a api.BIOSAttribute) bool { return a.Pending != nil }) ||
			change.Area == api.AreaSecureBoot && h.secureBoot.NextBoot != h.secureBoot.Enabled {
			return drivers.ChangeStaged
		}
		return drivers.ChangeOver
	})
}

func (m *machine) Discard(_ context.Context, change drivers.Change) error {
	m.ifChanged(func(h *hardware) {
		if change.Area == api.AreaSecureBoot {
			h.secureBoot.NextBoot = h.secureBoot.Enabled
		}
		if change.Area == api.AreaBIOS {
			for i := range h.bios {
				h.bios[i].Pending = nil
			}
		}
	})
	return nil
}

func (m *machine) BIOS(ctx context.Context) ([]api.BIOSAttribute, error) {
	return read(ctx, m, func(h *hardware) []api.BIOSAttribute { return slices.Clone(h.bios) })
}

func (m *machine) SetBIOS(ctx context.Context, values map[string]string, _ api.Secret) (drivers.Change, error) {
	return m.change(ctx, api.AreaBIOS, func(h *hardware) error {
		bios := slices.Clone(h.bios)
		for name, value := range values {
			i := slices.IndexFunc(bios, func(a api.BIOSAttribute) bool { return a.Name == name && slices.Contains(a.Allowed, value) })
			if i < 0 {
				return api.Errorf(api.CodeBMCRefused, "the BIOS has no attribute %.80q that takes this value", name)
			}
			if bios[i].Pending = nil; value != bios[i].Value {
				bios[i].Pending = &value
			}
		}
		h.bios = bios
		return nil
	})
}

func (m *machine) SecureBoot(ctx context.Context) (api.SecureBoot, error) {
	return read(ctx, m, func(h *hardware) api.SecureBoot { return h.secureBoot })
}

func (m *machine) SetSecureBoot(ctx context.Context, on bool) (drivers.Change, error) {
	return m.change(ctx, api.AreaSecureBoot, func(h *hardware) error {
		h.secureBoot.NextBoot = on
		return nil
	})
}

var driveIDs = []string{"d0", "d1", "d2", "d3"}

func (m *machine) Controllers(ctx context.Context) ([]api.Controller, error) {
	return read(ctx, m, func(h *hardware) []api.Controller {
		c := api.Controller{ID: controller, Model: "fake", Levels: []api.RAIDLevel{api.RAID0, api.RAID1, api.RAID5, api.RAID6, api.RAID10}, Volumes: slices.Clone(h.volumes)}
		for _, id := range driveIDs {
			c.Drives = append(c.Drives, api.Drive{ID: id, Model: "fake", Serial: m.system.Serial + "-" + id, SizeBytes: driveBytes, Health: "OK", Erasable: true})
		}
		return []api.Controller{c}
	})
}

// checkFree refuses drives that do not exist, or that are in a volume.
func (h *hardware) checkFree(on string, drives ...string) error {
	for _, id := range drives {
		if on != controller || !slices.Contains(driveIDs, id) || slices.ContainsFunc(h.volumes, func(v api.Volume) bool { return slices.Contains(v.Drives, id) }) {
			return api.Errorf(api.CodeBMCRefused, "controller %.80q has no free drive %.80q", on, id)
		}
	}
	return nil
}

func (m *machine) PrepareDrives(ctx context.Context, _ string, _ []string) (drivers.Change, error) {
	return drivers.Change{Area: api.AreaRAID}, m.faults.inject(ctx, callChange) // no drive is ever direct or foreign
}

func (m *machine) CreateVolume(ctx context.Context, on string, v drivers.NewVolume) (drivers.Change, error) {
	return m.change(ctx, api.AreaRAID, func(h *hardware) error {
		beside := slices.DeleteFunc(slices.Clone(h.volumes), func(o api.Volume) bool { return o.Level != v.Level || !slices.Equal(o.Drives, v.Drives) })
		if len(beside) > v.Beside && beside[v.Beside].Name == v.Name {
			return nil
		}
		if err := h.checkFree(on, v.Drives...); err != nil && (v.Beside == 0 || v.Beside != len(beside)) {
			return err
		}
		n := len(v.Drives)
		size := driveBytes * int64(map[api.RAIDLevel]int{api.RAID0: n, api.RAID1: n / 2, api.RAID5: n - 1, api.RAID6: n - 2, api.RAID10: n / 2}[v.Level])
		for _, other := range beside {
			size -= other.SizeBytes
		}
		if size <= 0 || v.SizeBytes > size {
			return api.Errorf(api.CodeBMCRefused, "%d drives have no room for this RAID %.8s volume", n, v.Level)
		}
		if v.SizeBytes > 0 {
			size = v.SizeBytes
		}
		h.volumes = append(h.volumes, api.Volume{ID: rand.Text()[:8], Name: v.Name, Level: v.Level, SizeBytes: size, Drives: slices.Clone(v.Drives), Health: "OK"})
		return nil
	})
}

func (m *machine) DeleteVolume(ctx context.Context, _ string, volume api.Volume) (drivers.Change, error) {
	return m.change(ctx, api.AreaRAID, func(h *hardware) error {
		h.volumes = slices.DeleteFunc(h.volumes, volume.Same)
		return nil
	})
}

func (m *machine) EraseDrive(ctx context.Context, on, drive string) (drivers.Change, error) {
	return m.change(ctx, api.AreaRAID, func(h *hardware) error { return h.checkFree(on, drive) })
}

func (m *machine) Firmware(ctx context.Context) ([]api.Component, error) {
	return read(ctx, m, func(h *hardware) []api.Component { return slices.Clone(h.firmware) })
}

// Flash takes the file's first line for the new version.
func (m *machine) Flash(ctx context.Context, file drivers.FirmwareFile) (drivers.Change, error) {
	start, err := io.ReadAll(io.NewSectionReader(file.Contents, 0, 64))
	if err != nil {
		return drivers.Change{}, api.AsError(err)
	}
	version, _, _ := strings.Cut(string(start), "\n")
	return m.change(ctx, api.AreaFirmware, func(h *hardware) error {
		i := slices.IndexFunc(h.firmware, func(c api.Component) bool { return c.Name == file.Component })
		if i < 0 {
			return api.Errorf(api.CodeBMCRefused, "there is no component %.80q", file.Component)
		}
		h.firmware[i].Version = strings.TrimSpace(version)
		return nil
	})
}

func (*machine) Flashing(context.Context) (bool, error) { return false, nil }

func (m *machine) EventLog(ctx context.Context) ([]api.SELEntry, error) {
	return []api.SELEntry{{ID: "1", Severity: "OK", Message: "The log was cleared."}}, m.faults.inject(ctx, callRead)
}

func (m *machine) SetLocator(ctx context.Context, _ bool) error {
	return m.faults.inject(ctx, callChange)
}
