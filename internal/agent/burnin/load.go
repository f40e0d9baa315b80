package burnin

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"runtime"

	"github.com/hostd-project/hostd/api"
)

// pieceWords is how much memory is written or checked between two computations. Each takes about a millisecond.
const pieceWords = 1 << 19

// firstBlockWords is the block of the first pass, so that even a short burn-in checks some memory. Later it is a CPU's whole share.
const firstBlockWords = 8 * pieceWords

// rightResult is what compute returns on a sound CPU of any architecture.
const rightResult = "e9510bced9cea9e9001309efd5d0393ec56879967ae11aa993e0bad53fe1af3a"

// pattern gives word i the value i*step ^ mask.
type pattern struct{ step, mask uint64 }

// The first two differ in every word, which finds faults of addressing. Each pair sets and clears every bit.
var patterns = []pattern{
	{0x9e3779b97f4a7c15, 0}, {0x9e3779b97f4a7c15, math.MaxUint64},
	{0, 0x5555555555555555}, {0, 0xaaaaaaaaaaaaaaaa}, {0, 0}, {0, math.MaxUint64},
}

func (p pattern) at(i int) uint64 { return uint64(i)*p.step ^ p.mask } //nolint:gosec // an index is not negative

// load keeps one CPU busy, and returns how many patterns its share of the memory has held. The share begins
// at word first. A whole block is written before any of it is checked, so that the answers do not come from a cache.
func (t *test) load(ctx context.Context, cpu int, share []uint64, first int) (passes int) {
	if t.Pin != nil {
		runtime.LockOSThread() // for good, so that the pinned thread ends with the goroutine
		t.Pin(cpu)
	}
	sweep := func(from, to int, do func(piece []uint64, at int)) bool {
		for at := from; at < to; at += pieceWords {
			if !t.next(ctx) {
				return false
			}
			do(share[at:min(at+pieceWords, len(share))], first+at)
			if got := t.compute(); got != rightResult {
				t.fail(api.BurnInProblem{Part: api.BurnInCPU, Message: fmt.Sprintf("CPU %d computed a wrong result", cpu)})
			}
			t.count(func(f *api.BurnInFindings) { f.CPURounds++ })
		}
		return true
	}
	size := max(len(share), 1) // a CPU with no share still computes
	for block := firstBlockWords; ; passes, block = passes+1, size {
		p := patterns[passes%len(patterns)]
		check := func(piece []uint64, at int) {
			if t.checkMemory(p, piece, at); passes == 0 {
				t.count(func(f *api.BurnInFindings) { f.MemoryTested += 8 * int64(len(piece)) })
			}
		}
		for from := 0; from < size; from += block {
			if to := min(from+block, size); !sweep(from, to, p.fill) || !sweep(from, to, check) {
				return passes
			}
		}
	}
}

func (p pattern) fill(piece []uint64, at int) {
	for i := range piece {
		piece[i] = p.at(at + i)
	}
}

// checkMemory reports only the first bad word of a piece, since a dead chip has millions.
func (t *test) checkMemory(p pattern, piece []uint64, at int) {
	if t.Disturb != nil {
		t.Disturb(api.BurnInMemory, piece)
	}
	for i, got := range piece {
		if want := p.at(at + i); got != want {
			t.fail(api.BurnInProblem{
				Part: api.BurnInMemory, Message: fmt.Sprintf("byte %d of the memory under test holds %016x, not %016x", 8*(at+i), got, want),
			})
			return
		}
	}
}

// compute uses the integer, floating-point and hashing units. Every step feeds the result.
func (t *test) compute() string {
	words := make([]uint64, 512)
	x, f := uint64(1), 1.0
	for range 1 << 16 {
		x = x*6364136223846793005 + 1442695040888963407
		f = math.Sqrt(float64(f*1.5) + float64(x>>40)) // the conversion forbids a fused multiply-add, which rounds differently
		words[x>>55] += x/(uint64(f)|1) ^ math.Float64bits(f)
	}
	if t.Disturb != nil {
		t.Disturb(api.BurnInCPU, words)
	}
	data := make([]byte, 0, 8*512)
	for _, word := range words {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
