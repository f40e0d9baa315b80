package pack

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/images/internal/disk"
)

// Visit is given chunks, verified, in roughly their order. It may change data, which suits direct I/O, but not keep it.
type Visit func(offset int64, data []byte) error

// frames is a stream of frames, to be read once.
type frames struct {
	open func(context.Context) io.ReadCloser
	// next reads a frame into buffer, or returns false at the end. Its calls do not overlap.
	next func(stream io.Reader, buffer []byte) (entry, bool, error)
}

// expand decodes the frames of a disk of size bytes. There are at most count of them.
func (f frames) expand(ctx context.Context, count int, size int64, visit Visit) error {
	// The extra workers keep the disk's queue filled while the others compute.
	return f.each(ctx, min(workers()+4, count), func() func(entry, []byte) error {
		buffer := disk.Buffer(ChunkSize)
		return func(e entry, frame []byte) error {
			data := buffer[:min(ChunkSize, size-e.diskOffset)]
			if err := e.decode(data, frame); err != nil {
				return err
			}
			return visit(e.diskOffset, data)
		}
	})
}

// each has workers take turns at the stream. Each has a visitor of its own.
func (f frames) each(ctx context.Context, workers int, newVisitor func() func(entry, []byte) error) error {
	if workers <= 0 {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	stream := f.open(ctx)
	defer stream.Close()
	// Only the worker that has taken the turn may read the stream. The turn is false once the
	// frames have ended. After a failed read it is not put back, so no other worker reads on.
	turn := make(chan bool, 1)
	turn <- true
	for range workers {
		group.Go(func() (err error) {
			visit, buffer := newVisitor(), make([]byte, maxFrameSize)
			for ctx.Err() == nil {
				var e entry
				var more bool
				select {
				case <-ctx.Done():
					return ctx.Err()
				case more = <-turn:
				}
				if more {
					if e, more, err = f.next(stream, buffer); err != nil {
						return err
					}
				}
				if turn <- more; !more {
					return nil
				}
				if err := visit(e, buffer[:e.length]); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
