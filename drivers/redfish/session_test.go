package redfish

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestHandlesShareOneSession(t *testing.T) {
	r := newRig(t)
	var handles []*handle
	var polls sync.WaitGroup
	for range 12 {
		h := r.open()
		handles = append(handles, h)
		polls.Go(func() { expect.Equal(t, "poll", r.power(h), nil) })
	}
	polls.Wait()
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)

	r.target.Login.Password = "another"
	r.fails(r.power(r.open()), api.CodeCredentialsRejected)

	for _, h := range handles {
		expect.Equal(t, "open sessions", r.bmc.Counters().OpenSessions, 1)
		r.must(h.Close(t.Context()))
		r.must(h.Close(t.Context()))
	}
	r.fails(r.power(handles[0]), api.CodeInternal, "closed")
	expect.Equal(t, "open sessions", r.bmc.Counters().OpenSessions, 0)
}

func TestExpiredSessionCostsOneLogin(t *testing.T) {
	r := newRig(t)
	h := r.open()
	r.must(r.power(h))
	r.bmc.ExpireSessions()
	r.must(h.SetPower(t.Context(), api.PowerOn))
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 2)
	expect.Equal(t, "failed logins", r.bmc.Counters().FailedLogins, 0)
	r.bmc.ExpireSessions()
	r.must(h.Close(t.Context()))
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 2)
}

var everyCall = map[string]func(context.Context, *handle) error{
	"Identify":    func(ctx context.Context, h *handle) error { _, err := h.Identify(ctx); return err },
	"Inventory":   func(ctx context.Context, h *handle) error { _, err := h.Inventory(ctx); return err },
	"Survey":      func(ctx context.Context, h *handle) error { _, err := h.Survey(ctx); return err },
	"CheckLogin":  func(ctx context.Context, h *handle) error { return h.CheckLogin(ctx) },
	"Power":       func(ctx context.Context, h *handle) error { _, err := h.Power(ctx); return err },
	"SetPower":    func(ctx context.Context, h *handle) error { return h.SetPower(ctx, api.PowerOn) },
	"Shutdown":    func(ctx context.Context, h *handle) error { return h.Shutdown(ctx) },
	"SetBoot":     func(ctx context.Context, h *handle) error { return h.SetBoot(ctx, drivers.Boot{Device: "cd"}) },
	"InsertMedia": func(ctx context.Context, h *handle) error { return h.InsertMedia(ctx, isoURL) },
	"EjectMedia":  func(ctx context.Context, h *handle) error { return h.EjectMedia(ctx) },
}

// The password changes at each request of each call in turn.
func TestWrongPasswordCostsOneFailedLogin(t *testing.T) {
	for _, query := range []string{"", "auth=basic"} {
		for name, call := range everyCall {
			t.Run(name+" "+query, func(t *testing.T) {
				for n := 1; ; n++ {
					var r *rig
					var public atomic.Bool // the latest request needed no password
					r = newRig(t, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
						if r.bmc.Counters().Requests == n {
							r.bmc.SetPassword("changed")
						}
						public.Store(req.URL.Path == rootPath+"/")
						next.ServeHTTP(w, req)
					})
					r.target.Address.RawQuery, r.target.System = query, bmc.SystemPath
					h := r.open()
					err := call(t.Context(), h)
					if made := r.bmc.Counters().Requests; made < n || made == n && public.Load() {
						r.must(err)
						return
					}
					r.must(h.Close(t.Context()))
					code, want := api.CodeCredentialsRejected, 1
					if query == "" && n == 3 && name != "Survey" && name != "CheckLogin" {
						code, want = api.CodeBMCRefused, 0 // the token of a moment ago is refused, and a call logs in once
					}
					r.fails(err, code)
					expect.Equal(t, "failed logins", r.bmc.Counters().FailedLogins, want)
				}
			})
		}
	}
}

func TestBasicAuthWithoutSessions(t *testing.T) {
	for name, q := range map[string]quirk{
		"not linked": edit("/redfish/v1/", func(d doc) { d["Links"], d["SessionService"] = nil, nil }),
		"not there":  on(http.MethodPost, "/Sessions", answer(404, "")),
		"all taken":  on(http.MethodPost, "/Sessions", answer(400, `{"error":{"code":"Base.1.0.SessionLimitExceeded"}}`)),
	} {
		r := newRig(t, q)
		r.lifecycle()
		expect.Equal(t, name, r.bmc.Counters().Logins, 0)
	}
}

func TestFailedLoginIsNoReasonForBasicAuth(t *testing.T) {
	r := newRig(t)
	h := r.open()
	r.bmc.SetFaults(bmc.Faults{Fail: bmc.CallLogin, FailStatus: 503})
	r.fails(r.power(h), api.CodeBMCBusy)
	r.bmc.SetFaults(bmc.Faults{})
	r.must(r.power(h))
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)
}

func TestLoginRefusals(t *testing.T) {
	r := newRig(t, on(http.MethodGet, "/Systems", answer(403, `{"error":{"code":"Base.1.8.1.PasswordChangeRequired"}}`)))
	r.fails(r.power(r.open()), api.CodeCredentialsRejected, "changed first")

	r = newRig(t, on(http.MethodGet, "/Systems", answer(401, "")))
	r.fails(r.power(r.open()), api.CodeBMCRefused, "?auth=basic")
}

func TestPasswordIsBlamedOnlyWhenTheBMCDoes(t *testing.T) {
	starting := errorWith("IDRAC.1.6.SWC0700", "Not ready.")
	for _, c := range []struct {
		status int
		body   string
		want   api.Code
	}{
		{401, "", api.CodeCredentialsRejected},
		{400, errorWith("iLO.0.10.LoginFailed", ""), api.CodeCredentialsRejected},
		{403, "Invalid username or password", api.CodeCredentialsRejected},
		{400, "", api.CodeBMCRefused},
		{400, errorWith("Oem.1.0.X42", "Still loading."), api.CodeBMCRefused},
		{400, errorWith("Base.1.0.PropertyMissing", "Password"), api.CodeBMCRefused},
		{403, "<html>This address is blocked.</html>", api.CodeBMCRefused},
		{400, starting, api.CodeBMCBusy},
		{401, starting, api.CodeBMCBusy},
	} {
		r := newRig(t, on(http.MethodPost, "/Sessions", answer(c.status, c.body)))
		r.driver.limits.notReady = 0
		err := r.power(r.open())
		r.fails(err, c.want)
		expect.Equal(t, c.body+": blames the credential", strings.Contains(err.Error(), "credential"), c.want == api.CodeCredentialsRejected)
	}
}

func TestStartingBMCIsWaitedFor(t *testing.T) {
	for _, query := range []string{"", "auth=basic"} {
		r := newRig(t)
		r.target.Address.RawQuery = query
		r.bmc.SetFaults(bmc.Faults{Starting: true})
		r.bmc.Observe(func(*http.Request) {
			if r.bmc.Counters().Requests == 4 {
				r.bmc.SetFaults(bmc.Faults{})
			}
		})
		r.must(r.power(r.open()))
	}
}

func TestMissingServiceIsFinalOnlyAtANewAddress(t *testing.T) {
	r := newRig(t, answer(404, ""))
	r.fails(r.power(r.open()), api.CodeUnsupported, "no Redfish service")
	r.target.System, r.target.Trust = bmc.SystemPath, drivers.Trust{Fingerprint: r.bmc.Fingerprint()}
	r.fails(r.power(r.open()), api.CodeBMCRefused, "may be starting")
}
