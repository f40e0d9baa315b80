package statemachine

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
)

// NextBoot is a device that the BMC has been told to boot once.
//
// A machine that restarts from within uses it up, and hostd does not see that. So hostd's
// next power-on sets no device and leaves the choice to the BMC, which does know.
type NextBoot struct {
	Device api.BootDevice `json:"device,omitempty"`
	// Unused is set if the machine cannot have started since. The device is then set again, since some BMCs forget it.
	Unused bool `json:"unused,omitempty"`
}

func (m *machine) bootOnce(r Request) error {
	if err := cmp.Or(m.refuseInRescue(r.Verb), requireDriver(m.env.Driver.BootDevice || !m.Registered, "set the boot device")); err != nil {
		return err
	}
	if m.env.Claim != "" && m.State == api.StateAvailable {
		return api.Errorf(api.CodeWrongState, "the claim's image has not been written; rebuild or release the claim first")
	}
	return m.start(m.State, Task{Verb: r.Verb, Device: r.Device, Power: r.Power}, api.StateAvailable, api.StateProvisioned, api.StateQuarantined)
}

// settingNextBoot ends any boot of the agent, so that a later wipe has to boot it again, which replaces the device that was picked.
func (m *machine) settingNextBoot() {
	m.endBoot()
	if m.Task.Device != api.BootDisk { // whatever starts can write to the disks
		m.Doubted = m.Doubted || m.WipedTo(api.CleanMetadata)
		m.forgetWipe()
	}
}

func (m *machine) setNextBoot(Result) {
	m.NextBoot = NextBoot{Device: m.Task.Device, Unused: m.Power == api.PowerOff}
}

// started notes a power-on that has left the device to the BMC or to a boot-once.
func (m *machine) started(r Result) {
	if m.Power != api.PowerOn { // or else there was no boot
		if m.NextBoot.Device == api.BootDisk && m.runsOurOS() {
			m.expectOS()
		}
		m.NextBoot = NextBoot{}
	}
	m.poweredOn(r)
}
