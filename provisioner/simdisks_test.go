package provisioner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// simDisk is one physical disk, wherever it is, or a RAID volume.
type simDisk struct {
	serial string
	size   int64
	volume *simVolume
	// start has what a volume that took only the start of this drive has left there.
	start *simDisk
	// changed is set once it has been written or wiped, and traced if hostd can know which drives that data is on.
	changed, traced bool
	// level is dirty, cleared or erased.
	level api.DiskState
	// tenant is whose data is on a dirty disk, and is empty for a stranger's. claim is set if the data is a claim's.
	tenant string
	claim  *simObject

	// The rest is about the machine that it is in.

	fittedAt time.Time
	// host is set if the disk has not left the machine since that host was enrolled or wrote to it.
	host *simObject
	// noticed is set once hostd has had the chance to learn that the disk is there, and is not clean.
	noticed bool
	// passesFor is a level that hostd cannot know to be untrue.
	passesFor api.DiskState
	// passesAs is a claim whose data hostd cannot know to have been replaced.
	passesAs *simObject
	// aheadOf names the last write that began on the disk before its image was verified.
	aheadOf string
	half    simHalf
}

var simLevels = []api.DiskState{api.DisksDirty, api.DisksCleared, api.DisksErased}

func cleaner(a, b api.DiskState) api.DiskState {
	return simLevels[max(0, slices.Index(simLevels, a), slices.Index(simLevels, b))]
}

// seems is the best that hostd may believe of the disk.
func (d *simDisk) seems() api.DiskState { return cleaner(d.level, d.passesFor) }

func (d *simDisk) String() string {
	switch {
	case d.level != api.DisksDirty:
		return fmt.Sprintf("%s (%s)", d.serial, d.level)
	case d.tenant == "":
		return d.serial + " (a stranger's data)"
	}
	return fmt.Sprintf("%s (data of tenant %s)", d.serial, d.tenant)
}

func (d *simDisk) describe() api.Disk {
	disk := api.Disk{Name: "/dev/" + d.serial, Serial: d.serial, SizeBytes: d.size}
	if d.volume != nil {
		disk.WWN = d.volume.WWN
	}
	return disk
}

// fill puts on the disk the data of whoever has the host, or of its claim.
func (d *simDisk) fill(host, claim *simObject) {
	d.level, d.passesFor, d.tenant, d.claim, d.host, d.noticed = api.DisksDirty, "", host.Tenant, claim, host, true
	if d.changed = true; claim != nil {
		d.tenant = claim.Tenant
	}
}

func (d *simDisk) useElsewhere() {
	d.level, d.tenant, d.claim, d.half = api.DisksDirty, "", nil, simHalf{}
	d.changed, d.traced = true, false
}

func (d *simDisk) wipe(mode api.CleaningMode) {
	d.level, d.tenant, d.claim, d.half = cleaner(d.level, api.DisksCleared), "", nil, simHalf{}
	if d.changed = true; mode == api.CleanFull {
		d.level, d.traced = api.DisksErased, false
	}
}

func (s *simulation) newDisk() *simDisk {
	s.parts++
	return &simDisk{serial: fmt.Sprint("disk", s.parts), size: 1 << 40, level: api.DisksDirty}
}

func (m *simMachine) newBoard() {
	m.s.parts++
	m.board = fmt.Sprint("board", m.s.parts)
	m.serial, m.mac = m.board, fmt.Sprintf("02:00:00:00:%02x:%02x", m.s.parts>>8, m.s.parts&0xff)
	m.boardAt = time.Now()
	m.meddle()
	m.newHardware()
}

// hasTwin reports whether hostd has been shown this sled and another of its chassis, and so can know that their serial number proves nothing.
func (m *simMachine) hasTwin() bool {
	enrolled := func(sled *simMachine) bool {
		m.s.pinBoard(sled)
		return sled.serial == simChassis && sled.host != nil && sled.host.goneAt.IsZero() && sled.host.board == sled.board
	}
	return enrolled(m) && slices.ContainsFunc(m.s.machines, func(other *simMachine) bool { return other != m && enrolled(other) })
}

// unplug cuts the power without hostd's knowing.
func (m *simMachine) unplug() {
	if m.agentUp {
		m.unpluggedAt = time.Now()
	}
	m.meddle()
	m.setPower(api.PowerOff)
}

func (m *simMachine) fit(d *simDisk) {
	m.s.logf("fit %s in %s", d.String(), m.name)
	d.fittedAt, d.host, d.noticed, d.passesFor, d.passesAs = time.Now(), nil, false, m.away[d].level, m.away[d].claim
	if d.half.of = nil; m.backend {
		d.passesFor = api.DisksErased // hostd never sees a backend's disks
	}
	m.disks = append(slices.Clip(m.disks), d)
}

func (m *simMachine) pull(d *simDisk) {
	m.hide(d)
	m.s.shelf = append(m.s.shelf, d)
}

// hide takes a disk out of the OS's sight.
func (m *simMachine) hide(d *simDisk) {
	if !slices.Contains(m.disks, d) {
		return
	}
	m.s.logf("take %s out of %s", d.String(), m.name)
	m.disks = slices.DeleteFunc(slices.Clone(m.disks), func(other *simDisk) bool { return other == d })
	m.away[d] = simDisk{level: d.seems(), claim: cmp.Or(d.claim, d.passesAs)}
	if m.job.running && slices.Contains(m.job.targets, d) {
		m.job.broken = append(m.job.broken, d)
	}
}

// distrust notes that hostd has been told that what it knew of the disks may be untrue.
func (m *simMachine) distrust() {
	clear(m.away)
	m.untrace()
	for _, d := range m.disksAndDrives() {
		d.passesFor, d.passesAs, d.noticed = "", nil, true
	}
}

// changeDisks adds, removes, swaps or returns a disk.
func (s *simulation) changeDisks() {
	m := s.someMachine()
	if m.host != nil && m.host.shown.state == api.StateAvailable && !s.oneIn(3) {
		s.next((*simulation).createClaims)
	}
	if s.oneIn(4) && m.power == api.PowerOn {
		s.reached["disk changed hot"] = true
	} else {
		m.unplug()
	}
	var next *simDisk
	if len(s.shelf) > 0 && !s.oneIn(3) {
		i := s.dice.IntN(len(s.shelf))
		next, s.shelf = s.shelf[i], slices.Delete(slices.Clone(s.shelf), i, i+1)
	}
	if s.oneIn(3) && next == nil && len(m.plainDisks()) > 1 {
		s.reached["disk removed"] = true
		m.pull(anyOf(s.dice, m.plainDisks()...))
		return
	}
	if len(m.plainDisks()) == 3 || s.oneIn(3) {
		s.reached["disk swapped"] = true
		m.pull(anyOf(s.dice, m.plainDisks()...))
	} else {
		s.reached["disk added"] = true
	}
	switch {
	case next == nil:
		next = s.newDisk()
	case slices.Contains(m.had, next):
		s.reached["disk returned"] = true
	default:
		s.reached["disk from another machine"] = true
	}
	if s.oneIn(3) {
		next.useElsewhere()
	}
	m.had = append(m.had, next)
	m.fit(next)
}

// changeBoard puts another motherboard, or a whole other machine, behind a BMC's address.
func (s *simulation) changeBoard() {
	m := s.someMachine()
	s.pinBoard(m)
	m.unplug()
	// A backup may be from before hostd knew of the twin.
	twin := m.hasTwin() && s.backup == nil
	if m.newBoard(); twin {
		m.serial = simChassis
	}
	m.media, m.nextBoot, m.everyBoot, m.picked = "", "", "", false
	s.logf("%s now has %s", m.name, m.board)
	if s.oneIn(2) {
		s.reached["motherboard swapped"] = true
	} else {
		s.reached["machine swapped"] = true
		for _, d := range m.plainDisks() {
			m.pull(d)
			m.fit(s.newDisk())
		}
		if m.raid != nil {
			m.newController()
		}
		if m.host != nil && m.host.due.IsZero() && s.oneIn(2) { // a delete may have powered the old one off already
			m.setPower(api.PowerOn)
		}
	}
	if !s.oneIn(3) {
		s.next(onHost((*simulation).replaceHardware))
	}
}

// pinBoard notes which machine a host stands for, unless hostd has yet to ask its BMC and so takes any.
func (s *simulation) pinBoard(m *simMachine) {
	if m.host == nil || m.host.board != "" {
		return
	}
	if h := s.daemon.p.db.State().Host(m.host.UID); h != nil && h.Life.Registered && h.Repair == nil && slices.Contains(h.BMCMACs, m.mac) {
		m.host.board = m.board
	}
}

// checkBinding fails if a claim is given a machine with a disk that hostd could know to be dirty.
func (s *simulation) checkBinding(c *simObject, m *simMachine) {
	for _, d := range m.tracedDrives(c.level) {
		s.failf("handed on dirty: claim %s was bound to %s with %s in no volume", c.Ref, m.name, d.String())
	}
	if len(m.hiddenDrives()) > 0 {
		s.reached["claim bound with a drive in no volume"] = true
	}
	for _, d := range m.disks {
		switch {
		case d.seems() != api.DisksDirty:
		case d.noticed:
			s.failf("handed on dirty: claim %s was bound to %s with %s", c.Ref, m.name, d.String())
		default:
			s.reached["claim bound with an unnoticed disk"] = true
		}
	}
}

// checkHandOver runs when a write begins for a claim that does not run on the machine yet.
func (s *simulation) checkHandOver(c *simObject, m *simMachine) {
	looked := m.lookedAt.After(c.boundAt)
	for _, d := range m.disks {
		switch {
		case cleaner(d.level, c.level) == d.level, d.claim == c:
		case cleaner(d.passesFor, c.level) == d.passesFor, d.passesAs == c, looked && d.fittedAt.After(m.lookedAt):
			s.reached["disk that hostd cannot know of"] = true
		default:
			s.failf("handed on dirty: claim %s got %s with %s, from a pool that promises %s", c.Ref, m.name, d.String(), c.level)
		}
	}
}

// checkWriteAhead fails if an image that may prove bad is written over data that hostd could know of.
func (s *simulation) checkWriteAhead(m *simMachine, job simJob) {
	d := job.targets[0]
	if d.seems() == api.DisksDirty && d.aheadOf != job.write {
		s.failf("by surprise: %s began to write an unverified image over %s", m.name, d.String())
	}
	d.aheadOf, s.reached["write ahead of the checksum"] = job.write, true
}

// checkMove runs when a host has gone to another tenant.
func (s *simulation) checkMove(host *simObject, tenant string) {
	s.reached["move to another tenant"] = true
	for _, d := range append(host.machine.tracedDrives(api.DisksCleared), host.machine.disks...) {
		// A host that hostd has done nothing to goes as it came.
		if host.touched && (d.noticed || d.traced) && d.seems() == api.DisksDirty && d.tenant != tenant {
			s.failf("handed on dirty: %s went to tenant %s with %s", host.machine.name, tenant, d.String())
		}
	}
}

// dirtyDisks returns copies of the disks that have been dirty under the host for as long as they have been in it.
func (host *simObject) dirtyDisks() (dirty []simDisk) {
	for _, d := range append(host.machine.tracedDrives(api.DisksCleared), host.machine.disks...) {
		if d.level == api.DisksDirty && d.host == host {
			dirty = append(dirty, *d)
		}
	}
	return dirty
}

// checkWipeOutcome holds what a host's tombstone says of the wipe against the disks that it left.
func (s *simulation) checkWipeOutcome(host *simObject) {
	if n := len(host.wipes); host.wipeOutcome == api.OutcomeDone && host.keep == "" && (n == 0 || !host.wipes[n-1].recorded) {
		s.failf("the tombstone of %s says that the wipe was done, and that has no erasure record", host.machine.name)
	}
	for _, d := range host.leftDirty {
		if outcome := host.wipeOutcome; outcome == api.OutcomeDone || (outcome != api.OutcomeSkipped && d.tenant != "" && !host.spared) {
			s.failf("handed on dirty: %s has %s, and its tombstone says that the wipe was %s", host.machine.name, d.String(), outcome)
		}
	}
}
