package images

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/esp"
	"github.com/hostd-project/hostd/images/internal/filesystem"
	"github.com/hostd-project/hostd/images/internal/initramfs"
	"github.com/hostd-project/hostd/images/internal/table"
	"github.com/hostd-project/hostd/internal/grub"
)

const (
	// maxMirrorReads is maxReads for a check that reads whole initrds.
	maxMirrorReads = 16 << 10
	maxInitrdBytes = 512 << 20
	maxMirrorTime  = 2 * time.Minute
	// maxVolumes bounds memory, as each filesystem keeps the folders that it has listed.
	maxVolumes = 16
)

// firmware is what decides which kernel of an image is started.
type firmware struct {
	arch   string
	legacy bool
}

// checkMirror refuses an image that is not known to assemble a mirror. Each half looks like a plain disk,
// so such an image would run on one of them and show no sign of it.
func (l *Lease) checkMirror(ctx context.Context, use Use) error {
	machine := firmware{cmp.Or(use.Arch, "amd64"), use.BootMode == api.BootLegacy}
	if known, verdict := l.mirrorVerdict(machine); known {
		return verdict
	}
	select {
	case l.cache.mirrorTurn <- struct{}{}:
		defer func() { <-l.cache.mirrorTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	known, verdict := l.mirrorVerdict(machine)
	if known {
		return verdict
	}
	if err := l.lookUpTo(ctx, maxMirrorReads, func(image io.ReaderAt) error {
		limited, cancel := context.WithTimeoutCause(ctx, maxMirrorTime, fmt.Errorf("it cannot be checked within %s", maxMirrorTime))
		defer cancel()
		if why := cmp.Or(whyNoMirror(limited, image, machine), limited.Err()); why != nil {
			verdict = api.Errorf(api.CodeImageInvalid, "the image cannot run on a mirror: %.1000s; or pass --mirror=false", cmp.Or(context.Cause(limited), why).Error())
		}
		return ctx.Err()
	}); err != nil {
		return err
	}
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	if l.entry.mirrors == nil {
		l.entry.mirrors = map[firmware]error{}
	}
	l.entry.mirrors[machine] = verdict
	return verdict
}

func (l *Lease) mirrorVerdict(machine firmware) (known bool, verdict error) {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	verdict, known = l.entry.mirrors[machine]
	return known, verdict
}

func whyNoMirror(ctx context.Context, image io.ReaderAt, machine firmware) (err error) {
	// A tenant may have made the image, and it must not stop the daemon.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	t, err := table.Read(image)
	if err != nil {
		return err
	}
	loader, err := machine.loader(image, t)
	if err != nil {
		return err
	}
	volumes := volumesOf(ctx, image, t)
	if len(volumes) > maxVolumes {
		return fmt.Errorf("it has more than %d filesystems, which is too many to check", maxVolumes)
	}
	kernel, err := grub.FindFirstTry(volumes, grub.Loader{Partition: loader.Partition, Path: loader.Path}, machine.arch)
	if err != nil {
		return fmt.Errorf("its initramfs cannot be checked, as its kernel is not found (%w); use an image with GRUB, and /boot on ext4, XFS or FAT", err)
	}
	if len(kernel.Initrds) == 0 {
		return errors.New("GRUB starts its kernel with no initramfs, which would mount one disk; give it one with mdadm, and on Ubuntu unset GRUB_FORCE_PARTUUID")
	}
	var contents initramfs.Contents
	for _, initrd := range kernel.Initrds {
		file, _, err := initrd.Open(maxInitrdBytes)
		if err != nil {
			return fmt.Errorf("its initramfs cannot be read: %w", err)
		}
		if err := errors.Join(contents.Add(ctx, file), file.Close()); err != nil {
			return fmt.Errorf("its initramfs %s cannot be read: %w", initrd, err)
		}
	}
	if err := contents.CheckMirror(kernel.CommandLine); err != nil || machine.legacy || loader.HasDefault {
		return err
	}
	return errors.New(`it has no default loader in \EFI\BOOT, which firmware needs if it drops the boot entry of a disk that is gone; ` +
		"add one with grub-install --force-extra-removable")
}

// loader returns what the firmware starts. For a BIOS that is the zero value.
func (f firmware) loader(image io.ReaderAt, t *table.Table) (Loader, error) {
	if !f.legacy {
		return findLoader(image, t, f.arch)
	}
	if code, err := disk.Read(image, 0, 440); err != nil || !bytes.Contains(code, []byte("GRUB")) {
		return Loader{}, errors.New("its MBR does not hold GRUB, so its initramfs cannot be checked; install GRUB for a BIOS in the image")
	}
	return Loader{}, nil
}

var filesystems = map[grub.Filesystem]func(io.ReaderAt) (*filesystem.FS, error){grub.Ext4: filesystem.Ext4, grub.XFS: filesystem.XFS, grub.FAT: esp.Files}

func volumesOf(ctx context.Context, image io.ReaderAt, t *table.Table) (volumes []grub.Volume) {
	for _, part := range t.Partitions {
		data := io.NewSectionReader(image, part.Offset, part.Length)
		volume, known := grub.Probe(part.Number, data)
		if !known {
			continue
		}
		mount := sync.OnceValues(func() (fs.FS, error) {
			open := filesystems[volume.Filesystem]
			if open == nil {
				return nil, fmt.Errorf("hostd cannot read the %s on partition %d", volume.Filesystem, part.Number)
			}
			return open(data)
		})
		// GRUB's scripts can ask for files at length with no read of the image.
		volume.Mount = func() (fs.FS, error) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			return mount()
		}
		volumes = append(volumes, volume)
	}
	return volumes
}
