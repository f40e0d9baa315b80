//go:build linux

package linux

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
)

const (
	// quietPeriod outlasts the second that USB storage waits before it scans.
	quietPeriod = 3 * time.Second
	// firstDiskWait is for a machine that shows no disk at all yet.
	firstDiskWait = 30 * time.Second
	settleLimit   = 3 * time.Minute
	// headStart is the longest that one storage driver holds up the next. By then it has its SCSI host number.
	headStart = 10 * time.Second
)

// devices loads a driver for each device that appears.
type devices struct {
	sys     tree
	modules *modules
	log     *console
	// drivers has the modules of each modalias so far, and seen the folder and modalias of each device.
	drivers map[string][]string
	seen    map[[2]string]bool
	// turn ends when the next storage driver may load.
	turn context.Context

	mu sync.Mutex
	// loading has the folders of the devices whose drivers are loading, which can take
	// a RAID controller minutes. It is true for those that can have disks.
	loading map[string]bool
}

func newDevices(sys tree, modules *modules, log *console) *devices {
	turn, start := context.WithCancel(context.Background())
	start()
	return &devices{
		sys: sys, modules: modules, log: log, turn: turn,
		drivers: map[string][]string{}, seen: map[[2]string]bool{}, loading: map[string]bool{},
	}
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

// scan starts to load the drivers of each new device, and waits for none.
func (d *devices) scan() {
	for _, bus := range d.sys.list("sys/bus") {
		// These have thousands of entries on a large server, and no drivers to load.
		if bus == "memory" || bus == "cpu" {
			continue
		}
		for _, device := range d.sys.list("sys/bus", bus, "devices") {
			dir := path.Join("sys/bus", bus, "devices", device)
			alias := d.sys.text(dir, "modalias")
			if alias == "" || d.seen[[2]string{dir, alias}] {
				continue
			}
			d.seen[[2]string{dir, alias}] = true
			if _, known := d.drivers[alias]; !known {
				d.drivers[alias] = d.modules.driversFor(alias)
			}
			if names := d.drivers[alias]; len(names) > 0 {
				d.load(bus, dir, names)
			}
		}
	}
}

// load loads a device's drivers in the background. Storage drivers start in the order of their
// devices, so that hints and keep lists that name a SCSI address mean the same in every boot.
func (d *devices) load(bus, dir string, names []string) {
	class := d.sys.text(dir, "class")
	inTurn := strings.HasPrefix(class, pciClassStorage) || slices.Contains(names, "usb_storage") || slices.Contains(names, "uas")
	d.mu.Lock()
	defer d.mu.Unlock()
	d.loading[dir] = inTurn || bus == "scsi" || bus == "mmc" || strings.HasPrefix(class, pciClassUSB) || strings.HasPrefix(class, pciClassSD)
	before, next := d.turn, func() {}
	if inTurn {
		d.turn, next = context.WithCancel(context.Background())
	}
	go d.log.survive("loading a driver", func() {
		if inTurn {
			<-before.Done()
			defer next()
			defer time.AfterFunc(headStart, next).Stop()
		}
		for _, name := range names {
			d.modules.load(name)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.loading, dir)
	})
}

// starting returns the storage that may have more disks than it shows.
func (d *devices) starting() (found []api.IgnoredDisk) {
	d.mu.Lock()
	loading := maps.Clone(d.loading)
	d.mu.Unlock()
	for _, dir := range slices.Sorted(maps.Keys(loading)) {
		if loading[dir] {
			found = append(found, d.sys.startingDevice(dir, "a storage device whose driver is still starting"))
		}
	}
	return append(found, d.sys.starting()...)
}

// awaited reports whether any of that storage is worth waiting for.
func (d *devices) awaited() bool {
	return slices.ContainsFunc(d.starting(), func(device api.IgnoredDisk) bool { return device.Starting })
}

// busy also counts the drivers of NICs and of everything else.
func (d *devices) busy() bool {
	d.mu.Lock()
	loading := len(d.loading)
	d.mu.Unlock()
	return loading > 0 || d.awaited()
}

// settle waits until the list of disks has stopped changing, and busy has been false meanwhile.
func (d *devices) settle(ctx context.Context, busy func() bool) {
	began := time.Now()
	changed, last := began, ""
	for ; time.Since(began) < settleLimit; time.Sleep(250 * time.Millisecond) {
		if ctx.Err() != nil {
			return
		}
		if now := fmt.Sprint(d.sys.list("sys/block")); now != last || busy() {
			changed, last = time.Now(), now
		} else if time.Since(changed) >= quietPeriod {
			if disks, _ := d.sys.disks(); len(disks) > 0 || time.Since(began) >= firstDiskWait {
				return
			}
		}
	}
	d.log.printf("devices are still starting after %s; going on without them", settleLimit)
}

// describe logs the disks, the watchdogs and the hardware that cannot be used.
func (d *devices) describe(inv *api.Inventory) {
	for _, disk := range inv.Disks {
		d.log.printf("disk %s: %d bytes, model %q, serial %q, at %s", disk.Name, disk.SizeBytes, disk.Model, disk.Serial, disk.BusPath)
	}
	for _, name := range d.sys.list("sys/class/watchdog") {
		d.log.printf("the kernel feeds the watchdog %s if it is running", d.sys.text("sys/class/watchdog", name, "identity"))
	}
	for _, device := range slices.Concat(d.starting(), inv.Ignored, d.sys.driverless(pciClassEthernet, "a NIC")) {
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
