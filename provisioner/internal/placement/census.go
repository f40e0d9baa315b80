package placement

import (
	"maps"
	"slices"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// standing is what matters to claims about a host's state.
type standing struct {
	// cleared and erased are its availability in a pool of each level.
	cleared, erased Availability
	// returning says that it is claimed, or being wiped or conformed, and so can come free with no operator's help.
	returning bool
	warmth    warmth
	// upkeep is left out by standingOf.
	upkeep
}

func standingOf(h *record.Host) standing {
	life := h.Life
	wiping := life.State == api.StateCleaning || life.State == api.StateDeprovisioning || (life.State == api.StateAvailable && life.Task.Verb == api.VerbConform)
	return standing{
		cleared: AvailabilityOf(h, api.CleanMetadata), erased: AvailabilityOf(h, api.CleanFull),
		returning: (h.Binding != nil || wiping) && !life.Deleting() && !h.Spec.Protected && !h.Spec.Held && h.Spec.Maintenance == "",
		warmth:    warmthOf(h),
	}
}

func standingIn(s *record.State, h *record.Host) standing {
	is := standingOf(h)
	is.upkeep = upkeepOf(s, h)
	return is
}

// maxRecent is how many hosts can be added, or get other labels or hardware, before all are numbered again.
const maxRecent = 128

// census has the hosts by their standing.
//
// It has two catalogs, so that a change to one host does not cost a pass over them all. main has the hosts
// as they were at some time, numbered by size. A host that has since been added, or that no longer matches its
// entry, gets the next number in recent. The number that it had, like that of a removed host, then has no standing.
type census struct {
	main, recent *catalog
	standings    map[standing]set
	stocks       sync.Map // *record.Pool -> *stock
}

func newCensus(s *record.State) *census {
	var entries []*entry
	for h := range record.Hosts.All(s) {
		entries = append(entries, entryOf(h))
	}
	slices.SortFunc(entries, bySize)
	nextWord := 64 * (len(entries)/64 + 1) // no word of a set has numbers from both catalogs
	c := &census{main: newCatalog(entries, 0), recent: newCatalog(nil, nextWord), standings: map[standing]set{}}
	for n := range entries {
		file(c.standings, standingIn(s, c.host(s, n)), n)
	}
	return c
}

// after returns the census of s, in which the hosts with some keys have changed.
func (c *census) after(s *record.State, keys map[string]bool) *census {
	var numbers []int
	recent, standings := slices.Clip(c.recent.entries), map[int]standing{}
	for key := range keys {
		n, known := c.recent.numbers[key]
		if !known {
			n, known = c.main.numbers[key]
		}
		if known {
			numbers = append(numbers, n)
		}
		h := record.Get[*record.Host](s, key)
		if h == nil {
			continue
		}
		if e := entryOf(h); !known || !alike(e, c.entry(n)) {
			if len(recent) == maxRecent {
				return newCensus(s)
			}
			n, recent = c.recent.first+len(recent), append(recent, e)
		}
		standings[n] = standingIn(s, h)
	}
	next := &census{main: c.main, recent: c.recent, standings: map[standing]set{}}
	if len(recent) > len(c.recent.entries) {
		next.recent = newCatalog(recent, c.recent.first)
	}
	for _, n := range slices.Sorted(maps.Keys(standings)) {
		file(next.standings, standings[n], n)
	}
	changed := setOf(numbers)
	for is, hosts := range c.standings {
		next.standings[is] = union(next.standings[is], hosts.without(changed))
	}
	return next
}

func (c *census) entry(n int) *entry {
	if n < c.recent.first {
		return c.main.entries[n]
	}
	return c.recent.entries[n-c.recent.first]
}

// host returns the host with a number as it is in s.
func (c *census) host(s *record.State, n int) *record.Host {
	return record.Hosts.Get(s, c.entry(n).Ref)
}

// fitting returns those of some hosts that are what a claim asks for.
func (c *census) fitting(hosts set, claim *record.Claim) set {
	main, recent := hosts.cut(c.recent.first)
	main, recent = c.main.fitting(main, claim), c.recent.fitting(recent, claim)
	if main.count()+recent.count() == hosts.count() {
		return hosts // so the claims for any host share one set
	}
	return union(main, recent)
}

// smallest returns the smallest hosts that are in both sets, up to most of them.
func (c *census) smallest(hosts, other set, most int) []int {
	main, recent := hosts.cut(c.recent.first)
	numbers := append(main.firstIn(other, most), recent.firstIn(other, maxRecent)...)
	slices.SortFunc(numbers, func(a, b int) int { return bySize(c.entry(a), c.entry(b)) })
	return numbers[:min(most, len(numbers))]
}

// stock is a pool's part of a census.
type stock struct {
	// members can include numbers that have no standing.
	members, free, returning set
	counts                   map[Availability]int
	total                    int
	// byWarmth has the free hosts of a pool that keeps some warm. A host that is warming stays in it while its BMC is being tried again.
	byWarmth [neverWarm]set
	// byFitness has the hosts of a pool that wants them to conform.
	byFitness [fitnesses]set
}

func (c *census) stockOf(pool *record.Pool) *stock {
	if known, ok := c.stocks.Load(pool); ok {
		return known.(*stock)
	}
	st := &stock{members: union(c.main.members(pool), c.recent.members(pool)), counts: map[Availability]int{}}
	for standing, hosts := range c.standings {
		is, n := standing.erased, hosts.countIn(st.members)
		if pool.Wipe() == api.CleanMetadata {
			is = standing.cleared
		}
		fit := !pool.Spec.Conform || standing.fitness == conforming
		if pool.Spec.Conform {
			is = standing.availability(is)
			st.fileUpkeep(pool, standing.upkeep, hosts)
		}
		st.counts[is], st.total = st.counts[is]+n, st.total+n
		if w := standing.warmth; pool.Spec.Warm > 0 && fit && w != neverWarm && (is == Free || (is == occupied && w == warming)) {
			st.byWarmth[w] = union(st.byWarmth[w], hosts.and(st.members))
		}
		switch {
		case is == Free:
			st.free = union(st.free, within(hosts, st.members))
		case standing.returning, is == Unconfirmed:
			st.returning = union(st.returning, hosts)
		}
	}
	c.stocks.Store(pool, st)
	return st
}

// CountHosts counts a pool's hosts by their availability, and in all.
func CountHosts(s *record.State, pool *record.Pool) (counts map[Availability]int, total int) {
	st := queueOf(s).stockOf(pool)
	return maps.Clone(st.counts), st.total
}

// Fetches reports whether hostd, and not a backend, downloads the image for any of a pool's hosts.
func Fetches(s *record.State, pool *record.Pool) bool {
	c := queueOf(s)
	fetching := c.stockOf(pool).members.and(union(c.main.fetching, c.recent.fetching))
	for _, hosts := range c.standings {
		if hosts.overlaps(fetching) {
			return true
		}
	}
	return false
}
