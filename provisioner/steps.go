package provisioner

import (
	"context"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/statemachine"
)

// attempt is one try at one step.
type attempt struct {
	bmc
	// h is the host as it was when the step began.
	h *hostRecord
	// seen and save are what the step found.
	seen     api.Power
	save     func(*txn, *hostRecord) error
	ownAgent bool
	spared   bool
}

func (p *Provisioner) runStep(ctx context.Context, r *hostRun, h *hostRecord, step statemachine.Step) *outcome {
	a := &attempt{bmc: bmc{p: p, r: r, uid: h.UID}, h: h}
	err := a.do(ctx, step)
	if api.HasCode(err, api.CodeCredentialsRejected) {
		a.save = (*txn).checkStillRejected
	}
	return &outcome{
		run: h.Life.Run, save: a.save,
		input: statemachine.Result{Run: h.Life.Run, Err: api.AsError(err), Power: a.seen, OwnAgent: a.ownAgent, Spared: a.spared},
	}
}

func (a *attempt) do(ctx context.Context, step statemachine.Step) error {
	if step.InAgent(a.h.Link.Capabilities) {
		return a.agentStep(ctx, step)
	}
	switch step {
	case statemachine.StepConnect:
		return a.connect(ctx)
	case statemachine.StepBootPowerOff:
		// A machine is not stopped for a boot that cannot happen.
		if err := a.p.checkBootable(a.h); err != nil {
			return err
		}
		return a.setPower(ctx, api.PowerOff)
	case statemachine.StepInsertMedia:
		return use(ctx, a.bmc, func(ctx context.Context, m drivers.VirtualMedia) error {
			return m.InsertMedia(ctx, a.p.bootURL(a.h)+"/boot.iso")
		})
	case statemachine.StepBootAgent:
		if a.h.Link.Capabilities.ByHand() {
			return a.p.checkBootable(a.h) // the stored boot is all that hostd can do
		}
		return a.boot(ctx, a.agentBoot())
	case statemachine.StepWaitAgent:
		return a.waitForAgent(ctx)
	case statemachine.StepFetchImage:
		if a.h.Pending.live() {
			return a.fetchLive(ctx)
		}
		_, err := a.image(ctx)
		return err
	case statemachine.StepAttachLive:
		return a.attachLive(ctx)
	case statemachine.StepInspectBMC:
		return a.readInventory(ctx)
	case statemachine.StepShutdown:
		return a.shutDown(ctx)
	case statemachine.StepPowerOff:
		return a.setPower(ctx, api.PowerOff)
	case statemachine.StepEject:
		return use(ctx, a.bmc, func(ctx context.Context, m drivers.VirtualMedia) error { return m.EjectMedia(ctx) })
	case statemachine.StepBootOS:
		return a.boot(ctx, a.osBoot())
	case statemachine.StepPowerOn:
		return a.setPower(ctx, api.PowerOn)
	default:
		return a.backendStep(ctx, step)
	}
}

func (a *attempt) connect(ctx context.Context) error {
	var id drivers.Identity
	err := use(ctx, a.bmc, func(ctx context.Context, m drivers.Machine) (err error) {
		id, err = a.identify(ctx, m)
		return err
	})
	a.seen = id.Power
	if err == nil && a.h.Discoverer != "" && id.Power == api.PowerOn {
		same, _ := a.h.sameAsDiscovered(id.Hardware, id.MACs)
		a.ownAgent = same && a.p.discovererAnswers(ctx, a.h.Discoverer)
	}
	return err
}

func (a *attempt) agentBoot() drivers.Boot {
	boot := drivers.Boot{Device: drivers.DeviceNetwork, Mode: a.h.Spec.BootMode, Failures: a.h.Life.Task.Reboots}
	switch a.h.Link.Capabilities.Boot {
	case api.BootByVirtualMedia:
		boot.Device = drivers.DeviceCD
	case api.BootByHTTP:
		boot.Device, boot.URL = drivers.DeviceHTTP, a.p.bootURL(a.h)+"/boot.iso"
	case api.BootByNetwork:
	}
	return boot
}

// boot sets the device just before the power-on, since some BMCs forget it
// within a minute. A machine that is on already was started by an earlier try.
func (a *attempt) boot(ctx context.Context, boot drivers.Boot) error {
	if a.h.Link.Capabilities.BootDevice {
		power, err := a.power(ctx)
		if err != nil || power == api.PowerOn {
			return err
		}
		err = use(ctx, a.bmc, func(ctx context.Context, m drivers.BootSetter) error { return m.SetBoot(ctx, boot) })
		if err != nil {
			return err
		}
	}
	return a.setPower(ctx, api.PowerOn)
}

// shutDown asks the OS to stop and waits for it. The lifecycle ends the wait.
func (a *attempt) shutDown(ctx context.Context) error {
	asked := false
	return repeat(ctx, func() (bool, error) {
		power, err := a.power(ctx)
		if err != nil || power == api.PowerOff || asked {
			return power == api.PowerOff, err
		}
		asked = true
		return false, use(ctx, a.bmc, func(ctx context.Context, m drivers.Shutdowner) error { return m.Shutdown(ctx) })
	})
}

func (a *attempt) readInventory(ctx context.Context) error {
	return use(ctx, a.bmc, func(ctx context.Context, m drivers.InventoryReader) error {
		inv, err := m.Inventory(ctx)
		if err == nil && inv != nil {
			a.save = func(tx *txn, h *hostRecord) error {
				tx.putInventory(h, api.InspectBMC, inv)
				return nil
			}
		}
		return err
	})
}

// backendStep runs a step in a driver that does the whole job itself.
func (a *attempt) backendStep(ctx context.Context, step statemachine.Step) error {
	job := drivers.Job(fmt.Sprintf("%s-%d", a.h.UID, a.h.Life.Task.Job))
	var deployment drivers.Deployment
	if step == statemachine.StepDeploy {
		d := a.h.Pending
		source, err := a.p.source(d)
		if err != nil {
			return err
		}
		boot, err := a.p.configDrive(ctx, d)
		if err != nil {
			return err
		}
		deployment = drivers.Deployment{
			ImageURL: source.URL, Checksum: source.Checksum, RootDisk: a.h.rootDiskHints(), InstanceID: d.ID, FirstBoot: boot,
		}
	}
	err := repeat(ctx, func() (done bool, err error) {
		err = use(ctx, a.bmc, func(ctx context.Context, m drivers.Deployer) (err error) {
			switch step {
			case statemachine.StepInspect:
				done, err = m.Inspect(ctx, job)
			case statemachine.StepDeploy:
				done, err = m.Deploy(ctx, job, deployment)
			case statemachine.StepUndeploy:
				done, err = m.Undeploy(ctx, job)
			case statemachine.StepWipe:
				done, err = m.Clean(ctx, job, api.CleanMetadata)
			case statemachine.StepErase:
				done, err = m.Clean(ctx, job, api.CleanFull)
			case statemachine.StepLeave:
				done, err = true, m.Leave(ctx)
			default:
				err = api.Errorf(api.CodeUnsupported, "there is no step %q", step)
			}
			return err
		})
		return done, err
	})
	switch {
	case err != nil:
	case step == statemachine.StepDeploy:
		a.save = saveWritten
		a.sawPower()
	case step == statemachine.StepInspect && a.h.Link.Capabilities.Inventory:
		err = a.readInventory(ctx)
	}
	return err
}

func saveWritten(_ *txn, h *hostRecord) error {
	h.Running = h.Pending
	return nil
}

// repeat calls try, less and less often, until it is done or fails.
func repeat(ctx context.Context, try func() (done bool, err error)) error {
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
