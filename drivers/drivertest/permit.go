package drivertest

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
)

// checkPermit withdraws the permit from a handle that has logged in.
func checkPermit(t *trial) error {
	if t.Requests == nil {
		return errSkip
	}
	var withdrawn atomic.Bool
	target := t.target
	target.Permit = func() error {
		if withdrawn.Load() {
			return api.Errorf(api.CodeUnavailable, "this daemon no longer leads")
		}
		return nil
	}
	m, err := t.open(target)
	if err != nil {
		return err
	}
	if err := t.identify(m); err != nil {
		return err
	}
	_ = t.call("Close", t.m.Close) // so that m is the one to log out
	withdrawn.Store(true)
	before := t.requests()
	for _, c := range append(t.shortCalls(m), namedCall{"Close", m.Close}) {
		ctx, cancel := context.WithTimeout(t.ctx, 5*time.Second)
		err := c.do(ctx)
		cancel()
		if t.requests() != before {
			return fmt.Errorf("%s reached the BMC without a permit", c.name)
		}
		if err == nil && c.name != "Close" {
			return fmt.Errorf("%s succeeded without a permit", c.name)
		}
	}
	return nil
}
