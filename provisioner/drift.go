package provisioner

import (
	"context"
	"fmt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Drift reads a host's BMC, and says how the machine differs from its profile. The verdict goes in the host's status.
func (p *Provisioner) Drift(ctx context.Context, ref api.Ref) (api.Drift, error) {
	before, profile, err := p.withProfile(ref)
	if err != nil {
		return api.Drift{}, err
	}
	reading, err := p.runner.Read(ctx, before, drift.Areas(profile.Spec)...)
	if err != nil {
		return api.Drift{}, err
	}
	h := p.db.State().Host(before.UID)
	if h == nil {
		return api.Drift{}, rules.ErrHostGone
	}
	result, err := p.compare(ctx, h, profile, reading)
	if err != nil {
		return api.Drift{}, err
	}
	finding := rules.Compared(profile, reading, result)
	return showDrift(h, profile, reading, result), p.db.Update(ctx, func(tx *rules.Tx) error {
		// The verdict would be wrong for a machine that has been replaced or inspected meanwhile.
		if now := tx.Host(h.UID); now == nil || now.Repair != nil || now.Identity != before.Identity || now.Hardware != h.Hardware {
			return nil
		}
		return tx.Find(h.UID, finding)
	})
}

// CachedDrift compares a host's profile, as that is now, with what was last read of the machine.
func (p *Provisioner) CachedDrift(ctx context.Context, ref api.Ref) (api.Drift, error) {
	h, profile, err := p.withProfile(ref)
	if err != nil {
		return api.Drift{}, err
	}
	reading, err := database.Read[*record.Reading](ctx, p.db, record.ReadingKey(h.UID))
	switch {
	case err != nil:
		return api.Drift{}, err
	case reading == nil:
		return api.Drift{}, api.Errorf(api.CodeNotFound, "host %q has not been compared with a profile yet", h.Name)
	}
	result, err := p.compare(ctx, h, profile, reading)
	return showDrift(h, profile, reading, result), err
}

func (p *Provisioner) withProfile(ref api.Ref) (*record.Host, *record.Profile, error) {
	s := p.db.State()
	h, err := record.Hosts.Lookup(s, ref, "")
	switch {
	case err != nil:
		return nil, nil, err
	case h.Spec.Profile == "":
		return nil, nil, api.Errorf(api.CodeWrongState, "host %q names no profile; give it one with `hostctl host set %[1]s --profile PROFILE`", h.Name)
	}
	profile, err := record.Profiles.Lookup(s, h.Scope.Ref(h.Spec.Profile), "")
	return h, profile, err
}

func (p *Provisioner) compare(ctx context.Context, h *record.Host, profile *record.Profile, reading *record.Reading) (drift.Result, error) {
	inventory, err := database.Read[*api.Inventory](ctx, p.db, record.InventoryKey(h.UID))
	return drift.Compare(profile.Spec, reading, inventory), err
}

func showDrift(h *record.Host, profile *record.Profile, reading *record.Reading, result drift.Result) api.Drift {
	d := api.Drift{Profile: profile.Name, State: result.State(), ReadAt: reading.At, Items: []api.DriftItem{}}
	for _, item := range result.Items {
		item.Problem = h.FillName(item.Problem)
		d.Items = append(d.Items, item)
	}
	return d
}

// readArea fails unless the area was read. The others are read too, if they can be.
func (p *Provisioner) readArea(ctx context.Context, ref api.Ref, area api.Area, others ...api.Area) (*record.Reading, error) {
	h, err := record.Hosts.Lookup(p.db.State(), ref, "")
	if err != nil {
		return nil, err
	}
	reading, err := p.runner.Read(ctx, h, append([]api.Area{area}, others...)...)
	if err == nil && reading.Unread[area] != nil {
		failure := *reading.Unread[area]
		failure.Message = fmt.Sprintf("cannot read the %s of host %q: %s", area, h.Name, failure.Message)
		return nil, &failure
	}
	return reading, err
}

// BIOS reads a host's BIOS settings from its BMC.
func (p *Provisioner) BIOS(ctx context.Context, ref api.Ref) (api.BIOS, error) {
	reading, err := p.readArea(ctx, ref, api.AreaBIOS, api.AreaSecureBoot)
	if err != nil {
		return api.BIOS{}, err
	}
	return api.BIOS{At: reading.At, Attributes: drift.WithPortableNames(reading.BIOS), SecureBoot: reading.SecureBoot}, nil
}

// Firmware reads the versions of a host's firmware from its BMC.
func (p *Provisioner) Firmware(ctx context.Context, ref api.Ref) ([]api.Component, error) {
	reading, err := p.readArea(ctx, ref, api.AreaFirmware)
	if err != nil {
		return nil, err
	}
	return reading.Firmware, nil
}

// DraftProfile reads a host's BMC, and describes the machine as a profile. It stores nothing.
func (p *Provisioner) DraftProfile(ctx context.Context, ref api.Ref) (api.ProfileDraft, error) {
	h, err := record.Hosts.Lookup(p.db.State(), ref, "")
	if err != nil {
		return api.ProfileDraft{}, err
	}
	reading, err := p.runner.Read(ctx, h, api.AreaFirmware, api.AreaBIOS, api.AreaSecureBoot, api.AreaRAID)
	if err != nil {
		return api.ProfileDraft{}, err
	}
	inventory, err := database.Read[*api.Inventory](ctx, p.db, record.InventoryKey(h.UID))
	return drift.Draft(reading, inventory), err
}
