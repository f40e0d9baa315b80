package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/grub"
)

// The limits on what is loaded. Each is held in memory twice for a moment.
const (
	maxKernelBytes = 256 << 20
	maxInitrdBytes = 512 << 20
)

// ErrStartOS means that the daemon wants the kernel that has been loaded to be started.
var ErrStartOS = errors.New("the daemon has said to start the OS")

// KexecMachine is a Machine that can load another kernel. The caller of Run starts that.
type KexecMachine interface {
	// CheckKexec says why the machine cannot do it.
	CheckKexec() error
	// Volumes returns the filesystems on a disk that has just been written. unmount undoes every mount of them.
	Volumes(disk api.Disk) (volumes []grub.Volume, unmount func() error, err error)
	// LoadKernel has two functions fill the kernel and the initrd, and loads those. The initrd can stay empty.
	LoadKernel(kernel, initrd func(io.Writer) error, commandLine string) error
}

// writtenOS is what a write has left on a disk.
type writtenOS struct {
	disk api.Disk
	arch string
	// loader is what the firmware will start, unless noLoader says why that is not known.
	loader   grub.Loader
	noLoader error
}

// findLoader notes how the firmware would start the image on a device.
func (w *writtenOS) findLoader(mode api.BootMode, device io.ReaderAt, uefi func() (BootEntry, error)) {
	if mode == api.BootUEFI {
		entry, err := uefi()
		w.loader, w.noLoader = grub.Loader{Partition: entry.Partition, Path: entry.Path}, err
		return
	}
	mbr := make([]byte, 440)
	if _, w.noLoader = device.ReadAt(mbr, 0); w.noLoader == nil && !bytes.Contains(mbr, []byte("GRUB")) {
		w.noLoader = errors.New("the image's MBR does not hold GRUB")
	}
}

// checkKexec is JobKexec. It finds what reasons to refuse it can without mounting anything.
func (a *agent) checkKexec() error {
	switch {
	case a.kexec == nil:
		return api.Errorf(api.CodeUnsupported, "the machine cannot kexec")
	case a.written == nil:
		return api.Errorf(api.CodeUnsupported, "this boot of the agent did not write the OS")
	case a.written.noLoader != nil:
		return a.written.noLoader
	}
	return a.kexec.CheckKexec()
}

// handOver runs once the boot is over, and so when its token is of no use to whatever a
// hostile filesystem might make of this machine. It returns ErrStartOS if the daemon says so.
func (a *agent) handOver(ctx context.Context, ticket api.Secret) error {
	var loaded agentapi.Loaded
	if kernel, err := a.loadKernel(); err != nil {
		loaded.Failure = cleanLine(err.Error())
		a.log.printf("cannot kexec: %v", err)
	} else {
		loaded.Kernel = cleanLine(kernel.String())
		a.log.printf("loaded %s", kernel)
	}
	a.client.boot.Token = ticket
	// There is no deadline, as for a poll. The daemon may have stored a yes, and then nothing else would start the OS.
	for range backoff.Tries(ctx, minPause, maxPause) {
		_, err := a.client.post(ctx, request{path: agentapi.PathKexec, want: http.StatusNoContent, idle: idleTimeout}, loaded)
		switch {
		case err == nil:
			a.log.printf("starting the OS by kexec")
			return ErrStartOS
		case errors.Is(err, ErrBootOver):
			return err
		}
	}
	return context.Cause(ctx)
}

func (a *agent) loadKernel() (_ grub.File, err error) {
	volumes, unmount, err := a.kexec.Volumes(a.written.disk)
	if err != nil {
		return grub.File{}, fmt.Errorf("reading the partitions of %s: %w", a.written.disk.Name, err)
	}
	defer func() { err = errors.Join(err, unmount()) }()
	kernel, err := grub.Find(volumes, a.written.loader, a.written.arch)
	if err != nil {
		return grub.File{}, fmt.Errorf("no kernel was found: %w", err)
	}
	if err := a.kexec.LoadKernel(joining(maxKernelBytes, kernel.Image), joining(maxInitrdBytes, kernel.Initrds...), kernel.CommandLine); err != nil {
		return grub.File{}, fmt.Errorf("the kernel %s cannot be loaded: %w", kernel.Image, err)
	}
	return kernel.Image, nil
}

// joining returns a function that writes files one after another. Each starts at a multiple of 4 bytes, as Linux wants of initrds.
func joining(limit int64, files ...grub.File) func(io.Writer) error {
	return func(w io.Writer) error {
		var size int64
		for _, file := range files {
			padding, err := w.Write(make([]byte, -size&3))
			if err != nil {
				return err
			}
			n, err := file.CopyTo(w, limit-size)
			if size += int64(padding) + n; err != nil {
				return err
			}
		}
		return nil
	}
}
