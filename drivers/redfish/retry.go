package redfish

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/internal/base/backoff"
)

// quickRetries ride out a hiccup. A longer fault is left to the caller's
// back-off, which does not keep the BMC's other machines waiting.
const quickRetries = 2

// send makes a request, and repeats it where that is safe: a read, or a write
// that the BMC says it was not ready for.
func (w *wire) send(ctx context.Context, r request) (reply, error) {
	pauses := backoff.Pauses{First: w.limits.pause, Longest: 5 * time.Second}
	giveUp := time.Now().Add(w.limits.notReady)
	for try := 0; ; try++ {
		rep, err := w.attempt(ctx, r)
		if err == nil {
			return rep, nil
		}
		f, read := classify(err), r.method == http.MethodGet
		notReady := f.hasID(notReadyIDs...) || read && f.retryAfter > 0
		hiccup := read && (dropped(err) || f.status >= 500 && f.status != http.StatusNotImplemented)
		again := notReady && time.Now().Add(f.retryAfter).Before(giveUp) || !notReady && hiccup && try < quickRetries
		if !again || r.once {
			return rep, err
		}
		if backoff.Sleep(ctx, max(pauses.Next(), f.retryAfter)) != nil {
			return rep, interrupted(ctx, err)
		}
	}
}

// interrupted is the error of a retry loop whose context has ended. At a deadline
// it is the last failure, which says more than "no answer in time".
func interrupted(ctx context.Context, last error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return last
}

// attempt marks the reply to a write as lost if the request went out and no answer came.
func (w *wire) attempt(ctx context.Context, r request) (reply, error) {
	if r.method == http.MethodGet {
		return w.sendOnce(ctx, r)
	}
	w.hangUp() // a connection that the BMC has cut would lose the write
	var sent atomic.Bool
	rep, err := w.sendOnce(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Store(true) },
	}), r)
	rep.lost = sent.Load() && ctx.Err() == nil && (dropped(err) || errors.Is(err, context.DeadlineExceeded))
	return rep, err
}

// dropped reports whether a connection that had been made was cut.
func dropped(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "read" || op.Op == "write"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
