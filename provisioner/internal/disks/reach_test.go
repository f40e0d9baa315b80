package disks

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

const gib = 1 << 30

func volume(id string, level api.RAIDLevel, sizeGiB int64, drives ...string) api.Volume {
	return api.Volume{ID: id, Level: level, SizeBytes: sizeGiB * gib, Drives: drives}
}

// card has three drives of 1,000 GiB. Like some of Dell's, it gives its volumes no WWN.
func card(volumes ...api.Volume) api.Controller {
	c := api.Controller{ID: "raid", Volumes: volumes}
	for _, id := range []string{"a", "b", "c"} {
		c.Drives = append(c.Drives, api.Drive{ID: id, Serial: "serial-" + id, SizeBytes: 1000 * gib, Erasable: true})
	}
	return c
}

// passOver is a full erase of every volume of a host that was in use with another configuration.
func passOver(before, now api.Controller) Pass {
	h := &record.Host{}
	h.Life.Disks = api.DisksDirty
	Look(h, []api.Controller{before})
	Look(h, []api.Controller{now})
	p := Pass{Host: h, Mode: api.CleanFull, Controllers: []api.Controller{now}}
	for _, v := range now.Volumes {
		p.Wiped = append(p.Wiped, agentapi.WipedDisk{Disk: api.Disk{Name: v.ID, SizeBytes: v.SizeBytes}})
	}
	return p
}

func TestReach(t *testing.T) {
	full, half := volume("1", api.RAID1, 999, "a", "b"), volume("2", api.RAID1, 499, "a", "b")
	twins := card(volume("1", api.RAID0, 999, "a"), volume("2", api.RAID0, 999, "b"))
	for name, c := range map[string]struct {
		before, now api.Controller
		edit        func(*Pass)
		missed      string
	}{
		"the same small volume":       {before: card(half), now: card(half)},
		"another of its size":         {before: card(half), now: card(volume("3", api.RAID1, 499, "a", "b")), missed: "ab"},
		"one that is a little short":  {before: card(full), now: card(volume("3", api.RAID1, 995, "a", "b")), missed: "ab"},
		"two that fill the drives":    {before: card(full), now: card(half, volume("3", api.RAID1, 500, "a", "b"))},
		"another level":               {before: card(full), now: card(volume("3", api.RAID5, 1998, "a", "b", "c"))},
		"a stripe of the same size":   {before: card(full), now: card(volume("3", api.RAID0, 999, "a", "b")), missed: "ab"},
		"a spare has taken over":      {before: card(full), now: card(volume("1", api.RAID1, 999, "a", "c")), missed: "b"},
		"a failed member":             {card(full), card(full), func(p *Pass) { p.Controllers[0].Drives[0].Health = "Critical" }, "a"},
		"another drive in the bay":    {card(full), card(full), func(p *Pass) { p.Controllers[0].Drives[0].Serial = "serial-new" }, "a"},
		"a kept volume":               {card(full), card(full), func(p *Pass) { p.Wiped[0].Spared = api.DiskKept }, ""},
		"F19 twins":                   {before: twins, now: twins},
		"F19 twins, one of them lost": {twins, twins, func(p *Pass) { p.Wiped = p.Wiped[:1] }, "ab"},
		"a drive made direct": {card(full), card(), func(p *Pass) {
			p.Controllers[0].Drives[0].Direct, p.Wiped = true, []agentapi.WipedDisk{{Disk: api.Disk{Serial: "serial-a"}}}
		}, "b"},
	} {
		t.Run(name, func(t *testing.T) {
			p := passOver(c.before, c.now)
			if c.edit != nil {
				c.edit(&p)
			}
			missed := ""
			for _, d := range p.Reach().Missed {
				missed += d.Name[len("raid/"):]
			}
			expect.Equal(t, "the drives that were missed", missed, c.missed)
		})
	}
}

func TestToErase(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Pass)
		want string
	}{
		"free drives":     {func(*Pass) {}, "[{raid a} {raid c}]"},
		"a metadata wipe": {func(p *Pass) { p.Mode = api.CleanMetadata }, "[]"},
		"a keep list":     {func(p *Pass) { p.Host.Spec.KeepDisks = []api.DiskHints{{}} }, "[]"},
		"foreign drives":  {func(p *Pass) { p.Controllers[0].Drives[0].Foreign, p.Controllers[0].Drives[2].Foreign = true, true }, "[{raid a}]"},
		"a pool's wipe of new volumes": {func(p *Pass) {
			p.Host.Upkeep = &record.Upkeep{Stage: record.UpkeepWiping, Wiped: &record.Wiped{Disks: []api.Disk{{Name: "/dev/sda"}}}}
		}, "[]"},
	} {
		p := passOver(card(volume("1", api.RAID0, 999, "a")), card(volume("2", api.RAID0, 999, "b")))
		c.edit(&p)
		expect.Equal(t, name, fmt.Sprint(p.ToErase()), c.want)
	}
}
