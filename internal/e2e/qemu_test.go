//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestQEMUSecureBootInspectsAndWritesInOneBoot(t *testing.T) {
	t.Parallel()
	const imageBytes, oldBytes = 2 << 30, 64 << 20
	// Only the second disk is large enough to be picked as the root.
	g := startGuest(t, sim.Config{SecureBoot: true, Disks: []int64{1 << 30, 5 << 30}})
	spare, root := g.Disks[0], g.Disks[1]
	image := filepath.Join(g.rack.ImagesDir, "sample.raw")
	if memory := g.Hardware().MemoryBytes; imageBytes < 4*memory {
		t.Fatalf("the image must be four times the machine's %d bytes of memory", memory)
	}
	largeImage(t, image, imageBytes)
	// Old data, which must not show through the image's holes.
	scribble(t, root, oldBytes)
	scribble(t, spare, oldBytes)
	spareBefore := digestOf(t, spare, 0, 1<<30)

	inventory := g.enrol()
	checkInventory(t, inventory, g.Hardware())
	// The level that the ramdisk foretells must be the one that its shim really sets.
	ramdisk := must(images.OpenRamdisk(filepath.Join(realRamdisks(t), "default")))(t)
	defer ramdisk.Close()
	got, want := strings.Fields(inventory.SBATLevel), strings.Fields(ramdisk.Info().SBATLevel)
	if len(got) < 2 || len(want) < 2 || !slices.Equal(got[1:], want[1:]) { // only the machine's first word has a date
		t.Errorf("the machine's SBAT level is %q, and the ramdisk's %q", got, want)
	}

	// The sample's kernel is only a line of text, so Linux refuses it.
	g.provision(image, "--handover", "kexec")
	g.wantFallback("the kernel /vmlinuz on partition 1 cannot be loaded")
	// The first and last MiB hold the partition tables, which the agent rewrites.
	if digestOf(t, root, 1<<20, imageBytes-2<<20) != digestOf(t, image, 1<<20, imageBytes-2<<20) {
		t.Error("the root disk's bytes are not the image's")
	}
	checkPartitions(t, root, image)
	if digestOf(t, spare, 0, 1<<30) != spareBefore {
		t.Error("the other disk has changed")
	}

	// The sample's loader is no program, so the firmware gets only as far as trying it.
	g.awaitConsole(`BdsDxe: .*Boot\w{4} "hostd" from HD\(1,GPT,.*BOOTX64\.EFI`)
	if n := strings.Count(g.console(), "hostagent: starting on Linux"); n != 1 {
		t.Errorf("the agent booted %d times, want once", n)
	}
	if n := g.Counters().PowerOns; n != 2 {
		t.Errorf("the machine was started %d times, want once for the agent and once for the OS", n)
	}
	if g.Media() != "" {
		t.Error("the ISO is still in the drive")
	}
}

// largeImage has a hole from 16 to 20 MiB, and data everywhere else. Beyond the
// hole each MiB repeats its own first 4 KiB, since emulated TLS is slow.
func largeImage(t *testing.T, path string, size int64) {
	t.Helper()
	check(t, sim.SampleImage(path, size))
	f := must(os.OpenFile(path, os.O_RDWR, 0))(t)
	defer f.Close()
	must(f.WriteAt(make([]byte, 4*mib), 16*mib))(t)
	block := make([]byte, 4096)
	for at := int64(20 * mib); at < size-mib; at += mib {
		must(f.ReadAt(block, at))(t)
		must(f.WriteAt(slices.Repeat(block, mib/len(block)), at))(t)
	}
}

// checkInventory compares what the agent found with what QEMU was given.
func checkInventory(t testing.TB, got, want api.Inventory) {
	t.Helper()
	if got.Source != api.InspectAgent || got.BootMode != api.BootUEFI {
		t.Errorf("the inventory is from %q in boot mode %q", got.Source, got.BootMode)
	}
	if got.SecureBoot == nil || *got.SecureBoot != *want.SecureBoot {
		t.Errorf("the inventory does not say that Secure Boot is %v", *want.SecureBoot)
	}
	if got.System != want.System {
		t.Errorf("the system is %+v, want %+v", got.System, want.System)
	}
	if got.CPU.Arch != want.CPU.Arch || got.CPU.Threads != want.CPU.Threads || got.MemoryBytes != want.MemoryBytes {
		t.Errorf("got %+v with %d bytes, want %+v with %d", got.CPU, got.MemoryBytes, want.CPU, want.MemoryBytes)
	}
	if len(got.NICs) != 1 || got.NICs[0].MAC != want.NICs[0].MAC || !got.NICs[0].LinkUp {
		t.Errorf("the NICs are %+v, want only %s, with a link", got.NICs, want.NICs[0].MAC)
	}
	// Linux names disks in the order that they answer.
	describe := func(disks []api.Disk) (lines []string) {
		for _, d := range disks {
			lines = append(lines, fmt.Sprint(d.Serial, " ", d.Vendor, " ", d.Model, " ", d.SizeBytes, d.SectorSize, d.Rotational, " ", d.BusPath))
		}
		slices.Sort(lines)
		return lines
	}
	if got, want := describe(got.Disks), describe(want.Disks); !slices.Equal(got, want) {
		t.Errorf("the disks are %q, want %q", got, want)
	}
}

// One machine goes from enrolment to Debian by kexec, restarts through its firmware, is wiped, and is claimed while warm.
func TestQEMUDebianBootsAndIsWiped(t *testing.T) {
	t.Parallel()
	g, network := startDebianGuest(t, sim.Config{SecureBoot: true, Disks: []int64{4 << 30, 1 << 30}})
	root, spare := g.Disks[0], g.Disks[1]
	image, userData := g.publish("HOSTD_TEST_IMAGE"), filepath.Join(t.TempDir(), "user-data")
	// The line that this prints is not in its text, so only running it can produce that.
	const script = "#cloud-config\nruncmd:\n  - echo \"user data ran on $(hostname) $((6 * 7))\" >/dev/console\npower_state: {mode: reboot}\n"
	check(t, os.WriteFile(userData, []byte(script), 0o600))
	// A filesystem with no partition table, as a tenant might leave on a data disk.
	diskTool(t, "mke2fs", "-q", "-F", "-t", "ext4", spare)

	checkInventory(t, g.enrol(network...), g.Hardware())

	g.provision(image, append([]string{"--hostname", "web-17", "--user-data", userData}, byKexec...)...)
	g.wantFallback("")
	g.wantUp()
	g.awaitConsole(`user data ran on web-17 42(?s:.*)Cloud-init .* finished .* DataSourceConfigDrive`)
	if untilUp, _, _ := strings.Cut(g.console(), " finished at "); strings.Count(untilUp, firmwareStarts) != 1 {
		t.Errorf("from enrolment to the phone-home there were %d boots through firmware, want one", strings.Count(untilUp, firmwareStarts))
	}
	g.timed("restarting Debian", func() {
		// Firmware makes entries for whole disks only, and the image has no loader for those.
		g.awaitConsole(`BdsDxe: starting Boot\w{4} "(?i:debian)" from HD\(1,GPT,.*\\EFI\\debian\\shimx64\.efi(?s:.*)Cloud-init .* finished `)
	})
	g.wantAgentBoots(1)
	// GRUB is the judge of what the agent should have started.
	if lines := regexp.MustCompile(`Kernel command line: .*`).FindAllString(g.console(), -1); len(lines) != 2 || lines[0] != lines[1] {
		t.Errorf("want the same command line by kexec and from GRUB, got %q", lines)
	}

	checkPartitionTable(t, root)
	offsets := []int64{0}
	for _, p := range partitionsOf(t, root) {
		offsets = append(offsets, p.Start*512)
	}
	if got, want := signaturesAt(t, root, offsets), []string{"gpt", "vfat", "ext4", "iso9660"}; !slices.Equal(got, want) {
		t.Fatalf("before the wipe blkid finds %q, want %q", got, want)
	}
	if got := signaturesAt(t, spare, []int64{0}); !slices.Equal(got, []string{"ext4"}) {
		t.Fatalf("before the wipe blkid finds %q on the other disk, want ext4", got)
	}

	g.work("deprovision")
	if status := g.daemon.host(g.Name).Status; status.State != api.StateAvailable || status.Disks != api.DisksCleared {
		t.Errorf("the host is %s and its disks are %s, want available and cleared", status.State, status.Disks)
	}
	checkBlank(t, root, offsets)
	checkBlank(t, spare, []int64{0})

	g.daemon.ctl("pool", "create", poolName, "--level", "cleared", "--warm", "1")
	g.awaitWarm()
	g.timed("a claim on a warm pool", func() {
		console := g.claim(append(g.imageFlags(image), "--handover", "kexec")...)
		if strings.Contains(console, firmwareStarts) || !strings.Contains(console, "starting the OS by kexec") {
			t.Error("the claim must come up by kexec, with no boot through firmware")
		}
	})
	g.wantUp()
}
