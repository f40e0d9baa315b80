package conform

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// checkConsent refuses a plan that goes beyond what the request agreed to.
func (p *Plan) checkConsent() *api.Error {
	c := p.facts.Conform
	beyond := slices.DeleteFunc(slices.Clone(p.Loses), func(loss api.DataLoss) bool { return record.HasLoss(c.MayLose, loss) })
	switch {
	case c.Tried == nil && c.Request.Plan != "" && c.Request.Plan != p.ID:
		return api.Errorf(api.CodeConflict, "the machine or its profile has changed since the plan was shown, so nothing was changed; ask again")
	case len(p.Loses) > 0 && !c.Request.AllowDataLoss:
		return api.Errorf(api.CodeWrongState, "the plan destroys the data on %.1024s, and the request does not allow data loss", lossesText(p.Loses))
	case c.SpareVolumes && slices.ContainsFunc(p.Loses, func(loss api.DataLoss) bool { return loss.Volume != nil }):
		return api.Errorf(api.CodeWrongState, "the plan destroys the data on %.1024s, and the request deletes no volume", lossesText(p.Loses))
	case c.Checked && len(beyond) > 0:
		return api.Errorf(api.CodeConflict, "the plan has come to destroy the data on %.1024s, which was not agreed to; ask again", lossesText(beyond))
	}
	return nil
}

// refuseKept refuses a plan unless every entry of the keep list is known to be about another disk.
func refuseKept(h *record.Host, losses []api.DataLoss) *api.Error {
	for i, hints := range h.Spec.KeepDisks {
		for _, loss := range losses {
			if couldKeep(h, hints, loss) {
				return api.Errorf(api.CodeProtected, "entry %d of the keep list could mean %.512s, whose data the plan destroys; "+
					"name kept disks by serial number or WWN and inspect the host, or take the entry out", i+1, lossText(loss))
			}
		}
	}
	return nil
}

func couldKeep(h *record.Host, hints api.DiskHints, loss api.DataLoss) bool {
	wwn := identity.NormalWWN(hints.WWN)
	switch drive := loss.Drive; {
	case drive != nil && (drive.Foreign || disks.SameSerial(hints.Serial, drive.Serial)): // a kept volume can have turned foreign
		return true
	case drive != nil && !drive.Direct: // no OS sees it
		return false
	case wwn == "" && hints.Serial == "": // such hints can match any disk
		return true
	case wwn != "" && loss.Volume != nil && identity.NormalWWN(loss.Volume.WWN) != "":
		return wwn == identity.NormalWWN(loss.Volume.WWN)
	case h.Life.Seen == nil:
		return true
	}
	kept := slices.DeleteFunc(slices.Clone(h.Life.Seen.Disks), func(seen api.SeenDisk) bool {
		return (wwn != "" && wwn != identity.NormalWWN(seen.Disk.WWN)) || (hints.Serial != "" && !disks.SameSerial(hints.Serial, seen.Disk.Serial))
	})
	return len(kept) == 0 || slices.ContainsFunc(kept, func(seen api.SeenDisk) bool { return disks.CouldBe(seen.Disk, loss) })
}

// CheckDrives refuses a change of volumes whose drives are no longer the ones that were planned with. A round can be held up for a day.
func CheckDrives(change record.Change, controllers []api.Controller) error {
	var present []api.DataLoss
	for _, c := range controllers {
		present = append(present, record.Change{Controller: c.ID, Drives: c.Drives}.Losses()...)
	}
	for _, loss := range change.Losses() {
		if loss.Drive != nil && !record.HasLoss(present, loss) {
			return api.Errorf(api.CodeConflict, "%.512s has been taken out since the plan was made; ask again", lossText(loss))
		}
	}
	return nil
}
