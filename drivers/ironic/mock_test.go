package ironic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

const (
	nodeID   = "00000000-0000-4000-8000-000000000000"
	password = "right-7d1f03c9"
)

type object = map[string]any

// mock is an Ironic and a Keystone. A change of state takes two reads of the node.
type mock struct {
	*httptest.Server
	mu sync.Mutex

	auth           string // "", "basic" or "keystone"
	oldest, newest int
	notIronic      bool
	projectGone    bool
	// lessee applies the default policy for a project that leases the nodes, except that it may set their instance.
	lessee bool
	nodes  map[string]object
	// locked is how many writes are still to meet a lock, and fail the error of the next work.
	locked int
	fail   string
	// hook answers in the mock's place if it returns true.
	hook func(http.ResponseWriter, *http.Request) bool

	requests, writes, passwords, token int
	version, drive                     string
	// did lists what touched a machine.
	did     []string
	pending map[string][]func()
}

func newMock(t *testing.T, state string) *mock {
	m := &mock{oldest: 1, newest: 99, nodes: map[string]object{}, pending: map[string][]func(){}}
	m.add(nodeID, state)
	m.Server = httptest.NewUnstartedServer(m)
	m.Start()
	t.Cleanup(m.Close)
	return m
}

func (m *mock) add(id, state string) object {
	m.nodes[id] = object{
		"uuid": id, "provision_state": state, "provision_updated_at": "0", "power_state": "power off", "automated_clean": nil,
		"extra": object{"rack": "r1"}, "instance_info": object{"traits": "kept"}, "properties": object{"cpus": "8", "memory_mb": 1024, "cpu_arch": "x86_64"},
	}
	return m.nodes[id]
}

// with runs f on the first node, between requests.
func (m *mock) with(f func(n object)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(m.nodes[nodeID])
}

func fault(w http.ResponseWriter, status int, text string) {
	inner, _ := json.Marshal(object{"faultstring": text})
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"error_message": string(inner)})
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++
	if m.hook != nil && m.hook(w, r) {
		return
	}
	if r.URL.Path == "/identity/v3/auth/tokens" {
		m.keystone(w, string(body))
		return
	}
	w.Header().Set("X-OpenStack-Ironic-API-Minimum-Version", fmt.Sprint("1.", m.oldest))
	w.Header().Set("X-OpenStack-Ironic-API-Maximum-Version", fmt.Sprint("1.", m.newest))
	m.version = r.Header.Get("X-OpenStack-Ironic-API-Version")
	var minor int
	_, _ = fmt.Sscanf(m.version, "1.%d", &minor)
	_, given, _ := r.BasicAuth()
	path, found := strings.CutPrefix(r.URL.Path, "/baremetal/v1/")
	switch {
	case !found:
		http.NotFound(w, r)
	case path == "":
	case m.auth == "basic" && given != password:
		m.passwords++
		fault(w, 401, "wrong: "+given)
	case m.auth == "keystone" && r.Header.Get(tokenHeader) != fmt.Sprint("scoped-", m.token):
		fault(w, 401, "no token")
	case minor > m.newest:
		fault(w, 406, "version")
	case path == "nodes" || path == "nodes/detail":
		ids := slices.DeleteFunc(slices.Sorted(maps.Keys(m.nodes)), func(id string) bool { return id <= r.FormValue("marker") })
		page := object{"nodes": []object{}}
		if len(ids) > 2 {
			ids, page["next"] = ids[:2], "not a link to follow"
		}
		for _, id := range ids {
			page["nodes"] = append(page["nodes"].([]object), m.nodes[id])
		}
		if m.notIronic {
			page = object{"status": "ok"}
		}
		_ = json.NewEncoder(w).Encode(page)
	default:
		id, rest, _ := strings.Cut(strings.TrimPrefix(path, "nodes/"), "/")
		m.node(w, r.Method+" "+rest, id, body)
	}
}

func (m *mock) keystone(w http.ResponseWriter, body string) {
	token := "unscoped"
	if strings.Contains(body, `"password"`) {
		m.passwords++
		if !strings.Contains(body, password) {
			token = ""
		}
	} else if token = fmt.Sprint("scoped-", m.token); m.projectGone || !strings.Contains(body, `"unscoped"`) || !strings.Contains(body, `"lab"`) {
		token = ""
	}
	if token == "" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.Header().Set("X-Subject-Token", token)
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, `{"token":{}}`)
}

func (m *mock) node(w http.ResponseWriter, call, id string, body []byte) {
	n := m.nodes[id]
	var ask struct {
		Target, Configdrive string
		Steps               []struct{ Step string } `json:"clean_steps"`
	}
	_ = json.Unmarshal(body, &ask)
	if !strings.HasPrefix(call, "GET") {
		m.writes++
	}
	switch {
	case n == nil:
		fault(w, 404, "Node could not be found.")
	case call == "GET ":
		shown := maps.Clone(n)
		if m.lessee {
			shown["last_error"] = "** Value Redacted - Requires baremetal:node:get:last_error permission. **"
			shown["driver_internal_info"] = object{"content": "** Redacted - Requires baremetal:node:get:driver_internal_info permission. **"}
		}
		_ = json.NewEncoder(w).Encode(shown)
		if queue := m.pending[id]; len(queue) > 0 {
			m.pending[id] = queue[1:]
			queue[0]()
		}
	case call == "GET ports":
		_, _ = io.WriteString(w, `{"ports":[{"address":"52:54:00:00:00:01"}]}`)
	case call == "GET inventory" && n["inventory"] != nil:
		_ = json.NewEncoder(w).Encode(n)
	case call == "GET inventory":
		fault(w, 404, "No inventory.")
	case m.locked > 0 || len(m.pending[id]) > 0:
		m.locked = max(0, m.locked-1)
		fault(w, 409, "Node is locked.")
	case m.lessee && strings.Contains(string(body), `"path":"/automated_clean","value":false`):
		fault(w, 403, `"baremetal:node:disable_cleaning" is disallowed by policy`)
	case call == "PATCH ":
		patch, _ := jsonpatch.DecodePatch(body)
		doc, _ := json.Marshal(n)
		doc, err := patch.Apply(doc)
		if err != nil {
			fault(w, 400, err.Error())
			return
		}
		clear(n)
		_ = json.Unmarshal(doc, &n)
		_, _ = w.Write(doc)
	case call == "PUT states/power":
		n["power_state"], n["last_error"] = strings.TrimPrefix(ask.Target, "soft "), nil
		w.WriteHeader(http.StatusAccepted)
	default:
		m.drive = cmp.Or(ask.Configdrive, m.drive)
		work := ask.Target
		for _, s := range ask.Steps {
			work = s.Step
		}
		m.provision(w, n, ask.Target, work)
	}
}

// moves gives, for a verb, the states it starts from, and those during it, after it and after its failure.
var moves = map[string][4]string{
	"manage":  {"enroll,available,clean failed,inspect failed,adopt failed", "verifying", "manageable", "enroll"},
	"provide": {"manageable", "cleaning", "available", "clean failed"},
	"clean":   {"manageable", "clean wait", "manageable", "clean failed"},
	"inspect": {"manageable,inspect failed", "inspect wait", "manageable", "inspect failed"},
	"active":  {"available,deploy failed", "deploying", "active", "deploy failed"},
	"rebuild": {"active,deploy failed,error", "deploying", "active", "deploy failed"},
	"deleted": {"active,deploy failed,error,wait call-back,rescue", "deleting", "available", "error"},
}

func (m *mock) provision(w http.ResponseWriter, n object, verb, work string) {
	move, from := moves[verb], n["provision_state"].(string)
	if !slices.Contains(strings.Split(move[0], ","), from) || n["maintenance"] == true {
		fault(w, 400, "The action cannot be performed in the state "+from)
		return
	}
	w.WriteHeader(http.StatusAccepted)
	enter := func(state string) { n["provision_state"], n["provision_updated_at"] = state, fmt.Sprint(m.requests) }
	if verb == "manage" && from != "enroll" {
		enter(move[2])
		return
	}
	enter(move[1])
	n["last_error"] = nil
	if verb == "clean" {
		n["driver_internal_info"] = object{"clean_steps": []object{{"interface": "deploy", "step": work}}}
	}
	if verb != "manage" && verb != "provide" {
		m.did = append(m.did, work)
	}
	m.pending[n["uuid"].(string)] = []func(){func() {
		if verb == "deleted" {
			n["instance_uuid"], n["instance_info"] = nil, object{}
		}
	}, func() {
		delete(n, "driver_internal_info")
		if m.fail != "" {
			enter(move[3])
			if n["last_error"], m.fail = m.fail, ""; verb == "clean" {
				n["maintenance"], n["fault"] = true, "clean failure"
			}
			return
		}
		enter(move[2])
		if move[2] == "active" {
			n["power_state"] = "power on"
		}
		if move[2] == "available" && n["automated_clean"] != false {
			m.did = append(m.did, "automated cleaning")
		}
	}}
}
