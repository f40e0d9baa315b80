package validate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"unicode"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/jsonsize"
	"github.com/hostd-project/hostd/internal/base/osname"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// maxImagePassword allows for a cloud registry's, which is a token or a key file.
const maxImagePassword = 16 << 10

// ImageSpec checks a named image's spec, with its secrets filled in.
func ImageSpec(spec api.ImageSpec) error {
	if err := cmp.Or(optional("kind", spec.Kind, api.ImageDisk, api.ImageLiveISO, api.ImageNetboot), optional("arch", spec.Arch, record.Architectures...)); err != nil {
		return err
	}
	switch {
	case spec.Upload && (spec.URL != "" || spec.Username != ""):
		return api.Errorf(api.CodeInvalid, "an upload has no URL and no login")
	case (spec.Username == "") != (spec.Password == ""):
		return api.Errorf(api.CodeInvalid, "an image's username and password go together")
	case strings.Contains(spec.Username, ":") || len(spec.Username) > api.MaxTextLength || len(spec.Password) > maxImagePassword:
		return api.Errorf(api.CodeInvalid, "an image's username can have up to %d bytes and no colon, and its password up to %d",
			api.MaxTextLength, maxImagePassword)
	case spec.Kind == api.ImageLiveISO && addsDrive(spec.ConfigDrive):
		return api.Errorf(api.CodeInvalid, "a live ISO is not written, so it has no config drive")
	case spec.Kind == api.ImageNetboot && (spec.Upload || addsDrive(spec.ConfigDrive) || spec.Startup != api.Startup{}):
		return api.Errorf(api.CodeInvalid, "a netboot image is two URLs and is never provisioned, so it takes no upload, config drive, readiness check or hand-over")
	}
	return cmp.Or(Netboot(spec.Kind, spec.Netboot), driveForm(spec.ConfigDrive), Startup(spec.Startup), readiness.Suits(spec.Startup, spec.Kind, spec.ConfigDrive))
}

// Startup checks how an OS is to be started.
func Startup(s api.Startup) error {
	switch most := int(api.MaxReadyTimeout.Seconds()); {
	case s.Ready.Checked() && s.Ready != api.ReadyPhoneHome && s.Ready.Port() == 0:
		return api.Errorf(api.CodeInvalid, "ready is %.40q, and must be none, phone-home or tcp:PORT, with a port from 1 to 65535", s.Ready)
	case s.ReadyTimeoutSeconds < 0 || s.ReadyTimeoutSeconds > most:
		return api.Errorf(api.CodeInvalid, "readyTimeoutSeconds must be from 1 to %d, which is a day", most)
	}
	return optional("handover", s.Handover, api.HandoverReboot, api.HandoverKexec)
}

// LiveProvision refuses the parts of a request that a live ISO would silently ignore.
func LiveProvision(request api.Provision) error {
	switch {
	case firstBootBytes(request.FirstBoot) > 0 || request.Hostname != "" || addsDrive(request.ConfigDrive):
		return api.Errorf(api.CodeInvalid, "a live ISO has no config drive, so it takes no host name, SSH keys, user data, network data, metadata or finished drive")
	case request.RootDisk != api.DiskHints{} || request.Wanted():
		return api.Errorf(api.CodeInvalid, "a live ISO is not written, so it takes no root disk or mirror")
	}
	return nil
}

// addsDrive reports whether a config drive is asked for by name.
func addsDrive(form api.ConfigDrive) bool { return form != "" && form != api.ConfigDriveNone }

func driveForm(form api.ConfigDrive) error {
	return optional("configDrive", form, api.ConfigDriveOpenStack, api.ConfigDriveNoCloud, api.ConfigDriveNone)
}

const keptDrive = "a rebuild keeps such a drive unless it is given keys or data in its place"

// ConfigDrive refuses first-boot data that its form of drive would never bring to the OS.
func ConfigDrive(boot api.FirstBoot) error {
	switch finished := len(boot.Drive) > 0; {
	case finished && (firstBootBytes(boot) > len(boot.Drive) || boot.Hostname != ""):
		return api.Errorf(api.CodeInvalid, "hostd cannot add a host name, SSH keys, user data, network data or metadata to a finished config drive; %s", keptDrive)
	case finished && cmp.Or(boot.ConfigDrive, api.ConfigDriveOpenStack) != api.ConfigDriveOpenStack:
		return api.Errorf(api.CodeInvalid, "a finished config drive counts as config-2, and the request or its image asks for %.40q; %s", boot.ConfigDrive, keptDrive)
	case boot.ConfigDrive == api.ConfigDriveNone && firstBootBytes(boot) > 0:
		return api.Errorf(api.CodeInvalid, "with no config drive the OS cannot be given SSH keys, user data, network data or metadata; "+
			"leave them out, or deprovision the host if a rebuild would keep them")
	}
	return cmp.Or(driveForm(boot.ConfigDrive), networkData(boot.NetworkData, cmp.Or(boot.ConfigDrive, api.ConfigDriveOpenStack)))
}

// FirstBoot checks the data for an OS's first boot.
func FirstBoot(boot api.FirstBoot) error {
	if name := boot.Hostname; name != "" && !osname.Valid(name) {
		return api.Errorf(api.CodeInvalid, "host name %.80q: use letters, digits and '-', with up to 63 between dots", name)
	}
	for i, key := range boot.SSHKeys {
		if strings.Contains(key, "PRIVATE KEY") || !strings.ContainsFunc(strings.TrimSpace(key), unicode.IsSpace) || strings.ContainsAny(key, "\r\n") {
			return api.Errorf(api.CodeInvalid, "SSH key %d is not one line with a public key, as in a .pub file", i+1)
		}
	}
	if size := firstBootBytes(boot); size > api.MaxFirstBootBytes {
		return api.Errorf(api.CodeTooLarge, "user data, network data, metadata, keys and a finished drive take %d bytes, and the limit is %d MiB",
			size, api.MaxFirstBootBytes>>20)
	}
	return cmp.Or(jsonObject("network data", boot.NetworkData), jsonObject("metadata", boot.MetaData))
}

// NewFirstBoot bounds the work of making a config drive from the data that a request brings. It is not
// for what a rebuild keeps, which may be from before these limits.
func NewFirstBoot(boot api.FirstBoot) error {
	const maxKeyBytes, maxValues = 1 << 20, 100_000
	if size := firstBootBytes(api.FirstBoot{SSHKeys: boot.SSHKeys}); size > maxKeyBytes {
		return api.Errorf(api.CodeTooLarge, "the SSH keys take %d bytes, and the limit is %d MiB", size, maxKeyBytes>>20)
	}
	if err := jsonsize.Check(boot.NetworkData, maxValues); err != nil {
		return api.Errorf(api.CodeTooLarge, "the network data %v", err)
	}
	if err := jsonsize.Check(boot.MetaData, maxValues); err != nil {
		return api.Errorf(api.CodeTooLarge, "the metadata %v", err)
	}
	return nil
}

func firstBootBytes(boot api.FirstBoot) int {
	size := len(boot.UserData) + len(boot.NetworkData) + len(boot.MetaData) + len(boot.Drive)
	for _, key := range boot.SSHKeys {
		size += len(key)
	}
	return size
}

func jsonObject(what string, data []byte) error {
	if len(data) > 0 && (!json.Valid(data) || bytes.TrimSpace(data)[0] != '{') {
		return api.Errorf(api.CodeInvalid, "the %s is not a JSON object", what)
	}
	return nil
}

// Claims checks a request for a batch of claims or, with a count of zero, for
// one claim. confined says that a tenant asks.
func Claims(request api.NewClaimBatch, confined bool) error {
	spec, boot := request.Spec, request.FirstBoot
	switch {
	case spec.MinCPUs < 0 || spec.MinMemoryBytes < 0 || spec.MinDiskBytes < 0 || spec.MinGPUs < 0:
		return api.Errorf(api.CodeInvalid, "a minimum cannot be negative")
	case spec.Host != "" && request.Count > 1:
		return api.Errorf(api.CodeInvalid, "one host cannot serve %d claims", request.Count)
	case !spec.Adopt:
	case confined:
		return api.Errorf(api.CodeForbidden, "only an administrator can hand over a running host")
	case spec.Host == "" || request.Count > 0:
		return api.Errorf(api.CodeInvalid, "adopt hands over one host, so it needs the host's name and no count")
	case spec != api.ClaimSpec{Adopt: true, Host: spec.Host, Pool: spec.Pool} || firstBootBytes(boot) > 0 || boot.Hostname != "" || boot.ConfigDrive != "":
		return api.Errorf(api.CodeInvalid, "adopt hands over a host as it is, so it takes no image, first-boot data or requirements")
	}
	return cmp.Or(HostSelector(spec.Selector), ShortText("host", spec.Host), NewFirstBoot(boot))
}
