package images

import (
	"errors"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/md"
)

// mirror is a software RAID 1 on two whole disks, as one Device. The image's partition table lies inside
// the array, with its backup at the array's end, so the image needs no change and its root can grow.
type mirror [2]Device

func newMirror(first, second Device) (mirror, error) {
	if a, b := first.SectorSize(), second.SectorSize(); a != b {
		return mirror{}, api.Errorf(api.CodeNoRootDisk, "the mirror's disks have sectors of %d and %d bytes, so no image boots from both; pick two that are alike", a, b)
	}
	return mirror{first, second}, nil
}

func (m mirror) Size() int64     { return md.Size(min(m[0].Size(), m[1].Size())) }
func (m mirror) SectorSize() int { return m[0].SectorSize() }
func (m mirror) Close() error    { return errors.Join(m[0].Close(), m[1].Close()) }
func (m mirror) Sync() error     { return m.both(Device.Sync) }

func (m mirror) ReadAt(p []byte, offset int64) (int, error) { return m[0].ReadAt(p, offset) }

func (m mirror) WriteAt(p []byte, offset int64) (int, error) {
	err := m.both(func(half Device) error {
		_, err := half.WriteAt(p, offset)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (m mirror) Zero(offset, length int64) error {
	return m.both(func(half Device) error { return half.Zero(offset, length) })
}

func (m mirror) both(do func(half Device) error) error {
	var group errgroup.Group
	for _, half := range m {
		group.Go(func() error { return do(half) })
	}
	return group.Wait()
}

// writeSuperblocks makes an array of two disks that both have an image. Beyond the image each still has what it had.
// The UUID is new, so that a half of an earlier mirror can never join this one.
func (m mirror) writeSuperblocks(imageSize int64) error {
	array := md.Array{UUID: uuid.New(), Created: time.Now(), Size: m.Size(), Equal: imageSize &^ (1<<20 - 1)}
	for i, half := range m {
		if _, err := half.WriteAt(array.Superblock(i, half.Size()), md.Offset(half.Size())); err != nil {
			return err
		}
	}
	return nil
}

// MirrorOf returns the UUID of the mirror that a disk is a half of, if a WritePlan made it. Otherwise it returns "".
func MirrorOf(device Device) string { return md.Member(device, device.Size()) }

// Blank reports whether a disk has only zeros at both ends, where any partition table, filesystem or volume leaves a mark.
func Blank(device Device) bool {
	n := min(device.Size(), 1<<20)
	start, startErr := disk.Read(device, 0, int(n))
	end, endErr := disk.Read(device, device.Size()-n, int(n))
	return startErr == nil && endErr == nil && disk.IsZero(start) && disk.IsZero(end)
}
