package redfish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// failure keeps our words apart from the BMC's, which may hold a secret.
type failure struct {
	code  api.Code
	what  string
	quote string // from the BMC; shown only by explain
	// fingerprint is that of a certificate that was refused.
	fingerprint string

	badLogin  bool // the BMC counts it towards locking the account
	noService bool // something answers, but not as Redfish does

	// Set if the BMC answered with an error.
	retryAfter time.Duration
	account    string // whose password must be changed first
	status     int
	ids        []string // the last part of each message id, as registries and versions vary
	hints      string   // all the text of the error, for finding a parameter's name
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

// newRefusal reads an error reply of any shape. A body without Redfish's
// messages is quoted as it is, unless it is a web page or has no words.
func newRefusal(resp *http.Response, body []byte) *failure {
	status := resp.StatusCode
	var doc struct {
		Error struct {
			Code    string
			Message string
			Info    messages `json:"@Message.ExtendedInfo"`
		}
		Info     messages `json:"@Message.ExtendedInfo"`
		Messages messages // iLO 4
	}
	_ = decode(body, &doc) // the status alone still says enough
	f := &failure{status: status, what: strings.TrimSpace(fmt.Sprintf("the BMC answered %d %s", status, http.StatusText(status)))}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16); err == nil && (status >= 500 || status == http.StatusTooManyRequests) {
		f.retryAfter = time.Duration(seconds) * time.Second
	}
	f.add(slices.Concat(doc.Error.Info, doc.Info, doc.Messages))
	specific := f.quote
	f.add(messages{{MessageID: doc.Error.Code, Message: doc.Error.Message}})
	f.quote = cmp.Or(specific, f.quote) // beside inner messages, the outer one only says to see them
	if text := strings.TrimSpace(string(body)); f.quote == "" && isProse(text) {
		f.quote, f.hints = text, text
	}

	switch {
	case f.hasID(mustChangeID):
		f.code, f.what = api.CodeCredentialsRejected, mustChangeText
	case f.hasID("OemLicenseNotPassed", "LicenseKeyRequired", "LicenseRequired"): // Supermicro, iLO, the standard
		f.code, f.what = api.CodeUnsupported, "the BMC has no licence for this"
	case strings.Contains(strings.ToLower(f.hints), "lockdown mode"): // iDRAC
		f.code, f.what = api.CodeBMCRefused, "the BMC is in lockdown, which blocks every change; turn System Lockdown off there"
	case status == http.StatusNotImplemented:
		f.code = api.CodeUnsupported
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status == http.StatusConflict, f.hasID(busyIDs...), f.hasID(notReadyIDs...):
		f.code = api.CodeBMCBusy
	default:
		f.code = api.CodeBMCRefused
	}
	return f
}

func isProse(text string) bool {
	return utf8.ValidString(text) && !strings.HasPrefix(text, "<") && strings.ContainsFunc(text, unicode.IsLetter)
}

const (
	mustChangeID   = "PasswordChangeRequired"
	mustChangeText = "the BMC wants the account's password changed first; use `hostctl credential rotate`, or change it there and update the credential"
)

// notReadyIDs mean that the request was not run, and will be soon. SYS518 and SWC0700 are iDRAC's.
var notReadyIDs = []string{"SYS518", "SWC0700", "ServiceTemporarilyUnavailable"}

// busyIDs mean "not yet", whatever status they come with.
var busyIDs = []string{
	"ServiceShuttingDown", "SessionLimitExceeded", "CreateLimitReachedForResource", "ResourceInUse",
	"InvalidOperationForSystemState", "UnableToModifyDuringSystemPOST", // HPE iLO
}

// add takes in the BMC's messages.
func (f *failure) add(list messages) {
	const maxMessages = 16
	for _, m := range list[:min(len(list), maxMessages)] {
		id := m.MessageID[strings.LastIndex(m.MessageID, ".")+1:]
		f.ids = append(f.ids, id)
		if id == mustChangeID && len(m.MessageArgs) > 0 {
			f.account = m.MessageArgs[0]
		}
		f.hints += strings.Join(slices.Concat([]string{" ", m.Message}, m.MessageArgs, m.RelatedProperties), " ")
		text := cmp.Or(m.Message, strings.Join(m.MessageArgs, ", "))
		if id != "" {
			text += " (" + id + ")"
		}
		f.quote = strings.TrimSpace(f.quote + " " + text)
	}
}

// classify gives any error of this package a code.
func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[*api.Error](err); ok {
		return &failure{code: e.Code, what: e.Message, fingerprint: e.Fingerprint}
	}
	switch {
	case errors.Is(err, context.Canceled):
		return failf(api.CodeCancelled, "the call was cancelled")
	case errors.Is(err, context.DeadlineExceeded):
		return failf(api.CodeBMCUnreachable, "the BMC did not answer in time")
	}
	return &failure{code: api.CodeBMCUnreachable, what: "the BMC cannot be reached; check its address and network", quote: err.Error()}
}

// explain turns err into what the caller may store and show.
func (h *handle) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	f := classify(err)
	if f.noService && h.identified { // a BMC's web server can be up before its Redfish is
		f = failf(api.CodeBMCRefused, "its Redfish service is missing; the BMC may be starting, or Redfish has been turned off")
	}
	f = h.allowForUpdate(f)
	text := fmt.Sprintf("cannot %s at %s: %s", doing, h.wire.address.endpoint(), f.what)
	if quote := h.clean(f.quote); quote != "" {
		text += ": " + quote
	}
	return &api.Error{Code: f.code, Message: text, FromBMC: true, Fingerprint: f.fingerprint}
}

func (h *handle) clean(text string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return redact.Text(text, slices.Concat(h.session.secrets(), h.mediaSecrets, h.biosLogin, h.biosSecrets)...)
}
