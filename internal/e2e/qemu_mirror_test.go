//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/sim/qemu"
)

// Linux copies whatever lies beyond the image, which is slow under emulation. So the disks are barely larger.
// They differ by under 1%, so that one hint takes both.
var mirrorDisks = []int64{2176 << 20, 2190 << 20}

// reportRoot has every boot say where its root is. The last line is not in the text, so only running it can produce that.
const reportRoot = `#cloud-config
bootcmd:
  - (echo "root is on $(findmnt -no SOURCE /)"; cat /proc/mdstat; echo "reported $((6 * 7))") >/dev/console
`

// wantRootOnArray waits for the first report on the console.
func (g *guest) wantRootOnArray(halves string) {
	g.t.Helper()
	g.awaitConsole("reported 42")
	want := regexp.MustCompile(`root is on /dev/md\d+p2\n(?s:.*)md\d+ : active raid1 (?s:.*) super 1\.0 ` + regexp.QuoteMeta(halves))
	if report := regexp.MustCompile(`root is on (?s:.*?)reported 42`).FindString(g.console()); !want.MatchString(report) {
		g.t.Fatalf("want the root on an array with %s, got:\n%s", halves, report)
	}
}

// bootEachHalf starts copies of the machine, each with one of its disks gone. They keep its boot entries unless forget is set.
func (g *guest) bootEachHalf(mode api.BootMode, forget bool, started string) {
	g.t.Helper()
	check(g.t, g.SetPower(api.PowerOff))
	var copies []*guest
	var machines []*qemu.Machine
	for i, disk := range g.Disks {
		config := qemu.Config{Dir: g.t.TempDir(), Hardware: g.Hardware()}
		config.Hardware.Disks = config.Hardware.Disks[i : i+1]
		m := must(qemu.New(config))(g.t)
		g.t.Cleanup(func() { _ = m.PowerOff() })
		diskTool(g.t.(*testing.T), "cp", "--sparse=always", disk, m.DiskPaths()[0])
		if !forget {
			diskTool(g.t.(*testing.T), "cp", filepath.Join(filepath.Dir(disk), "vars.fd"), config.Dir)
		}
		check(g.t, m.PowerOn(machine.Boot{Device: drivers.DeviceDisk, Mode: mode}))
		copies, machines = append(copies, &guest{Host: &sim.Host{Console: m.ConsolePath()}, t: g.t}), append(machines, m)
	}
	for i, half := range copies {
		g.t.Cleanup(func() {
			if g.t.Failed() {
				g.t.Logf("the console with only disk %d:\n%s", i, half.console())
			}
		})
		half.wantRootOnArray([]string{"[2/1] [U_]", "[2/1] [_U]"}[i])
		half.awaitConsole(started)
		check(g.t, machines[i].PowerOff())
	}
}

func TestQEMUMirrorBootsWithEitherDiskGone(t *testing.T) {
	t.Parallel()
	g, network := startDebianGuest(t, sim.Config{Disks: mirrorDisks})
	g.enrol(append(network, "--inspect", "bmc")...)
	g.provision(g.publish("HOSTD_TEST_MIRROR"), "--mirror", "--root-disk", "model=Simulated", "--ready", "phone-home", "--user-data", saved(t, []byte(reportRoot)))
	g.wantRootOnArray("[2/2] [UU]")
	g.wantUp()
	// Linux has rewritten the superblocks by now. images has a test of them as hostd wrote them.
	for i, disk := range g.Disks {
		if out := diskTool(t, "mdadm", "--examine", disk); !strings.Contains(out, fmt.Sprint("Active device ", i)) || !strings.Contains(out, "- correct") {
			t.Errorf("mdadm says of disk %d:\n%s", i, out)
		}
	}
	size := diskTool(t, "partx", "--show", "--noheadings", "--bytes", "--output", "SIZE", "--nr", "2", g.Disks[0])
	if must(strconv.Atoi(strings.TrimSpace(size)))(t) < 2<<30 {
		t.Errorf("cloud-init has not grown the root partition, which has %s bytes", size)
	}
	g.timed("booting each half", func() {
		g.bootEachHalf(api.BootUEFI, false, `BdsDxe: starting Boot\w{4} "(?i:debian)" from HD\(1,GPT`)
	})
}

func TestQEMUMirrorRefusesDebianWithoutMdadm(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: mirrorDisks})
	h, image := s.rack.Hosts[0], filepath.Join(s.rack.ImagesDir, "os.qcow2")
	check(t, os.Symlink(testImage(t, "HOSTD_TEST_IMAGE"), image))
	s.ctl(s.add(h)...)
	s.expect(1, "its initramfs has no mdadm", "host", "provision", h.Name, "--mirror", "--root-disk", "model=Simulated", "--wait",
		"--image", s.rack.ImagesURL+"/os.qcow2", "--checksum", digestOf(t, image, 0, must(os.Stat(image))(t).Size()))
	if n := h.Counters().DiskWrites; n != 0 {
		t.Errorf("%d writes were made", n)
	}
}

func TestQEMUSlowMirrorByKexecDefaultLoaderAndBIOS(t *testing.T) {
	t.Parallel()
	g, network := startDebianGuest(t, sim.Config{Disks: mirrorDisks, EditHardware: func(hw *api.Inventory) {
		for i := range hw.Disks {
			hw.Disks[i].Name = fmt.Sprintf("/dev/nvme%dn1", i)
		}
	}})
	g.enrol(append(network, "--inspect", "bmc")...)
	g.provision(g.publish("HOSTD_TEST_MIRROR"), append(byKexec, "--user-data", saved(t, []byte(reportRoot)),
		"--root-disk", "serial="+g.Hardware().Disks[0].Serial, "--mirror-disk", "serial="+g.Hardware().Disks[1].Serial)...)
	g.wantFallback("")
	g.wantRootOnArray("[2/2] [UU]")
	g.bootEachHalf(api.BootUEFI, true, `BdsDxe: starting Boot\w{4} "UEFI QEMU NVMe`)
	g.bootEachHalf(api.BootLegacy, true, "SeaBIOS")
}
