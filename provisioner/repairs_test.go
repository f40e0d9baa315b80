package provisioner_test

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	resetBMC       call = "reset-bmc"
	changePassword call = "change-password"
	// answer is the BMC's reply to a change of password that it has made.
	answer call = "answer"
)

func (s session) ResetBMC(ctx context.Context) error { return s.do(ctx, resetBMC, nil) }

func (s session) ChangePassword(ctx context.Context, password api.Secret) error {
	if err := s.do(ctx, changePassword, func() { s.account.Password = password }); err != nil {
		return err
	}
	s.login.Password = password
	return s.do(ctx, answer, nil)
}

func (s *site) failed(op api.Operation, code api.Code, words ...string) {
	s.t.Helper()
	op = must(s.Operation(s.t.Context(), op.ID, 25*time.Hour))(s)
	if op.Error == nil || op.State != api.OperationFailed || op.Error.Code != code {
		s.t.Fatalf("want the %s to fail with %s: %+v", op.Verb, code, op)
	}
	s.says(op.Error.Message, words...)
}

func (s *site) credentials() (names []string) {
	for _, c := range all(s, s.Credentials().Reader, lab) {
		names = append(names, c.Name)
	}
	return names
}

func TestBMCIsResetWhileItsHostIsStuck(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, failing(deploy, api.CodeBMCRefused))
		s.provision(h)
		m.asked()
		s.endsClean(must(s.ResetBMC(s.t.Context(), admin, h))(s))
		want(s, "calls", m.asked(), []call{resetBMC})
		want(s, "the error", s.host(h).Error.Code, api.CodeBMCRefused)

		m.fail(resetBMC, hang)
		reset := must(s.ResetBMC(s.t.Context(), admin, h))(s)
		refused(s.VerifyLogin(s.t.Context(), admin, h))(s, api.CodeWrongState, "reset-bmc")
		s.ends(s.deleteHost(h, api.DeleteOptions{Deadline: time.Minute}), time.Minute)
		s.failed(reset, api.CodeGone)
		want(s, "calls that hang", m.hanging(), 0)
	})
}

func TestPasswordChangeSurvivesARestartAtEachPoint(t *testing.T) {
	for _, at := range []call{changePassword, answer, identify} {
		t.Run(string(at), func(t *testing.T) {
			onSite(t, func(s *site) {
				h := lab.Ref("h")
				m := s.enrol(h)
				m.fail(at, hang)
				op := must(s.ChangePassword(s.t.Context(), admin, h, api.ChangePassword{Password: "new"}))(s)
				want(s, "calls that hang", m.hanging(), 1)
				s.check(s.Close())
				m.mend()
				s.open(s.rack)
				s.endsClean(op)
				want(s, "the BMC's password", m.account.Password.Reveal(), "new")
				want(s, "credentials", s.credentials(), []string{"h-bmc-2"})
				s.provision(h)
				want(s, "state", s.host(h).State, api.StateProvisioned)
			})
		})
	}
}

func TestPasswordChangeThatFailsLosesNeitherPassword(t *testing.T) {
	onSite(t, func(s *site) {
		h, change := lab.Ref("h"), api.ChangePassword{Password: "new"}
		m := s.enrol(h, failing(changePassword, api.CodeBMCRefused))
		s.failed(must(s.ChangePassword(s.t.Context(), admin, h, change))(s), api.CodeBMCRefused)
		want(s, "credentials", s.credentials(), []string{"h-bmc"})
		s.endsClean(must(s.VerifyLogin(s.t.Context(), admin, h))(s))

		m.mend()
		m.fail(identify, api.CodeBMCUnreachable)
		s.failed(must(s.ChangePassword(s.t.Context(), admin, h, change))(s), api.CodeBMCUnreachable, "h-bmc-2 holds the new one")
		m.mend()
		s.failed(must(s.VerifyLogin(s.t.Context(), admin, h))(s), api.CodeCredentialsRejected)
		s.endsClean(must(s.ChangePassword(s.t.Context(), admin, h, api.ChangePassword{Credential: "h-bmc-2"}))(s))
		s.endsClean(must(s.VerifyLogin(s.t.Context(), admin, h))(s))
		want(s, "credentials", s.credentials(), []string{"h-bmc-2"})
	})
}

func TestNewPasswordIsKeptIfOnlyTheLoginAfterItIsRefused(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		s.enrol(h).fail(identify, api.CodeBMCRefused)
		op := must(s.ChangePassword(s.t.Context(), admin, h, api.ChangePassword{Password: "new"}))(s)
		s.failed(op, api.CodeBMCBusy, "h-bmc-2 holds the new one")
		want(s, "credentials", s.credentials(), []string{"h-bmc", "h-bmc-2"})
	})
}

func TestReplacedHardwareKeepsItsClaimAndDisks(t *testing.T) {
	onSite(t, func(s *site) {
		m, h, c := s.stock(1)[0], lab.Ref("h1"), red.Ref("c")
		s.addClaim(c, api.ClaimSpec{})
		other := s.enrol(lab.Ref("other"))
		before := must(s.Hosts().Get(h))(s)

		m.id = other.id
		s.failed(must(s.ReplaceHardware(s.t.Context(), admin, h, api.ReplaceHardware{}))(s), api.CodeDuplicateMachine, "other")
		m.id = "new-board"
		m.asked()
		s.endsClean(must(s.ReplaceHardware(s.t.Context(), admin, h, api.ReplaceHardware{MAC: "52:54:00:00:00:01"}))(s))
		after := must(s.Hosts().Get(h))(s)
		want(s, "serial", after.Status.Hardware.Serial, "serial-new-board")
		want(s, "mac", after.Spec.MAC, "52:54:00:00:00:01")
		want(s, "uid", after.UID, before.UID)
		want(s, "disks", after.Status.Hardware.DiskBytes, before.Status.Hardware.DiskBytes)
		want(s, "claim", s.claim(c).State, api.ClaimProvisioned)
		for _, asked := range m.asked() {
			want(s, "call", asked, identify)
		}
	})
}

// watch attaches to a console, and returns what it shows and how it ends.
func (s *site) watch(console provisioner.Console) (screen *strings.Builder, ended <-chan error) {
	screen, done := new(strings.Builder), make(chan error, 1)
	go func() { done <- console(s.t.Context(), strings.NewReader("root"), screen) }()
	synctest.Wait()
	return screen, done
}

func TestConsoleGoesWithTheClaim(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(1)
		h, c := lab.Ref("h1"), red.Ref("c")
		screen, ended := s.watch(must(s.HostConsole(confined, h))(s))
		want(s, "the owner's screen", screen.String(), "login: root")
		_, second := s.watch(must(s.HostConsole(admin, h))(s))
		refused(0, <-second)(s, api.CodeInUse)

		s.addClaim(c, api.ClaimSpec{})
		refused(0, <-ended)(s, api.CodeForbidden)
		refused(s.HostConsole(confined, h))(s, api.CodeForbidden)
		screen, ended = s.watch(must(s.ClaimConsole(confined, c))(s))
		want(s, "the tenant's screen", screen.String(), "login: ")
		s.release(c, usual)
		refused(0, <-ended)(s, api.CodeForbidden)
	})
}

func TestHostWithoutItsCredentialIsNotClaimed(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(1)
		must(s.Credentials().Delete(s.t.Context(), admin, lab.Ref("h1-bmc"), force))(s)
		want(s, "claim", s.addClaim(red.Ref("c"), api.ClaimSpec{}).Status.State, api.ClaimPending)
		s.setHost(lab.Ref("h1"), `{"login":{"username":"admin","password":"right"}}`)
		want(s, "claim", s.claim(red.Ref("c")).State, api.ClaimProvisioned)
	})
}

func TestRepairsGoThroughTheSameGateAsOtherWork(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		m := s.enrol(h)
		s.setHost(h, `{"spec":{"protected":true}}`)
		refused(s.ResetBMC(ctx, admin, h))(s, api.CodeProtected)
		refused(s.ReplaceHardware(ctx, admin, h, api.ReplaceHardware{}))(s, api.CodeProtected)
		s.endsClean(must(s.VerifyLogin(ctx, admin, h))(s))
		m.asked()

		s.setHost(h, `{"spec":{"protected":false,"maintenance":"a fan"}}`)
		s.failed(must(s.ResetBMC(ctx, admin, h))(s), api.CodeLapsed)
		aborted := must(s.ResetBMC(ctx, admin, h))(s)
		s.says(aborted.Waiting, "maintenance")
		refused(s.Hosts().Patch(ctx, admin, h, []byte(`{"spec":{"protected":true}}`)))(s, api.CodeWrongState, "reset-bmc")
		s.endsClean(must(s.Do(ctx, admin, h, api.VerbAbort))(s))
		s.failed(aborted, api.CodeCancelled)

		reset := must(s.ResetBMC(ctx, admin, h))(s)
		s.restart()
		s.pass(time.Hour)
		want(s, "calls during maintenance", m.asked(), nil)
		s.setHost(h, `{"spec":{"maintenance":""}}`)
		s.ends(reset, time.Hour)
		want(s, "calls after it", m.asked(), []call{resetBMC})

		s.setHost(h, `{"spec":{"maintenance":"a fan"}}`)
		reset = must(s.ResetBMC(ctx, admin, h))(s)
		s.says(must(s.ExplainHost(admin, h))(s).Details[1], "reset-bmc")
		s.endsClean(s.deleteHost(h, usual))
		s.failed(reset, api.CodeCancelled, "withdrawn by a delete")
		want(s, "calls of the delete", m.asked(), []call{setPower, leave})
	})
}

func TestAWithdrawnRepairLeavesNothingBehind(t *testing.T) {
	onSite(t, func(s *site) {
		h, ctx := lab.Ref("h"), s.t.Context()
		m := s.enrol(h)
		s.setHost(h, `{"spec":{"maintenance":"a board"}}`)
		change := must(s.ChangePassword(ctx, admin, h, api.ChangePassword{Password: "new"}))(s)
		refused(s.Move(ctx, admin, h, api.Move(red)))(s, api.CodeWrongState, "change-password")
		refused(s.Do(ctx, confined, h, api.VerbAbort))(s, api.CodeWrongState)
		s.setHost(h, `{"spec":{"protected":true}}`)
		s.setHost(h, `{"spec":{"protected":false}}`)
		s.failed(change, api.CodeLapsed)
		want(s, "credentials", s.credentials(), []string{"h-bmc"})

		m.id = "new-board"
		newBoard := api.ReplaceHardware{Fingerprint: checksum}
		must(s.ReplaceHardware(ctx, admin, h, newBoard))(s)
		must(s.Do(ctx, admin, h, api.VerbAbort))(s)
		want(s, "the trusted certificate", must(s.Hosts().Get(h))(s).Spec.BMC.Fingerprint, "")
		s.setHost(h, `{"spec":{"maintenance":""}}`)
		s.failed(must(s.VerifyLogin(ctx, admin, h))(s), api.CodeWrongMachine)

		s.setHost(h, `{"spec":{"maintenance":"a board"}}`)
		replace := must(s.ReplaceHardware(ctx, admin, h, newBoard))(s)
		s.setHost(h, `{"spec":{"maintenance":""}}`)
		s.endsClean(replace)
		want(s, "the trusted certificate", must(s.Hosts().Get(h))(s).Spec.BMC.Fingerprint, checksum)
		want(s, "serial", s.host(h).Hardware.Serial, "serial-new-board")
	})
}

func TestARepairThatHasStartedIsNotWithdrawn(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, failing(answer, hang))
		change := must(s.ChangePassword(s.t.Context(), admin, h, api.ChangePassword{Password: "new"}))(s)
		s.setHost(h, `{"spec":{"maintenance":"a fan"}}`)
		refused(s.Do(s.t.Context(), admin, h, api.VerbAbort))(s, api.CodeWrongState)
		m.mend()
		s.endsClean(change)
	})
}

// olderRack is the test driver before it could restart a BMC.
type olderRack struct{ rack }

func (r olderRack) Locate(address *url.URL) (drivers.Location, error) {
	at, err := r.rack.Locate(address)
	at.Capabilities.Reset = false
	return at, err
}

func TestAHostGainsWhatItsDriverGains(t *testing.T) {
	onSite(t, func(s *site) {
		s.check(s.Close())
		s.open(olderRack{s.rack})
		idle, busy := lab.Ref("idle"), lab.Ref("busy")
		s.enrol(idle)
		s.provisionedHost(busy, failing(deploy, hang))
		refused(s.ResetBMC(s.t.Context(), admin, idle))(s, api.CodeUnsupported)
		s.restart()
		s.endsClean(must(s.ResetBMC(s.t.Context(), admin, idle))(s))
		s.ends(must(s.ResetBMC(s.t.Context(), admin, busy))(s), 3*time.Minute) // once the hung call has timed out
	})
}
