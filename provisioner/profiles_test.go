package provisioner_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

var declared = lab.Ref("declared")

func (s *site) declare(ref api.Ref, spec string) (api.Profile, error) {
	request := api.NewProfile{NewMeta: named(ref.Name)}
	s.check(json.Unmarshal([]byte(spec), &request.Spec))
	return s.Profiles().Create(s.t.Context(), admin, ref.Scope, request)
}

func naming(profile string) option {
	return func(_ *machine, h *api.NewHost) { h.Spec.Profile = profile }
}

func TestAProfileIsChecked(t *testing.T) {
	onSite(t, func(s *site) {
		many := func(n int, format string) string {
			items := make([]string, n)
			for i := range items {
				items[i] = fmt.Sprintf(format, i)
			}
			return strings.Join(items, ",")
		}
		volumes := func(list string) string { return `{"raid":{"volumes":[` + list + `]}}` }
		bios := func(rest string) string { return `{"firmware":[{"component":"BIOS","version":"1",` + rest + `}]}` }
		sum, long := `"checksum":"`+checksum+`"`, strings.Repeat("x", api.MaxTextLength+1)
		must(s.declare(declared, `{}`))(s)
		for _, c := range [][2]string{
			{`{"bios":{"SetupPassword":"hunter2"}}`, "is a password by its name"},
			{`{"bios":{"":"a"}}`, "from 1 to 256 bytes"},
			{`{"bios":{"A":"` + long + `"}}`, "bios.A is longer"},
			{`{"bios":{"smt":"maybe"}}`, "[on off]"},
			{`{"bios":{` + many(2001, `"a%d":""`) + `}}`, "the limit is 2000"},
			{`{"bios":{"boot-mode":"legacy"},"secureBoot":true}`, "needs the boot-mode uefi"},
			{`{"biosPassword":"hunter2` + long + `"}`, "biosPassword is longer"},
			{`{"raid":{}}`, "give an empty list"},
			{volumes(many(65, `{"level":"0","name":"v%d"}`)), "the limit is 64"},
			{volumes(`{"level":"2"}`), "volumes[0].level"},
			{volumes(`{"level":"1","driveCount":3}`), "takes 2 drives"},
			{volumes(`{"level":"5","drives":["a","b"]}`), "RAID 5"},
			{volumes(`{"level":"0","driveCount":257}`), "from 0 to 256"},
			{volumes(`{"level":"0","drives":["a"],"driveCount":2}`), "its driveCount is 2"},
			{volumes(`{"level":"1","drives":["a","a"]}`), "a drive twice"},
			{volumes(`{"level":"1","sizeGiB":-1}`), "sizeGiB must be"},
			{volumes(`{"level":"1","name":"os"},{"level":"0","name":"os"}`), "has the name of"},
			{volumes(`{"level":"1","drives":["a","b"]},{"level":"1","drives":["b","a"]}`), "shares drives"},
			{`{"firmware":[{"component":"BIOS"}]}`, "firmware[0].version"},
			{`{"firmware":[{"component":"BIOS","version":"1"},{"component":"bios","version":"2"}]}`, "given twice"},
			{`{"firmware":[` + many(129, `{"component":"c%d","version":"1"}`) + `]}`, "the limit is 128"},
			{bios(`"url":"https://files.invalid/a?hunter2"`), "both a url and a checksum"},
			{bios(sum), "both a url and a checksum"},
			{bios(`"url":"https://files.invalid/a?hunter2","checksum":"abc"`), "firmware[0]: the checksum"},
			{bios(`"url":"file:///a?hunter2",` + sum), "firmware[0]: "},
			{bios(`"url":"oci://files.invalid/a:1",` + sum), "http or https"},
			{bios(`"url":"https://u:hunter2@files.invalid/a",` + sum), "no username or password"},
			{`{"expect":{"gpus":-1}}`, "expect.gpus"},
		} {
			_, made := s.declare(lab.Ref("new"), c[0])
			_, patched := s.Profiles().Patch(s.t.Context(), admin, declared, []byte(`{"spec":`+c[0]+`}`))
			for _, err := range []error{made, patched} {
				if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") {
					s.t.Errorf("%.100s: got %v, want %q and no secret", c[0], err, c[1])
				}
			}
		}
		spec := must(s.declare(lab.Ref("new"), `{"bios":{"smt":"False","PasswordStatus":"Locked"},"firmware":[{"component":"bmc","version":"1"}],
			"raid":{"volumes":[{"level":"1","drives":["a","b"],"sizeGiB":100},{"level":"1","drives":["b","a"]}]}}`))(s).Spec
		want(s, "the spellings", []string{spec.BIOS["smt"], spec.Firmware[0].Component}, []string{"off", api.ComponentBMC})
	})
}

func TestAProfilesSecretsAreKeptAndNeverShown(t *testing.T) {
	onSite(t, func(s *site) {
		const (
			firmware = `"firmware":[{"component":"BIOS","version":"2","url":"https://files.invalid/bios.exe?hunter2","checksum":"https://files.invalid/SUMS?hunter2"}]`
			whole    = `{"biosPassword":"hunter2",` + firmware + `}`
		)
		shown := func(value any) {
			s.t.Helper()
			if text := must(json.Marshal(value))(s); strings.Contains(string(text), "hunter2") {
				s.t.Errorf("a secret shows in %s", text)
			}
		}
		// differs returns the fields that an apply of a spec changes.
		differs := func(spec string, dryRun bool) (fields []string) {
			s.t.Helper()
			items := []api.ApplyItem{{Kind: api.KindProfile, Ref: declared, Spec: []byte(spec)}}
			applied := must(s.Apply(s.t.Context(), admin, lab, items, api.ApplyOptions{DryRun: dryRun}, func(api.Kind, api.Ref, api.Verb) error { return nil }))(s)
			shown(applied)
			for _, d := range applied.Items[0].Diff {
				fields = append(fields, d.Field)
			}
			return fields
		}
		want(s, "a new one has a password", slices.Contains(differs(whole, true), "spec.biosPassword"), true)
		made := must(s.declare(declared, whole))(s)
		shown(made)
		want(s, "it has a password", made.Status.HasBIOSPassword, true)

		want(s, "as it is shown", differs(string(must(json.Marshal(made.Spec))(s)), false), nil)
		want(s, "no volumes", differs(`{"raid":{"volumes":[]}}`, false), []string{"spec.raid.volumes"})
		reordered := `{"firmware":[{"component":"BMC","version":"3"},` + strings.ReplaceAll(strings.TrimPrefix(firmware, `"firmware":[`), "?hunter2", "") + `}`
		shown(must(s.Profiles().Patch(s.t.Context(), admin, declared, []byte(`{"spec":`+reordered+`}`)))(s))
		s.restart()
		want(s, "the secrets, after those edits", differs(`{"biosPassword":"hunter2","firmware":[{"component":"BMC","version":"3"},`+strings.TrimPrefix(firmware, `"firmware":[`)+`}`, false), nil)

		want(s, "other secrets", differs(`{"biosPassword":"hunter22",`+strings.ReplaceAll(reordered[1:], ".exe", ".exe?hunter22"), false),
			[]string{"spec.biosPassword", "spec.firmware.BIOS.url query"})
		want(s, "a removal", differs(`{"biosPassword":null}`, false), []string{"spec.biosPassword"})
		want(s, "it has a password", must(s.Profiles().Get(declared))(s).Status.HasBIOSPassword, false)
	})
}

func TestHostsAndTheirProfiles(t *testing.T) {
	onSite(t, func(s *site) {
		ctx, a, b := s.t.Context(), lab.Ref("a"), lab.Ref("b")
		users := func(ref api.Ref) int { return must(s.Profiles().Get(ref))(s).Status.Hosts }
		elsewhere := api.Scope{Tenant: lab.Tenant, Namespace: api.Default}
		must(s.declare(elsewhere.Ref(declared.Name), `{"raid":{"volumes":[]}}`))(s)
		m := s.enrol(a)
		refused(s.Hosts().Patch(ctx, admin, a, []byte(`{"spec":{"profile":"declared"}}`)))(s, api.CodeInvalid, `profile "declared"`)

		must(s.declare(declared, `{}`))(s)
		s.setHost(a, `{"spec":{"profile":"declared"}}`)
		must(s.Profiles().Patch(ctx, admin, declared, []byte(`{"spec":{"secureBoot":true}}`)))(s)
		want(s, "calls to the BMC", m.asked(), nil)
		s.enrol(b, naming(declared.Name))
		s.restart()
		want(s, "hosts", users(declared), 2)
		refused(s.Profiles().Delete(ctx, admin, declared, usual))(s, api.CodeInUse, "a", "b", "force")

		must(s.Move(ctx, admin, b, api.Move{Namespace: api.Default}))(s)
		want(s, "the profile of a moved host", must(s.Hosts().Get(elsewhere.Ref("b")))(s).Spec.Profile, "")
		want(s, "hosts, here and there", []int{users(declared), users(elsewhere.Ref(declared.Name))}, []int{1, 0})

		s.endsClean(must(s.Profiles().Delete(ctx, admin, declared, force))(s))
		s.setHost(a, `{"spec":{"cleaning":"full"}}`)
		want(s, "without its profile", s.host(a).Conformance.State, api.ConformanceUnknown)
		s.endsClean(s.deleteHost(a, usual))
	})
}

func TestAProfileHoldsUpNoDelete(t *testing.T) {
	forEachScope(t, func(s *site, scope testedScope) {
		must(s.declare(declared, `{"secureBoot":true}`))(s)
		s.provisionedHost(lab.Ref("a"), naming(declared.Name))
		s.endsClean(s.deleteHost(lab.Ref("a"), usual))

		s.provisionedHost(lab.Ref("b"), naming(declared.Name)).fail(everyCall, api.CodeBMCUnreachable)
		op := must(scope.delete(api.DeleteOptions{Deadline: time.Minute}))(s)
		listed := slices.ContainsFunc(must(scope.status())(s).Remaining, func(r api.Remaining) bool { return r.Kind == api.KindProfile && r.Ref == declared })
		want(s, "it is among what remains", listed, true)
		s.ends(op, time.Minute)
		want(s, "profiles left", len(all(s, s.Profiles().Reader, api.Scope{})), 0)
	})
}
