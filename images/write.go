package images

import (
	"context"
	"errors"
	"slices"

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

// writeData streams all of the image but its head.
func (p *WritePlan) writeData(ctx context.Context) error {
	progress := api.Progress{Total: p.reader.DataSize()}
	p.options.Progress(progress)
	written := int64(len(p.head))
	err := p.reader.Each(ctx, func(offset int64, data []byte) error {
		progress.Done += int64(len(data))
		if offset == 0 {
			offset, data = written, data[written:]
		}
		if err := disk.InSteps(ctx, written, offset-written, p.device.Zero); err != nil {
			return err
		}
		p.blank.Apply(data, offset)
		if _, err := p.device.WriteAt(data, offset); err != nil {
			return err
		}
		written = offset + int64(len(data))
		p.options.Progress(progress)
		return nil
	})
	if err != nil {
		return err
	}
	return disk.InSteps(ctx, written, p.options.Pack.VirtualSize-written, p.device.Zero)
}

// writePatches writes the config drive and the tables, as far as they lie beyond the head.
func (p *WritePlan) writePatches() error {
	for _, patch := range p.patches {
		skip := max(int64(len(p.head))-patch.Offset, 0)
		if skip >= int64(len(patch.Data)) {
			continue
		}
		if _, err := p.device.WriteAt(patch.Data[skip:], patch.Offset+skip); err != nil {
			return err
		}
	}
	return nil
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
