//go:build linux

package linux

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/u-root/u-root/pkg/efivarfs"
	"github.com/u-root/u-root/pkg/rtc"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
)

// machine is the hardware that this process runs on.
type machine struct {
	sys        tree
	devices    *devices
	namespaces namespaces
	health     *healthReader
	neighbours *neighbours
	token      api.Secret
	loadModule func(name string)
	// stayFirst is the boot's StayFirst.
	stayFirst bool
}

// Inventory gives storage that is still starting more time, and then reports it as out of reach.
func (m *machine) Inventory(ctx context.Context) (*api.Inventory, error) {
	if m.devices.awaited() {
		m.devices.settle(ctx, m.devices.awaited)
	}
	// This comes first, or a controller that finished meanwhile would be in neither list.
	starting := m.devices.starting()
	inv, _ := m.inventory()
	inv.Ignored = append(starting, inv.Ignored...)
	return inv, ctx.Err()
}

func (m *machine) inventory() (inv *api.Inventory, detached map[api.Disk]namespace) {
	inv = m.sys.inventory()
	return inv, m.namespaces.addTo(inv)
}

func (m *machine) OpenDisk(disk api.Disk) (images.Device, error) {
	if err := mayWrite(isInit(), m.token); err != nil {
		return nil, err
	}
	// A name passes to another disk when one is swapped.
	inv := &api.Inventory{}
	if inv.Disks, _ = m.sys.disks(); disk.Restriction == api.DiskForeignFormat {
		m.namespaces.addTo(inv)
	}
	if !slices.Contains(inv.Disks, disk) {
		return nil, errChanged(disk)
	}
	return images.OpenDevice(m.sys.path(disk.Name), disk.SectorSize)
}

func errChanged(disk api.Disk) error {
	return api.Errorf(api.CodeDiskFailed, "%s has gone or changed since it was inspected; retry", disk.Name)
}

func (m *machine) Attach(ctx context.Context, disk api.Disk) (api.Disk, func() error, error) {
	if err := mayWrite(isInit(), m.token); err != nil {
		return api.Disk{}, nil, err
	}
	_, detached := m.inventory()
	space, ok := detached[disk]
	if !ok {
		return api.Disk{}, nil, errChanged(disk)
	}
	block, detach, err := m.namespaces.attach(ctx, space)
	if err != nil {
		return api.Disk{}, nil, api.Errorf(api.CodeDiskFailed, "cannot attach the namespace: %v", err)
	}
	inv, _ := m.inventory()
	for _, attached := range inv.Disks {
		if attached.Name == "/dev/"+block && attached.SizeBytes == disk.SizeBytes {
			return attached, detach, nil
		}
	}
	return api.Disk{}, nil, errors.Join(errChanged(disk), detach())
}

func (m *machine) SetClock(now time.Time) (was time.Time, err error) {
	if err := mayWrite(isInit(), m.token); err != nil {
		return was, err
	}
	clock, err := rtc.OpenRTC()
	if err != nil {
		return was, err
	}
	defer clock.Close()
	was, _ = clock.Read() // one that has lost its battery may have no time at all
	return was, clock.Set(now)
}

func (m *machine) SetBootEntry(entry agent.BootEntry) error {
	if err := mayWrite(isInit(), m.token); err != nil {
		return err
	}
	vars, err := efivarfs.NewPath(m.sys.path(efivarsDir))
	if err == nil {
		err = setBootEntry(vars, entry)
	}
	if err == nil && m.stayFirst {
		err = putCurrentBack(vars)
	}
	if err != nil {
		return api.Errorf(api.CodeDiskFailed, "cannot set the UEFI boot entry: %v; the firmware's variable store may be full or locked", err)
	}
	return nil
}

func mayWrite(init bool, token api.Secret) error {
	if !init || token == "" {
		return api.Errorf(api.CodeForbidden, "the agent changes disks and firmware only as PID 1 of a ramdisk with a boot token")
	}
	return nil
}
