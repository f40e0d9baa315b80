package disk

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/internal/base/nvme"
)

// From linux/blkzoned.h, which counts in sectors of 512 bytes.
const (
	ioctlReportZone, ioctlResetZone, ioctlZoneSize = 0xc0101282, 0x40101283, 0x80041284
	zoneConventional                               = 1
)

type zoneReport struct {
	sector        int64
	count, _      uint32
	start, length int64
	_             int64
	kind          uint8
	_             [7]uint8
	capacity      int64
	_             [24]uint8
}

// Device returns the disk in the form that its drive can be wiped in. Closing one closes both.
func (d *Disk) Device() (Device, error) {
	if d.direct == nil {
		return d, nil
	}
	if size, err := unix.IoctlGetUint32(int(d.file.Fd()), ioctlZoneSize); err == nil && size != 0 && d.size != 0 {
		return &zoned{d, d.reportZone, d.resetZone}, nil
	}
	if d.size != 0 {
		return d, nil
	}
	id, admin := nvme.NamespaceID(d.file), nvme.Admin(d.file)
	if id == 0 {
		return nil, errors.New("its size is zero")
	}
	controller, err := admin.Controller()
	format, formatErr := admin.Namespace(id)
	if err := errors.Join(err, formatErr); err != nil {
		return nil, err
	}
	if format.MetadataSize > 0 && !format.Extended {
		return nil, fmt.Errorf("Linux cannot use blocks of %d bytes with %d of separate metadata; format the namespace anew", format.BlockSize, format.MetadataSize) //nolint:staticcheck // a name
	}
	return newNamespace(d, nvme.IO(d.file), id, format, controller.MaxTransfer()), nil
}

func (d *Disk) reportZone(off int64) (zone, error) {
	r := zoneReport{sector: off / 512, count: 1}
	if err := ioctl(d.file, ioctlReportZone, &r); err != nil {
		return zone{}, err
	}
	z := zone{start: r.start * 512, length: r.length * 512, capacity: r.capacity * 512, sequential: r.kind != zoneConventional}
	if r.count != 1 || off < z.start || off >= z.start+z.length {
		return zone{}, errors.New("the drive does not report it")
	}
	return z, nil
}

func (d *Disk) resetZone(z zone) error {
	return ioctl(d.file, ioctlResetZone, &[2]int64{z.start / 512, z.length / 512})
}

func ioctl[T any](f *os.File, request uintptr, argument *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(unsafe.Pointer(argument))); errno != 0 { //nolint:gosec // the ioctl takes a pointer
		return errno
	}
	return nil
}
