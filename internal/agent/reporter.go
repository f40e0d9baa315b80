package agent

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

const (
	maxPendingLines = 1000
	// linesPerReport keeps a report under the daemon's limit however JSON escapes it.
	linesPerReport = 256
	reportInterval = 250 * time.Millisecond
)

// reporter sends the log and progress to the daemon. It never holds a job up:
// while the daemon is away, it keeps the latest lines and counts the rest.
type reporter struct {
	client  *client
	console io.Writer
	// printing is not mu, since a console may call send while it holds a lock of its own.
	printing sync.Mutex
	wake     chan struct{}
	// sending is held for a flush, which keeps lines in order.
	sending chan struct{}

	mu       sync.Mutex
	job      string
	lines    []string
	dropped  int
	progress *api.Progress
}

func newReporter(client *client, console io.Writer) *reporter {
	return &reporter{client: client, console: console, wake: make(chan struct{}, 1), sending: make(chan struct{}, 1)}
}

// cleanLine makes text safe for a terminal. Disks and images choose some of it.
func cleanLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), agentapi.MaxLineBytes)], "")
}

func (r *reporter) printf(format string, args ...any) {
	line := cleanLine(fmt.Sprintf(format, args...))
	if r.console != nil {
		r.printing.Lock()
		defer r.printing.Unlock()
		fmt.Fprintln(r.console, line)
	}
	r.send(line)
}

// send is for a line that the console has shown already.
func (r *reporter) send(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, cleanLine(line))
	r.changed()
}

func (r *reporter) begin(job string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.job, r.progress = job, nil
}

func (r *reporter) setProgress(progress api.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress = &progress
	r.changed()
}

// changed bounds the lines and wakes the sender. The caller holds mu.
func (r *reporter) changed() {
	if extra := len(r.lines) - maxPendingLines; extra > 0 {
		r.lines = slices.Delete(r.lines, 0, extra)
		r.dropped += extra
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// stream sends whatever is new until ctx ends.
func (r *reporter) stream(ctx context.Context) {
	pauses := backoff.Pauses{First: reportInterval, Longest: maxPause}
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		if r.flush(ctx) {
			pauses.Reset()
		}
		_ = backoff.Sleep(ctx, pauses.Next())
	}
}

// flush sends what is pending, and reports whether all of it went.
func (r *reporter) flush(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case r.sending <- struct{}{}:
		defer func() { <-r.sending }()
	}
	for {
		r.mu.Lock()
		n, dropped := min(len(r.lines), linesPerReport), r.dropped
		lines := slices.Clone(r.lines[:n])
		report := agentapi.Report{Job: r.job, Progress: r.progress, Log: lines}
		r.lines, r.dropped, r.progress = slices.Delete(r.lines, 0, n), 0, nil
		r.mu.Unlock()

		if dropped > 0 {
			report.Log = append([]string{fmt.Sprintf("(%d earlier lines were lost)", dropped)}, lines...)
		}
		if len(report.Log) == 0 && report.Progress == nil {
			return true
		}
		if r.client.report(ctx, report) != nil {
			r.mu.Lock()
			r.lines, r.dropped = append(lines, r.lines...), r.dropped+dropped
			r.changed()
			r.mu.Unlock()
			return false
		}
		if n < linesPerReport {
			return true
		}
	}
}
