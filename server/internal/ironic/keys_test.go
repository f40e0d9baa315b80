package ironic

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestAHostThatComesLaterSharesNoKeyWithANode(t *testing.T) {
	withRig(t, func(r *rig) {
		const mac = "02:00:00:00:aa:01"
		r.add("first")
		uuid := r.check(r.set("first", "/name", `"web"`), http.StatusOK).text("uuid")
		r.must(http.StatusCreated, "POST", "/ports", fmt.Sprintf(`{"node_uuid": %q, "address": %q, "pxe_enabled": false}`, uuid, mac))
		r.addHost("web", "fake://web")
		expect.NoError(t, r.editHost("web", fmt.Sprintf(`{"spec": {"mac": %q}}`, mac)))

		for path, key := range map[string]string{"/nodes": `"web"`, "/ports": mac} {
			if list := r.send("GET", path, "").body; strings.Count(list, key) != 1 {
				t.Errorf("%s should have %s once: %s", path, key, list)
			}
		}
		r.check(r.set(r.host("web").UID, "/name", `"second"`), http.StatusOK)
	})
}
