package dhcp

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
)

// Port is a UDP port that is served.
type Port int

// The ports. Firmware calls ProxyPort once another server has given it an address.
const (
	ServerPort  Port = 67
	ProxyPort   Port = 4011
	Server6Port Port = 547
)

const (
	// workers is how many packets a port handles at once. The kernel drops those that the workers cannot keep up
	// with.
	workers        = 8
	maxPacketBytes = 4096
	answerTimeout  = 5 * time.Second
)

// Booter says who is answered, and what they boot.
type Booter interface {
	Known(c Client) bool
	// File returns a TFTP path or a URL, or "" for a client that should boot nothing.
	File(c Client) string
	Reached(ctx context.Context, c Client, stage api.BootStage)
	// Warn logs a problem that any packet can cause, so it may drop repeats.
	Warn(message string, args ...any)
}

// Server answers requests.
type Server struct {
	mode    Mode
	self    netip.Addr
	subnets []Subnet
	pool    *pool
	booter  Booter
	log     *slog.Logger
	// neighbour returns the MAC of a sender on the link, or nil.
	neighbour func(*net.UDPAddr) net.HardwareAddr
}

// New returns a server for a Config in Proxy or Full mode that has passed Validate.
func New(c Config, booter Booter, store Store, log *slog.Logger) (*Server, error) {
	addresses, err := c.interfaceAddresses()
	if err != nil {
		return nil, err
	}
	return newServer(c, addresses, booter, store, log)
}

func newServer(c Config, addresses []netip.Prefix, booter Booter, store Store, log *slog.Logger) (*Server, error) {
	self, subnets, err := c.resolveSubnets(addresses)
	if err != nil {
		return nil, err
	}
	return &Server{
		mode: c.Mode, self: self, subnets: subnets, booter: booter, log: log, neighbour: neighbourMAC,
		pool: newPool(store, cmp.Or(c.LeaseTime, DefaultLeaseTime), subnets, c.Reservations, addresses),
	}, nil
}

// Serve answers on conn until that is closed or fails.
func (s *Server) Serve(ctx context.Context, conn net.PacketConn, port Port) error {
	send := func(reply []byte, to net.Addr) {
		if _, err := conn.WriteTo(reply, to); err != nil && ctx.Err() == nil {
			s.booter.Warn("cannot send a DHCP reply", "to", to.String(), "error", err)
		}
	}
	var group errgroup.Group
	for range workers {
		group.Go(func() error {
			buffer := make([]byte, maxPacketBytes)
			for {
				n, from, err := conn.ReadFrom(buffer)
				if errors.Is(err, net.ErrClosed) {
					return nil
				} else if err != nil {
					_ = conn.Close() // ends the other workers
					return err
				}
				if port == Server6Port {
					if reply := s.answer6(ctx, buffer[:n], from.(*net.UDPAddr)); reply != nil {
						send(reply.ToBytes(), from)
					}
				} else if reply, to := s.answer(ctx, buffer[:n], from, port); reply != nil {
					send(reply.ToBytes(), to)
				}
			}
		})
	}
	return group.Wait()
}

func (s *Server) answer(ctx context.Context, packet []byte, from net.Addr, port Port) (reply *dhcpv4.DHCPv4, to net.Addr) {
	req, err := dhcpv4.FromBytes(packet)
	if err != nil || req.OpCode != dhcpv4.OpcodeBootRequest {
		return nil, nil
	}
	mac, err := api.ParseMAC(req.ClientHWAddr.String())
	if err != nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c := identify(req, mac)
	switch s.mode {
	case Full:
		reply = s.lease(ctx, req, c)
	case Proxy:
		reply = s.proxy(req, c, port)
	}
	s.log.Debug("DHCP request", "mac", mac, "type", req.MessageType(), "answered", reply != nil)
	s.noteStage(ctx, c, reply != nil && (reply.BootFileName != "" || reply.Options.Has(dhcpv4.OptionBootfileName)))
	if reply == nil || port == ProxyPort {
		return reply, from
	}
	return reply, destination(req, reply)
}

// destination follows RFC 2131, section 4.1. A client with no address is
// answered by broadcast, which needs neither a raw socket nor an ARP entry.
func destination(req, reply *dhcpv4.DHCPv4) net.Addr {
	refused := reply.MessageType() == dhcpv4.MessageTypeNak
	switch {
	case address(req.GatewayIPAddr).IsValid():
		if refused || (!address(reply.YourIPAddr).IsValid() && !address(req.ClientIPAddr).IsValid()) {
			reply.SetBroadcast() // the relay has no address to send it to
		}
		return &net.UDPAddr{IP: req.GatewayIPAddr, Port: dhcpv4.ServerPort}
	case address(req.ClientIPAddr).IsValid() && !refused:
		return &net.UDPAddr{IP: req.ClientIPAddr, Port: dhcpv4.ClientPort}
	}
	return &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort}
}

// address converts an IPv4 address. It returns the zero Addr for a missing one and for 0.0.0.0.
func address(ip net.IP) netip.Addr {
	if a, ok := netip.AddrFromSlice(ip.To4()); ok && !a.IsUnspecified() {
		return a
	}
	return netip.Addr{}
}
