package statemachine

import "github.com/hostd-project/hostd/api"

// register starts the registration that a held host does not start by itself.
func (m *machine) register(r Request) error {
	if m.State == api.StateDiscovered && m.env.Spec.BMC.Address == "" {
		return api.Errorf(api.CodeWrongState, "cannot register: the host has no BMC address; give it one with `hostctl host set NAME --bmc URL`")
	}
	if m.State != api.StateDiscovered {
		return api.Errorf(api.CodeWrongState, "cannot register: the host is %s, and no longer discovered", m.State)
	}
	m.begin(api.StateRegistering, Task{Verb: r.Verb})
	return nil
}

// adopt makes an available host provisioned, and starts no step.
func (m *machine) adopt(r Request) error {
	switch {
	case m.State != api.StateAvailable:
		return m.wrongState(r.Verb)
	case m.Busy():
		return api.Errorf(api.CodeWrongState, "it is in the middle of a %s; wait for that to end or abort it", m.Task.Verb)
	}
	// Someone may have restarted the machine into its OS since the agent ran, so parking must not power it off.
	m.endBoot()
	m.Park, m.Awake = Park{}, false
	m.takeAsItIs()
	return nil
}

// takeAsItIs counts whatever is on the disks as the host's OS.
func (m *machine) takeAsItIs() {
	m.Adopted = true
	m.setDisks(api.DisksDirty)
	m.rest(api.StateProvisioned, nil)
}
