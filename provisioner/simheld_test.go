package provisioner

import (
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func init() {
	simGoals = append(simGoals,
		"made held", "held while registering", "held while warm", "held during a pool's conform", "held under a claim", "released", "released before it registered",
		"registered by request", "held host registered while on", "claim waits beside a held host", "hand-over of a held host refused",
		"adopted by request", "adopted with its agent up", "adopted over a tenant's data", "work on a host that was adopted by request",
	)
}

// simHasHolds picks the seeds in which hosts are held, and are changed as nodes.
func simHasHolds(seed uint64) bool { return seed%5 == 0 }

// simHoldChoices are added to the habits of those seeds.
var simHoldChoices = []simChoice{
	{20, onHost((*simulation).editHold)},
	{15, onHost((*simulation).holdInPool)},
	{20, onHost((*simulation).useAndAdopt)},
	{3, asking(api.VerbRegister)},
	{3, asking(api.VerbAdopt)},
	{50, onHost((*simulation).changeNode)},
	{15, onHost((*simulation).deleteNode)},
}

// simHold is what hostd may do by itself to a host that is held or adopted.
type simHold struct {
	// onHold is set from after spec.held is until before it is cleared.
	onHold bool
	// dormant is set from the making of a held host until it is released or asked to register.
	dormant bool
	// mayStart is leave for all that disturbs a machine, and mayStop for a power-off alone, which ends the boot of an idle agent.
	mayStart, mayStop simLeave
	// adoptedByRequest is about its last adoption, and adoptedOverData is set if a tenant's data was on the disks then.
	adoptedByRequest, adoptedOverData bool
}

// simLeave is open, or was closed at a time. One that never was open has no time.
type simLeave struct {
	open     bool
	closedAt time.Time
}

func (l *simLeave) close() {
	if l.open {
		*l = simLeave{closedAt: time.Now()}
	}
}

// simCancelTime is more than it takes a host's job to run, and to cancel the calls that are no longer wanted.
const simCancelTime = 10 * time.Millisecond

func (l simLeave) lasts() bool { return l.open || time.Since(l.closedAt) < simCancelTime }

func (h *simHold) giveLeave() { h.mayStart.open, h.mayStop.open = true, true }

// simDisturbances are the calls that boot a machine, switch it or change it.
var simDisturbances = append([]string{"power on", "power off", "shut down", "set boot", "insert", "backend job", "erase a drive"}, simChangeCalls...)

// checkCall fails on a call that nobody asked for, and that hostd still waits for as it arrives.
func (s *simulation) checkCall(host *simObject, name string) {
	if h := s.storedHost(host.machine); host.dormant && h != nil && h.Repair == nil {
		s.failf("by surprise: %s is held and has not been registered, and its BMC got the call %q", host.machine.name, name)
	}
	switch {
	case !slices.Contains(simDisturbances, name):
	case host.leftAlone():
		s.failf("by surprise: the node of %s has been deleted, and its BMC got the call %q", host.machine.name, name)
	case !host.mayStart.lasts() && (name != "power off" || !host.mayStop.lasts()):
		s.failf("by surprise: %s is held or adopted, and its BMC got the call %q unasked", host.machine.name, name)
	}
}

// watchHold ends the leave of a held or adopted host once hostd shows that its work is over. Deletes and claims have checks of their own.
func (s *simulation) watchHold(o *simObject, h *record.Host) {
	switch life := h.Life; {
	case (!o.onHold && !o.adopted) || !o.due.IsZero() || s.claimOn(o) != nil:
		o.giveLeave()
	case !life.Busy() && !life.AwaitsOS():
		if o.mayStart.close(); !life.Awake {
			o.mayStop.close()
		}
	}
	if o.onHold && o.shown.state == api.StateRegistering && h.Life.State == api.StateAvailable && o.machine.power == api.PowerOn {
		s.reached["held host registered while on"] = true
	}
}

// noteOperation gives leave for what a request has started. A registration and an adoption get none.
func (s *simulation) noteOperation(host *simObject, verb api.Verb) {
	switch verb {
	case api.VerbRegister, api.VerbAdopt, "":
	default:
		if h := s.storedHost(host.machine); h != nil && h.Life.Registered && h.Life.Busy() {
			host.giveLeave()
		}
	}
}

// editHold holds a host, or releases it.
func (s *simulation) editHold(host *simObject) {
	before, was := s.storedHost(host.machine), host.onHold
	host.onHold = false // beforehand, since a pool can take the host in the commit that releases it
	switch ok := s.editHost(host, `{"spec":{"held":%t,"allowReboot":%t}}`, !was, before.Spec.AllowReboot || (was && s.oneIn(2))); {
	case !ok:
		host.onHold = was
	case !was:
		s.noteHold(host, before)
		if !s.oneIn(3) {
			s.next(anyOf(s.dice, (*simulation).createClaims, (*simulation).editWarm, onHost((*simulation).useHost), s.someInterruption()), onHost((*simulation).editHold))
		}
	case host.node != nil:
		s.failf("%s has a node's record, and was released", host.machine.name)
	default:
		if s.reached["released"] = true; host.dormant {
			s.reached["released before it registered"] = true
		}
		host.dormant = false
	}
}

// noteHold notes that a host is held from now on. Work that is under way may end, but a registration leads to no boot.
func (s *simulation) noteHold(host *simObject, before *record.Host) {
	if host.onHold {
		return
	}
	host.onHold = true
	if h := s.storedHost(host.machine); h != nil && !h.Life.Registered {
		host.mayStart, host.mayStop, s.reached["held while registering"] = simLeave{}, simLeave{}, true
	}
	for goal, met := range map[string]bool{
		"held while warm": before.Life.Warmth() == api.Warm, "held under a claim": before.Binding != nil,
		"held during a pool's conform": before.Upkeep.In(record.UpkeepChanging),
	} {
		s.reached[goal] = s.reached[goal] || met
	}
}

// holdInPool holds a host that a pool is using, or would use.
func (s *simulation) holdInPool(host *simObject) {
	if host.onHold {
		s.editHold(host)
	}
	if !s.bringToRest(host) {
		return
	}
	if s.conforms {
		s.conformPool(host)
		return
	}
	s.clean(host, api.CleanFull)
	waitAMinute(s)
	if pool := s.some(api.KindPool); pool != nil {
		s.setWarm(pool, len(s.machines))
	}
	s.agenda = nil
	s.next(onHost(anyOf(s.dice, (*simulation).editHold, (*simulation).changeNode)), (*simulation).createClaims, waitAMinute)
}

// noteHeldHosts notes the goal of a claim that gets no host while one of its pool is free but for being held.
func (s *simulation) noteHeldHosts(c *simObject) {
	for _, host := range s.every(api.KindHost) {
		if c.pool != nil && host.Scope == c.pool.Scope && host.onHold && host.shown == (simShown{state: api.StateAvailable, disks: api.DisksErased}) {
			s.reached["claim waits beside a held host"] = true
		}
	}
}

// useAndAdopt adopts a host, often just after a wipe, and then does something with it.
func (s *simulation) useAndAdopt(host *simObject) {
	if host.dormant {
		s.ask(host, api.VerbRegister)
	}
	if !s.bringToRest(host) {
		return
	}
	if host.shown.state == api.StateAvailable && s.oneIn(2) {
		s.clean(host, api.CleanFull)
		waitAMinute(s)
	} else if s.oneIn(3) && s.editHost(host, `{"spec":{"cleaning":"none"}}`) { // it is adopted with what its last OS has left
		s.setCleaning(host, api.CleanNone)
		for _, verb := range []api.Verb{api.VerbProvision, api.VerbDeprovision} {
			s.ask(host, verb)
			waitAMinute(s)
		}
	}
	s.agenda = nil
	s.next(asking(api.VerbAdopt), anyOf(s.dice, idle, func(s *simulation) { s.pass(5 * time.Minute) }), anyOf(s.dice,
		onHost((*simulation).useHost), onHost(deleteHost), onHost((*simulation).moveHost), (*simulation).handOver, onHost((*simulation).editHold), s.someInterruption(),
	), anyOf(s.dice, (*simulation).handOver, (*simulation).cleanAndClaim))
}

// noteAdoption gives a host an OS that hostd did not write. A delete leaves that alone.
func (s *simulation) noteAdoption(host *simObject) {
	m, wiped := host.machine, true
	for _, d := range host.dirtyDisks() {
		if wiped = wiped && d.tenant == ""; d.claim != nil {
			s.failf("handed on dirty: %s was adopted with %s", m.name, d.String())
		}
	}
	for goal, met := range map[string]bool{"adopted by request": true, "adopted with its agent up": m.agentUp, "adopted over a tenant's data": !wiped} {
		s.reached[goal] = s.reached[goal] || met
	}
	s.withdraw(host, "an adoption", nil)
	host.toAdopt, host.adopted, host.adoptedByRequest, host.mayBeWritten = true, true, true, true
	host.adoptedOverData, host.touched = !wiped, !wiped // with no tenant's data beneath its OS, it can go to another tenant as it is
	host.mayStart.close()
	host.mayStop.close()
	m.meddle()
	for _, d := range m.disks {
		d.useElsewhere()
		d.host, d.noticed, d.passesFor, d.passesAs = host, true, "", nil
	}
}
