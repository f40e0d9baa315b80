package runner

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

// The pauses between two looks at work that a BMC or a backend is doing.
const firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second

// stepRunner is how a step is carried out. All else about the step is in the state machine's table.
type stepRunner struct {
	// run is used unless the step runs in the agent, for the host's driver. Then agent is.
	run, agent func(*attempt, context.Context) error
	// leavesBMCFree is set if run makes no call to the BMC, so that the power can be polled meanwhile.
	leavesBMCFree bool
}

var steps = map[statemachine.Step]stepRunner{
	statemachine.StepConnect:      {run: (*attempt).connect},
	statemachine.StepBootPowerOff: {run: (*attempt).powerOffForAgent},
	statemachine.StepInsertMedia:  {run: func(a *attempt, ctx context.Context) error { return a.insert(ctx, a.Boots.ISOURL(a.host)) }},
	statemachine.StepBootAgent:    {run: (*attempt).bootAgent},
	statemachine.StepWaitAgent:    {run: (*attempt).waitForAgent, leavesBMCFree: true},
	statemachine.StepInspect:      {run: (*attempt).inspectByBackend, agent: andDrives((*attempt).inspect)},
	statemachine.StepInspectBMC:   {run: (*attempt).readInventory},
	statemachine.StepBeginBurnIn:  {run: (*attempt).beginBurnIn},
	statemachine.StepBurnIn:       {agent: (*attempt).burnIn},
	statemachine.StepFetchImage:   {run: (*attempt).fetchImage, leavesBMCFree: true},
	statemachine.StepCheckDisks:   {agent: (*attempt).inspect},
	statemachine.StepSelectDisk:   {agent: andDrives((*attempt).selectDisk)},
	statemachine.StepWriteAhead:   {agent: (*attempt).writeAhead},
	statemachine.StepCheckImage:   {agent: (*attempt).selectDisk},
	statemachine.StepWriteImage:   {agent: (*attempt).writeImage},
	statemachine.StepDeploy:       {run: (*attempt).deploy},
	statemachine.StepPrepareKexec: {run: (*attempt).prepareKexec},
	statemachine.StepOfferKexec:   {agent: (*attempt).offerKexec},
	statemachine.StepLoadKernel:   {run: (*attempt).awaitKernel, leavesBMCFree: true},
	statemachine.StepUndeploy:     {run: (*attempt).undeploy},
	statemachine.StepWipe:         {run: cleanByBackend(api.CleanMetadata), agent: wipe(api.CleanMetadata)},
	statemachine.StepErase:        {run: cleanByBackend(api.CleanFull), agent: wipe(api.CleanFull)},
	statemachine.StepShutdown:     {run: quietFirst((*attempt).shutDown)},
	statemachine.StepPowerOff:     {run: quietFirst(func(a *attempt, ctx context.Context) error { return a.conn.SetPower(ctx, api.PowerOff) })},
	statemachine.StepEject:        {run: (*attempt).eject},
	statemachine.StepAttachLive:   {run: (*attempt).attachLive},
	statemachine.StepBootOS:       {run: (*attempt).bootOS},
	statemachine.StepPowerOn:      {run: (*attempt).powerOn},
	statemachine.StepLeave:        {run: (*attempt).leaveBackend},

	statemachine.StepFetchRescue:  {run: (*attempt).fetchRescue, leavesBMCFree: true},
	statemachine.StepAttachRescue: {run: (*attempt).attachRescue},
	statemachine.StepBootRescue:   {run: (*attempt).bootRescue},
	statemachine.StepEndRescue:    {run: func(*attempt, context.Context) error { return nil }}, // storing the step has done its work
	statemachine.StepSetNextBoot:  {run: (*attempt).setNextBoot},

	statemachine.StepPlanChanges:    {run: (*attempt).planChanges},
	statemachine.StepFetchFirmware:  {run: (*attempt).fetchFirmware, leavesBMCFree: true},
	statemachine.StepPrepareMachine: {run: (*attempt).prepareMachine},
	statemachine.StepFlash:          {run: (*attempt).handOver},
	statemachine.StepChangeSettings: {run: (*attempt).handOver},
	statemachine.StepChangeVolumes:  {run: (*attempt).handOver},
	statemachine.StepAwaitChange:    {run: (*attempt).awaitChange},
	statemachine.StepStartMachine:   {run: (*attempt).startMachine},
	statemachine.StepReadBack:       {run: (*attempt).readBack},
	statemachine.StepSettle:         {run: (*attempt).settle},
}

// runnerOf returns nil if the table has nothing for a step with a driver.
func runnerOf(step statemachine.Step, driver api.Capabilities) func(*attempt, context.Context) error {
	if step.InAgent(driver) {
		return steps[step].agent
	}
	return steps[step].run
}

// attempt is one try at one step.
type attempt struct {
	*worker
	// host is the host as it was when the try began.
	host *record.Host
	// A step fills these in with what it found.
	result  statemachine.Result
	finding rules.Finding
}

func (w *worker) runStep(ctx context.Context, h *record.Host, step statemachine.Step) *rules.Outcome {
	a := &attempt{worker: w, host: h, result: statemachine.Result{Run: h.Life.Run}}
	if run := runnerOf(step, h.Link.Capabilities); run == nil {
		a.result.Err = api.Errorf(api.CodeUnsupported, "this hostd cannot run the step %q, so nothing was done", step)
	} else if a.result.Err = api.AsError(run(a, ctx)); a.result.Err != nil && a.result.Err.Code == api.CodeCredentialsRejected {
		a.finding = rules.StillRejected
	}
	return &rules.Outcome{Run: h.Life.Run, Input: a.result, Finding: a.finding}
}

// The steps below run on the BMC.

func (a *attempt) connect(ctx context.Context) error {
	id, err := a.conn.Identify(ctx)
	a.result.Power = id.Power
	if err == nil && a.host.Discoverer != "" && id.Power == api.PowerOn {
		same, _ := hardware.SameAsDiscovered(a.host, id.Hardware, id.MACs)
		// The agent that discovered the host shows that it still runs by polling again when its poll
		// is ended. An open connection proves nothing: a machine that is reset does not close it.
		a.result.OwnAgent = same && a.exchange(ctx, askedSignal(a.host.Discoverer), answeredSignal(a.host.Discoverer), answerWait)
	}
	return err
}

// powerOffForAgent does not stop a machine for a boot that cannot happen.
func (a *attempt) powerOffForAgent(ctx context.Context) error {
	if err := a.Boots.Check(a.host); err != nil {
		return err
	}
	return a.conn.SetPower(ctx, api.PowerOff)
}

func (a *attempt) insert(ctx context.Context, isoURL string) error {
	return bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.VirtualMedia) error { return m.InsertMedia(ctx, isoURL) })
}

func (a *attempt) eject(ctx context.Context) error {
	return bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.VirtualMedia) error { return m.EjectMedia(ctx) })
}

func (a *attempt) bootAgent(ctx context.Context) error {
	if a.host.Link.Capabilities.ByHand() { // the boot is stored, and a person has to do the rest
		return a.Boots.Check(a.host)
	}
	boot := a.bootOf(a.Boots.ISOURL(a.host))
	boot.Failures = a.host.Life.Task.Reboots
	return a.boot(ctx, boot)
}

// diskBoot boots the disk from now on.
func (a *attempt) diskBoot() drivers.Boot {
	return drivers.Boot{Device: drivers.DeviceDisk, Mode: a.host.Spec.BootMode, Persistent: true}
}

// bootOS sets the device for every boot, so that a machine that restarts by itself comes back into its OS.
func (a *attempt) bootOS(ctx context.Context) error {
	boot := a.diskBoot()
	if a.host.Life.Live {
		boot.Device = drivers.DeviceCD
		if a.host.Link.Capabilities.Boot == api.BootByHTTP {
			boot.Device, boot.URL = drivers.DeviceHTTP, a.Boots.LiveURL(a.host)
		}
	}
	return a.boot(ctx, boot)
}

// boot sets the device just before the power-on, since some BMCs forget it
// within a minute. A machine that is on already was started by an earlier try.
func (a *attempt) boot(ctx context.Context, boot drivers.Boot) error {
	switch {
	case a.host.Life.SettingsPending():
		return a.bootAfterSettings(ctx, boot)
	case a.host.Link.Capabilities.BootDevice:
		power, err := a.conn.Power(ctx)
		if err != nil || power == api.PowerOn {
			return err
		}
		if err := a.setBoot(ctx, boot); err != nil {
			return err
		}
	}
	return a.conn.SetPower(ctx, api.PowerOn)
}

func (a *attempt) setBoot(ctx context.Context, boot drivers.Boot) error {
	return bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.BootSetter) error { return m.SetBoot(ctx, boot) })
}

// bootAfterSettings starts a machine whose BMC takes no boot device until pending settings are applied,
// and starts it again once the BMC has taken one. Meanwhile the stored error is what tells the next
// try that the machine is on for that reason, so whatever may pass keeps the code.
func (a *attempt) bootAfterSettings(ctx context.Context, boot drivers.Boot) error {
	err := a.setBoot(ctx, boot)
	if api.HasCode(err, api.CodeSettingsPending) {
		return stillPending(cmp.Or(a.conn.SetPower(ctx, api.PowerOn), err))
	}
	if err == nil {
		err = a.conn.SetPower(ctx, api.PowerOff)
	}
	if err == nil {
		err = a.conn.SetPower(ctx, api.PowerOn)
	}
	return stillPending(err)
}

func stillPending(err error) error {
	failure := api.AsError(err)
	if failure == nil || failure.Code.Class() != api.ClassTransient && failure.Code != api.CodeBMCRefused {
		return err
	}
	failure.Code = api.CodeSettingsPending
	return failure
}

// shutDown asks the OS to stop, and waits until it has or the step's deadline cancels ctx.
func (a *attempt) shutDown(ctx context.Context) error {
	asked := false
	return backoff.Until(ctx, firstPause, longestPause, func() (bool, error) {
		power, err := a.conn.Power(ctx)
		if err != nil || power == api.PowerOff || asked {
			return power == api.PowerOff, err
		}
		asked = true
		return false, bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.Shutdowner) error { return m.Shutdown(ctx) })
	})
}

func (a *attempt) bmcInventory(ctx context.Context) (inv *api.Inventory, err error) {
	err = bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.InventoryReader) (err error) {
		inv, err = m.Inventory(ctx)
		return err
	})
	if err != nil || inv == nil {
		return inv, err
	}
	if (inv.System.Serial != "" && inv.System.Serial != a.host.Identity.Serial) || hardware.CheckSameNICs(a.host, hardware.InventoryMACs(inv)) != nil {
		// This brings a serial number that an earlier version read from another field up to date, or notes that the machine is another.
		_, _ = a.conn.Identify(ctx)
	}
	return inv, nil
}

func (a *attempt) readInventory(ctx context.Context) error {
	inv, err := a.bmcInventory(ctx)
	if err != nil || inv == nil {
		return err
	}
	stored, err := a.storedInventory(ctx)
	switch {
	case err != nil:
	case a.host.Life.Task.Verb == api.VerbConform && stored.Source == api.InspectAgent: // the next wipe must miss none of the agent's disks
		a.finding = rules.Refreshed(inv, stored)
	default:
		a.finding = rules.Inspected(api.InspectBMC, hardware.FromBMC(inv, stored))
	}
	return err
}

// These steps run in a driver that does the whole job itself, as Ironic does.

// backendJob starts the step's job in the backend, unless an earlier try has, and polls it until it is done.
func (a *attempt) backendJob(ctx context.Context, poll func(drivers.Deployer, context.Context, drivers.Job) (bool, error)) error {
	job := drivers.Job(fmt.Sprintf("%s-%d", a.host.UID, a.host.Life.Task.Job))
	return backoff.Until(ctx, firstPause, longestPause, func() (done bool, err error) {
		err = bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.Deployer) (err error) {
			done, err = poll(m, ctx, job)
			return err
		})
		return done, err
	})
}

func (a *attempt) inspectByBackend(ctx context.Context) error {
	if err := a.backendJob(ctx, drivers.Deployer.Inspect); err != nil || !a.host.Link.Capabilities.Inventory {
		return err
	}
	return a.readInventory(ctx)
}

func (a *attempt) deploy(ctx context.Context) error {
	d := a.host.Pending
	if d.Mirrored() { // a claim gets the mirror of its host's spec only once it is bound
		return a.host.CheckRuns(d)
	}
	source, err := a.Images.SourceOf(d)
	if err != nil {
		return err
	}
	boot, err := a.configDrive(ctx)
	if err != nil {
		return err
	}
	order := drivers.Deployment{ImageURL: source.URL, Checksum: source.Checksum, RootDisk: rules.RootDiskHints(a.host), InstanceID: d.ID(), FirstBoot: boot}
	err = a.backendJob(ctx, func(m drivers.Deployer, ctx context.Context, job drivers.Job) (bool, error) {
		if _, ok := m.(drivers.DriveDeployer); !ok && len(boot.Drive) > 0 {
			return false, api.Errorf(api.CodeUnsupported, "the host's driver cannot write a finished config drive; give the user data, keys and metadata themselves")
		}
		return m.Deploy(ctx, job, order)
	})
	if err == nil {
		a.finding = rules.Deployed
		a.conn.SawPower()
	}
	return err
}

// undeploy leaves the work to the wipe that follows, if there is one and the backend may not take the OS down without a wipe.
func (a *attempt) undeploy(ctx context.Context) error {
	err := a.backendJob(ctx, drivers.Deployer.Undeploy)
	if task := a.host.Life.Task; api.HasCode(err, api.CodeForbidden) && task.Wipe != "" && task.Dropped == nil {
		return nil
	}
	return err
}

func cleanByBackend(mode api.CleaningMode) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		err := a.backendJob(ctx, func(m drivers.Deployer, ctx context.Context, job drivers.Job) (bool, error) {
			return m.Clean(ctx, job, mode)
		})
		if err == nil {
			a.finding = rules.WipedByDriver
		}
		return err
	}
}

func (a *attempt) leaveBackend(ctx context.Context) error {
	return bmc.Use(ctx, a.conn, func(ctx context.Context, m drivers.Deployer) error { return m.Leave(ctx) })
}
