package ironic

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestTheLimitsOfTraits(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("a")
		var full traitList
		for i := range maxTraits {
			full.Traits = append(full.Traits, fmt.Sprintf("CUSTOM_%02d", i))
		}
		r.must(http.StatusNoContent, "PUT", "/nodes/a/traits/"+strings.Repeat("A", 255), "")
		r.must(http.StatusBadRequest, "PUT", "/nodes/a/traits/"+strings.Repeat("A", 256), "")
		r.must(http.StatusNoContent, "PUT", "/nodes/a/traits", string(encode(full)))
		r.must(http.StatusNoContent, "PUT", "/nodes/a/traits/CUSTOM_07", "")
		r.check(r.send("PUT", "/nodes/a/traits/CUSTOM_MORE", ""), http.StatusBadRequest, "up to 50 traits")
		r.check(r.send("PUT", "/nodes/a/traits", "{}"), http.StatusBadRequest, "lacks the list traits")
		r.check(r.set("a", "/description", `"a patch keeps them"`), http.StatusOK)
		expect.Equal(t, "the traits", string(r.node("a")["traits"]), string(encode(full.Traits)))
	})
}
