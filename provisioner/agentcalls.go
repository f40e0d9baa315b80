package provisioner

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// Agent is a call from the agent of one boot.
type Agent struct {
	p            *Provisioner
	r            *hostRun
	name, secret string
	// visitor is set for an unknown machine, which has no host and may only report its inventory.
	visitor *visitor
}

// Agent checks a boot token. The first caller's key is bound to the boot, and
// from then on the token is of no use without that key.
func (b Boots) Agent(ctx context.Context, token api.Secret, key string) (*Agent, error) {
	a := &Agent{p: b.p}
	a.name, a.secret, _ = strings.Cut(token.Reveal(), "/")
	if strings.HasPrefix(a.name, visitPrefix) {
		v, err := b.p.openVisit(tokenSecret, a.name, a.secret)
		if err != nil {
			return nil, err
		}
		return &Agent{p: b.p, visitor: &visitor{v, key}}, nil
	}
	h, err := a.host(b.p.live.Load())
	if err == nil && h.Boot.AgentKey == "" {
		err = b.p.update(ctx, func(tx *txn) (err error) {
			if h, err = a.host(tx.state); err == nil && h.Boot.AgentKey == "" {
				h = edit(h)
				h.Boot.AgentKey = key
				tx.putHost(h)
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if h.Boot.AgentKey != key {
		return nil, api.Errorf(api.CodeForbidden, "another agent has called in for this boot")
	}
	var ok bool
	if a.r, ok = b.p.running(h.UID); !ok {
		return nil, api.Errorf(api.CodeUnavailable, "hostd is starting")
	}
	return a, nil
}

func (a *Agent) host(s *state) (*hostRecord, error) {
	return a.p.bootHost(s, tokenSecret, a.name, a.secret)
}

// Next takes the agent's poll, and holds it until there are new orders.
func (a *Agent) Next(ctx context.Context, poll agentapi.Poll) (agentapi.Orders, error) {
	if poll.Version < 1 || poll.Version > agentapi.Version {
		return agentapi.Orders{}, api.Errorf(api.CodeUnsupported,
			"the agent speaks protocol %d and hostd up to %d; build the ramdisk with this hostd's agent", poll.Version, agentapi.Version)
	}
	if a.visitor != nil {
		return a.p.nextForVisitor(ctx, *a.visitor, poll)
	}
	h, err := a.host(a.p.live.Load())
	if err != nil {
		return agentapi.Orders{}, err
	}
	a.r.mu.Lock()
	line := a.r.line(h.Life.Boot.ID)
	// A poll that the agent gave up for one with the result can arrive after it.
	if line.said.Job != poll.Job || poll.Result != nil {
		line.said = poll
	}
	line.heardAt, line.version = now(), poll.Version
	a.r.mu.Unlock()
	a.p.signals.notify(h.UID)

	changed, cancel := a.p.signals.subscribe(h.UID)
	defer cancel()
	hold := time.NewTimer(agentapi.PollHold)
	defer hold.Stop()
	for {
		if h, err = a.host(a.p.live.Load()); err != nil {
			return agentapi.Orders{}, err
		}
		if job := a.orders(h, poll); job != nil {
			return agentapi.Orders{Job: job}, nil
		}
		select {
		case <-changed:
		case <-hold.C:
			return agentapi.Orders{}, nil
		case <-ctx.Done():
			return agentapi.Orders{}, ctx.Err()
		case <-a.p.ctx.Done():
			return agentapi.Orders{}, errStopping
		}
	}
}

// orders follow from the stored host, so an agent is stopped also when the
// daemon restarted between storing a cancellation and passing it on.
func (a *Agent) orders(h *hostRecord, poll agentapi.Poll) *agentapi.Job {
	const stopPrefix = "stop-"
	a.r.mu.Lock()
	defer a.r.mu.Unlock()
	wanted, due := a.r.agent.wanted, h.jobID()
	switch {
	case poll.Job == due:
	case wanted != nil && wanted.ID == due && poll.Version >= wanted.MinVersion():
		return wanted
	case poll.Job != "" && poll.Result == nil && !strings.HasPrefix(poll.Job, stopPrefix):
		return &agentapi.Job{ID: stopPrefix + poll.Job, Kind: agentapi.JobIdle}
	}
	return nil
}

// Report takes the agent's progress and log lines.
func (a *Agent) Report(ctx context.Context, report agentapi.Report) error {
	if a.visitor != nil {
		return nil // its log is not kept
	}
	h, err := a.host(a.p.live.Load())
	if err != nil {
		return err
	}
	if report.Progress != nil && report.Job == h.jobID() {
		a.r.mu.Lock()
		if a.r.progress == nil || *a.r.progress != *report.Progress {
			a.r.progress, a.r.line(h.Life.Boot.ID).movedAt = report.Progress, now()
		}
		a.r.mu.Unlock()
	}
	return a.p.appendLog(ctx, a.r, h.UID, report.Log)
}

// Image opens the packed image of the job in hand. An agent can read no other.
func (a *Agent) Image(ctx context.Context, job string) (*os.File, error) {
	if a.visitor != nil {
		return nil, api.Errorf(api.CodeForbidden, "this boot may only report its inventory")
	}
	h, err := a.host(a.p.live.Load())
	if err != nil {
		return nil, err
	}
	lease := a.r.currentLease()
	if job != h.jobID() || lease == nil || lease.deployment != h.Pending.id() {
		return nil, api.Errorf(api.CodeUnavailable, "there is no image for this job now")
	}
	if _, err := lease.Wait(ctx); err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "the image is not ready")
	}
	return lease.Open()
}
