package server_test

import (
	"bytes"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

func TestEveryRouteOverTCP(t *testing.T) {
	s := newSite(t)
	all := s.endpoints()
	before := len(s.audit())
	walk := func(name string, token api.Secret, right func(p endpoint, status int, reply string) bool) {
		for _, p := range all {
			if status, reply := s.ask(token, p); !right(p, status, reply) {
				t.Errorf("%s: %s: %d %.300s", name, p, status, reply)
			}
		}
	}
	for name, token := range map[string]api.Secret{"no token": "", "a made-up token": "hostd_AAAAAAAAAAAAAAAAAAAAAAAAAA"} {
		walk(name, token, func(p endpoint, status int, reply string) bool {
			return (status == http.StatusUnauthorized || p.path == "/healthz" || p.path == "/readyz") && !strings.Contains(reply, "acme")
		})
	}
	walk("another tenant's operator", s.tokens["rival"], func(p endpoint, status int, reply string) bool {
		switch {
		case strings.Contains(reply, "acme"):
			return false
		case strings.Contains(p.path, "/operations/") || strings.Contains(p.path, "/erasures/"):
			return status == http.StatusNotFound
		case strings.Contains(p.path, "acme") || p.method != http.MethodGet:
			return status == http.StatusForbidden
		}
		return status == http.StatusOK || status == http.StatusForbidden
	})
	for _, viewer := range []string{"acme-viewer", "site-viewer"} {
		walk(viewer, s.tokens[viewer], func(p endpoint, status int, _ string) bool {
			private := strings.Contains(p.path, "/credentials") || strings.Contains(p.path, "/tokens") || strings.Contains(p.path, "/console") || p.path == "/v1/leases" ||
				strings.HasSuffix(p.path, "/profile-draft")
			siteWide := slices.Contains([]string{"/metrics", "/v1/audit", "/v1/ramdisks", "/v1/tenants", "/v1/watch/tenants"}, p.path)
			if p.method != http.MethodGet || private || (siteWide && viewer != "site-viewer") {
				return status == http.StatusForbidden
			}
			return status == http.StatusOK
		})
	}
	if after := len(s.audit()); after != before {
		t.Errorf("the audit trail grew from %d to %d entries", before, after)
	}

	// What remains would succeed, so it is tried only where it is to be refused.
	bmc, port := must(url.Parse(s.rack.Hosts[1].BMC))(t).Host, must(url.Parse(s.rack.Hosts[0].BMC))(t).Port()
	for _, role := range []api.Role{api.RoleUser, api.RoleOperator, api.RoleViewer} {
		for _, p := range all {
			allowed := slices.Contains(p.roles, role)
			if role == api.RoleUser && allowed && (strings.Contains(p.path, "/hosts") || strings.Contains(p.path, "/pools")) {
				t.Errorf("a tenant's user may %s", p)
			}
			if allowed && p.method != http.MethodGet {
				continue
			}
			status, reply := s.ask(s.tokens["acme-"+string(role)], p)
			if (!allowed && status != http.StatusForbidden) || strings.Contains(reply, bmc) || strings.Contains(reply, "://127.0.0.1:"+port) {
				t.Errorf("acme's %s: %s: %d %.300s", role, p, status, reply)
			}
		}
	}
}

func TestNoSecretShows(t *testing.T) {
	s := newSite(t)
	secrets := []string{s.bmcPassword(), wrongPassword, sparePassword, urlSignature, "userdata-secret", userData}
	for _, token := range s.tokens {
		secrets = append(secrets, token.Reveal())
	}
	search := func(where string, text []byte) {
		for _, secret := range secrets {
			// Bytes are base64 in JSON, and a secret can start at any of three offsets in that.
			forms := []string{secret}
			for skip := range 3 {
				whole := secret[skip:]
				forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
			}
			if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(text, []byte(form)) }) {
				t.Errorf("%s holds %q", where, secret)
			}
		}
	}
	all := append(s.endpoints(), endpoint{method: http.MethodGet, path: "/v1/tenants/acme/namespaces/acme-lab/hosts/acme-locked/events"})
	for _, p := range all {
		if p.method != http.MethodGet || strings.Contains(p.path, "/console") {
			continue
		}
		status, reply := s.ask(s.tokens["admin"], p)
		if general := !strings.HasPrefix(p.path, "/v1/") || p.path == "/v1/whoami" || p.path == "/v1/erasure-key" || p.path == "/v1/drivers" || p.path == "/v1/ramdisks" || p.path == "/v1/leases" || strings.HasSuffix(p.path, "/inventory") ||
			strings.HasSuffix(p.path, "/burn-in-report") || strings.HasSuffix(p.path, "/bios") || strings.HasSuffix(p.path, "/firmware") || strings.HasSuffix(p.path, "/profile-draft") ||
			strings.HasSuffix(p.path, "/events") || strings.HasSuffix(p.path, "/logs"); status != http.StatusOK || len(reply) < 15 ||
			(!general && !strings.Contains(reply, "acme")) {
			t.Errorf("%s shows nothing to search: %d %.200s", p, status, reply)
		}
		search(p.String(), []byte(reply))
	}
	log := must(os.ReadFile(s.log.Name()))(t)
	if !bytes.Contains(log, []byte("acme-locked")) {
		t.Error("the log was not captured")
	}
	search("the log", log)
	var names []string
	check(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, entry.Name())
			search(path, must(os.ReadFile(path))(t)) //nolint:gosec // the test's own folder
		}
		return err
	}))
	if !slices.Contains(names, "hostd.db") {
		t.Errorf("the database is not among %v", names)
	}
}

func TestATokenEnds(t *testing.T) {
	s := newSite(t)
	whoami := endpoint{method: http.MethodGet, path: "/v1/whoami"}
	refused := func(token api.Secret, says string) bool {
		status, reply := s.ask(token, whoami)
		return status == http.StatusUnauthorized && strings.Contains(reply, says)
	}

	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.TCP+"/v1/watch/pools", nil))(t)
	request.Header.Set("Authorization", "Bearer "+s.tokens["acme-viewer"].Reveal())
	watch, err := s.tcp.Do(request)
	check(t, err)
	defer watch.Body.Close()
	must(s.client.Tokens().Delete(t.Context(), "acme-viewer", api.DeleteOptions{}, api.Preconditions{}))(t)
	s.create("/v1/tenants/acme/namespaces/acme-lab/pools", `{"name":"later","spec":{"selector":"none"}}`)
	if seen := must(io.ReadAll(watch.Body))(t); bytes.Contains(seen, []byte("later")) || !refused(s.tokens["acme-viewer"], "revoked") {
		t.Errorf("a revoked token still works; its watch saw %s", seen)
	}

	// A new tenant of the same name is not the old token's.
	s.finish(must(s.client.Tenants().Delete(t.Context(), "rival", api.DeleteOptions{}, api.Preconditions{}))(t).ID, api.OperationSucceeded)
	s.create("/v1/tenants", `{"name":"rival"}`)
	if !refused(s.tokens["rival"], "revoked") {
		t.Error("a token has outlived its tenant")
	}

	brief := api.NewToken{NewMeta: api.NewMeta{Name: "brief"}, Spec: api.TokenSpec{Role: api.RoleAdmin, ExpiresAt: time.Now().Add(2 * time.Second)}}
	secret := must(s.client.Tokens().Create(t.Context(), brief, api.Preconditions{}))(t).Status.Secret
	<-time.After(time.Until(brief.Spec.ExpiresAt))
	if !refused(secret, "expired") {
		t.Error("a token works after its expiry")
	}
}

func TestATenantsOperatorCannotReachPastItsTenant(t *testing.T) {
	s := newSite(t)
	pem := must(os.ReadFile(filepath.Join(s.DataDir, "api-cert.pem")))(t)
	operator := must(client.New(client.Config{Server: s.TCP, Token: s.tokens["acme-operator"], CACert: string(pem)}))(t)
	defer operator.Close()
	for _, c := range []struct{ path, patch string }{
		{"hosts/acme-locked", `{"spec":{"bmc":{"address":"fake://other"}}}`},
		{"hosts/acme-locked", `{"spec":{"bmc":{"credential":"acme-credential"}}}`},
		{"hosts/acme-locked", `{"spec":{"mac":"52:54:00:00:00:09"}}`},
		{"hosts/acme-locked", `{"login":{"username":"u","password":"p"}}`},
		{"pools/acme-pool", `{"spec":{"tenants":{"rival":{}}}}`},
		{"profiles/acme-profile", `{"spec":{"secureBoot":false}}`},
		{"images/acme-image", `{"spec":{"tenants":["*"]}}`},
		{"images/acme-image", `{"spec":{"url":"http://127.0.0.1:1/os.raw"}}`},
	} {
		p := endpoint{method: http.MethodPatch, path: "/v1/tenants/acme/namespaces/acme-lab/" + c.path, body: c.patch}
		if status, reply := s.ask(s.tokens["acme-operator"], p); status != http.StatusForbidden {
			t.Errorf("%s %s: %d %.200s", p, c.patch, status, reply)
		}
	}

	op := must(operator.Claims(acme).Power(t.Context(), "acme-claim", api.SetPower{Action: api.TurnOff, Hard: true}, api.Preconditions{}))(t)
	audit := s.audit()
	if last := audit[len(audit)-1]; last.Actor != "token:acme-operator" || last.Verb != api.VerbPower || last.Target != acme.Ref("acme-claim") || last.Operation != op.ID {
		t.Errorf("the last entry of the audit trail is %+v", last)
	}
}
