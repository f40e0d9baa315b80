package dhcp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/ipv6"
)

// The times of router advertisements. The first two are within the limits of RFC 4861.
const (
	advertisementGap      = 3 * time.Second
	advertisementInterval = 200 * time.Second
	prefixLifetime        = 24 * time.Hour
)

// ListenForSolicitations opens the socket that Advertise needs.
func ListenForSolicitations(device string) (net.PacketConn, error) {
	conn, err := listenOn(device, "ip6:ipv6-icmp", "::")
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("--dhcp-ra needs CAP_NET_RAW; under systemd, add it to AmbientCapabilities= and CapabilityBoundingSet= with `systemctl edit hostd` (%v)", err) //nolint:errorlint // unlike other rights, the unit does not grant this one
	} else if err != nil {
		return nil, fmt.Errorf("--dhcp-ra on %s: %w", device, err)
	}
	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterSolicitation)
	// A host believes only what has the highest hop limit, which shows that no router has passed it on.
	options := ipv6.NewPacketConn(conn)
	if err := errors.Join(options.SetICMPFilter(&filter), options.SetMulticastHopLimit(255), options.SetMulticastLoopback(false),
		join(conn, device, net.IPv6linklocalallrouters)); err != nil {
		return nil, errors.Join(fmt.Errorf("--dhcp-ra on %s: %w", device, err), conn.Close())
	}
	return conn, nil
}

// Advertise sends router advertisements until conn is closed: from time to time, and when a machine asks.
func (s *Server) Advertise(ctx context.Context, conn net.PacketConn) error {
	packet := advertisement(s.subnets[0].Prefix)
	for {
		// The socket's interface says which link is meant.
		if _, err := conn.WriteTo(packet, &net.IPAddr{IP: net.IPv6linklocalallnodes}); err != nil && ctx.Err() == nil {
			s.booter.Warn("cannot send a router advertisement", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(advertisementGap):
		}
		_ = conn.SetReadDeadline(time.Now().Add(advertisementInterval)) // if it is closed, the read says so
		if _, _, err := conn.ReadFrom(make([]byte, maxPacketBytes)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// advertisement says that the prefix is on the link, and that DHCPv6 gives out its addresses. Its router
// lifetime is zero, so nobody routes through hostd. It allows no SLAAC, so an unknown machine gets no address.
func advertisement(prefix netip.Prefix) []byte {
	const managedAndOther, optionPrefix, optionUnits, onLink = 0xc0, 3, 4, 0x80
	packet := make([]byte, 16)
	packet[0], packet[5] = byte(ipv6.ICMPTypeRouterAdvertisement), managedAndOther
	packet = append(packet, optionPrefix, optionUnits, byte(prefix.Bits()), onLink)
	valid := uint32(prefixLifetime.Seconds())
	for _, field := range []uint32{valid, valid, 0} { // the valid and preferred lifetimes, and a reserved field
		packet = binary.BigEndian.AppendUint32(packet, field)
	}
	return append(packet, prefix.Addr().AsSlice()...)
}
