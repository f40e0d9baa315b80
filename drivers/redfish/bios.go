package redfish

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hostd-project/hostd/api"
)

// Limits on a BIOS. The largest that is known has about 700 attributes.
const (
	maxAttributes = 8192
	maxValueRunes = 1024
)

var (
	// secretName finds what registries call plain strings, such as Dell's password hashes and CHAP secrets.
	secretName = regexp.MustCompile(`(?i)passw|passphrase|pwd|secret|salt`)
	// uniqueName finds what belongs to one machine, which only HPE marks. Lenovo puts MAC addresses into
	// names, and Supermicro ends each name with four digits.
	uniqueName = regexp.MustCompile(`_[0-9A-F]{12}_|(?i:ServiceTag|AssetTag|SerialNumber|UUID|(Server|Host|Initiator|iSCSI)Name|` +
		`(MAC|_IP|IPv[46])Address|(Dev|Con)\dIp)([_#][0-9A-F]{4})?$`)
)

// attributes holds values as the BMC sent them, which keeps their JSON types and every digit.
type attributes map[string]json.RawMessage

// valueText spells a value as the API does. A null is empty.
func valueText(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	return printable(text)
}

// printable bounds a name or value. Unlike tidy it keeps spaces and URLs, since the text may be written back.
func printable(text string) string {
	runes := slices.DeleteFunc([]rune(text), func(r rune) bool { return !unicode.IsPrint(r) })
	return string(runes[:min(len(runes), maxValueRunes)])
}

// biosResource is a Bios, or its settings object.
type biosResource struct {
	AttributeRegistry string
	Attributes        attributes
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

// pending returns the staged values that differ from the current ones. Some settings objects list
// every attribute, and Supermicro's keeps its keys for ever.
func (b biosState) pending() map[string]string {
	values := map[string]string{}
	for name, staged := range b.settings.Attributes {
		now, ok := b.current.Attributes[name]
		hidden := string(staged) == "null" || string(now) == "null" && secretName.MatchString(name) // a password never compares equal
		if ok && !hidden && valueText(staged) != valueText(now) {
			values[name] = valueText(staged)
		}
	}
	return values
}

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
	pending, list := b.pending(), make([]api.BIOSAttribute, 0, len(b.current.Attributes))
	var secrets []string
	for _, name := range slices.Sorted(maps.Keys(b.current.Attributes)) {
		if name != printable(name) || strings.Contains(name, "@") { // the second is an annotation
			continue
		}
		a, value := known[name], b.current.Attributes[name]
		if a.Type == "" {
			a.Type = typeOf(value)
		}
		a.Name, a.Unique = name, a.Unique || uniqueName.MatchString(name)
		if a.Type == api.AttributeString && secretName.MatchString(name) {
			a.Type = api.AttributeSecret
		}
		if staged, ok := pending[name]; a.Type == api.AttributeSecret {
			secrets = append(secrets, valueText(value), staged)
		} else if a.Value = valueText(value); ok {
			a.Pending = &staged
		}
		list = append(list, a)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.biosSecrets = unique(secrets)
	return list, nil
}

// typeOf tells an attribute's type from its value.
func typeOf(value json.RawMessage) api.AttributeType {
	switch text := string(value); {
	case text == "true", text == "false":
		return api.AttributeBoolean
	case isInteger(text):
		return api.AttributeInteger
	}
	return api.AttributeString
}

// isInteger takes any number of digits, since Dell has values that fit no int64.
var isInteger = regexp.MustCompile(`^(0|-?[1-9]\d*)$`).MatchString
