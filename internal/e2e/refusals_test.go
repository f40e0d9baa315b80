package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestBadProvisionsLeaveTheDiskAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name  string
		disks []int64
		fault sim.MachineFaults
		flags []string
		code  api.Code
		says  string
	}{
		{name: "wrong checksum", flags: []string{"--checksum", strings.Repeat("0", 64)}, code: api.CodeChecksumMismatch, says: "checksum"},
		{name: "image larger than the disk", disks: []int64{4 * mib}, flags: []string{"--root-disk", "devicePath=/dev/sda"}, code: api.CodeImageTooLarge, says: "MiB"},
		{name: "no disk matches", flags: []string{"--root-disk", "serial=nothing"}, code: api.CodeNoRootDisk, says: "/dev/sda"},
		{name: "several disks match", disks: []int64{8 << 30, 8 << 30}, flags: []string{"--root-disk", "minSizeGiB=1"}, code: api.CodeNoRootDisk, says: "/dev/sdb"},
		{name: "wrong machine", fault: sim.MachineFaults{WrongMachine: true}, code: api.CodeWrongMachine, says: "UUID"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{Disks: c.disks})
			h := s.rack.Hosts[0]
			s.ctl(s.add(h, "--inspect", "none")...)
			s.fault(h, sim.Faults{Machine: c.fault})
			s.expect(1, c.says, s.provision(h, append(c.flags, "--wait")...)...)

			got := s.host(h.Name).Status
			if got.Error == nil || got.Error.Code != c.code || got.Disks != api.DisksUnknown {
				t.Errorf("status %+v, error %+v", got, got.Error)
			}
			errors := 0
			for _, e := range s.events(h.Name) {
				if e.Error != nil {
					errors++
				}
			}
			s.ctl("host", "delete", h.Name, "--wait")
			if writes := h.Counters().DiskWrites; writes != 0 || errors != 1 {
				t.Errorf("%d disk writes and %d errors, want none and one", writes, errors)
			}
		})
	}
}

func TestMendedChecksumUsesTheSameBoot(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	s.expect(1, "checksum", s.provision(h, "--wait", "--checksum", strings.Repeat("0", 64))...)
	s.ctl(s.provision(h, "--wait")...)
	if !s.holdsImage(h.Disks[0]) || h.Counters().AgentBoots != 1 {
		t.Errorf("counters: %+v", h.Counters())
	}
}

func TestRefusedEnrolmentsStoreNothing(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2})
	enrolled, other := s.rack.Hosts[0], s.rack.Hosts[1]
	s.ctl(s.add(enrolled, "--inspect", "none", "--mac", enrolled.MAC)...)
	revision := func() uint64 { return must(s.client.Hosts(home).List(t.Context(), api.ListOptions{}))(t).Version }
	before, requests := revision(), other.Counters().Requests

	s.expect(1, `no driver serves the scheme "smoke"`, s.add(other, "--bmc", "smoke://127.0.0.1")...)
	s.expect(1, `already belongs to host "host-1"`, s.add(other, "--bmc", enrolled.BMC)...)
	s.expect(1, `already belongs to host "host-1"`, s.add(other, "--bmc", enrolled.NetworkBMC)...)
	s.expect(1, `already belongs to host "host-1"`, s.add(other, "--mac", strings.ToUpper(enrolled.MAC))...)
	s.expect(1, `already a host "host-1"`, s.add(enrolled, "--bmc", other.BMC)...)
	s.expect(1, `no driver serves the scheme "fake"`, "host", "add", "toy", "--bmc", "fake://1")
	if after := revision(); after != before || other.Counters().Requests != requests {
		t.Errorf("refused requests took the store from revision %d to %d, or reached a BMC", before, after)
	}

	// Only its BMC can tell that this is the same machine.
	alias := strings.Replace(enrolled.BMC, "127.0.0.1", "localhost", 1)
	s.expect(1, `already belongs to host "host-1"`, s.add(other, "--bmc", alias)...)
	s.ctl("host", "delete", other.Name, "--wait")
	if got := enrolled.Counters(); got.PowerOns+got.PowerOffs != 0 {
		t.Errorf("the duplicate touched the machine: %+v", got)
	}
}

func TestWrongPasswordCostsOneLogin(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--power-poll", "20ms")
	h := s.rack.Hosts[0]
	s.expect(1, "rejected", s.add(h, "--password-file", writeFile(t, "not-the-password\n"))...)
	s.kill()
	s.start()
	if got := s.host(h.Name).Status; got.State != api.StateRegistering || got.Error.Code != api.CodeCredentialsRejected {
		t.Fatalf("status %+v", got)
	}
	s.ctl("host", "set", h.Name, "--username", sim.Username, "--password-file", s.rack.PasswordFile, "--wait")
	if got := s.host(h.Name).Status.State; got != api.StateAvailable || h.Counters().FailedLogins != 1 {
		t.Errorf("state %s after %d failed logins", got, h.Counters().FailedLogins)
	}
	if db := must(os.ReadFile(filepath.Join(s.dir, "hostd.db")))(t); strings.Contains(s.log()+string(db), "not-the-password") {
		t.Error("the password is in the log or the database")
	}
}

func TestRunningMachineIsNotRebooted(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2, PoweredOn: true})
	kept, rebooted := s.rack.Hosts[0], s.rack.Hosts[1]
	for _, h := range s.rack.Hosts {
		s.expect(1, "hostctl host set "+h.Name+" --adopt", s.add(h)...)
		s.expect(1, "is registering", s.provision(h)...)
	}
	s.ctl("host", "set", kept.Name, "--adopt", "--wait")
	if got := s.host(kept.Name).Status; got.State != api.StateProvisioned || !got.Adopted {
		t.Errorf("status %+v", got)
	}
	s.ctl("host", "delete", kept.Name, "--wait")
	for _, h := range s.rack.Hosts {
		if got := h.Counters(); got.PowerOffs+got.PowerOns+got.Inserts+got.DiskWrites != 0 || h.Power() != api.PowerOn {
			t.Errorf("%s was disturbed: %+v", h.Name, got)
		}
	}
	s.ctl("host", "set", rebooted.Name, "--allow-reboot", "--wait")
	if got := rebooted.Counters().AgentBoots; got != 1 {
		t.Errorf("%d agent boots after --allow-reboot", got)
	}
}

func TestOneIdempotencyKeyWritesOnce(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	send := func() string {
		var after api.Host
		check(t, json.Unmarshal([]byte(s.ctl(s.provision(h, "--idempotency-key", "k", "--wait", "-o", "json")...)), &after))
		return after.Status.Operation
	}
	if first, second := send(), send(); first != second {
		t.Errorf("operations %s and %s", first, second)
	}
	// Not even when the host could take it again, after a restart.
	s.ctl("host", "deprovision", h.Name, "--wait")
	s.kill()
	s.start()
	send()
	if got := s.host(h.Name).Status.State; got != api.StateAvailable || h.Counters().ImagesWritten != 1 {
		t.Errorf("state %s after %d writes", got, h.Counters().ImagesWritten)
	}
	s.expect(1, "used for another request", s.provision(h, "--idempotency-key", "k", "--hostname", "other")...)
}
