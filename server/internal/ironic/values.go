package ironic

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

// object is a JSON object whose values are kept as they were sent.
type object map[string]json.RawMessage

// encode is for this package's own values, all of which can be encoded.
func encode[T any](value T) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// objectOf takes a struct apart.
func objectOf[T any](value T) (o object) {
	_ = json.Unmarshal(encode(value), &o)
	return o
}

// MarshalJSON makes a missing object an empty one, as Ironic does.
func (o object) MarshalJSON() ([]byte, error) { return o.appendTo(nil), nil }

// text returns a string, or the JSON of any other value, since clients send numbers and booleans both ways. Null is "".
func (o object) text(key string) (s string) {
	if json.Unmarshal(o[key], &s) != nil {
		return string(o[key])
	}
	return s
}

func (o object) equal(other object) bool { return bytes.Equal(encode(o), encode(other)) }

// text is a string that is null when it is empty.
type text string

// MarshalJSON implements json.Marshaler.
func (t text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// flag is a boolean, which clients also send as a string.
type flag bool

// UnmarshalJSON implements json.Unmarshaler.
func (f *flag) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*f, err = parseFlag(strings.Trim(string(data), `"`))
	}
	return err
}

func parseFlag(word string) (flag, error) {
	switch strings.ToLower(word) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, badRequest("%.40q is neither true nor false", word)
}

// is reports whether a flag that can be null has a value.
func (f *flag) is(value flag) bool { return f != nil && *f == value }

// moment is a time as Ironic writes it, and is null when it is zero.
type moment time.Time

// MarshalJSON implements json.Marshaler.
func (m moment) MarshalJSON() ([]byte, error) {
	if time.Time(m).IsZero() {
		return []byte("null"), nil
	}
	return json.Marshal(time.Time(m).UTC().Format("2006-01-02T15:04:05.000000-07:00"))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// with returns o with a value set. o can be nil.
func (o object) with(key string, value json.RawMessage) object {
	if o == nil {
		o = object{}
	}
	o[key] = value
	return o
}
