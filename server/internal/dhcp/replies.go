package dhcp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

func (s *Server) reply(req *dhcpv4.DHCPv4, kind dhcpv4.MessageType) *dhcpv4.DHCPv4 {
	reply := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootReply, HWType: req.HWType, TransactionID: req.TransactionID, Flags: req.Flags,
		GatewayIPAddr: req.GatewayIPAddr, ClientHWAddr: req.ClientHWAddr,
		Options: dhcpv4.OptionsFromList(dhcpv4.OptMessageType(kind), dhcpv4.OptServerIdentifier(s.self.AsSlice())),
	}
	if kind == dhcpv4.MessageTypeAck {
		reply.ClientIPAddr = req.ClientIPAddr
	}
	for _, code := range []dhcpv4.OptionCode{
		dhcpv4.OptionClientIdentifier, dhcpv4.OptionRelayAgentInformation, dhcpv4.OptionClientMachineIdentifier,
	} {
		dhcpv4.WithOptionCopied(req, code)(reply)
	}
	return reply
}

// addBootFile puts the client's boot file into the reply, and reports whether it has one.
func (s *Server) addBootFile(reply *dhcpv4.DHCPv4, c Client) bool {
	const fileFieldBytes = 127
	file := s.bootFile(c)
	switch {
	case file == "":
		return false
	case len(file) <= fileFieldBytes:
		// Shim reads only this field, and some ROMs read past the end of the option.
		reply.BootFileName = file
	default:
		reply.UpdateOption(dhcpv4.OptBootFileName(file))
	}
	reply.ServerIPAddr = s.self.AsSlice()
	if c.Firmware == UEFIHTTP {
		reply.UpdateOption(dhcpv4.OptClassIdentifier(httpClass))
	}
	return true
}

// proxy names a boot file and leaves addresses to the site's server.
func (s *Server) proxy(req *dhcpv4.DHCPv4, c Client, port Port) (reply *dhcpv4.DHCPv4) {
	switch kind := req.MessageType(); {
	case port == ServerPort && kind == dhcpv4.MessageTypeDiscover:
		reply = s.reply(req, dhcpv4.MessageTypeOffer)
	case port == ProxyPort && (kind == dhcpv4.MessageTypeRequest || kind == dhcpv4.MessageTypeInform),
		kind == dhcpv4.MessageTypeRequest && address(req.ServerIdentifier()) == s.self:
		reply = s.reply(req, dhcpv4.MessageTypeAck)
	default:
		return nil
	}
	if !s.addBootFile(reply, c) {
		return nil
	}
	if c.Firmware != UEFIHTTP {
		reply.UpdateOption(dhcpv4.OptClassIdentifier(pxeClass))
	}
	// This option tells a BIOS to skip boot server discovery. UEFI is not sent it: some UEFI firmware ignores an
	// offer that has it, and without it all UEFI firmware goes on to ask ProxyPort.
	if c.Firmware == BIOS {
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{6, 1, 8, 255}))
	}
	return reply
}

// lease answers in full mode, where hostd gives out addresses too.
func (s *Server) lease(ctx context.Context, req *dhcpv4.DHCPv4, c Client) *dhcpv4.DHCPv4 {
	relay, current, requested := address(req.GatewayIPAddr), address(req.ClientIPAddr), address(req.RequestedIPAddress())
	// A renewal comes straight from its client, even from behind a relay.
	a, ok := s.admit(c, cmp.Or(subnetOf(s.subnets, current), &s.subnets[0]), relay)
	if chosen := address(req.ServerIdentifier()); !ok || (chosen.IsValid() && chosen != s.self) {
		return nil
	}

	var err error
	switch req.MessageType() {
	case dhcpv4.MessageTypeDiscover:
		if offered, ok := s.offer(a, requested); ok {
			return s.grant(s.reply(req, dhcpv4.MessageTypeOffer), c, a, offered, s.pool.leaseTime)
		}
	case dhcpv4.MessageTypeRequest:
		var lasts time.Duration
		wanted := cmp.Or(requested, current)
		if lasts, err = s.pool.bind(ctx, a, wanted); err == nil {
			return s.grant(s.reply(req, dhcpv4.MessageTypeAck), c, a, wanted, lasts)
		} else if errors.Is(err, errRefused) {
			return s.reply(req, dhcpv4.MessageTypeNak)
		}
	case dhcpv4.MessageTypeInform:
		if a.subnet.hasHost(current) {
			return s.describe(s.reply(req, dhcpv4.MessageTypeAck), c, a)
		}
	case dhcpv4.MessageTypeRelease:
		err = s.pool.release(ctx, a, current)
	case dhcpv4.MessageTypeDecline:
		err = s.decline(ctx, a, requested)
	}
	s.warnUnstored(c, err)
	return nil
}

func (s *Server) grant(reply *dhcpv4.DHCPv4, c Client, a leaseRequest, given netip.Addr, lasts time.Duration) *dhcpv4.DHCPv4 {
	reply.YourIPAddr = given.AsSlice()
	reply.UpdateOption(dhcpv4.OptIPAddressLeaseTime(lasts))
	return s.describe(reply, c, a)
}

// describe adds the subnet's settings and the boot file.
func (s *Server) describe(reply *dhcpv4.DHCPv4, c Client, a leaseRequest) *dhcpv4.DHCPv4 {
	reply.UpdateOption(dhcpv4.OptSubnetMask(net.CIDRMask(a.subnet.Prefix.Bits(), 32)))
	if router := a.subnet.Router; router.IsValid() {
		reply.UpdateOption(dhcpv4.OptRouter(router.AsSlice()))
	}
	if servers := a.subnet.dnsServers(); len(servers) > 0 {
		reply.UpdateOption(dhcpv4.OptDNS(servers...))
	}
	s.addBootFile(reply, c)
	return reply
}
