//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	levelError, levelWarning = 3, 4
	// The daemon keeps 1,000 lines, and a failing disk must not push the agent's own out.
	// So the kernel gets kernelBurst lines, and earns one more in each kernelPause.
	kernelBurst = 300
	kernelPause = 10 * time.Second
	// secondPort is the serial port that many BMCs show.
	secondPort = "ttyS1"
)

// kernelRecord is a line of the kernel's log, which holds the agent's lines too.
type kernelRecord struct {
	fromKernel bool
	level      int
	// text starts with the seconds since the boot.
	text string
}

// readKernelLog calls take with each record of /dev/kmsg, which returns one for each read, until that fails.
func readKernelLog(kmsg io.Reader, take func(kernelRecord)) error {
	buffer := make([]byte, 8192)
	for {
		n, err := kmsg.Read(buffer)
		if errors.Is(err, unix.EPIPE) { // some records were overwritten before they were read
			continue
		} else if err != nil {
			return err
		}
		// A record is PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT, and then lines about the device.
		line, _, _ := strings.Cut(string(buffer[:n]), "\n")
		head, text, _ := strings.Cut(line, ";")
		var priority, number, micros int
		if _, err := fmt.Sscanf(head, "%d,%d,%d", &priority, &number, &micros); err == nil {
			take(kernelRecord{priority>>3 == 0, priority & 7, fmt.Sprintf("[%.3f] %s", float64(micros)/1e6, text)})
		}
	}
}

// forwardKernelLog passes the kernel's warnings and errors on to the daemon.
func forwardKernelLog(kmsg io.Reader, log *console) error {
	allowed, last, skipped := float64(kernelBurst), time.Now(), 0
	return readKernelLog(kmsg, func(r kernelRecord) {
		if !r.fromKernel || r.level > levelWarning {
			return
		}
		allowed, last = min(allowed+float64(time.Since(last))/float64(kernelPause), kernelBurst), time.Now()
		if allowed < 1 {
			skipped++
			return
		}
		if allowed--; skipped > 0 {
			r.text, skipped = fmt.Sprintf("%s (%d earlier messages were left out)", r.text, skipped), 0
		}
		log.keep("kernel: " + r.text)
	})
}

// mirrorKernelLog writes what the kernel shows on its consoles to another.
func mirrorKernelLog(kmsg io.Reader, port io.Writer) error {
	return readKernelLog(kmsg, func(r kernelRecord) {
		if r.level <= levelError {
			fmt.Fprintf(port, "%s\r\n", r.text)
		}
	})
}

// needsMirror reports whether the second serial port exists and is not a console. Linux
// makes a console of only one port of a kind, however many its command line names.
func (t tree) needsMirror() bool {
	return t.number("sys/class/tty", secondPort, "type") != 0 &&
		!slices.Contains(strings.Fields(t.text("sys/class/tty/console/active")), secondPort)
}

// shareKernelLog starts the two readers. Each has the log from its first line.
func shareKernelLog(sys tree, log *console) {
	start := func(what string, read func(kmsg io.Reader) error) {
		go log.survive(what, func() {
			kmsg, err := os.Open(sys.path("dev/kmsg"))
			if err == nil {
				defer kmsg.Close()
				err = read(kmsg)
			}
			log.printf("%s has stopped: %v", what, err)
		})
	}
	start("sending the kernel's messages", func(kmsg io.Reader) error { return forwardKernelLog(kmsg, log) })
	if !sys.needsMirror() {
		return
	}
	start("the console on "+secondPort, func(kmsg io.Reader) error {
		// Without O_NONBLOCK, opening waits for a modem's carrier.
		port, err := os.OpenFile(sys.path("dev", secondPort), os.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer port.Close()
		if err := unix.IoctlSetTermios(int(port.Fd()), unix.TCSETS, &unix.Termios{Cflag: unix.B115200 | unix.CS8 | unix.CLOCAL}); err != nil {
			return err
		}
		return mirrorKernelLog(kmsg, port)
	})
}
