package burnin

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

// listedPerPart keeps one part's errors from crowding the others out of the report.
const listedPerPart = api.MaxBurnInListed / 4

// Hardware is what a burn-in needs of a machine.
type Hardware struct {
	CPUs int
	// Memory takes as much as can be spared, until release is called.
	Memory func() (words []uint64, release func(), err error)
	// OpenDisk opens a disk so that it can only be read, and past any cache.
	OpenDisk func(api.Disk) (Disk, error)

	// The fields below can be left out.

	// Pin ties the calling thread to a CPU.
	Pin func(cpu int)
	// ErrorCounts returns the kernel's counts of hardware errors, by what they are.
	ErrorCounts func() map[string]int64
	// Rest is a pause after each piece of work, and Disturb may spoil words before they are checked. Both are for a simulator.
	Rest    time.Duration
	Disturb func(part api.BurnInPart, words []uint64)
}

// Disk is a disk that can only be read.
type Disk interface {
	io.ReaderAt
	io.Closer
}

// test is one burn-in.
type test struct {
	Hardware
	log func(format string, args ...any)

	mu     sync.Mutex
	found  api.BurnInFindings
	errors map[api.BurnInPart]int
}

// Run tests the machine for a time. Faulty hardware is a finding and not an error.
func Run(ctx context.Context, hw Hardware, inv *api.Inventory, length time.Duration,
	progress func(api.Progress), log func(format string, args ...any),
) (*api.BurnInFindings, error) {
	t := &test{Hardware: hw, log: log, errors: map[api.BurnInPart]int{}, found: api.BurnInFindings{CPUs: hw.CPUs, MemoryBytes: inv.MemoryBytes}}
	memory, release, err := hw.Memory()
	if err != nil {
		return nil, api.Errorf(api.CodeUnsupported, "cannot take memory to test: %v", err)
	}
	defer release()
	before, began := t.errorCounts(), time.Now()
	running, stop := context.WithTimeout(ctx, length)
	defer stop()

	awaitDisks := t.readDisks(running, inv)
	var workers sync.WaitGroup
	passes := make([]int, hw.CPUs)
	for cpu := range hw.CPUs {
		from, to := len(memory)*cpu/hw.CPUs, len(memory)*(cpu+1)/hw.CPUs
		workers.Go(func() { passes[cpu] = t.load(running, cpu, memory[from:to], from) })
	}
	for running.Err() == nil {
		progress(api.Progress{Done: int64(time.Since(began).Seconds()), Total: int64(length.Seconds()), Seconds: true})
		_ = backoff.Sleep(running, time.Second)
	}
	workers.Wait()
	if awaitDisks(ctx); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	after := t.errorCounts()
	for _, what := range slices.Sorted(maps.Keys(after)) {
		if n := after[what] - before[what]; n > 0 {
			t.fail(api.BurnInProblem{Part: api.BurnInMachine, Message: fmt.Sprintf("the kernel counted %s: %d", what, n)})
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.found // a read that has hung may yet end
	found.MemoryPasses, found.Disks, found.Problems = slices.Min(passes), slices.Clone(found.Disks), slices.Clone(found.Problems)
	return &found, nil
}

func (t *test) errorCounts() map[string]int64 {
	if t.ErrorCounts == nil {
		return nil
	}
	return t.ErrorCounts()
}

// next comes between two pieces of work, and reports whether there is time for another. It yields, so that the agent keeps polling.
func (t *test) next(ctx context.Context) bool {
	if runtime.Gosched(); t.Rest > 0 {
		_ = backoff.Sleep(ctx, t.Rest)
	}
	return ctx.Err() == nil
}

func (t *test) count(change func(*api.BurnInFindings)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.found)
}

// fail also logs a problem at once, since the machine may not live to report it.
func (t *test) fail(p api.BurnInProblem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.found.Errors++
	if t.errors[p.Part]++; t.errors[p.Part] <= listedPerPart {
		t.found.Problems = append(t.found.Problems, p)
		t.log("error: %s", p.Message)
	}
}
