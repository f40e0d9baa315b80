package record

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
)

// Mirror is the second disk of a deployment that is written to two.
type Mirror struct {
	Hints api.DiskHints `json:"hints,omitzero"`
	// Disk is set once the agent has picked it.
	Disk *api.Disk `json:"disk,omitempty"`
	// BySpec says that only the host's spec asked for a mirror.
	BySpec bool `json:"bySpec,omitempty"`
}

// Mirrored reports whether the deployment is written to two disks.
func (d *Deployment) Mirrored() bool { return d != nil && d.Mirror != nil }

// Halves returns the disks of a mirror, once they have been picked.
func (d *Deployment) Halves() []api.Disk {
	if !d.Mirrored() || d.Disk == nil || d.Mirror.Disk == nil {
		return nil
	}
	return []api.Disk{*d.Disk, *d.Mirror.Disk}
}

// AskDisks sets the disks that a request asks for. What it leaves out is from base, the deployment that a rebuild starts from.
func (d *Deployment) AskDisks(root api.DiskHints, ask api.Mirroring, base *Deployment) {
	if d.Hints, d.Disk = root, nil; base != nil && root == (api.DiskHints{}) {
		d.Hints, d.Disk = base.Hints, base.Disk
	}
	switch d.Mirror, d.Unmirrored = nil, false; {
	case ask.MirrorDisk != api.DiskHints{}:
		d.Mirror = &Mirror{Hints: ask.MirrorDisk}
	case ask.Mirror != nil && !*ask.Mirror:
		d.Unmirrored = true
	case base.Mirrored():
		d.Mirror = base.Mirror
	case ask.Wanted():
		d.Mirror = &Mirror{}
	default: // an edit of the spec must not make a rebuild take a disk that the OS keeps data on
		d.Unmirrored = base != nil
	}
}

// MirrorOn returns the deployment with the mirror that a host's spec asks for, unless the request has settled that.
func (d *Deployment) MirrorOn(h *Host) *Deployment {
	if d == nil || !h.Spec.Mirror || d.Mirrored() || d.Unmirrored || d.Live() {
		return d
	}
	d = Edit(d)
	d.Mirror = &Mirror{BySpec: true}
	return d
}

// OffHost returns the mirror without what one host gave it. It takes nil.
func (m *Mirror) OffHost() *Mirror {
	if m == nil || m.BySpec {
		return nil
	}
	return &Mirror{Hints: m.Hints}
}

// MirrorHints are the spec's hints for a mirror's second disk.
func (h *Host) MirrorHints() api.DiskHints {
	if h.Spec.MirrorDisk == nil {
		return api.DiskHints{}
	}
	return *h.Spec.MirrorDisk
}

// ChoseMirror notes the second disk of the pending deployment, which the caller may edit and which has its root disk.
func (h *Host) ChoseMirror(second *api.Disk) {
	if !h.Pending.Mirrored() {
		return
	}
	h.Pending.Mirror = Edit(h.Pending.Mirror)
	h.Pending.Mirror.Disk = second
	halves := h.Pending.Halves()
	earlier := slices.DeleteFunc(slices.Clone(h.Halves), func(old api.Disk) bool { return identity.IndexOfDisk(old, halves) >= 0 })
	h.Halves = slices.Concat(halves, earlier[:min(len(earlier), MaxSummaryItems)])
}
