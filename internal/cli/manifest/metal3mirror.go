package manifest

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// readMetal3Mirror reads the softwareRAIDVolumes of spec.raid, after the rest of the spec. Whatever is not one mirror
// of two whole disks is a fault and not a note, since the OS would be laid out in another way than was asked.
func (r *Reader) readMetal3Mirror(d *draft, raid []entry) {
	const path = "spec.raid.softwareRAIDVolumes"
	n := lookup(raid, "softwareRAIDVolumes")
	if isNull(n) {
		return
	}
	volumes := r.sequence(n, path)
	if d.spec["mirror"], d.spec["mirrorDisk"] = len(volumes) > 0, nil; len(volumes) == 0 {
		return
	}
	if len(lookup(raid, "hardwareRAIDVolumes").Content) > 0 {
		r.fault(n.Line, "%s cannot go with hardwareRAIDVolumes, as in Metal3", path)
	}
	if strings.HasPrefix(d.spec.text("rootDisk.devicePath"), "/dev/md") { // it names the array, which is the root anyway
		d.spec["rootDisk"] = wholeHints(object{})
	}
	if len(volumes) > 1 {
		r.fault(volumes[1].Line, "%s has a second volume, and hostd makes only the mirror that the OS is on; make the other from the OS", path)
	}
	level := ""
	for _, e := range r.entries(volumes[0], path+"[0]") {
		switch field := path + "[0]." + e.key; {
		case isNull(e.value):
		case fold(e.key) == "level":
			level = r.scalar(e.value, field)
		case fold(e.key) == "sizegibibytes":
			if r.scalar(e.value, field) != "0" {
				r.fault(e.line, "%s cannot be set, as hostd mirrors whole disks", field)
			}
		case fold(e.key) == "rootvolume":
			if !r.boolean(e.value, field) {
				r.fault(e.line, "%s cannot be false, as hostd makes only the mirror that the OS is on", field)
			}
		case fold(e.key) == "physicaldisks":
			r.readMetal3Halves(d, e, field)
		default:
			r.fault(e.line, "%s[0] has no field %.60q", path, e.key)
		}
	}
	if level != "1" {
		r.fault(volumes[0].Line, "%s[0].level is %.10q, and hostd makes software RAID only of level 1", path, level)
	}
	r.note(volumes[0].Line, "a host with %s gets a mirror when an OS is next written, and its image must have mdadm", path)
}

// readMetal3Halves takes the first disk for the root disk. That replaces rootDeviceHints, which in Metal3 would pick the array.
func (r *Reader) readMetal3Halves(d *draft, e entry, path string) {
	switch disks := r.sequence(e.value, path); len(disks) {
	case 0:
	case 2:
		d.spec["rootDisk"], d.spec["mirrorDisk"] = wholeHints(r.metal3Hints(disks[0], path+"[0]")), wholeHints(r.metal3Hints(disks[1], path+"[1]"))
	default:
		r.fault(e.line, "%s must list two disks, not %d", path, len(disks))
	}
}

func (r *Reader) sequence(n *yaml.Node, path string) (items []*yaml.Node) {
	if n.Kind != yaml.SequenceNode {
		r.fault(n.Line, "%s: want a list", path)
		return nil
	}
	for _, item := range n.Content {
		items = append(items, r.follow(item))
	}
	return items
}
