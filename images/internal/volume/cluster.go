package volume

import (
	"io"
	"strings"
)

// gpfsPartition is the GPT type 37AFFC90-EF7D-4E96-91C3-2D7AE055B174, as it lies on disk.
const gpfsPartition = "\x90\xfc\xaf\x37\x7d\xef\x96\x4e\x91\xc3\x2d\x7a\xe0\x55\xb1\x74"

// ClusterFilesystem names a filesystem on the disk that several machines can mount at once, or returns "".
func ClusterFilesystem(r io.ReaderAt, size int64) string {
	for _, sector := range []int64{512, 4096} {
		if has(r, sector, "EFI PART") && strings.Contains(string(read(r, 2*sector, 128*128)), gpfsPartition) {
			return "GPFS"
		}
	}
	for _, level := range Find(r, size) {
		for _, v := range level {
			if name := clusterSignature(io.NewSectionReader(r, v.Offset, v.Length)); name != "" {
				return name
			}
		}
	}
	return ""
}

func clusterSignature(r io.ReaderAt) string {
	switch {
	case has(r, 64<<10, "\x01\x16\x19\x70\x00\x00\x00\x01"):
		return "GFS2"
	case has(r, 1<<20, "\x0d\xd0\x01\xc0"), has(r, 2<<20, "\x5e\xf1\xab\x2f"):
		return "VMFS"
	case strings.Contains(string(read(r, 0, 8192)), "NSD descriptor for "):
		return "GPFS"
	}
	for block := int64(512); block <= 4096; block *= 2 {
		if has(r, 2*block, "OCFSV2") {
			return "OCFS2"
		}
	}
	return ""
}
