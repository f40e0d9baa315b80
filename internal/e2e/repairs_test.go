package e2e

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func (s *site) file(content string) string {
	path := filepath.Join(s.t.TempDir(), "file")
	check(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func bareAddress(t *testing.T, h *sim.Host) string { return must(url.Parse(h.BMC))(t).Host }

func TestBareAddressIsRedfishIfThatAnswersAndElseIPMI(t *testing.T) {
	t.Parallel()
	for protocol, scheme := range map[sim.Protocol]string{sim.Both: "redfish-virtualmedia://", sim.IPMI: "ipmi://"} {
		s := startSite(t, sim.Config{BMC: protocol})
		h := s.rack.Hosts[0]
		add := []string{"host", "add", h.Name, "--bmc", bareAddress(t, h), "--mac", h.MAC, "--username", sim.Username, "--wait"}
		s.expect(1, "CredentialsRejected", append(add, "--password-file", s.file("wrong"))...)
		if n := h.Counters().FailedLogins; n != 1 {
			t.Errorf("%s: a wrong password cost %d logins", protocol, n)
		}
		s.ctl("host", "set", h.Name, "--password-file", s.rack.PasswordFile, "--wait")
		s.kill()
		s.start()
		s.ctl(s.provision(h, "--wait")...)
		if got := s.host(h.Name); got.Spec.BMC.Address != bareAddress(t, h) || !strings.HasPrefix(got.Status.Address, scheme) || !s.holdsImage(h.Disks[0]) {
			t.Errorf("%s: %q was reached as %q", protocol, got.Spec.BMC.Address, got.Status.Address)
		}
		s.expect(1, "already belongs", "host", "add", "again", "--bmc", h.BMC, "--username", sim.Username, "--password-file", s.rack.PasswordFile)
	}
}

func TestProbeNeedsNoDaemonAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Config{Profile: "dell", BMC: sim.Both, PoweredOn: true})
	h := s.rack.Hosts[0]
	probe := func(address string, more ...string) []string {
		return append([]string{"bmc", "probe", address, "--username", sim.Username, "--password-file", s.rack.PasswordFile}, more...)
	}
	for _, address := range []string{h.NetworkBMC, h.IPMI, h.URL, bareAddress(t, h)} {
		var found struct {
			Vendor  string
			Systems []struct {
				ID, Model, Address string
				Power              api.Power
				Bootable           bool
			}
		}
		check(t, json.Unmarshal([]byte(s.ctl(probe(address, "-o", "json")...)), &found))
		if len(found.Systems) != 1 || found.Vendor == "" {
			t.Fatalf("%s: %+v", address, found)
		}
		if got := found.Systems[0]; got.ID == "" || got.Model != h.Hardware().System.Model || got.Power != api.PowerOn || !got.Bootable || got.Address == "" {
			t.Errorf("%s: %+v", address, got)
		}
	}
	text := s.ctl(probe(h.NetworkBMC)...)
	expect.Text(t, text, "Dell", h.Fingerprint(), "Media slots", "Boot options", "redfish-virtualmedia://")
	if c := h.Counters(); c.OpenSessions+c.PowerOffs+c.PowerOns+c.Inserts+c.FailedLogins != 0 {
		t.Errorf("the probes left %+v", c)
	}

	s.expect(1, "give --username", "bmc", "probe", h.BMC)
	s.expect(1, "lock the account", probe(h.BMC, "--password-file", s.file("wrong"))...)
	s.expect(1, "--bmc-fingerprint", probe(h.BMC, "--bmc-fingerprint", "sha256:"+strings.Repeat("0", 64))...)
	s.expect(1, "check the address and port", probe("redfish://"+freePort(t))...)
	s.expect(2, "holds a login", "bmc", "probe", "redfish://root:pw@127.0.0.1")
}

func TestPasswordsAreChangedHostByHost(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 3, BMC: sim.Both})
	hosts := s.rack.Hosts
	s.ctl("credential", "add", "old", "--username", sim.Username, "--password-file", s.rack.PasswordFile)
	s.ctl("credential", "add", "new", "--username", sim.Username, "--password-file", s.file("Fresh-1"))
	for i, address := range []string{hosts[0].BMC, hosts[1].BMC, hosts[2].IPMI} {
		s.ctl("host", "add", hosts[i].Name, "--bmc", address, "--credential", "old", "--inspect", "none", "--wait")
	}
	s.ctl("credential", "verify", "old")

	old := hosts[1].Login().Password
	hosts[1].SetPassword("Someone-else")
	s.expect(1, "host-2: verify-login failed", "credential", "verify", "old")
	s.expect(1, "not tried yet: 1", "credential", "rotate", "old", "--to", "new")
	if hosts[0].Login().Password != "Fresh-1" || hosts[2].Login().Password != old {
		t.Error("the rotation did not stop at the second host")
	}
	hosts[1].SetPassword(old)
	s.ctl("credential", "rotate", "old", "--to", "new")
	s.ctl("credential", "delete", "old")
	s.ctl("host", "change-password", "host-1", "--password-file", s.file("Fresh-2"))
	for i, want := range []api.Secret{"Fresh-2", "Fresh-1", "Fresh-1"} {
		s.ctl("host", "power", hosts[i].Name, "on", "--wait")
		s.ctl("bmc", "reset", hosts[i].Name)
		if h := hosts[i]; h.Login().Password != want || h.Counters().Resets != 1 || h.Power() != api.PowerOn {
			t.Errorf("%s has %q, power %s and %+v", h.Name, h.Login().Password.Reveal(), h.Power(), h.Counters())
		}
	}
	if strings.Contains(s.log(), "Fresh-") {
		t.Error("the log holds a password")
	}
}

func TestNewMotherboardIsRefusedUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2})
	old, board := s.rack.Hosts[0], s.rack.Hosts[1]
	s.ctl(s.add(old, "--mac", old.MAC)...)
	s.ctl(s.provision(old, "--wait")...)
	before := s.host(old.Name)
	s.fault(old, sim.Faults{BMC: bmc.Faults{Dead: true}})
	check(t, board.ChangeCertificate())
	login := []string{"--bmc", board.BMC, "--username", sim.Username, "--password-file", s.rack.PasswordFile}
	s.ctl(append([]string{"host", "set", old.Name}, login...)...)
	s.expect(1, "WrongMachine", "host", "power", old.Name, "on", "--wait")

	check(t, board.ChangeCertificate())
	s.ctl("host", "replace-hardware", old.Name, "--mac", board.MAC)
	s.ctl("host", "power", old.Name, "on", "--wait")
	after := s.host(old.Name)
	if got := after.Status; after.UID != before.UID || got.State != api.StateProvisioned || got.Disks != api.DisksDirty ||
		got.Fingerprint != board.Fingerprint() || got.Hardware.Serial != board.Hardware().System.Serial || got.Hardware.MACs[0] != board.MAC {
		t.Errorf("the host is now %+v with %+v", got, got.Hardware)
	}
}

// screenUntil ends a console once it has shown a text.
type screenUntil struct {
	strings.Builder
	text string
	stop func()
}

func (w *screenUntil) Write(p []byte) (int, error) {
	if w.Builder.Write(p); strings.Contains(w.String(), w.text) {
		w.stop()
	}
	return len(p), nil
}

// wantConsole checks that what a machine prints reaches a client.
func (s *site) wantConsole(t *testing.T, h *sim.Host) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	screen, ended := &screenUntil{text: "a line for the console", stop: stop}, make(chan error, 1)
	go func() { ended <- s.client.Hosts(home).Console(ctx, h.Name, strings.NewReader(""), screen) }()
	serial := must(os.OpenFile(h.Console, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))(t)
	defer serial.Close()
	eventually(t, "the console ends", func() bool {
		must(serial.WriteString(screen.text + "\n"))(t)
		return len(ended) > 0
	})
	if err := <-ended; !strings.Contains(screen.String(), screen.text) {
		t.Errorf("the console showed %q, and ended with %v", screen.String(), err)
	}
}

func TestConsoleReachesTheClientThroughTheDaemon(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{BMC: sim.Both})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--bmc", h.IPMI, "--inspect", "none")...)
	s.ctl("host", "add", "host-2", "--bmc", "manual://host-2", "--mac", "02:00:00:00:00:02", "--inspect", "none")
	s.expect(1, "cannot reach a serial console", "host", "console", "host-2")
	s.expect(0, "power,boot-device,inventory,console", "driver", "list")

	s.wantConsole(t, h)
	eventually(t, "its session is closed", func() bool { return h.Counters().OpenSessions <= 1 })
}
