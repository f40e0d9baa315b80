package provisioner

import (
	"cmp"
	"crypto/x509"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// cleanSpec checks a host's spec and fills in its defaults.
func cleanSpec(spec *api.HostSpec) (err error) {
	spec.BootMode = cmp.Or(spec.BootMode, api.BootUEFI)
	spec.Inspect = cmp.Or(spec.Inspect, api.InspectAgent)
	spec.Cleaning = cmp.Or(spec.Cleaning, api.CleanMetadata)
	spec.BMC.Address = strings.TrimSpace(spec.BMC.Address)
	if spec.MAC != "" {
		if spec.MAC, err = api.ParseMAC(spec.MAC); err != nil {
			return err
		}
	}
	if spec.BMC.Fingerprint != "" {
		if spec.BMC.Fingerprint, err = cleanFingerprint(spec.BMC.Fingerprint); err != nil {
			return err
		}
	}
	switch ca := spec.BMC.CACert; {
	case spec.Adopt && spec.AllowReboot:
		return api.Errorf(api.CodeInvalid, "adopt keeps a machine running and allowReboot reboots it; set only one")
	case spec.SecureBoot && spec.BootMode == api.BootLegacy:
		return api.Errorf(api.CodeInvalid, "secureBoot needs the bootMode uefi")
	case len(ca) > api.MaxCACertBytes:
		return api.Errorf(api.CodeInvalid, "bmc.caCert is larger than %d KiB", api.MaxCACertBytes>>10)
	case strings.Contains(ca, "PRIVATE KEY-----"):
		return api.Errorf(api.CodeInvalid, "bmc.caCert holds a private key; give only the certificates")
	case ca != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(ca)):
		return api.Errorf(api.CodeInvalid, "bmc.caCert holds no PEM certificate")
	}
	return cmp.Or(
		oneOf("bootMode", spec.BootMode, api.BootUEFI, api.BootLegacy),
		oneOf("inspect", spec.Inspect, api.InspectAgent, api.InspectBMC, api.InspectNone),
		oneOf("cleaning", spec.Cleaning, api.CleanMetadata, api.CleanFull, api.CleanNone),
		shortText("maintenance", spec.Maintenance),
		validateHints(spec.RootDisk),
		validateKeepList(spec),
		validateNetworks(spec),
		validateRamdisk(spec),
	)
}

var fingerprintPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// cleanFingerprint also takes the spelling that openssl and browsers print.
func cleanFingerprint(text string) (string, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	digits = strings.TrimPrefix(strings.TrimPrefix(digits, "sha256:"), "sha256 fingerprint=")
	digits = strings.NewReplacer(":", "", " ", "").Replace(digits)
	if !fingerprintPattern.MatchString(digits) {
		return "", api.Errorf(api.CodeInvalid, "bmc.fingerprint must be sha256: and 64 hex digits")
	}
	return "sha256:" + digits, nil
}

func validateHints(hints api.DiskHints) error { return validateHintsOf("rootDisk", hints) }

func validateHintsOf(field string, hints api.DiskHints) error {
	const maxGiB = 1 << 30
	if hints.MinSizeGiB < 0 || hints.MinSizeGiB > maxGiB {
		return api.Errorf(api.CodeInvalid, "%s.minSizeGiB must be from 0 to %d", field, maxGiB)
	}
	if path := hints.DevicePath; path != "" {
		name, ok := strings.CutPrefix(path, "/dev/")
		if name = strings.TrimPrefix(name, "disk/by-path/"); !ok || name == "" || strings.Contains(name, "/") {
			return api.Errorf(api.CodeInvalid,
				"%s.devicePath %.80q must be /dev/NAME or /dev/disk/by-path/NAME; for an id, give the wwn or serial", field, path)
		}
	}
	return shortText(field, hints.DevicePath+hints.HCTL+hints.Serial+hints.WWN+hints.ModelContains+hints.VendorContains)
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "%s is %.40q, and must be one of %v", field, value, allowed)
}

func shortText(field, text string) error {
	if len(text) > api.MaxTextLength {
		return api.Errorf(api.CodeInvalid, "%s is longer than %d bytes", field, api.MaxTextLength)
	}
	return nil
}
