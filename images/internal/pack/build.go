package pack

import (
	"context"
	"crypto/sha256"
	"io"
	"runtime"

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

// Build writes an image's pack. The same image always gives the same bytes.
func Build(ctx context.Context, w io.Writer, image Image) (Summary, error) {
	// Each worker takes every nth chunk, so reading them in turn restores the order.
	group, ctx := errgroup.WithContext(ctx)
	lanes := make([]chan []byte, workers())
	for i := range lanes {
		lanes[i] = make(chan []byte, 4)
		group.Go(func() error { return compress(ctx, image, int64(i)*ChunkSize, int64(len(lanes))*ChunkSize, lanes[i]) })
	}
	summary := Summary{VirtualSize: image.Size()}
	group.Go(func() error {
		var x index
		for n := int64(0); n*ChunkSize < image.Size(); n++ {
			var frame []byte
			select {
			case <-ctx.Done():
				return ctx.Err()
			case frame = <-lanes[n%int64(len(lanes))]:
			}
			if frame == nil {
				continue
			}
			if _, err := w.Write(frame); err != nil {
				return err
			}
			x = x.add(entry{diskOffset: n * ChunkSize, offset: summary.IndexOffset, length: int64(len(frame)), sum: sha256.Sum256(frame)})
			summary.IndexOffset += int64(len(frame))
		}
		summary.IndexLength, summary.IndexSHA256 = int64(len(x)), x.digest()
		_, err := w.Write(x)
		return err
	})
	err := group.Wait()
	return summary, err
}

// compress sends the frame of each chunk from first on, or nil for a hole.
func compress(ctx context.Context, image Image, first, stride int64, frames chan<- []byte) error {
	buffer := make([]byte, ChunkSize)
	for off := first; off < image.Size(); off += stride {
		chunk := buffer[:min(ChunkSize, image.Size()-off)]
		filled, err := image.ReadData(chunk, off)
		if err != nil {
			return err
		}
		var frame []byte
		if filled && !disk.IsZero(chunk) {
			frame = encoder().EncodeAll(chunk, nil)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case frames <- frame:
		}
	}
	return nil
}
