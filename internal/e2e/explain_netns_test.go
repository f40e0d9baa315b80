//go:build e2e

package e2e

import (
	"net"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestNetnsExplainNoDHCPRequest(t *testing.T) {
	if !insideNewNetns(t) {
		return
	}
	netnsShell(t, "ip link set lo up")
	s := startSite(t, sim.Config{}, "--dhcp", "proxy", "--dhcp-interface", "lo")
	h := s.rack.Hosts[0]
	s.fault(h, sim.Faults{Machine: sim.MachineFaults{NoNetworkBoot: true}})
	s.ctl("host", "add", h.Name, "--bmc", h.NetworkBMC, "--mac", h.MAC, "--username", sim.Username, "--password-file", s.rack.PasswordFile)
	s.explained(h.Name, api.CauseNoDHCPRequest)
	s.expect(0, "has seen no DHCP request", "host", "explain", h.Name)

	udp := must(net.ListenPacket("udp4", "127.0.0.1:0"))(t)
	defer udp.Close()
	discover := must(dhcpv4.NewDiscovery(must(net.ParseMAC(h.MAC))(t),
		dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient")), dhcpv4.WithOption(dhcpv4.OptClientArch(iana.EFI_X86_64))))(t)
	must(udp.WriteTo(discover.ToBytes(), &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 67}))(t)
	s.explained(h.Name, api.CauseNetworkBootStalled)
}
