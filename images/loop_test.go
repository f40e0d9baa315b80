//go:build e2e

package images

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
)

func TestBlockDevice(t *testing.T) {
	for _, sector := range []int{512, 4096} {
		t.Run(fmt.Sprint(sector), func(t *testing.T) {
			backing := usedDisk(t, 64*mib)
			loop := strings.TrimSpace(tool(t, "", "losetup", "--find", "--show", "--sector-size", fmt.Sprint(sector), backing))
			t.Cleanup(func() { tool(t, "", "losetup", "--detach", loop) })
			device := openDisk(t, loop, 0)
			if device.Size() != 64*mib || device.SectorSize() != sector {
				t.Fatalf("%d bytes in sectors of %d", device.Size(), device.SectorSize())
			}
			_, err := OpenDevice(loop, 0)
			wantError(t, err, api.CodeDiskFailed, "busy")

			check(t, device.Zero(20*mib+3, 10000))
			check(t, device.Sync())
			if got := get(t, backing, 20*mib+2, 10002); got[0] == 0 || got[10001] == 0 || !disk.IsZero(got[1:10001]) {
				t.Error("an unaligned range was not zeroed exactly")
			}

			image := gptImage(t, sector)
			options := writeOptions(t, image)
			options.FirstBoot.UserData = noise(6, 5000)
			deploy(t, device, options)
			volume, _ := lastPartition(t, loop, sector)
			if driveFiles(t, volume, sector, "config-2")["openstack/latest/user_data"] != string(options.FirstBoot.UserData) {
				t.Error("the user data changed")
			}
			wantText(t, tool(t, "", "blkid", "-p", "-O", fmt.Sprint(62*mib), loop), map[int]string{512: "iso9660", 4096: "vfat"}[sector])
			if got := strings.Fields(tool(t, "", "wipefs", "-i", "-O", "TYPE", loop)); strings.Join(got, " ") != "gpt gpt PMBR" {
				t.Errorf("wipefs finds %v", got)
			}
			if !bytes.Equal(get(t, backing, mib, 10*mib), get(t, image, mib, 10*mib)) {
				t.Error("the disk differs from the image")
			}
			wantText(t, tool(t, "", "sgdisk", "-v", loop), "No problems found")

			wipe(t, device, api.CleanMetadata)
			if out := tool(t, "", "wipefs", loop); out != "" {
				t.Errorf("wipefs finds:\n%s", out)
			}
			wipe(t, device, api.CleanFull)
			if !disk.IsZero(contents(t, backing)) {
				t.Error("data survived")
			}
		})
	}
}

// A loop device answers a command to zero a range by marking it as unwritten, as some drives do.
func TestBlockDeviceIsSentEveryByteOfAnOverwrite(t *testing.T) {
	backing := usedDisk(t, 32*mib)
	loop := strings.TrimSpace(tool(t, "", "losetup", "--find", "--show", backing))
	t.Cleanup(func() { tool(t, "", "losetup", "--detach", loop) })
	wipe(t, openDisk(t, loop, 0), api.CleanFull)
	file, err := os.Open(backing)
	check(t, err)
	defer file.Close()
	// Pages in the cache would count as data.
	check(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
	if hole, err := file.Seek(0, unix.SEEK_HOLE); err != nil || hole != 32*mib {
		t.Errorf("the disk is unmapped from offset %d: %v", hole, err)
	}
}
