package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// configDrive returns the end of a disk, where the config drive is.
func configDrive(t testing.TB, disk string) []byte {
	t.Helper()
	f := must(os.Open(disk))(t)
	defer f.Close()
	tail := make([]byte, 70*mib)
	must(f.ReadAt(tail, must(f.Stat())(t).Size()-int64(len(tail))))(t)
	return tail
}

func TestThereAndBack(t *testing.T) {
	t.Parallel()
	for _, boot := range []string{"virtual-media", "network"} {
		t.Run(boot, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{Disks: []int64{16 << 30, 8 << 30}})
			h := s.rack.Hosts[0]
			if boot == "network" {
				h.BMC = h.NetworkBMC
			}
			data, root := h.Disks[0], h.Disks[1]
			const userData = "#cloud-config\npassword: the-user-s-secret\n"

			s.ctl(s.add(h)...)
			if got := s.host(h.Name).Status; got.State != api.StateAvailable || len(got.Hardware.DiskBytes) != 2 || got.Fingerprint != h.Fingerprint() {
				t.Fatalf("after enrolment: %+v", got)
			}
			s.ctl(s.provision(h, "--wait", "--user-data", writeFile(t, userData))...)
			if !s.holdsImage(root) || !s.wiped(data) || !bytes.Contains(configDrive(t, root), []byte(userData)) {
				t.Error("the smallest disk, and no other, must hold the image and the user data")
			}
			eventually(t, "the OS boots", func() bool { return h.Counters().DiskBoots == 1 })
			if got := h.Counters().AgentBoots; got != 1 || h.Media() != "" || len(h.BootEntries()) != 1 {
				t.Errorf("agent boots %d, media %q, boot entries %v", got, h.Media(), h.BootEntries())
			}
			if s.ctl("host", "logs", h.Name) == "" {
				t.Error("the agent's log is empty")
			}

			// A rebuild keeps to its disk, although the hints now point elsewhere.
			s.ctl("host", "set", h.Name, "--root-disk", "minSizeGiB=10")
			s.ctl("host", "rebuild", h.Name, "--wait", "--hostname", "renamed")
			if drive := configDrive(t, root); !s.wiped(data) || !bytes.Contains(drive, []byte(userData)) || !bytes.Contains(drive, []byte("renamed")) {
				t.Error("a rebuild must keep the disk and the user data, and take the new host name")
			}

			s.ctl("host", "deprovision", h.Name, "--wait")
			if got := s.host(h.Name).Status; got.State != api.StateAvailable || got.Disks != api.DisksCleared || !s.wiped(root) {
				t.Errorf("after deprovisioning: %+v", got)
			}
			if bytes.Contains(configDrive(t, root), []byte(userData)) {
				t.Error("the user data outlived deprovisioning")
			}
			shown := s.ctl("host", "get", h.Name, "-o", "json") + s.ctl("host", "events", h.Name, "-o", "json") + s.ctl("host", "logs", h.Name)
			s.ctl("host", "delete", h.Name, "--wait")
			eventually(t, "the session is closed", func() bool { return h.Counters().OpenSessions == 0 })
			if h.Power() != api.PowerOff || h.Media() != "" {
				t.Errorf("after deletion: power %s, media %q", h.Power(), h.Media())
			}

			shown += s.log() + string(must(os.ReadFile(filepath.Join(s.dir, "hostd.db")))(t))
			for _, secret := range []string{h.Login().Password.Reveal(), "the-user-s-secret"} {
				if strings.Contains(shown, secret) {
					t.Errorf("%q is in a reply, the log or the database", secret)
				}
			}
		})
	}
}

func TestOutsideChangesAreNoticed(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--power-poll", "50ms")
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc")...)

	check(t, h.SetPower(api.PowerOn))
	eventually(t, "the power reads on", func() bool { return s.host(h.Name).Status.Power == api.PowerOn })

	version, requests := s.host(h.Name).Version, h.Counters().Requests
	eventually(t, "five more polls", func() bool { return h.Counters().Requests >= requests+5 })
	if got := s.host(h.Name).Version; got != version {
		t.Errorf("polls that found nothing new took the version from %d to %d", version, got)
	}

	check(t, h.ChangeCertificate())
	eventually(t, "the new certificate is an error", func() bool {
		failure := s.host(h.Name).Status.Error
		return failure != nil && failure.Code == api.CodeCertificateChanged
	})
	s.expect(1, "hostctl host set "+h.Name+" --bmc-fingerprint "+h.Fingerprint(), "host", "power", h.Name, "off", "--wait")
	s.ctl("host", "set", h.Name, "--bmc-fingerprint", h.Fingerprint())
	s.ctl("host", "power", h.Name, "off", "--wait")
	if h.Power() != api.PowerOff {
		t.Error("the machine is still on")
	}
}

func TestIdleAgentIsPoweredOff(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--agent-idle", "100ms")
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	eventually(t, "the machine is off and its drive empty", func() bool { return h.Power() == api.PowerOff && h.Media() == "" })
}

func TestDeploysWaitTheirTurn(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2}, "--max-deploys", "1")
	first, second := s.rack.Hosts[0], s.rack.Hosts[1]
	s.fault(first, sim.Faults{Machine: sim.MachineFaults{HangWrite: true}})
	for _, h := range s.rack.Hosts {
		s.ctl(s.add(h, "--inspect", "none")...)
		s.ctl(s.provision(h)...)
	}
	eventually(t, "the first write hangs", func() bool { return first.Counters().HungWrites > 0 })
	if got := s.host(second.Name).Status.Waiting; !strings.Contains(got, "queued") || second.Counters().PowerOns != 0 {
		t.Errorf("the second host must wait, untouched, and say so; it says %q", got)
	}
	s.fault(first, sim.Faults{})
	s.ctl("host", "wait", second.Name, "--for", "provisioned")
}
