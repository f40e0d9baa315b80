package statemachine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
)

// DiskReport is what an agent said of the machine's disks during a step.
type DiskReport struct {
	Seen []api.Disk
	// Spared are those of Seen that a wipe left alone, as it was meant to.
	Spared []api.Disk
}

// diskStates is in order, from the worst to the best.
var diskStates = []api.DiskState{api.DisksDirty, api.DisksUnknown, api.DisksCleared, api.DisksErased}

func worse(a, b api.DiskState) api.DiskState {
	if slices.Index(diskStates, b) < slices.Index(diskStates, a) {
		return b
	}
	return a
}

// WipedTo reports whether the disks are at least as clean as mode leaves them.
func (h Host) WipedTo(mode api.CleaningMode) bool {
	return h.Disks == api.DisksErased || (h.Disks == api.DisksCleared && mode != api.CleanFull)
}

// MayWriteAhead reports whether the task may write an image before it is verified. A bad image then costs
// only a metadata wipe. Unknown or dirty disks may hold data, and to erase a disk again can take hours.
func (h Host) MayWriteAhead() bool {
	return h.Task.Verb == api.VerbProvision && h.Disks == api.DisksCleared
}

// dirty reports whether the disks need a wipe. Disks that were dirty in a backup still do after a restore.
func (h Host) dirty() bool {
	return h.Disks == api.DisksDirty || (h.Disks == api.DisksUnknown && h.DisksAtBackup == api.DisksDirty)
}

func (h Host) seenDisks() []api.SeenDisk {
	if h.Seen == nil {
		return nil
	}
	return h.Seen.Disks
}

// markDisks gives each disk the state that mark returns, and the host the worst of those and of its drives.
// The disks of a host that no agent has looked at count as one.
func (m *machine) markDisks(mark func(api.SeenDisk) api.DiskState) {
	disks, drives := slices.Clone(m.seenDisks()), cmp.Or(m.env.Drives, api.DisksErased)
	if len(disks) == 0 {
		m.Disks = worse(mark(api.SeenDisk{State: m.Disks}), drives)
		return
	}
	m.Disks = drives
	for i, disk := range disks {
		disks[i].State = mark(disk)
		m.Disks = worse(m.Disks, disks[i].State)
	}
	m.Seen = &api.SeenDisks{At: m.Seen.At, Disks: disks}
}

// setDisks gives every disk the same state.
func (m *machine) setDisks(state api.DiskState) {
	m.markDisks(func(api.SeenDisk) api.DiskState { return state })
}

// forgetWipe stops counting the disks as wiped. Dirty disks stay dirty.
func (m *machine) forgetWipe() {
	was := m.Disks
	m.markDisks(func(disk api.SeenDisk) api.DiskState { return worse(disk.State, api.DisksUnknown) })
	m.Disks = worse(m.Disks, was)
}

// Swapped says that the BMC has shown another machine than the one whose disks were wiped.
type Swapped struct{}

func (Swapped) apply(m *machine) error { //nolint:unparam // as an Input has to
	m.Doubted = true
	m.forgetWipe()
	return nil
}

// saw compares the disks that an agent reports with those that it reported last. One
// that was not there then is unknown, even if it was wiped before it went away.
func (m *machine) saw(disks []api.Disk) {
	var known []api.Disk
	var states []api.DiskState
	for _, seen := range m.seenDisks() {
		known, states = append(known, seen.Disk), append(states, seen.State)
	}
	now := &api.SeenDisks{At: m.now, Disks: make([]api.SeenDisk, 0, len(disks))}
	for _, disk := range disks {
		state := api.DisksUnknown
		switch i := identity.IndexOfDisk(disk, known); {
		case i >= 0:
			state = states[i]
			known, states = slices.Delete(known, i, i+1), slices.Delete(states, i, i+1)
		case m.Seen == nil: // at the first look, any of them may be the one that was used
			state = worse(state, m.Disks)
		default:
			m.emit(api.Event{Type: api.EventStep, Step: string(m.Task.Step), Message: "found a new disk: " + describe(disk)})
		}
		now.Disks, m.Disks = append(now.Disks, api.SeenDisk{Disk: disk, State: state}), worse(m.Disks, state)
	}
	m.Seen = now
}

func describe(disk api.Disk) string { return fmt.Sprintf("%s (serial %q)", disk.Name, disk.Serial) }

// wiped marks the disks that the step has wiped as cleared or erased.
func (m *machine) wiped(r Result) {
	done := api.CleanupStep{Step: string(StepWipe), Outcome: api.OutcomeDone}
	erased := m.Task.Step == StepErase
	m.markDisks(func(disk api.SeenDisk) api.DiskState {
		switch {
		case r.Spared, r.Disks != nil && slices.Contains(r.Disks.Spared, disk.Disk):
			done.Reason = "kept or shared disks were left alone"
			return worse(disk.State, api.DisksUnknown)
		case erased, disk.State == api.DisksErased:
			return api.DisksErased
		}
		return api.DisksCleared
	})
	if m.WipedTo(api.CleanMetadata) {
		m.DisksAtBackup, m.Doubted = "", false
	}
	if erased || m.Task.Wipe != api.CleanFull { // otherwise the erase is still to come
		m.Owed = ""
		m.recordCleanup(done)
	}
}

// handingOver reports whether the host is being given to a claim, which has not yet run on it.
func (m *machine) handingOver() bool {
	return m.env.Claim != "" && m.State == api.StateProvisioning && m.Task.Verb == api.VerbProvision
}

// unknownDisk names what may hold a stranger's data, or returns "".
func (m *machine) unknownDisk() string {
	for _, seen := range m.seenDisks() {
		if seen.State == api.DisksUnknown {
			return describe(seen.Disk)
		}
	}
	switch {
	case m.Disks == api.DisksUnknown:
		return "the machine's new hardware"
	case m.Doubted && m.handingOver(): // a claim that runs on the host has its own data there
		return "what the disks have held since a restore or a change of hardware"
	}
	return ""
}

// checkClaimsRebuild stops a claim's rebuild at an unknown disk. The claim keeps its host, since the other disks hold its data.
func (m *machine) checkClaimsRebuild() *api.Error {
	if m.env.Claim == "" || m.Task.Verb != api.VerbRebuild || m.unknownDisk() == "" {
		return nil
	}
	return api.Errorf(api.CodeUnknownDisk, "%s has been fitted since the host was claimed and may hold someone's data, so the rebuild has stopped; "+
		"the host's operator can take it out, or leave it to the claim, and then run `hostctl host retry NAME`", m.unknownDisk())
}

// refuseClaim takes the host back from its claim. It does not wipe the unknown
// disk, because someone may have fitted that disk for the data on it.
func (m *machine) refuseClaim() {
	m.Run++
	m.note(api.Errorf(api.CodeUnknownDisk, "%s has not been wiped, so the claim was sent back to wait for another host "+
		"and nothing was wiped; if its data can go, run `hostctl host clean NAME`", m.unknownDisk()), "withdrawn")
	state := api.StateAvailable
	if m.dirty() { // the claim's write had begun, or may have
		state, m.Owed = api.StateQuarantined, m.env.Claim
	}
	m.rest(state, m.Error)
	m.env.Claim, m.out.Unbind = "", true
}
