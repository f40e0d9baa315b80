package provisioner_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const (
	readBIOS     call = "read-bios"
	readFirmware call = "read-firmware"
)

// BIOS has SMT on. Its secret has a value, as a careless plugin's might.
func (s session) BIOS(ctx context.Context) ([]api.BIOSAttribute, error) {
	return []api.BIOSAttribute{
		{Name: "LogicalProc", Value: "Enabled", Allowed: []string{"Enabled", "Disabled"}},
		{Name: "SetupPassword", Value: "hunter2", Type: api.AttributeSecret},
	}, s.do(ctx, readBIOS, nil)
}

// Firmware has the machine's model for a version, so that a test can change it.
func (s session) Firmware(ctx context.Context) (list []api.Component, err error) {
	err = s.do(ctx, readFirmware, func() { list = []api.Component{{Name: "BMC", Version: s.hardware.System.Model}} })
	return list, err
}

var _ drivers.FirmwareReader = session{}

// profiled enrols a host that names the profile compute, whose spec is the JSON given.
func (s *site) profiled(ref api.Ref, spec string) *machine {
	s.t.Helper()
	if _, err := s.Profiles().Get(lab.Ref("compute")); err != nil {
		must(s.Profiles().Create(s.t.Context(), admin, lab, api.NewProfile{NewMeta: named("compute")}))(s)
	}
	s.setProfile(`{"spec":` + spec + `}`)
	return s.enrol(ref, func(_ *machine, h *api.NewHost) { h.Spec.Profile = "compute" })
}

func (s *site) setProfile(patch string) {
	s.t.Helper()
	must(s.Profiles().Patch(s.t.Context(), admin, lab.Ref("compute"), []byte(patch)))(s)
}

func (s *site) wantConformance(ref api.Ref, when string, state api.ConformanceState) {
	s.t.Helper()
	want(s, when, must(s.Hosts().Get(ref))(s).Status.Conformance.State, state)
}

func TestAVerdictLastsAsLongAsWhatItIsAbout(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		m := s.profiled(h, `{"bios":{"smt":"on"},"expect":{"cpus":16}}`)
		s.wantConformance(h, "at first", api.ConformanceUnknown)
		refused(s.CachedDrift(ctx, h))(s, api.CodeNotFound, "has not been compared")
		want(s, "drift", must(s.Drift(ctx, h))(s).Items, []api.DriftItem{})
		want(s, "calls", m.asked(), []call{readBIOS})

		s.restart()
		s.setProfile(`{"labels":{"a":"b"}}`)
		s.wantConformance(h, "after a restart and a label", api.Conforms)
		locked(m, func() int { m.hardware.CPU.Threads = 8; return 0 })
		must(s.Do(ctx, admin, h, api.VerbInspect))(s)
		s.wantConformance(h, "with a processor gone", api.Drifted)

		s.setProfile(`{"spec":{"bios":{"smt":"off"},"expect":null,"secureBoot":false}}`)
		s.wantConformance(h, "after an edit", api.ConformanceUnknown)
		m.asked()
		cached := must(s.CachedDrift(ctx, h))(s)
		want(s, "what was last read", cached.Items, []api.DriftItem{
			{Area: api.AreaBIOS, Name: "smt", Wanted: "off", Found: "on"},
			{Area: api.AreaSecureBoot, Name: "secure-boot", Wanted: "off", Found: "not known", Problem: "it has not been read", Unknown: true},
		})
		want(s, "calls for that", m.asked(), nil)
		s.says(must(s.Drift(ctx, h))(s).Items[1].Problem, "driver has no way")
		s.wantConformance(h, "read again", api.Drifted)

		spec := must(s.Profiles().Get(lab.Ref("compute")))(s).Spec
		must(s.Profiles().Create(ctx, admin, lab, api.NewProfile{NewMeta: named("twin"), Spec: spec}))(s)
		s.setHost(h, `{"spec":{"profile":"twin"}}`)
		s.wantConformance(h, "with another profile", api.ConformanceUnknown)
		must(s.Drift(ctx, h))(s)
		must(s.ReplaceHardware(ctx, admin, h, api.ReplaceHardware{}))(s)
		s.wantConformance(h, "with another machine", api.ConformanceUnknown)
		refused(s.CachedDrift(ctx, h))(s, api.CodeNotFound)

		s.setHost(h, `{"spec":{"profile":null}}`)
		want(s, "with no profile", must(s.Hosts().Get(h))(s).Status.Conformance, nil)
		refused(s.Drift(ctx, h))(s, api.CodeWrongState, "host set h --profile")
	})
}

func TestAnInspectionInServiceDecidesTheContentsAnew(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		must(s.declare(declared, `{"bios":{"smt":"on"},"expect":{"dimms":2}}`))(s)
		m := s.enrol(h, adopted, naming(declared.Name))
		want(s, "before an inspection", must(s.Drift(ctx, h))(s).State, api.ConformanceUnknown)
		for i, state := range []api.ConformanceState{api.Drifted, api.Conforms, api.Drifted} {
			locked(m, func() int { m.hardware.DIMMs = make([]api.DIMM, i+1); return 0 })
			s.endsClean(must(s.Do(ctx, admin, h, api.VerbInspect))(s))
			s.wantConformance(h, fmt.Sprint("with modules: ", i+1), state)
		}
	})
}

func TestWhatABMCWithholdsOrOverdoesIsNotConformance(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		m := s.profiled(h, `{"bios":{"smt":"on"}}`)
		want(s, "a secret", must(s.BIOS(ctx, h))(s).Attributes[1].Value, "")
		m.fail(readBIOS, api.CodeBMCRefused)
		want(s, "state", must(s.Drift(ctx, h))(s).State, api.ConformanceUnknown)
		refused(s.BIOS(ctx, h))(s, api.CodeBMCRefused)
		m.fail(readBIOS, api.CodeBMCUnreachable)
		refused(s.Drift(ctx, h))(s, api.CodeBMCUnreachable)
		locked(m, func() int { m.hardware.System.Model = strings.Repeat("9", 1<<20); return 0 })
		refused(s.Firmware(ctx, h))(s, api.CodeTooLarge, "128 KiB")
	})
}

func TestAReadLeavesTheBMCAloneWhenHostdDoes(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		m := s.profiled(h, `{"bios":{"smt":"on"}}`)
		must(s.Drift(ctx, h))(s)
		m.asked()
		s.setHost(h, `{"spec":{"maintenance":"new fans"}}`)
		refused(s.Drift(ctx, h))(s, api.CodeWrongState, "maintenance")
		want(s, "what was last read", must(s.CachedDrift(ctx, h))(s).State, api.Conforms)
		s.setHost(h, `{"spec":{"maintenance":null}}`)
		want(s, "calls in maintenance", m.asked(), nil)

		locked(m, func() int { m.account.Password = "changed"; return 0 })
		for range 3 {
			refused(s.BIOS(ctx, h))(s, api.CodeCredentialsRejected)
		}
		want(s, "logins", m.asked(), []call{readBIOS})
	})
}

// readInBackground returns a function that gives the error of a read of the BIOS, once that has ended.
func (s *site) readInBackground(ref api.Ref) func() (api.BIOS, error) {
	done := make(chan error, 1)
	go func() {
		_, err := s.BIOS(s.t.Context(), ref)
		done <- err
	}()
	synctest.Wait()
	return func() (api.BIOS, error) { return api.BIOS{}, <-done }
}

func TestReadsHoldUpNoPowerChangeOrDelete(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		m := s.provisionedHost(h)
		m.fail(readBIOS, hang)
		var reads []func() (api.BIOS, error)
		for range 20 {
			reads = append(reads, s.readInBackground(h))
		}
		must(s.SetPower(ctx, admin, h, api.SetPower{Action: api.TurnOff, Hard: true}))(s)
		s.pass(5 * time.Second)
		want(s, "power", m.on(), false)

		must(s.Hosts().Delete(ctx, admin, h, usual))(s)
		s.pass(3 * time.Second)
		refused(s.Hosts().Get(h))(s, api.CodeNotFound)
		for _, read := range reads {
			if _, err := read(); err == nil {
				s.t.Error("a read of a BMC that hangs has succeeded")
			}
		}
	})
}

func TestAReadOutlastsAPollButNotItsDeadline(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h)
		seen := func() time.Time { return must(s.Hosts().Get(h))(s).Status.PowerSeenAt }
		s.pass(time.Hour)
		polled := seen()
		s.pass(time.Until(polled.Add(time.Hour - time.Minute)))
		m.fail(readBIOS, hang)
		read := s.readInBackground(h)
		s.pass(2 * time.Minute)
		m.mend()
		must(read())(s)
		want(s, "calls", m.asked(), []call{readBIOS})
		want(s, "the poll has followed", seen().After(polled), true)

		m.fail(readBIOS, hang)
		began := time.Now()
		var codes []api.Code
		for _, read := range []func() (api.BIOS, error){s.readInBackground(h), s.readInBackground(h), s.readInBackground(h)} {
			_, err := read()
			codes = append(codes, api.AsError(err).Code)
		}
		want(s, "errors", slices.Compact(codes), []api.Code{api.CodeBMCUnreachable, api.CodeTimeout})
		want(s, "the wait", time.Since(began), api.MaxBMCRead)
	})
}
