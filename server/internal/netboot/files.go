package netboot

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner"
)

// BootFile returns one of a boot's files. It can be read until the ramdisk is closed.
func BootFile(files provisioner.BootFiles, name string) (io.ReadSeeker, error) {
	switch name {
	case "boot.iso":
		return files.Ramdisk.ISO(files.Config)
	case "vmlinuz":
		return files.Ramdisk.Kernel(), nil
	case "initrd.img":
		return files.Ramdisk.Initrd(), nil
	case "boot.cpio":
		archive, err := images.BootArchive(files.Config)
		return bytes.NewReader(archive), err
	}
	return nil, api.Errorf(api.CodeNotFound, "a boot has no such file")
}

// tftpFile is something to send, and what sending all of it says of a boot.
type tftpFile struct {
	io.ReadSeeker
	close func() error
	sent  func(context.Context)
}

// openForTFTP has a boot's script and files too, because Debian's signed GRUB
// lacks HTTP and may load no module. Its errors are sent to the client.
func (s *Service) openForTFTP(ctx context.Context, path string) (tftpFile, error) {
	f := tftpFile{close: func() error { return nil }, sent: func(context.Context) {}}
	parts := splitPath(path)
	machine, isScript := strings.CutPrefix("/"+strings.Join(parts, "/"), grubRoute)
	switch {
	case strings.Join(parts, "/") == grubEntryPath:
		f.ReadSeeker = strings.NewReader(grubEntry)
	case isScript:
		script, err := s.scriptFor(ctx, grub, grubFields(machine))
		if err != nil {
			return f, err
		}
		f.ReadSeeker = strings.NewReader(script)
	case len(parts) == 4 && parts[0] == "boot":
		files, err := s.boots.Files(ctx, parts[1], parts[2])
		if err != nil {
			return f, errNoFile
		}
		if f.ReadSeeker, err = BootFile(files, parts[3]); err != nil {
			_ = files.Ramdisk.Close() // it was only read
			return f, errNoFile
		}
		f.close = files.Ramdisk.Close
	default:
		loader, err := s.openLoader(path)
		if err != nil {
			return f, err
		}
		f = tftpFile{loader, loader.Close, func(ctx context.Context) { loader.plan.Reached(ctx, api.BootLoaderFetched) }}
	}
	return f, nil
}
