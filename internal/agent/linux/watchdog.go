//go:build linux

package linux

import (
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Firmware can arm a watchdog that resets the machine unless an OS takes it over. The
// kernel feeds one in the chipset once its driver is loaded, for as long as no program
// opens it. It leaves the BMC's alone, so the agent feeds that. Neither is ever armed here.

const (
	// From the IPMI 2.0 specification, section 27.
	ipmiNetFnApp, ipmiResetWatchdog, ipmiGetWatchdog = 0x06, 0x22, 0x25
	watchdogRunning                                  = 1 << 6

	watchdogPause = 5 * time.Second
	// ipmiTimeout outlasts the driver's own tries.
	ipmiTimeout = 10 * time.Second
)

// bmcWatchdog feeds the BMC's watchdog timer.
type bmcWatchdog struct {
	// ask sends the BMC a command that takes no data, and returns the answer's.
	ask func(command byte) ([]byte, error)
	log *console
	// said is what was last logged.
	said string
}

func (w *bmcWatchdog) feed() {
	state := "is not running"
	timer, err := w.ask(ipmiGetWatchdog)
	// A reset would start a timer that is stopped.
	if err == nil && len(timer) > 0 && timer[0]&watchdogRunning != 0 {
		state = "is running, and the agent feeds it"
		_, err = w.ask(ipmiResetWatchdog)
	}
	if os.IsNotExist(err) { // the machine has no such BMC, or its driver is still loading
		return
	} else if err != nil {
		state = fmt.Sprintf("cannot be fed: %v", err)
	}
	if state != w.said {
		w.said = state
		w.log.printf("the BMC's watchdog %s", state)
	}
}

func (w *bmcWatchdog) run() {
	for ; ; time.Sleep(watchdogPause) {
		w.feed()
	}
}

// From linux/ipmi.h.
type (
	ipmiAddress struct {
		kind    int32
		channel int16
		_       [34]byte
	}
	ipmiRequest struct {
		address     *ipmiAddress
		addressSize uint32
		_           int // the message's number, in a C long
		message     ipmiMessage
	}
	ipmiMessage struct {
		netFn, command byte
		size           uint16
		data           *[64]byte
	}
	ipmiReply struct {
		_ int32
		ipmiRequest
	}
)

// askBMC opens the device for each command, so that an answer that comes late is never taken for the next.
//
//nolint:gosec // the ioctls take pointers
func (t tree) askBMC(command byte) ([]byte, error) {
	const (
		systemInterface, bmcChannel = 0x0c, 0x0f
		ioctlSend                   = 2<<30 | unsafe.Sizeof(ipmiRequest{})<<16 | 'i'<<8 | 13
		ioctlReceive                = 3<<30 | unsafe.Sizeof(ipmiReply{})<<16 | 'i'<<8 | 11
	)
	f, err := os.OpenFile(t.path("dev/ipmi0"), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	address, data := &ipmiAddress{kind: systemInterface, channel: bmcChannel}, new([64]byte)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(address)
	pinner.Pin(data)
	request := ipmiRequest{address: address, addressSize: uint32(unsafe.Sizeof(*address)), message: ipmiMessage{ipmiNetFnApp, command, 0, data}}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctlSend, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return nil, errno
	}
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // it is not wrapped
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}, int(ipmiTimeout.Milliseconds()))
	}
	reply := ipmiReply{ipmiRequest: request}
	reply.message.size = uint16(len(data))
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctlReceive, uintptr(unsafe.Pointer(&reply))); errno != 0 {
		return nil, fmt.Errorf("the BMC gave no answer: %w", errno)
	}
	if reply.message.size == 0 || data[0] != 0 {
		return nil, fmt.Errorf("the BMC refused with the code %#x", data[0])
	}
	return data[1:reply.message.size], nil
}
