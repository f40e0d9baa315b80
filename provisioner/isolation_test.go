package provisioner_test

import (
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestKeepRunningNeverReleasesAHostFromElsewhere(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.stock(1)[0]
		s.addClaim(red.Ref("c"), api.ClaimSpec{})
		m.asked()
		keep := api.DeleteOptions{KeepRunning: true}
		refused(s.Tenants().Delete(s.t.Context(), admin, api.Ref{Name: red.Tenant}, keep))(s, api.CodeInUse, "red/default/c")
		refused(s.Namespaces().Delete(s.t.Context(), admin, namespaceRef(red), keep))(s, api.CodeInUse, "red/default/c")
		want(s, "calls", m.asked(), nil)
	})
}

func TestAdoptedHostDoesNotMoveOnWithATenantsData(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, adopted)
		must(s.tryClaim(admin, red.Ref("c"), api.ClaimSpec{Host: h.String(), Adopt: true}))(s)
		m.fail(everyCall, api.CodeCredentialsRejected)
		s.release(red.Ref("c"), force)
		refused(s.Move(s.t.Context(), admin, h, api.Move(blue)))(s, api.CodeWrongState, "wipe them")
	})
}

func TestHistoryDoesNotFollowAHostToAnotherTenant(t *testing.T) {
	onSite(t, func(s *site) {
		s.erasedHost(lab.Ref("h"))
		must(s.Move(s.t.Context(), admin, lab.Ref("h"), api.Move(blue)))(s)
		events := must(s.Events(s.t.Context(), blue.Ref("h"), 0, 0))(s).Items
		want(s, "events", len(events), 1)
		want(s, "message", events[0].Message, "moved from another tenant (by admin)")
	})
}

func TestTenantCannotWatchItsNamesakesPast(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(1)
		before := must(s.Claims().List(red, api.ListOptions{}))(s).Version
		s.addClaim(red.Ref("c"), api.ClaimSpec{})
		s.endsClean(must(s.Tenants().Delete(s.t.Context(), admin, api.Ref{Name: red.Tenant}, usual))(s))
		s.addScope(red)
		refused(s.Claims().Watch(api.Scope{Tenant: red.Tenant}, "", before))(s, api.CodeWatchExpired)
		must(s.Claims().Watch(red, "", must(s.Claims().List(red, api.ListOptions{}))(s).Version))(s)
	})
}

func TestForcedReleaseCountsAgainstTheQuotaUntilItsWipeEnds(t *testing.T) {
	onSite(t, func(s *site) {
		s.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: map[string]api.Grant{red.Tenant: {Quota: new(1)}}})
		m := s.erasedHost(lab.Ref("h1"))
		s.erasedHost(lab.Ref("h2"))
		s.addClaim(red.Ref("a"), api.ClaimSpec{Host: "h1"})
		m.fail(erase, hang)
		s.release(red.Ref("a"), force)
		s.says(s.addClaim(red.Ref("b"), api.ClaimSpec{}).Status.Waiting, "quota")

		m.fail(erase, api.CodeDiskFailed)
		s.pass(10 * time.Minute)
		want(s, "h1", s.host(lab.Ref("h1")).State, api.StateQuarantined)
		want(s, "b", s.claim(red.Ref("b")).State, api.ClaimProvisioned)
	})
}

func TestEvictionWipesAnotherTenantsDataWhateverTheCleaningMode(t *testing.T) {
	onSite(t, func(s *site) {
		m, h := s.stock(1)[0], lab.Ref("h1")
		s.setHost(h, `{"spec":{"cleaning":"none"}}`)
		s.addClaim(red.Ref("c"), api.ClaimSpec{})
		s.endsClean(s.deleteHost(h, api.DeleteOptions{Evict: true}))
		want(s, "erased", m.erased(), true)
	})
}

func TestPoolDeleteEndsTheWaitOfItsPendingClaims(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		c := s.addClaim(red.Ref("c"), api.ClaimSpec{})
		s.endsClean(must(s.Pools().Delete(s.t.Context(), admin, lab.Ref("metal"), usual))(s))
		s.failed(api.Operation{ID: c.Status.Operation}, api.CodeMissing, "metal")
	})
}

func TestOnlyAnAdministratorChoosesTheRamdisk(t *testing.T) {
	onSite(t, func(s *site) {
		ref := lab.Ref("h")
		s.enrol(ref)
		for _, spec := range []string{`{"ramdisk":"other"}`, `{"arch":"arm64"}`, `{"ramdisk":null}`, `{"arch":null}`} {
			patch := []byte(`{"spec":` + spec + `}`)
			refused(s.Hosts().Patch(s.t.Context(), confined, ref, patch))(s, api.CodeForbidden, "ramdisk or architecture")
			must(s.Hosts().Patch(s.t.Context(), admin, ref, patch))(s)
		}
	})
}

func TestTenantCannotTestAGuessAtABMCsAddress(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.enrol(lab.Ref("h"))
		right := []byte(`{"spec":{"bmc":{"address":"test://` + m.id + `"}}}`)
		refused(s.Hosts().Patch(s.t.Context(), confined, lab.Ref("h"), right))(s, api.CodeForbidden)
	})
}
