package provisioner

import (
	"context"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

var simKexecSteps = []statemachine.Step{statemachine.StepPrepareKexec, statemachine.StepOfferKexec, statemachine.StepLoadKernel}

func init() {
	simGoals = append(simGoals,
		"kexec", "kexec failed", "kexec refused by an old agent", "kexec never answered", "kexec told no", "kexec after a lost yes", "power cut after a kexec",
		"restart at prepare-kexec", "restart at offer-kexec", "restart at load-kernel",
		"interruption at prepare-kexec", "interruption at offer-kexec", "interruption at load-kernel",
	)
}

// simKexec is a hand-over, from when the agent mounts a tenant's disk until the power is cut.
type simKexec struct {
	host      *simObject
	agentKey  string
	mountedAt time.Time
	// startedAt is when the agent was told yes, and refused is set once it has been told no.
	startedAt time.Time
	refused   bool
	// granted is set once hostd has stored a yes. If the agent misses that, cleanup can fail to stop it as it can an OS.
	granted bool
}

// handover is chosen by the request's host name, so that it takes nothing from the operator's dice.
func (s *simulation) handover(hostname string) api.Handover {
	if s.wantsKexec {
		return api.HandoverKexec
	}
	return anyOf(s.chance(hostname, 0), api.HandoverReboot, api.HandoverKexec)
}

// interruptKexec deploys, and has something happen at one step of the hand-over, if it comes to that.
func (s *simulation) interruptKexec(host *simObject) {
	verb, step := api.VerbProvision, anyOf(s.dice, simKexecSteps...)
	if host.shown.state == api.StateProvisioned {
		verb = api.VerbRebuild
	}
	s.wantsKexec = true
	s.ask(host, verb)
	s.wantsKexec = false
	for range 300 {
		if s.pass(100 * time.Millisecond); host.shown.step == step || host.shown.state != api.StateProvisioning {
			break
		}
	}
	switch {
	case host.shown.step != step:
	case s.oneIn(2):
		s.reached["restart at "+string(step)] = true
		s.restartSomehow()
	default:
		s.reached["interruption at "+string(step)] = true
		s.someInterruption()(s)
	}
}

// kexec is what an agent does when its boot ends after the job of a kexec. The caller holds s.mu.
func (a *simAgent) kexec(ctx context.Context, host *simObject, token api.Secret, key string) {
	s, r := a.s, a.s.chanceNow("kexec of "+a.name)
	k := &simKexec{host: host, agentKey: key, mountedAt: time.Now()}
	a.handOver = k
	s.logf("  %s: the agent mounts the disk", a.name)
	s.unlocked(func() { simSleep(ctx, upTo(r, anyOf(r, time.Second, 5*time.Second, 5*time.Second, 5*time.Minute))) })
	a.reach(ctx, func(b Boots) error {
		for _, secret := range []api.Secret{token, a.ticket} {
			var err error
			if s.unlocked(func() { _, err = b.Agent(ctx, secret, key) }); err == nil {
				s.failf("the agent of %s can ask for jobs after it has mounted a tenant's disk", a.name)
			}
		}
		return nil
	})
	loaded := agentapi.Loaded{Kernel: "/vmlinuz"}
	switch r.IntN(8) {
	case 0:
		s.reached["kexec never answered"] = true
		return
	case 1:
		s.reached["kexec failed"], loaded.Failure = true, "simulated"
	}
	ask := func() bool {
		return a.reach(ctx, func(b Boots) (err error) {
			s.unlocked(func() { err = b.Kexec(ctx, a.ticket, loaded) })
			return err
		})
	}
	yes, goal := ask(), "kexec"
	if yes && r.IntN(4) == 0 {
		s.unlocked(func() { simSleep(ctx, upTo(r, time.Minute)) })
		yes, goal = ask(), "kexec after a lost yes"
	}
	if ctx.Err() != nil {
		return
	}
	s.logf("  %s: may the agent kexec: %t", a.name, yes)
	if k.refused = !yes; k.refused {
		s.reached["kexec told no"] = true
		return
	}
	k.startedAt = time.Now()
	if s.reached[goal] = true; r.IntN(3) > 0 { // or else the kernel hangs
		a.startOS()
	}
	h := s.daemon.p.db.State().Host(k.host.UID)
	bootsDisk := a.nextBoot == drivers.DeviceDisk || a.picked // a boot-once can come between a lost yes and its repeat
	if loaded.Failure != "" || h == nil || h.Life.State != api.StateProvisioned || h.Life.Task.Paused || a.media != "" || !bootsDisk {
		s.failf("%s was told to kexec with the failure %q, the media %q and the boot device %s, or when it was not provisioned", a.name, loaded.Failure, a.media, a.nextBoot)
	}
}

// checkKexec holds what is stored of a host against the hand-over that its machine is in.
func (s *simulation) checkKexec(o *simObject, h *record.Host) {
	k, life, name := o.machine.handOver, h.Life, o.machine.name
	if life.State == api.StateProvisioned && !life.Busy() && slices.Contains(simKexecSteps, o.shown.step) && life.OS.Ticket == "" && life.OS.Fallback == "" && life.Error == nil {
		s.failf("%s was booted through firmware, and hostd does not say why", name)
	}
	if k == nil || k.host != o || !o.machine.forgottenAt.Before(k.mountedAt.Add(-time.Minute)) {
		return
	}
	switch k.granted = k.granted || life.OS.Kexec; {
	case h.Boot.AgentKey == k.agentKey:
		s.failf("the boot of %s goes on, and its agent has mounted a tenant's disk", name)
	case !k.startedAt.IsZero() && life.State == api.StateProvisioned && life.Park.Step == statemachine.StepPowerOff:
		s.failf("the OS of %s is being powered off as an idle agent", name)
	case k.refused && !life.Awake && (!k.granted || life.State == api.StateProvisioned):
		s.failf("%s is on with an agent that was told not to kexec, and hostd does not know", name)
	}
}

// checkPowerCut fails if hostd restarts an OS unasked, long after its kexec. No request here allows an OS over 20 minutes.
func (m *simMachine) checkPowerCut(want api.Power) {
	k, s := m.handOver, m.s
	if k == nil || k.startedAt.IsZero() || want != api.PowerOff {
		return
	}
	if h := s.daemon.p.db.State().Host(k.host.UID); h != nil && h.Life.Task.Unasked {
		if s.reached["power cut after a kexec"] = true; time.Since(k.startedAt) > 2*time.Hour {
			s.failf("%s lost its power %s after its kexec, and nobody asked for that", m.name, time.Since(k.startedAt))
		}
	}
}
