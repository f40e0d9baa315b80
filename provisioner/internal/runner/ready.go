package runner

import (
	"context"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

const (
	dialTimeout = 3 * time.Second
	// A port is tried often while someone waits for it, and seldom after the timeout.
	probePause, lateProbePause = time.Second, time.Minute
)

// PhoneHome takes the call of the OS whose URL has the name and the secret.
func (r *Runner) PhoneHome(ctx context.Context, name, secret string, up statemachine.Up) error {
	if err := r.Boots.Verify(boot.ForPhoneHome, name, secret); err != nil {
		return err
	}
	uid, deployment, _ := strings.Cut(name, ".")
	// A tenant can repeat the call at will, so one that would change nothing is kept out of the commit loop.
	trial := r.DB.Snapshot().Begin()
	if err := trial.PhoneHome(uid, deployment, up); err != nil || len(trial.Writes) == 0 {
		return err
	}
	return r.DB.Update(ctx, func(tx *rules.Tx) error { return tx.PhoneHome(uid, deployment, up) })
}

// syncProbe starts or stops the tries at the port of the host's OS. The caller holds w.mu.
func (w *worker) syncProbe(h *record.Host) {
	if syncSlot(&w.probe, h, readiness.Probed(h, database.Now())) {
		w.probe = w.launch(h, &w.probe, func(ctx context.Context) *rules.Outcome { return w.probeOS(ctx, h.Life.Run) })
	}
}

// probeOS returns once the OS has answered, or with nil once it is stopped. It reads
// the addresses afresh for each round, since the OS may get its lease meanwhile.
func (w *worker) probeOS(ctx context.Context, run uint64) *rules.Outcome {
	for {
		s := w.DB.Snapshot()
		h := s.Host(w.uid)
		pause := probePause
		if h == nil || !readiness.Probed(h, s.Now) {
			w.queue.Kick(Job{HostJob, w.uid}) // which stops this call
		} else if up, ok := w.tryOS(ctx, s, h); ok {
			return &rules.Outcome{Run: run, Input: up}
		} else if h.Life.OS.State == api.OSTimeout {
			pause = lateProbePause
		}
		if backoff.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

func (w *worker) tryOS(ctx context.Context, s rules.Snapshot, h *record.Host) (statemachine.Up, bool) {
	if readiness.Instant(h) {
		return statemachine.Up{}, true
	}
	for _, target := range readiness.Targets(s.State, h, s.Now) {
		if w.answers(ctx, target.String()) {
			return statemachine.Up{Address: target.Addr().String()}, true
		}
	}
	return statemachine.Up{}, false
}

// answers reports whether a port accepts a connection. Nothing is sent or read.
func (w *worker) answers(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := w.Dial(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
