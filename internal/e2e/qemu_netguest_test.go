//go:build e2e

package e2e

import (
	"net"
	"os/exec"
	"regexp"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// What a console shows.
const (
	agentStarts = "hostagent: starting on Linux"
	upOnBIOS    = "test OS is up on pc"
	upOnUEFI    = "test OS is up on efi"
)

// startGuest plugs a machine and its hostd into the wire.
func (w *wire) startGuest(c sim.Config, flags ...string) *guest {
	w.t.Helper()
	c.Taps, c.Disks = []string{w.tap}, []int64{5 << 30}
	if w.ipv6 {
		c.Listen, c.IPv6 = "[::1]:0", true
	}
	g := newGuest(w.t, c)
	d := g.daemon
	d.boot, d.agent = net.JoinHostPort(w.address(1), "8080"), net.JoinHostPort(w.address(1), "8443")
	d.flags = append(append(d.flags, "--log-level", "debug"), flags...)
	d.start()
	return g
}

// fullDHCP is the flags that make hostd the wire's DHCP server.
func (w *wire) fullDHCP(more ...string) []string {
	return append(more, "--dhcp", "full", "--dhcp-interface", w.bridge, "--dhcp-range", w.leases("-"))
}

// provisionTestOS returns once the OS has said that it is up.
func (g *guest) provisionTestOS(up string, flags ...string) {
	g.t.Helper()
	g.provision(g.publish("HOSTD_TEST_OS"), flags...)
	g.timed("booting the OS", func() { g.awaitConsole(up) })
}

// wantAgentBoots counts them over the machine's life.
func (g *guest) wantAgentBoots(want int) {
	g.t.Helper()
	if got := strings.Count(g.console(), agentStarts); got != want {
		g.t.Errorf("the agent booted %d times, want %d", got, want)
	}
}

// bootFromNetwork restarts the machine behind hostd's back.
func (g *guest) bootFromNetwork(mode api.BootMode) {
	g.t.Helper()
	check(g.t, g.SetPower(api.PowerOff))
	address, port, _ := net.SplitHostPort(strings.TrimPrefix(g.IPMI, "ipmi://"))
	args := []string{"-I", "lanplus", "-C", "17", "-H", address, "-p", port, "-U", sim.Username, "-f", g.rack.PasswordFile, "chassis", "bootdev", "pxe"}
	if mode == api.BootUEFI {
		args = append(args, "options=efiboot")
	}
	if out, err := exec.CommandContext(g.t.Context(), testtool.Need(g.t, "ipmitool"), args...).CombinedOutput(); err != nil {
		g.t.Fatalf("ipmitool: %v\n%s", err, out)
	}
	check(g.t, g.SetPower(api.PowerOn))
}

// checkSentToDisk boots a provisioned machine from the network. Its console
// must show the loader and then the OS.
func (g *guest) checkSentToDisk(mode api.BootMode, loader, up string) {
	g.t.Helper()
	before, agentBoots := len(g.console()), strings.Count(g.console(), agentStarts)
	g.timed("a network boot to disk", func() {
		g.bootFromNetwork(mode)
		g.await("the OS is up again", func() bool { return strings.Contains(g.console()[before:], up) })
	})
	if !regexp.MustCompile(`(?s)` + loader + `.*` + up).MatchString(g.console()[before:]) {
		g.t.Errorf("the console does not show `%s` before the OS", loader)
	}
	g.wantAgentBoots(agentBoots)
	// A token is only ever in a boot's files, and only a script leads to those.
	for _, path := range []string{"/ipxe/" + g.MAC, "/grub/machine/" + g.MAC + ",x86_64,,"} {
		if _, script := fetch(g.t, "http://"+g.daemon.boot+path); !strings.Contains(string(script), "exit") || strings.Contains(string(script), "/boot/") {
			g.t.Errorf("%s must lead only to the disk, and is:\n%s", path, script)
		}
	}
	check(g.t, g.SetPower(api.PowerOff)) // GRUB waits at full speed
}
