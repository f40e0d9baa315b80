package statemachine

import (
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Deadline is when the current step, or the wait for the OS, is given up. It is zero while no such clock runs.
func Deadline(h Host, env Env) time.Time {
	m := machine{Host: h, env: env}
	if h.AwaitsOS() {
		return m.osDeadline()
	}
	if h.Settling() && h.Busy() {
		return m.settleDeadline()
	}
	if h.Task.Step == "" || h.Task.Paused || h.Queued() || (h.Task.Halted && !h.Deleting()) || m.unknown() != nil {
		return time.Time{}
	}
	return m.stepDeadline()
}

// settingsLimit is for a machine that applies pending settings, which can include new firmware.
const settingsLimit = time.Hour

// SettingsPending reports whether the current step last failed because the machine has settings to apply.
func (h Host) SettingsPending() bool {
	return h.Error != nil && h.Error.Code == api.CodeSettingsPending && h.Error.Step == string(h.Task.Step)
}

// clockStart is when the clock of a step or a wait started. It starts again with the daemon, so that downtime does not count.
func (m *machine) clockStart(since time.Time) time.Time {
	return slices.MaxFunc([]time.Time{since, m.env.Started}, time.Time.Compare)
}

func (m *machine) stepStart() time.Time { return m.clockStart(m.Task.StepSince) }

// stepDeadline is when the step's limit runs out. In a delete a step may take longer
// than its limit, but it has to leave time for the steps after it.
func (m *machine) stepDeadline() time.Time {
	since, limit := m.stepStart(), steps[m.Task.Step].limit
	if m.Task.Step == StepBurnIn {
		limit += m.Task.BurnIn
	}
	if m.Task.Step == StepWaitAgent && m.env.Driver.ByHand() {
		limit = IntentLifetime
	}
	if m.SettingsPending() {
		limit = settingsLimit
	}
	if !m.Deleting() {
		return since.Add(limit)
	}
	cutoff := m.cleanupCutoff()
	if own := since.Add(max(limit, defaultDeadline)); own.Before(cutoff) && !m.Task.Halted {
		return own
	}
	return cutoff
}

// timeout is the error of a step whose time has run out: the one that kept
// coming back, if there is one.
func (m *machine) timeout() *api.Error {
	step := m.Task.Step
	if m.Error != nil && m.Error.Step == string(step) {
		err := m.Error.Error
		return &err
	}
	took := m.now.Sub(m.stepStart()).Round(time.Second)
	if step != StepWaitAgent {
		return api.Errorf(api.CodeTimeout, "%s did not finish within %s", step, took)
	}
	return api.Errorf(api.CodeTimeout, "the agent did not call in within %s: %s", took, stageHints[m.env.BootStage])
}

var stageHints = map[api.BootStage]string{
	"":                    "nothing was seen of the boot",
	api.BootPrepared:      "no DHCP request was seen and the machine never fetched a boot file; check that it boots from the provisioning network, its MAC, and hostd's --dhcp",
	api.BootDHCPSeen:      "its DHCP request was seen but no boot loader was offered; hostd's log says why",
	api.BootDHCPOffered:   "a boot loader was offered but nothing was fetched; check that the machine gets an address, and that no firewall blocks TFTP",
	api.BootLoaderFetched: "the boot loader was fetched but never asked for its script; check the host's secureBoot, and that the machine can reach the boot listener",
	api.BootScriptFetched: "the boot script was fetched but the kernel was not; check the machine's console",
	api.BootMediaInserted: "the media was inserted but never fetched; check that the BMC can reach the boot listener",
	api.BootFileFetched:   "the boot files were fetched; check the machine's console, and that it can reach the agent listener",
	api.BootAgentCalled:   "it had called in earlier in this boot",
}
