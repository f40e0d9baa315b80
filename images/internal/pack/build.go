package pack

import (
	"context"
	"io"
	"runtime"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/images/internal/disk"
)

// Image is a disk to pack. Its methods are called concurrently.
type Image interface {
	Size() int64
	// ReadData fills p from off, unless it can tell cheaply that all of it is zeros.
	ReadData(p []byte, off int64) (filled bool, err error)
}

func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// Build writes an image's pack, and adds each frame to draft. The same image always gives the same bytes.
func Build(ctx context.Context, w io.Writer, image Image, draft *Draft) (Summary, error) {
	defer draft.end()
	// Each worker takes every nth chunk, so reading them in turn restores the order.
	group, ctx := errgroup.WithContext(ctx)
	lanes := make([]chan frame, workers())
	for i := range lanes {
		lanes[i] = make(chan frame, 1)
		group.Go(func() error { return compress(ctx, image, int64(i)*ChunkSize, int64(len(lanes))*ChunkSize, lanes[i]) })
	}
	summary := Summary{VirtualSize: image.Size()}
	group.Go(func() error {
		var x index
		for n := int64(0); n*ChunkSize < image.Size(); n++ {
			var f frame
			select {
			case <-ctx.Done():
				return ctx.Err()
			case f = <-lanes[n%int64(len(lanes))]:
			}
			if f.data == nil {
				continue
			}
			if _, err := w.Write(f.data); err != nil {
				return err
			}
			x = x.add(entry{diskOffset: n * ChunkSize, offset: summary.IndexOffset, length: int64(len(f.data)), sum: f.sum})
			summary.IndexOffset += int64(len(f.data))
			draft.grow(x)
		}
		summary.IndexLength, summary.IndexSHA256 = int64(len(x)), x.digest()
		_, err := w.Write(x)
		return err
	})
	err := group.Wait()
	return summary, err
}

// frame is a compressed chunk. It has no data for a hole.
type frame struct {
	data []byte
	sum  uint64
}

// compress sends the frame of each chunk from first on.
func compress(ctx context.Context, image Image, first, stride int64, frames chan<- frame) error {
	buffer := make([]byte, ChunkSize)
	// Beside those in the channel, one frame is being written out and one is being made.
	ring, made := make([][]byte, cap(frames)+2), 0
	for off := first; off < image.Size(); off += stride {
		chunk := buffer[:min(ChunkSize, image.Size()-off)]
		filled, err := image.ReadData(chunk, off)
		if err != nil {
			return err
		}
		var f frame
		if filled && !disk.IsZero(chunk) {
			slot := &ring[made%len(ring)]
			*slot = s2.Encode(*slot, chunk)
			f, made = frame{*slot, xxhash.Sum64(*slot)}, made+1
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case frames <- f:
		}
	}
	return nil
}
