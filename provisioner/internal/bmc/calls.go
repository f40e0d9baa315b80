package bmc

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Use calls one capability of the host's driver.
func Use[Capability any](ctx context.Context, c Conn, call func(context.Context, Capability) error) error {
	p := c.pool
	h := p.DB.State().Host(c.uid)
	if h == nil {
		return rules.ErrHostGone
	}
	release, err := p.locks.acquire(ctx, lockName(h.Link), c.yield, c.poll)
	if err != nil {
		return err
	}
	defer release()
	if err := p.permitted(); err != nil {
		return err
	}
	if now := p.DB.State().Host(c.uid); now != nil && c.check != nil {
		if err := c.check(now); err != nil {
			return err
		}
	}

	open, err := c.open()
	if err != nil {
		return err
	}
	timeout := cmp.Or(c.timeout, CallTimeout)
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	if h.Life.Registered && !h.Link.Verified { // its address has been changed
		if _, err = c.identify(callCtx, open.machine); err == nil {
			if open, err = c.open(); err != nil { // the BMC's answer may have picked another driver
				return err
			}
		}
	}
	if err == nil {
		capability, ok := open.machine.(Capability)
		if !ok {
			return api.Errorf(api.CodeUnsupported, "the %s driver has no %s", h.Link.Driver, capabilityName[Capability]())
		}
		if c.used != nil {
			*c.used = open.settings
		}
		err = call(callCtx, capability)
	}
	if err == nil {
		p.Metrics.Called(h.Link.Driver, began, nil)
		return nil
	}
	if err := p.permitted(); err != nil { // then the fault is not the BMC's, whatever the driver says
		return err
	}
	if api.AsError(err).Code == api.CodeInternal && errors.Is(callCtx.Err(), context.DeadlineExceeded) {
		err = api.Errorf(api.CodeBMCUnreachable, "the BMC did not answer within %s", timeout)
	}
	if api.HasCode(err, api.CodeCredentialsRejected) && c.updatedByOther(open.endpoint) {
		err = api.Errorf(api.CodeBMCBusy, "the BMC does not take the login; it may be restarting after its firmware update")
	}
	failure := fromBMC(err)
	if !errors.Is(ctx.Err(), context.Canceled) { // a call that hostd cancelled says nothing about the BMC
		p.Metrics.Called(h.Link.Driver, began, failure)
	}
	// This is stored while the lock is held, so that the next call cannot try the same login.
	if failure.Code == api.CodeCredentialsRejected {
		if err := p.DB.Store(p.ctx, func(tx *rules.Tx) { tx.Reject(c.uid, open.endpoint, open.login, failure) }); err != nil {
			p.Log.Error("cannot store that a BMC rejected a login", "bmc", open.endpoint, "error", err)
		}
	}
	return failure
}

// Identify asks who is at the host's address, and stores the answer.
func (c Conn) Identify(ctx context.Context) (id drivers.Identity, err error) {
	err = Use(ctx, c, func(ctx context.Context, m drivers.Machine) (err error) {
		id, err = c.identify(ctx, m)
		return err
	})
	return id, err
}

func (c Conn) identify(ctx context.Context, m drivers.Machine) (drivers.Identity, error) {
	asked := c.pool.DB.State().Host(c.uid)
	id, failure := m.Identify(ctx)
	if asked == nil || (failure != nil && id.Fingerprint == "") {
		return id, failure
	}
	if id.Power != "" {
		c.SawPower()
	}
	err := c.pool.DB.Store(ctx, func(tx *rules.Tx) { failure = tx.Identified(asked, id, failure) })
	return id, cmp.Or(err, failure)
}

// Power reads the power state.
func (c Conn) Power(ctx context.Context) (api.Power, error) {
	power, _, err := c.PowerAndHealth(ctx)
	return power, err
}

// PowerAndHealth also returns the BMC's rating of the machine, if the same request shows one.
func (c Conn) PowerAndHealth(ctx context.Context) (power api.Power, health string, err error) {
	err = Use(ctx, c, func(ctx context.Context, m drivers.PowerReader) (err error) {
		if rater, ok := m.(drivers.HealthReader); ok {
			power, health, err = rater.PowerAndHealth(ctx)
		} else {
			power, err = m.Power(ctx)
		}
		return err
	})
	if err != nil {
		return api.PowerUnknown, "", err
	}
	c.SawPower()
	return power, health, nil
}

// ForPoll returns the connection for a routine look, which waits for a person's read to end.
func (c Conn) ForPoll() Conn {
	c.poll = true
	return c
}

// SetPower returns once the machine is on or off.
func (c Conn) SetPower(ctx context.Context, want api.Power) error {
	err := Use(ctx, c, func(ctx context.Context, m drivers.PowerSwitch) error { return m.SetPower(ctx, want) })
	if err == nil {
		c.SawPower()
	}
	return err
}

// SawPower notes that the power state is known as of now.
func (c Conn) SawPower() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seenAt = database.Now()
}

// PowerSeenAt is when the power state was last known.
func (c Conn) PowerSeenAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seenAt
}

// capabilityName is in a person's words for the capabilities that one can ask for without a check before.
func capabilityName[Capability any]() string {
	switch t := reflect.TypeFor[Capability](); t {
	case reflect.TypeFor[drivers.EventLogReader]():
		return "event log"
	case reflect.TypeFor[drivers.Locator]():
		return "locator light"
	default:
		return t.Name()
	}
}
