package smart

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From scsi/sg.h.
const ioctlSG, toNone, fromDevice = 0x2285, -1, -3

// timeoutMS is how long Linux waits before it resets the drive. A drive that has to spin up takes a while.
const timeoutMS = 30_000

type sgHeader struct {
	id, direction             int32
	commandLength, senseSpace uint8
	_                         uint16
	dataLength                uint32
	data, command, sense      *byte
	timeoutMS                 uint32
	_                         [2]uint32
	_                         uintptr
	status                    uint8
	_                         [2]uint8
	senseLength               uint8
	hostStatus                uint16
	_                         uint16
	_                         [3]uint32
}

// Open returns the SCSI device behind a block device's file.
//
//nolint:gosec // the ioctl takes pointers, and the lengths are small
func Open(f *os.File) Device {
	return func(command, data []byte) ([]byte, error) {
		sense := make([]byte, 32)
		h := &sgHeader{
			id: 'S', direction: toNone, timeoutMS: timeoutMS,
			command: &command[0], commandLength: uint8(len(command)), sense: &sense[0], senseSpace: uint8(len(sense)),
		}
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(h.command)
		pinner.Pin(h.sense)
		if len(data) > 0 {
			h.direction, h.data, h.dataLength = fromDevice, &data[0], uint32(len(data))
			pinner.Pin(h.data)
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctlSG, uintptr(unsafe.Pointer(h))); errno != 0 {
			return nil, errno
		}
		if h.hostStatus != 0 || (h.status != 0 && h.senseLength == 0) {
			return nil, fmt.Errorf("the command failed with the SCSI status %#x and the host status %#x", h.status, h.hostStatus)
		}
		return sense[:h.senseLength], nil
	}
}
