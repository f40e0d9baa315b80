package provisioner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

var architectures = []string{"amd64", "arm64"}

// ramdiskChoice is what picks a ramdisk. Either part can be unknown.
type ramdiskChoice struct {
	Name string `json:"name,omitempty"`
	Arch string `json:"arch,omitempty"`
}

// knownArch drops what a machine says of itself unless there are ramdisks for it.
func knownArch(arch string) string {
	if slices.Contains(architectures, arch) {
		return arch
	}
	return ""
}

func validateRamdisk(spec *api.HostSpec) error {
	if spec.Ramdisk != "" {
		if err := api.ValidateName(spec.Ramdisk); err != nil {
			return api.Errorf(api.CodeInvalid, "ramdisk: %v", err)
		}
	}
	if spec.Arch == "" {
		return nil
	}
	return oneOf("arch", spec.Arch, architectures...)
}

// wantedRamdisk is what a boot that starts now would be given.
func (h *hostRecord) wantedRamdisk() ramdiskChoice {
	return ramdiskChoice{Name: h.Spec.Ramdisk, Arch: cmp.Or(h.Spec.Arch, h.hardware().Arch)}
}

// ramdisk is the choice of the current boot, if there is one, completed by what the firmware says.
func (h *hostRecord) ramdisk(firmware string) ramdiskChoice {
	choice := h.Boot.Ramdisk
	if h.Boot.ID == "" {
		choice = h.wantedRamdisk()
	}
	choice.Arch = cmp.Or(choice.Arch, knownArch(firmware))
	return choice
}

// ramdiskFor is the choice for a machine that may have no host.
func (s *state) ramdiskFor(mac, firmware string) ramdiskChoice {
	for h := range scanIndex[*hostRecord](s, byMAC(mac)) {
		return h.ramdisk(firmware)
	}
	return ramdiskChoice{Arch: knownArch(firmware)}
}

// ramdiskName returns the folder for a choice. It may not exist.
func (p *Provisioner) ramdiskName(c ramdiskChoice) string {
	if c.Name != "" {
		return c.Name
	}
	names := []string{c.Arch, api.Default}
	if c.Arch == "" {
		names = append([]string{api.Default}, architectures...)
	}
	for _, name := range names {
		// A damaged ramdisk is reported, not passed over.
		if _, err := os.Stat(filepath.Join(p.cfg.RamdiskDir, name)); !errors.Is(err, fs.ErrNotExist) {
			return name
		}
	}
	if c.Arch == "arm64" {
		return c.Arch
	}
	return api.Default
}

// openRamdisk fails with api.CodeRamdiskMissing, and the command that mends that.
func (p *Provisioner) openRamdisk(c ramdiskChoice) (*images.Ramdisk, error) {
	name := p.ramdiskName(c)
	ramdisk, err := p.cfg.seams.openRamdisk(name)
	if c.Arch == "" {
		return ramdisk, err
	}
	if err != nil {
		return nil, api.Errorf(api.CodeRamdiskMissing, "%v, adding `--arch %s`", err, c.Arch)
	}
	if is := ramdisk.Info().Arch; is != "" && is != c.Arch {
		_ = ramdisk.Close() // it was only read
		return nil, api.Errorf(api.CodeRamdiskMissing, "the ramdisk %q is for %s, and the machine is %s; make one with `scripts/ramdisk.sh %s --arch %[3]s`",
			name, is, c.Arch, filepath.Join(p.cfg.RamdiskDir, cmp.Or(c.Name, c.Arch)))
	}
	return ramdisk, nil
}

// Ramdisks lists the folders that a host can name.
func (p *Provisioner) Ramdisks() ([]api.Ramdisk, error) {
	entries, err := os.ReadDir(p.cfg.RamdiskDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the ramdisks: %w", err)
	}
	all := []api.Ramdisk{}
	for _, entry := range entries {
		if entry.Type().IsRegular() || api.ValidateName(entry.Name()) != nil {
			continue
		}
		ramdisk, err := p.cfg.seams.openRamdisk(entry.Name())
		item := api.Ramdisk{Name: entry.Name(), Error: api.AsError(err)}
		if err == nil {
			item.Arch, item.KernelRelease = ramdisk.Info().Arch, ramdisk.Info().KernelRelease
			_ = ramdisk.Close() // it was only read
		}
		all = append(all, item)
	}
	return all, nil
}
