package record

import (
	"cmp"
	"sync/atomic"
)

// maxTrail is how many changes are remembered for Derive. After more than that, it starts afresh.
const maxTrail = 4096

// Changed names a host by its key, a group of waiting claims by ByGroup, a pool by its uid, or a profile by ByProfile. It
// is not the record itself, which would keep old versions in memory.
type Changed struct{ Host, Group, Pool, Profile string }

// trail is one change to a host, a pool, a profile or a waiting claim, and leads back to the change before it.
// States that have seen the same changes share it, and so share what has been derived from them.
type trail struct {
	changed Changed
	length  int
	earlier atomic.Pointer[trail]
	derived atomic.Value
}

// after returns the trail that follows from replacing the record at a key. Either can be nil.
func (t *trail) after(key string, old, r Record) *trail {
	var changed Changed
	switch r := cmp.Or(r, old).(type) {
	case *Host:
		changed.Host = key
	case *Pool:
		changed.Pool = r.UID
	case *Profile:
		changed.Profile = ByProfile(r.Ref)
	case *Claim:
		if was, _ := old.(*Claim); r.Host != "" && (was == nil || was.Host != "") {
			return t
		}
		changed.Group = ByGroup(r)
	default:
		return t
	}
	next := &trail{changed: changed}
	if t.derived.Load() == nil {
		next.length = t.length + 1
	}
	if next.length > maxTrail {
		return &trail{}
	}
	next.earlier.Store(t)
	return next
}

// Derive returns a value that follows from the hosts, the pools, the profiles and the waiting claims, and remembers it. update gets
// the value of an earlier state, which it must not change, and those that have been put or
// removed since. If there is no earlier value it gets nil. A program can derive only one type of value.
func Derive[T any](s *State, update func(earlier *T, changed []Changed) *T) *T {
	var earlier *T
	var changed []Changed
	for t := s.trail; t != nil; {
		next := t.earlier.Load() // first, since another goroutine cuts this link once it has stored a value
		if earlier, _ = t.derived.Load().(*T); earlier != nil {
			break
		}
		changed, t = append(changed, t.changed), next
	}
	if len(changed) == 0 {
		return earlier
	}
	value := update(earlier, changed)
	s.trail.derived.Store(value)
	s.trail.earlier.Store(nil)
	return value
}
