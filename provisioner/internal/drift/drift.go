package drift

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Result is how a machine differs from a profile, and the changes that would mend that. An item that has a Problem has no change.
type Result struct {
	Items []api.DriftItem

	// Flashes has the BMC's first.
	Flashes []api.FirmwareFile
	// BIOS has the vendor's names and values.
	BIOS       map[string]string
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
