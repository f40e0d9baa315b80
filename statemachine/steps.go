package statemachine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Step is one named part of a plan. Every step is safe to repeat.
//
// To add a step, add a constant, a place in a plan and a row, all in this file.
type Step string

// The steps. Their names are stored.
const (
	StepConnect Step = "connect"

	StepBootPowerOff Step = "power-off-for-agent"
	StepInsertMedia  Step = "insert-media"
	StepBootAgent    Step = "boot-agent"
	StepWaitAgent    Step = "wait-for-agent"

	StepInspect    Step = "inspect"
	StepInspectBMC Step = "inspect-bmc"

	StepBeginBurnIn Step = "begin-burn-in"
	StepBurnIn      Step = "burn-in"

	StepFetchImage Step = "fetch-image"
	StepCheckDisks Step = "check-disks"
	StepSelectDisk Step = "select-disk"
	StepWriteAhead Step = "write-ahead"
	StepCheckImage Step = "check-image"
	StepWriteImage Step = "write-image"
	StepDeploy     Step = "deploy"
	StepUndeploy   Step = "undeploy"
	StepWipe       Step = "wipe"
	StepErase      Step = "erase"

	StepPrepareKexec Step = "prepare-kexec"
	StepOfferKexec   Step = "offer-kexec"
	StepLoadKernel   Step = "load-kernel"

	StepShutdown   Step = "shutdown"
	StepPowerOff   Step = "power-off"
	StepEject      Step = "eject"
	StepAttachLive Step = "attach-live-iso"
	StepBootOS     Step = "boot-os"
	StepPowerOn    Step = "power-on"
	StepLeave      Step = "leave-backend"

	StepFetchRescue  Step = "fetch-rescue"
	StepAttachRescue Step = "attach-rescue"
	StepBootRescue   Step = "boot-rescue"
	StepEndRescue    Step = "end-rescue"
	StepSetNextBoot  Step = "set-next-boot"

	StepPlanChanges    Step = "plan-changes"
	StepFetchFirmware  Step = "fetch-firmware"
	StepPrepareMachine Step = "prepare-machine"
	StepFlash          Step = "update-firmware"
	StepChangeSettings Step = "change-settings"
	StepChangeVolumes  Step = "change-volumes"
	StepAwaitChange    Step = "wait-for-change"
	StepStartMachine   Step = "start-machine"
	StepReadBack       Step = "read-back"
	// StepSettle is in no plan. It holds up every task while a host is Settling.
	StepSettle Step = "settle-changes"
)

// A plan lists every step that a state can have, and each step's row says whether
// this host needs it. So a stored step keeps its place when the spec changes.
var (
	bootSteps = []Step{StepBootPowerOff, StepInsertMedia, StepBootAgent, StepWaitAgent}
	deployEnd = slices.Concat([]Step{StepCheckDisks, StepSelectDisk, StepWriteAhead, StepCheckImage, StepWriteImage, StepDeploy}, kexecSteps, []Step{StepPowerOff, StepEject, StepBootOS})

	registerPlan  = []Step{StepConnect}
	inspectPlan   = slices.Concat(bootSteps, []Step{StepInspect, StepInspectBMC})
	provisionPlan = slices.Concat(bootSteps, []Step{StepFetchImage}, deployEnd)
	// A rebuild fetches first, so that a running OS is not stopped for a bad image.
	rebuildPlan = slices.Concat([]Step{StepFetchImage}, bootSteps, deployEnd)
	livePlan    = slices.Concat([]Step{StepFetchImage}, bootSteps, []Step{StepCheckDisks, StepPowerOff, StepEject, StepAttachLive, StepBootOS})
	warmPlan    = slices.Concat(bootSteps, []Step{StepCheckDisks})
	cleanPlan   = slices.Concat([]Step{StepUndeploy}, bootSteps, []Step{StepWipe, StepErase, StepPowerOff, StepEject})
	deletePlan  = slices.Concat(cleanPlan, []Step{StepLeave})

	// A bad rescue image, or a boot device that the BMC refuses, is found before the OS is stopped.
	powerPlan = []Step{
		StepFetchRescue, StepSetNextBoot, StepShutdown, StepPowerOff, StepEndRescue, StepEject,
		StepAttachRescue, StepBootRescue, StepAttachLive, StepBootOS, StepPowerOn,
	}
)

// place is where a step's work is done.
type place int

const (
	onBMC place = iota + 1
	inDaemon
	// inAgent is a job for the agent. With a driver that deploys, the backend does it instead.
	inAgent
	inBackend
)

// stepRow is all that the lifecycle knows about a step.
type stepRow struct {
	// doing says what happens during the step, for a user to read.
	doing string
	place place
	// limit is how long the step may take, its retries included.
	limit time.Duration
	// changesDisks is set if the step writes or wipes a disk.
	changesDisks bool
	// wipes is the mode of a step that changes disks by wiping them.
	wipes api.CleaningMode
	// stops is set if the step stops whatever the machine runs.
	stops bool
	// harmless is set if the step does no more to the machine than power it off.
	harmless bool
	// partOfWipe is set if a delete lets the step go on when its task owes a wipe.
	// A delete cancels every other step.
	partOfWipe bool
	// cleanup is the name under which a delete's record of cleanup lists the step.
	cleanup Step

	// applies reports whether this host needs the step.
	applies func(*machine) bool

	// The functions below can be nil.

	// optional reports whether the task can go on after this failure of the step.
	optional func(*api.Error) bool
	// before records what the step might do. The host is stored before the step
	// runs, so a crash cannot lose that.
	before func(*machine)
	// after records what the step has done, once it has succeeded.
	after func(*machine, Result)
}

// shortLimit is enough for a few calls to a slow BMC, with retries.
const shortLimit = 10 * time.Minute

// kexecLimit is short, since a boot through firmware is there to fall back on.
const kexecLimit = 3 * time.Minute

// steps is filled in by init, because its functions refer back to it.
var steps map[Step]stepRow

func init() {
	steps = map[Step]stepRow{
		StepConnect: {
			doing: "hostd is logging in to the BMC", place: onBMC, limit: shortLimit,
			applies: func(m *machine) bool { return !m.Registered },
		},
		StepBootPowerOff: {
			doing: "hostd is powering the machine off, to boot the agent", place: onBMC, limit: shortLimit,
			stops: true, harmless: true, partOfWipe: true, cleanup: StepWipe,
			applies: func(m *machine) bool { return m.needsBoot() && !m.env.Driver.ByHand() },
			before:  (*machine).endBoot, after: (*machine).poweredOff,
		},
		StepInsertMedia: {
			doing: "The BMC is inserting the agent's ISO", place: onBMC, limit: shortLimit,
			partOfWipe: true, cleanup: StepWipe,
			applies: func(m *machine) bool { return m.needsBoot() && m.env.Driver.Boot == api.BootByVirtualMedia },
			before:  (*machine).insertingAgent,
		},
		StepBootAgent: {
			doing: "hostd is powering the machine on, to boot the agent", place: onBMC, limit: shortLimit,
			partOfWipe: true, cleanup: StepWipe,
			applies: (*machine).needsBoot, before: (*machine).bootingAgent,
			after: func(m *machine, _ Result) { m.Power, m.Boot.On = api.PowerOn, true },
		},
		StepWaitAgent: {
			doing: "The agent has called in, and hostd waits to hear from it again", place: inDaemon, limit: 20 * time.Minute,
			partOfWipe: true, cleanup: StepWipe, applies: (*machine).needsAgent,
		},
		StepInspect: {
			doing: "The hardware is being inspected", place: inAgent, limit: time.Hour,
			applies: func(m *machine) bool { return m.inspectMode() == api.InspectAgent },
		},
		StepInspectBMC: {
			doing: "hostd is reading the inventory from the BMC", place: onBMC, limit: shortLimit,
			applies:  func(m *machine) bool { return m.inspectMode() == api.InspectBMC },
			optional: func(err *api.Error) bool { return err.Code == api.CodeUnsupported },
		},
		StepBeginBurnIn: {
			doing: "hostd is noting what the BMC's event log holds before the burn-in", place: onBMC, limit: shortLimit,
			applies: (*machine).hasNoBackend,
		},
		StepBurnIn: {
			doing: "The agent is testing the CPUs, the memory and the disks under load", place: inAgent, limit: time.Hour, // on top of Task.BurnIn
			applies: (*machine).hasNoBackend, after: func(m *machine, _ Result) { m.FailedBurnIn = nil },
		},
		StepFetchImage: {
			doing: "hostd is downloading and checking the image", place: inDaemon, limit: 6 * time.Hour,
			harmless: true, applies: (*machine).hasNoBackend,
			after: func(m *machine, r Result) { m.Task.Arriving, m.Task.Ahead = r.Arriving && m.MayWriteAhead(), false },
		},
		StepCheckDisks: {
			doing: "The agent is checking that the disks are the ones that hostd knows", place: inAgent, limit: shortLimit,
			applies: func(m *machine) bool { return m.hasNoBackend() && (m.env.Claim != "" || m.Task.Verb == api.VerbWarm) },
		},
		StepSelectDisk: {
			doing: "The agent is choosing the root disk", place: inAgent, limit: shortLimit,
			applies: (*machine).hasNoBackend,
			// The agent has just listed the disks, so one that was fitted since the wipe is known by now.
			after: func(m *machine, r Result) { m.Task.Ahead = m.Task.Arriving && r.Arriving && m.MayWriteAhead() },
		},
		StepWriteAhead: {
			doing: "The agent is writing the image's data while hostd downloads it", place: inAgent, limit: 6 * time.Hour,
			changesDisks: true, applies: func(m *machine) bool { return m.Task.Ahead }, before: (*machine).writing,
		},
		StepCheckImage: {
			doing: "hostd is finishing the image's download, and the agent then checks it against the root disk", place: inAgent, limit: 6 * time.Hour,
			applies: func(m *machine) bool { return m.Task.Arriving },
		},
		StepWriteImage: {
			doing: "The agent is writing the image", place: inAgent, limit: 6 * time.Hour,
			changesDisks: true, applies: (*machine).hasNoBackend, before: (*machine).writing,
		},
		StepDeploy: {
			doing: "The backend is deploying the image", place: inBackend, limit: 6 * time.Hour,
			changesDisks: true, stops: true, applies: (*machine).hasBackend, before: (*machine).writing, after: (*machine).poweredOn,
		},
		StepPrepareKexec: {
			doing: "hostd is telling the BMC to boot the disk from now on", place: onBMC, limit: kexecLimit,
			applies: (*machine).triesKexec, after: func(m *machine, _ Result) { m.Media = false },
		},
		StepOfferKexec: {
			doing: "hostd is asking the agent to start the OS by kexec", place: inAgent, limit: kexecLimit,
			applies: (*machine).triesKexec, after: (*machine).offeredKexec,
		},
		StepLoadKernel: {
			doing: "The agent is finding and loading the OS's kernel", place: inDaemon, limit: kexecLimit,
			applies: (*machine).triesKexec, after: (*machine).loadedKernel,
		},
		StepUndeploy: {
			doing: "The backend is taking the OS down", place: inBackend, limit: time.Hour,
			stops: true, partOfWipe: true, cleanup: StepUndeploy,
			applies: func(m *machine) bool {
				return m.hasBackend() && m.State == api.StateDeprovisioning && m.Deletion.Leave == ""
			},
		},
		StepWipe: {
			doing: "The disks' partition tables and signatures are being wiped", place: inAgent, limit: time.Hour,
			changesDisks: true, wipes: api.CleanMetadata, partOfWipe: true, cleanup: StepWipe,
			applies: func(m *machine) bool { return m.Task.wipe() != "" }, after: (*machine).wiped,
		},
		StepErase: {
			doing: "Every byte of the disks is being erased", place: inAgent, limit: 7 * 24 * time.Hour,
			changesDisks: true, wipes: api.CleanFull, partOfWipe: true, cleanup: StepWipe,
			applies: func(m *machine) bool { return m.Task.wipe() == api.CleanFull }, after: (*machine).wiped,
		},
		StepShutdown: {
			doing: "The OS has been asked to shut down, and loses its power at the deadline", place: onBMC, limit: 3 * time.Minute, stops: true,
			applies:  func(m *machine) bool { return m.turnsOff() && !m.Task.Power.Hard && !m.Awake },
			optional: func(*api.Error) bool { return true },
		},
		StepPowerOff: {
			doing: "hostd is powering the machine off", place: onBMC, limit: shortLimit, stops: true, cleanup: StepPowerOff,
			applies: func(m *machine) bool { return m.turnsOff() && m.env.Driver.Power },
			before:  (*machine).endBoot, after: (*machine).poweredOff,
		},
		StepEject: {
			doing: "The BMC is ejecting the media", place: onBMC, limit: shortLimit, cleanup: StepEject,
			applies: (*machine).needsEject, after: func(m *machine, _ Result) { m.Media, m.LiveMedia = false, false },
		},
		StepAttachLive: {
			doing: "hostd is attaching the live ISO", place: onBMC, limit: shortLimit,
			applies: func(m *machine) bool {
				return m.turnsOn() && !m.InRescue() && (m.Live || m.State == api.StateProvisioning)
			},
			before: (*machine).attachingLive,
		},
		StepBootOS: {
			doing: "hostd is booting the OS", place: onBMC, limit: shortLimit,
			applies: (*machine).bootsOS, after: (*machine).bootedOS,
		},
		StepPowerOn: {
			doing: "hostd is powering the machine on", place: onBMC, limit: shortLimit,
			applies: func(m *machine) bool {
				return m.turnsOn() && !m.bootsOS() && !m.bootsRescue() && m.Task.Step != StepBootOS // whose success can make bootsOS false
			},
			after: (*machine).started,
		},
		StepFetchRescue: {
			doing: "hostd is downloading and checking the rescue image", place: inDaemon, limit: 6 * time.Hour,
			harmless: true, applies: func(m *machine) bool { return m.Task.Verb == api.VerbRescue },
		},
		StepAttachRescue: {
			doing: "hostd is attaching the rescue image", place: onBMC, limit: shortLimit,
			applies: (*machine).bootsRescue, before: (*machine).attachingRescue,
		},
		StepBootRescue: {
			doing: "hostd is booting the rescue image", place: onBMC, limit: shortLimit,
			applies: (*machine).bootsRescue, after: (*machine).poweredOn,
		},
		StepEndRescue: {
			doing: "hostd is ending the rescue", place: inDaemon, limit: shortLimit,
			applies: func(m *machine) bool { return m.Task.Verb == api.VerbUnrescue }, before: (*machine).endRescue,
		},
		StepSetNextBoot: {
			doing: "hostd is setting the device of the next boot", place: onBMC, limit: shortLimit,
			applies: func(m *machine) bool { return m.Task.Verb == api.VerbBootOnce },
			before:  (*machine).settingNextBoot, after: (*machine).setNextBoot,
		},
		StepPlanChanges: {
			doing: "hostd is comparing the machine with its profile", place: onBMC, limit: time.Hour,
			harmless: true, applies: func(m *machine) bool { return !m.Task.Conform.Round.Planned }, after: (*machine).planned,
		},
		StepFetchFirmware: {
			doing: "hostd is downloading and checking the firmware", place: inDaemon, limit: 6 * time.Hour,
			harmless: true, applies: func(m *machine) bool { return m.Task.Conform.Round.Fetch }, after: (*machine).planAgain,
		},
		StepPrepareMachine: {
			doing: "hostd is making sure that the machine runs no old OS while it is changed", place: onBMC, limit: shortLimit,
			applies: func(m *machine) bool { return m.Task.Conform.Round.OffFirst || m.Task.Conform.Round.ToSetup },
			before:  (*machine).preparing, after: (*machine).prepared,
		},
		StepFlash: {
			doing: "hostd is handing firmware to the BMC", place: onBMC, limit: time.Hour,
			applies: nextIs(api.AreaFirmware), before: (*machine).changing, after: (*machine).changeAccepted,
		},
		StepChangeSettings: {
			doing: "hostd is handing settings to the BMC", place: onBMC, limit: shortLimit,
			applies: nextIs(api.AreaBIOS, api.AreaSecureBoot), before: (*machine).changing, after: (*machine).changeAccepted,
		},
		StepChangeVolumes: {
			doing: "hostd is handing a change of RAID volumes to the BMC", place: onBMC, limit: shortLimit,
			applies: nextIs(api.AreaRAID), before: (*machine).changing, after: (*machine).changeAccepted,
		},
		StepAwaitChange: {
			doing: "The BMC is working on a change", place: onBMC, limit: flashLimit,
			applies: func(m *machine) bool { return m.Task.Conform.Round.Next != "" }, after: (*machine).changeAwaited,
		},
		StepStartMachine: {
			doing: "hostd is starting the machine, which makes the staged changes", place: onBMC, limit: shortLimit,
			applies: func(m *machine) bool { return m.Task.Conform.Round.Restart }, before: (*machine).startingMachine, after: (*machine).poweredOn,
		},
		StepReadBack: {
			doing: "hostd is waiting for the changes to show", place: onBMC, limit: flashLimit,
			applies: (*machine).InRounds, after: (*machine).readBack,
		},
		StepSettle: {
			doing: "hostd is waiting for any update to end, and taking back what a conform has staged", place: onBMC, limit: flashLimit,
			applies: (*machine).Settling,
		},
		StepLeave: {
			doing: "hostd is taking the machine out of the backend", place: inBackend, limit: shortLimit,
			cleanup: StepLeave, applies: (*machine).hasBackend,
		},
	}
}

// Steps returns every step, sorted by name.
func Steps() []Step { return slices.Sorted(maps.Keys(steps)) }

// Doing says what happens during the step, as a sentence without its full stop.
// It is empty for a step that this version does not know.
func (s Step) Doing() string { return steps[s].doing }

// InAgent reports whether the step is a job for the agent, with this driver.
func (s Step) InAgent(driver api.Capabilities) bool {
	return steps[s].place == inAgent && !driver.Deploy
}

// The functions below are the before and after of the rows.

// beginBoot names a new boot of the agent, unless one is under way.
func (m *machine) beginBoot() {
	m.endRescue()
	m.LiveMedia, m.NextBoot = false, NextBoot{}
	if m.Boot.ID == "" {
		m.Boot = Boot{ID: fmt.Sprintf("%x-%x", m.now.Unix(), m.Run), Since: m.now}
	}
}

// endBoot forgets the agent's boot, which revokes its token and its boot files.
func (m *machine) endBoot() { m.Boot = Boot{} }

func (m *machine) insertingAgent() {
	m.beginBoot()
	m.Media = true
}

func (m *machine) bootingAgent() {
	m.beginBoot()
	m.Awake = m.Awake || m.env.Driver.Power
}

func (m *machine) writing() {
	m.setDisks(api.DisksDirty)
	m.Adopted, m.Live = false, false
	m.Rescue, m.NextBoot = Rescue{}, NextBoot{}
	m.forgetOS()
}

// insertingLive notes the ISO of a live system, where that goes in a drive.
func (m *machine) insertingLive() {
	m.LiveMedia = m.env.Driver.Boot == api.BootByVirtualMedia
	m.Media = m.Media || m.LiveMedia
}

func (m *machine) attachingLive() {
	m.insertingLive()
	if m.State == api.StateProvisioning { // a live OS can write to the disks, so they count as dirty
		m.writing()
		m.Live, m.Task.Touched = true, true
	}
}

func (m *machine) poweredOn(Result) { m.Power = api.PowerOn }

func (m *machine) bootedOS(r Result) {
	if m.Power == api.PowerOff { // a machine that was on already has booted nothing
		m.Rescue.Ended = false
	}
	m.poweredOn(r)
	m.expectOS()
}

func (m *machine) poweredOff(Result) {
	m.Power, m.Awake = api.PowerOff, false
	m.NextBoot.Unused = m.NextBoot.Unused || m.Task.Verb == api.VerbBootOnce
	m.stoppedOS()
}
