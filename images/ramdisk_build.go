package images

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/kmod"
	"github.com/hostd-project/hostd/images/internal/sbat"
)

const (
	maxRamdiskInputBytes = 256 << 20
	maxBootLoaderBytes   = 15 << 20
)

// RamdiskInputs are the parts of a preprovisioning image.
type RamdiskInputs struct {
	// Agent, Kernel, Shim and GRUB are paths of files. The first two may have
	// 256 MiB each, and the others 15 MiB.
	Agent, Kernel, Shim, GRUB string
	// IPXEBIOS, IPXEEFI and GRUBNet are the network boot loaders, of up to 15 MiB. Each may be empty.
	IPXEBIOS, IPXEEFI, GRUBNet string
	// Modules is the kernel's lib/modules/RELEASE, and Firmware a lib/firmware.
	// Either may be empty.
	Modules, Firmware string
	// Arch is amd64, the default, or arm64.
	Arch string
	// KernelArgs follow the default ones.
	KernelArgs []string
	// Verify refuses parts that could not boot together on Arch.
	Verify bool
}

// BuildRamdisk writes vmlinuz, initrd.img, ramdisk.json, boot.iso and the
// loaders given to dir, and leaves its other files alone. OpenRamdisk sees the
// old ramdisk or the new one, never a mixture. The same inputs give the same bytes.
func BuildRamdisk(ctx context.Context, in RamdiskInputs, dir string) error {
	content, err := in.assemble(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return api.Errorf(api.CodeInvalid, "%v", err)
	}
	iso, err := content.encode()
	if err != nil {
		return err
	}
	if err := publishRamdisk(dir, content, iso); err != nil {
		return fmt.Errorf("write the ramdisk to %s: %w", dir, err)
	}
	return nil
}

func (in RamdiskInputs) assemble(ctx context.Context) (c isoContent, err error) {
	arch, ok := ramdiskArchs[cmp.Or(in.Arch, "amd64")]
	if !ok {
		return c, fmt.Errorf("the architecture %q is not amd64 or arm64", in.Arch)
	}
	c.arch, c.args = arch, kernelArgs(arch, in.KernelArgs)
	if err := checkKernelArgs(c.args); err != nil {
		return c, err
	}
	// read keeps the first failure in err.
	read := func(what, path string, limit int64, check func([]byte) error) []byte {
		data, why := readRamdiskInput(path, limit)
		if why == nil && in.Verify {
			why = check(data)
		}
		if why != nil && err == nil {
			err = fmt.Errorf("cannot use %q as the %s: %w", path, what, why)
		}
		return data
	}
	agent := read("agent", in.Agent, maxRamdiskInputBytes, arch.checkAgent)
	c.kernel = read("kernel", in.Kernel, maxRamdiskInputBytes, arch.checkEFI)
	c.shim = read("shim", in.Shim, maxBootLoaderBytes, arch.checkEFI)
	c.grub = read("GRUB", in.GRUB, maxBootLoaderBytes, arch.checkEFI)
	if in.IPXEBIOS != "" {
		c.loaders = append(c.loaders, ramdiskFile{string(LoaderIPXEBIOS), read("iPXE for BIOS", in.IPXEBIOS, maxBootLoaderBytes, arch.checkBIOSLoader)})
	}
	if in.IPXEEFI != "" {
		c.loaders = append(c.loaders, ramdiskFile{string(LoaderIPXEEFI), read("iPXE for UEFI", in.IPXEEFI, maxBootLoaderBytes, arch.checkEFI)})
	}
	// Shim is always given, for the ISO, but on the network it needs its GRUB.
	if in.GRUBNet != "" {
		c.loaders = append(c.loaders, ramdiskFile{string(LoaderShim), c.shim})
		c.loaders = append(c.loaders, ramdiskFile{string(LoaderGRUB), read("network GRUB", in.GRUBNet, maxBootLoaderBytes, arch.checkEFI)})
	}
	if err != nil {
		return c, err
	}

	info := RamdiskInfo{Format: ramdiskFormat, Arch: arch.name, KernelArgs: c.args, KernelRelease: kernelRelease(c.kernel)}
	info.SBATLevel = sbat.Level(bytes.NewReader(c.shim))
	var modules []*kmod.Module
	if in.Modules != "" {
		if modules, err = kmod.Select(ctx, in.Modules); err == nil && in.Verify {
			err = arch.checkModules(modules, c.kernel)
		}
		if err != nil {
			return c, err
		}
		info.KernelRelease = modules[0].Release
	}
	firmware, lacking, err := kmod.Firmware(in.Firmware, modules)
	if err != nil {
		return c, err
	}
	info.Modules, info.FirmwareFiles, info.LackFirmware = len(modules), len(firmware), lacking
	if c.initrd, err = buildInitrd(ctx, agent, modules, firmware); err != nil {
		return c, err
	}
	c.info, err = json.MarshalIndent(info, "", "  ")
	c.info = append(c.info, '\n')
	return c, err
}

// kernelArgs puts the defaults before the operator's arguments, so that the operator's win.
func kernelArgs(arch ramdiskArch, extra []string) []string {
	args := []string{"console=tty0"}
	// Linux uses only the first of several serial consoles.
	if !slices.ContainsFunc(extra, func(arg string) bool { return strings.HasPrefix(arg, "console=") && arg != "console=tty0" }) {
		args = append(args, "console="+arch.serial+",115200")
	}
	// With a synchronous scan, a controller's disks exist once its driver has loaded.
	return append(append(args, "quiet", "scsi_mod.scan=sync"), extra...)
}

func readRamdiskInput(path string, limit int64) ([]byte, error) {
	stat, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, cmp.Or(errors.Unwrap(err), err) // the caller names the path
	case !stat.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case stat.Size() > limit:
		return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return os.ReadFile(path)
}

type ramdiskFile struct {
	name string
	data []byte
}

// publishRamdisk replaces nothing until every file is on disk.
func publishRamdisk(dir string, c isoContent, iso []byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, ".build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	files := slices.Concat(c.loaders, []ramdiskFile{
		{ramdiskKernelFile, c.kernel}, {ramdiskInitrdFile, c.initrd}, {ramdiskInfoFile, c.info}, {ramdiskISOFile, iso},
	})
	for _, file := range files {
		f, err := os.Create(filepath.Join(staging, file.name))
		if err != nil {
			return err
		}
		_, err = f.Write(file.data)
		if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := os.Rename(filepath.Join(staging, file.name), filepath.Join(dir, file.name)); err != nil {
			return err
		}
	}
	return nil
}
