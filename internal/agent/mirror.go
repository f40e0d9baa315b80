package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
)

// Choice is the disks that a job writes an OS to.
type Choice struct {
	Root api.Disk
	// Mirror is the second disk, if the job has a mirror. Guessed says that nothing names it, so it may hold someone's data.
	Mirror  *api.Disk
	Guessed bool
}

// Has reports whether the OS goes on a disk.
func (c Choice) Has(disk api.Disk) bool {
	return disk == c.Root || (c.Mirror != nil && disk == *c.Mirror)
}

func (c Choice) names() string {
	if c.Mirror == nil {
		return c.Root.Name
	}
	return c.Root.Name + " and " + c.Mirror.Name
}

// Choose picks the disks that a job writes to. It touches none, so the daemon can ask it about the disks that were last seen.
func Choose(job agentapi.Job, inv *api.Inventory) (Choice, error) {
	if job.Mirror == nil {
		root, err := RootDisk(job, inv)
		return Choice{Root: root}, err
	}
	if err := checkKeepList(job.Keep, inv); err != nil {
		return Choice{}, err
	}
	c, err := choosePair(job, inv)
	switch {
	case err != nil:
		return Choice{}, err
	case c.Root.SectorSize != c.Mirror.SectorSize:
		return Choice{}, noMirror(inv, "%s has sectors of %d bytes and %s of %d, so no image boots from both",
			c.Root.Name, c.Root.SectorSize, c.Mirror.Name, c.Mirror.SectorSize)
	case job.Disk == nil && job.Hints == (api.DiskHints{}) && !alike(c.Root, *c.Mirror):
		// The smallest of the other disks may well be a data disk.
		return Choice{}, noMirror(inv, "the smallest other disk, %s, is not like %s; name the root disk too, with --root-disk", c.Root.Name, c.Mirror.Name)
	}
	return c, nil
}

func noMirror(inv *api.Inventory, format string, args ...any) error {
	return api.Errorf(api.CodeNoRootDisk, "there is no pair of disks for the mirror: %s. %s", fmt.Sprintf(format, args...), listDisks(inv)).Because(api.ReasonNoMirrorDisk)
}

func choosePair(job agentapi.Job, inv *api.Inventory) (c Choice, err error) {
	const advice = "name the second disk with --mirror-disk"
	m := job.Mirror
	roots, seconds := rootCandidates(job, inv), rootCandidates(agentapi.Job{Keep: job.Keep, Disk: m.Disk, HasTwin: m.HasTwin}, inv)
	// found has the disks that could be the second. With named it is the job that says so.
	found, named := matching(m.Hints, seconds), m.Disk != nil || m.Hints != api.DiskHints{}
	if m.Disk != nil {
		disk, ok := identity.FindDisk(*m.Disk, seconds.Disks)
		if found = []api.Disk{disk}; !ok {
			return c, noMirror(seconds, "its second disk %s is gone, or cannot be told from another; %s, or pass --mirror=false", describe(*m.Disk), advice)
		}
	}
	if named && len(found) == 1 {
		roots.Disks = without(roots.Disks, found[0])
		roots.Ignored = append(roots.Ignored, api.IgnoredDisk{Name: found[0].Name, Reason: "the mirror's second disk"})
	}
	pair := matching(job.Hints, roots)
	both := job.Disk == nil && job.Hints != (api.DiskHints{}) && len(pair) == 2
	// Hints that happen to match a data disk or a USB drive as well are as ambiguous as they are with no mirror.
	if both && (slices.Equal(pair, found) && named || !named && alike(pair[0], pair[1]) && pair[0].Removable == pair[1].Removable) {
		// A least size alone is no sign that both are meant.
		return Choice{Root: pair[0], Mirror: &pair[1], Guessed: !named && job.Hints == api.DiskHints{MinSizeGiB: job.Hints.MinSizeGiB}}, nil
	}
	if c.Root, err = rootDisk(job, roots); err != nil {
		return c, err
	}
	found, how := without(found, c.Root), "match its hints"
	if !named {
		if slices.ContainsFunc(inv.Ignored, func(device api.IgnoredDisk) bool { return device.Starting }) {
			return c, noMirror(seconds, "some storage is still starting; retry, or %s", advice)
		}
		found, how = slices.DeleteFunc(found, func(disk api.Disk) bool { return disk.Removable || !alike(c.Root, disk) }), "are of its size and kind"
	}
	if len(found) != 1 {
		return c, noMirror(seconds, "beside the root disk %s, %d disks %s; %s, by its serial number, WWN or device path", c.Root.Name, len(found), how, advice)
	}
	c.Mirror, c.Guessed = &found[0], !named
	return c, nil
}

// matching returns the disks that match hints, in an order that is the same in every boot.
func matching(hints api.DiskHints, inv *api.Inventory) []api.Disk {
	disks := slices.DeleteFunc(slices.Clone(inv.Disks), func(disk api.Disk) bool { return !matches(hints, disk) })
	slices.SortFunc(disks, func(a, b api.Disk) int { return cmp.Or(cmp.Compare(a.BusPath, b.BusPath), cmp.Compare(a.Name, b.Name)) })
	return disks
}

func without(disks []api.Disk, one api.Disk) []api.Disk {
	return slices.DeleteFunc(disks, func(disk api.Disk) bool { return disk == one })
}

// alike allows for the 1% by which drives of one nominal size differ.
func alike(a, b api.Disk) bool {
	small, large := min(a.SizeBytes, b.SizeBytes), max(a.SizeBytes, b.SizeBytes)
	return large-small <= small/100 && a.Rotational == b.Rotational && a.SectorSize == b.SectorSize
}

// among reports whether a disk of the inventory is one of some that were seen earlier.
func among(earlier []api.Disk, inv *api.Inventory, disk api.Disk) bool {
	return slices.ContainsFunc(earlier, func(known api.Disk) bool {
		found, ok := identity.FindDisk(known, inv.Disks)
		return ok && found == disk
	})
}

// openSecond opens a mirror's second disk, unless it is newly picked and may be in use.
func (a *agent) openSecond(job agentapi.Job, inv *api.Inventory, c Choice) (images.Device, error) {
	disk := *c.Mirror
	device, err := a.machine.OpenDisk(disk)
	if err != nil || job.Mirror.Disk != nil {
		return device, err
	}
	why := whyShared(job, inv, disk, device)
	oldHalf := among(job.Halves, inv, disk) && images.MirrorOf(device) != ""
	if why == "" && c.Guessed && !oldHalf && !among(job.Mirror.Wiped, inv, disk) && !images.Blank(device) {
		why = "it is not blank; if its data can go, name it with --mirror-disk"
	}
	if why != "" {
		device.Close()
		return nil, noMirror(inv, "%s would be the second disk, but %s", disk.Name, why)
	}
	return device, nil
}

// staleHalves returns the disks that a write would leave as halves of the host's old mirror, from which the
// old OS could boot, or be assembled under the new one. It refuses a half that the job has no consent to clear.
func (a *agent) staleHalves(job agentapi.Job, inv *api.Inventory, c Choice) (stale []api.Disk, err error) {
	arrays, own := map[api.Disk]string{}, map[string]bool{}
	for _, disk := range inv.Disks {
		if disk.Restriction != "" && disk.Restriction != api.DiskReadOnly {
			continue
		}
		if device, err := a.machine.OpenDisk(disk); err == nil { // surveyDisks warns of one that does not open
			arrays[disk] = images.MirrorOf(device)
			device.Close()
		}
		// Going by the array finds a disk that the OS has put in place of a failed one.
		own[arrays[disk]] = own[arrays[disk]] || among(job.Halves, inv, disk)
	}
	for _, disk := range inv.Disks {
		switch array := arrays[disk]; {
		case array == "" || c.Has(disk):
		case own[array] && !kept(job.Keep, disk):
			stale = append(stale, disk)
		default:
			return nil, oldMirror(disk)
		}
	}
	return stale, nil
}

func oldMirror(disk api.Disk) error {
	return api.Errorf(api.CodeDiskFailed, "%s is half of an earlier mirror, which could boot or be mounted in place of the new OS, so no disk was changed; "+
		"take it off the keep list if it is there, and name it with --mirror-disk or have it wiped", describe(disk)).Because(api.ReasonOldMirror)
}

// CheckKeptHalves refuses a job that could not clear one of these halves of a mirror. It touches no disk.
func CheckKeptHalves(job agentapi.Job, inv *api.Inventory, halves []api.Disk) error {
	for _, disk := range inv.Disks {
		if kept(job.Keep, disk) && among(halves, inv, disk) {
			return oldMirror(disk)
		}
	}
	return nil
}

func (a *agent) clearHalves(ctx context.Context, stale []api.Disk) error {
	for _, disk := range stale {
		device, err := a.machine.OpenDisk(disk)
		if err == nil {
			_, err = images.Wipe(ctx, device, images.WipeOptions{Mode: api.CleanMetadata})
			device.Close()
		}
		if err != nil {
			return fmt.Errorf("clearing the old mirror's half on %s: %w", disk.Name, err)
		}
		a.log.printf("cleared the old mirror's half on %s", describe(disk))
	}
	return nil
}
