package ironic

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestApplyPatch(t *testing.T) {
	type sample struct {
		Extra object `json:"extra"`
		On    flag   `json:"on"`
	}
	for _, c := range []struct{ patch, want string }{
		{`{"op":"add","path":"/extra/b","value":9007199254740993}`, `{"extra":{"a":[1,2],"b":9007199254740993},"on":true}`},
		{`{"op":"add","path":"/extra/a","value":null}`, `{"extra":{"a":null},"on":true}`},
		{`{"op":"add","path":"/extra/a/-","value":3},{"op":"remove","path":"/extra/a/0"}`, `{"extra":{"a":[2,3]},"on":true}`},
		{`{"op":"add","path":"/extra","value":{}},{"op":"add","path":"/extra/x~1y~0","value":1}`, `{"extra":{"x/y~":1},"on":true}`},
		{`{"op":"replace","path":"/on","value":"False"}`, `{"extra":{"a":[1,2]},"on":false}`},
		{`{"op":"remove","path":"/on"},{"op":"remove","path":"/extra"}`, `{"extra":{},"on":false}`},
		{`{"op":"replace","path":"/extra/b","value":1}`, `cannot replace "/extra/b"`},
		{`{"op":"remove","path":"/extra/a"},{"op":"remove","path":"/extra/a"}`, `cannot remove "/extra/a"`},
		{`{"op":"remove","path":"/extra/a/-1"}`, `cannot remove "/extra/a/-1"`},
		{`{"op":"add","path":"/extra/a/3","value":1}`, `cannot add "/extra/a/3"`},
		{`{"op":"add","path":"/extra","value":null},{"op":"add","path":"/extra/b","value":1}`, `cannot add "/extra/b"`},
		{`{"op":"add","path":"/on/b","value":1}`, `cannot add "/on/b"`},
		{`{"op":"add","path":"/Extra","value":{}}`, `"/Extra" is not a field`},
		{`{"op":"add","path":"/extra","value":7}`, `a JSON number does not fit at "/extra"`},
		{`{"op":"add","path":"/on","value":"maybe"}`, `neither true nor false`},
	} {
		var p patch
		expect.NoError(t, json.Unmarshal([]byte("["+c.patch+"]"), &p))
		before := sample{object{"a": json.RawMessage("[1,2]")}, true}
		if after, err := applyPatch(p, before, sample{}); err != nil {
			expect.Text(t, err.Error(), c.want)
		} else {
			expect.Equal(t, c.patch, string(encode(after)), c.want)
		}
		expect.Equal(t, "what was patched", string(encode(before)), `{"extra":{"a":[1,2]},"on":true}`)
	}
}

func TestTheLimitsOfAPatch(t *testing.T) {
	const one = `{"op": "add", "path": "/extra/a", "value": 1}`
	withRig(t, func(r *rig) {
		r.add("a")
		r.must(http.StatusOK, "PATCH", "/nodes/a", "["+strings.Repeat(one+",", maxOperations-1)+one+"]")
		r.check(r.send("PATCH", "/nodes/a", "["+strings.Repeat(one+",", maxOperations)+one+"]"), http.StatusBadRequest, "up to 256 operations")
		r.check(r.set("a", "/extra/a", strings.Repeat(`{"a":`, 20)+"1"+strings.Repeat("}", 20)), http.StatusOK)
		r.check(r.set("a", "/extra"+strings.Repeat("/a", maxPathDepth), "1"), http.StatusBadRequest, "up to 16 parts")
		r.check(r.set("a", "/extra"+strings.Repeat("/a", maxPathDepth-1), "1"), http.StatusOK)
	})
}
