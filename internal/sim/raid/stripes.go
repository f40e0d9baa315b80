package raid

import (
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// stripes cuts a volume into equal parts, and lists the drives that hold each. Parity is not kept, so
// its drives hold no part. There are no parts if the level cannot be made of that many drives.
func stripes(s Spec) [][]int {
	n := len(s.Drives)
	var copies, parity int
	switch {
	case s.Level == api.RAID0:
		copies = 1
	case s.Level == api.RAID1 && n == 2, s.Level == api.RAID10 && n >= 4 && n%2 == 0:
		copies = 2
	case s.Level == api.RAID5 && n >= 3:
		copies, parity = 1, 1
	case s.Level == api.RAID6 && n >= 4, s.Level == api.RAID50 && n >= 6 && n%2 == 0:
		copies, parity = 1, 2
	case s.Level == api.RAID60 && n >= 8 && n%2 == 0:
		copies, parity = 1, 4
	default:
		return nil
	}
	return slices.Collect(slices.Chunk(s.Drives[:n-parity], copies))
}

// partBytes is how much of each drive a volume takes.
func (s Spec) partBytes() int64 {
	const block = 4096
	parts := int64(len(stripes(s)))
	return (s.SizeBytes/block + parts - 1) / parts * block
}

// eachPart calls do with the drives of each part, and with its place in the volume.
func (v Volume) eachPart(do func(drives []int, offset, length int64) error) (err error) {
	length := v.partBytes()
	for i, drives := range stripes(v.Spec) {
		offset := int64(i) * length
		err = errors.Join(err, do(drives, offset, min(length, v.SizeBytes-offset)))
	}
	return err
}

// gather makes a volume's file of what its drives hold. It needs c.mu.
func (c *Controller) gather(v Volume) error {
	if err := errors.Join(os.WriteFile(v.File, nil, 0o600), os.Truncate(v.File, v.SizeBytes)); err != nil {
		return err
	}
	return v.eachPart(func(drives []int, offset, length int64) error {
		return copyRange(v.File, offset, c.state.Drives[drives[0]].File, v.Offset, length)
	})
}

// scatter lays a volume's bytes on its drives. It needs c.mu.
func (c *Controller) scatter(v Volume) error {
	return v.eachPart(func(drives []int, offset, length int64) (err error) {
		for _, d := range drives {
			err = errors.Join(err, copyRange(c.state.Drives[d].File, v.Offset, v.File, offset, length))
		}
		return err
	})
}

// copyRange skips holes, since a drive of many GiB is nearly all hole.
func copyRange(to string, toOffset int64, from string, fromOffset, length int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := images.OpenDevice(to, 0)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := target.Zero(toOffset, length); err != nil {
		return err
	}
	for at, end := fromOffset, fromOffset+length; ; {
		data, err := source.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && data >= end {
			return nil
		}
		hole, holeErr := source.Seek(data, unix.SEEK_HOLE)
		if err = errors.Join(err, holeErr); err != nil {
			return err
		}
		at = min(hole, end)
		if _, err := io.Copy(io.NewOffsetWriter(target, toOffset+data-fromOffset), io.NewSectionReader(source, data, at-data)); err != nil || at == end {
			return err
		}
	}
}
