package server

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/hostd-project/hostd/internal/store/etcd"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/dhcp"
	"github.com/hostd-project/hostd/server/internal/netboot"
)

// Config is how to run a daemon. A listener with no address stays closed.
type Config struct {
	// Provisioner's BootURL, AgentURL and ReadyURL are filled in from the listeners.
	Provisioner provisioner.Config
	// Boot serves boot files to BMCs and firmware, and Agent talks to agents.
	Boot, Agent Endpoint
	// Ready takes the phone-homes of OSes, and serves nothing else. Without it, Boot takes them.
	Ready Endpoint
	// API serves the REST API over TCP, with TLS and tokens. Its Advertise goes
	// into a self-made certificate.
	API Endpoint
	// TLSCert and TLSKey are the API's PEM files. Without them it makes its own.
	TLSCert, TLSKey string
	// BootTLSCert and BootTLSKey are the same for the boot listener, which serves HTTPS beside HTTP.
	BootTLSCert, BootTLSKey string
	// ImageCA is a PEM file of authorities to trust for images, besides the system's.
	ImageCA string
	// MetricsListen is a HOST:PORT for metrics and readiness, with no TLS or token.
	MetricsListen string
	// Ironic serves Ironic's API.
	Ironic Ironic
	// DHCP serves DHCP and TFTP to machines that boot from the network.
	DHCP DHCP
	// Etcd, if it has endpoints, holds the store, which several daemons then share.
	Etcd etcd.Config
}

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
	DHCPTFTP  = dhcp.TFTP
	DHCPProxy = dhcp.Proxy
	DHCPFull  = dhcp.Full
)

// Endpoint is a TCP listener.
type Endpoint struct {
	// Listen is HOST:PORT.
	Listen string
	// Advertise is HOST or HOST:PORT as its clients reach it, if that differs.
	Advertise string
}

// ValidateDHCP checks c.DHCP, and that the listeners that it needs are there.
func (c Config) ValidateDHCP() error {
	if err := c.DHCP.Validate(); err != nil {
		return err
	}
	if c.DHCP.Enabled() && c.Boot.Listen == "" {
		return errors.New("--dhcp needs --boot-listen, from which machines fetch the agent")
	}
	// A listener that cannot be resolved or advertised is reported when it is opened.
	if bound, err := net.ResolveTCPAddr("tcp", c.Boot.Listen); err == nil && c.DHCP.IPv6() {
		bound.Port = cmp.Or(bound.Port, 1) // the kernel will pick one
		address, _ := advertised(c.Boot.Advertise, bound, net.InterfaceAddrs)
		if a, _ := netip.ParseAddrPort(address); a.Addr().Is4() {
			return fmt.Errorf("a machine that boots over IPv6 cannot reach the boot listener at %s; give --boot-listen or --boot-advertise an IPv6 address", a.Addr())
		}
	}
	return nil
}

// UDPPorts returns the ports that are opened on DHCP.Interface.
func (c Config) UDPPorts() []int {
	switch c.DHCP.Mode {
	case dhcp.TFTP:
		return []int{netboot.TFTPPort}
	case dhcp.Proxy:
		return []int{int(dhcp.ServerPort), netboot.TFTPPort, int(dhcp.ProxyPort)}
	case dhcp.Full:
		if c.DHCP.IPv6() {
			return []int{int(dhcp.Server6Port), netboot.TFTPPort}
		}
		return []int{int(dhcp.ServerPort), netboot.TFTPPort}
	default:
		return nil
	}
}

// port is a TCP or UDP port that a Config asks for.
type port struct {
	// setting is the flag that opens the port. address is HOST:PORT, or INTERFACE:PORT for UDP.
	setting, address string
	// udp is the number of a UDP port, and zero for a TCP port.
	udp int
}

func (p port) String() string {
	if p.udp != 0 {
		return "udp " + p.address
	}
	return "tcp " + p.address
}

func (c Config) ports() []port {
	ports := slices.DeleteFunc([]port{
		{setting: "listen", address: c.API.Listen}, {setting: "boot-listen", address: c.Boot.Listen},
		{setting: "agent-listen", address: c.Agent.Listen}, {setting: "metrics-listen", address: c.MetricsListen},
		{setting: "ready-listen", address: c.Ready.Listen}, {setting: "ironic-listen", address: c.Ironic.Listen},
	}, func(p port) bool { return p.address == "" })
	for _, udp := range c.UDPPorts() {
		ports = append(ports, port{setting: "dhcp", address: fmt.Sprintf("%s:%d", c.DHCP.Interface, udp), udp: udp})
	}
	return ports
}

// maxSocketPath is the longest path of a Unix socket on Linux.
const maxSocketPath = 107

// socketPath returns where the API's Unix socket is.
func socketPath(dataDir string) string { return filepath.Join(dataDir, "hostd.sock") }

// imageRoots adds the authorities in a PEM file to the system's.
func imageRoots(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--image-ca: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
		return nil, fmt.Errorf("--image-ca: %s holds no PEM certificate", path)
	}
	return roots, nil
}
