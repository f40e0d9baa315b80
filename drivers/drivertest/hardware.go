package drivertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

// This file checks what reads a machine's settings, volumes, firmware and event log.

// until calls f again while it is not done or fails with a transient error, for as long as a job may take.
func until(what string, f func() (done bool, err error)) error {
	deadline := time.Now().Add(jobLimit)
	for range backoff.Tries(context.Background(), 5*time.Millisecond, time.Second) {
		done, err := f()
		// An error that breaks the rules has no code, and reads as CodeInternal.
		if err != nil && (api.AsError(err).Code == api.CodeInternal || api.AsError(err).Code.Class() != api.ClassTransient) || err == nil && done {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s within %s; the last error was %v", what, jobLimit, err) //nolint:errorlint // its code must not count
		}
	}
	return nil
}

// patiently makes a call as the provisioner does: it waits for a busy BMC, and switches the machine on if that is needed.
func (t *trial) patiently(name string, f func(context.Context) error) error {
	return until(name+" did not succeed", func() (bool, error) {
		err := t.call(name, f)
		if api.HasCode(err, api.CodeNeedsPower) {
			return false, t.setPower(api.PowerOn)
		}
		return true, err
	})
}

func (t *trial) setPower(want api.Power) error {
	m, ok := offers[drivers.PowerSwitch](t, t.m)
	if !ok {
		return fmt.Errorf("the power cannot be switched, so this check %w", errSkip)
	}
	t.switches++
	return t.call("SetPower", func(ctx context.Context) error { return m.SetPower(ctx, want) })
}

// reading reads something twice. A BMC may lack what its driver can ask for, and that skips the check.
func reading[T any](t *trial, name string, f func(context.Context) (T, error)) (value T, err error) {
	if err = t.patiently(name, errorOf(&value, f)); api.HasCode(err, api.CodeUnsupported) {
		return value, fmt.Errorf("%w, so this check %w", err, errSkip)
	}
	if err == nil {
		err = t.patiently("a repeated "+name, errorOf(&value, f))
	}
	return value, err
}

func checkBIOS(t *trial, m drivers.BIOSReader) error {
	attributes, err := reading(t, "BIOS", m.BIOS)
	if err != nil {
		return err
	}
	for i, a := range attributes {
		switch {
		case a.Name == "" || i > 0 && a.Name <= attributes[i-1].Name:
			return fmt.Errorf("the attribute %q is out of order, has no name or comes twice", a.Name)
		case a.Portable != "":
			return fmt.Errorf("the attribute %s has a portable name, which is hostd's to give", a.Name)
		case a.Type == api.AttributeSecret && (a.Value != "" || a.Pending != nil):
			return fmt.Errorf("the secret %s has a value", a.Name)
		case a.Pending != nil && *a.Pending == a.Value:
			return fmt.Errorf("the attribute %s has its own value as pending", a.Name)
		}
	}
	return nil
}

func checkSecureBoot(t *trial, m drivers.SecureBootSwitch) error {
	_, err := reading(t, "SecureBoot", m.SecureBoot)
	return err
}

func checkControllers(t *trial, m drivers.RAIDReader) error {
	controllers, err := reading(t, "Controllers", m.Controllers)
	if err != nil {
		return err
	}
	for i, c := range controllers {
		if c.ID == "" || i > 0 && c.ID <= controllers[i-1].ID {
			return fmt.Errorf("the controller %q is out of order, has no id or comes twice", c.ID)
		}
		drives := map[string]bool{}
		for _, d := range c.Drives {
			if d.ID == "" || drives[d.ID] {
				return fmt.Errorf("the drive %q of %s has no id or comes twice", d.ID, c.ID)
			}
			drives[d.ID] = true
		}
		for _, v := range c.Volumes {
			if slices.ContainsFunc(v.Drives, func(id string) bool { return !drives[id] }) {
				return fmt.Errorf("the volume %s is on %q, and %s does not list them all", v.ID, v.Drives, c.ID)
			}
			if strings.Trim(v.WWN, "0123456789abcdef") != "" {
				return fmt.Errorf("the volume %s has the WWN %q, which is not hex digits in lower case", v.ID, v.WWN)
			}
		}
	}
	return nil
}

func checkFirmware(t *trial, m drivers.FirmwareReader) error {
	components, err := reading(t, "Firmware", m.Firmware)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, c := range components {
		if c.Name == "" || seen[c.Name] {
			return fmt.Errorf("the component %q has no name or comes twice", c.Name)
		}
		seen[c.Name] = true
	}
	rank := map[string]int{api.ComponentBIOS: -1, api.ComponentBMC: -1}
	if !slices.IsSortedFunc(components, func(a, b api.Component) int { return cmp.Compare(rank[a.Name], rank[b.Name]) }) {
		return fmt.Errorf("%s and %s are not the first components", api.ComponentBIOS, api.ComponentBMC)
	}
	return nil
}

// checkEventLog does not judge the order, since a BMC's clock can be set back.
func checkEventLog(t *trial, m drivers.EventLogReader) error {
	entries, err := reading(t, "EventLog", m.EventLog)
	if err != nil {
		return err
	}
	if len(entries) > api.MaxSELEntries {
		return fmt.Errorf("there are %d entries, and the limit is %d", len(entries), api.MaxSELEntries)
	}
	for _, e := range entries {
		if !slices.Contains([]string{"OK", "Warning", "Critical"}, e.Severity) {
			return fmt.Errorf("the entry %q has the severity %q, want OK, Warning or Critical", e.ID, e.Severity)
		}
	}
	return nil
}

func checkLocator(t *trial, m drivers.Locator) error {
	for _, on := range []bool{true, false} {
		if _, err := reading(t, "SetLocator", func(ctx context.Context) (bool, error) { return on, m.SetLocator(ctx, on) }); err != nil {
			return err
		}
	}
	return nil
}

// hardwareCalls adds to shortCalls.
func (t *trial) hardwareCalls(m drivers.Machine) (calls []namedCall) {
	if m, ok := offers[drivers.BIOSReader](t, m); ok {
		calls = append(calls, namedCall{"BIOS", errorOf(new([]api.BIOSAttribute), m.BIOS)})
	}
	if m, ok := offers[drivers.SecureBootSwitch](t, m); ok {
		calls = append(calls, namedCall{"SecureBoot", errorOf(new(api.SecureBoot), m.SecureBoot)})
	}
	if m, ok := offers[drivers.RAIDReader](t, m); ok {
		calls = append(calls, namedCall{"Controllers", errorOf(new([]api.Controller), m.Controllers)})
	}
	if m, ok := offers[drivers.FirmwareReader](t, m); ok {
		calls = append(calls, namedCall{"Firmware", errorOf(new([]api.Component), m.Firmware)})
	}
	if m, ok := offers[drivers.EventLogReader](t, m); ok {
		calls = append(calls, namedCall{"EventLog", errorOf(new([]api.SELEntry), m.EventLog)})
	}
	if m, ok := offers[drivers.Locator](t, m); ok {
		calls = append(calls, namedCall{"SetLocator", func(ctx context.Context) error { return m.SetLocator(ctx, false) }})
	}
	return calls
}
