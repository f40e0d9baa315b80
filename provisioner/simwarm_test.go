package provisioner

import (
	"context"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// editWarm changes how many hosts a pool keeps warm. Often something then befalls a host that is warming or warm.
func (s *simulation) editWarm() {
	pool, n := s.some(api.KindPool), anyOf(s.dice, 0, 1, 1, 2)
	if pool == nil {
		return
	}
	if s.oneIn(2) { // idle agents are powered off, so that warming takes a boot
		s.pass(3 * time.Minute)
		for _, m := range s.machines {
			if h := s.storedHost(m); h != nil && !m.backend && h.Life.WipedTo(api.CleanMetadata) && s.oneIn(2) {
				s.focus, s.following, n = m, true, len(s.machines)
				s.changeDisks()
			}
		}
	}
	s.setWarm(pool, n)
	s.pass(upTo(s.dice, anyOf(s.dice, time.Second, 2*time.Second, 10*time.Second)))
	for _, m := range s.machines {
		if s.warmthOf(m) != "" && m.host.goneAt.IsZero() {
			s.focus, s.following = m, true
			anyOf(s.dice, onHost(deleteHost), (*simulation).createClaims, (*simulation).killWarmAgent, s.someInterruption())(s)
			return
		}
	}
}

func (s *simulation) setWarm(pool *simObject, n int) {
	simAsk(s, fmt.Sprintf("have %s keep %d warm", pool.key, n), func(ctx context.Context, p *Provisioner) (api.Pool, error) {
		return p.Pools().Patch(ctx, Call{}, pool.Ref, fmt.Appendf(nil, `{"spec":{"warm":%d}}`, n))
	})
}

func (s *simulation) storedHost(m *simMachine) *record.Host {
	if m.host == nil {
		return nil
	}
	return s.daemon.p.db.State().Host(m.host.UID)
}

func (s *simulation) warmthOf(m *simMachine) api.Warmth {
	if h := s.storedHost(m); h != nil {
		return h.Life.Warmth()
	}
	return ""
}

// killWarmAgent fails if hostd goes on showing the host as warm.
func (s *simulation) killWarmAgent() {
	m := s.focus
	if s.warmthOf(m) != api.Warm {
		return
	}
	boot := s.storedHost(m).Life.Boot.ID
	s.logf("the warm agent of %s dies", m.name)
	m.stopAgent()
	m.agentUp, m.job, s.reached["warm agent died"] = false, simJob{}, true
	s.pass(3 * time.Minute)
	if s.warmthOf(m) == api.Warm && s.storedHost(m).Life.Boot.ID == boot {
		s.failf("%s is shown as warm, and its agent is dead", m.name)
	}
}

// watchWarmth follows a host into and out of being kept warm, which it may be only while it is free.
func (s *simulation) watchWarmth(o *simObject, h *record.Host) {
	was, is := o.warmth, h.Life.Warmth()
	if o.warmth = is; was != is {
		s.logf("  %s: warmth is %q", o.machine.name, is)
	}
	switch {
	case is == api.WarmSuspended && h.Life.Warm.Error != nil:
		s.reached["warming failed"] = true
	case is == api.Warm || is == api.Warming:
		if h.Binding != nil || h.Life.Deleting() || !h.Life.WipedTo(api.CleanMetadata) || o.machine.backend || o.onHold {
			s.failf("%s is %s, and is no free host with an agent", o.machine.name, is)
		}
	case was != api.Warm && was != api.Warming:
	case h.Binding != nil:
		s.reached["claim bound while "+string(was)] = true
	case h.Life.Deleting():
		s.reached["delete while "+string(was)] = true
	case h.Life.Error != nil && h.Life.Error.Code == api.CodeUnknownDisk:
		s.reached["new disk found by warming"] = true
	}
}
