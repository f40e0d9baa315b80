//go:build linux

package linux

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	probeTimeout = 8 * time.Second
	// steerMetric wins over every route from DHCP.
	steerMetric = 1
)

// way is a NIC through which the daemon answered, and its address there.
type way struct {
	nic    net.Interface
	server net.IP
}

// steer sends the agent's traffic through a NIC that reaches the daemon. Left
// to itself, Linux would keep to the first default route, working or not.
func (n *network) steer() {
	for ; ; time.Sleep(2 * time.Second) {
		if n.sys.hasConnection() {
			continue
		}
		// Once a way is pinned, a lone NIC may be the one that has to replace it.
		if nics := usableNICs(); len(nics) > 1 || n.preferred != "" {
			if w, ok := n.probe(nics); ok {
				n.prefer(w)
			}
		}
	}
}

// hasConnection reports whether the agent is connected. It talks to nothing but the daemon.
func (t tree) hasConnection() bool {
	const established = "01"
	for line := range strings.Lines(string(t.bytes("proc/net/tcp")) + string(t.bytes("proc/net/tcp6"))) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == established {
			return true
		}
	}
	return false
}

func usableNICs() []net.Interface {
	nics, _ := net.Interfaces()
	return slices.DeleteFunc(nics, func(nic net.Interface) bool {
		addresses, _ := nic.Addrs()
		return !slices.ContainsFunc(addresses, func(a net.Addr) bool {
			subnet, ok := a.(*net.IPNet)
			return ok && subnet.IP.IsGlobalUnicast()
		})
	})
}

// probe connects to every server through every NIC, and returns the first to work.
func (n *network) probe(nics []net.Interface) (way, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	results := make(chan way, len(nics)*len(n.servers))
	for _, nic := range nics {
		for _, server := range n.servers {
			go func() {
				w := way{nic: nic}
				n.log.survive("a probe", func() { w.server = n.connect(ctx, nic.Name, server) })
				results <- w
			}()
		}
	}
	for range cap(results) {
		if w := <-results; w.server != nil {
			return w, true
		}
	}
	return way{}, false
}

// connect returns the server's address if it answers through the NIC.
func (n *network) connect(ctx context.Context, nic, server string) net.IP {
	u, err := url.Parse(server)
	if err != nil {
		return nil
	}
	bound := net.Dialer{Control: func(_, _ string, c syscall.RawConn) error {
		var err error
		controlErr := c.Control(func(fd uintptr) { err = unix.BindToDevice(int(fd), nic) })
		return cmp.Or(controlErr, err)
	}}
	n.mu.Lock()
	dns := n.dnsOf(nic)
	n.mu.Unlock()
	dialer := bound
	if len(dns) > 0 {
		var turn atomic.Uint32
		dialer.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
			// A look-up is two queries, for A and AAAA.
			return bound.DialContext(ctx, protocol, net.JoinHostPort(dns[int(turn.Add(1)-1)/2%len(dns)].String(), "53"))
		}}
	}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.RemoteAddr().(*net.TCPAddr).IP
}

// prefer pins the routes to the daemon and to the NIC's DNS servers.
func (n *network) prefer(w way) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.preferred != w.nic.Name {
		n.preferred = w.nic.Name
		n.log.printf("%s: the daemon answers through this NIC", w.nic.Name)
	}
	for _, ip := range append([]net.IP{w.server}, n.dnsOf(w.nic.Name)...) {
		if err := pinRoute(w.nic.Index, ip); err != nil {
			n.log.printf("%s: cannot route to %s: %v", w.nic.Name, ip, err)
		}
	}
	if err := n.writeResolvConf(); err != nil {
		n.log.printf("cannot set the DNS servers: %v", err)
	}
}

func pinRoute(index int, ip net.IP) error {
	if v4 := ip.To4(); v4 != nil {
		ip = v4
	}
	found, err := netlink.RouteGetWithOptions(ip, &netlink.RouteGetOptions{OifIndex: index})
	if err != nil || len(found) == 0 {
		return cmp.Or(err, error(unix.ENETUNREACH))
	}
	host := &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))}
	return addRoute(index, route{to: host, gateway: found[0].Gw}, found[0].Src, steerMetric)
}
