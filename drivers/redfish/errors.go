package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// failure keeps our words apart from the BMC's, which may hold a secret.
type failure struct {
	code  api.Code
	what  string
	quote string // from the BMC; shown only by explain

	// Set if the BMC answered with an error.
	status int
	ids    []string // the last part of each message id, as registries and versions vary
	hints  string   // all the text of the error, for finding a parameter's name
}

func (f *failure) Error() string { return f.what }

func failf(code api.Code, format string, args ...any) *failure {
	return &failure{code: code, what: fmt.Sprintf(format, args...)}
}

func (f *failure) hasID(ids ...string) bool {
	return slices.ContainsFunc(f.ids, func(id string) bool { return slices.Contains(ids, id) })
}

// refusal returns err if it is an error reply with one of the statuses.
func refusal(err error, statuses ...int) *failure {
	if f, ok := errors.AsType[*failure](err); ok && slices.Contains(statuses, f.status) {
		return f
	}
	return nil
}

// message is an entry of @Message.ExtendedInfo. Keys match in any case, which
// covers iLO 4's MessageID.
type message struct {
	MessageID         string
	Message           string
	MessageArgs       []string
	RelatedProperties []string
}

// messages is a list, or on iDRAC sometimes a single object.
type messages []message

func (m *messages) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '{' {
		*m = make(messages, 1)
		return decode(data, &(*m)[0])
	}
	return decode(data, (*[]message)(m))
}

// newRefusal reads an error reply of any shape. A body that is not Redfish's
// JSON, such as an HTML page, is left out.
func newRefusal(status int, body []byte) *failure {
	var doc struct {
		Error struct {
			Code    string
			Message string
			Info    messages `json:"@Message.ExtendedInfo"`
		}
		Info messages `json:"@Message.ExtendedInfo"`
	}
	_ = decode(body, &doc) // the status alone still says enough
	f := &failure{status: status, what: strings.TrimSpace(fmt.Sprintf("the BMC answered %d %s", status, http.StatusText(status)))}
	f.add(append(doc.Error.Info, doc.Info...))
	general := f.quote == ""
	specific := f.quote
	f.add(messages{{MessageID: doc.Error.Code, Message: doc.Error.Message}})
	if !general {
		f.quote = specific // the outer message only says to see the inner ones
	}

	switch {
	case f.hasID("PasswordChangeRequired"):
		f.code, f.what = api.CodeCredentialsRejected, "the BMC wants the account's password changed first; change it there, then update the credential"
	case status == http.StatusNotImplemented:
		f.code = api.CodeUnsupported
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status == http.StatusConflict, f.hasID(busyIDs...):
		f.code = api.CodeBMCBusy
	default:
		f.code = api.CodeBMCRefused
	}
	return f
}

// busyIDs mean "not yet", whatever status they come with.
var busyIDs = []string{
	"SessionLimitExceeded", "CreateLimitReachedForResource", "ServiceTemporarilyUnavailable", "ResourceInUse",
	"InvalidOperationForSystemState", "UnableToModifyDuringSystemPOST", // HPE iLO
}

// add takes in the BMC's messages.
func (f *failure) add(list messages) {
	const maxMessages = 16
	for _, m := range list[:min(len(list), maxMessages)] {
		id := m.MessageID[strings.LastIndex(m.MessageID, ".")+1:]
		f.ids = append(f.ids, id)
		f.hints += strings.Join(slices.Concat([]string{" ", m.Message}, m.MessageArgs, m.RelatedProperties), " ")
		text := cmp.Or(m.Message, strings.Join(m.MessageArgs, ", "))
		if id != "" {
			text += " (" + id + ")"
		}
		f.quote = strings.TrimSpace(f.quote + " " + text)
	}
}

// decode is lenient: a field of the wrong type is left empty, and the rest is kept.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || err == nil {
		return nil
	}
	return failf(api.CodeBMCRefused, "the reply is not JSON; check that the address is that of a Redfish BMC")
}

// classify gives any error of this package a code.
func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[*api.Error](err); ok {
		return failf(e.Code, "%s", e.Message)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return failf(api.CodeCancelled, "the call was cancelled")
	case errors.Is(err, context.DeadlineExceeded):
		return failf(api.CodeBMCUnreachable, "the BMC did not answer in time")
	case errors.Is(err, http.ErrSchemeMismatch):
		return failf(api.CodeBMCRefused, "the BMC does not speak TLS on this port; check the port, or add +http to the scheme")
	}
	return &failure{code: api.CodeBMCUnreachable, what: "the BMC cannot be reached; check its address and network", quote: err.Error()}
}

// explain turns err into what the caller may store and show.
func (h *handle) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	f := classify(err)
	text := fmt.Sprintf("cannot %s at %s: %s", doing, h.wire.address.endpoint(), f.what)
	if quote := h.clean(f.quote); quote != "" {
		text += ": " + quote
	}
	return &api.Error{Code: f.code, Message: text, FromBMC: true}
}

func (h *handle) clean(text string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return redact.Text(text, append(h.session.secrets(), h.mediaSecrets...)...)
}
