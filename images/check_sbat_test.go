package images

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/sbat"
	"github.com/hostd-project/hostd/internal/testkit/fakeefi"
)

// withLoaders makes a disk whose FAT32 has the smallest clusters, so that a loader's chain is at its longest.
func withLoaders(t *testing.T, files map[string][]byte) string {
	path, volume, dir := sparseFile(t, 42*mib), sparseFile(t, 40*mib), t.TempDir()
	tool(t, "label: gpt\n2048,40M,U", "sfdisk", path)
	tool(t, "", "mkfs.vfat", "-F", "32", "-s", "1", volume)
	for name, data := range files {
		name = filepath.Join(dir, "EFI", name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		check(t, os.WriteFile(name, data, 0o600))
	}
	tool(t, "", "mcopy", "-s", "-i", volume, filepath.Join(dir, "EFI"), "::")
	put(t, path, mib, contents(t, volume))
	return path
}

func TestLoadersAreComparedWithTheSBATLevel(t *testing.T) {
	t.Parallel()
	type files = map[string][]byte
	const level = "sbat,1,2025021800 shim,4 grub,5 grub.debian,4"
	loader := func(generations string) []byte { return fakeefi.Loader(4*mib, "sbat,1 "+generations, "") }
	shim, old := loader("shim,4"), loader("grub,4")
	for name, test := range map[string]struct {
		files files
		use   Use
		want  string
	}{
		"current loaders":      {files: files{"os/shimx64.efi": shim, "os/grubx64.efi": loader("grub,10 grub.other,1")}},
		"an old GRUB":          {files: files{"os/shimx64.efi": shim, "os/grubx64.efi": old}, want: "`\\EFI\\os\\grubx64.efi` is SBAT generation `grub,4`"},
		"an old shim":          {files: files{"os/shimx64.efi": loader("shim,3")}, want: "requires `shim,4`"},
		"a vendor's own":       {files: files{"BOOT/BOOTX64.EFI": shim, "BOOT/GRUBX64.EFI": loader("grub,5 grub.debian,1")}, want: "`grub.debian,1`"},
		"arm64":                {files: files{"os/shimaa64.efi": shim, "os/grubaa64.efi": old}, use: Use{Arch: "arm64"}, want: "grubaa64.efi"},
		"allowed":              {files: files{"os/shimx64.efi": shim, "os/grubx64.efi": old}, use: Use{AllowUnbootable: true}},
		"GRUB with no shim":    {files: files{"os/grubx64.efi": old}},
		"a GRUB that is spare": {files: files{"os/shimx64.efi": shim, "spare/grubx64.efi": old}},
		"a GRUB cut short":     {files: files{"os/shimx64.efi": shim, "os/grubx64.efi": old[:mib]}},
	} {
		test.use.SBATLevel = level
		err := judge(t, withLoaders(t, test.files), test.use)
		if (err == nil) != (test.want == "") || (err != nil && (!api.HasCode(err, api.CodeImageInvalid) || !strings.Contains(err.Error(), test.want))) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func FuzzSBAT(f *testing.F) {
	f.Add(fakeefi.Loader(256, "sbat,1 shim,4", "sbat,1 grub,5"))
	f.Fuzz(func(t *testing.T, program []byte) {
		if words := sbat.Generations(bytes.NewReader(program)) + sbat.Level(bytes.NewReader(program)); len(words) > 2*len(program) {
			t.Errorf("%d bytes of words came from a program of %d", len(words), len(program))
		}
	})
}
