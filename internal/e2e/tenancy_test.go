package e2e

import (
	"bytes"
	"context"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/store"
)

// smallDisk keeps a full erase, and reading it back, quick.
const smallDisk = 16 * mib

var (
	// lender has the hosts, the pool and the image, and borrower the claims.
	lender   = api.Scope{Tenant: "metal", Namespace: "rack"}
	borrower = api.Scope{Tenant: "acme", Namespace: api.Default}

	firstDisk = api.DiskHints{DevicePath: "/dev/sda"}
	anyway    = api.Preconditions{}
)

const (
	poolName  = "spare"
	imageName = "os"
)

// estate is a site where one tenant offers a pool and an image to another.
type estate struct{ *site }

// startEstate returns an estate whose machines are not enrolled yet.
func startEstate(t *testing.T, machines int, flags ...string) estate {
	t.Helper()
	flags = append(flags, "--power-poll", "2400h") // so that only the step under test meets a fault
	e := estate{startSite(t, sim.Config{Hosts: machines, Disks: []int64{smallDisk}}, flags...)}
	e.furnish()
	return e
}

// furnish makes the tenants, the pool and the image.
func (e estate) furnish() {
	t, ctx := e.t, e.t.Context()
	t.Helper()
	for _, tenant := range []string{lender.Tenant, borrower.Tenant} {
		must(e.client.Tenants().Create(ctx, api.NewScope{NewMeta: called(tenant)}, anyway))(t)
	}
	must(e.client.Namespaces(lender.Tenant).Create(ctx, api.NewScope{NewMeta: called(lender.Namespace)}, anyway))(t)
	must(e.client.Pools(lender).Create(ctx, api.NewPool{
		NewMeta: called(poolName), Spec: api.PoolSpec{Tenants: map[string]api.Grant{borrower.Tenant: {}}},
	}, anyway))(t)
	must(e.client.Images(lender).Create(ctx, api.NewImage{
		NewMeta: called(imageName), Spec: api.ImageSpec{URL: e.imageURL, Checksum: e.checksum, Tenants: []string{borrower.Tenant}},
	}, anyway))(t)
}

func called(name string) api.NewMeta { return api.NewMeta{Name: name} }

func enrolment(h *sim.Host) api.NewHost {
	return api.NewHost{
		NewMeta: called(h.Name), Login: new(h.Login()),
		Spec: api.HostSpec{BMC: api.BMC{Address: h.BMC}, Inspect: api.InspectNone},
	}
}

func fakeEnrolment(name, query string) api.NewHost {
	return api.NewHost{NewMeta: called(name), Spec: api.HostSpec{BMC: api.BMC{Address: "fake://" + name + "?" + query}}}
}

func (e estate) hosts() client.Hosts   { return e.client.Hosts(lender) }
func (e estate) claims() client.Claims { return e.client.Claims(borrower) }

func (e estate) enrol(host api.NewHost) {
	e.t.Helper()
	e.await(must(e.hosts().Create(e.t.Context(), host, anyway))(e.t).Status.Operation)
}

// stock enrols a host and erases it, so that it is free and powered off.
func (e estate) stock(host api.NewHost) {
	e.t.Helper()
	e.enrol(host)
	e.finish(e.hosts().Clean(e.t.Context(), host.Name, api.Clean{}, anyway))
	e.finish(e.hosts().Power(e.t.Context(), host.Name, api.SetPower{Action: api.TurnOff, Hard: true}, anyway))
}

func claimFor(name string) api.NewClaim {
	return api.NewClaim{NewMeta: called(name), Spec: api.ClaimSpec{Image: imageName, RootDisk: firstDisk}}
}

// claim makes a claim, and returns the id of its operation.
func (e estate) claim(c api.NewClaim) string {
	e.t.Helper()
	return must(e.claims().Create(e.t.Context(), c, anyway))(e.t).Status.Operation
}

func (e estate) hostStatus(name string) api.HostStatus {
	e.t.Helper()
	return must(e.hosts().Get(e.t.Context(), name))(e.t).Status
}

func (e estate) claimStatus(name string) api.ClaimStatus {
	e.t.Helper()
	return must(e.claims().Get(e.t.Context(), name))(e.t).Status
}

func (e estate) poolStatus() api.PoolStatus {
	e.t.Helper()
	return must(e.client.Pools(lender).Get(e.t.Context(), poolName))(e.t).Status
}

// ended waits for an operation to end, in whatever way.
func (d *daemon) ended(id string) api.Operation {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	op, err := d.client.Wait(ctx, id, nil)
	if err != nil && op.State != api.OperationFailed {
		d.t.Fatalf("%v; the operation was last %+v, with error %v", err, op, op.Error)
	}
	return op
}

// await waits for an operation, which must succeed.
func (d *daemon) await(id string) api.Operation {
	d.t.Helper()
	op := d.ended(id)
	if op.State != api.OperationSucceeded {
		d.t.Fatalf("the %s of %s failed at %q: %v", op.Verb, op.Target, op.Step, op.Error)
	}
	return op
}

// finish is await for the results of a request.
func (d *daemon) finish(op api.Operation, err error) api.Operation {
	d.t.Helper()
	return d.await(must(op, err)(d.t).ID)
}

// deleteScope deletes a scope's namespace, or its whole tenant.
func (d *daemon) deleteScope(kind api.Kind, scope api.Scope, o api.DeleteOptions) (api.Operation, error) {
	if kind == api.KindTenant {
		return d.client.Tenants().Delete(d.t.Context(), scope.Tenant, o, anyway)
	}
	return d.client.Namespaces(scope.Tenant).Delete(d.t.Context(), scope.Namespace, o, anyway)
}

func everything[T any](t testing.TB, l client.Lister[T]) []T {
	t.Helper()
	return must(l.List(t.Context(), api.ListOptions{}))(t).Items
}

// cleanupOf returns the steps in an object's only tombstone, by name.
func (d *daemon) cleanupOf(ref api.Ref) map[string]api.CleanupStep {
	d.t.Helper()
	found := slices.DeleteFunc(everything(d.t, d.client.Tombstones(ref.Scope)), func(t api.Tombstone) bool { return t.Ref != ref })
	if len(found) != 1 {
		d.t.Fatalf("want one tombstone of %s, got %+v", ref, found)
	}
	steps := map[string]api.CleanupStep{}
	for _, step := range found[0].Status.Cleanup {
		steps[step.Step] = step
	}
	return steps
}

// wantSkipped checks that a tombstone has these steps as skipped and no others, and returns them.
func (d *daemon) wantSkipped(ref api.Ref, want ...string) map[string]api.CleanupStep {
	d.t.Helper()
	steps := d.cleanupOf(ref)
	maps.DeleteFunc(steps, func(_ string, s api.CleanupStep) bool { return s.Outcome != api.OutcomeSkipped })
	if !slices.Equal(slices.Sorted(maps.Keys(steps)), slices.Sorted(slices.Values(want))) {
		d.t.Errorf("the tombstone of %s should have %q skipped, and has %+v", ref, want, steps)
	}
	return steps
}

func (d *daemon) database() string { return filepath.Join(d.dir, "hostd.db") }

// storedKeys lists the keys in the database file, from a copy that no commit cut across.
func (d *daemon) storedKeys() (keys []string) {
	d.t.Helper()
	var data []byte
	eventually(d.t, "the database is still", func() bool {
		before := data
		data = must(os.ReadFile(d.database()))(d.t)
		return bytes.Equal(before, data)
	})
	path := filepath.Join(d.t.TempDir(), "copy.db")
	check(d.t, os.WriteFile(path, data, 0o600))
	db := must(store.OpenBolt(path))(d.t)
	defer db.Close()
	must(db.Load(d.t.Context(), func(key string, _ []byte) error {
		keys = append(keys, key)
		return nil
	}))(d.t)
	for _, entry := range must(db.Scan(d.t.Context(), "", "", math.MaxInt))(d.t) {
		keys = append(keys, entry.Key)
	}
	return keys
}

// wantNoKeys checks that no key in the database starts with one of the prefixes.
func (d *daemon) wantNoKeys(prefixes ...string) {
	d.t.Helper()
	for _, key := range d.storedKeys() {
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(key, p) }) {
			d.t.Errorf("%s is still in the database", key)
		}
	}
}

// blank reports whether every byte of a machine's small disk is zero.
func blank(t testing.TB, h *sim.Host) bool {
	return bytes.Count(must(os.ReadFile(h.Disks[0]))(t), []byte{0}) == smallDisk
}

// wantLetGo checks that a machine is off, with no media and no session.
func wantLetGo(t testing.TB, h *sim.Host) {
	t.Helper()
	if h.Power() != api.PowerOff || h.Media() != "" {
		t.Errorf("%s is left with the power %s and media %q", h.Name, h.Power(), h.Media())
	}
	eventually(t, "hostd has logged out of "+h.Name, func() bool { return h.Counters().OpenSessions == 0 })
}

func wantCode(t testing.TB, what string, err error, code api.Code) {
	t.Helper()
	if !api.HasCode(err, code) {
		t.Errorf("%s: want %s, got %+v", what, code, api.AsError(err))
	}
}
