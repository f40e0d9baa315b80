package disk

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func openBlock(path string) (*Disk, error) {
	// With O_EXCL the kernel refuses a device that is mounted or otherwise held.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_EXCL, 0)
	if err != nil {
		return nil, err
	}
	size, sizeErr := file.Seek(0, io.SeekEnd)
	sector, sectorErr := unix.IoctlGetUint32(int(file.Fd()), unix.BLKSSZGET)
	if err := errors.Join(sizeErr, sectorErr); err != nil {
		file.Close()
		return nil, fmt.Errorf("measuring %s: %w", path, err)
	}
	direct, err := os.OpenFile(path, os.O_RDWR|unix.O_DIRECT, 0)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Disk{file: file, direct: direct, size: size, sector: int(sector)}, nil
}

// punchHole succeeds on a block device only if the range is sure to read as
// zeros, which a discard does not promise.
func punchHole(f *os.File, off, length int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, length)
}

func zeroOut(f *os.File, off, length int64) error {
	return ioctl(f, unix.BLKZEROOUT, &[2]int64{off, length})
}

func dropCache(f *os.File) error {
	return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
}

// NextData returns the first offset of a file from off on that is not in a
// hole, or size if there is none.
func NextData(f *os.File, off, size int64) int64 {
	next, err := unix.Seek(int(f.Fd()), off, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return size
	case err != nil:
		return off
	}
	return next
}

// startWriteback is only a hint. The Sync that follows reports any failure.
func startWriteback(f *os.File, off, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), off, length, unix.SYNC_FILE_RANGE_WRITE)
}
