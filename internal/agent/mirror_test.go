package agent

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestChoosingAMirror(t *testing.T) {
	disk := func(name, model string, gib int64) api.Disk {
		return api.Disk{Name: name, Serial: name + "1", BusPath: name, Model: model, SizeBytes: gib << 30, SectorSize: 512}
	}
	a, b, c := disk("a", "boot", 480), disk("b", "boot", 479), disk("c", "boot", 480)
	x, y := disk("x", "data", 4000), disk("y", "data", 4000)
	usb, spinning, wide, zoned, twin := c, c, c, c, a
	usb.Removable, spinning.Rotational, wide.SectorSize, zoned.Restriction = true, true, 4096, api.DiskReadOnly
	twin.Name, twin.BusPath = "twin", "twin"
	is := func(d api.Disk) api.DiskHints { return api.DiskHints{Serial: d.Serial} }
	boot := api.DiskHints{ModelContains: "boot"}
	type disks = []api.Disk
	type job = agentapi.Job
	type mirror = agentapi.Mirror

	for name, test := range map[string]struct {
		disks    disks
		job      job
		mirror   mirror
		starting bool
		// want is the root disk, the second and whether that is a guess, unless refusal is set.
		want, refusal string
	}{
		"the two smallest":          {disks: disks{x, a, y, b}, want: "b a true"},
		"only the root named":       {disks: disks{x, a, y, b}, job: job{Hints: is(y)}, want: "y x true"},
		"one hint for both":         {disks: disks{x, b, a}, job: job{Hints: boot}, want: "a b false"},
		"the same hint twice":       {disks: disks{x, b, a}, job: job{Hints: boot}, mirror: mirror{Hints: boot}, want: "a b false"},
		"a least size for both":     {disks: disks{a, b}, job: job{Hints: api.DiskHints{MinSizeGiB: 4}}, want: "a b true"},
		"a hint fits a data disk":   {disks: disks{a, x}, job: job{Hints: api.DiskHints{Rotational: new(false)}}, refusal: "2 disks match the root disk hints"},
		"a hint fits a USB drive":   {disks: disks{a, usb}, job: job{Hints: boot}, refusal: "2 disks match the root disk hints"},
		"only the second named":     {disks: disks{a, b, x}, mirror: mirror{Hints: is(b)}, want: "a b false"},
		"unequal, both named":       {disks: disks{a, b, x}, job: job{Hints: is(a)}, mirror: mirror{Hints: is(x)}, want: "a x false"},
		"a hint that fits both":     {disks: disks{a, b, x}, job: job{Hints: is(b)}, mirror: mirror{Hints: boot}, want: "b a false"},
		"remembered":                {disks: disks{a, b, c}, job: job{Disk: &c}, mirror: mirror{Disk: &a, Hints: is(b)}, want: "c a false"},
		"remembered twins":          {disks: disks{twin, a}, job: job{Disk: &a, HasTwin: true}, mirror: mirror{Disk: &twin, HasTwin: true}, want: "a twin false"},
		"a new root":                {disks: disks{a, b}, job: job{Hints: boot}, mirror: mirror{Disk: &a}, want: "b a false"},
		"the third is kept":         {disks: disks{a, b, c}, job: job{Keep: []api.DiskHints{is(a)}}, want: "b c true"},
		"one disk":                  {disks: disks{a}, refusal: "0 disks are of its size"},
		"three alike":               {disks: disks{a, b, c}, refusal: "2 disks are of its size"},
		"only a data disk":          {disks: disks{a, x}, refusal: "0 disks"},
		"only other kinds":          {disks: disks{b, usb, spinning, wide, zoned}, refusal: "0 disks"},
		"a data disk as the root":   {disks: disks{a, x}, mirror: mirror{Hints: is(a)}, refusal: "name the root disk too"},
		"named and kept":            {disks: disks{a, b}, job: job{Keep: []api.DiskHints{is(b)}}, mirror: mirror{Hints: is(b)}, refusal: "b is ignored (on the keep list)"},
		"remembered and kept":       {disks: disks{a, b}, job: job{Disk: &a, Keep: []api.DiskHints{is(b)}}, mirror: mirror{Disk: &b}, refusal: "on the keep list"},
		"one disk named twice":      {disks: disks{a, b}, job: job{Hints: is(a)}, mirror: mirror{Hints: is(a)}, refusal: "a is ignored (the mirror's second disk)"},
		"an ambiguous hint":         {disks: disks{a, x, y}, mirror: mirror{Hints: api.DiskHints{ModelContains: "data"}}, refusal: "2 disks match its hints"},
		"the second is replaced":    {disks: disks{a, c}, job: job{Disk: &a}, mirror: mirror{Disk: &b}, refusal: "is gone"},
		"its twin is gone":          {disks: disks{a}, job: job{Disk: &a, HasTwin: true}, mirror: mirror{Disk: &twin, HasTwin: true}, refusal: "is gone"},
		"other sectors":             {disks: disks{a, wide}, job: job{Hints: boot}, mirror: mirror{Hints: boot}, refusal: "sectors of 512 bytes and c of 4096"},
		"more may be about to show": {disks: disks{a, b}, job: job{Hints: is(a)}, starting: true, refusal: "still starting"},
	} {
		t.Run(name, func(t *testing.T) {
			inv := &api.Inventory{Disks: test.disks, Ignored: []api.IgnoredDisk{{Name: "other", Starting: test.starting}}}
			test.job.Mirror = &test.mirror
			got, err := Choose(test.job, inv)
			if test.refusal != "" {
				expect.Code(t, err, api.CodeNoRootDisk, test.refusal)
				return
			}
			expect.NoError(t, err)
			expect.Equal(t, "the choice", fmt.Sprint(got.Root.Name, " ", got.Mirror.Name, " ", got.Guessed), test.want)
		})
	}
}
