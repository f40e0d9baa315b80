package dhcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// listenOn opens a socket that receives and sends only on one interface.
func listenOn(device, network, address string) (net.PacketConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		failed := raw.Control(func(fd uintptr) { err = unix.BindToDevice(int(fd), device) })
		return cmp.Or(failed, err)
	}}
	return config.ListenPacket(context.Background(), network, address)
}

// join makes an IPv6 socket receive what is sent to a multicast group.
func join(conn net.PacketConn, device string, group net.IP) error {
	link, err := net.InterfaceByName(device)
	if err != nil {
		return err
	}
	return ipv6.NewPacketConn(conn).JoinGroup(link, &net.IPAddr{IP: group})
}

// Listen opens a UDP port on the interface, for the family that is served. TFTP alone serves both.
func Listen(c Config, port int) (net.PacketConn, error) {
	device, network := c.Interface, "udp4"
	if c.IPv6() {
		network = "udp6"
	} else if c.Mode == TFTP {
		network = "udp"
	}
	conn, err := listenOn(device, network, fmt.Sprintf(":%d", port))
	if err == nil && Port(port) == Server6Port {
		if err = join(conn, device, dhcpv6.AllDHCPRelayAgentsAndServers); err != nil {
			_ = conn.Close() // nothing was sent
		}
	}
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return nil, fmt.Errorf("UDP port %d on %s is taken; stop the DHCP or TFTP server that has it, or bind that to another interface", port, device)
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("UDP port %d on %s needs CAP_NET_BIND_SERVICE: %w", port, device, err)
	case errors.Is(err, unix.EPERM):
		return nil, fmt.Errorf("UDP port %d cannot be tied to %s, which before Linux 5.7 needs CAP_NET_RAW: %w", port, device, err)
	case err != nil:
		return nil, fmt.Errorf("open UDP port %d on %s: %w", port, device, err)
	}
	return conn, nil
}

// interfaceAddresses returns the interface's addresses of the family that is served, and fails if DHCP
// needs one and it has none.
func (c Config) interfaceAddresses() (addresses []netip.Prefix, err error) {
	name := c.Interface
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, fmt.Errorf("--dhcp-interface %.40q: %w; `ip address` lists the interfaces", name, cmp.Or(errors.Unwrap(err), err))
	}
	all, err := device.Addrs()
	if err != nil {
		return nil, fmt.Errorf("--dhcp-interface %s: %w", name, err)
	}
	for _, a := range all {
		if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr().Is6() == c.IPv6() && (p.Addr().Is4() || p.Addr().IsGlobalUnicast()) {
			addresses = append(addresses, p)
		}
	}
	switch {
	case len(addresses) > 0 || c.Mode == TFTP:
		return addresses, nil
	case c.IPv6():
		return nil, fmt.Errorf("--dhcp-interface %s has no IPv6 address beyond a link-local one; give it a static one", name)
	case c.Mode == Proxy:
		return nil, fmt.Errorf("--dhcp-interface %s has no IPv4 address; give it a static one, or beside a DHCPv6 server use --dhcp tftp", name)
	}
	return nil, fmt.Errorf("--dhcp-interface %s has no IPv4 address; give it a static one", name)
}

// neighbourMAC returns the MAC that the kernel has for a link-local address. If it has none, an empty packet
// to the discard port makes it ask, in time for the client's next attempt.
func neighbourMAC(from *net.UDPAddr) net.HardwareAddr {
	link, err := net.InterfaceByName(from.Zone)
	if err != nil {
		return nil
	}
	known, _ := netlink.NeighList(link.Index, netlink.FAMILY_V6) // a part of the list may do
	for _, n := range known {
		if n.IP.Equal(from.IP) && len(n.HardwareAddr) > 0 {
			return n.HardwareAddr
		}
	}
	const discardPort = 9
	if conn, err := net.DialUDP("udp6", nil, &net.UDPAddr{IP: from.IP, Zone: from.Zone, Port: discardPort}); err == nil {
		defer conn.Close()
		_, _ = conn.Write(nil) // the client's next attempt tries again
	}
	return nil
}
