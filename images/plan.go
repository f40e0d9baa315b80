package images

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/configdrive"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/esp"
	"github.com/hostd-project/hostd/images/internal/pack"
	"github.com/hostd-project/hostd/images/internal/table"
)

// headSize covers the MBR, a GPT's header at either sector size, and the
// superblock of most filesystems. It is written last.
const headSize = 64 << 10

// WriteOptions say what to put on a disk. Pack and Fetch are required.
type WriteOptions struct {
	Pack Pack
	// Fetch opens a range of the packed file. When it or its stream fails, it is
	// called again for the rest, unless the error is an *api.Error that is not transient.
	Fetch func(ctx context.Context, offset, length int64) (io.ReadCloser, error)
	// Drafted is what Draft.Write left on the disk, which nothing may have changed since.
	// Those chunks are not written again, if that draft became Pack.
	Drafted Drafted
	// Mirror is a second disk, which makes a software RAID 1 with the first. Drafted then counts for nothing.
	Mirror Device

	InstanceID string
	FirstBoot  api.FirstBoot
	// Arch, as Go spells it, picks the UEFI loader. The default is amd64.
	Arch string

	// Progress counts the image's bytes, holes included. Its calls do not overlap.
	Progress func(api.Progress)
	// Warn is told what the user should know but that stops nothing.
	Warn func(message string)
}

// Loader is a UEFI boot loader in an image.
type Loader struct {
	// Path is such as \EFI\debian\shimx64.efi.
	Path  string
	Label string
	// HasDefault says that firmware can also start the disk with no boot entry.
	HasDefault bool

	// Partition counts from 1.
	Partition         int
	FirstLBA, Sectors uint64
	// PartitionGUID is in its byte order on disk. It is zero on an MBR disk.
	PartitionGUID [16]byte
	// MBRSignature is zero on a GPT disk.
	MBRSignature uint32
}

// WritePlan is an image that is known to suit a disk.
type WritePlan struct {
	device  Device
	disk    geometry
	options WriteOptions
	reader  *pack.Reader

	head []byte
	// blank is applied to the image as it streams. patches follow it, in order.
	blank   table.Patch
	patches []table.Patch

	loader   Loader
	noLoader error
}

// geometry is all that a plan needs to know of a disk.
type geometry struct{ size, sectorSize int64 }

// PlanWrite finds every reason to refuse an image for a disk. It writes nothing.
func PlanWrite(ctx context.Context, device Device, options WriteOptions) (*WritePlan, error) {
	if options.Progress == nil {
		options.Progress = func(api.Progress) {}
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	if options.Mirror != nil {
		pair, err := newMirror(device, options.Mirror)
		if err != nil {
			return nil, err
		}
		device = pair
	}
	p := &WritePlan{device: device, disk: geometry{device.Size(), int64(device.SectorSize())}, options: options}
	if options.Pack.VirtualSize > device.Size() {
		return nil, tooLarge("the image", options.Pack.VirtualSize, device.Size())
	}
	var err error
	p.reader, err = options.Pack.open(ctx, pack.Resuming(options.Fetch, func(err error) {
		options.Warn(fmt.Sprintf("the image's transfer broke off, and will resume: %v", err))
	}))
	if err != nil {
		return nil, err
	}
	image := p.reader.View(ctx)
	if p.head, err = disk.Read(image, 0, int(min(headSize, options.Pack.VirtualSize))); err == nil {
		err = p.layOut(image)
	}
	if image.Err() != nil {
		err = image.Err()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Loader returns the image's UEFI loader, or the reason that it has none.
func (p *WritePlan) Loader() (Loader, error) { return p.loader, p.noLoader }

func (p *WritePlan) layOut(image io.ReaderAt) error {
	t, err := table.Read(image)
	if errors.Is(err, table.ErrNone) {
		p.noLoader = api.Errorf(api.CodeImageInvalid, "%v", err)
		return p.withoutConfigDrive(err.Error())
	}
	if err != nil {
		return err
	}
	if sector := p.disk.sectorSize; t.SectorSize != sector {
		return api.Errorf(api.CodeImageInvalid, "the image is made for %d-byte sectors and the disk has %d-byte sectors, so it would not boot; use another image or disk", t.SectorSize, sector)
	}
	drive, err := p.configDrive(image, t)
	if err != nil {
		return err
	}
	imageSize, diskSize := p.options.Pack.VirtualSize, p.disk.size
	if needs := t.Needs(imageSize, int64(len(drive))); needs > diskSize {
		return tooLarge("the image, with its partition table and config drive,", needs, diskSize)
	}
	if drive != nil {
		span, err := t.Add(configdrive.Label(p.options.FirstBoot.ConfigDrive), int64(len(drive)), imageSize, diskSize)
		if err != nil {
			return err
		}
		p.patches = []table.Patch{{Offset: span.Offset, Data: append(drive, make([]byte, span.Length-int64(len(drive)))...)}}
	}
	p.blank, p.patches = t.OldBackup(), append(p.patches, t.Patches(diskSize)...)
	p.loader, p.noLoader = findLoader(image, t, p.options.Arch)
	return nil
}

// ConfigDrive returns a config drive as an ISO 9660 filesystem, for a backend
// that writes disks by itself. It returns nil for api.ConfigDriveNone, and a finished drive unpacked.
func ConfigDrive(instanceID string, boot api.FirstBoot) ([]byte, error) {
	return configdrive.Build(instanceID, boot, 512)
}

// configDrive returns the drive to add, or nil if there is to be none and nothing is lost by that.
func (p *WritePlan) configDrive(image io.ReaderAt, t *table.Table) ([]byte, error) {
	label := configdrive.Label(p.options.FirstBoot.ConfigDrive)
	for _, part := range t.Partitions {
		if label != "" && configdrive.Labelled(io.NewSectionReader(image, part.Offset, part.Length), label) {
			return nil, p.withoutConfigDrive(fmt.Sprintf("the image's partition %d is already labelled %s", part.Number, label))
		}
	}
	return configdrive.Build(p.options.InstanceID, p.options.FirstBoot, int(t.SectorSize))
}

func (p *WritePlan) withoutConfigDrive(why string) error {
	boot := p.options.FirstBoot
	switch {
	case len(boot.Drive) > 0:
		return api.Errorf(api.CodeImageInvalid, "the finished config drive cannot be added, as %s; leave it out, or use another image", why)
	case configdrive.DataSize(boot) > 0:
		return api.Errorf(api.CodeImageInvalid, "no config drive can be added, as %s; leave out the user data, SSH keys, network data, metadata and phone-home, or use another image", why)
	case boot.ConfigDrive != api.ConfigDriveNone:
		p.options.Warn("no config drive is added, so the host name is not set: " + why)
	}
	return nil
}

func tooLarge(what string, needs, has int64) error {
	return api.Errorf(api.CodeImageTooLarge, "%s needs %s, but the disk has %s; use a smaller image or pick a larger disk", what, sizeText(needs), sizeText(has))
}

func sizeText(n int64) string {
	if n < 1<<30 {
		return fmt.Sprintf("%.1f MiB (%d bytes)", float64(n)/(1<<20), n)
	}
	return fmt.Sprintf("%.1f GiB (%d bytes)", float64(n)/(1<<30), n)
}

func findLoader(image io.ReaderAt, t *table.Table, arch string) (Loader, error) {
	why := api.Errorf(api.CodeImageInvalid, "the image has no EFI system partition")
	for _, part := range t.Partitions {
		if !part.ESP {
			continue
		}
		found, err := esp.Find(io.NewSectionReader(image, part.Offset, part.Length), arch)
		if err != nil {
			why = api.Errorf(api.CodeImageInvalid, "the image's EFI system partition has no loader: %v", err)
			continue
		}
		return Loader{
			Path: found.Path, Label: found.Label, HasDefault: found.HasDefault,
			Partition: part.Number, FirstLBA: uint64(part.Offset / t.SectorSize), Sectors: uint64(part.Length / t.SectorSize),
			PartitionGUID: part.GUID, MBRSignature: t.MBRSignature,
		}, nil
	}
	return Loader{}, why
}
