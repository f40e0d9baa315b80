package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// brokenImage returns the flags of an image whose OS never comes up.
func (s *site) brokenImage() []string {
	path := filepath.Join(s.rack.ImagesDir, "broken.raw")
	check(s.t, sim.BrokenImage(path, imageBytes))
	return []string{"--image", strings.TrimSuffix(s.rack.ImagesURL, "/") + "/broken.raw", "--checksum", fmt.Sprintf("sha256:%x", sha256.Sum256(must(os.ReadFile(path))(s.t)))}
}

// phoneHomeURL reads the URL from the disk, as the tenant of the machine could.
func phoneHomeURL(t testing.TB, disk string) string {
	t.Helper()
	drive := configDrive(t, disk)
	found := regexp.MustCompile(`http://[\w.:]+/phone-home/[\w./-]+`).Find(drive[max(0, bytes.Index(drive, []byte("phone_home:"))):])
	if found == nil {
		t.Fatal("the config drive has no phone-home URL")
	}
	return string(found)
}

func postForm(t testing.TB, to string, form url.Values) int {
	t.Helper()
	resp, err := http.DefaultClient.PostForm(to, form)
	check(t, err)
	_, _ = io.Copy(io.Discard, resp.Body)
	check(t, resp.Body.Close())
	return resp.StatusCode
}

func TestPhoneHome(t *testing.T) {
	t.Parallel()
	for _, drive := range []string{"config-2", "nocloud"} {
		t.Run(drive, func(t *testing.T) {
			t.Parallel()
			var flags []string
			if drive == "nocloud" {
				flags = []string{"--ready-listen", freePort(t)}
			}
			s := startSite(t, sim.Config{}, flags...)
			h := s.rack.Hosts[0]
			s.ctl(s.add(h)...)
			s.expect(0, "OS up at 127.0.0.1", s.provision(h, "--ready", "phone-home", "--config-drive", drive, "--wait-timeout", patience.String())...)
			first, to := s.host(h.Name).Status.OS, phoneHomeURL(t, h.Disks[0])
			if len(first.SSHHostKeys) != 1 || !bytes.Contains(must(os.ReadFile(h.Console))(t), []byte("host key "+first.SSHHostKeys[0]+"\n")) {
				t.Errorf("the status must have the machine's host key: %+v", first)
			}

			const otherKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
			form := url.Values{"pub_key_ed25519": {otherKey}}
			if got := postForm(t, to, form); got != http.StatusOK || !slices.Equal(s.host(h.Name).Status.OS.SSHHostKeys, first.SSHHostKeys) {
				t.Errorf("a second call gave %d, and must succeed and change nothing", got)
			}
			if got := postForm(t, to+"0", form); got != http.StatusNotFound {
				t.Errorf("a wrong secret gave %d", got)
			}
			if len(flags) > 0 {
				if got := postForm(t, strings.Replace(to, flags[1], s.boot, 1), form); got != http.StatusNotFound {
					t.Errorf("the boot listener took a phone-home with %d, although that has a listener of its own", got)
				}
			}

			// A rebuild keeps the check, and the last deployment's URL is of no use for it.
			r := s.expect(1, "did not phone home within 1s", append([]string{"host", "rebuild", h.Name, "--yes", "--wait", "--ready-timeout", "1s"}, s.brokenImage()...)...)
			if got := postForm(t, to, form); got != http.StatusNotFound || s.host(h.Name).Status.OS.State != api.OSTimeout {
				t.Errorf("the old URL gave %d, and the OS is %+v", got, s.host(h.Name).Status.OS)
			}
			to = phoneHomeURL(t, h.Disks[0])
			if got := postForm(t, to, url.Values{"pub_key_rsa": {strings.Repeat("x", 40<<10)}}); got != http.StatusBadRequest {
				t.Errorf("a body over the limit gave %d", got)
			}
			postForm(t, to, url.Values{"pub_key_ed25519": {`command="x" ` + otherKey + " \x1b[2J"}, "pub_key_rsa": {otherKey}, "pub_key_ecdsa": {"N/A"}})
			if got := s.host(h.Name).Status; got.OS.State != api.OSUp || got.Error != nil || !slices.Equal(got.OS.SSHHostKeys, []string{otherKey}) {
				t.Errorf("a late call must end the timeout, and only the bare key be kept: %+v, %+v", got.OS, got.Error)
			}
			shown := r.stdout + r.stderr + s.log() + s.ctl("host", "get", h.Name, "-o", "json") + s.ctl("host", "events", h.Name) + s.ctl("host", "logs", h.Name)
			if strings.Contains(shown, filepath.Base(to)) {
				t.Error("the URL's secret was shown")
			}
		})
	}
}

func TestAWaitForTheOSOutlastsAKillAndALostBMC(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--power-poll", "20ms")
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	s.fault(h, sim.Faults{Machine: sim.MachineFaults{HangOS: true}})
	s.ctl(s.provision(h, "--ready", "phone-home")...)
	eventually(t, "the OS is waited for", func() bool { return s.host(h.Name).Status.Waiting == "the OS to phone home" })
	id := s.host(h.Name).Status.Operation

	s.fault(h, sim.Faults{Machine: sim.MachineFaults{HangOS: true}, BMC: sim.BMCFaults{Dead: true}})
	eventually(t, "a poll fails", func() bool { return s.host(h.Name).Status.Error != nil })
	if op := must(s.client.Operation(t.Context(), id))(t); op.State != api.OperationRunning || op.Waiting != "the OS to phone home" {
		t.Fatalf("after a failed poll the operation is %+v", op)
	}
	s.kill()
	s.fault(h, sim.Faults{BMC: sim.BMCFaults{Dead: true}})
	eventually(t, "the OS starts to call", func() bool { return bytes.Contains(must(os.ReadFile(h.Console))(t), []byte("host key")) })
	s.start()
	s.expect(0, "provision done", "operation", "wait", id)
	if got := s.host(h.Name).Status.OS; got == nil || got.State != api.OSUp {
		t.Errorf("the OS is %+v", got)
	}
}

func TestATimeoutShowsTheConsoleWithoutTheSecret(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{BMC: sim.IPMI})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--mac", h.MAC, "--record-console")...)
	s.ctl(append([]string{"host", "provision", h.Name, "--ready", "phone-home", "--ready-timeout", "1s", "--hostname", "os-{name}"}, s.brokenImage()...)...)
	s.expect(1, "did not phone home within 1s", "host", "wait", h.Name, "--for", "up")

	to := phoneHomeURL(t, h.Disks[0])
	console := must(os.OpenFile(h.Console, os.O_WRONLY|os.O_APPEND, 0))(t)
	must(fmt.Fprintf(console, "Failed to post phone home data to %s in 101 tries\n", to))(t)
	check(t, console.Close())
	eventually(t, "the console is recorded", func() bool { return strings.Contains(s.ctl("host", "explain", h.Name), "Failed to post") })
	r := s.expect(1, "Console: os: kernel panic", "host", "retry", h.Name, "--wait")
	if !strings.Contains(r.stderr, "cloud-init") || strings.Contains(r.stderr, filepath.Base(to)) || !bytes.Contains(configDrive(t, h.Disks[0]), []byte("os-"+h.Name)) {
		t.Errorf("want the likely causes, no secret, and the host name on the disk:\n%s", r.stderr)
	}
}
