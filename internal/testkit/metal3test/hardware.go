package metal3test

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
)

func (p *pass) inspect() bool {
	switch {
	case p.is(nodes.Available):
		return p.ask(nodes.TargetManage)
	case p.is(nodes.InspectWait):
		return p.wait()
	case p.is(nodes.InspectFail) && p.failed != inInspection && !strings.Contains(p.node.LastError, "aborted"):
		return p.fail(inInspection, p.node.LastError)
	case p.is(nodes.Manageable) && p.InspectAgain:
		p.InspectAgain = false
	case p.is(nodes.Manageable):
		found, err := nodes.GetInventory(p.t.Context(), p.client, p.NodeID).Extract()
		if !gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			p.check(err)
			p.Hardware = found
			return true
		}
	case !p.is(nodes.InspectFail):
		return p.unexpected()
	}
	p.set(values{"inspect_interface": map[bool]string{false: "agent", true: "redfish"}[p.FastInspection]})
	return p.ask(nodes.TargetInspect)
}

func (p *pass) readFirmware() {
	settings, err := nodes.ListBIOSSettings(p.t.Context(), p.client, p.NodeID, nodes.ListBIOSSettingsOpts{Detail: true}).Extract()
	p.check(err)
	components, err := nodes.ListFirmware(p.t.Context(), p.client, p.NodeID).Extract()
	p.check(err)
	p.Settings, p.Versions = map[string]string{}, map[string]string{}
	for _, s := range settings {
		p.Settings[s.Name] = s.Value
	}
	for _, c := range components {
		p.Versions[c.Component] = c.CurrentVersion
	}
}

// serviceSteps changes the settings that differ from what the node lists, and flashes what has not been flashed.
func (p *pass) serviceSteps() (steps []nodes.CleanStep) {
	var settings, updates []map[string]string
	for name, value := range p.BIOS {
		if have, listed := p.Settings[name]; listed && have != value {
			settings = append(settings, map[string]string{"name": name, "value": value})
		}
	}
	for component, url := range p.Firmware {
		if p.applied.firmware[component] != url {
			updates = append(updates, map[string]string{"component": component, "url": url})
		}
	}
	if settings != nil {
		steps = append(steps, nodes.CleanStep{Interface: nodes.InterfaceBIOS, Step: "apply_configuration", Args: map[string]any{"settings": settings}})
	}
	if updates != nil {
		steps = append(steps, nodes.CleanStep{Interface: nodes.InterfaceFirmware, Step: "update", Args: map[string]any{"settings": updates}})
	}
	return steps
}

func (p *pass) wantsVolumes() bool { return p.RAID != nil && jsonOf(p.RAID) != jsonOf(p.applied.raid) }

func (p *pass) cleanSteps() (steps []nodes.CleanStep) {
	if p.wantsVolumes() {
		steps = []nodes.CleanStep{{Interface: nodes.InterfaceRAID, Step: "delete_configuration"}, {Interface: nodes.InterfaceRAID, Step: "create_configuration"}}
	}
	return append(steps, p.serviceSteps()...)
}

func (p *pass) prepare() bool {
	switch steps := p.cleanSteps(); {
	case p.is(nodes.CleanWait):
		return p.wait()
	case p.is(nodes.CleanFail) && p.failed != inPreparation:
		p.working = false
		return p.fail(inPreparation, p.node.LastError)
	case p.is(nodes.CleanFail), p.is(nodes.Available) && len(steps) > 0:
		return p.ask(nodes.TargetManage)
	case !p.is(nodes.Manageable, nodes.Available):
		return p.unexpected()
	case p.working:
		p.working, p.applied.firmware, p.applied.raid = false, maps.Clone(p.Firmware), slices.Clone(p.RAID)
	case len(steps) > 0:
		if p.wantsVolumes() {
			p.set(values{"raid_interface": p.newNode().RAIDInterface})
			p.check(nodes.SetRAIDConfig(p.t.Context(), p.client, p.NodeID, nodes.RAIDConfigOpts{LogicalDisks: p.RAID}).ExtractErr())
		}
		p.working = true
		return p.askWith(nodes.ProvisionStateOpts{Target: nodes.TargetClean, CleanSteps: steps})
	}
	return true
}

// service runs while a provisioned host is off in a reboot, and reports whether it can be powered on.
func (p *pass) service() bool {
	switch steps := p.serviceSteps(); {
	case p.is(nodes.ServiceWait, nodes.ServiceFail) && len(p.BIOS)+len(p.Firmware) == 0: // the change was withdrawn
		return p.ask(nodes.TargetAbort)
	case p.is(nodes.ServiceWait):
		return p.wait()
	case p.is(nodes.ServiceFail) && p.failed != inService:
		return p.fail(inService, p.node.LastError)
	case !p.is(nodes.Active, nodes.ServiceFail):
		return p.unexpected()
	case p.is(nodes.Active) && p.working:
		p.working, p.applied.firmware = false, maps.Clone(p.Firmware)
	case len(steps) > 0:
		p.working = true
		return p.askWith(nodes.ProvisionStateOpts{Target: nodes.TargetService, ServiceSteps: steps})
	}
	return true
}
