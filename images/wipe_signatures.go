package images

import (
	"cmp"
	"io"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/configdrive"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/esp"
	"github.com/hostd-project/hostd/images/internal/table"
	"github.com/hostd-project/hostd/images/internal/volume"
)

// edgeSize is how much is wiped at each end of a volume. That covers LVM, md,
// ZFS and bcache, and LUKS2's second header, which is up to 4 MiB in.
const edgeSize = 8 << 20

// superblockCopies are the places far into a volume from which it can be revived.
var superblockCopies = []int64{
	64 << 20, 256 << 30, // btrfs
	1 << 30, 10 << 30, 100 << 30, 1000 << 30, // Ceph BlueStore
}

const superblockSize = 4096

// signaturePasses returns what a metadata wipe zeroes. What is inside a volume
// goes before the volume's own headers, so a wipe that is cut short can find the rest.
func signaturePasses(device Device) (passes [][]table.Span) {
	size := device.Size()
	for depth, level := range volume.Find(device, size) {
		var spans []table.Span
		for _, v := range level {
			for _, span := range signatureSpans(v) {
				if depth > 0 { // the disk's ends are left for the last pass
					from := max(span.Offset, edgeSize)
					span = table.Span{Offset: from, Length: min(span.End(), size-edgeSize) - from}
				}
				if span.Length > 0 {
					spans = append(spans, span)
				}
			}
		}
		passes = slices.Insert(passes, 0, mergeSpans(spans))
	}
	return slices.DeleteFunc(passes, func(pass []table.Span) bool { return len(pass) == 0 })
}

// metadataSpans returns the last pass, which has the disk's own tables, and all the others.
func metadataSpans(device Device) (ends, inner []table.Span) {
	passes := signaturePasses(device)
	if len(passes) == 0 {
		return nil, nil
	}
	return passes[len(passes)-1], slices.Concat(passes[:len(passes)-1]...)
}

func signatureSpans(v volume.Volume) []table.Span {
	n := min(v.Length, edgeSize)
	spans := []table.Span{{Offset: v.Offset, Length: n}, {Offset: v.End() - n, Length: n}}
	for _, at := range superblockCopies {
		if at -= v.Skipped; at >= 0 && at <= v.Length-superblockSize {
			spans = append(spans, table.Span{Offset: v.Offset + at, Length: superblockSize})
		}
	}
	return spans
}

func mergeSpans(spans []table.Span) []table.Span {
	slices.SortFunc(spans, func(a, b table.Span) int { return cmp.Compare(a.Offset, b.Offset) })
	var merged []table.Span
	for _, span := range spans {
		if n := len(merged) - 1; n >= 0 && span.Offset <= merged[n].End() {
			merged[n].Length = max(merged[n].Length, span.End()-merged[n].Offset)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// ClusterFilesystem names the GPFS, GFS2, OCFS2 or VMFS that a disk holds, or returns "".
func ClusterFilesystem(device Device) string { return volume.ClusterFilesystem(device, device.Size()) }

// FirmwareRAID names the kind of array, Intel VROC (IMSM) or DDF, that a disk is a member of, or returns "".
func FirmwareRAID(device Device) string { return volume.FirmwareRAID(device, device.Size()) }

// RivalConfigDrive returns the label of a config drive on a disk, which cloud-init could
// read in place of one of the given form on another disk. It returns "" if there is none.
func RivalConfigDrive(device Device, form api.ConfigDrive) string {
	places := []table.Span{{Length: device.Size()}}
	// Linux makes no partitions of a table that has lost this mark.
	if mark, err := disk.Read(device, 510, 2); err == nil && string(mark) == "\x55\xaa" {
		places = append(places, table.Survey(device, device.Size())...)
	}
	// cloud-init looks for these in turn, and stops at the first that it finds.
	forms := []api.ConfigDrive{api.ConfigDriveNoCloud, api.ConfigDriveOpenStack}
	for _, rival := range forms[:slices.Index(forms, cmp.Or(form, api.ConfigDriveOpenStack))+1] {
		for _, place := range places {
			if label := configdrive.Label(rival); configdrive.Labelled(io.NewSectionReader(device, place.Offset, place.Length), label) {
				return label
			}
		}
	}
	return ""
}

// Bootloader describes what firmware could start from a disk, or returns "". arch is as Go spells it.
func Bootloader(device Device, arch string) string {
	for _, part := range table.Survey(device, device.Size()) {
		if loader, err := esp.Find(io.NewSectionReader(device, part.Offset, part.Length), arch); err == nil {
			return "the UEFI loader " + loader.Path
		}
	}
	const codeSize = 440
	if first, err := disk.Read(device, 0, 512); err == nil && string(first[510:]) == "\x55\xaa" && !disk.IsZero(first[:codeSize]) {
		return "BIOS boot code"
	}
	return ""
}
