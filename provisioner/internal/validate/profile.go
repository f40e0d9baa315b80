package validate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/biosname"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// The limits of a profile, which docs/profiles.md states.
const (
	maxAttributes = 2000
	maxVolumes    = 64
	maxDrives     = 256
	maxVolumeGiB  = 1 << 24
	maxComponents = drift.MaxComponents
	maxIDLength   = 256
	maxPartCount  = 1 << 20
)

// ProfileSpec checks a profile's spec, but for where its firmware comes from, and normalises its spellings.
func ProfileSpec(spec *api.ProfileSpec) error {
	if err := cmp.Or(biosSettings(spec), volumes(spec.RAID), firmware(spec), contents(spec.Expect)); err != nil {
		return err
	}
	if spec.SecureBoot != nil && *spec.SecureBoot && spec.BIOS["boot-mode"] == string(api.BootLegacy) {
		return api.Errorf(api.CodeInvalid, "secureBoot needs the boot-mode uefi")
	}
	return ShortText("biosPassword", spec.BIOSPassword.Reveal())
}

func atMost(field string, n, limit int) error {
	if n > limit {
		return api.Errorf(api.CodeInvalid, "%s has %d entries, and the limit is %d", field, n, limit)
	}
	return nil
}

func inRange(field string, n, limit int64) error {
	if n < 0 || n > limit {
		return api.Errorf(api.CodeInvalid, "%s must be from 0 to %d", field, limit)
	}
	return nil
}

// id checks a name that has to equal one of the BMC's.
func id(field, text string) error {
	if text == "" || len(text) > maxIDLength || text != strings.TrimSpace(text) {
		return api.Errorf(api.CodeInvalid, "%s must have from 1 to %d bytes, and no space at either end", field, maxIDLength)
	}
	return nil
}

func optionalID(field, text string) error { return id(field, cmp.Or(text, "none")) }

// switchWords are the other ways in which people write a portable on or off.
var switchWords = map[string]string{"true": "on", "yes": "on", "enabled": "on", "false": "off", "no": "off", "disabled": "off"}

func biosSettings(spec *api.ProfileSpec) error {
	given := spec.BIOS
	if spec.BIOS = nil; len(given) == 0 || len(given) > maxAttributes {
		return atMost("bios", len(given), maxAttributes)
	}
	spec.BIOS = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if err := id("a name in bios", name); err != nil {
			return err
		}
		value := given[name]
		if biosname.IsSecret(name) {
			return api.Errorf(api.CodeInvalid, "bios.%s is a password by its name, and a profile's settings are shown to all who read it; "+
				"hostd sets no BIOS password, and the one that the BIOS already has goes in biosPassword", name)
		}
		if allowed := drift.PortableValues(name); allowed != nil {
			if value = strings.ToLower(value); slices.Contains(allowed, switchWords[value]) {
				value = switchWords[value]
			}
			if err := OneOf("bios."+name, value, allowed...); err != nil {
				return err
			}
		}
		if err := ShortText("bios."+name, value); err != nil {
			return err
		}
		spec.BIOS[name] = value
	}
	return nil
}

func volumes(raid *api.RAID) error {
	if raid == nil {
		return nil
	}
	if raid.Volumes == nil {
		// Taken for an empty list, this would have a conform delete every volume.
		return api.Errorf(api.CodeInvalid, "raid has no volumes: give an empty list to declare that there are none, or leave raid out")
	}
	if err := atMost("raid.volumes", len(raid.Volumes), maxVolumes); err != nil {
		return err
	}
	for i, v := range raid.Volumes {
		field := fmt.Sprintf("raid.volumes[%d]", i)
		if err := volume(field, v); err != nil {
			return err
		}
		for j, other := range raid.Volumes[:i] {
			shared := v.Controller == other.Controller && slices.ContainsFunc(v.Drives, func(d string) bool { return slices.Contains(other.Drives, d) })
			switch {
			case v.Name != "" && v.Name == other.Name:
				return api.Errorf(api.CodeInvalid, "%s has the name of raid.volumes[%d]", field, j)
			case shared && (v.Level != other.Level || !slices.Equal(sorted(v.Drives), sorted(other.Drives)) || v.SizeGiB+other.SizeGiB == 0):
				return api.Errorf(api.CodeInvalid, "%s shares drives with raid.volumes[%d], so both need the same drives and level, and one of them a size", field, j)
			}
		}
	}
	return nil
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

func volume(field string, v api.VolumeSpec) error {
	err := cmp.Or(
		OneOf(field+".level", v.Level, api.RAID0, api.RAID1, api.RAID5, api.RAID6, api.RAID10, api.RAID50, api.RAID60),
		optionalID(field+".name", v.Name),
		optionalID(field+".controller", v.Controller),
		inRange(field+".sizeGiB", v.SizeGiB, maxVolumeGiB),
		inRange(field+".driveCount", int64(v.DriveCount), maxDrives),
		atMost(field+".drives", len(v.Drives), maxDrives),
	)
	for _, drive := range v.Drives {
		err = cmp.Or(err, id("an id in "+field+".drives", drive))
	}
	switch count := cmp.Or(len(v.Drives), v.DriveCount); {
	case err != nil || count == 0:
		return err
	case len(slices.Compact(sorted(v.Drives))) < len(v.Drives):
		return api.Errorf(api.CodeInvalid, "%s names a drive twice", field)
	case v.DriveCount != 0 && v.DriveCount != count:
		return api.Errorf(api.CodeInvalid, "%s names %d drives, and its driveCount is %d", field, count, v.DriveCount)
	default:
		if err := drift.CheckDriveCount(v.Level, count); err != nil {
			return api.Errorf(api.CodeInvalid, "%s: %v", field, err)
		}
	}
	return nil
}

func firmware(spec *api.ProfileSpec) error {
	files := slices.Clone(spec.Firmware)
	if spec.Firmware = nil; len(files) == 0 || len(files) > maxComponents {
		return atMost("firmware", len(files), maxComponents)
	}
	for i, f := range files {
		field := fmt.Sprintf("firmware[%d]", i)
		if upper := strings.ToUpper(f.Component); upper == api.ComponentBIOS || upper == api.ComponentBMC {
			files[i].Component = upper
		}
		switch err := cmp.Or(id(field+".component", f.Component), id(field+".version", f.Version)); {
		case err != nil:
			return err
		case slices.ContainsFunc(files[:i], func(other api.FirmwareFile) bool { return strings.EqualFold(other.Component, f.Component) }):
			return api.Errorf(api.CodeInvalid, "%s: the component %q is given twice", field, f.Component)
		case (f.URL == "") != (f.Checksum == ""):
			return api.Errorf(api.CodeInvalid, "%s needs both a url and a checksum, or neither; a checksum is a digest, or the URL of a checksum file", field)
		case strings.HasPrefix(strings.ToLower(f.URL), "oci"):
			return api.Errorf(api.CodeInvalid, "%s.url must be http or https, since a BMC tells a file's format by its name", field)
		}
	}
	spec.Firmware = files
	return nil
}

func contents(c api.Contents) error {
	err := cmp.Or(ShortText("expect.model", c.Model), ShortText("expect.cpuModel", c.CPUModel), inRange("expect.memoryBytes", c.MemoryBytes, 1<<50))
	counts := map[string]int{"cpus": c.CPUs, "dimms": c.DIMMs, "gpus": *cmp.Or(c.GPUs, new(0)), "disks": c.Disks, "nics": c.NICs}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		err = cmp.Or(err, inRange("expect."+name, int64(counts[name]), maxPartCount))
	}
	return err
}

// HostProfile refuses a profile that does not exist. A host whose profile has been deleted can still be edited.
func HostProfile(s *record.State, h *record.Host, old string) error {
	if name := h.Spec.Profile; name == "" || name == old {
		return nil
	}
	err := api.ValidateName(h.Spec.Profile)
	if err == nil {
		_, err = record.Profiles.Lookup(s, h.Scope.Ref(h.Spec.Profile), "")
	}
	if err != nil {
		return api.Errorf(api.CodeInvalid, "%v", err)
	}
	return nil
}
