package redfish

import (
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

// power trusts only the two exact states. HPE and OpenBMC pass through others.
func (s system) power() api.Power {
	switch s.PowerState {
	case schemas.OnPowerState:
		return api.PowerOn
	case schemas.OffPowerState:
		return api.PowerOff
	default:
		return api.PowerUnknown
	}
}

// Power reads the power state.
func (h *handle) Power(ctx context.Context) (api.Power, error) {
	power := api.PowerUnknown
	err := h.call(ctx, "read the power state", func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err == nil {
			power = sys.power()
		}
		return err
	})
	return power, err
}

// SetPower returns once the machine reads as on or off.
func (h *handle) SetPower(ctx context.Context, want api.Power) error {
	var types []schemas.ResetType
	switch want {
	case api.PowerOn:
		types = []schemas.ResetType{schemas.OnResetType, schemas.ForceOnResetType}
	case api.PowerOff:
		types = []schemas.ResetType{schemas.ForceOffResetType}
	default:
		return api.Errorf(api.CodeInvalid, "power can be set to on or off, not %q", want)
	}
	return h.call(ctx, "power "+string(want), func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err != nil || sys.power() == want {
			return err
		}
		rep, err := h.reset(ctx, sys, want, types)
		if err != nil {
			return err
		}
		return h.confirm(ctx, rep, "the power as "+string(want), func() (bool, error) {
			sys, err := h.system(ctx)
			return err == nil && sys.power() == want, err
		})
	})
}

// Shutdown asks the OS to shut down.
func (h *handle) Shutdown(ctx context.Context) error {
	return h.call(ctx, "ask for a shutdown", func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err != nil || sys.power() == api.PowerOff || sys.PowerState == schemas.PoweringOffPowerState {
			return err
		}
		types := []schemas.ResetType{schemas.GracefulShutdownResetType}
		if sys.power() == api.PowerOn {
			// iLO 4 has only the button, which in any other state could power on.
			types = append(types, schemas.PushPowerButtonResetType)
		}
		_, err = h.reset(ctx, sys, api.PowerOff, types)
		return err
	})
}

// reset sends the first of the types that the BMC lists. Lists can be missing
// or wrong, so if there is none such, it tries the first anyway.
func (h *handle) reset(ctx context.Context, sys system, goal api.Power, types []schemas.ResetType) (reply, error) {
	if sys.Actions.Reset.Target == "" {
		return reply{}, failf(api.CodeUnsupported, "the BMC offers no power control for this system")
	}
	choice := types[0]
	if len(types) > 1 {
		allowed, err := h.resetTypes(ctx, sys.Actions.Reset)
		if err != nil && !answered(err) {
			return reply{}, err
		}
		if i := slices.IndexFunc(types, func(t schemas.ResetType) bool { return slices.Contains(allowed, t) }); i >= 0 {
			choice = types[i]
		}
	}

	rep, err := h.post(ctx, sys.Actions.Reset.action, map[string]schemas.ResetType{"ResetType": choice})
	if answered(err) {
		// Dell and HPE refuse alike for "already so" and for "not yet".
		if now, readErr := h.system(ctx); readErr != nil && !answered(readErr) {
			return reply{}, readErr
		} else if readErr == nil && now.power() == goal {
			return reply{}, nil
		}
	}
	return rep, err
}

// resetTypes follows the link that Supermicro, AMI and OpenBMC give in place of a list.
func (h *handle) resetTypes(ctx context.Context, a resetAction) ([]schemas.ResetType, error) {
	if len(a.Allowed) > 0 || a.Info == "" {
		return a.Allowed, nil
	}
	info, err := get[struct {
		Parameters []struct {
			Name            string
			AllowableValues []schemas.ResetType
		}
	}](ctx, h, a.Info)
	for _, p := range info.Parameters {
		if p.Name == "ResetType" {
			return p.AllowableValues, nil
		}
	}
	return nil, err
}
