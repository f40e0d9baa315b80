package redfish

import (
	"cmp"
	"context"

	"github.com/hostd-project/hostd/api"
)

// light is a system's or a chassis's locator, in the new property and the old.
type light struct {
	LocationIndicatorActive *bool  `json:",omitempty"`
	IndicatorLED            string `json:",omitempty"`
}

// SetLocator switches the system's light, or else that of its chassis.
func (h *handle) SetLocator(ctx context.Context, on bool) error {
	return h.callOnSystem(ctx, "switch the locator light", func(ctx context.Context, sys system) error {
		v, err := h.vendor(ctx)
		if err != nil {
			return err
		}
		var refused error
		for owners := []string{sys.path}; len(owners) > 0; owners = owners[1:] {
			owner, err := get[struct {
				light
				Links struct{ Chassis []link }
			}](ctx, h, owners[0])
			if err != nil {
				return cmp.Or(refused, err)
			}
			for _, change := range owner.changes(v.maker, on) {
				rep, err := h.patch(ctx, owners[0], change)
				if rep.lost {
					return failf(api.CodeBMCUnreachable, "the BMC hung up before it answered; ask again")
				}
				if !declined(err) {
					return err
				}
				refused = cmp.Or(refused, err)
			}
			if chassis := owner.Links.Chassis; owners[0] == sys.path && len(chassis) == 1 && chassis[0].Path != sys.path {
				owners = append(owners, chassis[0].Path)
			}
		}
		return cmp.Or[error](refused, failf(api.CodeUnsupported, "the BMC shows no locator light"))
	})
}

// changes lists the writes that may switch the light, best first.
func (l light) changes(m maker, on bool) (changes []light) {
	if l.LocationIndicatorActive != nil {
		changes = append(changes, light{LocationIndicatorActive: &on})
	}
	var values []string
	switch {
	case l.IndicatorLED == "":
	case m == makerDell && on:
		values = []string{"Blinking"}
	case m == makerDell: // on iDRAC9 Lit means off, and older ones refuse it
		values = []string{"Lit", "Off"}
	case on:
		values = []string{"Lit", "Blinking"}
	default:
		values = []string{"Off"}
	}
	for _, value := range values {
		changes = append(changes, light{IndicatorLED: value})
	}
	return changes
}
