package volume

import (
	"io"
	"regexp"
	"strconv"

	"github.com/hostd-project/hostd/images/internal/table"
)

const maxLVMText = 4 << 20

var (
	extentSizePattern = regexp.MustCompile(`extent_size = (\d+)`)
	segmentPattern    = regexp.MustCompile(`start_extent = (\d+)\s+extent_count = (\d+)[^{}]*?stripes = \[([^\]]*)\]`)
	stripePattern     = regexp.MustCompile(`", (\d+)`)
)

// lvmSegments returns the segments that a physical volume's metadata names, in
// any generation, and so also those of logical volumes that have been removed.
// Those on the group's other disks are among them: a range too many does no harm.
func lvmSegments(r io.ReaderAt) (found []Volume) {
	firstExtent, text := lvmMetadata(r)
	size := extentSizePattern.FindSubmatch(text)
	if size == nil {
		return nil
	}
	extent, seen := decimal(size[1])*512, map[Volume]bool{}
	for _, segment := range segmentPattern.FindAllSubmatch(text, -1) {
		stripes := stripePattern.FindAllSubmatch(segment[3], -1)
		for _, stripe := range stripes {
			v := Volume{Skipped: decimal(segment[1]) * extent, Span: table.Span{
				Offset: firstExtent + decimal(stripe[1])*extent,
				Length: decimal(segment[2]) / int64(len(stripes)) * extent,
			}}
			if !seen[v] && len(found) < maxNested {
				seen[v], found = true, append(found, v)
			}
		}
	}
	return found
}

func lvmMetadata(r io.ReaderAt) (firstExtent int64, text []byte) {
	for sector := range int64(4) {
		label := read(r, sector*512, 512)
		if string(label[:8]) != "LABELONE" {
			continue
		}
		// After the id and the size come the one data area, an empty entry, and the first metadata area.
		areas := read(r, sector*512+int64(le.Uint32(label[20:]))+40, 48)
		return number(areas), read(r, number(areas[32:]), int(min(max(number(areas[40:]), 0), maxLVMText)))
	}
	return 0, nil
}

func decimal(digits []byte) int64 {
	n, _ := strconv.ParseInt(string(digits), 10, 32) // too large a number gives the largest
	return n
}
