package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// maker is who wrote a BMC's firmware, which need not be who built the machine.
type maker string

// The makers whose firmware needs workarounds that no read reveals.
const (
	makerDell       maker = "Dell"
	makerSupermicro maker = "Supermicro"
	makerAMI        maker = "AMI"
	makerHPE        maker = "HPE"
	makerLenovo     maker = "Lenovo"
)

// makerWords maps a word of a vendor's name to its maker.
var makerWords = map[string]maker{
	"ami": makerAMI, "megatrends": makerAMI, "cisco": "Cisco", "cray": "Cray", "dell": makerDell,
	"fujitsu": "Fujitsu", "hp": makerHPE, "hpe": makerHPE, "hewlett": makerHPE, "huawei": "Huawei",
	"xfusion": "Huawei", "lenovo": makerLenovo, "nvidia": "NVIDIA", "openbmc": "OpenBMC", "supermicro": makerSupermicro,
}

// makerOf returns "" for a name that it does not know.
func makerOf(name string) maker {
	name = strings.ReplaceAll(strings.ToLower(name), "super micro", "supermicro")
	for _, word := range strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if m := makerWords[word]; m != "" {
			return m
		}
	}
	return ""
}

// vendorInfo says what kind of BMC this is. Any field may be empty.
type vendorInfo struct {
	maker maker
	name  string // as the BMC gives it

	// Of the manager of the handle's system.
	managerPath, model, firmware string
}

// brand is the part of the service root that names a vendor.
type brand struct {
	Vendor string
	Oem    map[string]json.RawMessage
}

// name puts the machine's manufacturer last, as a Dell GB200 has an AMI BMC.
func (b brand) name(manufacturers ...string) string {
	if name := tidy(b.Vendor); name != "" {
		return name
	}
	for _, key := range slices.Sorted(maps.Keys(b.Oem)) {
		if makerOf(key) != "" {
			return tidy(key)
		}
	}
	return tidy(cmp.Or(manufacturers...))
}

// vendor reads what kind of BMC this is, once for each handle.
func (h *handle) vendor(ctx context.Context) (vendorInfo, error) {
	if known := h.knownVendor.Load(); known != nil && !h.updating() {
		return *known, nil
	}
	sys, err := h.system(ctx)
	if err != nil {
		return vendorInfo{}, err
	}
	v, err := h.readVendor(ctx, sys)
	if err == nil && !h.updating() { // the firmware's version is about to change
		h.knownVendor.Store(&v)
	}
	return v, err
}

// readVendor leaves out what the BMC declines to show.
func (h *handle) readVendor(ctx context.Context, sys system) (vendorInfo, error) {
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil && !declined(err) {
		return vendorInfo{}, err
	}
	m, err := h.manager(ctx, root, sys)
	name := root.name(sys.Manufacturer, m.Manufacturer)
	if declined(err) {
		err = nil
	}
	return vendorInfo{maker: makerOf(name), name: name, managerPath: m.path, model: tidy(m.Model), firmware: tidy(m.FirmwareVersion)}, err
}
