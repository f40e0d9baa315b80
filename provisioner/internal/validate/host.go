package validate

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"regexp"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/certs"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// sshFingerprint is a host key's as OpenSSH prints it.
var sshFingerprint = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

// HostSpec checks a host's spec, fills in its defaults and normalises its spellings.
func HostSpec(spec *api.HostSpec) (err error) {
	spec.BootMode = cmp.Or(spec.BootMode, api.BootUEFI)
	spec.Inspect = cmp.Or(spec.Inspect, api.InspectAgent)
	spec.Cleaning = cmp.Or(spec.Cleaning, api.CleanMetadata)
	spec.BMC.Address = strings.TrimSpace(spec.BMC.Address)
	spec.Serial = strings.TrimSpace(spec.Serial)
	if spec.MAC != "" {
		if spec.MAC, err = api.ParseMAC(spec.MAC); err != nil {
			return err
		}
	}
	if spec.BMC.Fingerprint != "" {
		var ok bool
		if spec.BMC.Fingerprint, ok = certs.ParseFingerprint(spec.BMC.Fingerprint); !ok {
			return api.Errorf(api.CodeInvalid, "bmc.fingerprint must be sha256: and 64 hex digits")
		}
	}
	switch ca := spec.BMC.CACert; {
	case spec.BMC.SSHHostKey != "" && !sshFingerprint.MatchString(spec.BMC.SSHHostKey):
		return api.Errorf(api.CodeInvalid, "bmc.sshHostKey must be SHA256: and 43 characters of base64, as ssh-keygen -l prints it")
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
		OneOf("bootMode", spec.BootMode, api.BootUEFI, api.BootLegacy),
		OneOf("inspect", spec.Inspect, api.InspectAgent, api.InspectBMC, api.InspectNone),
		OneOf("cleaning", spec.Cleaning, api.CleanMetadata, api.CleanFull, api.CleanNone),
		ShortText("maintenance", spec.Maintenance),
		ShortText("serial", spec.Serial),
		DiskHints("rootDisk", spec.RootDisk),
		mirrorDisk(spec),
		keepList(spec),
		networks(spec),
		ramdiskName(spec.Ramdisk),
		optional("arch", spec.Arch, record.Architectures...),
	)
}

// DiskHints checks the hints that pick a disk.
func DiskHints(field string, hints api.DiskHints) error {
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
	return ShortText(field, hints.DevicePath+hints.HCTL+hints.Serial+hints.WWN+hints.ModelContains+hints.VendorContains)
}

// Disks checks which disks a deployment asks for.
func Disks(root api.DiskHints, m api.Mirroring) error {
	if m.Wanted() && m.Mirror != nil && !*m.Mirror {
		return api.Errorf(api.CodeInvalid, "mirrorDisk picks a mirror's second disk, but mirror is false")
	}
	return cmp.Or(DiskHints("rootDisk", root), DiskHints("mirrorDisk", m.MirrorDisk))
}

func mirrorDisk(spec *api.HostSpec) error {
	if spec.MirrorDisk == nil || *spec.MirrorDisk == (api.DiskHints{}) {
		spec.MirrorDisk = nil
		return nil
	}
	return DiskHints("mirrorDisk", *spec.MirrorDisk)
}

func keepList(spec *api.HostSpec) error {
	if len(spec.KeepDisks) == 0 {
		spec.KeepDisks = nil
	}
	if len(spec.KeepDisks) > api.MaxKeepDisks {
		return api.Errorf(api.CodeInvalid, "keepDisks has more than %d entries", api.MaxKeepDisks)
	}
	for i, hints := range spec.KeepDisks {
		field := fmt.Sprintf("keepDisks[%d]", i)
		if hints == (api.DiskHints{}) {
			return api.Errorf(api.CodeInvalid, "%s has no hint", field)
		}
		if err := DiskHints(field, hints); err != nil {
			return err
		}
	}
	return nil
}

func networks(spec *api.HostSpec) error {
	if spec.Network != nil && len(spec.Network.Interfaces) == 0 {
		return api.Errorf(api.CodeInvalid, "network.interfaces: give at least one, or remove the network")
	}
	// The host's own NIC may be picked later, and any will do for checking the rest.
	mac := cmp.Or(spec.MAC, "fe:ff:ff:ff:ff:ff")
	if _, err := spec.Network.Resolve(mac); err != nil {
		return api.Errorf(api.CodeInvalid, "network.%v", err)
	}
	if _, err := spec.AgentNetwork.Resolve(mac); err != nil {
		return api.Errorf(api.CodeInvalid, "agentNetwork.%v", err)
	}
	return nil
}

func ramdiskName(name string) error {
	if err := api.ValidateName(name); name != "" && err != nil {
		return api.Errorf(api.CodeInvalid, "ramdisk: %v", err)
	}
	return nil
}
