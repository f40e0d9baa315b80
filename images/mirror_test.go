package images

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/md"
)

func TestMirrorAsOtherToolsSeeIt(t *testing.T) {
	for _, sector := range []int{512, 4096} {
		// The second disk is larger, and is not a whole number of the superblock's 4 KiB where sectors allow that.
		image, disks := gptImage(t, sector), []string{usedDisk(t, 40*mib), fileOf(t, noise(9, 64*mib+3*sector))}
		options := writeOptions(t, image)
		options.Mirror = openDisk(t, disks[1], sector)
		deploy(t, openDisk(t, disks[0], sector), options)

		const arraySize = 39 * mib
		array := get(t, disks[0], 0, arraySize)
		if !bytes.Equal(array[mib:11*mib], get(t, image, mib, 10*mib)) {
			t.Error("the array does not hold the image, with zeros in its holes")
		}
		// Only what Linux is told to copy may differ, and that has neither the config drive nor the backup table.
		for _, span := range [][2]int{{0, 12 * mib}, {37 * mib, 38 * mib}, {arraySize - 33*512, arraySize}} {
			if !bytes.Equal(array[span[0]:span[1]], get(t, disks[1], int64(span[0]), span[1]-span[0])) {
				t.Errorf("the halves differ between %d and %d", span[0], span[1])
			}
		}
		if sector == 512 { // the tools take a file's sectors to be that
			if parts := listPartitions(t, fileOf(t, array)); len(parts) != 2 || parts[1].Name != "config-2" {
				t.Errorf("the array has the partitions %+v", parts)
			}
		}
		id := MirrorOf(options.Mirror)
		for i, disk := range disks {
			wantText(t, tool(t, "", "mdadm", "--examine", disk), "Version : 1.0", "Raid Level : raid1", "Raid Devices : 2", "Name : any:hostd",
				"Array Size : 39936 KiB", "State : active", "- correct", fmt.Sprint("Device Role : Active device ", i), "Array State : AA ")
			wantText(t, tool(t, "", "blkid", "--probe", "--output", "export", disk), "TYPE=linux_raid_member", "VERSION=1.0", "\nUUID="+id+"\n")
		}
	}
}

func TestMirrorLeavesLinuxToCopyWhatIsBeyondTheImage(t *testing.T) {
	options, disk := writeOptions(t, gptImage(t, 512)), sparseFile(t, 40*mib)
	options.Mirror = openDisk(t, sparseFile(t, 40*mib), 512)
	deploy(t, openDisk(t, disk, 512), options)
	// The field is resync_offset, in sectors, which mdadm does not print.
	if got := get(t, disk, md.Offset(40*mib)+208, 8); !bytes.Equal(got, []byte{0, 0x60, 0, 0, 0, 0, 0, 0}) {
		t.Errorf("the resync starts at sector % x, want 12 MiB", got)
	}
}

func TestMirrorIsReplacedAndWiped(t *testing.T) {
	disks := []string{sparseFile(t, 40*mib), sparseFile(t, 64*mib)}
	first, second := openDisk(t, disks[0], 512), openDisk(t, disks[1], 512)
	options := writeOptions(t, gptImage(t, 512))
	options.Mirror = second
	deploy(t, first, options)
	old := MirrorOf(first)
	deploy(t, first, options)
	if id := MirrorOf(first); id == "" || id == old || Blank(second) {
		t.Errorf("the array %q was replaced by %q", old, id)
	}

	options.Mirror = nil
	deploy(t, first, options)
	wipe(t, second, api.CleanMetadata)
	if MirrorOf(first) != "" || strings.Contains(tool(t, "", "wipefs", disks[0]), "raid") {
		t.Error("a plain write has left the superblock")
	}
	if left := tool(t, "", "wipefs", disks[1]); left != "" || !Blank(second) || bytes.Contains(contents(t, disks[1]), []byte("config-2")) {
		t.Errorf("the wipe has left the config drive, or %q", left)
	}
}

func TestMirrorRefusals(t *testing.T) {
	options := writeOptions(t, gptImage(t, 512))
	options.Mirror = openDisk(t, sparseFile(t, 40*mib), 4096)
	_, err := PlanWrite(t.Context(), openDisk(t, sparseFile(t, 40*mib), 512), options)
	wantError(t, err, api.CodeNoRootDisk, "512 and 4096")

	// That would do as a plain disk.
	options.Mirror = openDisk(t, sparseFile(t, 14*mib), 512)
	_, err = PlanWrite(t.Context(), openDisk(t, sparseFile(t, 40*mib), 512), options)
	wantError(t, err, api.CodeImageTooLarge, "has 13.0 MiB")
}

func TestHalfOfABrokenMirrorNeverBootsAsAPlainDisk(t *testing.T) {
	options, disks := writeOptions(t, gptImage(t, 512)), []string{sparseFile(t, 20*mib), sparseFile(t, 20*mib)}
	for allowed := int64(0); ; allowed++ {
		var changes atomic.Int64
		var halves []Device
		for _, disk := range disks {
			check(t, os.Truncate(disk, 0))
			check(t, os.Truncate(disk, 20*mib))
			halves = append(halves, openDisk(t, disk, 512))
		}
		options.Mirror = spyDevice{halves[1], func(int64, int64) (bool, error) {
			if changes.Add(1) > allowed {
				return false, syscall.EIO
			}
			return true, nil
		}}
		plan, err := PlanWrite(t.Context(), halves[0], options)
		check(t, err)
		if err = plan.Write(t.Context()); err == nil {
			if allowed < 5 {
				t.Fatalf("the second disk took only %d changes", allowed)
			}
			return
		}
		wantError(t, err, api.CodeDiskFailed, "input/output error")
		for i, half := range halves {
			if Bootloader(half, "amd64") != "" && (MirrorOf(halves[0]) == "" || MirrorOf(halves[1]) == "") {
				t.Fatalf("after %d changes disk %d boots, and is not in an array", allowed, i)
			}
		}
	}
}
