package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// wantRecorded has a machine print a line in red, and waits for it in the host's log.
func (s *site) wantRecorded(t *testing.T, h *sim.Host, text string) {
	t.Helper()
	read := func() api.ConsoleLog { return must(s.client.Hosts(home).ConsoleLog(t.Context(), h.Name))(t) }
	eventually(t, "the console is recorded", func() bool { return read().State == api.RecordingActive })
	serial := must(os.OpenFile(h.Console, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))(t)
	defer serial.Close()
	must(serial.WriteString("\x1b]0;a title\x07\x1b[31m" + text + "\x1b[0m\r\n"))(t)
	eventually(t, "the line is in the log", func() bool {
		return strings.Contains(s.ctl("host", "console", h.Name, "--log"), "  "+text+"\n")
	})
}

func TestConsoleIsRecordedAndExplainsABootThatFails(t *testing.T) {
	t.Parallel()
	address := freePort(t)
	s := startSite(t, sim.Config{BMC: sim.IPMI}, "--listen", address)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "none", "--mac", h.MAC)...)
	s.expect(1, "--record-console", "host", "console", h.Name, "--log")
	s.ctl("apply", "-f", writeFile(t, "kind: Host\nname: "+h.Name+"\nspec: {recordConsole: true}\n"))
	s.wantRecorded(t, h, "first words")
	s.wantConsole(t, h) // the BMC allows one session

	s.rack.SetBootURL("")
	s.ctl("host", "clean", h.Name, "--mode", "metadata")
	eventually(t, "the console says why there is no agent", func() bool {
		_, lines, _ := strings.Cut(s.ctl("host", "explain", h.Name), "The console's last lines:")
		return strings.Contains(lines, "--boot-url")
	})
	for role, sees := range map[api.Role]bool{api.RoleViewer: false, api.RoleOperator: true} {
		token := must(s.client.Tokens().Create(t.Context(), api.NewToken{NewMeta: called(string(role)), Spec: api.TokenSpec{Role: role, Tenant: home.Tenant}}, anyway))(t)
		shown := s.ctl("host", "explain", h.Name, "--server", "https://"+address, "--ca-cert", filepath.Join(s.dir, "api-cert.pem"),
			"--token-file", writeFile(t, token.Status.Secret.Reveal()))
		if strings.Contains(shown, "last lines") != sees {
			t.Errorf("the %s is shown %s", role, shown)
		}
	}

	s.ctl("host", "set", h.Name, "--maintenance", "a fan")
	eventually(t, "the session is given back", func() bool { return h.Counters().OpenSessions == 0 })
	s.expect(0, "Not recording until", "host", "console", h.Name, "--log")
}

func TestRedfishHostsHaveAConsoleBothWays(t *testing.T) {
	t.Parallel()
	for _, c := range []sim.Config{{Profile: "dell"}, {Profile: "openbmc"}, {Profile: "supermicro", BMC: sim.Both}, {Profile: "ami", BMC: sim.Both}} {
		t.Run(string(c.Profile), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, c)
			h := s.rack.Hosts[0]
			s.ctl(s.add(h, "--inspect", "none", "--record-console")...)
			s.wantRecorded(t, h, "first words")
			s.wantConsole(t, h)
			if key := s.host(h.Name).Spec.BMC.SSHHostKey; (key == h.SSHHostKey()) != (c.BMC == "") {
				t.Errorf("the pinned host key is %q", key)
			}
			s.ctl("host", "delete", h.Name, "--wait")
			eventually(t, "every session is closed", func() bool { return h.Counters().OpenSessions == 0 })
		})
	}
}

func TestConsoleThatIsRefusedLeavesRedfishAlone(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "lenovo"})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "none")...)
	check(t, h.SetFaults(sim.Faults{BMC: sim.BMCFaults{NoSSH: true}}))
	s.expect(1, "turn on IPMI over LAN", "host", "console", h.Name)

	check(t, h.SetFaults(sim.Faults{BMC: sim.BMCFaults{SSHDenied: true}}))
	s.ctl("host", "set", h.Name, "--record-console")
	s.expect(1, "may use SSH", "host", "console", h.Name)
	s.expect(1, "may use SSH", "host", "console", h.Name)
	s.expect(0, "Not recording: by SSH", "host", "console", h.Name, "--log")
	s.ctl("host", "power", h.Name, "on", "--wait")
	if got := h.Counters().FailedLogins; got != 1 {
		t.Errorf("%d failed logins", got)
	}
	check(t, h.SetFaults(sim.Faults{}))
	s.ctl("credential", "verify", s.host(h.Name).Spec.BMC.Credential)
	s.wantRecorded(t, h, "let in")

	s.ctl("host", "set", h.Name, "--record-console=false")
	check(t, h.ChangeCertificate())
	s.ctl("host", "set", h.Name, "--bmc-fingerprint", h.Fingerprint())
	s.expect(1, "--bmc-ssh-host-key "+h.SSHHostKey(), "host", "console", h.Name)
	s.ctl("host", "set", h.Name, "--bmc-ssh-host-key", h.SSHHostKey())
	s.wantConsole(t, h)
}
