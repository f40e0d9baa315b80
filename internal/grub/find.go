package grub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Kernel is what GRUB would start.
type Kernel struct {
	Image File
	// Initrds are in the order in which they are joined.
	Initrds     []File
	CommandLine string
}

// Loader is the program that UEFI firmware starts. The zero value stands for a legacy BIOS with GRUB in the MBR.
type Loader struct {
	Partition int
	// Path is such as \EFI\debian\shimx64.efi.
	Path string
}

// Find returns the default kernel of the disk with these volumes. arch is as Go spells it.
func Find(volumes []Volume, loader Loader, arch string) (Kernel, error) {
	return find(volumes, loader, arch, true)
}

// FindFirstTry is Find, but for an image that first tries its kernel without an initrd it returns that try.
func FindFirstTry(volumes []Volume, loader Loader, arch string) (Kernel, error) {
	return find(volumes, loader, arch, false)
}

func find(volumes []Volume, loader Loader, arch string, wantInitrd bool) (Kernel, error) {
	config, err := firstConfig(volumes, loader)
	if err != nil {
		return Kernel{}, err
	}
	s := newShell(volumes, config, loader, arch)
	s.wantInitrd = wantInitrd
	err = s.runConfig(config)
	switch {
	case errors.Is(err, errBoot):
		return s.kernel, nil
	case err == nil:
		return Kernel{}, fmt.Errorf("%s starts no kernel", config)
	}
	return Kernel{}, err
}

// firstConfig is the file that GRUB reads first. Its place is compiled into GRUB, so this goes by where distributions put it.
func firstConfig(volumes []Volume, loader Loader) (File, error) {
	var roots []File
	for i := range volumes {
		roots = append(roots, File{&volumes[i], "."})
	}
	if loader != (Loader{}) {
		esp, err := partition(volumes, loader.Partition)
		if err != nil {
			return File{}, err
		}
		root := File{esp, "."}
		folder := root.join(path.Dir(strings.ReplaceAll(loader.Path, `\`, "/")))
		if config, err := only([]File{folder}, "grub.cfg"); !errors.Is(err, errNoConfig) {
			return config, err
		}
		if grubs, err := folder.glob("[gG][rR][uU][bB]*"); len(grubs) == 0 {
			return File{}, cmp.Or(err, fmt.Errorf("the image's loader %s has no GRUB beside it", loader.Path))
		}
		if config, err := only([]File{root}, "EFI/*/grub.cfg"); !errors.Is(err, errNoConfig) {
			return config, err
		}
	}
	return only(roots, "boot/grub/grub.cfg", "boot/grub2/grub.cfg", "grub/grub.cfg", "grub2/grub.cfg")
}

var errNoConfig = errors.New("the image has no grub.cfg")

// only returns the one file in the folders that matches a pattern.
func only(folders []File, patterns ...string) (File, error) {
	var found []File
	for _, folder := range folders {
		for _, pattern := range patterns {
			files, err := folder.glob(pattern)
			if err != nil {
				return File{}, err
			}
			found = append(found, files...)
		}
	}
	switch found = slices.CompactFunc(found, inSameFolder); len(found) {
	case 0:
		return File{}, errNoConfig
	case 1:
		return found[0], nil
	}
	return File{}, fmt.Errorf("GRUB could read either %s or %s", found[0], found[1])
}

// inSameFolder sees through links, such as the one from boot to the top that some boot partitions have.
// A volume that is not mounted by Linux gives each folder one value of Sys.
func inSameFolder(a, b File) bool {
	x, errA := a.join("..").stat()
	y, errB := b.join("..").stat()
	return errA == nil && errB == nil && (os.SameFile(x, y) || (x.Sys() != nil && x.Sys() == y.Sys()))
}

func partition(volumes []Volume, number int) (*Volume, error) {
	for i := range volumes {
		if volumes[i].Partition == number {
			return &volumes[i], nil
		}
	}
	return nil, fmt.Errorf("the disk has no partition %d with ext4, XFS, Btrfs or FAT", number)
}

// join stays on the volume however many times name says "..".
func (f File) join(name string) File {
	return File{f.volume, cmp.Or(path.Join("/", f.path, name)[1:], ".")}
}

// exists returns nil and no error for a file that is not there.
func (f File) exists() (fs.FileInfo, error) {
	info, err := f.stat()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return info, err
}
