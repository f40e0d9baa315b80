package conform

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// visible lists what an OS sees of the controllers: their volumes and their direct drives.
func visible(controllers []api.Controller) (all []api.DataLoss) {
	for _, c := range controllers {
		for _, v := range c.Volumes {
			all = append(all, api.DataLoss{Controller: c.ID, Volume: &v})
		}
		for _, d := range c.Drives {
			if d.Direct {
				all = append(all, api.DataLoss{Controller: c.ID, Drive: &d})
			}
		}
	}
	return all
}

// drivesOf lists the drives of a volume, or the drive itself. It is empty if the BMC does not name them all.
func drivesOf(storage api.DataLoss, controllers []api.Controller) (drives []api.DataLoss) {
	if storage.Volume == nil {
		return []api.DataLoss{storage}
	}
	for _, c := range controllers {
		for _, d := range c.Drives {
			if c.ID == storage.Controller && slices.Contains(storage.Volume.Drives, d.ID) {
				drives = append(drives, api.DataLoss{Controller: c.ID, Drive: &d})
			}
		}
	}
	if len(drives) < len(storage.Volume.Drives) {
		return nil
	}
	return drives
}

// wipedDrives lists the drives that show nothing but wiped disks. Where more volumes than disks
// could be the same, as when only their size tells them apart, none of them counts.
func wipedDrives(wiped []api.Disk, controllers []api.Controller) []api.DataLoss {
	var clean, doubtful []api.DataLoss
	all := visible(controllers)
	for _, storage := range all {
		matches := slices.DeleteFunc(slices.Clone(wiped), func(disk api.Disk) bool { return !disks.CouldBe(disk, storage) })
		rivals := slices.DeleteFunc(slices.Clone(all), func(other api.DataLoss) bool {
			return !slices.ContainsFunc(matches, func(disk api.Disk) bool { return disks.CouldBe(disk, other) })
		})
		if len(matches) > 0 && len(rivals) <= len(matches) {
			clean = append(clean, drivesOf(storage, controllers)...)
		} else {
			doubtful = append(doubtful, drivesOf(storage, controllers)...)
		}
	}
	return slices.DeleteFunc(clean, func(drive api.DataLoss) bool { return record.HasLoss(doubtful, drive) })
}

func madeOf(storage api.DataLoss, wiped []api.DataLoss, controllers []api.Controller) bool {
	drives := drivesOf(storage, controllers)
	return len(drives) > 0 && !slices.ContainsFunc(drives, func(drive api.DataLoss) bool { return !record.HasLoss(wiped, drive) })
}

// followWiped brings what is known of the wiped storage up to a reading. No volume is changed before the first that has the controllers.
func followWiped(w *record.Wiped, controllers []api.Controller) *record.Wiped {
	if w = record.Edit(w); controllers == nil {
		return w
	}
	if !w.Mapped {
		w.Drives, w.Mapped = wipedDrives(w.Disks, controllers), true
	}
	w.Shown = slices.DeleteFunc(visible(controllers), func(storage api.DataLoss) bool { return !madeOf(storage, w.Drives, controllers) })
	return w
}

// refuseUnwiped refuses to destroy what no wipe is known to have reached.
func refuseUnwiped(w *record.Wiped, losses []api.DataLoss, controllers []api.Controller) *api.Error {
	for _, loss := range losses {
		if !madeOf(loss, w.Drives, controllers) {
			return api.Errorf(api.CodeUnknownDisk, "the profile's volumes need %.512s, which no wipe is known to have reached; "+
				"if its data can go, run `hostctl host conform NAME` and then `hostctl host clean NAME`", lossText(loss))
		}
	}
	return nil
}

// refuseStrangers refuses a wipe unless each disk was wiped before the conform, or is made of drives that were.
func refuseStrangers(w *record.Wiped, seen []api.Disk) *api.Error {
	old, shown := slices.Clone(w.Disks), slices.Clone(w.Shown)
	accountFor := func(disk api.Disk) bool {
		i := slices.IndexFunc(shown, func(storage api.DataLoss) bool { return disks.CouldBe(disk, storage) })
		if i >= 0 {
			shown = slices.Delete(shown, i, i+1)
		}
		return i >= 0
	}
	var added []api.Disk
	for _, disk := range seen { // the old ones go first, so that a volume which has stayed accounts for no new disk
		if i := identity.IndexOfDisk(disk, old); i >= 0 {
			old = slices.Delete(old, i, i+1)
			accountFor(disk)
		} else {
			added = append(added, disk)
		}
	}
	for _, disk := range added {
		if !accountFor(disk) {
			return api.Errorf(api.CodeUnknownDisk, "%.128s (serial %.128q) is neither a wiped disk nor a new volume, so nothing was wiped; "+
				"if its data can go, run `hostctl host clean NAME`", disk.Name, disk.Serial)
		}
	}
	if len(seen) == 0 {
		return api.Errorf(api.CodeUnknownDisk, "the agent has seen no disk since the volumes were changed, so nothing was wiped")
	}
	return nil
}
