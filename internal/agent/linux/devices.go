//go:build linux

package linux

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quietPeriod outlasts the second that USB storage waits before it scans.
	quietPeriod = 3 * time.Second
	// firstDiskWait is for a machine that shows no disk at all yet.
	firstDiskWait = 30 * time.Second
	settleLimit   = 3 * time.Minute
)

// devices loads a driver for each device that appears.
type devices struct {
	sys     tree
	modules *modules
	log     *console
	seen    map[string]bool
	// idle is false while drivers load, which can take a RAID controller a minute.
	idle atomic.Bool
}

func newDevices(sys tree, modules *modules, log *console) *devices {
	return &devices{sys: sys, modules: modules, log: log, seen: map[string]bool{}}
}

// watch scans whenever the kernel has announced a change.
func (d *devices) watch() {
	last := "none"
	for ; ; time.Sleep(250 * time.Millisecond) {
		if event := d.sys.text("sys/kernel/uevent_seqnum"); event != last || event == "" {
			last = event
			d.scan()
		}
	}
}

// scan repeats until nothing new appears, since a driver can reveal more devices.
func (d *devices) scan() {
	defer d.idle.Store(true)
	for again := true; again; {
		again = false
		for _, bus := range d.sys.list("sys/bus") {
			// These have thousands of entries on a large server, and no drivers to load.
			if bus == "memory" || bus == "cpu" {
				continue
			}
			for _, device := range d.sys.list("sys/bus", bus, "devices") {
				if alias := d.sys.text("sys/bus", bus, "devices", device, "modalias"); alias != "" && !d.seen[alias] {
					d.seen[alias], again = true, true
					d.idle.Store(false)
					d.modules.loadFor(alias)
				}
			}
		}
	}
}

// settle waits until the list of disks has stopped changing.
func (d *devices) settle() {
	began := time.Now()
	changed, last := began, ""
	for ; time.Since(began) < settleLimit; time.Sleep(250 * time.Millisecond) {
		if now := fmt.Sprint(d.sys.list("sys/block")); now != last || !d.idle.Load() || d.nvmeStarting() {
			changed, last = time.Now(), now
		} else if time.Since(changed) >= quietPeriod {
			if disks, _ := d.sys.disks(); len(disks) > 0 || time.Since(began) >= firstDiskWait {
				return
			}
		}
	}
	d.log.printf("devices are still starting after %s; going on without them", settleLimit)
}

// nvmeStarting reports whether a drive is not ready yet, as after a power cut.
func (d *devices) nvmeStarting() bool {
	for _, name := range d.sys.list("sys/class/nvme") {
		switch d.sys.text("sys/class/nvme", name, "state") {
		case "new", "resetting", "connecting":
			return true
		}
	}
	return false
}

// describe logs the disks, and the hardware that cannot be used.
func (d *devices) describe() {
	inv := d.sys.inventory()
	for _, disk := range inv.Disks {
		d.log.printf("disk %s: %d bytes, model %q, serial %q, at %s", disk.Name, disk.SizeBytes, disk.Model, disk.Serial, disk.BusPath)
	}
	for _, device := range append(inv.Ignored, d.sys.driverless(pciClassEthernet, "a NIC")...) {
		d.log.printf("ignoring %s: %s", device.Name, device.Reason)
	}
}

// watchPowerButtons powers off when a BMC asks for a graceful shutdown.
func watchPowerButtons(sys tree, log *console) {
	var buttons []unix.PollFd
	for _, name := range sys.list("sys/class/input") {
		if strings.HasPrefix(name, "event") && sys.text("sys/class/input", name, "device/name") == "Power Button" {
			if fd, err := unix.Open("/dev/input/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				defer unix.Close(fd)
				buttons = append(buttons, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
			}
		}
	}
	for len(buttons) > 0 {
		if _, err := unix.Poll(buttons, -1); err != nil {
			continue // a signal
		}
		for _, button := range buttons {
			if button.Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
				return
			}
		}
		// The device has no other key, so any event is a press.
		log.printf("the power button was pressed; powering off")
		log.printf("cannot power off: %v", unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
		return
	}
}
