package conform

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func TestAKeepListRefusesWhateverItCouldMean(t *testing.T) {
	const gib = 1 << 30
	named := api.DataLoss{Volume: &api.Volume{WWN: "600508b1001c0001", SizeBytes: 500 * gib}}
	nameless := api.DataLoss{Volume: &api.Volume{SizeBytes: 500 * gib}}
	seen := &api.SeenDisks{Disks: []api.SeenDisk{
		{Disk: api.Disk{Serial: "VOLUME", WWN: "naa.600508B1001C0001", SizeBytes: 500 * gib}},
		{Disk: api.Disk{Serial: "SAME-SIZE", WWN: "eui.0025388b01", SizeBytes: 499 * gib}},
		{Disk: api.Disk{Serial: "LARGER", SizeBytes: 4000 * gib}},
	}}
	for name, c := range map[string]struct {
		keep    api.DiskHints
		loss    api.DataLoss
		seen    *api.SeenDisks
		refused bool
	}{
		"its WWN":                       {api.DiskHints{WWN: "0x600508B1001C0001"}, named, nil, true},
		"another WWN":                   {api.DiskHints{WWN: "0x600508B1001C0002"}, named, nil, false},
		"its serial number in the OS":   {api.DiskHints{Serial: "VOLUME"}, named, seen, true},
		"another disk's":                {api.DiskHints{Serial: "SAME-SIZE"}, named, seen, false},
		"F19 a tie by size":             {api.DiskHints{Serial: "SAME-SIZE"}, nameless, seen, true},
		"F19 another size":              {api.DiskHints{Serial: "LARGER"}, nameless, seen, false},
		"a disk that no agent has seen": {api.DiskHints{Serial: "UNSEEN"}, named, seen, true},
		"no agent has looked":           {api.DiskHints{Serial: "LARGER"}, named, nil, true},
		"a device path":                 {api.DiskHints{DevicePath: "/dev/sdc"}, named, seen, true},
		"a free drive":                  {api.DiskHints{DevicePath: "/dev/sdc"}, api.DataLoss{Drive: &api.Drive{Serial: "FREE"}}, seen, false},
		"a free drive by name":          {api.DiskHints{Serial: "FREE"}, api.DataLoss{Drive: &api.Drive{Serial: "FREE"}}, seen, true},
		"a foreign drive":               {api.DiskHints{Serial: "LARGER"}, api.DataLoss{Drive: &api.Drive{Serial: "OLD", Foreign: true}}, seen, true},
		"another direct drive":          {api.DiskHints{Serial: "LARGER"}, api.DataLoss{Drive: &api.Drive{Serial: "OWN", Direct: true}}, seen, false},
		"a direct drive by its WWN":     {api.DiskHints{WWN: "0025388b01"}, api.DataLoss{Drive: &api.Drive{Serial: "SAME-SIZE", Direct: true}}, seen, true},
	} {
		h := &record.Host{Spec: api.HostSpec{KeepDisks: []api.DiskHints{c.keep}}}
		h.Life.Seen = c.seen
		expect.Equal(t, name, refuseKept(h, []api.DataLoss{c.loss}) != nil, c.refused)
	}
}

func TestADriveThatWasSwappedSinceThePlanIsNotTouched(t *testing.T) {
	change := record.Change{Controller: "raid", Drives: []api.Drive{{ID: "d0", Serial: "OLD", Direct: true}}}
	expect.NoError(t, CheckDrives(change, []api.Controller{{ID: "raid", Drives: []api.Drive{{ID: "d0", Serial: "OLD"}}}}))
	expect.Code(t, CheckDrives(change, []api.Controller{{ID: "raid", Drives: []api.Drive{{ID: "d0", Serial: "NEW"}}}}), api.CodeConflict, "drive d0")
}

func TestAFileKeepsItsEndingAndNothingOdd(t *testing.T) {
	for url, name := range map[string]string{"https://a.invalid/x/BIOS_1.2.EXE?key=1/2": "BIOS_1.2.EXE", `http://a.invalid/a%20"b.d9`: "a_20_b.d9", "http://a.invalid/..": "firmware"} {
		expect.Equal(t, url, FileName(api.ProfileSpec{Firmware: []api.FirmwareFile{{Component: "BIOS", URL: url}}}, "BIOS"), name)
	}
}
