package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// simHardware is what a conform can change in a machine, and the changes that its BMC has yet to make.
type simHardware struct {
	// values has the BIOS's attributes, Secure Boot and the version of each component.
	values map[string]string
	raid   *simController

	// staged changes wait for a start. While the machine is starting it makes them one by one, and only then boots.
	staged   []*simChange
	running  *simChange
	starting bool
	// accepted counts the changes that the BMC has taken.
	accepted int
	// failed has the ids of the changes that ended in an error.
	failed map[string]bool
	// saidQuietAt is when the BMC last told hostd that no update runs.
	saidQuietAt time.Time

	// stagesFirmware is set if an update is written in the next start, and not at once.
	stagesFirmware bool
	// blocksBoot is set if the BMC takes no boot device while a change is staged.
	blocksBoot bool
	mishap     simMishap
}

// simMishap is what goes wrong with half the changes of a machine.
type simMishap string

const (
	simNotMade simMishap = "change accepted and not made"
	simFailed  simMishap = "change failed"
	// simSeesaw has each of two settings undo the other, every time.
	simSeesaw simMishap = "setting undone by another"
)

// simBias is locked unless simFan is on.
const simBias, simFan, simTurbo, simSecureBoot = "Bias", "Fan", "Turbo", "Secure Boot"

var (
	simAttributes = []string{simBias, simFan, simTurbo}
	simComponents = []string{api.ComponentBIOS, api.ComponentBMC, "NIC"}
	// simChangeCalls are few, and so meet more than their share of faults.
	simChangeCalls = []string{"set the BIOS", "set Secure Boot", "flash", "change volumes"}
	simOnOff       = map[bool]string{false: "Off", true: "On"}
)

type simChange struct {
	drivers.Change
	// what is the same for a repeat of the change.
	what   string
	values map[string]string
	simVolumeChange
	// written is set for firmware that only waits to be run, and cannot be taken back.
	written bool
	// by is nil unless hostd asked for it, and excused is set if a restore has made hostd forget that.
	by      *simConform
	excused bool
	// unbidden is set if it runs in a start that was not hostd's.
	unbidden bool
	// silentFrom is when the BMC begins to restart, in an update of its own.
	silentFrom time.Time
}

// newHardware goes with a motherboard.
func (m *simMachine) newHardware() {
	r := m.s.chance(m.board, 0)
	m.simHardware = simHardware{
		values: map[string]string{}, failed: map[string]bool{}, raid: m.raid,
		stagesFirmware: r.IntN(2) == 0, blocksBoot: r.IntN(3) == 0, mishap: anyOf(r, "", "", "", "", "", simNotMade, simFailed, simSeesaw),
	}
	for _, name := range append([]string{simSecureBoot}, simAttributes...) {
		m.values[name] = simOnOff[r.IntN(3) == 0]
	}
	for _, name := range simComponents {
		m.values[name] = "1"
	}
}

func (m *simMachine) unfinished() []*simChange {
	if m.running == nil {
		return m.staged
	}
	return append([]*simChange{m.running}, m.staged...)
}

func (m *simMachine) unfinishedIn(area api.Area) *simChange {
	all := m.unfinished()
	if i := slices.IndexFunc(all, func(c *simChange) bool { return c.Area == area }); i >= 0 {
		return all[i]
	}
	return nil
}

func (m *simMachine) flashing() bool {
	return m.running != nil && m.running.Area == api.AreaFirmware && !m.running.written
}

func (m *simMachine) bmcRestarting() bool {
	return m.flashing() && !m.running.silentFrom.IsZero() && time.Now().After(m.running.silentFrom)
}

// accept takes a change from hostd.
func (m *simMachine) accept(c *simChange, stage bool) (drivers.Change, error) {
	for _, earlier := range m.unfinished() {
		if earlier.what == c.what {
			m.s.reached["change repeated"] = true
			earlier.by, earlier.excused = m.checkChange(c), false
			return earlier.Change, nil
		}
	}
	if m.running != nil {
		return drivers.Change{}, api.Errorf(api.CodeBMCBusy, "simulated")
	}
	m.accepted++
	c.ID, c.by, c.Restart = fmt.Sprint(m.calls), m.checkChange(c), c.Restart || stage
	if stage {
		m.s.logf("  %s: stages %s", m.name, c.what)
		m.staged = append(m.staged, c)
	} else {
		m.run(c)
	}
	return c.Change, nil
}

func (m *simMachine) run(c *simChange) {
	s, r := m.s, m.s.chanceNow("change of "+m.name)
	takes := upTo(r, anyOf(r, time.Second, 5*time.Second, 5*time.Second, 2*time.Minute))
	if m.running = c; c.values[api.ComponentBMC] != "" {
		c.silentFrom = time.Now().Add(takes / 2)
	}
	s.logf("  %s: begins %s", m.name, c.what)
	time.AfterFunc(takes, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if m.running != c {
			return
		}
		if m.running = nil; c.Area == api.AreaFirmware && c.Restart && !m.stagesFirmware && !c.written {
			c.written, m.staged = true, append(m.staged, c)
		} else {
			m.complete(c)
		}
		if m.starting {
			m.start()
		}
	})
}

// start makes the next staged change, or boots if none is left.
func (m *simMachine) start() {
	switch m.starting = len(m.staged) > 0; {
	case !m.starting:
		m.boot()
	case m.running == nil:
		c := m.staged[0]
		m.staged = m.staged[1:]
		m.run(c)
	}
}

// cutChange is what a loss of power does to the change that is being made.
func (m *simMachine) cutChange() {
	if m.starting = false; m.running != nil && m.running.Restart {
		m.failed[m.running.ID], m.running = true, nil
	}
}

// bootBackend is the start of the machine with which a backend begins each job.
func (m *simMachine) bootBackend() {
	m.checkUndisturbed("started a backend's job on")
	m.checkStaged()
	for _, c := range m.staged {
		m.complete(c)
	}
	m.staged = nil
}

func (m *simMachine) complete(c *simChange) {
	s := m.s
	if !m.answersFor(c) || c.by != m.host.conform {
		m.meddle()
	}
	if ((m.mishap == simNotMade && c.erases == nil) || m.mishap == simFailed) && s.chanceNow(c.what).IntN(2) == 0 { // nobody can read an erase back
		s.logf("  %s: %s: %s", m.name, m.mishap, c.what)
		s.reached[string(m.mishap)], m.failed[c.ID] = true, m.mishap == simFailed
		return
	}
	s.logf("  %s: has made %s", m.name, c.what)
	if c.Area == api.AreaRAID {
		m.changeVolumes(c)
	}
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		if !m.locks(name) {
			m.values[name] = c.values[name]
		}
		if other := map[string]string{simFan: simTurbo, simTurbo: simFan}[name]; other != "" && m.mishap == simSeesaw {
			m.values[other], s.reached[string(simSeesaw)] = "Auto", true
		}
	}
}

func (m *simMachine) locks(name string) bool { return name == simBias && m.values[simFan] != "On" }

// next is the value that something has after the next start.
func (m *simMachine) next(name string) string {
	value := m.values[name]
	for _, c := range m.unfinished() {
		value = cmp.Or(c.values[name], value)
	}
	return value
}

// simCall is call for work that has a result, and can fail.
func simCall[T any](ctx context.Context, h *simHandle, name string, work func(*simMachine) (T, error)) (T, error) {
	var result, none T
	var failure error
	if err := h.call(ctx, name, func() { result, failure = work(h.m) }); err != nil {
		return none, err
	}
	return result, failure
}

func (h *simHandle) BIOS(ctx context.Context) ([]api.BIOSAttribute, error) {
	return simCall(ctx, h, "read the BIOS", func(m *simMachine) (all []api.BIOSAttribute, _ error) {
		if c := m.unfinishedIn(api.AreaBIOS); c != nil && c.by == nil && m.conforming() {
			m.s.reached["conform meets someone's staged settings"] = true
		}
		for _, name := range simAttributes {
			a := api.BIOSAttribute{Name: name, Value: m.values[name], ReadOnly: m.locks(name)}
			if next := m.next(name); next != a.Value {
				a.Pending = &next
			}
			if name == simBias {
				a.DependsOn = []string{simFan}
			}
			all = append(all, a)
		}
		return all, nil
	})
}

func simSetting(area api.Area, values map[string]string) *simChange {
	return &simChange{Change: drivers.Change{Area: area}, what: fmt.Sprint(area, " ", values), values: maps.Clone(values)}
}

func (h *simHandle) SetBIOS(ctx context.Context, values map[string]string, _ api.Secret) (drivers.Change, error) {
	return simCall(ctx, h, "set the BIOS", func(m *simMachine) (drivers.Change, error) {
		c := simSetting(api.AreaBIOS, values)
		if other := m.unfinishedIn(api.AreaBIOS); other != nil && other.what != c.what {
			return drivers.Change{}, api.Errorf(api.CodeSettingsPending, "simulated")
		}
		return m.accept(c, true)
	})
}

func (h *simHandle) SecureBoot(ctx context.Context) (api.SecureBoot, error) {
	return simCall(ctx, h, "read Secure Boot", func(m *simMachine) (api.SecureBoot, error) {
		return api.SecureBoot{Enabled: m.values[simSecureBoot] == "On", NextBoot: m.next(simSecureBoot) == "On"}, nil
	})
}

func (h *simHandle) SetSecureBoot(ctx context.Context, on bool) (drivers.Change, error) {
	return simCall(ctx, h, "set Secure Boot", func(m *simMachine) (drivers.Change, error) {
		return m.accept(simSetting(api.AreaSecureBoot, map[string]string{simSecureBoot: simOnOff[on]}), true)
	})
}

func (h *simHandle) Firmware(ctx context.Context) ([]api.Component, error) {
	return simCall(ctx, h, "read the firmware", func(m *simMachine) (all []api.Component, _ error) {
		for _, name := range simComponents {
			all = append(all, api.Component{Name: name, Version: m.values[name], Updateable: true})
		}
		return all, nil
	})
}

// Flash takes a file that holds the version which it installs.
func (h *simHandle) Flash(ctx context.Context, file drivers.FirmwareFile) (drivers.Change, error) {
	return simCall(ctx, h, "flash", func(m *simMachine) (drivers.Change, error) {
		version, _ := io.ReadAll(file.Contents)
		if m.checkUndisturbed("sent a second update to"); m.flashing() {
			return drivers.Change{}, api.Errorf(api.CodeBMCBusy, "simulated")
		}
		c := simSetting(api.AreaFirmware, map[string]string{file.Component: string(version)})
		c.Restart = file.Component != api.ComponentBMC
		return m.accept(c, c.Restart && m.stagesFirmware)
	})
}

func (h *simHandle) Flashing(ctx context.Context) (bool, error) {
	return simCall(ctx, h, "ask about updates", func(m *simMachine) (bool, error) {
		if !m.flashing() {
			m.saidQuietAt = time.Now()
		}
		return m.flashing(), nil
	})
}

func (h *simHandle) Follow(ctx context.Context, change drivers.Change) (drivers.ChangeState, error) {
	return simCall(ctx, h, "follow", func(m *simMachine) (drivers.ChangeState, error) {
		is := func(c *simChange) bool { return c != nil && c.ID == change.ID && !c.written }
		switch {
		case m.failed[change.ID]:
			return "", api.Errorf(api.CodeChangeFailed, "simulated")
		case is(m.running):
			return drivers.ChangeRunning, nil
		case slices.ContainsFunc(m.staged, is):
			return drivers.ChangeStaged, nil
		}
		return drivers.ChangeOver, nil
	})
}

func (h *simHandle) Discard(ctx context.Context, change drivers.Change) error {
	_, err := simCall(ctx, h, "discard", func(m *simMachine) (bool, error) {
		meant := func(c *simChange) bool {
			return c != nil && c.Area == change.Area && c.ID == cmp.Or(change.ID, c.ID) && !c.written
		}
		if meant(m.running) {
			return false, api.Errorf(api.CodeBMCBusy, "simulated")
		}
		if slices.ContainsFunc(m.staged, meant) {
			m.s.logf("  %s: discards %v", m.name, change)
			m.staged, m.s.reached["discarded: "+string(change.Area)] = slices.DeleteFunc(m.staged, meant), true
		}
		return true, nil
	})
	return err
}
