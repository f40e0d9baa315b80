package table

import (
	"cmp"
	"io"
	"slices"

	"github.com/hostd-project/hostd/images/internal/disk"
)

// maxLogical is as many partitions as Linux gives a disk, and ends a chain that loops.
const maxLogical = 256

// Survey returns every range of a disk that any table on it calls a partition,
// cut to the disk's size. It checks no checksum and skips what it cannot read,
// because it is for wiping: a range too many does no harm.
func Survey(r io.ReaderAt, size int64) []Span {
	var found []Span
	// A table may have been written for the other sector size.
	for _, sector := range sectorSizes {
		found = append(found, surveyMBR(r, sector)...)
		headers := []int64{1, size/sector - 1}
		if primary, ok := readGPTHeader(r, sector, sector); ok {
			// The backup of an image that was copied to a larger disk is not at the end.
			headers = append(headers, primary.lba(gptOther))
		}
		for _, lba := range headers {
			if header, ok := readGPTHeader(r, lba*sector, sector); ok {
				found = append(found, Span{lba * sector, sector})
				found = append(found, surveyGPT(r, header, sector)...)
			}
		}
	}
	var spans []Span
	for _, span := range found {
		if span.Length = min(span.Length, size-span.Offset); span.Length > 0 {
			spans = append(spans, span)
		}
	}
	slices.SortFunc(spans, func(a, b Span) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Length, b.Length))
	})
	return slices.Compact(spans)
}

func surveyGPT(r io.ReaderAt, h gptHeader, sector int64) []Span {
	entries, err := disk.Read(r, h.lba(gptEntriesLBA)*sector, int(min(h.entryBytes(), maxEntryBytes)))
	if err != nil {
		return nil
	}
	var spans []Span
	for entry := range slices.Chunk(entries, max(h.entrySize(), 128)) {
		if len(entry) >= 128 && !disk.IsZero(entry[:16]) {
			spans = append(spans, gptSpan(entry, sector))
		}
	}
	return spans
}

func surveyMBR(r io.ReaderAt, sector int64) []Span {
	first, err := disk.Read(r, 0, 512)
	if err != nil {
		return nil
	}
	var spans []Span
	// The signature is not required: wipefs removes only that.
	for i := range 4 {
		entry := mbr(first).entry(i)
		spans = append(spans, entry.span(sector))
		if slices.Contains([]byte{0x05, 0x0f, 0x85}, entry.kind()) {
			spans = append(spans, surveyLogical(r, entry.span(sector).Offset, sector)...)
		}
	}
	return spans
}

// surveyLogical follows an extended partition's chain of boot records.
func surveyLogical(r io.ReaderAt, extended, sector int64) []Span {
	var spans []Span
	at := extended
	for range maxLogical {
		record, err := disk.Read(r, at, 512)
		if err != nil || !mbr(record).signed() {
			break
		}
		logical, next := mbr(record).entry(0).span(sector), mbr(record).entry(1).span(sector)
		spans = append(spans, Span{at, sector}, Span{at + logical.Offset, logical.Length})
		if next.Offset == 0 {
			break
		}
		at = extended + next.Offset
	}
	return spans
}
