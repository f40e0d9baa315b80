package statemachine

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// register starts the registration that a held host does not start by itself.
func (m *machine) register(r Request) error {
	switch {
	case m.Registered:
		return api.Errorf(api.CodeWrongState, "cannot register: the host is registered already, and is %s", m.State)
	case m.env.Spec.BMC.Address == "":
		return api.Errorf(api.CodeWrongState, "cannot register: the host has no BMC address; give it one with `hostctl host set NAME --bmc URL`")
	case m.State != api.StateDiscovered:
		return m.wrongState(r.Verb)
	}
	m.begin(api.StateRegistering, Task{Verb: r.Verb})
	return nil
}

// adopt makes an available host provisioned, and starts no task.
func (m *machine) adopt(r Request) error {
	switch {
	case m.State == api.StateProvisioned:
		return api.Errorf(api.CodeWrongState, "cannot adopt: the host is provisioned already")
	case m.State == api.StateDiscovered:
		return api.Errorf(api.CodeWrongState, "cannot adopt: the host is discovered; register it first")
	case m.State != api.StateAvailable:
		return m.wrongState(r.Verb)
	case m.keptWarm():
		return api.Errorf(api.CodeWrongState, "cannot adopt: a pool keeps the host warm, so it runs no OS; `hostctl host set NAME --held` takes it from the pool")
	case m.Busy():
		return api.Errorf(api.CodeWrongState, "it is in the middle of a %s; wait for that to end or abort it", m.Task.Verb)
	}
	// Someone may have restarted the machine into its OS since the agent ran, so parking must not power it off.
	m.endBoot()
	m.Park, m.Warm, m.Awake = Park{}, Warm{}, false
	// An adopted host can go to another tenant as it is. One that may hold an earlier user's data must not.
	m.Doubted = m.Doubted || m.dirty() || m.DisksAtBackup != "" || m.partlyWiped()
	m.takeAsItIs()
	return nil
}

// partlyWiped reports whether the last wipe reached some disks and not others, as when one was out of the machine.
func (h Host) partlyWiped() bool {
	return !h.WipedTo(api.CleanMetadata) && slices.ContainsFunc(h.seenDisks(), func(d api.SeenDisk) bool {
		return d.State == api.DisksCleared || d.State == api.DisksErased
	})
}

// takeAsItIs counts whatever is on the disks as the host's OS.
func (m *machine) takeAsItIs() {
	m.Adopted, m.WasAdopted = true, true
	m.setDisks(api.DisksDirty)
	m.rest(api.StateProvisioned, nil)
}

// MayRunUnknownOS reports whether the machine may be on for another reason than to run the agent,
// while the host is available or in work that can still leave it so.
func (h Host) MayRunUnknownOS(driver api.Capabilities) bool {
	unused := h.State == api.StateAvailable || (h.Task.From == api.StateAvailable && !h.Task.Touched)
	return unused && h.Power != api.PowerOff && !h.Awake && !driver.ByHand()
}
