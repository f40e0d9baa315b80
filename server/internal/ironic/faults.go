package ironic

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hostd-project/hostd/api"
)

// fault is an error that is always sent as an HTTP error. An api.Error can be shown on the node instead.
type fault struct {
	status  int
	message string
}

func (f *fault) Error() string { return f.message }

func faultf(status int, format string, args ...any) error {
	return &fault{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return faultf(http.StatusBadRequest, format, args...)
}

func conflict(format string, args ...any) error { return faultf(http.StatusConflict, format, args...) }

// cannot is the error of something that hostd does not do.
func cannot(format string, args ...any) error {
	return api.Errorf(api.CodeUnsupported, format, args...)
}

func invalid(format string, args ...any) error { return api.Errorf(api.CodeInvalid, format, args...) }

// statuses has the codes that are not sent as 400. Clients retry 409 and 503, so those are only for what can pass.
var statuses = map[api.Code]int{
	api.CodeUnauthenticated:  http.StatusUnauthorized,
	api.CodeForbidden:        http.StatusForbidden,
	api.CodeProtected:        http.StatusForbidden,
	api.CodeNotFound:         http.StatusNotFound,
	api.CodeGone:             http.StatusNotFound,
	api.CodeAlreadyExists:    http.StatusConflict,
	api.CodeDuplicateMachine: http.StatusConflict,
	api.CodeConflict:         http.StatusConflict,
	api.CodeInUse:            http.StatusConflict,
	api.CodeInternal:         http.StatusInternalServerError,
	api.CodeUnavailable:      http.StatusServiceUnavailable,
}

func statusOf(err error) int {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.status
	}
	if status, ok := statuses[api.AsError(err).Code]; ok {
		return status
	}
	return http.StatusBadRequest
}

// refusal returns err if it says why a host cannot do what its node's state allows, and otherwise nil.
func refusal(err error) *api.Error {
	if _, ok := errors.AsType[*api.Error](err); !ok {
		return nil
	}
	switch e := api.AsError(err); e.Code {
	case api.CodeForbidden, api.CodeProtected, api.CodeConflict, api.CodeInUse, api.CodeGone, api.CodeUnavailable, api.CodeInternal:
		return nil
	default:
		return e
	}
}

// writeFault sends an error as Ironic does: as JSON within a JSON string.
func writeFault(w http.ResponseWriter, err error) {
	status, blame := statusOf(err), "Client"
	if status >= http.StatusInternalServerError {
		blame = "Server"
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="hostd"`)
	}
	inner := encode(object{"faultcode": encode(blame), "faultstring": encode(err.Error()), "debuginfo": nil})
	writeJSON(w, status, map[string]string{"error_message": string(inner)})
}
