package drivertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// flawedFake is the fake driver with at most one flaw.
type flawedFake struct {
	drivers.Driver
	flaw    string
	changes int
}

type fakeHandle interface {
	drivers.Machine
	drivers.PowerReader
	drivers.PowerSwitch
	drivers.Follower
	drivers.SecureBootSwitch
	drivers.DriveEraser
	drivers.EventLogReader
	drivers.Locator
	biosHandle
	raidHandle
	firmwareHandle
}

type flawedHandle struct {
	fakeHandle
	d *flawedFake
}

func (d *flawedFake) Open(target drivers.Target) (drivers.Machine, error) {
	m, err := d.Driver.Open(target)
	return flawedHandle{m.(fakeHandle), d}, err
}

func (h flawedHandle) BIOS(ctx context.Context) ([]api.BIOSAttribute, error) {
	attributes, err := h.fakeHandle.BIOS(ctx)
	switch h.d.flaw {
	case "attributes out of order":
		slices.Reverse(attributes)
	case "a secret with its value":
		attributes[0].Type = api.AttributeSecret
	}
	return attributes, err
}

func (h flawedHandle) SetBIOS(ctx context.Context, values map[string]string, password api.Secret) (drivers.Change, error) {
	h.d.changes++
	switch h.d.flaw {
	case "settings that are accepted and not made":
		values = nil
	case "the BIOS's password in an error":
		return drivers.Change{}, api.Errorf(api.CodeBMCBusy, "%s is wrong", password.Reveal())
	}
	change, err := h.fakeHandle.SetBIOS(ctx, values, password)
	if h.d.flaw == "a second job for a repeat" {
		change.ID = fmt.Sprint(h.d.changes)
	}
	return change, err
}

func (h flawedHandle) SetSecureBoot(ctx context.Context, on bool) (drivers.Change, error) {
	h.d.changes++
	return h.fakeHandle.SetSecureBoot(ctx, on)
}

func (h flawedHandle) Discard(ctx context.Context, change drivers.Change) error {
	if h.d.flaw == "a Discard of "+string(change.Area)+" that does nothing" {
		return nil
	}
	return h.fakeHandle.Discard(ctx, change)
}

func (h flawedHandle) Controllers(ctx context.Context) ([]api.Controller, error) {
	controllers, err := h.fakeHandle.Controllers(ctx)
	if h.d.flaw == "a volume on drives that are not listed" {
		controllers[0].Volumes = append(controllers[0].Volumes, api.Volume{Drives: []string{"none"}})
	}
	return controllers, err
}

func (h flawedHandle) CreateVolume(ctx context.Context, controller string, v drivers.NewVolume) (drivers.Change, error) {
	switch h.d.changes++; h.d.flaw {
	case "no repeat of CreateVolume":
		v.Name = fmt.Sprint(h.d.changes)
	case "a volume of another level":
		v.Level = api.RAID0
	}
	return h.fakeHandle.CreateVolume(ctx, controller, v)
}

func (h flawedHandle) DeleteVolume(ctx context.Context, controller string, volume api.Volume) (drivers.Change, error) {
	if h.d.changes++; h.d.flaw == "a volume that stays" {
		volume.ID = ""
	}
	return h.fakeHandle.DeleteVolume(ctx, controller, volume)
}

func (h flawedHandle) EraseDrive(ctx context.Context, controller, drive string) (drivers.Change, error) {
	if h.d.changes++; h.d.flaw == "a change in no area" {
		return drivers.Change{}, nil
	}
	return h.fakeHandle.EraseDrive(ctx, controller, drive)
}

func (h flawedHandle) Firmware(ctx context.Context) ([]api.Component, error) {
	components, err := h.fakeHandle.Firmware(ctx)
	if h.d.flaw == "two components of one name" {
		components = append(components, components[1])
	}
	return components, err
}

func (h flawedHandle) Flash(ctx context.Context, file drivers.FirmwareFile) (drivers.Change, error) {
	if h.d.changes++; h.d.flaw == "a flash of another component" {
		file.Component = api.ComponentBMC
	}
	return h.fakeHandle.Flash(ctx, file)
}

func (h flawedHandle) Flashing(context.Context) (bool, error) {
	return h.d.flaw == "a flash that is never over", nil
}

func (h flawedHandle) EventLog(ctx context.Context) ([]api.SELEntry, error) {
	if h.d.flaw == "a vendor's word for a severity" {
		return []api.SELEntry{{Severity: "Informational"}}, nil
	}
	return h.fakeHandle.EventLog(ctx)
}

// failedChecks runs the checks of hardware, and returns those that fail.
func failedChecks(t *testing.T, s Subject) (failed []string) {
	from := slices.IndexFunc(checks, func(c check) bool { return c.name == "BIOS" })
	to := slices.IndexFunc(checks, func(c check) bool { return c.name == "Flash" })
	for _, c := range checks[from : to+1] {
		if err := c.try(t.Context(), s); err != nil && !errors.Is(err, errSkip) {
			t.Log(err)
			failed = append(failed, c.name)
		}
	}
	return failed
}

func TestEachFlawInHardwareIsCaught(t *testing.T) {
	for flaw, want := range map[string]string{
		"none":                                       "",
		"attributes out of order":                    "BIOS",
		"a secret with its value":                    "BIOS",
		"a volume on drives that are not listed":     "Controllers",
		"two components of one name":                 "Firmware",
		"a vendor's word for a severity":             "EventLog",
		"settings that are accepted and not made":    "SetBIOS",
		"the BIOS's password in an error":            "SetBIOS",
		"a second job for a repeat":                  "SetBIOS",
		"a Discard of bios that does nothing":        "SetBIOS",
		"a Discard of secure-boot that does nothing": "SetSecureBoot",
		"no repeat of CreateVolume":                  "Volumes",
		"a volume of another level":                  "Volumes",
		"a volume that stays":                        "Volumes",
		"a change in no area":                        "EraseDrive",
		"a flash of another component":               "Flash",
		"a flash that is never over":                 "Flash",
	} {
		t.Run(flaw, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				failed := failedChecks(t, Subject{Driver: &flawedFake{Driver: fake.New(), flaw: flaw}, Address: "fake://a", Changes: Changes{
					BIOS: map[string]string{"LogicalProc": "Disabled"}, BIOSPassword: "the-set-up-password", SecureBoot: true,
					Controller: "raid0", Volume: drivers.NewVolume{Level: api.RAID1, Drives: []string{"d0", "d1"}}, EraseDrive: "d3",
					Firmware: drivers.FirmwareFile{Component: api.ComponentBIOS, Contents: io.NewSectionReader(strings.NewReader("2.0"), 0, 3)}, Version: "2.0",
				}})
				if fmt.Sprint(failed) != "["+want+"]" {
					t.Errorf("%v failed, want [%s]", failed, want)
				}
			})
		})
	}
}

func TestOnlyWhatIsAllowedIsChanged(t *testing.T) {
	d := &flawedFake{Driver: fake.New()}
	s := Subject{Driver: d, Address: "fake://a"}
	if failed := failedChecks(t, s); failed != nil || d.changes > 0 {
		t.Errorf("with no Changes, %v failed and %d changes were made", failed, d.changes)
	}

	m, err := d.Driver.Open(drivers.Target{Address: &url.URL{Scheme: "fake", Host: "a"}})
	expect.NoError(t, err)
	volume := drivers.NewVolume{Level: api.RAID1, Drives: []string{"d0", "d1"}}
	_, err = m.(drivers.RAIDWriter).CreateVolume(t.Context(), "raid0", volume)
	expect.NoError(t, err)
	s.Changes = Changes{Controller: "raid0", Volume: volume, EraseDrive: "d1"}
	if failed := failedChecks(t, s); fmt.Sprint(failed) != "[Volumes EraseDrive]" || d.changes > 0 {
		t.Errorf("with drives that are in a volume, %v failed and %d changes were made", failed, d.changes)
	}
}
