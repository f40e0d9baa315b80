package light

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent/burnin"
)

// BurnInFaults show only in a burn-in.
type BurnInFaults struct {
	// BadCPU and BadMemory flip a bit in each result, and in each piece of memory.
	BadCPU    bool `json:"badCPU,omitempty"`
	BadMemory bool `json:"badMemory,omitempty"`
	// BadSector is a byte of every disk that cannot be read. Zero is none.
	BadSector int64 `json:"badSector,omitempty"`
	// MachineChecks has the kernel's count of them rise.
	MachineChecks bool `json:"machineChecks,omitempty"`
}

// burnInHardware is small and mostly at rest, since a rack can have thousands of machines.
func (m *Machine) burnInHardware() *burnin.Hardware {
	var checks atomic.Int64
	return &burnin.Hardware{
		CPUs: 1, Rest: 100 * time.Millisecond,
		Memory: func() ([]uint64, func(), error) { return make([]uint64, 8<<10), func() {}, nil },
		OpenDisk: func(d api.Disk) (burnin.Disk, error) {
			for _, file := range m.disks() {
				if file.Disk.Name == d.Name {
					f, err := os.Open(file.Path)
					return readOnlyDisk{f, m}, err
				}
			}
			return nil, os.ErrNotExist
		},
		ErrorCounts: func() map[string]int64 {
			if m.Faults().MachineChecks {
				checks.Add(1)
			}
			return map[string]int64{"machine checks": checks.Load()}
		},
		Disturb: func(part api.BurnInPart, words []uint64) {
			if f := m.Faults(); part == api.BurnInCPU && f.BadCPU || part == api.BurnInMemory && f.BadMemory {
				words[len(words)/2] ^= 1
			}
		},
	}
}

type readOnlyDisk struct {
	burnin.Disk
	machine *Machine
}

func (d readOnlyDisk) ReadAt(p []byte, offset int64) (int, error) {
	if bad := d.machine.Faults().BadSector; bad > 0 && offset <= bad && bad < offset+int64(len(p)) {
		return 0, syscall.EIO
	}
	return d.Disk.ReadAt(p, offset)
}
