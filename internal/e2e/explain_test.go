package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// explained waits until the host's explanation has the cause.
func (d *daemon) explained(name string, cause api.Cause) {
	d.t.Helper()
	var e api.Explanation
	defer func() {
		if e.Cause != cause {
			d.t.Logf("the last explanation: %+v", e)
		}
	}()
	eventually(d.t, "the cause is "+string(cause), func() bool {
		e = must(d.client.Hosts(home).Explain(d.t.Context(), name))(d.t)
		return e.Cause == cause
	})
}

func TestExplainNamesEachCause(t *testing.T) {
	type setUp func(*site, *sim.Host)
	enrol := func(s *site, h *sim.Host, address string) {
		s.ctl("host", "add", h.Name, "--bmc", address, "--mac", h.MAC, "--username", sim.Username, "--password-file", s.rack.PasswordFile)
	}
	faulty := func(f sim.Faults) setUp {
		return func(s *site, h *sim.Host) { s.fault(h, f); enrol(s, h, h.BMC) }
	}
	ready := func(then setUp) setUp {
		return func(s *site, h *sim.Host) { s.ctl(s.add(h)...); then(s, h) }
	}
	for _, c := range []struct {
		cause    api.Cause
		severity api.Severity
		says     string
		setUp    setUp
	}{
		{api.CauseAllWell, api.SeverityOK, "is available", ready(func(*site, *sim.Host) {})},
		{api.CauseBMCUnreachable, api.SeverityWarning, "Next retry:", faulty(sim.Faults{BMC: sim.BMCFaults{Dead: true}})},
		{api.CausePasswordRejected, api.SeverityBlocked, "--password-file FILE", func(s *site, h *sim.Host) {
			h.SetPassword("another")
			enrol(s, h, h.BMC)
		}},
		{api.CauseCertificateChanged, api.SeverityWarning, "--bmc-fingerprint", ready(func(s *site, h *sim.Host) {
			check(s.t, h.ChangeCertificate())
			s.expect(1, "", "host", "power", h.Name, "off", "--hard", "--wait")
		})},
		{api.CauseMediaNeverFetched, api.SeverityWorking, "Deadline:", faulty(sim.Faults{BMC: sim.BMCFaults{MediaNeverFetched: true}})},
		{api.CauseNoBootRequest, api.SeverityWorking, "serves no DHCP", func(s *site, h *sim.Host) {
			s.fault(h, sim.Faults{Machine: sim.MachineFaults{NoNetworkBoot: true}})
			enrol(s, h, h.NetworkBMC)
		}},
		{api.CauseAgentNeverCalled, api.SeverityWorking, "file-fetched", faulty(sim.Faults{Machine: sim.MachineFaults{AgentNeverCalls: true}})},
		{api.CauseWrongMachine, api.SeverityBlocked, "on a machine with UUID", faulty(sim.Faults{Machine: sim.MachineFaults{WrongMachine: true}})},
		{api.CauseNoDiskMatches, api.SeverityBlocked, "host inventory host-1", ready(func(s *site, h *sim.Host) {
			s.ctl(s.provision(h, "--root-disk", "serial=none")...)
		})},
		{api.CauseQueued, api.SeverityWorking, "ahead in the queue: 0", ready(func(s *site, h *sim.Host) {
			first := s.rack.Hosts[1]
			s.fault(first, sim.Faults{Machine: sim.MachineFaults{HangWrite: true}})
			s.ctl(s.add(first)...)
			s.ctl(s.provision(first)...)
			s.ctl(s.provision(h)...)
		})},
		{api.CauseMaintenance, api.SeverityBlocked, "a new fan", ready(func(s *site, h *sim.Host) {
			s.ctl("host", "set", h.Name, "--maintenance", "a new fan")
		})},
		{api.CauseFoundPoweredOn, api.SeverityBlocked, "host set host-1 --adopt", func(s *site, h *sim.Host) {
			check(s.t, h.SetPower(api.PowerOn))
			enrol(s, h, h.BMC)
		}},
		{api.CauseRamdiskMissing, api.SeverityBlocked, "hostctl ramdisk build", func(s *site, h *sim.Host) {
			check(s.t, os.RemoveAll(filepath.Join(s.dir, "ramdisks", "default")))
			enrol(s, h, h.BMC)
		}},
		{api.CauseImageTrouble, api.SeverityBlocked, "does not match its checksum", ready(func(s *site, h *sim.Host) {
			s.checksum = strings.Repeat("0", 64)
			s.ctl(s.provision(h)...)
		})},
		{api.CauseQuarantined, api.SeverityBlocked, "A disk could not be", ready(func(s *site, h *sim.Host) {
			s.fault(h, sim.Faults{Machine: sim.MachineFaults{DiskErrors: true}})
			s.ctl("host", "clean", h.Name)
		})},
		{api.CauseDeleting, api.SeverityWorking, "waits for the step wipe", ready(func(s *site, h *sim.Host) {
			s.fault(h, sim.Faults{Machine: sim.MachineFaults{HangWipe: true}})
			s.ctl("host", "delete", h.Name, "--wipe")
			eventually(s.t, "the wipe hangs", func() bool { return h.Counters().HungWrites > 0 })
		})},
		{api.CauseDeleted, api.SeverityWarning, "power-off was skipped", ready(func(s *site, h *sim.Host) {
			s.expect(3, "", "host", "delete", h.Name, "--force")
		})},
	} {
		t.Run(string(c.cause), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{Hosts: 2}, "--max-deploys", "1")
			h := s.rack.Hosts[0]
			c.setUp(s, h)
			s.explained(h.Name, c.cause)
			var e api.Explanation
			check(t, json.Unmarshal([]byte(s.ctl("host", "explain", h.Name, "-o", "json")), &e))
			if e.Cause != c.cause || e.Severity != c.severity {
				t.Errorf("got %+v, want it %s", e, c.severity)
			}
			t.Log(s.expect(0, c.says, "host", "explain", h.Name).stdout)
		})
	}
}

// stream runs hostctl until the test ends. The result waits until it has said a text.
func (d *daemon) stream(args ...string) (await func(text string)) {
	out := must(os.Create(filepath.Join(d.t.TempDir(), "out")))(d.t)
	cmd := exec.CommandContext(d.t.Context(), filepath.Join(binDir, "hostctl"), append(args, "--server", d.server())...)
	cmd.Stdout, cmd.Stderr = out, out
	check(d.t, cmd.Start())
	d.t.Cleanup(func() { _, _ = cmd.Wait(), out.Close() })
	return func(text string) {
		d.t.Helper()
		eventually(d.t, "hostctl says "+text, func() bool { return strings.Contains(string(must(os.ReadFile(out.Name()))(d.t)), text) })
	}
}

func TestWatchingFollowingAndFinding(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2, BMC: sim.IPMI})
	a, b := s.rack.Hosts[0], s.rack.Hosts[1]
	list := s.stream("host", "list", "--watch")
	list("NAME")
	s.ctl(s.add(a, "--mac", a.MAC)...)
	s.ctl(s.add(b, "--mac", b.MAC)...)
	list("host-2  available")

	system := b.Hardware().System
	for _, text := range []string{strings.ToLower(system.Serial), strings.ToUpper(system.UUID), strings.TrimPrefix(b.BMC, "ipmi://")} {
		if got := s.ctl("host", "find", text, "-o", "name"); got != "host-2\n" {
			t.Errorf("%s finds %q", text, got)
		}
	}

	s.ctl("host", "power", a.Name, "off", "--hard", "--wait")
	s.stream("host", "console", a.Name)("Attached to host-1.")

	logs := s.stream("host", "logs", "-f", a.Name, b.Name)
	logs("host-1  ")
	s.ctl("host", "clean", b.Name, "--mode", "metadata", "--wait")
	logs("host-2  wipe")
	s.ctl("host", "delete", b.Name, "--wait")
	logs("host host-2 was deleted")
	list("host host-2 has left the list")
}
