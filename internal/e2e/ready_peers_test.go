//go:build peers

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/partition/gpt"
	"golang.org/x/crypto/ssh"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/etcdtest"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestPeerCloudInitPhonesHome(t *testing.T) {
	testtool.Need(t, "apt-get")
	python, xorriso := testtool.Need(t, "/usr/bin/python3"), testtool.Need(t, "xorriso")
	modules := strings.TrimSpace(string(must(exec.CommandContext(t.Context(), "../../scripts/cloud-init.sh").Output())(t)))
	for _, form := range []string{"config-2", "nocloud"} {
		s, dir := startSite(t, sim.Config{}), t.TempDir()
		h := s.rack.Hosts[0]
		s.ctl(s.add(h)...)
		s.fault(h, sim.Faults{Machine: sim.MachineFaults{HangOS: true}})
		s.ctl(s.provision(h, "--ready", "phone-home", "--config-drive", form, "--user-data", writeFile(t, "#cloud-config\ntimezone: UTC\n"))...)
		s.ctl("host", "wait", h.Name, "--for", "provisioned")

		disk := must(os.Open(h.Disks[0]))(t)
		table := must(gpt.Read(disk, 512, 512))(t)
		drive := table.Partitions[slices.IndexFunc(table.Partitions, func(p *gpt.Partition) bool { return p.Index == 3 })]
		iso := writeFile(t, string(must(io.ReadAll(io.NewSectionReader(disk, drive.GetStart(), drive.GetSize())))(t)))
		check(t, disk.Close())
		private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
		key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(&private.PublicKey))(t))))
		check(t, os.WriteFile(filepath.Join(dir, "ssh_host_ecdsa_key.pub"), []byte(key+" root@os\n"), 0o600))

		ctx, cancel := context.WithTimeout(t.Context(), patience)
		for _, args := range [][]string{{xorriso, "-osirrox", "on", "-indev", iso, "-extract", "/", dir + "/drive"}, {python, "testdata/phone_home.py", dir + "/drive", dir}} {
			cmd := exec.CommandContext(ctx, args[0], args[1:]...)
			cmd.Env = []string{"PYTHONPATH=" + modules}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %s: %v\n%s", form, args[0], err, out)
			}
		}
		cancel()
		if got := s.host(h.Name).Status.OS; got.State != api.OSUp || !slices.Equal(got.SSHHostKeys, []string{key}) {
			t.Errorf("%s: the OS is %+v", form, got)
		}
	}
}

func TestPeerAFollowerPassesOnWhereAPhoneHomeCameFrom(t *testing.T) {
	t.Parallel()
	g := startGroup(t, etcdtest.Start(t, 1), sim.Config{})
	h := g.rack.Hosts[0]
	g.ctl(g.add(h)...)
	g.fault(h, sim.Faults{Machine: sim.MachineFaults{HangOS: true}})
	g.ctl(g.provision(h, "--ready", "phone-home")...)
	g.ctl("host", "wait", h.Name, "--for", "provisioned")

	to := must(url.Parse(phoneHomeURL(t, h.Disks[0])))(t)
	to.Host = g.follower(g.floating.Load()).boot
	from := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, to.String(), nil))(t)
	request.Header.Set("Hostd-Client", "127.0.0.3:1") // only a daemon may say that
	reply, err := (&http.Transport{DialContext: from.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	check(t, err)
	check(t, reply.Body.Close())
	g.expect(0, "OS up at 127.0.0.2", "host", "wait", h.Name, "--for", "up", "--wait-timeout", "10s")
}
