//go:build linux

package linux

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// addressWait is how long the agent holds back for a first address, so that the
// log which it sends on says how the network came up. DHCP goes on regardless.
const addressWait = 20 * time.Second

var errNotInit = errors.New("it is not PID 1 of a ramdisk")

// isInit is false in a container too, where a process can be PID 1 and still
// see the disks of a machine that is in use.
func isInit() bool {
	var root unix.Statfs_t
	return os.Getpid() == 1 && unix.Statfs("/", &root) == nil &&
		(uint32(root.Type) == unix.TMPFS_MAGIC || uint32(root.Type) == unix.RAMFS_MAGIC)
}

// Init never returns in the ramdisk, since Linux panics when PID 1 ends.
// Anywhere else it returns at once, having changed nothing.
func Init() error {
	if !isInit() {
		return errNotInit
	}
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE)
	log := &console{out: os.Stderr}
	log.survive("the agent", func() { log.printf("stopped: %v", boot(log)) })
	log.printf("idle until the machine is powered off or restarted")
	for {
		time.Sleep(time.Hour)
	}
}

func boot(log *console) error {
	for _, m := range []struct{ kind, dir string }{{"proc", "/proc"}, {"sysfs", "/sys"}, {"devtmpfs", "/dev"}} {
		if err := unix.Mount(m.kind, m.dir, m.kind, unix.MS_NOSUID|unix.MS_NOEXEC, ""); err != nil {
			return fmt.Errorf("mount %s: %w", m.dir, err)
		}
	}
	log.useKernelLog()
	const sys = tree("/")
	release := sys.text("proc/sys/kernel/osrelease")
	log.printf("starting on Linux %s", release)
	shareKernelLog(sys, log)
	// Running out of memory would end PID 1, so collect garbage well before that.
	if total := sys.memTotal(); total > 0 {
		debug.SetMemoryLimit(total / 2)
	}

	modules, err := readModules(sys.path("lib/modules", release), sys.text("proc/cmdline"), insertModule, log)
	if err != nil {
		log.printf("only built-in drivers will work: %v", err)
	}
	for _, name := range []string{"efivarfs", "button", "evdev"} {
		modules.load(name)
	}
	if sys.exists("sys/firmware/efi") {
		if err := unix.Mount("efivarfs", sys.path(efivarsDir), "efivarfs", unix.MS_NOSUID|unix.MS_NOEXEC, ""); err != nil {
			log.printf("UEFI variables are out of reach: %v", err)
		}
	}
	log.keepRunning("the power button", func() { watchPowerButtons(sys, log) })

	config, err := readBootConfig(images.BootConfigPath)
	if err != nil {
		return err
	}
	network := newNetwork(sys, config.Servers, log)
	if err := network.useStatic(config.Network, modules.load); err != nil {
		log.printf("the network settings: %v", err)
	}
	devices := newDevices(sys, modules, log)
	log.keepRunning("loading drivers", devices.watch)
	log.keepRunning("feeding the watchdog", (&bmcWatchdog{ask: sys.askBMC, log: log}).run)
	heard := &neighbours{sys: sys, log: log}
	log.keepRunning("listening for LLDP", heard.listen)
	log.keepRunning("finding NICs", network.watchLinks)
	log.keepRunning("choosing a NIC", network.steer)

	deadline := time.After(addressWait)
	devices.settle(context.Background(), devices.busy)
	select {
	case <-network.addressed.Done():
	case <-deadline:
	}
	machine := &machine{sys: sys, devices: devices, namespaces: newNamespaces(sys), token: config.Token, loadModule: modules.load, stayFirst: config.StayFirst}
	machine.health, machine.neighbours = &healthReader{ask: machine.askDrive, log: log}, heard
	inv, _ := machine.inventory()
	devices.describe(inv)
	log.printf("calling the daemon at %v", config.Servers)
	err = agent.Run(context.Background(), agent.Options{
		Boot:      config,
		Machine:   machine,
		Kexec:     machine,
		BurnIn:    sys.burnInHardware(),
		Console:   log,
		FollowLog: log.follow,
	})
	if errors.Is(err, agent.ErrStartOS) {
		return startOS(log)
	}
	if config.Reboot && errors.Is(err, agent.ErrBootOver) {
		log.printf("restarting the machine: %v", err)
		return fmt.Errorf("cannot restart the machine: %w", unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
	}
	return err
}

func readBootConfig(path string) (agentapi.BootConfig, error) {
	var config agentapi.BootConfig
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return config, api.Errorf(api.CodeNotConfigured, "this boot has no token, so no disk will be touched; boot the ISO that hostd serves for this host, not the shared boot.iso")
	case err != nil:
		return config, err
	case json.Unmarshal(data, &config) != nil || config.Token == "":
		// The decoder's error could quote the token.
		return config, api.Errorf(api.CodeInvalid, "the boot settings are damaged or have no token, so no disk will be touched")
	}
	return config, nil
}
