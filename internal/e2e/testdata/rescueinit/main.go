// Command rescueinit is PID 1 of the rescue system that the QEMU tests boot. It prints the kernel's command line.
package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

func main() {
	mountErr := syscall.Mount("proc", "/proc", "proc", 0, "")
	line, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		fmt.Println("cannot read the command line:", mountErr, err)
	} else {
		fmt.Printf("rescue system is up with %s", line)
	}
	time.Sleep(time.Hour)
}
