package disks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// rounding is how much less of the same drive a controller may give to a volume of another level.
const rounding = 1 << 20

// Pass is one pass of a wipe over a machine that has a RAID controller.
type Pass struct {
	// Host has been through Look.
	Host  *record.Host
	Mode  api.CleaningMode
	Wiped []agentapi.WipedDisk
	// Controllers is nil if they could not be read, and Unread is why.
	Controllers []api.Controller
	Unread      *api.Error
	// Erases has each drive that was asked to erase itself, with nil if it did.
	Erases map[Slot]*api.Error
}

// Slot is where a drive is.
type Slot struct{ Controller, Drive string }

// Reach is what a pass did to the physical drives.
type Reach struct {
	// Extents replaces the host's.
	Extents []record.Extent
	// Beneath has the drives of each volume, by the name of the agent's disk.
	Beneath map[string]*api.Beneath
	// Drives are those that erased themselves or were not reached, and Missed those of them that hold data which was to go.
	Drives []api.DiskWipe
	Missed []api.Disk
}

// FoundNone reports whether an agent has looked, and the machine shows it no disk.
func FoundNone(result *agentapi.Result) bool {
	return result != nil && result.Inventory != nil && len(result.Inventory.Disks) == 0
}

// ToErase lists the drives that are to erase themselves: the free ones, which an OS could have used unseen, and the spares and
// foreign drives that are known to hold data. With a keep list there are none, since hostd cannot tell what a hidden drive was.
// Nor are there any in a pool's wipe of new volumes, whose consent does not cover a drive that was never wiped.
func (p Pass) ToErase() (slots []Slot) {
	if p.Mode != api.CleanFull || len(p.Host.Spec.KeepDisks) > 0 || p.Host.Upkeep.Only() != nil {
		return nil
	}
	for _, c := range p.Controllers {
		for _, d := range c.Drives {
			written := slices.ContainsFunc(p.Host.Extents, func(e record.Extent) bool { return e.State != "" && isOn(e, c.ID, d) })
			if d.Erasable && !d.Direct && len(volumesOn(c, d)) == 0 && (written || !d.Spare && !d.Foreign) {
				slots = append(slots, Slot{c.ID, d.ID})
			}
		}
	}
	return slots
}

// fate says what the agent did to a volume or a direct drive. Where some cannot be told apart, it counts as wiped only if all were.
func (p Pass) fate(of api.DataLoss) api.WipeResult {
	found := slices.DeleteFunc(slices.Clone(p.Wiped), func(w agentapi.WipedDisk) bool { return !CouldBe(w.Disk, of) })
	switch {
	case slices.ContainsFunc(found, func(w agentapi.WipedDisk) bool { return w.Spared != "" }):
		return api.DiskKept
	case len(found) == 0, slices.ContainsFunc(found, func(w agentapi.WipedDisk) bool { return w.Error != nil }):
		return api.DiskUnreached
	}
	alike := 0
	for _, c := range p.Controllers {
		for _, v := range c.Volumes {
			if of.Volume != nil && CouldBe(found[0].Disk, api.DataLoss{Volume: &v}) {
				alike++
			}
		}
	}
	if len(found) < alike {
		return api.DiskUnreached
	}
	return api.DiskWiped
}

// cover is how much of one drive a pass got to.
type cover struct {
	disk api.Disk
	// wiped are the disks on it that the agent wiped, and taken is how much of it they take.
	wiped []api.DataLoss
	taken int64
	// whole is set if every byte was reached, and filled if all were that a volume can have.
	whole, filled, kept bool
}

func (p Pass) coverOf(c api.Controller, d api.Drive) cover {
	cov := cover{disk: driveDisk(c.ID, d)}
	var shown []api.DataLoss
	if d.Direct {
		shown = append(shown, api.DataLoss{Controller: c.ID, Drive: &d})
	}
	for _, v := range volumesOn(c, d) {
		shown = append(shown, api.DataLoss{Controller: c.ID, Volume: &v})
	}
	for _, disk := range shown {
		switch fate := p.fate(disk); {
		case fate == api.DiskKept:
			cov.kept = true
		case fate != api.DiskWiped:
		case disk.Volume == nil:
			cov.whole = true
		case d.Health != "Critical": // a volume goes on without a member that has failed
			cov.wiped, cov.taken = append(cov.wiped, disk), cov.taken+drift.BytesPerDrive(*disk.Volume)
		}
	}
	cov.filled = len(cov.wiped) > 0 && len(cov.wiped) == len(shown) && cov.taken >= drift.UsableBytes(d)
	return cov
}

// reaches takes another volume for the extent's own only if the drive is full, since no BMC says where on a drive a volume lies.
func (c cover) reaches(e record.Extent) bool {
	return c.whole || (c.filled && c.taken >= e.Taken-rounding) ||
		slices.ContainsFunc(c.wiped, func(disk api.DataLoss) bool { return sameDisk(disk, diskOf(e)) })
}

// Reach works out what the pass did to each drive.
func (p Pass) Reach() Reach {
	r := Reach{Extents: slices.Clone(p.Host.Extents), Beneath: p.beneath()}
	present := make([]bool, len(r.Extents))
	for _, c := range p.Controllers {
		for _, d := range c.Drives {
			cov := p.coverOf(c, d)
			failure, asked := p.Erases[Slot{c.ID, d.ID}]
			erased := asked && failure == nil
			cov.whole = cov.whole || erased
			missed := false
			for i := range r.Extents {
				if e := &r.Extents[i]; isOn(*e, c.ID, d) {
					if present[i] = true; cov.reaches(*e) {
						e.State = p.after(e.State)
					}
					missed = missed || (p.owes(*e) && !cov.kept)
				}
			}
			note := ""
			if failure != nil { // only the code, since a driver's message can hold the BMC's address
				note = fmt.Sprintf(", and its own erase failed with %s", failure.Code)
			}
			switch {
			case erased:
				r.Drives = append(r.Drives, api.DiskWipe{Disk: cov.disk, Result: api.DiskWiped, Method: api.WipeDriveErase})
			case missed:
				r.miss(cov.disk, "holds data that the wipe did not reach"+note)
			case !cov.whole && !cov.kept && len(cov.wiped) == 0:
				r.Drives = append(r.Drives, api.DiskWipe{Disk: cov.disk, Result: api.DiskUnreached, Detail: "is beneath no disk that was wiped" + note})
			}
		}
	}
	why := "holds data and is no longer there"
	if p.Unread != nil {
		why = fmt.Sprintf("holds data that the wipe may have missed, since the BMC's list of volumes could not be read (%s)", p.Unread.Code)
	}
	for i, e := range r.Extents {
		if disk := driveDisk(e.Controller, e.Drive); !present[i] && p.owes(e) && !slices.ContainsFunc(r.Missed, func(d api.Disk) bool { return d.Name == disk.Name && d.Serial == disk.Serial }) {
			r.miss(disk, why)
		}
	}
	r.Extents = slices.DeleteFunc(r.Extents, func(e record.Extent) bool { return !e.Shown && e.State == "" })
	r.Drives = r.Drives[:min(len(r.Drives), maxDisks)]
	return r
}

func (r *Reach) miss(drive api.Disk, why string) {
	r.Missed, r.Drives = append(r.Missed, drive), append(r.Drives, api.DiskWipe{Disk: drive, Result: api.DiskUnreached, Detail: why})
}

// after is the state of an extent that the pass has reached.
func (p Pass) after(state api.DiskState) api.DiskState {
	if p.Mode == api.CleanFull || state == "" {
		return ""
	}
	return api.DisksCleared
}

// owes reports whether an extent is worse than the pass is to leave it.
func (p Pass) owes(e record.Extent) bool { return e.State != p.after(e.State) }

// Accept forgets the data that the pass has missed, on an operator's word.
func (p Pass) Accept(r *Reach) {
	r.Extents = slices.DeleteFunc(r.Extents, func(e record.Extent) bool {
		return p.owes(e) && (!e.Shown || p.Unread != nil || p.fate(diskOf(e)) != api.DiskKept)
	})
}

func (p Pass) beneath() map[string]*api.Beneath {
	all := map[string]*api.Beneath{}
	for _, w := range p.Wiped[:min(len(p.Wiped), maxDisks)] {
		var drives []api.ErasureDisk
		for _, c := range p.Controllers {
			for _, d := range c.Drives {
				if slices.ContainsFunc(volumesOn(c, d), func(v api.Volume) bool { return CouldBe(w.Disk, api.DataLoss{Volume: &v}) }) {
					disk := driveDisk(c.ID, d)
					drives = append(drives, api.ErasureDisk{Name: disk.Name, Serial: disk.Serial, Model: disk.Model, SizeBytes: disk.SizeBytes})
				}
			}
		}
		if drives != nil {
			all[Clip(w.Disk).Name] = &api.Beneath{Drives: drives}
		}
	}
	return all
}

// Err is why the wipe does not count, or nil if it has missed no data.
func (r Reach) Err() error {
	const maxNamed = 8
	var named []string
	for _, entry := range r.Drives {
		if d := entry.Disk; slices.Contains(r.Missed, d) && len(named) < maxNamed {
			named = append(named, fmt.Sprintf("the drive %s (serial %q) %s", d.Name, d.Serial, entry.Detail))
		}
	}
	if len(r.Missed) == 0 {
		return nil
	}
	if more := len(r.Missed) - len(named); more > 0 {
		named = append(named, fmt.Sprintf("%d more drives hold data too", more))
	}
	return api.Errorf(api.CodeDiskFailed, "%s; `hostctl host clean NAME --mode full` has a drive that is in no volume erase itself if the BMC can; "+
		"otherwise conform the host to a profile whose volumes fill the drive and clean it, or, if the data may stay or has been taken out, "+
		"run `hostctl host clean NAME --accept-missing-disks`", strings.Join(named, "; "))
}

// AddTo returns the agent's report with the drives in it.
func (r Reach) AddTo(agents *api.WipeReport) *api.WipeReport {
	report := *agents
	report.Disks = slices.Concat(agents.Disks, r.Drives[:min(len(r.Drives), record.MaxSummaryItems)])
	for i, entry := range agents.Disks {
		report.Disks[i].Beneath = r.Beneath[entry.Disk.Name]
	}
	return &report
}
