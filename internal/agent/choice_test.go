package agent

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestCheckIdentity(t *testing.T) {
	const uuid, other = "00112233-4455-6677-8899-aabbccddeeff", "99112233-4455-6677-8899-aabbccddeeff"
	mine, theirs := []string{"52:54:00:00:00:09", "52-54-00-00-00-0A"}, []string{"52:54:00:00:00:0b"}
	inv := &api.Inventory{System: api.System{UUID: uuid, Serial: "abc1"}, NICs: []api.NIC{{MAC: "52:54:00:00:00:0a"}}}
	for name, test := range map[string]struct {
		expect   agentapi.Identity
		conflict string
	}{
		"nothing known":             {agentapi.Identity{}, ""},
		"UUID wins":                 {agentapi.Identity{UUID: uuid, Serial: "chassis", MACs: theirs}, ""},
		"UUID in SMBIOS order":      {agentapi.Identity{UUID: "33221100-5544-7766-8899-AABBCCDDEEFF"}, ""},
		"UUID in IPMI order":        {agentapi.Identity{UUID: "ffeeddcc-bbaa-9988-7766-554433221100"}, ""},
		"SMBIOS read backwards":     {agentapi.Identity{UUID: "ffeeddcc-bbaa-9988-6677-445500112233"}, ""},
		"a neighbour in the sled":   {agentapi.Identity{UUID: other, Serial: "abc1", MACs: mine}, "UUID"},
		"serial, BMC's own NIC":     {agentapi.Identity{Serial: "ABC1 ", MACs: theirs}, ""},
		"another host's MAC":        {agentapi.Identity{Serial: "abc2", MACs: mine}, "serial"},
		"placeholders":              {agentapi.Identity{UUID: "00000000-0000-0000-0000-000000000000", Serial: "Default string", MACs: []string{"00:00:00:00:00:00"}}, ""},
		"one MAC of several":        {agentapi.Identity{MACs: mine}, ""},
		"a twin sled":               {agentapi.Identity{SharedUUID: uuid, SharedSerial: "abc1", MACs: theirs}, "MACs"},
		"the right sled":            {agentapi.Identity{SharedUUID: uuid, SharedSerial: "abc1", MACs: mine, NotMACs: theirs}, ""},
		"only the serial is shared": {agentapi.Identity{SharedSerial: "abc1", MACs: theirs}, "MACs"},
		"own UUID, shared serial":   {agentapi.Identity{UUID: uuid, SharedSerial: "abc1", MACs: theirs}, ""},
		"a sled's NIC, moved here":  {agentapi.Identity{SharedUUID: other, MACs: mine}, "UUID"},
		"enrolled twice":            {agentapi.Identity{SharedUUID: uuid, MACs: mine, NotMACs: []string{"52:54:00:00:00:0a"}}, "enrolled twice"},
		"no MAC in common":          {agentapi.Identity{Serial: "N/A", MACs: theirs}, "MACs"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := checkIdentity(test.expect, inv); test.conflict == "" {
				expect.NoError(t, err)
			} else {
				wantFailure(t, api.AsError(err), api.CodeWrongMachine, test.conflict)
			}
		})
	}
}

// udev links a SATA disk both with and without its device number.
func TestRootDiskByEitherATAPath(t *testing.T) {
	inv := &api.Inventory{Disks: []api.Disk{
		{Name: "/dev/sda", BusPath: "pci-0000:00:17.0-ata-2.0"},
		{Name: "/dev/sdb", BusPath: "pci-0000:00:17.0-ata-2.1"},
		{Name: "/dev/sdc", BusPath: "pci-0000:00:17.0-ata-20.0"},
		{Name: "/dev/vda", BusPath: "pci-0000:00:05.0"},
	}}
	for path, want := range map[string]string{
		"pci-0000:00:17.0-ata-2":   "/dev/sda",
		"pci-0000:00:17.0-ata-2.0": "/dev/sda",
		"pci-0000:00:17.0-ata-2.1": "/dev/sdb",
		"pci-0000:00:17.0-ata-3":   "",
		"pci-0000:00:05":           "",
	} {
		disk, err := rootDisk(agentapi.Job{Hints: api.DiskHints{DevicePath: byPath + path}}, inv)
		if disk.Name != want || (err != nil) != (want == "") {
			t.Errorf("%s picked %q, %v; want %q", path, disk.Name, err, want)
		}
	}
}

func TestRootDisk(t *testing.T) {
	inv := &api.Inventory{Disks: []api.Disk{
		{Name: "/dev/sda", BusPath: "pci-2", SizeBytes: 4 * gib, Serial: "A", Vendor: "ATA", HCTL: "0:0:0:0"},
		{Name: "/dev/sdb", BusPath: "pci-1", SizeBytes: 4 * gib, Serial: "B", WWN: "naa.5000c5"},
		{Name: "/dev/sdc", BusPath: "pci-0", SizeBytes: 4*gib - 512, Model: "Boot Stick"},
		{Name: "/dev/sdd", BusPath: "pci-3", SizeBytes: 100 * gib, Rotational: true},
	}}
	for hints, want := range map[api.DiskHints]string{
		{}:                                      "/dev/sdb",
		{DevicePath: "/dev/sdc"}:                "/dev/sdc",
		{DevicePath: "/dev/disk/by-path/pci-3"}: "/dev/sdd",
		{HCTL: "0:0:0:0"}:                       "/dev/sda",
		{Serial: "A"}:                           "/dev/sda",
		{WWN: "0x5000C5"}:                       "/dev/sdb",
		{ModelContains: "stick"}:                "/dev/sdc",
		{VendorContains: "AT"}:                  "/dev/sda",
		{MinSizeGiB: 100}:                       "/dev/sdd",
		{Rotational: new(true)}:                 "/dev/sdd",
		{Rotational: new(false)}:                "3 disks match",
		{MinSizeGiB: 1 << 40}:                   "no disk matches",
		{WWN: "0x0"}:                            "no disk matches",
		{Serial: "A", WWN: "0x5000c5"}:          "no disk matches",
	} {
		disk, err := rootDisk(agentapi.Job{Hints: hints}, inv)
		if want[0] != '/' {
			wantFailure(t, api.AsError(err), api.CodeNoRootDisk, want, "/dev/sda (4.0 GiB, vendor ATA, serial A", "/dev/sdd")
		} else if disk.Name != want {
			t.Errorf("%+v picked %q, %v; want %s", hints, disk.Name, err, want)
		}
	}
	_, err := rootDisk(agentapi.Job{Disk: &api.Disk{Name: "/dev/sda", Serial: "GONE"}}, inv)
	wantFailure(t, api.AsError(err), api.CodeNoRootDisk, "GONE")
	_, err = rootDisk(agentapi.Job{}, &api.Inventory{Disks: inv.Disks[2:3], Ignored: []api.IgnoredDisk{{Name: "/dev/sr0", Reason: "read-only"}}})
	wantFailure(t, api.AsError(err), api.CodeNoRootDisk, "4 GiB", "/dev/sr0 is ignored")
}
