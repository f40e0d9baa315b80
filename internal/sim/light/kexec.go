package light

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/grub"
)

// Kernel is how a file starts that a light machine takes for a kernel.
const Kernel = "A kernel for hostsim's light machines.\n"

func (*view) CheckKexec() error { return nil }

// Volumes reads a GPT. Of its filesystems only FAT16 can be mounted, which is what the sample image has.
func (v *view) Volumes(d api.Disk) (volumes []grub.Volume, unmount func() error, err error) {
	disks := v.machine.disks()
	f, err := os.Open(disks[slices.IndexFunc(disks, func(own agent.FileDisk) bool { return own.Disk.Name == d.Name })].Path)
	if err != nil {
		return nil, nil, err
	}
	table, err := gpt.Read(f, d.SectorSize, d.SectorSize)
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	for _, p := range table.Partitions {
		if volume, known := grub.Probe(p.Index, io.NewSectionReader(f, p.GetStart(), p.GetSize())); known {
			volume.Mount = func() (fs.FS, error) {
				files, err := fat16.Read(file.New(f, true), p.GetSize(), p.GetStart(), int64(d.SectorSize))
				return fatFiles{files}, err
			}
			volumes = append(volumes, volume)
		}
	}
	return volumes, f.Close, nil
}

type fatFiles struct{ *fat16.FileSystem }

// Stat returns fs.ErrNotExist for a missing file, which go-diskfs does not.
func (f fatFiles) Stat(name string) (fs.FileInfo, error) {
	info, err := f.FileSystem.Stat(name)
	if err != nil {
		return nil, fs.ErrNotExist
	}
	return info, nil
}

func (v *view) LoadKernel(fillKernel, fillInitrd func(io.Writer) error, commandLine string) error {
	var kernel bytes.Buffer
	switch err := errors.Join(fillKernel(&kernel), fillInitrd(io.Discard)); {
	case err != nil:
		return err
	case !bytes.HasPrefix(kernel.Bytes(), []byte(Kernel)):
		return syscall.ENOEXEC
	case v.machine.Faults().KexecRefused:
		return syscall.EPERM
	}
	v.machine.log("kexec: loaded a kernel with the command line " + commandLine)
	return nil
}

// kexec starts the kernel that the agent has loaded.
func (m *Machine) kexec(ctx context.Context) {
	m.count(func(c *Counters) { c.Kexecs++ })
	if m.Faults().KexecHangs {
		m.log("kexec: the kernel hangs")
		return
	}
	m.log("kexec: starting the kernel")
	m.runOS(ctx)
}
