package images

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/erase"
	"github.com/hostd-project/hostd/images/internal/table"
)

const markerCount, markerSize = 64, 4096

// erase tries the drive's own methods, which also reach spare and remapped blocks, and then overwrites.
func (w *wiper) erase(ctx context.Context) error {
	if w.drive.Withheld != "" {
		w.note("%s", w.drive.Withheld)
	}
	size, start := w.device.Size(), w.progress.Done
	for _, method := range w.drive.Methods {
		w.result.Method = method.Name
		markers, err := w.eraseBy(ctx, method)
		if err == nil {
			w.result.ReadBack = api.ReadBack{Extent: api.ReadBackWholeDisk, ZeroBytes: size, Markers: markers}
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			w.note("%s: %v", method.Name, err)
		}
		w.reach(start)
	}
	w.result.Method = api.WipeOverwrite
	overwrite := w.device.Zero
	if own, ok := w.device.(disk.Device); ok {
		overwrite = own.Overwrite
	}
	if err := w.zero(ctx, []table.Span{{Length: size}}, overwrite); err != nil {
		return err
	}
	w.result.ReadBack = api.ReadBack{Extent: api.ReadBackWholeDisk, ZeroBytes: size}
	return nil
}

// eraseSignatures has the drive erase itself, and reports whether that took the signatures.
// Nothing else is read back, so the result does not name the method.
func (w *wiper) eraseSignatures(ctx context.Context, passes [][]table.Span) bool {
	total := w.progress.Total
	for _, method := range w.drive.Methods {
		err := method.Run(ctx, func(done float64) { w.reach(int64(done * float64(total))) })
		if err == nil && inSteps(ctx, slices.Concat(passes...), w.verify) != nil {
			w.reach(0)
			err = w.zeroPasses(ctx, passes) // it may take writes now
		}
		switch {
		case err == nil:
			w.note("%s removed them", method.Name)
			return true
		case ctx.Err() != nil:
			return false
		case !errors.Is(err, errors.ErrUnsupported):
			w.note("%s: %v", method.Name, err)
		}
	}
	return false
}

// eraseBy believes a drive only if the whole disk then reads as zeros, and the markers that
// were planted beforehand are gone. It returns their number: none if the drive refuses them.
func (w *wiper) eraseBy(ctx context.Context, method erase.Method) (markers int, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	size, start := w.device.Size(), w.progress.Done
	marker := make([]byte, min(markerSize, size))
	_, _ = rand.Read(marker) // it never fails
	markers = w.plant(marker)
	if err := method.Run(ctx, func(done float64) { w.reach(start + int64(done*float64(size))) }); err != nil {
		return 0, err
	}
	whole, blank := []table.Span{{Length: size}}, true
	if markers > 0 {
		var left int
		if left, blank, err = w.readMarkers(marker); err != nil {
			return 0, err
		}
		if left > 0 {
			return 0, fmt.Errorf("the drive claimed success, but %d of %d markers are still there", left, markerCount)
		}
	}
	if !blank { // some drives now read as ones or as noise, in which old data could hide
		w.reach(start)
		return markers, w.zero(ctx, whole, w.device.Zero)
	}
	w.reach(start + size)
	return markers, w.inSteps(ctx, whole, w.verify)
}

// plant writes the markers and returns their number, or zero unless all of them read back.
func (w *wiper) plant(marker []byte) int {
	offsets := markerOffsets(w.device.Size())
	for _, at := range offsets {
		if _, err := w.device.WriteAt(marker, at); err != nil {
			return 0
		}
	}
	if left, _, err := w.readMarkers(marker); err != nil || left != markerCount {
		return 0
	}
	return len(slices.Compact(offsets[:]))
}

// markerOffsets spreads the markers from one end of a disk to the other.
func markerOffsets(size int64) (offsets [markerCount]int64) {
	last := max(size/markerSize-1, 0)
	for i := range int64(markerCount) {
		offsets[i] = last * i / (markerCount - 1) * markerSize
	}
	return offsets
}

// readMarkers counts the markers on the disk, and says whether all their places read as zeros.
func (w *wiper) readMarkers(marker []byte) (left int, blank bool, err error) {
	if err := w.device.Sync(); err != nil {
		return 0, false, err
	}
	data, blank := make([]byte, len(marker)), true
	for _, at := range markerOffsets(w.device.Size()) {
		if err := disk.ReadFull(w.reader, data, at); err != nil {
			return 0, false, err
		}
		if blank = blank && disk.IsZero(data); bytes.Equal(data, marker) {
			left++
		}
	}
	return left, blank, nil
}
