package placement

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// warmth is how near a host is to waiting in the agent. Warm pools prefer the lower values.
type warmth int

const (
	warm warmth = iota
	warming
	// idle has an agent that is up, or on its way, from earlier work.
	idle
	cold
	// doubtful is cold, and failed when it was last warmed.
	doubtful
	neverWarm
)

func warmthOf(h *record.Host) warmth {
	switch life := &h.Life; {
	case life.State != api.StateAvailable:
		return neverWarm
	case life.Warmth() == api.Warm:
		return warm
	case life.Warmth() == api.Warming:
		return warming
	case h.Repair != nil || !statemachine.CanWarm(*life, h.PlanEnv()):
		return neverWarm
	case life.Boot.On:
		return idle
	case life.Warm.Failures > 0:
		return doubtful
	}
	return cold
}

// pick returns up to most of the hosts that are in both sets. It takes the smallest, except that a warm pool hands out its warm hosts first.
func (c *census) pick(st *stock, hosts, other set, most int) (numbers []int) {
	for _, first := range st.byWarmth[:cold] {
		if len(first) > 0 && len(numbers) < most {
			numbers, other = append(numbers, c.smallest(hosts, other.and(first), most-len(numbers))...), other.without(first)
		}
	}
	if len(numbers) < most {
		numbers = append(numbers, c.smallest(hosts, other, most-len(numbers))...)
	}
	return numbers
}

// CountWarm counts the hosts that a warm pool has waiting in the agent, and on their way there.
func CountWarm(s *record.State, pool *record.Pool) (waiting, onTheirWay int) {
	st := queueOf(s).stockOf(pool)
	return st.byWarmth[warm].count(), st.byWarmth[warming].count()
}

// InWarmPool reports whether a host is in a pool that keeps some warm, and is not held.
func InWarmPool(s *record.State, h *record.Host) bool {
	for pool := range record.Pools.Indexed(s, record.WarmPools) {
		if pool.Has(h) && !h.Spec.Held {
			return true
		}
	}
	return false
}

// WarmChange is a host to warm for a pool or, with no pool, one that need no longer be warm.
type WarmChange struct {
	Host *record.Host
	Pool *record.Pool
}

// demand is one pool's part in a plan.
type demand struct {
	*stock
	pool *record.Pool
}

// warmPlan is the hosts that are to be warm. A host counts for every pool that it is free in.
type warmPlan struct {
	*census
	chosen set
}

// choose adds up to most hosts of one warmth, as far as the pool is short of them. For hosts that have yet to be warmed, it returns their numbers.
func (p *warmPlan) choose(d demand, is warmth, most int) []int {
	short := d.pool.Spec.Warm
	for _, hosts := range d.byWarmth {
		short -= hosts.countIn(p.chosen)
	}
	left := d.byWarmth[is].without(p.chosen)
	switch {
	case min(short, most) <= 0:
		return nil
	case is <= warming && left.count() <= short: // as it is most of the time
		p.chosen = union(p.chosen, left)
		return nil
	}
	numbers := p.smallest(left, left, min(short, most))
	p.chosen = union(p.chosen, setOf(numbers))
	return numbers
}

// PlanWarm returns up to most changes that bring each pool to the number of warm hosts that it asks for. A host
// that is warm or warming keeps its place. No host is booted while maxBoots are warming, and pools take turns at that.
func PlanWarm(s *record.State, maxBoots, most int) (changes []WarmChange) {
	p := warmPlan{census: queueOf(s).census}
	var demands []demand
	for pool := range record.Pools.Indexed(s, record.WarmPools) {
		if s.CheckActive(pool.Scope) == nil {
			demands = append(demands, demand{p.stockOf(pool), pool})
		}
	}
	// A small pool goes first, since its hosts may do for a larger one too.
	slices.SortStableFunc(demands, func(a, b demand) int { return cmp.Compare(a.total, b.total) })
	for _, is := range []warmth{warm, warming} {
		for _, d := range demands {
			p.choose(d, is, d.pool.Spec.Warm)
		}
	}
	var surplus set
	for is, hosts := range p.standings {
		if is.warmth <= warming {
			surplus = union(surplus, hosts.without(p.chosen))
		}
		if is.warmth == warming {
			maxBoots -= hosts.countIn(p.chosen)
		}
	}
	for _, n := range surplus.firstIn(surplus, most) {
		changes = append(changes, WarmChange{Host: p.host(s, n)})
	}
	start := func(d demand, is warmth, limit int) bool {
		numbers := p.choose(d, is, min(limit, most-len(changes)))
		for _, n := range numbers {
			changes = append(changes, WarmChange{p.host(s, n), d.pool})
		}
		return len(numbers) > 0
	}
	for _, d := range demands {
		start(d, idle, most)
	}
	slices.SortStableFunc(demands, func(a, b demand) int { return cmp.Compare(a.byWarmth[warming].count(), b.byWarmth[warming].count()) })
	for ; maxBoots > 0 && len(demands) > 0; demands = demands[1:] {
		if d := demands[0]; start(d, cold, 1) || start(d, doubtful, 1) {
			maxBoots, demands = maxBoots-1, append(demands, d)
		}
	}
	return changes
}

// MayChangeWarm reports whether the change of a record could give PlanWarm something to do. Either can be nil.
func MayChangeWarm(s *record.State, before, after record.Record) bool {
	switch r := cmp.Or(after, before).(type) {
	case *record.Host:
		if !s.AnyIndex(record.WarmPools) {
			return warmthOf(r) <= warming
		}
		old, _ := before.(*record.Host)
		if old == nil || after == nil {
			return warmthOf(r) != neverWarm
		}
		return min(warmthOf(old), warmthOf(r)) != neverWarm && (standingOf(old) != standingOf(r) || !alike(entryOf(old), entryOf(r)))
	case *record.Pool:
		old, _ := before.(*record.Pool)
		return r.Spec.Warm > 0 || (old != nil && old.Spec.Warm > 0)
	}
	return false
}
