package statemachine

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Rescue is a live system that a provisioned host boots in place of its OS. It begins only once the
// OS has been stopped, so a request that fails before then leaves the host as it was.
type Rescue struct {
	// ID is empty unless the host is in a rescue. The rescue's files are served only while it is stored.
	ID    string    `json:"id,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Ended is set from the end of a rescue until the OS is booted. Until then the live
	// system may still run, and the BMC may still be set to boot it.
	Ended bool `json:"ended,omitempty"`
}

// InRescue reports whether the host is in a rescue, or on its way into one.
func (h Host) InRescue() bool { return h.Rescue.ID != "" || h.Task.Verb == api.VerbRescue }

func (m *machine) rescue(r Request) error {
	switch can := m.env.Driver; {
	case m.State == api.StateProvisioning && m.Task.Halted && m.Task.From == api.StateProvisioned && !m.Task.Touched:
		return api.Errorf(api.CodeWrongState, "the host has stopped in a rebuild, which has changed no disk; end that with `hostctl host abort NAME` first")
	case m.State == api.StateProvisioning && m.Task.Halted:
		return api.Errorf(api.CodeWrongState, "the host has stopped in a %[1]s and has no whole OS; it can be rescued once a %[1]s has succeeded", m.Task.Verb)
	case m.State != api.StateProvisioned:
		return api.Errorf(api.CodeWrongState, "only a provisioned host can be rescued, and this one is %s", m.State)
	case can.Deploy:
		return api.Errorf(api.CodeUnsupported, "the host's driver boots the machine by itself, so hostd cannot rescue it")
	case !can.Power:
		return api.Errorf(api.CodeUnsupported, "the host has no BMC, so hostd could neither start a rescue system nor stop it")
	case m.env.Claim != "" && m.unknownDisk() != "":
		return api.Errorf(api.CodeUnknownDisk, "%s has been fitted since the host was claimed and may hold someone's data, "+
			"which a rescue system could read; the host's operator can take it out, or leave it to the claim, in a rebuild", m.unknownDisk())
	}
	return m.start(m.State, Task{Verb: r.Verb, Rescue: r.Rescue, Power: api.SetPower{Action: api.Reboot, Hard: r.Power.Hard}}, m.State)
}

func (m *machine) unrescue(r Request) error {
	switch {
	case m.Rescue == Rescue{} && m.Task.Verb == api.VerbRescue:
		return api.Errorf(api.CodeWrongState, "the rescue has not begun yet; `hostctl host abort NAME` withdraws it")
	case m.Rescue == Rescue{}:
		return api.Errorf(api.CodeWrongState, "the host is not in a rescue")
	}
	return m.start(m.State, Task{Verb: r.Verb, Power: api.SetPower{Action: api.Reboot, Hard: r.Power.Hard}}, api.StateProvisioned)
}

// refuseInRescue refuses a verb that would take the machine from whoever is mending it.
func (m *machine) refuseInRescue(verb api.Verb) error {
	if m.InRescue() {
		return api.Errorf(api.CodeWrongState, "cannot %s: the host is in a rescue; end that with unrescue first", verb)
	}
	return nil
}

// bootsRescue reports whether the plan is to end by booting the rescue system.
func (m *machine) bootsRescue() bool {
	return m.turnsOn() && m.State == api.StateProvisioned && m.InRescue()
}

// keepsRescueMedia reports whether a power-off leaves the ISO in, so that the machine's own power button boots it too.
func (m *machine) keepsRescueMedia() bool {
	return m.Rescue.ID != "" && m.LiveMedia && m.Task.Power.Action == api.TurnOff
}

func (m *machine) attachingRescue() {
	m.insertingLive()
	if m.Task.Verb != api.VerbRescue {
		return
	}
	m.setDisks(api.DisksDirty) // a live system can write to them
	if m.Rescue.ID != m.Task.Rescue {
		m.Rescue, m.NextBoot = Rescue{ID: m.Task.Rescue, Since: m.now}, NextBoot{}
	}
}

// endRescue revokes the rescue's files, and leaves its media to be ejected.
func (m *machine) endRescue() {
	if m.Rescue.ID != "" {
		m.Rescue, m.LiveMedia = Rescue{Ended: true}, false
	}
}
