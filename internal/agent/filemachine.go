package agent

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// FileDisk is a disk whose contents are a regular file.
type FileDisk struct {
	Disk api.Disk
	Path string
}

// FileMachine is a Machine on regular files. It refuses every other kind of
// file, so that a simulation cannot reach a real disk.
type FileMachine struct {
	inventory api.Inventory
	disks     []FileDisk

	mu      sync.Mutex
	entries []BootEntry
}

// NewFileMachine returns a machine that reports inv, with disks in place of inv.Disks.
func NewFileMachine(inv api.Inventory, disks []FileDisk) *FileMachine {
	return &FileMachine{inventory: inv, disks: slices.Clone(disks)}
}

// Inventory implements Machine. A disk's size is that of its file.
func (m *FileMachine) Inventory(context.Context) (*api.Inventory, error) {
	inv := m.inventory
	inv.Source = api.InspectAgent
	inv.NICs = slices.Clone(inv.NICs)
	inv.Disks = nil
	for _, file := range m.disks {
		size, err := file.size()
		if err != nil {
			return nil, err
		}
		file.Disk.SizeBytes = size
		file.Disk.SectorSize = cmp.Or(file.Disk.SectorSize, 512)
		inv.Disks = append(inv.Disks, file.Disk)
	}
	return &inv, nil
}

// OpenDisk implements Machine.
func (m *FileMachine) OpenDisk(disk api.Disk) (images.Device, error) {
	for _, file := range m.disks {
		if file.Disk.Name != disk.Name {
			continue
		}
		if _, err := file.size(); err != nil {
			return nil, err
		}
		return images.OpenDevice(file.Path, file.Disk.SectorSize)
	}
	return nil, api.Errorf(api.CodeDiskFailed, "the machine has no disk %s", disk.Name)
}

// Attach implements Machine. A file is always within reach.
func (m *FileMachine) Attach(_ context.Context, disk api.Disk) (api.Disk, func() error, error) {
	return disk, func() error { return nil }, nil
}

// SetClock implements Machine. The machine has no clock of its own, so it is always right.
func (m *FileMachine) SetClock(now time.Time) (time.Time, error) { return now, nil }

// SetBootEntry implements Machine.
func (m *FileMachine) SetBootEntry(entry BootEntry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries = append(m.entries, entry)
	return nil
}

// BootEntries returns every entry that was set, oldest first.
func (m *FileMachine) BootEntries() []BootEntry {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.entries)
}

func (f FileDisk) size() (int64, error) {
	info, err := os.Stat(f.Path)
	if err != nil {
		return 0, api.Errorf(api.CodeDiskFailed, "disk %s: %v", f.Disk.Name, err)
	}
	if !info.Mode().IsRegular() {
		return 0, api.Errorf(api.CodeDiskFailed, "disk %s: %s is not a regular file", f.Disk.Name, f.Path)
	}
	return info.Size(), nil
}
