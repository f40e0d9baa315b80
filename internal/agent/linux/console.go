//go:build linux

package linux

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	maxBacklogLines = 500 + kernelBurst
	// The kernel refuses a record of about 1,000 bytes.
	maxRecordBytes = 900
)

// console is the log that someone at the machine sees.
type console struct {
	mu     sync.Mutex
	out    io.Writer
	prefix string
	// lines wait for send, which takes them to the daemon once the agent runs.
	lines []string
	send  func(line string)
}

// useKernelLog sends lines through the kernel, which shows them on every
// console. /dev/console is only the last one on the command line.
func (c *console) useKernelLog() {
	_ = os.WriteFile("/proc/sys/kernel/printk_devkmsg", []byte("on\n"), 0) // no rate limit
	if f, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.out, c.prefix = f, "<3>" // the lowest priority that "quiet" shows
	}
}

// Write shows whole lines. Devices and DHCP servers supply some of their text,
// so control characters are replaced.
func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range strings.Lines(string(p)) {
		line = printable(strings.TrimPrefix(strings.TrimSpace(line), "hostagent: "))
		for part := range slices.Chunk([]byte(line), maxRecordBytes) {
			fmt.Fprintf(c.out, "%shostagent: %s\n", c.prefix, part)
		}
	}
	return len(p), nil
}

func (c *console) printf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	fmt.Fprintln(c, line)
	c.keep(line)
}

// keep is for a line that only the daemon is to get.
func (c *console) keep(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.send != nil {
		c.send(line)
	} else if len(c.lines) < maxBacklogLines {
		c.lines = append(c.lines, printable(line))
	}
}

// follow gives send the lines so far, and every later one.
func (c *console) follow(send func(line string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range c.lines {
		send(line)
	}
	c.lines, c.send = nil, send
}

// survive runs f, and logs a panic where it would have ended PID 1.
func (c *console) survive(what string, f func()) {
	defer func() {
		if cause := recover(); cause != nil {
			c.printf("%s crashed: %v\n%s", what, cause, debug.Stack())
		}
	}()
	f()
}

// keepRunning runs f in the background, and again whenever it ends.
func (c *console) keepRunning(what string, f func()) {
	go func() {
		for {
			c.survive(what, f)
			time.Sleep(5 * time.Second)
		}
	}()
}

func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
