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
	// State is dirty, cleared, or unknown after a restore. It is empty if hostd knows of no data there.
	State api.DiskState `json:"state,omitempty"`
}

// extentStates is in order, from the best to the worst.
var extentStates = []api.DiskState{"", api.DisksCleared, api.DisksUnknown, api.DisksDirty}

// Worse returns the worse of two states of an extent.
func Worse(a, b api.DiskState) api.DiskState {
	if slices.Index(extentStates, b) > slices.Index(extentStates, a) {
		return b
	}
	return a
}

func (h *Host) worstExtent() (state api.DiskState) {
	for _, e := range h.Extents {
		state = Worse(state, e.State)
	}
	return state
}

// Exposed is the state of an extent that the machine's OS has been shown. It is empty unless
// the disks have been written since their last wipe, or a restore has left that open.
func (h *Host) Exposed() api.DiskState {
	switch {
	case h.Life.Disks == api.DisksDirty:
		return api.DisksDirty
	case h.Life.DisksAtBackup != "":
		return api.DisksUnknown
	}
	return ""
}

// SettleExtents marks what a write could reach while the host is in use.
func (h *Host) SettleExtents() {
	if state := h.Life.State; state == api.StateProvisioning || state == api.StateProvisioned {
		h.markShown(h.Exposed())
	}
}

// DoubtExtents is for a restore. The machine may have been used since the backup, but
// that does not make it dirty, which would let a delete wipe whatever it now holds.
func (h *Host) DoubtExtents() {
	h.NoRAID = false
	h.markShown(api.DisksUnknown)
}

// markShown makes every extent that an OS is shown at least as bad as state.
func (h *Host) markShown(state api.DiskState) {
	if !slices.ContainsFunc(h.Extents, func(e Extent) bool { return e.Shown && e.State != Worse(e.State, state) }) {
		return
	}
	h.Extents = slices.Clone(h.Extents)
	for i, e := range h.Extents {
		if e.Shown {
			h.Extents[i].State = Worse(e.State, state)
		}
	}
}
