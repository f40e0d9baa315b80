package bootiso

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// The geometry of the EFI system partition. A cluster is one sector.
const (
	fatSector      = 512
	fatRootEntries = 512
	fatEntry       = 32
	// The count of clusters decides the FAT's type, so keep clear of FAT12's 4,084.
	fatMinClusters = 4200
	// El Torito counts the image's sectors in 16 bits.
	fatMaxSectors = 0xffff

	attrDirectory = 0x10
	attrArchive   = 0x20
)

var le = binary.LittleEndian

// ESP returns a FAT16 image that holds the files in \EFI\BOOT. Their names
// must fit 8.3.
func ESP(files []File) ([]byte, error) {
	if len(files) > fatSector/fatEntry-2 {
		return nil, fmt.Errorf("%d files do not fit the EFI boot folder", len(files))
	}
	clusters := 2 // the two folders
	for _, f := range files {
		clusters += blocks(len(f.Data), fatSector)
	}
	clusters = max(clusters, fatMinClusters)
	tableSectors := blocks((clusters+2)*2, fatSector)
	rootAt := (1 + 2*tableSectors) * fatSector
	dataAt := rootAt + fatRootEntries*fatEntry
	sectors := dataAt/fatSector + clusters
	if sectors > fatMaxSectors {
		return nil, fmt.Errorf("the boot loaders need %d bytes, but an El Torito image holds under 32 MiB", sectors*fatSector)
	}

	image := make([]byte, sectors*fatSector)
	writeBootSector(image, sectors, tableSectors)
	table := image[fatSector:][:tableSectors*fatSector]
	le.PutUint32(table, 0xfffffff8)
	next := 2
	// allocate chains enough clusters for size bytes, and returns the first and their bytes.
	allocate := func(size int) (int, []byte) {
		if size == 0 {
			return 0, nil
		}
		first := next
		for range blocks(size, fatSector) {
			le.PutUint16(table[2*next:], uint16(next+1))
			next++
		}
		le.PutUint16(table[2*(next-1):], 0xffff)
		return first, image[dataAt+(first-2)*fatSector:][:size]
	}

	parent, free := 0, image[rootAt:]
	for _, name := range []string{"EFI", "BOOT"} {
		cluster, dir := allocate(fatSector)
		putEntry(free, name, "", attrDirectory, cluster, 0)
		putEntry(dir, ".", "", attrDirectory, cluster, 0)
		putEntry(dir[fatEntry:], "..", "", attrDirectory, parent, 0)
		parent, free = cluster, dir[2*fatEntry:]
	}
	for i, f := range files {
		base, ext, _ := strings.Cut(strings.ToUpper(f.Path), ".")
		if base == "" || len(base) > 8 || len(ext) > 3 {
			return nil, fmt.Errorf("%q is not an 8.3 name", f.Path)
		}
		cluster, data := allocate(len(f.Data))
		copy(data, f.Data)
		putEntry(free[i*fatEntry:], base, ext, attrArchive, cluster, len(f.Data))
	}
	copy(image[fatSector+len(table):], table)
	return image, nil
}

func writeBootSector(b []byte, sectors, tableSectors int) {
	copy(b, "\xeb\x3c\x90MSWIN4.1")
	le.PutUint16(b[11:], fatSector)
	b[13] = 1               // sectors in a cluster
	le.PutUint16(b[14:], 1) // reserved sectors
	b[16] = 2               // copies of the table
	le.PutUint16(b[17:], fatRootEntries)
	le.PutUint16(b[19:], uint16(sectors))
	b[21] = 0xf8 // fixed media
	le.PutUint16(b[22:], uint16(tableSectors))
	le.PutUint16(b[24:], 32) // sectors in a track
	le.PutUint16(b[26:], 2)  // heads
	b[36] = 0x80             // drive number
	b[38] = 0x29             // a serial number, label and type follow
	copy(b[39:], "hstdNO NAME    FAT16   ")
	copy(b[510:], "\x55\xaa")
}

func putEntry(b []byte, base, ext string, attributes byte, cluster, size int) {
	copy(b, fmt.Sprintf("%-8s%-3s", base, ext))
	b[11] = attributes
	le.PutUint16(b[24:], 1<<5|1) // 1980-01-01
	le.PutUint16(b[26:], uint16(cluster))
	le.PutUint32(b[28:], uint32(size))
}

func blocks(size, block int) int { return (size + block - 1) / block }
