package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// terminatingCode is what each kind of scope refuses new objects with.
var terminatingCode = map[api.Kind]api.Code{
	api.KindNamespace: api.CodeNamespaceTerminating,
	api.KindTenant:    api.CodeTenantTerminating,
}

func TestScopeDeletedWhileItsHostDeprovisions(t *testing.T) {
	t.Parallel()
	for kind, code := range terminatingCode {
		for name, run := range map[string]func(*testing.T){
			// The boot image has then yet to be made, in a scope that takes nothing new.
			"before the agent boots": func(t *testing.T) { wipedInDyingScope(t, kind, hangBMC("power")) },
			"during the wipe": func(t *testing.T) {
				wipedInDyingScope(t, kind, sim.Faults{Machine: sim.MachineFaults{HangWipe: true}})
			},
			"with cleaning off":                  func(t *testing.T) { leftDirtyInDyingScope(t, kind) },
			"with " + string(code) + " injected": func(t *testing.T) { terminatingAtEachStep(t, kind) },
		} {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				t.Parallel()
				run(t)
			})
		}
	}
}

// deprovisioning provisions the first machine, and starts a deprovision that the faults hold up.
func (e estate) deprovisioning(cleaning api.CleaningMode, held sim.Faults, before func()) *sim.Host {
	h, ctx := e.rack.Hosts[0], e.t.Context()
	host := enrolment(h)
	host.Spec.Cleaning = cleaning
	e.enrol(host)
	e.finish(e.hosts().Provision(ctx, h.Name, api.Provision{Image: imageName, RootDisk: firstDisk}, anyway))
	before()
	e.fault(h, held)
	must(e.hosts().Deprovision(ctx, h.Name, anyway))(e.t)
	eventually(e.t, "the deprovision is held", func() bool { return h.Counters().HungCalls+h.Counters().HungWrites > 0 })
	if state := e.hostStatus(h.Name).State; state != api.StateDeprovisioning || !e.holdsImage(h.Disks[0]) {
		e.t.Fatalf("want a deprovisioning host that still has its image; it is %s", state)
	}
	return h
}

// terminate deletes the lender's namespace or tenant, and checks what it shows while the host holds it up.
func (e estate) terminate(kind api.Kind, h *sim.Host) api.Operation {
	t, ctx := e.t, e.t.Context()
	op := must(e.deleteScope(kind, lender, api.DeleteOptions{}))(t)
	eventually(t, "the delete reaches the host", func() bool { return e.hostStatus(h.Name).Deletion != nil })

	status := must(e.client.Namespaces(lender.Tenant).Get(ctx, lender.Namespace))(t).Status
	if kind == api.KindTenant {
		status = must(e.client.Tenants().Get(ctx, lender.Tenant))(t).Status
	}
	for _, want := range []api.Kind{api.KindHost, api.KindCredential} {
		listed := slices.ContainsFunc(status.Remaining, func(r api.Remaining) bool { return r.Kind == want && r.Waiting != "" })
		if status.State != api.Terminating || !listed {
			t.Errorf("want it terminating, and its %s listed with what that waits for; got %+v", want, status)
		}
	}
	_, err := e.client.Pools(lender).Create(ctx, api.NewPool{NewMeta: called("late")}, anyway)
	wantCode(t, "a new pool", err, terminatingCode[kind])
	return op
}

// wantScopeGone checks that the lender's namespace or tenant has gone, with all that was in it.
func (e estate) wantScopeGone(kind api.Kind) {
	e.t.Helper()
	_, err := e.client.Namespaces(lender.Tenant).Get(e.t.Context(), lender.Namespace)
	wantCode(e.t, "the namespace", err, api.CodeNotFound)
	e.wantNoKeys("host/", "credential/", "image/", "pool/", "claim/", "first-boot/", "namespace/metal/rack")
	if _, err = e.client.Tenants().Get(e.t.Context(), lender.Tenant); kind == api.KindNamespace {
		check(e.t, err)
		return
	}
	wantCode(e.t, "the tenant", err, api.CodeNotFound)
	e.wantNoKeys("tenant/metal", "namespace/metal/")
}

func wipedInDyingScope(t *testing.T, kind api.Kind, held sim.Faults) {
	e := startEstate(t, 1)
	h := e.deprovisioning(api.CleanMetadata, held, func() {})
	op := e.terminate(kind, h)
	e.fault(h, sim.Faults{})

	if op = e.await(op.ID); len(op.Skipped) > 0 {
		t.Errorf("the delete skipped %+v", op.Skipped)
	}
	// One boot wrote the image, and one wiped it: the delete did not start the wipe afresh.
	if got := h.Counters(); !e.wiped(h.Disks[0]) || got.Wipes != 1 || got.AgentBoots != 2 {
		t.Errorf("want the disk wiped once, in one more boot; got %+v", got)
	}
	for name, step := range e.cleanupOf(lender.Ref(h.Name)) {
		if step.Outcome != api.OutcomeDone {
			t.Errorf("the tombstone has %s as %+v", name, step)
		}
	}
	wantLetGo(t, h)
	e.wantScopeGone(kind)
}

func leftDirtyInDyingScope(t *testing.T, kind api.Kind) {
	e := startEstate(t, 1)
	var before sim.Counters
	h := e.deprovisioning(api.CleanNone, hangBMC("power"), func() {
		// Whatever asks for the preprovisioning image now fails, and is seen as skipped.
		check(t, os.RemoveAll(filepath.Join(e.dir, "ramdisks")))
		before = e.rack.Hosts[0].Counters()
	})
	op := e.terminate(kind, h)
	if status := e.hostStatus(h.Name); status.NeedsRamdisk || status.Boot != "" {
		t.Errorf("the host asks for the preprovisioning image: %+v", status)
	}
	e.fault(h, sim.Faults{})
	e.await(op.ID)

	if got := h.Counters(); got.Inserts != before.Inserts || got.Boots != before.Boots || !e.holdsImage(h.Disks[0]) {
		t.Errorf("want no media, no boot and the disk as it was; had %+v, got %+v", before, got)
	}
	e.wantSkipped(lender.Ref(h.Name))
	if wipe := e.cleanupOf(lender.Ref(h.Name))["wipe"]; wipe.Reason != "cleaning is off" {
		t.Errorf("the tombstone has the wipe as %+v", wipe)
	}
	wantLetGo(t, h)
	e.wantScopeGone(kind)
}

// terminatingAtEachStep has a host for each step of cleanup that calls a driver.
// The deadline is two days off, so a delete that waits for one fails the test.
func terminatingAtEachStep(t *testing.T, kind api.Kind) {
	steps := map[string]struct {
		agent         bool
		fail, skipped string
	}{
		"undeploy":            {false, "undeploy", "undeploy"},
		"wipe":                {false, "wipe", "wipe"},
		"erase":               {false, "erase", "wipe"},
		"power-off":           {false, "set-power", "power-off"},
		"leave-backend":       {false, "leave", "leave-backend"},
		"all-in-the-backend":  {false, "undeploy wipe set-power leave", "undeploy wipe power-off leave-backend"},
		"power-off-for-agent": {true, "set-power", "wipe power-off"},
		"insert-media":        {true, "insert", "wipe"},
		"boot-agent":          {true, "set-boot", "wipe"},
		"eject":               {true, "set-boot eject", "wipe eject"},
	}
	e, code := startEstate(t, 1, "--enable-fake-driver"), terminatingCode[kind]
	skips := 0
	for name, step := range steps {
		var query []string
		for call := range strings.FieldsSeq(step.fail) {
			query = append(query, fmt.Sprintf("fail=%s:%s", call, code))
		}
		if step.agent {
			query = append(query, "no-agent")
		}
		host := fakeEnrolment(name, strings.Join(query, "&"))
		host.Spec.Adopt, host.Spec.Cleaning, host.Login = true, api.CleanFull, &api.Login{Username: "admin", Password: "unused"}
		e.enrol(host)
		skips += len(strings.Fields(step.skipped))
	}

	if op := e.finish(e.deleteScope(kind, lender, api.DeleteOptions{Wipe: true})); len(op.Skipped) != skips {
		t.Errorf("want the delete to report %d skipped steps, got %+v", skips, op.Skipped)
	}
	for name, step := range steps {
		for _, skipped := range e.wantSkipped(lender.Ref(name), strings.Fields(step.skipped)...) {
			if skipped.Error == nil || skipped.Error.Code != code {
				t.Errorf("%s: want %s skipped for %s, got %+v", name, skipped.Step, code, skipped.Error)
			}
		}
	}
	e.wantScopeGone(kind)
}
