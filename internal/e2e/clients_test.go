//go:build peers

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/httpbasic"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/ports"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// Each test here has one of Ironic's own clients take a node from creation to deletion. docs/ironic.md gives the same settings.

func TestPeerAnsibleDrivesANode(t *testing.T) {
	t.Parallel()
	program, python := openstackTool(t, "ansible-playbook"), openstackTool(t, "python3")
	s := startClientSite(t, basicLogin)
	order, playbook := s.order(), must(filepath.Abs("testdata/clients/playbook.yaml"))(t)
	play := func(tag string) string {
		return s.run([]string{"ANSIBLE_PIPELINING=true"}, program, "-i", "localhost,", "-c", "local",
			"-e", "ansible_python_interpreter="+python, "-e", "@"+s.orderFile(), "--tags", tag, playbook)
	}
	// again repeats a play, and returns its output.
	again := func(tag string) string {
		before := s.machine.Counters()
		out := play(tag)
		if after := s.machine.Counters(); after.Logins != before.Logins || after.DiskWrites != before.DiskWrites || after.Boots != before.Boots {
			t.Errorf("the second run of %s took the machine from %+v to %+v", tag, before, after)
		}
		return out
	}

	play("enrol")
	s.wantInspectedAndUnwritten()
	again("enrol") // which always reports a change, since it inspects, and cannot compare the password

	play("deploy")
	s.wantDeployed(order.Drive)
	expect.Text(t, again("deploy"), "ok=1 ", "changed=0")

	play("retire")
	s.wantUndeployed(order.Drive)
	s.wantDeleted()
	expect.Text(t, again("retire"), "ok=2 ", "changed=0")
}

func TestPeerBaremetalCLIDrivesANode(t *testing.T) {
	t.Parallel()
	program := testtool.Need(t, "/usr/bin/baremetal")
	s := startClientSite(t, basicLogin)
	settings := []string{"OS_AUTH_TYPE=http_basic", "OS_ENDPOINT=" + s.endpoint, "OS_USERNAME=hostd", "OS_PASSWORD=" + s.token, "OS_CACERT=" + s.certificate}
	baremetal := func(args ...string) string { return s.run(settings, program, args...) }
	// For all but manage and inspect the CLI polls every ten seconds, so hostctl does most of the waiting.
	undeploy := func(drive clientDrive) {
		baremetal("node", "undeploy", clientNode)
		s.ctl("host", "wait", clientNode, "--for", "available")
		s.wantUndeployed(drive)
	}
	order := s.order()

	create := []string{"node", "create", "--name", clientNode, "--driver", "redfish", "--boot-interface", "redfish-virtual-media", "-f", "value", "-c", "uuid"}
	for key, value := range order.DriverInfo {
		create = append(create, "--driver-info", key+"="+value)
	}
	baremetal("port", "create", order.MAC, "--node", strings.TrimSpace(baremetal(create...)))
	s.wantOnlyCreated()
	for _, verb := range []string{"manage", "inspect", "provide"} {
		baremetal("node", verb, clientNode, "--wait")
	}
	s.wantInspectedAndUnwritten()

	image := order.InstanceInfo
	setImage := []string{
		"node", "set", clientNode, "--instance-info", "image_source=" + image.Source, "--instance-info", "image_checksum=" + image.Checksum,
		"--instance-info", fmt.Sprintf("root_device=%s", must(json.Marshal(image.RootDevice))(t)),
	}
	baremetal(setImage...)
	baremetal("node", "deploy", clientNode, "--config-drive", string(must(json.Marshal(order.Drive))(t)), "--wait")
	s.wantDeployed(order.Drive)
	undeploy(order.Drive)

	// The CLI packs a folder into a gzipped ISO.
	packed, folder := driveOf("till"), t.TempDir()
	latest := filepath.Join(folder, "openstack", "latest")
	check(t, os.MkdirAll(latest, 0o700))
	saveAs(t, latest, "meta_data.json", string(must(json.Marshal(packed.MetaData))(t)))
	saveAs(t, latest, "user_data", packed.UserData)
	baremetal(setImage...)
	baremetal("node", "deploy", clientNode, "--config-drive", folder)
	s.ctl("host", "wait", clientNode, "--for", "provisioned")
	s.wantDeployed(packed)
	undeploy(packed)

	baremetal("node", "power", "off", clientNode)
	eventually(t, "the machine is off", func() bool { return s.machine.Power() == api.PowerOff })
	baremetal("node", "delete", clientNode)
	s.wantDeleted()
}

// The newer CLI starts from a version that hostd does not serve, and learns the range from the refusal.
func TestPeerNewerBaremetalCLINegotiatesAVersion(t *testing.T) {
	t.Parallel()
	program := openstackTool(t, "baremetal")
	s := startClientSite(t, basicLogin)
	out := s.run([]string{"OS_CLOUD=hostd"}, program, "--debug", "node", "create", "--name", clientNode, "--driver", "redfish")
	expect.Text(t, out, "RESP: [406]", "Negotiated API version is 1.89")
	s.wantOnlyCreated()
}

func TestPeerOpenStackSDKDrivesANode(t *testing.T) {
	t.Parallel()
	python := openstackTool(t, "python3")
	s := startClientSite(t, noLogin)
	script, drive := must(filepath.Abs("testdata/clients/sdk.py"))(t), s.order().Drive
	step := func(name string) { s.run(nil, python, script, s.orderFile(), name) }

	step("create")
	s.wantOnlyCreated()
	step("prepare")
	s.wantInspectedAndUnwritten()
	step("deploy")
	s.wantDeployed(drive)
	step("retire")
	s.wantUndeployed(drive)
	s.wantDeleted()
	expect.Equal(t, "the power after a power-off", s.machine.Power(), api.PowerOff)
}

func TestPeerGophercloudDrivesANode(t *testing.T) {
	t.Parallel()
	s := startClientSite(t, basicLogin)
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	c := must(httpbasic.NewBareMetalHTTPBasic(httpbasic.EndpointOpts{IronicEndpoint: s.endpoint + "/v1", IronicUser: "hostd", IronicUserPassword: s.token}))(t)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(s.certificate))(t))
	c.Microversion, c.HTTPClient.Transport = "1.89", &http.Transport{DialContext: testtool.DialTestServer, TLSClientConfig: &tls.Config{RootCAs: roots}}
	order := s.order()
	move := func(change nodes.ProvisionStateOpts, to nodes.ProvisionState) {
		check(t, nodes.ChangeProvisionState(ctx, c, clientNode, change).ExtractErr())
		check(t, nodes.WaitForProvisionState(ctx, c, clientNode, to))
	}

	// This node boots from the network, by its port.
	info := map[string]any{}
	for key, value := range order.DriverInfo {
		info[key] = value
	}
	node := must(nodes.Create(ctx, c, nodes.CreateOpts{Name: clientNode, Driver: "redfish", BootInterface: "ipxe", DriverInfo: info}).Extract())(t)
	must(ports.Create(ctx, c, ports.CreateOpts{NodeUUID: node.UUID, Address: order.MAC}).Extract())(t)
	s.wantOnlyCreated()
	move(nodes.ProvisionStateOpts{Target: nodes.TargetManage}, nodes.Manageable)
	move(nodes.ProvisionStateOpts{Target: nodes.TargetInspect}, nodes.Manageable)
	found := must(nodes.GetInventory(ctx, c, clientNode).Extract())(t).Inventory
	if len(found.Disks) != 2 || found.Disks[0].Serial != order.InstanceInfo.RootDevice["serial"] || len(found.Interfaces) != 1 || found.Interfaces[0].MACAddress != order.MAC {
		t.Errorf("the inventory is %+v", found)
	}
	move(nodes.ProvisionStateOpts{Target: nodes.TargetProvide}, nodes.Available)
	s.wantInspectedAndUnwritten()

	must(nodes.Update(ctx, c, clientNode, nodes.UpdateOpts{nodes.UpdateOperation{Op: nodes.AddOp, Path: "/instance_info", Value: order.InstanceInfo}}).Extract())(t)
	move(nodes.ProvisionStateOpts{Target: nodes.TargetActive, ConfigDrive: order.Drive}, nodes.Active)
	s.wantDeployed(order.Drive)
	expect.Equal(t, "the node's power", must(nodes.Get(ctx, c, clientNode).Extract())(t).PowerState, string(nodes.PowerOn))
	expect.Equal(t, "copies of the other disk's data", copiesOfData(t, s.machine.Disks[1]), 2)
	if err := nodes.Delete(ctx, c, clientNode).ExtractErr(); !gophercloud.ResponseCodeIs(err, http.StatusConflict) {
		t.Errorf("deleting an active node: %v", err)
	}

	move(nodes.ProvisionStateOpts{Target: nodes.TargetDeleted}, nodes.Available)
	s.wantUndeployed(order.Drive)
	check(t, nodes.Delete(ctx, c, clientNode).ExtractErr())
	s.wantDeleted()
	expect.Equal(t, "media inserted", s.machine.Counters().Inserts, 0)
}
