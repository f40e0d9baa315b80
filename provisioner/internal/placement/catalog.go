package placement

import (
	"cmp"
	"maps"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// catalog finds hosts by what seldom changes about them. It is not changed once it is made.
type catalog struct {
	// entries are numbered in order, starting at first.
	entries []*entry
	first   int
	numbers map[string]int // by key

	scopes                   map[api.Scope]set
	names, keys              map[string]set
	labels                   map[label]set
	cpus, memory, disk, gpus map[int64]set
	// live hosts can boot a live ISO. For fetching ones hostd, and not a backend, downloads the image.
	live, fetching set
	// paired hosts are fetching ones that have two disks, or whose disks are not known.
	paired set
}

type label struct{ key, value string }

// entry is all that a catalog knows of a host. Holding the host itself would keep an old version of it in memory.
type entry struct {
	api.Ref
	labels map[string]string
	traits
}

type traits struct {
	cpus, memory, disk, gpus int64
	live, fetching, paired   bool
}

var liveISO = &record.Deployment{Kind: api.ImageLiveISO}

func entryOf(h *record.Host) *entry {
	has := h.KnownHardware()
	t := traits{cpus: int64(has.CPUs), memory: has.MemoryBytes, gpus: int64(has.GPUs), live: h.CheckRuns(liveISO) == nil, fetching: !h.Link.Capabilities.Deploy}
	t.paired = t.fetching && len(has.DiskBytes) != 1
	for _, size := range has.DiskBytes {
		t.disk = max(t.disk, size)
	}
	return &entry{h.Ref, h.Labels, t}
}

// alike reports whether two versions of a host fit the same claims.
func alike(a, b *entry) bool { return a.traits == b.traits && maps.Equal(a.labels, b.labels) }

// bySize is the order in which a pool's hosts are handed out. It leaves those with GPUs, and then the large ones, for claims that need them.
func bySize(a, b *entry) int {
	return cmp.Or(cmp.Compare(a.gpus, b.gpus), cmp.Compare(a.memory, b.memory), cmp.Compare(a.cpus, b.cpus), cmp.Compare(a.Name, b.Name))
}

func newCatalog(entries []*entry, first int) *catalog {
	c := &catalog{
		entries: entries, first: first, numbers: make(map[string]int, len(entries)),
		scopes: map[api.Scope]set{}, names: make(map[string]set, len(entries)), keys: map[string]set{}, labels: map[label]set{},
		cpus: map[int64]set{}, memory: map[int64]set{}, disk: map[int64]set{}, gpus: map[int64]set{},
	}
	for i, e := range entries {
		n := first + i
		c.numbers[record.Hosts.Key(e.Ref)] = n
		file(c.scopes, e.Scope, n)
		file(c.names, e.Name, n)
		for key, value := range e.labels {
			file(c.keys, key, n)
			file(c.labels, label{key, value}, n)
		}
		file(c.cpus, e.cpus, n)
		file(c.memory, e.memory, n)
		file(c.disk, e.disk, n)
		file(c.gpus, e.gpus, n)
		if e.live {
			c.live = c.live.add(n)
		}
		if e.paired {
			c.paired = c.paired.add(n)
		}
		if e.fetching {
			c.fetching = c.fetching.add(n)
		}
	}
	return c
}

func file[K comparable](sets map[K]set, key K, n int) { sets[key] = sets[key].add(n) }

// selected returns those of some hosts that match a selector.
func (c *catalog) selected(hosts set, text string) set {
	if len(hosts) == 0 {
		return nil
	}
	selector, err := api.ParseSelector(text)
	if err != nil {
		return nil
	}
	left := append(make(set, 0, 256), hosts...) // on the stack, for up to 16,384 hosts
	for _, term := range selector.Terms() {
		having := c.keys[term.Key]
		if term.Values != nil {
			var sets []set
			for _, value := range term.Values {
				sets = append(sets, c.labels[label{term.Key, value}])
			}
			having = union(sets...)
		}
		left = left.narrow(having, term.Negate)
	}
	if left.count() == hosts.count() {
		return hosts
	}
	return append(set(nil), left...)
}

// members returns the catalog's hosts that are in a pool.
func (c *catalog) members(pool *record.Pool) set {
	return c.selected(c.scopes[pool.Scope], pool.Spec.Selector)
}

// within is hosts.and(other), but shares the memory of hosts if it leaves them all.
func within(hosts, other set) set {
	if len(hosts) <= len(other) && hosts.countIn(other) == hosts.count() {
		return hosts
	}
	return hosts.and(other)
}

// fitting returns those of some hosts that are what a claim asks for.
func (c *catalog) fitting(hosts set, claim *record.Claim) set {
	spec := claim.Spec
	if spec.Host != "" {
		hosts = hosts.and(c.names[spec.Host])
	}
	if claim.Deployment.Live() {
		hosts = within(hosts, c.live)
	}
	if claim.Deployment.Mirrored() {
		hosts = within(hosts, c.paired)
	}
	hosts = atLeast(hosts, c.cpus, int64(spec.MinCPUs))
	hosts = atLeast(hosts, c.memory, spec.MinMemoryBytes)
	hosts = atLeast(hosts, c.disk, spec.MinDiskBytes)
	hosts = atLeast(hosts, c.gpus, int64(spec.MinGPUs))
	return c.selected(hosts, spec.Selector)
}

func atLeast(hosts set, sizes map[int64]set, least int64) set {
	if least <= 0 {
		return hosts
	}
	var enough []set
	for size, having := range sizes {
		if size >= least {
			enough = append(enough, having)
		}
	}
	return within(hosts, union(enough...))
}
