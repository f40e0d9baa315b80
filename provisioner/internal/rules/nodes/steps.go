package nodes

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/conform"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// Conform carries out steps as one conform, which leaves the host's own profile and its verdict alone.
func Conform(steps nodeapi.Steps) rules.Action[struct{}] {
	return func(tx *rules.Tx, r rules.Request[struct{}], h *record.Host) (*record.Operation, error) {
		id := tx.NewOperationID()
		profile, err := profileOf(tx, r.Call, id, steps.Spec)
		if err != nil {
			return nil, err
		}
		c, err := conform.NewOneOff(tx.State, h, id, profile, steps.DeleteVolumes)
		if err != nil {
			return nil, err
		}
		return tx.StartConform(r.Call, h, c, nil)
	}
}

// profileOf checks a spec as that of a stored profile is, and seals its URLs, which can be signed.
func profileOf(tx *rules.Tx, call rules.Call, id string, spec api.ProfileSpec) (p record.Profile, _ error) {
	p.UID, p.Spec, p.Spec.Firmware = id, spec, nil
	for _, file := range spec.Firmware {
		p.Spec.Firmware = append(p.Spec.Firmware, api.FirmwareFile{Component: file.Component, Version: record.UnknownVersion})
	}
	if err := validate.ProfileSpec(&p.Spec); err != nil {
		return p, err
	}
	whole := p.Spec
	whole.Firmware = slices.Clone(whole.Firmware)
	for i, file := range spec.Firmware {
		if err := tx.Origins.Check(record.Origin{URL: file.URL, Checksum: file.Checksum, Unverified: id, Confined: call.Confined}, true); err != nil {
			return p, api.Errorf(api.AsError(err).Code, "the firmware of %s: %v", file.Component, err)
		}
		whole.Firmware[i].URL, whole.Firmware[i].Checksum = file.URL, file.Checksum
		p.Spec.Firmware[i].URL = record.WithoutQuery(file.URL)
	}
	p.Whole = record.Seal(tx.Key, id, whole)
	return p, nil
}
