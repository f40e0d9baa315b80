package ironic

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// operators are those that a root device hint can start with.
var operators = strings.Fields("= == != >= <= > < s== s!= s>= s> s<= s< <in> <all-in> <or> <range-in>")

// ownRootDisk returns the hints in the node's properties, or none if they cannot be translated.
func (f fields) ownRootDisk() api.DiskHints {
	if hints, err := rootDisk(f.Properties["root_device"]); err == nil {
		return hints
	}
	return api.DiskHints{}
}

// rootDisk translates root device hints. It refuses one that has no exact equal, since a near one could pick a disk of data.
func rootDisk(given json.RawMessage) (hints api.DiskHints, _ error) {
	var all object
	if json.Unmarshal(given, &all) != nil {
		return hints, invalid("root_device must be a JSON object")
	}
	exact := map[string]*string{
		"name": &hints.DevicePath, "by_path": &hints.DevicePath, "hctl": &hints.HCTL, "serial": &hints.Serial,
		"wwn": &hints.WWN, "wwn_with_extension": &hints.WWN,
	}
	partial := map[string]*string{"model": &hints.ModelContains, "vendor": &hints.VendorContains}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		operator, value := "", strings.TrimSpace(all.text(key))
		if first, rest, ok := strings.Cut(value, " "); ok && slices.Contains(operators, first) {
			operator, value = first, strings.TrimSpace(rest)
		}
		size, notNumber := strconv.ParseInt(value, 10, 64)
		rotational, notFlag := parseFlag(value)
		switch {
		case value == "":
			return hints, invalid("the root device hint %.40q has no value", key)
		case exact[key] != nil && *exact[key] == "" && (operator == "" || operator == "s=="):
			*exact[key] = value
		case partial[key] != nil && operator == "<in>":
			*partial[key] = value
		case key == "size" && operator == ">=" && notNumber == nil:
			hints.MinSizeGiB = size
		case key == "rotational" && operator == "" && notFlag == nil:
			hints.Rotational = new(bool(rotational))
		default:
			return hints, cannot("hostd has no equal for the root device hint %.40q: %.80q; it takes one of name and by_path, hctl, serial and one wwn "+
				"as they are, model and vendor after <in>, size after >=, and rotational", key, all.text(key))
		}
	}
	return hints, nil
}
