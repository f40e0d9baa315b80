package plugin

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/fence"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

type machine struct {
	driver *driver
	target drivers.Target
	// flashedBMC is when this handle last began an update of the BMC.
	flashedBMC atomic.Pointer[time.Time]
}

func (m *machine) need(c capability) error {
	if !m.driver.can(c) {
		return api.Errorf(api.CodeUnsupported, "%s has no %s capability", m.driver.program.name(), c)
	}
	return nil
}

// ask makes a call about the machine, if the plugin has the capability.
func ask[Reply any](ctx context.Context, m *machine, needs capability, r request) (reply Reply, err error) {
	if err := m.need(needs); err != nil {
		return reply, err
	}
	t := m.target
	r.Address, r.Username, r.Password = t.Address.String(), t.Login.Username, t.Login.Password
	r.Fingerprint, r.CACert = t.Trust.Fingerprint, t.Trust.CACert
	if err := fence.Permit(t.Permit).Check(); err != nil {
		return reply, err
	}
	reply, err = call[Reply](ctx, m.driver.program, r)
	if api.HasCode(err, api.CodeCredentialsRejected) && m.updating() {
		err = api.Errorf(api.CodeBMCBusy, "the BMC may be restarting for its update: %v", err)
	}
	return reply, err
}

func (m *machine) do(ctx context.Context, needs capability, r request) error {
	_, err := ask[done](ctx, m, needs, r)
	return err
}

func (m *machine) Identify(ctx context.Context) (drivers.Identity, error) {
	power, err := m.Power(ctx)
	var id identity
	if err == nil && m.driver.can(canIdentify) {
		id, err = ask[identity](ctx, m, canIdentify, request{Call: callIdentify})
	}
	if err != nil {
		return drivers.Identity{}, err
	}
	return drivers.Identity{System: system(m.target.Address), Hardware: id.System, MACs: id.MACs, Power: power}, nil
}

func (m *machine) Power(ctx context.Context) (api.Power, error) {
	state, err := ask[powerState](ctx, m, canPower, request{Call: callPower})
	switch {
	case err != nil:
		return api.PowerUnknown, err
	case state.Power != api.PowerOn && state.Power != api.PowerOff && state.Power != api.PowerUnknown:
		return api.PowerUnknown, api.Errorf(api.CodeBMCRefused,
			`%s %s: "power" must be on, off or unknown`, m.driver.program.name(), callPower)
	}
	return state.Power, nil
}

// SetPower reads first and last, so a plugin has only to send the command.
func (m *machine) SetPower(ctx context.Context, want api.Power) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if is, err := m.Power(ctx); err != nil || is == want {
		return err
	}
	if err := m.do(ctx, canPower, request{Call: callSetPower, Power: want}); err != nil {
		return err
	}
	for range backoff.Tries(ctx, 100*time.Millisecond, 3*time.Second) {
		if is, err := m.Power(ctx); ctx.Err() == nil && (err != nil || is == want) {
			return err
		}
	}
	return api.Errorf(api.CodeBMCBusy, "%s took the command, but the power does not read as %s", m.driver.program.name(), want)
}

func (m *machine) Shutdown(ctx context.Context) error {
	return m.do(ctx, canShutdown, request{Call: callShutdown})
}

func (m *machine) SetBoot(ctx context.Context, boot drivers.Boot) error {
	needs := canBootDevice
	if boot.Device == drivers.DeviceSetup { // a plugin that does not know this device might take it for another
		needs = canBootSetup
	}
	return m.do(ctx, needs, request{Call: callSetBoot, Device: boot.Device, BootMode: boot.Mode, Persistent: boot.Persistent})
}

func (m *machine) InsertMedia(ctx context.Context, isoURL string) error {
	return m.do(ctx, canVirtualMedia, request{Call: callInsertMedia, ISO: isoURL})
}

func (m *machine) EjectMedia(ctx context.Context) error {
	return m.do(ctx, canVirtualMedia, request{Call: callEjectMedia})
}

func (m *machine) Inventory(ctx context.Context) (*api.Inventory, error) {
	reply, err := ask[inventory](ctx, m, canInventory, request{Call: callInventory})
	if err == nil && reply.Inventory == nil {
		err = api.Errorf(api.CodeBMCRefused, `%s %s: the reply has no "inventory"`, m.driver.program.name(), callInventory)
	}
	return reply.Inventory, err
}

func (*machine) Close(context.Context) error { return nil }
