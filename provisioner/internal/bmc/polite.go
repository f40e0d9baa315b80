package bmc

import (
	"context"
	"errors"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

const (
	// giveWay is how long a polite call may go on once another call wants the BMC. A login
	// that is cut off at once could leave a session behind, or be rejected unnoticed.
	giveWay = 2 * time.Second
	// standBack is how long it then leaves the BMC alone, so that it does not come between the steps of a task.
	standBack = 10 * time.Second
	// politeTries is how often it gives way before it gives up.
	politeTries = 3
)

var errGaveWay = api.Errorf(api.CodeBMCBusy, "the BMC is slow, and hostd's other work on it goes first")

// politely makes a call that holds up no other. One that can take longer than the time between two polls must not yield to those.
func (c Conn) politely(ctx context.Context, yieldToPolls bool, call func(context.Context, Conn) error) error {
	for range politeTries {
		polite, stop := context.WithCancelCause(ctx)
		c.yield = func(toPoll bool) bool {
			if toPoll && !yieldToPolls {
				return false
			}
			time.AfterFunc(giveWay, func() { stop(errGaveWay) })
			return true
		}
		err := call(polite, c)
		gaveWay := errors.Is(context.Cause(polite), errGaveWay)
		if stop(nil); err == nil || !gaveWay {
			return err
		}
		if err := backoff.Sleep(ctx, standBack); err != nil {
			return err
		}
	}
	return errGaveWay
}
