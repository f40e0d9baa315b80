package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// simMachine is the truth about what is behind one BMC address, which the daemon's opinion is checked against.
type simMachine struct {
	s    *simulation
	name string
	// backend machines are written by their driver, and the others by an agent.
	backend bool
	host    *simObject

	// board names the motherboard. serial is the same, except in the sleds of a chassis, which only their MACs tell apart.
	board, serial, mac string
	power              api.Power
	nextBoot           drivers.Device
	media              string
	simFirmware
	simHardware
	// boardAt is when the motherboard was fitted.
	boardAt time.Time
	// insertedAt is when the media was asked for. hostd does not know of any from before forgottenAt, a restore or a replace-hardware.
	insertedAt, forgottenAt time.Time
	// disks are those in the machine. The slice is replaced and never changed. had are all that ever were in it.
	disks, had []*simDisk
	// away has what each disk seemed to be when it was taken out, until an agent has told hostd that it is gone.
	away map[*simDisk]simDisk
	// unpluggedAt is when a person last cut the power under an agent.
	unpluggedAt time.Time

	os  *simOS
	job simJob
	// reported is the last job whose result has reached hostd, until it is known whether that counted.
	reported *simJob
	// disturbedAt is when a request last could have made hostd drop the result of a job.
	disturbedAt time.Time
	// lookedAt is when the agent of this boot last listed the disks for hostd.
	lookedAt  time.Time
	agentUp   bool
	stopAgent context.CancelFunc
	handOver  *simKexec

	calls      int64
	askedAt    time.Time
	faultOneIn int
	fault      simFault
	faultUntil time.Time
	// faultAt is when a call last met a fault.
	faultAt time.Time
	// settingsTake is how long the machine has to be on before its BMC takes a boot device again.
	settingsTake time.Duration
	onSince      time.Time
}

const simChassis = "chassis"

// simWork is what a job does to the disks, if anything. Every request to write
// has a host name of its own, which tells whose write it is.
type simWork struct {
	write string
	wipe  api.CleaningMode
}

func (w simWork) String() string {
	if w.write != "" {
		return "to write " + w.write
	}
	return "to wipe (" + string(w.wipe) + ")"
}

type simJob struct {
	simWork
	id          string
	host, claim *simObject
	intents     []*simIntent
	vendorData  []byte
	// targets are the disks that it changes, and broken those of them on which it fails.
	targets, broken []*simDisk
	wipes           []*simWipe
	// second is the second disk of a mirror.
	second *simDisk
	// listed are the disks in its result's inventory, if that has one.
	listed                      []*simDisk
	askedAt, endsAt, reportedAt time.Time
	// run is the host's when the result was reported.
	run uint64
	// restored is set if hostd has been restored from a backup since it began.
	running, restored bool
	// mayErase is set for a metadata wipe in which a drive may be told to erase itself.
	mayErase bool
	// ahead is set for a write of an image that is not verified yet, which leaves no OS.
	ahead bool
}

func (s *simulation) buildRack() {
	faultOneIn := anyOf(s.dice, 15, 60, 1000, 1000)
	s.conforms, s.holds = simHasHardware(s.seed), simHasHolds(s.seed)
	for i := range anyOf(s.dice, 1, 1, 1, 2, 2, 2, 3, 4) {
		m := &simMachine{
			s: s, name: fmt.Sprint("m", i), backend: s.oneIn(3), faultOneIn: faultOneIn,
			power: api.PowerOff, away: map[*simDisk]simDisk{}, stopAgent: func() {}, os: &simOS{},
		}
		if m.newBoard(); s.chance("chassis", 0).IntN(3) == 0 {
			m.serial = simChassis
		}
		for range 1 + s.dice.IntN(3) {
			m.disks = append(m.disks, s.newDisk())
		}
		if s.conforms && !s.oneIn(5) {
			m.newController()
		}
		m.had, s.machines = slices.Clone(m.disks), append(s.machines, m)
	}
}

func (m *simMachine) inventory() *api.Inventory {
	inv := &api.Inventory{System: api.System{Serial: m.serial}, NICs: []api.NIC{{MAC: m.mac}}}
	for _, d := range m.disks {
		inv.Disks = append(inv.Disks, d.describe())
	}
	return inv
}

func (m *simMachine) setPower(want api.Power) {
	if m.power == want {
		return
	}
	m.s.logf("  %s: power %s", m.name, want)
	m.power, m.agentUp, m.lookedAt = want, false, time.Time{}
	m.inRescue = false
	m.stopAgent()
	m.stopOS()
	m.handOver = nil
	if !m.backend {
		m.job = simJob{}
	}
	if want == api.PowerOff {
		m.cutChange()
	} else {
		m.onSince = time.Now()
		m.start()
	}
}

// boot is the end of a start.
func (m *simMachine) boot() {
	if m.nextBoot == drivers.DeviceCD && m.media != "" {
		var ctx context.Context
		ctx, m.stopAgent = context.WithCancel(context.Background())
		if strings.Contains(m.media, "/rescue/") {
			go m.runRescue(ctx, m.media)
		} else {
			go m.runAgent(ctx, m.media)
		}
	}
	if cmp.Or(m.nextBoot, drivers.DeviceDisk) == drivers.DeviceDisk {
		m.startOS()
	}
	if m.picked {
		m.runPicked()
	}
	m.nextBoot, m.picked = cmp.Or(m.everyBoot, drivers.DeviceDisk), false
}

func (m *simMachine) settingsPending() bool {
	if m.settingsTake > 0 && m.power == api.PowerOn && time.Since(m.onSince) > m.settingsTake {
		m.settingsTake, m.s.reached["pending settings applied"] = 0, true
	}
	return m.settingsTake > 0 || (m.blocksBoot && slices.ContainsFunc(m.staged, func(c *simChange) bool { return !c.written }))
}

// begin starts a job in place of any other.
func (m *simMachine) begin(job simJob) {
	s, by := m.s, "agent "
	if m.backend {
		by = "backend "
	}
	m.learn()
	r := s.chanceNow(m.name)
	longest := time.Second
	if job.simWork != (simWork{}) && r.IntN(3) == 0 {
		longest = 15 * time.Second
	}
	job.host, job.claim, job.running, job.endsAt = m.host, s.claimOn(m.host), true, time.Now().Add(upTo(r, longest))
	if job.simWork != (simWork{}) {
		s.logf("  %s: begins %s", m.name, job.simWork)
		if job.intents = s.checkIntent(m, job); !m.backend && m.host.leftAlone() { // a backend's job is a call
			s.failf("by surprise: the node of %s has been deleted, and it began %s", m.name, job.simWork)
		}
		m.overwriteOS()
	}
	if erase := job; job.mayErase {
		erase.wipe, s.reached["erase allowed in the first pass"] = api.CleanFull, true
		s.checkIntent(m, erase)
	}
	switch m.job = job; {
	case job.write != "":
		if s.reached[by+"write"] = true; job.ahead {
			s.checkWriteAhead(m, job)
		}
		c := job.claim
		if c != nil && !c.runs {
			s.checkHandOver(c, m)
		}
		m.host.touched = true
		job.targets[0].fill(m.host, c)
		m.beginMirror(job)
	case job.wipe != "":
		s.reached[by+string(job.wipe)] = true
	}
}

// finish ends the job, which has worked on all but its broken disks.
func (m *simMachine) finish() {
	job := &m.job
	if !job.running {
		return
	}
	job.running = false
	switch {
	case job.wipe != "":
		for _, d := range m.disks {
			switch {
			case !m.backend && !slices.Contains(job.targets, d):
				d.host, d.half.of = nil, nil // it is kept, or came too late
			case m.backend || !slices.Contains(job.broken, d):
				d.wipe(job.wipe)
				job.wipes = append(job.wipes, &simWipe{serial: d.serial, mode: job.wipe})
			}
		}
		if m.backend {
			job.wipes = []*simWipe{{mode: job.wipe}}
		}
		job.host.wipes = append(slices.Clip(job.host.wipes), job.wipes...)
	case job.write != "" && !job.ahead && (m.backend || len(job.broken) == 0):
		for _, d := range m.disks { // an OS can write to them all
			if d.fill(job.host, job.claim); job.restored {
				d.host = nil
			} else {
				m.trace(d)
			}
		}
		if c := job.claim; c != nil && c.held == job.host && !job.restored {
			c.runs = true
		}
		if m.installOS(job); m.backend {
			m.setPower(api.PowerOn)
			m.startOS()
		}
	}
}

// report notes that the job's result has reached hostd.
func (m *simMachine) report() {
	if m.job.reportedAt.IsZero() && m.job.host != nil {
		m.job.reportedAt = time.Now()
		if h := m.s.storedHost(m); h != nil {
			m.job.run = h.Life.Run
		}
		m.reported = new(m.job)
	}
}

// learn draws the conclusions from a job whose result hostd has had time to store, and no reason to drop.
func (m *simMachine) learn() {
	s, job := m.s, m.reported
	if job == nil || time.Since(job.reportedAt) < 50*time.Millisecond {
		return
	}
	// hostd may ask the BMC about the drives before it stores the result.
	if h := s.storedHost(m); s.conforms && h != nil && h.Life.Run == job.run && h.Life.Task.Step != "" && !h.Life.Task.Halted {
		return
	}
	m.reported = nil
	host := job.host
	if host != m.host || !host.due.IsZero() || !host.pausedAt.IsZero() || job.askedAt.Before(m.disturbedAt) ||
		slices.ContainsFunc(host.intents, func(i *simIntent) bool { return i.byScope && job.askedAt.Before(s.settled(i.askedAt)) }) ||
		slices.ContainsFunc(s.gaps, func(gap simGap) bool { return gap.to.After(job.askedAt) }) {
		return
	}
	if job.listed != nil {
		maps.DeleteFunc(m.away, func(d *simDisk, _ simDisk) bool {
			return !slices.Contains(job.listed, d) && d.fittedAt.Before(job.askedAt)
		})
		for _, d := range m.disks {
			d.noticed = d.noticed || (d.fittedAt.Before(job.askedAt) && slices.Contains(job.listed, d))
		}
	}
	s.checkRecorded(job)
	host.touched = host.touched || len(job.wipes) > 0
	failed := !m.backend && len(job.broken) > 0
	if job.write != "" && failed {
		s.stop(host, false)
		return
	}
	s.useUp(host, "its job", func(i *simIntent) bool {
		return slices.Contains(job.intents, i) && (failed || i.simWork == job.simWork) && !job.ahead
	})
}
