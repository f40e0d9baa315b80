package redfish

import (
	"context"
	"net/http"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// The values of BootSourceOverrideEnabled.
const (
	overrideOnce       = "Once"
	overrideContinuous = "Continuous"
)

// bootTargets holds each device's names, best first. Supermicro X10 has no Cd.
var bootTargets = map[drivers.Device][]string{
	drivers.DeviceDisk:    {"Hdd"},
	drivers.DeviceCD:      {"Cd", "UsbCd"},
	drivers.DeviceNetwork: {"Pxe"},
}

var bootModes = map[api.BootMode]string{api.BootUEFI: "UEFI", api.BootLegacy: "Legacy"}

type override struct {
	Target  string `json:"BootSourceOverrideTarget,omitempty"`
	Enabled string `json:"BootSourceOverrideEnabled,omitempty"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
}

type bootState struct {
	override
	Targets []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
	Spans   []string `json:"BootSourceOverrideEnabled@Redfish.AllowableValues"`
}

func (b bootState) canOverride() bool {
	return b.Target != "" || b.Enabled != "" || len(b.Targets) > 0
}

// SetBoot picks what the machine boots next.
func (h *handle) SetBoot(ctx context.Context, boot drivers.Boot) error {
	if bootTargets[boot.Device] == nil || boot.Mode != "" && bootModes[boot.Mode] == "" {
		return api.Errorf(api.CodeInvalid, "there is no boot device %q with mode %q", boot.Device, boot.Mode)
	}
	return h.call(ctx, "set the boot device to "+string(boot.Device), func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err != nil {
			return err
		}
		if !sys.Boot.canOverride() {
			return failf(api.CodeUnsupported, "the BMC offers no boot override for this system")
		}

		var rep reply
		attempts := sys.Boot.attempts(boot)
		for _, o := range attempts {
			rep, err = h.patch(ctx, sys.path, map[string]override{"Boot": o})
			if !declined(err) || refusal(err, http.StatusBadRequest) == nil {
				break
			}
		}
		if err != nil {
			return err
		}
		// The mode is not checked, as some firmware shows it only after a reboot.
		return h.confirm(ctx, rep, "the boot override", func() (bool, error) {
			sys, err := h.system(ctx)
			enabled := sys.Boot.Enabled == overrideOnce || sys.Boot.Enabled == overrideContinuous
			return err == nil && enabled && sys.Boot.Target == attempts[0].Target, err
		})
	})
}

// attempts returns the bodies to try in turn. AMI needs every property, and
// Supermicro resets those left out, while others refuse a value that is set already.
func (b bootState) attempts(boot drivers.Boot) []override {
	names := bootTargets[boot.Device]
	full := override{Target: names[max(0, slices.IndexFunc(names, func(n string) bool { return slices.Contains(b.Targets, n) }))]}
	if b.Mode != "" { // HPE Gen9 and NVIDIA have no such property, and refuse it
		full.Mode = bootModes[boot.Mode]
	}
	spans := []string{overrideOnce}
	if boot.Persistent && (len(b.Spans) == 0 || slices.Contains(b.Spans, overrideContinuous)) {
		spans = []string{overrideContinuous, overrideOnce}
	}

	var list []override
	for _, full.Enabled = range spans {
		minimal := full
		if minimal.Enabled == b.Enabled {
			minimal.Enabled = ""
		}
		if minimal.Mode == b.Mode {
			minimal.Mode = ""
		}
		list = append(list, full, minimal)
	}
	return slices.Compact(list)
}
