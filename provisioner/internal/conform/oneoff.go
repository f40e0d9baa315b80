package conform

import (
	"cmp"
	"maps"
	"slices"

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
	own := flashes(h, c, r)
	for i, file := range spec.Firmware {
		running, _ := versionOf(r, file.Component)
		digest := c.Digests[file.Component]
		brought := func(f nodeapi.Flash) bool { return f.Digest == digest && f.Version == running }
		if digest != "" && (brought(own[file.Component]) || slices.ContainsFunc(flashesOfModel(s, h, file.Component), brought)) {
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

// flashes returns the last update of each of a node's components, with those of the latest round that a reading shows.
// Only the conform that made an update can tell its version, since a later one may be someone else's.
func flashes(h *record.Host, c *record.Conform, r *record.Reading) map[string]nodeapi.Flash {
	all := map[string]nodeapi.Flash{}
	maps.Copy(all, h.Node.Flashes())
	for _, change := range c.Round {
		name := change.Component
		if running, _ := versionOf(r, name); change.Area == api.AreaFirmware && change.Accepted != nil && change.ShownBy(running) {
			all[name] = nodeapi.Flash{At: r.At, Digest: c.Digests[name], Version: running, Initial: cmp.Or(all[name].Initial, change.From)}
		}
	}
	return all
}

// flashesOfModel lists a component's last update on each node of the host's namespace and model. A bundle can bring other models another version.
func flashesOfModel(s *record.State, h *record.Host, component string) (all []nodeapi.Flash) {
	for other := range record.Hosts.In(s, h.Scope) {
		if flash, ok := other.Node.Flashes()[component]; ok && other.Identity.Model == h.Identity.Model {
			all = append(all, flash)
		}
	}
	return all
}

// noteCleared marks the controllers that have no volume, so that a one-off conform does not delete the ones that it goes on to make.
func noteCleared(c *record.Conform, r *record.Reading) {
	for _, controller := range r.Controllers {
		if c.OneOff && len(controller.Volumes) == 0 && !slices.Contains(c.Cleared, controller.ID) {
			c.Cleared = append(slices.Clip(c.Cleared), controller.ID)
		}
	}
}

// NoteReading keeps with a node the versions that a conform's updates have brought, and its volumes.
func NoteReading(h *record.Host, c *record.Conform, r *record.Reading) {
	if h.Node == nil {
		return
	}
	next := record.Edit(cmp.Or(h.Node.Conformed, &nodeapi.Conformed{}))
	if next.Flashes = flashes(h, c, r); r.Controllers != nil {
		next.Controllers, next.ReadAt = nil, r.At
	}
	for _, controller := range r.Controllers {
		next.Controllers = append(next.Controllers, api.Controller{ID: controller.ID, Volumes: controller.Volumes})
	}
	h.Node = record.Edit(h.Node)
	h.Node.Conformed = next
}
