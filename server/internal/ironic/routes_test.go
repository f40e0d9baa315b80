package ironic

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// example is a request that leads to the route.
func (route route) example() (method, path, body string) {
	method, path, found := strings.Cut(route.pattern, " ")
	if !found {
		method, path = http.MethodPost, route.pattern
	}
	return method, regexp.MustCompile(`\{\w+\}|$`).ReplaceAllStringFunc(path, func(wildcard string) string {
		if wildcard == "" && !strings.HasSuffix(path, "/") {
			return ""
		}
		return "x"
	}), ""
}

func TestAWrongMethodIsToldTheRightOnes(t *testing.T) {
	withRig(t, func(r *rig) {
		for path, want := range map[string]string{"/v1": "GET", "/nodes": "GET, POST", "/nodes/a": "GET, PATCH, DELETE", "/nodes/a/maintenance": "PUT, DELETE"} {
			got := r.send("OPTIONS", path, "")
			r.check(got, http.StatusMethodNotAllowed, "takes only "+want)
			expect.Equal(t, path, got.header.Get("Allow"), want)
		}
	})
}

// A client that followed a redirect to the cleaned path would delete the node.
func TestAPathWithDotsLeadsNowhere(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("a")
		for _, path := range []string{"/v1/nodes/a/traits/..", "/v1/nodes/a/traits/%2e%2e", "/v1/nodes/a/.", "/v1/nodes//a", "/v1/nodes/a/vifs/../.."} {
			r.check(r.send("DELETE", path, ""), http.StatusNotFound, "hostd has no path")
		}
		r.node("a")
	})
}
