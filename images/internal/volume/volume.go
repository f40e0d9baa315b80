package volume

import (
	"encoding/binary"
	"io"

	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/table"
)

const (
	// maxDepth reaches LVM on bcache on md in a partition.
	maxDepth = 4
	// maxNested bounds the work that a crafted disk can cause.
	maxNested = 1024
)

var le = binary.LittleEndian

// Volume is a range of a disk that can hold a filesystem, or a piece of one.
type Volume struct {
	table.Span
	// Skipped is how much of the filesystem lies elsewhere, before this piece.
	Skipped int64
}

// Find returns the volumes by depth: the disk itself, what it contains, and so on.
func Find(r io.ReaderAt, size int64) [][]Volume {
	whole := Volume{Span: table.Span{Length: size}}
	levels, seen, nested := [][]Volume{{whole}}, map[Volume]bool{whole: true}, 0
	for depth := range maxDepth {
		var next []Volume
		for _, outer := range levels[depth] {
			for _, v := range inside(io.NewSectionReader(r, outer.Offset, outer.Length)) {
				if v.Offset < 0 || v.Offset >= outer.Length || v.Length <= 0 {
					continue
				}
				v.Offset, v.Length = outer.Offset+v.Offset, min(v.Length, outer.Length-v.Offset)
				if !seen[v] && nested < maxNested {
					seen[v], next, nested = true, append(next, v), nested+min(depth, 1)
				}
			}
		}
		levels = append(levels, next)
	}
	return levels
}

func inside(r *io.SectionReader) []Volume {
	_, members := firmwareRAID(r)
	found := append(append(members, lvmSegments(r)...), mdData(r), bcacheData(r))
	for _, partition := range table.Survey(r, r.Size()) {
		found = append(found, Volume{Span: partition})
	}
	return found
}

// read returns zeros for what cannot be read, which no signature matches.
func read(r io.ReaderAt, offset int64, length int) []byte {
	data, err := disk.Read(r, offset, length)
	if err != nil {
		return make([]byte, length)
	}
	return data
}

func has(r io.ReaderAt, offset int64, magic string) bool {
	return string(read(r, offset, len(magic))) == magic
}

func number(field []byte) int64 { return int64(le.Uint64(field)) } //nolint:gosec // Find drops what is out of range

// mdData returns the data of an md member of version 1.1 or 1.2. That of the
// other versions starts where the member does.
func mdData(r io.ReaderAt) Volume {
	for _, at := range []int64{0, 4096} {
		if super := read(r, at, 144); le.Uint32(super) == 0xa92b4efc {
			return Volume{Span: table.Span{Offset: number(super[128:]) * 512, Length: number(super[136:]) * 512}}
		}
	}
	return Volume{}
}

func bcacheData(r *io.SectionReader) Volume {
	const magic, hasDataOffset = "\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81", 4
	super := read(r, 4096, 192)
	if string(super[24:40]) != magic {
		return Volume{}
	}
	sectors := int64(16)
	if number(super[16:]) >= hasDataOffset {
		sectors = number(super[184:])
	}
	return Volume{Span: table.Span{Offset: sectors * 512, Length: r.Size()}}
}
