package redfish

import (
	"maps"
	"net/url"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

// hardwareOnly hides the capabilities that TestConformance covers.
type hardwareOnly struct{ *Driver }

func (d hardwareOnly) Locate(address *url.URL) (drivers.Location, error) {
	at, err := d.Driver.Locate(address)
	can := &at.Capabilities
	can.BootDevice, can.Inventory, can.Console, can.Reset, can.Password = false, false, false, false, false
	return at, err
}

func (r *rig) conforms(changes drivertest.Changes) {
	drivertest.Run(r.T, drivertest.Subject{
		Driver: hardwareOnly{r.driver}, Address: r.target.Address.String(), Login: r.target.Login, Trust: r.target.Trust, Changes: changes,
	})
}

func TestConformanceOfSettingsAndFirmware(t *testing.T) {
	for _, profile := range append(bmc.Profiles(), "") {
		for _, part := range []bmc.Part{bmc.PartBIOS, bmc.PartBMC} {
			t.Run(string(profile)+" "+string(part), func(t *testing.T) {
				t.Parallel()
				r := newFlashRig(t, profile)
				changes := drivertest.Changes{Firmware: r.file(part), Version: "9.9"}
				if part == bmc.PartBIOS {
					changes.BIOS, changes.SecureBoot = maps.Clone(wishes[profile]), true
					delete(changes.BIOS, "EGMHypervisorReservedMemory") // setting EGM back locks it
				}
				r.conforms(changes)
				r.flashedUndisturbed(1)
			})
		}
	}
}

func TestConformanceOfVolumes(t *testing.T) {
	eachCard(t, func(r raidRig) {
		if strings.Contains(r.Name(), "dell") {
			r.uses(map[int]raid.Use{0: raid.Foreign})
		}
		changes := drivertest.Changes{Controller: r.card.ID, Volume: r.mirror(0, 1)}
		if r.card.Erases {
			changes.EraseDrive = r.ids(1)[0]
		}
		r.conforms(changes)
	})
}
