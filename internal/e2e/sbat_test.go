package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/fakeefi"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// publishWithGRUB serves the sample image with a current shim, and a GRUB of that generation.
func publishWithGRUB(t *testing.T, generation string) []string {
	image := filepath.Join(t.TempDir(), "os.raw")
	check(t, sim.SampleImage(image, imageBytes))
	for name, generations := range map[string]string{"BOOTX64.EFI": "shim,4", "grubx64.efi": generation} {
		file := saved(t, fakeefi.Loader(1024, generations, ""))
		must(exec.Command(testtool.Need(t, "mcopy"), "-o", "-i", image+"@@1M", file, "::EFI/BOOT/"+name).Output())(t)
	}
	return publishImage(t, must(os.ReadFile(image))(t))
}

func TestLoadersThatSecureBootWouldRefuseAreNotWritten(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{EditHardware: func(hw *api.Inventory) { hw.SecureBoot, hw.SBATLevel = new(true), "shim,4 grub,5" }})
	h, old, current := s.rack.Hosts[0], publishWithGRUB(t, "grub,4"), publishWithGRUB(t, "grub,5")
	provision := func(image []string) []string {
		return append([]string{"host", "provision", h.Name, "--wait"}, image...)
	}
	s.ctl(s.add(h)...)
	s.expect(1, "requires `grub,5`", provision(old)...)
	if got := h.Counters().DiskWrites; got != 0 {
		t.Fatalf("%d disk writes", got)
	}
	s.ctl("host", "abort", h.Name, "--wait")
	s.ctl(provision(current)...)
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, old), "grubx64.efi", "`grub,4`", "--allow-unbootable")

	// A newer ramdisk would raise the level, which no inventory shows yet.
	shim := saved(t, fakeefi.Loader(1024, "shim,4", "sbat,1 grub,6"))
	check(t, images.BuildRamdisk(t.Context(), images.RamdiskInputs{Agent: shim, Kernel: shim, Shim: shim, GRUB: shim}, filepath.Join(s.dir, "ramdisks", "default")))
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, current), "requires `grub,6`", "--ignore-inventory")
	s.ctl(rebuildArgs("host", h.Name, current, "--ignore-inventory")...)
	s.ctl(rebuildArgs("host", h.Name, old, "--allow-unbootable")...)
}
