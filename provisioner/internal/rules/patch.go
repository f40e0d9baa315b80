package rules

import (
	"reflect"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Patch is the edit that a request asks for.
type Patch = merge.Patch

// PatchMeta patches a copy of an object whose spec cannot be edited.
func PatchMeta[Spec any](tx *Tx, o record.Object, patch Patch, spec Spec) error {
	after, changed, err := merge.Apply(patch, o.Metadata(), spec)
	switch {
	case err != nil || !changed:
		return err
	case !reflect.DeepEqual(after, spec):
		return api.Errorf(api.CodeInvalid, "only the labels and annotations of %s can be edited", describe(*o.Metadata()))
	}
	tx.put(o)
	return nil
}
