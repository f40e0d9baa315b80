//go:build linux

package linux

import (
	"context"
	"slices"

	"github.com/u-root/u-root/pkg/efivarfs"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
)

// machine is the hardware that this process runs on.
type machine struct {
	sys   tree
	token api.Secret
	// stayFirst is the boot's StayFirst.
	stayFirst bool
}

func (m *machine) Inventory(context.Context) (*api.Inventory, error) {
	return m.sys.inventory(), nil
}

func (m *machine) OpenDisk(disk api.Disk) (images.Device, error) {
	if err := mayWrite(isInit(), m.token); err != nil {
		return nil, err
	}
	// A name passes to another disk when one is swapped.
	if disks, _ := m.sys.disks(); !slices.Contains(disks, disk) {
		return nil, api.Errorf(api.CodeDiskFailed, "%s has gone or changed since it was inspected; retry", disk.Name)
	}
	return images.OpenDevice(m.sys.path(disk.Name), disk.SectorSize)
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
