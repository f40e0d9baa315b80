package ironic

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestRootDeviceHints(t *testing.T) {
	for hints, want := range map[string]api.DiskHints{
		`{"name": "s== /dev/sda"}`:                                  {DevicePath: "/dev/sda"},
		`{"by_path": "/dev/disk/by-path/pci-1", "hctl": "0:0:0:0"}`: {DevicePath: "/dev/disk/by-path/pci-1", HCTL: "0:0:0:0"},
		`{"serial": "s== A 1", "wwn_with_extension": "0x5"}`:        {Serial: "A 1", WWN: "0x5"},
		`{"model": "<in> Fast SSD", "vendor": "<in> Acme"}`:         {ModelContains: "Fast SSD", VendorContains: "Acme"},
		`{"size": ">= 100", "rotational": false}`:                   {MinSizeGiB: 100, Rotational: new(false)},
		`{"rotational": "True"}`:                                    {Rotational: new(true)},
	} {
		got, err := rootDisk([]byte(hints))
		expect.NoError(t, err)
		expect.Equal(t, hints, string(encode(got)), string(encode(want)))
	}
	for _, hints := range []string{
		`{"size": 100}`, `{"size": "<= 100"}`, `{"size": ">= big"}`, `{"name": "s!= /dev/sda"}`, `{"name": "<or> a <or> b"}`, `{"model": "Fast"}`, `{"serial": "<in> A"}`,
		`{"rotational": "!= true"}`, `{"name": "/dev/sda", "by_path": "x"}`, `{"wwn_vendor_extension": "0x1"}`, `{"colour": "red"}`, `{"name": ""}`, `[]`,
	} {
		if got, err := rootDisk([]byte(hints)); err == nil {
			t.Errorf("%s is taken as %+v", hints, got)
		}
	}
}

func TestTheInstancesHintsGoBeforeTheNodes(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("active", `"properties": {"root_device": {"name": "/dev/sda"}}`)
		expect.Equal(r.t, "the hints", m.deployed.RootDisk, api.DiskHints{DevicePath: "/dev/sda"})
		r.check(r.set(m.name, "/instance_info/root_device", `{"size": ">= 9"}`), http.StatusOK)
		r.move(m.name, verbRebuild, active)
		expect.Equal(r.t, "the hints", m.deployed.RootDisk, api.DiskHints{MinSizeGiB: 9})
	})
}

func TestValidateSaysWhyADeployIsRefused(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("available")
		verdicts := "/nodes/" + m.name + "/validate"
		for _, c := range []struct{ path, value, reason string }{
			{"/instance_info", `{}`, "lacks image_source"},
			{"/instance_info/image_source", `"6f1d2c3b-0000-4000-8000-000000000001"`, "6f1d2c3b"},
			{"/instance_info/image_disk_format", `"vmdk"`, "raw and qcow2"},
			{"/instance_info/image_type", `"partition"`, "whole disks"},
			{"/instance_info/image_pull_secret", `"u:p"`, "image_pull_secret"},
			{"/instance_info/root_device", `{"size": 10}`, "no equal"},
			{"/instance_info/deploy_interface", `"custom-agent"`, "custom-agent"},
			{"/instance_info/deploy_interface", `"ramdisk"`, "lacks boot_iso"},
		} {
			r.check(r.set(m.name, "/instance_info", modelInstance), http.StatusOK)
			r.check(r.send("GET", verdicts, ""), http.StatusOK, `"deploy":{"result":true}`, `"boot":{"result":true}`, `"power":{"result":true}`)
			r.check(r.set(m.name, c.path, c.value), http.StatusOK)
			expect.Text(t, string(r.must(http.StatusOK, "GET", verdicts, "")["deploy"]), `"result":false`, c.reason)
			r.check(r.ask(m.name, verbDeploy), http.StatusBadRequest, c.reason)
		}
		r.await(m.name, available)
		expect.Equal(t, "changes to the machine", m.changes(), 0)

		r.add("new", `"driver_info": {"redfish_address": null}`)
		r.check(r.send("GET", "/nodes/new/validate", ""), http.StatusOK, `"deploy":{"result":true}`, `"power":{"result":false,"reason":"driver_info lacks redfish_address"}`)
	})
}

func TestConfigDrives(t *testing.T) {
	const whole = `"configdrive": {"meta_data": {"name": "web"}, "network_data": {"links": []}, "user_data": "#cloud-config"}`
	withRig(t, func(r *rig) {
		m := r.stage("available")
		for drive, reason := range map[string]string{
			`{"vendor_data": {"a": 1}}`: "vendor_data", `{"userdata": ""}`: "userdata", `"http://drives.invalid/1"`: "from a URL", `{"meta_data": 1}`: "meta_data",
		} {
			r.check(r.ask(m.name, verbDeploy, `"configdrive": `+drive), http.StatusBadRequest, reason)
		}
		check := func(when, want string) {
			t.Helper()
			b := m.deployed.FirstBoot
			expect.Equal(t, when, strings.Join([]string{b.Hostname, string(b.UserData), string(b.NetworkData)}, "|"), want)
		}
		m.fail[callWrite] = api.CodeDiskFailed
		expect.Text(t, string(r.move(m.name, verbDeploy, deployFailed, whole)["instance_info"]), `"configdrive":"`+mask+`"`)
		clear(m.fail)
		r.move(m.name, verbDeploy, active)
		check("after another try with no drive", `web|#cloud-config|{"links":[]}`)
		r.move(m.name, verbRebuild, active)
		check("after a rebuild with no drive", `web|#cloud-config|{"links":[]}`)
		r.move(m.name, verbRebuild, active, `"configdrive": {"meta_data": {"hostname": "db"}, "user_data": {"ignition": {}}}`)
		check("after a rebuild with another", `db|{"ignition": {}}|`)

		r.move(m.name, verbUndeploy, available)
		r.check(r.set(m.name, "/instance_info", modelInstance), http.StatusOK)
		r.move(m.name, verbDeploy, active)
		expect.Equal(t, "the next instance's drive", m.deployed.FirstBoot.ConfigDrive, api.ConfigDriveNone)
	})
}

func TestADeployIgnoresLaterEdits(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("deploying")
		r.check(r.set(m.name, "/instance_info/image_source", `"http://images.invalid/other?signature=1"`), http.StatusOK, "other?signature=1")
		r.await(m.name, active)
		expect.Equal(r.t, "the image", m.deployed.ImageURL, modelImage)
	})
}
