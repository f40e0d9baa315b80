package images

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/pack"
)

// Write carries out the plan. The disk has no partition table from the first
// write until the last, so a write that breaks off never looks bootable.
func (p *WritePlan) Write(ctx context.Context) error {
	var steps []func() error
	var drafted int
	last := []func() error{p.writePatches, p.writeHead}
	if pair, ok := p.device.(mirror); ok {
		steps = append(clearSignatures(ctx, pair[0]), clearSignatures(ctx, pair[1])...)
		// Before the head, or a half could boot as a plain disk.
		last = slices.Insert(last, 1, func() error { return pair.writeSuperblocks(p.options.Pack.VirtualSize) })
	} else if d := p.options.Drafted; d.Chunks > 0 && d.ID != "" && d.ID == p.options.Pack.Draft {
		// The draft's write has cleared the signatures, but could not know where the image's backup GPT is.
		drafted, steps = d.Chunks, append(steps, p.writeBlank)
	} else {
		steps = clearSignatures(ctx, p.device)
	}
	steps = append(steps, func() error { return p.writeData(ctx, drafted) })
	return writeInSteps(ctx, p.device, append(steps, last...))
}

// clearSignatures returns the steps that come before any data. The old partitions'
// signatures go too, or a partition that grows would take them in.
func clearSignatures(ctx context.Context, device Device) []func() error {
	ends, inner := metadataSpans(device)
	return []func() error{
		func() error { return inSteps(ctx, ends, device.Zero) },
		func() error { return inSteps(ctx, inner, device.Zero) },
	}
}

// writeInSteps makes each step durable before the next begins.
func writeInSteps(ctx context.Context, device Device, steps []func() error) error {
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return diskFailure(ctx, "writing the image", err)
		}
		if err := device.Sync(); err != nil {
			return diskFailure(ctx, "writing the image", err)
		}
	}
	return nil
}

// meter returns a function that adds to the progress, and may be called concurrently.
func meter(total int64, report func(api.Progress)) (advance func(length int64)) {
	progress := api.Progress{Total: total}
	var mu sync.Mutex
	return func(length int64) {
		mu.Lock()
		defer mu.Unlock()
		progress.Done += length
		report(progress)
	}
}

// writeData streams all of the image but its head and the drafted chunks, and zeroes its holes meanwhile.
func (p *WritePlan) writeData(ctx context.Context, drafted int) error {
	// Holes count too: a disk that has to write its zeros can take hours over them.
	advance := meter(p.options.Pack.VirtualSize, p.options.Progress)
	advance(int64(drafted) * pack.ChunkSize)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return p.reader.Each(ctx, drafted, func(offset int64, data []byte) error {
			p.blank.Apply(data, offset)
			if err := writeBeyondHead(p.device, data, offset); err != nil {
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
		if err := writeBeyondHead(p.device, patch.Data, patch.Offset); err != nil {
			return err
		}
	}
	return nil
}

// writeBlank zeroes the image's own backup GPT, as writeData does to the chunks that it streams.
func (p *WritePlan) writeBlank() error {
	if p.blank.Offset > p.options.Pack.VirtualSize-int64(len(p.blank.Data)) {
		return nil
	}
	return writeBeyondHead(p.device, p.blank.Data, p.blank.Offset)
}

func writeBeyondHead(device Device, data []byte, offset int64) error {
	skip := max(headSize-offset, 0)
	if skip >= int64(len(data)) {
		return nil
	}
	_, err := device.WriteAt(data[skip:], offset+skip)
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
