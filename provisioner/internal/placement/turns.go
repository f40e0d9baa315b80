package placement

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

const (
	day = 24 * time.Hour
	// keepEvery is how often a batch that is still waiting gets another day of keeping hosts. All
	// batches share those days, so that several which are never met cannot idle a pool in turns.
	keepEvery = 4 * day
)

// keeps reports whether a batch that was made at some time may keep free hosts from younger claims now.
func keeps(made, now time.Time) bool {
	return now.Before(made.Truncate(day).Add(2*day)) || now.Sub(now.Truncate(keepEvery)) < day
}

// NextTurn is when the passing of time can next let a waiting claim be bound: at midnight, UTC.
func NextTurn(now time.Time) time.Time { return now.Truncate(day).Add(day) }

// round hands out the free hosts to the waiting groups, oldest first.
type round struct {
	*queue
	state *record.State
	now   time.Time
	// left is the free hosts that no group has yet taken or kept.
	left   set
	shares map[shareKey]*share
}

type shareKey struct{ pool, tenant string }

// share is what a tenant can still have from a pool in a round.
type share struct {
	*stock
	// room is what its quota leaves, and promised is how much of that its batches are keeping hosts for.
	room, promised int
	// open says whether claims from a namespace can be bound at all.
	open map[api.Scope]bool
}

func newRound(s *record.State, now time.Time) *round {
	r := &round{queue: queueOf(s), state: s, now: now, shares: map[shareKey]*share{}}
	for is, hosts := range r.standings {
		if is.cleared == Free {
			r.left = union(r.left, hosts.and(r.wanted))
		}
	}
	return r
}

// shareOf returns the share that a group draws on, or nil if it cannot have hosts now.
func (r *round) shareOf(g *group) *share {
	c := g.first
	key := shareKey{c.Pool, c.Tenant}
	sh := r.shares[key]
	if sh == nil {
		sh = &share{open: map[api.Scope]bool{}}
		if pool := r.state.Pool(c.Pool); pool != nil {
			sh.stock, sh.room = r.stockOf(pool), math.MaxInt
			if grant, _ := pool.Grant(c.Tenant); grant.Quota != nil {
				sh.room = *grant.Quota - r.state.QuotaUsed(pool, c.Tenant)
			}
		}
		r.shares[key] = sh
	}
	if g.size > sh.room {
		return nil
	}
	open, known := sh.open[c.Scope]
	if !known {
		open = barred(r.state, c) == ""
		sh.open[c.Scope] = open
	}
	if !open {
		return nil
	}
	return sh
}

// serve gives a group its turn, and returns the numbers of its hosts if it gets them all.
func (r *round) serve(g *group) []int {
	if !g.fit.overlaps(r.left) {
		return nil
	}
	sh := r.shareOf(g)
	if sh == nil {
		return nil
	}
	picked := r.pick(sh.stock, g.fit, within(r.left, sh.free), g.size)
	switch {
	case len(picked) == g.size:
		r.left, sh.room = r.left.without(setOf(picked)), sh.room-g.size
		return picked
	case len(picked) > 0 && keeps(g.first.CreatedAt, r.now) && sh.promised+g.size <= sh.room &&
		len(picked)+g.fit.countIn(sh.returning) >= g.size:
		r.left, sh.promised = r.left.without(setOf(picked)), sh.promised+g.size
	}
	return nil
}

// inLane yields the hopeful groups of a lane that are younger than the one with some key, oldest first.
func (r *round) inLane(lane, after string) iter.Seq[*group] {
	return func(yield func(*group) bool) {
		r.hopeful.Ascend(lane+after+"\x00", func(key string, g *group) bool { return strings.HasPrefix(key, lane) && yield(g) })
	}
}

// inOrder yields the hopeful groups of anyLane and of the free hosts' lanes, oldest first.
func (r *round) inOrder(yield func(*group) bool) {
	var heads []*group // the next group of each lane but anyLane, oldest first
	advance := func(lane, after string) {
		for g := range r.inLane(lane, after) {
			i, _ := slices.BinarySearchFunc(heads, g, func(a, b *group) int { return cmp.Compare(a.key, b.key) })
			heads = slices.Insert(heads, i, g)
			break
		}
	}
	yieldHeadsBefore := func(key string) bool {
		for len(heads) > 0 && heads[0].key < key {
			g := heads[0]
			if heads = heads[1:]; !yield(g) {
				return false
			}
			advance(g.lane(), g.key)
		}
		return true
	}
	for _, w := range r.left {
		advance(laneOf(w), "")
	}
	for g := range r.inLane(anyLane, "") {
		if !yieldHeadsBefore(g.key) || !yield(g) {
			return
		}
	}
	yieldHeadsBefore("\xff")
}

// turns serves each group that the hosts which are left may fit, and yields it with what it got.
func (r *round) turns(yield func(*group, []int) bool) {
	for g := range r.inOrder {
		if len(r.left) == 0 || !yield(g, r.serve(g)) {
			return
		}
	}
}

func (r *round) records(numbers []int) (hosts []*record.Host) {
	for _, n := range numbers {
		hosts = append(hosts, r.host(r.state, n))
	}
	return hosts
}

// Plan yields one claim of each group that can be bound now, oldest first, with hosts for the
// whole group. The caller may bind each group before it takes the next.
func Plan(s *record.State, now time.Time) iter.Seq2[*record.Claim, []*record.Host] {
	return func(yield func(*record.Claim, []*record.Host) bool) {
		if !s.AnyIndex(record.Unbound) {
			return
		}
		r := newRound(s, now)
		for g, picked := range r.turns {
			if picked != nil && !yield(g.first, r.records(picked)) {
				return
			}
		}
	}
}
