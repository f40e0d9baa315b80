package redfish

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/drivers"
)

// maxListed bounds a system's boot options and drives in a survey.
const maxListed = 64

// Survey describes the BMC and each of its systems.
func (h *handle) Survey(ctx context.Context) (drivers.Survey, error) {
	survey := drivers.Survey{Systems: []drivers.SurveyedSystem{}}
	err := h.call(ctx, "survey the BMC", func(ctx context.Context) error { return h.survey(ctx, &survey) })
	survey.Fingerprint = h.wire.verifier.Presented()
	return survey, err
}

func (h *handle) survey(ctx context.Context, survey *drivers.Survey) error {
	root, err := readRoot(ctx, h.wire)
	if err != nil {
		return err
	}
	survey.Vendor = root.name()
	all, err := h.systems(ctx)
	if err != nil {
		return err
	}
	hosts := hostsAmong(all)
	for _, sys := range all {
		s := drivers.SurveyedSystem{
			ID: shortName(sys.path), Model: tidy(sys.Model), Serial: sys.serial(), Power: sys.power(),
			Bootable: slices.ContainsFunc(hosts, func(host system) bool { return host.path == sys.path }),
		}
		if s.Bootable && err == nil {
			err = h.surveyHost(ctx, sys, len(hosts) > 1, &s)
		}
		survey.Systems = append(survey.Systems, s)
	}
	if err != nil {
		return err
	}
	var first system
	if len(hosts) > 0 {
		first = hosts[0]
	}
	return h.optional(ctx, func(ctx context.Context) error {
		v, err := h.readVendor(ctx, first)
		survey.Vendor, survey.Model, survey.Firmware = cmp.Or(v.name, survey.Vendor), v.model, v.firmware
		return err
	})
}

// surveyHost gives no address if it cannot tell which is the best.
func (h *handle) surveyHost(ctx context.Context, sys system, oneOfSeveral bool, s *drivers.SurveyedSystem) error {
	boot, _ := h.overrides(ctx, sys) // with an error it has what the system itself lists
	for _, target := range boot.Targets[:min(len(boot.Targets), maxListed)] {
		if target = tidy(target); target != "" && target != "None" {
			s.BootOptions = append(s.BootOptions, target)
		}
	}
	slots, err := (&handle{driver: h.driver, wire: h.wire, session: h.session, systemPath: sys.path}).slots(ctx)
	if err != nil && !declined(err) {
		return err
	}
	for _, slot := range slots[:min(len(slots), maxListed)] {
		s.MediaSlots = append(s.MediaSlots, shortName(slot.path))
	}

	a, scheme := h.wire.address, "redfish"
	if len(slots) > 0 {
		scheme = "redfish-virtualmedia"
	}
	// A lone system goes unnamed, as its id can be a serial number that a repair changes.
	if oneOfSeveral || a.system != "" {
		a.system = sys.path
	}
	s.Address = a.spell(scheme)
	return nil
}

func shortName(link string) string {
	name := path.Base(link)
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	return tidy(name)
}

// spell writes the address out with another scheme.
func (a address) spell(scheme string) string {
	if a.protocol == "http" {
		scheme += "+http"
	}
	var options []string
	if a.basicAuth {
		options = append(options, "auth=basic")
	}
	if a.legacyTLS {
		options = append(options, "tls=legacy")
	}
	u := url.URL{Scheme: scheme, Host: strings.TrimSuffix(a.hostPort(), ":"+standardPort(a.protocol))}
	return strings.TrimSuffix(u.String()+a.system+"?"+strings.Join(options, "&"), "?")
}
