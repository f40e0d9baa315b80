package provisioner_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	findConsole call = "find-console"
	bySOL       call = "IPMI"
	bySSH       call = "SSH"
	// sshPassword is asked once the host key has been accepted.
	sshPassword call = "ssh-password"
)

// serialPort is a machine's. It takes one session, by either of two ways.
type serialPort struct {
	screen  io.Writer
	hangUp  context.CancelFunc
	hostKey string
}

func hostKey(letter string) string { return "SHA256:" + strings.Repeat(letter, 43) }

func (s session) ConsoleWays(ctx context.Context) ([]drivers.ConsoleWay, error) {
	return []drivers.ConsoleWay{
		{Name: string(bySOL), Console: consoleWay{s, bySOL}}, {Name: string(bySSH), Shell: true, Console: consoleWay{s, bySSH}},
	}, s.do(ctx, findConsole, nil)
}

func (s session) Console(ctx context.Context, keys io.Reader, screen io.Writer) error {
	return consoleWay{s, bySOL}.Console(ctx, keys, screen)
}

type consoleWay struct {
	session
	by call
}

// Console echoes the keys after a greeting.
func (w consoleWay) Console(ctx context.Context, keys io.Reader, screen io.Writer) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	err := w.do(ctx, w.by, nil)
	if err == nil && w.by == bySSH {
		if err = w.trustSSHKey(ctx, locked(w.machine, func() string { return w.serial.hostKey })); err == nil {
			err = w.do(ctx, sshPassword, nil)
		}
	}
	if err != nil {
		return err
	}
	if w.connected() {
		return api.Errorf(api.CodeInUse, "the BMC allows one session")
	}
	w.changeSerial(func(p *serialPort) { p.screen, p.hangUp = screen, hangUp })
	defer w.changeSerial(func(p *serialPort) { p.screen = nil })
	_, _ = io.WriteString(screen, "login: ")
	go func() { _, _ = io.Copy(screen, keys) }()
	<-ctx.Done()
	return nil
}

func (m *machine) changeSerial(change func(*serialPort)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.serial)
}

func (m *machine) connected() bool { return locked(m, func() bool { return m.serial.screen != nil }) }

func (m *machine) print(line string) {
	_, _ = io.WriteString(locked(m, func() io.Writer { return m.serial.screen }), "\r"+line+"\r\n")
	synctest.Wait()
}

func (m *machine) endConsole() {
	locked(m, func() context.CancelFunc { return m.serial.hangUp })()
	synctest.Wait()
}

func (m *machine) times(c call) int {
	return len(slices.DeleteFunc(m.asked(), func(asked call) bool { return asked != c }))
}

const record = `{"spec":{"recordConsole":true}}`

func logText(log api.ConsoleLog) string {
	var all []string
	for _, line := range log.Lines {
		all = append(all, line.Text)
	}
	return strings.Join(all, "|")
}

func (s *site) consoleLog(ref api.Ref) api.ConsoleLog {
	s.t.Helper()
	return must(s.HostConsoleLog(admin, ref))(s)
}

func TestRecorderAndPersonShareASession(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h)
		refused(s.HostConsoleLog(admin, h))(s, api.CodeNotConfigured, "--record-console")
		want(s, "connected by default", m.connected(), false)
		s.setHost(h, record)
		version := must(s.Hosts().Get(h))(s).Version
		m.print("\x1b[31mbefore")

		var screen strings.Builder
		ctx, detach := context.WithCancel(s.t.Context())
		attach := must(s.HostConsole(admin, h))(s)
		go func() { _ = attach(ctx, strings.NewReader("root\n"), &screen) }()
		synctest.Wait()
		detach()
		synctest.Wait()
		m.print("after")
		want(s, "screen", screen.String(), "root\n")
		want(s, "log", logText(s.consoleLog(h)), "before|root|after")
		want(s, "state", s.consoleLog(h).State, api.RecordingActive)
		want(s, "sessions", m.times(bySOL), 1)
		want(s, "version", must(s.Hosts().Get(h))(s).Version, version)

		s.setHost(h, `{"spec":{"maintenance":"a fan"}}`)
		s.pass(time.Hour)
		want(s, "connected in maintenance", m.connected(), false)
		want(s, "state", s.consoleLog(h).State, api.RecordingPaused)
		s.setHost(h, `{"spec":{"maintenance":""}}`)
		want(s, "log", logText(s.consoleLog(h)), "before|root|after|login:")

		s.restart()
		want(s, "log after a restart", logText(s.consoleLog(h)), "login:")
		s.setHost(h, `{"spec":{"recordConsole":false}}`)
		want(s, "connected", m.connected(), false)
		s.setHost(h, record)
		s.endsClean(s.deleteHost(h, usual))
		want(s, "connected after the delete", m.connected(), false)
	})
}

func TestRecorderBacksOff(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h)
		s.setHost(h, record)
		m.fail(bySOL, api.CodeInUse)
		m.asked()
		m.endConsole()
		s.pass(time.Minute)
		want(s, "tries, at 1, 3, 7, 15 and 31 s", m.times(bySOL), 5)
		log := s.consoleLog(h)
		refused(0, log.Error)(s, api.CodeInUse)
		want(s, "the next try", time.Until(log.RetryAt), 3*time.Second)
		m.mend()
		s.pass(3 * time.Second)
		want(s, "state", s.consoleLog(h).State, api.RecordingActive)
	})
}

func TestHostWithNoConsoleIsNotRecorded(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, func(_ *machine, h *api.NewHost) { h.Spec.BMC.Address += "?no-console" })
		refused(s.HostConsoleLog(admin, h))(s, api.CodeUnsupported, "cannot reach a serial console")
		s.setHost(h, record)
		refused(s.HostConsoleLog(admin, h))(s, api.CodeUnsupported, "cannot reach a serial console")
		want(s, "tries", m.times(findConsole), 0)
	})
}

func TestOSTimeoutIsExplainedWithTheCallersOwnLines(t *testing.T) {
	onSite(t, func(s *site) {
		m, h, c := s.stock(1)[0], lab.Ref("h1"), red.Ref("c")
		ofClaim := func(call provisioner.Call) []string { return must(s.ExplainClaim(call, c))(s).Console }
		s.setHost(h, record)
		m.print("free")
		s.addClaim(c, api.ClaimSpec{Startup: api.Startup{Ready: api.ReadyPhoneHome}})
		m.print("panic")
		want(s, "lines while the OS has time", ofClaim(confined), nil)
		s.pass(api.DefaultReadyTimeout)
		want(s, "the claim's lines", ofClaim(confined), []string{"panic"})
		want(s, "a viewer's", ofClaim(provisioner.Call{Confined: true, Role: api.RoleViewer}), nil)
		want(s, "the owner's", must(s.ExplainHost(confined, h))(s).Console, []string{"free"})
		want(s, "the administrator's", must(s.ExplainHost(admin, h))(s).Console, []string{"free", "panic"})
	})
}

func TestRejectedConsoleLoginIsTriedOnce(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, failing(bySOL, api.CodeCredentialsRejected), failing(bySSH, api.CodeCredentialsRejected))
		s.setHost(h, record)
		s.pass(time.Hour)
		s.restart()
		_, ended := s.watch(must(s.HostConsole(admin, h))(s))
		refused(0, <-ended)(s, api.CodeCredentialsRejected, "by IPMI", "by SSH", "credential verify h-bmc")
		logins := slices.DeleteFunc(m.asked(), func(c call) bool { return c != bySOL && c != bySSH })
		want(s, "logins", logins, []call{bySOL, bySSH})

		s.provision(h)
		want(s, "state", s.host(h).State, api.StateProvisioned)
		m.mend()
		s.endsClean(must(s.VerifyLogin(s.t.Context(), admin, h))(s))
		want(s, "recording", s.consoleLog(h).State, api.RecordingActive)
	})
}

func TestRecorderGivesWayToADelete(t *testing.T) {
	for _, hung := range []call{findConsole, bySOL} {
		t.Run(string(hung), func(t *testing.T) {
			onSite(t, func(s *site) {
				h := lab.Ref("h")
				m := s.provisionedHost(h, failing(hung, hang))
				s.setHost(h, record)
				want(s, "calls that hang", m.hanging(), 1)
				s.deleteHost(h, usual)
				s.pass(2 * time.Second)
				refused(s.Hosts().Get(h))(s, api.CodeNotFound)
				want(s, "calls that hang", m.hanging(), 0)
				want(s, "on", m.on(), false)
			})
		})
	}
}

func TestConsoleLogIsReadOnlyForOnesOwnTime(t *testing.T) {
	onSite(t, func(s *site) {
		m, h := s.stock(1)[0], lab.Ref("h1")
		ofClaim := func(c api.Ref) string { return logText(must(s.ClaimConsoleLog(confined, c))(s)) }
		ofOwner := func(h api.Ref) string { return logText(must(s.HostConsoleLog(confined, h))(s)) }
		s.setHost(h, record)
		m.print("free")
		s.addClaim(red.Ref("c"), api.ClaimSpec{})
		m.print("red")
		want(s, "red's log", ofClaim(red.Ref("c")), "red")

		m.fail(undeploy, hang)
		s.release(red.Ref("c"), usual)
		m.print("releasing")
		want(s, "red's log", ofClaim(red.Ref("c")), "red")
		s.release(red.Ref("c"), force)
		m.print("still red's OS")
		m.mend()
		synctest.Wait()
		m.print("wiped")

		s.addClaim(blue.Ref("c"), api.ClaimSpec{})
		m.print("blue")
		want(s, "blue's log", ofClaim(blue.Ref("c")), "blue")
		s.release(blue.Ref("c"), usual)
		want(s, "the owner's log", ofOwner(h), "free|wiped")
		want(s, "the administrator's", logText(s.consoleLog(h)), "free|red|releasing|still red's OS|wiped|blue")

		must(s.Move(s.t.Context(), admin, h, api.Move(red)))(s)
		m.print("moved")
		want(s, "the new owner's log", ofOwner(red.Ref("h1")), "moved")
	})
}

func TestOnlyAnAdministratorTypesIntoABMCShell(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, failing(bySOL, api.CodeBMCUnreachable))
		m.changeSerial(func(p *serialPort) { p.hostKey = hostKey("a") })
		for role, types := range map[api.Role]bool{api.RoleAdmin: true, api.RoleOperator: false} {
			screen, ended := s.watch(must(s.HostConsole(provisioner.Call{Role: role}, h))(s))
			m.endConsole()
			s.check(<-ended)
			want(s, "the keys of an "+string(role)+" arrive", strings.Contains(screen.String(), "root"), types)
			want(s, "is told", strings.Contains(screen.String(), "keys are dropped"), !types)
		}
	})
}

func TestSSHHostKeyIsPinned(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		m := s.enrol(h, failing(bySOL, api.CodeBMCUnreachable))
		pinned := func() string { return must(s.Hosts().Get(h))(s).Spec.BMC.SSHHostKey }
		m.changeSerial(func(p *serialPort) { p.hostKey = hostKey("a") })
		s.setHost(h, record)
		want(s, "pinned", pinned(), hostKey("a"))

		m.changeSerial(func(p *serialPort) { p.hostKey = hostKey("b") })
		m.asked()
		s.restart()
		refused(0, s.consoleLog(h).Error)(s, api.CodeCertificateChanged, "host set h --bmc-ssh-host-key "+hostKey("b"))
		want(s, "passwords sent", m.times(sshPassword), 0)
		accept := `{"spec":{"bmc":{"sshHostKey":"` + hostKey("b") + `"}}}`
		refused(s.Hosts().Patch(s.t.Context(), confined, h, []byte(accept)))(s, api.CodeForbidden)
		refused(s.Hosts().Patch(s.t.Context(), admin, h, []byte(`{"spec":{"bmc":{"sshHostKey":"MD5:00"}}}`)))(s, api.CodeInvalid, "SHA256:")
		s.setHost(h, accept)
		want(s, "state", s.consoleLog(h).State, api.RecordingActive)

		m.changeSerial(func(p *serialPort) { p.hostKey = hostKey("c") })
		must(s.ReplaceHardware(s.t.Context(), admin, h, api.ReplaceHardware{}))(s)
		want(s, "pinned for a new board", pinned(), hostKey("c"))
	})
}
