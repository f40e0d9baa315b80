package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

const (
	// usualBoot is how long a server's firmware can take to start.
	usualBoot = 10 * time.Minute
	// usualLogin is how long a slow BMC takes to say who it is.
	usualLogin = 30 * time.Second
)

func (a *account) working() {
	step := a.Life.Task.Step
	if step == statemachine.StepConnect && a.Now.Sub(a.out.Since) > usualLogin {
		// A BMC that drops packets gives no error until the call times out.
		a.say(api.CauseBMCUnreachable, api.SeverityWarning, "The BMC has not finished answering hostd's login.")
		a.tryProbe("Run this on hostd's machine, to see how far a connection gets")
		return
	}
	a.say(api.CauseWorking, api.SeverityWorking, cmp.Or(step.Doing(), "hostd is at the step "+a.out.Step)+".")
	if step.InAgent(a.Env.Driver) {
		a.try("Follow the agent's log", "logs", "-f")
	}
}

// booting explains a wait for the agent by what has not happened yet.
func (a *account) booting() {
	a.bootCause(a.out.Boot)
	a.out.Severity = api.SeverityWarning
	switch reboots := a.Life.Task.Reboots; {
	case a.Env.Driver.ByHand() && a.out.Boot == api.BootPrepared:
		a.out.Severity = api.SeverityBlocked
		a.out.Summary += " The host has no BMC, so someone has to boot it from the network."
	case reboots > 0:
		a.detail("This is boot number %d: hostd gave the last one up, and started again.", reboots+1)
	case a.Now.Sub(a.out.Since) < usualBoot:
		a.out.Severity = api.SeverityWorking
		a.detail("That can be normal so far: a server takes up to %d minutes to start.", usualBoot/time.Minute)
	}
	if a.Env.Driver.Power && a.Life.Power == api.PowerUnknown {
		a.detail("The BMC has stopped answering since it powered the machine on.")
	}
}

func (a *account) bootCause(stage api.BootStage) {
	say := func(cause api.Cause, summary string) { a.out.Cause, a.out.Summary = cause, summary }
	check := func(format string, args ...any) { a.suggest(fmt.Sprintf(format, args...), "") }
	boot := a.listener("boot", a.BootURL)
	switch {
	case stage == api.BootFileFetched:
		say(api.CauseAgentNeverCalled, "The kernel or the ISO was fetched, but the agent has not called in.")
		check("Check that the machine gets an address, and can reach %s", a.listener("agent", a.AgentURL))
		check("Check that the ramdisk has a driver for the NIC, and that Secure Boot accepts its kernel")
	case stage == api.BootAgentCalled:
		say(api.CauseAgentLost, "The agent called in, and has been silent since.")
		a.try("Read its last words", "logs", "")
	case a.Env.Driver.Boot == api.BootByVirtualMedia:
		say(api.CauseMediaNeverFetched, "The BMC says that the agent's ISO is inserted, but has not fetched it.")
		check("Check that the BMC can reach %s, and is licensed for virtual media", boot)
		a.suggestReset()
	case a.Env.Driver.Boot == api.BootByHTTP:
		say(api.CauseMediaNeverFetched, "The firmware was told to boot the agent's ISO over HTTP, but has not fetched it.")
		check("Check that HTTP boot is on in the firmware, and that the machine gets an address and can reach %s", boot)
	case stage == api.BootDHCPSeen:
		say(api.CauseNetworkBootStalled, "The machine's DHCP request was seen, but hostd offered it no boot loader.")
		check("Read hostd's log, which says why: the range may be full, or the ramdisk may lack a loader")
	case stage == api.BootDHCPOffered:
		say(api.CauseNetworkBootStalled, "The machine was offered a boot loader, but has not fetched it.")
		check("Check that the machine gets an address, and that no firewall blocks TFTP")
	case stage == api.BootLoaderFetched:
		say(api.CauseNetworkBootStalled, "The boot loader was fetched, but has not asked for its script.")
		check("Check that the machine can reach %s", boot)
		a.try("If the firmware enforces Secure Boot, say so", "set", "--secure-boot")
	case stage == api.BootScriptFetched:
		say(api.CauseNetworkBootStalled, "The boot script was fetched, but the kernel has not been.")
		check("Check that the machine can reach %s", boot)
	case a.ServesDHCP:
		say(api.CauseNoDHCPRequest, "hostd has seen no DHCP request from the machine.")
		check("Check that network boot is on for the NIC, and that its cable, VLAN or relay leads to hostd's --dhcp-interface")
		a.suggestMAC()
	default:
		say(api.CauseNoBootRequest, "The machine has not asked hostd for its boot script.")
		a.detail("hostd serves no DHCP here, so it cannot see whether the machine asked for an address.")
		check("Check in your DHCP server's log that the machine asks, and is sent to /ipxe/MAC on %s; or start hostd with --dhcp proxy", boot)
		a.suggestMAC()
	}
	a.tryConsole()
}

func (a *account) suggestMAC() {
	if mac := a.Host.Spec.MAC; mac != "" {
		a.try("If "+mac+" is not the NIC that boots, give the right one", "set", "--mac MAC")
	} else {
		a.try("Name the NIC that boots", "set", "--mac MAC")
	}
}

func (a *account) suggestReset() {
	if !a.Confined && !a.Life.InRounds() && !a.Life.Unsettled.Flashing {
		a.suggest("If the BMC is stuck, restart it", command("bmc", "reset", a.Host.Ref, ""))
	}
}
