package volume

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/hostd-project/hostd/images/internal/table"
)

// Firmware RAID keeps an anchor near the end of each member, which leads to the
// volumes. The layouts are those that mdadm reads, in units of the disk's sectors.

const (
	imsmMagic                = "Intel Raid ISM Cfg Sig. "
	ddfMagic, ddfVolumeMagic = 0xde11de11, 0xeeeeeeee
	// maxRAIDMetadata is well above the 229 KiB that mdadm gives DDF's volumes, and what IMSM takes.
	maxRAIDMetadata = 2 << 20
)

// FirmwareRAID names the kind of array that a disk is a member of, or returns "".
func FirmwareRAID(r io.ReaderAt, size int64) string {
	name, _ := firmwareRAID(io.NewSectionReader(r, 0, size))
	return name
}

// firmwareRAID also returns the member's part of each volume, and the metadata that lies far from the anchor.
func firmwareRAID(r *io.SectionReader) (name string, found []Volume) {
	for _, sector := range []int64{512, 4096} {
		if at := r.Size() - 2*sector; has(r, at, imsmMagic) {
			name, found = "Intel VROC (IMSM)", append(found, imsmVolumes(r, at, sector)...)
		}
		// Some controllers put the anchor 256 sectors early, or swap its bytes.
		for _, back := range []int64{1, 257} {
			anchor := read(r, r.Size()-back*sector, 512)
			for _, order := range []binary.ByteOrder{binary.BigEndian, le} {
				if order.Uint32(anchor) == ddfMagic {
					name, found = "DDF", append(found, ddfVolumes(r, anchor, order, sector)...)
				}
			}
		}
	}
	return name, found
}

func imsmVolumes(r io.ReaderAt, at, sector int64) (found []Volume) {
	const disksAt, diskSize, mapAt, mapSize = 216, 48, 112, 48
	block := read(r, at, int(sector))
	// What does not fit in the anchor lies just before it.
	rest := max(min(int64(le.Uint32(block[36:])), maxRAIDMetadata)-1, 0) / sector * sector
	block = append(block, read(r, at-rest, int(rest))...)
	next := disksAt + diskSize*int(block[56])
	for range block[57] {
		if next+mapAt > len(block) {
			break
		}
		maps := 1 + min(block[next+88], 1) // a volume that is being migrated has two
		for next += mapAt; maps > 0 && next+mapSize <= len(block); maps-- {
			m := block[next:]
			bytes := func(low, high int) int64 {
				return (int64(le.Uint32(m[low:])) | int64(le.Uint32(m[high:]))<<32) * sector
			}
			found = append(found, Volume{Span: table.Span{Offset: bytes(0, 20), Length: bytes(4, 24)}})
			next += mapSize + 4*int(m[16])
		}
	}
	return found
}

// ddfVolumes takes the places that a volume has on its other members too: a range too many does no harm.
func ddfVolumes(r io.ReaderAt, anchor []byte, order binary.ByteOrder, sector int64) (found []Volume) {
	wide := func(field []byte) int64 { return int64(order.Uint64(field)) * sector } //nolint:gosec // Find drops what is out of range
	narrow := func(field []byte) int64 { return int64(order.Uint32(field)) * sector }
	recordSize, slots := int(order.Uint16(anchor[134:]))*int(sector), int(order.Uint16(anchor[136:]))
	// There are two copies, each a header with its sections after it.
	for _, header := range []int64{wide(anchor[96:]), wide(anchor[104:])} {
		if order.Uint32(read(r, header, 4)) != ddfMagic {
			continue
		}
		recordsAt, recordsSize := narrow(anchor[216:]), narrow(anchor[220:])
		found = append(found, Volume{Span: table.Span{Offset: header, Length: sector + recordsAt + recordsSize}})
		for record := range slices.Chunk(read(r, header+recordsAt, int(min(recordsSize, maxRAIDMetadata))), max(recordSize, 512)) {
			if len(record) < 512+12*slots || order.Uint32(record) != ddfVolumeMagic {
				continue
			}
			for member := range min(int(order.Uint16(record[64:])), slots, maxNested-len(found)) {
				found = append(found, Volume{Span: table.Span{Offset: wide(record[512+4*slots+8*member:]), Length: wide(record[72:])}})
			}
		}
	}
	return found
}
