package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Restored is the input for a host that has been read from a backup. Its machine
// may have changed since, so hostd does nothing more to it until someone asks.
type Restored struct {
	// Claimed is set if a claim holds the host.
	Claimed bool
}

func (r Restored) apply(m *machine) error {
	was := m.Host
	// Boots and a backend's jobs are named after Run. It jumps ahead, so that no name used since the backup is used again.
	m.Run = max(m.Run+1, uint64(m.now.Sub(time.Unix(0, 0)).Microseconds())) //nolint:gosec // now is after 1970
	m.endBoot()
	m.Park, m.Deletion, m.Awake, m.Media = Park{}, Deletion{}, false, false
	m.Warm = Warm{}
	if was.InRounds() { // the conform has most likely gone on since
		m.Unsettled.Staged, m.Unsettled.Flashing = true, m.Unsettled.Flashing || m.env.Driver.Firmware
	}
	m.doubtSettled()
	m.endRescue() // the disks may have gone to someone else since
	m.NextBoot = NextBoot{}
	if m.stoppedOS(); m.State == api.StateProvisioning && m.Task.Touched { // any sign was from the OS of the deploy that is being dropped
		m.OS = OS{}
	}
	m.DisksAtBackup = m.Disks
	if m.State == api.StateProvisioning || was.dirty() {
		m.DisksAtBackup = api.DisksDirty
	}
	m.Power = api.PowerUnknown
	m.setDisks(api.DisksUnknown)
	if r.Claimed {
		m.setDisks(api.DisksDirty) // whatever the backup says, its tenant may have used it since
		m.Doubted = true
	}
	m.emit(api.Event{Type: api.EventRequest, Message: "restored from a backup"})
	if _, known := states[m.State]; !was.Busy() || !known { // Next halts a host in an unknown state
		return nil
	}

	verb := was.Task.Verb
	if was.Deleting() {
		verb = api.VerbDelete
	}
	m.note(api.Errorf(api.CodeRestored,
		"hostd was restored from a backup, so the %s was dropped; check the machine, and ask again if that is still wanted", verb), "withdrawn")
	why := m.Error
	switch {
	case m.Registered:
		m.rest(was.restoredState(), why)
	case m.env.Spec.BMC.Address == "":
		m.rest(api.StateDiscovered, why)
	default: // registration would go on to boot the agent
		m.begin(api.StateRegistering, Task{Verb: api.VerbRegister, Step: StepConnect, Halted: true})
		m.Error = why
	}
	return nil
}

// restoredState is where a registered host rests once a restore has dropped its task.
func (h Host) restoredState() api.State {
	switch {
	case h.Resting():
		return h.State
	case h.Task.Wipe != "", h.Task.Release, h.Quarantine != nil, h.Deletion.Wipe != "":
		return api.StateQuarantined
	case h.Task.Verb == api.VerbRebuild, h.Adopted, h.Deletion.Leave != "" && h.dirty() && !h.Deletion.NoOS:
		return api.StateProvisioned
	default:
		return api.StateAvailable
	}
}
