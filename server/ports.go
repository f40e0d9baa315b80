package server

import (
	"slices"
	"strconv"
)

// port is one that the settings ask for.
type port struct {
	// setting is the flag that opens it.
	setting, address string
	// UDP is served on one interface.
	device string
	udp    int
}

func (p port) String() string {
	if p.udp != 0 {
		return "udp " + p.device + ":" + strconv.Itoa(p.udp)
	}
	return "tcp " + p.address
}

func (c Config) ports() []port {
	ports := slices.DeleteFunc([]port{
		{setting: "listen", address: c.API.Listen}, {setting: "boot-listen", address: c.Boot.Listen},
		{setting: "agent-listen", address: c.Agent.Listen}, {setting: "metrics-listen", address: c.MetricsListen},
	}, func(p port) bool { return p.address == "" })
	for _, udp := range c.UDPPorts() {
		ports = append(ports, port{setting: "dhcp", device: c.DHCP.Interface, udp: udp})
	}
	return ports
}
