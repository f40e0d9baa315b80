package redfish

import (
	"cmp"
	"context"

	"github.com/hostd-project/hostd/api"
)

// addCondition adds health, Secure Boot and firmware versions, as far as the BMC shows them in time.
func (h *handle) addCondition(ctx context.Context, sys system, inv *api.Inventory) error {
	inv.Health = sys.Status.health()
	var firmware firmwareList
	firmware.add("BIOS", "", sys.BiosVersion)
	for _, part := range []func(context.Context) error{
		func(ctx context.Context) (err error) {
			inv.SecureBoot, err = h.secureBoot(ctx, sys)
			return err
		},
		func(ctx context.Context) error {
			v, err := h.vendor(ctx)
			firmware.add("BMC", "", v.firmware)
			return err
		},
	} {
		if err := h.optional(ctx, part); err != nil {
			return err
		}
	}
	err := h.addOtherFirmware(ctx, &firmware)
	inv.Firmware = firmware.entries
	return err
}

// secureBoot prefers the setting, which is what the next boot will meet.
func (h *handle) secureBoot(ctx context.Context, sys system) (*bool, error) {
	if sys.SecureBoot.Path == "" {
		return nil, nil
	}
	state, err := get[secureBootResource](ctx, h, sys.SecureBoot.Path)
	return cmp.Or(state.SecureBootEnable.on, state.SecureBootCurrentBoot.on), err
}
