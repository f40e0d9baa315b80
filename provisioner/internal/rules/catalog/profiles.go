package catalog

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// CreateProfile stores a profile.
func CreateProfile(tx *rules.Tx, call rules.Call, scope api.Scope, request api.NewProfile) (*record.Profile, error) {
	meta, err := tx.Admit(api.KindProfile, scope, request.NewMeta)
	if err == nil {
		err = validate.ProfileSpec(&request.Spec)
	}
	if err != nil {
		return nil, err
	}
	p := &record.Profile{Meta: meta}
	return p, putProfile(tx, call, p, request.Spec)
}

// PatchProfile edits a profile, which changes no machine. A password that the patch
// leaves out is kept, and a component's URL that it leaves as it is shown keeps its hidden query.
func PatchProfile(tx *rules.Tx, call rules.Call, p *record.Profile, patch rules.Patch) error {
	stored, err := p.Whole.Open(tx.Key, p.UID)
	if err != nil {
		return err
	}
	p = record.Edit(p)
	p.Spec.BIOSPassword = stored.BIOSPassword
	spec, changed, err := merge.Apply(patch, &p.Meta, p.Spec)
	if err != nil || !changed {
		return err
	}
	if err := validate.ProfileSpec(&spec); err != nil {
		return err
	}
	for i, f := range spec.Firmware {
		if j := slices.IndexFunc(stored.Firmware, func(old api.FirmwareFile) bool { return old.Component == f.Component }); j >= 0 {
			spec.Firmware[i].URL, spec.Firmware[i].Checksum = withQuery(f.URL, stored.Firmware[j].URL), withQuery(f.Checksum, stored.Firmware[j].Checksum)
		}
	}
	return putProfile(tx, call, p, spec)
}

func withQuery(given, stored string) string {
	if given == record.WithoutQuery(stored) {
		return stored
	}
	return given
}

// putProfile stores a valid spec that has all its secrets.
func putProfile(tx *rules.Tx, call rules.Call, p *record.Profile, spec api.ProfileSpec) error {
	p.Spec, p.Whole, p.HasBIOSPassword = spec, record.Seal(tx.Key, p.UID, spec), spec.BIOSPassword != ""
	p.Spec.BIOSPassword, p.Spec.Firmware = "", slices.Clone(spec.Firmware)
	for i, f := range spec.Firmware {
		if f.URL == "" {
			continue
		}
		if err := tx.Origins.Check(record.Origin{URL: f.URL, Checksum: f.Checksum, Confined: call.Confined}, true); err != nil {
			return api.Errorf(api.AsError(err).Code, "firmware[%d]: %v", i, err)
		}
		p.Spec.Firmware[i].URL, p.Spec.Firmware[i].Checksum = record.WithoutQuery(f.URL), record.WithoutQuery(f.Checksum)
	}
	p.Digest = p.SpecDigest()
	rules.Put(tx, p)
	return nil
}

// DeleteProfile removes a profile at once. After a forced delete its hosts still name it, and cannot be compared or conformed.
func DeleteProfile(tx *rules.Tx, call rules.Call, p *record.Profile, opts api.DeleteOptions) (*record.Operation, error) {
	if users := slices.Collect(record.Hosts.Indexed(tx.State, record.ByProfile(p.Ref))); len(users) > 0 && !opts.Force {
		return nil, api.Errorf(api.CodeInUse, "profile %q is named by %s; give those another or none, or force the delete", p.Name, rules.HostNames(users))
	}
	return rules.DeleteAtOnce(tx, call, p, opts)
}
