package ironic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// logicalDisk is one volume of a target_raid_config.
type logicalDisk struct {
	Level      string            `json:"raid_level"`
	Size       json.RawMessage   `json:"size_gb"`
	Name       string            `json:"volume_name"`
	Root       bool              `json:"is_root_volume"`
	MayShare   bool              `json:"share_physical_disks"`
	DiskType   string            `json:"disk_type"`
	Interface  string            `json:"interface_type"`
	DriveCount *int              `json:"number_of_physical_disks"`
	Controller string            `json:"controller"`
	Drives     []json.RawMessage `json:"physical_disks"`
}

// raidLevels has Ironic's levels, and is empty for those that hostd does not make.
var raidLevels = map[string]api.RAIDLevel{
	"0": api.RAID0, "1": api.RAID1, "5": api.RAID5, "6": api.RAID6, "1+0": api.RAID10, "5+0": api.RAID50, "6+0": api.RAID60, "2": "", "JBOD": "",
}

// logicalDisks refuses what Ironic's schema does.
func logicalDisks(config object) ([]logicalDisk, error) {
	var parsed struct {
		Disks []logicalDisk `json:"logical_disks"`
	}
	if err := decode(encode(config), &parsed); err != nil {
		return nil, err
	}
	if len(parsed.Disks) == 0 {
		return nil, badRequest("a RAID configuration needs logical_disks, with one or more")
	}
	for i, disk := range parsed.Disks {
		problem := disk.problem()
		if disk.Root && slices.ContainsFunc(parsed.Disks[:i], func(other logicalDisk) bool { return other.Root }) {
			problem = "is a second root volume"
		}
		if problem != "" {
			return nil, badRequest("logical disk %d %s", i+1, problem)
		}
	}
	return parsed.Disks, nil
}

func (disk logicalDisk) problem() string {
	all := func(first byte) bool {
		return !slices.ContainsFunc(disk.Drives, func(drive json.RawMessage) bool { return drive[0] != first })
	}
	_, knownLevel := raidLevels[disk.Level]
	switch _, validSize := disk.sizeGiB(); {
	case !knownLevel:
		return "needs a raid_level of 0, 1, 2, 5, 6, 1+0, 5+0, 6+0 or JBOD"
	case !validSize:
		return "needs a size_gb that is a whole number or MAX"
	case !slices.Contains([]string{"", "hdd", "ssd"}, disk.DiskType):
		return "has a disk_type other than hdd and ssd"
	case !slices.Contains([]string{"", "sata", "scsi", "sas", "nvme"}, disk.Interface):
		return "has an interface_type other than sata, scsi, sas and nvme"
	case disk.DriveCount != nil && *disk.DriveCount < 1:
		return "has a number_of_physical_disks below 1"
	case disk.Drives != nil && disk.Controller == "":
		return "has physical_disks, and so needs a controller"
	case !all('"') && (!all('{') || len(disk.Drives) < 2):
		return "needs physical_disks that are all ids, or two or more sets of hints"
	}
	return ""
}

// sizeGiB is 0 for all the space, which is also what Metal3 means by 0.
func (disk logicalDisk) sizeGiB() (size int64, valid bool) {
	if string(disk.Size) == `"MAX"` {
		return 0, true
	}
	size, err := strconv.ParseInt(string(disk.Size), 10, 64)
	return size, err == nil && size >= 0
}

func (disk logicalDisk) volume() (v api.VolumeSpec, _ error) {
	v = api.VolumeSpec{Name: disk.Name, Level: raidLevels[disk.Level], Controller: disk.Controller, DriveCount: *cmp.Or(disk.DriveCount, new(0))}
	v.SizeGiB, _ = disk.sizeGiB()
	if disk.DiskType != "" {
		v.Rotational = new(disk.DiskType == "hdd")
	}
	switch {
	case disk.Controller == "software":
		return v, errSoftwareRAID
	case v.Level == "":
		return v, cannot("hostd makes no volume of the level %s; it makes 0, 1, 5, 6, 1+0, 5+0 and 6+0", disk.Level)
	case disk.Interface != "":
		return v, cannot("hostd cannot pick drives by interface_type; name them in physical_disks, or use disk_type")
	case json.Unmarshal(encode(disk.Drives), &v.Drives) != nil:
		return v, cannot("hostd takes physical_disks by the BMC's ids, and not by hints")
	}
	return v, nil
}

var errSoftwareRAID = cannot("hostd neither makes nor deletes software RAID by a step; use the machine's RAID controller, or `hostctl host provision --mirror`")

func (r *request) setTargetRAID() error {
	var target object
	err := readBody(r, maxBody, &target)
	if err == nil && len(target) > 0 { // an empty one takes the target away
		_, err = logicalDisks(target)
	}
	if err != nil {
		return err
	}
	return r.changeNode("target_raid_config", func(d *draft) error {
		d.TargetRAID = target
		return nil
	})
}

// raidConfig shows the volumes as a conform last read them. As in Ironic, it is empty until one has.
func raidConfig(c *nodeapi.Conformed) object {
	if c == nil || c.ReadAt.IsZero() {
		return nil
	}
	disks := []object{}
	for _, controller := range c.Controllers {
		for _, v := range controller.Volumes {
			level := string(v.Level)
			for ironics, ours := range raidLevels {
				if ours == v.Level && ours != "" {
					level = ironics
				}
			}
			disks = append(disks, object{
				"id": encode(v.ID), "name": encode(v.Name), "controller": encode(controller.ID), "raid_level": encode(level),
				"size_gb": encode(v.SizeBytes >> 30), "physical_disks": encode(v.Drives),
			})
		}
	}
	return object{"logical_disks": encode(disks), "last_updated": encode(moment(c.ReadAt))}
}
