package plugin

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

var (
	yourPlugin   = flag.String("plugin", "", "the absolute `path` of a plugin for TestYourPlugin")
	yourAddress  = flag.String("address", "", "the `URL` of a machine whose power may be switched")
	yourDead     = flag.String("dead-address", "", "a `URL` at which nothing answers")
	yourUsername = flag.String("username", "", "the `name` to log in with")
	yourPassword = flag.String("password-file", "", "the absolute `path` of a file with the password")
	yourISO      = flag.String("iso", "", "the `URL` of an ISO that the BMC can fetch")
	yourChanges  = flag.String("changes", "", "the absolute `path` of a JSON file that says what may be changed or destroyed")
	yourFirmware = flag.String("firmware", "", "the absolute `path` of the file to flash")
)

// TestYourPlugin is for the authors of plugins. See docs/drivers.md.
func TestYourPlugin(t *testing.T) {
	if *yourPlugin == "" {
		t.Skip("it needs -plugin and -address") //nolint:forbidigo // a tool for authors; TestConformance is our own run of it
	}
	d, err := New(t.Context(), *yourPlugin)
	expect.NoError(t, err)
	s := drivertest.Subject{Driver: d, Address: *yourAddress, DeadAddress: *yourDead, ISO: *yourISO, Login: api.Login{Username: *yourUsername}}
	if *yourPassword != "" {
		text, err := os.ReadFile(*yourPassword)
		expect.NoError(t, err)
		s.Login.Password = api.Secret(strings.TrimRight(string(text), "\r\n"))
	}
	if *yourChanges != "" {
		text, err := os.ReadFile(*yourChanges)
		expect.NoError(t, err)
		expect.NoError(t, json.Unmarshal(text, &s.Changes))
	}
	if *yourFirmware != "" {
		data, err := os.ReadFile(*yourFirmware)
		expect.NoError(t, err)
		s.Changes.Firmware.Name, s.Changes.Firmware.Contents = filepath.Base(*yourFirmware), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	}
	drivertest.Run(t, s)
}

func TestConformance(t *testing.T) {
	script, err := os.ReadFile("testdata/hostd-driver-files")
	expect.NoError(t, err)
	dir := folder(t)
	d, err := New(t.Context(), install(t, dir, "files", string(script)))
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(password), 0o600))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "power"), []byte("off"), 0o600))
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return strings.TrimSpace(string(text))
	}
	drivertest.Run(t, drivertest.Subject{
		Driver: d, Address: "files://here" + dir, DeadAddress: "files://here" + dir + "/none",
		Login:    api.Login{Username: "admin", Password: password},
		Requests: func() int { return len(strings.Fields(read("calls"))) },
		Changes: drivertest.Changes{
			BIOS: map[string]string{"Speed": "Slow"}, BIOSPassword: "set-up-password", SecureBoot: true,
			Controller: "c", Volume: drivers.NewVolume{Level: api.RAID0, Drives: []string{"a"}}, EraseDrive: "a",
			Firmware: firmwareFile(api.ComponentBIOS, "2.0"), Version: "2.0",
		},
		Observe: func() drivertest.View {
			return drivertest.View{Power: api.Power(read("power")), Boot: drivers.Device(read("boot")), Media: read("media")}
		},
	})
	for _, c := range []callName{
		callIdentify, callSetPower, callSetBoot, callInsertMedia, callEjectMedia, callInventory, callFollow, callDiscard, callSetBIOS, callSetSecureBoot,
		callPrepareDrives, callCreateVolume, callDeleteVolume, callEraseDrive, callFlash, callFlashing, callEventLog, callSetLocator,
	} {
		expect.Text(t, read("calls"), string(c))
	}
}
