//go:build linux

package linux

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/vishvananda/netlink"
)

const minLease = 10 * time.Second

var dhcpRequests = dhcpv4.WithRequestedOptions(dhcpv4.OptionClasslessStaticRoute, dhcpv4.OptionDNSDomainSearchList)

// dhcpClient keeps one NIC's lease. It never gives up: spanning tree and LACP
// can block a switch port for minutes.
type dhcpClient struct {
	network          *network
	nic              string
	lease            *nclient4.Lease
	renewAt, expires time.Time
	lastStatus       string
}

func (c *dhcpClient) run() {
	link, err := bringUp(c.nic)
	if err != nil {
		c.status("cannot bring it up, which can mean that the ramdisk lacks its firmware: " + err.Error())
		return
	}
	// The DHCP library only polls for random bytes. A blocking read makes the
	// kernel gather them, on a machine with no hardware source.
	_, _ = rand.Read(make([]byte, 1))
	began := time.Now()
	for ; c.network.sys.number("sys/class/net", c.nic, "ifindex") == int64(link.Attrs().Index); time.Sleep(500 * time.Millisecond) {
		if c.lease != nil && time.Now().After(c.expires) {
			c.drop(link, "the lease has run out")
		}
		switch {
		case c.network.sys.text("sys/class/net", c.nic, "carrier") != "1":
			// The cable may come back on another network, so confirm the lease then.
			c.renewAt = time.Time{}
			if time.Since(began) > 5*time.Second {
				c.status("no link")
			}
		case time.Now().After(c.renewAt):
			c.refresh(link)
		}
	}
}

func (c *dhcpClient) refresh(link netlink.Link) {
	lease, err := c.exchange()
	if _, refused := errors.AsType[*nclient4.ErrNak](err); refused {
		c.drop(link, "the DHCP server refused the address")
		c.renewAt = time.Now().Add(2 * time.Second)
		return
	} else if err != nil {
		c.status("DHCP failed, still trying: " + err.Error())
		return
	}
	s, life := leaseSettings(lease)
	c.lease, c.expires, c.renewAt = lease, time.Now().Add(life), time.Now().Add(life/2)
	if err := c.network.apply(link, s); err != nil {
		c.status(err.Error())
		c.renewAt = time.Now().Add(minLease / 2)
		return
	}
	c.status("got " + s.address.String() + " from the DHCP server " + lease.ACK.ServerIdentifier().String())
}

func (c *dhcpClient) drop(link netlink.Link, why string) {
	c.lease = nil
	_ = c.network.apply(link, settings{}) // taking away cannot fail
	c.status(why)
}

// exchange renews the lease or gets a new one. Its raw socket is given every
// packet, an image's too, so it is not kept open.
func (c *dhcpClient) exchange() (*nclient4.Lease, error) {
	client, err := nclient4.New(c.nic, nclient4.WithTimeout(2*time.Second), nclient4.WithRetry(2))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	discover, err := dhcpv4.NewDiscovery(client.InterfaceAddr(), dhcpRequests)
	if err != nil {
		return nil, err
	}
	if c.lease != nil {
		if lease, err := client.Renew(ctx, c.lease, dhcpRequests); !errors.Is(err, nclient4.ErrNoResponse) {
			return lease, err
		}
		// Another server may be willing to let the address stay.
		discover.UpdateOption(dhcpv4.OptRequestedIPAddress(c.lease.Offer.YourIPAddr))
	}
	offer, err := client.SendAndRead(ctx, client.RemoteAddr(), discover, offersAddress)
	if err != nil {
		return nil, err
	}
	return client.RequestFromOffer(ctx, offer, dhcpRequests)
}

// offersAddress passes over a PXE proxy's offer, which has none.
func offersAddress(m *dhcpv4.DHCPv4) bool {
	return m.MessageType() == dhcpv4.MessageTypeOffer && m.YourIPAddr != nil && !m.YourIPAddr.IsUnspecified()
}

// status logs only a change, so that retries do not fill the screen.
func (c *dhcpClient) status(text string) {
	if text != c.lastStatus {
		c.lastStatus = text
		c.network.log.printf("%s: %s", c.nic, text)
	}
}

func leaseSettings(lease *nclient4.Lease) (settings, time.Duration) {
	// Some servers leave out of an ACK what they have already offered.
	m := &dhcpv4.DHCPv4{Options: dhcpv4.Options{}}
	maps.Copy(m.Options, lease.Offer.Options)
	maps.Copy(m.Options, lease.ACK.Options)
	ip := lease.ACK.YourIPAddr
	if ip == nil || ip.IsUnspecified() {
		ip = lease.Offer.YourIPAddr
	}
	s := settings{address: net.IPNet{IP: ip.To4(), Mask: m.SubnetMask()}, dns: m.DNS()}
	if ones, _ := s.address.Mask.Size(); ones == 0 {
		s.address.Mask = ip.DefaultMask()
	}
	// Classless routes replace the router (RFC 3442).
	for _, r := range m.ClasslessStaticRoute() {
		s.routes = append(s.routes, route{to: &net.IPNet{IP: r.Dest.IP.Mask(r.Dest.Mask), Mask: r.Dest.Mask}, gateway: r.Router})
	}
	if routers := m.Router(); len(s.routes) == 0 && len(routers) > 0 {
		s.routes = []route{{to: &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, gateway: routers[0]}}
	}
	if list := m.DomainSearch(); list != nil {
		s.search = list.Labels
	} else if domain := m.DomainName(); domain != "" {
		s.search = []string{domain}
	}
	return s, max(m.IPAddressLeaseTime(time.Hour), minLease)
}
