package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const rootDiskUsage = "pick the root disk by the hint `K=V`; repeatable, and all must match. " +
	"K is " + hintList

const mirrorDiskUsage = "pick a mirror's second disk by the hint `K=V`, as for --root-disk"

const hintList = "devicePath, serial, wwn, hctl, modelContains, vendorContains, minSizeGiB or rotational"

// hintNames maps each spelling, in lower case, to the JSON name in api.DiskHints.
var hintNames = map[string]string{
	"devicepath": "devicePath", "devicename": "devicePath", "name": "devicePath", "path": "devicePath",
	"serial": "serial", "serialnumber": "serial",
	"wwn": "wwn", "hctl": "hctl", "rotational": "rotational",
	"modelcontains": "modelContains", "model": "modelContains",
	"vendorcontains": "vendorContains", "vendor": "vendorContains",
	"minsizegib": "minSizeGiB", "minsizegigabytes": "minSizeGiB", "minsize": "minSizeGiB", "size": "minSizeGiB",
}

// hintFlag is --root-disk or --mirror-disk.
type hintFlag struct {
	hints api.DiskHints
	given map[string]any // by JSON name
	// clearable allows an empty value, which removes the hints. Outside "host set" an empty
	// value is most likely an unset shell variable, and the wrong disk could be written.
	clearable bool
}

func (h *hintFlag) Set(text string) error {
	if text == "" && h.clearable {
		return nil
	}
	// A model may hold a comma, so one separates hints only before a known key.
	var hints []string
	for part := range strings.SplitSeq(text, ",") {
		if key, _, ok := strings.Cut(part, "="); len(hints) == 0 || ok && hintName(key) != "" {
			hints = append(hints, part)
		} else {
			hints[len(hints)-1] += "," + part
		}
	}
	for _, hint := range hints {
		if err := h.add(hint); err != nil {
			return err
		}
	}
	return nil
}

func hintName(key string) string {
	return hintNames[strings.ToLower(strings.NewReplacer("-", "", "_", "", " ", "").Replace(key))]
}

func (h *hintFlag) add(hint string) (err error) {
	key, text, _ := strings.Cut(hint, "=")
	name := hintName(key)
	if name == "" || text == "" {
		return errors.New("want K=V, where K is " + hintList)
	}
	if _, twice := h.given[name]; twice {
		return fmt.Errorf("%s is given twice", name)
	}
	var value any = text
	switch name {
	case "devicePath":
		value = devicePath(text)
	case "minSizeGiB":
		if value, err = parseGiB(text); err != nil {
			return err
		}
	case "rotational":
		if value, err = strconv.ParseBool(text); err != nil {
			return errors.New("rotational is true or false")
		}
	}
	if h.given == nil {
		h.given = map[string]any{}
	}
	h.given[name] = value
	// The JSON names say which field each hint goes in.
	data, _ := json.Marshal(h.given) // it holds only strings, numbers and booleans
	return json.Unmarshal(data, &h.hints)
}

// patch replaces every hint. Merged with the old ones, the new would rarely match a disk.
func (h *hintFlag) patch() map[string]any {
	out := map[string]any{}
	for _, name := range hintNames {
		out[name] = h.given[name]
	}
	return out
}

// devicePath completes a kernel name (sda) or a bus path (pci-0000:00:1f.2-ata-1).
func devicePath(text string) string {
	switch {
	case strings.Contains(text, "/"):
		return text
	case strings.ContainsAny(text, "-:"):
		return "/dev/disk/by-path/" + text
	default:
		return "/dev/" + text
	}
}

// parseGiB rounds down, so that a disk sold as 480GB matches size=480GB.
func parseGiB(text string) (int64, error) {
	digits := strings.TrimRight(strings.ToLower(text), "gtib")
	scale := map[string]float64{
		"": 1, "g": 1, "gi": 1, "gib": 1, "gb": 1e9 / (1 << 30),
		"t": 1024, "ti": 1024, "tib": 1024, "tb": 1e12 / (1 << 30),
	}[strings.ToLower(text)[len(digits):]]
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if size := math.Floor(n * scale); err == nil && size >= 1 && size <= 1<<24 {
		return int64(size), nil
	}
	return 0, errors.New("want the least size, from 1 GiB up: a number of GiB, or one with a unit such as 480GB or 2TiB")
}

func hintsText(h api.DiskHints) string {
	text := join(" ", prefixed("devicePath=", h.DevicePath), prefixed("serial=", h.Serial), prefixed("wwn=", h.WWN),
		prefixed("hctl=", h.HCTL), prefixed("modelContains=", h.ModelContains), prefixed("vendorContains=", h.VendorContains),
		when(h.MinSizeGiB != 0, fmt.Sprint("minSizeGiB=", h.MinSizeGiB)))
	if h.Rotational != nil {
		text = join(" ", text, fmt.Sprint("rotational=", *h.Rotational))
	}
	return text
}
