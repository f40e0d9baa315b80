package server

import (
	"errors"
	"fmt"
	"net"

	"github.com/hostd-project/hostd/server/internal/dhcp"
	"github.com/hostd-project/hostd/server/internal/netboot"
)

type (
	// DHCP is how to serve DHCP and TFTP. Its Validate checks the settings
	// against the machine's interfaces, and opens no port.
	DHCP = dhcp.Config
	// DHCPMode is how much of DHCP is served.
	DHCPMode = dhcp.Mode
	// DHCPRange is a run of addresses, FIRST-LAST as text.
	DHCPRange = dhcp.Range
	// DHCPSubnet is a network behind a relay, CIDR,router=IP[,range=FIRST-LAST][,dns=IP] as text.
	DHCPSubnet = dhcp.Subnet
	// DHCPReservation is a fixed address, MAC=IP as text.
	DHCPReservation = dhcp.Reservation
)

// The modes of DHCP.
const (
	DHCPOff   = dhcp.Off
	DHCPProxy = dhcp.Proxy
	DHCPFull  = dhcp.Full
)

// These bound what clients that have not logged in can make the daemon hold.
// Further connections wait in the kernel.
const (
	maxBootConnections  = 2048
	maxAgentConnections = 8192
	machineHeaderBytes  = 4 << 10
	apiHeaderBytes      = 64 << 10
)

// ValidateDHCP checks c.DHCP, and that the listeners that it needs are there.
func (c Config) ValidateDHCP() error {
	if err := c.DHCP.Validate(); err != nil {
		return err
	}
	if c.DHCP.Enabled() && c.Boot.Listen == "" {
		return errors.New("--dhcp needs --boot-listen, from which machines fetch the agent")
	}
	return nil
}

// UDPPorts returns the ports that are opened on DHCP.Interface.
func (c Config) UDPPorts() []int {
	switch c.DHCP.Mode {
	case DHCPProxy:
		return []int{int(dhcp.ServerPort), netboot.TFTPPort, int(dhcp.ProxyPort)}
	case DHCPFull:
		return []int{int(dhcp.ServerPort), netboot.TFTPPort}
	default:
		return nil
	}
}

// listenUDP serves DHCP and TFTP until the office closes.
func (s *Server) listenUDP(o *office, service *netboot.Service) error {
	cfg := s.cfg
	if !cfg.DHCP.Enabled() {
		return nil
	}
	answerer, err := dhcp.New(cfg.DHCP, service, o.p.Boots(), s.log)
	if err != nil {
		return err
	}
	for _, port := range cfg.UDPPorts() {
		conn, err := dhcp.Listen(cfg.DHCP.Interface, port)
		if err != nil {
			return err
		}
		o.udp = append(o.udp, conn)
		go func() {
			var err error
			if port == netboot.TFTPPort {
				err = service.ServeTFTP(o.ctx, conn)
			} else {
				err = answerer.Serve(o.ctx, conn, dhcp.Port(port))
			}
			if err != nil && !errors.Is(err, net.ErrClosed) {
				s.fail(fmt.Errorf("the listener on UDP port %d has failed: %w", port, err))
			}
		}()
	}
	s.log.Info("listening", "for", "dhcp", "mode", cfg.DHCP.Mode, "interface", cfg.DHCP.Interface, "ports", cfg.UDPPorts())
	return nil
}
