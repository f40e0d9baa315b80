package redfish

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const maxFirmware = 64

// addCondition adds health, Secure Boot and firmware versions, as far as the BMC shows them in time.
func (h *handle) addCondition(ctx context.Context, sys system, inv *api.Inventory) error {
	for _, health := range []string{"OK", "Warning", "Critical"} { // the worse of the two counts
		if strings.EqualFold(sys.Status.Health, health) || strings.EqualFold(sys.Status.HealthRollup, health) {
			inv.Health = health
		}
	}
	addFirmware(inv, "BIOS", sys.BiosVersion)
	for _, part := range []func(context.Context) error{
		func(ctx context.Context) (err error) {
			inv.SecureBoot, err = h.secureBoot(ctx, sys)
			return err
		},
		func(ctx context.Context) error {
			v, err := h.vendor(ctx)
			addFirmware(inv, "BMC", v.firmware)
			return err
		},
		func(ctx context.Context) error { return h.addOtherFirmware(ctx, inv) },
	} {
		if err := h.optional(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// secureBoot prefers the setting, which is what the next boot will meet.
func (h *handle) secureBoot(ctx context.Context, sys system) (*bool, error) {
	if sys.SecureBoot.Path == "" {
		return nil, nil
	}
	state, err := get[struct{ SecureBootEnable, SecureBootCurrentBoot toggle }](ctx, h, sys.SecureBoot.Path)
	return cmp.Or(state.SecureBootEnable.on, state.SecureBootCurrentBoot.on), err
}

func (h *handle) addOtherFirmware(ctx context.Context, inv *api.Inventory) error {
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil || root.UpdateService.Path == "" {
		return err
	}
	service, err := get[struct{ FirmwareInventory link }](ctx, h, root.UpdateService.Path)
	if err != nil {
		return err
	}
	links, err := h.members(ctx, service.FirmwareInventory)
	if err != nil {
		return err
	}
	// iDRAC also lists what it could roll back or forward to.
	links = slices.DeleteFunc(links, func(l link) bool {
		return strings.HasPrefix(path.Base(l.Path), "Previous-") || strings.HasPrefix(path.Base(l.Path), "Available-")
	})
	for _, l := range links[:min(len(links), maxFirmware)] {
		part, err := get[struct {
			ID, Name, Version string
			Status            status
		}](ctx, h, l.Path)
		if err != nil && !answered(err) {
			return err
		}
		if part.Name == "Software Inventory" { // OpenBMC's name for every part
			part.Name = ""
		}
		if !part.Status.absent() {
			addFirmware(inv, cmp.Or(part.Name, part.ID), part.Version)
		}
	}
	return nil
}

func addFirmware(inv *api.Inventory, name, version string) {
	f := api.Firmware{Name: tidy(name), Version: tidy(version)}
	known := slices.ContainsFunc(inv.Firmware, func(other api.Firmware) bool {
		return other == f || other.Name == f.Name && (f.Name == "BIOS" || f.Name == "BMC")
	})
	if f.Name != "" && f.Version != "" && !known && len(inv.Firmware) < maxFirmware {
		inv.Firmware = append(inv.Firmware, f)
	}
}
