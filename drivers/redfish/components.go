package redfish

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

var _ drivers.FirmwareReader = (*handle)(nil)

var (
	// spareImage matches the id or name of an image that is kept in reserve, or is on its way in.
	spareImage = regexp.MustCompile(`^(Backup|Golden|Staging|Capsule)_|-Backup$|^Redundant System ROM$|^(BMC|BIOS)Image2$`)
	// mainParts match the id, name or description of the two parts that have a name of hostd's.
	mainParts = map[string]*regexp.Regexp{
		api.ComponentBIOS: regexp.MustCompile(vendorNames["BIOS"].String() + `|^(UEFI|BIOSImage1|bios_active|Host image)$`),
		api.ComponentBMC:  regexp.MustCompile(vendorNames["BMC"].String() + `|^(BMC-Primary|BMCImage1|CIMC|bmc_active|BMC image)$`),
	}
	// meaninglessID matches iLO's numbers, which shift when a card is added, and OpenBMC's hashes of the version.
	meaninglessID = regexp.MustCompile(`^(\d+|[0-9a-f]{8})$`)
)

// component is an api.Component with its member of the inventory, if it has one.
type component struct {
	api.Component
	path string
}

// Firmware lists what is running. Unlike the inventory's list it is whole, and its names hold for every version.
func (h *handle) Firmware(ctx context.Context) ([]api.Component, error) {
	var list []api.Component
	err := h.callOnSystem(ctx, "read the firmware versions", func(ctx context.Context, sys system) error {
		all, err := h.components(ctx, sys)
		for _, c := range all {
			list = append(list, c.Component)
		}
		return err
	})
	return list, err
}

func (h *handle) components(ctx context.Context, sys system) ([]component, error) {
	v, err := h.readVendor(ctx, sys)
	if err != nil {
		return nil, err
	}
	parts, err := h.runningParts(ctx)
	if err != nil {
		return nil, err
	}
	others, err := h.otherHosts(ctx, sys)
	if err != nil {
		return nil, err
	}
	parts = slices.DeleteFunc(parts, func(p firmwarePart) bool {
		return len(p.RelatedItem) > 0 && !slices.ContainsFunc(p.RelatedItem, func(l link) bool { return !within(l.Path, others...) })
	})
	// The system and the manager say what runs, while the inventory may have what is flashed.
	var all []component
	for _, main := range []api.Component{{Name: api.ComponentBIOS, Version: tidy(sys.BiosVersion)}, {Name: api.ComponentBMC, Version: v.firmware}} {
		c := component{Component: main}
		if i := indexOfMain(parts, mainParts[main.Name]); i >= 0 {
			c = parts[i].component(main.Name)
			c.Version, parts = cmp.Or(main.Version, c.Version), slices.Delete(parts, i, i+1)
		}
		if c.Version != "" {
			all = append(all, c)
		}
	}
	taken := map[string]bool{api.ComponentBIOS: true, api.ComponentBMC: true}
	for _, p := range parts {
		name := p.stableName()
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s #%d", p.stableName(), n)
		}
		taken[name], all = true, append(all, p.component(name))
	}
	return all, nil
}

// runningParts passes over a member that the BMC declines to show, unless that may be because it is restarting.
func (h *handle) runningParts(ctx context.Context) ([]firmwarePart, error) {
	passable := func(err error) bool { return err == nil || declined(err) && !h.updating() }
	links, err := h.firmwareLinks(ctx)
	if !passable(err) {
		return nil, err
	}
	var parts []firmwarePart
	for _, l := range links {
		p, err := h.firmwarePart(ctx, l)
		if !passable(err) {
			return nil, err
		}
		p.ID = cmp.Or(p.ID, shortName(l.Path))
		if p.present() && tidy(p.Version) != "" && p.Status.State != "StandbySpare" && !spareImage.MatchString(p.ID) && !spareImage.MatchString(p.Name) {
			parts = append(parts, p)
		}
	}
	return parts, nil
}

// indexOfMain goes by the description last, since a GPU baseboard's BMC has the same one as the machine's.
func indexOfMain(parts []firmwarePart, names *regexp.Regexp) int {
	if i := slices.IndexFunc(parts, func(p firmwarePart) bool { return names.MatchString(p.ID) || names.MatchString(p.Name) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(parts, func(p firmwarePart) bool { return meaninglessID.MatchString(p.ID) && names.MatchString(p.Description) })
}

func (p firmwarePart) component(name string) component {
	return component{api.Component{Name: name, Version: tidy(p.Version), Updateable: p.Updateable.on == nil || *p.Updateable.on}, p.path}
}

// stableName is the same on every machine of a model. Names will not do where ids can: iDRAC's hold MAC addresses and versions.
func (p firmwarePart) stableName() string {
	if _, device, ok := strings.Cut(p.ID, "__"); ok && device != "" { // iDRAC has the version before it
		return tidy(device)
	}
	if !meaninglessID.MatchString(p.ID) {
		return tidy(p.ID)
	}
	name := tidy(cmp.Or(p.Name, p.Description, p.ID))
	if place := tidy(p.Oem.Hpe.DeviceContext); place != "" && place != "System Board" && place != "Embedded Device" {
		name += " (" + place + ")"
	}
	return name
}
