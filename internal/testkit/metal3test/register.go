package metal3test

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/ports"
)

// register runs before the work of every state but Deleting, and reports whether that work can go ahead.
func (p *pass) register() bool {
	login, wanted := p.Username+":"+p.Password, p.newNode()
	newLogin := p.tried != login
	p.tried = login
	if other := p.find(); other != "" {
		return p.fail(inRegistration, "the boot MAC address is that of the node "+other)
	}
	var patch nodes.UpdateOpts
	if p.node == nil {
		created, err := nodes.Create(p.t.Context(), p.client, wanted).Extract()
		if gophercloud.ResponseCodeIs(err, http.StatusConflict) { // the last node of that name has yet to go
			return p.wait()
		}
		p.check(err)
		p.node, p.inMaintenance = created, false
	} else if newLogin || !slices.Equal(addresses(p.node.DriverInfo), addresses(wanted.DriverInfo)) {
		patch = append(patch, nodes.UpdateOperation{Op: nodes.AddOp, Path: "/driver_info", Value: wanted.DriverInfo})
	}
	p.NodeID = p.node.UUID
	p.addPorts()
	want := values{"name": p.nodeName()}
	if p.RamdiskNetwork != nil {
		want["network_data"] = p.RamdiskNetwork
	}
	p.patch(append(patch, p.differences(want)...))

	switch {
	case p.is(nodes.Enroll) && p.node.LastError != "" && !newLogin && p.failed != inRegistration:
		return p.fail(inRegistration, p.node.LastError)
	case p.is(nodes.Enroll):
		return p.ask(nodes.TargetManage)
	case p.is(nodes.Verifying):
		return p.wait()
	case !p.is(nodes.CleanWait, nodes.DeployWait):
		p.configure()
	}
	if p.failed == inRegistration || newLogin {
		p.failed = ""
	}
	return true
}

// addresses lists the BMC's addresses in driver_info. The operator compares any one of them.
func addresses(info map[string]any) (found []string) {
	for key, value := range info {
		if strings.HasSuffix(key, "_address") {
			found = append(found, key+"="+jsonOf(value))
		}
	}
	return found
}

// find looks for the host's node. It returns the name of another host's node that has the boot MAC address, or "".
func (p *pass) find() string {
	for _, id := range []string{p.NodeID, p.nodeName(), p.Name} {
		if p.node = p.get(id); p.node != nil {
			return ""
		}
	}
	if p.BootMAC != "" {
		if found := p.ports(ports.ListOpts{Address: p.BootMAC}); len(found) > 0 {
			if p.node = p.get(found[0].NodeUUID); p.node == nil {
				p.t.Fatalf("the operator would look for ever for the node of the port %+v", found[0])
			}
			return p.node.Name
		}
	}
	return ""
}

func (p *pass) newNode() nodes.CreateOpts {
	bmc, err := url.Parse(p.BMC)
	p.check(err)
	kind, protocol, _ := strings.Cut(bmc.Scheme, "+")
	n := nodes.CreateOpts{
		Name: p.nodeName(), Driver: "redfish", BootInterface: "ipxe", FirmwareInterface: "redfish", RAIDInterface: "redfish", InspectInterface: "agent",
		DisablePowerOff: new(false), Properties: map[string]any{"capabilities": p.capabilities(), "cpu_arch": "x86_64"},
		DriverInfo: map[string]any{
			"redfish_address": cmp.Or(protocol, "https") + "://" + bmc.Host, "redfish_system_id": bmc.Path,
			"redfish_username": p.Username, "redfish_password": p.Password, "redfish_verify_ca": false,
		},
	}
	switch kind {
	case "redfish-virtualmedia":
		n.BootInterface = "redfish-virtual-media"
	case "redfish-uefihttp":
		n.BootInterface = "redfish-https"
	case "idrac-virtualmedia":
		const dell = "idrac-redfish"
		n.Driver, n.BootInterface = "idrac", dell+"-virtual-media"
		n.BIOSInterface, n.ManagementInterface, n.PowerInterface, n.RAIDInterface, n.VendorInterface = dell, dell, dell, dell, dell
	case "ipmi":
		n.Driver, n.FirmwareInterface, n.RAIDInterface = "ipmi", "", "no-raid"
		n.DriverInfo = map[string]any{
			"ipmi_address": bmc.Hostname(), "ipmi_port": bmc.Port(), "ipmi_priv_level": "ADMINISTRATOR",
			"ipmi_username": p.Username, "ipmi_password": p.Password, "ipmi_verify_ca": false,
		}
	}
	if p.deployed {
		n.DeployInterface = p.deployInterface()
	}
	return n
}

func (p *pass) capabilities() string {
	if p.SecureBoot {
		return "boot_mode:uefi,secure_boot:true"
	}
	return "boot_mode:uefi"
}

func (p *pass) ports(which ports.ListOpts) []ports.Port {
	which.Fields = []string{"node_uuid", "uuid", "address"}
	page, err := ports.List(p.client, which).AllPages(p.t.Context())
	p.check(err)
	found, err := ports.ExtractPorts(page)
	p.check(err)
	return found
}

// addPorts makes a port of the boot MAC address, and of each NIC that an inspection found.
func (p *pass) addPorts() {
	boots := map[string]bool{}
	if p.Hardware != nil {
		found, err := p.Hardware.PluginData.AsStandardData()
		p.check(err)
		for _, nic := range p.Hardware.Inventory.Interfaces {
			boots[nic.MACAddress] = found.AllInterfaces[nic.Name].PXEEnabled
		}
	}
	if p.BootMAC != "" {
		boots[strings.ToLower(p.BootMAC)] = true
	}
	for _, port := range p.ports(ports.ListOpts{NodeUUID: p.NodeID}) {
		delete(boots, port.Address)
	}
	for mac, pxe := range boots {
		if taken := p.ports(ports.ListOpts{Address: mac}); len(taken) > 0 {
			p.t.Fatalf("the operator would fail to register %s on every pass, since %s is a port of the node %s", p.Name, mac, taken[0].NodeUUID)
		}
		p.check(ports.Create(p.t.Context(), p.client, ports.CreateOpts{NodeUUID: p.NodeID, Address: mac, PXEEnabled: &pxe}).Err)
	}
}

// configure names a ramdisk as the operator has to, at a port where nothing listens.
func (p *pass) configure() {
	p.set(values{
		"automated_clean": !p.CleaningDisabled, "properties/capabilities": p.capabilities(), "properties/cpu_arch": "x86_64",
		"driver_info/deploy_kernel": "http://127.0.0.1:1/ipa.kernel", "driver_info/deploy_ramdisk": "http://127.0.0.1:1/ipa.initramfs",
		"driver_info/deploy_iso": nil, "driver_info/kernel_append_params": "%default% console=ttyS0",
	})
	p.readFirmware()
}

func (p *pass) adopt() bool {
	switch {
	case p.is(nodes.AdoptFail) && p.failed != inAdoption:
		return p.fail(inAdoption, p.node.LastError)
	case p.is(nodes.Manageable, nodes.AdoptFail):
		return p.ask(nodes.TargetAdopt)
	case p.is(nodes.Active) && p.node.Maintenance:
		return p.setMaintenance(false)
	}
	return true
}

// remove deletes the node, and reports whether it has gone.
func (p *pass) remove() bool {
	force := p.ForceDetach && p.State != Deleting
	switch p.node = p.get(p.NodeID); {
	case p.node == nil:
		return true
	case force && p.is(nodes.DeployWait):
		return p.ask(nodes.TargetDeleted)
	case force && p.is(cancellable...):
		return p.ask(nodes.TargetAbort)
	case p.is(cancellable...), p.is(nodes.Verifying, nodes.Deleting):
		return false
	case p.is(nodes.Manageable, nodes.Available):
		p.set(values{"instance_uuid": nil})
	case !p.is(nodes.Enroll) && !p.node.Maintenance:
		return p.setMaintenance(true)
	}
	p.check(nodes.Delete(p.t.Context(), p.client, p.NodeID).ExtractErr())
	return false
}
