package provisioner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

var metal = lab.Ref("metal")

// fleet enrols and erases machines of one profile. The first is lab/web, and the others are web-1 and so on.
func (w *workshop) fleet(spec api.ProfileSpec, size int) []*board {
	all := []*board{w.add(spec)}
	w.clean(web, api.CleanFull)
	for n := 1; n < size; n++ {
		all = append(all, w.addBoard(webN(n)))
		w.clean(webN(n), api.CleanFull)
	}
	return all
}

func webN(n int) api.Ref { return lab.Ref(fmt.Sprint("web-", n)) }

func (w *workshop) setProfile(spec string) {
	w.t.Helper()
	must(w.Profiles().Patch(w.t.Context(), admin, lab.Ref("compute"), []byte(`{"spec":`+spec+`}`)))(w.site)
}

func (w *workshop) keepConforming() { w.addPool(metal, api.PoolSpec{Conform: true, Tenants: everyone}) }

// counts are the pool's free, unconfirmed and nonconforming hosts.
func (w *workshop) counts() [3]int {
	p := w.pool()
	return [3]int{p.Free, p.Unconfirmed, p.Nonconforming}
}

func (b *board) smt() string {
	return locked(b.machine, func() string { b.catchUp(); return b.bios["LogicalProc"] })
}

func startsOf(all ...*board) (n int) {
	for _, b := range all {
		n += locked(b.machine, func() int { return len(b.booted) })
	}
	return n
}

func TestPoolUndoesATenantsChangeBeforeTheNextGetsTheHost(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.fleet(api.ProfileSpec{BIOS: noSMT}, 1)[0]
		w.keepConforming()
		w.says(w.addClaim(red.Ref("first"), api.ClaimSpec{}).Status.Waiting, "1 yet to be checked or conformed")
		w.restart()
		w.pass(time.Hour)
		want(w.site, "the first claim", []any{w.claim(red.Ref("first")).State, b.smt()}, []any{api.ClaimProvisioned, "Disabled"})

		b.change(func() { b.bios["LogicalProc"] = "Enabled" })
		w.addClaim(blue.Ref("second"), api.ClaimSpec{})
		w.pass(time.Hour)
		want(w.site, "the setting while the host is claimed", b.smt(), "Enabled")
		w.endsClean(w.release(red.Ref("first"), usual))
		want(w.site, "the second claim, after the release", w.claim(blue.Ref("second")).State, api.ClaimPending)
		w.pass(time.Hour)
		want(w.site, "the second claim", []any{w.claim(blue.Ref("second")).State, b.smt()}, []any{api.ClaimProvisioned, "Disabled"})

		starts := startsOf(b)
		w.endsClean(w.release(blue.Ref("second"), usual))
		w.pass(time.Second)
		want(w.site, "a host that has not drifted", []any{w.counts(), startsOf(b)}, []any{[3]int{1, 0, 0}, starts})
		w.setProfile(`{"bios":{"smt":"on"}}`)
		want(w.site, "the pool after an edit", w.counts(), [3]int{0, 1, 0})
		w.pass(time.Hour)
		want(w.site, "the pool in the end", []any{w.counts(), b.smt()}, []any{[3]int{1, 0, 0}, "Enabled"})
	})
}

func TestPoolChecksAgainWhenTheMachineMayHaveChanged(t *testing.T) {
	for name, doubt := range map[string]func(*workshop){
		"restore": func(w *workshop) {
			w.restore(w.backup(), provisioner.RestoreConfig{})
			w.restart()
		},
		"replace-hardware": func(w *workshop) {
			w.succeeds(must(w.ReplaceHardware(w.t.Context(), admin, web, api.ReplaceHardware{}))(w.site))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.fleet(api.ProfileSpec{BIOS: noSMT}, 1)[0]
				w.keepConforming()
				w.pass(time.Hour)
				want(w.site, "the pool", w.counts(), [3]int{1, 0, 0})

				b.change(func() { b.bios["LogicalProc"] = "Enabled" })
				doubt(w)
				w.pass(24 * time.Hour)
				want(w.site, "the pool before a wipe", []any{w.counts(), b.smt()}, []any{[3]int{}, "Enabled"})
				w.clean(web, api.CleanFull)
				w.pass(time.Hour)
				want(w.site, "the pool after a wipe", []any{w.counts(), b.smt()}, []any{[3]int{1, 0, 0}, "Disabled"})
			})
		})
	}
}

func TestPoolChangesAFewAtATimeAndStopsOnFailures(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		all := w.fleet(api.ProfileSpec{BIOS: noSMT}, 8)
		for _, b := range all {
			b.change(func() { b.ignored = "LogicalProc" })
		}
		w.keepConforming()
		w.addPool(lab.Ref("overlap"), api.PoolSpec{Conform: true, Selector: "spare"})
		w.setHost(webN(7), `{"labels":{"spare":"yes"}}`)
		w.pass(48 * time.Hour)
		w.restart()
		w.pass(time.Hour)
		want(w.site, "the pool", []any{w.counts(), w.pool().ConformStopped, startsOf(all...)}, []any{[3]int{0, 5, 3}, true, 3})
		w.says(w.addClaim(red.Ref("db"), api.ClaimSpec{Pool: "ops/lab/metal"}).Status.Waiting, "3 with no profile, or unable", "stopped conforming")
		w.release(red.Ref("db"), usual)
		w.says(must(w.ExplainHost(admin, webN(7)))(w.site).Summary, "stopped changing hosts")

		w.setProfile(`{"bios":{"smt":null,"SysProfile":"Custom"}}`)
		w.pass(time.Minute)
		want(w.site, "the starts, a minute after the profile is mended", startsOf(all...), 3+3)
		w.pass(time.Hour)
		want(w.site, "the pool", []any{w.counts(), w.pool().ConformStopped, startsOf(all...)}, []any{[3]int{8, 0, 0}, false, 3 + 8})
	})
}

func TestPoolLeavesAHostThatCannotConformToAPerson(t *testing.T) {
	for name, c := range map[string]struct {
		spec api.ProfileSpec
		why  string
	}{
		"a setting that it lacks":     {api.ProfileSpec{BIOS: map[string]string{"NoSuchThing": "1"}}, "NoSuchThing"},
		"firmware with no file":       {api.ProfileSpec{Firmware: []api.FirmwareFile{{Component: "BIOS", Version: "2"}}}, "firmware BIOS"},
		"drives that no wipe reached": {api.ProfileSpec{BIOS: noSMT, RAID: oneMirror}, "no wipe is known to have reached"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				all := w.fleet(c.spec, 4)
				all[0].asked()
				w.keepConforming()
				w.pass(24 * time.Hour)
				want(w.site, "the pool", []any{w.counts(), w.pool().ConformStopped}, []any{[3]int{0, 0, 4}, false})
				want(w.site, "the calls that change something", all[0].asked(), nil)
				w.says(w.host(web).Error.Message, c.why)
				want(w.site, "the cause", must(w.ExplainHost(admin, web))(w.site).Cause, api.CauseNotConforming)

				must(w.Pools().Patch(w.t.Context(), admin, metal, []byte(`{"spec":{"conform":false}}`)))(w.site)
				want(w.site, "without the requirement", []any{w.counts(), w.host(web).Error}, []any{[3]int{4, 0, 0}, (*api.Failure)(nil)})
			})
		})
	}
}

func TestPoolTriesAgainAfterARetry(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.fleet(api.ProfileSpec{BIOS: noSMT}, 1)[0]
		b.change(func() { b.ignored = "LogicalProc" })
		w.keepConforming()
		w.pass(time.Hour)
		b.change(func() { b.ignored = "" })
		w.pass(24 * time.Hour)
		want(w.site, "the pool", w.counts(), [3]int{0, 0, 1})
		w.do(api.VerbRetry)
		w.pass(time.Hour)
		want(w.site, "the pool after a retry", w.counts(), [3]int{1, 0, 0})
	})
}

func TestPoolTouchesOnlyHostsThatAreOtherwiseFree(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		all := append(w.fleet(api.ProfileSpec{BIOS: noSMT}, 7), w.addBoard(lab.Ref("unwiped")))
		w.setHost(webN(6), hold)
		w.provision(web)
		w.setHost(webN(1), `{"spec":{"protected":true}}`)
		w.setHost(webN(2), `{"spec":{"maintenance":"fan"}}`)
		w.setHost(webN(3), `{"spec":{"profile":null}}`)
		all[4].change(func() { all[4].power = api.PowerOn }) // which no poll has seen yet
		w.setHost(webN(5), `{"labels":{"elsewhere":"yes"}}`)
		for _, b := range all {
			b.asked()
		}
		w.addPool(metal, api.PoolSpec{Conform: true, Selector: "!elsewhere"})
		w.pass(24 * time.Hour)
		for i, b := range all {
			want(w.site, fmt.Sprint("the calls to machine ", i), b.asked(), nil)
		}
		want(w.site, "the pool", w.counts(), [3]int{0, 1, 1})
		w.says(must(w.ExplainHost(admin, webN(3)))(w.site).Summary, "Pool metal", "no profile")

		all[4].change(func() { all[4].power = api.PowerOff })
		w.pass(3 * time.Hour)
		want(w.site, "the pool once that machine is off", w.counts(), [3]int{1, 0, 1})
	})
}

func TestPoolsConformEndsWithItsConsent(t *testing.T) {
	for name, end := range map[string]func(*workshop){
		"turned off": func(w *workshop) {
			must(w.Pools().Patch(w.t.Context(), admin, metal, []byte(`{"spec":{"conform":false}}`)))(w.site)
		},
		"pool deleted": func(w *workshop) { w.endsClean(must(w.Pools().Delete(w.t.Context(), admin, metal, usual))(w.site)) },
		"host held":    func(w *workshop) { w.setHost(web, hold) },
		"host deleted": func(w *workshop) { w.succeeds(w.deleteHost(web, usual)) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.fleet(api.ProfileSpec{BIOS: noSMT}, 1)[0]
				b.fail(setPower, hang)
				w.keepConforming()
				w.until("a change is staged", func() bool { return b.staged() > 0 && b.hanging() > 0 })
				b.change(func() { b.faults = map[call]api.Code{} })
				end(w)
				w.pass(time.Hour)
				want(w.site, "the machine", []any{b.staged(), b.smt(), startsOf(b)}, []any{0, "Enabled", 0})
			})
		})
	}
}

func TestTheLastConformingPoolAbortsAllItsChanges(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		all := w.fleet(api.ProfileSpec{BIOS: noSMT}, 3)
		for _, b := range all {
			b.fail(setPower, hang)
		}
		w.keepConforming()
		for _, b := range all {
			w.until("a change is staged", func() bool { return b.staged() > 0 && b.hanging() > 0 })
			b.change(func() { b.faults = map[call]api.Code{} })
		}
		must(w.Pools().Patch(w.t.Context(), admin, metal, []byte(`{"spec":{"conform":false}}`)))(w.site)
		w.pass(time.Hour)
		for i, b := range all {
			want(w.site, fmt.Sprint("machine ", i), []any{b.staged(), b.smt(), startsOf(b)}, []any{0, "Enabled", 0})
		}
	})
}

func TestApplyNeedsConsentForAPoolThatConformsMore(t *testing.T) {
	onSite(t, func(s *site) {
		apply := func(spec string, opts api.ApplyOptions) (api.Applied, error) {
			items := []api.ApplyItem{{Kind: api.KindPool, Ref: metal, Spec: []byte(spec)}}
			return s.Apply(s.t.Context(), admin, lab, items, opts, func(api.Kind, api.Ref, api.Verb) error { return nil })
		}
		for _, spec := range []string{`{"conform":true,"selector":"a"}`, `{"selector":null}`, `{"level":"cleared"}`} {
			refused(apply(spec, api.ApplyOptions{}))(s, api.CodeInvalid, "allowWrites")
			want(s, "writes", must(apply(spec, api.ApplyOptions{AllowWrites: true}))(s).Items[0].Writes, true)
			must(apply(spec, api.ApplyOptions{}))(s)
		}
		must(apply(`{"conform":false,"selector":"b"}`, api.ApplyOptions{}))(s)
	})
}
