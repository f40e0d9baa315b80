package plugin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// protocol is the version. New calls, capabilities and fields do not change it.
const protocol = 1

// callLimit bounds a call whose caller has set no earlier deadline.
const callLimit = 3 * time.Minute

// flashLimit takes its place for the call that may upload a large file to a slow BMC.
const flashLimit = 30 * time.Minute

type callName string

const (
	callDescribe    callName = "describe"
	callIdentify    callName = "identify"
	callPower       callName = "power"
	callSetPower    callName = "set-power"
	callShutdown    callName = "shutdown"
	callSetBoot     callName = "set-boot"
	callInsertMedia callName = "insert-media"
	callEjectMedia  callName = "eject-media"
	callInventory   callName = "inventory"

	callFollow        callName = "follow"
	callDiscard       callName = "discard"
	callBIOS          callName = "bios"
	callSetBIOS       callName = "set-bios"
	callSecureBoot    callName = "secure-boot"
	callSetSecureBoot callName = "set-secure-boot"
	callControllers   callName = "controllers"
	callPrepareDrives callName = "prepare-drives"
	callCreateVolume  callName = "create-volume"
	callDeleteVolume  callName = "delete-volume"
	callEraseDrive    callName = "erase-drive"
	callFirmware      callName = "firmware"
	callFlash         callName = "flash"
	callFlashing      callName = "flashing"
	callEventLog      callName = "event-log"
	callSetLocator    callName = "set-locator"
)

type capability string

const (
	canPower        capability = "power"
	canIdentify     capability = "identify"
	canShutdown     capability = "shutdown"
	canBootDevice   capability = "boot-device"
	canBootSetup    capability = "boot-setup"
	canVirtualMedia capability = "virtual-media"
	canInventory    capability = "inventory"
	canBIOS         capability = "bios"
	canSetBIOS      capability = "set-bios"
	canSecureBoot   capability = "secure-boot"
	canRAID         capability = "raid"
	canSetRAID      capability = "set-raid"
	canEraseDrive   capability = "erase-drive"
	canFirmware     capability = "firmware"
	canFlash        capability = "flash"
	canEventLog     capability = "event-log"
	canLocator      capability = "locator"
)

type request struct {
	Protocol       int      `json:"protocol"`
	Call           callName `json:"call"`
	TimeoutSeconds int      `json:"timeoutSeconds"`

	Address     string     `json:"address,omitempty"`
	Username    string     `json:"username,omitempty"`
	Password    api.Secret `json:"password,omitempty"`
	Fingerprint string     `json:"fingerprint,omitempty"`
	CACert      string     `json:"caCert,omitempty"`

	Power      api.Power      `json:"power,omitempty"`
	Device     drivers.Device `json:"device,omitempty"`
	BootMode   api.BootMode   `json:"bootMode,omitempty"`
	Persistent bool           `json:"persistent,omitempty"`
	ISO        string         `json:"iso,omitempty"`

	Area         api.Area          `json:"area,omitempty"`
	ID           string            `json:"id,omitempty"`
	Attributes   map[string]string `json:"attributes,omitempty"`
	BIOSPassword api.Secret        `json:"biosPassword,omitempty"`
	On           *bool             `json:"on,omitempty"`
	Controller   string            `json:"controller,omitempty"`
	Volume       string            `json:"volume,omitempty"`
	Name         string            `json:"name,omitempty"`
	Level        api.RAIDLevel     `json:"level,omitempty"`
	SizeBytes    int64             `json:"sizeBytes,omitempty"`
	Beside       int               `json:"beside,omitempty"`
	Drives       []string          `json:"drives,omitempty"`
	Drive        string            `json:"drive,omitempty"`
	Component    string            `json:"component,omitempty"`
	File         string            `json:"file,omitempty"`
	URL          string            `json:"url,omitempty"`
}

// secrets lists what must not come back from the plugin.
func (r request) secrets() []string {
	secrets := slices.Concat(redact.URLSecrets(r.ISO), redact.URLSecrets(r.URL), []string{r.BIOSPassword.Reveal()})
	if password := r.Password.Reveal(); password != "" {
		// An HTTP client's trace shows the login in base64.
		secrets = append(secrets, password, base64.StdEncoding.EncodeToString([]byte(r.Username+":"+password)))
	}
	return secrets
}

// The replies.
type (
	description struct {
		Protocol     int          `json:"protocol"`
		Capabilities []capability `json:"capabilities"`
		NeedsLogin   bool         `json:"needsLogin"`
		// Path is the form of the address's path, if it must have one.
		Path string `json:"path"`
	}
	identity struct {
		System api.System `json:"system"`
		MACs   []string   `json:"macs"`
	}
	powerState struct {
		Power api.Power `json:"power"`
	}
	inventory struct {
		Inventory *api.Inventory `json:"inventory"`
	}
	accepted struct {
		ID      string `json:"id"`
		Restart bool   `json:"restart"`
	}
	changeState struct {
		State drivers.ChangeState `json:"state"`
	}
	biosAttributes struct {
		Attributes []api.BIOSAttribute `json:"attributes"`
	}
	secureBoot struct {
		SecureBoot *api.SecureBoot `json:"secureBoot"`
	}
	controllers struct {
		Controllers []api.Controller `json:"controllers"`
	}
	components struct {
		Components []api.Component `json:"components"`
	}
	flashing struct {
		Flashing *bool `json:"flashing"`
	}
	eventLog struct {
		Entries []api.SELEntry `json:"entries"`
	}
	failure struct {
		Error *api.Error `json:"error"`
	}
	done struct{}
)

// codes are those that a plugin may fail with. The others steer the lifecycle
// in ways that are not a driver's business.
var codes = []api.Code{
	api.CodeBMCUnreachable, api.CodeBMCBusy, api.CodeBMCRefused, api.CodeCredentialsRejected,
	api.CodeCertificateChanged, api.CodeCertificateInvalid, api.CodeInvalid, api.CodeUnsupported, api.CodeGone,
	api.CodeNamespaceTerminating, api.CodeTenantTerminating, api.CodeChangeFailed, api.CodeNeedsPower, api.CodeSettingsPending,
}

// call runs the plugin once. A crash is a permanent error: it may follow from a
// wrong password, and more tries would lock the account.
func call[Reply any](ctx context.Context, p program, r request) (reply Reply, err error) {
	limit := callLimit
	if r.Call == callFlash {
		limit = flashLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	deadline, _ := ctx.Deadline()
	r.Protocol, r.TimeoutSeconds = protocol, max(1, int(time.Until(deadline).Seconds()))
	var input bytes.Buffer
	encoder := json.NewEncoder(&input)
	encoder.SetEscapeHTML(false)              // for the sake of shell scripts
	if err := encoder.Encode(r); err != nil { //nolint:gosec // stdin is how the plugin gets the password
		return reply, api.AsError(err)
	}

	secrets := r.secrets()
	fail := func(code api.Code, text string) error {
		return api.Errorf(code, "%s %s: %s", p.name(), r.Call, redact.Text(text, secrets...))
	}
	out, err := p.run(ctx, input.Bytes())
	if err != nil {
		return reply, fail(api.AsError(err).Code, err.Error()+out.complaint())
	}
	var failed failure
	malformed := json.Unmarshal(out.stdout, &failed)
	switch e := failed.Error; {
	case malformed == nil && e != nil && slices.Contains(codes, e.Code):
		return reply, fail(e.Code, cmp.Or(e.Message, string(e.Code)))
	case malformed == nil && e != nil:
		return reply, fail(api.CodeBMCRefused, e.Message+" (with an error code that plugins do not have: "+string(e.Code)+")")
	case out.exit != nil:
		return reply, fail(api.CodeBMCRefused, out.exit.Error()+out.complaint())
	case malformed != nil || !bytes.HasPrefix(bytes.TrimSpace(out.stdout), []byte("{")):
		text := "stdout is not one JSON object of the protocol" + out.complaint()
		if r.Call != callBIOS { // whose reply can hold passwords that hostd does not know, and so cannot hide
			text += "; stdout: " + string(out.stdout)
		}
		return reply, fail(api.CodeBMCRefused, text)
	}
	if err := json.Unmarshal(out.stdout, &reply); err != nil {
		return reply, fail(api.CodeBMCRefused, "the reply does not follow the protocol: "+err.Error())
	}
	hide(reflect.ValueOf(&reply), secrets)
	return reply, nil
}

// hide takes secrets out of a reply's texts, which get stored and shown.
func hide(v reflect.Value, secrets []string) {
	// A shorter one could be part of a serial number by chance.
	const minLength = 8
	switch v.Kind() {
	case reflect.Pointer:
		hide(v.Elem(), secrets)
	case reflect.Slice:
		for i := range v.Len() {
			hide(v.Index(i), secrets)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				hide(value, secrets)
			}
		}
	case reflect.String:
		if slices.ContainsFunc(secrets, func(s string) bool { return len(s) >= minLength && strings.Contains(v.String(), s) }) {
			v.SetString(redact.Text(v.String(), secrets...))
		}
	default:
	}
}
