package provisioner

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// fleet is a provisioner on a real store and clock, with size erased hosts in the pool default/default/metal.
type fleet struct {
	*Provisioner
	b    *testing.B
	size int
}

var (
	fleetOwner = api.Scope{Tenant: api.Default, Namespace: api.Default}
	fleetUser  = api.Scope{Tenant: "red", Namespace: api.Default}
	fleetPool  = fleetOwner.Ref("metal")

	someChecksum = fmt.Sprintf("sha256:%064d", 0)
)

// scaleCase is work whose cost should grow no faster than the fleet. Only measured is measured.
type scaleCase struct {
	name              string
	prepare, measured func(*fleet)
}

var scaleCases = []scaleCase{
	{"create-pending", (*fleet).emptyPool, (*fleet).claimAny},
	{"create-unmeetable", nil, (*fleet).claimUnmeetable},
	{"list-unmeetable", (*fleet).claimUnmeetable, (*fleet).listClaims},
	{"bind-at-once", func(f *fleet) { f.emptyPool(); f.claimAny() }, func(f *fleet) { f.setPool("") }},
	{"bind-one-by-one", func(f *fleet) { f.setAside(); f.claimAny() }, (*fleet).freeOneByOne},
	{"bind-own-host", func(f *fleet) { f.setAside(); f.claimOwn() }, (*fleet).freeOneByOne},
	{"relabel", (*fleet).claimAbsent, (*fleet).relabelOneByOne},
	{"roll-over", (*fleet).claimAny, (*fleet).rollOver},
	{"delete-hosts", nil, func(f *fleet) { f.deleteTenant(fleetOwner) }},
	{"delete-pending", (*fleet).claimUnmeetable, func(f *fleet) { f.deleteTenant(fleetUser) }},
	{"delete-claims", (*fleet).claimAny, func(f *fleet) { f.deleteTenant(fleetUser) }},
	{"delete-claimed-hosts", (*fleet).claimAny, func(f *fleet) { f.deleteTenant(fleetOwner) }},
	{"delete-pool", (*fleet).claimAny, func(f *fleet) {
		f.await(f.Pools().Delete(f.b.Context(), Call{}, fleetPool, api.DeleteOptions{Evict: true}))
	}},
}

// BenchmarkScale reports the CPU time of each case with 1,000 hosts and with 10,000, and their ratio.
func BenchmarkScale(b *testing.B) {
	const small, large, smallRuns = 1000, 10000, 3
	stores := map[int]string{}
	for _, size := range []int{small, large} {
		stores[size] = b.TempDir()
		f := openFleet(b, stores[size], size)
		f.stock()
		f.check(f.Close())
	}
	for _, c := range scaleCases {
		b.Run(c.name, func(b *testing.B) {
			var few, many time.Duration
			for b.Loop() {
				for range smallRuns {
					few += c.run(b, stores[small], small) / smallRuns
				}
				many += c.run(b, stores[large], large)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(few.Seconds()/float64(b.N), "cpu-s/1k")
			b.ReportMetric(many.Seconds()/float64(b.N), "cpu-s/10k")
			b.ReportMetric(many.Seconds()/few.Seconds(), "ratio")
		})
	}
}

// run returns the CPU time of the whole process while the case is measured on a copy of a store.
func (c scaleCase) run(b *testing.B, stored string, size int) time.Duration {
	dir := b.TempDir()
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, os.DirFS(stored)); err != nil {
		b.Fatal(err)
	}
	f := openFleet(b, dir, size)
	defer func() { f.check(f.Close()) }()
	if c.prepare != nil {
		c.prepare(f)
	}
	f.settle()
	f.rest()
	runtime.GC()
	before := f.cpuTime()
	c.measured(f)
	f.settle()
	return f.cpuTime() - before
}

func openFleet(b *testing.B, dir string, size int) *fleet {
	f := &fleet{b: b, size: size}
	registry, err := drivers.NewRegistry(fake.New())
	f.check(err)
	// Polls cost hosts times wall time, which is no part of any case.
	f.Provisioner, err = Open(Config{DataDir: dir, Drivers: registry, PowerPoll: 365 * day, TenantLimits: TenantLimits{PendingClaims: size}})
	f.check(err)
	return f
}

func (f *fleet) check(err error) {
	f.b.Helper()
	if err != nil {
		f.b.Fatal(err)
	}
}

func (f *fleet) cpuTime() time.Duration {
	var usage syscall.Rusage
	f.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (f *fleet) until(what string, done func(*record.State) bool) {
	for deadline := time.Now().Add(10 * time.Minute); !done(f.db.State()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.b.Fatalf("waited in vain until %s", what)
		}
	}
}

func (f *fleet) settle() {
	f.until("no host is busy", func(s *record.State) bool { return !s.AnyIndex(record.Timed) })
}

// rest waits until the jobs of the start, one for each host, are over.
func (f *fleet) rest() {
	f.until("the jobs have run", func(*record.State) bool { return runtime.NumGoroutine() < 50 })
}

// each makes one request for each host, from 50 clients.
func (f *fleet) each(request func(n int, name string) error) {
	var clients errgroup.Group
	clients.SetLimit(50)
	for n := range f.size {
		clients.Go(func() error { return request(n, fmt.Sprint("n", n)) })
	}
	f.check(clients.Wait())
}

func errorOf[T any](_ T, err error) error { return err }

func (f *fleet) stock() {
	ctx := f.b.Context()
	f.check(errorOf(f.Tenants().Create(ctx, Call{}, api.Scope{}, api.NewScope{NewMeta: api.NewMeta{Name: fleetUser.Tenant}})))
	f.check(errorOf(f.Pools().Create(ctx, Call{}, fleetOwner, api.NewPool{
		NewMeta: api.NewMeta{Name: fleetPool.Name}, Spec: api.PoolSpec{Tenants: map[string]api.Grant{fleetUser.Tenant: {Quota: new(f.size)}}},
	})))
	f.each(func(n int, name string) error {
		labels := map[string]string{"asset": name, "rack": fmt.Sprint(n / 40), "side": fmt.Sprint(n % 2)}
		return errorOf(f.Hosts().Create(ctx, Call{}, fleetOwner, api.NewHost{
			NewMeta: api.NewMeta{Name: name, Labels: labels}, Spec: api.HostSpec{BMC: api.BMC{Address: "fake://" + name}},
		}))
	})
	f.settle()
	f.each(func(_ int, name string) error {
		return errorOf(f.Clean(ctx, Call{}, fleetOwner.Ref(name), api.Clean{Mode: api.CleanFull}))
	})
	f.settle()
}

func (f *fleet) claim(selector func(name string) string) {
	f.each(func(_ int, name string) error {
		return errorOf(f.Claims().Create(f.b.Context(), Call{}, fleetUser, api.NewClaim{
			NewMeta: api.NewMeta{Name: name}, Spec: api.ClaimSpec{Image: "https://images.invalid/os.raw", Checksum: someChecksum, Selector: selector(name)},
		}))
	})
}

func (f *fleet) claimAny() { f.claim(func(string) string { return "" }) }
func (f *fleet) claimOwn() { f.claim(func(name string) string { return "asset=" + name }) }

// claimUnmeetable gives each claim a selector of its own, each term of which half the hosts or more match.
func (f *fleet) claimUnmeetable() {
	f.claim(func(name string) string { return "asset!=" + name + ",side=0,side!=0" })
}

// claimAbsent makes one claim that no host fits.
func (f *fleet) claimAbsent() {
	f.check(errorOf(f.Claims().Create(f.b.Context(), Call{}, fleetUser, api.NewClaim{
		NewMeta: api.NewMeta{Name: "waits"}, Spec: api.ClaimSpec{Image: "https://images.invalid/os.raw", Checksum: someChecksum, Selector: "absent"},
	})))
}

func (f *fleet) relabelOneByOne() {
	for n := range f.size {
		f.check(errorOf(f.Hosts().Patch(f.b.Context(), Call{}, fleetOwner.Ref(fmt.Sprint("n", n)), []byte(`{"labels":{"side":"2"}}`))))
	}
}

func (f *fleet) listClaims() {
	listed := 0
	for opts := (api.ListOptions{Limit: api.MaxPageSize}); listed < f.size; {
		page, err := f.Claims().List(fleetUser, opts)
		f.check(err)
		listed, opts.After = listed+len(page.Items), page.Next
	}
}

func (f *fleet) emptyPool() { f.setPool("absent") }

func (f *fleet) setPool(selector string) {
	f.check(errorOf(f.Pools().Patch(f.b.Context(), Call{}, fleetPool, fmt.Appendf(nil, `{"spec":{"selector":%q}}`, selector))))
	if selector == "" {
		f.allBound()
	}
}

func (f *fleet) allBound() {
	f.until("every claim is bound", func(s *record.State) bool { return !s.AnyIndex(record.Unbound) })
}

func (f *fleet) setMaintenance(name, note string) error {
	return errorOf(f.Hosts().Patch(f.b.Context(), Call{}, fleetOwner.Ref(name), fmt.Appendf(nil, `{"spec":{"maintenance":%q}}`, note)))
}

func (f *fleet) setAside() {
	f.each(func(_ int, name string) error { return f.setMaintenance(name, "aside") })
}

// freeOneByOne frees the last host first, so that a claim for that very host is at the back of the queue.
func (f *fleet) freeOneByOne() {
	for n := f.size - 1; n >= 0; n-- {
		f.check(f.setMaintenance(fmt.Sprint("n", n), ""))
	}
	f.allBound()
}

func (f *fleet) deleteTenant(scope api.Scope) {
	f.await(f.Tenants().Delete(f.b.Context(), Call{}, api.Ref{Name: scope.Tenant}, api.DeleteOptions{Evict: true}))
}

func (f *fleet) await(op api.Operation, err error) {
	f.check(err)
	if op, err = f.Operation(f.b.Context(), op.ID, 10*time.Minute); err != nil || op.State != api.OperationSucceeded || len(op.Skipped) > 0 {
		f.b.Fatalf("the delete did not end cleanly: %+v, %v", op, err)
	}
}

// rollOver rebuilds every claim, in up to twenty racks at a time.
func (f *fleet) rollOver() {
	spec := api.RolloutSpec{Selector: "!none", Claims: true, Image: "https://images.invalid/next.raw", Checksum: someChecksum, PerLabel: "rack"}
	spec.MaxUnavailable = 20
	made, err := f.Rollouts().Create(f.b.Context(), Call{}, fleetUser, api.NewRollout{NewMeta: api.NewMeta{Name: "all"}, Spec: spec})
	f.check(err)
	f.until("every claim is rebuilt", func(s *record.State) bool { return s.CountIndex(record.InState(api.TargetDone).Of(made.UID)) == f.size })
}
