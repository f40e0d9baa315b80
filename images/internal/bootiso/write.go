// Package bootiso writes a small ISO 9660 image that UEFI firmware boots, and
// finds files in it again. The same files always give the same bytes, which
// go-diskfs does not promise.
package bootiso

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

const (
	sectorSize = 2048

	primarySector    = 16
	bootRecordSector = 17
	terminatorSector = 18
	catalogSector    = 19
	pathTableSector  = 20 // little-endian, and then big-endian
	firstDirSector   = 22

	// Some drives read ahead, and fail when that passes the end of the disc.
	tailSectors = 32

	elTorito    = "\x00CD001\x01EL TORITO SPECIFICATION"
	platformEFI = 0xef
)

// File is a file to put in an image.
type File struct {
	// Path is relative, with slashes.
	Path string
	Data []byte
}

type node struct {
	name     string
	parent   *node
	children []*node
	isDir    bool
	sector   int
	size     int
}

// Write writes an image of the files. The one at espPath is the EFI system
// partition that firmware boots.
func Write(w io.Writer, label string, files []File, espPath string) error {
	root := &node{isDir: true, size: sectorSize}
	root.parent = root
	nodes := make([]*node, len(files))
	for i, f := range files {
		nodes[i] = root.add(f.Path, len(f.Data))
	}
	dirs := root.directories()
	next := firstDirSector
	for _, d := range dirs {
		d.sector = next
		next++
	}
	if next*sectorSize > HeadSize {
		return fmt.Errorf("%d folders are too many for a boot image", len(dirs))
	}
	head := make([]byte, next*sectorSize)
	sector := func(n int) []byte { return head[n*sectorSize:][:sectorSize] }
	for _, n := range nodes {
		n.sector = next
		next += blocks(n.size, sectorSize)
	}
	esp := slices.IndexFunc(files, func(f File) bool { return f.Path == espPath })
	if esp < 0 {
		return fmt.Errorf("the boot image %s is not among the files", espPath)
	}

	table := pathTable(dirs, binary.LittleEndian)
	copy(sector(pathTableSector), table)
	copy(sector(pathTableSector+1), pathTable(dirs, binary.BigEndian))
	writePrimary(sector(primarySector), label, root, next+tailSectors, len(table))
	copy(sector(bootRecordSector), elTorito)
	le.PutUint32(sector(bootRecordSector)[71:], catalogSector)
	copy(sector(terminatorSector), "\xffCD001\x01")
	writeCatalog(sector(catalogSector), nodes[esp])
	for _, d := range dirs {
		listing := d.listing()
		if len(listing) > sectorSize {
			return fmt.Errorf("the folder %q has too many files for a boot image", d.name)
		}
		copy(sector(d.sector), listing)
	}

	parts := [][]byte{head}
	for _, f := range files {
		parts = append(parts, f.Data, make([]byte, -len(f.Data)&(sectorSize-1)))
	}
	for _, part := range append(parts, make([]byte, tailSectors*sectorSize)) {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// add makes a file below n, and the folders on the way to it.
func (n *node) add(name string, size int) *node {
	first, rest, isDir := strings.Cut(name, "/")
	i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == first })
	if i < 0 {
		i = len(n.children)
		n.children = append(n.children, &node{name: first, parent: n, isDir: isDir, size: sectorSize})
	}
	child := n.children[i]
	if isDir {
		return child.add(rest, size)
	}
	child.size = size
	return child
}

// directories sorts the tree, and returns its folders in the path table's order.
func (n *node) directories() []*node {
	dirs := []*node{n}
	for i := 0; i < len(dirs); i++ {
		slices.SortFunc(dirs[i].children, func(a, b *node) int { return strings.Compare(a.id(), b.id()) })
		for _, c := range dirs[i].children {
			if c.isDir {
				dirs = append(dirs, c)
			}
		}
	}
	return dirs
}

func (n *node) id() string { return identifier(n.name, n.isDir) }

// identifier spells a name in ISO 9660's alphabet. Rock Ridge has the real one.
func identifier(name string, isDir bool) string {
	name = strings.ToUpper(name)
	switch {
	case name == "":
		return "\x00"
	case isDir:
		return strings.ReplaceAll(name, ".", "_")
	case path.Ext(name) == "":
		return name + ".;1"
	default:
		return name + ";1"
	}
}

func (n *node) listing() []byte {
	self := n.posix()
	if n.parent == n {
		// These two announce Rock Ridge.
		self = slices.Concat(systemUse("SP", []byte{0xbe, 0xef, 0}), self, systemUse("ER", []byte("\x0a\x00\x00\x01RRIP_1991A")))
	}
	out := append(n.record("\x00", self), n.parent.record("\x01", n.parent.posix())...)
	for _, c := range n.children {
		out = append(out, c.record(c.id(), append(c.posix(), systemUse("NM", []byte("\x00"+c.name))...))...)
	}
	return out
}

func (n *node) posix() []byte {
	mode, links := 0o100444, 1
	if n.isDir {
		mode, links = 0o040555, 2
	}
	return systemUse("PX", slices.Concat(both32(mode), both32(links), both32(0), both32(0)))
}

func systemUse(tag string, data []byte) []byte {
	return append([]byte{tag[0], tag[1], byte(4 + len(data)), 1}, data...)
}

func (n *node) record(id string, extra []byte) []byte {
	r := make([]byte, 33)
	copy(r[2:], both32(n.sector))
	copy(r[10:], both32(n.size))
	copy(r[18:], []byte{80, 1, 1}) // 1980-01-01
	if n.isDir {
		r[25] = 2
	}
	copy(r[28:], both16(1)) // volume number
	r[32] = byte(len(id))
	r = even(append(even(append(r, id...)), extra...))
	r[0] = byte(len(r))
	return r
}

func pathTable(dirs []*node, order binary.AppendByteOrder) []byte {
	var t []byte
	for _, d := range dirs {
		t = append(t, byte(len(d.id())), 0)
		t = order.AppendUint32(t, uint32(d.sector))
		t = order.AppendUint16(t, uint16(slices.Index(dirs, d.parent)+1))
		t = even(append(t, d.id()...))
	}
	return t
}

func writePrimary(b []byte, label string, root *node, sectors, tableSize int) {
	copy(b, "\x01CD001\x01")
	copy(b[8:], fmt.Sprintf("%32s%-32.32s", "", label))
	copy(b[80:], both32(sectors))
	copy(b[120:], slices.Concat(both16(1), both16(1), both16(sectorSize), both32(tableSize)))
	le.PutUint32(b[140:], pathTableSector)
	binary.BigEndian.PutUint32(b[148:], pathTableSector+1)
	copy(b[156:], root.record("\x00", nil))
	copy(b[190:], bytes.Repeat([]byte(" "), 813-190))
	const made, never = "1980010100000000\x00", "0000000000000000\x00"
	copy(b[813:], made+made+never+never)
	b[881] = 1 // version of the file structure
}

func writeCatalog(b []byte, esp *node) {
	b[0], b[1] = 1, platformEFI
	copy(b[30:], "\x55\xaa")
	var sum uint16
	for i := 0; i < 32; i += 2 {
		sum += le.Uint16(b[i:])
	}
	le.PutUint16(b[28:], -sum)
	b[32] = 0x88 // bootable, with no emulation
	le.PutUint16(b[38:], uint16(blocks(esp.size, fatSector)))
	le.PutUint32(b[40:], uint32(esp.sector))
}

func both16(v uint16) []byte { return binary.BigEndian.AppendUint16(le.AppendUint16(nil, v), v) }

func both32(v int) []byte {
	return binary.BigEndian.AppendUint32(le.AppendUint32(nil, uint32(v)), uint32(v))
}

func even(b []byte) []byte { return append(b, make([]byte, len(b)%2)...) }
