//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/grub"
)

// filesystems has the modules that each needs, and the options that keep it from replaying a journal, which
// would write to the disk. GRUB replays none either, and it sees a Btrfs from the top and not from its default subvolume.
var filesystems = map[grub.Filesystem]struct {
	modules []string
	options string
}{
	grub.Ext4:  {[]string{"ext4"}, "noload"},
	grub.XFS:   {[]string{"xfs"}, "norecovery,nouuid"},
	grub.Btrfs: {[]string{"btrfs"}, "rescue=nologreplay,subvolid=5"},
	grub.FAT:   {[]string{"vfat", "nls_cp437", "nls_ascii"}, "codepage=437,iocharset=ascii"},
}

// CheckKexec asks to unload a kernel, which does nothing where it works.
func (m *machine) CheckKexec() error {
	if err := mayWrite(isInit(), m.token); err != nil {
		return err
	}
	if err := unix.KexecFileLoad(0, 0, "", unix.KEXEC_FILE_UNLOAD); err != nil {
		return api.Errorf(api.CodeUnsupported, "the ramdisk's kernel does not offer kexec_file_load: %v", err)
	}
	return nil
}

func (m *machine) Volumes(disk api.Disk) ([]grub.Volume, func() error, error) {
	if err := mayWrite(isInit(), m.token); err != nil {
		return nil, nil, err
	}
	device, err := os.Open(disk.Name)
	if err != nil {
		return nil, nil, err
	}
	defer device.Close()
	if err := unix.IoctlSetInt(int(device.Fd()), unix.BLKRRPART, 0); err != nil {
		return nil, nil, err
	}
	var volumes []grub.Volume
	mounted := &mounts{load: m.loadModule}
	block := filepath.Join("sys/block", filepath.Base(disk.Name))
	for _, name := range m.sys.list(block) {
		number := int(m.sys.number(block, name, "partition"))
		if number == 0 {
			continue
		}
		partition, err := os.Open("/dev/" + name)
		if err != nil {
			return nil, nil, err
		}
		volume, known := grub.Probe(number, partition)
		// Even mounted read-only, ext4 deletes orphans. On a mirror that would change one half alone.
		err = unix.IoctlSetPointerInt(int(partition.Fd()), unix.BLKROSET, 1)
		if partition.Close(); err != nil {
			return nil, nil, err
		}
		if known {
			volume.Mount = sync.OnceValues(func() (fs.FS, error) { return mounted.add(partition.Name(), volume) })
			volumes = append(volumes, volume)
		}
	}
	return volumes, mounted.undo, nil
}

// mounts are the filesystems of a disk that have been mounted.
type mounts struct {
	load  func(module string)
	roots []*os.Root
}

// add mounts a volume. No link can lead out of what it returns.
func (m *mounts) add(device string, volume grub.Volume) (fs.FS, error) {
	kind, dir := filesystems[volume.Filesystem], "/mnt/"+strconv.Itoa(volume.Partition)
	for _, module := range kind.modules {
		m.load(module)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	const flags = unix.MS_RDONLY | unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOEXEC
	if err := unix.Mount(device, dir, string(volume.Filesystem), flags, kind.options); err != nil {
		return nil, fmt.Errorf("mounting partition %d as %s: %w", volume.Partition, volume.Filesystem, err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	m.roots = append(m.roots, root)
	return root.FS(), nil
}

func (m *mounts) undo() (err error) {
	for _, root := range m.roots {
		err = errors.Join(err, root.Close(), os.NewSyscallError("umount", unix.Unmount(root.Name(), 0)))
	}
	return err
}

// LoadKernel uses kexec_file_load, in which Linux checks the kernel's signature if Secure Boot is on.
func (m *machine) LoadKernel(fillKernel, fillInitrd func(io.Writer) error, commandLine string) error {
	if err := mayWrite(isInit(), m.token); err != nil {
		return err
	}
	kernel, err := readOnlyFile("/kernel", fillKernel)
	if err != nil {
		return err
	}
	defer kernel.Close()
	initrd, err := readOnlyFile("/initrd", fillInitrd)
	if err != nil {
		return err
	}
	defer initrd.Close()
	flags := 0
	if info, err := initrd.Stat(); err == nil && info.Size() == 0 {
		flags = unix.KEXEC_FILE_NO_INITRAMFS
	}
	err = unix.KexecFileLoad(int(kernel.Fd()), int(initrd.Fd()), commandLine, flags)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EKEYREJECTED) {
		return fmt.Errorf("%w; with Secure Boot on, it needs a signature that the ramdisk's kernel trusts", err)
	}
	return err
}

// readOnlyFile makes a file in the ramdisk that lasts until it is closed. Linux loads none that is open for writing.
func readOnlyFile(path string, fill func(io.Writer) error) (*os.File, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer os.Remove(path)
	if err := errors.Join(fill(file), file.Close()); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// startOS returns only if the machine can be restarted neither by kexec nor through its firmware. It is for PID 1 alone.
func startOS(log *console) error {
	if !isInit() {
		return errNotInit
	}
	log.printf("restarting the machine, since the kexec failed: %v", unix.Reboot(unix.LINUX_REBOOT_CMD_KEXEC))
	return fmt.Errorf("cannot restart the machine: %w", unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
}
