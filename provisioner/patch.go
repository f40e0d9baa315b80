package provisioner

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/hostd-project/hostd/api"
)

// mergePatch is a JSON merge patch (RFC 7396), taken apart.
type mergePatch struct {
	UID         string          `json:"uid,omitempty"`
	Version     uint64          `json:"version,omitempty"`
	Login       *api.Login      `json:"login,omitempty"`
	Labels      json.RawMessage `json:"labels,omitempty"`
	Annotations json.RawMessage `json:"annotations,omitempty"`
	Spec        json.RawMessage `json:"spec,omitempty"`

	// restated is the login of the host's credential, if the same apply gives its password.
	restated *api.Login
}

func parsePatch(data []byte) (patch mergePatch, err error) {
	err = decodeStrictly(data, &patch)
	return patch, err
}

// applyPatch changes meta in place, and returns the patched spec and whether anything changed.
func applyPatch[Spec any](patch mergePatch, meta *api.Meta, spec Spec) (Spec, bool, error) {
	if patch.Login != nil && meta.Kind != api.KindHost {
		return spec, false, api.Errorf(api.CodeInvalid, "only a host's patch can have a login")
	}
	type editable struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
		Spec        Spec              `json:"spec"`
	}
	shown := viewMeta(*meta)
	merged, err := jsonpatch.MergePatch(
		mustJSON(editable{shown.Labels, shown.Annotations, spec}),
		mustJSON(mergePatch{Labels: patch.Labels, Annotations: patch.Annotations, Spec: patch.Spec}))
	if err != nil {
		return spec, false, api.Errorf(api.CodeInvalid, "the patch is not a JSON merge patch")
	}
	var after editable
	if err := decodeStrictly(merged, &after); err != nil {
		return spec, false, err
	}
	if err := (api.NewMeta{Name: meta.Name, Labels: after.Labels, Annotations: after.Annotations}).Validate(); err != nil {
		return spec, false, err
	}
	same := maps.Equal(meta.Labels, after.Labels) && maps.Equal(meta.Annotations, after.Annotations) &&
		reflect.DeepEqual(spec, after.Spec)
	meta.Labels, meta.Annotations = after.Labels, after.Annotations
	return after.Spec, !same, nil
}

// patchMeta patches a copy of an object whose spec cannot be edited.
func patchMeta[Spec any](tx *txn, o object, patch mergePatch, spec Spec) error {
	after, changed, err := applyPatch(patch, o.meta(), spec)
	switch {
	case err != nil || !changed:
		return err
	case !reflect.DeepEqual(after, spec):
		return api.Errorf(api.CodeInvalid, "only the labels and annotations of %s can be edited", describe(*o.meta()))
	}
	tx.put(o)
	return nil
}

// decodeStrictly refuses unknown fields. Its errors name fields and never
// repeat values, which can be passwords.
func decodeStrictly[T any](data []byte, into *T) error {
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
