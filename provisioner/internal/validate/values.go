package validate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// OneOf checks that a field has one of the allowed values.
func OneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "%s is %.40q, and must be one of %v", field, value, allowed)
}

// optional is OneOf for a field that can be left out.
func optional[T ~string](field string, value T, allowed ...T) error {
	if value == "" {
		return nil
	}
	return OneOf(field, value, allowed...)
}

// ShortText checks the length of free text.
func ShortText(field, text string) error {
	if len(text) > api.MaxTextLength {
		return api.Errorf(api.CodeInvalid, "%s is longer than %d bytes", field, api.MaxTextLength)
	}
	return nil
}

// Selector reads a selector that a request brings. Each term is tried on every host or object, so there is a limit.
func Selector(text string) (api.Selector, error) {
	const maxTerms = 32
	s, err := api.ParseSelector(text)
	if n := len(s.Terms()); n > maxTerms {
		return api.Selector{}, api.Errorf(api.CodeInvalid, "the selector has %d terms, and the limit is %d", n, maxTerms)
	}
	return s, err
}

// HostSelector checks the selector of a claim, a pool or a rollout. That is read again whenever
// hosts change, while other requests wait, so its values have a limit too.
func HostSelector(text string) error {
	const maxValues = 256
	s, err := Selector(text)
	values := 0
	for _, term := range s.Terms() {
		values += len(term.Values)
	}
	if values > maxValues {
		return api.Errorf(api.CodeInvalid, "the selector has %d values, and the limit is %d; give those hosts a label in common", values, maxValues)
	}
	return err
}

// PageBytes ends a page of large items early.
const PageBytes = 8 << 20

// PageSize checks a list's limit, and returns the default for zero.
func PageSize(limit int) (int, error) {
	if limit < 0 || limit > api.MaxPageSize {
		return 0, api.Errorf(api.CodeInvalid, "limit must be from 1 to %d", api.MaxPageSize)
	}
	return cmp.Or(limit, api.MaxPageSize), nil
}

// Delete checks a delete's options.
func Delete(opts api.DeleteOptions) error {
	switch {
	case opts.Deadline < 0 || opts.Deadline > api.MaxDeletionDeadline:
		return api.Errorf(api.CodeInvalid, "a deadline must be from zero to %d days", int(api.MaxDeletionDeadline.Hours()/24))
	case opts.Force && opts.Deadline > 0:
		return api.Errorf(api.CodeInvalid, "force is a deadline of zero, so it cannot go with another deadline")
	case opts.Wipe && opts.KeepRunning:
		return api.Errorf(api.CodeInvalid, "a host cannot be both wiped and kept running")
	}
	return nil
}

// DecodeStrictly reads JSON, and refuses unknown fields. Its errors name fields
// and never repeat values, which can be passwords.
func DecodeStrictly[T any](data []byte, into *T) error {
	if !json.Valid(data) {
		return api.Errorf(api.CodeInvalid, "the patch is not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		got, _, _ := strings.Cut(wrong.Value, " ")
		return api.Errorf(api.CodeInvalid, "the patch has a JSON %s at %q, where it does not fit", got, wrong.Field)
	}
	if err != nil {
		return api.Errorf(api.CodeInvalid, "the patch cannot be applied: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
