package drift

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// site is where a new volume goes.
type site struct {
	controller *api.Controller
	drives     []api.Drive
}

// maxTries bounds the search for drives that suit every volume.
const maxTries = 2000

// place gives a site or a problem to each wish that has no volume.
func (l *layout) place() {
	var open []*wish
	for _, w := range l.wishes {
		if w.kept != nil || w.problem != "" {
			continue
		}
		controllers, problem := l.controllersFor(w)
		switch w.problem = problem; {
		case problem != "":
		case len(w.Drives) > 0:
			w.site, w.problem = namedSite(w, controllers[0])
		default:
			open = append(open, w)
		}
	}
	if tries := maxTries; l.search(open, &tries) {
		return
	}
	for _, w := range open { // the first come first, to show which are left without drives
		if sites := l.sitesFor(w); len(sites) > 0 {
			l.occupy(w, sites[0])
		} else {
			w.problem = l.shortage(w)
		}
	}
}

// search gives each wish its best site that leaves one for those after it.
func (l *layout) search(wishes []*wish, tries *int) bool {
	if len(wishes) == 0 {
		return true
	}
	w := wishes[0]
	for _, s := range l.sitesFor(w) {
		if *tries--; *tries < 0 {
			break
		}
		if l.occupy(w, s); l.search(wishes[1:], tries) {
			return true
		}
		l.take(s.controller.ID, ids(s.drives), false)
		w.site = nil
	}
	return false
}

func (l *layout) occupy(w *wish, s site) {
	w.site = &s
	l.take(s.controller.ID, ids(s.drives), true)
}

// controllersFor returns the controllers that could make the volume, or why there is none.
func (l *layout) controllersFor(w *wish) (able []*api.Controller, problem string) {
	if err := CheckDriveCount(w.Level, w.DriveCount); err != nil {
		return nil, err.Error()
	}
	var names []string
	for i := range l.controllers {
		c := &l.controllers[i]
		switch names = append(names, c.ID); {
		case !l.mayUse(w, c):
		case c.Fixed:
			problem = "the volumes of " + c.ID + " cannot be changed"
		case !slices.Contains(c.Levels, w.Level):
			problem = fmt.Sprintf("%s cannot make RAID %s, only %v", c.ID, w.Level, c.Levels)
		default:
			able = append(able, c)
		}
	}
	switch {
	case len(able) > 0:
		if i := slices.IndexFunc(able, func(c *api.Controller) bool { return len(drivesOf(c, w.Drives)) > 0 }); i > 0 {
			able = able[i:] // a wish that misspells one of its drives is told of this controller's
		}
		return able, ""
	case len(names) == 0:
		return nil, "the machine has no RAID controller"
	}
	return nil, cmp.Or(problem, "the machine has no such controller, only "+list(names))
}

// namedSite checks the drives that a wish names.
func namedSite(w *wish, c *api.Controller) (_ *site, problem string) {
	drives, known := drivesOf(c, w.Drives), ids(c.Drives)
	for _, id := range w.Drives {
		if !slices.Contains(known, id) {
			return nil, c.ID + " has no drive " + id + ", only " + list(known)
		}
	}
	for _, d := range drives {
		switch {
		case d.Health == "Critical":
			return nil, "drive " + d.ID + " has failed"
		case d.Spare:
			return nil, "drive " + d.ID + " is a spare"
		case !w.accepts(d):
			return nil, d.ID + " is not a " + w.kindOfDrive()
		case d.Rotational != drives[0].Rotational:
			return nil, "a volume cannot mix rotational and solid-state drives"
		}
	}
	room, size := spaceOn(w.Level, drives), w.SizeGiB*gib
	for _, s := range w.siblings {
		size += s.SizeGiB * gib
	}
	if len(w.siblings) > 0 {
		room.most -= room.metadata
	}
	switch {
	case len(drives) < len(w.Drives):
		return nil, "it names a drive twice"
	case size > room.most:
		return nil, fmt.Sprintf("its drives hold %d GiB, and %d GiB are declared on them", room.most/gib, size/gib)
	}
	return &site{c, drives}, ""
}

// sitesFor lists where a wish could go, by controller and then with the smallest drives first.
func (l *layout) sitesFor(w *wish) (sites []site) {
	controllers, _ := l.controllersFor(w)
	for _, c := range controllers {
		for _, alike := range l.freeDrives(w, c) {
			if len(alike) >= w.DriveCount && spaceOn(w.Level, alike[:w.DriveCount]).most >= w.SizeGiB*gib {
				sites = append(sites, site{c, alike[:w.DriveCount]})
			}
		}
	}
	return sites
}

// freeDrives groups the healthy drives that a wish could have into those that are alike. In
// each group, those that may hold data of their own come last.
func (l *layout) freeDrives(w *wish, c *api.Controller) (groups [][]api.Drive) {
	free := slices.DeleteFunc(slices.Clone(c.Drives), func(d api.Drive) bool {
		return l.taken[driveKey{c.ID, d.ID}] || d.Spare || !w.accepts(d) || cmp.Or(d.Health, "OK") != "OK" || d.SizeBytes <= 0
	})
	slices.SortFunc(free, func(a, b api.Drive) int {
		return cmp.Or(cmp.Compare(a.SizeBytes, b.SizeBytes), falseFirst(a.Rotational, b.Rotational))
	})
	for _, d := range free {
		// Drives of one nominal size differ a little, by their make and by whether they are direct.
		i := slices.IndexFunc(groups, func(g []api.Drive) bool {
			return g[0].Rotational == d.Rotational && d.SizeBytes-g[0].SizeBytes <= d.SizeBytes/50
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], d)
	}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b api.Drive) int { // by length first, so that bay 2 comes before bay 10
			return cmp.Or(falseFirst(a.Foreign, b.Foreign), falseFirst(a.Direct, b.Direct), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
		})
	}
	return groups
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// shortage says why a wish has no site.
func (l *layout) shortage(w *wish) string {
	most, largest := 0, int64(0)
	controllers, _ := l.controllersFor(w)
	for _, c := range controllers {
		for _, alike := range l.freeDrives(w, c) {
			if most = max(most, len(alike)); len(alike) >= w.DriveCount {
				largest = max(largest, spaceOn(w.Level, alike[:w.DriveCount]).most)
			}
		}
	}
	if most >= w.DriveCount {
		return fmt.Sprintf("the drives that are left for it hold at most %d GiB", largest/gib)
	}
	return fmt.Sprintf("it needs %s of one size and kind on one controller, and at most %d are left", record.Counted(w.DriveCount, "healthy "+w.kindOfDrive()), most)
}
