package placement

import (
	"maps"
	"slices"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// group is the waiting claims of one request, which are bound together.
type group struct {
	// key is its record.ByGroup, which sorts the oldest first.
	key   string
	first *record.Claim
	size  int
	// held says that a restore keeps one of them from being bound.
	held bool
	// fit is the hosts of its pool that are what it asks for, free or not.
	fit set
}

// anyLane is the lane of the groups whose hosts are in more than one word.
const anyLane = "any/"

// laneOf is the lane of the groups whose hosts are all in one word, such as the claims that name a host.
func laneOf(w word) string { return strconv.Itoa(w.at) + "/" }

func (g *group) lane() string {
	if len(g.fit) == 1 {
		return laneOf(g.fit[0])
	}
	return anyLane
}

// queue has the waiting claims of one state. It is not changed once it is made.
type queue struct {
	*census
	groups *btree.Map[string, *group] // by key
	// hopeful leaves out the groups that are held or that too few hosts fit, so claims that cannot be met cost nothing when
	// a host comes free. It is keyed by lane and then by key, so a round can also skip the lanes of hosts that are not free.
	hopeful *btree.Map[string, *group]
	// wanted has every host that fits a hopeful group, and can have more.
	wanted set
	// members has the hosts that each pool had when its groups were fitted, by the pool's uid.
	members map[string]set
}

func queueOf(s *record.State) *queue {
	return record.Derive(s, func(earlier *queue, changed []record.Changed) *queue {
		if earlier == nil {
			return newQueue(s, newCensus(s))
		}
		return earlier.after(s, changed)
	})
}

func newQueue(s *record.State, hosts *census) *queue {
	const degree = 16
	q := &queue{census: hosts, groups: btree.NewMap[string, *group](degree), hopeful: btree.NewMap[string, *group](degree), members: map[string]set{}}
	last := ""
	for c := range record.Claims.Indexed(s, record.Unbound) {
		if key := record.ByGroup(c); key != last {
			q.refresh(s, key)
			last = key
		}
	}
	return q
}

// after returns the queue of s, which differs from q's state by some records.
func (q *queue) after(s *record.State, changed []record.Changed) *queue {
	hosts, groups, pools := map[string]bool{}, map[string]bool{}, false
	for _, c := range changed {
		switch {
		case c.Host != "":
			hosts[c.Host] = true
		case c.Group != "":
			groups[c.Group] = true
		case c.Profile != "":
			for h := range record.Hosts.Indexed(s, c.Profile) {
				hosts[h.Key()] = true
			}
		default:
			pools = true
		}
	}
	next := *q
	if pools || len(hosts) > 0 { // a new census also forgets the stocks of a pool's old versions
		next.census = q.census.after(s, hosts)
	}
	if next.main != q.main {
		return newQueue(s, next.census)
	}
	refit := map[string]bool{}
	if pools || next.recent != q.recent {
		for uid, was := range q.members {
			if !slices.Equal(was, next.membersOf(s, uid)) {
				refit[uid] = true
			}
		}
	}
	if len(refit) > 0 {
		q.groups.Scan(func(key string, g *group) bool {
			if refit[g.first.Pool] {
				groups[key] = true
			}
			return true
		})
	}
	if len(groups)+len(refit) > 0 {
		all, hopeful := *q.groups, *q.hopeful // a tree's own Copy writes to the original
		next.groups, next.hopeful, next.members = all.Copy(), hopeful.Copy(), maps.Clone(q.members)
		maps.DeleteFunc(next.members, func(uid string, _ set) bool { return refit[uid] })
	}
	for key := range groups {
		next.refresh(s, key)
	}
	return &next
}

// membersOf returns the hosts of the pool with a uid. A pool that has been removed has none.
func (q *queue) membersOf(s *record.State, uid string) set {
	if pool := s.Pool(uid); pool != nil {
		return q.stockOf(pool).members
	}
	return nil
}

// refresh reads a group from the records, while q is being made.
func (q *queue) refresh(s *record.State, key string) {
	g := &group{key: key}
	for c := range record.Claims.Indexed(s, key) {
		g.first, g.size, g.held = c, g.size+1, g.held || c.Held
	}
	if old, ok := q.groups.Delete(key); ok {
		q.hopeful.Delete(old.lane() + key)
	}
	if g.size == 0 {
		return
	}
	members := q.membersOf(s, g.first.Pool)
	g.fit, q.members[g.first.Pool] = q.fitting(members, g.first), members
	q.groups.Set(key, g)
	if !g.held && g.fit.count() >= g.size {
		q.hopeful.Set(g.lane()+key, g)
		if len(g.fit.without(q.wanted)) > 0 {
			q.wanted = union(q.wanted, g.fit)
		}
	}
}
