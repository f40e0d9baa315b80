//go:build linux

package linux

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/dhcpv6/nclient6"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/vishvananda/netlink"
)

// maxSolicitPause is the longest pause between attempts. Most networks have no DHCPv6 server.
const maxSolicitPause = 30 * time.Second

// dhcp6Client keeps one NIC's DHCPv6 address. The routes to go with it come from router advertisements, which
// the kernel reads.
type dhcp6Client struct {
	network *network
	nic     string
	address *netlink.Addr
	pause   time.Duration
}

func (c *dhcp6Client) run() {
	link, err := netlink.LinkByName(c.nic)
	if err != nil {
		return
	}
	var next time.Time
	for ; c.network.sys.number("sys/class/net", c.nic, "ifindex") == int64(link.Attrs().Index); time.Sleep(500 * time.Millisecond) {
		if c.network.sys.text("sys/class/net", c.nic, "carrier") != "1" {
			// The cable may come back on another network.
			next, c.pause = time.Time{}, 0
		} else if time.Now().After(next) {
			wait := c.refresh(link)
			next = time.Now().Add(wait)
		}
	}
}

// refresh returns how long to wait before the next one.
func (c *dhcp6Client) refresh(link netlink.Link) time.Duration {
	client, err := nclient6.New(c.nic, nclient6.WithTimeout(time.Second), nclient6.WithRetry(2))
	if err != nil {
		return 0 // the NIC has no link-local address yet
	}
	defer client.Close()
	reply, err := c.exchange(client, link.Attrs().Index)
	if err == nil {
		s := settings{dns: reply.Options.DNS()}
		if list := reply.Options.DomainSearchList(); list != nil {
			s.search = list.Labels
		}
		c.network.learnDNS(c.nic+fromDHCP6, s)
		if lease := leasedAddress(reply); lease != nil {
			if err = c.take(link, lease); err == nil {
				c.pause = 0
				return max(lease.PreferredLifetime, minLease) / 2
			}
			c.network.log.printf("%s: cannot set the address %s: %v", c.nic, lease.IPv6Addr, err)
		}
	}
	c.pause = min(2*c.pause+time.Second, maxSolicitPause)
	return c.pause
}

// exchange asks for an address, or where none is offered, only for DNS servers. It renews a lease by asking
// anew, which any server can answer.
func (c *dhcp6Client) exchange(client *nclient6.Client, index int) (*dhcpv6.Message, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	// A VLAN has its NIC's MAC, so the link's index tells their leases apart.
	wish := &dhcpv6.OptIANA{IaId: [4]byte(binary.BigEndian.AppendUint32(nil, uint32(index)))}
	if c.address != nil {
		wish.Options.Add(&dhcpv6.OptIAAddress{IPv6Addr: c.address.IP})
	}
	ask, err := dhcpv6.NewSolicit(client.InterfaceAddr(), dhcpv6.WithOption(wish),
		dhcpv6.WithClientID(&dhcpv6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: client.InterfaceAddr()}))
	if err != nil {
		return nil, err
	}
	offer, err := client.SendAndRead(ctx, client.RemoteAddr(), ask, func(m *dhcpv6.Message) bool {
		return m.MessageType == dhcpv6.MessageTypeAdvertise && leasedAddress(m) != nil
	})
	if err == nil {
		return client.Request(ctx, offer)
	} else if !errors.Is(err, nclient6.ErrNoResponse) {
		return nil, err
	}
	ask.MessageType = dhcpv6.MessageTypeInformationRequest
	ask.Options.Del(dhcpv6.OptionIANA)
	return client.SendAndRead(ctx, client.RemoteAddr(), ask, nclient6.IsMessageType(dhcpv6.MessageTypeReply))
}

// leasedAddress passes over an address with no lifetime, which the server is taking back.
func leasedAddress(m *dhcpv6.Message) *dhcpv6.OptIAAddress {
	for _, association := range m.Options.IANA() {
		for _, a := range association.Options.Addresses() {
			if a.ValidLifetime > 0 && a.PreferredLifetime <= a.ValidLifetime {
				return a
			}
		}
	}
	return nil
}

// take leaves it to the kernel to remove the address when the lease ends.
func (c *dhcp6Client) take(link netlink.Link, lease *dhcpv6.OptIAAddress) error {
	address := &netlink.Addr{
		IPNet:    netlink.NewIPNet(lease.IPv6Addr),
		ValidLft: int(lease.ValidLifetime.Seconds()), PreferedLft: int(lease.PreferredLifetime.Seconds()),
	}
	if err := netlink.AddrReplace(link, address); err != nil {
		return err
	}
	if c.address == nil || !c.address.Equal(*address) {
		if c.address != nil {
			_ = netlink.AddrDel(link, c.address) // it may have run out
		}
		c.network.log.printf("%s: got %s by DHCPv6", c.nic, address.IP)
	}
	c.address = address
	return nil
}

// watchRouters takes DNS servers from router advertisements, which the kernel does not do.
func (n *network) watchRouters(conn *net.IPConn) {
	packet := make([]byte, 1500)
	for {
		size, from, err := conn.ReadFromIP(packet)
		if err != nil {
			return
		}
		// Only a link-local sender has a zone, and only such a sender can be a router.
		if servers := advertisedDNS(packet[:size]); len(servers) > 0 && n.sys.number("proc/sys/net/ipv6/conf", from.Zone, "accept_ra") > 0 {
			n.learnDNS(from.Zone+fromRouter, settings{dns: servers})
		}
	}
}

// advertisedDNS returns the DNS servers in an ICMPv6 message, if it is a router advertisement (RFC 8106).
func advertisedDNS(packet []byte) (servers []net.IP) {
	const advertisement, headerBytes, optionDNS = 134, 16, 25
	if len(packet) < headerBytes || packet[0] != advertisement {
		return nil
	}
	for rest := packet[headerBytes:]; len(rest) >= 8; {
		size := 8 * int(rest[1])
		if size == 0 || size > len(rest) {
			return nil
		}
		if lifetime := binary.BigEndian.Uint32(rest[4:]); rest[0] == optionDNS && lifetime > 0 {
			for server := range slices.Chunk(rest[8:size], net.IPv6len) {
				servers = append(servers, slices.Clone(server))
			}
		}
		rest = rest[size:]
	}
	return servers
}

// learnDNS replaces the DNS settings from one source. A link-local server is left out, since its address
// alone does not say where it is.
func (n *network) learnDNS(source string, s settings) {
	s.dns = slices.DeleteFunc(s.dns, func(ip net.IP) bool { return !ip.IsGlobalUnicast() })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.settings[source] = s
	if err := n.writeResolvConf(); err != nil {
		n.log.printf("cannot set the DNS servers: %v", err)
	}
}
