package redfish

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/sshconsole"
	"github.com/hostd-project/hostd/drivers/ipmi"
)

// consoleProtocol is what carries a console, since Redfish only describes one. It is spelled as Redfish does.
type consoleProtocol string

const (
	byIPMI consoleProtocol = "IPMI"
	bySSH  consoleProtocol = "SSH"
)

const (
	ipmiPort, sshPort = 623, 22
	// openBMCPort is the console itself on OpenBMC, whose older versions do not say so.
	openBMCPort = 2200
)

// consoleCommands start the console from each maker's command line, unless the BMC names its own.
var consoleCommands = map[maker]string{
	makerDell: "console com2", "HPE": "vsp", "Lenovo": "console 1", makerSupermicro: "cd system1/sol1; start", "Cisco": "connect host",
}

var plainCommand = regexp.MustCompile(`^[ -~]+$`)

// hostConsole is one protocol of a system's SerialConsole.
type hostConsole struct {
	ServiceEnabled       toggle
	Port                 number
	SharedWithManagerCLI bool
	ConsoleEntryCommand  string
}

// managerService is a manager's SerialConsole or CommandShell. Dell lists its ways to the console only under the second.
type managerService struct {
	ServiceEnabled        bool
	ConnectTypesSupported []consoleProtocol
}

type networkService struct {
	ProtocolEnabled toggle
	Port            number
}

// consoleFacts is what a BMC says about its console. No host name is read, so that none can be followed.
type consoleFacts struct {
	vendor vendorInfo
	system struct {
		SerialConsole struct{ IPMI, SSH hostConsole }
	}
	manager struct {
		SerialConsole, CommandShell managerService
		NetworkProtocol             link
	}
	network struct{ IPMI, SSH, HTTP, HTTPS networkService }
	// hosts counts the BMC's systems that can boot, unless the address says which console to use.
	hosts int
}

// consoleRoute is one way to the console, on the host of the BMC's address.
type consoleRoute struct {
	protocol consoleProtocol
	port     int
	// command is empty if the port is the console itself. Semicolons separate its lines.
	command string
}

// Console attaches by the best way that the BMC offers.
func (h *handle) Console(ctx context.Context, keys io.Reader, screen io.Writer) error {
	ways, err := h.ConsoleWays(ctx)
	if err != nil {
		return err
	}
	return ways[0].Console.Console(ctx, keys, screen)
}

// ConsoleWays puts IPMI first: it has no command line behind it, and needs no host key.
func (h *handle) ConsoleWays(ctx context.Context) (ways []drivers.ConsoleWay, err error) {
	err = h.callOnSystem(ctx, "find the serial console", func(ctx context.Context, sys system) error {
		facts, err := h.readConsoleFacts(ctx, sys)
		if err != nil {
			return err
		}
		routes, err := facts.routes(h.wire.address)
		for _, r := range routes {
			console, err := h.consoleBy(r)
			if err != nil {
				return err
			}
			ways = append(ways, drivers.ConsoleWay{Name: string(r.protocol), Shell: r.command != "", Console: console})
		}
		return err
	})
	return ways, err
}

func (h *handle) consoleBy(r consoleRoute) (drivers.Console, error) {
	a, login := h.wire.address, h.session.key.login
	hostPort := net.JoinHostPort(a.host, strconv.Itoa(r.port))
	if r.protocol == bySSH {
		var commands []string
		for line := range strings.SplitSeq(r.command, ";") {
			if line = strings.TrimSpace(line); line != "" {
				commands = append(commands, line)
			}
		}
		return sshconsole.Console{
			Address: hostPort, Login: login, Commands: commands, TrustKey: h.trustSSHKey, Permit: h.wire.permit, OpenTimeout: h.driver.limits.request,
		}, nil
	}
	m, err := ipmi.New().Open(drivers.Target{
		Address: &url.URL{Scheme: "ipmi", Host: hostPort, RawQuery: a.ipmiOptions}, Login: login, IPMIKey: h.ipmiKey, Permit: h.wire.permit,
	})
	if err != nil {
		return nil, err
	}
	return m.(drivers.Console), nil // it holds nothing between calls, so it needs no Close
}

// readConsoleFacts leaves out what the BMC declines to show.
func (h *handle) readConsoleFacts(ctx context.Context, sys system) (f consoleFacts, err error) {
	if f.vendor, err = h.readVendor(ctx, sys); err != nil {
		return f, err
	}
	if err = getOptional(ctx, h, sys.path, &f.system); err == nil {
		err = getOptional(ctx, h, f.vendor.managerPath, &f.manager)
	}
	if err == nil {
		err = getOptional(ctx, h, f.manager.NetworkProtocol.Path, &f.network)
	}
	if err != nil || h.wire.address.console.protocol != "" {
		return f, err
	}
	all, err := h.systems(ctx)
	f.hosts = len(hostsAmong(all))
	return f, err
}

func getOptional[T any](ctx context.Context, h *handle, path string, into *T) (err error) {
	if path != "" {
		if *into, err = get[T](ctx, h, path); declined(err) {
			return nil
		}
	}
	return err
}

// routes returns the ways to try, best first.
func (f consoleFacts) routes(a address) ([]consoleRoute, error) {
	own, wanted := f.system.SerialConsole, a.console
	sol := consoleRoute{protocol: byIPMI, port: portOr(own.IPMI.Port, portOr(f.network.IPMI.Port, ipmiPort))}
	ssh, knowsSSH := f.sshRoute()
	sshSwitch := f.network.SSH
	if ssh.command == "" { // that switch is for the command line
		sshSwitch = networkService{}
	}

	var routes []consoleRoute
	if wanted.protocol == byIPMI || wanted.protocol == "" && f.offers(byIPMI, own.IPMI, f.network.IPMI) {
		routes = append(routes, sol)
	}
	if knowsSSH && (wanted.protocol == bySSH || wanted.protocol == "" && f.offers(bySSH, own.SSH, sshSwitch)) {
		routes = append(routes, ssh)
	}
	const option = "add ?console=ipmi:PORT or ?console=ssh:PORT to its address"
	switch {
	case f.hosts > 1:
		return nil, failf(api.CodeNotConfigured, "the BMC has %d systems, so its console could be another one's; if this one has a port of its own, %s", f.hosts, option)
	case len(routes) == 0 && knowsSSH:
		return nil, failf(api.CodeNotConfigured, "the BMC offers it by neither IPMI nor SSH; in its settings, turn on IPMI over LAN and Serial over LAN, or SSH")
	case len(routes) == 0:
		return nil, failf(api.CodeNotConfigured, "the BMC names no way to it by SSH; in its settings, turn on IPMI over LAN and Serial over LAN")
	case wanted.port != 0:
		routes[0].port = wanted.port
	case f.isForwarded(a):
		// The password would go to the gateway's own SSH.
		return nil, failf(api.CodeNotConfigured, "port %s is not the BMC's own, so the ports that it names may be another machine's; %s", a.port, option)
	}
	return routes, nil
}

// offers holds if something says that a protocol is on, and no switch that it is off.
func (f consoleFacts) offers(p consoleProtocol, own hostConsole, network networkService) bool {
	lists := func(s managerService) bool { return s.ServiceEnabled && slices.Contains(s.ConnectTypesSupported, p) }
	on := lists(f.manager.SerialConsole) || lists(f.manager.CommandShell)
	for _, enabled := range []*bool{own.ServiceEnabled.on, network.ProtocolEnabled.on} {
		if enabled != nil && !*enabled {
			return false
		}
		on = on || enabled != nil
	}
	return on
}

// sshRoute returns false if SSH would lead to a command line whose command for the console is not known.
func (f consoleFacts) sshRoute() (consoleRoute, bool) {
	own, shellPort := f.system.SerialConsole.SSH, portOr(f.network.SSH.Port, sshPort)
	r := consoleRoute{protocol: bySSH, port: portOr(own.Port, shellPort), command: cmp.Or(own.ConsoleEntryCommand, consoleCommands[f.vendor.maker])}
	// To take a command line for the console would hand it to a tenant, so any doubt counts against that.
	mayBeShell := r.port == shellPort || r.port == sshPort || (f.network.SSH.Port == 0 && r.port != openBMCPort)
	switch shared := own.SharedWithManagerCLI || own.ConsoleEntryCommand != ""; {
	case !shared && !mayBeShell:
		return consoleRoute{protocol: bySSH, port: r.port}, true
	case !shared && makerOf(f.vendor.model) == "OpenBMC":
		return consoleRoute{protocol: bySSH, port: openBMCPort}, true
	}
	return r, len(r.command) <= 256 && plainCommand.MatchString(r.command) && strings.Trim(r.command, "; ") != ""
}

// isForwarded reports whether the address has a port that the BMC does not serve Redfish on, as through a tunnel.
func (f consoleFacts) isForwarded(a address) bool {
	own := f.network.HTTPS
	if a.protocol == "http" {
		own = f.network.HTTP
	}
	return a.port != standardPort(a.protocol) && a.port != strconv.Itoa(portOr(own.Port, 0))
}

func portOr(named number, standard int) int {
	if named < 1 || named > 65535 {
		return standard
	}
	return int(named)
}

// parseConsoleOption reads the value of an address's ?console=.
func parseConsoleOption(value string) (r consoleRoute, ok bool) {
	name, portText, hasPort := strings.Cut(value, ":")
	port, err := strconv.ParseUint(portText, 10, 16)
	r = consoleRoute{protocol: consoleProtocol(strings.ToUpper(name)), port: int(port)}
	return r, (r.protocol == byIPMI || r.protocol == bySSH) && (!hasPort || err == nil && port != 0)
}
