package provisioner_test

import (
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestPoolCountsItsHostsAndSaysWhoHoldsThem(t *testing.T) {
	onSite(t, func(s *site) {
		s.addPool(lab.Ref("metal"), api.PoolSpec{Selector: "rack=a", Tenants: everyone})
		for _, name := range []string{"free", "held", "serviced"} {
			s.erasedHost(lab.Ref(name), labelled("rack", "a"))
		}
		s.erasedHost(lab.Ref("elsewhere"), labelled("rack", "b"))
		s.erasedHost(blue.Ref("foreign"), labelled("rack", "a"))
		s.enrol(lab.Ref("new"), labelled("rack", "a"))
		s.erasedHost(lab.Ref("broken"), labelled("rack", "a"), failing(erase, api.CodeDiskFailed))
		s.setHost(lab.Ref("serviced"), `{"spec":{"maintenance":"fan"}}`)
		s.addClaim(red.Ref("web"), api.ClaimSpec{Host: "held"})

		want(s, "the pool", s.pool(), api.PoolStatus{
			State: api.Active, Hosts: 5, Free: 1, Claimed: 1, Quarantined: 1, Unclean: 1,
			Holders: []api.Holder{{Host: "held", Claim: red.Ref("web")}},
		})
		must(s.tryBatch(red.Ref("db"), 3))(s)
		s.says(s.claim(red.Ref("db-1")).Waiting, "3 free hosts", "has 5 hosts", "1 free", "1 claimed", "1 quarantined", "1 not wiped", "1 busy")
	})
}

func TestQuotaHoldsATenantBackUntilThereIsRoom(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(4)
		setQuotas := func(tenants string) {
			must(s.Pools().Patch(s.t.Context(), admin, lab.Ref("metal"), []byte(`{"spec":{"tenants":`+tenants+`}}`)))(s)
		}
		setQuotas(`{"red":{"quota":1}}`)
		other := api.Scope{Tenant: "red", Namespace: "other"}
		s.addScope(other)

		refused(s.tryBatch(red.Ref("many"), 2))(s, api.CodeInvalid, "quota of 1")
		s.addClaim(red.Ref("first"), api.ClaimSpec{})
		s.says(s.addClaim(other.Ref("second"), api.ClaimSpec{}).Status.Waiting, "quota", "holds 1 of its 1")
		want(s, "another tenant's claim", s.addClaim(blue.Ref("web"), api.ClaimSpec{}).Status.State, api.ClaimProvisioned)
		want(s, "the offer", must(s.Offers("red"))(s).Items[0],
			api.Offer{Kind: api.KindPool, Ref: lab.Ref("metal"), Level: api.DisksErased, Free: 2, Held: 1, Quota: new(1)})

		s.release(red.Ref("first"), usual)
		want(s, "after a release", s.claim(other.Ref("second")).State, api.ClaimProvisioned)
		want(s, "one more", s.addClaim(red.Ref("third"), api.ClaimSpec{}).Status.State, api.ClaimPending)
		setQuotas(`{"red":{"quota":2}}`)
		want(s, "with a larger quota", s.claim(red.Ref("third")).State, api.ClaimProvisioned)
		setQuotas(`{"red":{"quota":0}}`)
		want(s, "hosts held once the quota is cut", s.pool().Claimed, 3)
	})
}

func TestPoolIsHiddenFromTenantsThatItIsNotOfferedTo(t *testing.T) {
	onSite(t, func(s *site) {
		s.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: map[string]api.Grant{"red": {}}})
		for _, pool := range []string{"", "metal", "ops/lab/metal"} {
			refused(s.tryClaim(confined, blue.Ref("web"), api.ClaimSpec{Pool: pool}))(s, api.CodeInvalid, `tenant "blue"`)
		}
		s.addClaim(red.Ref("web"), api.ClaimSpec{Pool: "ops/lab/metal"})

		withdraw := []byte(`{"spec":{"tenants":{"red":null}}}`)
		refused(s.Pools().Patch(s.t.Context(), confined, lab.Ref("metal"), withdraw))(s, api.CodeForbidden)
		must(s.Pools().Patch(s.t.Context(), admin, lab.Ref("metal"), withdraw))(s)
		s.erasedHost(lab.Ref("h1"))
		s.says(s.claim(red.Ref("web")).Waiting, "to be offered")
		want(s, "the owner's claim", s.addClaim(lab.Ref("own"), api.ClaimSpec{}).Status.Host, "h1")
	})
}

func TestHostIsClaimedAndReleasedAtItsPoolsLevel(t *testing.T) {
	for level, c := range map[api.DiskState]struct {
		// cleans are those that a new host goes through. Only the last is enough.
		cleans  []api.CleaningMode
		release []call
	}{
		api.DisksCleared: {[]api.CleaningMode{api.CleanMetadata}, []call{undeploy, wipe, setPower}},
		api.DisksErased:  {[]api.CleaningMode{api.CleanMetadata, api.CleanFull}, []call{undeploy, wipe, erase, setPower}},
	} {
		t.Run(string(level), func(t *testing.T) {
			onSite(t, func(s *site) {
				h, web := lab.Ref("h1"), red.Ref("web")
				s.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: everyone, Level: level})
				// The host's own setting does not get it out of the pool's wipe.
				m := s.enrol(h, func(_ *machine, h *api.NewHost) { h.Spec.Cleaning = api.CleanNone })
				s.addClaim(web, api.ClaimSpec{})
				for _, mode := range c.cleans {
					s.says(s.claim(web).Waiting, "1 not wiped")
					s.clean(h, mode)
				}
				want(s, "the claim", s.claim(web).State, api.ClaimProvisioned)
				m.asked()
				s.endsClean(s.release(web, usual))
				want(s, "the release", m.asked(), c.release)
				want(s, "the disks", s.host(h).Disks, level)
				want(s, "free hosts", s.pool().Free, 1)
			})
		})
	}
}

func TestLevelChangedUnderAClaimNeverWeakensItsRelease(t *testing.T) {
	for from, to := range map[api.DiskState]api.DiskState{api.DisksCleared: api.DisksErased, api.DisksErased: api.DisksCleared} {
		t.Run("to "+string(to), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: everyone, Level: from})
				s.erasedHost(lab.Ref("h1"))
				s.addClaim(red.Ref("web"), api.ClaimSpec{})
				must(s.Pools().Patch(s.t.Context(), admin, lab.Ref("metal"), []byte(`{"spec":{"level":"`+to+`"}}`)))(s)
				s.endsClean(s.release(red.Ref("web"), usual))
				want(s, "the disks", s.host(lab.Ref("h1")).Disks, api.DisksErased)
			})
		})
	}
}

func TestHostThatWasDeprovisionedWithoutAWipeCannotBeClaimed(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h1")
		s.stock(1)
		s.setHost(h, `{"spec":{"cleaning":"none"}}`)
		s.provision(h)
		s.endsClean(must(s.Do(s.t.Context(), admin, h, api.VerbDeprovision))(s))
		want(s, "the host", s.host(h).State, api.StateAvailable)
		s.says(s.addClaim(red.Ref("web"), api.ClaimSpec{}).Status.Waiting, "1 not wiped", "hostctl host clean")
	})
}

func TestPoolDeleteReleasesItsClaimsByItsDeadline(t *testing.T) {
	onSite(t, func(s *site) {
		machines, metal := s.stock(2), lab.Ref("metal")
		s.addClaim(red.Ref("quick"), api.ClaimSpec{Host: "h1"})
		s.addClaim(red.Ref("slow"), api.ClaimSpec{Host: "h2"})
		s.addClaim(blue.Ref("waiting"), api.ClaimSpec{})
		machines[1].fail(erase, hang)

		refused(s.Pools().Delete(s.t.Context(), admin, metal, usual))(s, api.CodeInUse, "h1, h2", "--evict")
		op := must(s.Pools().Delete(s.t.Context(), admin, metal, api.DeleteOptions{Evict: true, Deadline: time.Minute}))(s)
		want(s, "the pool", s.pool().State, api.Terminating)
		refused(s.tryClaim(confined, blue.Ref("late"), api.ClaimSpec{}))(s, api.CodeWrongState, "being deleted")

		want(s, "skipped", s.ends(op, time.Minute), []string{"slow:wipe"})
		refused(s.Pools().Get(metal))(s, api.CodeNotFound)
		want(s, "claims left", len(all(s, s.Claims().Reader, red)), 0)
		graves := all(s, s.Tombstones(), red)
		want(s, "tombstones", len(graves), 2)
		s.says(graves[0].Status.Reason, "its pool was deleted")

		machines[1].mend()
		s.pass(0)
		want(s, "the disks of the slow host", s.host(lab.Ref("h2")).Disks, api.DisksErased)

		// A new pool of the same name is not the one that the claim asked for.
		s.addPool(metal, api.PoolSpec{Tenants: everyone})
		s.says(s.claim(blue.Ref("waiting")).Waiting, "has been deleted")
		s.endsClean(s.release(blue.Ref("waiting"), usual))
	})
}

func TestImageServesOnlyTheTenantsThatItIsSharedWith(t *testing.T) {
	onSite(t, func(s *site) {
		const private, own = "https://images.invalid/private.raw?signature=s", "https://images.invalid/own.raw"
		machines := s.stock(2)
		s.addImage(lab.Ref("private"), private, "red")
		for _, name := range []string{"private", "ops/lab/private"} {
			refused(s.tryClaim(confined, blue.Ref("web"), api.ClaimSpec{Image: name}))(s, api.CodeInvalid, "there is no image")
		}
		refused(s.tryClaim(confined, blue.Ref("web"), api.ClaimSpec{Image: private, Checksum: checksum}))(s, api.CodeForbidden)
		refused(s.Images().Patch(s.t.Context(), confined, lab.Ref("private"), []byte(`{"spec":{"tenants":["blue"]}}`)))(s, api.CodeForbidden)

		c := s.addClaim(red.Ref("web"), api.ClaimSpec{Image: "private", Host: "h1"})
		want(s, "the image written", machines[0].os().ImageURL, private)
		want(s, "the image shown", c.Status.Deployment.Image, "private")

		s.addImage(blue.Ref("os"), own)
		s.addClaim(blue.Ref("web"), api.ClaimSpec{Image: "os"})
		want(s, "a name that is both its own and shared", machines[1].os().ImageURL, own)
	})
}
