package redfish

import (
	"net/url"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func locate(t *testing.T, address string) (drivers.Location, error) {
	t.Helper()
	u, err := url.Parse(address)
	expect.NoError(t, err)
	return New().Locate(u)
}

func TestEverySchemeLeadsToTheSameEndpoint(t *testing.T) {
	all := New().Schemes()
	expect.Equal(t, "schemes", len(all), 21)
	for _, scheme := range all {
		got, err := locate(t, scheme+"://BMC.example")
		want := drivers.Location{Endpoint: "bmc.example", NeedsLogin: true, Capabilities: api.Capabilities{
			Power: true, BootDevice: true, Inventory: true, Console: true, Reset: true, Password: true, BIOS: true, SecureBoot: true, RAID: true, Firmware: true, EventLog: true, Locator: true, Boot: api.BootByNetwork,
		}}
		if strings.Contains(scheme, "virtualmedia") {
			want.Capabilities.Boot = api.BootByVirtualMedia
		} else if strings.Contains(scheme, "uefihttp") {
			want.Capabilities.Boot = api.BootByHTTP
		}
		expect.Equal(t, scheme, err, nil)
		expect.Equal(t, scheme, got, want)
	}
}

func TestLocateNormalises(t *testing.T) {
	for address, want := range map[string]string{
		"redfish://bmc.example.:443/redfish/v1/":               "bmc.example ",
		"redfish+http://bmc.example:80/redfish/v1/Systems":     "bmc.example ",
		"redfish://bmc.example:08443?auth=basic":               "bmc.example:8443 ",
		"redfish://[2001:DB8:0::1]//redfish/v1/systems/Node0/": "[2001:db8::1] /redfish/v1/Systems/Node0",
		"redfish://[::ffff:192.0.2.1]:8000":                    "192.0.2.1:8000 ",
		"redfish://192.0.2.1/redfish/v1/Systems/a%20b%2E1":     "192.0.2.1 /redfish/v1/Systems/a%20b.1",
	} {
		got, err := locate(t, address)
		expect.Equal(t, address, err, nil)
		expect.Equal(t, address, got.Endpoint+" "+got.System, want)
	}
}

func TestLocateRefusesWithoutQuoting(t *testing.T) {
	for _, address := range []string{
		"redfish://admin:hunter2@bmc.example", "redfish://admin:12/hunter2@bmc.example", "redfish://admin:12#hunter2@bmc.example",
		"redfish://admin:12?hunter2@bmc.example", "redfish:admin:hunter2@bmc.example", "redfish://bmc.example?password=hunter2",
		"redfish://", "redfish://:443", "redfish://bmc.example:0", "redfish://bmc.example:65536", "redfish://bmc.example:",
		"redfish://0.0.0.0", "redfish://192.0.2.256", "redfish://-hunter2", "redfish://a..hunter2", "redfish://224.0.0.1",
		"redfish://bmc.example/hunter2", "redfish://bmc.example/redfish/v1/Systems/1/Bios", "redfish://bmc.example/redfish/v1/Systems/../Managers",
		"redfish://bmc.example?console=hunter2", "redfish://bmc.example?console=ssh:0", "redfish://bmc.example?console=ssh:hunter2:22",
		"redfish://bmc.example?console=ssh&console=ipmi", "redfish://bmc.example?cipher=hunter2",
	} {
		if _, err := locate(t, address); !api.HasCode(err, api.CodeInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", address, err)
		}
	}
	_, err := locate(t, "redfish+ftp://bmc.example")
	expect.Code(t, err, api.CodeUnknownScheme)
}
