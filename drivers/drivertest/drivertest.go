package drivertest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Subject is a driver and a machine to try it on. The suite switches that
// machine's power, restarts its BMC and, with a Deployer, wipes its disks.
type Subject struct {
	Driver  drivers.Driver
	Address string
	// Login must be the right one. If it has a password, a wrong one is tried too.
	Login api.Login
	Trust drivers.Trust

	// The rest is optional. A check that needs what is missing is skipped.

	// DeadAddress is an address at which nothing answers.
	DeadAddress string
	// Observe looks at the machine without the driver.
	Observe func() View
	// Requests counts the requests that have reached the BMC.
	Requests func() int
	// ISO is the URL to insert and to boot. By default nothing serves it.
	ISO string
	// Deployment is what a Deployer is asked to write.
	Deployment drivers.Deployment
	// Changes allows the checks that change settings, drives and firmware.
	Changes Changes
}

// View is a machine as seen from outside.
type View struct {
	Power api.Power
	// Boot is the device that the next boot is to use.
	Boot drivers.Device
	// Media is the URL in the virtual CD drive.
	Media string
}

// Run checks, one subtest after another, whatever the address is capable of.
func Run(t *testing.T, s Subject) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			switch err := c.try(t.Context(), s); {
			case errors.Is(err, errSkip):
				t.Skip(err) //nolint:forbidigo // the check does not apply to this driver, on any machine
			case err != nil:
				t.Error(err)
			}
		})
	}
}

type check struct {
	name string
	run  func(*trial) error
}

var checks = []check{
	{"Locate", checkLocate},
	{"Capabilities", checkCapabilities},
	{"Identify", checkIdentify},
	{"Power", ifOffered(checkPower)},
	{"Media", ifOffered(checkMedia)},
	{"Boot", ifOffered(checkBoot)},
	{"Inventory", ifOffered(checkInventory)},
	{"Survey", ifOffered(checkSurvey)},
	{"Console", ifOffered(checkConsole)},
	{"BIOS", ifOffered(checkBIOS)},
	{"SecureBoot", ifOffered(checkSecureBoot)},
	{"Controllers", ifOffered(checkControllers)},
	{"Firmware", ifOffered(checkFirmware)},
	{"EventLog", ifOffered(checkEventLog)},
	{"Locator", ifOffered(checkLocator)},
	{"SetBIOS", ifAllowed(func(c Changes) bool { return len(c.BIOS) > 0 }, checkSetBIOS)},
	{"SetSecureBoot", ifAllowed(func(c Changes) bool { return c.SecureBoot }, checkSetSecureBoot)},
	{"Volumes", ifAllowed(func(c Changes) bool { return len(c.Volume.Drives) > 0 }, checkVolumes)},
	{"EraseDrive", ifAllowed(func(c Changes) bool { return c.EraseDrive != "" }, checkEraseDrive)},
	{"Jobs", ifOffered(checkJobs)},
	{"Cancelled", checkCancelled},
	{"Permit", checkPermit},
	{"DeadBMC", checkDeadBMC},
	{"Close", checkClose},
	{"ChangePassword", ifOffered(checkChangePassword)},
	// These come last, since the machine or its BMC may be of no use afterwards.
	{"WrongPassword", checkWrongPassword},
	{"Leave", ifOffered(checkLeave)},
	{"Reset", ifOffered(checkReset)},
	// A BMC comes back unevenly from its own update, which could fail any check after this.
	{"Flash", ifAllowed(func(c Changes) bool { return c.Firmware.Contents != nil }, checkFlash)},
}

// ifOffered skips a check unless the subject offers the capability that the check takes.
func ifOffered[Capability any](run func(*trial, Capability) error) func(*trial) error {
	return func(t *trial) error {
		if c, ok := offers[Capability](t, t.m); ok {
			return run(t, c)
		}
		return errSkip
	}
}

var errSkip = errors.New("does not apply to this subject")

const (
	// callLimit is what the provisioner gives one call.
	callLimit = 3 * time.Minute
	// cancelLimit is how long a call may outlast its context.
	cancelLimit = 5 * time.Second
	jobLimit    = 30 * time.Minute

	isoSecret     = "c2e7a91f5b0d4836" //nolint:gosec // made up
	otherPassword = "Other-4f9c1e7b"   //nolint:gosec // made up
)

// trial is one check under way, with a handle of its own.
type trial struct {
	Subject
	ctx    context.Context
	target drivers.Target
	can    api.Capabilities
	m      drivers.Machine
	opened []drivers.Machine
	// switches counts the calls of setPower.
	switches int
}

func (c check) try(ctx context.Context, s Subject) (err error) {
	if s.ISO == "" {
		s.ISO = "http://127.0.0.1:1/" + isoSecret + "/boot.iso"
	}
	t := &trial{Subject: s, ctx: ctx, target: drivers.Target{Login: s.Login, Trust: s.Trust}}
	if s.Trust.FirstContact {
		t.target.TrustSSHKey = func(context.Context, string) error { return nil }
	}
	registry, err := drivers.NewRegistry(s.Driver)
	if err != nil {
		return err
	}
	if _, t.target.Address, err = registry.Lookup(s.Address); err != nil {
		return err
	}
	at, err := s.Driver.Locate(t.target.Address)
	if err != nil {
		return fmt.Errorf("the address is refused: %w", err)
	}
	t.can = at.Capabilities
	defer func() {
		for _, m := range t.opened {
			_ = t.call("Close", m.Close) // checkClose judges it
		}
	}()
	if t.m, err = t.open(t.target); err != nil {
		return err
	}
	return c.run(t)
}

func (t *trial) open(target drivers.Target) (drivers.Machine, error) {
	m, err := t.Driver.Open(target)
	if err != nil {
		return nil, fmt.Errorf("cannot open a handle: %w", err)
	}
	t.opened = append(t.opened, m)
	return m, nil
}

// call makes one call with the provisioner's deadline. An error that breaks
// the rules for errors is replaced with one that has no code, so that no check accepts it.
func (t *trial) call(name string, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(t.ctx, callLimit)
	defer cancel()
	returned, err := bounded(ctx, f)
	_, typed := errors.AsType[*api.Error](err)
	switch {
	case !returned:
		return fmt.Errorf("%s ignores its deadline", name)
	case err == nil:
		return nil
	case t.leaks(err):
		return fmt.Errorf("%s returned an error that holds a secret", name)
	case !typed:
		return fmt.Errorf("%s returned an error that is no *api.Error: %w", name, err)
	default:
		return fmt.Errorf("%s failed with %s: %w", name, api.AsError(err).Code, err)
	}
}

// twice makes a call and repeats it.
func (t *trial) twice(name string, f func(context.Context) error) error {
	if err := t.call(name, f); err != nil {
		return err
	}
	return t.call("a repeated "+name, f)
}

func (t *trial) leaks(err error) bool {
	// A password as short as "admin" turns up in honest messages too.
	holds := func(s api.Secret) bool { return len(s) > len("password") && strings.Contains(err.Error(), s.Reveal()) }
	return holds(t.Login.Password) || holds(t.Changes.BIOSPassword) || holds(api.Secret(t.Changes.Firmware.URL)) ||
		strings.Contains(err.Error(), otherPassword) || strings.Contains(err.Error(), isoSecret)
}

// bounded calls f, and stops waiting for it soon after ctx has ended.
func bounded(ctx context.Context, f func(context.Context) error) (returned bool, err error) {
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	select {
	case err := <-done:
		return true, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return true, err
	case <-time.After(cancelLimit):
		return false, nil
	}
}

// errorOf makes a call that returns a value into one that stores it.
func errorOf[T any](into *T, f func(context.Context) (T, error)) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		*into, err = f(ctx)
		return err
	}
}
