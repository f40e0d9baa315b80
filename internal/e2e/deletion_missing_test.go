package e2e

import (
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/store"
)

// loss takes away something that the claim "web", or its host, points at.
type loss struct {
	lose func(estate)
	// fake uses a host of the fake driver, since that one can be left out at a start.
	fake bool
	// claim is the claim's state afterwards, if it is still there.
	claim api.ClaimState
	// hostGone and outOfReach say why the machine cannot be cleaned up.
	hostGone, outOfReach bool
}

var losses = map[string]loss{
	"host":  {lose: loseKey("host/metal/rack/host-1"), claim: api.ClaimLost, hostGone: true},
	"pool":  {lose: loseKey("pool/metal/rack/" + poolName), claim: api.ClaimProvisioned},
	"claim": {lose: loseKey("claim/acme/default/web")},
	"image": {claim: api.ClaimProvisioned, lose: func(e estate) {
		e.finish(e.client.Images(lender).Delete(e.t.Context(), imageName, api.DeleteOptions{}, anyway))
	}},
	"credential": {lose: loseCredential, claim: api.ClaimProvisioned, outOfReach: true},
	"driver":     {lose: loseFakeDriver, fake: true, claim: api.ClaimProvisioned, outOfReach: true},
}

// loseKey removes an object behind hostd's back, as the API would not.
func loseKey(key string) func(estate) {
	return func(e estate) {
		e.stop()
		db := must(store.OpenBolt(e.database()))(e.t)
		found := false
		revision := must(db.Load(e.t.Context(), func(stored string, _ []byte) error {
			found = found || stored == key
			return nil
		}))(e.t)
		check(e.t, db.Commit(e.t.Context(), revision, []store.Write{{Table: store.Objects, Key: key}}))
		check(e.t, db.Close())
		if !found {
			e.t.Fatalf("the database has no %s", key)
		}
		e.start()
	}
}

func loseCredential(e estate) {
	e.finish(e.client.Credentials(lender).Delete(e.t.Context(), "host-1-bmc", api.DeleteOptions{Force: true}, anyway))
}

func loseFakeDriver(e estate) {
	e.stop()
	e.flags = nil
	e.start()
}

// stockFor starts an estate with one free host, host-1.
func stockFor(t *testing.T, l loss) (estate, *sim.Host) {
	e := startEstate(t, 1, "--enable-fake-driver")
	h := e.rack.Hosts[0]
	if l.fake {
		e.stock(fakeEnrolment(h.Name, ""))
	} else {
		e.stock(enrolment(h))
	}
	return e, h
}

// No delete here is given a deadline, so one that waits for what is missing fails the test.
func TestDeleteWithSomethingMissing(t *testing.T) {
	t.Parallel()
	for what, l := range losses {
		for how, remove := range map[string]func(estate, loss){"one by one": deleteOneByOne, "by tenant": deleteByTenant} {
			t.Run(what+"/"+how, func(t *testing.T) {
				t.Parallel()
				e, h := stockFor(t, l)
				e.await(e.claim(claimFor("web")))
				l.lose(e)
				e.readEverything()
				if l.claim != "" {
					if got := e.claimStatus("web"); got.State != l.claim || (l.hostGone && got.Error.Code != api.CodeMissing) {
						t.Errorf("want the claim %s, got %+v", l.claim, got)
					}
				}

				remove(e, l)
				e.wantNoKeys("claim/", "host/metal/", "credential/", "pool/", "image/", "namespace/metal/rack")
				switch {
				case l.hostGone:
					e.wantSkipped(borrower.Ref("web"), "wipe")
				case l.outOfReach:
					e.wantSkippedAsMissing(l)
				default:
					e.wantSkipped(lender.Ref(h.Name))
					wantLetGo(t, h)
				}
				if reachable := !l.hostGone && !l.outOfReach; !l.fake && blank(t, h) != reachable {
					t.Errorf("the disk should be erased if and only if hostd can reach it (%v)", reachable)
				}
			})
		}
	}
	t.Run("pool/of a claim that waits", missingPoolOfPendingClaim)
	t.Run("image/of a claim that waits", missingImageOfPendingClaim)
	t.Run("credential/before anything is written", missingCredentialOfCleanHost)
}

func deleteOneByOne(e estate, l loss) {
	ctx := e.t.Context()
	if l.claim != "" {
		e.finish(e.claims().Delete(ctx, "web", api.DeleteOptions{}, anyway))
		e.readEverything()
	}
	if l.outOfReach {
		if pool := e.poolStatus(); pool.Free != 0 || pool.Quarantined != 1 {
			e.t.Errorf("want the host that could not be wiped in quarantine, got %+v", pool)
		}
	}
	if !l.hostGone {
		e.finish(e.hosts().Delete(ctx, "host-1", api.DeleteOptions{}, anyway))
	}
	e.finish(e.deleteScope(api.KindNamespace, lender, api.DeleteOptions{}))
}

// deleteByTenant takes the hosts' tenant first, while the claim still holds on.
func deleteByTenant(e estate, _ loss) {
	e.finish(e.deleteScope(api.KindTenant, lender, api.DeleteOptions{Evict: true}))
	e.readEverything()
	e.finish(e.deleteScope(api.KindTenant, borrower, api.DeleteOptions{}))
}

func (e estate) wantSkippedAsMissing(l loss) {
	steps := e.cleanupOf(lender.Ref("host-1"))
	cause := "credential"
	if l.fake {
		cause = "driver"
	}
	for _, name := range []string{"wipe", "power-off"} {
		if s := steps[name]; s.Outcome != api.OutcomeSkipped || s.Error == nil || s.Error.Code != api.CodeMissing || !strings.Contains(s.Error.Message, cause) {
			e.t.Errorf("want %s skipped for want of the %s, got %+v (%v)", name, cause, s, s.Error)
		}
	}
	e.wantSkipped(borrower.Ref("web"), "wipe")
}

// readEverything reads every object there is, and what hangs off hosts and claims.
func (e estate) readEverything() {
	e.t.Helper()
	t, ctx, all := e.t, e.t.Context(), api.Scope{}
	everything(t, e.client.Namespaces("").Lister)
	everything(t, e.client.Pools(all).Lister)
	everything(t, e.client.Credentials(all).Lister)
	for _, tenant := range everything(t, e.client.Tenants().Lister) {
		must(e.client.Offers(ctx, tenant.Name))(t)
	}
	for _, h := range everything(t, e.client.Hosts(all).Lister) {
		must(e.client.Operation(ctx, e.hostStatus(h.Name).Operation))(t)
		e.ctl("--tenant", h.Tenant, "-n", h.Namespace, "host", "get", h.Name)
	}
	for _, c := range everything(t, e.client.Claims(all).Lister) {
		must(e.client.Operation(ctx, e.claimStatus(c.Name).Operation))(t)
		for _, err := range e.claims().Events(ctx, c.Name, client.HistoryOptions{}) {
			check(t, err)
		}
	}
}

func missingPoolOfPendingClaim(t *testing.T) {
	t.Parallel()
	e := startEstate(t, 1)
	waiting := e.claim(claimFor("web"))
	e.finish(e.client.Pools(lender).Delete(t.Context(), poolName, api.DeleteOptions{}, anyway))
	e.readEverything()
	if got := e.claimStatus("web"); got.State != api.ClaimPending || !strings.Contains(got.Waiting, "has been deleted") {
		t.Errorf("want the claim to say that its pool is gone, got %+v", got)
	}
	e.finish(e.claims().Delete(t.Context(), "web", api.DeleteOptions{}, anyway))
	wantCode(t, "the claim's own operation", e.ended(waiting).Error, api.CodeMissing)
	e.wantNoKeys("claim/", "first-boot/")
}

func missingImageOfPendingClaim(t *testing.T) {
	t.Parallel()
	e := startEstate(t, 1)
	h := e.rack.Hosts[0]
	waiting := e.claim(claimFor("web"))
	losses["image"].lose(e)
	e.readEverything()
	e.enrol(enrolment(h))
	must(e.hosts().Clean(t.Context(), h.Name, api.Clean{}, anyway))(t)
	if e.await(waiting); !e.holdsImage(h.Disks[0]) {
		t.Error("the claim did not get the image that it asked for")
	}
	if e.finish(e.claims().Delete(t.Context(), "web", api.DeleteOptions{}, anyway)); !blank(t, h) {
		t.Error("the disk was not erased")
	}
}

// The release has no wipe to skip here, only a power-off that cannot succeed.
func missingCredentialOfCleanHost(t *testing.T) {
	t.Parallel()
	e, h := stockFor(t, losses["credential"])
	loseKey("credential/metal/rack/host-1-bmc")(e) // a host that is told of the loss is not claimed
	wantCode(t, "the provision", e.ended(e.claim(claimFor("web"))).Error, api.CodeMissing)
	e.readEverything()

	if op := e.finish(e.claims().Delete(t.Context(), "web", api.DeleteOptions{}, anyway)); len(op.Skipped) > 0 || !blank(t, h) {
		t.Errorf("want a clean disk and no wipe to skip, got %+v", op.Skipped)
	}
	if pool := e.poolStatus(); pool.Claimed != 0 || pool.Free != 0 {
		t.Errorf("want the host neither held nor offered, got %+v", pool)
	}
	must(e.hosts().Patch(t.Context(), h.Name, client.Patch{Login: new(h.Login())}, anyway))(t)
	eventually(t, "the host is back in its pool", func() bool { return e.poolStatus().Free == 1 })
}
