//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
	"github.com/hostd-project/hostd/server"
)

// insideNewNetns reruns the test in an empty network namespace, and is true only there.
func insideNewNetns(t *testing.T) bool {
	if os.Getenv("HOSTD_TEST_NETNS") == t.Name() {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "HOSTD_TEST_NETNS="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	check(t, err)
	return false
}

func netnsShell(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// machineNetns makes a namespace for a machine, and returns the process that holds it.
func machineNetns(t *testing.T) (pid int) {
	machine := exec.Command("sleep", "600")
	machine.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	check(t, machine.Start())
	t.Cleanup(func() { _, _ = machine.Process.Kill(), machine.Wait() })
	return machine.Process.Pid
}

func TestNetnsDHCPAndTFTP(t *testing.T) {
	busybox, curl := testtool.Need(t, "busybox"), testtool.Need(t, "curl")
	if !insideNewNetns(t) {
		return
	}
	machine := machineNetns(t)
	const mac = "52:54:00:00:00:01"
	enter := fmt.Sprintf("nsenter -n -t %d ", machine)
	netnsShell(t, fmt.Sprintf(`ip link set lo up
		for n in 0 1; do
			ip link add s$n type veth peer name c$n address %s netns %d
			ip address add 10.9.$n.1/24 dev s$n; ip link set s$n up
			%[3]s ip address add 10.9.$n.2/24 dev c$n; %[3]s ip link set c$n up
		done`, mac, machine, enter))
	run := func(command string) (string, bool) {
		out, err := exec.Command("sh", "-c", enter+command).CombinedOutput()
		return string(out), err == nil
	}
	hook := filepath.Join(t.TempDir(), "hook")
	check(t, os.WriteFile(hook, []byte("#!/bin/sh\necho \"got $ip $router $boot_file\"\n"), 0o700))
	udhcpc := busybox + " udhcpc -fnq -T 1 -V PXEClient -x 0x5d:0007 -s " + hook

	d := newDaemon(t, "--dhcp", "full", "--dhcp-interface", "s0", "--dhcp-range", "10.9.0.100-10.9.0.110", "--dhcp-router", "10.9.0.1")
	ramdisk := filepath.Join(d.dir, "ramdisks", "default")
	check(t, sim.BuildRamdisk(ramdisk))
	d.start()
	if out, ok := run(udhcpc + " -t 1 -i c0"); ok {
		t.Fatalf("an unknown machine got a lease:\n%s", out)
	}
	d.ctl("host", "add", "a", "--bmc", "manual://a", "--mac", mac)
	eventually(t, "a boot is prepared", func() bool { return d.host("a").Status.Boot != "" })
	const file = "52-54-00-00-00-01/amd64/ipxe.efi"
	for _, wish := range []string{"10.9.0.105", "10.9.0.101"} {
		if out, _ := run(udhcpc + " -t 20 -i c0 -r " + wish); !strings.Contains(out, "got 10.9.0.105 10.9.0.1 "+file) {
			t.Fatalf("asking for %s:\n%s", wish, out)
		}
		d.kill()
		d.start()
	}
	if out, _ := run(curl + " -sS -m 30 tftp://10.9.0.1/" + file); out != string(must(os.ReadFile(filepath.Join(ramdisk, "ipxe.efi")))(t)) {
		t.Fatalf("TFTP gave %q", out)
	}
	eventually(t, "the fetch is noted", func() bool { return d.host("a").Status.Boot == "loader-fetched" })
	for _, command := range []string{udhcpc + " -t 1 -i c1", curl + " -sS -m 1 tftp://10.9.1.1/" + file} {
		if out, ok := run(command); ok {
			t.Errorf("another interface was answered:\n%s", out)
		}
	}
}

func TestNetnsBurstsAreBounded(t *testing.T) {
	if !insideNewNetns(t) {
		return
	}
	netnsShell(t, "ip link set lo up")
	d := daemontest.Start(t, daemontest.Options{Configure: func(c *server.Config) {
		c.Boot.Listen, c.DHCP = "127.0.0.1:8080", server.DHCP{Mode: server.DHCPProxy, Interface: "lo"}
	}})
	check(t, sim.BuildRamdisk(filepath.Join(d.RamdiskDir, "default")))
	const connections, limit = 4000, 2048
	before, most := runtime.NumGoroutine(), 0
	for range connections {
		conn := must(net.DialTimeout("tcp", "127.0.0.1:8080", patience))(t)
		defer conn.Close()
		must(conn.Write([]byte("GET /ipxe/")))(t)
	}
	eventually(t, "the listener is full", func() bool { return runtime.NumGoroutine()-before >= limit-50 })
	udp := must(net.ListenPacket("udp4", "127.0.0.1:0"))(t)
	defer udp.Close()
	for i := range 20000 {
		discover := must(dhcpv4.NewDiscovery(net.HardwareAddr{2, 0, 0, 0, byte(i >> 8), byte(i)}))(t)
		must(udp.WriteTo(discover.ToBytes(), &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 67}))(t)
		must(udp.WriteTo([]byte("\x00\x01grub/grub.cfg\x00octet\x00"), &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 69}))(t)
		most = max(most, runtime.NumGoroutine()-before)
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	held := (memory.HeapAlloc + memory.StackInuse) / mib
	t.Logf("%d more goroutines at most, and %d MiB", most, held)
	// Without the limits, each connection and each TFTP request would hold a goroutine.
	if most >= connections || held > 128 {
		t.Error("the burst was not bounded")
	}
}
