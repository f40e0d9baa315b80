package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/sim"
)

func asARM(hw *api.Inventory) { hw.CPU.Arch = "arm64" }

// addARMRamdisk adds a ramdisk in which every part is the text "for arm64".
func (s *site) addARMRamdisk(t *testing.T) {
	part := saved(t, []byte("for arm64"))
	check(t, images.BuildRamdisk(t.Context(), images.RamdiskInputs{Arch: "arm64", Agent: part, Kernel: part, Shim: part, GRUB: part},
		filepath.Join(s.dir, "ramdisks", "arm64")))
}

func TestAnArmServersFirstBootIsForArm(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{EditHardware: asARM})
	h := s.rack.Hosts[0]
	s.expect(1, "ramdisks/arm64 --arch arm64", s.add(h)...)
	if got := h.Counters().Boots; got != 0 {
		t.Fatalf("the machine booted %d times with no ramdisk that suits it", got)
	}
	s.addARMRamdisk(t)
	s.ctl("host", "retry", h.Name, "--wait")
	if _, iso := fetch(t, h.Media()); !strings.Contains(string(iso), "for arm64") {
		t.Error("the ISO is not the one for arm64")
	}
}

func TestFirmwareOverrulesAHostsArchitecture(t *testing.T) {
	t.Parallel()
	const mac = "52:54:00:00:00:01"
	s := startSite(t, sim.Config{})
	s.ctl("host", "add", "a", "--bmc", "manual://a", "--mac", mac, "--arch", "amd64")
	eventually(t, "a boot is prepared", func() bool { return s.host("a").Status.Boot != "" })
	if s.offersAgent(mac + "?arch=arm64") {
		t.Error("arm64 firmware is offered the amd64 ramdisk")
	}
	s.addARMRamdisk(t)
	_, script := fetch(t, "http://"+s.boot+"/ipxe/"+mac+"?arch=arm64")
	_, rest, _ := strings.Cut(string(script), "kernel ")
	if _, kernel := fetch(t, strings.Fields(rest)[0]); string(kernel) != "for arm64" {
		t.Errorf("the kernel is %q", kernel)
	}
}
