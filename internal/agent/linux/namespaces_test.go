//go:build linux

package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/nvme"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const driveDir = pciRoot + "0000:05:00.0/nvme/nvme0"

// drive is an NVMe drive as its controller 5 shows it. The numbers are the specification's.
type drive struct {
	// attached has each namespace's controller, or zero.
	attached map[uint32]uint16
	old      bool
	// refuses is a kind of Identify that fails.
	refuses uint32
	changed func()
}

func (d *drive) send(c nvme.Command) error {
	le := binary.LittleEndian
	switch owner := d.attached[c.Namespace]; {
	case c.Opcode == 0x15 && le.Uint16(c.Data) == 1:
		d.attached[c.Namespace] = le.Uint16(c.Data[2:]) * uint16(1-c.CDW10)
		d.changed()
	case c.Opcode != 0x06 || (c.CDW10 == d.refuses && d.refuses != 0):
		return errors.New("refused")
	case c.CDW10 == 1 && !d.old:
		c.Data[78], c.Data[82], c.Data[256] = 5, 2, 8
	case c.CDW10 == 2 || c.CDW10 == 0x10:
		ids := slices.DeleteFunc(slices.Sorted(maps.Keys(d.attached)), func(id uint32) bool {
			return id <= c.Namespace || (c.CDW10 == 2 && d.attached[id] != 5)
		})
		for i, id := range ids[:min(len(ids), 1024)] {
			le.PutUint32(c.Data[4*i:], id)
		}
	case c.CDW10 == 0x11 || (c.CDW10 == 0 && owner == 5):
		c.Data[1], c.Data[130] = 2, 12 // 512 blocks of 4 KiB
	case c.CDW10 == 0x12 && owner != 0:
		c.Data[0], c.Data[2] = 1, byte(owner)
	}
	return nil
}

func (d *drive) plugInto(t *testing.T, sys tree) namespaces {
	files{"transport": "pcie\n", "state": "live\n", "subsysnqn": "nqn.a\n", "serial": "N1\n", "rescan_controller": ""}.write(t, sys, driveDir)
	files{"sys/class/nvme/nvme0": "->" + driveDir}.write(t, sys, "")
	return namespaces{sys, func(string) nvme.Queue { return d.send }}
}

func addNamespace(t *testing.T, sys tree, id int, attributes files) {
	t.Helper()
	name := fmt.Sprint("nvme0n", id)
	addDisk(t, sys, name, driveDir, attributes)
	files{"sys/block/" + name + "/nsid": fmt.Sprint(id), "dev/" + name: ""}.write(t, sys, "")
}

func TestEveryNamespaceIsADiskOrOutOfReach(t *testing.T) {
	sys := tree(t.TempDir())
	n := (&drive{attached: map[uint32]uint16{1: 5, 2: 5, 3: 0, 4: 6, 5: 5, 6: 5, 7: 5}}).plugInto(t, sys)
	addNamespace(t, sys, 1, nil)
	addNamespace(t, sys, 2, files{"size": "0\n"})
	addNamespace(t, sys, 5, files{"hidden": "1\n"})
	addNamespace(t, sys, 6, files{"ro": "1\n"})
	addNamespace(t, sys, 7, files{"queue/zoned": "host-managed\n"})
	inv := sys.inventory()
	detached := n.addTo(inv)
	var got []string
	for _, d := range inv.Disks {
		got = append(got, fmt.Sprintln(d.Name, d.BusPath, d.Serial, d.SizeBytes>>20, d.Restriction, detached[d].id))
	}
	for _, d := range inv.Ignored {
		got = append(got, fmt.Sprintln(d.Name, d.Opaque, d.Reason))
	}
	const want = `/dev/nvme0n1 pci-0000:05:00.0-nvme-1 N1 1  0
/dev/nvme0n6 pci-0000:05:00.0-nvme-6 N1 1 read-only 0
/dev/nvme0n7 pci-0000:05:00.0-nvme-7 N1 1 zoned 0
/dev/nvme0n2 pci-0000:05:00.0-nvme-2 N1 2 foreign-format 0
nvme0/namespace3 pci-0000:05:00.0-nvme-3 N1 2 detached 3
pci-0000:05:00.0-nvme-4 (serial N1) true an NVMe namespace that cannot be reached: it is attached to the drive's controllers [6], which another machine may be using
pci-0000:05:00.0-nvme-5 (serial N1) true an NVMe namespace that cannot be reached: it has no block device, and the kernel's messages may say why
`
	if got := strings.Join(got, ""); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestDriveThatKeepsQuietIsOutOfReach(t *testing.T) {
	many := map[uint32]uint16{}
	for id := range uint32(1030) {
		many[id+1] = 0
	}
	for name, c := range map[string]struct {
		drive
		disks, opaque int
	}{
		"no list of all":              {drive{refuses: 0x10}, 0, 1},
		"no list of the active":       {drive{refuses: 2}, 0, 1},
		"too old to have a list":      {drive{refuses: 2, old: true}, 0, 0},
		"no size":                     {drive{refuses: 0x11, attached: map[uint32]uint16{1: 0}}, 0, 1},
		"no word of who else uses it": {drive{refuses: 0x12, attached: map[uint32]uint16{1: 0}}, 0, 1},
		"a list of two pages":         {drive{attached: many}, 1030, 0},
	} {
		inv := &api.Inventory{}
		c.plugInto(t, tree(t.TempDir())).addTo(inv)
		if len(inv.Disks) != c.disks || len(inv.Ignored) != c.opaque || (c.opaque > 0 && !inv.Ignored[0].Opaque) {
			t.Errorf("%s: got %d disks, ignoring %+v", name, len(inv.Disks), inv.Ignored)
		}
	}
}

func TestAttachIsUndone(t *testing.T) {
	for _, kernelNotices := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			sys, d := tree(t.TempDir()), &drive{attached: map[uint32]uint16{3: 0}}
			d.changed = func() {
				if expect.NoError(t, os.RemoveAll(sys.path("sys/block"))); kernelNotices && d.attached[3] == 5 {
					addNamespace(t, sys, 3, nil)
				}
			}
			block, detach, err := d.plugInto(t, sys).attach(t.Context(), namespace{"nvme0", 3})
			if (err == nil) != kernelNotices || (block == "nvme0n3") != kernelNotices {
				t.Fatalf("got %q, %v", block, err)
			}
			if err == nil {
				expect.NoError(t, detach())
			}
			if d.attached[3] != 0 {
				t.Error("the namespace is still attached")
			}
		})
	}
}
