package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/mkfs"
)

// The files of a ramdisk's folder. The ISO holds the other three as well and is
// all that OpenRamdisk reads, so one rename replaces a ramdisk.
const (
	ramdiskKernelFile = "vmlinuz"
	ramdiskInitrdFile = "initrd.img"
	ramdiskInfoFile   = "ramdisk.json"
	ramdiskISOFile    = "boot.iso"

	ramdiskFormat = 1
)

// RamdiskInfo describes a ramdisk.
type RamdiskInfo struct {
	Format        int      `json:"format"`
	Arch          string   `json:"arch"`
	KernelRelease string   `json:"kernelRelease,omitempty"`
	KernelArgs    []string `json:"kernelArgs"`
	Modules       int      `json:"modules"`
	FirmwareFiles int      `json:"firmwareFiles"`
	// LackFirmware lists the modules that name firmware files and got none.
	LackFirmware []string `json:"lackFirmware,omitempty"`
	// SBATLevel is what the shim raises a machine's level to, if Secure Boot is on.
	SBATLevel string `json:"sbatLevel,omitempty"`
}

// Ramdisk is an open preprovisioning image. It is safe for concurrent use, and
// keeps its bytes when the folder is rebuilt.
type Ramdisk struct {
	file                 *os.File
	size                 int64
	info                 RamdiskInfo
	kernel, initrd, slot mkfs.Extent
}

// OpenRamdisk opens what BuildRamdisk wrote to dir. If that is absent or
// damaged the error is api.CodeRamdiskMissing.
func OpenRamdisk(dir string) (*Ramdisk, error) {
	remedy := fmt.Sprintf("make one with `scripts/ramdisk.sh %[1]s` or `hostctl ramdisk build --output %[1]s`", dir)
	f, err := os.Open(filepath.Join(dir, ramdiskISOFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, api.Errorf(api.CodeRamdiskMissing, "there is no ramdisk in %s; %s", dir, remedy)
	}
	r := &Ramdisk{file: f}
	if err == nil {
		if err = r.load(); err == nil {
			return r, nil
		}
		f.Close()
	}
	return nil, api.Errorf(api.CodeRamdiskMissing, "the ramdisk in %s cannot be used: %v; %s", dir, err, remedy)
}

func (r *Ramdisk) load() error {
	stat, err := r.file.Stat()
	if err != nil {
		return err
	}
	r.size = stat.Size()
	head, err := readISOHead(r.file)
	if err != nil {
		return err
	}
	var info mkfs.Extent
	for name, at := range map[string]*mkfs.Extent{
		ramdiskKernelFile: &r.kernel, ramdiskInitrdFile: &r.initrd, isoSlotFile: &r.slot, ramdiskInfoFile: &info,
	} {
		if *at, err = mkfs.Find(head, isoFolder+name); err != nil {
			return err
		}
		if at.Offset+at.Size > r.size {
			return fmt.Errorf("%s is cut short", ramdiskISOFile)
		}
	}
	if err := json.NewDecoder(r.section(info)).Decode(&r.info); err != nil {
		return fmt.Errorf("read %s: %w", ramdiskInfoFile, err)
	}
	if r.info.Format != ramdiskFormat || r.slot.Size != isoSlotSize {
		return fmt.Errorf("it has format %d, and this hostd reads format %d", r.info.Format, ramdiskFormat)
	}
	return checkKernelArgs(r.info.KernelArgs)
}

func (r *Ramdisk) section(at mkfs.Extent) *io.SectionReader {
	return io.NewSectionReader(r.file, at.Offset, at.Size)
}

// Close ends every reader that r returned.
func (r *Ramdisk) Close() error { return r.file.Close() }

// Info describes the ramdisk.
func (r *Ramdisk) Info() RamdiskInfo {
	info := r.info
	info.KernelArgs, info.LackFirmware = slices.Clone(info.KernelArgs), slices.Clone(info.LackFirmware)
	return info
}

// Kernel returns a new reader of the kernel.
func (r *Ramdisk) Kernel() *io.SectionReader { return r.section(r.kernel) }

// Initrd returns a new reader of the shared initrd. Its size is a multiple of
// four, without which Linux silently drops the archive that follows it.
func (r *Ramdisk) Initrd() *io.SectionReader { return r.section(r.initrd) }

// KernelArgs returns the kernel's command line. No argument has a character
// that means anything to GRUB or iPXE.
func (r *Ramdisk) KernelArgs() []string { return slices.Clone(r.info.KernelArgs) }
