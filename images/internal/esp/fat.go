package esp

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/hostd-project/hostd/images/internal/disk"
)

// maxDirBytes bounds a directory at 8,192 entries, and so ends a chain of clusters that loops.
const maxDirBytes = 256 << 10

var le = binary.LittleEndian

// fat reads FAT12, FAT16 and FAT32. It touches only the sectors that it needs,
// since each may cost a request, and trusts no size that it finds.
type fat struct {
	r                           io.ReaderAt
	bits                        int64
	cluster                     int64
	table, rootDir, data, count int64
	rootCluster                 int64
	// window is the part of the table that was read last, and windowAt its offset there.
	window   []byte
	windowAt int64
}

type dirEntry struct {
	name    string
	dir     bool
	cluster int64
	size    int64
}

func openFAT(r io.ReaderAt) (*fat, error) {
	boot, err := disk.Read(r, 0, 512)
	if err != nil {
		return nil, err
	}
	either := func(short, long int) int64 {
		if n := le.Uint16(boot[short:]); n != 0 {
			return int64(n)
		}
		return int64(le.Uint32(boot[long:]))
	}
	sector := int64(le.Uint16(boot[11:]))
	if !slices.Contains([]int64{512, 1024, 2048, 4096}, sector) || boot[13] == 0 || boot[16] == 0 {
		return nil, errors.New("it is not FAT")
	}
	f := &fat{r: r, cluster: sector * int64(boot[13]), table: sector * int64(le.Uint16(boot[14:]))}
	f.rootDir = f.table + int64(boot[16])*either(22, 36)*sector
	f.data = f.rootDir + (int64(le.Uint16(boot[17:]))*32+sector-1)/sector*sector
	f.count = (either(19, 32)*sector - f.data) / f.cluster
	switch {
	case le.Uint16(boot[22:]) == 0:
		f.bits, f.rootCluster = 32, int64(le.Uint32(boot[44:]))
	case f.count < 4085:
		f.bits = 12
	default:
		f.bits = 16
	}
	return f, nil
}

// read returns up to limit bytes of a chain of clusters.
func (f *fat) read(cluster, limit int64) ([]byte, error) {
	var data []byte
	for f.holds(cluster) && int64(len(data)) < limit {
		part, err := disk.Read(f.r, f.data+(cluster-2)*f.cluster, int(min(f.cluster, limit-int64(len(data)))))
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
		if cluster, err = f.next(cluster); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (f *fat) holds(cluster int64) bool { return cluster >= 2 && cluster < f.count+2 }

// next returns the cluster that follows one in its chain.
func (f *fat) next(cluster int64) (int64, error) {
	const windowBytes = 2 << 10
	at := cluster * f.bits / 8
	if at < f.windowAt || at+4 > f.windowAt+int64(len(f.window)) {
		window, err := disk.Read(f.r, f.table+at, windowBytes)
		if err != nil {
			return 0, err
		}
		f.window, f.windowAt = window, at
	}
	return int64(le.Uint32(f.window[at-f.windowAt:])>>(cluster*f.bits%8)) & (1<<min(f.bits, 28) - 1), nil
}

func (f *fat) root() ([]dirEntry, error) {
	if f.bits == 32 {
		return f.list(f.rootCluster)
	}
	raw, err := disk.Read(f.r, f.rootDir, int(min(f.data-f.rootDir, maxDirBytes)))
	return f.parseDir(raw), err
}

func (f *fat) list(cluster int64) ([]dirEntry, error) {
	raw, err := f.read(cluster, maxDirBytes)
	return f.parseDir(raw), err
}

func (f *fat) parseDir(raw []byte) []dirEntry {
	const deleted, longName, volumeLabel, directory = 0xe5, 0x0f, 0x08, 0x10
	var entries []dirEntry
	var long []byte
	for ; len(raw) >= 32 && raw[0] != 0; raw = raw[32:] {
		attributes := raw[11]
		if raw[0] != deleted && attributes&0x3f == longName {
			// The parts of a long name come last first, and the first has this bit.
			if raw[0]&0x40 != 0 || len(long) > 512 {
				long = nil
			}
			long = slices.Concat(raw[1:11], raw[14:26], raw[28:32], long)
			continue
		}
		name, _, _ := strings.Cut(decodeUTF16(long), "\x00")
		long = nil
		if raw[0] == deleted || raw[0] == '.' || attributes&volumeLabel != 0 {
			continue
		}
		if name == "" {
			name = shortName(raw)
		}
		entry := dirEntry{name: name, dir: attributes&directory != 0, cluster: int64(le.Uint16(raw[26:])), size: int64(le.Uint32(raw[28:]))}
		if f.bits == 32 {
			entry.cluster |= int64(le.Uint16(raw[20:])) << 16
		}
		entries = append(entries, entry)
	}
	return entries
}

func shortName(entry []byte) string {
	part := func(padded []byte, lowerCaseFlag byte) string {
		text := strings.TrimRight(string(padded), " ")
		if entry[12]&lowerCaseFlag != 0 {
			return strings.ToLower(text)
		}
		return text
	}
	return strings.TrimSuffix(part(entry[:8], 0x08)+"."+part(entry[8:11], 0x10), ".")
}

func decodeUTF16(raw []byte) string {
	units := make([]uint16, len(raw)/2)
	_, _ = binary.Decode(raw, le, units) // raw is long enough
	return string(utf16.Decode(units))
}
