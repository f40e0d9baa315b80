package erase

import (
	"context"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/internal/base/nvme"
)

// Probe asks an open block device how it can erase itself.
func Probe(f *os.File, size int64) Drive {
	var d Drive
	if id := nvme.NamespaceID(f); id != 0 {
		d = namespace{nvme.Admin(f), id}.drive(size)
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
