package server_test

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/server"
)

// The secrets of a site, besides the BMC's password and the tokens.
const (
	userData      = "#cloud-config\npassword: userdata-secret\n"
	urlSignature  = "signature-secret"
	sparePassword = "spare-password-secret"
	wrongPassword = "wrong-password-secret"
)

var acme = api.Scope{Tenant: "acme", Namespace: "acme-lab"}

// site is a daemon in which the tenant acme has one of everything, each with
// a name that starts with "acme-", and the tenant rival has some more.
type site struct {
	*fixture
	rack      *sim.Rack
	tcp       *http.Client
	log       *os.File
	tokens    map[string]api.Secret
	operation string
}

func newSite(t *testing.T) *site {
	s := &site{rack: must(sim.Start(sim.Config{Dir: t.TempDir(), Hosts: 2}))(t), tokens: map[string]api.Secret{}}
	t.Cleanup(func() { _ = s.rack.Close() })
	s.log = must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() { _ = s.log.Close() })
	s.fixture = startWith(t, daemontest.Options{Configure: func(cfg *server.Config) {
		cfg.API.Listen = "127.0.0.1:0"
		cfg.Provisioner.Log = slog.New(slog.NewJSONHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(s.DataDir, "api-cert.pem")))(t))
	s.tcp = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}}
	t.Cleanup(s.tcp.CloseIdleConnections)

	s.create("/v1/tenants", `{"name":"acme"}`)
	s.create("/v1/tenants", `{"name":"rival"}`)
	s.create("/v1/tenants/acme/namespaces", `{"name":"acme-lab"}`)
	for name, spec := range map[string]api.TokenSpec{
		"admin": {Role: api.RoleAdmin}, "site-viewer": {Role: api.RoleViewer}, "rival": {Role: api.RoleOperator, Tenant: "rival"},
		"acme-operator": {Role: api.RoleOperator, Tenant: "acme"}, "acme-user": {Role: api.RoleUser, Tenant: "acme"},
		"acme-viewer": {Role: api.RoleViewer, Tenant: "acme"},
	} {
		request := api.NewToken{NewMeta: api.NewMeta{Name: name}, Spec: spec}
		s.tokens[name] = must(s.client.Tokens().Create(t.Context(), request, api.Preconditions{}))(t).Status.Secret
	}
	s.fill()
	s.fillRival()
	return s
}

func (s *site) fillRival() {
	const ns = "/v1/tenants/rival/namespaces/default"
	s.create(ns+"/images", fmt.Sprintf(`{"name":"a","spec":{"url":"http://127.0.0.1:1/a","checksum":"%064d"}}`, 0))
	s.create(ns+"/pools", `{"name":"a","spec":{}}`)
	s.create(ns+"/profiles", `{"name":"a","spec":{}}`)
	s.create(ns+"/claims", `{"name":"a","spec":{"image":"a"}}`)
	for _, name := range []string{"a", "b"} {
		s.finish(s.create(ns+"/hosts", fmt.Sprintf(`{"name":%q,"spec":{"bmc":{"address":"fake://%[1]s"}}}`, name)), api.OperationSucceeded)
	}
	hosts := s.client.Hosts(api.Scope{Tenant: "rival", Namespace: api.Default})
	s.finish(s.create(ns+"/hosts/a/provision", `{"image":"a"}`), api.OperationSucceeded)
	s.create(ns+"/rollouts", `{"name":"a","spec":{"selector":"!none","image":"a"}}`)
	s.finish(must(hosts.Delete(s.t.Context(), "b", api.DeleteOptions{}, api.Preconditions{}))(s.t).ID, api.OperationSucceeded)
}

// fill provisions a machine under a claim, and leaves errors and a tombstone behind.
func (s *site) fill() {
	t, ns := s.t, "/v1/tenants/acme/namespaces/acme-lab"
	image := filepath.Join(t.TempDir(), "os.raw")
	check(t, sim.SampleImage(image, 8<<20))
	check(t, sim.BuildRamdisk(filepath.Join(s.RamdiskDir, "default")))
	images := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(image))))
	t.Cleanup(images.Close)
	sum := sha256.Sum256(must(os.ReadFile(image))(t))
	s.create(ns+"/images", fmt.Sprintf(`{"name":"acme-image","spec":{"url":"%s/os.raw?sig=%s","checksum":"%x"}}`, images.URL, urlSignature, sum))
	s.create(ns+"/credentials", fmt.Sprintf(`{"name":"acme-credential","spec":{"username":"u","password":%q}}`, sparePassword))
	s.create(ns+"/profiles", fmt.Sprintf(`{"name":"acme-profile","spec":{"biosPassword":%q,
		"firmware":[{"component":"BIOS","version":"2","url":"%s/bios?sig=%s","checksum":"%[2]s/sums?sig=%[3]s"}]}}`, sparePassword, images.URL, urlSignature))
	s.create(ns+"/pools", `{"name":"acme-pool","spec":{"level":"cleared"}}`)

	const host = `{"name":%q,"spec":{"bmc":{"address":%q}},"login":{"username":%q,"password":%q}}`
	s.finish(s.create(ns+"/hosts", fmt.Sprintf(host, "acme-host", s.rack.Hosts[0].BMC, sim.Username, s.bmcPassword())), api.OperationSucceeded)
	s.finish(s.create(ns+"/hosts", fmt.Sprintf(host, "acme-locked", s.rack.Hosts[1].BMC, sim.Username, wrongPassword)), api.OperationFailed)
	s.finish(s.create(ns+"/hosts", `{"name":"acme-gone","spec":{"bmc":{"address":"fake://gone"}}}`), api.OperationSucceeded)
	hosts := s.client.Hosts(acme)
	must(hosts.Patch(t.Context(), "acme-host", client.Patch{Spec: map[string]any{"profile": "acme-profile"}}, api.Preconditions{}))(t)
	s.finish(must(hosts.Delete(t.Context(), "acme-gone", api.DeleteOptions{}, api.Preconditions{}))(t).ID, api.OperationSucceeded)
	missing := api.Provision{Image: images.URL + "/missing?sig=" + urlSignature, Checksum: fmt.Sprintf("%064d", 0)}
	s.finish(must(hosts.Provision(t.Context(), "acme-host", missing, api.Preconditions{}))(t).ID, api.OperationFailed)
	s.finish(s.create(ns+"/hosts/acme-host/abort", ""), api.OperationSucceeded)
	s.finish(s.create(ns+"/hosts/acme-host/clean", `{"mode":"metadata"}`), api.OperationSucceeded)
	s.finish(s.create(ns+"/hosts/acme-host/burn-in", `{"seconds":1}`), api.OperationSucceeded)
	check(t, s.rack.Hosts[0].AddEvent(bmc.Event{Message: "acme's BMC is at " + s.rack.Hosts[0].BMC}))

	// A release leaves the second erasure record, which is acme's.
	s.finish(s.create(ns+"/claims", `{"name":"acme-released","spec":{"image":"acme-image"}}`), api.OperationSucceeded)
	s.finish(must(s.client.Claims(acme).Delete(t.Context(), "acme-released", api.DeleteOptions{}, api.Preconditions{}))(t).ID, api.OperationSucceeded)

	claim := api.NewClaim{NewMeta: api.NewMeta{Name: "acme-claim"}, Spec: api.ClaimSpec{Image: "acme-image"}}
	claim.FirstBoot.UserData = []byte(userData)
	s.operation = s.create(ns+"/claims", string(must(json.Marshal(claim))(t)))
	s.finish(s.operation, api.OperationSucceeded)
	s.create(ns+"/rollouts", `{"name":"acme-rollout","spec":{"selector":"!none","claims":true,"image":"acme-image"}}`) // which the claim has already
}

func (s *site) bmcPassword() string {
	return strings.TrimSpace(string(must(os.ReadFile(s.rack.PasswordFile))(s.t)))
}

func (s *site) audit() (all []api.AuditEntry) {
	for entry, err := range s.client.Audit(s.t.Context(), client.HistoryOptions{}) {
		all = append(all, must(entry, err)(s.t))
	}
	return all
}

// create posts as the administrator, and returns the operation that it started, if any.
func (s *site) create(path, body string) string {
	s.t.Helper()
	status, _, reply := s.send(http.MethodPost, path, body)
	var made struct {
		ID     string
		Status struct{ Operation string }
	}
	if err := json.Unmarshal([]byte(reply), &made); err != nil || status >= 300 {
		s.t.Fatalf("POST %s: %d %s", path, status, reply)
	}
	return made.ID + made.Status.Operation
}

func (s *site) finish(operation string, want api.OperationState) {
	s.t.Helper()
	if op, err := s.client.Wait(s.t.Context(), operation, nil); op.State != want {
		s.t.Fatalf("%s of %s is %s, want %s: %v", op.Verb, op.Target, op.State, want, err)
	}
}

// endpoint is one operation of the OpenAPI document, aimed at acme's objects.
type endpoint struct {
	method, path string
	roles        []api.Role
	body         string
}

func (p endpoint) String() string { return p.method + " " + p.path }

func (s *site) endpoints() (all []endpoint) {
	_, _, reply := s.send(http.MethodGet, "/openapi.json", "")
	document := parseOpenAPI(s.t, reply)
	fill := strings.NewReplacer("{tenant}", "acme", "{namespace}", "acme-lab",
		"tenants/{name}", "tenants/acme", "namespaces/{name}", "namespaces/acme-lab", "tokens/{name}", "tokens/acme-user",
		"hosts/{name}", "hosts/acme-host", "claims/{name}", "claims/acme-claim", "claim-batches/{name}", "claim-batches/acme-claim",
		"rollouts/{name}", "rollouts/acme-rollout", "pools/{name}", "pools/acme-pool", "images/{name}", "images/acme-image", "credentials/{name}", "credentials/acme-credential",
		"profiles/{name}", "profiles/acme-profile", "erasures/{name}", "erasures/2", "operations/{name}", "operations/"+s.operation)
	for _, template := range slices.Sorted(maps.Keys(document.Paths)) {
		path := fill.Replace(template)
		if strings.Contains(path, "{") {
			s.t.Fatalf("the site has no object for %s", template)
		}
		for method, operation := range document.Paths[template] {
			all = append(all, endpoint{method: strings.ToUpper(method), path: path, roles: operation.Roles})
		}
	}
	if len(all) < 90 {
		s.t.Fatalf("the document has only %d operations", len(all))
	}
	return all
}

// ask calls over TCP. Of a watch it returns the first object, and acme's sort first.
func (s *site) ask(token api.Secret, p endpoint) (status int, reply string) {
	s.t.Helper()
	var body io.Reader
	if p.method == http.MethodPost || p.method == http.MethodPatch {
		body = strings.NewReader(cmp.Or(p.body, `{"name":"new","labels":{"a":"b"}}`))
	}
	request := must(http.NewRequestWithContext(s.t.Context(), p.method, s.TCP+p.path, body))(s.t)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token.Reveal())
	}
	response, err := s.tcp.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	if response.Header.Get("Content-Type") != "text/event-stream" {
		return response.StatusCode, string(must(io.ReadAll(response.Body))(s.t))
	}
	lines := bufio.NewScanner(response.Body)
	for !strings.HasPrefix(reply, "data:") && lines.Scan() {
		reply = lines.Text()
	}
	return response.StatusCode, reply
}
