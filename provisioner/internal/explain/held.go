package explain

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
)

// heldUnregistered explains a held host that is still discovered.
func (a *account) heldUnregistered() {
	switch {
	case a.Host.Status.Node != nil:
		a.say(api.CauseHeld, api.SeverityBlocked, "The node is enrolled, and hostd does not log in to its BMC until Ironic's client asks to manage it.")
		a.suggest("Ask for that", "baremetal node manage "+a.Host.Status.Node.UUID)
	case a.Host.Spec.BMC.Address == "":
		a.say(api.CauseNoBMC, api.SeverityBlocked, "The host is held, and has no BMC address.")
		a.tryAsAdmin("Give it one", "set", "--bmc URL --username USER --password-file FILE")
	default:
		a.say(api.CauseHeld, api.SeverityBlocked, "The host is held, so hostd has not logged in to its BMC.")
		a.try("Log in, and change nothing on the machine", "register", "--wait")
		a.try("Or end the hold, so that hostd enrols it as any other", "set", "--held=false --wait")
	}
}

// addHeld says what a hold means for the host, and who manages it. The hold changes nothing for a claim that has the host already.
func (a *account) addHeld() {
	status := a.Host.Status
	if !a.Host.Spec.Held || a.Claim != nil || a.Life.Deleting() {
		return
	}
	idle := status.State == api.StateAvailable && !a.Life.Busy() && status.Claim == nil
	if idle && a.out.Cause == api.CauseAllWell {
		a.out.Cause = api.CauseHeld
	}
	if node := status.Node; node != nil {
		a.detail("Ironic's client manages it, as the node %s. So it stays held: hostd starts nothing by itself, and no pool uses it.", cmp.Or(node.Name, node.UUID))
		if a.NodeError != "" && !a.Confined { // it can name the site's other hosts
			a.detail("That client was told: %s", a.NodeError)
		}
		if idle {
			a.detail("It waits for that client's next request, such as to inspect, provide or deploy.")
		}
		return
	}
	a.detail("While it is held, hostd does only what it is asked, and no pool, new claim or rollout takes it.")
	switch {
	case !idle:
	case a.Life.MayRunUnknownOS(a.Env.Driver) && !a.Host.Spec.AllowReboot:
		a.detail("The machine may be in use. A provision, a clean or an inspection by the agent would restart it.")
		a.try("Keep what it runs", "adopt", "")
		a.try("Or end the hold, and let hostd reboot it", "set", "--held=false --allow-reboot")
	default:
		a.try("End the hold", "set", "--held=false")
	}
}
