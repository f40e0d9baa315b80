package ironic

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func portJSON(node object, mac string, more ...string) string {
	return members(fmt.Sprintf(`"node_uuid": %s, "address": %q`, node["uuid"], mac), more)
}

func TestTheFirstPortThatBootsIsTheHostsMAC(t *testing.T) {
	const first, second, third, other = "52:54:00:00:00:01", "52:54:00:00:00:02", "52:54:00:00:00:03", "52:54:00:00:00:04"
	withRig(t, func(r *rig) {
		r.add("a")
		add := func(mac string, more ...string) string {
			r.pass(time.Second)
			return "/ports/" + r.must(http.StatusCreated, "POST", "/ports", portJSON(r.node("a"), mac, more...)).text("uuid")
		}
		p1 := add(first, `"pxe_enabled": false`)
		expect.Equal(t, "the MAC with no port that boots", r.host("a").Spec.MAC, "")
		p2, p3 := add(second), add(third)
		for _, c := range []struct{ method, path, body, want string }{
			{"GET", p1, "", second},
			{"PATCH", p2, `[{"op": "replace", "path": "/address", "value": "` + other + `"}]`, other},
			{"PATCH", p1, `[{"op": "replace", "path": "/pxe_enabled", "value": "True"}]`, first},
			{"DELETE", p1, "", other},
			{"DELETE", p2, "", third},
			{"DELETE", p3, "", ""},
		} {
			got := r.send(c.method, c.path, c.body)
			expect.Equal(t, "the MAC after "+c.method+" "+c.body+got.body, r.host("a").Spec.MAC, c.want)
		}
	})
}

func TestPortsOutliveARestartAndGoWithTheirNode(t *testing.T) {
	const mac = "52:54:00:00:00:01"
	withRig(t, func(r *rig) {
		r.add("a")
		r.add("b")
		made := r.send("POST", "/ports", portJSON(r.node("a"), mac, `"name": "eth0", "extra": {"a": 1}, "is_smartnic": true`))
		path := "/ports/" + r.check(made, http.StatusCreated, `"name":"eth0"`, `"extra":{"a":1}`, `"is_smartnic":true`).text("uuid")
		r.restart()
		expect.Equal(t, "the port", r.send("GET", path, "").body, made.body)
		r.check(r.send("POST", "/ports", portJSON(r.node("b"), mac)), http.StatusConflict, mac)

		r.must(http.StatusNoContent, "DELETE", "/nodes/a", "")
		r.must(http.StatusNotFound, "GET", path, "")
		r.must(http.StatusCreated, "POST", "/ports", portJSON(r.node("b"), mac))
		expect.Equal(t, "the owner", r.pages("/ports?fields=node_uuid&address="+mac, "ports", "node_uuid"), r.node("b").text("uuid"))
	})
}
