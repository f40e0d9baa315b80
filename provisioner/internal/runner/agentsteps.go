package runner

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

// These steps are jobs for the agent.

// knownDisks returns the disks that an agent saw last time. A BMC's list is not
// used, since it shows the drives behind a RAID volume and not the volume.
func (a *attempt) knownDisks(ctx context.Context) ([]api.Disk, error) {
	inv, err := a.storedInventory(ctx)
	if inv.Source != api.InspectAgent {
		return nil, err
	}
	return inv.Disks, err
}

// inspect also serves to check the disks, since an agent of any version reports them for it.
func (a *attempt) inspect(ctx context.Context) error {
	// Only someone who asks for an inspection waits for LLDP. An enrolment or a deploy takes what has been heard.
	job := agentapi.Job{Kind: agentapi.JobInspect, AwaitNeighbours: a.host.Life.Task.Verb == api.VerbInspect}
	result, err := a.runAgentJob(ctx, job)
	if err != nil {
		return err
	}
	if result.Inventory == nil {
		return disks.Incomplete("an inventory")
	}
	if a.host.Life.Task.Step != statemachine.StepInspect {
		return nil
	}
	fromBMC := a.askBMC(ctx)
	stored, err := a.storedInventory(ctx)
	if err != nil {
		return err
	}
	if job.AwaitNeighbours && a.hearsNeighbours() { // so those that it did not hear are gone
		stored.Neighbours = nil
	}
	a.finding = rules.Inspected(api.InspectAgent, hardware.FromAgent(result.Inventory, fromBMC, stored))
	return nil
}

func wipe(mode api.CleaningMode) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		known, err := a.knownDisks(ctx)
		if err != nil {
			return err
		}
		result, err := a.runAgentJob(ctx, agentapi.Job{
			Kind: agentapi.JobWipe, Cleaning: mode, WipeShared: a.host.WipeShared, Only: a.host.Upkeep.Only(),
			EraseFollows: mode == api.CleanMetadata && a.host.Life.Task.Wipe == api.CleanFull,
		})
		var looked, reached rules.Finding
		if err == nil || disks.FoundNone(result) {
			looked, reached, err = a.checkWipe(ctx, mode, result, known, err)
		}
		if err == nil { // this inventory replaces the stored one, and a wipe does not wait for the BMC
			stored, _ := a.storedInventory(ctx) // a wipe that has worked counts without it
			report := *result
			report.Inventory = hardware.FromAgent(result.Inventory, nil, stored)
			result = &report
		}
		if a.finding = looked.And(rules.Wiped(mode, result, err)); reached != nil {
			a.finding = a.finding.And(reached)
		}
		return err
	}
}

func (a *attempt) selectDisk(ctx context.Context) error {
	if task := a.host.Life.Task; task.Arriving && task.Step == statemachine.StepSelectDisk {
		return a.selectDiskForDraft(ctx)
	}
	result, _, err := a.runImageJob(ctx, agentapi.JobSelectDisk)
	if err != nil {
		return err
	}
	if result.RootDisk == nil {
		return disks.Incomplete("a root disk")
	}
	if a.host.Pending.Mirrored() && result.MirrorDisk == nil {
		return disks.Incomplete("a second disk for the mirror")
	}
	if result.Inventory != nil {
		if err := a.checkLoaders(ctx, result.Inventory.SBATLevel); err != nil {
			return err
		}
	}
	a.finding = rules.ChoseRootDisk(result.RootDisk, result.MirrorDisk, result.Warnings)
	return nil
}

func (a *attempt) writeImage(ctx context.Context) error {
	_, digest, err := a.runImageJob(ctx, agentapi.JobWrite)
	if err == nil {
		a.finding = rules.Wrote(digest)
	}
	return err
}

// runImageJob runs a job that needs the pending deployment's whole image, and returns that image's digest too.
func (a *attempt) runImageJob(ctx context.Context, kind agentapi.JobKind) (*agentapi.Result, string, error) {
	pack, err := a.awaitImage(ctx)
	if err != nil {
		return nil, "", err
	}
	result, err := a.runDeployJob(ctx, agentapi.Job{Kind: kind, Image: &pack})
	return result, pack.Digest, a.blameCache(ctx, err)
}

// runDeployJob adds the rest of the pending deployment to a job, and runs it.
func (a *attempt) runDeployJob(ctx context.Context, job agentapi.Job) (*agentapi.Result, error) {
	d := a.host.Pending
	boot, err := a.configDrive(ctx)
	if err != nil {
		return nil, err
	}
	known, err := a.knownDisks(ctx)
	if err != nil {
		return nil, err
	}
	disks.Aim(&job, a.host, rules.RootDiskHints(a.host), known)
	job.InstanceID, job.FirstBoot, job.VendorData = d.ID(), boot, boot.VendorData
	return a.runAgentJob(ctx, job)
}

// configDrive is the pending deployment's first-boot data as it goes to the disk. Vendor data, and network
// data that is generated from the host's spec, are added only here, or a rebuild would inherit an outdated copy.
func (a *attempt) configDrive(ctx context.Context) (api.FirstBoot, error) {
	d := a.host.Pending
	boot, err := a.DB.FirstBoot(ctx, d.ID())
	boot.Hostname = cmp.Or(d.Hostname, boot.Hostname)
	if err == nil && d.Startup.Ready == api.ReadyPhoneHome && !readiness.Instant(a.host) {
		var url string
		url, err = a.Boots.PhoneHomeURL(a.host)
		boot.VendorData = readiness.VendorData(url)
	}
	if err != nil || d.Network == nil || len(boot.NetworkData) > 0 {
		return boot, err
	}
	render := images.NetworkData
	if boot.ConfigDrive == api.ConfigDriveNoCloud {
		render = images.NetworkConfig
	}
	if boot.NetworkData, err = render(d.Network); err != nil {
		return boot, fmt.Errorf("make the network data: %w", err)
	}
	return boot, nil
}

const (
	// agentSilence is how long an agent may go unheard before it counts as lost.
	agentSilence = 4 * agentapi.PollHold
	// agentStall is how long a job that reports progress may make none.
	agentStall = 15 * time.Minute
)

// agentSession is what the steps of a host and the calls of one boot's agent tell each other.
type agentSession struct {
	boot string
	// version, poll and heardAt are from the agent's latest poll.
	version int
	poll    agentapi.Poll
	heardAt time.Time
	// wanted is the job that the current step has for the agent, and movedAt when that last got further.
	wanted  *agentapi.Job
	movedAt time.Time
}

// session returns the session of a boot, starting afresh for a new one. The caller holds w.mu.
func (w *worker) session(boot string) *agentSession {
	if w.agent.boot != boot {
		w.agent = agentSession{boot: boot}
	}
	return &w.agent
}

// jobID is the job that the stored host wants of its agent. It is the same after
// a restart, so the agent goes on with its work rather than starting over.
func jobID(h *record.Host) string {
	task := h.Life.Task
	if task.Halted || task.Paused || !task.Step.InAgent(h.Link.Capabilities) {
		return ""
	}
	return fmt.Sprintf("%s-%d", task.Step, h.Life.Run)
}

// awaitAgent returns once done says so of the agent's session, or the agent is lost.
func (a *attempt) awaitAgent(ctx context.Context, done func(*agentSession) (bool, error)) error {
	changed, unsubscribe := a.signals.subscribe(a.uid)
	defer unsubscribe()
	for pauses := (backoff.Pauses{First: 100 * time.Millisecond, Longest: longestPause}); ; {
		a.mu.Lock()
		if err := ctx.Err(); err != nil { // or a cancelled step could reset the next boot's session
			a.mu.Unlock()
			return err
		}
		session := a.session(a.host.Life.Boot.ID)
		over, err := done(session)
		heardAt := session.heardAt
		a.mu.Unlock()
		if over || err != nil {
			return err
		}
		if heardAt.IsZero() && a.host.Boot.AgentKey != "" { // it called before the daemon restarted
			heardAt = a.DB.Site.Started
		}
		if !heardAt.IsZero() && a.DB.Since(heardAt) > agentSilence {
			return api.Errorf(api.CodeAgentLost, "the agent has not been heard from for %s", agentSilence)
		}
		if a.host.Life.Task.Step == statemachine.StepWaitAgent {
			// A boot takes minutes, and the error of a bad image need not wait for it.
			if err := a.badImage(ctx); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-time.After(pauses.Next()):
		case <-ctx.Done():
		}
	}
}

func (a *attempt) waitForAgent(ctx context.Context) error {
	return a.awaitAgent(ctx, func(s *agentSession) (bool, error) {
		return !s.heardAt.IsZero() && a.DB.Since(s.heardAt) < agentSilence, nil
	})
}

// runAgentJob hands the agent a job and returns its result. A job that failed can have a result too.
func (a *attempt) runAgentJob(ctx context.Context, job agentapi.Job) (result *agentapi.Result, err error) {
	h := a.host
	job.ID, job.Expect = jobID(h), hardware.Expected(a.DB.State(), h)
	if job.Kind != agentapi.JobInspect {
		job.Keep, job.Own = h.Spec.KeepDisks, disks.Own(h)
	}
	err = a.awaitAgent(ctx, func(s *agentSession) (bool, error) {
		if s.version != 0 && s.version < job.MinVersion() {
			return false, api.Errorf(api.CodeUnsupported, "the agent is too old for a keep list, phone-home, a finished config drive, a mirror or a burn-in, so no disk was changed; "+
				"run `hostctl ramdisk build`, power the host off and try again")
		}
		if s.wanted != &job {
			s.wanted, s.movedAt = &job, database.Now()
			a.signals.notify(a.uid)
		}
		if s.poll.Job == job.ID && s.poll.Result != nil {
			result, s.wanted = s.poll.Result, nil
			return true, nil
		}
		// A drive's own erase can report no progress for hours.
		if job.Cleaning != api.CleanFull && a.DB.Since(s.movedAt) > agentStall {
			return false, api.Errorf(api.CodeAgentLost, "the agent has made no progress for %s", agentStall)
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	a.saveLog(ctx)
	if a.result.Disks, err = disks.Report(h, result); err != nil {
		return nil, err
	}
	if result.Error != nil {
		reason := api.Reason(record.Clip(string(result.Error.Reason), record.MaxSummaryText))
		return result, api.Errorf(result.Error.Code, "%s", record.Clip(result.Error.Message, 16*api.MaxTextLength)).Because(reason)
	}
	return result, nil
}
