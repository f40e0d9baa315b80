package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

var byKexec = []string{"--handover", "kexec", "--ready", "phone-home"}

// wantHandOver checks that a host's OS is up after so many boots through firmware. fallback is a part of why kexec was given up.
func (s *site) wantHandOver(h *sim.Host, boots int, fallback string) {
	s.t.Helper()
	status := s.host(h.Name).Status
	if why := status.Deployment.Fallback; status.OS.State != api.OSUp || (why == "") != (fallback == "") || !strings.Contains(why, fallback) {
		s.t.Errorf("the OS is %s and the fallback is %q, want up and %q", status.OS.State, why, fallback)
	}
	if said := func(e api.Event) bool { return strings.Contains(e.Message, fallback) }; !slices.ContainsFunc(s.events(h.Name), said) {
		s.t.Errorf("no event says %q", fallback)
	}
	if got := h.Counters().Boots; got != boots || h.Media() != "" {
		s.t.Errorf("the machine had %d boots and has the media %q, want %d and none", got, h.Media(), boots)
	}
}

func TestKexec(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 3}, "--agent-idle", "1s")
	for i, h := range s.rack.Hosts {
		s.ctl(s.add(h, "--inspect", "none", "--mac", h.MAC, "--bmc", []string{h.BMC, h.NetworkBMC, h.HTTPBMC}[i])...)
		s.ctl(append(s.provision(h, byKexec...), "--wait")...)
		s.wantHandOver(h, 1, "")
		const loaded = "with the command line BOOT_IMAGE=/vmlinuz root=PARTLABEL=data\n"
		if console := must(os.ReadFile(h.Console))(t); !bytes.Contains(console, []byte(loaded)) {
			t.Errorf("the console does not say %q:\n%s", loaded, console)
		}

		// The OS comes back after a restart that hostd has no part in.
		check(t, h.SetPower(api.PowerOff))
		check(t, h.SetPower(api.PowerOn))
		if c := h.Counters(); c.Kexecs != 1 || c.DiskBoots != 1 {
			t.Errorf("got %d kexecs and %d boots from the disk, want one of each", c.Kexecs, c.DiskBoots)
		}
	}
}

func TestKexecOnAWarmPoolTakesNoBoot(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk}})
	h := s.rack.Hosts[0]
	s.eraseAll()
	s.ctl("pool", "create", poolName, "--warm", "1")
	// The second round shows that the agent which mounted a tenant's disk does not serve the next.
	for boots := 1; boots <= 2; boots++ {
		s.awaitWarm(h)
		s.ctl(append([]string{"claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "name=/dev/sda", "--wait", "--yes"}, byKexec...)...)
		s.wantHandOver(h, boots, "")
		s.ctl("claim", "delete", "web", "--wait", "--yes")
	}
}

func TestKexecFallsBack(t *testing.T) {
	t.Parallel()
	for why, c := range map[string]struct {
		faults sim.Faults
		// spoil is a text in the image, which is turned to capitals.
		spoil string
		flags []string
	}{
		"no kernel was found":                 {spoil: "linux /vmlinuz"},
		"cannot be loaded: exec format error": {spoil: "A kernel for"},
		"operation not permitted":             {faults: sim.Faults{Machine: sim.MachineFaults{KexecRefused: true}}},
		"did not come up within 5s":           {faults: sim.Faults{Machine: sim.MachineFaults{KexecHangs: true}}, flags: []string{"--ready-timeout", "5s"}},
		"SettingsPending":                     {faults: sim.Faults{BMC: sim.BMCFaults{PendingJob: true}}},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{})
			h, boots := s.rack.Hosts[0], 2
			if c.faults.BMC.PendingJob { // the machine is started once more, to run the job
				boots++
			}
			image := bytes.Replace(s.image, []byte(c.spoil), []byte(strings.ToUpper(c.spoil)), 1)
			check(t, os.WriteFile(filepath.Join(s.rack.ImagesDir, "os.raw"), image, 0o600))
			s.imageURL, s.checksum = s.rack.ImagesURL+"/os.raw", fmt.Sprintf("sha256:%x", sha256.Sum256(image))
			s.ctl(s.add(h)...)
			s.fault(h, c.faults)
			s.ctl(s.provision(h, slices.Concat(byKexec, c.flags)...)...)
			eventually(t, "the OS is up", func() bool {
				os := s.host(h.Name).Status.OS
				return os != nil && os.State == api.OSUp
			})
			s.wantHandOver(h, boots, why)
			s.expect(0, why, "host", "get", h.Name)
		})
	}
}
