//go:build linux && e2e

package linux

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

const mac1, mac2, mac3 = "52:54:00:00:00:01", "52:54:00:00:00:02", "52:54:00:00:00:03"

// lab is the agent's network in a namespace. A veth has no device in sysfs, so
// the agent is shown a tree in which it has.
type lab struct {
	*testing.T
	*network
	ip string
}

// inNetns runs the test again in a process with a network namespace of its own.
func inNetns(t *testing.T, static api.Network, test func(lab)) {
	const marker = "HOSTD_TEST_IN_NETNS"
	ip := testtool.Need(t, "ip")
	if os.Getenv(marker) == "" {
		t.Parallel()
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), marker+"=1"), &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		} else if strings.Contains(string(out), "--- SKIP") {
			t.Skipf("%s", out) //nolint:forbidigo // the child process has told CI
		}
		return
	}
	l := lab{t, newNetwork(tree(t.TempDir()), nil, &console{out: io.Discard}), ip}
	if links := l.show("-br link"); strings.Contains(links, "UP") {
		t.Fatalf("this is not a new namespace:\n%s", links)
	}
	defer func() { t.Log(strings.Join(l.log.backlog(), "\n")) }()
	expect.NoError(l, errors.Join(os.Symlink("/proc", l.sys.path("proc")), os.Mkdir(l.sys.path("etc"), 0o755),
		os.MkdirAll(l.sys.path("sys/class/net"), 0o755), l.useStatic(&static, func(string) {})))
	go l.watchLinks()
	test(l)
}

func (l lab) show(args string) string {
	out, _ := exec.CommandContext(l.Context(), l.ip, strings.Fields(args)...).CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " ")
}

func (l lab) run(args string) {
	l.Helper()
	if out := l.show(args); out != "" {
		l.Fatalf("ip %s: %s", args, out)
	}
}

// plug adds a NIC, whose cable ends at NAME-peer.
func (l lab) plug(name, mac string) {
	l.Helper()
	l.run("link add name " + name + " address " + mac + " type veth peer name " + name + "-peer")
	l.run("link set dev " + name + "-peer up")
	link, err := netlink.LinkByName(name)
	expect.NoError(l, err)
	files{"address": mac, "type": "1", "device": "", "carrier": "1", "ifindex": strconv.Itoa(link.Attrs().Index)}.write(l.T, l.sys, "new")
	expect.NoError(l, errors.Join(os.RemoveAll(l.sys.path("sys/class/net", name)), os.Rename(l.sys.path("new"), l.sys.path("sys/class/net", name))))
}

func (l lab) await(read func() string, wants ...string) {
	l.Helper()
	tick, deadline := time.Tick(50*time.Millisecond), time.Now().Add(30*time.Second)
	for _, want := range wants {
		for ; !strings.Contains(read(), want); <-tick {
			if time.Now().After(deadline) {
				l.Fatalf("gave up waiting for %q in: %s", want, read())
			}
		}
	}
}

// shows waits until iproute2 says these things.
func (l lab) shows(args string, wants ...string) {
	l.Helper()
	l.await(func() string { return l.show(args) }, wants...)
}

// needs skips the test if the kernel cannot add such a link, which is called trial2.
func (l lab) needs(kind, add string) {
	l.run("link add name trial0 type veth peer name trial1")
	if strings.Contains(l.show("link add "+add), "Unknown device type") {
		testtool.Skip(l, "this kernel has no "+kind+" support")
	}
	l.run("link delete dev trial2")
	l.run("link delete dev trial0")
}

// offer answers DHCP at the far end of a NIC's cable.
func (l lab) offer(nic string, address net.IP) {
	server, err := server4.NewServer(nic+"-peer", nil, func(conn net.PacketConn, _ net.Addr, m *dhcpv4.DHCPv4) {
		kind := dhcpv4.MessageTypeAck
		if m.MessageType() == dhcpv4.MessageTypeDiscover {
			kind = dhcpv4.MessageTypeOffer
		}
		if reply, err := dhcpv4.NewReplyFromRequest(m, dhcpv4.WithMessageType(kind), dhcpv4.WithYourIP(address),
			dhcpv4.WithNetmask(net.CIDRMask(24, 32)), dhcpv4.WithDNS(net.IP{10, 9, 0, 53}),
			dhcpv4.WithOption(dhcpv4.OptServerIdentifier(net.IP{10, 9, 0, 1}))); err == nil {
			_, _ = conn.WriteTo(reply.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort})
		}
	})
	expect.NoError(l, err)
	go func() { _ = server.Serve() }()
}

var dualStack = api.LinkSettings{
	MTU: 9000, Addresses: []string{"192.0.2.5/24", "2001:db8::5/64"}, Gateways: []string{"192.0.2.1", "fe80::1"},
	Routes: []api.Route{{To: "198.51.100.0/24", Via: "192.0.2.9", Metric: 5}, {To: "2001:db8:7::/48", Via: "2001:db8::9"}},
}

func (l lab) showsDualStack(link string) {
	l.Helper()
	l.shows("address show dev "+link, "mtu 9000", "inet 192.0.2.5/24", "inet6 2001:db8::5/64")
	l.shows("route get 203.0.113.1", "via 192.0.2.1 dev "+link+" src 192.0.2.5")
	l.shows("route get 198.51.100.1", "via 192.0.2.9 dev "+link)
	l.shows("route get 2001:db8:8::1", "via fe80::1 dev "+link, "src 2001:db8::5")
	l.shows("route get 2001:db8:7::1", "via 2001:db8::9 dev "+link)
}

func TestNetnsStaticNICComesLateAndComesBack(t *testing.T) {
	inNetns(t, api.Network{Interfaces: []api.Interface{{MAC: mac1, LinkSettings: dualStack}}}, func(l lab) {
		l.shows("link show dev lo", "UP") // the agent has looked, and found nothing
		for range 2 {
			l.plug("eth0", mac1)
			l.showsDualStack("eth0")
			if ra := l.sys.text("proc/sys/net/ipv6/conf/eth0/accept_ra"); ra != "0" || l.addressed.Err() == nil {
				l.Errorf("accept_ra is %s, and the wait for an address has ended: %v", ra, l.addressed.Err())
			}
			l.run("link delete dev eth0")
		}
	})
}

func TestNetnsDHCPRunsOnlyWhereWanted(t *testing.T) {
	inNetns(t, api.Network{DNS: []string{"192.0.2.53"}, Search: []string{"lab.example"}, Interfaces: []api.Interface{
		{MAC: mac1, LinkSettings: dualStack}, {MAC: mac2, LinkSettings: api.LinkSettings{DHCP4: true, MTU: 1400}},
	}}, func(l lab) {
		for i, mac := range []string{mac1, mac2, mac3} {
			nic := "eth" + strconv.Itoa(i)
			l.plug(nic, mac)
			l.offer(nic, net.IP{10, 9, byte(i), 5})
			l.shows("address show dev "+nic, "inet ")
		}
		l.shows("address show dev eth1", "mtu 1400", "inet 10.9.1.5/24")
		l.shows("address show dev eth2", "inet 10.9.2.5/24")
		l.await(func() string { return string(l.sys.bytes("etc/resolv.conf")) },
			"nameserver 192.0.2.53\nnameserver 10.9.0.53\nsearch lab.example\n")
		if got := l.show("address show dev eth0"); strings.Contains(got, "10.9.") {
			l.Errorf("the static NIC took a lease: %s", got)
		}
	})
}

// route plugs in a NIC with dnsmasq as its IPv6 router. The mode follows the prefix in its --dhcp-range.
func (l lab) route(mode string) {
	const script = `read -r _ && ip address add 2001:db8::1/64 dev eth0-peer nodad && ip link set eth0-peer up && exec "$@"`
	cmd := exec.CommandContext(l.Context(), "sh", "-c", script, "sh", testtool.Need(l.T, "dnsmasq"), "--no-daemon", "--conf-file=/dev/null",
		"--port=0", "--leasefile-ro", "--enable-ra", "--dhcp-option=option6:dns-server,[2001:db8::53]",
		"--dhcp-option=option6:domain-search,lab.example", "--dhcp-range=2001:db8::"+mode)
	cmd.Stderr = l.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	plugged, err := cmd.StdinPipe()
	expect.NoError(l, errors.Join(err, cmd.Start()))
	l.Cleanup(func() { _ = cmd.Wait() })
	l.plug("eth0", mac1)
	l.run("link set dev eth0-peer netns " + strconv.Itoa(cmd.Process.Pid))
	_, err = io.WriteString(plugged, "\n")
	expect.NoError(l, err)
}

// isOnIPv6 waits for the address, its routes and what resolv.conf should hold.
func (l lab) isOnIPv6(address string, resolver ...string) {
	l.Helper()
	l.shows("route get 2001:db8::1", "dev eth0", "src "+address)
	l.await(func() string { return string(l.sys.bytes("etc/resolv.conf")) }, append(resolver, "nameserver 2001:db8::53\n")...)
	l.await(func() string { return fmt.Sprint("the wait for an address: ", l.addressed.Err()) }, "canceled")
}

const slaacAddress = "2001:db8::5054:ff:fe00:1"

func TestNetnsSLAAC(t *testing.T) {
	inNetns(t, api.Network{}, func(l lab) {
		l.route(",ra-only")
		l.isOnIPv6(slaacAddress)
	})
}

func TestNetnsStatelessDHCPv6(t *testing.T) {
	inNetns(t, api.Network{}, func(l lab) {
		l.route(",ra-stateless")
		l.isOnIPv6(slaacAddress, "search lab.example\n")
	})
}

func TestNetnsDHCPv6LeaseIsKept(t *testing.T) {
	inNetns(t, api.Network{Interfaces: []api.Interface{{MAC: mac1, LinkSettings: api.LinkSettings{DHCP6: true}}}}, func(l lab) {
		l.route("100,2001:db8::100,64")
		l.isOnIPv6("2001:db8::100", "search lab.example\n")
		l.shows("address show dev eth0", "2001:db8::100/128 scope global dynamic")
		// The agent asks again when the link comes back. The server has one address, so it must know the client.
		l.run("address delete 2001:db8::100/128 dev eth0")
		flap := 0
		l.await(func() string {
			flap++
			files{"carrier": strconv.Itoa(flap / 20 % 2)}.write(l.T, l.sys, "sys/class/net/eth0")
			return l.show("address show dev eth0")
		}, "2001:db8::100/128")
	})
}

func TestNetnsOneBadSettingLeavesTheRest(t *testing.T) {
	inNetns(t, api.Network{Interfaces: []api.Interface{{MAC: mac1, LinkSettings: dualStack}}}, func(l lab) {
		const off = "/proc/sys/net/ipv6/conf/%s/disable_ipv6"
		expect.NoError(l, os.WriteFile(strings.Replace(off, "%s", "default", 1), []byte("1"), 0))
		l.plug("eth0", mac1)
		l.shows("route get 203.0.113.1", "via 192.0.2.1 dev eth0")
		expect.NoError(l, os.WriteFile(strings.Replace(off, "%s", "eth0", 1), []byte("0"), 0))
		l.showsDualStack("eth0")
		if log := strings.Join(l.log.backlog(), "\n"); strings.Count(log, "cannot set the address 2001:db8::5/64 on eth0") != 1 {
			l.Errorf("the log must name the setting once:\n%s", log)
		}
	})
}

func TestNetnsVLAN(t *testing.T) {
	inNetns(t, api.Network{Interfaces: []api.Interface{
		{MAC: mac1, LinkSettings: api.LinkSettings{MTU: 9000}, VLANs: []api.VLAN{{ID: 40, LinkSettings: dualStack}}},
	}}, func(l lab) {
		l.needs("vlan", "link trial0 name trial2 type vlan id 1")
		l.plug("eth0", mac1)
		l.shows("-d link show dev vlan1.40", "vlan1.40@eth0", "802.1Q id 40")
		l.showsDualStack("vlan1.40")
	})
}

func TestNetnsVLANOnABondWhoseFirstMemberIsLate(t *testing.T) {
	inNetns(t, api.Network{Interfaces: []api.Interface{{
		Bond:         &api.Bond{Mode: api.BondLACP, Members: []string{mac1, mac2}, HashPolicy: api.HashLayer34, LACPRate: api.LACPFast},
		LinkSettings: api.LinkSettings{MTU: 9000}, VLANs: []api.VLAN{{ID: 40, LinkSettings: dualStack}},
	}}}, func(l lab) {
		l.needs("bond", "name trial2 type bond")
		l.needs("vlan", "link trial0 name trial2 type vlan id 1")
		l.plug("eth1", mac2)
		l.shows("-d link show dev bond1", "link/ether "+mac1, "mode 802.3ad", "miimon 100", "xmit_hash_policy layer3+4", "lacp_rate fast")
		l.shows("-d link show dev vlan1.40", "vlan1.40@bond1", "802.1Q id 40")
		l.showsDualStack("vlan1.40")
		l.plug("eth0", mac1)
		for _, nic := range []string{"eth0", "eth1"} {
			l.shows("link show dev "+nic, "master bond1", "mtu 9000", "SLAVE,UP")
		}
		l.showsDualStack("vlan1.40")
	})
}
