package runner

import (
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

var errStarting = api.Errorf(api.CodeUnavailable, "hostd is starting")

// Agent is a call from the agent of one boot.
type Agent struct {
	runner *Runner
	// boot is the boot's name, and key is the agent's.
	boot, key string
	// worker is nil in a discovery boot, whose machine has no host and may only report its inventory.
	worker *worker
}

// Agent checks a boot token. The first caller's key is bound to the boot, and
// from then on the token is of no use without that key.
func (r *Runner) Agent(ctx context.Context, token api.Secret, key string) (*Agent, error) {
	name, secret, _ := strings.Cut(token.Reveal(), "/")
	if err := r.Boots.Verify(boot.ForToken, name, secret); err != nil {
		return nil, err
	}
	a := &Agent{runner: r, boot: name, key: key}
	if _, ok := boot.ParseDiscovery(name); ok {
		return a, nil
	}
	h, err := a.host()
	if err == nil && h.Boot.AgentKey == "" {
		if err = r.Boots.Saw(ctx, h, record.BootSeen{AgentKey: key}); err == nil {
			h, err = a.host()
		}
	}
	if err != nil {
		return nil, err
	}
	if h.Boot.AgentKey != key {
		return nil, api.Errorf(api.CodeForbidden, "another agent has called in for this boot")
	}
	if a.worker, _ = r.findWorker(h.UID); a.worker == nil {
		return nil, errStarting
	}
	return a, nil
}

// host fails once the boot is over.
func (a *Agent) host() (*record.Host, error) { return a.runner.Boots.Host(a.boot) }

// Next takes the agent's poll, and holds it until there are new orders.
func (a *Agent) Next(ctx context.Context, poll agentapi.Poll) (agentapi.Orders, error) {
	if poll.Version < 1 || poll.Version > agentapi.Version {
		return agentapi.Orders{}, api.Errorf(api.CodeUnsupported,
			"the agent speaks protocol %d and hostd up to %d; build the ramdisk with this hostd's agent", poll.Version, agentapi.Version)
	}
	if d, ok := boot.ParseDiscovery(a.boot); ok {
		return a.runner.nextForDiscovery(ctx, d, a.key, poll)
	}
	h, err := a.host()
	if err != nil {
		return agentapi.Orders{}, err
	}
	w := a.worker
	w.mu.Lock()
	session := w.session(h.Life.Boot.ID)
	// When a job ends, the agent drops its open poll and sends one with the result.
	// The dropped one can still arrive afterwards, and must not hide the result.
	if session.poll.Job != poll.Job || poll.Result != nil {
		session.poll = poll
	}
	session.heardAt, session.version = database.Now(), poll.Version
	w.mu.Unlock()
	w.signals.notify(h.UID)

	changed, unsubscribe := w.signals.subscribe(h.UID)
	defer unsubscribe()
	for hold := time.After(agentapi.PollHold); ; {
		if h, err = a.host(); err != nil {
			return agentapi.Orders{}, err
		}
		if job := w.orders(h, poll); job != nil {
			return agentapi.Orders{Job: job}, nil
		}
		select {
		case <-changed:
		case <-hold:
			return agentapi.Orders{}, nil
		case <-ctx.Done():
			return agentapi.Orders{}, ctx.Err()
		case <-w.ctx.Done():
			return agentapi.Orders{}, database.ErrStopping
		}
	}
}

// orders returns the agent's next job, or nil if it is to go on as it is. They follow from the stored
// host, so an agent is stopped even if the daemon restarted between storing an abort and passing it on.
func (w *worker) orders(h *record.Host, poll agentapi.Poll) *agentapi.Job {
	const stopPrefix = "stop-"
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted, due := w.agent.wanted, jobID(h)
	switch {
	case poll.Job == due:
	case wanted != nil && wanted.ID == due && poll.Version >= wanted.MinVersion():
		return wanted
	case poll.Job != "" && poll.Result == nil && !strings.HasPrefix(poll.Job, stopPrefix):
		return &agentapi.Job{ID: stopPrefix + poll.Job, Kind: agentapi.JobIdle}
	}
	return nil
}

// Report takes the agent's progress and log lines. Those of a discovery boot are not kept.
func (a *Agent) Report(ctx context.Context, report agentapi.Report) error {
	w := a.worker
	if w == nil {
		return nil
	}
	h, err := a.host()
	if err != nil {
		return err
	}
	if report.Progress != nil && report.Job == jobID(h) {
		w.mu.Lock()
		if w.progress == nil || *w.progress != *report.Progress {
			w.progress, w.session(h.Life.Boot.ID).movedAt = report.Progress, database.Now()
		}
		w.mu.Unlock()
	}
	return w.appendLog(ctx, report.Log)
}

// imageOf returns the image of the job in hand. An agent can read no other.
func (a *Agent) imageOf(job string) (*imageLease, error) {
	if a.worker == nil {
		return nil, api.Errorf(api.CodeForbidden, "this boot may only report its inventory")
	}
	h, err := a.host()
	if err != nil {
		return nil, err
	}
	lease := a.worker.pendingImage()
	if job != jobID(h) || lease == nil || lease.deployment != h.Pending.ID() {
		return nil, api.Errorf(api.CodeUnavailable, "there is no image for this job now")
	}
	return lease, nil
}

// Draft streams the job's image while it is being packed.
func (a *Agent) Draft(ctx context.Context, job, draft string) (io.Reader, error) {
	lease, err := a.imageOf(job)
	if err != nil {
		return nil, err
	}
	return lease.OpenDraft(ctx, draft)
}

// Image opens the job's packed image.
func (a *Agent) Image(ctx context.Context, job string) (*os.File, error) {
	lease, err := a.imageOf(job)
	if err != nil {
		return nil, err
	}
	if _, err := lease.Wait(ctx); err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "the image is not ready")
	}
	return lease.Open()
}

// The only jobs of a discovery boot.
const (
	jobDiscover = "discover"
	// jobDiscovered marks an agent whose report has been taken, so that it cannot bring a deleted host back.
	jobDiscovered = "discovered"
)

// answerWait is how long registration waits for a sign of life from the agent that discovered a host.
const answerWait = 5 * time.Second

// The signals between registration and the agent that discovered a host.
func askedSignal(agentKey string) string    { return "asked/" + agentKey }
func answeredSignal(agentKey string) string { return "answered/" + agentKey }

// nextForDiscovery asks an unknown machine for its inventory, and then keeps its agent waiting until its host is registered.
func (r *Runner) nextForDiscovery(ctx context.Context, d boot.Discovery, agentKey string, poll agentapi.Poll) (agentapi.Orders, error) {
	switch {
	case poll.Job == jobDiscovered && r.DB.State().AnyIndex(record.ByDiscoverer(agentKey)): // its host waits to be registered
		r.exchange(ctx, answeredSignal(agentKey), askedSignal(agentKey), agentapi.PollHold)
		return agentapi.Orders{}, nil
	case poll.Job == jobDiscovered, r.Boots.Over(d):
		return agentapi.Orders{}, rules.ErrBootOver
	case poll.Job != jobDiscover:
		return agentapi.Orders{Job: &agentapi.Job{ID: jobDiscover, Kind: agentapi.JobInspect}}, nil
	case poll.Result == nil:
		return agentapi.Orders{}, nil
	}
	err := r.DB.Update(ctx, func(tx *rules.Tx) error { return tx.Discover(d.MAC, agentKey, poll.Result.Inventory) })
	if api.HasCode(err, api.CodeUnavailable) || ctx.Err() != nil {
		return agentapi.Orders{}, err
	}
	r.Boots.EndDiscovery(d)
	if err != nil {
		r.Log.Info("a machine's report made no host", "mac", d.MAC, "error", err)
		return agentapi.Orders{}, rules.ErrBootOver // the machine is not told the cause, which can name hosts
	}
	return agentapi.Orders{Job: &agentapi.Job{ID: jobDiscovered, Kind: agentapi.JobIdle}}, nil
}

// exchange sends one signal, and reports whether another comes within a time.
func (r *Runner) exchange(ctx context.Context, send, await string, within time.Duration) bool {
	reply, unsubscribe := r.signals.subscribe(await)
	defer unsubscribe()
	r.signals.notify(send)
	select {
	case <-reply:
		return true
	case <-time.After(within):
	case <-ctx.Done():
	case <-r.ctx.Done():
	}
	return false
}
