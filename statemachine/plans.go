package statemachine

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// NeedsRamdisk reports whether a remaining step runs in the agent, and so
// whether the host needs the preprovisioning image.
func NeedsRamdisk(h Host, env Env) bool {
	if !h.Busy() { // as most hosts of a list are, and a machine is a large allocation
		return false
	}
	m := machine{Host: h, env: env}
	return m.needsAgent()
}

// NeedsImage reports whether the agent has yet to write the OS image, or a live ISO has yet to be fetched.
func NeedsImage(h Host, env Env) bool {
	m := machine{Host: h, env: env}
	if env.Live {
		return slices.Contains(m.remaining(), StepFetchImage)
	}
	return slices.Contains(m.remaining(), StepWriteImage) && m.applies(StepWriteImage)
}

// plan is the task's list of steps. Provisioning has three and a conform two, and every other state has one.
func (m *machine) plan() []Step {
	switch {
	case !m.Busy():
		return nil
	case m.burningIn():
		return burnInPlan
	case m.Task.Verb == api.VerbWarm:
		return warmPlan
	case m.InRounds():
		return roundPlan
	case m.Task.Verb == api.VerbConform:
		return conformEndPlan
	case m.State == api.StateProvisioning && m.env.Live:
		return livePlan
	case m.State == api.StateProvisioning && m.Task.Verb == api.VerbRebuild:
		return rebuildPlan
	}
	return states[m.State].plan
}

// remaining is the plan from the current step on.
func (m *machine) remaining() []Step {
	plan := m.plan()
	return plan[max(0, slices.Index(plan, m.Task.Step)):]
}

func (m *machine) needsAgent() bool {
	// No agent is booted for a kexec, since that would cost the firmware boot that it is meant to save.
	return slices.ContainsFunc(m.remaining(), func(s Step) bool { return s.InAgent(m.env.Driver) && s != StepOfferKexec && m.applies(s) })
}

// agentMissing reports whether the plan is past booting an agent that it needs and no longer has.
func (m *machine) agentMissing() bool {
	return m.needsBoot() && !slices.Contains(m.remaining(), StepBootAgent)
}

// inspectMode is the spec's mode of inspection, reduced to what the host and its driver allow.
func (m *machine) inspectMode() api.InspectMode {
	mode := m.env.Spec.Inspect
	if mode == api.InspectNone && m.Task.Verb == api.VerbInspect {
		mode = api.InspectBMC // a user asked for an inspection, so do the kind that needs no boot
	}
	if m.Task.Verb == api.VerbConform {
		mode = m.inspectAfterConform(mode)
	}
	if mode == api.InspectAgent && m.env.Spec.Protected {
		mode = api.InspectBMC // a protected host cannot be powered off after the agent has run
	}
	if mode == api.InspectBMC && !m.env.Driver.Inventory {
		return api.InspectNone
	}
	return mode
}

// applies reports whether this host needs the step. Until a host is registered,
// hostd may do nothing to it but register it.
func (m *machine) applies(s Step) bool {
	return (m.Registered || slices.Contains(registerPlan, s)) && steps[s].applies(m)
}

func (m *machine) needsBoot() bool    { return !m.Boot.On && m.needsAgent() }
func (m *machine) hasBackend() bool   { return m.env.Driver.Deploy }
func (m *machine) hasNoBackend() bool { return !m.env.Driver.Deploy }

// turnsOff reports whether the plan is to power the machine off near its end.
func (m *machine) turnsOff() bool { return !m.env.Driver.ByHand() && states[m.State].turnsOff(m) }

// turnsOn reports whether the plan is to end by powering the machine on.
func (m *machine) turnsOn() bool {
	action := m.Task.Power.Action
	deploys := m.State == api.StateProvisioning && m.bootsByFirmware()
	return !m.env.Driver.ByHand() && (deploys || action == api.TurnOn || action == api.Reboot)
}

// needsEject leaves the media in while the machine goes on running the agent or a live ISO from it.
func (m *machine) needsEject() bool {
	unused := !m.Awake && !m.LiveMedia && !m.Deleting()
	return m.Media && !m.env.Driver.ByHand() && !m.keepsRescueMedia() && (m.turnsOff() || m.State == api.StateDeleting || unused)
}

// bootsOS reports whether the plan's power-on sets the device that the OS is on. An
// adopted host keeps its own boot order, unless a rescue has changed it.
func (m *machine) bootsOS() bool {
	afterRescue := m.State == api.StateProvisioned && m.Rescue.Ended
	return m.turnsOn() && !m.InRescue() && m.NextBoot.Device == "" && (m.runsOurOS() || afterRescue)
}

func (m *machine) runsOurOS() bool {
	return m.State == api.StateProvisioning || (m.State == api.StateProvisioned && !m.Adopted && m.Rescue.ID == "")
}
