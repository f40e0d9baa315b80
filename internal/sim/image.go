package sim

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/partition/gpt"
	"github.com/u-root/u-root/pkg/cpio"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/atomicfile"
	"github.com/hostd-project/hostd/internal/sim/light"
)

// The layout of the sample image: 1 MiB for the GPT, the EFI system partition,
// the data partition, and 1 MiB for the backup GPT.
const (
	mib        = 1 << 20
	sectorSize = 512
	espBytes   = 5 * mib

	// SampleDataOffset is where the seeded data starts.
	SampleDataOffset = mib + espBytes
	// MinSampleBytes is the size of the smallest sample image.
	MinSampleBytes = SampleDataOffset + 2*mib
	// MaxSampleBytes is the size of the largest.
	MaxSampleBytes = 64 << 30
)

// SampleImage writes a raw GPT disk image of size bytes. Partition 1 is an EFI
// system partition with a placeholder \EFI\BOOT\BOOTX64.EFI, and a grub.cfg with a
// kernel that a light machine can kexec, and run on a mirror. Partition 2 holds seeded random data.
func SampleImage(path string, size int64) error { return sampleImage(path, size, "data") }

// BrokenImage writes a sample image whose OS never comes up on a light machine.
func BrokenImage(path string, size int64) error {
	return sampleImage(path, size, light.BrokenPartition)
}

func sampleImage(path string, size int64, dataName string) error {
	if size < MinSampleBytes || size > MaxSampleBytes || size%mib != 0 {
		return api.Errorf(api.CodeInvalid, "a sample image has from %d MiB to %d GiB, in whole MiB", MinSampleBytes/mib, MaxSampleBytes>>30)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return api.Errorf(api.CodeInvalid, "%s is not a regular file", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := atomicfile.Fill(path, func(f *os.File) error { return errors.Join(writeSample(f, size, dataName), f.Chmod(0o644)) }); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func writeSample(f *os.File, size int64, dataName string) error {
	if err := f.Truncate(size); err != nil {
		return err
	}
	dataBytes := size - SampleDataOffset - mib
	partition := func(index int, kind gpt.Type, name string, offset, length int64) *gpt.Partition {
		return &gpt.Partition{
			Index: index, Type: kind, Name: name, GUID: fmt.Sprintf("686F7374-7369-4D00-8000-%012d", index),
			Start: uint64(offset / sectorSize), End: uint64((offset+length)/sectorSize - 1), Size: uint64(length),
		}
	}
	table := &gpt.Table{
		LogicalSectorSize: sectorSize, PhysicalSectorSize: sectorSize, ProtectiveMBR: true, GUID: "686F7374-7369-4D00-8000-000000000000",
		Partitions: []*gpt.Partition{
			partition(1, gpt.EFISystemPartition, "esp", mib, espBytes),
			partition(2, gpt.LinuxFilesystem, dataName, SampleDataOffset, dataBytes),
		},
	}
	if err := table.Write(f, size); err != nil {
		return err
	}
	if err := writeESP(f); err != nil {
		return err
	}
	_, err := io.CopyN(io.NewOffsetWriter(f, SampleDataOffset), rand.NewChaCha8([32]byte{}), dataBytes)
	return err
}

func writeESP(f *os.File) error {
	esp, err := fat16.Create(file.New(f, false), espBytes, mib, sectorSize, "ESP", true)
	if err != nil {
		return err
	}
	if err := esp.Mkdir("/EFI/BOOT"); err != nil {
		return err
	}
	initrd, err := sampleInitrd()
	if err != nil {
		return err
	}
	for _, content := range [][2]string{
		{"/EFI/BOOT/BOOTX64.EFI", "A placeholder from hostsim. Real machines cannot boot it.\n"},
		{"/EFI/BOOT/grub.cfg", "menuentry Sample {\n\tlinux /vmlinuz root=PARTLABEL=data\n\tinitrd /initrd.img\n}\n"},
		{"/vmlinuz", light.Kernel},
		{"/initrd.img", initrd},
	} {
		out, err := esp.OpenFile(content[0], os.O_CREATE|os.O_RDWR)
		if err != nil {
			return err
		}
		_, err = io.WriteString(out, content[1])
		if err := errors.Join(err, out.Close()); err != nil {
			return err
		}
	}
	return nil
}

// sampleInitrd has placeholders for the files with which Debian assembles a mirror.
func sampleInitrd() (string, error) {
	var archive strings.Builder
	w := cpio.Newc.Writer(&archive)
	for _, name := range []string{"sbin/mdadm", "lib/modules/raid1.ko", "lib/udev/rules.d/64-md-raid-assembly.rules", "scripts/local-block/mdadm"} {
		if err := w.WriteRecord(cpio.StaticFile(name, "A placeholder from hostsim.\n", 0o644)); err != nil {
			return "", err
		}
	}
	err := cpio.WriteTrailer(w)
	return archive.String(), err
}
