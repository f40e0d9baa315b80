package dhcp

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/hostd-project/hostd/api"
)

// admit reports whether a client is answered, for DHCPv4 and DHCPv6 alike. A relay, if there is one, picks
// another subnet than the one given.
func (s *Server) admit(c Client, subnet *Subnet, relay netip.Addr) (a leaseRequest, ok bool) {
	a = leaseRequest{subnet: subnet, mac: c.MAC, relay: relay, known: s.booter.Known(c)}
	if relay.IsValid() {
		if a.subnet = subnetOf(s.subnets, relay); a.subnet == nil {
			if a.known {
				s.booter.Warn("a DHCP relay is in no subnet that is served; add a --dhcp-subnet", "relay", relay, "mac", c.MAC)
			}
			return a, false
		}
	}
	a.known = a.known || s.pool.reserved[a.client()].IsValid()
	return a, a.known || s.pool.holds(a)
}

// bootFile returns "" for a client that has only a reservation or a lease.
func (s *Server) bootFile(c Client) string {
	if c.Firmware == NotBooting || !s.booter.Known(c) {
		return ""
	}
	return s.booter.File(c)
}

// noteStage records that a machine has asked for a boot file, and whether it was offered one.
func (s *Server) noteStage(ctx context.Context, c Client, offered bool) {
	if offered {
		s.booter.Reached(ctx, c, api.BootDHCPOffered)
	} else if c.Firmware != NotBooting {
		s.booter.Reached(ctx, c, api.BootDHCPSeen)
	}
}

func (s *Server) offer(a leaseRequest, requested netip.Addr) (netip.Addr, bool) {
	offered, ok := s.pool.offer(a, requested)
	if !ok {
		s.booter.Warn("no DHCP address is free; widen the range", "subnet", a.subnet.Prefix, "mac", a.mac)
	}
	return offered, ok
}

func (s *Server) decline(ctx context.Context, a leaseRequest, declined netip.Addr) error {
	err := s.pool.decline(ctx, a, declined)
	if err == nil {
		s.booter.Warn("a DHCP client found its address in use by another machine", "address", declined, "mac", a.mac)
	}
	return err
}

// warnUnstored logs an error of the pool, unless it is a refusal.
func (s *Server) warnUnstored(c Client, err error) {
	if err != nil && !errors.Is(err, errRefused) {
		s.booter.Warn("cannot store a DHCP lease", "mac", c.MAC, "error", err)
	}
}

func (s Subnet) dnsServers() (servers []net.IP) {
	for _, server := range s.DNS {
		servers = append(servers, server.AsSlice())
	}
	return servers
}
