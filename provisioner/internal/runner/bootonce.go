package runner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

func (a *attempt) once(device api.BootDevice) drivers.Boot {
	return drivers.Boot{Device: drivers.Device(device), Mode: a.host.Spec.BootMode}
}

func (a *attempt) setNextBoot(ctx context.Context) (err error) {
	err = a.setBoot(ctx, a.once(a.host.Life.Task.Device))
	if api.HasCode(err, api.CodeSettingsPending) { // waiting is of no use, since nothing would start the machine
		return api.Errorf(api.CodeWrongState, "the BMC takes no boot device until the machine has applied its pending settings; reboot it first")
	}
	if err == nil {
		a.result.Power, err = a.conn.Power(ctx)
	}
	return err
}

func (a *attempt) powerOn(ctx context.Context) error {
	if next := a.host.Life.NextBoot; next.Unused {
		return a.boot(ctx, a.once(next.Device))
	}
	return a.conn.SetPower(ctx, api.PowerOn)
}
