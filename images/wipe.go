package images

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/table"
)

// edgeSize is how much is wiped at each end of a disk or partition. The deepest
// signature that blkid looks for is LUKS2's second header, at up to 4 MiB.
const edgeSize = 8 << 20

// WipeOptions say how to wipe a disk.
type WipeOptions struct {
	// Mode is metadata or full.
	Mode api.CleaningMode
	// Progress counts each byte once for the write and once for the check.
	Progress func(api.Progress)
}

// WipeResult says how a disk was wiped.
type WipeResult struct {
	// Method is "metadata" or "overwrite". More may be added.
	Method string
}

// Wipe zeroes a disk's partition tables and signatures or, in full mode, all of
// it, and reads back what it zeroed. The result names the method also on failure.
func Wipe(ctx context.Context, device Device, options WipeOptions) (WipeResult, error) {
	w := &wiper{device: device, report: options.Progress}
	ends, inner := metadataSpans(device)
	// The tables go last, so that a wipe that is cut short can still find the partitions.
	passes := []wipePass{{inner, device.Zero}, {ends, device.Zero}}
	result := WipeResult{Method: "metadata"}
	switch options.Mode {
	case api.CleanMetadata:
	case api.CleanFull:
		overwrite := device.Zero
		if own, ok := device.(*disk.Disk); ok {
			overwrite = own.Overwrite
		}
		passes = append(passes, wipePass{[]table.Span{{Length: device.Size()}}, overwrite})
		result.Method = "overwrite"
	default:
		return WipeResult{}, api.Errorf(api.CodeInvalid, "the cleaning mode must be metadata or full, not %q", options.Mode)
	}
	return result, diskFailure(ctx, "wiping", w.run(ctx, passes))
}

// metadataSpans returns the two ends of a disk and, apart from those, the ends of its partitions.
func metadataSpans(device Device) (ends, inner []table.Span) {
	edges := func(s table.Span) []table.Span {
		n := min(s.Length, edgeSize)
		return []table.Span{{Offset: s.Offset, Length: n}, {Offset: s.End() - n, Length: n}}
	}
	size := device.Size()
	for _, partition := range table.Survey(device, size) {
		for _, edge := range edges(partition) {
			if from, to := max(edge.Offset, edgeSize), min(edge.End(), size-edgeSize); from < to {
				inner = append(inner, table.Span{Offset: from, Length: to - from})
			}
		}
	}
	return mergeSpans(edges(table.Span{Length: size})), mergeSpans(inner)
}

func mergeSpans(spans []table.Span) []table.Span {
	slices.SortFunc(spans, func(a, b table.Span) int { return cmp.Compare(a.Offset, b.Offset) })
	var merged []table.Span
	for _, span := range spans {
		if n := len(merged) - 1; n >= 0 && span.Offset <= merged[n].End() {
			merged[n].Length = max(merged[n].Length, span.End()-merged[n].Offset)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

func inSteps(ctx context.Context, spans []table.Span, do func(offset, length int64) error) error {
	for _, span := range spans {
		if err := disk.InSteps(ctx, span.Offset, span.Length, do); err != nil {
			return err
		}
	}
	return nil
}

type wipePass struct {
	spans []table.Span
	zero  func(offset, length int64) error
}

type wiper struct {
	device   Device
	report   func(api.Progress)
	progress api.Progress
	buffer   []byte
}

func (w *wiper) run(ctx context.Context, passes []wipePass) error {
	for _, pass := range passes {
		for _, span := range pass.spans {
			w.progress.Total += 2 * span.Length
		}
	}
	for _, pass := range passes {
		if err := inSteps(ctx, pass.spans, w.counted(pass.zero)); err != nil {
			return err
		}
		if err := w.device.Sync(); err != nil {
			return err
		}
		if err := inSteps(ctx, pass.spans, w.counted(w.verify)); err != nil {
			return err
		}
	}
	return nil
}

func (w *wiper) counted(do func(offset, length int64) error) func(offset, length int64) error {
	return func(offset, length int64) error {
		if err := do(offset, length); err != nil {
			return err
		}
		if w.progress.Done += length; w.report != nil {
			w.report(w.progress)
		}
		return nil
	}
}

func (w *wiper) verify(offset, length int64) error {
	if w.buffer == nil {
		w.buffer = make([]byte, 1<<20)
	}
	for end := offset + length; ; {
		if own, ok := w.device.(*disk.Disk); ok {
			offset = own.NextData(offset)
		}
		if offset >= end {
			return nil
		}
		data := w.buffer[:min(end-offset, int64(len(w.buffer)))]
		if err := disk.ReadFull(w.device, data, offset); err != nil {
			return err
		}
		if !disk.IsZero(data) {
			return fmt.Errorf("the disk still has data near offset %d after it was zeroed", offset)
		}
		offset += int64(len(data))
	}
}
