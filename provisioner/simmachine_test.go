package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// simMachine is the truth about a machine, which the daemon's opinion is checked against.
type simMachine struct {
	s    *simulation
	name string
	// backend machines are written by their driver, and the others by an agent.
	backend bool
	host    *simObject

	power    api.Power
	nextBoot drivers.Device
	media    string
	disks    api.DiskState
	// writer is the host name of the last OS that was written since enrolment.
	writer    string
	job       simJob
	stopAgent context.CancelFunc

	calls      int64
	askedAt    time.Time
	faultOneIn int
	fault      simFault
	faultUntil time.Time
}

// simWork is what a job does to the disks, if anything. Every request to write
// has a host name of its own, which tells whose write it is.
type simWork struct {
	write string
	wipe  api.CleaningMode
}

type simJob struct {
	simWork
	id     string
	endsAt time.Time
	over   bool
}

func (s *simulation) buildRack() {
	faultOneIn := anyOf(s.dice, 15, 60, 1000)
	for i := range 2 + s.dice.IntN(3) {
		s.machines = append(s.machines, &simMachine{
			s: s, name: fmt.Sprint("m", i), backend: s.oneIn(2), faultOneIn: faultOneIn,
			power: api.PowerOff, disks: api.DisksDirty, stopAgent: func() {},
		})
	}
}

func (m *simMachine) inventory() *api.Inventory {
	return &api.Inventory{System: api.System{Serial: "serial-" + m.name}, Disks: []api.Disk{{Name: "sda", Serial: "disk-" + m.name}}}
}

func (m *simMachine) setPower(want api.Power) {
	if m.power == want {
		return
	}
	m.s.logf("  %s: power %s", m.name, want)
	m.power = want
	m.stopAgent()
	if !m.backend {
		m.job = simJob{}
	}
	if want == api.PowerOn && m.nextBoot == drivers.DeviceCD && m.media != "" {
		var ctx context.Context
		ctx, m.stopAgent = context.WithCancel(context.Background())
		go m.runAgent(ctx, m.media)
	}
	if want == api.PowerOn {
		m.nextBoot = drivers.DeviceDisk
	}
}

// begin starts a job in place of any other.
func (m *simMachine) begin(id string, work simWork) {
	by := "agent "
	if m.backend {
		by = "backend "
	}
	m.job = simJob{simWork: work, id: id, endsAt: time.Now().Add(upTo(m.s.chanceNow(m.name), anyOf(m.s.chanceNow(by), time.Second, time.Second, 15*time.Second)))}
	switch {
	case work.write != "":
		m.s.logf("  %s: writing %s", m.name, work.write)
		m.s.reached[by+"write"] = true
		m.disks, m.writer = api.DisksDirty, work.write
	case work.wipe != "":
		m.s.logf("  %s: wiping (%s)", m.name, work.wipe)
		m.s.reached[by+string(work.wipe)] = true
	}
	m.s.checkIntent(m, work)
}

func (m *simMachine) finish() {
	switch {
	case m.job.over:
	case m.job.wipe == api.CleanFull:
		m.disks = api.DisksErased
	case m.job.wipe != "" && m.disks != api.DisksErased:
		m.disks = api.DisksCleared
	case m.job.write != "" && m.backend:
		m.setPower(api.PowerOn)
	}
	m.job.over = true
}

// reach calls the daemon until it answers, as an agent does, and reports
// whether the boot goes on. The caller holds s.mu.
func (m *simMachine) reach(ctx context.Context, call func(Boots) error) bool {
	for s := m.s; ctx.Err() == nil; {
		var err error
		if d, up := s.daemon, s.up; d.crashed {
			s.unlocked(func() {
				select {
				case <-up:
				case <-ctx.Done():
				}
			})
		} else if s.unlocked(func() { err = call(d.p.Boots()) }); !api.HasCode(err, api.CodeUnavailable) {
			return err == nil && ctx.Err() == nil
		}
		s.unlocked(func() { simSleep(ctx, upTo(s.chanceNow(m.name), 5*time.Second)) })
	}
	return false
}

// runAgent is one boot of the ramdisk. It ends with the power.
func (m *simMachine) runAgent(ctx context.Context, iso string) {
	s, r := m.s, m.s.chanceNow(m.name)
	simSleep(ctx, upTo(r, 5*time.Second))
	s.mu.Lock()
	defer s.mu.Unlock()
	var config agentapi.BootConfig
	booted := m.reach(ctx, func(b Boots) error {
		parts := strings.Split(iso, "/")
		files, err := b.Files(ctx, parts[len(parts)-3], parts[len(parts)-2])
		if err != nil {
			return err
		}
		return json.Unmarshal(files.Config, &config)
	})
	key, poll := fmt.Sprint(r.Uint64()), agentapi.Poll{Version: agentapi.Version}
	var job *agentapi.Job
	for booted {
		working, endsAt := job != nil && poll.Result == nil, m.job.endsAt
		var orders agentapi.Orders
		booted = m.reach(ctx, func(b Boots) error {
			agent, err := b.Agent(ctx, config.Token, key)
			if err != nil {
				return err
			}
			held, cancel := ctx, func() {}
			if working {
				held, cancel = context.WithDeadline(ctx, endsAt)
			}
			defer cancel()
			if orders, err = agent.Next(held, poll); held.Err() != nil {
				return nil
			}
			return err
		})
		switch {
		case !booted:
		case orders.Job != nil:
			job, poll.Job, poll.Result = orders.Job, orders.Job.ID, nil
			m.take(job)
		case working && !time.Now().Before(endsAt):
			if s.chanceNow(m.name).IntN(2*m.faultOneIn) == 0 {
				s.logf("  %s: the agent dies", m.name)
				return
			}
			poll.Result = m.result(job)
		}
	}
}

func (m *simMachine) take(job *agentapi.Job) {
	var work simWork
	switch job.Kind {
	case agentapi.JobWrite:
		work.write = job.FirstBoot.Hostname
	case agentapi.JobWipe:
		work.wipe = job.Cleaning
	default:
	}
	m.askedAt = time.Now()
	m.begin(job.ID, work)
}

func (m *simMachine) result(job *agentapi.Job) *agentapi.Result {
	inv := m.inventory()
	result := &agentapi.Result{Inventory: inv, RootDisk: &inv.Disks[0], Wiped: []agentapi.WipedDisk{{Disk: inv.Disks[0]}}}
	r := m.s.chanceNow("disk of " + m.name)
	if r.IntN(m.faultOneIn) != 0 {
		m.finish()
		return result
	}
	m.s.logf("  %s: the disk fails in a job to %s", m.name, job.Kind)
	m.job.over = true
	result.Wiped[0].Error = api.Errorf(api.CodeDiskFailed, "simulated")
	if job.Kind != agentapi.JobWipe || r.IntN(2) == 0 { // or else only the disk's own report says so
		result.Error = result.Wiped[0].Error
	}
	return result
}
