package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestMetal3SoftwareRAID(t *testing.T) {
	host := func(raid string) string {
		return "apiVersion: metal3.io/v1alpha1\nkind: BareMetalHost\nmetadata: {name: a}\nspec:\n  raid: {softwareRAIDVolumes: " + raid + "}\n" +
			"  rootDeviceHints: {deviceName: /dev/md0}\n"
	}
	expect.Text(t, items(t, "a.yaml", host(`[{level: "1", sizeGibibytes: 0, physicalDisks: [{serialNumber: A}, {deviceName: /dev/sdb}]}]`)),
		`"mirror":true`, `"mirrorDisk":{"devicePath":"/dev/sdb"`, `"rootDisk":{"devicePath":null`, `"serial":"A"`)
	expect.Text(t, items(t, "a.yaml", host("[{level: 1}]")), `"mirror":true`, `"mirrorDisk":null`, `"rootDisk":{"devicePath":null`)
	expect.Text(t, items(t, "a.yaml", host("[]")), `"mirror":false`)

	for raid, want := range map[string]string{
		`[{level: "1+0"}]`:                                "only of level 1",
		"[{}]":                                            "only of level 1",
		"[{level: 1}, {level: 0}]":                        "a second volume",
		"[{level: 1, sizeGibibytes: 100}]":                "whole disks",
		"[{level: 1, rootVolume: false}]":                 "cannot be false",
		"[{level: 1, physicalDisks: [{}, {}, {}]}]":       "two disks, not 3",
		"[{level: 1, physicalDisks: [{colour: a}, {}]}]":  "no hint",
		"[{level: 1, spares: 1}]":                         "no field",
		"{level: 1}":                                      "want a list",
		"[{level: 1}], hardwareRAIDVolumes: [{level: 1}]": "cannot go with",
	} {
		if faults := fmt.Sprint(read("a.yaml", host(raid)).Faults); !strings.Contains(faults, want) {
			t.Errorf("%s: got %s, want %q", raid, faults, want)
		}
	}
}
