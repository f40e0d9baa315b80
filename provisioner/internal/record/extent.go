package record

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// Extent is the part of a physical drive that a RAID controller shows as a disk, or once did.
type Extent struct {
	Controller string `json:"controller"`
	// Drive has only its id, serial number and size.
	Drive api.Drive `json:"drive"`
	// Volume is stored without its drives. It is nil if the drive is a disk of its own.
	Volume *api.Volume `json:"volume,omitempty"`
	// Taken is how much of the drive all its volumes took.
	Taken int64 `json:"taken,omitempty"`
	// Shown is set if the extent was there when hostd last looked.
	Shown bool `json:"shown,omitempty"`
	// State is dirty or cleared. It is empty if hostd knows of no data there.
	State api.DiskState `json:"state,omitempty"`
}

// MayHoldData reports whether the disks have been written since their last wipe, or a restore has left that open.
func (h *Host) MayHoldData() bool {
	return h.Life.Disks == api.DisksDirty || h.Life.DisksAtBackup != ""
}

// SettleExtents makes what a write could reach dirty while the host is in use.
func (h *Host) SettleExtents() {
	if state := h.Life.State; h.MayHoldData() && (state == api.StateProvisioning || state == api.StateProvisioned) {
		h.DirtyExtents()
	}
}

// DirtyExtents makes every extent dirty that an OS is shown.
func (h *Host) DirtyExtents() {
	if !slices.ContainsFunc(h.Extents, func(e Extent) bool { return e.Shown && e.State != api.DisksDirty }) {
		return
	}
	h.Extents = slices.Clone(h.Extents)
	for i, e := range h.Extents {
		if e.Shown {
			h.Extents[i].State = api.DisksDirty
		}
	}
}
