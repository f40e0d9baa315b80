package grub

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/google/uuid"
)

// Filesystem is a kind of filesystem, as Linux names it.
type Filesystem string

// The filesystems that a kernel can be found on. Ext4 stands for ext2 and ext3 too.
const (
	Ext4  Filesystem = "ext4"
	XFS   Filesystem = "xfs"
	Btrfs Filesystem = "btrfs"
	FAT   Filesystem = "vfat"
)

// Volume is a partition with a filesystem.
type Volume struct {
	// Partition counts from 1.
	Partition   int
	Filesystem  Filesystem
	UUID, Label string
	// Mount is called whenever a file is wanted, so a volume that GRUB would not read is never mounted.
	Mount func() (fs.FS, error)
}

// Probe reads a partition's superblock into all of a Volume but Mount, and reports whether it knows the filesystem.
func Probe(number int, partition io.ReaderAt) (Volume, bool) {
	const ext, btrfs = 1 << 10, 64 << 10
	head := make([]byte, btrfs+1<<10)
	_, _ = partition.ReadAt(head, 0) // what cannot be read stays zero, and matches nothing
	has := func(offset int, magic string) bool { return bytes.HasPrefix(head[offset:], []byte(magic)) }
	volume := func(kind Filesystem, id string, label []byte) (Volume, bool) {
		name, _, _ := strings.Cut(string(label), "\x00")
		return Volume{Partition: number, Filesystem: kind, UUID: id, Label: strings.TrimRight(name, " ")}, true
	}
	id := func(offset int) string { return uuid.UUID(head[offset:]).String() }
	fat := func(offset int) (Volume, bool) {
		serial := binary.LittleEndian.Uint32(head[offset:])
		return volume(FAT, fmt.Sprintf("%04x-%04x", serial>>16, serial&0xffff), head[offset+4:][:11])
	}
	switch {
	case has(0, "XFSB"):
		return volume(XFS, id(32), head[108:][:12])
	case has(82, "FAT32"):
		return fat(67)
	case has(54, "FAT1"):
		return fat(39)
	case has(ext+56, "\x53\xef"):
		return volume(Ext4, id(ext+104), head[ext+120:][:16])
	case has(btrfs+64, "_BHRfS_M"):
		return volume(Btrfs, id(btrfs+32), head[btrfs+299:][:256])
	}
	return Volume{}, false
}

// File is a file or a folder on a volume.
type File struct {
	volume *Volume
	// path is as fs.ValidPath wants it, and so cannot lead out of the volume.
	path string
}

func (f File) String() string { return fmt.Sprintf("/%s on partition %d", f.path, f.volume.Partition) }

func (f File) stat() (fs.FileInfo, error) {
	files, err := f.volume.Mount()
	if err != nil {
		return nil, err
	}
	return fs.Stat(files, f.path)
}

// Open fails for anything but a regular file of up to limit bytes. It returns the size too.
func (f File) Open(limit int64) (fs.File, int64, error) {
	info, err := f.stat()
	switch {
	case err != nil:
		return nil, 0, fmt.Errorf("%s: %w", f, err)
	case !info.Mode().IsRegular(): // opening a pipe would never return
		return nil, 0, fmt.Errorf("%s is not a regular file", f)
	case info.Size() < 0 || info.Size() > limit:
		return nil, 0, fmt.Errorf("%s has %d bytes, and the limit is %d", f, info.Size(), limit)
	}
	files, err := f.volume.Mount()
	if err != nil {
		return nil, 0, err
	}
	file, err := files.Open(f.path)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", f, err)
	}
	return file, info.Size(), nil
}

// CopyTo copies what Open opens, and returns its size.
func (f File) CopyTo(w io.Writer, limit int64) (int64, error) {
	file, size, err := f.Open(limit)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := io.CopyN(w, file, size); err != nil {
		return 0, fmt.Errorf("%s: %w", f, err)
	}
	return size, nil
}

// glob returns what matches a pattern in the folder.
func (f File) glob(pattern string) ([]File, error) {
	// fs.Glob would take these as part of the pattern, and with links in a loop their matches have no end.
	if strings.ContainsAny(f.path, `*?[\`) {
		return nil, fmt.Errorf("the folder %s has a wildcard in its name", f)
	}
	files, err := f.volume.Mount()
	if err == nil {
		files, err = fs.Sub(files, f.path)
	}
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(files, pattern)
	found := make([]File, len(names))
	for i, name := range names {
		found[i] = f.join(name)
	}
	return found, err
}
