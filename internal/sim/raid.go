package sim

import (
	"path/filepath"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

var errNoRAID = api.Errorf(api.CodeUnsupported, "the host has no RAID controller; start hostsim with --raid")

// newRAID returns nil for a machine without a controller.
func newRAID(c Config, dir string, hw api.Inventory) (controller *raid.Controller, err error) {
	switch {
	case c.RAID == "" && len(c.RAIDDrives) > 0:
		err = api.Errorf(api.CodeInvalid, "drives for a RAID controller need a controller")
	case c.RAID != "" && c.Machine != Light:
		err = api.Errorf(api.CodeInvalid, "only a light machine has a RAID controller")
	case c.RAID != "":
		controller, err = raid.New(raid.Config{
			Dir: filepath.Join(dir, "raid"), Vendor: string(c.Profile), Kind: c.RAID, Serial: hw.System.Serial, Drives: c.RAIDDrives,
		})
	}
	return controller, err
}

// RAID returns the controller's drives and volumes. Each drive's file then has the bytes that the drive holds.
// To write as the OS does, use the file of a volume, or of a drive that is in none.
func (h *Host) RAID() (raid.State, error) {
	if h.raid == nil {
		return raid.State{}, errNoRAID
	}
	return h.raid.Flush()
}

// SetRAID replaces the controller's configuration behind the BMC's clients' backs, as a tenant can.
func (h *Host) SetRAID(layout raid.Layout) error {
	if h.raid == nil {
		return errNoRAID
	}
	return h.raid.Set(layout)
}
