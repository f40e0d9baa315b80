//go:build linux

package linux

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent/burnin"
)

// memoryReserve is the least that a burn-in leaves to the kernel and the agent. Linux panics if PID 1 runs out of memory.
const memoryReserve = 128 << 20

func (t tree) burnInHardware() *burnin.Hardware {
	return &burnin.Hardware{
		CPUs: runtime.NumCPU(), Memory: t.takeMemory, ErrorCounts: t.errorCounts,
		OpenDisk: func(disk api.Disk) (burnin.Disk, error) {
			return os.OpenFile(t.path(disk.Name), os.O_RDONLY|unix.O_DIRECT, 0)
		},
		Pin: func(cpu int) {
			var set unix.CPUSet
			set.Set(cpu)
			_ = unix.SchedSetaffinity(0, &set) // a thread that is not pinned still loads some CPU
		},
	}
}

// spareMemory is nine tenths of what is available, or less on a small machine.
func (t tree) spareMemory() int64 {
	available := t.sumOfLine("proc/meminfo", "MemAvailable:") << 10
	return (available - max(available/10, memoryReserve)) &^ (1<<20 - 1)
}

// takeMemory maps memory outside Go's heap, whose limit it would be far above.
func (t tree) takeMemory() ([]uint64, func(), error) {
	debug.FreeOSMemory()
	size := t.spareMemory()
	if size <= 0 {
		return nil, nil, errors.New("the machine has none to spare")
	}
	mapped, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, nil, err
	}
	words := unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(mapped))), len(mapped)/8) //nolint:gosec // a mapping is aligned
	return words, func() { _ = unix.Munmap(mapped) }, nil
}

// errorCounts has EDAC's only if the kernel has a driver for the memory controller.
func (t tree) errorCounts() map[string]int64 {
	const edac = "sys/devices/system/edac/mc"
	counts := map[string]int64{"machine checks": t.sumOfLine("proc/interrupts", "MCE:")}
	for _, controller := range t.list(edac) {
		counts["corrected memory errors on "+controller] = t.number(edac, controller, "ce_count")
		counts["uncorrected memory errors on "+controller] = t.number(edac, controller, "ue_count")
	}
	return counts
}

// sumOfLine adds up the numbers on the line of a file that begins with label.
func (t tree) sumOfLine(file, label string) (sum int64) {
	for line := range strings.Lines(string(t.bytes(file))) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), label); ok {
			for word := range strings.FieldsSeq(rest) {
				n, _ := strconv.ParseInt(word, 10, 64) // a unit or a description counts as zero
				sum += n
			}
		}
	}
	return sum
}
