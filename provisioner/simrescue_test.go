package provisioner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// simFirmware is what a machine boots other than the agent and its disk.
type simFirmware struct {
	// everyBoot is an override that lasts.
	everyBoot drivers.Device
	// picked is set while the next boot is of something that hostd knows nothing about.
	picked bool
	// rescuedFor is who last asked for a rescue, and inRescue is set while a rescue system runs.
	rescuedFor simRescuer
	inRescue   bool
}

// simRescuer is a tenant, and the claim that it asks through, if any.
type simRescuer struct {
	tenant string
	claim  *simObject
}

// useAndRescue first gives a host an OS, and often other disks, since chance seldom does that in time.
func (s *simulation) useAndRescue(host *simObject) {
	if host.shown.state == api.StateAvailable {
		s.clean(host, api.CleanFull)
		waitAMinute(s)
		anyOf(s.dice, (*simulation).createClaims, (*simulation).createClaims, (*simulation).createClaims, asking(api.VerbProvision))(s)
	}
	waitAMinute(s)
	if claims := s.every(api.KindClaim); len(claims) > 0 && claims[0].held != nil {
		s.focus = claims[0].held.machine
	}
	s.agenda = nil
	s.next(onHost((*simulation).rescue))
	switch s.dice.IntN(6) {
	case 0, 1:
		s.next(anyOf(s.dice, (*simulation).changeBoard, (*simulation).changeDisks), onHost((*simulation).replaceHardware))
	case 2: // a rebuild finds the new disk
		s.next((*simulation).changeDisks, (*simulation).useClaim, waitAMinute, asking(api.VerbAbort))
	}
}

func waitAMinute(s *simulation) { s.pass(time.Minute) }

// rescue asks through the host's claim, if it has one, and then mostly as its tenant.
func (s *simulation) rescue(host *simObject) {
	m, c := host.machine, s.claimOn(host)
	request, call := api.Rescue{Image: "http://localhost/never-fetched.iso", Checksum: simDigest, Hard: s.oneIn(2)}, Call{Confined: !s.oneIn(4)}
	// What hostd has been told of the disks can change during the call.
	strangers := slices.DeleteFunc(slices.Clone(m.disks), func(d *simDisk) bool {
		return !d.noticed || d.seems() != api.DisksDirty || d.claim == c || d.passesAs == c
	})
	if !s.askHost(host, fmt.Sprintf("rescue, confined=%t", call.Confined), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		if c != nil {
			return p.RescueClaim(ctx, call, c.Ref, request)
		}
		return p.Rescue(ctx, call, host.Ref, request)
	}) {
		if c != nil && len(strangers) > 0 && host.shown.state == api.StateProvisioned && !m.backend {
			s.reached["rescue refused with a stranger's disk"] = true
		}
		return
	}
	// An adopted host is handed over unseen, so whatever the agent finds at its first look passes for the claim's.
	if c != nil && call.Confined && len(strangers) > 0 && !host.toAdopt {
		s.failf("handed on dirty: claim %s may rescue %s, with %s", c.Ref, m.name, strangers[0].String())
	}
	m.rescuedFor, host.mayBeWritten = simRescuer{host.Tenant, c}, true
	leave := asking(api.VerbDeprovision)
	if c != nil {
		leave = deleting(api.KindClaim)
	}
	end := anyOf(s.dice, onHost((*simulation).unrescue), onHost(deleteHost), leave, leave, onHost((*simulation).rescue))
	meanwhile := anyOf(s.dice, idle, asking(api.VerbPower), (*simulation).restartSomehow, s.someInterruption())
	s.next(anyOf(s.dice, idle, waitAMinute), meanwhile, anyOf(s.dice, idle, waitAMinute), end)
}

func (s *simulation) unrescue(host *simObject) {
	c, request := s.claimOn(host), api.Unrescue{Hard: s.oneIn(2)}
	if s.askHost(host, "unrescue", func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		if c != nil {
			return p.UnrescueClaim(ctx, Call{}, c.Ref, request)
		}
		return p.Unrescue(ctx, Call{}, host.Ref, request)
	}) {
		s.reached["unrescue"] = true
		s.maybeInterrupt()
	}
}

func (s *simulation) bootOnce(host *simObject) {
	if host.shown.state == api.StateAvailable && !s.oneIn(3) {
		s.clean(host, api.CleanFull)
		waitAMinute(s)
	}
	request := api.BootOnce{Device: anyOf(s.dice, api.BootDisk, api.BootNetwork, api.BootSetup), Reboot: s.oneIn(2)}
	if s.askHost(host, fmt.Sprintf("boot-once %+v", request), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.BootOnce(ctx, Call{}, host.Ref, request)
	}) {
		s.next(anyOf(s.dice, idle, asking(api.VerbClean)), asking(api.VerbPower), (*simulation).createClaims)
	}
}

// setBoot takes an override. late is set if hostd had given the call up, and so cannot know of it.
func (m *simMachine) setBoot(boot drivers.Boot, late bool) {
	m.nextBoot, m.everyBoot = boot.Device, ""
	m.picked = !late && !m.conforming() && (boot.Device == drivers.DeviceNetwork || boot.Device == drivers.DeviceSetup)
	if boot.Persistent {
		m.everyBoot = boot.Device
	}
}

// runPicked is a boot in which a person puts something on the disks that are clean.
func (m *simMachine) runPicked() {
	for _, d := range m.disks {
		if d.level != api.DisksDirty {
			m.s.logf("  %s: someone writes to %s", m.name, d.serial)
			d.useElsewhere()
			d.host, d.passesFor, m.s.reached["boot-once on a wiped disk"] = nil, "", true
			// Under a claim, a clean disk is one that was fitted unseen.
			d.noticed = d.noticed || m.s.claimOn(m.host) == nil
		}
	}
}

// runRescue is one boot of a rescue image, which starts only if hostd serves it, and then writes to every disk.
func (m *simMachine) runRescue(powered context.Context, iso string) {
	s := m.s
	simSleep(powered, upTo(s.chanceNow(m.name), time.Second))
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := strings.Split(iso, "/")
	if !m.reach(powered, func(b Boots) (err error) {
		s.unlocked(func() { _, err = b.RescueFile(powered, parts[len(parts)-3], parts[len(parts)-2], parts[len(parts)-1]) })
		if errors.Is(err, errors.ErrUnsupported) { // that is the simulated cache's answer
			return nil
		}
		return err
	}) {
		return
	}
	s.logf("  %s: a rescue system is up", m.name)
	c := s.claimOn(m.host)
	if by := m.rescuedFor; by.tenant != m.host.Tenant || (c != nil && c != by.claim) {
		s.failf("%s runs the rescue system of its last user", m.name)
	}
	m.inRescue, s.reached["rescue"] = true, true
	if c != nil {
		s.reached["rescue of a claim"] = true
	}
	for _, d := range m.disks {
		if d.level != api.DisksDirty {
			if d.fill(m.host, c); m.host.toAdopt && c == nil {
				d.tenant = "" // like the adopted OS's own data, a delete leaves it alone
			}
		}
	}
}

// watchRescue fails if a rescue system could ask for the token of its host's agent.
func (s *simulation) watchRescue(m *simMachine, h *record.Host) {
	if !m.inRescue {
		return
	}
	if h.Life.Boot.ID != "" {
		s.failf("%s has a boot of the agent while a rescue system runs", m.name)
	}
	if h.Life.Deleting() {
		s.reached["delete during a rescue"] = true
	} else if h.Life.Task.Release {
		s.reached["release during a rescue"] = true
	}
}
