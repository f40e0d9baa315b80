package runner

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/console"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// longestConsolePause is the most time between two tries to record a console, unless the power is polled less often.
const longestConsolePause = 5 * time.Minute

// Console attaches to a serial console, and returns why that ended.
type Console = func(ctx context.Context, keys io.Reader, screen io.Writer) error

var errConsoleLost = api.Errorf(api.CodeForbidden, "the host's console is not the caller's: the host is gone, released or held by another tenant")

// HostConsole returns a host's serial console.
func (r *Runner) HostConsole(call rules.Call, ref api.Ref) (Console, error) {
	h, err := record.Hosts.Lookup(r.DB.State(), ref, "")
	if err != nil {
		return nil, err
	}
	// What another tenant runs on the host is not for the host's own tenant to see.
	return r.attach(call, h, func(now *record.Host) bool {
		return !call.Confined || (now.Tenant == h.Tenant && (now.Binding == nil || now.Binding.Claim.Tenant == h.Tenant))
	})
}

// ClaimConsole returns the output of the console of a claim's host, until its
// release. Keystrokes are dropped, or a tenant could enter the firmware's setup.
func (r *Runner) ClaimConsole(call rules.Call, ref api.Ref) (Console, error) {
	c, h, err := r.DB.State().ClaimedHost(ref, "")
	if err != nil {
		return nil, err
	}
	attach, err := r.attach(call, h, func(h *record.Host) bool { return h.Binding != nil && h.Binding.UID == c.UID && !h.Binding.Releasing })
	return func(ctx context.Context, keys io.Reader, screen io.Writer) error {
		go func() { _, _ = io.Copy(io.Discard, keys) }()
		return attach(ctx, strings.NewReader(""), screen)
	}, err
}

func (r *Runner) checkConsole(h *record.Host) error {
	if !r.DB.Snapshot().Capabilities(h).Console {
		return api.Errorf(api.CodeUnsupported, "the %s driver cannot reach a serial console", h.Link.Driver)
	}
	return nil
}

// attach returns a console that stays attached for as long as allowed says so of the stored host.
func (r *Runner) attach(call rules.Call, h *record.Host, allowed func(*record.Host) bool) (Console, error) {
	if err := r.checkConsole(h); err != nil {
		return nil, err
	}
	if !allowed(h) {
		return nil, errConsoleLost
	}
	return func(ctx context.Context, keys io.Reader, screen io.Writer) error {
		w, ok := r.findWorker(h.UID)
		if !ok {
			return rules.ErrHostGone
		}
		w.mu.Lock()
		port := w.port(h)
		w.mu.Unlock()
		r.Log.Info("console attached", "host", h.String(), "actor", call.Actor)

		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		changed, unsubscribe := r.signals.subscribe(h.UID)
		defer unsubscribe()
		go func() {
			for ctx.Err() == nil {
				if now := r.DB.State().Host(h.UID); now == nil || !allowed(now) {
					stop(errConsoleLost)
				}
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		}()
		return port.Attach(ctx, console.Person{Keys: keys, Screen: screen, Admin: call.Role == api.RoleAdmin, Allowed: allowed})
	}, nil
}

// port returns the host's console, which it makes if need be. The caller holds w.mu.
func (w *worker) port(h *record.Host) *console.Port {
	if w.console != nil {
		return w.console
	}
	w.console = console.New(w.ctx, console.Config{
		Open: func(ctx context.Context, to bmc.Terminal) error {
			w.BeforeJob(Job{consoleJob, w.uid})
			return w.conn.Console(ctx, to)
		},
		Host: func() *record.Host { return w.DB.State().Host(w.uid) },
		Go:   w.calls.Go, Log: w.Log, LongestPause: max(longestConsolePause, w.PowerPoll),
	})
	if w.dropped {
		w.console.Close(errConsoleLost)
	}
	w.console.Sync(h)
	return w.console
}

// syncConsole makes the recording match the stored host. The caller holds w.mu.
func (w *worker) syncConsole(h *record.Host) {
	if w.console != nil || h.Spec.RecordConsole {
		w.port(h).Sync(h)
	}
}

// findPort returns nil if the host's console has never been wanted.
func (r *Runner) findPort(uid string) *console.Port {
	w, ok := r.findWorker(uid)
	if !ok {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.console
}

// wakeConsoles lets the recorders of a BMC try a login that is no longer held to be rejected.
func (r *Runner) wakeConsoles(s rules.Snapshot, endpoint string) {
	for h := range record.Hosts.Indexed(s.State, record.ByEndpoint(endpoint)) {
		if port := r.findPort(h.UID); port != nil {
			port.Wake()
		}
	}
}
