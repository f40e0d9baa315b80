package conform

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// none is the state of a volume before it is made, and after it is deleted.
const none = "none"

// describe has a line for each thing that a change sets.
func describe(round int, c record.Change, r *record.Reading) (lines []api.PlannedChange) {
	add := func(name, from, to string) {
		lines = append(lines, api.PlannedChange{Round: round, Area: c.Area, Name: name, From: record.Clip(from, api.MaxTextLength), To: to})
	}
	switch {
	case c.Area == api.AreaFirmware:
		version, _ := versionOf(r, c.Component)
		add(c.Component, version, c.Version)
	case c.Area == api.AreaBIOS:
		for _, name := range slices.Sorted(maps.Keys(c.BIOS)) {
			add(name, attribute(r, name).Value, c.BIOS[name])
		}
	case c.Area == api.AreaSecureBoot:
		words := map[bool]string{true: "on", false: "off"}
		add("secureBoot", words[r.SecureBoot != nil && r.SecureBoot.Enabled], words[c.SecureBoot])
	case c.Delete != nil:
		add(cmp.Or(c.Delete.Name, c.Delete.ID), volumeText(c.Controller, c.Delete.Level, c.Delete.Drives), none)
	case c.Create != nil:
		add(cmp.Or(c.Create.Name, fmt.Sprint("volume ", c.Create.Beside+1)), none, volumeText(c.Controller, c.Create.Level, c.Create.Drives))
	default:
		for _, drive := range c.Drives {
			add(drive.ID, driveState(drive), "ready for a volume on "+c.Controller)
		}
	}
	return lines
}

func volumeText(controller string, level api.RAIDLevel, drives []string) string {
	return fmt.Sprintf("RAID %s of %s on %s", level, strings.Join(drives, ", "), controller)
}

func driveState(d api.Drive) string {
	switch {
	case d.Foreign:
		return "foreign"
	case d.Direct:
		return "a disk of its own"
	}
	return "ready"
}

func lineText(line api.PlannedChange) string {
	return fmt.Sprintf("%s %s from %s to %s", line.Area, line.Name, line.From, line.To)
}

func lossText(loss api.DataLoss) string {
	if v := loss.Volume; v != nil {
		return fmt.Sprintf("volume %s (%s)", strings.TrimSpace(v.ID+" "+v.WWN), volumeText(loss.Controller, v.Level, v.Drives))
	}
	return fmt.Sprintf("drive %s (serial %q) on %s", loss.Drive.ID, loss.Drive.Serial, loss.Controller)
}

func lossesText(losses []api.DataLoss) string {
	var texts []string
	for _, loss := range losses {
		texts = append(texts, lossText(loss))
	}
	return strings.Join(texts, ", ")
}

func versionOf(r *record.Reading, component string) (version string, exists bool) {
	i := slices.IndexFunc(r.Firmware, func(c api.Component) bool { return c.Name == component })
	if i < 0 {
		return "", false
	}
	return r.Firmware[i].Version, true
}

// attribute returns the zero value if the reading has none of that name.
func attribute(r *record.Reading, name string) (found api.BIOSAttribute) {
	if i := slices.IndexFunc(r.BIOS, func(a api.BIOSAttribute) bool { return a.Name == name }); i >= 0 {
		found = r.BIOS[i]
	}
	return found
}
