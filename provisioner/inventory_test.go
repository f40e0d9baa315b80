package provisioner_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func (s session) PowerAndHealth(ctx context.Context) (power api.Power, health string, err error) {
	err = s.do(ctx, everyCall, func() { power, health = s.power, s.hardware.Health })
	return power, health, err
}

func (m *machine) rate(health string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hardware.Health = health
}

func TestClaimAsksForGPUs(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		s.erasedHost(lab.Ref("plain"))
		s.erasedHost(lab.Ref("gpus"), func(m *machine, _ *api.NewHost) {
			m.hardware = hardware(4, 16, 100)
			m.hardware.PCI = []api.PCIDevice{{GPU: true}, {Class: api.PCIDisplay}, {GPU: true}}
		})
		for gpus, host := range []string{"plain", "gpus", "gpus", ""} {
			got := s.addClaim(red.Ref("web"), api.ClaimSpec{MinGPUs: gpus}).Status
			if want(s, fmt.Sprintf("the host for %d GPUs", gpus), got.Host, host); host == "" {
				s.says(got.Waiting, "1 free host with at least 3 GPUs", "2 free but not what the claim asks for")
			}
			s.endsClean(s.release(red.Ref("web"), usual))
		}
		refused(s.tryClaim(confined, red.Ref("web"), api.ClaimSpec{MinGPUs: -1}))(s, api.CodeInvalid, "negative")
	})
}

func TestCriticalHostIsNotFreeUntilItIsWell(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		ref := lab.Ref("one")
		m, version := s.erasedHost(ref), func() uint64 { return must(s.Hosts().Get(ref))(s).Version }
		rate := func(health string) {
			m.rate(health)
			s.pass(time.Hour)
		}
		before := version()
		rate(api.HealthOK)
		want(s, "the version of a host that is well", version(), before)
		rate(api.HealthWarning)
		want(s, "free hosts", s.pool().Free, 1)
		rate(api.HealthCritical)
		before = version()
		rate("")
		rate(api.HealthCritical)
		want(s, "the version of a host that stays as it is", version(), before)
		want(s, "free and unhealthy hosts", [2]int{s.pool().Free, s.pool().Unhealthy}, [2]int{0, 1})
		want(s, "the inventory's health", must(s.Inventory(s.t.Context(), ref))(s).Health, api.HealthCritical)
		s.says(must(s.ExplainHost(admin, ref))(s).Summary, "health as Critical")
		s.says(s.addClaim(red.Ref("web"), api.ClaimSpec{}).Status.Waiting, "1 with critical health")

		rate(api.HealthOK)
		want(s, "the claim", s.claim(red.Ref("web")).State, api.ClaimProvisioned)
		rate(api.HealthCritical)
		m.asked()
		s.endsClean(s.release(red.Ref("web"), usual))
		want(s, "erased", m.erased(), true)
		want(s, "free hosts after the release", s.pool().Free, 0)
		s.endsClean(s.deleteHost(ref, usual))
	})
}

func TestRetryAcceptsAFaultUntilThatChanges(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		ref := lab.Ref("one")
		m := s.erasedHost(ref)
		freeAfter := func(health string) int {
			m.rate(health)
			s.pass(time.Hour)
			return s.pool().Free
		}
		want(s, "free hosts", freeAfter(api.HealthCritical), 0)
		s.endsClean(must(s.Do(s.t.Context(), admin, ref, api.VerbRetry))(s))
		s.says(fmt.Sprint(must(s.ExplainHost(admin, ref))(s).Details), "has accepted this fault")
		want(s, "the claim's host", s.addClaim(red.Ref("web"), api.ClaimSpec{}).Status.Host, "one")
		s.endsClean(s.release(red.Ref("web"), usual))
		want(s, "free hosts while the fault stays", freeAfter(api.HealthCritical), 1)
		want(s, "free hosts once it is gone", freeAfter(api.HealthOK), 1)
		want(s, "free hosts after a new one", freeAfter(api.HealthCritical), 0)
	})
}

func TestInspectionInServiceOnlyReadsTheBMC(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		claimed, running, taken := lab.Ref("claimed"), lab.Ref("running"), lab.Ref("adopted")
		machines := map[api.Ref]*machine{claimed: s.erasedHost(claimed), running: s.provisionedHost(running), taken: s.enrol(taken, adopted)}
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		s.pass(time.Minute)
		s.setHost(taken, `{"spec":{"protected":true}}`)
		for ref, m := range machines {
			m.asked()
			m.mu.Lock()
			m.hardware.DiskHealth = []api.DiskHealth{{Name: "Bay 3", Health: api.HealthCritical}}
			m.mu.Unlock()
			was := s.host(ref)
			s.endsClean(must(s.Do(s.t.Context(), confined, ref, api.VerbInspect))(s))
			is := s.host(ref)
			want(s, "the state", fmt.Sprint(is.State, is.Since, is.Power, is.Disks, is.Claim), fmt.Sprint(api.StateProvisioned, was.Since, api.PowerOn, was.Disks, was.Claim))
			want(s, "the calls that change a machine", len(m.asked()), 0)
			want(s, "the cause", is.Hardware.Critical(), "the drive Bay 3 reports failure")
		}

		machines[claimed].fail(readInventory, hang)
		op := must(s.Do(s.t.Context(), admin, claimed, api.VerbInspect))(s)
		s.pass(time.Second)
		want(s, "hung calls", machines[claimed].hanging(), 1)
		s.endsClean(s.release(red.Ref("web"), usual))
		s.failed(op, api.CodeCancelled)
	})
}

func (s session) SetLocator(ctx context.Context, _ bool) error { return s.do(ctx, everyCall, nil) }

func TestInspectionInServiceAllowsTheLight(t *testing.T) {
	onSite(t, func(s *site) {
		ref, ctx := lab.Ref("h"), s.t.Context()
		m := s.enrol(ref, adopted)
		m.fail(readInventory, api.CodeBMCBusy)
		must(s.Do(ctx, admin, ref, api.VerbInspect))(s)
		want(s, "the light's error", s.Locate(ctx, admin, ref, api.Locate{On: true}), nil)
	})
}
