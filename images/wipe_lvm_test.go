//go:build e2e

package images

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
)

func TestBlockDeviceWipeReachesIntoLogicalVolumes(t *testing.T) {
	const start, size = 100 * mib, 3 * gib
	path := partitioned(t, 4*gib, "label: gpt\nstart=100M,size=3G\n")
	t.Setenv("LVM_SYSTEM_DIR", t.TempDir())
	func() {
		loop := strings.TrimSpace(tool(t, "", "losetup", "--find", "--show", "--offset", fmt.Sprint(start), "--sizelimit", fmt.Sprint(size), path))
		defer tool(t, "", "losetup", "--detach", loop)
		lvm := func(verb string, args ...string) {
			tool(t, "", "lvm", append([]string{verb, "--devices", loop, "--driverloaded", "n", "--nolocking", "--autobackup", "n"}, args...)...)
		}
		lvm("vgcreate", "hostdtest", loop)
		lvm("lvcreate", "-an", "-Zn", "-L", "200M", "-n", "osd", "hostdtest")
		lvm("lvcreate", "-an", "-Zn", "-L", "100M", "-n", "home", "hostdtest")
		lvm("lvextend", "-L", "2G", "hostdtest/osd")
	}()
	// The OSD has the first 200 MiB, and goes on after home.
	const osd, home, labelCopy = start + mib, start + 201*mib, start + 101*mib + gib
	fs := sparseFile(t, 100*mib)
	tool(t, "", "mke2fs", "-q", "-t", "ext4", fs)
	copyInto(t, path, home, fs)
	for _, at := range []int64{osd, labelCopy} {
		put(t, path, at, []byte("bluestore block device\n"))
	}
	found := func() string {
		return strings.Join([]string{typeAt(t, path, start, size), typeAt(t, path, osd, 200*mib), typeAt(t, path, home, 100*mib)}, " ")
	}
	if got := found(); got != "LVM2_member ceph_bluestore ext4" {
		t.Fatalf("before the wipe blkid finds %q", got)
	}
	wipe(t, openDisk(t, path, 512), api.CleanMetadata)
	if got := strings.TrimSpace(found()); got != "" || !disk.IsZero(get(t, path, labelCopy, 4096)) {
		t.Errorf("blkid finds %q, or the label's copy survived", got)
	}
}
