package ironic

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// replyError is an error that a service answered with.
type replyError struct {
	status int
	cause  *api.Error
}

func (e replyError) Error() string { return e.cause.Message }
func (e replyError) Unwrap() error { return e.cause }

// status returns the HTTP status behind err, or zero if there was no reply.
func status(err error) int {
	if e, ok := errors.AsType[replyError](err); ok {
		return e.status
	}
	e, _ := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	return e.Actual
}

// explain gives a code to an error of gophercloud's, whose own text quotes the whole reply.
func (c *conn) explain(service string, err error) error {
	if err == nil {
		return nil
	}
	if own, ok := errors.AsType[*api.Error](err); ok {
		if service == "Keystone" && c.keystone.origin != c.origin {
			return api.Errorf(own.Code, "Keystone's certificate is not trusted; give the host its CA, or add keystone-fingerprint=%s to the address if you have checked it",
				c.keystoneVerifier.Presented())
		}
		return own
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return api.Errorf(api.CodeBMCRefused, "%s's reply is larger than %d MiB", service, maxReplyBytes>>20)
	}
	reply, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return api.Errorf(api.CodeBMCUnreachable, "no usable answer from %s: %s", service, c.hide(cmp.Or(errors.Unwrap(err), err).Error()))
	}
	fault := faultText(reply.Body)
	code, text := api.CodeBMCRefused, cmp.Or(c.hide(fault), http.StatusText(reply.Actual))
	s := reply.Actual
	switch {
	case strings.Contains(fault, "requires a scope of"): // Ironic 21.4 gives this refusal by its policy as 500
		s = http.StatusForbidden
	case s == http.StatusUnauthorized:
		code, text = api.CodeCredentialsRejected, "the login is missing or wrong"
	case strings.HasPrefix(fault, "No valid host was found"): // with 400 or 404, while the node's conductor restarts
		code = api.CodeBMCBusy
	case s == http.StatusNotFound && fault != "" && service == "Ironic":
		code = api.CodeGone
	case s == http.StatusConflict, s == http.StatusTooManyRequests, s == http.StatusServiceUnavailable:
		code = api.CodeBMCBusy
	case s == http.StatusNotFound, s >= 500: // a proxy's 404 says nothing about the node
		code = api.CodeBMCUnreachable
	case s >= 300 && s < 400:
		text = "hostd follows no redirect, so give it the final URL"
	}
	return replyError{s, api.Errorf(code, "%s answered %d: %s", service, reply.Actual, text)}
}

// faultText finds the message in an error of Ironic's, which is JSON in a JSON string.
func faultText(body []byte) string {
	var outer struct {
		Message json.RawMessage `json:"error_message"`
	}
	_ = json.Unmarshal(body, &outer) // any other body has no message
	var text string
	if json.Unmarshal(outer.Message, &text) != nil {
		text = string(outer.Message)
	}
	var inner struct{ Faultstring string }
	_ = json.Unmarshal([]byte(text), &inner)
	text, _, _ = strings.Cut(cmp.Or(inner.Faultstring, text), "\nTraceback")
	return text
}

// hide makes a service's text safe to show.
func (c *conn) hide(text string, more ...string) string {
	more = append(more, c.login.Password.Reveal(), strings.TrimPrefix(c.token, "Basic "))
	return redact.Text(text, append(more, c.private...)...)
}
