package provisioner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestClaimGetsTheSmallestHostThatMeetsItsNeeds(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		for name, has := range map[string]api.Inventory{
			"tiny": hardware(4, 16, 100), "cores": hardware(64, 32, 100), "disks": hardware(8, 64, 600, 600), "huge": hardware(32, 512, 100, 1000),
		} {
			s.erasedHost(lab.Ref(name), labelled("kind", name), func(m *machine, _ *api.NewHost) { m.hardware = has })
		}
		for spec, host := range map[api.ClaimSpec]string{
			{}:                                      "tiny",
			{MinCPUs: 64}:                           "cores",
			{MinCPUs: 65}:                           "",
			{MinMemoryBytes: 64 * gib}:              "disks",
			{MinMemoryBytes: 64*gib + 1}:            "huge",
			{MinDiskBytes: 1000 * gib}:              "huge",
			{MinDiskBytes: 1001 * gib}:              "",
			{MinCPUs: 9, MinMemoryBytes: 33 * gib}:  "huge",
			{Selector: "kind notin (tiny,cores)"}:   "disks",
			{Selector: "kind=tiny", MinCPUs: 5}:     "",
			{Host: "huge"}:                          "huge",
			{Host: "tiny", MinDiskBytes: 101 * gib}: "",
		} {
			got := s.addClaim(red.Ref("web"), spec).Status
			want(s, fmt.Sprintf("the host for %+v", spec), got.Host, host)
			if host == "" {
				s.says(got.Waiting, "4 free but not what the claim asks for")
			}
			s.endsClean(s.release(red.Ref("web"), usual))
		}
		refused(s.tryClaim(confined, red.Ref("web"), api.ClaimSpec{Selector: "a=("}))(s, api.CodeInvalid, "selector")
		refused(s.tryClaim(confined, red.Ref("web"), api.ClaimSpec{MinCPUs: -1}))(s, api.CodeInvalid, "negative")
	})
}

func TestWaitingClaimIsBoundOnceItsHostIsFit(t *testing.T) {
	for name, c := range map[string]struct{ before, after string }{
		"labelled":           {`{"labels":{"gpu":null}}`, `{"labels":{"gpu":"yes"}}`},
		"out of maintenance": {`{"spec":{"maintenance":"fan"}}`, `{"spec":{"maintenance":null}}`},
		"unprotected":        {`{"spec":{"protected":true}}`, `{"spec":{"protected":false}}`},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				h := lab.Ref("h1")
				s.stock(0)
				s.erasedHost(h, labelled("gpu", "yes"))
				s.setHost(h, c.before)
				waiting := s.addClaim(red.Ref("web"), api.ClaimSpec{Selector: "gpu"}).Status
				want(s, "the claim", waiting.State, api.ClaimPending)
				s.restart()
				s.pass(time.Minute)
				s.setHost(h, c.after)
				s.ends(api.Operation{ID: waiting.Operation}, time.Minute)
				want(s, "the claim", s.claim(red.Ref("web")).State, api.ClaimProvisioned)
			})
		})
	}
}

func TestWaitingClaimsAreServedOldestFirst(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		line := []api.Ref{red.Ref("z"), blue.Ref("a"), red.Ref("m")}
		for _, ref := range line {
			s.addClaim(ref, api.ClaimSpec{})
			s.pass(time.Second)
		}
		s.erasedHost(lab.Ref("h1"))
		for _, ref := range line {
			want(s, "the holders", s.pool().Holders, []api.Holder{{Host: "h1", Claim: ref}})
			s.release(ref, usual)
		}
	})
}

func TestBatchIsBoundWholeOrNotAtAll(t *testing.T) {
	onSite(t, func(s *site) {
		machines := s.stock(2)
		want(s, "claims made", len(must(s.tryBatch(red.Ref("web"), 3))(s).Items), 3)
		want(s, "hosts claimed while one is lacking", s.pool().Claimed, 0)
		s.says(s.claim(red.Ref("web-3")).Waiting, "3 free hosts", "2 free")

		machines = append(machines, s.erasedHost(lab.Ref("h3")))
		for i, m := range machines {
			name := fmt.Sprint("web-", i+1)
			want(s, name, s.claim(red.Ref(name)).State, api.ClaimProvisioned)
			want(s, "the host name", m.os().FirstBoot.Hostname, name)
		}
	})
}

func TestBatchThatCannotBeMadeLeavesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(4)
		for n := 1; n <= 3; n++ {
			taken := red.Ref(fmt.Sprint("web-", n))
			s.addClaim(taken, api.ClaimSpec{})
			before := must(s.Claims().List(red, api.ListOptions{}))(s)
			refused(s.tryBatch(red.Ref("web"), 3))(s, api.CodeAlreadyExists, taken.Name)
			want(s, "the claims and the store's revision", must(s.Claims().List(red, api.ListOptions{}))(s), before)
			s.release(taken, usual)
		}
		must(s.tryBatch(red.Ref("web"), 3))(s)
		want(s, "hosts claimed", s.pool().Claimed, 3)
	})
}

func TestClaimDeletedAsItIsMadeLeavesNoHostHeld(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(1)
		for range 10 {
			made, err := s.tryClaim(confined, red.Ref("web"), api.ClaimSpec{})
			s.check(err)
			// The two are linked by the time that the claim is acknowledged.
			h, err := s.Hosts().Get(lab.Ref("h1"))
			s.check(err)
			want(s, "the claim's host", made.Status.Host, "h1")
			want(s, "the host's claim", h.Status.Claim, &made.Ref)
			op, err := s.Claims().Delete(s.t.Context(), confined, made.Ref, usual)
			s.check(err)
			s.restart()
			s.endsClean(op)
			want(s, "the pool", s.pool(), api.PoolStatus{State: api.Active, Hosts: 1, Free: 1})
		}
	})
}

func TestFormerHolderCannotReachItsHost(t *testing.T) {
	onSite(t, func(s *site) {
		m, web, ctx := s.stock(1)[0], red.Ref("web"), s.t.Context()
		former := confined
		former.UID = s.addClaim(web, api.ClaimSpec{}).UID
		s.release(web, force)
		s.addClaim(blue.Ref("db"), api.ClaimSpec{})
		s.addClaim(web, api.ClaimSpec{}) // the same name, with no host
		m.asked()

		off := api.SetPower{Action: api.TurnOff, Hard: true}
		refused(s.SetClaimPower(ctx, former, web, off))(s, api.CodeConflict)
		refused(s.RebuildClaim(ctx, former, web, api.Provision{}))(s, api.CodeConflict)
		refused(s.Claims().Delete(ctx, former, web, usual))(s, api.CodeConflict)
		refused(s.SetClaimPower(ctx, confined, web, off))(s, api.CodeWrongState, "has no host")
		refused(s.ClaimInventory(ctx, web))(s, api.CodeWrongState)
		s.endsClean(s.release(web, usual))
		s.pass(72 * time.Hour)
		want(s, "calls", m.asked(), nil)
		want(s, "the holder", s.host(lab.Ref("h1")).Claim, new(blue.Ref("db")))

		events := must(s.ClaimEvents(ctx, blue.Ref("db"), 0, 0))(s).Items
		s.says(events[0].Message, "bound to claim blue/default/db")
	})
}

func TestClaimedHostIsChangedOnlyThroughItsClaim(t *testing.T) {
	onSite(t, func(s *site) {
		m, h, web, ctx := s.stock(1)[0], lab.Ref("h1"), red.Ref("web"), s.t.Context()
		s.addClaim(web, api.ClaimSpec{})
		m.asked()
		refused(s.Rebuild(ctx, admin, h, api.Provision{}))(s, api.CodeInUse, web.String())
		refused(s.Do(ctx, admin, h, api.VerbDeprovision))(s, api.CodeInUse, web.String())
		refused(s.Move(ctx, admin, h, api.Move{Namespace: api.Default}))(s, api.CodeInUse, web.String())
		refused(s.Hosts().Delete(ctx, admin, h, force))(s, api.CodeInUse, web.String(), "--evict")

		s.endsClean(must(s.RebuildClaim(ctx, confined, web, api.Provision{}))(s))
		s.endsClean(must(s.SetClaimPower(ctx, confined, web, api.SetPower{Action: api.TurnOff, Hard: true}))(s))
		want(s, "calls", m.asked(), []call{deploy, setPower})
		want(s, "the power", s.claim(web).Power, api.PowerOff)
	})
}

func TestLastingFaultStopsADeployForGood(t *testing.T) {
	for _, code := range []api.Code{api.CodeDiskFailed, api.CodeBMCBusy} {
		t.Run(string(code), func(t *testing.T) {
			onSite(t, func(s *site) {
				m, web := s.stock(1)[0], red.Ref("web")
				m.fail(deploy, code)
				s.addClaim(web, api.ClaimSpec{})
				s.pass(6 * time.Hour)
				got := s.claim(web)
				want(s, "the claim", got.State, api.ClaimFailed)
				want(s, "its error", got.Error.Code, code)
				m.asked()
				s.restart()
				s.pass(72 * time.Hour)
				want(s, "calls in the next days", m.asked(), nil)

				m.mend()
				s.endsClean(must(s.RebuildClaim(s.t.Context(), confined, web, api.Provision{}))(s))
				want(s, "the mended claim", s.claim(web).State, api.ClaimProvisioned)
			})
		})
	}
}

func TestRunningHostIsHandedOverAsItIs(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(1)
		m, web, as := s.enrol(lab.Ref("legacy"), adopted), red.Ref("web"), api.ClaimSpec{Adopt: true, Host: "legacy"}
		refused(s.tryClaim(confined, web, as))(s, api.CodeForbidden)
		refused(s.tryClaim(admin, web, api.ClaimSpec{Adopt: true, Host: "h1"}))(s, api.CodeWrongState, "adopted")
		refused(s.tryClaim(admin, web, api.ClaimSpec{Adopt: true, Host: "legacy", Image: "os"}))(s, api.CodeInvalid, "no image")

		got := must(s.tryClaim(admin, web, as))(s).Status
		s.endsClean(api.Operation{ID: got.Operation})
		want(s, "the claim", got.State, api.ClaimProvisioned)
		refused(s.tryClaim(admin, blue.Ref("web"), as))(s, api.CodeInUse, web.String())
		s.restart()
		want(s, "calls", m.asked(), nil)

		s.endsClean(s.release(web, usual))
		want(s, "erased on release", m.erased(), true)
		want(s, "free hosts", s.pool().Free, 2)
	})
}

func TestHandOverInAPoolCountsAgainstTheQuota(t *testing.T) {
	onSite(t, func(s *site) {
		s.addPool(lab.Ref("metal"), api.PoolSpec{Selector: "!spare", Tenants: map[string]api.Grant{"red": {Quota: new(1)}}})
		handOver := func(host string, options ...option) (api.Claim, error) {
			s.enrol(lab.Ref(host), append(options, adopted)...)
			return s.tryClaim(admin, red.Ref(host), api.ClaimSpec{Adopt: true, Host: "ops/lab/" + host, Pool: "metal"})
		}
		refused(handOver("outside", labelled("spare", "yes")))(s, api.CodeInvalid, "not in pool")
		must(handOver("first"))(s)
		refused(handOver("second"))(s, api.CodeInUse, "quota")
		want(s, "the holders", s.pool().Holders, []api.Holder{{Host: "first", Claim: red.Ref("first")}})
	})
}
