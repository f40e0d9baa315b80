package redfish

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/redfish/internal/bios"
)

// maxAttributes is far above the largest BIOS that is known, which has about 700.
const maxAttributes = 8192

// biosResource is a Bios, or its settings object.
type biosResource struct {
	AttributeRegistry string
	Attributes        bios.Values
	Settings          struct {
		SettingsObject link
		// These two describe the last time that settings were applied.
		Time     string
		Messages json.RawMessage
	} `json:"@Redfish.Settings"`
	Actions struct{ Oem map[string]action }
}

// biosState is a BIOS's current values, and those that wait for the next start.
type biosState struct {
	path, settingsPath string // the second is empty if there is no settings object
	current, settings  biosResource
}

func (b biosState) values() bios.Settings {
	return bios.Settings{Current: b.current.Attributes, Staged: b.settings.Attributes}
}

func (b biosState) pending() map[string]string { return b.values().Pending() }

func (h *handle) readBIOS(ctx context.Context, sys system) (b biosState, err error) {
	if b.path = sys.Bios.Path; b.path != "" {
		b.current, err = get[biosResource](ctx, h, b.path)
	}
	switch {
	case err != nil && !absent(err):
		return b, err
	case len(b.current.Attributes) == 0: // upstream OpenBMC
		return b, failf(api.CodeUnsupported, "the BMC shows no BIOS settings; some show them only once the machine has been started")
	case len(b.current.Attributes) > maxAttributes:
		return b, failf(api.CodeBMCRefused, "the BIOS has more than %d attributes", maxAttributes)
	}
	if b.settingsPath = b.current.Settings.SettingsObject.Path; b.settingsPath != "" {
		if b.settings, err = get[biosResource](ctx, h, b.settingsPath); absent(err) { // AMI's is missing until it is written to
			err = nil
		}
		return b, err
	}
	for _, id := range []string{"SD", "Settings", "Pending"} { // Gigabyte has a settings object, and no link to it
		at := strings.TrimSuffix(b.path, "/") + "/" + id
		if b.settings, err = get[biosResource](ctx, h, at); !declined(err) {
			b.settingsPath = at
			return b, err
		}
	}
	return b, nil
}

// BIOS reads the attributes, with what the registry says of each.
func (h *handle) BIOS(ctx context.Context) (list []api.BIOSAttribute, err error) {
	err = h.callOnSystem(ctx, "read the BIOS settings", func(ctx context.Context, sys system) error {
		b, err := h.readBIOS(ctx, sys)
		if err != nil {
			return err
		}
		list, err = h.describeBIOS(ctx, sys, b)
		return err
	})
	return list, err
}

func (h *handle) describeBIOS(ctx context.Context, sys system, b biosState) ([]api.BIOSAttribute, error) {
	known, err := h.registry(ctx, sys, b)
	if err != nil {
		return nil, err
	}
	list, secrets := b.values().Describe(known)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.biosSecrets = unique(secrets)
	return list, nil
}
