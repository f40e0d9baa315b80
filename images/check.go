package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/bootable"
	"github.com/hostd-project/hostd/images/internal/md"
	"github.com/hostd-project/hostd/images/internal/pack"
	"github.com/hostd-project/hostd/images/internal/table"
)

// Use is what is to be done with an image. The zero value is to boot it from any machine's disk.
type Use struct {
	// Arch is the machine's, as Go spells it, if it is known.
	Arch string
	// Live says that the image is booted as an ISO, and not written.
	Live bool
	// Kernel says that the file is a Linux kernel, which a network loader starts.
	Kernel bool
	// AllowUnbootable accepts an image that firmware would not start.
	AllowUnbootable bool
	// SBATLevel is the machine's, as in api.Inventory, if it enforces one.
	SBATLevel string
	// Mirror says that the image is written to two disks, and has to assemble them. AllowUnbootable does not waive that.
	Mirror bool
	// BootMode is the machine's. Only Mirror depends on it.
	BootMode api.BootMode

	// FirstBoot, if it is set, has the write planned as well, as the agent will plan it.
	FirstBoot *api.FirstBoot
	// Disk is the one to plan for, or the smaller of a mirror. A size or sector size of zero suits every image.
	Disk api.Disk
}

// Check waits for the image, and returns why it does not suit a use. It needs no machine.
// The judgment is made from the packed file, so it covers an image that an earlier version cached.
func (l *Lease) Check(ctx context.Context, use Use) error {
	if _, err := l.Wait(ctx); err != nil {
		return err
	}
	if use.Kernel {
		return l.look(ctx, func(file io.ReaderAt) error { return checkKernel(file, use) })
	}
	if err := l.checkDisk(ctx, use); err != nil || use.Live || !use.Mirror {
		return err
	}
	return l.checkMirror(ctx, use)
}

func (l *Lease) checkDisk(ctx context.Context, use Use) error {
	// Each look holds several chunks in memory, so the hosts that share an image take turns.
	e := l.entry
	if e.damaged.Load() {
		return errCacheDamaged
	}
	e.checking.Lock()
	defer e.checking.Unlock()
	if e.examined == nil {
		var found bootable.Image
		if err := l.look(ctx, func(image io.ReaderAt) error {
			found = bootable.Examine(image, e.pack.VirtualSize)
			return nil
		}); err != nil {
			return err
		}
		e.examined = &found
	}
	if err := e.checkBoot(use); err != nil || use.Live {
		return err
	}
	if use.SBATLevel != "" && !use.AllowUnbootable {
		if err := l.look(ctx, func(image io.ReaderAt) error { return checkSBAT(image, use) }); err != nil {
			return err
		}
	}
	if use.FirstBoot == nil {
		return nil
	}
	return l.look(ctx, func(image io.ReaderAt) error { return rehearse(image, e.pack, use) })
}

func (e *cacheEntry) checkBoot(use Use) error {
	image, start := e.examined, ""
	if image.Text != "" && e.quotable {
		start = fmt.Sprintf(" that starts %+q", image.Text)
	}
	switch seems := image.AsDisk(use.Arch); {
	case use.Live && !image.ISO:
		if seems == "" {
			seems = "a disk image"
		}
		return api.Errorf(api.CodeImageInvalid, "the image is not an ISO 9660 image, so it cannot be booted as a live ISO: it seems to be %s%s", seems, start)
	case !use.Live && image.Damage != nil: // the agent would refuse it whatever the user allows
		return image.Damage
	case use.AllowUnbootable:
	case use.Live && image.DataISO:
		return api.Errorf(api.CodeImageInvalid, "the ISO would not boot, as it has no El Torito boot record; use another, or pass --allow-unbootable to attach it anyway")
	case !use.Live && seems != "":
		return api.Errorf(api.CodeImageInvalid, "the image would not boot: it seems to be %s%s; use a whole-disk image, or pass --allow-unbootable to write it anyway", seems, start)
	}
	return nil
}

// rehearse lays the image out on a disk of which only the measurements are known.
func rehearse(image io.ReaderAt, p Pack, use Use) error {
	disk := geometry{size: cmp.Or(use.Disk.SizeBytes, math.MaxInt64), sectorSize: int64(use.Disk.SectorSize)}
	if use.Mirror {
		disk.size = md.Size(disk.size)
	}
	if t, err := table.Read(image); err == nil {
		disk.sectorSize = cmp.Or(disk.sectorSize, t.SectorSize)
	}
	plan := &WritePlan{disk: disk, options: WriteOptions{Pack: p, FirstBoot: *use.FirstBoot, Arch: use.Arch, Warn: func(string) {}}}
	if p.VirtualSize > disk.size {
		return tooLarge("the image", p.VirtualSize, disk.size)
	}
	return plan.layOut(image)
}

// look hands the image to a parser. A failure to read the packed file comes before the parser's error.
func (l *Lease) look(ctx context.Context, parse func(io.ReaderAt) error) error {
	return l.lookUpTo(ctx, maxReads, parse)
}

func (l *Lease) lookUpTo(ctx context.Context, reads int, parse func(io.ReaderAt) error) error {
	var parseErr error
	readErr := l.read(ctx, func(reader *pack.Reader) error {
		view := reader.View(ctx)
		parseErr = parse(&rationed{view, reads})
		return view.Err()
	})
	return cmp.Or(readErr, parseErr)
}

// maxReads bounds the work that a crafted table or FAT can cause, as each read may
// expand a chunk. A real image needs a few dozen reads, and five more for each partition.
const maxReads = 1024

// rationed is a reader that allows only so many reads.
type rationed struct {
	from io.ReaderAt
	left int
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left--; r.left < 0 {
		return 0, errors.New("the image's tables take too many reads")
	}
	return r.from.ReadAt(p, offset)
}
