package redfish

import (
	"cmp"
	"context"
	"slices"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
)

type resetAction struct {
	action
	Allowed []schemas.ResetType `json:"ResetType@Redfish.AllowableValues"`
	Info    string              `json:"@Redfish.ActionInfo"`
}

// powerStates has only the two exact states. HPE and OpenBMC pass through others.
var powerStates = map[schemas.PowerState]api.Power{schemas.OnPowerState: api.PowerOn, schemas.OffPowerState: api.PowerOff}

func (s system) power() api.Power { return cmp.Or(powerStates[s.PowerState], api.PowerUnknown) }

// powerResets holds the requests that lead to each state, best first.
var powerResets = map[api.Power][]schemas.ResetType{
	api.PowerOn:  {schemas.OnResetType, schemas.ForceOnResetType},
	api.PowerOff: {schemas.ForceOffResetType},
}

// Power reads the power state.
func (h *handle) Power(ctx context.Context) (api.Power, error) {
	power, _, err := h.PowerAndHealth(ctx)
	return power, err
}

// PowerAndHealth also returns the system's health, which the same reply has.
func (h *handle) PowerAndHealth(ctx context.Context) (power api.Power, health string, err error) {
	power = api.PowerUnknown
	err = h.callOnSystem(ctx, "read the power state", func(_ context.Context, sys system) error {
		power, health = sys.power(), sys.Status.health()
		return nil
	})
	return power, health, err
}

// SetPower returns once the machine reads as on or off.
func (h *handle) SetPower(ctx context.Context, want api.Power) error {
	if powerResets[want] == nil {
		return api.Errorf(api.CodeInvalid, "power can be set to on or off, not %q", want)
	}
	return h.callOnSystem(ctx, "power "+string(want), func(ctx context.Context, sys system) error {
		if sys.power() == want {
			return nil
		}
		types, err := h.usableResets(ctx, sys, powerResets[want])
		if err != nil {
			return err
		}
		c := change{
			awaited: "the power as " + string(want), dependsOnState: true,
			write: func() (reply, error) { return h.reset(ctx, sys, types) },
		}
		seen := sys.power()
		c.shows = func(bool) (bool, error) {
			now, err := h.system(ctx)
			seen = now.power()
			return err == nil && seen == want, err
		}
		// A request can be accepted and dropped, above all while the power is changing.
		c.nudge = func() (err error) {
			if seen != api.PowerUnknown {
				_, err = c.write()
			}
			return err
		}
		return h.apply(ctx, c)
	})
}

// Shutdown asks the OS to shut down.
func (h *handle) Shutdown(ctx context.Context) error {
	return h.callOnSystem(ctx, "ask for a shutdown", func(ctx context.Context, sys system) (err error) {
		if sys.power() == api.PowerOff || sys.PowerState == schemas.PoweringOffPowerState {
			return nil
		}
		types := []schemas.ResetType{schemas.GracefulShutdownResetType}
		if sys.power() == api.PowerOn {
			// iLO 4 has only the button, which in any other state could power on.
			types = append(types, schemas.PushPowerButtonResetType)
		}
		if types, err = h.usableResets(ctx, sys, types); err != nil {
			return err
		}
		// One request only: a second press could find the machine off.
		if _, err = h.reset(ctx, sys, types[:1]); answered(err) {
			if now, readErr := h.system(ctx); readErr == nil && (now.power() == api.PowerOff || now.PowerState == schemas.PoweringOffPowerState) {
				return nil
			} else if readErr != nil && !answered(readErr) {
				return readErr
			}
		}
		return err
	})
}

// usableResets returns those of the types that the BMC lists. Lists can be
// missing or wrong, so if there are none such, it returns them all.
func (h *handle) usableResets(ctx context.Context, sys system, types []schemas.ResetType) ([]schemas.ResetType, error) {
	if sys.Actions.Reset.Target == "" {
		return nil, failf(api.CodeUnsupported, "the BMC offers no power control for this system")
	}
	if len(types) == 1 {
		return types, nil
	}
	allowed, err := allowedValues(ctx, h, sys.Actions.Reset.Allowed, sys.Actions.Reset.Info, "ResetType")
	if err != nil && !answered(err) {
		return nil, err
	}
	if listed := slices.DeleteFunc(slices.Clone(types), func(t schemas.ResetType) bool { return !slices.Contains(allowed, t) }); len(listed) > 0 {
		return listed, nil
	}
	return types, nil
}

func (h *handle) reset(ctx context.Context, sys system, types []schemas.ResetType) (reply, error) {
	return firstAccepted(types, func(t schemas.ResetType) (reply, error) {
		return h.post(ctx, sys.Actions.Reset.action, map[string]schemas.ResetType{"ResetType": t})
	})
}
