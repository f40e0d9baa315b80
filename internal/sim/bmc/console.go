package bmc

import (
	"cmp"
	"net"
	"strings"
)

// commandLine is how a vendor's SSH leads to the console. Without a prompt, the port is the console itself.
// With the zero value, SSH is off.
type commandLine struct {
	prompt string
	// command starts the console. A semicolon separates two lines. leave is the keys that end it.
	command, leave string
	// onSystem puts the description in the system's SerialConsole, and inShell under the manager's CommandShell only.
	onSystem, inShell bool
	// asks is for a BMC that takes only keyboard-interactive logins, and old for one that has only SHA-1 and CBC.
	asks, old bool
}

func (b *BMC) port() int { return b.listener.Addr().(*net.TCPAddr).Port }

// describeSystemConsole adds the newer of Redfish's two descriptions.
func (b *BMC) describeSystemConsole(system object) {
	cli := b.profile.ssh
	if !cli.onSystem {
		return
	}
	ssh := object{"ServiceEnabled": !b.Faults().NoSSH, "Port": b.port()}
	if cli.prompt != "" {
		ssh["SharedWithManagerCLI"], ssh["ConsoleEntryCommand"] = true, cli.command
	}
	system["SerialConsole"] = object{"MaxConcurrentSessions": 1, "SSH": ssh, "IPMI": object{"ServiceEnabled": b.hasIPMI}}
}

// describeManagerConsole adds the older one, which lists what the BMC could do whether or not it is on.
func (b *BMC) describeManagerConsole(manager object) {
	cli := b.profile.ssh
	manager["NetworkProtocol"] = link(b.profile.networkPath())
	service := object{"ServiceEnabled": true, "MaxConcurrentSessions": 1, "ConnectTypesSupported": []string{"SSH", "IPMI"}}
	switch {
	case cli.inShell:
		manager["CommandShell"], manager["SerialConsole"] = service, object{"ServiceEnabled": false, "ConnectTypesSupported": []string{}}
	case !cli.onSystem:
		manager["SerialConsole"] = service
	}
}

func (b *BMC) networkProtocol() object {
	web, ssh := "HTTP", object{"ProtocolEnabled": false, "Port": 22}
	if b.Certificate() != nil {
		web = "HTTPS"
	}
	if b.profile.ssh.prompt != "" {
		ssh = object{"ProtocolEnabled": !b.Faults().NoSSH, "Port": b.port()}
	}
	return resource(b.profile.networkPath(), "ManagerNetworkProtocol.v1_4_0", "Network protocols", object{
		web: object{"ProtocolEnabled": true, "Port": b.port()}, "IPMI": object{"ProtocolEnabled": b.hasIPMI, "Port": b.port()}, "SSH": ssh,
	})
}

// lines are what has to be typed, in order.
func (c commandLine) lines() []string { return strings.Split(c.command, "; ") }

func (c commandLine) leaveKeys() string { return cmp.Or(c.leave, "\r~.") }
