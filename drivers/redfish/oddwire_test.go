package redfish

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// rewrite changes a reply's headers and bytes on their way out.
func rewrite(change func(http.Header, []byte) []byte) quirk {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		maps.Copy(w.Header(), recorded.Header())
		w.Header().Del("Content-Length")
		body := change(w.Header(), recorded.Body.Bytes())
		w.WriteHeader(recorded.Code)
		_, _ = w.Write(body)
	}
}

func substitute(pattern, with string) quirk {
	re := regexp.MustCompile(pattern)
	return rewrite(func(_ http.Header, body []byte) []byte { return re.ReplaceAll(body, []byte(with)) })
}

// atFirst applies a quirk to so many requests, and to no more.
func atFirst(n int32, q quirk) quirk {
	var seen atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if seen.Add(1) <= n {
			q(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func cutOff(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func runThenCutOff(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func holdOpen(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

func zipped(data []byte) []byte {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = z.Write(data)
	_ = z.Close()
	return out.Bytes()
}

func TestLifecycleOverOddWires(t *testing.T) {
	const notReady = `{"error":{"@Message.ExtendedInfo":[{"MessageId":"IDRAC.2.7.SYS518"}]}}`
	noLocation := rewrite(func(h http.Header, body []byte) []byte { h.Del("Location"); return body })
	needsSlash := func(origin string, status int) quirk {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			path, ok := strings.CutSuffix(r.URL.Path, "/")
			if !ok {
				http.Redirect(w, r, origin+path+"/", status) //nolint:gosec // the redirect under test
				return
			}
			r.URL.Path = path
			next.ServeHTTP(w, r)
		}
	}
	for name, quirks := range map[string][]quirk{
		"absolute links":            {substitute(`"/redfish/`, `"https://127.0.0.1:1/redfish/`)},
		"links without a slash":     {substitute(`("@odata.id": ?")/`, `$1`)},
		"links that end in one":     {needsSlash("", 308), substitute(`"(/redfish/[^"]*[^/"])"`, `"$1/"`)},
		"links as strings":          {substitute(`\{\s*"@odata.id": ?("[^"]*")\s*\}`, `$1`)},
		"a 301 adds a slash":        {needsSlash("", 301)},
		"redirects from behind NAT": {needsSlash("https://127.0.0.1:1", 308)},
		"gzip, unasked":             {rewrite(func(h http.Header, b []byte) []byte { h.Set("Content-Encoding", "gzip"); return zipped(b) })},
		"a BOM and raw NULs":        {substitute(`^\{`, "\ufeff{"), substitute(`Model 1`, "Model 1\x00\n")},
		"no Location":               {noLocation},
		"only the session's id":     {noLocation, on(http.MethodPost, "/Sessions", substitute(`@odata.id`, "x"))},
		"only a token":              {noLocation, on(http.MethodPost, "/Sessions", substitute(`(?s).+`, ""))},
		"a session and no token":    {rewrite(func(h http.Header, b []byte) []byte { h.Del("X-Auth-Token"); return b })},
		"a guarded root":            {atFirst(1, answer(401, ""))},
		"a root without a slash":    {atFirst(1, answer(404, ""))},
		"reads are cut off":         {on(http.MethodGet, systemSuffix, atFirst(2, cutOff))},
		"reads fail now and then":   {on(http.MethodGet, systemSuffix, atFirst(2, answer(502, "<html>")))},
		"not ready for a login":     {atFirst(5, answer(500, notReady))},
		"not ready for a write":     {on(http.MethodPatch, systemSuffix, atFirst(5, answer(500, notReady)))},
		"inserts get no reply":      {on(http.MethodPost, "InsertMedia", runThenCutOff)},
		"resets get no reply":       {on(http.MethodPost, ".Reset", runThenCutOff)},
		"success in an error": {on(http.MethodPost, ".Reset", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			answer(200, `{"error":{"@Message.ExtendedInfo":[{"MessageID":"Base.0.10.Success"}]}}`)(w, r, next)
		})},
		"picky about headers": {func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			h := r.Header.Get
			if h("Accept") != "application/json" || h("OData-Version") != "4.0" || h("Accept-Encoding") != "" ||
				r.ContentLength != 0 && h("Content-Type") != "application/json" {
				w.WriteHeader(http.StatusNotAcceptable)
				return
			}
			next.ServeHTTP(w, r)
		}},
		"pages, the first empty": {on(http.MethodGet, "/Systems", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			answer(200, map[string]string{
				"":        `{"Members":null,"Members@odata.nextLink":"?$skip=1"}`,
				"$skip=1": `{"Members":[null,7,{"@odata.id":"/redfish/v1/Systems/1"}],"@odata.nextLink":"/redfish/v1/Systems?$skip=2"}`,
				"$skip=2": `{"Members":[{"@odata.id":"/redfish/v1/Systems/1/"}]}`,
			}[r.URL.RawQuery])(w, r, next)
		})},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, quirks...)
			r.driver.limits.pause = time.Millisecond
			r.lifecycle()
			expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)
		})
	}
}

func TestWriteThatOutlastsItsRequest(t *testing.T) {
	r := newRig(t, on(http.MethodPost, ".Reset", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		holdOpen(w, r, next)
	}))
	r.driver.limits.request = 500 * time.Millisecond
	r.must(r.open().SetPower(t.Context(), api.PowerOn))
	expect.Equal(t, "power-ons", r.bmc.Counters().PowerOns, 1)
}

func TestLostWriteIsNotBelieved(t *testing.T) {
	var posts atomic.Int32
	r := newRig(t, on(http.MethodPost, "InsertMedia", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		posts.Add(1)
		cutOff(w, r, next)
	}))
	r.driver.limits.confirm = 20 * time.Millisecond
	r.fails(r.open().InsertMedia(t.Context(), isoURL), api.CodeBMCBusy, "inserted")
	expect.Equal(t, "the write is repeated once at most", posts.Load() <= 2, true)
}

func TestWaitForReadinessEnds(t *testing.T) {
	r := newRig(t, answer(500, `{"error":{"code":"IDRAC.2.7.SYS518"}}`))
	r.driver.limits.notReady = 20 * time.Millisecond
	r.fails(r.power(r.open()), api.CodeBMCBusy, "SYS518")

	r = newRig(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	r.fails(r.power(r.open()), api.CodeBMCBusy, "503")
	expect.Equal(t, "requests", r.bmc.Counters().Requests, 1)
}

func TestErrorShapes(t *testing.T) {
	for body, want := range map[string]struct {
		code api.Code
		word string
	}{
		`{"error":{"@Message.ExtendedInfo":[{"MessageID":"iLO.0.10.InvalidOperationForSystemState","MessageArgs":["Power is off"]}]}}`: {api.CodeBMCBusy, "Power is off"},
		`{"error":{"code":"Base.1.5.GeneralError","@Message.ExtendedInfo":{"MessageId":"ResourceInUse","Message":"Wait."}}}`:           {api.CodeBMCBusy, "Wait."},
		`{"error":{"code":"Base.v1_10_3.GeneralError","@Message.ExtendedInfo":[{"MessageId":"SMC.1.0.OemLicenseNotPassed"}]}}`:         {api.CodeUnsupported, "licence"},
		`{"error":{"code":7,"message":"No."}}`:                         {api.CodeBMCRefused, "No."},
		`{"Messages":[{"MessageID":"Base.0.10.X","MessageArgs":[1]}]}`: {api.CodeBMCRefused, "(X)"},
		`<?xml version="1.0"?><html>Forbidden</html>`:                  {api.CodeBMCRefused, "403"},
		"Locked down for " + password + "\n":                           {api.CodeBMCRefused, "Forbidden: Locked down for [hidden]"},
		`{"error":"Locked down"}`:                                      {api.CodeBMCRefused, "Locked down"},
	} {
		r := newRig(t, on(http.MethodGet, systemSuffix, answer(403, body)))
		r.fails(r.power(r.open()), want.code, want.word)
		expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)
	}
}

func TestOldTLSNeedsItsOption(t *testing.T) {
	for name, config := range map[string]*tls.Config{
		"RSA key exchange": {MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}},
		"TLS 1.1":          {MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11},
	} {
		t.Run(name, func(t *testing.T) {
			old := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, `{"RedfishVersion":"1.0.0","PowerState":"On"}`)
			}))
			old.TLS, old.Config.ErrorLog = config, log.New(io.Discard, "", 0)
			old.StartTLS()
			defer old.Close()
			r := newRig(t)
			r.target.Address = &url.URL{Scheme: "redfish", Host: old.Listener.Addr().String(), Path: bmc.SystemPath}
			r.fails(r.power(r.open()), api.CodeBMCRefused, "?tls=legacy")
			r.target.Address.RawQuery = "tls=legacy"
			r.must(r.power(r.open()))
			r.target.Trust.Fingerprint = r.bmc.Fingerprint()
			r.fails(r.power(r.open()), api.CodeCertificateChanged)
		})
	}
}

func TestLegacyTLSIsAdvisedOnlyWhereItHelps(t *testing.T) {
	broken := httptest.NewUnstartedServer(http.NotFoundHandler())
	broken.Config.ErrorLog = log.New(io.Discard, "", 0)
	broken.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, io.ErrNoProgress }}
	broken.StartTLS()
	defer broken.Close()
	hangsUp := httptest.NewUnstartedServer(http.NotFoundHandler())
	hangsUp.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _ = conn.Close() }
	hangsUp.Start()
	defer hangsUp.Close()
	for server, code := range map[*httptest.Server]api.Code{broken: api.CodeBMCRefused, hangsUp: api.CodeBMCUnreachable} {
		r := newRig(t)
		r.target.Address.Host = server.Listener.Addr().String()
		err := r.power(r.open())
		r.fails(err, code, "TLS handshake")
		if strings.Contains(err.Error(), "legacy") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRepliesThatMultiplyAreCutOff(t *testing.T) {
	r := newRig(t, on(http.MethodGet, "/Systems", answer(200, string(zipped(make([]byte, 2*maxBodyBytes))))))
	r.fails(r.power(r.open()), api.CodeBMCRefused, "larger than 4 MiB")

	r = newRig(t, on(http.MethodGet, "/Systems", answer(200, `{"Members":[`+strings.Repeat("{},", 1<<20)+`{}]}`)))
	r.fails(r.power(r.open()), api.CodeBMCRefused, "64 MiB")

	r = newRig(t, on(http.MethodGet, "/big", answer(403, strings.Repeat(",", 1<<16))), edit("/Processors", func(d doc) {
		var members []string
		for i := range maxMembers {
			members = append(members, fmt.Sprintf("/%d/big", i))
		}
		d["Members"] = members
	}))
	_, err := r.open().Inventory(t.Context())
	r.fails(err, api.CodeBMCRefused, "64 MiB")
	if n := r.bmc.Counters().Requests; n > 30 {
		t.Errorf("%d requests", n)
	}
}
