package images

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/erase"
	"github.com/hostd-project/hostd/images/internal/table"
)

// WipeOptions say how to wipe a disk.
type WipeOptions struct {
	// Mode is metadata or full.
	Mode api.CleaningMode
	// EraseFollows says that a metadata wipe is the first part of a full one. A
	// drive that refuses to have its signatures zeroed is then told to erase itself.
	EraseFollows bool
	// Progress counts each byte once for the write and once for the check. It
	// goes back when one method of erasing gives way to the next.
	Progress func(api.Progress)
}

// WipeResult says how a disk was wiped.
type WipeResult struct {
	// Method is the last one that was tried.
	Method api.WipeMethod
	// Notes say why a better method that the drive has was not used, or did not work.
	Notes []string
	// ReadBack is what was checked. It is zero if the wipe failed.
	ReadBack api.ReadBack
}

// Wipe removes a disk's partition tables and signatures or, in full mode, all of
// its data, and reads back the result. The result names the method also on failure.
func Wipe(ctx context.Context, device Device, options WipeOptions) (WipeResult, error) {
	if options.Mode != api.CleanMetadata && options.Mode != api.CleanFull {
		return WipeResult{}, api.Errorf(api.CodeInvalid, "the cleaning mode must be metadata or full, not %q", options.Mode)
	}
	w := &wiper{device: device, reader: device, report: options.Progress, eraseFollows: options.EraseFollows}
	if own, ok := device.(disk.Device); ok && own.BlockFile() != nil {
		w.reader, w.drive = own.Uncached(), erase.Probe(own.BlockFile(), own.Size())
	}
	err := w.run(ctx, options.Mode)
	return w.result, diskFailure(ctx, "wiping", err)
}

type wiper struct {
	device Device
	// reader is what checks are read from.
	reader   io.ReaderAt
	drive    erase.Drive
	report   func(api.Progress)
	progress api.Progress
	result   WipeResult
	buffer   []byte

	eraseFollows bool
}

func (w *wiper) run(ctx context.Context, mode api.CleaningMode) error {
	w.result.Method = api.WipeMetadata
	if w.drive.Settle != nil {
		// If the drive really is stuck, the writes below fail.
		if err := w.drive.Settle(ctx, func(done float64) {
			w.progress.Total = w.device.Size()
			w.reach(int64(done * float64(w.device.Size())))
		}); err != nil {
			w.note("waiting for an earlier sanitize: %v", err)
		}
	}
	passes := signaturePasses(w.device)
	w.progress = api.Progress{}
	for _, pass := range passes {
		for _, span := range pass {
			w.progress.Total += 2 * span.Length
		}
	}
	signatures := w.progress.Total
	if mode == api.CleanFull {
		w.progress.Total += 2 * w.device.Size()
	}
	err := w.zeroPasses(ctx, passes)
	if err != nil && ctx.Err() == nil && (mode == api.CleanFull || w.eraseFollows) {
		w.note("zeroing the signatures: %v", err)
		if mode == api.CleanFull {
			err = nil // the erase takes them too, and is checked
		} else if w.eraseSignatures(ctx, passes) {
			err = nil
		}
		w.reach(signatures)
	}
	if err != nil {
		return err
	}
	if mode == api.CleanFull {
		return w.erase(ctx)
	}
	w.result.ReadBack.Extent = api.ReadBackSignatures
	for _, span := range mergeSpans(slices.Concat(passes...)) {
		w.result.ReadBack.ZeroBytes += span.Length
	}
	return nil
}

func (w *wiper) zeroPasses(ctx context.Context, passes [][]table.Span) error {
	for _, pass := range passes {
		if err := w.zero(ctx, pass, w.device.Zero); err != nil {
			return err
		}
	}
	return nil
}

func (w *wiper) note(format string, args ...any) {
	w.result.Notes = append(w.result.Notes, fmt.Sprintf(format, args...))
}

func (w *wiper) reach(done int64) {
	if w.progress.Done = done; w.report != nil {
		w.report(w.progress)
	}
}

// zero zeroes spans by the given means, and reads them back.
func (w *wiper) zero(ctx context.Context, spans []table.Span, means func(offset, length int64) error) error {
	if err := w.inSteps(ctx, spans, means); err != nil {
		return err
	}
	if err := w.device.Sync(); err != nil {
		return err
	}
	return w.inSteps(ctx, spans, w.verify)
}

// inSteps calls do on each piece of the spans, and reports the progress after each.
func (w *wiper) inSteps(ctx context.Context, spans []table.Span, do func(offset, length int64) error) error {
	return inSteps(ctx, spans, func(offset, length int64) error {
		if err := do(offset, length); err != nil {
			return err
		}
		w.reach(w.progress.Done + length)
		return nil
	})
}

func inSteps(ctx context.Context, spans []table.Span, do func(offset, length int64) error) error {
	for _, span := range spans {
		if err := disk.InSteps(ctx, span.Offset, span.Length, do); err != nil {
			return err
		}
	}
	return nil
}

func (w *wiper) verify(offset, length int64) error {
	if w.buffer == nil {
		w.buffer = make([]byte, 1<<20)
	}
	for end := offset + length; ; {
		if own, ok := w.device.(disk.Device); ok {
			offset = own.NextData(offset)
		}
		if offset >= end {
			return nil
		}
		data := w.buffer[:min(end-offset, int64(len(w.buffer)))]
		if err := disk.ReadFull(w.reader, data, offset); err != nil {
			return err
		}
		if !disk.IsZero(data) {
			return fmt.Errorf("the disk still has data near offset %d after it was zeroed", offset)
		}
		offset += int64(len(data))
	}
}
