package drift

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// wish is a declared volume, and what becomes of it.
type wish struct {
	api.VolumeSpec
	label string
	// siblings are the other wishes that name the same drives.
	siblings []*wish

	// A wish ends up with one of these three.
	kept    *existing
	site    *site
	problem string
}

// existing is a volume that the machine has.
type existing struct {
	api.Volume
	controller *api.Controller
	keptFor    *wish
	// A doomed volume is kept for no wish, and a spared one stays without any.
	doomed, spared bool
}

// layout works out the volumes of one machine.
type layout struct {
	controllers []api.Controller
	wishes      []*wish
	volumes     []*existing
	// taken has the drives that a wish names, or that hold a volume which stays or is to be made.
	taken map[driveKey]bool
}

type driveKey struct{ controller, drive string }

func (c *comparison) raid() {
	if c.spec.RAID == nil {
		return
	}
	if c.reading.Controllers == nil {
		c.unread(api.AreaRAID, record.Counted(len(c.spec.RAID.Volumes), "volume"))
		return
	}
	l := newLayout(c.spec.RAID.Volumes, c.reading.Controllers)
	for _, v := range l.volumes {
		v.doomed = slices.Contains(c.volumes.Replace, v.controller.ID)
	}
	if l.keep(); c.volumes.Spare {
		l.spare()
	}
	l.place()
	possible := true
	for _, w := range l.wishes {
		if w.kept == nil {
			c.Items = append(c.Items, api.DriftItem{Area: api.AreaRAID, Name: w.label, Wanted: w.String(), Found: absent, Problem: w.problem})
			possible = possible && w.problem == ""
		}
	}
	for _, v := range l.volumes {
		if v.unwanted() {
			c.Items = append(c.Items, api.DriftItem{Area: api.AreaRAID, Name: cmp.Or(v.Name, v.ID), Wanted: absent, Found: v.String()})
		}
	}
	if possible {
		c.RAID = l.changes()
	}
}

func newLayout(specs []api.VolumeSpec, controllers []api.Controller) *layout {
	l := &layout{controllers: controllers, taken: map[driveKey]bool{}}
	for i := range controllers {
		for _, v := range controllers[i].Volumes {
			l.volumes = append(l.volumes, &existing{Volume: v, controller: &controllers[i]})
		}
	}
	for i, spec := range specs {
		w := &wish{VolumeSpec: spec, label: cmp.Or(spec.Name, fmt.Sprintf("volume %d", i+1))}
		w.DriveCount = cmp.Or(len(w.Drives), w.DriveCount, fewestDrives[w.Level])
		if len(w.Drives) > 0 {
			l.reserve(w)
		}
		l.wishes = append(l.wishes, w)
	}
	return l
}

// reserve sets aside the drives that a wish names, on the first controller that has them all.
func (l *layout) reserve(w *wish) {
	if i := slices.IndexFunc(l.controllers, func(c api.Controller) bool { return len(drivesOf(&c, w.Drives)) == len(w.Drives) }); i >= 0 {
		w.Controller = cmp.Or(w.Controller, l.controllers[i].ID)
	}
	for _, other := range l.wishes {
		switch {
		case other.Controller != w.Controller || !slices.ContainsFunc(other.Drives, func(id string) bool { return slices.Contains(w.Drives, id) }):
		case other.Level == w.Level && sameSet(other.Drives, w.Drives) && other.SizeGiB+w.SizeGiB > 0:
			w.siblings, other.siblings = append(w.siblings, other), append(other.siblings, w)
		default:
			w.problem = "it shares drives with " + other.label + ", so both need the same drives and level, and one of them a size"
		}
	}
	l.take(w.Controller, w.Drives, true)
}

func (l *layout) take(controller string, drives []string, taken bool) {
	for _, id := range drives {
		l.taken[driveKey{controller, id}] = taken
	}
}

// keep pairs as many wishes as it can with volumes that are as declared.
func (l *layout) keep() {
	for _, w := range l.wishes {
		for _, v := range l.volumes {
			if w.kept == nil && v.keptFor == nil && w.Name != "" && w.Name == v.Name && l.fulfils(v, w) {
				w.kept, v.keptFor = v, w
			}
		}
	}
	for _, w := range l.wishes {
		if w.kept == nil {
			l.pair(w, map[*existing]bool{})
		}
	}
	for _, w := range l.wishes {
		// A volume that has the rest of its drives leaves no room for another.
		if w.kept != nil && w.SizeGiB == 0 && slices.ContainsFunc(w.siblings, func(s *wish) bool { return s.kept == nil }) {
			w.kept.keptFor, w.kept = nil, nil
		}
		if w.kept != nil {
			l.take(w.kept.controller.ID, w.kept.Drives, true)
		}
	}
}

// spare keeps every volume, and takes the drives of those that no wish has kept. One whose drives the BMC does not name could be on any.
func (l *layout) spare() {
	inUse := map[driveKey]bool{}
	use := func(c *api.Controller, id string) {
		inUse[driveKey{c.ID, id}], l.taken[driveKey{c.ID, id}] = true, true
	}
	for _, v := range l.volumes {
		v.spared = true
		for _, d := range v.controller.Drives {
			if v.keptFor == nil && (len(v.Drives) == 0 || slices.Contains(v.Drives, d.ID)) {
				use(v.controller, d.ID)
			}
		}
	}
	for _, c := range l.controllers {
		for _, d := range c.Drives {
			if d.Foreign {
				use(&c, d.ID)
			}
		}
	}
	for _, w := range l.wishes {
		if i := slices.IndexFunc(w.Drives, func(id string) bool { return inUse[driveKey{w.Controller, id}] }); i >= 0 && w.kept == nil {
			w.problem = "drive " + w.Drives[i] + " is in a volume, which has to be deleted first"
		}
	}
}

// pair finds a volume for a wish, if need be by finding another for the wish that has it.
func (l *layout) pair(w *wish, tried map[*existing]bool) bool {
	for _, v := range l.volumes {
		if tried[v] || !l.fulfils(v, w) {
			continue
		}
		if tried[v] = true; v.keptFor == nil || l.pair(v.keptFor, tried) {
			w.kept, v.keptFor = v, w
			return true
		}
	}
	return false
}

// fulfils ignores the volume's name: some controllers choose their own, and a name is no reason to destroy data.
func (l *layout) fulfils(v *existing, w *wish) bool {
	if w.problem != "" || v.doomed || v.Level != w.Level || len(v.Drives) != w.DriveCount || !l.mayUse(w, v.controller) {
		return false
	}
	if len(w.Drives) > 0 && !sameSet(w.Drives, v.Drives) {
		return false
	}
	if len(w.Drives) == 0 && slices.ContainsFunc(v.Drives, func(id string) bool { return l.taken[driveKey{v.controller.ID, id}] }) {
		return false
	}
	drives := drivesOf(v.controller, v.Drives)
	if slices.ContainsFunc(drives, func(d api.Drive) bool { return !w.accepts(d) }) {
		return false
	}
	room, size := spaceOn(w.Level, drives), w.SizeGiB*gib
	if gap := v.SizeBytes - size; size > 0 && max(gap, -gap) <= margin(size) {
		return true
	}
	for _, s := range w.siblings {
		room.least -= s.SizeGiB*gib + margin(s.SizeGiB*gib)
	}
	return w.fills(drives) && v.SizeBytes >= room.least
}

// mayUse leaves a fixed controller, such as a boot device's mirror, to the wishes that name it, unless there is no other.
func (l *layout) mayUse(w *wish, c *api.Controller) bool {
	if w.Controller != "" {
		return w.Controller == c.ID
	}
	return !c.Fixed || !slices.ContainsFunc(l.controllers, func(c api.Controller) bool { return !c.Fixed })
}

func (w *wish) accepts(d api.Drive) bool { return w.Rotational == nil || *w.Rotational == d.Rotational }

// fills reports whether the wish is for all the space that is left on the drives. A size that
// is close to their capacity counts as that, since a controller refuses one that leaves no room for its metadata.
func (w *wish) fills(drives []api.Drive) bool {
	room, size := spaceOn(w.Level, drives), w.SizeGiB*gib
	return size == 0 || (len(w.siblings) == 0 && size <= room.most && size > room.most-room.metadata)
}

func (v *existing) unwanted() bool { return v.keptFor == nil && !v.spared && !v.controller.Fixed }

func (l *layout) changes() (changes []RAIDChange) {
	// Those with a size go first, since one without takes all that is left.
	wishes := slices.Clone(l.wishes)
	last := func(w *wish) bool { return w.SizeGiB == 0 && len(w.siblings) > 0 }
	wishes = append(slices.DeleteFunc(wishes, last), slices.DeleteFunc(slices.Clone(l.wishes), func(w *wish) bool { return !last(w) })...)
	for i := range l.controllers {
		controller := &l.controllers[i]
		change := RAIDChange{Controller: *controller}
		for _, v := range l.volumes {
			if v.controller == controller && v.unwanted() {
				change.Delete = append(change.Delete, v.Volume)
			}
		}
		for _, w := range wishes {
			if w.site == nil || w.site.controller != controller {
				continue
			}
			volume := drivers.NewVolume{Name: w.Name, Level: w.Level, Drives: ids(w.site.drives)}
			if !w.fills(w.site.drives) {
				volume.SizeBytes = w.SizeGiB * gib
			}
			for _, s := range w.siblings {
				if s.kept != nil || slices.Index(wishes, s) < slices.Index(wishes, w) {
					volume.Beside++
				}
			}
			change.Create = append(change.Create, volume)
			for _, d := range w.site.drives {
				if (d.Direct && !controller.TakesDirect || d.Foreign) && !slices.Contains(ids(change.Prepare), d.ID) {
					change.Prepare = append(change.Prepare, d)
				}
			}
		}
		if len(change.Delete)+len(change.Create) > 0 {
			changes = append(changes, change)
		}
	}
	return changes
}

func (w *wish) String() string {
	size, drives := "all the space", record.Counted(w.DriveCount, w.kindOfDrive())
	if w.SizeGiB > 0 {
		size = fmt.Sprintf("%d GiB", w.SizeGiB)
	}
	if len(w.Drives) > 0 {
		drives = list(w.Drives)
	}
	return strings.TrimSuffix(fmt.Sprintf("RAID %s, %s, on %s of %s", w.Level, size, drives, w.Controller), " of ")
}

func (w *wish) kindOfDrive() string {
	switch {
	case w.Rotational == nil:
		return "drive"
	case *w.Rotational:
		return "rotational drive"
	}
	return "solid-state drive"
}

func (v *existing) String() string {
	return fmt.Sprintf("RAID %s, %d GiB, on %s of %s", v.Level, wholeGiB(v.SizeBytes), record.Counted(len(v.Drives), "drive"), v.controller.ID)
}

func wholeGiB(size int64) int64 { return (size + gib/2) / gib }

// drivesOf returns those of the drives that a controller has.
func drivesOf(c *api.Controller, ids []string) []api.Drive {
	return slices.DeleteFunc(slices.Clone(c.Drives), func(d api.Drive) bool { return !slices.Contains(ids, d.ID) })
}

func ids(drives []api.Drive) (ids []string) {
	for _, d := range drives {
		ids = append(ids, d.ID)
	}
	return ids
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
