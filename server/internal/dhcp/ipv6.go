package dhcp

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/hostd-project/hostd/api"
)

// answer6 returns the reply to a DHCPv6 packet, or nil.
func (s *Server) answer6(ctx context.Context, packet []byte, from *net.UDPAddr) dhcpv6.DHCPv6 {
	outer, err := dhcpv6.FromBytes(packet)
	if err != nil {
		return nil
	}
	req, err := outer.GetInnerMessage()
	if err != nil || req.Options.ClientID() == nil || !s.isAsked(req) {
		return nil
	}
	hardware, relay := s.sender(outer, from)
	mac, err := api.ParseMAC(hardware.String())
	if err != nil {
		s.log.Debug("DHCPv6 request with no MAC", "from", from.String(), "type", req.MessageType)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c := identify6(req, mac)
	var reply *dhcpv6.Message
	if a, ok := s.admit(c, &s.subnets[0], relay); ok {
		reply = s.lease6(ctx, req, c, a)
	}
	s.log.Debug("DHCPv6 request", "mac", mac, "type", req.MessageType, "answered", reply != nil)
	s.noteStage(ctx, c, reply != nil && reply.Options.BootFileURL() != "")
	if reply == nil {
		return nil
	}
	if forwarded, ok := outer.(*dhcpv6.RelayMessage); ok {
		wrapped, _ := dhcpv6.NewRelayReplFromRelayForw(forwarded, reply) // nil for what is itself a relay's reply
		return wrapped
	}
	return reply
}

// duid identifies this server. It follows from its address, so it needs no storing.
func (s *Server) duid() dhcpv6.DUID {
	return &dhcpv6.DUIDUUID{UUID: uuid.NewSHA1(uuid.NameSpaceURL, s.self.AsSlice())}
}

// isAsked reports whether a message is a client's, and is for this server (RFC 8415, section 16).
func (s *Server) isAsked(req *dhcpv6.Message) bool {
	chosen := req.Options.ServerID()
	switch req.MessageType {
	case dhcpv6.MessageTypeSolicit, dhcpv6.MessageTypeConfirm, dhcpv6.MessageTypeRebind:
		return chosen == nil
	case dhcpv6.MessageTypeRequest, dhcpv6.MessageTypeRenew, dhcpv6.MessageTypeRelease, dhcpv6.MessageTypeDecline:
		return s.duid().Equal(chosen)
	case dhcpv6.MessageTypeInformationRequest:
		return chosen == nil || s.duid().Equal(chosen)
	default:
		return false
	}
}

// sender returns the client's MAC if that can be told, and the address of the relay on its link, if any.
// DHCPv6 has no field for a MAC. The DUID is the last resort: firmware puts a UUID there, and an OS may put
// the MAC of another NIC.
func (s *Server) sender(packet dhcpv6.DHCPv6, from *net.UDPAddr) (mac net.HardwareAddr, relay netip.Addr) {
	if packet.IsRelay() {
		mac, _ = dhcpv6.ExtractMAC(packet) // the relay's option 79, the client's address or its DUID
		// The nearest relay that names a link counts. A switch that relays names none (RFC 6221).
		relay = netip.IPv6Unspecified()
		for hop, ok := packet.(*dhcpv6.RelayMessage); ok; hop, ok = hop.Options.RelayMessage().(*dhcpv6.RelayMessage) {
			if link, _ := netip.AddrFromSlice(hop.LinkAddr); link.IsGlobalUnicast() {
				relay = link
			}
		}
		if relay.IsUnspecified() && from.IP.IsLinkLocalUnicast() {
			return mac, netip.Addr{} // it is on hostd's own link
		}
		return mac, relay
	}
	if !from.IP.IsLinkLocalUnicast() {
		return nil, relay
	}
	if mac, err := dhcpv6.GetMacAddressFromEUI64(from.IP); err == nil {
		return mac, relay
	}
	return s.neighbour(from), relay
}

// lease6 answers a client that may be answered.
func (s *Server) lease6(ctx context.Context, req *dhcpv6.Message, c Client, a leaseRequest) *dhcpv6.Message {
	reply := &dhcpv6.Message{MessageType: dhcpv6.MessageTypeReply, TransactionID: req.TransactionID}
	reply.AddOption(dhcpv6.OptClientID(req.Options.ClientID()))
	reply.AddOption(dhcpv6.OptServerID(s.duid()))
	status := func(code iana.StatusCode) *dhcpv6.Message {
		reply.AddOption(&dhcpv6.OptStatusCode{StatusCode: code})
		return reply
	}
	asked, current := req.Options.OneIANA(), netip.Addr{}
	if asked != nil && asked.Options.OneAddress() != nil {
		current, _ = netip.AddrFromSlice(asked.Options.OneAddress().IPv6Addr)
	}

	switch kind := req.MessageType; {
	case kind == dhcpv6.MessageTypeInformationRequest:
	case asked == nil, kind == dhcpv6.MessageTypeConfirm && !current.IsValid():
		return nil
	case kind == dhcpv6.MessageTypeConfirm && !a.subnet.Prefix.Contains(current):
		return status(iana.StatusNotOnLink)
	case kind == dhcpv6.MessageTypeConfirm, kind == dhcpv6.MessageTypeRelease:
		// A released lease stays to its end. Firmware releases it when it hands over, and a host with no MAC is
		// known to its agent's request only by that lease.
		return status(iana.StatusSuccess)
	case kind == dhcpv6.MessageTypeDecline:
		s.warnUnstored(c, s.decline(ctx, a, current))
		return status(iana.StatusSuccess)
	default:
		given, ok := s.offer(a, current)
		if !ok {
			return nil
		}
		lasts, err := s.pool.leaseTime, error(nil)
		if kind == dhcpv6.MessageTypeSolicit {
			reply.MessageType = dhcpv6.MessageTypeAdvertise
		} else if lasts, err = s.pool.bind(ctx, a, given); err != nil {
			s.warnUnstored(c, err)
			return nil
		}
		granted := association(asked.IaId, given, lasts)
		if renews := kind == dhcpv6.MessageTypeRenew || kind == dhcpv6.MessageTypeRebind; renews && current.IsValid() && current != given {
			granted.Options.Add(&dhcpv6.OptIAAddress{IPv6Addr: current.AsSlice()}) // no lifetime takes it away
		}
		reply.AddOption(granted)
	}
	if servers := a.subnet.dnsServers(); len(servers) > 0 {
		reply.AddOption(dhcpv6.OptDNS(servers...))
	}
	s.addBootURL(reply, c)
	return reply
}

// association holds an address, with the renewal times that RFC 8415 recommends.
func association(id [4]byte, given netip.Addr, lasts time.Duration) *dhcpv6.OptIANA {
	granted := &dhcpv6.OptIANA{IaId: id, T1: lasts / 2, T2: lasts * 4 / 5}
	granted.Options.Add(&dhcpv6.OptIAAddress{IPv6Addr: given.AsSlice(), PreferredLifetime: lasts, ValidLifetime: lasts})
	return granted
}

// addBootURL puts the client's boot file into the reply, if it has one.
func (s *Server) addBootURL(reply *dhcpv6.Message, c Client) {
	file := s.bootFile(c)
	if file == "" {
		return
	}
	if !strings.Contains(file, "://") {
		file = "tftp://[" + s.self.String() + "]/" + file
	}
	reply.AddOption(dhcpv6.OptBootFileURL(file))
	// HTTP boot needs its class sent back. PXE must not get its own, or it asks again on port 4011.
	if c.Firmware == UEFIHTTP {
		reply.AddOption(&dhcpv6.OptVendorClass{EnterpriseNumber: uefiEnterprise, Data: [][]byte{[]byte(httpClass)}})
	}
}
