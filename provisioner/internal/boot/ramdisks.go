package boot

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// folderFor returns the name of the ramdisk for a choice. It may not exist.
func (s *Service) folderFor(c record.RamdiskChoice) string {
	if c.Name != "" {
		return c.Name
	}
	names := []string{c.Arch, api.Default}
	if c.Arch == "" {
		names = append([]string{api.Default}, record.Architectures...)
	}
	for _, name := range names {
		// A damaged ramdisk is reported, not passed over.
		if _, err := os.Stat(filepath.Join(s.RamdiskDir, name)); !errors.Is(err, fs.ErrNotExist) {
			return name
		}
	}
	if c.Arch == "arm64" {
		return c.Arch
	}
	return api.Default
}

// open fails with api.CodeRamdiskMissing, and the command that builds the ramdisk.
func (s *Service) open(c record.RamdiskChoice) (*images.Ramdisk, error) {
	name := s.folderFor(c)
	ramdisk, err := s.OpenRamdisk(filepath.Join(s.RamdiskDir, name))
	if c.Arch == "" {
		return ramdisk, err
	}
	if err != nil {
		return nil, api.Errorf(api.CodeRamdiskMissing, "%v, adding `--arch %s`", err, c.Arch)
	}
	if is := ramdisk.Info().Arch; is != "" && is != c.Arch {
		_ = ramdisk.Close() // it was only read
		return nil, api.Errorf(api.CodeRamdiskMissing, "the ramdisk %q is for %s, and the machine is %s; "+
			"check the host's --ramdisk and --arch, or make one with `scripts/ramdisk.sh %s --arch %[3]s`", name, is, c.Arch, filepath.Join(s.RamdiskDir, c.Arch))
	}
	return ramdisk, nil
}

// Outdated reports whether a boot that started now would get another ramdisk or network than the host's current one did.
func (s *Service) Outdated(h *record.Host) bool {
	had, wanted := h.Boot.Ramdisk, h.WantedRamdisk()
	if had.Arch == "" { // that boot has shown what the machine is, and works on it
		had.Arch = wanted.Arch
	}
	if had != wanted || !bytes.Equal(record.JSON(h.Boot.Network), record.JSON(hardware.AgentNetwork(h))) {
		return true
	}
	// A build renames its files into the folder. A time in the future would outdate every boot.
	folder, err := os.Stat(filepath.Join(s.RamdiskDir, s.folderFor(had)))
	return err == nil && folder.ModTime().After(h.Life.Boot.Since) && folder.ModTime().Before(time.Now())
}

// SBATLevel returns the level that the host's ramdisk sets under Secure Boot, or "" if that is not known.
func (s *Service) SBATLevel(h *record.Host) string {
	ramdisk, err := s.open(h.Ramdisk(""))
	if err != nil {
		return ""
	}
	defer ramdisk.Close()
	return ramdisk.Info().SBATLevel
}

// Ramdisks lists the folders that a host can name.
func (s *Service) Ramdisks() ([]api.Ramdisk, error) {
	entries, err := os.ReadDir(s.RamdiskDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the ramdisks: %w", err)
	}
	all := []api.Ramdisk{}
	for _, entry := range entries {
		if entry.Type().IsRegular() || api.ValidateName(entry.Name()) != nil {
			continue
		}
		ramdisk, err := s.OpenRamdisk(filepath.Join(s.RamdiskDir, entry.Name()))
		item := api.Ramdisk{Name: entry.Name(), Error: api.AsError(err)}
		if err == nil {
			item.Arch, item.KernelRelease = ramdisk.Info().Arch, ramdisk.Info().KernelRelease
			_ = ramdisk.Close() // it was only read
		}
		all = append(all, item)
	}
	return all, nil
}
