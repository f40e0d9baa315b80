package ironic

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestWriteFault(t *testing.T) {
	coded := func(code api.Code) error { return api.Errorf(code, `a "reason"`) }
	for _, c := range []struct {
		err    error
		status int
		blame  string
	}{
		{badRequest(`a "reason"`), http.StatusBadRequest, "Client"},
		{fmt.Errorf("wrapped: %w", conflict("busy")), http.StatusConflict, "Client"},
		{coded(api.CodeInvalid), http.StatusBadRequest, "Client"},
		{coded(api.CodeUnsupported), http.StatusBadRequest, "Client"},
		{coded(api.CodeWrongState), http.StatusBadRequest, "Client"},
		{coded(api.CodeUnauthenticated), http.StatusUnauthorized, "Client"},
		{coded(api.CodeProtected), http.StatusForbidden, "Client"},
		{coded(api.CodeGone), http.StatusNotFound, "Client"},
		{coded(api.CodeAlreadyExists), http.StatusConflict, "Client"},
		{coded(api.CodeUnavailable), http.StatusServiceUnavailable, "Server"},
		{errors.New("the disk is full"), http.StatusInternalServerError, "Server"},
	} {
		w := httptest.NewRecorder()
		writeFault(w, c.err)
		// The baremetal CLI needs a string here, with JSON in it.
		var envelope map[string]string
		expect.NoError(t, json.Unmarshal(w.Body.Bytes(), &envelope))
		expect.Equal(t, "the fault", envelope["error_message"], fmt.Sprintf(`{"debuginfo":null,"faultcode":%q,"faultstring":%q}`, c.blame, c.err))
		expect.Equal(t, c.err.Error(), w.Code, c.status)
		expect.Equal(t, "the type", w.Header().Get("Content-Type"), "application/json")
	}
}
