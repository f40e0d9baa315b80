package ironic

import (
	"encoding/json"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// The library parses a value again at each level of a path, so these bound a patch's work.
const (
	maxOperations = 256
	maxPathDepth  = 16
)

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// field is the top-level field that the operation changes.
func (o operation) field() string {
	field, _, _ := strings.Cut(strings.TrimPrefix(o.Path, "/"), "/")
	return field
}

// patch is a JSON patch (RFC 6902) of the three operations that Ironic takes.
type patch []operation

func (r *request) readPatch() (p patch, _ error) {
	if err := readBody(r, maxBody, &p); err != nil {
		return nil, err
	}
	if p == nil || len(p) > maxOperations {
		return nil, badRequest("a patch is a list of up to %d operations", maxOperations)
	}
	for _, o := range p {
		switch {
		case !slices.Contains([]string{"add", "replace", "remove"}, o.Op):
			return nil, badRequest("a patch can add, replace and remove, and not %.20q", o.Op)
		case !strings.HasPrefix(o.Path, "/") || strings.Count(o.Path, "/") > maxPathDepth:
			return nil, badRequest("the path %.100q must start with a slash, and have up to %d parts", o.Path, maxPathDepth)
		case o.Op != "remove" && o.Value == nil:
			return nil, badRequest("the %s of %.100q has no value", o.Op, o.Path)
		case o.Path == "/name" && string(o.Value) == `""`: // a script's unset variable would take the name away
			return nil, badRequest("a name cannot be empty; remove it instead")
		}
	}
	return p, nil
}

func (p patch) touches(fields ...string) bool {
	return slices.ContainsFunc(p, func(o operation) bool { return slices.Contains(fields, o.field()) })
}

// applyPatch returns the patched value. Removing one of its fields gives that its value in blank.
func applyPatch[T any](p patch, value, blank T) (patched T, _ error) {
	document, defaults := objectOf(value), objectOf(blank)
	for _, o := range p {
		field := o.field()
		if _, known := defaults[field]; !known {
			return patched, badRequest("%.100q is not a field that can be changed", "/"+field)
		}
		if o.Op == "remove" && o.Path == "/"+field {
			document[field] = defaults[field]
			continue
		}
		step, err := jsonpatch.DecodePatch(encode(patch{o}))
		var changed []byte
		if err == nil {
			changed, err = step.ApplyWithOptions(encode(object{field: document[field]}), &jsonpatch.ApplyOptions{}) // the default takes negative indices
		}
		if len(changed) > maxStoredBytes { // each further operation would parse it again
			return patched, errTooMuch
		}
		if err != nil || json.Unmarshal(changed, &document) != nil {
			return patched, badRequest("cannot %s %.100q, since that path leads nowhere", o.Op, o.Path)
		}
	}
	return patched, decode(encode(document), &patched)
}

// String names the fields that the patch changes, and never their values.
func (p patch) String() string {
	var fields []string
	for _, o := range p {
		fields = append(fields, o.field())
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(fields))), " ")
}
