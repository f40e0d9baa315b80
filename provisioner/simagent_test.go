package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// simAgent is the agent of one boot. It does with a job what internal/agent does.
type simAgent struct {
	*simMachine
	// old is set for an agent of the last release, which lists the disks only when it inspects or wipes.
	old  bool
	poll agentapi.Poll
	// ticket is set while the last job is a kexec that the agent has accepted.
	ticket api.Secret
	// results has every job of this boot, so that none runs twice.
	results map[string]*agentapi.Result
	// timer ends the running job, and interrupt the open poll.
	timer           *time.Timer
	interrupt, halt context.CancelFunc
}

// reach calls the daemon until it answers, as an agent does, and reports
// whether the boot goes on. The caller holds s.mu, and so does call.
func (m *simMachine) reach(ctx context.Context, call func(Boots) error) bool {
	for s := m.s; ctx.Err() == nil; {
		if d, up := s.daemon, s.up; d.crashed {
			s.unlocked(func() {
				select {
				case <-up:
				case <-ctx.Done():
				}
			})
		} else if err := call(d.p.Boots()); !api.HasCode(err, api.CodeUnavailable) {
			return err == nil && ctx.Err() == nil
		}
		s.unlocked(func() { simSleep(ctx, upTo(s.chanceNow(m.name), 5*time.Second)) })
	}
	return false
}

// runAgent is one boot of the ramdisk. It ends with the power, or when hostd says that the boot is over.
func (m *simMachine) runAgent(powered context.Context, iso string) {
	s, r := m.s, m.s.chanceNow(m.name)
	ctx, halt := context.WithCancel(powered)
	defer halt()
	simSleep(ctx, upTo(r, 5*time.Second))
	s.mu.Lock()
	defer s.mu.Unlock()
	var config agentapi.BootConfig
	booted := m.reach(ctx, func(b Boots) (err error) {
		s.unlocked(func() {
			parts := strings.Split(iso, "/")
			files, failure := b.Files(ctx, parts[len(parts)-3], parts[len(parts)-2])
			if err = failure; err == nil {
				err = json.Unmarshal(files.Config, &config)
			}
		})
		return err
	})
	a := &simAgent{simMachine: m, old: r.IntN(4) == 0, poll: agentapi.Poll{Version: agentapi.Version}, results: map[string]*agentapi.Result{}, halt: halt}
	if a.old {
		a.poll.Version = 2
	}
	key := fmt.Sprint(r.Uint64())
	for booted {
		var orders agentapi.Orders
		booted = m.reach(ctx, func(b Boots) (err error) {
			orders, err = a.ask(ctx, b, config.Token, key)
			return err
		})
		if booted && orders.Job != nil {
			a.take(ctx, orders.Job)
		}
	}
	host := m.job.host
	if a.stopJob(); powered.Err() == nil {
		m.agentUp, m.job = false, simJob{}
	}
	if ctx.Err() == nil && a.ticket != "" {
		a.kexec(ctx, host, config.Token, key)
	}
}

// ask polls once. It returns early, with no orders, when the running job ends.
func (a *simAgent) ask(ctx context.Context, b Boots, token api.Secret, key string) (orders agentapi.Orders, err error) {
	s := a.s
	s.busyness++
	var next func(context.Context, agentapi.Poll) (agentapi.Orders, error)
	s.unlocked(func() {
		agent, failure := b.Agent(ctx, token, key)
		if err = failure; err == nil {
			next = agent.Next
		}
	})
	if err != nil || ctx.Err() != nil {
		return orders, err
	}
	if !a.agentUp {
		a.agentUp = true
		for _, i := range s.live(a.host) {
			i.underWay = true
		}
	}
	held, interrupt := context.WithCancel(ctx)
	defer interrupt()
	poll := a.poll
	if a.interrupt = interrupt; poll.Result != nil && poll.Job == a.job.id {
		a.report()
	}
	s.unlocked(func() { orders, err = next(held, poll) })
	if held.Err() != nil {
		return agentapi.Orders{}, nil
	}
	return orders, err
}

func (a *simAgent) stopJob() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// take stops the running job and starts another, or brings back its result if it has run.
func (a *simAgent) take(ctx context.Context, order *agentapi.Job) {
	s := a.s
	a.stopJob()
	a.job, a.ticket = simJob{}, ""
	if a.poll.Job, a.poll.Result = order.ID, a.results[order.ID]; a.poll.Result != nil {
		return
	}
	a.results[order.ID] = &agentapi.Result{Error: api.Errorf(api.CodeCancelled, "the job was stopped")}
	if a.old && order.Draft != nil {
		s.failf("the old agent of %s was given a draft", a.name)
	}
	if a.old && (order.Mirror != nil || order.Halves != nil) {
		s.failf("the old agent of %s was given a mirror", a.name)
	}
	if a.old && order.Only != nil {
		s.failf("the old agent of %s was given a list of the disks to wipe", a.name)
	}
	job, result := a.plan(order)
	if job.vendorData = order.VendorData; a.old && job.vendorData != nil {
		s.failf("the old agent of %s was given vendor data", a.name)
	}
	a.begin(job)
	if job.listed != nil && job.write == "" { // a write's own list comes too late to hold it back
		a.lookedAt = time.Now()
	}
	if a.old && job.write != "" {
		s.reached["write by an agent of the last release"] = true
	}
	a.timer = time.AfterFunc(time.Until(a.job.endsAt), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if ctx.Err() != nil || a.job.id != order.ID {
			return
		}
		if s.chanceNow(a.name).IntN(2*a.faultOneIn) == 0 {
			s.logf("  %s: the agent dies", a.name)
			a.halt()
			return
		}
		a.conclude(order, result)
		a.poll.Result, a.results[order.ID] = result, result
		if result.Error == nil {
			a.ticket = order.Ticket
		}
		a.interrupt()
	})
}

// plan makes the agent's checks. The job changes no disk if the result has an error.
func (a *simAgent) plan(order *agentapi.Job) (simJob, *agentapi.Result) {
	job, result := simJob{id: order.ID, askedAt: time.Now()}, &agentapi.Result{}
	refuse := func(code api.Code) (simJob, *agentapi.Result) {
		a.s.logf("  %s: the agent refuses to %s: %s", a.name, order.Kind, code)
		a.s.reached["agent refused: "+string(code)] = true
		result.Error = api.Errorf(code, "simulated")
		return job, result
	}
	switch {
	case order.Kind == agentapi.JobKexec && a.old:
		a.s.reached["kexec refused by an old agent"] = true
		return refuse(api.CodeUnsupported)
	case order.Kind == agentapi.JobIdle, order.Kind == agentapi.JobKexec:
		return job, result
	case order.Expect.Serial != "" && order.Expect.Serial != a.serial:
		return refuse(api.CodeWrongMachine)
	case order.Expect.Serial == "" && len(order.Expect.MACs) > 0 && !slices.Contains(order.Expect.MACs, a.mac):
		if a.serial == simChassis {
			a.s.reached["agent refused a twin sled"] = true
		}
		return refuse(api.CodeWrongMachine)
	case !a.old || order.Kind == agentapi.JobInspect || order.Kind == agentapi.JobWipe:
		job.listed, result.Inventory = a.disks, a.inventory()
	}
	free := slices.DeleteFunc(slices.Clone(a.disks), func(d *simDisk) bool {
		return slices.ContainsFunc(order.Keep, func(hints api.DiskHints) bool { return hints.Serial == d.serial })
	})
	switch {
	case order.Kind == agentapi.JobInspect:
		return job, result
	case order.Kind == agentapi.JobBurnIn:
		if a.s.reached["burn-in run"] = true; a.old {
			a.s.failf("the old agent of %s is given a burn-in", a.name)
		}
		result.BurnIn = &api.BurnInFindings{}
		return job, result
	case order.Only != nil && slices.ContainsFunc(free, func(d *simDisk) bool { return !slices.Contains(order.Only, d.describe()) }):
		return refuse(api.CodeUnknownDisk)
	case len(a.disks)-len(free) < len(order.Keep):
		return refuse(api.CodeDiskFailed)
	case len(order.Keep) > 0:
		a.s.reached["disk kept"] = true
	}
	if order.Kind == agentapi.JobWipe {
		job.wipe, job.targets, job.mayErase = order.Cleaning, free, order.EraseFollows
		return job, result
	}
	written := slices.DeleteFunc(slices.Clone(free), func(d *simDisk) bool { return order.Disk != nil && d.serial != order.Disk.Serial })
	switch {
	case order.Mirror != nil:
		written = a.planMirror(order)
	case len(written) > 1 && order.Hints != api.DiskHints{}: // the hints that hostd adds fit every disk
		written = nil
	case len(written) > 1:
		written = written[:1]
	}
	if len(written) == 0 {
		return refuse(api.CodeNoRootDisk)
	}
	stale, ok := a.staleHalves(order, written, free)
	if !ok {
		return refuse(api.CodeDiskFailed)
	}
	if order.Mirror != nil {
		job.second, result.MirrorDisk = written[1], new(written[1].describe())
	}
	if result.RootDisk = new(written[0].describe()); order.Kind != agentapi.JobSelectDisk {
		job.write, job.targets, job.ahead = order.FirstBoot.Hostname, slices.Concat(written, stale), order.Draft != nil
	}
	return job, result
}

// conclude ends the running job, and completes its result.
func (a *simAgent) conclude(order *agentapi.Job, result *agentapi.Result) {
	s, job, failure := a.s, &a.job, api.Errorf(api.CodeDiskFailed, "simulated")
	r := s.chanceNow("disk of " + a.name)
	if r.IntN(a.faultOneIn) == 0 && result.Error == nil {
		s.logf("  %s: a disk fails in a job to %s", a.name, order.Kind)
		if len(job.targets) == 0 {
			result.Error, result.RootDisk = failure, nil
		} else {
			job.broken = append(job.broken, anyOf(r, job.targets...))
		}
	}
	if len(job.broken) > 0 && (job.wipe == "" || r.IntN(2) == 0) { // or else only the disk's own report says so
		result.Error, result.RootDisk = failure, nil
	}
	for _, d := range job.listed {
		report := agentapi.WipedDisk{Disk: d.describe(), Method: simMethods[job.wipe]}
		switch {
		case job.wipe == "":
			continue
		case !slices.Contains(job.targets, d):
			report.Spared = api.DiskKept
		case slices.Contains(job.broken, d):
			report.Error = failure
		}
		result.Wiped = append(result.Wiped, report)
	}
	s.checkNotStopped(a.simMachine)
	a.finish()
}
