package erase

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
)

// From linux/nvme_ioctl.h.
const nvmeIoctlID, nvmeIoctlAdmin = 0x4e40, 0xc0484e41

type passthru struct {
	opcode    uint8
	_         [3]uint8
	namespace uint32
	_         [4]uint32
	address   uint64
	_, length uint32
	cdw10     uint32
	_         [5]uint32
	timeoutMS uint32
	_         uint32
}

// Probe asks an open block device how it can erase itself.
func Probe(f *os.File, size int64) Drive {
	var d Drive
	if id, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), nvmeIoctlID, 0); errno == 0 && id != 0 {
		d = nvme{func(c command) error { return admin(f, c) }, uint32(id)}.drive(size) //nolint:gosec // an id has 32 bits
	}
	d.Methods = append(d.Methods, Method{api.WipeSecureDiscard, func(ctx context.Context, progress Progress) error {
		return disk.InSteps(ctx, 0, size, func(offset, length int64) error {
			span := [2]int64{offset, length}
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), unix.BLKSECDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 { //nolint:gosec // the ioctl takes a pointer
				return errno
			}
			progress(float64(offset+length) / float64(size))
			return nil
		})
	}})
	return d
}

//nolint:gosec // the ioctl takes pointers, and the lengths are small
func admin(f *os.File, c command) error {
	p := passthru{opcode: c.opcode, namespace: c.namespace, cdw10: c.cdw10, timeoutMS: uint32(c.timeout.Milliseconds())}
	if len(c.data) > 0 {
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(&c.data[0])
		p.address, p.length = uint64(uintptr(unsafe.Pointer(&c.data[0]))), uint32(len(c.data))
	}
	switch status, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), nvmeIoctlAdmin, uintptr(unsafe.Pointer(&p))); {
	case errno != 0:
		return errno
	case status != 0:
		return fmt.Errorf("the drive refused with NVMe status %#x", status)
	}
	return nil
}
