package drift

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/spelling"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func (c *comparison) firmware() {
	if len(c.spec.Firmware) > 0 && c.reading.Firmware == nil {
		c.unread(api.AreaFirmware, record.Counted(len(c.spec.Firmware), "version"))
		return
	}
	var names []string
	for _, component := range c.reading.Firmware {
		names = append(names, component.Name)
	}
	for _, file := range c.spec.Firmware {
		item := api.DriftItem{Area: api.AreaFirmware, Name: file.Component, Wanted: file.Version, Found: absent}
		i := slices.Index(names, file.Component)
		if i >= 0 {
			item.Found = c.reading.Firmware[i].Version
		}
		switch {
		case i < 0:
			item.Problem = "the machine has no such component" + suggest(file.Component, names, "; `hostctl host firmware NAME` lists them")
		case item.Found == file.Version:
			continue
		case !c.reading.Firmware[i].Updateable:
			item.Problem = "the BMC cannot update it"
		case file.URL == "":
			item.Problem = "the profile has no url for this version"
		case file.Component == api.ComponentBMC:
			c.Flashes = slices.Insert(c.Flashes, 0, file)
		default:
			c.Flashes = append(c.Flashes, file)
		}
		c.Items = append(c.Items, item)
	}
}

// suggest ends a message with the name that was probably meant, or else with other advice.
func suggest(name string, names []string, otherwise string) string {
	if near := spelling.Nearest(name, names); near != "" {
		return "; did you mean " + near + "?"
	}
	return otherwise
}
