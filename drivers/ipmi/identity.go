package ipmi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/bougou/go-ipmi/pkg/types"
	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// controller is what a BMC says of itself.
type controller struct {
	// vendor is an IANA enterprise number.
	vendor   types.OEM
	firmware string
}

func (c controller) supermicro() bool { return c.vendor == 10876 || c.vendor == 47488 }

func (s *session) controller(ctx context.Context) (controller, error) {
	id, err := s.call(ctx, types.CommandGetDeviceID, 9)
	if err != nil {
		return controller{}, err
	}
	return controller{
		vendor:   types.OEM(uint32(id[6]) | uint32(id[7])<<8 | uint32(id[8]&0x0f)<<16),
		firmware: fmt.Sprintf("%d.%02x", id[2]&0x7f, id[3]),
	}, nil
}

func (s *session) system(ctx context.Context) (api.System, error) {
	system, err := s.fru(ctx)
	if err != nil || s.address.anonymous {
		system.Serial = ""
		return system, err
	}
	guid, err := s.call(ctx, types.CommandGetSystemGUID, 0)
	if len(guid) >= 16 {
		system.UUID = systemUUID([16]byte(guid))
	}
	return system, optional(err)
}

// systemUUID spells a GUID as the OS will. BMCs send it in SMBIOS's byte order,
// in RFC 4122's, or backwards as IPMI prescribes, and only the version and
// variant bits tell which. It is empty when they do not: no UUID is better than
// a wrong one, which would make the agent refuse the machine.
func systemUUID(guid [16]byte) string {
	plain, smbios, backwards := uuid.UUID(guid), uuid.UUID(guid), uuid.UUID(guid)
	slices.Reverse(smbios[0:4])
	slices.Reverse(smbios[4:6])
	slices.Reverse(smbios[6:8])
	slices.Reverse(backwards[:])
	valid := func(u uuid.UUID) bool { return u.Variant() == uuid.RFC4122 && u.Version() >= 1 && u.Version() <= 5 }
	switch {
	case valid(smbios): // the commonest, and the agent takes it for plain too
		return smbios.String()
	case valid(plain) == valid(backwards):
		return ""
	case valid(plain):
		return plain.String()
	}
	return backwards.String()
}

// Identify finds no MACs: IPMI knows only the BMC's own.
func (m *machine) Identify(ctx context.Context) (id drivers.Identity, err error) {
	err = m.with(ctx, func(s *session) (err error) {
		if id.Power, err = s.power(ctx); err == nil {
			id.Hardware, err = s.system(ctx)
		}
		return err
	})
	return id, err
}

func (m *machine) Inventory(ctx context.Context) (*api.Inventory, error) {
	inventory := &api.Inventory{Source: api.InspectBMC}
	err := m.with(ctx, func(s *session) error {
		c, err := s.controller(ctx)
		if err != nil {
			return err
		}
		inventory.Firmware = []api.Firmware{{Name: "BMC", Version: c.firmware}}
		inventory.System, err = s.system(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return inventory, nil
}

func (m *machine) Survey(ctx context.Context) (survey drivers.Survey, err error) {
	err = m.with(ctx, func(s *session) error {
		c, err := s.controller(ctx)
		if err != nil {
			return err
		}
		survey.Vendor, survey.Firmware = c.vendor.String(), c.firmware
		system, err := s.system(ctx)
		if err != nil {
			return err
		}
		survey.Vendor = cmp.Or(system.Manufacturer, survey.Vendor)
		power, err := s.power(ctx)
		survey.Systems = []drivers.SurveyedSystem{{
			ID: "system", Model: system.Model, Serial: system.Serial, Power: power, Bootable: true, Address: m.spelled,
			BootOptions: []string{string(drivers.DeviceNetwork), string(drivers.DeviceDisk), string(drivers.DeviceCD)},
		}}
		return err
	})
	return survey, err
}
