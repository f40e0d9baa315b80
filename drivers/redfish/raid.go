package redfish

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

var _ interface {
	drivers.RAIDWriter
	drivers.DriveEraser
} = (*handle)(nil)

// PrepareDrives clears a foreign configuration, or else turns direct drives into free ones.
func (h *handle) PrepareDrives(ctx context.Context, controller string, ids []string) (drivers.Change, error) {
	return h.changeRAID(ctx, "prepare the drives", controller, func(ctx context.Context, c raidCall) (drivers.Change, error) {
		named, err := c.find(ids)
		if err != nil {
			return noRAIDChange, err
		}
		direct := slices.DeleteFunc(slices.Clone(named), func(d raidDrive) bool { return !c.direct(d) || c.takesDirect() })
		switch {
		case slices.ContainsFunc(named, raidDrive.foreign):
			return c.clearForeign(ctx, ids)
		case len(direct) == 0:
			return noRAIDChange, nil
		case c.isDell():
			return c.dellAction(ctx, "ConvertToRAID", struct{ PDArray []string }{idsOf(direct)})
		}
		for _, d := range direct {
			raw := c.volumeOf(d)
			if raw == nil {
				return noRAIDChange, &failure{code: api.CodeUnsupported, what: "this BMC has no known way to free a direct drive; do it in the BMC's own pages", quote: d.ID}
			}
			if others := c.others(ids, raw.holds); len(others) > 0 {
				return noRAIDChange, &failure{code: api.CodeConflict, what: "a drive shares its data with other drives, which would lose it too", quote: strings.Join(others, ", ")}
			}
			if change, err := c.delete(ctx, *raw); err != nil || change != noRAIDChange {
				return change, err
			}
		}
		return noRAIDChange, nil
	})
}

// clearForeign has only an action for the whole controller, so every foreign drive must be named.
func (c raidCall) clearForeign(ctx context.Context, ids []string) (drivers.Change, error) {
	if others := c.others(ids, raidDrive.foreign); len(others) > 0 {
		return noRAIDChange, &failure{
			code: api.CodeConflict, quote: strings.Join(others, ", "),
			what: "the controller can only clear all its foreign configurations at once, and other drives hold one; import it, or take them out",
		}
	}
	change, err := c.dellAction(ctx, "ClearForeignConfig", dellTarget{c.ID})
	if err != nil && classify(err).hasID("STOR018") { // there is none any more
		return noRAIDChange, nil
	}
	return change, err
}

// volumeBody is the portable body, and the vendors' own fields.
type volumeBody struct {
	applyTime
	Name          string             `json:",omitempty"`
	DisplayName   string             `json:",omitempty"`
	RAIDType      schemas.RAIDType   `json:",omitempty"`
	VolumeType    schemas.VolumeType `json:",omitempty"`
	CapacityBytes int64              `json:",omitempty"`
	Links         driveLinks         `json:",omitzero"`
	driveLinks
}

type driveLinks struct {
	Drives []reference `json:",omitempty"`
}

type reference struct {
	Path string `json:"@odata.id"`
}

// CreateVolume makes a volume, unless its drives hold it already.
func (h *handle) CreateVolume(ctx context.Context, controller string, want drivers.NewVolume) (drivers.Change, error) {
	return h.changeRAID(ctx, "make the volume", controller, func(ctx context.Context, c raidCall) (drivers.Change, error) {
		named, err := c.find(want.Drives)
		if err != nil {
			return noRAIDChange, err
		}
		if c.hasVolume(want, named) {
			return noRAIDChange, nil
		}
		if err := cmp.Or(c.checkChangeable(), c.checkVolume(want, named)); err != nil {
			return noRAIDChange, cmp.Or(c.checkIdle(c.staged()), err) // what is under way may make room
		}
		change, err := c.write(ctx, raidWrite{
			method: http.MethodPost, target: c.Volumes.Path, bodies: c.volumeBodies(want, named), mentions: named[0].path + `"`, staged: c.staged(),
		})
		if err != nil && classify(err).hasID("STOR060") && c.losesNothing(want.Drives) {
			// After its drives were decommissioned, a BOSS takes no volume until it has been reset.
			return c.dellAction(ctx, "ResetConfig", dellTarget{c.ID})
		}
		return change, err
	})
}

// losesNothing reports whether a reset of the controller would touch only the drives that are named.
func (s storage) losesNothing(ids []string) bool {
	inUse := func(d raidDrive) bool { return s.volumeOf(d) != nil || s.direct(d) || d.foreign() || d.spare() }
	return len(s.others(ids, inUse)) == 0 && !slices.ContainsFunc(s.volumes, func(v volume) bool { return !v.raw() })
}

// capacity is what drives hold by their sizes alone. The controller keeps up to slack of that for itself.
func capacity(level api.RAIDLevel, drives []raidDrive) (size, slack int64) {
	n := int64(len(drives))
	data := map[api.RAIDLevel]int64{
		api.RAID0: n, api.RAID1: 1, api.RAID5: n - 1, api.RAID6: n - 2, api.RAID10: n / 2, api.RAID50: n - 2, api.RAID60: n - 4,
	}[level]
	size = data * int64(slices.MinFunc(drives, func(a, b raidDrive) int { return cmp.Compare(a.CapacityBytes, b.CapacityBytes) }).CapacityBytes)
	return size, size/100 + n*4<<20
}

// sharing returns the volumes that have the wanted level and the same drives.
func (s storage) sharing(want drivers.NewVolume) []volume {
	return slices.DeleteFunc(slices.Clone(s.volumes), func(v volume) bool {
		return v.level() != want.Level || !slices.Equal(slices.Sorted(slices.Values(s.driveIDs(v))), slices.Sorted(slices.Values(want.Drives)))
	})
}

// hasVolume leaves out the name, which some controllers change.
func (s storage) hasVolume(want drivers.NewVolume, named []raidDrive) bool {
	_, slack := capacity(want.Level, named)
	there := s.sharing(want)
	return len(there) > want.Beside && slices.ContainsFunc(there, func(v volume) bool {
		off := int64(v.CapacityBytes) - want.SizeBytes
		return want.SizeBytes == 0 || max(off, -off) <= slack
	})
}

func (s storage) checkChangeable() error {
	if s.fixed() {
		return &failure{code: api.CodeUnsupported, what: "the controller's volumes cannot be changed", quote: s.model()}
	}
	return nil
}

func (s storage) checkVolume(want drivers.NewVolume, named []raidDrive) error {
	if !slices.Contains(s.levels(), want.Level) {
		return failf(api.CodeUnsupported, "the controller has the RAID levels %v, and not %q", s.levels(), want.Level)
	}
	if n := len(s.sharing(want)); n != want.Beside {
		return failf(api.CodeConflict, "the drives hold %d volumes of that level, where %d were expected", n, want.Beside)
	}
	for _, d := range named {
		var why string
		switch v := s.volumeOf(d); {
		case v != nil && !v.raw() && want.Beside == 0:
			why = "is in another volume"
		case d.spare():
			why = "is a spare"
		case d.foreign():
			why = "holds a foreign configuration"
		case s.direct(d) && !s.takesDirect():
			why = "is passed directly to the OS"
		default:
			continue
		}
		return &failure{code: api.CodeConflict, what: "a drive " + why, quote: d.ID}
	}
	return nil
}

// volumeBodies returns the bodies to try, best first.
func (c raidCall) volumeBodies(want drivers.NewVolume, named []raidDrive) (bodies []any) {
	body := volumeBody{applyTime: onResetIf(c.staged()), Name: want.Name, RAIDType: raidType(want.Level)}
	for _, d := range named {
		body.Links.Drives = append(body.Links.Drives, reference{d.path})
	}
	for n := 1; body.Name == ""; n++ { // Lenovo needs one
		name := fmt.Sprint("volume", n)
		if !slices.ContainsFunc(c.volumes, func(v volume) bool { return v.Name == name || v.DisplayName == name }) {
			body.Name = name
		}
	}
	if c.host.Oem.Hpe != nil {
		body.Name, body.DisplayName = "", body.Name
	}
	sizes := []int64{want.SizeBytes}
	if all, slack := capacity(want.Level, named); want.Beside == 0 && want.SizeBytes > max(0, all-slack) && want.SizeBytes <= all {
		sizes = append(sizes, 0) // it may leave the controller no room for its own data, and is as good as all the space
	}
	for _, body.CapacityBytes = range sizes {
		bodies = append(bodies, body)
		for name, level := range volumeTypes {
			if level == want.Level && c.isDell() { // iDRAC before 4.40
				old := body
				old.RAIDType, old.VolumeType, old.Links, old.driveLinks = "", name, driveLinks{}, body.Links
				bodies = append(bodies, old)
			}
		}
	}
	return bodies
}

// DeleteVolume deletes a volume if it is still the one that was read.
func (h *handle) DeleteVolume(ctx context.Context, controller string, old api.Volume) (drivers.Change, error) {
	return h.changeRAID(ctx, "delete the volume", controller, func(ctx context.Context, c raidCall) (drivers.Change, error) {
		i := slices.IndexFunc(c.volumes, func(v volume) bool { return !v.raw() && c.describeVolume(v).Same(old) })
		if i < 0 {
			return noRAIDChange, nil
		}
		if err := c.checkChangeable(); err != nil {
			return noRAIDChange, err
		}
		return c.delete(ctx, c.volumes[i])
	})
}

func (c raidCall) delete(ctx context.Context, v volume) (drivers.Change, error) {
	w := raidWrite{method: http.MethodDelete, target: v.path, bodies: []any{nil}, staged: c.staged()}
	if w.staged { // iDRAC 6.00 refuses the apply time, and then picks one itself
		w.bodies = []any{onResetIf(true), nil}
	}
	return c.write(ctx, w)
}

// EraseDrive runs the drive's SecureErase.
func (h *handle) EraseDrive(ctx context.Context, controller, id string) (drivers.Change, error) {
	return h.changeRAID(ctx, "erase the drive", controller, func(ctx context.Context, c raidCall) (drivers.Change, error) {
		named, err := c.find([]string{id})
		if err != nil {
			return noRAIDChange, err
		}
		d := named[0]
		cannot := &failure{code: api.CodeUnsupported, what: "the drive cannot erase itself", quote: d.ID}
		if v := c.volumeOf(d); v != nil && !v.raw() {
			return noRAIDChange, &failure{code: api.CodeConflict, what: "the drive is in a volume", quote: d.ID}
		}
		if !d.erasable() {
			return noRAIDChange, cannot
		}
		var when applyTime
		if d.Actions.Erase.Times.immediate() { // or iDRAC may pick the next start
			when.When = schemas.ImmediateOperationApplyTime
		}
		change, err := c.write(ctx, raidWrite{method: http.MethodPost, target: d.Actions.Erase.Target, bodies: []any{when}, unreadable: true})
		if err != nil && classify(err).hasID("STOR009") { // also iDRAC's id for an unknown drive, but this one has just been read
			err = cannot
		}
		if change.ID != "" {
			change.ID = erasePrefix + change.ID
		}
		return change, err
	})
}

// find returns the drives with these ids, of which there is at least one.
func (s storage) find(ids []string) (named []raidDrive, _ error) {
	if len(ids) == 0 || len(unique(ids)) < len(ids) {
		return nil, failf(api.CodeInvalid, "name at least one drive, and each only once")
	}
	for _, id := range ids {
		i := slices.IndexFunc(s.drives, func(d raidDrive) bool { return d.ID == id })
		if i < 0 {
			return nil, &failure{code: api.CodeNotFound, what: "the controller has no such drive", quote: id}
		}
		named = append(named, s.drives[i])
	}
	return named, nil
}

// others returns the ids of the drives that match and are not among ids.
func (s storage) others(ids []string, matches func(raidDrive) bool) []string {
	return idsOf(slices.DeleteFunc(slices.Clone(s.drives), func(d raidDrive) bool { return !matches(d) || slices.Contains(ids, d.ID) }))
}

func idsOf(drives []raidDrive) (ids []string) {
	for _, d := range drives {
		ids = append(ids, d.ID)
	}
	return ids
}
