//go:build e2e

package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// ownLinks holds the names of the links that this process has made.
var ownLinks sync.Map

// isolationFault says why guests and DHCP servers could reach a real network from here.
func isolationFault() error {
	here, err := os.Readlink("/proc/self/ns/net")
	links, linksErr := net.Interfaces()
	if err := errors.Join(err, linksErr); err != nil {
		return err
	}
	// make e2e names the namespace that it has left.
	if outer := os.Getenv("HOSTD_OUTER_NETNS"); !strings.HasPrefix(outer, "net:") || outer == here {
		return errors.New("this one was not")
	}
	for _, link := range links {
		if _, own := ownLinks.Load(link.Name); !own && link.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("this one has %s", link.Name)
		}
	}
	return nil
}

func requireIsolation(t testing.TB) {
	t.Helper()
	if err := isolationFault(); err != nil {
		t.Fatalf("QEMU and DHCP run only in a network namespace made for them, and %v: run make e2e", err)
	}
}

func TestQEMURefusesOtherNamespaces(t *testing.T) {
	requireIsolation(t)
	ip(t, "link add name foreign0 type bridge")
	if err := isolationFault(); err == nil || !strings.Contains(err.Error(), "foreign0") {
		t.Errorf("got %v, want the link's name", err)
	}
	ip(t, "link delete foreign0")
	for _, outer := range []string{"", must(os.Readlink("/proc/self/ns/net"))(t)} {
		t.Setenv("HOSTD_OUTER_NETNS", outer)
		if isolationFault() == nil {
			t.Errorf("the namespace passes when the outer one is %q", outer)
		}
	}
}

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	line := fmt.Sprintf(format, args...)
	if out, err := exec.Command(testtool.Need(t, "ip"), strings.Fields(line)...).CombinedOutput(); err != nil {
		t.Fatalf("ip %s: %v\n%s", line, err, out)
	}
}

// wire is one test's Ethernet: a bridge with hostd's address, and a tap for a
// machine. Its links go with the namespace.
type wire struct {
	t           *testing.T
	n           int32
	bridge, tap string
	ipv6        bool
}

var wires atomic.Int32

// newWire takes the VLAN that the machine's port has tagged, or 0 for a plain port.
func newWire(t *testing.T, vlan uint16) *wire {
	t.Helper()
	requireIsolation(t)
	w := &wire{t: t, n: wires.Add(1)}
	w.bridge, w.tap = w.linkName("wire"), w.linkName("tap")
	ip(t, "link add name %s address 02:00:00:00:00:%02x up type bridge", w.bridge, w.n)
	ip(t, "address add %s/24 dev %s", w.address(1), w.bridge)
	ip(t, "tuntap add %s mode tap", w.tap)
	ip(t, "link set %s up", w.tap)
	if vlan == 0 {
		ip(t, "link set %s master %s", w.tap, w.bridge)
	} else {
		w.trunk(vlan)
	}
	return w
}

// newIPv6Wire has no IPv4 address, and no router.
func newIPv6Wire(t *testing.T) *wire {
	t.Helper()
	w := newWire(t, 0)
	w.ipv6 = true
	ip(t, "-4 address flush dev %s", w.bridge)
	ip(t, "address add %s dev %s nodad", w.prefixed(1), w.bridge)
	// Only the machine is to take routes and addresses from what is advertised.
	check(t, os.WriteFile("/proc/sys/net/ipv6/conf/"+w.bridge+"/accept_ra", []byte("0"), 0))
	return w
}

func (w *wire) linkName(kind string) string {
	name := fmt.Sprint(kind, w.n)
	ownLinks.Store(name, true)
	return name
}

// address is one on the wire's subnet. hostd has the first.
func (w *wire) address(host int) string {
	if w.ipv6 {
		return fmt.Sprintf("fd77:%d::%d", w.n, host)
	}
	return fmt.Sprintf("10.77.%d.%d", w.n, host)
}

// prefixed is an address with the subnet's prefix length.
func (w *wire) prefixed(host int) string {
	if w.ipv6 {
		return w.address(host) + "/64"
	}
	return w.address(host) + "/24"
}

// leases is the range of the wire's DHCP server, in its own syntax.
func (w *wire) leases(separator string) string { return w.address(100) + separator + w.address(150) }

// trunk passes only one VLAN's frames between the tap and the bridge. It does
// the tagging itself, since the kernels of many CI machines have no VLANs.
func (w *wire) trunk(vlan uint16) {
	t, name := w.t, w.linkName("access")
	fd := must(unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))(t)
	request := must(unix.NewIfreq(name))(t)
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	check(t, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	plain := os.NewFile(uintptr(fd), name)
	ip(t, "link set %s master %s up", name, w.bridge)

	// The kernel takes the tag off a frame that arrives, and shows it to a filter.
	const loadVLANTag, everyProtocol = 0xfffff000 + 44, unix.ETH_P_ALL << 8
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: loadVLANTag},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(vlan), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 1 << 16},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	fd = must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))(t)
	check(t, unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 4, Filter: &filter[0]}))
	check(t, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: must(net.InterfaceByName(w.tap))(t).Index}))
	tagged := os.NewFile(uintptr(fd), w.tap)

	var relays sync.WaitGroup
	relay := func(from, to *os.File, tag []byte) {
		frame := make([]byte, 1<<16)
		for {
			n, err := from.Read(frame)
			if err != nil {
				return
			}
			const addressBytes = 12
			_, _ = to.Write(slices.Insert(frame[:n], addressBytes, tag...)) // a switch may drop frames
		}
	}
	relays.Go(func() { relay(tagged, plain, nil) })
	relays.Go(func() { relay(plain, tagged, binary.BigEndian.AppendUint16([]byte{0x81, 0}, vlan)) })
	t.Cleanup(func() {
		check(t, errors.Join(plain.Close(), tagged.Close()))
		relays.Wait()
	})
}

// startDnsmasq plugs in a site's DHCP server, which without flags knows nothing of
// network boot. It has a namespace of its own. The result reads its log.
func (w *wire) startDnsmasq(flags ...string) (log func() string) {
	t := w.t
	t.Helper()
	out := must(os.Create(filepath.Join(t.TempDir(), "dnsmasq.log")))(t)
	defer out.Close()
	const script = `read -r _ && "$1" address add "$2" dev site0 && "$1" link set site0 up && shift 2 && exec "$@"`
	cmd := exec.Command("sh", "-c", script, "sh", testtool.Need(t, "ip"), w.prefixed(2), testtool.Need(t, "dnsmasq"),
		"--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping", "--dhcp-authoritative", "--dhcp-range="+w.leases(","))
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	plugged := must(cmd.StdinPipe())(t)
	check(t, cmd.Start())
	log = func() string { return string(must(os.ReadFile(out.Name()))(t)) }
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if t.Failed() {
			t.Logf("dnsmasq's log:\n%s", log())
		}
	})
	ip(t, "link add name %s master %s up type veth peer name site0 netns %d", w.linkName("uplink"), w.bridge, cmd.Process.Pid)
	must(fmt.Fprintln(plugged))(t)
	eventually(t, "dnsmasq is ready", func() bool { return strings.Contains(log(), "IP range") })
	return log
}
