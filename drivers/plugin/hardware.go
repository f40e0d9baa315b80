package plugin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/base/biosname"
)

// changers has the capabilities with which a plugin can stage something in an area.
var changers = map[api.Area][]capability{
	api.AreaBIOS: {canSetBIOS}, api.AreaSecureBoot: {canSecureBoot}, api.AreaRAID: {canSetRAID, canEraseDrive}, api.AreaFirmware: {canFlash},
}

// lacks is the error for a reply without its field. Taken for an empty list, that could hide a volume.
func (m *machine) lacks(c callName, field string) error {
	return api.Errorf(api.CodeBMCRefused, "%s %s: the reply has no %q", m.driver.program.name(), c, field)
}

// maxChangeID bounds the id of a change, which is stored with the host.
const maxChangeID = 1 << 10

func (m *machine) change(ctx context.Context, needs capability, area api.Area, r request) (drivers.Change, error) {
	reply, err := ask[accepted](ctx, m, needs, r)
	if len(reply.ID) > maxChangeID {
		return drivers.Change{}, api.Errorf(api.CodeBMCRefused, `%s %s: "id" is over the limit of %d bytes`, m.driver.program.name(), r.Call, maxChangeID)
	}
	return drivers.Change{Area: area, ID: reply.ID, Restart: reply.Restart}, err
}

// changer returns a capability of the plugin's that changes an area, if it has one.
func (m *machine) changer(area api.Area) (capability, bool) {
	if i := slices.IndexFunc(changers[area], m.driver.can); i >= 0 {
		return changers[area][i], true
	}
	return "", false
}

func (m *machine) Follow(ctx context.Context, change drivers.Change) (drivers.ChangeState, error) {
	needs, can := m.changer(change.Area)
	if !can || change.ID == "" {
		return drivers.ChangeOver, nil
	}
	reply, err := ask[changeState](ctx, m, needs, request{Call: callFollow, Area: change.Area, ID: change.ID})
	if err == nil && !slices.Contains([]drivers.ChangeState{drivers.ChangeRunning, drivers.ChangeStaged, drivers.ChangeOver}, reply.State) {
		return "", api.Errorf(api.CodeBMCRefused, `%s %s: "state" must be running, staged or over`, m.driver.program.name(), callFollow)
	}
	return reply.State, err
}

func (m *machine) Discard(ctx context.Context, change drivers.Change) error {
	if needs, can := m.changer(change.Area); can {
		return m.do(ctx, needs, request{Call: callDiscard, Area: change.Area, ID: change.ID, BIOSPassword: change.BIOSPassword})
	}
	return nil
}

func (m *machine) BIOS(ctx context.Context) ([]api.BIOSAttribute, error) {
	reply, err := ask[biosAttributes](ctx, m, canBIOS, request{Call: callBIOS})
	if err != nil || reply.Attributes == nil {
		return nil, cmp.Or(err, m.lacks(callBIOS, "attributes"))
	}
	for i, a := range reply.Attributes {
		if a.Type == api.AttributeSecret || (a.Type == "" || a.Type == api.AttributeString) && biosname.IsSecret(a.Name) {
			a = api.BIOSAttribute{Name: a.Name, Title: a.Title, Type: api.AttributeSecret}
		}
		if a.Portable, a.PortableValue = "", ""; a.Pending != nil && *a.Pending == a.Value {
			a.Pending = nil
		}
		reply.Attributes[i] = a
	}
	slices.SortFunc(reply.Attributes, func(a, b api.BIOSAttribute) int { return cmp.Compare(a.Name, b.Name) })
	return reply.Attributes, nil
}

func (m *machine) SetBIOS(ctx context.Context, values map[string]string, password api.Secret) (drivers.Change, error) {
	return m.change(ctx, canSetBIOS, api.AreaBIOS, request{Call: callSetBIOS, Attributes: values, BIOSPassword: password})
}

func (m *machine) SecureBoot(ctx context.Context) (api.SecureBoot, error) {
	reply, err := ask[secureBoot](ctx, m, canSecureBoot, request{Call: callSecureBoot})
	if err != nil || reply.SecureBoot == nil {
		return api.SecureBoot{}, cmp.Or(err, m.lacks(callSecureBoot, "secureBoot"))
	}
	return *reply.SecureBoot, nil
}

func (m *machine) SetSecureBoot(ctx context.Context, on bool) (drivers.Change, error) {
	return m.change(ctx, canSecureBoot, api.AreaSecureBoot, request{Call: callSetSecureBoot, On: &on})
}

func (m *machine) Controllers(ctx context.Context) ([]api.Controller, error) {
	reply, err := ask[controllers](ctx, m, canRAID, request{Call: callControllers})
	if err != nil || reply.Controllers == nil {
		return nil, cmp.Or(err, m.lacks(callControllers, "controllers"))
	}
	// A plan is made from these, so they must not promise what the plugin has no call for.
	for i, c := range reply.Controllers {
		reply.Controllers[i].Fixed = c.Fixed || !m.driver.can(canSetRAID)
		for j, d := range c.Drives {
			c.Drives[j].Erasable = d.Erasable && m.driver.can(canEraseDrive)
		}
	}
	slices.SortFunc(reply.Controllers, func(a, b api.Controller) int { return cmp.Compare(a.ID, b.ID) })
	return reply.Controllers, nil
}

func (m *machine) PrepareDrives(ctx context.Context, controller string, drives []string) (drivers.Change, error) {
	return m.change(ctx, canSetRAID, api.AreaRAID, request{Call: callPrepareDrives, Controller: controller, Drives: drives})
}

func (m *machine) CreateVolume(ctx context.Context, controller string, v drivers.NewVolume) (drivers.Change, error) {
	return m.change(ctx, canSetRAID, api.AreaRAID, request{
		Call: callCreateVolume, Controller: controller, Name: v.Name, Level: v.Level, Drives: v.Drives, SizeBytes: v.SizeBytes, Beside: v.Beside,
	})
}

// DeleteVolume reads first, so that a plugin never gets an id that has passed to another volume.
func (m *machine) DeleteVolume(ctx context.Context, controller string, volume api.Volume) (drivers.Change, error) {
	all, err := m.Controllers(ctx)
	switch i := slices.IndexFunc(all, func(c api.Controller) bool { return c.ID == controller }); {
	case err != nil:
		return drivers.Change{}, err
	case i < 0:
		return drivers.Change{}, api.Errorf(api.CodeBMCRefused, "%s lists no controller %.80q", m.driver.program.name(), controller)
	case !slices.ContainsFunc(all[i].Volumes, volume.Same):
		return drivers.Change{Area: api.AreaRAID}, nil
	}
	return m.change(ctx, canSetRAID, api.AreaRAID, request{Call: callDeleteVolume, Controller: controller, Volume: volume.ID})
}

func (m *machine) EraseDrive(ctx context.Context, controller, drive string) (drivers.Change, error) {
	return m.change(ctx, canEraseDrive, api.AreaRAID, request{Call: callEraseDrive, Controller: controller, Drive: drive})
}

func (m *machine) Firmware(ctx context.Context) ([]api.Component, error) {
	reply, err := ask[components](ctx, m, canFirmware, request{Call: callFirmware})
	if err != nil || reply.Components == nil {
		return nil, cmp.Or(err, m.lacks(callFirmware, "components"))
	}
	seen := map[string]bool{}
	for i, c := range reply.Components {
		if seen[c.Name] {
			return nil, api.Errorf(api.CodeBMCRefused, "%s %s: two components are named %.80q", m.driver.program.name(), callFirmware, c.Name)
		}
		seen[c.Name], reply.Components[i].Updateable = true, c.Updateable && m.driver.can(canFlash)
	}
	rank := map[string]int{api.ComponentBIOS: -2, api.ComponentBMC: -1}
	slices.SortStableFunc(reply.Components, func(a, b api.Component) int { return rank[a.Name] - rank[b.Name] })
	return reply.Components, nil
}

// Flash gives the plugin a copy of the file under its own name, which lasts as long as the call.
func (m *machine) Flash(ctx context.Context, file drivers.FirmwareFile) (drivers.Change, error) {
	if err := m.need(canFlash); err != nil {
		return drivers.Change{}, err
	}
	dir, err := os.MkdirTemp("", "hostd-firmware-")
	path := filepath.Join(dir, filepath.Base(file.Name))
	if err == nil {
		defer os.RemoveAll(dir)
		err = writeFile(path, io.NewSectionReader(file.Contents, 0, file.Contents.Size()))
	}
	if err != nil {
		return drivers.Change{}, api.Errorf(api.CodeUnavailable, "cannot copy the firmware for %s: %v", m.driver.program.name(), err)
	}
	change, err := m.change(ctx, canFlash, api.AreaFirmware, request{Call: callFlash, Component: file.Component, File: path, URL: file.URL})
	if file.Component == api.ComponentBMC && (err == nil || api.HasCode(err, api.CodeBMCUnreachable)) {
		m.flashedBMC.Store(new(time.Now()))
	}
	return change, err
}

// updating reports whether the BMC may be restarting for its own update, when it can refuse any login.
func (m *machine) updating() bool {
	flashed := m.flashedBMC.Load()
	return time.Now().Before(m.target.UpdatingUntil) || flashed != nil && time.Since(*flashed) < flashLimit
}

func writeFile(path string, from io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, from)
	return errors.Join(err, file.Close())
}

// Flashing is false for a plugin that cannot flash, so that nothing waits on it.
func (m *machine) Flashing(ctx context.Context) (bool, error) {
	if !m.driver.can(canFlash) {
		return false, nil
	}
	reply, err := ask[flashing](ctx, m, canFlash, request{Call: callFlashing})
	if err != nil || reply.Flashing == nil {
		return false, cmp.Or(err, m.lacks(callFlashing, "flashing"))
	}
	return *reply.Flashing, nil
}

func (m *machine) EventLog(ctx context.Context) ([]api.SELEntry, error) {
	reply, err := ask[eventLog](ctx, m, canEventLog, request{Call: callEventLog})
	if err != nil || reply.Entries == nil {
		return nil, cmp.Or(err, m.lacks(callEventLog, "entries"))
	}
	return reply.Entries[max(0, len(reply.Entries)-api.MaxSELEntries):], nil
}

func (m *machine) SetLocator(ctx context.Context, on bool) error {
	return m.do(ctx, canLocator, request{Call: callSetLocator, On: &on})
}
