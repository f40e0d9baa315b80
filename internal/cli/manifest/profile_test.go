package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func TestProfiles(t *testing.T) {
	const (
		own  = "kind: Profile\nname: p\nspec: "
		host = "kind: BareMetalHost\nmetadata: {name: a}\nspec: "
	)
	beside := func(kind, rest string) string {
		return "\n---\napiVersion: metal3.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: a}\n" + rest
	}
	const updates = "spec: {updates: [{component: bios, url: 'http://127.0.0.1:1/new?hush'}, {component: bmc, url: 'http://127.0.0.1:1/new?hush'}]}\n"
	for _, c := range []struct{ text, item, note, fault string }{
		{text: own + "{bios: {A: 010, B: true, C: on, D: 1.10, E: null}}", item: `"bios":{"A":"010","B":"true","C":"on","D":"1.10","E":null}`},
		{text: own + "{secureBoot: on, firmware: [{component: BMC, version: 2.10}]}", item: `[{"component":"BMC","version":"2.10"}],"secureBoot":true`},
		{text: own + "{raid: {volumes: [{level: 1, drives: [0, 1]}, {level: RAID 1+0}]}}", item: `[{"drives":["0","1"],"level":"1"},{"level":"10"}]`},
		{text: own + "{raid: {volumes: []}}", item: `"raid":{"volumes":[]}`},
		{text: own + "{biosPassword: a,hush}", fault: "spec has no field of this name"},

		{
			text: host + "{raid: {hardwareRAIDVolumes: [{level: '5+0', sizeGibibytes: 9, numberOfPhysicalDisks: 6, rotational: false}, {level: 1, name: n, controller: c, physicalDisks: [x, y]}]}}",
			item: `[{"driveCount":6,"level":"50","rotational":false,"sizeGiB":9},{"controller":"c","drives":["x","y"],"level":"1","name":"n"}]`, note: "not made the root disk",
		},
		{text: host + "{raid: {hardwareRAIDVolumes: []}}", item: `"name":"a-metal3","spec":{"raid":{"volumes":[]}}`, note: "no machine is changed"},
		{text: host + "{raid: {hardwareRAIDVolumes: null}, bootMode: UEFISecureBoot}", item: `"spec":{"bootMode":"uefi","secureBoot":true}}]`},
		{text: host + "{raid: {hardwareRAIDVolumes: [{level: 1}, {level: 2}]}}", item: `"name":"a"}]`, note: "all its volumes are left out"},
		{text: host + "{raid: {hardwareRAIDVolumes: [{level: 1, physicalDisk: [x]}]}}", fault: `has no field "physicalDisk"`},
		{
			text: host + "{bootMode: UEFISecureBoot, firmware: {sriovEnabled: true, simultaneousMultithreadingEnabled: false, other: 1}}",
			item: `{"bios":{"smt":"off","sriov":"on"},"secureBoot":true}`, note: "spec.firmware.other is not supported",
		},
		{
			text: host + "{bootMode: UEFI, firmware: {virtualizationEnabled: true}}" + beside("HostFirmwareSettings", "spec: {settings: {Baud: 115200, a.b: 'true'}}"),
			item: `{"bios":{"Baud":"115200","a.b":"true","virtualization":"on"},"secureBoot":null}`,
		},
		{text: host + "{}" + beside("HostFirmwareSettings", "spec: {settings: {}}\nstatus: {settings: {A: b}}"), item: `"name":"a"}]`},
		{text: beside("HostFirmwareSettings", "spec: {settings: {A: b}}"), item: `"name":"a","spec":{"profile":"a-metal3"}`},
		{text: beside("HostFirmwareSettings", "settings: {A: b}"), fault: "does it belong below spec?"},
		{text: beside("HostFirmwareSettings", "spec: {settings: {A: b}}") + beside("HostFirmwareSettings", "spec: {settings: {A: hush}}"), fault: "is given A twice"},
		{text: "kind: Host\nname: a\nspec: {profile: p}" + beside("HostFirmwareSettings", "spec: {settings: {A: b}}"), fault: `names the profile "p"`},
		{text: host + "{}" + beside("HostFirmwareComponents", updates), item: `"name":"a"}]`, note: `the update of "BIOS" is left out`},
		{
			text: beside("HostFirmwareComponents", updates+"status:\n  updates: [{component: bios, url: 'http://127.0.0.1:1/new?hush'}, {component: bmc, url: old}]\n"+
				"  components: [{component: bios, lastVersionFlashed: 2.10}, {component: bmc, lastVersionFlashed: 6}]"),
			item: `"firmware":[{"component":"BIOS","version":"2.10"}]`, note: "its url is left out",
		},
		{text: host + "{}" + beside("HostUpdatePolicy", "spec: {firmwareSettings: onReboot}"), item: `"name":"a"}]`, note: "--allow-reboot"},
	} {
		result := read("f.yaml", c.text)
		notes, faults := fmt.Sprint(result.Notes), fmt.Sprint(result.Faults)
		if !strings.Contains(notes, c.note) || !strings.Contains(faults, c.fault) || strings.Contains(notes+faults, "hush") {
			t.Errorf("%q gave the notes %s and the faults %s", c.text, notes, faults)
		}
		if c.fault != "" {
			continue
		}
		if got := items(t, "f.yaml", c.text); !strings.Contains(got, c.item) {
			t.Errorf("%q gave %s, without %s", c.text, got, c.item)
		}
	}
}
