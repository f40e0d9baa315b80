//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestQEMUErasesSeveralDisksAndWritesTo4Kn(t *testing.T) {
	t.Parallel()
	const size, imageBytes = 96 << 20, 32 << 20
	sata := filepath.Join(t.TempDir(), "sata")
	check(t, os.WriteFile(sata, make([]byte, 4<<20), 0o600))
	parts := []string{
		"-drive", "if=none,id=sata,format=raw,file=" + sata, "-device", "ide-hd,drive=sata,bus=ide.1,serial=SATA",
		"-global", "nvme.smart_critical_warning=4", "-device", "secondary-vga", "-device", "ati-vga,romfile=",
		"-smbios", "type=17,loc_pfx=Slot,manufacturer=Maker,serial=M1,part=P1,speed=3200",
	}
	g := startGuest(t, sim.Config{QEMUArgs: parts, EditHardware: func(hw *api.Inventory) {
		hw.Disks = []api.Disk{
			{Name: "/dev/nvme0n1", Serial: "NVME", SizeBytes: size},
			{Name: "/dev/nvme1n1", Serial: "NVME4K", SizeBytes: size, SectorSize: 4096},
			{Name: "/dev/vda", Serial: "VIRTIO", SizeBytes: size},
			{Name: "/dev/sda", Serial: "SCSI4K", SizeBytes: size, SectorSize: 4096},
			{Name: "/dev/sdb", Serial: "KEPT", SizeBytes: size},
		}
	}})
	erased, root, kept := g.Disks[:4], g.Disks[1], g.Disks[4]
	for _, disk := range erased {
		scribble(t, disk, size)
	}
	oldOS := filepath.Join(t.TempDir(), "old")
	check(t, sim.SampleImage(oldOS, size))
	check(t, os.WriteFile(kept, must(os.ReadFile(oldOS))(t), 0o600))

	inv := g.enrol("--keep-disk", "serial=KEPT")
	if len(inv.Disks) != 6 {
		t.Fatalf("the disks are %+v", inv.Disks)
	}
	checkQEMUParts(t, inv)
	g.work("burn-in", "--for", "15s")
	burnIn := g.daemon.burnInReport(g.Name)
	t.Logf("the burn-in: %+v", burnIn)
	if burnIn.CPURounds == 0 || burnIn.MemoryTested == 0 || slices.ContainsFunc(burnIn.Disks, func(d api.BurnInDisk) bool { return d.ReadBytes == 0 && d.SizeBytes > 0 }) {
		t.Error("the burn-in has left a part untested")
	}
	g.work("clean", "--mode", "full")
	status, got := g.daemon.host(g.Name).Status, map[string]string{}
	for _, entry := range status.Wipe.Disks {
		if entry.Result != api.DiskIgnored {
			got[entry.Disk.Serial] = strings.TrimSpace(string(entry.Result) + " " + string(entry.Method) + " " + entry.Detail)
		}
	}
	want := map[string]string{
		"NVME": "wiped nvme-format", "NVME4K": "wiped nvme-format", "VIRTIO": "wiped overwrite", "SCSI4K": "wiped overwrite", "KEPT": "kept",
		"SATA": "wiped overwrite",
	}
	if !maps.Equal(got, want) || status.State != api.StateAvailable || status.Disks != api.DisksUnknown {
		t.Errorf("the host is %s with %s disks and the report %q, want available, unknown and %q", status.State, status.Disks, got, want)
	}
	for _, disk := range erased {
		if !bytes.Equal(readDisk(t, disk, size), make([]byte, size)) {
			t.Errorf("%s still has data", disk)
		}
	}

	image := filepath.Join(g.rack.ImagesDir, "4kn.raw")
	check(t, os.WriteFile(image, bytes.Repeat([]byte("new data"), imageBytes/8), 0o600))
	fdisk := exec.CommandContext(t.Context(), testtool.Need(t, "fdisk"), "-b", "4096", image)
	fdisk.Stdin = strings.NewReader("g\nn\n\n\n+24M\nw\n")
	check(t, fdisk.Run())
	g.provision(image, "--root-disk", "serial=NVME4K", "--allow-unbootable") // it has one partition of data, and no loader
	if digestOf(t, root, 1<<20, 24<<20) != digestOf(t, image, 1<<20, 24<<20) {
		t.Error("the root disk's bytes are not the image's")
	}
	if out := diskTool(t, "fdisk", "-b", "4096", "-l", root); !strings.Contains(out, "24M Linux filesystem") || strings.Contains(out, "backup GPT") {
		t.Errorf("fdisk finds:\n%s", out)
	}
	if digestOf(t, kept, 0, size) != digestOf(t, oldOS, 0, size) {
		t.Error("the kept disk has changed")
	}
	if warnings := g.daemon.host(g.Name).Status.Deployment.Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "serial KEPT") {
		t.Errorf("the warnings are %q, want one of the kept disk's bootloader", warnings)
	}
	if n := strings.Count(g.console(), "hostagent: starting on Linux"); n != 1 {
		t.Errorf("the agent booted %d times, want once", n)
	}
}

// checkQEMUParts holds the agent's reading of SMBIOS, PCI and SMART against what QEMU was told to have.
func checkQEMUParts(t *testing.T, inv api.Inventory) {
	t.Helper()
	module := api.DIMM{Slot: "Slot 0", SizeBytes: 512 << 20, SpeedMTs: 3200, Manufacturer: "Maker", PartNumber: "P1", Serial: "M1"}
	if !slices.Equal(inv.DIMMs, []api.DIMM{module}) {
		t.Errorf("the DIMMs are %+v", inv.DIMMs)
	}
	var found []string
	for _, d := range inv.PCI {
		found = append(found, fmt.Sprintf("%s %s:%s %s gpu=%v", d.Class, d.VendorID, d.DeviceID, d.Driver, d.GPU))
	}
	for _, d := range inv.DiskHealth {
		if d.Source == api.InspectAgent {
			found = append(found, fmt.Sprintf("%s %s %q wear=%v used=%v", d.Serial, d.Health, d.Problem, d.WearPercent != nil, d.PowerOnHours > 0))
		}
	}
	for _, want := range []string{
		"display 1234:1111  gpu=false", "display 1002:5046  gpu=true", "storage 1b36:0010 nvme gpu=false",
		`NVME Critical "its reliability is degraded" wear=true used=false`, `SATA OK "" wear=false used=true`,
	} {
		if !slices.Contains(found, want) {
			t.Errorf("%q is not among %q", want, found)
		}
	}
}
