package provisioner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	nextURL = "https://images.invalid/next.raw"
	day     = 24 * time.Hour
)

var roll = lab.Ref("roll")

// fleet provisions h1, h2 and so on, one in each of the racks, and adds the image next.
func (s *site) fleet(racks ...string) (machines []*machine) {
	s.t.Helper()
	s.addImage(lab.Ref("next"), nextURL, "*")
	for i, rack := range racks {
		machines = append(machines, s.provisionedHost(lab.Ref(fmt.Sprint("h", i+1)), labelled("rack", rack)))
	}
	return machines
}

func newRollout(name string, limits api.RolloutLimits) api.NewRollout {
	return api.NewRollout{NewMeta: named(name), Spec: api.RolloutSpec{Selector: "rack", Image: "next", RolloutLimits: limits}}
}

func (s *site) startRollout(request api.NewRollout) {
	s.t.Helper()
	must(s.Rollouts().Create(s.t.Context(), admin, lab, request))(s)
}

func (s *site) steer(verb api.Verb) {
	s.t.Helper()
	must(s.SteerRollout(s.t.Context(), admin, roll, verb))(s)
}

// rolloutIs wants a rollout's state, and after it those of its targets.
func (s *site) rolloutIs(ref api.Ref, states string) api.RolloutStatus {
	s.t.Helper()
	status := must(s.Rollouts().Get(ref))(s).Status
	got := string(status.State) + ":"
	for _, t := range s.targets(ref) {
		got += " " + string(t.State)
	}
	want(s, "the rollout, with "+fmt.Sprintf("%+v", status), got, states)
	return status
}

func (s *site) targets(ref api.Ref) []api.RolloutTarget {
	s.t.Helper()
	return must(s.RolloutTargets(admin, ref, "", 0))(s).Items
}

func failDeploys(machines []*machine, code api.Code) {
	for _, m := range machines {
		m.fail(deploy, code)
	}
}

func (s *site) mend(machines ...*machine) {
	for _, m := range machines {
		m.mend()
	}
	s.pass(time.Second)
}

func (s *site) untouched(machines ...*machine) {
	s.t.Helper()
	for _, m := range machines {
		want(s, "whether "+m.id+" was written", slices.Contains(m.asked(), deploy), false)
	}
}

func TestARolloutKeepsToItsLimits(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a", "a", "b", "b", "c", "d")
		failDeploys(m, hang)
		request := newRollout("roll", api.RolloutLimits{MaxUnavailable: 3})
		request.Spec.PerLabel = "rack"
		s.startRollout(request)
		s.says(s.rolloutIs(roll, "running: rebuilding pending pending pending pending pending pending").Waiting, "h1 to be rebuilt")
		first, last := s.host(lab.Ref("h1")), s.host(lab.Ref("h7"))
		want(s, "h1's images", []string{first.Running.Image, first.Deployment.Image}, []string{"os", "next"})
		want(s, "h7's images", []any{last.Running, last.Deployment.Image, *last.Rollout}, []any{(*api.Deployment)(nil), "os", api.Upcoming{Name: "roll", Image: "next"}})

		s.mend(m[0])
		s.rolloutIs(roll, "running: done rebuilding pending rebuilding pending rebuilding pending")
		// A host that is done and then goes down takes a place, in its rack too.
		must(s.SetPower(s.t.Context(), admin, lab.Ref("h1"), api.SetPower{Action: api.TurnOff, Hard: true}))(s)
		s.mend(m[1])
		s.says(s.rolloutIs(roll, "running: done done pending rebuilding pending rebuilding pending").Waiting, "h1 to be back in service (it is powered off)")
		s.mend(m[3], m[5])
		s.rolloutIs(roll, "running: done done pending done rebuilding done rebuilding")

		s.restart()
		must(s.SetPower(s.t.Context(), admin, lab.Ref("h1"), api.SetPower{Action: api.TurnOn}))(s)
		s.mend(m...)
		s.rolloutIs(roll, "done: done done done done done done done")
		want(s, "h7's rollout", s.host(lab.Ref("h7")).Rollout, nil)
		var asked []string
		for _, entry := range must(s.Audit(s.t.Context(), 0, 0))(s).Items {
			if entry.Verb == api.VerbRebuild && entry.Actor == "rollout:roll" {
				asked = append(asked, entry.Target.Name)
			}
		}
		want(s, "the rebuilds", asked, []string{"h1", "h2", "h4", "h6", "h5", "h7", "h3"})

		s.startRollout(newRollout("again", api.RolloutLimits{}))
		s.says(s.rolloutIs(lab.Ref("again"), "done:"+strings.Repeat(" skipped", 7)).Notable[0].Reason, "has this image already")
		s.pass(8 * day)
		want(s, "the rollouts after their retention", len(all(s, s.Rollouts().Reader, lab)), 0)
	})
}

func TestARolloutWritesTheImageThatItWasGivenAndKeepsFirstBootData(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a")
		boot := api.FirstBoot{Hostname: "kept", UserData: []byte("#cloud-config\n")}
		must(s.Rebuild(s.t.Context(), admin, lab.Ref("h2"), api.Provision{FirstBoot: boot}))(s)
		m[0].fail(deploy, hang)
		s.startRollout(newRollout("roll", api.RolloutLimits{}))
		must(s.Images().Patch(s.t.Context(), admin, lab.Ref("next"), []byte(`{"spec":{"url":"https://images.invalid/other.raw"}}`)))(s)
		s.endsClean(must(s.Images().Delete(s.t.Context(), admin, lab.Ref("next"), usual))(s))
		s.mend(m[0])
		s.rolloutIs(roll, "done: done done")
		want(s, "the image", m[1].os().ImageURL, nextURL)
		want(s, "the user data", m[1].os().FirstBoot.UserData, boot.UserData)
		want(s, "the host name", s.host(lab.Ref("h2")).Deployment.Hostname, "kept")
	})
}

func TestFailuresPauseARollout(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a", "a", "a", "a", "a")
		failDeploys(m, api.CodeDiskFailed)
		s.startRollout(newRollout("roll", api.RolloutLimits{MaxUnavailable: 3, MaxFailures: 2}))
		status := s.rolloutIs(roll, "paused: failed failed pending pending pending pending")
		s.says(status.Reason, "2 hosts failed")
		want(s, "the first error", status.Notable[0].Error.Code, api.CodeDiskFailed)

		// The two that are down leave room for one more, and then for none.
		s.steer(api.VerbResume)
		s.says(s.rolloutIs(roll, "paused: failed failed failed pending pending pending").Reason, "1 host failed since it was resumed, and those that are down leave no room")
		s.steer(api.VerbResume)
		s.says(s.rolloutIs(roll, "running: failed failed failed pending pending pending").Waiting, "h1 to be back in service (its rebuild has stopped)")
		s.untouched(m[3:]...)

		s.mend(m...)
		must(s.Do(s.t.Context(), admin, lab.Ref("h1"), api.VerbRetry))(s)
		s.says(s.rolloutIs(roll, "failed: done failed failed done done done").Reason, "2 hosts failed")
		refused(s.SteerRollout(s.t.Context(), admin, roll, api.VerbResume))(s, api.CodeWrongState, "has ended")

		// The way back starts with the broken hosts, although they are over the limit.
		back := newRollout("back", api.RolloutLimits{})
		back.Spec.Image = "os"
		failDeploys(m, hang)
		s.startRollout(back)
		s.rolloutIs(lab.Ref("back"), "running: pending rebuilding pending pending pending pending")
		s.mend(m...)
		s.rolloutIs(lab.Ref("back"), "done: done done done done done done")
	})
}

func TestPauseAbortAndDeleteStartNothingMore(t *testing.T) {
	for name, stop := range map[string]func(*site){
		"pause":  func(s *site) { s.steer(api.VerbPause) },
		"abort":  func(s *site) { s.steer(api.VerbAbort) },
		"delete": func(s *site) { s.endsClean(must(s.Rollouts().Delete(s.t.Context(), admin, roll, usual))(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.fleet("a", "a")
				m[0].fail(deploy, hang)
				s.startRollout(newRollout("roll", api.RolloutLimits{}))
				stop(s)
				s.mend(m[0])
				s.restart()
				want(s, "the image of the host that was under way", m[0].os().ImageURL, nextURL)
				s.untouched(m[1])
				switch name {
				case "pause":
					s.pass(30 * day)
					s.rolloutIs(roll, "paused: done pending")
					s.steer(api.VerbResume)
					s.rolloutIs(roll, "done: done done")
				case "abort":
					s.rolloutIs(roll, "aborted: done skipped")
				}
				want(s, "h2's rollout", s.host(lab.Ref("h2")).Rollout, nil)
			})
		})
	}
}

func TestARolloutThatWaitsADayPauses(t *testing.T) {
	for _, down := range []bool{false, true} {
		t.Run(fmt.Sprint("hostd down=", down), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.fleet("a", "a")
				m[0].fail(deploy, hang)
				s.startRollout(newRollout("roll", api.RolloutLimits{}))
				if down {
					s.check(s.Close())
					s.mend(m[0])
					s.pass(day)
					s.open(s.rack)
				} else {
					s.setHost(lab.Ref("h2"), `{"spec":{"maintenance":"a fan"}}`)
					s.mend(m[0])
					s.says(s.rolloutIs(roll, "running: done pending").Waiting, "h2 to be back in service (it is in maintenance)")
					s.pass(day)
					s.setHost(lab.Ref("h2"), `{"spec":{"maintenance":""}}`)
				}
				s.says(s.rolloutIs(roll, "paused: done pending").Reason, "for a day")
				s.untouched(m[1])
				s.steer(api.VerbResume)
				s.rolloutIs(roll, "done: done done")
			})
		})
	}
}

func TestATargetThatChangesHandsIsLeftOut(t *testing.T) {
	h2 := lab.Ref("h2")
	for reason, change := range map[string]func(*site){
		"deprovisioned": func(s *site) {
			must(s.Do(s.t.Context(), admin, h2, api.VerbDeprovision))(s)
			s.provision(h2)
		},
		"someone else has rebuilt": func(s *site) { must(s.Rebuild(s.t.Context(), admin, h2, api.Provision{}))(s) },
		"protected": func(s *site) {
			s.setHost(h2, `{"spec":{"protected":true}}`)
			s.setHost(h2, `{"spec":{"protected":false}}`)
		},
		"selector": func(s *site) {
			s.setHost(h2, `{"labels":{"rack":null}}`)
			s.setHost(h2, `{"labels":{"rack":"a"}}`)
		},
		"root disk": func(s *site) { s.setHost(h2, `{"spec":{"rootDisk":{"serial":"data"}}}`) },
		"moved": func(s *site) {
			must(s.Move(s.t.Context(), admin, h2, api.Move{Namespace: api.Default}))(s)
			must(s.Move(s.t.Context(), admin, api.Scope{Tenant: lab.Tenant, Namespace: api.Default}.Ref("h2"), api.Move{Namespace: lab.Namespace}))(s)
		},
		"hardware was replaced": func(s *site) { must(s.ReplaceHardware(s.t.Context(), admin, h2, api.ReplaceHardware{}))(s) },
		"deleted": func(s *site) {
			s.endsClean(s.deleteHost(h2, usual))
			s.provisionedHost(h2, labelled("rack", "a"))
		},
	} {
		t.Run(reason, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.fleet("a", "a", "a")
				m[0].fail(deploy, hang)
				s.startRollout(newRollout("roll", api.RolloutLimits{}))
				change(s)
				s.setHost(lab.Ref("h3"), `{"labels":{"rack":"b"}}`) // which still matches
				s.mend(m[0])
				s.says(s.rolloutIs(roll, "done: done skipped done").Notable[0].Reason, reason)
				want(s, "h2's image", s.host(h2).Deployment.Image, "os")
			})
		})
	}
}

func TestAClaimThatNoLongerMatchesIsLeftOut(t *testing.T) {
	onSite(t, func(s *site) {
		s.fleet()
		m := s.stock(3)
		must(s.tryBatch(red.Ref("c"), 3))(s)
		failDeploys(m, hang)
		request := api.NewRollout{NewMeta: named("roll"), Spec: api.RolloutSpec{Selector: "!keep", Claims: true, Image: "next"}}
		must(s.Rollouts().Create(s.t.Context(), confined, red, request))(s)
		for _, name := range []string{"c-1", "c-2"} { // it is too late for the first
			must(s.Claims().Patch(s.t.Context(), confined, red.Ref(name), []byte(`{"labels":{"keep":"yes"}}`)))(s)
		}
		s.setHost(lab.Ref(s.claim(red.Ref("c-3")).Host), `{"labels":{"keep":"yes"}}`) // the selector is not about hosts
		s.mend(m...)
		s.says(s.rolloutIs(red.Ref("roll"), "done: done skipped done").Notable[0].Reason, "selector")
		want(s, "c-2's image", s.claim(red.Ref("c-2")).Deployment.Image, "os")
	})
}

func TestARolloutWaitsForATargetThatIsStillGettingItsImage(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a")
		m[0].fail(deploy, hang)
		s.startRollout(newRollout("roll", api.RolloutLimits{}))
		s.steer(api.VerbAbort)
		refused(s.Rollouts().Patch(s.t.Context(), admin, roll, []byte(`{"spec":{"maxUnavailable":2}}`)))(s, api.CodeWrongState, "has ended")
		s.startRollout(newRollout("again", api.RolloutLimits{}))
		s.says(s.rolloutIs(lab.Ref("again"), "running: skipped pending").Waiting, "h1")
		s.untouched(m[1])
		s.mend(m[0])
		s.rolloutIs(lab.Ref("again"), "done: skipped done")
	})
}

func TestARolloutPausesWhenItsTokenExpires(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a")
		spec := api.TokenSpec{Role: api.RoleAdmin, ExpiresAt: time.Now().Add(time.Minute)}
		must(s.Tokens().Create(s.t.Context(), admin, api.Scope{}, api.NewToken{NewMeta: named("brief"), Spec: spec}))(s)
		m[0].fail(deploy, hang)
		must(s.Rollouts().Create(s.t.Context(), provisioner.Call{Actor: "token:brief"}, lab, newRollout("roll", api.RolloutLimits{})))(s)
		s.pass(2 * time.Minute)
		s.mend(m[0])
		s.says(s.rolloutIs(roll, "paused: done pending").Reason, "expired")
		s.untouched(m[1])
	})
}

func TestARolloutStartsNothingForATokenThatWasRevokedDuringItsRequest(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a")
		must(s.Rollouts().Create(s.t.Context(), provisioner.Call{Actor: "token:gone"}, lab, newRollout("roll", api.RolloutLimits{})))(s)
		s.says(s.rolloutIs(roll, "paused: pending").Reason, "revoked")
		s.untouched(m...)
	})
}

func TestAPlanSaysWhyATargetIsLeftOut(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a", "a", "a", "b")
		inRack := labelled("rack", "a")
		s.setHost(lab.Ref("h2"), `{"spec":{"protected":true}}`)
		s.setHost(lab.Ref("h3"), `{"spec":{"maintenance":"a fan"}}`)
		must(s.SetPower(s.t.Context(), admin, lab.Ref("h4"), api.SetPower{Action: api.TurnOff, Hard: true}))(s)
		m[4].fail(deploy, hang)
		other := newRollout("other", api.RolloutLimits{})
		other.Spec.Selector = "rack=b"
		s.startRollout(other)
		s.enrol(lab.Ref("h6"), inRack, adopted)
		s.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: everyone})
		s.erasedHost(lab.Ref("h7"), inRack)
		s.addClaim(red.Ref("c"), api.ClaimSpec{})
		s.enrol(lab.Ref("h8"), inRack)

		request := newRollout("roll", api.RolloutLimits{})
		plan := must(s.PlanRollout(admin, lab, request))(s)
		for i, words := range []string{"", "protected", "maintenance", "powered off", "in rollout other", "adopted", "held by a claim", "available"} {
			want(s, "whether "+plan.Targets[i].Name+" is pending", plan.Targets[i].State == api.TargetPending, words == "")
			s.says(plan.Targets[i].Reason, words)
		}
		s.says(strings.Join(plan.Warnings, "\n"), "no readiness check for 1 host")
		s.untouched(m[0])
		unreachable := request
		unreachable.Spec.Ready = "tcp:22"
		refused(s.Rollouts().Create(s.t.Context(), admin, lab, unreachable))(s, api.CodeWrongState, "no address to try tcp:22")

		// Only what the plan had is consented to.
		request.Consents = []string{plan.Targets[0].Consent}
		s.setHost(lab.Ref("h2"), `{"spec":{"protected":false}}`)
		must(s.Images().Patch(s.t.Context(), admin, lab.Ref("next"), []byte(`{"spec":{"url":"https://images.invalid/other.raw"}}`)))(s)
		refused(s.Rollouts().Create(s.t.Context(), admin, lab, request))(s, api.CodeWrongState, "not as it was in the plan")
		must(s.Images().Patch(s.t.Context(), admin, lab.Ref("next"), []byte(`{"spec":{"url":"`+nextURL+`"}}`)))(s)
		s.setHost(lab.Ref("h1"), `{"spec":{"rootDisk":{"serial":"data"}}}`)
		refused(s.Rollouts().Create(s.t.Context(), admin, lab, request))(s, api.CodeWrongState, "not as it was in the plan")
		s.setHost(lab.Ref("h1"), `{"spec":{"rootDisk":null}}`)
		s.startRollout(request)
		s.rolloutIs(roll, "done: done"+strings.Repeat(" skipped", 7))
		s.untouched(m[1:4]...)
	})
}

func TestARolloutRefusesBadInput(t *testing.T) {
	onSite(t, func(s *site) {
		s.fleet("a")[0].fail(deploy, hang)
		values := "a"
		for i := range 256 {
			values += fmt.Sprint(",", i)
		}
		for words, spoil := range map[string]func(*api.RolloutSpec){
			"needs a selector":  func(spec *api.RolloutSpec) { spec.Selector = " " },
			"257 values":        func(spec *api.RolloutSpec) { spec.Selector = "rack in (" + values + ")" },
			"matches no host":   func(spec *api.RolloutSpec) { spec.Selector = "rack=z" },
			"name the image":    func(spec *api.RolloutSpec) { spec.Image = "" },
			"no image \"none\"": func(spec *api.RolloutSpec) { spec.Image = "none" },
			"from 1 to 1000":    func(spec *api.RolloutSpec) { spec.MaxUnavailable = -1 },
			"needs perLabel":    func(spec *api.RolloutSpec) { spec.MaxPerLabel = 1 },
			"a key has":         func(spec *api.RolloutSpec) { spec.PerLabel = "a b" },
			"tcp:PORT":          func(spec *api.RolloutSpec) { spec.Ready = "ping" },
		} {
			request := newRollout("roll", api.RolloutLimits{})
			spoil(&request.Spec)
			refused(s.Rollouts().Create(s.t.Context(), admin, lab, request))(s, api.CodeInvalid, words)
		}
		item := api.ApplyItem{Kind: api.KindRollout, Ref: roll, Spec: []byte(`{"selector":"rack","image":"next"}`)}
		refused(s.Apply(s.t.Context(), admin, lab, []api.ApplyItem{item}, api.ApplyOptions{AllowWrites: true},
			func(api.Kind, api.Ref, api.Verb) error { return nil }))(s, api.CodeInvalid, `kind is "Rollout"`)

		s.startRollout(newRollout("roll", api.RolloutLimits{}))
		refused(s.Rollouts().Patch(s.t.Context(), admin, roll, []byte(`{"spec":{"image":"os"}}`)))(s, api.CodeInvalid, "only the limits")
		want(s, "the limit", must(s.Rollouts().Patch(s.t.Context(), admin, roll, []byte(`{"spec":{"maxUnavailable":2}}`)))(s).Spec.MaxUnavailable, 2)
	})
}

func TestATenantRollsOverItsOwnClaims(t *testing.T) {
	onSite(t, func(s *site) {
		s.fleet()
		m := s.stock(4)
		must(s.tryBatch(red.Ref("c"), 3))(s)
		s.addClaim(blue.Ref("c"), api.ClaimSpec{})
		for _, machine := range m {
			machine.asked()
		}
		must(s.Tokens().Create(s.t.Context(), admin, api.Scope{}, api.NewToken{NewMeta: named("ci"), Spec: api.TokenSpec{Role: api.RoleUser, Tenant: red.Tenant}}))(s)
		user, ref := provisioner.Call{Actor: "token:ci", Confined: true, Role: api.RoleUser}, red.Ref("roll")
		request := api.NewRollout{NewMeta: named("roll"), Spec: api.RolloutSpec{Selector: "!none", Image: "next"}}
		refused(s.Rollouts().Create(s.t.Context(), user, red, request))(s, api.CodeForbidden, "only over claims")
		request.Spec.Claims, request.Spec.Image = true, nextURL
		refused(s.Rollouts().Create(s.t.Context(), user, red, request))(s, api.CodeForbidden, "tenants may not fetch")

		failDeploys(m, hang)
		request.Spec.Image = "next"
		must(s.Rollouts().Create(s.t.Context(), user, red, request))(s)
		want(s, "c-1's old image", s.claim(red.Ref("c-1")).Running.Image, "os")
		want(s, "c-3's rollout", s.claim(red.Ref("c-3")).Rollout.Name, "roll")
		s.endsClean(s.release(red.Ref("c-2"), usual))
		must(s.Tokens().Delete(s.t.Context(), admin, api.Ref{Name: "ci"}, usual))(s)
		s.mend(m...)
		s.says(s.rolloutIs(ref, "paused: done skipped pending").Reason, "revoked")
		must(s.SteerRollout(s.t.Context(), confined, ref, api.VerbResume))(s)
		s.rolloutIs(ref, "done: done skipped done")
		want(s, "c-3's host name", s.claim(red.Ref("c-3")).Deployment.Hostname, "c-3")
		s.untouched(m[3])
	})
}

func TestARolloutGoesWithItsNamespace(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a", "a")
		m[0].fail(deploy, hang)
		s.startRollout(newRollout("roll", api.RolloutLimits{}))
		s.endsClean(must(s.Namespaces().Delete(s.t.Context(), admin, namespaceRef(lab), usual))(s))
		want(s, "the rollouts", len(all(s, s.Rollouts().Reader, api.Scope{})), 0)
		s.untouched(m[1:]...)
	})
}

func TestARestoreEndsARollout(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.fleet("a", "a")
		m[0].fail(deploy, hang)
		s.startRollout(newRollout("roll", api.RolloutLimits{}))
		s.restore(s.backup(), provisioner.RestoreConfig{})
		status := s.rolloutIs(roll, "aborted: failed skipped")
		s.says(status.Reason, "restored")
		want(s, "the error", status.Notable[0].Error.Code, api.CodeRestored)
		refused(s.SteerRollout(s.t.Context(), admin, roll, api.VerbResume))(s, api.CodeWrongState)
		s.untouched(m...)
	})
}

func TestARolloutCountsAgainstItsTenant(t *testing.T) {
	onSite(t, func(s *site) {
		const size = 48 << 10
		s.fleet()
		s.stock(3)
		must(s.tryClaims(confined, red.Ref("c"), 3, withUserData(size)))(s)
		create := func(name string) (api.Rollout, error) {
			spec := api.RolloutSpec{Selector: "!none", Claims: true, Image: "next", Rewrite: true}
			return s.Rollouts().Create(s.t.Context(), confined, red, api.NewRollout{NewMeta: named(name), Spec: spec})
		}
		// The namespace, the claims and the rollout take a little over 5 KiB, and each target 1 KiB more.
		s.limit(provisioner.TenantLimits{MetadataBytes: 7 << 10})
		refused(create("roll"))(s, api.CodeLimitExceeded, "--tenant-max-metadata")

		// The batch shares its first-boot data, and each rebuild makes a copy.
		s.limit(provisioner.TenantLimits{Objects: 1, FirstBootBytes: 3 * size})
		must(create("roll"))(s)
		want(s, "the error", s.rolloutIs(red.Ref("roll"), "paused: done failed pending").Notable[0].Error.Code, api.CodeLimitExceeded)
		want(s, "c-2's image", s.claim(red.Ref("c-2")).Deployment.Image, "os")
		refused(create("second"))(s, api.CodeLimitExceeded, "2 rollouts")
	})
}
