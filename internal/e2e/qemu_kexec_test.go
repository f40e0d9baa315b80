//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/qemu"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// firmwareStarts is what OVMF prints once in each boot.
const firmwareStarts = "BdsDxe: starting Boot"

// startDebianGuest returns a guest whose OS can phone home, and the flags to enrol it with. The test image has no DHCP client.
func startDebianGuest(t testing.TB, c sim.Config) (_ *guest, network []string) {
	t.Helper()
	g, ready := newGuest(t, c), freePort(t)
	fromGuest := func(address string) string {
		_, port, _ := net.SplitHostPort(address)
		return net.JoinHostPort(qemu.HostAddress, port)
	}
	g.daemon.flags = append(g.daemon.flags, "--agent-advertise", fromGuest(g.daemon.agent), "--ready-listen", ready, "--ready-advertise", fromGuest(ready))
	g.daemon.start()
	return g, []string{"--mac", g.MAC, "--address", "10.0.2.77/24", "--gateway", qemu.HostAddress}
}

// claim returns once the claim's OS is up, with what the console has shown since it was made.
func (g *guest) claim(flags ...string) (console string) {
	g.t.Helper()
	before := len(g.console())
	g.daemon.ctl(append([]string{"claim", "create", "web", "--ready", "phone-home", "--yes", "--wait", "--wait-timeout", guestPatience.String()}, flags...)...)
	return g.console()[before:]
}

func (g *guest) awaitWarm() {
	g.t.Helper()
	g.await("the host is warm", func() bool { return g.daemon.host(g.Name).Status.Warm == api.Warm })
}

// wantFallback takes a part of why kexec was given up, or "" if it must not have been.
func (g *guest) wantFallback(part string) {
	g.t.Helper()
	if why := g.daemon.host(g.Name).Status.Deployment.Fallback; (why == "") != (part == "") || !strings.Contains(why, part) {
		g.t.Fatalf("the fallback is %q, want %q", why, part)
	}
}

// wantUp checks that hostd has heard from cloud-init itself, by the host key that the console shows too.
func (g *guest) wantUp() {
	g.t.Helper()
	os := g.daemon.host(g.Name).Status.OS
	if os == nil || os.State != api.OSUp || len(os.SSHHostKeys) != 1 {
		g.t.Fatalf("the OS is %+v, want up with one host key", os)
	}
	g.awaitConsole(regexp.QuoteMeta(os.SSHHostKeys[0]))
}

func TestQEMUSlowKernelThatKexecRefuses(t *testing.T) {
	t.Parallel()
	g, network := startDebianGuest(t, sim.Config{Disks: []int64{4 << 30}})
	// Linux takes no kernel by kexec_file_load unless its header lets it be put above 4 GiB. GRUB does not mind.
	const magicAt, flagsAt, above4GiB = 0x202, 0x236, 1 << 1
	content, kernels := must(os.ReadFile(testImage(t, "HOSTD_TEST_IMAGE")))(t), 0
	for block := range slices.Chunk(content, 4096) {
		if len(block) > flagsAt && bytes.HasPrefix(block[magicAt:], []byte("HdrS")) {
			block[flagsAt] &^= above4GiB
			kernels++
		}
	}
	if kernels != 1 {
		t.Fatalf("the image has %d kernels, want one", kernels)
	}
	image := filepath.Join(g.rack.ImagesDir, "refused.qcow2")
	check(t, os.WriteFile(image, content, 0o600))

	g.enrol(network...)
	g.provision(image, byKexec...)
	g.wantFallback("cannot be loaded: exec format error")
	g.wantUp()
	if n := strings.Count(g.console(), firmwareStarts); n != 2 {
		t.Errorf("there were %d boots through firmware, want 2", n)
	}
}

// The image is laid out as Fedora's are, with its entries on XFS and its kernel on Btrfs. It has no root, so the kernel only starts.
func TestQEMUSlowKexecFromXFSAndBtrfsUnderABIOS(t *testing.T) {
	t.Parallel()
	w := newWire(t, 0)
	g := w.startGuest(sim.Config{BMC: sim.IPMI}, w.fullDHCP()...)
	dir := t.TempDir()
	put := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, content, 0o600))
		return path
	}
	put("btrfs/boot/vmlinuz", must(os.ReadFile(filepath.Join(realRamdisks(t), "default", "vmlinuz")))(t))
	put("btrfs/boot/loader/entries/os-1.conf", []byte("linux /boot/vmlinuz\noptions $kernelopts\n"))
	proto := put("proto", fmt.Appendf(nil, "none\n0 0\nd--755 0 0\ngrub2 d--755 0 0\ngrub.cfg ---644 0 0 %s\ngrubenv ---644 0 0 %s\n$\n$\n",
		put("grub.cfg", []byte("load_env\nsearch --label kernels --set=root\nblscfg\n")), put("grubenv", []byte("kernelopts=console=ttyS0 from=grubenv\n"))))

	const partitionMiB = 320
	image := filepath.Join(g.rack.ImagesDir, "fedora.raw")
	disk := must(os.Create(image))(t)
	defer disk.Close()
	check(t, disk.Truncate((2*partitionMiB+2)*mib))
	size := fmt.Sprintf("+%dM", partitionMiB)
	testtool.Run(t, "sgdisk", "-n", "1:1M:"+size, "-n", "2:0:"+size, image)
	must(disk.WriteAt(must(os.ReadFile("/usr/lib/grub/i386-pc/boot.img"))(t)[:440], 0))(t)
	for i, mkfs := range [][]string{{"mkfs.xfs", "-q", "-p", proto}, {"mkfs.btrfs", "-q", "-L", "kernels", "--rootdir", filepath.Join(dir, "btrfs")}} {
		partition := put("partition", nil)
		check(t, os.Truncate(partition, partitionMiB*mib))
		testtool.Run(t, mkfs[0], append(mkfs[1:], partition)...)
		testtool.Run(t, "dd", "if="+partition, "of="+image, "bs=1M", fmt.Sprint("seek=", 1+i*partitionMiB), "conv=notrunc,sparse")
	}

	g.enrol("--boot-mode", "legacy", "--mac", g.MAC)
	g.provision(image, "--handover", "kexec")
	g.wantFallback("")
	g.awaitConsole(`Kernel command line: BOOT_IMAGE=/boot/vmlinuz console=ttyS0 from=grubenv\n`)
	if n := g.Counters().PowerOns; n != 1 {
		t.Errorf("the machine was started %d times, want once", n)
	}
	if both := int64(2 * partitionMiB * mib); digestOf(t, g.Disks[0], mib, both) != digestOf(t, image, mib, both) {
		t.Error("mounting the filesystems has changed them")
	}
}

// BenchmarkClaimToUp times a claim until cloud-init has phoned home. docs/performance.md has the method.
func BenchmarkClaimToUp(b *testing.B) {
	for _, way := range []struct{ name, handover, warm string }{{"firmware", "reboot", "0"}, {"kexec", "kexec", "0"}, {"warm", "kexec", "1"}} {
		b.Run(way.name, func(b *testing.B) {
			g, network := startDebianGuest(b, sim.Config{Disks: []int64{4 << 30}})
			image := g.imageFlags(g.publish("HOSTD_TEST_IMAGE"))
			g.daemon.ctl(append([]string{"image", "add", "debian", "--wait", "--url"}, image[1:]...)...)
			g.enrol(network...)
			g.work("clean", "--mode", "metadata")
			g.daemon.ctl("pool", "create", poolName, "--level", "cleared", "--warm", way.warm)
			claims, boots := 0, 0
			for b.Loop() {
				b.StopTimer()
				if claims++; claims > 1 {
					g.daemon.ctl("claim", "delete", "web", "--yes", "--wait", "--wait-timeout", guestPatience.String())
				}
				if way.warm == "0" {
					g.work("power", "off")
				} else {
					g.awaitWarm()
				}
				b.StartTimer()
				boots += strings.Count(g.claim("--image", "debian", "--handover", way.handover), firmwareStarts)
				g.wantFallback("")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()/float64(claims), "s/claim")
			b.ReportMetric(float64(boots)/float64(claims), "firmware-boots/claim")
		})
	}
}
