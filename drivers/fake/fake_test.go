package fake_test

import (
	"io"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/drivers/fake"
)

func TestConformance(t *testing.T) {
	for name, address := range map[string]string{"backend": "fake://a", "no-agent": "fake://a?no-agent"} {
		t.Run(name, func(t *testing.T) {
			drivertest.Run(t, drivertest.Subject{Driver: fake.New(), Address: address, Changes: drivertest.Changes{
				BIOS: map[string]string{"LogicalProc": "Disabled", "TpmSecurity": "On"}, SecureBoot: true,
				Controller: "raid0", Volume: drivers.NewVolume{Level: api.RAID5, Drives: []string{"d0", "d1", "d2"}}, EraseDrive: "d3",
				Firmware: drivers.FirmwareFile{Component: api.ComponentBMC, Contents: io.NewSectionReader(strings.NewReader("2.0\n"), 0, 4)}, Version: "2.0",
			}})
		})
	}
}
