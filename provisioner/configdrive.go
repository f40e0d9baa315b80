package provisioner

import (
	"encoding/json"

	"github.com/hostd-project/hostd/api"
)

func (d *deployment) driveForm() api.ConfigDrive {
	if d == nil {
		return ""
	}
	return d.ConfigDrive
}

// addsDrive reports whether a form asks for a drive outright.
func addsDrive(form api.ConfigDrive) bool { return form != "" && form != api.ConfigDriveNone }

func validateDriveForm(form api.ConfigDrive) error {
	if form == "" {
		return nil
	}
	return oneOf("configDrive", form, api.ConfigDriveOpenStack, api.ConfigDriveNoCloud, api.ConfigDriveNone)
}

func validateImageDrive(spec api.ImageSpec) error {
	if spec.Kind == api.ImageLiveISO && addsDrive(spec.ConfigDrive) {
		return api.Errorf(api.CodeInvalid, "a live ISO is not written, so it has no config drive")
	}
	return validateDriveForm(spec.ConfigDrive)
}

// checkDriveCarries refuses first-boot data that would never reach the OS.
func checkDriveCarries(boot api.FirstBoot) error {
	var network struct{ Links json.RawMessage }
	switch {
	case boot.ConfigDrive == api.ConfigDriveNone && firstBootBytes(boot) > 0:
		return api.Errorf(api.CodeInvalid, "with no config drive the OS cannot be given SSH keys, user data, network data or metadata; "+
			"leave them out, or deprovision the host if a rebuild would keep them")
	case boot.ConfigDrive == api.ConfigDriveNoCloud && json.Unmarshal(boot.NetworkData, &network) == nil && network.Links != nil:
		return api.Errorf(api.CodeInvalid, "the network data is in OpenStack's form, and a nocloud drive needs cloud-init's network-config, version 1 or 2")
	}
	return validateDriveForm(boot.ConfigDrive)
}
