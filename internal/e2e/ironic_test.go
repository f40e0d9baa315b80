//go:build peers

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// realIronic is Debian's Ironic with fake hardware, as scripts/ironic.sh runs it.
type realIronic struct {
	dir, address string
	cmd          *exec.Cmd
}

type ironicNode struct {
	UUID           string
	State          string         `json:"provision_state"`
	Power          string         `json:"power_state"`
	Reservation    string         `json:"reservation"`
	AutomatedClean *bool          `json:"automated_clean"`
	InstanceInfo   map[string]any `json:"instance_info"`
	Extra          map[string]any
}

func (i *realIronic) start(t *testing.T) {
	log := must(os.OpenFile(filepath.Join(i.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(t)
	defer log.Close()
	_, port, _ := strings.Cut(i.address, ":")
	i.cmd = exec.Command("../../scripts/ironic.sh", i.dir, port)
	i.cmd.Stdout, i.cmd.Stderr, i.cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, i.cmd.Start())
	eventually(t, "Ironic answers", func() bool {
		_, body := i.send(t, "GET", "drivers", "")
		return strings.Contains(body, "fake-hardware")
	})
}

func (i *realIronic) kill() {
	_ = i.cmd.Process.Kill()
	_ = i.cmd.Wait()
}

func (i *realIronic) send(t *testing.T, method, path, body string) (int, string) {
	r := must(http.NewRequestWithContext(t.Context(), method, "http://"+i.address+"/v1/"+path, strings.NewReader(body)))(t)
	r.Header = http.Header{
		"Content-Type": {"application/json"}, "X-Openstack-Ironic-Api-Version": {"1.82"},
		"X-Roles": {"admin,member,reader"}, "Openstack-System-Scope": {"all"},
	}
	reply, err := (&http.Client{Timeout: patience}).Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	return reply.StatusCode, string(must(io.ReadAll(reply.Body))(t))
}

func (i *realIronic) do(t *testing.T, method, path, body string) (reply string) {
	t.Helper()
	var status int
	eventually(t, "the node is unlocked", func() bool {
		status, reply = i.send(t, method, path, body)
		return status != http.StatusConflict
	})
	if status/100 != 2 {
		t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

func (i *realIronic) node(t *testing.T, name string) (n ironicNode) {
	check(t, json.Unmarshal([]byte(i.do(t, "GET", "nodes/"+name, "")), &n))
	return n
}

// create makes a node that is powered off, and takes it through the verbs.
func (i *realIronic) create(t *testing.T, name string, verbs ...string) (address string) {
	i.do(t, "POST", "nodes", fmt.Sprintf(`{"name":%q,"driver":"fake-hardware","properties":{"cpus":8}}`, name))
	i.do(t, "PUT", "nodes/"+name+"/states/power", `{"target":"power off"}`)
	for _, verb := range verbs {
		i.do(t, "PUT", "nodes/"+name+"/states/provision", fmt.Sprintf(`{"target":%q}`, verb))
	}
	eventually(t, "the node rests", func() bool { return i.node(t, name).Reservation == "" })
	return "ironic+http://" + i.address + "/" + name
}

// wantErased checks every erase step that has run on the node.
func (i *realIronic) wantErased(t *testing.T, name string, want ...string) {
	t.Helper()
	log, _ := os.ReadFile(filepath.Join(i.dir, "erased"))
	var got []string
	id := i.node(t, name).UUID
	for line := range strings.Lines(string(log)) {
		if step, ok := strings.CutPrefix(line, id); ok {
			got = append(got, strings.TrimSpace(step))
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("Ironic ran %v on %s, want %v", got, name, want)
	}
}

// hold keeps erase steps from ending.
func (i *realIronic) hold(t *testing.T) (release func()) {
	path := filepath.Join(i.dir, "hold")
	_ = must(os.Create(path))(t).Close()
	return func() { _ = os.Remove(path) }
}

func (i *realIronic) awaitErase(t *testing.T, name string) {
	eventually(t, "the erase runs", func() bool {
		return strings.Contains(i.do(t, "GET", "nodes/"+name+"?fields=clean_step", ""), "erase_devices")
	})
}

// The cases share one Ironic, which is slow to start.
func TestPeerIronic(t *testing.T) {
	testtool.Need(t, "ipmitool")
	i := &realIronic{dir: t.TempDir(), address: freePort(t)}
	// A small page makes the import turn several.
	check(t, os.WriteFile(filepath.Join(i.dir, "extra.conf"), []byte("[api]\nmax_limit = 2\n"), 0o600))
	if out, err := exec.Command(testtool.Need(t, "/usr/bin/python3"), "-c", "import ironic").CombinedOutput(); err != nil {
		t.Fatalf("python3-ironic is not installed: %s", out)
	}
	t.Cleanup(func() {
		if i.kill(); t.Failed() {
			log, _ := os.ReadFile(filepath.Join(i.dir, "log"))
			t.Logf("the end of Ironic's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	i.start(t)
	run := func(name string, test func(*testing.T, *daemon)) {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t)
			d.start()
			test(t, d)
		})
	}
	run("import", i.testImport)
	run("adopted after a hold", i.testAdoptLater)
	run("lifecycle", i.testLifecycle)
	run("killed in a delete", i.testKilled)

	i.kill()
	const policy = "[DEFAULT]\nauth_strategy = keystone\n[oslo_policy]\nenforce_scope = true\nenforce_new_defaults = true\n"
	check(t, os.WriteFile(filepath.Join(i.dir, "extra.conf"), []byte(policy), 0o600))
	i.start(t)
	run("as the owner", i.testOwner)
	run("as a lessee", i.testLessee)
}

const metadataStep = "erase_devices_metadata"

func ironicDeploy(d *daemon, verb, name string) {
	d.ctl("host", verb, name, "--image", "http://127.0.0.1:1/os.qcow2", "--checksum", "sha256:"+strings.Repeat("ab", 32),
		"--root-disk", "serial=S1", "--wait", "--wait-timeout", "1m", "--yes")
}

func (i *realIronic) testImport(t *testing.T, d *daemon) {
	i.create(t, "running", "manage", "adopt")
	i.create(t, "free", "manage", "provide")
	i.create(t, "managed", "manage")
	i.create(t, "new")
	i.create(t, "broken")
	i.do(t, "PUT", "nodes/broken/maintenance", `{"reason":"no fans"}`)
	i.do(t, "PUT", "nodes/free/states/power", `{"target":"power on"}`)

	var writes atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: i.address})
	front := httptest.NewServer(http.StripPrefix("/baremetal", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
		proxy.ServeHTTP(w, r)
	})))
	defer front.Close()
	command := []string{"import", "ironic", front.URL + "/baremetal", "--label", "from=ironic"}

	d.expect(0, "would be adopted", append(command, "--dry-run")...)
	d.expect(1, "", "host", "get", "running")
	d.expect(0, "it is in maintenance: no fans", command...)
	for name, want := range map[string]api.State{
		"running": api.StateProvisioned, "free": api.StateAvailable, "managed": api.StateAvailable, "new": api.StateAvailable,
	} {
		eventually(t, name+" is "+string(want), func() bool { return d.host(name).Status.State == want })
		if h := d.host(name); h.Labels["from"] != "ironic" || h.Status.Adopted != (name == "running") {
			t.Errorf("imported as %+v", h)
		}
	}
	if out := d.ctl(command...); strings.Count(out, "enrolled already") != 4 {
		t.Errorf("a second import said:\n%s", out)
	}
	d.ctl("host", "delete", "running", "--wait", "--yes")
	if writes.Load() != 0 {
		t.Errorf("%d requests were not GETs", writes.Load())
	}

	d.ctl(command...)
	eventually(t, "it is adopted again", func() bool { return d.host("running").Status.Adopted })
	d.ctl("host", "deprovision", "running", "--wait", "--yes")
	i.wantErased(t, "running", metadataStep)
}

// The verb covers the instance that the node had when it was registered, and no later one.
func (i *realIronic) testAdoptLater(t *testing.T, d *daemon) {
	instance := func(node, op string, n int) {
		i.do(t, "PATCH", "nodes/"+node, fmt.Sprintf(`[{"op":%q,"path":"/instance_uuid","value":"00000000-0000-4000-8000-%012d"}]`, op, n))
	}
	for n, name := range []string{"kept", "reused"} {
		address := i.create(t, name, "manage", "adopt")
		instance(name, "add", n)
		d.ctl("host", "add", name, "--bmc", address, "--held")
		d.ctl("host", "register", name, "--wait")
		d.ctl("host", "adopt", name, "--wait")
	}
	i.do(t, "PATCH", "nodes/reused", `[{"op":"remove","path":"/instance_uuid"}]`)
	instance("reused", "add", 9)
	d.expect(1, "which hostd did not deploy", "host", "deprovision", "reused", "--wait", "--yes")
	i.wantErased(t, "reused")
	d.ctl("host", "deprovision", "kept", "--wait", "--yes")
	i.wantErased(t, "kept", metadataStep)
}

func (i *realIronic) testLifecycle(t *testing.T, d *daemon) {
	d.ctl("host", "add", "n", "--bmc", i.create(t, "life"), "--wait")
	if cpus := d.host("n").Status.Hardware.CPUs; cpus != 8 {
		t.Errorf("the host has %d CPUs", cpus)
	}
	ironicDeploy(d, "provision", "n")
	ironicDeploy(d, "rebuild", "n")
	if n := i.node(t, "life"); n.State != "active" || fmt.Sprint(n.InstanceInfo["root_device"]) != "map[serial:s== S1]" || n.InstanceInfo["configdrive"] == nil {
		t.Errorf("deployed as %+v", n)
	}
	d.ctl("host", "power", "n", "reboot", "--wait", "--yes")
	d.ctl("host", "set", "n", "--cleaning", "none")
	d.ctl("host", "deprovision", "n", "--wait", "--yes")
	i.wantErased(t, "life")

	release := i.hold(t)
	d.ctl("host", "clean", "n", "--yes")
	i.awaitErase(t, "life")
	d.kill()
	release()
	eventually(t, "Ironic has finished", func() bool { return i.node(t, "life").State == "manageable" })
	d.start()
	eventually(t, "the disks are erased", func() bool { return d.host("n").Status.Disks == api.DisksErased })
	d.ctl("host", "delete", "n", "--wait", "--yes")
	// The wipe that ended while hostd was down left no proof, so it ran again.
	i.wantErased(t, "life", metadataStep, metadataStep, "erase_devices")
	if n := i.node(t, "life"); n.AutomatedClean != nil || len(n.Extra) != 0 || n.Power != "power off" {
		t.Errorf("left as %+v", n)
	}
}

// Two hosts are being wiped when Ironic dies. It is back in time for one of them.
func (i *realIronic) testKilled(t *testing.T, d *daemon) {
	names := []string{"patient", "hasty"}
	for _, name := range names {
		d.ctl("host", "add", name, "--bmc", i.create(t, name, "manage"), "--inspect", "none", "--wait")
		ironicDeploy(d, "provision", name)
	}
	release := i.hold(t)
	d.ctl("host", "delete", "patient", "hasty", "--yes")
	for _, name := range names {
		i.awaitErase(t, name)
	}
	i.kill()
	release()
	d.expect(3, "", "host", "delete", "hasty", "--deadline", "2s", "--wait", "--yes")
	i.start(t)
	eventually(t, "the delete has ended", func() bool {
		_, err := d.client.Hosts(home).Get(t.Context(), "patient")
		return api.HasCode(err, api.CodeNotFound)
	})

	want := map[string]string{
		"patient": "cleared: undeploy done, wipe done, power-off done, leave-backend done",
		"hasty":   "dirty: undeploy done, wipe skipped, power-off skipped, leave-backend skipped",
	}
	got := map[string]string{}
	for stone, err := range d.client.Tombstones(home).All(t.Context(), api.ListOptions{}) {
		var steps []string
		for _, s := range must(stone, err)(t).Status.Cleanup {
			steps = append(steps, s.Step+" "+string(s.Outcome))
		}
		got[stone.Name] = fmt.Sprintf("%s: %s", stone.Status.Disks, strings.Join(steps, ", "))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the tombstones say %q, want %q", got, want)
	}
	i.wantErased(t, "patient", metadataStep)
	i.wantErased(t, "hasty")
}

// enrolAs enrols a new node through a project that is its owner or its lessee, and has every role in that project.
func (i *realIronic) enrolAs(t *testing.T, d *daemon, relation string) {
	i.create(t, relation, "manage")
	i.do(t, "PATCH", "nodes/"+relation, fmt.Sprintf(`[{"op":"add","path":"/%s","value":"lab"}]`, relation))
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: i.address})
		r.Out.Header.Set("X-Project-Id", "lab")
		r.Out.Header.Set("X-Roles", "admin,member,reader")
	}})
	t.Cleanup(front.Close)
	d.ctl("host", "add", "n", "--bmc", "ironic+"+front.URL+"/"+relation, "--wait")
}

func (i *realIronic) testOwner(t *testing.T, d *daemon) {
	i.enrolAs(t, d, "owner")
	d.ctl("host", "clean", "n", "--wait", "--yes")
	ironicDeploy(d, "provision", "n")
	erased := []string{metadataStep, "erase_devices", metadataStep} // the last is Ironic's own, as it offers the node
	d.ctl("host", "set", "n", "--cleaning", "none")
	d.expect(1, "--no-automated-clean", "host", "deprovision", "n", "--wait", "--yes")
	i.wantErased(t, "owner", erased...)

	d.ctl("host", "set", "n", "--cleaning", "metadata")
	d.ctl("host", "delete", "n", "--wait", "--yes")
	i.wantErased(t, "owner", append(erased, metadataStep, metadataStep)...) // Ironic's own, and hostd's
	if n := i.node(t, "owner"); n.State != "manageable" || n.AutomatedClean != nil || len(n.Extra) != 0 {
		t.Errorf("left as %+v", n)
	}
}

func (i *realIronic) testLessee(t *testing.T, d *daemon) {
	i.enrolAs(t, d, "lessee")
	d.ctl("host", "power", "n", "on", "--wait", "--yes")
	d.ctl("host", "clean", "n", "--wait", "--yes")
	i.wantErased(t, "lessee", metadataStep, "erase_devices")
	d.expect(1, "instance_uuid", "host", "provision", "n", "--image", "http://127.0.0.1:1/os.qcow2", "--checksum", "sha256:"+strings.Repeat("ab", 32), "--wait", "--yes")
	d.ctl("host", "delete", "n", "--wait", "--yes")
	if n := i.node(t, "lessee"); len(n.Extra) != 0 || n.Power != "power off" {
		t.Errorf("left as %+v", n)
	}
}
