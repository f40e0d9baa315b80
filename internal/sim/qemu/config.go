package qemu

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
)

// HostAddress is where a guest reaches the host's loopback interface.
const HostAddress = "10.0.2.2"

const (
	defaultMemory = 512 << 20
	// maxDevices keeps the disks and NICs within the slots of one PCI bus.
	maxDevices = 24
)

// board is what differs between architectures, with the Debian packages that hold it.
type board struct {
	program, programPackage      string
	firmwareDir, firmwarePackage string
	// These are UEFI's code and the variables that it leaves the factory with.
	code, vars, secureCode, secureVars string
}

var boards = map[string]board{
	"amd64": {
		"qemu-system-x86_64", "qemu-system-x86", "/usr/share/OVMF", "ovmf",
		"OVMF_CODE_4M.fd", "OVMF_VARS_4M.fd", "OVMF_CODE_4M.secboot.fd", "OVMF_VARS_4M.ms.fd",
	},
	"arm64": {
		"qemu-system-aarch64", "qemu-system-arm", "/usr/share/AAVMF", "qemu-efi-aarch64",
		"AAVMF_CODE.fd", "AAVMF_VARS.fd", "AAVMF_CODE.ms.fd", "AAVMF_VARS.ms.fd",
	},
}

func (c Config) board() board { return boards[c.Hardware.CPU.Arch] }
func (c Config) arm() bool    { return c.Hardware.CPU.Arch == "arm64" }

// Config describes a machine.
type Config struct {
	// Dir holds the disks, the firmware's variables and the console. They
	// last, so a later machine on the same Dir is the same machine.
	Dir string
	// Hardware gives the SMBIOS identity, the memory (512 MiB if zero), the
	// processor count and architecture (amd64 if empty), the NICs and the disks. A disk is NVMe if its name starts
	// with /dev/nvme, virtio if with /dev/vd, and otherwise SCSI. The boot mode
	// (UEFI if empty) is that of a boot that names none.
	Hardware api.Inventory
	// Args end QEMU's command line.
	Args []string
	// Tap names an existing tap device to plug the NICs into.
	Tap string
	// HTTPBoot turns off UEFI's PXE, so that a network boot is an HTTP boot.
	HTTPBoot bool
	// IPv6 makes UEFI's PXE use IPv6 in place of IPv4. HTTP boot always tries both.
	IPv6 bool
	// SecureBoot enforces signatures, with Microsoft's keys enrolled.
	SecureBoot bool
	// FirmwareDir holds OVMF under Debian's file names. It defaults to /usr/share/OVMF, or for arm64 /usr/share/AAVMF.
	FirmwareDir string
}

func (c Config) withDefaults() Config {
	hw := &c.Hardware
	hw.CPU.Arch = cmp.Or(hw.CPU.Arch, "amd64")
	c.FirmwareDir = cmp.Or(c.FirmwareDir, c.board().firmwareDir)
	hw.BootMode, hw.SecureBoot = cmp.Or(hw.BootMode, api.BootUEFI), new(c.SecureBoot)
	hw.MemoryBytes = cmp.Or(hw.MemoryBytes, defaultMemory)
	hw.CPU.Threads = cmp.Or(hw.CPU.Threads, 1)
	hw.NICs, hw.Disks = slices.Clone(hw.NICs), slices.Clone(hw.Disks)
	for i := range hw.Disks {
		hw.Disks[i].SectorSize = cmp.Or(hw.Disks[i].SectorSize, 512)
	}
	return c
}

func (c Config) validate() error {
	hw := c.Hardware
	if c.Dir == "" {
		return errors.New("a QEMU machine needs a folder for its disks")
	}
	if c.board().program == "" {
		return fmt.Errorf("a QEMU machine is amd64 or arm64, not %q", hw.CPU.Arch)
	}
	if n := len(hw.Disks) + len(hw.NICs); n > maxDevices {
		return fmt.Errorf("a QEMU machine takes at most %d disks and NICs, not %d", maxDevices, n)
	}
	if err := c.checkMode(); err != nil {
		return err
	}
	if c.Tap != "" {
		// QEMU would make one, with nothing at its other end.
		if _, err := net.InterfaceByName(c.Tap); err != nil {
			return fmt.Errorf("there is no tap device %q: make it with `ip tuntap add NAME mode tap`", c.Tap)
		}
	}
	if id := hw.System.UUID; id != "" && (len(id) != 36 || uuid.Validate(id) != nil) {
		return fmt.Errorf("system UUID %q is not a UUID", id)
	}
	for _, nic := range hw.NICs {
		if mac, err := net.ParseMAC(nic.MAC); err != nil || len(mac) != 6 {
			return fmt.Errorf("%q is not an Ethernet address", nic.MAC)
		}
	}
	for i, d := range hw.Disks {
		if d.SectorSize != 512 && d.SectorSize != 4096 {
			return fmt.Errorf("disk %d has sectors of %d bytes: use 512 or 4096", i, d.SectorSize)
		}
		if d.SizeBytes <= 0 || d.SizeBytes%int64(d.SectorSize) != 0 {
			return fmt.Errorf("disk %d has %d bytes: give it one or more whole sectors", i, d.SizeBytes)
		}
	}
	return nil
}

func (c Config) legacy() bool { return c.Hardware.BootMode == api.BootLegacy }

func (c Config) checkMode() error {
	if c.legacy() && (c.SecureBoot || c.arm()) {
		return errors.New("a QEMU machine with Secure Boot or an arm64 processor cannot boot in legacy mode: use uefi")
	}
	return nil
}

// firmware returns OVMF's code and the variables that it leaves the factory with.
func (c Config) firmware() (code, vars string) {
	b := c.board()
	code, vars = b.code, b.vars
	if c.SecureBoot {
		code, vars = b.secureCode, b.secureVars
	}
	return filepath.Join(c.FirmwareDir, code), filepath.Join(c.FirmwareDir, vars)
}

// checkInstalled names the package to install for whatever is missing.
func (c Config) checkInstalled() error {
	if runtime.GOOS != "linux" {
		return errors.New("QEMU machines run only on Linux: use light machines")
	}
	var missing []error
	b := c.board()
	if _, err := exec.LookPath(b.program); err != nil {
		missing = append(missing, fmt.Errorf("%s is not on the PATH: install Debian's %s package", b.program, b.programPackage))
	}
	code, vars := c.firmware()
	for _, path := range []string{code, vars} {
		if _, err := os.Stat(path); err != nil {
			missing = append(missing, fmt.Errorf("no UEFI firmware (%w): install Debian's %s package", err, b.firmwarePackage))
			break
		}
	}
	return errors.Join(missing...)
}
