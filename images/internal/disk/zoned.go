package disk

import (
	"errors"
	"fmt"
)

// zone is a part of a zoned drive. A sequential one is written only in order from
// its start, up to its capacity, and is emptied only as a whole.
type zone struct {
	start, length, capacity int64
	sequential              bool
}

// zoned is a host-managed SMR drive or an NVMe zoned namespace. It can only be wiped.
type zoned struct {
	*Disk
	zoneAt func(off int64) (zone, error)
	reset  func(zone) error
}

func (*zoned) WriteAt([]byte, int64) (int, error) {
	return 0, errors.New("a zoned drive takes no writes out of order")
}

// Zero empties the whole of each sequential zone that the range touches.
func (d *zoned) Zero(off, length int64) error {
	return d.each(off, length, func(z zone, from, to int64) error {
		if !z.sequential {
			return d.Disk.Zero(from, to-from)
		}
		if err := d.reset(z); err != nil {
			return err
		}
		// What an empty zone reads as is up to the drive.
		first := Buffer(d.sector)
		if err := ReadFull(d, first, z.start); err != nil || IsZero(first) {
			return err
		}
		return d.writeZeros(z.start, z.start+z.capacity)
	})
}

// Overwrite must be given the ranges of a sequential zone in order.
func (d *zoned) Overwrite(off, length int64) error {
	return d.each(off, length, func(z zone, from, to int64) error {
		if z.sequential && from == z.start {
			if err := d.reset(z); err != nil {
				return err
			}
		}
		return d.writeZeros(from, min(to, z.start+z.capacity))
	})
}

func (d *zoned) each(off, length int64, do func(z zone, from, to int64) error) error {
	if err := d.check(off, length); err != nil {
		return err
	}
	for end := off + length; off < end; {
		z, err := d.zoneAt(off)
		if err == nil {
			err = do(z, off, min(end, z.start+z.length))
		}
		if err != nil {
			return fmt.Errorf("the zone at offset %d: %w", off, err)
		}
		off = z.start + z.length
	}
	return nil
}
