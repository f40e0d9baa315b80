package drivertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Changes is what the suite may do to a machine's settings, drives and firmware. It does nothing that is left out.
type Changes struct {
	// BIOS has other values than the machine's. They are staged and discarded, then made, and then set back.
	BIOS         map[string]string `json:"bios"`
	BIOSPassword api.Secret        `json:"biosPassword"`
	// SecureBoot has it switched over and back.
	SecureBoot bool `json:"secureBoot"`

	// Controller has the drives of Volume and EraseDrive, which must be in no volume. Their data is lost.
	Controller string `json:"controller"`
	// Volume is made and deleted.
	Volume     drivers.NewVolume `json:"volume"`
	EraseDrive string            `json:"eraseDrive"`

	// Firmware is flashed, and stays. Version is what it then reads as, and not what it reads as before.
	Firmware drivers.FirmwareFile `json:"firmware"`
	Version  string               `json:"version"`
}

// ifAllowed skips a check unless the subject's Changes ask for it. Then the capability must be there.
func ifAllowed[Capability any](allowed func(Changes) bool, run func(*trial, Capability) error) func(*trial) error {
	return func(t *trial) error {
		if !allowed(t.Changes) {
			return fmt.Errorf("without its part of Changes, this check %w", errSkip)
		}
		m, ok := t.m.(Capability)
		if _, follows := t.m.(drivers.Follower); !ok || !follows {
			return errors.New("the handle lacks an interface for this change: its reader, its writer or Follower")
		}
		return run(t, m)
	}
}

// edit is one change, and the way to tell that it has been made.
type edit struct {
	name string
	area api.Area
	send func(context.Context) (drivers.Change, error)
	made func(context.Context) (bool, error)
}

// send makes the edit's call, which must leave the power alone.
func (t *trial) send(e edit) (change drivers.Change, err error) {
	var before View
	if t.Observe != nil {
		before = t.Observe()
	}
	switches := t.switches
	switch err = t.patiently(e.name, errorOf(&change, e.send)); {
	case err != nil:
	case change.Area != e.area:
		err = fmt.Errorf("%s returned a change in the area %q, want %q", e.name, change.Area, e.area)
	case t.switches == switches:
		err = observe(t, e.name, before.Power, func(v View) api.Power { return v.Power })
	}
	return change, err
}

// follow asks on a new handle, as if hostd had restarted.
func (t *trial) follow(change drivers.Change) (state drivers.ChangeState, err error) {
	m, err := t.Driver.Open(t.target)
	if err != nil {
		return "", err
	}
	defer func() { _ = t.call("Close", m.Close) }() // checkClose judges it
	err = t.patiently("Follow", errorOf(&state, func(ctx context.Context) (drivers.ChangeState, error) {
		return m.(drivers.Follower).Follow(ctx, change)
	}))
	if err == nil && state != drivers.ChangeRunning && state != drivers.ChangeStaged && state != drivers.ChangeOver {
		err = fmt.Errorf("a change has the state %q", state)
	}
	return state, err
}

// rest waits until a change is no longer running.
func (t *trial) rest(name string, change drivers.Change) (state drivers.ChangeState, err error) {
	err = until(name+" did not stop running", func() (done bool, err error) {
		state, err = t.follow(change)
		return state != drivers.ChangeRunning, err
	})
	return state, err
}

func (t *trial) restart() error {
	if err := t.setPower(api.PowerOff); err != nil {
		return err
	}
	return t.setPower(api.PowerOn)
}

// stage sends an edit, and if that waits for the machine to start, sends it again.
func (t *trial) stage(e edit) (drivers.Change, error) {
	change, err := t.send(e)
	if err != nil {
		return change, err
	}
	if state, err := t.rest(e.name, change); err != nil || state != drivers.ChangeStaged {
		return change, err
	}
	e.name = "a repeated " + e.name
	again, err := t.send(e)
	if err == nil && again != change {
		err = fmt.Errorf("%s returned %+v, and the staged change is %+v", e.name, again, change)
	}
	return change, err
}

// complete starts the machine if a change needs that, and waits until it reads back.
func (t *trial) complete(e edit, change drivers.Change) error {
	state, err := t.rest(e.name, change)
	if err == nil && (change.Restart || state == drivers.ChangeStaged) {
		err = t.restart()
	}
	if err != nil {
		return err
	}
	return until(e.name+" was not over and read back", func() (made bool, err error) {
		if state, err := t.follow(change); err != nil || state != drivers.ChangeOver {
			return false, err
		}
		err = t.patiently("reading back "+e.name, errorOf(&made, e.made))
		return made, err
	})
}

func (t *trial) apply(e edit) error {
	change, err := t.stage(e)
	if err != nil {
		return err
	}
	return t.complete(e, change)
}

// applyTwice repeats an edit that has been made, as hostd does if it stopped before it stored that.
func (t *trial) applyTwice(e edit) error {
	if err := t.apply(e); err != nil {
		return err
	}
	e.name += " of what is made already"
	return t.apply(e)
}

// toggle takes a setting back while it is staged, then makes it, and then undoes it.
func (t *trial) toggle(do, undo edit) error {
	change, err := t.stage(do)
	if err != nil {
		return err
	}
	if change.Restart {
		for _, c := range []drivers.Change{change, change, {Area: change.Area}} {
			if err := t.patiently("Discard", func(ctx context.Context) error { return t.m.(drivers.Follower).Discard(ctx, c) }); err != nil {
				return err
			}
		}
		if err := t.complete(edit{name: "the Discard of " + do.name, made: undo.made}, drivers.Change{Area: change.Area, Restart: true}); err != nil {
			return err
		}
	}
	if err := t.applyTwice(do); err != nil {
		return err
	}
	return t.apply(undo)
}

type biosHandle interface {
	drivers.BIOSReader
	drivers.BIOSWriter
}

func checkSetBIOS(t *trial, m biosHandle) error {
	// read leaves out an attribute that has a value pending.
	read := func(ctx context.Context) (map[string]string, error) {
		attributes, err := m.BIOS(ctx)
		values := map[string]string{}
		for _, a := range attributes {
			if _, named := t.Changes.BIOS[a.Name]; named && a.Pending == nil {
				values[a.Name] = a.Value
			}
		}
		return values, err
	}
	set := func(values map[string]string) edit {
		return edit{
			"SetBIOS", api.AreaBIOS,
			func(ctx context.Context) (drivers.Change, error) {
				return m.SetBIOS(ctx, values, t.Changes.BIOSPassword)
			},
			func(ctx context.Context) (bool, error) {
				found, err := read(ctx)
				return maps.Equal(found, values), err
			},
		}
	}
	var before map[string]string
	if err := t.patiently("BIOS", errorOf(&before, read)); err != nil {
		return err
	}
	if len(before) != len(t.Changes.BIOS) || maps.Equal(before, t.Changes.BIOS) {
		return fmt.Errorf("the attributes to change must exist, have nothing pending and have other values; they are %v", before)
	}
	return t.toggle(set(t.Changes.BIOS), set(before))
}

func checkSetSecureBoot(t *trial, m drivers.SecureBootSwitch) error {
	set := func(on bool) edit {
		return edit{
			"SetSecureBoot", api.AreaSecureBoot,
			func(ctx context.Context) (drivers.Change, error) { return m.SetSecureBoot(ctx, on) },
			func(ctx context.Context) (bool, error) {
				found, err := m.SecureBoot(ctx)
				return found.NextBoot == on && (found.Enabled == on || found.SetupMode), err
			},
		}
	}
	var before api.SecureBoot
	if err := t.patiently("SecureBoot", errorOf(&before, m.SecureBoot)); err != nil {
		return err
	}
	return t.toggle(set(!before.NextBoot), set(before.NextBoot))
}

// drivesOf returns the named drives of the subject's controller, and the volumes that are on any of them.
func (t *trial) drivesOf(ctx context.Context, m drivers.RAIDReader, ids []string) (drives []api.Drive, volumes []api.Volume, err error) {
	controllers, err := m.Controllers(ctx)
	named := func(id string) bool { return slices.Contains(ids, id) }
	for _, c := range controllers {
		if c.ID == t.Changes.Controller {
			drives = slices.DeleteFunc(slices.Clone(c.Drives), func(d api.Drive) bool { return !named(d.ID) })
			for i := range drives {
				drives[i].Direct = drives[i].Direct && !c.TakesDirect // only those that need preparing
			}
			volumes = slices.DeleteFunc(slices.Clone(c.Volumes), func(v api.Volume) bool { return !slices.ContainsFunc(v.Drives, named) })
		}
	}
	return drives, volumes, err
}

// freeDrives refuses drives that are in a volume, so that a mistake in Changes does not destroy one.
func (t *trial) freeDrives(m drivers.RAIDReader, ids ...string) (drives []api.Drive, err error) {
	var volumes []api.Volume
	err = t.patiently("Controllers", func(ctx context.Context) (err error) {
		drives, volumes, err = t.drivesOf(ctx, m, ids)
		return err
	})
	if err == nil && (len(drives) != len(ids) || len(volumes) > 0) {
		err = fmt.Errorf("the controller %q must have the drives %q, and no volume on them", t.Changes.Controller, ids)
	}
	return drives, err
}

type raidHandle interface {
	drivers.RAIDReader
	drivers.RAIDWriter
}

func checkVolumes(t *trial, m raidHandle) error {
	controller, want := t.Changes.Controller, t.Changes.Volume
	drives, err := t.freeDrives(m, want.Drives...)
	if err != nil {
		return err
	}
	var volumes []api.Volume
	found := func(test func() bool) func(context.Context) (bool, error) {
		return func(ctx context.Context) (_ bool, err error) {
			drives, volumes, err = t.drivesOf(ctx, m, want.Drives)
			return test(), err
		}
	}
	// A call may prepare only the foreign drives, or only the direct ones.
	for range 2 {
		before := unfit(drives)
		if before == 0 {
			break
		}
		prepare := func(ctx context.Context) (drivers.Change, error) {
			return m.PrepareDrives(ctx, controller, want.Drives)
		}
		if err := t.apply(edit{"PrepareDrives", api.AreaRAID, prepare, found(func() bool { return unfit(drives) != before })}); err != nil {
			return err
		}
	}
	create := func(ctx context.Context) (drivers.Change, error) { return m.CreateVolume(ctx, controller, want) }
	// The first call may only clear the way.
	if err := t.apply(edit{"CreateVolume", api.AreaRAID, create, found(func() bool { return true })}); err != nil {
		return err
	}
	if err := t.applyTwice(edit{"a repeated CreateVolume", api.AreaRAID, create, found(func() bool { return len(volumes) > 0 })}); err != nil {
		return err
	}
	made := volumes[0]
	if len(volumes) > 1 || made.Level != want.Level || !slices.Equal(slices.Sorted(slices.Values(made.Drives)), slices.Sorted(slices.Values(want.Drives))) {
		return fmt.Errorf("after CreateVolume of %+v and its repeat, the drives hold %+v", want, volumes)
	}
	remove := func(ctx context.Context) (drivers.Change, error) { return m.DeleteVolume(ctx, controller, made) }
	return t.applyTwice(edit{"DeleteVolume", api.AreaRAID, remove, found(func() bool { return len(volumes) == 0 })})
}

// unfit counts the direct drives, and weighs the foreign ones more, so that either step of preparing them changes it.
func unfit(drives []api.Drive) (n int) {
	for _, d := range drives {
		if d.Foreign {
			n += 2
		} else if d.Direct {
			n++
		}
	}
	return n
}

type eraseHandle interface {
	drivers.RAIDReader
	drivers.DriveEraser
}

// checkEraseDrive cannot see the drive's data, so it checks only that the erase ends well.
func checkEraseDrive(t *trial, m eraseHandle) error {
	if _, err := t.freeDrives(m, t.Changes.EraseDrive); err != nil {
		return err
	}
	erase := func(ctx context.Context) (drivers.Change, error) {
		return m.EraseDrive(ctx, t.Changes.Controller, t.Changes.EraseDrive)
	}
	e := edit{"EraseDrive", api.AreaRAID, erase, func(context.Context) (bool, error) { return true, nil }}
	change, err := t.send(e)
	if err != nil {
		return err
	}
	return t.complete(e, change)
}

type firmwareHandle interface {
	drivers.FirmwareReader
	drivers.Flasher
}

func checkFlash(t *trial, m firmwareHandle) error {
	file := t.Changes.Firmware
	e := edit{
		"Flash", api.AreaFirmware,
		func(ctx context.Context) (drivers.Change, error) { return m.Flash(ctx, file) },
		func(ctx context.Context) (bool, error) {
			components, err := m.Firmware(ctx)
			return slices.ContainsFunc(components, func(c api.Component) bool { return c.Name == file.Component && c.Version == t.Changes.Version }), err
		},
	}
	var made, flashing bool
	if err := t.patiently("Firmware", errorOf(&made, e.made)); err != nil || made {
		return errors.Join(fmt.Errorf("%s must first read as another version than %q", file.Component, t.Changes.Version), err)
	}
	change, err := t.send(e)
	if err != nil {
		return err
	}
	// A BMC's own update runs until it has restarted, which can be after it has stopped flashing.
	if file.Component == api.ComponentBMC {
		t.target.UpdatingUntil = time.Now().Add(jobLimit)
	} else if err := t.flashingAgrees(m, change); err != nil {
		return err
	}
	if err := t.complete(e, change); err != nil {
		return err
	}
	return until("Flashing did not turn false", func() (bool, error) {
		err := t.call("Flashing", errorOf(&flashing, m.Flashing))
		return !flashing, err
	})
}

// flashingAgrees reads the state on both sides of Flashing, so that an update that begins or ends meanwhile is no fault.
func (t *trial) flashingAgrees(m drivers.Flasher, change drivers.Change) error {
	before, err := t.follow(change)
	if err != nil {
		return err
	}
	var flashing bool
	if err := t.patiently("Flashing", errorOf(&flashing, m.Flashing)); err != nil {
		return err
	}
	after, err := t.follow(change)
	if err == nil && before == after && flashing != (after == drivers.ChangeRunning) {
		err = fmt.Errorf("the update is %s, and Flashing says %t", after, flashing)
	}
	return err
}
