package metal3test

import (
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
)

// followOnline gives the machine the power that the spec asks for, and reports whether it has that.
func (p *pass) followOnline() (done bool) {
	on := p.node.PowerState == string(nodes.PowerOn)
	switch p.Reboot = p.Reboot && on; {
	case p.working && !p.service():
	case p.Reboot, !p.Online && p.State != Available && p.count == 0:
		done = p.power(nodes.SoftPowerOff)
	case !p.Online:
		done = p.power(nodes.PowerOff)
	case on || p.State == Available || p.service():
		done = p.power(nodes.PowerOn)
	}
	if done {
		p.failed, p.count = "", 0
	}
	return done
}

// power reports whether the machine has reached a target.
func (p *pass) power(target nodes.TargetPowerState) bool {
	goal, n := strings.TrimPrefix(string(target), "soft "), p.node
	switch excused := target != nodes.PowerOn && strings.Contains(n.LastError, "aborted"); {
	case n.PowerState == goal:
		return true
	case n.TargetPowerState == goal:
		return p.wait()
	case n.LastError != "" && p.failed != inPower && !excused:
		return p.fail(inPower, n.LastError)
	case n.TargetProvisionState != "":
		return p.wait()
	}
	request := nodes.PowerStateOpts{Target: target}
	if p.failed == inPower {
		request.Target = nodes.TargetPowerState(goal)
	}
	if request.Target == nodes.SoftPowerOff {
		request.Timeout = 180
	}
	p.check(nodes.ChangePowerState(p.t.Context(), p.client, p.NodeID, request).ExtractErr())
	p.switched = true
	return p.wait()
}

func (p *pass) powerOffForDelete() bool {
	switch {
	case p.is(nodes.InspectWait), p.is(nodes.CleanWait) && p.CleaningDisabled:
		return p.ask(nodes.TargetAbort)
	case p.is(nodes.CleanWait):
		return p.wait()
	}
	return p.power(nodes.PowerOff)
}
