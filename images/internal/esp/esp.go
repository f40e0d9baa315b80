package esp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	maxVendors    = 32
	maxCSVBytes   = 16 << 10
	maxLabelRunes = 64
	defaultLabel  = "hostd"
)

// Loader is a program for the firmware to start.
type Loader struct {
	Path, Label string
	// HasDefault says that firmware can also start the partition with no boot entry.
	HasDefault bool
}

// archNames maps Go's names for processors to UEFI's.
var archNames = map[string]string{"amd64": "X64", "386": "IA32", "arm64": "AA64", "riscv64": "RISCV64"}

// Architectures lists those that Find knows.
func Architectures() []string { return slices.Sorted(maps.Keys(archNames)) }

// GRUBName is the name by which shim starts GRUB, in its own folder.
func GRUBName(arch string) string {
	return "grub" + strings.ToLower(cmp.Or(archNames[arch], "X64")) + ".efi"
}

// Find returns the loader that a vendor's BOOTX64.CSV names, as shim's fallback
// would, or else EFI/BOOT/BOOTX64.EFI, or else a vendor's shim or GRUB. Its
// error says why there is none.
func Find(partition io.ReaderAt, arch string) (Loader, error) {
	arch = cmp.Or(archNames[arch], "X64")
	stem := "BOOT" + arch
	f, err := openFAT(partition)
	if err != nil {
		return Loader{}, err
	}
	root, err := f.root()
	if err != nil {
		return Loader{}, err
	}
	efi, ok := lookUp(root, "EFI")
	if !ok || !efi.dir {
		return Loader{}, errors.New("it has no EFI folder")
	}
	vendors, err := f.list(efi.cluster)
	if err != nil {
		return Loader{}, err
	}
	var named, fallback, usual Loader
	for _, vendor := range vendors[:min(len(vendors), maxVendors)] {
		if !vendor.dir {
			continue
		}
		files, err := f.list(vendor.cluster)
		if err != nil {
			return Loader{}, err
		}
		if strings.EqualFold(vendor.name, "BOOT") {
			if _, ok := lookUp(files, stem+".EFI"); ok {
				fallback = Loader{Path: `\EFI\BOOT\` + stem + ".EFI", Label: defaultLabel}
			}
		} else if named.Path == "" {
			named = f.fromCSV(vendor.name, files, stem)
			usual = cmp.Or(usual, byUsualName(vendor.name, files, arch))
		}
	}
	loader := cmp.Or(named, fallback, usual)
	if loader.Path == "" {
		return loader, fmt.Errorf("it has no %[1]s.CSV that names a loader, no EFI/BOOT/%[1]s.EFI, and no shim or GRUB", stem)
	}
	loader.HasDefault = fallback.Path != ""
	return loader, nil
}

// fromCSV returns the first loader that a folder's CSV names and that exists.
func (f *fat) fromCSV(vendor string, files []dirEntry, stem string) Loader {
	csv, ok := lookUp(files, stem+".CSV")
	if !ok {
		csv, _ = lookUp(files, "BOOT.CSV")
	}
	raw, err := f.read(csv.cluster, min(csv.size, maxCSVBytes))
	if err != nil {
		return Loader{}
	}
	for line := range strings.Lines(strings.TrimPrefix(decodeUTF16(raw), "\ufeff")) {
		// A line is FILE,LABEL,OPTIONS,DESCRIPTION.
		name, rest, _ := strings.Cut(line, ",")
		label, _, _ := strings.Cut(rest, ",")
		if file, ok := lookUp(files, strings.TrimSpace(name)); ok && !file.dir {
			runes := slices.DeleteFunc([]rune(strings.TrimSpace(label)), func(r rune) bool { return !unicode.IsPrint(r) })
			return Loader{Path: `\EFI\` + vendor + `\` + file.name, Label: cmp.Or(string(runes[:min(len(runes), maxLabelRunes)]), defaultLabel)}
		}
	}
	return Loader{}
}

// byUsualName finds what grub-install leaves when it is not asked for a removable disk.
func byUsualName(vendor string, files []dirEntry, arch string) Loader {
	for _, program := range []string{"shim", "grub"} {
		if file, ok := lookUp(files, program+arch+".efi"); ok && !file.dir {
			return Loader{Path: `\EFI\` + vendor + `\` + file.name, Label: defaultLabel}
		}
	}
	return Loader{}
}

func lookUp(entries []dirEntry, name string) (dirEntry, bool) {
	for _, entry := range entries {
		if strings.EqualFold(entry.name, name) {
			return entry, true
		}
	}
	return dirEntry{}, false
}
