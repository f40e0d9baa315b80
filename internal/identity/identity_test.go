package identity

import (
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestPlaceholder(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "  ": true, "To Be Filled By O.E.M.": true, "Default string": true, "N/A": true, "0123456789": true,
		"00000000-0000-0000-0000-000000000000": true, "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF": true,
		"03000200-0400-0500-0006-000700080009": true,
		"00000000-0000-0000-0000-ac1f6b123456": false, "CZ2D1X0F": false, "1": false, "F0": false,
	} {
		if got := Placeholder(text); got != want {
			t.Errorf("Placeholder(%q) = %v", text, got)
		}
	}
}

func TestFindDisk(t *testing.T) {
	type disks = []api.Disk
	for _, test := range []struct {
		name  string
		want  api.Disk
		among disks
		found string
	}{
		{"renamed and moved", api.Disk{Name: "a", WWN: "0x5000C5", BusPath: "1"}, disks{{Name: "a", WWN: "naa.5000c6", BusPath: "1"}, {Name: "b", WWN: "naa.5000c5", BusPath: "2"}}, "b"},
		{"replaced in its bay", api.Disk{Name: "a", Serial: "S1", BusPath: "1"}, disks{{Name: "a", Serial: "S2", BusPath: "1"}}, ""},
		{"shared WWN, own serial", api.Disk{WWN: "5a", Serial: "S2"}, disks{{Name: "a", WWN: "5a", Serial: "S1"}, {Name: "b", WWN: "5a", Serial: "S2"}}, "b"},
		{"shared WWN, own path", api.Disk{Name: "a", WWN: "5a", BusPath: "2"}, disks{{Name: "a", WWN: "5a", BusPath: "1"}, {Name: "b", WWN: "5a", BusPath: "2"}}, "b"},
		{"shared WWN and nothing else", api.Disk{Name: "a", WWN: "5a"}, disks{{Name: "a", WWN: "5a"}, {Name: "b", WWN: "5a"}}, ""},
		{"shared WWN, other size", api.Disk{WWN: "5a", SizeBytes: 1}, disks{{Name: "a", WWN: "5a", SizeBytes: 2}}, ""},
		{"placeholder serial", api.Disk{Serial: "0000", BusPath: "2"}, disks{{Name: "a", Serial: "0000", BusPath: "1"}}, ""},
		{"path before name", api.Disk{Name: "a", BusPath: "2"}, disks{{Name: "a", BusPath: "1"}, {Name: "b", BusPath: "2"}}, "b"},
		{"name does not stand in for a serial", api.Disk{Name: "a", Serial: "S1"}, disks{{Name: "a"}}, ""},
		{"only a name", api.Disk{Name: "b"}, disks{{Name: "a"}, {Name: "b"}}, "b"},
	} {
		if got, ok := FindDisk(test.want, test.among); got.Name != test.found || ok != (test.found != "") {
			t.Errorf("%s: found %q, %v; want %q", test.name, got.Name, ok, test.found)
		}
	}
}

func TestIsDell(t *testing.T) {
	for machine, want := range map[[2]string]bool{
		{"Dell Inc.", ""}: true, {"DELL", "/redfish/v1/Systems/1"}: true, {"Acme", "/redfish/v1/Systems/System.Embedded.1"}: true,
		{"Dellwood", "/redfish/v1/Systems/1"}: false, {"", ""}: false,
	} {
		if got := IsDell(machine[0], machine[1]); got != want {
			t.Errorf("%q: got %t", machine, got)
		}
	}
}
