package burnin

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	// readBytes is so large that Go gives it whole pages, as direct I/O needs.
	readBytes = 1 << 20
	// A disk is read in runs, every lanes-th at a time. So a burn-in that is too short for all of it still reaches every region.
	runBytes, lanes = 64 << 20, 64
	// maxDiskErrors ends the reading of a disk, which can only make a failing one worse.
	maxDiskErrors = 8
	// readPatience is how long the last read may take.
	readPatience = 2 * time.Minute
)

// readDisks reads all disks at once until running ends. await waits for that, though not for a read that hangs.
func (t *test) readDisks(running context.Context, inv *api.Inventory) (await func(context.Context)) {
	for _, d := range inv.Disks {
		entry := api.BurnInDisk{Name: d.Name, Serial: d.Serial, SizeBytes: d.SizeBytes}
		if d.Restriction != "" && d.Restriction != api.DiskReadOnly {
			entry.Skipped = string(d.Restriction)
		}
		t.found.Disks = append(t.found.Disks, entry)
	}
	for _, d := range inv.Ignored {
		t.found.Disks = append(t.found.Disks, api.BurnInDisk{Name: d.Name, Skipped: d.Reason})
	}
	ended := make([]chan struct{}, len(inv.Disks))
	for i, d := range inv.Disks {
		ended[i] = make(chan struct{})
		skipped := t.found.Disks[i].Skipped != ""
		go func() {
			defer close(ended[i])
			if !skipped && d.SizeBytes > 0 {
				t.readDisk(running, i, d)
			}
		}()
	}
	return func(ctx context.Context) {
		patient, cancel := context.WithTimeout(ctx, readPatience)
		defer cancel()
		for i, d := range inv.Disks {
			select {
			case <-ended[i]:
			case <-patient.Done():
			}
			select {
			case <-ended[i]:
			case <-ctx.Done():
			default:
				t.fail(api.BurnInProblem{Part: api.BurnInStorage, Disk: d.Name, Message: fmt.Sprintf("a read of %s has hung for %s", d.Name, readPatience)})
			}
		}
	}
}

// readDisk reads a disk again and again, unless it has errors.
func (t *test) readDisk(ctx context.Context, index int, d api.Disk) {
	disk, err := t.OpenDisk(d)
	if err != nil {
		t.fail(api.BurnInProblem{Part: api.BurnInStorage, Disk: d.Name, Message: fmt.Sprintf("cannot open %s: %v", d.Name, err)})
		return
	}
	defer disk.Close()
	buffer := make([]byte, readBytes)
	for failures := 0; failures == 0; {
		for offset := range offsets(d.SizeBytes) {
			if failures == maxDiskErrors || !t.next(ctx) {
				return
			}
			piece := buffer[:min(readBytes, d.SizeBytes-offset)]
			n, err := disk.ReadAt(piece, offset)
			t.count(func(f *api.BurnInFindings) { f.Disks[index].ReadBytes += int64(n) })
			if n < len(piece) {
				failures++
				at := firstBadSector(ctx, disk, buffer[:cmp.Or(d.SectorSize, 512)], offset, offset+int64(len(piece)))
				t.fail(api.BurnInProblem{Part: api.BurnInStorage, Disk: d.Name, Offset: &at, Message: fmt.Sprintf("cannot read %s at byte %d: %v", d.Name, at, err)})
			}
		}
	}
}

// offsets yields where each read of a disk begins.
func offsets(size int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for lane := range int64(lanes) {
			for run := lane * runBytes; run < size; run += lanes * runBytes {
				for at := run; at < min(run+runBytes, size); at += readBytes {
					if !yield(at) {
						return
					}
				}
			}
		}
	}
}

// firstBadSector returns from if the error does not come again.
func firstBadSector(ctx context.Context, disk Disk, sector []byte, from, to int64) int64 {
	for at := from; at < to && ctx.Err() == nil; at += int64(len(sector)) {
		if n, _ := disk.ReadAt(sector, at); n < len(sector) {
			return at
		}
	}
	return from
}
