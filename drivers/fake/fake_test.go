package fake_test

import (
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/internal/testkit/expect"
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

func TestVolumesShareDrives(t *testing.T) {
	m, err := fake.New().Open(drivers.Target{Address: &url.URL{Scheme: "fake", Host: "a"}})
	expect.NoError(t, err)
	first := drivers.NewVolume{Level: api.RAID1, Drives: []string{"d0", "d1"}, SizeBytes: 100 << 30}
	rest := drivers.NewVolume{Level: api.RAID1, Drives: first.Drives, Beside: 1}
	for _, v := range []drivers.NewVolume{first, first, rest, rest} {
		_, err := m.(drivers.RAIDWriter).CreateVolume(t.Context(), "raid0", v)
		expect.NoError(t, err)
	}
	controllers, err := m.(drivers.RAIDReader).Controllers(t.Context())
	if v := controllers[0].Volumes; err != nil || len(v) != 2 || v[1].SizeBytes != 412<<30 {
		t.Errorf("got %+v, %v", v, err)
	}
}
