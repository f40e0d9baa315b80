package redfish

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// The values of BootSourceOverrideEnabled.
const (
	overrideDisabled   = "Disabled"
	overrideOnce       = "Once"
	overrideContinuous = "Continuous"
)

var bootModes = map[api.BootMode]string{api.BootUEFI: "UEFI", api.BootLegacy: "Legacy"}

type override struct {
	Target  string `json:"BootSourceOverrideTarget,omitempty"`
	Enabled string `json:"BootSourceOverrideEnabled,omitempty"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
	URL     string `json:"HttpBootUri,omitempty"`
}

func (o override) enabled() bool { return o.Enabled == overrideOnce || o.Enabled == overrideContinuous }

type bootState struct {
	override
	Targets []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
	Spans   []string `json:"BootSourceOverrideEnabled@Redfish.AllowableValues"`
}

func (b bootState) canOverride() bool {
	return b.Target != "" || b.Enabled != "" || len(b.Targets) > 0
}

// overrides is a system's override, and the resources that may take a new one.
type overrides struct {
	bootState
	paths []string // the system's comes first
}

// SetBoot picks what the machine boots next.
func (h *handle) SetBoot(ctx context.Context, boot drivers.Boot) error {
	if bootTargets[boot.Device] == nil || boot.Mode != "" && bootModes[boot.Mode] == "" {
		return api.Errorf(api.CodeInvalid, "there is no boot device %q with mode %q", boot.Device, boot.Mode)
	}
	if boot.Device != drivers.DeviceHTTP {
		boot.URL = ""
	} else if u, err := url.Parse(boot.URL); err != nil || u.Host == "" {
		return api.Errorf(api.CodeInvalid, "HTTP boot needs an absolute URL")
	} else if boot.Mode == api.BootLegacy {
		return api.Errorf(api.CodeInvalid, "HTTP boot needs UEFI; change the host's boot mode, or its address's scheme")
	} else {
		boot.Mode = api.BootUEFI
		h.hideMedia(boot.URL)
	}
	return h.callOnSystem(ctx, "set the boot device to "+string(boot.Device), func(ctx context.Context, sys system) error {
		err := h.setBoot(ctx, sys, boot)
		if pending(err) {
			const what = "the BMC holds a configuration job, which runs only while the machine starts"
			return &failure{code: api.CodeSettingsPending, what: what, quote: classify(err).quote}
		}
		return err
	})
}

func (h *handle) setBoot(ctx context.Context, sys system, boot drivers.Boot) error {
	now, err := h.overrides(ctx, sys)
	if err != nil {
		return err
	}
	v, err := h.vendor(ctx)
	if err != nil {
		return err
	}
	targets := now.targets(boot, v, sys.Model, h.wire.address.cd)
	if len(targets) == 0 {
		return failf(api.CodeUnsupported, "the BMC offers no UEFI HTTP boot; use a redfish-virtualmedia:// or redfish:// address")
	}
	if v.maker == makerDell && targets[0] != dellVirtualCD {
		if err := h.clearDellBoot(ctx, v); err != nil {
			return err
		}
	}

	var worst error
	for _, target := range targets {
		if target == dellVirtualCD {
			err = h.setDellBoot(ctx, v, now, boot)
		} else {
			err = h.setOverride(ctx, now, target, boot)
		}
		if target == dellVirtualCD && absent(err) && len(targets) > 1 {
			continue
		}
		// Try the next target only if this one was refused, since another may boot a different device.
		if !declined(err) || target == dellVirtualCD {
			return err
		}
		worst = moreRelevant(worst, err)
	}
	return worst
}

// endCDBoot ends an override that would make every boot look for a CD, as a live ISO's does.
func (h *handle) endCDBoot(ctx context.Context, sys system) error {
	var err error
	if sys.Boot.Enabled == overrideContinuous && slices.Contains(bootTargets[drivers.DeviceCD], sys.Boot.Target) {
		err = h.endOverride(ctx, sys)
	}
	if err != nil && !answered(err) {
		return err
	}
	v, err := h.vendor(ctx)
	if err != nil || v.maker != makerDell {
		return err
	}
	return h.clearDellBoot(ctx, v)
}

func (h *handle) endOverride(ctx context.Context, sys system) error {
	now, err := h.overrides(ctx, sys)
	if err != nil {
		return err
	}
	bodies := []override{{Target: "None", Enabled: overrideDisabled, Mode: now.Mode}, {Enabled: overrideDisabled}}
	for _, path := range now.paths {
		c := h.overrideChange(ctx, []string{path}, override{}, bodies)
		c.limit, c.shows = h.briefly(), func(bool) (bool, error) {
			got, err := h.bootAt(ctx, path)
			return err == nil && (got.Enabled == overrideDisabled || got.Target == "None"), err
		}
		if err = h.apply(ctx, c); !answered(err) || notYet(err) {
			break
		}
	}
	return err
}

// overrides adds the settings object, where Nokia and iDRAC10 take the override
// and iDRAC10 lists its values. Lenovo's holds other things.
func (h *handle) overrides(ctx context.Context, sys system) (overrides, error) {
	now := overrides{sys.Boot, []string{sys.path}}
	if path := sys.Settings.SettingsObject.Path; path != "" {
		pending, err := h.bootAt(ctx, path)
		if err != nil && !declined(err) {
			return now, err
		}
		// iDRAC's can be empty until it is written to.
		now.paths, now.Mode = append(now.paths, path), cmp.Or(now.Mode, pending.Mode)
		if len(now.Targets) == 0 {
			now.Targets = pending.Targets
		}
		if len(now.Spans) == 0 {
			now.Spans = pending.Spans
		}
		if pending.canOverride() {
			return now, nil
		}
	}
	if !now.canOverride() {
		return now, failf(api.CodeUnsupported, "the BMC offers no boot override for this system")
	}
	return now, nil
}

func (h *handle) bootAt(ctx context.Context, path string) (bootState, error) {
	resource, err := get[struct{ Boot bootState }](ctx, h, path)
	h.hideMedia(resource.Boot.URL)
	return resource.Boot, err
}

// setOverride tries each place, and settles for one boot if it must.
func (h *handle) setOverride(ctx context.Context, now overrides, target string, boot drivers.Boot) error {
	want := override{Target: target, URL: boot.URL}
	if now.Mode != "" { // HPE Gen9 and NVIDIA have no such property, and refuse it
		want.Mode = cmp.Or(bootModes[boot.Mode], now.Mode)
	}
	spans := []string{overrideOnce}
	if boot.Persistent && (len(now.Spans) == 0 || slices.Contains(now.Spans, overrideContinuous)) {
		spans = []string{overrideContinuous, overrideOnce}
	}

	var worst error
	for _, want.Enabled = range spans {
		for i, path := range now.paths {
			c := h.overrideChange(ctx, unique([]string{path, now.paths[0]}), want, want.bodies(now.override))
			if want.Enabled != overrideOnce || i < len(now.paths)-1 {
				c.limit = h.briefly()
			}
			err := h.apply(ctx, c)
			if err == nil {
				return h.restoreMode(ctx, path, want)
			}
			if !answered(err) || notYet(err) {
				return err
			}
			worst = moreRelevant(worst, err)
		}
	}
	return worst
}

// overrideChange writes to the first path. Any may show it: a settings object
// holds a value until the next boot, or hands it on at once.
func (h *handle) overrideChange(ctx context.Context, paths []string, want override, bodies []override) change {
	return change{
		awaited: "the boot override",
		write: func() (reply, error) {
			return firstAccepted(bodies, func(o override) (reply, error) { return h.patch(ctx, paths[0], map[string]override{"Boot": o}) })
		},
		shows: func(accepted bool) (bool, error) {
			for _, path := range paths {
				got, err := h.bootAt(ctx, path)
				if err != nil && (!declined(err) || len(paths) == 1) {
					return false, err
				}
				near := got.Target == want.Target && got.enabled() && (want.URL == "" || got.URL == want.URL)
				if near && (accepted || got.Enabled == want.Enabled && got.Mode == want.Mode) {
					return true, nil
				}
			}
			return false, nil
		},
	}
}

// restoreMode is for firmware that changes the mode along with the target. A mode
// that still differs is let be, as some firmware shows it only after a reboot.
func (h *handle) restoreMode(ctx context.Context, path string, want override) error {
	if want.Mode == "" {
		return nil
	}
	got, err := h.bootAt(ctx, path)
	if err == nil && got.Mode != "" && got.Mode != want.Mode {
		bodies := []override{{Mode: want.Mode, Enabled: want.Enabled}, {Mode: want.Mode}, want}
		err = h.apply(ctx, h.overrideChange(ctx, []string{path}, want, bodies))
	}
	if declined(err) || pending(err) { // the job can be the one that sets the mode
		return nil
	}
	return err
}

// bodies returns the requests to try in turn. AMI needs every property, and
// Supermicro resets those left out, while others refuse a value that is set already.
func (o override) bodies(now override) []override {
	noMode := o
	if o.Mode == now.Mode {
		noMode.Mode = ""
	}
	list := []override{o, noMode}
	if o.Enabled == now.Enabled {
		o.Enabled, noMode.Enabled = "", ""
		list = append(list, o, noMode)
	}
	return unique(list)
}
