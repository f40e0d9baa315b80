package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestCostlyBodiesAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	f := start(t)
	f.addHost("a", nil)
	zeros := func(n int) string { return "[" + strings.Repeat("0,", n) + "0]" }
	for _, c := range []struct{ method, path, body, says string }{
		{"PATCH", "/hosts/a", strings.Repeat(`{"spec":`, 9000) + "1" + strings.Repeat("}", 9000), "nested more than 32 levels"},
		{"POST", "/claims", `{"firstBoot":{"sshKeys":` + zeros(20_000) + "}}", "more than 20000 JSON values"},
		{"POST", "/hosts/a/rebuild", `{"sshKeys":` + zeros(20_000) + "}", "more than 20000 JSON values"},
		{"POST", "/apply", `{"items":` + zeros(1_000_000) + "}", "JSON values"},
		{"POST", "/pools", `{"` + strings.Repeat("k", 1025) + `":1}`, "key of more than 1024 bytes"},
		{"POST", "/hosts/a/power", strings.Repeat(" ", 64<<10) + "{}", "larger than 64 KiB"},
		{"POST", "/hosts/a/power", `{"action":"` + strings.Repeat("<", 11<<10) + `"}`, "larger than 64 KiB"},
		{"PATCH", "/hosts/a", strings.Repeat(" ", 4<<20) + "{}", "larger than 4 MiB"},
	} {
		if status, _, reply := f.send(c.method, homePath+c.path, c.body); status != http.StatusRequestEntityTooLarge || !strings.Contains(reply, c.says) {
			t.Errorf("%s %s: %d %.200s; want %q", c.method, c.path, status, reply, c.says)
		}
	}

	// A reader of an unknown type is sent in chunks, with no length.
	response, err := f.http.Post("http://hostd"+homePath+"/hosts/a/power", "application/json", io.MultiReader(strings.NewReader(strings.Repeat(" ", 1<<20))))
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("a chunked body got %s", response.Status)
	}

	if status, _, reply := f.send("POST", homePath+"/hosts/a/provision", `{"userData":"secret!"}`); status != http.StatusUnprocessableEntity ||
		!strings.Contains(reply, "base64") || strings.Contains(reply, "secret") {
		t.Errorf("user data that is not base64: %d %.200s", status, reply)
	}
	if _, _, document := f.send("GET", "/openapi.json", ""); !strings.Contains(document, `"contentEncoding":"base64"`) {
		t.Error("the OpenAPI document does not say that first-boot data is base64")
	}

	largest := must(json.Marshal(api.NewMeta{Name: "b", Annotations: map[string]string{"k": strings.Repeat("<", api.MaxAnnotationBytes-1)}}))(t)
	if status, _, reply := f.send("POST", "/v1/tenants", string(largest)); status != http.StatusCreated {
		t.Errorf("the largest annotations: %d %.200s", status, reply)
	}
}

func TestATenantAtItsLimitOfRequestsCanStillStopThings(t *testing.T) {
	s := newSite(t)
	const lab = "/v1/tenants/acme/namespaces/acme-lab"
	for range 256 {
		request := must(http.NewRequest(http.MethodGet, s.TCP+lab+"/watch/claims", nil))(t)
		request.Header.Set("Authorization", "Bearer "+s.tokens["acme-viewer"].Reveal())
		watch, err := s.tcp.Do(request)
		check(t, err)
		defer watch.Body.Close()
	}
	if status, reply := s.ask(s.tokens["acme-operator"], endpoint{method: "GET", path: lab + "/claims"}); status != http.StatusTooManyRequests {
		t.Fatalf("a list got %d %.200s", status, reply)
	}
	for _, p := range []endpoint{
		{method: "POST", path: lab + "/claims/none/power", body: `{"action":"off"}`},
		{method: "POST", path: lab + "/hosts/none/abort", body: "{}"},
		{method: "DELETE", path: lab + "/claims/none"},
	} {
		// Only a request that was let in can learn that its object is not there.
		if status, reply := s.ask(s.tokens["acme-operator"], p); status != http.StatusNotFound {
			t.Errorf("%s: got %d %s", p, status, reply)
		}
	}
}

// Everything on the lender's side that is not offered has "private" in it.
func TestATenantSeesNothingOfItsLenders(t *testing.T) {
	s := newSite(t)
	const lender, lab = "/v1/tenants/rival/namespaces/default", "/v1/tenants/acme/namespaces/acme-lab"
	const private = `"labels":{"private":"private"},"annotations":{"private":"private"}`
	request := api.NewToken{NewMeta: api.NewMeta{Name: "private-token"}, Spec: api.TokenSpec{Role: api.RoleOperator, Tenant: "rival"}}
	owner, user := must(s.client.Tokens().Create(t.Context(), request, api.Preconditions{}))(t).Status.Secret, s.tokens["acme-user"]
	var operations []string
	do := func(token api.Secret, method, path, body string) string {
		t.Helper()
		status, reply := s.ask(token, endpoint{method: method, path: path, body: body})
		var op api.Operation
		if _ = json.Unmarshal([]byte(reply), &op); status >= 300 {
			t.Fatalf("%s %s: %d %s", method, path, status, reply)
		}
		if op.ID != "" && token == user {
			operations = append(operations, op.ID)
		}
		return op.ID
	}
	// search reads every route, aimed at the claims on the lender's hosts, and returns all that the tenant saw.
	search := func() (seen string) {
		t.Helper()
		var all []endpoint
		for _, p := range s.endpoints() {
			if p.method == http.MethodGet && !strings.Contains(p.path, "/console") {
				all = append(all, endpoint{method: p.method, path: strings.Replace(p.path, "acme-claim", "a-lent", 1)})
				if strings.Contains(p.path, "acme-claim") {
					all = append(all, endpoint{method: p.method, path: strings.Replace(p.path, "acme-claim", "b-lent", 1)})
				}
			}
		}
		for _, id := range operations {
			all = append(all, endpoint{method: http.MethodGet, path: "/v1/operations/" + id})
		}
		for _, p := range all {
			_, reply := s.ask(s.tokens["acme-operator"], p)
			reply = strings.ReplaceAll(reply, `"privateDigest"`, "") // the name of a field of every erasure record
			if i := strings.Index(reply, "private"); i >= 0 {
				t.Errorf("%s shows ...%s", p, reply[max(0, i-80):i+10])
			}
			seen += reply
		}
		return seen
	}
	shows := func(seen string, wanted ...string) {
		t.Helper()
		for _, text := range wanted {
			if !strings.Contains(seen, text) {
				t.Errorf("no reply has %q, so the search proves little", text)
			}
		}
	}

	missing := httptest.NewServer(http.NotFoundHandler())
	defer missing.Close()
	s.create(lender+"/images", fmt.Sprintf(`{"name":"shared",%s,"spec":{"url":"%s/private/os","checksum":"%[2]s/private/sums","tenants":["acme"]}}`, private, missing.URL))
	s.create(lender+"/pools", `{"name":"lent",`+private+`,"spec":{"selector":"private","level":"cleared","tenants":{"acme":{}}}}`)
	s.finish(s.create(lender+"/hosts", `{"name":"a-host",`+private+`,"spec":{"bmc":{"address":"fake://lent"}}}`), api.OperationSucceeded)
	// The second host runs the agent, so that hostd fetches the image for it.
	s.finish(must(s.client.Hosts(acme).Delete(t.Context(), "acme-locked", api.DeleteOptions{Force: true}, api.Preconditions{}))(t).ID, api.OperationSucceeded)
	s.finish(s.create(lender+"/hosts", fmt.Sprintf(`{"name":"b-host",%s,"spec":{"bmc":{"address":%q}},"login":{"username":%q,"password":%q}}`,
		private, s.rack.Hosts[1].BMC, sim.Username, s.bmcPassword())), api.OperationSucceeded)
	for name, ends := range map[string]api.OperationState{"a": api.OperationSucceeded, "b": api.OperationFailed} {
		s.finish(do(owner, "POST", lender+"/hosts/"+name+"-host/clean", `{"mode":"metadata"}`), api.OperationSucceeded)
		operations = append(operations, s.create(lab+"/claims", fmt.Sprintf(`{"name":"%s-lent","spec":{"pool":"lent","host":"%[1]s-host","image":"shared"}}`, name)))
		s.finish(operations[len(operations)-1], ends)
	}
	s.finish(do(owner, "POST", lender+"/hosts/a-host/power", `{"action":"off","hard":true}`), api.OperationSucceeded)
	do(owner, "PATCH", lender+"/hosts/a-host", `{"spec":{"maintenance":"private: note (by token:acme-user)"}}`)
	do(user, "POST", lab+"/claims/a-lent/rebuild", `{}`)
	shows(search(), "maintenance began", "the end of maintenance", `"power requested"`, "rebuild requested (by token:acme-user)", `"code":"ImageInvalid"`)

	_, events := s.ask(owner, endpoint{method: http.MethodGet, path: lender + "/hosts/a-host/events"})
	shows(events, "private: note", "(by token:private-token)", `"rebuild requested"`)

	s.finish(do(owner, "DELETE", lender+"/hosts/a-host?evict=true", ""), api.OperationSucceeded)
	s.finish(do(user, "DELETE", lab+"/claims/b-lent?force=true", ""), api.OperationSucceeded)
	shows(search(), "its host was deleted")
}
