package ironic

import (
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// patience is how long a request waits for a host. Metal3 gives each 30 seconds.
const patience = 25 * time.Second

var powerTargets = map[string]api.SetPower{
	"power on":       {Action: api.TurnOn},
	"power off":      {Action: api.TurnOff, Hard: true},
	"rebooting":      {Action: api.Reboot, Hard: true},
	"soft power off": {Action: api.TurnOff},
	"soft rebooting": {Action: api.Reboot},
}

func (r *request) power() error {
	var body struct {
		Target string `json:"target"`
		// Timeout is not used: a soft power-off always has three minutes.
		Timeout *int `json:"timeout"`
	}
	if err := readBody(r, maxBody, &body); err != nil {
		return err
	}
	change, known := powerTargets[body.Target]
	if !known {
		return badRequest("there is no power target %.40q", body.Target)
	}
	if body.Timeout != nil && *body.Timeout < 1 {
		return badRequest("timeout must be a number above zero")
	}
	err := r.changeNode(body.Target, func(d *draft) error {
		switch from, err := d.beginPower(); {
		case err != nil:
			return err
		case from == enroll:
			return cannot("hostd switches the power only of a node that has been managed")
		case from == inspectFailed:
			d.dropStopped()
		}
		d.ask(nodeapi.Request{Verb: api.VerbPower, Power: change})
		return nil
	})
	why := refusal(err)
	if why == nil {
		return err
	}
	return r.changeNode(body.Target+", which was refused", func(d *draft) error {
		if d.node.Record == nil { // there is nowhere to show it
			return why
		}
		from, err := d.beginPower()
		d.show(from, why)
		// Why a deploy failed is still what there is to mend. Metal3 would not count the refusal if that said "aborted".
		if cause := failureOf(d.node.Life); from == deployFailed && cause != nil && cause.Code != api.CodeCancelled {
			both := *cause
			both.Message += "; the power cannot be switched until the node has been undeployed, or deployed again"
			d.show(from, &both)
		}
		d.record.Progress.Asked = "" // so that no earlier error of the host's is shown in its place
		return err
	})
}

var errSwitching = conflict("the node's power is being switched; wait for that to end")

// beginPower notes a request that replaces the host's operation, and leaves the provision state as it is. It returns that state.
func (d *draft) beginPower() (state, error) {
	s, p := standingOf(d.node), &d.record.Progress
	switch {
	case s.state == cleanWait:
		return "", badRequest("the node is being cleaned; abort that, or wait")
	case s.target != "":
		return "", conflict("the node is in the state %q; wait for that to end", s.state)
	case bool(d.Maintenance):
		return "", conflict("the node is in maintenance, in which hostd leaves its machine alone")
	case !isFailure(s.state):
		p.Error = nil
	case p.Shown == "": // the host is about to forget why it failed
		d.show(s.state, s.lastError)
	}
	d.plain, p.Asked = true, verbPower
	return s.state, nil
}

var bootDevices = map[string]api.BootDevice{"pxe": api.BootNetwork, "disk": api.BootDisk, "cdrom": api.BootCD, "bios": api.BootSetup}

type bootDevice struct {
	Device     text  `json:"boot_device"`
	Persistent *flag `json:"persistent"`
}

// getBootDevice knows only of a device that has been picked for the next boot. Null is Ironic's word for unknown.
func (r *request) getBootDevice() (bootDevice, error) {
	n, err := r.node()
	for name, device := range bootDevices {
		if err == nil && device == n.Life.NextBoot.Device {
			return bootDevice{text(name), new(flag(false))}, nil
		}
	}
	return bootDevice{}, err
}

func (r *request) getBootDevices() (map[string][]string, error) {
	n, err := r.node()
	names := []string{}
	if err == nil && n.Driver.BootDevice {
		names = slices.Sorted(maps.Keys(bootDevices))
	}
	return map[string][]string{"supported_boot_devices": names}, err
}

// setBootDevice answers once the BMC has, as Ironic does.
func (r *request) setBootDevice() error {
	var body bootDevice
	if err := readBody(r, maxBody, &body); err != nil {
		return err
	}
	device := bootDevices[string(body.Device)]
	switch {
	case device == "":
		return badRequest("hostd has no boot device %.40q; it has pxe, disk, cdrom and bios", body.Device)
	case body.Persistent.is(true):
		return badRequest("hostd picks a device only for the next boot; it makes the disk the lasting one whenever it starts an OS that it wrote")
	}
	n, err := r.change(r.PathValue("node"), "the boot device", func(d *draft) error {
		if targetPower(d.node.Life) != "" {
			return errSwitching
		}
		_, err := d.beginPower()
		d.ask(nodeapi.Request{Verb: api.VerbBootOnce, BootOnce: api.BootOnce{Device: device}})
		return err
	})
	if err != nil {
		return err
	}
	op, err := r.Provisioner.Operation(r.Context(), n.Operation, patience)
	switch {
	case err != nil:
		return err
	case op.State == api.OperationFailed:
		return op.Error
	case op.State == api.OperationRunning:
		return api.Errorf(api.CodeUnavailable, "the BMC has not taken the boot device within %s; hostd is still trying", patience)
	}
	return nil
}
