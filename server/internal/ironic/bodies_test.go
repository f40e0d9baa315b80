package ironic

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestBodiesAndTheirLimits(t *testing.T) {
	extra := func(value string) string { return `{"driver": "fake-hardware", "extra": {"a": ` + value + `}}` }
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	padded := func(size int) string { return extra("1") + strings.Repeat(" ", size-len(extra("1"))) }
	withRig(t, func(r *rig) {
		for _, c := range []struct {
			body   string
			status int
			says   string
		}{
			{padded(maxBody), http.StatusCreated, ""},
			{padded(maxBody + 1), http.StatusRequestEntityTooLarge, "larger than 1 MiB"},
			{extra(nested(30)), http.StatusCreated, ""},
			{extra(nested(31)), http.StatusRequestEntityTooLarge, "more than 32 levels"},
			{extra("[" + strings.Repeat("0,", maxValues) + "0]"), http.StatusRequestEntityTooLarge, "more than 200000 JSON values"},
			{extra(`{"` + strings.Repeat("k", 1025) + `": 1}`), http.StatusRequestEntityTooLarge, "more than 1024 bytes"},
			{extra(`"` + strings.Repeat("x", 127<<10) + `"`), http.StatusCreated, ""},
			{extra(`"` + strings.Repeat("x", 128<<10) + `"`), http.StatusRequestEntityTooLarge, "128 KiB"},
			{extra(`"` + "\xff" + `"`), http.StatusBadRequest, "UTF-8"},
			{extra("1") + "{}", http.StatusBadRequest, "not valid JSON"},
			{`{"driver": "fake-hardware", "colour": 1}`, http.StatusBadRequest, "colour"},
			{`{"driver": "fake-hardware", "driver_info": "hunter2"}`, http.StatusBadRequest, "/driver_info"},
			{`{"driver": "fake-hardware", "driver_info": {"ipmi_password": hunter2}}`, http.StatusBadRequest, "not valid JSON"},
		} {
			r.check(r.send("POST", "/nodes", c.body), c.status, c.says)
		}
		r.check(r.send("PUT", "/nodes/a/states/provision", strings.Repeat(" ", api.MaxRequestBytes+1)), http.StatusRequestEntityTooLarge, "24 MiB")
		expect.Equal(t, "a password was repeated", strings.Contains(r.said.text.String(), "hunter2"), false)
	})
}

func TestABodyHasToBeDeclaredAsJSON(t *testing.T) {
	withRig(t, func(r *rig) {
		for kind, status := range map[string]int{
			"application/json": http.StatusCreated, "Application/JSON; charset=utf-8": http.StatusCreated, "application/json-patch+json": http.StatusCreated,
			"": http.StatusUnsupportedMediaType, "text/plain": http.StatusUnsupportedMediaType, "application/x-www-form-urlencoded": http.StatusUnsupportedMediaType,
		} {
			request := httptest.NewRequest(http.MethodPost, "/v1/nodes", strings.NewReader(`{"driver": "fake-hardware"}`))
			request.Header.Set("Content-Type", kind)
			expect.Equal(t, kind, r.do(request).status, status)
		}
	})
}
