package disks

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Look brings a host's extents up to date with the controllers that its BMC shows. Nil means that they were not read.
// An extent that is gone is kept for as long as it holds data.
func Look(h *record.Host, controllers []api.Controller) {
	if controllers == nil || h.Link.Capabilities.Deploy { // a backend does not say what it has wiped
		return
	}
	var fresh api.DiskState
	if ownWork := h.Life.InRounds() && h.Life.Task.Touched; !ownWork {
		fresh = h.Exposed()
	}
	shown := extentsOf(controllers, fresh)
	var gone []record.Extent
	for _, old := range h.Extents {
		if i := slices.IndexFunc(shown, func(e record.Extent) bool { return sameExtent(e, old) }); i >= 0 {
			shown[i].Taken = max(shown[i].Taken, old.Taken)
			if shown[i].State = old.State; !old.Shown {
				shown[i].State = record.Worse(old.State, fresh)
			}
			continue
		}
		if old.State == "" {
			continue
		}
		// The extent now answers for the data, so a wipe need not find the disk that it was part of.
		// Only a WWN shows that a volume which has left this drive is still the same on others.
		isPart := func(e record.Extent) bool {
			return e.Volume != nil && e.Volume.WWN != "" && sameDisk(diskOf(e), diskOf(old))
		}
		isLost := func(loss api.DataLoss) bool { return sameDisk(loss, diskOf(old)) }
		if old.Shown && !slices.ContainsFunc(shown, isPart) && !slices.ContainsFunc(h.Destroyed, isLost) && len(h.Destroyed) < record.MaxSummaryItems {
			h.Destroyed = append(slices.Clip(h.Destroyed), diskOf(old))
		}
		if old.Shown = false; len(gone) >= record.MaxSummaryItems { // beyond the limit, the whole drive counts as written
			old.Volume, old.Taken, old.State = nil, 0, api.DisksDirty
		}
		if !slices.Contains(gone, old) {
			gone = append(gone, old)
		}
	}
	h.Extents = slices.Concat(gone, shown)
	h.NoRAID = len(controllers) == 0 && len(h.Extents) == 0
}

func extentsOf(controllers []api.Controller, state api.DiskState) (extents []record.Extent) {
	for _, c := range controllers {
		for _, d := range c.Drives {
			e := record.Extent{Controller: c.ID, Drive: api.Drive{ID: d.ID, Serial: d.Serial, SizeBytes: d.SizeBytes}, Shown: true, State: state}
			if d.Direct {
				extents = append(extents, e)
			}
			volumes := volumesOn(c, d)
			for _, v := range volumes {
				e.Taken += drift.BytesPerDrive(v)
			}
			for _, v := range volumes {
				v.Drives, v.Health = nil, ""
				e.Volume = &v
				extents = append(extents, e)
			}
		}
	}
	return extents
}

func volumesOn(c api.Controller, d api.Drive) []api.Volume {
	return slices.DeleteFunc(slices.Clone(c.Volumes), func(v api.Volume) bool { return !slices.Contains(v.Drives, d.ID) })
}

// isOn knows a drive by its serial number, wherever it has been moved. One that has none is known by its place.
func isOn(e record.Extent, controller string, d api.Drive) bool {
	if identity.Placeholder(e.Drive.Serial) || identity.Placeholder(d.Serial) {
		return e.Controller == controller && e.Drive.ID == d.ID
	}
	return e.Drive.Serial == d.Serial
}

func sameExtent(a, b record.Extent) bool {
	return isOn(a, b.Controller, b.Drive) && sameDisk(diskOf(a), diskOf(b))
}

// diskOf is the volume or the direct drive that an extent is part of.
func diskOf(e record.Extent) api.DataLoss {
	if e.Volume != nil {
		return api.DataLoss{Controller: e.Controller, Volume: e.Volume}
	}
	return api.DataLoss{Controller: e.Controller, Drive: &e.Drive}
}

// sameDisk leaves a volume's drives out, since a spare can take the place of one.
func sameDisk(a, b api.DataLoss) bool {
	if a.Volume == nil || b.Volume == nil {
		return record.SameLoss(a, b)
	}
	v := *a.Volume
	v.Drives = b.Volume.Drives
	return a.Controller == b.Controller && v.Same(*b.Volume)
}

// driveDisk describes a drive for a report.
func driveDisk(controller string, d api.Drive) api.Disk {
	return Clip(api.Disk{Name: controller + "/" + d.ID, Serial: d.Serial, Model: d.Model, SizeBytes: d.SizeBytes, Rotational: d.Rotational})
}
