package provisioner

import (
	"context"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/statemachine"
)

const (
	// agentSilence is how long an agent may go unheard before it counts as lost.
	agentSilence = 4 * agentapi.PollHold
	// agentStall is how long a job that reports progress may make none.
	agentStall  = 15 * time.Minute
	maxWarnings = 16
)

// agentLine is the daemon's end of the talk with one boot's agent.
type agentLine struct {
	boot    string
	version int
	heardAt time.Time
	// said is the agent's latest poll, and movedAt when its job last got further.
	said    agentapi.Poll
	movedAt time.Time
	wanted  *agentapi.Job
}

// line returns the line of a boot, starting afresh for a new one. The caller holds r.mu.
func (r *hostRun) line(boot string) *agentLine {
	if r.agent.boot != boot {
		r.agent = agentLine{boot: boot}
	}
	return &r.agent
}

// jobID is the job that the stored host wants of its agent. It is the same after
// a restart, so the agent goes on with its work rather than starting over.
func (h *hostRecord) jobID() string {
	task := h.Life.Task
	if task.Halted || task.Paused || !task.Step.InAgent(h.Link.Capabilities) {
		return ""
	}
	return fmt.Sprintf("%s-%d", task.Step, h.Life.Run)
}

// await returns once done says so of the agent's line, or the agent is lost.
func (a *attempt) await(ctx context.Context, done func(*agentLine) (bool, error)) error {
	changed, cancel := a.p.signals.subscribe(a.uid)
	defer cancel()
	for wait := 100 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		a.r.mu.Lock()
		if err := ctx.Err(); err != nil { // or a cancelled step could reset the next boot's line
			a.r.mu.Unlock()
			return err
		}
		line := a.r.line(a.h.Life.Boot.ID)
		over, err := done(line)
		heardAt := line.heardAt
		a.r.mu.Unlock()
		if over || err != nil {
			return err
		}
		if heardAt.IsZero() && a.h.Boot.AgentKey != "" {
			heardAt = a.p.started
		}
		if !heardAt.IsZero() && now().Sub(heardAt) > agentSilence {
			return api.Errorf(api.CodeAgentLost, "the agent has not been heard from for %s", agentSilence)
		}
		if a.h.Life.Task.Step == statemachine.StepWaitAgent {
			// A boot takes minutes, and a bad image need not wait for it.
			if err := a.badImage(ctx); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (a *attempt) waitForAgent(ctx context.Context) error {
	return a.await(ctx, func(line *agentLine) (bool, error) {
		return !line.heardAt.IsZero() && now().Sub(line.heardAt) < agentSilence, nil
	})
}

// runJob hands the agent a job and returns its result.
func (a *attempt) runJob(ctx context.Context, job agentapi.Job) (result *agentapi.Result, err error) {
	job.ID, job.Expect = a.h.jobID(), a.h.expected()
	if job.Kind != agentapi.JobInspect {
		job.Keep, job.Own = a.h.Spec.KeepDisks, a.h.ownDisks()
	}
	err = a.await(ctx, func(line *agentLine) (bool, error) {
		if line.version != 0 && line.version < job.MinVersion() {
			return false, api.Errorf(api.CodeUnsupported, "the agent is too old to know the keep list, so no disk was changed; "+
				"run `hostctl ramdisk build`, power the host off and try again")
		}
		if line.wanted != &job {
			line.wanted, line.movedAt = &job, now()
			a.p.signals.notify(a.uid)
		}
		if line.said.Job == job.ID && line.said.Result != nil {
			result, line.wanted = line.said.Result, nil
			return true, nil
		}
		// A drive's own erase can be silent for hours.
		if job.Cleaning != api.CleanFull && now().Sub(line.movedAt) > agentStall {
			return false, api.Errorf(api.CodeAgentLost, "the agent has made no progress for %s", agentStall)
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	a.p.saveLog(ctx, a.r, a.uid)
	if result.Error != nil {
		return result, api.Errorf(result.Error.Code, "%s", clip(result.Error.Message, 16*api.MaxTextLength))
	}
	return result, nil
}

// expected is who the agent must find itself to be.
func (h *hostRecord) expected() agentapi.Identity {
	system := h.Identity
	if h.Hardware != nil {
		system = h.Hardware.System
	}
	return agentapi.Identity{UUID: system.UUID, Serial: system.Serial, MACs: h.macs()}
}

func (a *attempt) agentStep(ctx context.Context, step statemachine.Step) error {
	switch step {
	case statemachine.StepInspect:
		return a.inspect(ctx)
	case statemachine.StepWipe:
		return a.wipe(ctx, api.CleanMetadata)
	case statemachine.StepErase:
		return a.wipe(ctx, api.CleanFull)
	case statemachine.StepSelectDisk:
		return a.selectDisk(ctx)
	default:
		_, err := a.imageJob(ctx, agentapi.JobWrite)
		if err == nil {
			a.save = saveWritten
		}
		return err
	}
}

func incomplete(what string) error {
	return api.Errorf(api.CodeDiskFailed, "the agent reported success without %s", what)
}

func (a *attempt) inspect(ctx context.Context) error {
	result, err := a.runJob(ctx, agentapi.Job{Kind: agentapi.JobInspect})
	if err != nil {
		return err
	}
	if result.Inventory == nil {
		return incomplete("an inventory")
	}
	known, err := a.p.knownDisks(ctx, a.uid)
	if err != nil {
		return err
	}
	a.save = func(tx *txn, h *hostRecord) error {
		h.noticeNewDisks(result, known)
		tx.putInventory(h, api.InspectAgent, result.Inventory)
		return nil
	}
	return nil
}

func (a *attempt) imageJob(ctx context.Context, kind agentapi.JobKind) (*agentapi.Result, error) {
	d := a.h.Pending
	pack, err := a.image(ctx)
	if err != nil {
		return nil, err
	}
	boot, err := a.p.configDrive(ctx, d)
	if err != nil {
		return nil, err
	}
	known, err := a.p.knownDisks(ctx, a.uid)
	if err != nil {
		return nil, err
	}
	return a.runJob(ctx, agentapi.Job{
		Kind: kind, Hints: a.h.rootDiskHints(), Disk: d.Disk, HasTwin: hasTwin(d.Disk, known), Image: &pack, InstanceID: d.ID, FirstBoot: boot,
	})
}

func (a *attempt) selectDisk(ctx context.Context) error {
	result, err := a.imageJob(ctx, agentapi.JobSelectDisk)
	if err != nil {
		return err
	}
	if result.RootDisk == nil {
		return incomplete("a root disk")
	}
	a.save = func(tx *txn, h *hostRecord) error {
		h.Pending = edit(h.Pending)
		h.Pending.Warnings = nil
		for _, warning := range result.Warnings[:min(len(result.Warnings), maxWarnings)] {
			warning = clip(warning, api.MaxTextLength)
			h.Pending.Warnings = append(h.Pending.Warnings, warning)
			tx.addEvents(h, api.Event{At: tx.now, Type: api.EventStep, State: h.Life.State, Step: string(h.Life.Task.Step), Message: "warning: " + warning})
		}
		h.Pending.Disk, h.Written = result.RootDisk, result.RootDisk
		return nil
	}
	return nil
}
