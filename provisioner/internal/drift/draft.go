package drift

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/biosname"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// ownName finds the attributes that belong to one machine, and that a driver may not mark:
// those that name its own boot devices, and those with a MAC address in their name.
var ownName = regexp.MustCompile(`_[0-9A-F]{12}_|(?i:bootseq$|bootseqdev$|^onetime|^setbootorder|bootoption_?\d)`)

// MaxComponents is the most versions of firmware that a profile can declare.
const MaxComponents = 128

// Draft describes a machine as a profile from which neither it nor an identical machine has drift. The inventory can be nil.
func Draft(reading *record.Reading, inventory *api.Inventory) (d api.ProfileDraft) {
	for _, area := range slices.Sorted(maps.Keys(reading.Unread)) {
		d.Omitted = append(d.Omitted, string(area)+": "+reading.Unread[area].Message)
	}
	mirror := indexStems(reading.BIOS).find(secureBootMirror).attributes
	described := slices.ContainsFunc(reading.BIOS, func(a api.BIOSAttribute) bool { return len(a.Allowed) > 0 })
	if len(reading.BIOS) > 0 && !described {
		d.Omitted = append(d.Omitted, "bios: the BMC does not say which attributes can be set, so only those with a portable name are taken")
	}
	for i, a := range WithPortableNames(reading.BIOS) {
		switch a := &a; {
		case described && !shared(a), !described && a.Portable == "", slices.Contains(mirror, &reading.BIOS[i]):
		case next(a) != a.Value:
			d.Omitted = append(d.Omitted, record.Clip(a.Name, record.MaxSummaryText)+": it changes at the next start")
		case d.Spec.BIOS == nil:
			d.Spec.BIOS = map[string]string{a.Name: a.Value}
		default:
			d.Spec.BIOS[a.Name] = a.Value
		}
	}
	switch state := reading.SecureBoot; {
	case state == nil:
	case state.Enabled != state.NextBoot:
		d.Omitted = append(d.Omitted, "secure-boot: it changes at the next start")
	case state.Enabled && state.SetupMode:
		d.Omitted = append(d.Omitted, "secure-boot: it is on, but in setup mode it enforces nothing")
	default:
		d.Spec.SecureBoot = &state.Enabled
	}
	if len(reading.Controllers) > 0 {
		d.Spec.RAID = draftRAID(reading.Controllers)
		if len(Compare(api.ProfileSpec{RAID: d.Spec.RAID}, reading, nil).Items) > 0 {
			d.Spec.RAID, d.Omitted = nil, append(d.Omitted, "raid: a profile cannot declare one of the volumes, which may have lost a drive")
		}
	}
	for _, component := range reading.Firmware {
		if component.Version != "" {
			d.Spec.Firmware = append(d.Spec.Firmware, api.FirmwareFile{Component: component.Name, Version: component.Version})
		}
	}
	if len(d.Spec.Firmware) > MaxComponents {
		d.Spec.Firmware, d.Omitted = d.Spec.Firmware[:MaxComponents], append(d.Omitted, fmt.Sprintf("firmware: a profile holds only the first %d components", MaxComponents))
	}
	if inventory == nil {
		d.Omitted = append(d.Omitted, "contents: the host has not been inspected")
	} else {
		d.Spec.Expect = contentsOf(inventory)
	}
	return d
}

// shared reports whether an attribute can be set, and means the same on an identical machine. Free text
// does not: it holds names, addresses and the odd password. Nor is a value kept that could not be set again.
func shared(a *api.BIOSAttribute) bool {
	return !a.ReadOnly && !a.Unique && !isSecret(a) && !biosname.IsSecret(a.Name) && a.Type != api.AttributeString && a.Value != "" && !ownName.MatchString(a.Name) &&
		portableNamed(a.Name).name == "" && (len(a.Allowed) == 0 || slices.Contains(a.Allowed, a.Value))
}

func draftRAID(controllers []api.Controller) *api.RAID {
	raid := &api.RAID{Volumes: []api.VolumeSpec{}}
	for i := range controllers {
		c := &controllers[i]
		for _, v := range c.Volumes {
			if CheckDriveCount(v.Level, len(v.Drives)) == nil {
				raid.Volumes = append(raid.Volumes, draftVolume(c, v))
			}
		}
	}
	return raid
}

// draftVolume names drives only for volumes that share theirs, since an identical machine may have them in other bays.
// It leaves out the volume's name, which a controller may have chosen for this machine alone.
func draftVolume(c *api.Controller, v api.Volume) api.VolumeSpec {
	spec := api.VolumeSpec{Level: v.Level, Controller: c.ID, DriveCount: len(v.Drives)}
	drives := drivesOf(c, v.Drives)
	if len(drives) > 0 {
		spec.Rotational = &drives[0].Rotational
	}
	var used int64
	var last string
	for _, other := range c.Volumes {
		if sameSet(other.Drives, v.Drives) {
			if used, last = used+other.SizeBytes, other.ID; other.ID != v.ID {
				spec.Drives, spec.DriveCount, spec.Rotational = v.Drives, 0, nil
			}
		}
	}
	if v.ID != last || used < spaceOn(v.Level, drives).least {
		spec.SizeGiB = max(1, wholeGiB(v.SizeBytes))
	}
	return spec
}
