package catalog

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// CreateProfile stores a profile.
func CreateProfile(tx *rules.Tx, _ rules.Call, scope api.Scope, request api.NewProfile) (*record.Profile, error) {
	meta, err := tx.Admit(api.KindProfile, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	p := &record.Profile{Meta: meta}
	return p, putProfile(tx, p, request.Spec)
}

// PatchProfile edits a profile, which changes no machine.
func PatchProfile(tx *rules.Tx, _ rules.Call, p *record.Profile, patch rules.Patch) error {
	p = record.Edit(p)
	spec, changed, err := merge.Apply(patch, &p.Meta, p.Spec)
	if err != nil || !changed {
		return err
	}
	return putProfile(tx, p, spec)
}

func putProfile(tx *rules.Tx, p *record.Profile, spec api.ProfileSpec) error {
	p.Spec, p.Whole = spec, record.Seal(tx.Key, p.UID, spec)
	p.Spec.BIOSPassword = ""
	p.Digest = p.SpecDigest()
	rules.Put(tx, p)
	return nil
}
