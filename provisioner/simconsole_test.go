package provisioner

import (
	"context"
	"io"
	"time"
)

// Console is a session that the BMC ends now and then. It counts as a handle, so that one that outlives its host is found.
func (h *simHandle) Console(ctx context.Context, _ io.Reader, screen io.Writer) error {
	s, lasts := h.d.s, time.Duration(0)
	if err := h.call(ctx, "console", func() { lasts = upTo(s.chanceNow("console"+h.m.name), 20*s.powerPoll) }); err != nil {
		return err
	}
	count := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handles, s.reached["console recorded"] = s.handles+n, true
	}
	count(1)
	defer count(-1)
	_, _ = io.WriteString(screen, "login: ")
	simSleep(ctx, lasts)
	return nil
}
