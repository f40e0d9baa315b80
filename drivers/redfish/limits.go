package redfish

import (
	"bytes"
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Limits on what a BMC may send.
const (
	maxBodyBytes   = 4 << 20
	maxHeaderBytes = 64 << 10
	maxCallBytes   = 64 << 20 // of memory, for all the replies of one call
	maxRedirects   = 3
	maxPages       = 64
	maxMembers     = 1024
)

// timeLimits hold when the caller's deadline is later.
type timeLimits struct {
	connect  time.Duration // to dial, and again for the TLS handshake
	request  time.Duration
	pause    time.Duration // before the first repeat of a request
	notReady time.Duration // for a BMC that says it will be ready soon
	optional time.Duration // for something that a call can do without
	confirm  time.Duration // for a write to show
	call     time.Duration
	upload   time.Duration // of a firmware file
	starting time.Duration // after which an update that has not begun is taken to wait for a reboot
	update   time.Duration // for a BMC to update itself and restart
	settle   time.Duration // in which a BMC that has come back may fail again
}

var defaultLimits = timeLimits{
	connect: 15 * time.Second, request: time.Minute, pause: 25 * time.Millisecond, notReady: time.Minute,
	optional: 30 * time.Second, confirm: time.Minute, call: 10 * time.Minute,
	upload: 30 * time.Minute, starting: 2 * time.Minute, update: 45 * time.Minute, settle: 5 * time.Minute,
}

// budgetKey is the context key of a count of the bytes that a call's replies take up
// once they are decoded. The limits on one reply and on one list would multiply to gigabytes.
type budgetKey struct{}

// withBudget fails work that overspends, even if it took that for a part to leave out.
func withBudget(ctx context.Context, work func(context.Context) error) error {
	ctx = context.WithValue(ctx, budgetKey{}, new(atomic.Int64))
	return cmp.Or(work(ctx), spend(ctx, nil))
}

func spend(ctx context.Context, body []byte) error {
	const perValue = 128 // in a list, the three bytes of "{}," become a whole struct
	spent, ok := ctx.Value(budgetKey{}).(*atomic.Int64)
	if ok && spent.Add(int64(len(body)+perValue*bytes.Count(body, []byte(",")))) > maxCallBytes {
		return failf(api.CodeBMCRefused, "the BMC's replies would take more than %d MiB of memory", maxCallBytes>>20)
	}
	return nil
}

// optional runs work that a call can do without, with time and memory of its
// own. Only a wrong password or the end of the call itself is an error.
func (h *handle) optional(ctx context.Context, work func(context.Context) error) error {
	limit := h.driver.limits.optional
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := withBudget(brief, work); err != nil && classify(err).badLogin {
		return err
	}
	return ctx.Err()
}
