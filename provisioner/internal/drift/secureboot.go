package drift

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
)

func onOrOff(enabled bool) string {
	if enabled {
		return on
	}
	return off
}

func (c *comparison) secureBoot(all settings) {
	if c.spec.SecureBoot == nil {
		return
	}
	wanted, found := *c.spec.SecureBoot, c.reading.SecureBoot
	if found == nil {
		c.unread(api.AreaSecureBoot, onOrOff(wanted))
		return
	}
	item := api.DriftItem{Area: api.AreaSecureBoot, Name: "secureBoot", Wanted: onOrOff(wanted), Found: onOrOff(found.Enabled)}
	if found.NextBoot != found.Enabled {
		item.Found = changing(item.Found, onOrOff(found.NextBoot))
	}
	switch {
	case wanted && found.SetupMode:
		item.Found += ", in setup mode"
		item.Problem = "the machine has no platform key, so it would enforce nothing; enrol the default keys in its set-up or through its BMC"
	case found.Enabled == wanted && found.NextBoot == wanted:
		return
	case wanted && c.finalBootMode(all) == api.BootLegacy:
		item.Problem = "Secure Boot needs UEFI, so the profile must also set boot-mode to uefi"
	default:
		c.SecureBoot = &wanted
	}
	c.Items = append(c.Items, item)
}

// finalBootMode is the one that the machine has after a conform, or "" if that is not known.
func (c *comparison) finalBootMode(all settings) api.BootMode {
	m := all.index.find(portableNamed(bootMode))
	if len(m.attributes) == 0 {
		return c.inventory.BootMode
	}
	a := m.attributes[0]
	return api.BootMode(m.toPortable(cmp.Or(all.wanted[a.Name], next(a))))
}

// clash says why a setting cannot go with Secure Boot, if it cannot.
func (c *comparison) clash(t target, all settings) string {
	declared := c.spec.SecureBoot
	if m := all.index.find(secureBootMirror); declared != nil && slices.Contains(m.attributes, t.BIOSAttribute) && m.toPortable(t.wanted) != onOrOff(*declared) {
		return "it conflicts with secureBoot, which is the same switch"
	}
	staysOn := c.reading.SecureBoot != nil && c.reading.SecureBoot.NextBoot
	if declared != nil {
		staysOn = *declared
	}
	if m := all.index.find(portableNamed(bootMode)); staysOn && !t.settled() && slices.Contains(m.attributes, t.BIOSAttribute) && m.toPortable(t.wanted) == string(api.BootLegacy) {
		return "Secure Boot needs UEFI, so the profile must also turn Secure Boot off"
	}
	return ""
}
