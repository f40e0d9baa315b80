package redfish

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const nextPassword = "next-rd/0123"

func TestCheckLoginTrustsNoOldSession(t *testing.T) {
	r := newRig(t, on(http.MethodPost, "/Sessions", func() quirk {
		refuse, first := answer(401, ""), make(chan struct{}, 2)
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			select {
			case first <- struct{}{}:
				next.ServeHTTP(w, r)
			default:
				refuse(w, r, next)
			}
		}
	}()))
	h := r.open()
	r.must(r.power(h))
	r.must(h.CheckLogin(t.Context()))
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 2)
	expect.Equal(t, "open sessions", r.bmc.Counters().OpenSessions, 1)
	r.fails(h.CheckLogin(t.Context()), api.CodeCredentialsRejected, "locked")
}

func TestResourceThatRefusesEverySessionLeaksNone(t *testing.T) {
	r := newRig(t, on(http.MethodGet, "/SecureBoot", answer(401, "")))
	h := r.open()
	for range 3 {
		_, err := h.Inventory(t.Context())
		r.must(err)
	}
	expect.Equal(t, "open sessions", r.bmc.Counters().OpenSessions, 1)
}

func TestFullTableWithoutBasicAuth(t *testing.T) {
	var basic atomic.Int32
	r := newRig(t,
		on(http.MethodPost, "/Sessions", atFirst(2, answer(503, `{"error":{"@Message.ExtendedInfo":[{"MessageId":"IDRAC.2.1.RAC0218"}]}}`))),
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Authorization") != "" && r.URL.Path != rootPath+"/" {
				basic.Add(1)
			}
			r.Header.Del("Authorization")
			next.ServeHTTP(w, r)
		})
	h := r.open()
	r.fails(r.power(h), api.CodeBMCBusy, "no session to spare")
	r.fails(r.power(h), api.CodeBMCBusy, "no session to spare")
	expect.Equal(t, "tries with basic auth", basic.Load(), 1)
	r.must(r.power(h))
}

func TestChangePassword(t *testing.T) {
	const mustChange = `{"error":{"code":"Base.1.8.1.PasswordChangeRequired"}}`
	accounts := func(method string, q quirk) quirk {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == method && strings.HasPrefix(r.URL.Path, accountsPath+"/") {
				q(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		}
	}
	var r *rig
	for name, c := range map[string]struct {
		factory bool
		quirks  []quirk
	}{
		"plain":               {},
		"no reply":            {quirks: []quirk{accounts(http.MethodPatch, runThenCutOff)}},
		"factory":             {factory: true},
		"factory, no session": {true, []quirk{on(http.MethodPost, "/Sessions", atFirst(2, answer(401, mustChange)))}},
		"factory, nothing shown": {true, []quirk{substitute(`"MessageId"`, `"MessageArgs":["`+accountsPath+`/1"],"MessageId"`), accounts(http.MethodGet, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.Path = systemsPath
			next.ServeHTTP(w, r)
		}), on(http.MethodGet, "/AccountService", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.Path = systemsPath
			next.ServeHTTP(w, r)
		})}},
		"only by an action": {quirks: []quirk{
			accounts(http.MethodPatch, answer(405, "")),
			accounts(http.MethodGet, edit("", func(d doc) { d["Actions"] = doc{"#ManagerAccount.ChangePassword": doc{"target": "/change"}} })),
			on(http.MethodPost, "/change", func(_ http.ResponseWriter, req *http.Request, _ http.Handler) {
				var body struct{ NewPassword, SessionAccountPassword string }
				if json.NewDecoder(req.Body).Decode(&body) == nil && body.SessionAccountPassword == password {
					r.bmc.SetPassword(api.Secret(body.NewPassword))
				}
			}),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r = newRig(t, c.quirks...)
			r.bmc.SetFaults(bmc.Faults{PasswordChangeRequired: c.factory})
			h := r.open()
			if c.factory {
				r.fails(h.CheckLogin(t.Context()), api.CodeCredentialsRejected, "changed first")
			}
			r.must(h.ChangePassword(t.Context(), nextPassword))
			expect.Equal(t, "password", r.bmc.Login().Password.Reveal(), nextPassword)
			r.must(h.Close(t.Context()))
			expect.Equal(t, "open sessions", r.bmc.Counters().OpenSessions, 0)
			r.target.Login.Password = nextPassword
			r.must(r.open().CheckLogin(t.Context()))
			expect.Equal(t, "failed logins", r.bmc.Counters().FailedLogins, 0)
		})
	}
}

func TestPasswordThatIsNotChanged(t *testing.T) {
	for code, q := range map[api.Code]quirk{
		api.CodeBMCRefused: on(http.MethodPatch, "", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			body, _ := io.ReadAll(r.Body)
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(doc{"error": doc{"message": "Too weak: " + string(body)}})
		}),
		api.CodeBMCUnreachable: on(http.MethodPatch, "", cutOff),
		api.CodeUnsupported:    substitute(`("UserName": ?")admin`, "${1}somebody"),
	} {
		r := newRig(t, q)
		r.fails(r.open().ChangePassword(t.Context(), nextPassword), code)
		expect.Equal(t, "password", r.bmc.Login().Password.Reveal(), password)
	}
}

func TestResetBMC(t *testing.T) {
	lacks := func(word string) quirk {
		return on(http.MethodPost, "Manager.Reset", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), word) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(strings.NewReader(`{"ResetType":"GracefulRestart"}`))
			next.ServeHTTP(w, r)
		})
	}
	for name, q := range map[string]quirk{
		"graceful":        lacks("GracefulRestart"),
		"only by force":   lacks("ForceRestart"),
		"takes no type":   lacks("{}"),
		"goes at once":    on(http.MethodPost, "Manager.Reset", runThenCutOff),
		"lost its system": edit("/Systems", func(d doc) { d["Members"] = nil }),
		"lost its links":  edit(rootPath+"/", func(d doc) { clear(d); d["@odata.id"] = rootPath }),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, q)
			r.must(r.bmc.SetPower(api.PowerOn))
			r.must(r.open().ResetBMC(t.Context()))
			expect.Equal(t, "restarts", r.bmc.Counters().Resets, 1)
			expect.Equal(t, "power", r.box.Power(), api.PowerOn)
		})
	}

	r := newRig(t, edit(systemSuffix, func(d doc) { delete(d, "Links") }),
		edit("/Managers", func(d doc) { d["Members"] = append(d["Members"].([]any), "/other") }),
		on(http.MethodGet, "/other", answer(200, `{"ManagerType":"BMC"}`)))
	r.fails(r.open().ResetBMC(t.Context()), api.CodeUnsupported, "which of its managers")
}
