package drivertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

func checkLocate(t *trial) error {
	for _, scheme := range t.Driver.Schemes() {
		if scheme != strings.ToLower(scheme) {
			return fmt.Errorf("the scheme %q is not in lower case", scheme)
		}
	}
	before, address := t.requests(), t.target.Address.String()
	first, _ := t.Driver.Locate(t.target.Address) // try has seen it succeed
	if _, err := t.open(t.target); err != nil {
		return err
	}
	second, err := t.Driver.Locate(t.target.Address)
	switch {
	case err != nil || first != second:
		return fmt.Errorf("one address is located as %+v and then as %+v", first, second)
	case t.Driver.Name() == "" || first.Endpoint == "":
		return errors.New("the driver's name or the location's endpoint is empty")
	case t.target.Address.String() != address:
		return errors.New("the address was changed by Locate or Open")
	case t.requests() != before:
		return errors.New("the BMC got a request from Locate or Open")
	}
	return nil
}

func (t *trial) requests() int {
	if t.Requests == nil {
		return 0
	}
	return t.Requests()
}

func checkCapabilities(t *trial) error {
	can := t.can
	if can.Deploy == (can.Boot != "") {
		return errors.New("a driver either deploys by itself or has a boot method")
	}
	if can.Boot == api.BootByHTTP && !can.BootDevice {
		return errors.New("an HTTP boot needs the boot device to be set")
	}
	var missing []error
	for capability, promised := range t.promises() {
		if promised && !reflect.TypeOf(t.m).Implements(capability) {
			missing = append(missing, fmt.Errorf("the capabilities promise a %s, and the handle is none", capability.Name()))
		}
	}
	return errors.Join(missing...)
}

// promises says, for each interface that a location can promise, whether this one does.
func (t *trial) promises() map[reflect.Type]bool {
	return map[reflect.Type]bool{
		reflect.TypeFor[drivers.PowerReader]():      t.can.Power,
		reflect.TypeFor[drivers.PowerSwitch]():      t.can.Power,
		reflect.TypeFor[drivers.BootSetter]():       t.can.BootDevice,
		reflect.TypeFor[drivers.VirtualMedia]():     t.can.Boot == api.BootByVirtualMedia,
		reflect.TypeFor[drivers.InventoryReader]():  t.can.Inventory,
		reflect.TypeFor[drivers.Deployer]():         t.can.Deploy,
		reflect.TypeFor[drivers.Console]():          t.can.Console,
		reflect.TypeFor[drivers.Resetter]():         t.can.Reset,
		reflect.TypeFor[drivers.PasswordChanger]():  t.can.Password,
		reflect.TypeFor[drivers.BIOSReader]():       t.can.BIOS,
		reflect.TypeFor[drivers.SecureBootSwitch](): t.can.SecureBoot,
		reflect.TypeFor[drivers.RAIDReader]():       t.can.RAID,
		reflect.TypeFor[drivers.FirmwareReader]():   t.can.Firmware,
		reflect.TypeFor[drivers.EventLogReader]():   t.can.EventLog,
		reflect.TypeFor[drivers.Locator]():          t.can.Locator,
	}
}

// offers reports whether the handle has a capability that the location does not rule out.
func offers[Capability any](t *trial, m drivers.Machine) (Capability, bool) {
	c, has := m.(Capability)
	promised, needsPromise := t.promises()[reflect.TypeFor[Capability]()]
	return c, has && (promised || !needsPromise)
}

func checkIdentify(t *trial) error {
	var first, second drivers.Identity
	if err := t.call("Identify", errorOf(&first, t.m.Identify)); err != nil {
		return err
	}
	for _, mac := range first.MACs {
		if _, err := net.ParseMAC(mac); err != nil {
			return fmt.Errorf("the identity holds %q, which is no MAC address", mac)
		}
	}
	// After a restart the provisioner opens a handle with what it has learnt.
	again := t.target
	again.System, again.LastPower = first.System, first.Power
	if first.Fingerprint != "" {
		again.Trust = drivers.Trust{Fingerprint: first.Fingerprint}
	}
	m, err := t.open(again)
	if err != nil {
		return err
	}
	if err := t.twice("Identify", errorOf(&second, m.Identify)); err != nil {
		return err
	}
	if first.System != second.System || first.Hardware != second.Hardware || first.Power != second.Power {
		return fmt.Errorf("the machine is identified as %+v and then as %+v", first, second)
	}
	if checker, ok := m.(drivers.LoginChecker); ok {
		return t.twice("CheckLogin", checker.CheckLogin)
	}
	return nil
}

func checkClose(t *trial) error {
	other, err := t.open(t.target)
	if err != nil {
		return err
	}
	return errors.Join(t.identify(t.m), t.identify(other), t.twice("Close", t.m.Close), t.identify(other))
}

func (t *trial) identify(m drivers.Machine) error {
	return t.call("Identify", errorOf(new(drivers.Identity), m.Identify))
}

// namedCall is a call that a handle offers.
type namedCall struct {
	name string
	do   func(context.Context) error
}

// shortCalls lists the calls that have to reach the BMC, and that leave the machine at rest.
func (t *trial) shortCalls(m drivers.Machine) []namedCall {
	calls := []namedCall{{"Identify", errorOf(new(drivers.Identity), m.Identify)}}
	if m, ok := offers[drivers.PowerReader](t, m); ok {
		calls = append(calls, namedCall{"Power", errorOf(new(api.Power), m.Power)})
	}
	if m, ok := offers[drivers.PowerSwitch](t, m); ok {
		calls = append(calls, namedCall{"SetPower", func(ctx context.Context) error { return m.SetPower(ctx, api.PowerOff) }})
	}
	if m, ok := offers[drivers.BootSetter](t, m); ok {
		calls = append(calls, namedCall{"SetBoot", func(ctx context.Context) error { return m.SetBoot(ctx, t.agentBoot()) }})
	}
	if m, ok := offers[drivers.VirtualMedia](t, m); ok {
		calls = append(calls,
			namedCall{"InsertMedia", func(ctx context.Context) error { return m.InsertMedia(ctx, t.ISO) }},
			namedCall{"EjectMedia", m.EjectMedia})
	}
	if m, ok := offers[drivers.InventoryReader](t, m); ok {
		calls = append(calls, namedCall{"Inventory", errorOf(new(*api.Inventory), m.Inventory)})
	}
	return append(calls, t.hardwareCalls(m)...)
}

func checkCancelled(t *trial) error {
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	for _, c := range t.shortCalls(t.m) {
		switch returned, err := bounded(ctx, c.do); {
		case !returned:
			return fmt.Errorf("%s goes on after it is cancelled", c.name)
		case err != nil && t.leaks(err):
			return fmt.Errorf("a cancelled %s returned an error that holds a secret", c.name)
		case api.HasCode(err, api.CodeCredentialsRejected):
			return fmt.Errorf("a cancelled %s blames the password, which would stop every login", c.name)
		}
	}
	return t.identify(t.m) // the handle is still good
}

func checkDeadBMC(t *trial) error {
	if t.DeadAddress == "" {
		return errSkip
	}
	target := t.target
	var err error
	if target.Address, err = target.Address.Parse(t.DeadAddress); err != nil {
		return err
	}
	m, err := t.open(target)
	if err != nil {
		return fmt.Errorf("with the BMC dead, which Open must not notice: %w", err)
	}
	for _, c := range t.shortCalls(m) {
		switch err := t.call(c.name, c.do); {
		case err == nil:
			return fmt.Errorf("%s succeeds with a dead BMC", c.name)
		case api.AsError(err).Code == api.CodeInternal, api.AsError(err).Code.Class() != api.ClassTransient:
			return fmt.Errorf("a dead BMC must be a transient error such as BMCUnreachable, but %w", err)
		}
	}
	return nil
}

func checkWrongPassword(t *trial) error {
	if t.Login.Password == "" {
		return errSkip
	}
	// A session that the right password opened must not let the wrong one in.
	if err := t.identify(t.m); err != nil {
		return err
	}
	m, err := t.openWith(otherPassword)
	if err != nil {
		return err
	}
	switch err := t.identify(m); {
	case err == nil:
		return errors.New("a wrong password is accepted")
	case !api.HasCode(err, api.CodeCredentialsRejected):
		return fmt.Errorf("a wrong password must be CredentialsRejected, but %w", err)
	}
	return nil
}

func (t *trial) openWith(password api.Secret) (drivers.Machine, error) {
	target := t.target
	target.Login.Password = password
	return t.open(target)
}

// checkChangePassword changes the password, and changes it back.
func checkChangePassword(t *trial, changer drivers.PasswordChanger) error {
	for _, password := range []api.Secret{otherPassword, t.Login.Password} {
		err := t.call("ChangePassword", func(ctx context.Context) error { return changer.ChangePassword(ctx, password) })
		if err != nil {
			return err
		}
		m, err := t.openWith(password)
		if err != nil {
			return err
		}
		if err := t.identify(m); err != nil {
			return fmt.Errorf("with the new password, %w", err)
		}
		changer = m.(drivers.PasswordChanger)
	}
	return nil
}
