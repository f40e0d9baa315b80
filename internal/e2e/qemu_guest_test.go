//go:build e2e

package e2e

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/qemu"
)

// guestPatience bounds each step. It allows for emulation on a busy machine.
const guestPatience = 6 * time.Minute

// guest is one QEMU machine behind a simulated BMC, and a hostd of its own.
type guest struct {
	*sim.Host
	t      testing.TB
	rack   *sim.Rack
	daemon *daemon
}

// realRamdisks is the folder that holds the ramdisk of make ramdisk.
func realRamdisks(t testing.TB) string {
	t.Helper()
	dir := must(filepath.Abs("../../build/ramdisks"))(t)
	if _, err := os.Stat(filepath.Join(dir, "default", "boot.iso")); err != nil {
		t.Fatalf("%v: run make ramdisk", err)
	}
	return dir
}

// startGuest uses QEMU's user network.
func startGuest(t *testing.T, c sim.Config) *guest {
	t.Helper()
	g := newGuest(t, c)
	_, port, _ := net.SplitHostPort(g.daemon.agent)
	g.daemon.flags = append(g.daemon.flags, "--agent-advertise", net.JoinHostPort(qemu.HostAddress, port))
	g.daemon.start()
	return g
}

// newGuest leaves it to the caller to start the daemon.
func newGuest(t testing.TB, c sim.Config) *guest {
	t.Helper()
	requireIsolation(t)
	c.Dir, c.Hosts, c.Machine, c.MemoryBytes = t.TempDir(), 1, sim.QEMU, 512<<20
	rack := must(sim.Start(c))(t)
	t.Cleanup(func() {
		if err := rack.Close(); err != nil {
			t.Error(err)
		}
	})
	g := &guest{Host: rack.Hosts[0], t: t, rack: rack}
	g.daemon = newDaemon(t, "--ramdisk-dir", realRamdisks(t))
	t.Cleanup(func() {
		if t.Failed() {
			lines := strings.Split(g.console(), "\n")
			t.Logf("the console ends:\n%s", strings.Join(lines[max(0, len(lines)-80):], "\n"))
			t.Logf("events:\n%s", g.daemon.try("host", "events", g.Name).stdout)
		}
	})
	return g
}

func (g *guest) timed(what string, f func()) {
	g.t.Helper()
	start := time.Now()
	f()
	g.t.Logf("%s took %.1f s", what, time.Since(start).Seconds())
}

// work runs a verb of hostctl host to its end.
func (g *guest) work(verb string, flags ...string) {
	g.t.Helper()
	g.timed(verb, func() {
		g.t.Helper()
		g.daemon.ctl(append([]string{"host", verb, g.Name, "--yes", "--wait", "--wait-timeout", guestPatience.String()}, flags...)...)
	})
}

// enrol returns the inventory of the host, once it is available.
func (g *guest) enrol(flags ...string) api.Inventory {
	g.t.Helper()
	g.work("add", append(g.bmcFlags(), flags...)...)
	return g.inventory()
}

func (g *guest) bmcFlags() []string {
	return []string{"--bmc", g.BMC, "--username", sim.Username, "--password-file", g.rack.PasswordFile}
}

func (g *guest) inventory() api.Inventory {
	g.t.Helper()
	out := g.daemon.ctl("-o", "json", "host", "inventory", g.Name)
	var inventory api.Inventory
	if err := json.Unmarshal([]byte(out), &inventory); err != nil {
		g.t.Fatalf("%v in the inventory:\n%s", err, out)
	}
	return inventory
}

// publish puts the test image that a variable names in the rack's folder of images, and returns its path there.
func (g *guest) publish(variable string) string {
	g.t.Helper()
	source := testImage(g.t, variable)
	image := filepath.Join(g.rack.ImagesDir, filepath.Base(source))
	check(g.t, os.Symlink(source, image))
	return image
}

func (g *guest) imageFlags(image string) []string {
	g.t.Helper()
	info := must(os.Stat(image))(g.t)
	return []string{"--image", g.rack.ImagesURL + "/" + filepath.Base(image), "--checksum", digestOf(g.t, image, 0, info.Size())}
}

// provision takes the path of an image in the rack's folder of images.
func (g *guest) provision(image string, flags ...string) {
	g.t.Helper()
	g.work("provision", append(flags, g.imageFlags(image)...)...)
	if state := g.daemon.host(g.Name).Status.State; state != api.StateProvisioned {
		g.t.Fatalf("the host is %s, want provisioned", state)
	}
}

var terminalControls = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]`)

// console is the text of the serial console, over every boot so far.
func (g *guest) console() string {
	g.t.Helper()
	raw := must(os.ReadFile(g.Console))(g.t)
	return terminalControls.ReplaceAllString(strings.ToValidUTF8(string(raw), "?"), "")
}

func (g *guest) awaitConsole(pattern string) {
	g.t.Helper()
	want := regexp.MustCompile(pattern)
	g.await("the console shows `"+pattern+"`", func() bool { return want.MatchString(g.console()) })
}

func (g *guest) await(what string, holds func() bool) {
	g.t.Helper()
	deadline, tick := time.After(guestPatience), time.Tick(250*time.Millisecond)
	for !holds() {
		select {
		case <-tick:
		case <-deadline:
			g.t.Fatalf("gave up after %s waiting until %s", guestPatience, what)
		}
	}
}

// testImage returns the OS image that a variable names. The Makefile makes the
// images beforehand, since these tests run where nothing can be downloaded.
func testImage(t testing.TB, variable string) string {
	path := must(filepath.Abs(os.Getenv(variable)))(t)
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		t.Fatalf("%s names no image: run make e2e or make e2e-all", variable)
	}
	return path
}
