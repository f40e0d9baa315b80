package provisioner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/erasure"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// watchCommit checks bindings and tombstones at the moment that they become durable.
func (s *simulation) watchCommit(writes []store.Write) {
	s.transaction.count(writes)
	for _, w := range writes {
		switch o := s.objects[w.Key]; {
		case w.Value != nil && strings.HasPrefix(w.Key, erasure.Prefix):
			s.checkErasure(simDecode[simErasure](w.Value))
		case w.Table != store.Objects:
		case w.Value == nil && o != nil:
			s.logf("  %s is removed", w.Key)
			o.goneAt = time.Now()
			delete(s.objects, w.Key)
		case w.Value != nil && strings.HasPrefix(w.Key, string(record.Tombstones)):
			s.checkTombstone(simDecode[simTombstone](w.Value))
		case w.Value != nil && strings.HasPrefix(w.Key, string(record.Rollouts)):
			s.watchRollout(w.Value)
		case w.Value != nil && strings.HasPrefix(w.Key, string(record.Targets)):
			s.watchTarget(w.Value)
		case o != nil && o.Kind == api.KindClaim:
			s.watchClaim(o, w.Value)
		case o != nil && o.Kind == api.KindHost && s.conforms:
			s.watchUpkeep(o, w.Value)
		}
	}
}

func simDecode[T any](data []byte) (value T) {
	if err := json.Unmarshal(data, &value); err != nil {
		panic(err)
	}
	return value
}

func (s *simulation) hostWithUID(uid string) *simObject {
	for _, m := range s.machines {
		if m.host != nil && m.host.UID == uid {
			return m.host
		}
	}
	return nil
}

// watchClaim follows which host a claim has.
func (s *simulation) watchClaim(c *simObject, stored []byte) {
	host := s.hostWithUID(simDecode[struct{ Host string }](stored).Host)
	if host == c.held {
		return
	}
	if left := c.held; left != nil {
		s.logf("  %s gives %s back", c.key, left.machine.name)
		s.reached["claim sent back to pending"] = true
		s.agenda = append(s.agenda, asking(api.VerbClean))
		s.end(left, "its claim leaving", func(i *simIntent) bool { return i.write != "" })
		c.held, c.due, c.runs, c.released, left.owed = nil, c.ownDue, false, false, strongest(left.owed, c.wipe, left.cleaning)
	}
	if host == nil {
		return
	}
	m := host.machine
	s.logf("  %s is bound to %s", c.key, m.name)
	if host.onHold || host.node != nil {
		s.failf("claim %s got %s, which is held", c.Ref, m.name)
	}
	for _, other := range s.every(api.KindClaim) {
		if other.held == host {
			s.failf("%s has two claims: %s and %s", m.name, other.Ref, c.Ref)
		}
	}
	if !c.boundAt.IsZero() {
		s.reached["claim bound again"] = true
	}
	c.held, c.boundAt, c.level, c.wipe = host, time.Now(), api.DisksErased, api.CleanFull
	if c.pool != nil && c.pool.level == api.DisksCleared {
		c.level, c.wipe = api.DisksCleared, api.CleanMetadata
	}
	if c.hostname == "" {
		if s.reached["hand-over"], c.runs = true, true; host.adoptedOverData {
			s.failf("handed on dirty: claim %s got %s, which was adopted with a tenant's data on it", c.Ref, m.name)
		}
		for _, d := range m.disks {
			d.fill(host, c)
		}
		return
	}
	s.checkBinding(c, m)
	s.checkBindingConforms(c, m)
	s.intend(host, simIntent{verb: api.VerbClaim, simWork: simWork{write: c.hostname}})
	s.reached["claim bound"] = true
	if host.touched {
		s.reached["claim bound to a used machine"] = true
	}
	if c.batch != "" {
		s.reached["batch bound"] = true
	}
}

// simShown is what the trace says of a host.
type simShown struct {
	state api.State
	step  statemachine.Step
	disks api.DiskState
	code  api.Code
}

func (s *simulation) watchMachines() {
	for _, m := range s.machines {
		if m.learn(); m.host != nil {
			s.watchHost(s.daemon.p.db.State().Host(m.host.UID))
		}
	}
}

// watchHost holds hostd to its word: work that it shows as over or stopped changes no more disks.
func (s *simulation) watchHost(h *record.Host) {
	if h == nil || s.hostWithUID(h.UID) == nil {
		return
	}
	o, life := s.hostWithUID(h.UID), h.Life
	if s.holds {
		s.watchHold(o, h)
	}
	s.watchWarmth(o, h)
	s.watchHealth(o, h)
	s.watchOS(o, h)
	s.watchConform(o, h)
	s.checkKexec(o, h)
	s.watchRescue(o.machine, h)
	shown := simShown{life.State, life.Task.Step, life.Disks, cmp.Or(life.Error, &api.Failure{}).Code}
	switch {
	case life.Resting():
		s.useUp(o, "coming to rest", func(i *simIntent) bool { return i.isTask() && i.conform == nil })
		if life.State == api.StateAvailable && len(s.live(o)) == 0 {
			o.owed, o.failed = "", ""
		}
	case life.Task.Dropped != nil:
		s.useUp(o, "being given up", (*simIntent).isTask)
	case life.Task.Halted:
		s.stop(o, shown.code == api.CodeCredentialsRejected || shown.code == api.CodeMissing)
	}
	if shown == o.shown {
		return
	}
	if o.shown = shown; shown.code == api.CodeDuplicateMachine {
		s.failf("%s was taken for another host's machine: %s", o.machine.name, life.Error.Message)
	}
	s.logf("  %s: host is %v", o.machine.name, shown)
	for goal, reached := range map[string]bool{
		"state quarantined": life.State == api.StateQuarantined, "queued for a slot": life.Queued(), "twin sleds": h.Twin,
		"minute after downtime": life.Deletion.Grace,
	} {
		if reached {
			s.reached[goal] = true
		}
	}
}

type simTombstone struct {
	UID    string
	Status struct {
		Reason      string
		Cleanup     []api.CleanupStep
		RequestedAt time.Time
	}
}

// checkTombstone holds what a tombstone says against the machine.
func (s *simulation) checkTombstone(t simTombstone) {
	if t.Status.Reason != "" {
		s.reached["eviction"] = true
	}
	host := s.hostWithUID(t.UID)
	if host == nil {
		return
	}
	m := host.machine
	s.checkTombstoneWarns(m, t)
	for _, step := range t.Status.Cleanup {
		s.logf("  %s: tombstone: %s %s %s", m.name, step.Step, step.Outcome, step.Reason)
		s.reached[step.Step+" "+string(step.Outcome)] = true
		if step.Reason == "the deadline passed" {
			s.reached["deadline hit"] = true
		}
		s.checkRefusalWasOutwaited(host, step, t.Status.RequestedAt)
		done := step.Outcome == api.OutcomeDone
		switch statemachine.Step(step.Step) {
		case statemachine.StepWipe:
			host.wipeOutcome = step.Outcome // the ledger may have yet to note the delete
			host.leftDirty = host.dirtyDisks()
		case statemachine.StepPowerOff:
			if done && m.power != api.PowerOff {
				s.failf("%s is on, and its tombstone says that it was powered off", m.name)
			}
		case statemachine.StepEject:
			if m.media != "" && m.insertedAt.After(m.forgottenAt) && step.Outcome != api.OutcomeSkipped {
				s.failf("%s has media inserted, and its tombstone says that the eject was %s", m.name, step.Outcome)
			}
		default:
		}
	}
}

// checkRefusalWasOutwaited fails if a step was skipped for a BMC's refusal while the delete still had time for it.
func (s *simulation) checkRefusalWasOutwaited(host *simObject, step api.CleanupStep, requestedAt time.Time) {
	onBMC := !host.machine.backend || step.Step == string(statemachine.StepPowerOff)
	h := s.daemon.p.db.State().Host(host.UID)
	if !onBMC || step.Error == nil || step.Error.Code != api.CodeBMCRefused || h == nil || !h.Life.Deleting() || step.Reason != "it failed" {
		return
	}
	s.reached["refused until the deadline"] = true
	const leastStepTime = 10 * time.Minute
	if d := h.Life.Deletion; time.Until(d.Deadline) > d.Allowed/4 && time.Since(requestedAt) < leastStepTime {
		s.failf("the %s of %s was skipped for a refusal, %s before the deadline", step.Step, host.machine.name, time.Until(d.Deadline))
	}
}

// checkNobodyWaitsInVain fails on a wake-up that was missed: a claim that could be bound, or a host that could deploy or be warmed.
func (s *simulation) checkNobodyWaitsInVain() {
	ready := func() (keys []string) {
		live := s.daemon.p.db.Snapshot()
		for c := range record.Claims.Indexed(live.State, record.Unbound) {
			if picked, _ := placement.Match(live.State, c, live.Now); picked != nil {
				keys = append(keys, c.Key())
			}
		}
		for _, h := range live.NextInLine() {
			keys = append(keys, h.Key())
		}
		for _, change := range placement.PlanWarm(live.State, live.MaxDeploys, 1) {
			keys = append(keys, fmt.Sprint("the warmth of ", change.Host.Key(), " at version ", change.Host.Version))
		}
		return keys
	}
	before := ready()
	if len(before) == 0 || time.Now().Before(s.db.brokenUntil) || s.oneIn(2) {
		return
	}
	s.pass(2 * database.RetryPause)
	for _, key := range ready() {
		if slices.Contains(before, key) {
			s.failf("%s waits for nothing", key)
		}
	}
}

// checkStored fails unless what a daemon showed is what the next one will load.
func (s *simulation) checkStored(live *record.State) {
	stored, indexed := s.db.tables[store.Objects], 0
	for _, r := range live.All() {
		if !bytes.Equal(record.JSON(r), stored[r.Key()]) {
			s.failf("%s is not stored as it was shown", r.Key())
		}
		for _, indexKey := range r.IndexKeys() {
			if indexed++; record.Find[record.Record](live, indexKey) != r {
				s.failf("%s is not in the index at %q", r.Key(), indexKey)
			}
		}
	}
	if len(stored) != len(live.All()) || indexed != live.CountIndex("") {
		s.failf("%d objects are stored and %d shown; %d index entries are due and %d there", len(stored), len(live.All()), indexed, live.CountIndex(""))
	}
}

// checkNothingLeft follows the deletion of everything. It stops the daemon and the machines.
func (s *simulation) checkNothingLeft() {
	s.pass(simLongestHang + bmc.CallTimeout)
	for _, m := range s.machines {
		m.stopAgent()
		m.stopOS()
	}
	s.pass(time.Second)
	if idle := s.daemon.p.runner.Idle(); s.handles != 0 || s.downloads != 0 || !idle {
		s.failf("%d handles and %d downloads are left, and the runner's idleness is %t", s.handles, s.downloads, idle)
	}
	dayOff := s.oneIn(8) // in the other seeds, operations that have ended are still there
	if dayOff {
		s.restart("a day off", DefaultRetention().Operations)
		s.pass(time.Second)
	}
	s.stopDaemon()
	var left []string
	history := []string{string(record.DHCPLeases), string(record.Tombstones), record.AuditPrefix, (&record.AuditCount{}).Key(), erasure.Prefix, "erasure-by/", (&record.ErasureChain{}).Key()}
	for _, table := range s.db.tables {
		for key := range table {
			if op := s.daemon.p.db.State().Operation(strings.TrimPrefix(key, string(record.Operations))); op != nil {
				if !dayOff && !op.Running() {
					continue
				}
				key = "the " + string(op.State) + " operation to " + string(op.Verb) + " " + op.Target.String()
			}
			if !slices.ContainsFunc(history, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				left = append(left, key)
			}
		}
	}
	if slices.Sort(left); len(left) > 0 {
		s.failf("left in the store: %q", left)
	}
	if s.failure != "" {
		s.unlocked(func() { time.Sleep(simLongestHang) })
	}
}
