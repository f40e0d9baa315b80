package ironic

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/hostd-project/hostd/internal/base/jsonsize"
)

const (
	// maxBody is the limit of every request but one with a config drive.
	maxBody = 1 << 20
	// maxValues bounds the memory that parsing a request takes.
	maxValues = 200_000
)

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	if any(body) == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if o, ok := any(body).(object); ok {
		_, _ = w.Write(append(o.appendTo(nil), '\n'))
		return
	}
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// readBody decodes a request's body. One that has none leaves into as it is.
func readBody[T any](r *request, limit int64, into *T) error {
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return faultf(http.StatusRequestEntityTooLarge, "the request is larger than %d MiB", limit>>20)
	}
	switch kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case err != nil:
		return badRequest("the request could not be read: %v", err)
	case len(data) == 0:
		return nil
	case kind != "application/json" && kind != "application/json-patch+json": // a web page cannot send these to another site unasked
		return faultf(http.StatusUnsupportedMediaType, "the request needs Content-Type: application/json")
	case !json.Valid(data) || !utf8.Valid(data): // values are sent back as they came, and one bad byte would spoil every list
		return badRequest("the request is not valid JSON in UTF-8")
	}
	if err := jsonsize.Check(data, maxValues); err != nil {
		return faultf(http.StatusRequestEntityTooLarge, "the request %v", err)
	}
	return decode(data, into)
}

// decode refuses unknown fields. Its errors name the field and never the value, which can be a password.
func decode[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		return badRequest("a JSON %s does not fit at %.100q", kind, "/"+wrong.Field[strings.LastIndex(wrong.Field, ".")+1:])
	}
	if err != nil {
		return badRequest("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
