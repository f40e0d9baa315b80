package client

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

var (
	lab  = api.Scope{Tenant: "t", Namespace: "n"}
	none api.Preconditions
)

// socket is relative, and holds characters that mean something in a URL.
const socket = "host%d #?.sock"

func listen(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Error(err)
		return nil
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func connect(t *testing.T, config Config) *Client {
	t.Helper()
	c, err := New(config)
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	t.Chdir(t.TempDir())
	listen(t, handler)
	return connect(t, Config{Server: "unix://" + socket})
}

func reply(w http.ResponseWriter, body any) { _ = json.NewEncoder(w).Encode(body) }

func refuse(w http.ResponseWriter, code api.Code) {
	w.WriteHeader(code.HTTPStatus())
	reply(w, api.Errorf(code, "refused").Problem())
}

func host(name string) api.Host { return api.Host{Meta: api.Meta{Ref: lab.Ref(name)}} }

func errOf[T any](_ T, err error) error { return err }

func TestRequests(t *testing.T) {
	seen := make(chan string, 1)
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- strings.Join(strings.Fields(fmt.Sprintln(r.Method, strings.Replace(r.RequestURI, "/v1/tenants/t/namespaces/n", "NS", 1),
			r.Header.Get("Idempotency-Key"), r.Header.Get("Content-Type"), string(body))), " ")
		reply(w, struct{}{})
	})
	check := func(err error, want string) {
		t.Helper()
		expect.NoError(t, err)
		if got := <-seen; got != want {
			t.Errorf("sent %s\nwant %s", got, want)
		}
	}
	ctx, hosts, pre := t.Context(), c.Hosts(lab), api.Preconditions{IdempotencyKey: "k", UID: "u"}
	check(errOf(hosts.Get(ctx, "a")), "GET NS/hosts/a")
	check(errOf(hosts.Inventory(ctx, "a")), "GET NS/hosts/a/inventory")
	check(errOf(c.Operation(ctx, "id")), "GET /v1/operations/id")
	check(errOf(c.Images(api.Scope{}).List(ctx, api.ListOptions{Selector: "a=b&c", Limit: 5, After: "t/n/x"})),
		"GET /v1/images?after=t%2Fn%2Fx&limit=5&selector=a%3Db%26c")
	check(errOf(c.Tombstones(api.Scope{Tenant: "t"}).List(ctx, api.ListOptions{})), "GET /v1/tenants/t/tombstones")
	check(errOf(c.Credentials(lab).Create(ctx, api.NewCredential{
		NewMeta: api.NewMeta{Name: "c"}, Spec: api.CredentialSpec{Username: "u", Password: "p"},
	}, pre)), `POST NS/credentials k application/json {"name":"c","spec":{"username":"u","password":"p"}}`)
	check(errOf(hosts.Patch(ctx, "a", Patch{Labels: map[string]*string{"x": nil}, Spec: map[string]any{"protected": false}, Version: 7}, pre)),
		`PATCH NS/hosts/a k application/merge-patch+json {"labels":{"x":null},"spec":{"protected":false},"version":7,"uid":"u"}`)
	check(errOf(hosts.Delete(ctx, "a", api.DeleteOptions{}, none)), "DELETE NS/hosts/a")
	check(errOf(hosts.Delete(ctx, "a", api.DeleteOptions{Deadline: time.Minute, Wipe: true, Evict: true}, pre)),
		"DELETE NS/hosts/a?deadline=1m0s&evict=true&uid=u&wipe=true k")
	check(errOf(hosts.Delete(ctx, "a", api.DeleteOptions{Force: true, KeepRunning: true}, none)), "DELETE NS/hosts/a?force=true&keepRunning=true")
	check(errOf(hosts.Provision(ctx, "a", api.Provision{Image: "i"}, pre)), `POST NS/hosts/a/provision?uid=u k application/json {"image":"i"}`)
	check(errOf(hosts.Rebuild(ctx, "a", api.Provision{}, none)), `POST NS/hosts/a/rebuild application/json {}`)
	check(errOf(hosts.Clean(ctx, "a", api.Clean{Mode: api.CleanFull}, none)), `POST NS/hosts/a/clean application/json {"mode":"full"}`)
	check(errOf(hosts.Power(ctx, "a", api.SetPower{Action: api.Reboot}, none)), `POST NS/hosts/a/power application/json {"action":"reboot"}`)
	check(errOf(hosts.Deprovision(ctx, "a", none)), "POST NS/hosts/a/deprovision")
	check(errOf(hosts.Register(ctx, "a", none)), "POST NS/hosts/a/register")
	check(errOf(hosts.Adopt(ctx, "a", none)), "POST NS/hosts/a/adopt")
	check(errOf(hosts.Inspect(ctx, "a", none)), "POST NS/hosts/a/inspect")
	check(errOf(hosts.Retry(ctx, "a", none)), "POST NS/hosts/a/retry")
	check(errOf(hosts.Abort(ctx, "a", none)), "POST NS/hosts/a/abort")
}

func TestBadRequestIsNotSent(t *testing.T) {
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s", r.URL) })
	ctx := t.Context()
	for _, name := range []string{"", "..", "a/provision", "a?force=true"} {
		expect.Code(t, errOf(c.Hosts(lab).Delete(ctx, name, api.DeleteOptions{}, none)), api.CodeInvalid, "name")
	}
	expect.Code(t, errOf(c.Hosts(api.Scope{Namespace: "n"}).Get(ctx, "a")), api.CodeInvalid, "name")
	expect.Code(t, errOf(c.Hosts(lab).Abort(ctx, "a", api.Preconditions{IdempotencyKey: "a\nb"})), api.CodeInvalid, "idempotency key")
	huge := api.Provision{FirstBoot: api.FirstBoot{UserData: make([]byte, api.MaxRequestBytes/4*3)}}
	expect.Code(t, errOf(c.Hosts(lab).Provision(ctx, "a", huge, none)), api.CodeTooLarge, "limit")
}

func TestBadReplies(t *testing.T) {
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		code    api.Code
		text    string
	}{
		"problem":  {func(w http.ResponseWriter, _ *http.Request) { refuse(w, api.CodeProtected) }, api.CodeProtected, "refused"},
		"proxy":    {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }, api.CodeUnavailable, "502"},
		"stranger": {http.NotFound, api.CodeInternal, "not as hostd does"},
		"redirect": {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/x", http.StatusFound) }, api.CodeInternal, "302"},
		"html":     {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }, api.CodeInternal, "cannot read"},
		"cut":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, api.CodeUnavailable, "may have taken effect"},
		"large":    {func(w http.ResponseWriter, _ *http.Request) { reply(w, strings.Repeat("x", 2000)) }, api.CodeTooLarge, "1000 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			c := serve(t, test.handler)
			c.maxReply = 1000
			expect.Code(t, errOf(c.Hosts(lab).Get(t.Context(), "a")), test.code, test.text)
		})
	}
}

func TestDeadlines(t *testing.T) {
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := c.Operation(ctx, "id")
	if !errors.Is(err, context.DeadlineExceeded) || !api.HasCode(err, api.CodeTimeout) {
		t.Errorf("the caller's deadline gave %v", err)
	}
	c.config.Timeout = 10 * time.Millisecond
	expect.Code(t, errOf(c.Operation(t.Context(), "id")), api.CodeUnavailable, "did not answer within 10ms")
}

func TestDaemonNotRunning(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := connect(t, Config{Server: "unix://none.sock"}).Operation(t.Context(), "id")
	expect.Code(t, err, api.CodeUnavailable, "hostd is not running at unix://none.sock")
	expect.Code(t, err, api.CodeUnavailable, "hostd --data-dir")
	_, err = connect(t, Config{Server: "unix://" + strings.Repeat("x", 200)}).Operation(t.Context(), "id")
	expect.Code(t, err, api.CodeInvalid, "limit is 107")
}

func TestConfig(t *testing.T) {
	for text, config := range map[string]Config{
		`"http://localhost"`: {Server: "http://localhost", Token: "t"},
		`"/run/hostd.sock"`:  {Server: "/run/hostd.sock"},
		`"unix://"`:          {Server: "unix://"},
		"cannot hold a log":  {Server: "https://u:p@localhost"},
		"no PEM":             {Server: "https://localhost", CACert: "x"},
		"64 hex digits":      {Server: "https://localhost", Fingerprint: "sha256:00"},
		"line break":         {Token: "t\n"},
	} {
		expect.Code(t, errOf(New(config)), api.CodeInvalid, text)
	}
	// The transport is checked itself because Go reads the proxy variables only once.
	if _, transport, _ := newTransport(Config{Server: "unix://x"}); transport.Proxy != nil {
		t.Error("a Unix socket is reached through a proxy")
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply(w, api.Operation{ID: r.Header.Get("Authorization")})
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	der := server.Certificate().Raw
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	right, wrong := fmt.Sprintf("SHA256:%X", sha256.Sum256(der)), "sha256:"+strings.Repeat("0", 64)
	for _, test := range []struct {
		ca, pin string
		code    api.Code
	}{
		{ca, "", ""}, {"", right, ""}, {ca, right, ""},
		{"", "", api.CodeCertificateInvalid}, {"", wrong, api.CodeCertificateChanged}, {ca, wrong, api.CodeCertificateChanged},
	} {
		op, err := connect(t, Config{Server: server.URL + "/", Token: "t", CACert: test.ca, Fingerprint: test.pin}).Operation(t.Context(), "id")
		if test.code != "" {
			expect.Code(t, err, test.code, server.URL)
		} else if err != nil || op.ID != "Bearer t" {
			t.Errorf("pin %q: got %q, %v", test.pin, op.ID, err)
		}
	}
}

// pager lists hosts named 0 to total-1.
func pager(total int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("after"))
		limit, err := strconv.Atoi(r.FormValue("limit"))
		if err != nil {
			limit = api.MaxPageSize
		}
		page := api.List[api.Host]{Version: uint64(100 + from)}
		for i := from; i < min(total, from+limit); i++ {
			page.Items = append(page.Items, host(strconv.Itoa(i)))
		}
		if from+limit < total {
			page.Next = strconv.Itoa(from + limit)
		}
		reply(w, page)
	}
}

func TestAll(t *testing.T) {
	c := serve(t, pager(7))
	check := func(o api.ListOptions) {
		t.Helper()
		var names []string
		for h, err := range c.Hosts(lab).All(t.Context(), o) {
			expect.NoError(t, err)
			names = append(names, h.Name)
		}
		if !slices.Equal(names, strings.Fields("0 1 2 3 4 5 6")) {
			t.Errorf("got %v", names)
		}
	}
	check(api.ListOptions{})
	check(api.ListOptions{Limit: 3})
	c.maxReply = 1000 // two or three hosts
	check(api.ListOptions{})
}

func TestAllEndsOnAListThatGoesRound(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) { reply(w, api.List[api.Host]{Next: "a"}) })
	var last error
	for _, err := range c.Hosts(lab).All(t.Context(), api.ListOptions{}) {
		last = err
	}
	expect.Code(t, last, api.CodeInternal, "does not advance")
}
