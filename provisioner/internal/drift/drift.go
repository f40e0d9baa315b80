package drift

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Result is how a machine differs from a profile, and the changes that would mend that. An item that has a Problem has no change,
// and if a volume has one then no volume is changed.
type Result struct {
	Items []api.DriftItem

	// Flashes has the BMC's first.
	Flashes []api.FirmwareFile
	// BIOS has the vendor's names and values.
	BIOS map[string]string
	// Locked are the names in BIOS that are read-only until another change has taken effect, so they may need a second start.
	Locked     []string
	SecureBoot *bool
	RAID       []RAIDChange
}

// RAIDChange is what has to be done on one controller, in the order of the fields. Volumes that are as declared stay.
type RAIDChange struct {
	Controller api.Controller
	Delete     []api.Volume
	Prepare    []api.Drive
	Create     []drivers.NewVolume
}

// Areas lists what Compare needs to have been read. Secure Boot and the boot mode depend on each other, so each brings the other.
func Areas(spec api.ProfileSpec) (areas []api.Area) {
	if len(spec.Firmware) > 0 {
		areas = append(areas, api.AreaFirmware)
	}
	if len(spec.BIOS) > 0 || (spec.SecureBoot != nil && *spec.SecureBoot) {
		areas = append(areas, api.AreaBIOS)
	}
	if spec.SecureBoot != nil || declaresBootMode(spec.BIOS) {
		areas = append(areas, api.AreaSecureBoot)
	}
	if spec.RAID != nil {
		areas = append(areas, api.AreaRAID)
	}
	return areas
}

// Compare says how a machine differs from a profile. The reading and the inventory can be nil.
// Whatever is declared and was not read is an item too.
func Compare(spec api.ProfileSpec, reading *record.Reading, inventory *api.Inventory) Result {
	return CompareWith(spec, reading, inventory, Volumes{})
}

// Volumes says what becomes of those that a machine has. By default the ones that are as declared stay, and the others go.
type Volumes struct {
	// Spare leaves them all, and any foreign ones. New volumes get other drives.
	Spare bool
	// Replace lists the controllers on which none stays.
	Replace []string
}

// CompareWith is Compare with other rules for the volumes.
func CompareWith(spec api.ProfileSpec, reading *record.Reading, inventory *api.Inventory, volumes Volumes) Result {
	c := comparison{spec: spec, volumes: volumes, reading: cmp.Or(reading, &record.Reading{}), inventory: cmp.Or(inventory, &api.Inventory{})}
	c.firmware()
	settings := c.settings()
	c.bios(settings)
	c.secureBoot(settings)
	c.raid()
	c.Items = append(c.Items, contents(spec.Expect, inventory)...)
	for i := range c.Items {
		item := &c.Items[i]
		item.Name, item.Found, item.Problem = record.Clip(item.Name, api.MaxTextLength), record.Clip(item.Found, api.MaxTextLength), record.Clip(item.Problem, 4*api.MaxTextLength)
	}
	return c.Result
}

type comparison struct {
	spec      api.ProfileSpec
	volumes   Volumes
	reading   *record.Reading
	inventory *api.Inventory
	Result
}

// What an item has found, where there is no value to show.
const (
	absent   = "none"
	notKnown = "not known"
)

// unread adds the item for an area that is declared and was not read.
func (c *comparison) unread(area api.Area, wanted string) {
	problem := "it has not been read"
	if err := c.reading.Unread[area]; err != nil {
		problem = "it could not be read: " + err.Message
	}
	c.Items = append(c.Items, api.DriftItem{Area: area, Name: string(area), Wanted: wanted, Found: notKnown, Problem: problem, Unknown: true})
}

// State sums the items up.
func (r Result) State() api.ConformanceState { return stateOf(r.Items) }

func stateOf(items []api.DriftItem) api.ConformanceState {
	switch {
	case slices.ContainsFunc(items, func(item api.DriftItem) bool { return !item.Unknown }):
		return api.Drifted
	case len(items) > 0:
		return api.ConformanceUnknown
	}
	return api.Conforms
}

// Verdict is what a host keeps of the result.
func (r Result) Verdict(p *record.Profile, readAt time.Time) *record.Verdict {
	settings := slices.DeleteFunc(slices.Clone(r.Items), func(item api.DriftItem) bool { return item.Area == api.AreaContents })
	return &record.Verdict{Conformance: api.Conformance{State: r.State(), ReadAt: readAt}, Digest: p.Digest, Settings: stateOf(settings)}
}

// Reinspected returns a host's verdict once it has a new inventory. The verdict and the profile can be nil.
func Reinspected(v *record.Verdict, p *record.Profile, inventory *api.Inventory) *record.Verdict {
	if !v.For(p) {
		return nil // it would be out of date if the profile were changed back
	}
	next := *v
	if next.State = stateOf(contents(p.Spec.Expect, inventory)); next.State == api.Conforms || v.Settings == api.Drifted {
		next.State = v.Settings
	}
	return &next
}
