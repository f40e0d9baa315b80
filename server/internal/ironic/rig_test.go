package ironic

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/drivers/ipmi"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

// TestMain keeps the tests' files in memory. They make thousands of commits, each of which would wait for the disk.
func TestMain(m *testing.M) {
	_ = os.Setenv("TMPDIR", "/dev/shm") // which fails only for a malformed name
	m.Run()
}

// rig is a provisioner behind the front, with no sockets and on a virtual clock. A node of the
// driver fake-hardware is a fake:// host, and one of redfish or ipmi leads to a model.
type rig struct {
	t     *testing.T
	cfg   provisioner.Config
	p     *provisioner.Provisioner
	front http.Handler
	scope api.Scope
	// who sends the requests.
	who access.Caller
	// said has every reply and every line of the log.
	said transcript

	// agents is set by useAgents.
	agents bool

	// mu guards the models, all that is in them, and changes of p.
	mu     sync.Mutex
	models map[string]*model
}

// byOperator is who asks for whatever a test does through the provisioner, as hostctl would.
var byOperator = provisioner.Call{Actor: "operator", Role: api.RoleAdmin}

type transcript struct {
	sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	return t.text.Write(p)
}

// withRig runs a test on a new rig.
func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, scope: api.Scope{Tenant: api.Default, Namespace: api.Default}, who: access.Admin("client"), models: map[string]*model{}}
		registry, err := drivers.NewRegistry(fake.New(), modelDriver{redfish.New(), r}, modelDriver{ipmi.New(), r})
		expect.NoError(t, err)
		r.cfg = provisioner.Config{DataDir: t.TempDir(), Drivers: registry, Log: slog.New(slog.NewTextHandler(&r.said, &slog.HandlerOptions{Level: slog.LevelDebug}))}
		r.cfg.Images.Dial, r.cfg.DialOS = testtool.DialNothing, testtool.DialNothing
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) start() {
	p, err := provisioner.Open(r.cfg)
	expect.NoError(r.t, err)
	r.mu.Lock()
	r.p = p
	r.mu.Unlock()
	r.serve(r.scope)
}

// serve gives the front another namespace.
func (r *rig) serve(scope api.Scope) {
	r.scope = scope
	r.front = New(Config{Provisioner: r.p, Scope: scope, Identify: func(*http.Request) (access.Caller, error) { return r.who, nil }})
	synctest.Wait()
}

func (r *rig) stop() {
	r.handOver()
	expect.NoError(r.t, r.p.Close())
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) backup() []byte {
	snapshot, _, err := r.p.Backup(r.t.Context(), byOperator)
	expect.NoError(r.t, err)
	defer snapshot.Close()
	data, err := io.ReadAll(snapshot)
	expect.NoError(r.t, err)
	return data
}

func (r *rig) restore(backup []byte) {
	r.stop()
	dir := r.t.TempDir()
	_, err := provisioner.Restore(r.t.Context(), provisioner.RestoreConfig{DataDir: dir, KeyFile: r.cfg.DataDir + "/seal.key"}, bytes.NewReader(backup))
	expect.NoError(r.t, err)
	r.cfg.DataDir = dir
	r.start()
}

// handOver tells the race detector that the test has done with the models, before it blocks and time can pass.
// Nothing else orders the test's use of them before that of a goroutine which a timer wakes.
func (r *rig) handOver() {
	r.mu.Lock()
	defer r.mu.Unlock()
}

// pass lets time go by.
func (r *rig) pass(d time.Duration) {
	r.handOver()
	time.Sleep(d)
	synctest.Wait()
}

// reply is the front's answer. fields is nil unless that is a JSON object.
type reply struct {
	status int
	header http.Header
	body   string
	fields object
}

// send makes a request at the newest version, and lets the daemon do all that it can before time passes. A path can leave out /v1.
func (r *rig) send(method, path, body string) reply {
	request := httptest.NewRequestWithContext(r.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(versionHeader, "latest")
	return r.do(request)
}

func (r *rig) do(request *http.Request) reply {
	r.handOver()
	w := httptest.NewRecorder()
	r.front.ServeHTTP(w, request)
	synctest.Wait()
	got := reply{status: w.Code, header: w.Header(), body: w.Body.String()}
	_ = json.Unmarshal(w.Body.Bytes(), &got.fields)
	_, _ = r.said.Write(w.Body.Bytes())
	return got
}

// must sends a request, and ends the test unless the reply has the status. It returns the reply's fields.
func (r *rig) must(status int, method, path, body string) object {
	r.t.Helper()
	return r.check(r.send(method, path, body), status)
}

// check ends the test unless a reply has the status, and fails it unless its body has each of the parts.
func (r *rig) check(got reply, status int, parts ...string) object {
	r.t.Helper()
	if got.status != status {
		r.t.Fatalf("got the status %d, want %d: %s", got.status, status, got.body)
	}
	expect.Text(r.t, got.body, parts...)
	return got.fields
}

func (r *rig) node(id string) object {
	r.t.Helper()
	return r.must(http.StatusOK, "GET", "/nodes/"+id, "")
}

func (r *rig) stateOf(id string) state {
	r.t.Helper()
	return state(r.must(http.StatusOK, "GET", "/nodes/"+id+"/states", "").text("provision_state"))
}

// add makes a node whose BMC is a new model's. more are further members of its JSON.
func (r *rig) add(name string, more ...string) *model {
	r.t.Helper()
	m := r.newModel(name)
	r.must(http.StatusCreated, "POST", "/nodes", m.nodeJSON(more...))
	return m
}

// set patches one path of a node to a JSON value.
func (r *rig) set(id, path, value string) reply {
	return r.send("PATCH", "/nodes/"+id, fmt.Sprintf(`[{"op": "add", "path": %q, "value": %s}]`, path, value))
}

// ask requests a provision state. more are further members of the request's JSON.
func (r *rig) ask(id string, target verb, more ...string) reply {
	return r.send("PUT", "/nodes/"+id+"/states/provision", members(fmt.Sprintf(`"target": %q`, target), more))
}

func members(first string, more []string) string {
	return "{" + strings.Join(append([]string{first}, more...), ", ") + "}"
}

// move requests a provision state, and waits for the node to stop in want.
func (r *rig) move(id string, target verb, want state, more ...string) object {
	r.t.Helper()
	r.check(r.ask(id, target, more...), http.StatusAccepted)
	return r.await(id, want)
}

// await waits until nothing is under way on a node, and ends the test unless that is in the state. It returns the node.
func (r *rig) await(id string, want state) object {
	r.t.Helper()
	for pause := time.Second; ; pause *= 2 {
		n := r.node(id)
		if (n.text("target_provision_state") == "" && n.text("target_power_state") == "") || pause > 24*time.Hour {
			if got := state(n.text("provision_state")); got != want {
				r.t.Fatalf("the node is in %q, want %q; its last error: %s", got, want, n["last_error"])
			}
			return n
		}
		r.pass(pause)
	}
}

// host returns the host of a name, as hostctl would show it.
func (r *rig) host(name string) api.Host {
	r.t.Helper()
	h, err := r.p.Hosts().Get(r.scope.Ref(name))
	expect.NoError(r.t, err)
	return h
}

// editHost applies an operator's merge patch.
func (r *rig) editHost(name, patch string) error {
	defer synctest.Wait()
	_, err := r.p.Hosts().Patch(r.t.Context(), byOperator, r.scope.Ref(name), []byte(patch))
	return err
}

// tell makes an operator's request that has no options.
func (r *rig) tell(name string, v api.Verb) error {
	defer synctest.Wait()
	_, err := r.p.Do(r.t.Context(), byOperator, r.scope.Ref(name), v)
	return err
}
