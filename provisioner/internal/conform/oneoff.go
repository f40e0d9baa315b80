package conform

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// NewOneOff returns the record of a conform to a profile that is not stored.
func NewOneOff(s *record.State, h *record.Host, id string, p record.Profile, deleteVolumes bool) (*record.Conform, error) {
	switch {
	case len(p.Whole) > maxProfileBytes:
		return nil, api.Errorf(api.CodeTooLarge, "its steps can hold up to %d KiB", maxProfileBytes>>10)
	case p.Spec.RAID != nil && h.Life.State == api.StateProvisioned:
		return nil, api.Errorf(api.CodeWrongState, "a provisioned host takes no change of volumes")
	}
	request := api.Conform{AllowDataLoss: p.Spec.RAID != nil, AllowReboot: true}
	return &record.Conform{ID: id, Request: request, Profile: p, Tenant: s.TenantUID(h.Tenant), OneOff: true, SpareVolumes: !deleteVolumes}, nil
}

// Compare says how a machine differs from what a conform is to make of it.
func Compare(s *record.State, h *record.Host, c *record.Conform, r *record.Reading, inventory *api.Inventory) drift.Result {
	spec := c.Profile.Spec
	if !c.OneOff {
		return drift.Compare(spec, r, inventory)
	}
	spec.Firmware = slices.Clone(spec.Firmware)
	for i, file := range spec.Firmware {
		if running, _ := versionOf(r, file.Component); running != "" && runsFile(s, h, file.Component, c.Digests[file.Component], running, r.At) {
			spec.Firmware[i].Version = running
		}
	}
	volumes := drift.Volumes{Spare: c.SpareVolumes}
	for _, controller := range r.Controllers {
		if !c.SpareVolumes && !controller.Fixed && !slices.Contains(c.Cleared, controller.ID) {
			volumes.Replace = append(volumes.Replace, controller.ID)
		}
	}
	return drift.CompareWith(spec, r, inventory, volumes)
}

// runsFile reports whether a file has been seen to bring the version that runs, on this machine or another of its namespace.
func runsFile(s *record.State, h *record.Host, component, digest, running string, at time.Time) bool {
	if digest == "" {
		return false
	}
	if own := h.Node.Flash(component); own.Digest == digest && own.Result(running, at) == running {
		return true
	}
	for other := range record.Hosts.In(s, h.Scope) {
		if flash := other.Node.Flash(component); flash.Digest == digest && flash.To == running {
			return true
		}
	}
	return false
}

// noteCleared marks the controllers that have no volume, so that a one-off conform does not delete the ones that it goes on to make.
func noteCleared(c *record.Conform, r *record.Reading) {
	for _, controller := range r.Controllers {
		if c.OneOff && len(controller.Volumes) == 0 && !slices.Contains(c.Cleared, controller.ID) {
			c.Cleared = append(slices.Clip(c.Cleared), controller.ID)
		}
	}
}

// editNode lets edit change what conforms have done to a host that is managed as a node.
func editNode(h *record.Host, edit func(*nodeapi.Conformed)) {
	if h.Node == nil {
		return
	}
	next := record.Edit(cmp.Or(h.Node.Conformed, &nodeapi.Conformed{}))
	flashes := map[string]nodeapi.Flash{}
	maps.Copy(flashes, next.Flashes)
	next.Flashes = flashes
	edit(next)
	h.Node = record.Edit(h.Node)
	h.Node.Conformed = next
}

// NoteFlash keeps with a node that its BMC has accepted an update.
func NoteFlash(h *record.Host, change record.Change, digest string, now time.Time) {
	editNode(h, func(c *nodeapi.Conformed) {
		c.Flashes[change.Component] = nodeapi.Flash{At: now, Digest: digest, Initial: cmp.Or(c.Flashes[change.Component].Initial, change.From), From: change.From}
	})
}

// NoteFailedFlash keeps a version that someone goes on to flash by hand from passing for that of the file.
func NoteFailedFlash(h *record.Host, component string) {
	editNode(h, func(c *nodeapi.Conformed) {
		c.Flashes[component] = nodeapi.Flash{Initial: c.Flashes[component].Initial}
	})
}

// NoteReading keeps with a node the versions that its updates have brought, and its volumes.
func NoteReading(h *record.Host, r *record.Reading) {
	editNode(h, func(c *nodeapi.Conformed) {
		for component, flash := range c.Flashes {
			running, _ := versionOf(r, component)
			flash.To = flash.Result(running, r.At)
			c.Flashes[component] = flash
		}
		if r.Controllers != nil {
			c.Controllers, c.ReadAt = nil, r.At
		}
		for _, controller := range r.Controllers {
			c.Controllers = append(c.Controllers, api.Controller{ID: controller.ID, Volumes: controller.Volumes})
		}
	})
}
