package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// putWarmth stores an erased host of a rack with some warmth.
func putWarmth(s *record.State, name, rack string, is warmth) {
	h := &record.Host{Meta: api.Meta{Ref: lab.Ref(name), UID: name, Labels: map[string]string{"rack": rack}}}
	h.Link.Capabilities = api.Capabilities{Power: true, Deploy: is == neverWarm}
	h.Life = statemachine.Host{State: api.StateAvailable, Disks: api.DisksErased, Power: api.PowerOff, Boot: statemachine.Boot{On: is <= idle}}
	switch is {
	case warm:
		h.Life.Warm.Since = time.Unix(1, 0)
	case warming:
		h.Life.Task.Verb = api.VerbWarm
	case doubtful:
		h.Life.Warm.Failures = 1
	default:
	}
	put(s, h)
}

func putWarmPool(s *record.State, name, selector string, n int) *record.Pool {
	pool := &record.Pool{Meta: api.Meta{Ref: lab.Ref(name), UID: name}, Spec: api.PoolSpec{Selector: selector, Warm: n}}
	put(s, pool)
	return pool
}

// settle carries plans out until there are none, and returns the hosts that were warmed, in order.
func settle(t *testing.T, s *record.State, maxBoots, most int) (warmed []string) {
	t.Helper()
	for range 100 {
		changes := PlanWarm(s, maxBoots, most)
		if len(changes) == 0 {
			return warmed
		}
		for _, c := range changes {
			is := idle
			if c.Pool != nil {
				is, warmed = warming, append(warmed, c.Host.Name)
			}
			putWarmth(s, c.Host.Name, c.Host.Labels["rack"], is)
		}
	}
	t.Fatalf("the plans go on for ever: %v", warmed)
	return nil
}

func TestWarmHostsAreChosenAndClaimedInOrder(t *testing.T) {
	s := newLab()
	for name, is := range map[string]warmth{"a": neverWarm, "b": doubtful, "c": cold, "d": idle, "e": warming, "f": warm} {
		putWarmth(s, name, "1", is)
	}
	claimed := func(n int) (names []string) {
		next := s.Copy()
		putWarmPool(next, "pool", "", n)
		for i := range 4 {
			name := fmt.Sprint("claim", i)
			put(next, &record.Claim{Meta: api.Meta{Ref: lab.Ref(name), UID: name}, Pool: "pool", Group: name})
		}
		for _, hosts := range Plan(next, time.Time{}) {
			names = append(names, hosts[0].Name)
		}
		return names
	}
	if got := claimed(1); !slices.Equal(got, []string{"f", "e", "d", "a"}) {
		t.Errorf("claims on a warm pool got %v", got)
	}
	if got := claimed(0); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("claims on another pool got %v", got)
	}
	putWarmPool(s, "pool", "", 9)
	if got := settle(t, s, 9, 9); !slices.Equal(got, []string{"d", "c", "b"}) {
		t.Errorf("warmed %v", got)
	}
}

func TestPoolsTakeTurnsAtTheLimitOnBoots(t *testing.T) {
	s := newLab()
	for i := range 20 {
		putWarmth(s, fmt.Sprint("h", i), fmt.Sprint(i%2), cold)
	}
	pools := []*record.Pool{putWarmPool(s, "even", "rack=0", 10), putWarmPool(s, "odd", "rack=1", 10)}
	settle(t, s, 6, 100)
	for _, pool := range pools {
		if _, got := CountWarm(s, pool); got != 3 {
			t.Errorf("pool %s has %d of the 6 boots", pool.Name, got)
		}
	}
}

func TestOverlappingPoolsGetTheirWarmHostsAndNoMore(t *testing.T) {
	r, s := rand.New(rand.NewPCG(3, 4)), newLab()
	for step := range 2000 {
		if r.IntN(5) == 0 {
			putWarmPool(s, fmt.Sprint("p", r.IntN(3)), oneOf(r, "", "rack=0", "rack!=0", "rack in (0,1)"), oneOf(r, 0, 1, 2, 8))
		} else {
			putWarmth(s, fmt.Sprint("h", r.IntN(20)), fmt.Sprint(r.IntN(3)), warmth(r.IntN(int(neverWarm)+1)))
		}
		settle(t, s, 100, 1+r.IntN(5))
		kept, asked, needed := 0, 0, map[*record.Host]bool{}
		for pool := range record.Pools.All(s) {
			has, could := 0, 0
			for h := range record.Hosts.All(s) {
				if is := warmthOf(h); pool.Spec.Warm > 0 && pool.Has(h) && is != neverWarm {
					if could, needed[h] = could+1, true; is <= warming {
						has++
					}
				}
			}
			waiting, onTheirWay := CountWarm(s, pool)
			if asked += pool.Spec.Warm; has < min(pool.Spec.Warm, could) || has != waiting+onTheirWay {
				t.Fatalf("step %d: %+v has %d of %d, and counts %d and %d", step, pool.Spec, has, could, waiting, onTheirWay)
			}
		}
		for h := range record.Hosts.All(s) {
			if warmthOf(h) <= warming {
				if kept++; !needed[h] || kept > asked {
					t.Fatalf("step %d: %s is warm for no pool", step, h.Name)
				}
			}
		}
	}
}

// BenchmarkWarm is what a pool that keeps a tenth of its hosts warm adds to the change of one host.
func BenchmarkWarm(b *testing.B) {
	for _, hosts := range []int{1000, 10000} {
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			s := newLab()
			for i := range hosts {
				putWarmth(s, fmt.Sprint("h", i), "1", map[bool]warmth{true: warm, false: cold}[i%10 == 0])
			}
			putWarmPool(s, "pool", "rack=1", hosts/10)
			PlanWarm(s, 50, 200)
			for b.Loop() {
				next := s.Copy()
				if putWarmth(next, "h0", "1", neverWarm); len(PlanWarm(next, 50, 200)) != 1 {
					b.Fatal("the host was not replaced")
				}
			}
		})
	}
}
