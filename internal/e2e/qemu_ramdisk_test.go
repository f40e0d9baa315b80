//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/u-root/u-root/pkg/cpio"

	"github.com/hostd-project/hostd/images"
)

func TestQEMURamdiskSize(t *testing.T) {
	const limit = 45 << 20
	// The ISO holds all that a machine loads: shim, GRUB, kernel and initrd.
	size := must(os.Stat(filepath.Join(realRamdisks(t), "default", "boot.iso")))(t).Size()
	t.Logf("the ISO takes %.1f MiB", float64(size)/mib)
	if size > limit {
		t.Errorf("the ISO is larger than %d MiB", limit>>20)
	}
}

// Debian 12's iPXE is 1.0.0 of 2019, which has no SBAT section. The loader for a BIOS
// is compressed, and comes from the same package.
func TestQEMURamdiskHasACurrentIPXE(t *testing.T) {
	loader := must(os.ReadFile(filepath.Join(realRamdisks(t), "default", string(images.LoaderIPXEEFI))))(t)
	_, rest, _ := strings.Cut(string(loader), ",iPXE,snponly.efi,")
	wantVersion(t, "iPXE", rest, 1, 21)
}

func wantVersion(t *testing.T, of, text string, major, minor int) {
	t.Helper()
	version := make([]int, 2)
	if _, err := fmt.Sscanf(text, "%d.%d", &version[0], &version[1]); err != nil || slices.Compare(version, []int{major, minor}) < 0 {
		t.Errorf("%s is %.40q, want %d.%d or later", of, text, major, minor)
	}
}

// QEMU has none of these cards, so the test looks for what the kernel would ask for.
func TestQEMURamdiskDrivesCommonCards(t *testing.T) {
	ramdisk := must(images.OpenRamdisk(filepath.Join(realRamdisks(t), "default")))(t)
	defer ramdisk.Close()
	wantVersion(t, "Linux", ramdisk.Info().KernelRelease, 6, 12)
	initrd := must(gzip.NewReader(ramdisk.Initrd()))(t)
	initrd.Multistream(false)
	files := must(cpio.ReadAllRecords(cpio.Newc.Reader(bytes.NewReader(must(io.ReadAll(initrd))(t)))))(t)
	read := func(pattern string) string {
		for _, f := range files {
			if must(path.Match(pattern, f.Name))(t) {
				return string(must(io.ReadAll(io.NewSectionReader(f, 0, int64(f.FileSize))))(t))
			}
		}
		return ""
	}
	aliases := strings.Split(read("lib/modules/*/modules.alias"), "\n")
	for _, card := range []struct {
		name             string
		vendor, device   int
		driver, firmware string
	}{
		{"Broadcom BCM5709", 0x14e4, 0x1639, "bnx2", "bnx2/bnx2-mips-09-*"},
		{"Broadcom BCM57810", 0x14e4, 0x168e, "bnx2x", "bnx2x/bnx2x-e2-*"},
		{"Broadcom BCM57608", 0x14e4, 0x1760, "bnxt_en", ""},
		{"QLogic QL41000", 0x1077, 0x8070, "qede", "qed/qed_init_values_zipped-*"},
		{"Intel E810", 0x8086, 0x1592, "ice", "intel/ice/ddp/ice.pkg"},
		{"Intel E830", 0x8086, 0x12d2, "ice", "intel/ice/ddp/ice.pkg"},
		{"Intel IPU", 0x8086, 0x1452, "idpf", ""},
		{"AMD Pensando", 0x1dd8, 0x1002, "ionic", ""},
		{"Chelsio T580", 0x1425, 0x5410, "cxgb4", "cxgb4/t5fw.bin"},
		{"Realtek RTL8125", 0x10ec, 0x8125, "r8169", "rtl_nic/rtl8125b-*"},
		{"Intel C600 SAS", 0x8086, 0x1d6b, "isci", "isci/isci_firmware.bin"},
		{"Broadcom SAS4116, as in PERC 12", 0x1000, 0x00a5, "mpi3mr", ""},
		{"Broadcom SAS5116", 0x1000, 0x00b3, "mpi3mr", ""},
	} {
		alias := fmt.Sprintf("alias pci:v%08Xd%08Xsv*sd*bc*sc*i* %s", card.vendor, card.device, card.driver)
		if !slices.Contains(aliases, alias) {
			t.Errorf("%s: %s does not drive it", card.name, card.driver)
		}
		if card.firmware != "" && read("lib/firmware/"+card.firmware) == "" {
			t.Errorf("%s: the firmware %s is missing", card.name, card.firmware)
		}
	}
}
