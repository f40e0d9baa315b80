//go:build peers

package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/internal/testkit/etcdtest"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// lastRelease is the commit that today's programs must take over from.
const lastRelease = "2983b2e592feb9a89bdf55b22ccef192c936624a"

func TestPeerUpgradeFromTheLastRelease(t *testing.T) {
	t.Parallel()
	if exec.Command(testtool.Need(t, "git"), "-C", repository, "cat-file", "-e", lastRelease+"^{commit}").Run() != nil {
		testtool.Skip(t, "this clone's history lacks the last release, "+lastRelease)
	}
	source, old := t.TempDir(), t.TempDir()
	archive := filepath.Join(source, "release.tar")
	runIn(t, repository, "git", "archive", "--output", archive, lastRelease)
	runIn(t, source, "tar", "-xf", archive)
	runIn(t, source, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", old+"/", "./cmd/hostd", "./cmd/hostctl", "./cmd/hostsim")

	t.Run("agents", func(t *testing.T) { upgradeUnderAgents(t, old) })
	t.Run("store", func(t *testing.T) { upgradeAndGoBack(t, old) })
	t.Run("etcd", func(t *testing.T) { upgradeOneDaemonAtATime(t, old) })
}

// oldRack is the last release's hostsim, whose machines run that release's agent.
type oldRack struct {
	t *testing.T
	sim.Manifest
}

func startOldRack(t *testing.T, old string, args ...string) *oldRack {
	r, dir := &oldRack{t: t}, t.TempDir()
	cmd := exec.Command(filepath.Join(old, "hostsim"), append(args, "--dir", dir)...)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	eventually(t, "the rack is ready", func() bool {
		manifest, err := os.ReadFile(filepath.Join(dir, "rack.json"))
		return err == nil && json.Unmarshal(manifest, &r.Manifest) == nil
	})
	return r
}

func (r *oldRack) control(method, path string, body any) (status sim.Status) {
	r.t.Helper()
	request := must(http.NewRequestWithContext(r.t.Context(), method, r.URL+"/hosts/"+path, bytes.NewReader(must(json.Marshal(body))(r.t))))(r.t)
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	check(r.t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		r.t.Fatalf("%s %s: %s", method, path, reply.Status)
	}
	check(r.t, json.NewDecoder(reply.Body).Decode(&status))
	return status
}

func (r *oldRack) counters(h *sim.Host) sim.Counters {
	return r.control(http.MethodGet, h.Name, nil).Counters
}

func (r *oldRack) fault(h *sim.Host, f sim.MachineFaults) {
	r.control(http.MethodPut, h.Name+"/faults", sim.Faults{Machine: f})
}

func upgradeUnderAgents(t *testing.T, old string) {
	s := newSite(t, sim.Config{}) // for its daemon and its image
	rack := startOldRack(t, old, "--hosts", "4", "--disk", "16MiB", "--disk", "16MiB")
	// Each host is named for what its agent is doing at the upgrade, and so is the claim that it will get.
	hosts := map[string]*sim.Host{"idle": rack.Hosts[0], "off": rack.Hosts[1], "wiping": rack.Hosts[2], "writing": rack.Hosts[3]}
	claim := func(name string, flags ...string) {
		s.ctl(append([]string{"claim", "create", name, "--selector", "agent=" + name, "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "name=/dev/sda"}, flags...)...)
	}
	dirty := func(h *sim.Host) {
		for _, disk := range h.Disks {
			storeData(t, disk)
		}
	}
	s.bin = old
	s.start()
	s.ctl("pool", "create", poolName)
	for name, h := range hosts {
		dirty(h)
		s.ctl("host", "add", name, "--bmc", h.BMC, "--username", rack.Username, "--password-file", rack.PasswordFile, "--label", "agent="+name, "--wait")
	}
	s.ctl("host", "clean", "idle", "--wait", "--yes")
	s.ctl("host", "clean", "off", "--wait", "--yes")
	s.ctl("host", "clean", "writing", "--wait", "--yes")
	s.ctl("host", "power", "off", "off", "--wait", "--yes")
	rack.fault(hosts["wiping"], sim.MachineFaults{HangWipe: true})
	rack.fault(hosts["writing"], sim.MachineFaults{HangWrite: true})
	s.ctl("host", "clean", "wiping", "--yes")
	claim("writing")
	eventually(t, "both jobs are under way", func() bool {
		return rack.counters(hosts["wiping"]).HungWrites > 0 && rack.counters(hosts["writing"]).HungWrites > 0
	})

	s.stop()
	s.bin = binDir
	s.start()
	rack.fault(hosts["wiping"], sim.MachineFaults{})
	rack.fault(hosts["writing"], sim.MachineFaults{})
	s.ctl("host", "wait", "wiping", "--for", "available", "--wait-timeout", patience.String())
	for name, boots := range map[string]int{"writing": 1, "idle": 1, "wiping": 1, "off": 2} {
		h := hosts[name]
		if name != "writing" {
			claim(name, "--handover", "kexec")
		}
		// A claim that was sent back would wait for ever, since no other host matches it.
		eventually(t, "the claim "+name+" is served", func() bool { return s.host(name).Status.State == api.StateProvisioned })
		if why := s.host(name).Status.Deployment.Fallback; name != "writing" && !strings.Contains(why, "rebuild the ramdisk") {
			t.Errorf("%s: want a boot through firmware that blames the old agent, got %q", name, why)
		}
		got := rack.counters(h)
		if !s.holdsImage(h.Disks[0]) || copiesOfData(t, h.Disks[1]) > 0 || got.ImagesWritten != 1 || got.AgentBoots != boots {
			t.Errorf("%s: want a clean host written once, after %d boots of the agent; got %+v", name, boots, got)
		}

		dirty(h)
		op := s.finish(s.client.Claims(home).Delete(t.Context(), name, api.DeleteOptions{}, anyway))
		if got := s.host(name).Status; got.Disks != api.DisksErased || len(op.Skipped) > 0 || copiesOfData(t, h.Disks[0])+copiesOfData(t, h.Disks[1]) > 0 {
			t.Errorf("%s: the release did not erase both disks: %+v, skipped %+v", name, got, op.Skipped)
		}
	}
}

func upgradeAndGoBack(t *testing.T, old string) {
	d, backup := newDaemon(t, "--enable-fake-driver"), filepath.Join(t.TempDir(), "backup")
	serves := func(bin string) {
		t.Helper()
		d.bin = bin
		d.start()
		if got := d.host("one").Status.State; got != api.StateAvailable {
			t.Errorf("the host is %s", got)
		}
		d.stop()
	}
	d.bin = old
	d.start()
	d.ctl("host", "add", "one", "--bmc", "fake://one", "--wait")
	d.ctl("backup", backup)
	d.stop()

	serves(binDir)
	d.bin = old
	d.refuses("", "has format 2")
	d.runOnce("", 0, "Restored", "restore", must(filepath.Glob(d.database() + ".format-1.*.backup"))(t)[0], "--replace")
	serves(old)

	// A database of the old format that is moved away is closed to the old release too.
	etcd := []string{"--etcd-endpoints", etcdtest.Start(t, 1).Endpoints[0]}
	d.bin = binDir
	d.runOnce("", 0, "Copied and verified", append([]string{"migrate", "--to", "etcd"}, etcd...)...)
	d.bin = old
	d.refuses("", "has format 2")

	d.bin = binDir
	d.runOnce("", 0, "Restored", "restore", backup, "--replace")
	serves(binDir)
}

func upgradeOneDaemonAtATime(t *testing.T, old string) {
	cluster, key := etcdtest.Start(t, 1), store.NewKey()
	var g group
	g.site = &site{daemon: newDaemon(t)}
	join := func(bin, prefix string) *peer {
		p := &peer{newDaemon(t), freePort(t), freePort(t)}
		check(t, key.Save(filepath.Join(p.dir, "seal.key")))
		p.bin, p.flags = bin, []string{
			"--etcd-endpoints", cluster.Endpoints[0], "--etcd-prefix", prefix, "--listen", p.api, "--metrics-listen", p.metrics, "--enable-fake-driver",
		}
		p.start()
		return p
	}
	first := g.leader(join(old, "/site/"))
	first.ctl("host", "add", "one", "--bmc", "fake://one", "--wait")
	upgraded := join(binDir, "/site/")
	g.leader(first, upgraded)
	upgraded.ctl("host", "add", "two", "--bmc", "fake://two", "--wait")
	first.stop()
	g.leader(upgraded)

	first.start()
	g.leader(first, upgraded)
	first.ctl("host", "get", "one")
	first.ctl("host", "get", "two")
	upgraded.stop()
	eventually(t, "the old daemon has won an election, and exited", func() bool {
		select {
		case <-first.exited:
			return true
		default:
			return false
		}
	})
	if first.cmd = nil; !strings.Contains(first.log(), "has format 2") {
		t.Error("the old daemon did not refuse the store for its format")
	}
	upgraded.start()
	g.leader(upgraded).ctl("host", "get", "one")

	// A store of the old format that is moved out of etcd is closed to the old release too.
	source := g.leader(join(old, "/moved/"))
	source.stop()
	newDaemon(t).runOnce("", 0, "Copied and verified", "migrate", "--to", "bolt", "--etcd-endpoints", cluster.Endpoints[0], "--etcd-prefix", "/moved/")
	source.runOnce("", 1, "has format 2", source.flags...)
}
