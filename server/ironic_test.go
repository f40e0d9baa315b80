package server_test

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/server"
)

// ironicFixture calls Ironic's API, and trusts the daemon's own certificate.
type ironicFixture struct {
	*fixture
	web *http.Client
	// host, if it is set, goes in the Host header.
	host string
}

func startIronic(t *testing.T, cfg server.Ironic) *ironicFixture {
	cfg.Listen = "127.0.0.1:0"
	f := &ironicFixture{fixture: startWith(t, daemontest.Options{Configure: func(c *server.Config) { c.Ironic = cfg }})}
	roots := x509.NewCertPool()
	if !cfg.NoAuth {
		roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(f.DataDir, "api-cert.pem")))(t))
	}
	f.web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}}
	t.Cleanup(f.web.CloseIdleConnections)
	return f
}

// want sends "METHOD PATH [BODY]", and returns the reply if it has the status.
func (f *ironicFixture) want(status int, token api.Secret, line string) string {
	f.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request := must(http.NewRequestWithContext(f.t.Context(), parts[0], f.Ironic+parts[1], strings.NewReader(parts[2])))(f.t)
	request.Header.Set("Content-Type", "application/json")
	if request.Host = cmp.Or(f.host, request.Host); token != "" {
		request.SetBasicAuth("anyone", token.Reveal())
	}
	response, err := f.web.Do(request)
	check(f.t, err)
	defer response.Body.Close()
	reply := string(must(io.ReadAll(response.Body))(f.t))
	if response.StatusCode != status {
		f.t.Errorf("%s: got %d, want %d: %s", line, response.StatusCode, status, reply)
	}
	return reply
}

func (f *ironicFixture) newToken(name string, spec api.TokenSpec) api.Secret {
	return must(f.client.Tokens().Create(f.t.Context(), api.NewToken{NewMeta: api.NewMeta{Name: name}, Spec: spec}, api.Preconditions{}))(f.t).Status.Secret
}

func TestIronicTakesATokenAsThePassword(t *testing.T) {
	t.Parallel()
	f := startIronic(t, server.Ironic{Scope: api.Scope{Tenant: "lab"}})
	for _, tenant := range []string{"lab", "other"} {
		must(f.client.Tenants().Create(t.Context(), api.NewScope{NewMeta: api.NewMeta{Name: tenant}}, api.Preconditions{}))(t)
	}
	f.addHost("elsewhere", nil)
	admin, viewer := f.newToken("metal3", api.TokenSpec{Role: api.RoleAdmin}), f.newToken("viewer", api.TokenSpec{Role: api.RoleViewer, Tenant: "lab"})
	operator, user := f.newToken("operator", api.TokenSpec{Role: api.RoleOperator, Tenant: "lab"}), f.newToken("user", api.TokenSpec{Role: api.RoleUser, Tenant: "lab"})
	stranger := f.newToken("stranger", api.TokenSpec{Role: api.RoleOperator, Tenant: "other"})

	if reply := f.want(200, "", "GET /v1/"); !strings.Contains(reply, f.Ironic+"/v1/") || !strings.HasPrefix(f.Ironic, "https://") {
		t.Errorf("the versions do not link to %s: %s", f.Ironic, reply)
	}
	f.want(401, "", "GET /v1/nodes")
	f.want(401, admin+"x", "GET /v1/nodes")
	f.want(404, admin, "GET /v1/nodes/elsewhere")

	const create = `POST /v1/nodes {"name":"n","driver":"redfish","instance_info":{"image_source":"http://127.0.0.1:1/os?signature"},` +
		`"driver_info":{"redfish_address":"http://127.0.0.1:2","redfish_username":"u","redfish_password":"hunter2"}}`
	f.want(403, operator, create)
	f.want(201, admin, create)
	for token, shown := range map[api.Secret][]string{admin: {"127.0.0.1:2", "signature"}, operator: {"signature"}, viewer: {}} {
		reply := f.want(200, token, "GET /v1/nodes/n") + f.want(200, token, "GET /v1/nodes/detail") + f.want(200, token, "GET /v1/nodes/n/validate")
		for _, private := range []string{"127.0.0.1:2", "signature", "hunter2"} {
			if strings.Contains(reply, private) != slices.Contains(shown, private) {
				t.Errorf("a token that is to see only %v got %s", shown, reply)
			}
		}
	}
	const describe, redirect = `PATCH /v1/nodes/n [{"op":"add","path":"/description","value":"d"}]`,
		`PATCH /v1/nodes/n [{"op":"add","path":"/driver_info/redfish_address","value":"http://127.0.0.1:2"}]`
	f.want(200, operator, describe)
	f.want(403, operator, redirect)
	f.want(403, viewer, describe)
	f.want(403, viewer, "DELETE /v1/nodes/n")
	f.want(403, user, "GET /v1/nodes/n")
	f.want(403, stranger, "GET /v1/nodes/n")

	trail := f.audit()
	if !strings.Contains(trail, "token:metal3") || !strings.Contains(trail, "token:operator") || strings.Contains(trail, "hunter2") {
		t.Errorf("the audit trail is %s", trail)
	}
	must(f.client.Tokens().Delete(t.Context(), "metal3", api.DeleteOptions{}, api.Preconditions{}))(t)
	f.want(401, admin, "GET /v1/nodes")
}

func (f *fixture) audit() string {
	_, _, trail := f.send(http.MethodGet, "/v1/audit", "")
	return trail
}

func TestIronicWithNoLoginIsOnlyForLoopback(t *testing.T) {
	t.Parallel()
	f := startIronic(t, server.Ironic{NoAuth: true})
	if reply := f.want(201, "", `POST /v1/nodes {"driver":"fake-hardware"}`); !strings.Contains(reply, `"`+f.Ironic+"/v1/nodes/") || !strings.HasPrefix(f.Ironic, "http://") {
		t.Errorf("the node does not link to %s: %s", f.Ironic, reply)
	}
	if trail := f.audit(); !strings.Contains(trail, "ironic-loopback") {
		t.Errorf("the audit trail is %s", trail)
	}
	for f.host = range slices.Values([]string{"localhost:6385", "[::1]:6385", "127.0.0.1"}) {
		f.want(200, "", "GET /v1/nodes")
	}
	f.host = "page.example:6385"
	f.want(403, "", "GET /v1/nodes")

	// These are refused before any port is opened.
	for _, listen := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "hostd.example:0"} {
		cfg := server.Config{Ironic: server.Ironic{Listen: listen, NoAuth: true}}
		cfg.Provisioner.DataDir = t.TempDir()
		if _, err := server.Start(cfg); err == nil || !strings.Contains(err.Error(), "on loopback") {
			t.Errorf("%s: got %v", listen, err)
		}
		if !slices.ContainsFunc(server.Check(t.Context(), cfg), func(f server.Finding) bool { return f.Subject == "ironic-auth" && f.Verdict == server.Broken }) {
			t.Errorf("the check passes %s", listen)
		}
	}
}
