package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func init() {
	simGoals = append(simGoals,
		"conformed", "conformed in service", "conformed in three starts or more", "conformed one volume at a time",
		"volume made by a conform", "new volume shows a tenant's data", "change repeated", "BMC silent in its update",
		string(simNotMade), string(simFailed), string(simSeesaw), "conform meets someone's staged settings",
		"conform failed: ChangeFailed", "conform failed: WrongState", "conform failed: Protected", "conform failed: Conflict",
		"discarded: bios", "discarded: raid", "discarded: firmware", "changes forgotten", "host removed with a change left",
		"interruption during an update", "interruption with a volume staged", "profile edited during a conform",
		"started by someone else with a change staged", "tenant changes settings", "tenant changes volumes",
		"drive erases itself", "tenant's data in no volume", "claim bound with a drive in no volume",
	)
}

const simProfile = "standard"

func simHasHardware(seed uint64) bool { return seed%4 == 0 }

// simConformChoices are added to the habits of the seeds whose machines can be conformed.
var simConformChoices = []simChoice{
	{100, onHost((*simulation).conformHost)},
	{50, onHost((*simulation).useAndConform)},
	{30, onHost((*simulation).conformPool)},
	{5, onHost((*simulation).editProfile)},
	{5, onHost((*simulation).tamper)},
	{3, (*simulation).swapDrive},
}

func (s *simulation) profileOf(host *simObject) *simObject {
	return s.objects[record.Profiles.Key(host.Scope.Ref(simProfile))]
}

func (s *simulation) someProfile() (spec api.ProfileSpec) {
	mirror, single := api.VolumeSpec{Level: api.RAID1, DriveCount: 2}, api.VolumeSpec{Level: api.RAID0, DriveCount: 1}
	small, stripe := api.VolumeSpec{Level: api.RAID1, DriveCount: 2, SizeGiB: 100}, api.VolumeSpec{Level: api.RAID0, DriveCount: 3}
	if s.focus.raid != nil && !s.oneIn(4) {
		spec.RAID = &api.RAID{Volumes: anyOf(s.dice, [][]api.VolumeSpec{{}, {mirror}, {small}, {stripe}, {stripe}, {mirror, single}, {mirror, single}}...)}
		if s.oneIn(2) {
			return spec
		}
	}
	if !s.oneIn(3) {
		spec.BIOS = map[string]string{simFan: simOnOff[!s.oneIn(4)], anyOf(s.dice, simBias, simTurbo, simTurbo): simOnOff[s.oneIn(2)]}
	}
	if s.oneIn(4) {
		spec.SecureBoot = new(s.oneIn(2))
	}
	for _, component := range simComponents {
		if version := anyOf(s.dice, "2", "3"); s.oneIn(4) {
			spec.Firmware = append(spec.Firmware, api.FirmwareFile{Component: component, Version: version, URL: simFirmwareURL + version, Checksum: simDigest})
		}
	}
	return spec
}

// editProfile makes or replaces the profile of the host's namespace.
func (s *simulation) editProfile(host *simObject) {
	spec, profile := s.someProfile(), s.profileOf(host)
	made, ok := simAsk(s, "declare "+record.JSONText(spec), func(ctx context.Context, p *Provisioner) (api.Profile, error) {
		if profile == nil {
			return p.Profiles().Create(ctx, Call{}, host.Scope, api.NewProfile{NewMeta: api.NewMeta{Name: simProfile}, Spec: spec})
		}
		bios := map[string]*string{simBias: nil, simFan: nil, simTurbo: nil}
		for name, value := range spec.BIOS {
			bios[name] = &value
		}
		return p.Profiles().Patch(ctx, Call{}, profile.Ref, fmt.Appendf(nil, `{"spec":{"bios":%s,"secureBoot":%s,"raid":%s,"firmware":%s}}`,
			record.JSON(bios), record.JSON(spec.SecureBoot), record.JSON(spec.RAID), record.JSON(spec.Firmware)))
	})
	if !ok {
		return
	}
	if profile == nil {
		profile = s.note(made.Meta)
	}
	if profile.spec = spec; host.machine.conforming() {
		s.reached["profile edited during a conform"] = true
	}
}

// useAndConform gives a host an OS, whose tenant may change the machine, and conforms it in service or afterwards.
func (s *simulation) useAndConform(host *simObject) {
	leave := asking(api.VerbDeprovision)
	if s.bringToRest(host) && host.shown.state == api.StateAvailable {
		s.clean(host, api.CleanFull)
		waitAMinute(s)
		anyOf(s.dice, (*simulation).createClaims, asking(api.VerbProvision))(s)
	}
	if waitAMinute(s); s.claimOn(host) != nil {
		leave = deleting(api.KindClaim)
	}
	s.agenda = nil
	s.next(onHost((*simulation).conformHost))
	if s.oneIn(2) {
		s.next(leave)
	} else {
		s.agenda = append(s.agenda, leave, (*simulation).cleanAndClaim)
	}
	if s.claimOn(host) == nil && host.goneAt.IsZero() && s.editHost(host, `{"spec":{"cleaning":"none"}}`) { // the data then stays for a conform to find
		s.setCleaning(host, api.CleanNone)
	}
	for range s.dice.IntN(4) {
		s.tamper(host)
	}
}

// bringToRest waits for the host's work to end, and aborts any that does not. It reports whether the host is still there.
func (s *simulation) bringToRest(host *simObject) bool {
	busy := func() bool { h := s.storedHost(host.machine); return h != nil && h.Working() }
	for n := 0; n < 6 && busy(); n++ {
		s.pass(20 * time.Second)
	}
	switch {
	case host.shown.code == api.CodeFoundPoweredOn:
		s.letRegister(host)
		s.pass(20 * time.Second)
	case host.shown.step != "":
		s.ask(host, api.VerbAbort)
		s.pass(5 * time.Second)
	}
	return host.goneAt.IsZero()
}

func (s *simulation) giveProfile(host *simObject) {
	if s.profileOf(host) == nil || !s.oneIn(4) {
		s.editProfile(host)
	}
	if h := s.storedHost(host.machine); h != nil && h.Spec.Profile == "" {
		s.editHost(host, `{"spec":{"profile":%q}}`, simProfile)
	}
}

func (s *simulation) conformHost(host *simObject) {
	m := host.machine
	if !s.oneIn(10) && !s.bringToRest(host) {
		return
	}
	if s.giveProfile(host); s.oneIn(10) {
		s.editKeepList(host)
	}
	if s.oneIn(8) && len(m.unfinished()) == 0 && host.conform == nil {
		s.logf("someone stages a setting on the BMC of %s", m.name)
		m.staged = []*simChange{simSetting(api.AreaBIOS, map[string]string{simTurbo: "Auto"})}
	}
	c := anyOf(s.dice, s.askConform, s.askConform, s.askConform, s.askSteps)(host)
	if c == nil {
		return
	}
	s.noteConform(c)
	s.next((*simulation).awaitConform, anyOf(s.dice, (*simulation).cleanAndClaim, (*simulation).createClaims, asking(api.VerbPower), asking(api.VerbClean), asking(api.VerbRetry)))
	if !s.oneIn(3) {
		s.interruptConform(m)
	}
}

// askConform returns nil if the request is refused.
func (s *simulation) askConform(host *simObject) *simConform {
	m := host.machine
	c := &simConform{host: host, Conform: api.Conform{AllowDataLoss: !s.oneIn(6), AllowReboot: !s.oneIn(3)}}
	if s.oneIn(4) {
		plan, ok := simAsk(s, m.name+": plan a conform", func(ctx context.Context, p *Provisioner) (api.ConformPlan, error) {
			return p.ConformPlan(ctx, Call{}, host.Ref, c.Conform)
		})
		if ok {
			c.shown, c.Plan = &plan, plan.ID
			anyOf(s.dice, idle, idle, (*simulation).swapDrive, func(s *simulation) { s.editProfile(host) })(s)
		}
	}
	if !s.askHost(host, fmt.Sprintf("conform, data loss=%t reboot=%t", c.AllowDataLoss, c.AllowReboot), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.Conform(ctx, Call{}, host.Ref, c.Conform)
	}) {
		return nil
	}
	c.operation, c.spec, c.inService = s.operations[len(s.operations)-1].ID, s.profileOf(host).spec, s.storedHost(m).Life.State == api.StateProvisioned
	return c
}

func (s *simulation) awaitConform() {
	for n := 0; n < 20 && s.focus.conforming() && s.focus.host.pausedAt.IsZero(); n++ {
		waitAMinute(s)
	}
}

// cleanAndClaim tries to hand a host on, whatever a conform or a tenant has left on its drives.
func (s *simulation) cleanAndClaim() {
	if host := s.focus.host; host != nil && host.goneAt.IsZero() && s.bringToRest(host) {
		s.clean(host, anyOf(s.dice, api.CleanFull, api.CleanFull, api.CleanMetadata))
		waitAMinute(s)
		s.createClaims()
	}
}

func (s *simulation) noteConform(c *simConform) {
	host := c.host
	s.give(host, simIntent{verb: api.VerbConform, conform: c, byPool: c.pool != nil})
	c.intent, c.previous, host.conform = host.intents[len(host.intents)-1], host.conform, c
	c.intent.underWay = false
}

// interruptConform has something happen while the BMC holds a change, if it comes to that.
func (s *simulation) interruptConform(m *simMachine) {
	if s.oneIn(6) {
		s.takeBackup()
	}
	for skip, n := anyOf(s.dice, 0, 0, 0, 1, 2, 3), 0; n < 100 && m.conforming(); n++ {
		before := m.accepted
		if s.pass(upTo(s.dice, 500*time.Millisecond)); m.accepted > before {
			if skip--; skip < 0 {
				break
			}
		}
	}
	if m.flashing() {
		s.reached["interruption during an update"] = true
		if s.oneIn(3) {
			s.resetBMC(m.host)
		}
	}
	if slices.ContainsFunc(m.staged, func(c *simChange) bool { return c.Area == api.AreaRAID }) {
		s.reached["interruption with a volume staged"] = true
	}
	some := func() simOperation {
		return anyOf(s.dice,
			s.someInterruption(), s.someInterruption(), asking(api.VerbAbort), asking(api.VerbAbort), onHost(deleteHost), deleting(api.KindClaim, api.KindTenant),
			asking(api.VerbPower), onHost((*simulation).repair), onHost((*simulation).editProtection), onHost((*simulation).editMaintenance),
			onHost((*simulation).editProfile), onHost((*simulation).tamper), onHost((*simulation).pressReset), onHost((*simulation).forgetChanges),
			onHost((*simulation).pressReset), (*simulation).loseReplies, onHost((*simulation).editLabel), (*simulation).stopConformingPool,
			(*simulation).swapDrive, (*simulation).killBMC, (*simulation).breakStore, (*simulation).restartSomehow, (*simulation).restore,
		)
	}
	s.focus, s.following = m, true
	s.next(anyOf(s.dice, idle, some(), some(), onHost((*simulation).forgetChanges)))
	some()(s)
	if s.oneIn(2) {
		some()(s)
	}
}

// loseReplies has the BMC do what it is asked for a few seconds, and answer with an error.
func (s *simulation) loseReplies() {
	m := s.someMachine()
	m.fault, m.faultUntil = simLostReply, time.Now().Add(upTo(s.dice, 3*time.Second))
	s.logf("the BMC of %s loses its replies for %s", m.name, time.Until(m.faultUntil))
}

// killBMC can outlast every wait of a conform.
func (s *simulation) killBMC() {
	m, d := s.someMachine(), upTo(s.dice, anyOf(s.dice, 20*time.Minute, 5*time.Hour))
	m.fault, m.faultUntil = simTransient, time.Now().Add(d)
	s.logf("the BMC of %s is dead for %s", m.name, d)
	s.next(func(s *simulation) { s.pass(upTo(s.dice, 2*d)) })
}

func (s *simulation) forgetChanges(host *simObject) {
	c := cmp.Or(host.conform, &simConform{})
	before := c.forgotten
	c.forgotten = true // beforehand, since the request can be the end of a delete
	if s.askHost(host, string(api.VerbForgetChanges), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.ForgetChanges(ctx, Call{}, host.Ref)
	}) {
		s.reached["changes forgotten"] = true
	} else {
		c.forgotten = before
	}
}

func (s *simulation) resetBMC(host *simObject) {
	s.askHost(host, string(api.VerbResetBMC), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.Do(ctx, Call{}, host.Ref, api.VerbResetBMC)
	})
}

// excuseLaterChanges follows a restore, after which hostd cannot know of a conform that began after the backup.
func (m *simMachine) excuseLaterChanges() {
	for _, c := range m.unfinished() {
		c.excused = m.host == nil || c.by != m.host.conform
	}
}

// pressReset restarts a machine that has a change staged, without hostd's knowing.
func (s *simulation) pressReset(host *simObject) {
	m := host.machine
	if len(m.staged) == 0 || m.running != nil || !host.due.IsZero() {
		return
	}
	s.logf("someone restarts %s", m.name)
	s.reached["started by someone else with a change staged"] = true
	for _, c := range m.staged {
		c.unbidden = true
	}
	m.unplug()
	m.setPower(api.PowerOn)
}

// tamper is what a tenant can do from its OS.
func (s *simulation) tamper(host *simObject) {
	m := host.machine
	if host.shown.state != api.StateProvisioned || m.os.hostname == "" || m.power != api.PowerOn || m.starting {
		return
	}
	if m.meddle(); host.conform != nil {
		host.conform.tampered = true
	}
	if m.raid == nil || s.oneIn(3) {
		c := simSetting(api.AreaBIOS, map[string]string{anyOf(s.dice, simAttributes...): "Auto"})
		s.logf("the tenant of %s sets %s", m.name, c.what)
		s.reached["tenant changes settings"] = true
		m.makeOrStage(c)
		return
	}
	s.reached["tenant changes volumes"] = true
	bay := anyOf(s.dice, simBays...)
	if d := m.raid.volumeOn(bay); d != nil {
		s.logf("the tenant of %s deletes %s", m.name, d.serial)
		m.makeOrStage(&simChange{Change: drivers.Change{Area: api.AreaRAID}, what: "the tenant's delete", simVolumeChange: simVolumeChange{deletes: &d.volume.Volume}})
		return
	}
	d := m.makeVolume(drivers.NewVolume{Level: api.RAID0, Drives: []string{bay}})
	if d.fill(host, s.claimOn(host)); host.toAdopt && d.claim == nil {
		d.tenant = "" // like the adopted OS's own data, a delete leaves it alone
	}
	if s.oneIn(2) {
		m.deleteVolume(d)
	}
}

func (m *simMachine) makeOrStage(c *simChange) {
	if c.ID, c.Restart = fmt.Sprint("tenant's ", m.s.dice.Uint32()), true; m.unfinishedIn(c.Area) == nil && m.s.oneIn(2) {
		m.staged = append(m.staged, c)
	} else {
		m.complete(c)
	}
}

// swapDrive puts a stranger's drive in place of one that is in no volume.
func (s *simulation) swapDrive() {
	m, i := s.someMachine(), s.dice.IntN(len(simBays))
	if m.raid == nil || m.raid.volumeOn(simBays[i]) != nil {
		return
	}
	old, next := m.raid.bays[i], s.newDrive()
	s.logf("swap %s in bay %d of %s for %s", old.serial, i, m.name, next.serial)
	if m.raid.bays[i], next.fittedAt = next, time.Now(); slices.Contains(m.disks, old) {
		m.hide(old)
		m.fit(next)
	}
	m.meddle()
}
