package provisioner

import (
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// simHalf says which mirror a disk is half of.
type simHalf struct {
	// array is the host name of the write that made it.
	array string
	// of is the host whose daemon must still know that the disk is a half.
	of *simObject
}

// mirroring has a few of all requests to write ask for a mirror, wherever they go.
func (s *simulation) mirroring(hostname string) (m api.Mirroring) {
	if s.chance("mirror "+hostname, 0).IntN(20) == 0 {
		m.Mirror = new(true)
	}
	s.mirrors[hostname] = m
	return m
}

// fitMirror has more of them ask where a machine has the disks, and some drop a mirror that it has.
func (s *simulation) fitMirror(order *api.Provision, m *simMachine) {
	switch r := s.chance("mirror on "+order.Hostname, 0); {
	case slices.ContainsFunc(m.disks, func(d *simDisk) bool { return d.half.array != "" }):
		order.Mirror = anyOf(r, nil, nil, new(false), new(false), new(true))
	case m.backend || len(m.disks) < 2 || r.IntN(3) > 0:
	default:
		last := m.disks[len(m.disks)-1].serial
		order.Mirror, order.MirrorDisk.Serial = new(true), anyOf(r, "", last, last, anyOf(r, m.disks...).serial)
	}
	s.mirrors[order.Hostname] = order.Mirroring
}

// rebuildMirror follows a request for a mirror. It lets that be written, perhaps changes something, and rebuilds.
func (s *simulation) rebuildMirror() {
	wait := func(s *simulation) { s.pass(3 * time.Minute) }
	change := anyOf(s.dice, idle, idle, idle, (*simulation).changeDisks, (*simulation).changeDisks, onHost((*simulation).editKeepList))
	s.next(wait, change, asking(api.VerbRebuild), wait, asking(api.VerbRebuild))
}

// checkMirror holds a write against what its request said of a mirror.
func (s *simulation) checkMirror(m *simMachine, job simJob) {
	write, second := job.write, job.second
	hostname, _, _ := strings.Cut(write, "-") // the claims of a batch are numbered
	asked, named := s.mirrors[hostname].Mirror, s.mirrors[hostname].MirrorDisk.Serial
	switch {
	case asked != nil && *asked != (second != nil):
		s.failf("%s began to write %s with the second disk %v, and its request had mirror=%v", m.name, write, second, *asked)
	case second == nil:
		return
	case asked == nil && !slices.ContainsFunc(job.intents, func(i *simIntent) bool { return i.verb == api.VerbRebuild }):
		s.failf("by surprise: %s began to mirror %s, and nobody has asked it for a mirror", m.name, write)
	case named != "" && named != second.serial:
		s.failf("by surprise: %s began to mirror %s on %s, and its request named %s", m.name, write, second.serial, named)
	case asked == nil:
		s.reached["mirror kept by a rebuild"] = true
	}
	s.reached["mirror written"] = true
}

// planMirror completes the plan of a job that has a mirror. It returns the two disks, or none to refuse.
func (a *simAgent) planMirror(order *agentapi.Job) []*simDisk {
	if order.Draft != nil {
		a.s.failf("the agent of %s was given a draft for a mirror", a.name)
	}
	choice, err := agent.Choose(*order, a.inventory())
	if err != nil {
		a.s.reached["no pair of disks for a mirror"] = true
		return nil
	}
	find := func(disk api.Disk) *simDisk {
		return a.disks[slices.IndexFunc(a.disks, func(d *simDisk) bool { return d.serial == disk.Serial })]
	}
	second := find(*choice.Mirror)
	switch {
	case !choice.Guessed, second.level != api.DisksDirty, second.half.array != "" && slices.Contains(order.Halves, *choice.Mirror):
	case !slices.Contains(order.Mirror.Wiped, *choice.Mirror):
		return nil
	case second.seems() == api.DisksDirty && second.noticed:
		a.s.failf("by surprise: %s was told that %s is wiped, and so free for a mirror", a.name, second)
	}
	return []*simDisk{find(choice.Root), second}
}

// staleHalves returns the halves of old mirrors beside the disks that a job writes. ok is false if the job may not clear them all.
func (a *simAgent) staleHalves(order *agentapi.Job, written, free []*simDisk) (stale []*simDisk, ok bool) {
	own := map[string]bool{}
	for _, d := range a.disks {
		listed := slices.Contains(order.Halves, d.describe())
		if own[d.half.array] = own[d.half.array] || listed; !listed && d.half.of == a.host && a.forgottenAt.IsZero() {
			a.s.failf("hostd has forgotten that %s of %s is half of a mirror", d.serial, a.name)
		}
	}
	for _, d := range a.disks {
		if a.old || d.half.array == "" || slices.Contains(written, d) {
			continue
		}
		if stale = append(stale, d); !own[d.half.array] || !slices.Contains(free, d) {
			return nil, false
		}
	}
	return stale, true
}

// beginMirror does to the halves of mirrors what a write does.
func (m *simMachine) beginMirror(job simJob) {
	m.s.checkMirror(m, job)
	for _, d := range job.targets {
		if d.half.array != "" && d != job.targets[0] && d != job.second {
			m.s.reached["stale half cleared"] = true
		}
		d.half = simHalf{}
	}
	if job.second != nil {
		job.second.fill(m.host, job.claim)
		job.second.half, job.targets[0].half = simHalf{job.write, m.host}, simHalf{job.write, m.host}
	}
}
