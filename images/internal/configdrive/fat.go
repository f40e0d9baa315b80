package configdrive

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// The geometry. The count of clusters decides a FAT's type, and FAT12 has up to
// 4,084. Two sectors hold a table for that many, and one the root folder.
const (
	fatSector      = 4096
	fatMaxClusters = 4000
	fatTableSize   = 2 * fatSector
	fatRootAt      = fatSector + 2*fatTableSize
	fatDataAt      = fatRootAt + fatSector
	fatEntrySize   = 32

	attrLabel, attrLongName, attrDirectory, attrArchive = 0x08, 0x0f, 0x10, 0x20
)

var le = binary.LittleEndian

// fat is a volume that grows as clusters are added.
type fat struct {
	image   []byte
	cluster int
}

// buildFAT returns FAT12 with 4096-byte sectors and long names, holding a few files in one folder.
func buildFAT(label string, path []string, files []file) []byte {
	size := 0
	for _, f := range files {
		size += len(f.data)
	}
	v := fat{image: make([]byte, fatDataAt, fatDataAt+size+1<<20), cluster: fatSector}
	for size/v.cluster > fatMaxClusters {
		v.cluster *= 2
	}
	v.link(0, 0xff8)
	v.link(1, 0xfff)

	label = strings.ToUpper(label)
	free, parent := fatRootAt, 0
	list := func(entries ...[]byte) { free += copy(v.image[free:], slices.Concat(entries...)) }
	list(fatEntry(label, attrLabel, 0, 0))
	for _, name := range path {
		first := v.add(make([]byte, v.cluster))
		list(namedEntry(name, attrDirectory, first, 0))
		free = fatDataAt + (first-2)*v.cluster
		list(fatEntry(".", attrDirectory, first, 0), fatEntry("..", attrDirectory, parent, 0))
		parent = first
	}
	for _, f := range files {
		list(namedEntry(f.name, attrArchive, v.add(f.data), len(f.data)))
	}
	copy(v.image[fatSector+fatTableSize:], v.image[fatSector:][:fatTableSize])

	boot := v.image
	copy(boot, "\xeb\x3c\x90MSWIN4.1")
	le.PutUint16(boot[11:], fatSector)
	boot[13], boot[14], boot[16] = byte(v.cluster/fatSector), 1, 2 // then one reserved sector and two tables
	le.PutUint16(boot[17:], fatSector/fatEntrySize)
	le.PutUint16(boot[19:], uint16(len(v.image)/fatSector))
	boot[21], boot[22], boot[24], boot[26] = 0xf8, fatTableSize/fatSector, 1, 1 // fixed media; any geometry
	copy(boot[36:], fmt.Sprintf("\x80\x00\x29hstd%-11sFAT12   ", label))
	copy(boot[510:], "\x55\xaa")
	return v.image
}

// add stores data in a chain of clusters, and returns the first.
func (v *fat) add(data []byte) int {
	if len(data) == 0 {
		return 0
	}
	next := func() int { return 2 + (len(v.image)-fatDataAt)/v.cluster }
	first := next()
	v.image = append(append(v.image, data...), make([]byte, -len(data)&(v.cluster-1))...)
	for n := first; n < next()-1; n++ {
		v.link(n, uint16(n+1))
	}
	v.link(next()-1, 0xfff)
	return first
}

// link sets a cluster's 12 bits of the table, once.
func (v *fat) link(cluster int, next uint16) {
	at := v.image[fatSector+cluster*3/2:]
	le.PutUint16(at, le.Uint16(at)|next<<(4*(cluster%2)))
}

func fatEntry(shortName string, attributes byte, cluster, size int) []byte {
	entry := make([]byte, fatEntrySize)
	copy(entry, fmt.Sprintf("%-11s", shortName))
	entry[11] = attributes
	le.PutUint16(entry[24:], 20<<9|1<<5|1) // 1 January 2000
	le.PutUint16(entry[26:], uint16(cluster))
	le.PutUint32(entry[28:], uint32(size))
	return entry
}

// namedEntry returns the entries for an ASCII name whose first six letters are its own.
func namedEntry(name string, attributes byte, cluster, size int) []byte {
	entries := fatEntry(strings.ToUpper(name[:min(len(name), 6)])+"~1", attributes, cluster, size)
	var sum byte
	for _, c := range entries[:11] {
		sum = bits.RotateLeft8(sum, -1) + c
	}
	// The long name precedes the entry, in pieces of 13 letters from the last to the first.
	for i := 0; 13*i < len(name); i++ {
		var text []byte
		for at := 13 * i; at < 13*(i+1); at++ {
			letter := uint16(0xffff)
			if at <= len(name) {
				letter = uint16((name + "\x00")[at])
			}
			text = le.AppendUint16(text, letter)
		}
		entries = slices.Concat([]byte{byte(i + 1)}, text[:10], []byte{attrLongName, 0, sum}, text[10:22], []byte{0, 0}, text[22:], entries)
	}
	entries[0] |= 0x40
	return entries
}
