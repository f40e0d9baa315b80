package redfish

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// firmwareBatch is how many parts are read within one time limit. A GPU server has over a hundred.
const firmwareBatch = 16

var (
	// notRunning matches the ids of what iDRAC could roll back or forward to, and of what Lenovo has staged.
	notRunning = regexp.MustCompile(`^(Previous|Available)-|-Pending$`)
	// vendorNames match what vendors call the two parts that every inventory has under a name of hostd's.
	vendorNames = map[string]*regexp.Regexp{
		"BIOS": regexp.MustCompile(`^(BIOS|System ROM)$`),
		"BMC":  regexp.MustCompile(`^(BMC|FW_BMC_0|iLO \d+|Integrated (Dell )?Remote Access Controller)$`),
	}
)

// addOtherFirmware reads the update service's inventory, for as long as the BMC keeps up.
func (h *handle) addOtherFirmware(ctx context.Context, list *firmwareList) error {
	_, err := h.inBatches(ctx, firmwareBatch, h.firmwareLinks, func(ctx context.Context, l link) error {
		part, err := h.firmwarePart(ctx, l)
		if err != nil && !answered(err) {
			return err
		}
		if part.present() {
			list.add(cmp.Or(part.Name, part.ID), shortName(l.Path), part.Version)
		}
		return nil
	})
	return err
}

func (h *handle) firmwareLinks(ctx context.Context) ([]link, error) {
	service, err := h.updateService(ctx)
	if err != nil {
		return nil, err
	}
	all, err := h.members(ctx, service.FirmwareInventory)
	return slices.DeleteFunc(slices.Clone(all), func(l link) bool {
		// iDRAC lists many parts twice, as Current and as Installed.
		twin := link{strings.Replace(l.Path, "/Current-", "/Installed-", 1)}
		return notRunning.MatchString(path.Base(l.Path)) || twin != l && slices.Contains(all, twin)
	}), err
}

// firmwarePart is a member of the update service's inventory.
type firmwarePart struct {
	path string

	ID, Name, Description, Version string
	Updateable                     toggle
	Status                         status
	RelatedItem                    []link
	Oem                            struct {
		Hpe struct{ DeviceContext string }
	}
}

func (h *handle) firmwarePart(ctx context.Context, l link) (firmwarePart, error) {
	part, err := get[firmwarePart](ctx, h, l.Path)
	if part.path = l.Path; part.Name == "Software Inventory" { // OpenBMC's name for every part
		part.Name = ""
	}
	return part, err
}

// present is false for an empty bay, and for Supermicro's empty backup slot.
func (p firmwarePart) present() bool { return !p.Status.absent() && p.Version != "Not Present" }

// firmwareList has each name once. Parts that are alike and have the same version share an entry.
type firmwareList struct {
	entries []api.Firmware
	// given has the same entries as the BMC named them.
	given []api.Firmware
}

func (l *firmwareList) add(name, id, version string) {
	f := api.Firmware{Name: tidy(name), Version: tidy(version)}
	repeats := func(other api.Firmware) bool {
		names := vendorNames[other.Name]
		return other == f || names != nil && names.MatchString(f.Name)
	}
	if f.Name == "" || f.Version == "" || slices.ContainsFunc(l.given, repeats) {
		return
	}
	entry := f
	if slices.ContainsFunc(l.given, func(other api.Firmware) bool { return other.Name == f.Name }) {
		entry.Name += " (" + id + ")"
	}
	l.given, l.entries = append(l.given, f), append(l.entries, entry)
}
