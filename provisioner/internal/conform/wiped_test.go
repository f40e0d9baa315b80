package conform

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func controllerWith(volumes ...api.Volume) []api.Controller {
	return []api.Controller{{ID: "raid", Volumes: volumes, Drives: []api.Drive{
		{ID: "a", Serial: "serial-a"}, {ID: "b", Serial: "serial-b"}, {ID: "unused", Serial: "serial-c"}, {ID: "direct", Serial: "serial-d", Direct: true},
	}}}
}

func volumeOn(wwn string, drives ...string) api.Volume {
	return api.Volume{ID: wwn, WWN: wwn, Drives: drives, SizeBytes: 1 << 40}
}

var (
	oldDisk    = api.Disk{Name: "/dev/sda", WWN: "600508b1001c0001", SizeBytes: 1 << 40}
	newDisk    = api.Disk{Name: "/dev/sdb", WWN: "600508b1001c0002", SizeBytes: 1 << 40}
	directDisk = api.Disk{Name: "/dev/sdc", Serial: "serial-d", SizeBytes: 1 << 30}
	fittedDisk = api.Disk{Name: "/dev/sdd", Serial: "stranger", WWN: "600508b1001c0003", SizeBytes: 1 << 40}
)

func TestPoolDestroysOnlyWhatAWipeReached(t *testing.T) {
	mirror := controllerWith(volumeOn(oldDisk.WWN, "a", "b"))
	for name, c := range map[string]struct {
		wiped   []api.Disk
		machine []api.Controller
		drive   int
		allowed bool
	}{
		"a member of a wiped volume":      {[]api.Disk{oldDisk}, mirror, 0, true},
		"a wiped direct drive":            {[]api.Disk{oldDisk, directDisk}, mirror, 3, true},
		"a direct drive fitted since":     {[]api.Disk{oldDisk}, mirror, 3, false},
		"a drive that no OS sees":         {[]api.Disk{oldDisk, directDisk}, mirror, 2, false},
		"a member of a volume made since": {[]api.Disk{newDisk}, mirror, 0, false},
		"a drive with a second volume":    {[]api.Disk{oldDisk}, controllerWith(volumeOn(oldDisk.WWN, "a"), volumeOn(newDisk.WWN, "a")), 0, false},
		"one of two that look alike":      {[]api.Disk{oldDisk}, controllerWith(volumeOn("", "a"), volumeOn("", "b")), 0, false},
		"a backend's wipe":                {nil, mirror, 0, false},
	} {
		w := followWiped(&record.Wiped{Disks: c.wiped}, c.machine)
		if err := refuseUnwiped(w, []api.DataLoss{{Controller: "raid", Drive: &c.machine[0].Drives[c.drive]}}, c.machine); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestPoolWipesOnlyOldDisksAndItsOwnVolumes(t *testing.T) {
	before := followWiped(&record.Wiped{Disks: []api.Disk{oldDisk, directDisk}}, controllerWith(volumeOn(oldDisk.WWN, "a", "b")))
	for name, c := range map[string]struct {
		volume  api.Volume
		seen    []api.Disk
		allowed bool
	}{
		"a new volume":                      {volumeOn(newDisk.WWN, "a", "b"), []api.Disk{newDisk, directDisk}, true},
		"one with no WWN":                   {volumeOn("", "a", "b"), []api.Disk{newDisk, directDisk}, true},
		"a fitted disk":                     {volumeOn(newDisk.WWN, "a", "b"), []api.Disk{newDisk, fittedDisk}, false},
		"one of the new volume's size":      {volumeOn("", "a", "b"), []api.Disk{fittedDisk, newDisk}, false},
		"one of the size of a volume kept":  {volumeOn("", "a", "b"), []api.Disk{fittedDisk, oldDisk}, false},
		"a volume with a never wiped drive": {volumeOn(newDisk.WWN, "a", "unused"), []api.Disk{newDisk}, false},
		"no disk, which would be no limit":  {volumeOn(newDisk.WWN, "a", "b"), nil, false},
	} {
		if err := refuseStrangers(followWiped(before, controllerWith(c.volume)), c.seen); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
