//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/u-root/u-root/pkg/cpio"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

const (
	rescueIsUp = "rescue system is up with "
	// rescueArgs has every character that a boot script lets through.
	rescueArgs = "console=ttyS0 quiet note=a_b.c,d:e;f=g/h+i@j%k?l&m~n!o[p]-q"
)

// writeRescueSystem puts Debian's signed kernel in a folder, and an initrd that says that it is up.
func writeRescueSystem(t testing.TB, dir string) (kernel, initrd string) {
	t.Helper()
	program := filepath.Join(t.TempDir(), "init")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s", "-o", program, "./testdata/rescueinit")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the rescue system: %v\n%s", err, out)
	}
	var archive bytes.Buffer
	z := gzip.NewWriter(&archive)
	w := cpio.Newc.Writer(z)
	check(t, cpio.WriteRecords(w, []cpio.Record{
		cpio.Directory("proc", 0o755), cpio.Directory("dev", 0o755), cpio.CharDev("dev/console", 0o600, 5, 1),
		cpio.StaticFile("init", string(must(os.ReadFile(program))(t)), 0o755),
	}))
	check(t, cpio.WriteTrailer(w))
	check(t, z.Close())
	kernel, initrd = filepath.Join(dir, "vmlinuz"), filepath.Join(dir, "initrd.gz")
	check(t, os.WriteFile(initrd, archive.Bytes(), 0o600))
	check(t, os.WriteFile(kernel, must(os.ReadFile(filepath.Join(realRamdisks(t), "default", "vmlinuz")))(t), 0o600))
	return kernel, initrd
}

// netbootFlags publishes the rescue system, and returns the flags that name it.
func (g *guest) netbootFlags() []string {
	g.t.Helper()
	kernel, initrd := writeRescueSystem(g.t, g.rack.ImagesDir)
	of := g.imageFlags(initrd)
	return append(g.imageFlags(kernel), "--initrd", of[1], "--initrd-checksum", of[3], "--kernel-args", rescueArgs)
}

// checkRescue adopts a machine that has the test OS, and takes it into a rescue and back.
func (g *guest) checkRescue(up string, enrolment, image []string) {
	t := g.t
	t.Helper()
	before := must(os.ReadFile(testImage(t, "HOSTD_TEST_OS")))(t)
	check(t, os.WriteFile(g.Disks[0], before, 0o600)) // a disk this small is quick to compare
	g.work("add", append(append(g.bmcFlags(), "--adopt"), enrolment...)...)

	g.work("rescue", image...)
	g.timed("booting the rescue system", func() { g.awaitConsole(rescueIsUp + `.*\n`) })
	if _, line, _ := strings.Cut(g.console(), rescueIsUp); !strings.Contains(line, rescueArgs) {
		t.Errorf("the kernel's command line is %q, and lacks %q", line, rescueArgs)
	}
	g.work("unrescue", "--hard") // that system ignores the power button
	g.awaitConsole(`(?s)` + rescueIsUp + `.*` + up)
	check(t, g.SetPower(api.PowerOff)) // GRUB waits at full speed

	g.wantAgentBoots(0)
	if !bytes.Equal(must(os.ReadFile(g.Disks[0]))(t), before) {
		t.Error("the disk has changed")
	}
}

func TestQEMUNetworkRescueLeavesTheDiskAlone(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, w.fullDHCP()...)
	g.checkRescue(upOnBIOS, []string{"--mac", g.MAC, "--boot-mode", "legacy"}, g.netbootFlags())
}

func TestQEMUSlowNetworkRescueWithSecureBoot(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{SecureBoot: true}, w.fullDHCP()...)
	g.BMC = g.NetworkBMC
	g.checkRescue(upOnUEFI, []string{"--mac", g.MAC, "--secure-boot"}, g.netbootFlags())
}

func TestQEMUSlowRescueByVirtualMediaAndDelete(t *testing.T) {
	t.Parallel()
	g, tree := startGuest(t, sim.Config{}), t.TempDir()
	writeRescueSystem(t, tree)
	check(t, os.MkdirAll(filepath.Join(tree, "boot", "grub"), 0o700))
	script := "linux /vmlinuz '" + strings.ReplaceAll(rescueArgs, " ", "' '") + "'\ninitrd /initrd.gz\nboot\n"
	check(t, os.WriteFile(filepath.Join(tree, "boot", "grub", "grub.cfg"), []byte(script), 0o600))
	iso := filepath.Join(g.rack.ImagesDir, "rescue.iso")
	diskTool(t, "grub-mkrescue", "-o", iso, tree)
	g.checkRescue(upOnUEFI, nil, g.imageFlags(iso))

	g.work("rescue", g.imageFlags(iso)...)
	g.work("delete", "--wipe")
	g.wantAgentBoots(1)
	checkBlank(t, g.Disks[0], []int64{0, 2 * mib})
}
