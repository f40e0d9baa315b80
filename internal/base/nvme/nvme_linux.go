package nvme

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/nvme_ioctl.h.
const ioctlID, ioctlAdmin, ioctlIO = 0x4e40, 0xc0484e41, 0xc0484e43

type passthru struct {
	opcode    uint8
	_         [3]uint8
	namespace uint32
	_         [4]uint32
	address   uint64
	_, length uint32
	cdw       [6]uint32 // 10 to 15
	timeoutMS uint32
	_         uint32
}

// NamespaceID returns the namespace behind a block device, or zero if it is not NVMe.
func NamespaceID(f *os.File) uint32 {
	if id, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctlID, 0); errno == 0 {
		return uint32(id) //nolint:gosec // an id has 32 bits
	}
	return 0
}

// Admin is the admin queue behind a controller's or a namespace's device file.
func Admin(f *os.File) Queue { return func(c Command) error { return send(f, ioctlAdmin, c) } }

// IO is the queue for reads and writes behind a namespace's device file.
func IO(f *os.File) Queue { return func(c Command) error { return send(f, ioctlIO, c) } }

//nolint:gosec // the ioctl takes pointers, and the lengths are small
func send(f *os.File, ioctl uintptr, c Command) error {
	p := passthru{
		opcode: c.Opcode, namespace: c.Namespace, timeoutMS: uint32(c.Timeout.Milliseconds()),
		cdw: [6]uint32{c.CDW10, c.CDW11, c.CDW12, 0, c.CDW14},
	}
	if len(c.Data) > 0 {
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(&c.Data[0])
		p.address, p.length = uint64(uintptr(unsafe.Pointer(&c.Data[0]))), uint32(len(c.Data))
	}
	switch status, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctl, uintptr(unsafe.Pointer(&p))); {
	case errno != 0:
		return errno
	case status != 0:
		return fmt.Errorf("the drive refused with NVMe status %#x", status)
	}
	return nil
}
