//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/hostd-project/hostd/api"
)

// routeMetric, plus a NIC's index, lets every NIC have a default route.
const routeMetric = 100

// These follow a NIC's name in the keys of what was learnt over IPv6. No name holds a slash.
const fromDHCP6, fromRouter = "/dhcp6", "/router"

// network keeps every NIC up and configured.
type network struct {
	sys     tree
	servers []string
	log     *console
	static  []api.Interface
	// started has the links that DHCP runs on, and outcomes the NICs that static names.
	started  map[string]bool
	outcomes map[string]outcome
	// addressed ends when the first NIC has an address.
	addressed     context.Context
	markAddressed context.CancelFunc

	mu        sync.Mutex
	settings  map[string]settings // by NIC and source
	preferred string
}

// settings configure a NIC, wherever they come from.
type settings struct {
	address net.IPNet
	routes  []route
	dns     []net.IP
	search  []string
}

func (s settings) sameRouting(other settings) bool {
	return s.address.String() == other.address.String() && slices.EqualFunc(s.routes, other.routes, func(a, b route) bool {
		return a.to.String() == b.to.String() && a.gateway.Equal(b.gateway)
	})
}

// route has no gateway when its destination is on the link.
type route struct {
	to      *net.IPNet
	gateway net.IP
}

func newNetwork(sys tree, servers []string, log *console) *network {
	n := &network{
		sys: sys, servers: servers, log: log,
		started: map[string]bool{}, outcomes: map[string]outcome{}, settings: map[string]settings{},
	}
	n.addressed, n.markAddressed = context.WithCancel(context.Background())
	return n
}

// watchLinks gives each NIC that appears its static settings, or else DHCP for both IPv4 and IPv6.
func (n *network) watchLinks() {
	// With two NICs on one subnet, each has to answer ARP for its own address only.
	for name, value := range map[string]string{"arp_ignore": "1", "arp_announce": "2"} {
		if err := os.WriteFile(n.sys.path("proc/sys/net/ipv4/conf/all", name), []byte(value), 0); err != nil {
			n.log.printf("cannot set %s: %v", name, err)
		}
	}
	if _, err := bringUp("lo"); err != nil {
		n.log.printf("lo: %v", err)
	}
	// This comes before any NIC is up, since a router may be silent for minutes after its first answer.
	if conn, err := net.ListenIP("ip6:ipv6-icmp", nil); err != nil {
		n.log.printf("cannot listen to IPv6 routers: %v", err)
	} else {
		n.log.keepRunning("listening to IPv6 routers", func() { n.watchRouters(conn) })
	}
	for ; ; time.Sleep(500 * time.Millisecond) {
		// The kernel adds an address by SLAAC without telling the agent.
		if n.addressed.Err() == nil && len(usableNICs()) > 0 {
			n.markAddressed()
		}
		for _, name := range n.sys.list("sys/class/net") {
			if n.sys.isNIC(name) && !n.keepStatic(name) && !n.started[name] {
				n.log.printf("%s: found %s", name, n.sys.mac(name))
				n.startDHCP(name)
				n.startDHCP6(name)
			}
		}
	}
}

func (n *network) startDHCP(link string) {
	if !n.started[link] {
		n.started[link] = true
		n.log.keepRunning("DHCP on "+link, (&dhcpClient{network: n, nic: link}).run)
	}
}

func (n *network) startDHCP6(link string) {
	if !n.started[link+fromDHCP6] {
		n.started[link+fromDHCP6] = true
		n.log.keepRunning("DHCPv6 on "+link, (&dhcp6Client{network: n, nic: link}).run)
	}
}

func bringUp(nic string) (netlink.Link, error) {
	link, err := netlink.LinkByName(nic)
	if err != nil {
		return nil, err
	}
	return link, netlink.LinkSetUp(link)
}

// apply replaces a NIC's IPv4 settings. The zero value takes them away.
// Settings that stay the same are not disturbed.
func (n *network) apply(link netlink.Link, s settings) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	nic := link.Attrs().Name
	if old := n.settings[nic]; old.address.IP != nil && !old.sameRouting(s) {
		_ = netlink.AddrDel(link, &netlink.Addr{IPNet: &old.address}) // its routes go with it; it may be gone already
	}
	delete(n.settings, nic)
	if s.address.IP == nil {
		return nil
	}
	if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: &s.address}); err != nil {
		return fmt.Errorf("set the address %s: %w", &s.address, err)
	}
	n.settings[nic] = s
	n.markAddressed()
	var errs []error
	for _, r := range s.routes {
		if err := addRoute(link.Attrs().Index, r, s.address.IP, routeMetric+link.Attrs().Index); err != nil {
			errs = append(errs, fmt.Errorf("add the route to %s: %w", r.to, err))
		}
	}
	return errors.Join(append(errs, n.writeResolvConf())...)
}

func addRoute(index int, r route, source net.IP, metric int) error {
	added := &netlink.Route{LinkIndex: index, Dst: r.to, Src: source, Priority: metric, Scope: netlink.SCOPE_LINK}
	if r.gateway != nil && !r.gateway.IsUnspecified() {
		// On-link allows a gateway outside the subnet, as comes with a /32.
		added.Gw, added.Scope, added.Flags = r.gateway, netlink.SCOPE_UNIVERSE, int(netlink.FLAG_ONLINK)
	}
	return netlink.RouteReplace(added)
}

func (n *network) writeResolvConf() error {
	file := n.sys.path("etc/resolv.conf")
	if err := os.WriteFile(file+".new", []byte(resolvConf(n.settings, n.preferred)), 0o644); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// dnsOf returns a NIC's DNS servers from every source. The caller holds n.mu.
func (n *network) dnsOf(nic string) []net.IP {
	return slices.Concat(n.settings[nic].dns, n.settings[nic+fromDHCP6].dns, n.settings[nic+fromRouter].dns)
}

// resolvConf lists the preferred NIC's servers first, since only three are used.
func resolvConf(byNIC map[string]settings, preferred string) string {
	var servers, search []string
	for _, nic := range append([]string{preferred, preferred + fromDHCP6, preferred + fromRouter}, slices.Sorted(maps.Keys(byNIC))...) {
		for _, ip := range byNIC[nic].dns {
			if line := "nameserver " + ip.String() + "\n"; !slices.Contains(servers, line) {
				servers = append(servers, line)
			}
		}
		for _, domain := range byNIC[nic].search {
			if domain = printable(domain); domain != "" && !slices.Contains(search, domain) {
				search = append(search, domain)
			}
		}
	}
	if len(search) > 0 {
		servers = append(servers, "search "+strings.Join(search, " ")+"\n")
	}
	return strings.Join(servers, "") + "options timeout:2\n"
}
