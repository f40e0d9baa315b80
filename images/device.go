package images

import (
	"cmp"
	"io"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
)

// Device is a disk to write or wipe. Offsets and lengths are in bytes, and
// need no alignment. WriteAt and Zero are called concurrently, on separate ranges.
type Device interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() int64
	// SectorSize returns the size of a logical sector.
	SectorSize() int
	// Zero makes a range read as zeros.
	Zero(offset, length int64) error
	// Sync makes everything written so far durable.
	Sync() error
}

// OpenDevice opens a regular file or a block device that is not in use.
// sectorSize is for a file, and zero means 512; a block device reports its own.
// A zoned drive, or an NVMe namespace whose format Linux cannot use, is only fit for Wipe.
func OpenDevice(path string, sectorSize int) (Device, error) {
	opened, err := disk.Open(path, cmp.Or(sectorSize, 512))
	if err != nil {
		return nil, api.Errorf(api.CodeDiskFailed, "opening the disk: %v", err)
	}
	device, err := opened.Device()
	if err != nil {
		opened.Close()
		return nil, api.Errorf(api.CodeDiskFailed, "opening %s: %v", path, err)
	}
	return device, nil
}
