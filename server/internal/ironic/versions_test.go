package ironic

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/server/internal/access"
)

func TestNegotiate(t *testing.T) {
	for _, c := range []struct{ own, standard, want string }{
		{"", "", "1.11"},
		{"1.11", "", "1.11"},
		{"1.89", "", "1.89"},
		{" Latest ", "", "1.89"},
		{"", "baremetal 1.50", "1.50"},
		{"", "compute 2.1, baremetal latest", "1.89"},
		{"1.20", "compute 2.1", "1.20"},
		{"1.20", "baremetal 1.30", "1.30"},
		{"1.10", "", ""},
		{"1.90", "", ""},
		{"1.109", "", ""},
		{"2.50", "", ""},
		{"50", "", ""},
		{"1.+50", "", ""},
		{"1.50", "baremetal 1.109", ""},
	} {
		request, reply := http.Header{}, http.Header{}
		request.Set(versionHeader, c.own)
		request.Set("OpenStack-API-Version", c.standard)
		err, what := negotiate(reply, request), c.own+" and "+c.standard
		expect.Equal(t, what, reply.Get(versionHeader), c.want)
		expect.Equal(t, what+" is refused", err != nil && statusOf(err) == http.StatusNotAcceptable, c.want == "")
		// The baremetal CLI reads the range from a refusal.
		expect.Equal(t, what, reply.Get("X-OpenStack-Ironic-API-Minimum-Version")+" "+reply.Get("X-OpenStack-Ironic-API-Maximum-Version"), "1.11 1.89")
	}
}

func TestOnlyTheVersionDocumentsNeedNoLogin(t *testing.T) {
	withRig(t, func(r *rig) {
		r.front = New(Config{Provisioner: r.p, Scope: r.scope, Identify: func(*http.Request) (access.Caller, error) {
			return access.Caller{}, api.Errorf(api.CodeUnauthenticated, "no token")
		}})
		for _, path := range []string{"/", "/v1", "/v1/"} {
			got := r.do(httptest.NewRequest(http.MethodGet, "https://front.test:6385"+path, nil))
			r.check(got, http.StatusOK, `"min_version":"1.11","version":"1.89"`, `{"href":"https://front.test:6385/v1/","rel":"self"}`)
		}
		for _, route := range routes()[2:] {
			got := r.send(route.example())
			expect.Equal(t, route.pattern, got.status, http.StatusUnauthorized)
			expect.Equal(t, route.pattern, got.header.Get("WWW-Authenticate"), `Basic realm="hostd"`)
		}
	})
}
