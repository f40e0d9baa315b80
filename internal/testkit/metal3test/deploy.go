package metal3test

import (
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
)

func (p *pass) provision() bool {
	switch {
	case p.is(nodes.Active):
		p.deployed, p.failedDeploys = true, 0
		return true
	case p.is(nodes.Manageable):
		return p.ask(nodes.TargetProvide)
	case p.is(nodes.CleanFail):
		return p.ask(nodes.TargetManage)
	case p.is(nodes.DeployFail) && len(p.differences(p.imageValues())) > 0:
		p.t.Fatalf("the operator would take the image for a new one, and deploy it for ever; the node has %v", p.node.InstanceInfo)
	case p.is(nodes.DeployFail):
		p.failedDeploys++
		return p.fail(inProvisioning, p.node.LastError)
	case p.is(nodes.Available):
		return p.deploy()
	case !p.is(nodes.CleanWait, nodes.DeployWait):
		return p.unexpected()
	}
	return p.wait()
}

func (p *pass) deployInterface() string {
	switch {
	case p.CustomDeploy != "":
		return "custom-agent"
	case p.Image.Format == LiveISO:
		return "ramdisk"
	}
	return ""
}

// imageValues has the keys of instance_info that name the image, and removes those of other kinds.
func (p *pass) imageValues() values {
	given := map[string]string{"image_source": p.Image.URL, "image_disk_format": p.Image.Format, "image_checksum": p.Image.Checksum}
	if p.Image.Format == LiveISO {
		given = map[string]string{"boot_iso": p.Image.URL}
	} else if p.Image.ChecksumType != "" {
		given["image_checksum"], given["image_os_hash_algo"], given["image_os_hash_value"] = "", p.Image.ChecksumType, p.Image.Checksum
	}
	want := values{}
	for key := range strings.FieldsSeq("boot_iso image_source image_disk_format image_checksum image_os_hash_algo image_os_hash_value") {
		if want["instance_info/"+key] = nil; given[key] != "" {
			want["instance_info/"+key] = given[key]
		}
	}
	return want
}

func (p *pass) deploy() bool {
	want := p.imageValues()
	want["instance_uuid"], want["driver_info/force_persistent_boot_device"] = p.UID, "Default"
	want["instance_info/capabilities"], want["instance_info/root_device"] = map[string]string{}, map[string]string{"name": "s== /dev/sda"}
	if p.SecureBoot {
		want["instance_info/capabilities"] = map[string]string{"secure_boot": "true"}
	}
	if p.RootDevice != nil {
		want["instance_info/root_device"] = p.RootDevice
	}
	if kind := p.deployInterface(); kind != "" {
		want["deploy_interface"] = kind
	} else if p.node.DeployInterface == "ramdisk" || p.node.DeployInterface == "custom-agent" {
		p.patch(p.differences(values{"deploy_interface": nil}))
	}
	p.set(want)

	valid, err := nodes.Validate(p.t.Context(), p.client, p.NodeID).Extract()
	p.check(err)
	if !valid.Boot.Result || !valid.Deploy.Result {
		p.failedDeploys++
		return p.fail(inProvisioning, valid.Boot.Reason+valid.Deploy.Reason)
	}
	return p.askWith(nodes.ProvisionStateOpts{Target: nodes.TargetActive, ConfigDrive: p.configDrive()})
}

func (p *pass) configDrive() (drive nodes.ConfigDrive) {
	if p.Image.Format == LiveISO {
		return drive
	}
	drive.MetaData = map[string]any{"uuid": p.UID, "metal3-namespace": "metal3"}
	for _, key := range []string{"name", "metal3-name", "local-hostname", "local_hostname"} {
		drive.MetaData[key] = p.Name
	}
	if drive.NetworkData = p.NetworkData; p.UserData != "" {
		drive.UserData = p.UserData
	}
	return drive
}

func (p *pass) deprovision() bool {
	switch {
	case p.is(nodes.Available):
		p.deployed = false
		return true
	case p.is(nodes.Error, nodes.CleanFail) && p.failed != inProvisioning:
		return p.fail(inProvisioning, p.node.LastError)
	case p.is(nodes.CleanFail):
		return p.ask(nodes.TargetManage)
	case p.is(nodes.Manageable):
		return p.ask(nodes.TargetProvide)
	case p.is(nodes.Active, nodes.DeployFail, nodes.DeployWait, nodes.Error):
		p.set(values{"automated_clean": !p.CleaningDisabled})
		return p.ask(nodes.TargetDeleted)
	case !p.is(nodes.Deleting, nodes.CleanWait):
		return p.unexpected()
	}
	return p.wait()
}
