//go:build linux

package linux

import (
	"strings"
	"testing"
)

func TestMultipathVolumeOfAnArrayIsLeftAlone(t *testing.T) {
	sys := tree(t.TempDir())
	volume := files{"device/wwid": "naa.6000\n", "device/serial": "S\n", "device/inquiry": "\x00\x00\x05\x32\x45\x10"}
	addDisk(t, sys, "sda", pciRoot+"0000:01:00.0/host0/port-0:0/end_device-0:0/0:0:0:1", volume)
	addDisk(t, sys, "sdb", pciRoot+"0000:01:00.0/host0/port-0:1/end_device-0:1/0:0:1:1", volume)
	if disks, ignored := sys.disks(); len(disks) != 0 || len(ignored) != 2 || !strings.Contains(ignored[1].Reason, "multipath") {
		t.Errorf("got %+v, ignoring %+v", disks, ignored)
	}
}
