package placement

import (
	"cmp"
	"maps"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

const (
	// MaxChanging is how many hosts of a namespace, which is as far as a profile reaches, pools change at once.
	// A host that has failed in that keeps its place in each of its pools, so as many failures stop a pool.
	MaxChanging = 3
	// maxChecking is how many hosts of a pool are read at once.
	maxChecking = 16
)

// fitness is how a host stands with a pool that wants it to conform.
type fitness uint8

const (
	noProfile fitness = iota
	unchecked
	checking
	// stalled is a check that waits for its BMC or for maintenance to end, and gives its place to another.
	stalled
	drifted
	changing
	conforming
	// unmendable has failed with no harm done, or has been set aside. broken has failed in a change.
	unmendable
	broken
	fitnesses
)

// upkeep is the part of a standing that depends on the host's profile.
type upkeep struct {
	fitness fitness
	// idle is the strongest wipe that the host has had, if a pool may begin to check or change it now.
	idle api.CleaningMode
}

func upkeepOf(s *record.State, h *record.Host) upkeep {
	switch life := &h.Life; {
	case h.Upkeep.In(record.UpkeepChanging, record.UpkeepWiping):
		return upkeep{fitness: changing}
	case h.Upkeep.In(record.UpkeepChecking) && (life.Error != nil || life.Task.Paused):
		return upkeep{fitness: stalled}
	case h.Upkeep.In(record.UpkeepChecking):
		return upkeep{fitness: checking}
	case s.ProfileOf(h) == nil:
		return upkeep{}
	}
	switch u := s.UpkeepOf(h); {
	case u.In(record.UpkeepFailed) && u.Began && h.Spec.Maintenance == "":
		return upkeep{fitness: broken}
	case u.In(record.UpkeepFailed):
		return upkeep{fitness: unmendable}
	case u.In(record.UpkeepPassed) && s.Conformance(h).State == api.Conforms:
		return upkeep{fitness: conforming}
	case u.In(record.UpkeepDrifted):
		return upkeep{drifted, idleAfter(h)}
	}
	return upkeep{unchecked, idleAfter(h)}
}

// idleAfter returns the strongest wipe that an otherwise free host has had, or "" if someone may be doing something with it.
func idleAfter(h *record.Host) api.CleaningMode {
	if u := h.Upkeep; u.In(record.UpkeepFailed) && h.Life.Error != nil && h.Life.Error.At.Equal(u.Error.At) {
		h = record.Edit(h)
		h.Life.Error = nil // it is from a conform to the profile as that was
	}
	switch life := &h.Life; {
	case life.Busy(), h.Repair != nil, life.InRescue(), life.NextBoot.Device != "", life.Warm.Suspended && life.Warm.Error == nil:
	case h.Link.Capabilities.Power && life.Power != api.PowerOff && !life.Boot.On:
	case AvailabilityOf(h, api.CleanFull) == Free:
		return api.CleanFull
	case AvailabilityOf(h, api.CleanMetadata) == Free:
		return api.CleanMetadata
	}
	return ""
}

// availability is that of a host in a pool that wants it to conform, given what it would be in another.
func (u upkeep) availability(otherwise Availability) Availability {
	switch u.fitness {
	case checking, stalled, changing:
		return Unconfirmed
	case conforming:
	case unchecked, drifted:
		if otherwise == Free {
			return Unconfirmed
		}
	default:
		if otherwise == Free || ((otherwise == occupied || otherwise == held) && u.fitness == broken) {
			return Nonconforming
		}
	}
	return otherwise
}

// fileUpkeep adds a conforming pool's hosts of one standing to its stock. Those that wait for the pool count only if it may begin on them.
func (st *stock) fileUpkeep(pool *record.Pool, u upkeep, hosts set) {
	if waits := u.fitness == unchecked || u.fitness == drifted; !waits || u.idle == api.CleanFull || u.idle == pool.Wipe() {
		st.byFitness[u.fitness] = union(st.byFitness[u.fitness], hosts.and(st.members))
	}
}

// Stopped reports whether so many of a pool's hosts have failed in a change that it changes no more.
func Stopped(s *record.State, pool *record.Pool) bool {
	return pool.Spec.Conform && queueOf(s).stockOf(pool).stopped()
}

func (st *stock) stopped() bool { return st.byFitness[broken].count() >= MaxChanging }

// ConformingPool returns a pool that wants the host to conform, or nil. One that has stopped goes first.
func ConformingPool(s *record.State, h *record.Host) (found *record.Pool) {
	for pool := range record.Pools.Indexed(s, record.ConformingPools) {
		if pool.Has(h) && (found == nil || Stopped(s, pool)) {
			found = pool
		}
	}
	return found
}

// UpkeepChange is a host for a pool to check or change or, with no pool, one whose change has lost its consent.
type UpkeepChange struct {
	Host  *record.Host
	Pool  *record.Pool
	Stage record.UpkeepStage
}

// PlanUpkeep returns some of what conforming pools have to ask of their hosts. It has at most one change of a machine, which can use up the room for others.
func PlanUpkeep(s *record.State) (changes []UpkeepChange) {
	c := queueOf(s).census
	inScope := map[api.Scope]int{}
	for is, hosts := range c.standings {
		if is.fitness != changing {
			continue
		}
		for _, n := range hosts.firstIn(hosts, hosts.count()) {
			h := c.host(s, n)
			if inScope[h.Scope]++; h.Life.InRounds() && !s.Pool(h.Upkeep.Pool).Keeps(h) {
				return []UpkeepChange{{Host: h}}
			}
		}
	}
	var pools []*record.Pool
	var barred set // a host in two pools needs room in both
	for pool := range record.Pools.Indexed(s, record.ConformingPools) {
		if st := c.stockOf(pool); st.byFitness[changing].count()+st.byFitness[broken].count() >= MaxChanging {
			barred = union(barred, st.members)
		}
		if s.CheckActive(pool.Scope) == nil {
			pools = append(pools, pool)
		}
	}
	for _, pool := range pools {
		st := c.stockOf(pool)
		if due := st.byFitness[drifted].without(barred); len(due) > 0 && inScope[pool.Scope] < MaxChanging {
			return []UpkeepChange{{c.host(s, c.smallest(due, due, 1)[0]), pool, record.UpkeepChanging}}
		}
		if due, room := st.byFitness[unchecked], maxChecking-st.byFitness[checking].count(); len(due) > 0 && room > 0 {
			for _, n := range c.smallest(due, due, room) {
				changes = append(changes, UpkeepChange{c.host(s, n), pool, record.UpkeepChecking})
			}
			break
		}
	}
	return changes
}

// MayChangeUpkeep reports whether the change of a record could give PlanUpkeep something to do, or change which hosts a conforming pool has free. Either can be nil.
func MayChangeUpkeep(s *record.State, before, after record.Record) bool {
	switch r := cmp.Or(after, before).(type) {
	case *record.Host:
		old, _ := before.(*record.Host)
		switch {
		case r.Spec.Profile == "" && r.Upkeep == nil && (old == nil || old.Upkeep == nil):
			return false
		case old == nil || after == nil:
			return r.Upkeep.In(record.UpkeepChanging) || s.AnyIndex(record.ConformingPools)
		case old.Upkeep.In(record.UpkeepChanging) && !r.Upkeep.In(record.UpkeepChanging):
			return true // changes are aborted one at a time, also when no pool conforms any more
		}
		return s.AnyIndex(record.ConformingPools) && (upkeepOf(s, old) != upkeepOf(s, r) || old.Spec.Held != r.Spec.Held || !maps.Equal(old.Labels, r.Labels))
	case *record.Profile:
		return s.AnyIndex(record.ConformingPools)
	case *record.Pool:
		old, _ := before.(*record.Pool)
		return r.Spec.Conform || (old != nil && old.Spec.Conform)
	}
	return false
}
