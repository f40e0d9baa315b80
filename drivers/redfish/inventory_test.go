package redfish

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// withResources serves these, by path, beside the rig's own.
func withResources(resources map[string]doc) quirk {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if resource, ok := resources[r.URL.Path]; ok {
			_ = json.NewEncoder(w).Encode(resource)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func firmwareOf(t *testing.T, parts map[string]doc) []api.Firmware {
	resources := map[string]doc{"/update": {"FirmwareInventory": "/parts"}, "/parts": {"Members": slices.Sorted(maps.Keys(parts))}}
	maps.Copy(resources, parts)
	r := newRig(t, edit(rootPath+"/", func(d doc) { d["UpdateService"] = "/update" }), withResources(resources))
	inv, err := r.open().Inventory(t.Context())
	r.must(err)
	return inv.Firmware
}

func TestLongFirmwareListIsWhole(t *testing.T) {
	parts := map[string]doc{}
	for i := range 200 {
		parts[fmt.Sprintf("/%03d", i)] = doc{"Id": fmt.Sprint("GPU", i), "Name": "Software Inventory", "Version": "9"}
	}
	got := firmwareOf(t, parts)
	expect.Equal(t, "entries", len(got), 202)
	expect.Equal(t, "the last", got[len(got)-1], api.Firmware{Name: "GPU199", Version: "9"})
}

func TestFirmwareListHasEachNameOnce(t *testing.T) {
	part := func(name, version string) doc { return doc{"Name": name, "Version": version} }
	got := firmwareOf(t, map[string]doc{
		"/1": part("System ROM", "2.0"), "/2": part("Integrated Dell Remote Access Controller", "1.0"),
		"/3": part("PSU", "1"), "/4": part("PSU", "2"), "/5": part("PSU", "2"), "/6": part("Backup", "Not Present"),
		"/Current-7": part("NIC port", "7"), "/Installed-7": part("NIC", "7"), "/Previous-7": part("NIC", "6"),
		"/Current-8": part("CPLD", "8"), "/UEFI-Pending": part("UEFI", "3"),
	})
	expect.Equal(t, "firmware", fmt.Sprint(got), "[{BIOS 2.0} {BMC 1.0} {PSU 1} {PSU (4) 2} {CPLD 8} {NIC 7}]")
}

func TestDisksOfTwoControllersHaveDifferentNames(t *testing.T) {
	disk := doc{"Id": "0", "CapacityBytes": 1 << 30}
	for collection, want := range map[string]string{"Storage": "[A/0 B/0]", "SimpleStorage": "[A/0 B/0 B/0 (2)]"} {
		r := newRig(t, edit(systemSuffix, func(d doc) { d["Storage"] = nil; d[collection] = "/all" }), withResources(map[string]doc{
			"/all": {"Members": []string{"/a", "/b"}}, "/a/0": disk, "/b/0": disk,
			"/a": {"Id": "A", "Drives": []string{"/a/0"}, "Devices": []doc{disk}},
			"/b": {"Id": "B", "Drives": []string{"/b/0"}, "Devices": []doc{disk, disk}},
		}))
		inv, err := r.open().Inventory(t.Context())
		r.must(err)
		var names []string
		for _, d := range inv.Disks {
			names = append(names, d.Name)
		}
		expect.Equal(t, collection, fmt.Sprint(names), want)
	}
}

func TestDellSerialIsTheServiceTag(t *testing.T) {
	r := newVendorRig(t, "dell")
	id, err := r.open().Identify(t.Context())
	r.must(err)
	expect.Equal(t, "serials", id.Hardware.Serial+" "+id.BoardSerial, "S123 BOARD-S123")
	survey, err := r.open().Survey(t.Context())
	r.must(err)
	expect.Equal(t, "surveyed", survey.Systems[0].Serial, "S123")

	for _, c := range []struct{ maker, id, sku, want string }{
		{"HPE", "1", "P1234-B21", "board"},
		{"Dell Inc.", "1", "TAG1234", "TAG1234"},
		{"Dell Inc.", "System.Embedded.1", " ", "board"},
		{"Appliance Co", "System.Embedded.1", "TAG1234", "TAG1234"},
	} {
		expect.Equal(t, fmt.Sprint(c), system{path: systemsPath + "/" + c.id, Manufacturer: c.maker, SKU: c.sku, SerialNumber: "board"}.serial(), c.want)
	}
}
