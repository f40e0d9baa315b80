package provisioner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// simController is a RAID controller. The OS sees its volumes and its direct drives, which are among the machine's disks.
type simController struct {
	// Controller has its ways, and neither drives nor volumes.
	api.Controller
	givesWWN, erases bool
	// readAt is when hostd last read it, and unread is set if its last try failed.
	readAt time.Time
	unread bool
	// bays has the physical drives. What is written to a volume, or wiped, is passed on to its drives when it is deleted.
	bays    []*simDisk
	volumes []*simDisk
	made    int
}

// simVolume is set in a disk that a controller makes of its drives.
type simVolume struct {
	api.Volume
	// partial is set if it takes only the start of each drive, so that no wipe of it reaches the rest.
	partial bool
}

// simVolumeChange has one of its fields.
type simVolumeChange struct {
	deletes  *api.Volume
	prepares []string
	creates  *drivers.NewVolume
	erases   *simDisk
}

const simDriveSize = 500 << 30

var simBays = []string{"0", "1", "2"}

// newController replaces the controller, if there is one, with one whose drives hold a stranger's data.
func (m *simMachine) newController() {
	for _, d := range m.disks {
		if m.behindController(d) {
			m.hide(d)
		}
	}
	r := m.s.chance("controller of "+m.board, 0)
	c := &simController{givesWWN: r.IntN(2) == 0, Controller: api.Controller{
		ID: "raid", Levels: []api.RAIDLevel{api.RAID0, api.RAID1}, Staged: r.IntN(5) > 1, NeedsPower: r.IntN(4) == 0, TakesDirect: r.IntN(2) == 0,
	}}
	c.OneAtATime, c.erases, m.raid = c.Staged && r.IntN(2) == 0, !c.Staged && r.IntN(4) > 0, c
	for range simBays {
		c.bays = append(c.bays, m.s.newDrive())
	}
	inVolume := anyOf(r, 0, 2, 2, 3)
	if inVolume > 0 {
		m.makeVolume(drivers.NewVolume{Level: api.RAID0, Drives: simBays[:inVolume]})
	}
	for _, d := range c.bays[inVolume:] {
		if r.IntN(4) > 0 {
			m.fit(d)
		}
	}
}

func (s *simulation) newDrive() *simDisk {
	d := s.newDisk()
	d.size = simDriveSize
	return d
}

func (c *simController) drives(ids []string) (drives []*simDisk) {
	for _, id := range ids {
		drives = append(drives, c.bays[slices.Index(simBays, id)])
	}
	return drives
}

func (c *simController) volumeOn(bay string) *simDisk {
	if i := slices.IndexFunc(c.volumes, func(d *simDisk) bool { return slices.Contains(d.volume.Drives, bay) }); i >= 0 {
		return c.volumes[i]
	}
	return nil
}

func (m *simMachine) behindController(d *simDisk) bool {
	return m.raid != nil && (d.volume != nil || slices.Contains(m.raid.bays, d))
}

// plainDisks are those that a person can take out by themselves. A machine always has one.
func (m *simMachine) plainDisks() []*simDisk {
	return slices.DeleteFunc(slices.Clone(m.disks), m.behindController)
}

// hiddenDrives are the drives, and the parts of drives, that the OS does not see.
func (m *simMachine) hiddenDrives() (hidden []*simDisk) {
	if m.raid == nil {
		return nil
	}
	for i, d := range m.raid.bays {
		v := m.raid.volumeOn(simBays[i])
		if (v == nil || v.volume.partial) && !slices.Contains(m.disks, d) {
			hidden = append(hidden, d)
		}
		if v == nil && d.start != nil {
			hidden = append(hidden, d.start)
		}
	}
	return hidden
}

func (m *simMachine) disksAndDrives() []*simDisk {
	all := slices.Clone(m.disks)
	if m.raid != nil {
		for _, d := range m.raid.bays {
			if all = append(all, d); d.start != nil {
				all = append(all, d.start)
			}
		}
	}
	return all
}

// trace notes that hostd can know which drives a write reaches. Its BMC may have failed to say, and a backend does not tell what it wipes.
func (m *simMachine) trace(d *simDisk) {
	if c := m.raid; m.behindController(d) && !m.backend && !c.unread && (c.readAt.IsZero() || d.fittedAt.Before(c.readAt)) {
		d.traced = true
	}
}

// untrace notes that hostd has been told to forget what is on the drives, or has lost what it knew.
func (m *simMachine) untrace() {
	for _, d := range m.disksAndDrives() {
		d.traced = false
	}
}

// tracedDrives are the hidden drives that hostd can know to be less clean than a level.
func (m *simMachine) tracedDrives(level api.DiskState) []*simDisk {
	return slices.DeleteFunc(m.hiddenDrives(), func(d *simDisk) bool { return !d.traced || cleaner(d.level, level) == d.level })
}

// takeOn gives a disk the data of another, if that is dirtier.
func (d *simDisk) takeOn(other *simDisk) {
	if cleaner(d.level, other.level) != other.level || (other.level == api.DisksDirty && other.tenant != "") {
		if d.level, d.tenant, d.claim = other.level, other.tenant, other.claim; other.traced {
			d.host = other.host
		}
	}
}

// makeVolume erases nothing, so the volume shows what its drives held.
func (m *simMachine) makeVolume(want drivers.NewVolume) *simDisk {
	c, size := m.raid, want.SizeBytes
	if size == 0 {
		size = simDriveSize - 1<<28
		if want.Level == api.RAID0 {
			size *= int64(len(want.Drives))
		}
	}
	c.made++
	d := &simDisk{serial: fmt.Sprintf("volume%d-of-%s", c.made, c.bays[0].serial), size: size, level: api.DisksErased, volume: &simVolume{
		Volume: api.Volume{ID: "v" + want.Drives[0], Level: want.Level, SizeBytes: size, Drives: want.Drives}, partial: want.SizeBytes > 0,
	}}
	if c.givesWWN {
		d.volume.WWN = fmt.Sprintf("6%031x", m.s.chance(d.serial, 0).Uint64())
	}
	for _, drive := range c.drives(want.Drives) {
		m.hide(drive)
		if d.takeOn(drive); drive.start != nil {
			d.takeOn(drive.start)
		}
	}
	host := d.host
	m.fit(d)
	d.host, c.volumes = host, append(c.volumes, d)
	m.disks = append([]*simDisk{d}, m.disks[:len(m.disks)-1]...) // so that it becomes the root disk
	return d
}

// deleteVolume erases nothing, so the drives keep what the volume held.
func (m *simMachine) deleteVolume(d *simDisk) {
	for _, drive := range m.raid.drives(d.volume.Drives) {
		if !d.changed {
			break
		}
		if drive.start = nil; d.volume.partial {
			drive.start = &simDisk{serial: "the start of " + drive.serial}
			drive = drive.start
		}
		drive.level, drive.tenant, drive.claim, drive.host, drive.traced = d.level, d.tenant, d.claim, d.host, d.traced
	}
	if d.traced && d.level == api.DisksDirty {
		m.s.reached["tenant's data in no volume"] = true
	}
	m.hide(d)
	m.raid.volumes = slices.DeleteFunc(m.raid.volumes, func(other *simDisk) bool { return other == d })
}

// lost returns the disks that the OS would no longer see after a change.
func (m *simMachine) lost(c simVolumeChange) []*simDisk {
	bays := c.prepares
	if c.creates != nil {
		bays = c.creates.Drives
	}
	return slices.DeleteFunc(slices.Clone(m.disks), func(d *simDisk) bool {
		if d.volume != nil {
			return c.deletes == nil || !c.deletes.Same(d.volume.Volume)
		}
		return !slices.Contains(m.raid.drives(bays), d)
	})
}

// overwritten is lost, with the hidden drives that a change puts in a volume.
func (m *simMachine) overwritten(c simVolumeChange) []*simDisk {
	if c.creates != nil {
		return m.raid.drives(c.creates.Drives)
	}
	return m.lost(c)
}

func (m *simMachine) canCreate(want *drivers.NewVolume) bool {
	return !slices.ContainsFunc(want.Drives, func(bay string) bool { return m.raid.volumeOn(bay) != nil }) &&
		(m.raid.TakesDirect || len(m.lost(simVolumeChange{creates: want})) == 0)
}

func (m *simMachine) changeVolumes(c *simChange) {
	switch {
	case c.erases != nil:
		c.erases.wipe(api.CleanFull)
		c.erases.start, m.s.reached["drive erases itself"] = nil, true
		if m.host != nil {
			m.host.wipes = append([]*simWipe{{serial: c.erases.serial, mode: simDriveErase}}, m.host.wipes...)
		}
	case c.creates == nil:
		for _, d := range m.lost(c.simVolumeChange) {
			if d.volume == nil {
				m.hide(d)
			} else {
				m.deleteVolume(d)
			}
		}
	case !m.canCreate(c.creates):
		m.failed[c.ID] = true
	case m.answersFor(c):
		d := m.makeVolume(*c.creates)
		d.noticed, d.passesFor, m.s.reached["volume made by a conform"] = true, "", true
		if d.level == api.DisksDirty && d.tenant != "" {
			m.s.reached["new volume shows a tenant's data"] = true
		}
	default:
		m.makeVolume(*c.creates).host = nil
	}
}

// awake returns the error of a controller that cannot be reached now.
func (m *simMachine) awake() error {
	switch {
	case !m.raid.NeedsPower:
	case m.power == api.PowerOff:
		return api.Errorf(api.CodeNeedsPower, "simulated")
	case m.starting:
		return api.Errorf(api.CodeBMCBusy, "simulated")
	}
	return nil
}

func (h *simHandle) Controllers(ctx context.Context) (_ []api.Controller, err error) {
	defer func() {
		h.d.s.mu.Lock()
		defer h.d.s.mu.Unlock()
		if c := h.m.raid; c != nil && !h.d.crashed {
			c.readAt, c.unread = h.m.askedAt, err != nil
		}
	}()
	return simCall(ctx, h, "read the controllers", func(m *simMachine) ([]api.Controller, error) {
		if m.raid == nil {
			return nil, nil
		}
		if err := m.awake(); err != nil {
			return nil, err
		}
		if c := m.host.conform; c != nil {
			c.intent.underWay = true
		}
		c := m.raid.Controller
		for i, d := range m.raid.bays {
			c.Drives = append(c.Drives, api.Drive{ID: simBays[i], Serial: d.serial, SizeBytes: d.size, Direct: slices.Contains(m.disks, d), Erasable: m.raid.erases})
		}
		for _, d := range m.raid.volumes {
			c.Volumes = append(c.Volumes, d.volume.Volume)
		}
		return []api.Controller{c}, nil
	})
}

func (h *simHandle) changeVolumes(ctx context.Context, what string, change simVolumeChange) (drivers.Change, error) {
	return simCall(ctx, h, "change volumes", func(m *simMachine) (drivers.Change, error) {
		c := &simChange{Change: drivers.Change{Area: api.AreaRAID}, what: what, simVolumeChange: change}
		other, want := m.unfinishedIn(api.AreaRAID), change.creates
		switch err := m.awake(); {
		case err != nil:
			return drivers.Change{}, err
		case other != nil && other.what != what && m.raid.OneAtATime:
			return other.Change, nil
		case want == nil && len(m.lost(change)) == 0:
			return c.Change, nil
		case want == nil, m.canCreate(want):
			return m.accept(c, m.raid.Staged)
		}
		if d := m.raid.volumeOn(want.Drives[0]); d != nil && d.volume.Level == want.Level && slices.Equal(d.volume.Drives, want.Drives) {
			return c.Change, nil
		}
		return drivers.Change{}, api.Errorf(api.CodeBMCRefused, "simulated")
	})
}

func (h *simHandle) PrepareDrives(ctx context.Context, _ string, drives []string) (drivers.Change, error) {
	return h.changeVolumes(ctx, fmt.Sprint("the preparing of ", drives), simVolumeChange{prepares: drives})
}

func (h *simHandle) CreateVolume(ctx context.Context, _ string, volume drivers.NewVolume) (drivers.Change, error) {
	return h.changeVolumes(ctx, fmt.Sprint("the new volume ", volume), simVolumeChange{creates: &volume})
}

func (h *simHandle) DeleteVolume(ctx context.Context, _ string, volume api.Volume) (drivers.Change, error) {
	return h.changeVolumes(ctx, fmt.Sprint("the delete of ", volume), simVolumeChange{deletes: &volume})
}

func (h *simHandle) EraseDrive(ctx context.Context, _, bay string) (drivers.Change, error) {
	return simCall(ctx, h, "erase a drive", func(m *simMachine) (drivers.Change, error) {
		d := m.raid.drives([]string{bay})[0]
		c := &simChange{Change: drivers.Change{Area: api.AreaRAID, ID: fmt.Sprint(m.calls)}, what: "the erase of " + d.serial, simVolumeChange: simVolumeChange{erases: d}}
		switch err := m.awake(); {
		case err != nil:
			return drivers.Change{}, err
		case m.running != nil:
			return drivers.Change{}, api.Errorf(api.CodeBMCBusy, "simulated")
		case !m.raid.erases || m.raid.volumeOn(bay) != nil:
			return drivers.Change{}, api.Errorf(api.CodeBMCRefused, "simulated")
		}
		m.s.checkIntent(m, simJob{simWork: simWork{wipe: api.CleanFull}, targets: []*simDisk{d}, askedAt: m.askedAt})
		m.run(c)
		return c.Change, nil
	})
}
