package burnin

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

type diskFunc func(p []byte, at int64) (int, error)

func (f diskFunc) ReadAt(p []byte, at int64) (int, error) { return f(p, at) }
func (diskFunc) Close() error                             { return nil }

func soundDisk(p []byte, _ int64) (int, error) { return len(p), nil }

func hardware(read diskFunc) Hardware {
	return Hardware{
		CPUs: 3, Rest: time.Second,
		Memory:   func() ([]uint64, func(), error) { return make([]uint64, 1000), func() {}, nil },
		OpenDisk: func(api.Disk) (Disk, error) { return read, nil },
	}
}

func run(ctx context.Context, t *testing.T, hw Hardware) (*api.BurnInFindings, error) {
	inv := &api.Inventory{Disks: []api.Disk{{Name: "sda", SizeBytes: 3<<20 + 512}, {Name: "nvme", SizeBytes: 512, Restriction: api.DiskDetached}}}
	return Run(ctx, hw, inv, 12500*time.Millisecond, func(api.Progress) {}, t.Logf)
}

func TestSoundHardwareIsCovered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		found, err := run(t.Context(), t, hardware(soundDisk))
		expect.NoError(t, err)
		expect.Equal(t, "errors, rounds, bytes and passes", fmt.Sprint(found.Errors, found.CPURounds, found.MemoryTested, found.MemoryPasses), "0 36 8000 6")
		expect.Equal(t, "bytes read", found.Disks[0].ReadBytes, 3*found.Disks[0].SizeBytes)
		expect.Equal(t, "the detached disk", found.Disks[1], api.BurnInDisk{Name: "nvme", SizeBytes: 512, Skipped: "detached"})
	})
}

func TestAShortBurnInChecksSomeOfALargeMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hw := hardware(soundDisk)
		hw.CPUs, hw.Memory = 1, func() ([]uint64, func(), error) { return make([]uint64, 2*firstBlockWords), func() {}, nil }
		found, err := run(t.Context(), t, hw)
		expect.NoError(t, err)
		expect.Equal(t, "errors, MiB and passes", fmt.Sprint(found.Errors, found.MemoryTested>>20, found.MemoryPasses), "0 16 0")
	})
}

func TestEachFaultIsFound(t *testing.T) {
	stuckBit := func(in api.BurnInPart) func(*Hardware) {
		return func(hw *Hardware) {
			hw.Disturb = func(part api.BurnInPart, words []uint64) {
				if part == in {
					words[2] |= 0xff
				}
			}
		}
	}
	for want, spoil := range map[string]func(*Hardware){
		"CPU 2 computed a wrong result":                                stuckBit(api.BurnInCPU),
		"byte 16 of the memory under test holds 55555555555555ff, not": stuckBit(api.BurnInMemory),
		"the kernel counted machine checks: 1": func(hw *Hardware) {
			n := int64(40)
			hw.ErrorCounts = func() map[string]int64 { n++; return map[string]int64{"machine checks": n} }
		},
		"cannot read sda at byte 2098176: input/output error": func(hw *Hardware) {
			*hw = hardware(func(p []byte, at int64) (int, error) {
				if bad := int64(2<<20 + 1024); at <= bad && bad < at+int64(len(p)) {
					return 0, syscall.EIO
				}
				return len(p), nil
			})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			hw := hardware(soundDisk)
			spoil(&hw)
			found, err := run(t.Context(), t, hw)
			expect.NoError(t, err)
			expect.Text(t, fmt.Sprint(found.Problems), want)
			expect.Equal(t, "listed", len(found.Problems), min(found.Errors, listedPerPart))
		})
	}
}

func TestAHungReadDelaysNoStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hw := hardware(func(p []byte, _ int64) (int, error) { <-t.Context().Done(); return len(p), nil })
		found, err := run(t.Context(), t, hw)
		expect.NoError(t, err)
		expect.Text(t, fmt.Sprint(found.Problems), "a read of sda has hung")

		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err = run(ctx, t, hw)
		expect.Equal(t, "the error and the time", fmt.Sprint(err, time.Since(began)), "context deadline exceeded 3s")
	})
}

func TestOffsetsCoverADiskOnceAndSpreadOut(t *testing.T) {
	const size = 10<<30 + 512
	all := slices.Collect(offsets(size))
	expect.Equal(t, "the start of the third run", all[2*runBytes/readBytes], 8<<30)
	slices.Sort(all)
	expect.Equal(t, "reads", len(all), size/readBytes+1)
	for i, at := range all {
		expect.Equal(t, "offset", at, int64(i)*readBytes)
	}
}
