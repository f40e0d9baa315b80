package provisioner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

// forEachScope runs a test that deletes lab, once as a namespace and once with its tenant.
func forEachScope(t *testing.T, test func(*site, testedScope)) {
	t.Parallel()
	for _, kind := range []api.Kind{api.KindNamespace, api.KindTenant} {
		t.Run(string(kind), func(t *testing.T) { onSite(t, func(s *site) { test(s, testedScope{s, kind}) }) })
	}
}

type testedScope struct {
	s    *site
	kind api.Kind
}

func (d testedScope) delete(opts api.DeleteOptions) (api.Operation, error) {
	if d.kind == api.KindTenant {
		return d.s.Tenants().Delete(d.s.t.Context(), admin, api.Ref{Name: lab.Tenant}, opts)
	}
	return d.s.Namespaces().Delete(d.s.t.Context(), admin, namespaceRef(lab), opts)
}

func (d testedScope) status() (api.ScopeStatus, error) {
	if d.kind == api.KindTenant {
		tenant, err := d.s.Tenants().Get(api.Ref{Name: lab.Tenant})
		return tenant.Status, err
	}
	namespace, err := d.s.Namespaces().Get(namespaceRef(lab))
	return namespace.Status, err
}

func TestScopeDeleteIsRefusedUpFrontAndNamesTheHosts(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		machines := s.stock(4)
		s.addClaim(red.Ref("web"), api.ClaimSpec{Host: "h1"})
		s.addClaim(lab.Ref("own"), api.ClaimSpec{Host: "h2"})
		protect := func(on bool) {
			for _, name := range []string{"h3", "h4"} {
				s.setHost(lab.Ref(name), fmt.Sprintf(`{"spec":{"protected":%t}}`, on))
			}
		}
		protect(true)
		refused(scope.delete(api.DeleteOptions{Force: true, Evict: true}))(s, api.CodeProtected, ": h3, h4")
		protect(false)
		refused(scope.delete(force))(s, api.CodeInUse, ": h1;", "--evict")
		want(s, "the scope", must(scope.status())(s), api.ScopeStatus{State: api.Active, Hosts: 4, Claims: 1})

		s.endsClean(must(scope.delete(api.DeleteOptions{Evict: true}))(s))
		want(s, "the lent host is erased", machines[0].erased(), true)
		want(s, "claims left", len(all(s, s.Claims().Reader, api.Scope{})), 0)
		s.says(all(s, s.Tombstones(), red)[0].Status.Reason, "its host was deleted")
	})
}

func TestTerminatingScopeShowsWhatIsLeftAndTakesNothingNew(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		machines, ctx := s.stock(2), s.t.Context()
		s.addClaim(lab.Ref("own"), api.ClaimSpec{Host: "h1"})
		s.enrol(red.Ref("outside"))
		machines[0].fail(wipe, api.CodeBMCBusy)
		op := must(scope.delete(api.DeleteOptions{Deadline: time.Hour}))(s)

		status := must(scope.status())(s)
		want(s, "the state", status.State, api.Terminating)
		want(s, "the deadline", status.Deletion.Deadline, op.StartedAt.Add(time.Hour))
		var left []string
		for _, r := range status.Remaining {
			left = append(left, fmt.Sprintf("%s %s: %s", r.Kind, r.Name, r.Waiting))
		}
		want(s, "what is left", left, []string{
			"Host h1: deprovisioning, wipe (BMCBusy)",
			"Claim own: its host: deprovisioning, wipe (BMCBusy)",
			"Pool metal: the release of 1 claim",
			"Credential h1-bmc: the hosts and claims, which go first",
		})

		code := api.Code(scope.kind + "Terminating")
		refused(s.Hosts().Create(ctx, admin, lab, api.NewHost{NewMeta: named("new")}))(s, code)
		refused(s.Pools().Create(ctx, admin, lab, api.NewPool{NewMeta: named("new")}))(s, code)
		refused(s.Images().Create(ctx, admin, lab, api.NewImage{NewMeta: named("new")}))(s, code)
		refused(s.Credentials().Create(ctx, admin, lab, api.NewCredential{NewMeta: named("new")}))(s, code)
		refused(s.tryClaim(admin, lab.Ref("new"), api.ClaimSpec{}))(s, code)
		refused(s.Move(ctx, admin, red.Ref("outside"), api.Move(lab)))(s, code)
		refused(s.Move(ctx, admin, lab.Ref("h1"), api.Move(red)))(s, api.CodeInUse)
		refused(s.Hosts().Patch(ctx, admin, lab.Ref("h1"), []byte(`{"spec":{"protected":true}}`)))(s, api.CodeWrongState, "too late")
		refused(scope.delete(api.DeleteOptions{KeepRunning: true}))(s, api.CodeWrongState, "only its deadline")

		machines[0].mend()
		want(s, "skipped", s.ends(op, time.Second), nil)
		refused(scope.status())(s, api.CodeNotFound)
	})
}

func TestCredentialOutlivesTheHostsThatNeedIt(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		ctx, account := s.t.Context(), lab.Ref("account")
		must(s.Credentials().Create(ctx, admin, lab, api.NewCredential{NewMeta: named(account.Name), Spec: api.CredentialSpec{Username: login.Username, Password: login.Password}}))(s)
		m := s.provisionedHost(lab.Ref("h1"), func(_ *machine, h *api.NewHost) { h.Login, h.Spec.BMC.Credential = nil, account.Name })
		s.provisionedHost(lab.Ref("h2"))
		m.fail(undeploy, hang)
		op := must(scope.delete(usual))(s)
		refused(s.Credentials().Delete(ctx, admin, account, usual))(s, api.CodeInUse, "h1")

		s.restart() // so that it must log in again
		m.asked()
		m.mend()
		s.endsClean(op)
		want(s, "calls", m.asked(), []call{wipe, setPower, leave})
		want(s, "credentials left", len(all(s, s.Credentials().Reader, api.Scope{})), 0)
	})
}

func TestPasswordCanBeMendedInATerminatingScope(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		h := lab.Ref("h1")
		m := s.provisionedHost(h)
		s.setHost(h, `{"login":{"username":"admin","password":"wrong"}}`)
		op := must(scope.delete(usual))(s)
		s.pass(10 * time.Minute)
		want(s, "tries", m.asked(), []call{undeploy})
		s.says(must(scope.status())(s).Remaining[0].Waiting, "a new password")
		s.setHost(h, `{"login":{"username":"admin","password":"right"}}`)
		want(s, "skipped", s.ends(op, 10*time.Minute), nil)
	})
}

func TestTombstonesOutliveTheirScope(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		s.provisionedHost(lab.Ref("dead")).fail(everyCall, hang)
		s.provisionedHost(lab.Ref("sound"))
		op := must(scope.delete(usual))(s)
		must(scope.delete(api.DeleteOptions{Deadline: time.Minute}))(s)
		want(s, "skipped", s.ends(op, time.Minute), []string{"dead:undeploy", "dead:wipe", "dead:power-off", "dead:leave-backend"})
		s.restart()
		refused(scope.status())(s, api.CodeNotFound)
		var graves []string
		for _, grave := range all(s, s.Tombstones(), lab) {
			graves = append(graves, fmt.Sprint(grave.Name, " ", grave.Status.Disks, " ", grave.Status.Power))
		}
		want(s, "tombstones", graves, []string{"dead dirty on", "sound cleared off"})
	})
}

func TestScopeDeleteLeavesAloneWhatItIsNotToWipe(t *testing.T) {
	for name, c := range map[string]struct {
		opts          api.DeleteOptions
		ours, adopted bool // which hosts end up running
	}{
		"by default":   {usual, false, true},
		"wipe":         {api.DeleteOptions{Wipe: true}, false, false},
		"keep running": {api.DeleteOptions{KeepRunning: true}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			forEachScope(t, func(s *site, scope testedScope) {
				ours, theirs := s.stock(1)[0], s.enrol(lab.Ref("legacy"), adopted)
				s.addClaim(lab.Ref("own"), api.ClaimSpec{})
				s.endsClean(must(scope.delete(c.opts))(s))
				want(s, "a claimed host runs", ours.on() && ours.os().ImageURL != "", c.ours)
				want(s, "an adopted host runs", theirs.on(), c.adopted)
			})
		})
	}
}

// A tenant's namespaces are taken apart in no set order, so there are several.
func TestKeepRunningCoversHostsClaimedFromAnotherNamespaceOfTheTenant(t *testing.T) {
	onSite(t, func(s *site) {
		machines := s.stock(8)
		for i, m := range machines {
			team := api.Scope{Tenant: lab.Tenant, Namespace: fmt.Sprintf("%c-%s", "az"[i%2], m.id)}
			s.addScope(team)
			s.addClaim(team.Ref("web"), api.ClaimSpec{})
			m.asked()
		}
		s.endsClean(must(testedScope{s, api.KindTenant}.delete(api.DeleteOptions{KeepRunning: true}))(s))
		for _, m := range machines {
			want(s, "calls", m.asked(), []call{leave})
		}
	})
}

func TestDeletedTenantGivesItsHostsBackAndLeavesNoRights(t *testing.T) {
	onSite(t, func(s *site) {
		s.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: map[string]api.Grant{"red": {}}})
		s.addImage(lab.Ref("private"), imageURL, "red")
		m := s.erasedHost(lab.Ref("h1"))
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		s.addClaim(red.Ref("waiting"), api.ClaimSpec{})
		m.asked()
		s.endsClean(must(s.Tenants().Delete(s.t.Context(), admin, api.Ref{Name: "red"}, usual))(s))
		want(s, "calls", m.asked(), []call{undeploy, wipe, erase, setPower})
		want(s, "free hosts", s.pool().Free, 1)

		s.addScope(red)
		want(s, "a namesake's offers", must(s.Offers("red"))(s).Items, must(s.Offers("blue"))(s).Items)
	})
}

func TestScopeDeleteSparesNamesakes(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		spared := []api.Scope{{Tenant: "red", Namespace: "lab"}, {Tenant: "ops2", Namespace: "lab"}}
		if scope.kind == api.KindNamespace {
			spared = append(spared, api.Scope{Tenant: "ops", Namespace: "lab2"})
		}
		fill := func(in api.Scope) *machine {
			m := s.erasedHost(in.Ref("h1"))
			s.addImage(in.Ref("os"), imageURL)
			s.addPool(in.Ref("metal"), api.PoolSpec{})
			s.addClaim(in.Ref("web"), api.ClaimSpec{Pool: "metal"})
			m.asked()
			return m
		}
		fill(lab)
		machines := map[api.Scope]*machine{}
		for _, in := range spared {
			s.addScope(in)
			machines[in] = fill(in)
		}
		s.endsClean(must(scope.delete(usual))(s))
		for in, m := range machines {
			want(s, "the claim", s.claim(in.Ref("web")).State, api.ClaimProvisioned)
			want(s, "the pool", must(s.Pools().Get(in.Ref("metal")))(s).Status.Claimed, 1)
			must(s.Images().Get(in.Ref("os")))(s)
			must(s.Credentials().Get(in.Ref("h1-bmc")))(s)
			want(s, "calls", m.asked(), nil)
		}
	})
}

func TestScopeDeadlineThatPassedDuringDowntimeStillPowersOff(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		m := s.stock(1)[0]
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		m.fail(undeploy, hang)
		op := must(scope.delete(api.DeleteOptions{Evict: true, Deadline: time.Minute}))(s)
		s.check(s.Close())
		s.pass(time.Hour)
		s.open(s.rack)
		want(s, "skipped", s.ends(op, time.Hour), []string{"h1:wipe"})
		want(s, "powered on", m.on(), false)
		refused(s.Claims().Get(red.Ref("web")))(s, api.CodeNotFound)
	})
}

func TestLargeNamespaceIsDeletedInSeveralTransactions(t *testing.T) {
	onSite(t, func(s *site) {
		const hosts = 201 // one more than a transaction takes
		for n := range hosts {
			must(s.Hosts().Create(s.t.Context(), admin, lab, api.NewHost{NewMeta: named(fmt.Sprint("h", n))}))(s)
		}
		scope := testedScope{s, api.KindNamespace}
		s.endsClean(must(scope.delete(usual))(s))
		want(s, "tombstones", len(all(s, s.Tombstones(), lab)), hosts)
	})
}
