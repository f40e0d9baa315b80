package configdrive

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// The filesystem is built in memory, so that user data is never staged in a file.

const block = 2048

// The layout, in blocks. The files follow the directories.
const (
	firstDescriptor = 16 + iota
	terminator
	littlePathTable
	bigPathTable
	firstDirectory
)

const (
	modeDirectory = 0o040555
	modeFile      = 0o100444
)

type file struct {
	name string
	data []byte
}

// buildISO returns ISO 9660 with Rock Ridge names, holding a few files, given
// in order of name, in one directory.
func buildISO(label string, path []string, files []file) []byte {
	iso := make([]byte, (firstDirectory+len(path)+1)*block)
	var listing []byte
	for _, f := range files {
		name := strings.ToUpper(f.name)
		if !strings.Contains(name, ".") {
			name += "."
		}
		listing = append(listing, record(name+";1", len(iso)/block, len(f.data), modeFile, attributes(modeFile, 1), longName(f.name))...)
		iso = append(iso, f.data...)
		iso = append(iso, make([]byte, -len(iso)&(block-1))...)
	}

	var little, big []byte
	for depth := range len(path) + 1 {
		self := firstDirectory + depth
		name, own := "\x00", attributes(modeDirectory, 2)
		if depth == 0 {
			own = slices.Concat(field("SP", []byte{0xbe, 0xef, 0}), own, field("ER", []byte{10, 0, 0, 1}, []byte("RRIP_1991A")))
		} else {
			name = strings.ToUpper(path[depth-1])
		}
		children := listing
		if depth < len(path) {
			children = record(strings.ToUpper(path[depth]), self+1, block, modeDirectory, attributes(modeDirectory, 2), longName(path[depth]))
		}
		copy(iso[self*block:], slices.Concat(
			record("\x00", self, block, modeDirectory, own),
			record("\x01", max(self-1, firstDirectory), block, modeDirectory, attributes(modeDirectory, 2)),
			children))
		little = appendPath(little, binary.LittleEndian, name, self, max(depth, 1))
		big = appendPath(big, binary.BigEndian, name, self, max(depth, 1))
	}
	copy(iso[littlePathTable*block:], little)
	copy(iso[bigPathTable*block:], big)

	primary := iso[firstDescriptor*block:]
	copy(primary, "\x01CD001\x01\x00"+fmt.Sprintf("%-32s%-32s", "LINUX", label))
	copy(primary[80:], both32(len(iso)/block))
	copy(primary[120:], slices.Concat(both16(1), both16(1), both16(block), both32(len(little))))
	binary.LittleEndian.PutUint32(primary[140:], littlePathTable)
	binary.BigEndian.PutUint32(primary[148:], bigPathTable)
	copy(primary[156:], record("\x00", firstDirectory, block, modeDirectory))
	// Blank names, four unset dates and the structure's version.
	copy(primary[190:], strings.Repeat(" ", 623)+strings.Repeat("0000000000000000\x00", 4)+"\x01")
	copy(iso[terminator*block:], "\xffCD001\x01")
	return iso
}

// record returns a directory record, dated 1 January 2000.
func record(name string, lba, size, mode int, rockRidge ...[]byte) []byte {
	var flags byte
	if mode == modeDirectory {
		flags = 2
	}
	r := even(slices.Concat([]byte{0, 0}, both32(lba), both32(size), []byte{100, 1, 1, 0, 0, 0, 0, flags, 0, 0},
		both16(1), []byte{byte(len(name))}, []byte(name)))
	r = even(append(r, slices.Concat(rockRidge...)...))
	r[0] = byte(len(r))
	return r
}

func appendPath(table []byte, order binary.AppendByteOrder, name string, lba, parent int) []byte {
	table = order.AppendUint32(append(table, byte(len(name)), 0), uint32(lba))
	return even(append(order.AppendUint16(table, uint16(parent)), name...))
}

// field returns a System Use entry, which is what Rock Ridge is made of.
func field(signature string, parts ...[]byte) []byte {
	data := slices.Concat(parts...)
	return slices.Concat([]byte(signature), []byte{byte(4 + len(data)), 1}, data)
}

func attributes(mode, links int) []byte {
	return field("PX", both32(mode), both32(links), both32(0), both32(0))
}

func longName(name string) []byte { return field("NM", []byte{0}, []byte(name)) }

func even(data []byte) []byte { return append(data, make([]byte, len(data)%2)...) }

func both16(n int) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, uint16(n)), uint16(n))
}

func both32(n int) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}
