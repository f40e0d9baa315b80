package images

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
)

// Write carries out the plan. The disk has no partition table from the first
// write until the last, so a write that breaks off never looks bootable.
func (p *WritePlan) Write(ctx context.Context) error {
	// The old partitions' signatures go too, or a partition that grows would take them in.
	ends, inner := metadataSpans(p.device)
	for _, step := range []func() error{
		func() error { return inSteps(ctx, ends, p.device.Zero) },
		func() error { return inSteps(ctx, inner, p.device.Zero) },
		func() error { return p.writeData(ctx) },
		p.writePatches,
		p.writeHead,
	} {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return diskFailure(ctx, "writing the image", err)
		}
		if err := p.device.Sync(); err != nil {
			return diskFailure(ctx, "writing the image", err)
		}
	}
	return nil
}

// writeData streams all of the image but its head, and zeroes its holes meanwhile.
func (p *WritePlan) writeData(ctx context.Context) error {
	// Holes count too: a disk that has to write its zeros can take hours over them.
	progress := api.Progress{Total: p.options.Pack.VirtualSize}
	p.options.Progress(progress)
	var mu sync.Mutex
	advance := func(length int64) {
		mu.Lock()
		defer mu.Unlock()
		progress.Done += length
		p.options.Progress(progress)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return p.reader.Each(ctx, func(offset int64, data []byte) error {
			p.blank.Apply(data, offset)
			if err := p.writeBeyondHead(data, offset); err != nil {
				return err
			}
			advance(int64(len(data)))
			return nil
		})
	})
	group.Go(func() error {
		for offset, length := range p.reader.Holes() {
			if err := disk.InSteps(ctx, offset, length, func(offset, length int64) error {
				if err := p.device.Zero(offset, length); err != nil {
					return err
				}
				advance(length)
				return nil
			}); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// writePatches writes the config drive and the tables, as far as they lie beyond the head.
func (p *WritePlan) writePatches() error {
	for _, patch := range p.patches {
		if err := p.writeBeyondHead(patch.Data, patch.Offset); err != nil {
			return err
		}
	}
	return nil
}

func (p *WritePlan) writeBeyondHead(data []byte, offset int64) error {
	skip := max(int64(len(p.head))-offset, 0)
	if skip >= int64(len(data)) {
		return nil
	}
	_, err := p.device.WriteAt(data[skip:], offset+skip)
	return err
}

func (p *WritePlan) writeHead() error {
	head := slices.Clone(p.head)
	p.blank.Apply(head, 0)
	for _, patch := range p.patches {
		patch.Apply(head, 0)
	}
	_, err := p.device.WriteAt(head, 0)
	return err
}

// diskFailure gives a code to an error that came from a device.
func diskFailure(ctx context.Context, doing string, err error) error {
	if _, known := errors.AsType[*api.Error](err); known || err == nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return api.Errorf(api.CodeDiskFailed, "%s: %v; check the disk's health", doing, err)
}
