package plugin

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func firmwareFile(component, contents string) drivers.FirmwareFile {
	return drivers.FirmwareFile{
		Component: component, Name: "update.bin", URL: "http://127.0.0.1:1/0123456789abcdef/update.bin",
		Contents: io.NewSectionReader(strings.NewReader(contents), 0, int64(len(contents))),
	}
}

// able is scripted for a plugin with more capabilities.
func able(t *testing.T, commands string, can ...capability) (*machine, string) {
	m, dir := scripted(t, commands)
	m.driver.about.Capabilities = append(m.driver.about.Capabilities, can...)
	return m, dir
}

func errOf[T any](_ T, err error) error { return err }

func TestAnOlderPluginGetsNoCallThatItDoesNotKnow(t *testing.T) {
	m, dir := scripted(t, "touch called; echo '{}'")
	ctx, staged := t.Context(), drivers.Change{Area: api.AreaBIOS, ID: "1"}
	for _, err := range []error{
		errOf(m.BIOS(ctx)), errOf(m.SetBIOS(ctx, nil, "")), errOf(m.SecureBoot(ctx)), errOf(m.SetSecureBoot(ctx, true)), errOf(m.Controllers(ctx)),
		errOf(m.PrepareDrives(ctx, "c", nil)), errOf(m.CreateVolume(ctx, "c", drivers.NewVolume{})), errOf(m.DeleteVolume(ctx, "c", api.Volume{})),
		errOf(m.EraseDrive(ctx, "c", "d")), errOf(m.Firmware(ctx)), errOf(m.Flash(ctx, firmwareFile("BIOS", "2"))), errOf(m.EventLog(ctx)), m.SetLocator(ctx, true),
	} {
		expect.Code(t, err, api.CodeUnsupported)
	}
	// Cleanup makes these calls, and must not be held up.
	for _, err := range []error{m.Discard(ctx, staged), errOf(m.Follow(ctx, staged)), errOf(m.Flashing(ctx))} {
		expect.NoError(t, err)
	}
	expect.Equal(t, "the plugin was never run", os.IsNotExist(errOf(os.Stat(filepath.Join(dir, "called")))), true)
}

func TestAReplyWithoutItsFieldIsNoEmptyList(t *testing.T) {
	m, _ := able(t, "echo '{}'", canBIOS, canSecureBoot, canRAID, canFirmware, canFlash, canEventLog)
	ctx := t.Context()
	for field, err := range map[string]error{
		"attributes": errOf(m.BIOS(ctx)), "secureBoot": errOf(m.SecureBoot(ctx)), "controllers": errOf(m.Controllers(ctx)),
		"components": errOf(m.Firmware(ctx)), "flashing": errOf(m.Flashing(ctx)), "entries": errOf(m.EventLog(ctx)),
		"state": errOf(m.Follow(ctx, drivers.Change{Area: api.AreaFirmware, ID: "1"})),
	} {
		expect.Code(t, err, api.CodeBMCRefused, `"`+field+`"`)
	}
}

func TestTheIDOfAChangeHasALimit(t *testing.T) {
	m, _ := able(t, `printf '{"id":"%01025d"}' 1`, canSecureBoot)
	expect.Code(t, errOf(m.SetSecureBoot(t.Context(), true)), api.CodeBMCRefused, "1024 bytes")
}

func TestSecretsOfTheBIOSAndOfFirmwareAreHidden(t *testing.T) {
	m, dir := able(t, `case $request in
		*'"call":"bios"'*) echo '{"attributes":[{"name":"Key","type":"secret","value":"hunter2"},{"name":"SysPassword","value":"hunter2","pending":"hunter22"}]'"$(cat end)" ;;
		*) echo "$request" >&2; exit 1 ;;
		esac`, canBIOS, canSetBIOS, canFlash)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	ctx := t.Context()
	for call, err := range map[string]error{
		"bios: stdout is not": errOf(m.BIOS(ctx)), `"biosPassword":"[hidden]"`: errOf(m.SetBIOS(ctx, nil, "hunter2")),
		`"component":"BIOS"`: errOf(m.Flash(ctx, firmwareFile("BIOS", "2"))),
	} {
		if expect.Code(t, err, api.CodeBMCRefused, call); strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "0123456789abcdef") {
			t.Errorf("a secret shows in %v", err)
		}
	}
	left, err := os.ReadDir(temporary)
	expect.NoError(t, err)
	expect.Equal(t, "copies of the firmware", len(left), 0)

	expect.NoError(t, os.WriteFile(filepath.Join(dir, "end"), []byte("}"), 0o600))
	attributes, err := m.BIOS(ctx)
	if text, _ := json.Marshal(attributes); err != nil || len(attributes) != 2 || strings.Contains(string(text), "hunter2") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAVolumeThatHasTakenAnothersIDIsNotDeleted(t *testing.T) {
	m, _ := able(t, `case $request in
		*'"call":"controllers"'*) echo '{"controllers":[{"id":"c","volumes":[{"id":"0","wwn":"bb"}]}]}' ;;
		*) echo '{"id":"deleting"}' ;;
		esac`, canRAID, canSetRAID)
	for wwn, want := range map[string]string{"aa": "", "bb": "deleting"} {
		change, err := m.DeleteVolume(t.Context(), "c", api.Volume{ID: "0", WWN: wwn})
		expect.NoError(t, err)
		expect.Equal(t, "the change", change.ID, want)
	}
	expect.Code(t, errOf(m.DeleteVolume(t.Context(), "other", api.Volume{ID: "0"})), api.CodeBMCRefused, "no controller")
}

func TestABMCThatUpdatesItselfRejectsNoPassword(t *testing.T) {
	const commands = `case $request in *'"call":"flash"'*) echo '{}' ;; *) echo '{"error":{"code":"CredentialsRejected"}}' ;; esac`
	m, _ := able(t, commands, canFlash)
	for _, c := range []struct {
		component string
		want      api.Code
	}{{api.ComponentBIOS, api.CodeCredentialsRejected}, {api.ComponentBMC, api.CodeBMCBusy}} {
		expect.NoError(t, errOf(m.Flash(t.Context(), firmwareFile(c.component, "2"))))
		expect.Code(t, errOf(m.Power(t.Context())), c.want)
	}
	m, _ = scripted(t, commands)
	m.target.UpdatingUntil = time.Now().Add(time.Hour)
	expect.Code(t, errOf(m.Power(t.Context())), api.CodeBMCBusy)
}
