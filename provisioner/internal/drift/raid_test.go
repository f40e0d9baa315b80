package drift

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func compareRAID(controllers []api.Controller, volumes ...api.VolumeSpec) Result {
	return Compare(api.ProfileSpec{RAID: &api.RAID{Volumes: volumes}}, &record.Reading{Controllers: controllers}, nil)
}

func TestRAID(t *testing.T) {
	t.Parallel()
	machine := func(volumes ...api.Volume) []api.Controller {
		return []api.Controller{
			{ID: "boot", Fixed: true, Levels: []api.RAIDLevel{"1"}, Drives: []api.Drive{{ID: "m0", SizeBytes: 100 * gib}, {ID: "m1", SizeBytes: 100 * gib}},
				Volumes: []api.Volume{{ID: "m", Level: "1", SizeBytes: 100 * gib, Drives: []string{"m0", "m1"}}}},
			{ID: "perc", Levels: []api.RAIDLevel{"0", "1", "5", "10"}, Volumes: volumes, Drives: []api.Drive{
				{ID: "h0", SizeBytes: 4000 * gib, Rotational: true}, {ID: "h1", SizeBytes: 4000 * gib, Rotational: true},
				{ID: "s0", SizeBytes: 447 * gib, Health: "Critical"}, {ID: "s1", SizeBytes: 447 * gib, Direct: true},
				{ID: "s10", SizeBytes: 446 * gib, Health: "OK"}, {ID: "s2", SizeBytes: 446 * gib}, {ID: "s3", SizeBytes: 446 * gib, Spare: true},
			}},
		}
	}
	onHDDs := func(size int64) api.Volume {
		return api.Volume{ID: "v", Name: "old", Level: "1", SizeBytes: size, Drives: []string{"h1", "h0"}}
	}
	hdds := []string{"h0", "h1"}
	type specs = []api.VolumeSpec
	for name, c := range map[string]struct {
		has   []api.Volume
		want  specs
		items []string
		plan  string
	}{
		"smallest, healthy and free":   {want: specs{{Level: "1"}}, items: []string{"volume 1|RAID 1, all the space, on 2 drives|none|$"}, plan: "+1[s2 s10]0"},
		"F17 a direct drive":           {want: specs{{Level: "5"}}, items: []string{"|$"}, plan: "~s1 +5[s2 s10 s1]0"},
		"large enough":                 {want: specs{{Level: "1", SizeGiB: 500}}, items: []string{"|$"}, plan: "+1[h0 h1]500"},
		"F18 no room for the metadata": {want: specs{{Level: "1", SizeGiB: 446}}, items: []string{"|$"}, plan: "+1[s2 s10]0"},
		"drives left for the next":     {want: specs{{Level: "1"}, {Level: "5"}}, items: []string{"|$", "|$"}, plan: "~s1 +1[h0 h1]0 +5[s2 s10 s1]0"},
		"kept under another name":      {has: []api.Volume{onHDDs(3999 * gib)}, want: specs{{Name: "os", Level: "1"}}},
		"kept within rounding":         {has: []api.Volume{onHDDs(100*gib - 64<<20)}, want: specs{{Level: "1", SizeGiB: 100}}},
		"not all the space":            {has: []api.Volume{onHDDs(3000 * gib)}, want: specs{{Level: "1", Rotational: new(true)}}, items: []string{"|$", "old|none|RAID 1, 3000 GiB, on 2 drives of perc|$"}, plan: "-v +1[h0 h1]0"},
		"none declared":                {has: []api.Volume{onHDDs(gib)}, items: []string{"old|none|"}, plan: "-v"},
		"two on the same drives":       {want: specs{{Level: "1", Drives: hdds}, {Level: "1", Drives: hdds, SizeGiB: 100}}, items: []string{"|$", "|$"}, plan: "+1[h0 h1]100 +1[h0 h1]0"},
		"the second of two":            {has: []api.Volume{onHDDs(100 * gib)}, want: specs{{Level: "1", Drives: hdds}, {Level: "1", Drives: hdds, SizeGiB: 100}}, items: []string{"|$"}, plan: "+1[h0 h1]0"},
		"F23 a fixed volume":           {want: specs{{Level: "1", Controller: "boot"}}},
		"F23 another on it":            {want: specs{{Level: "0", Controller: "boot"}}, items: []string{"boot cannot be changed"}},
		"nothing goes for no gain":     {has: []api.Volume{onHDDs(gib)}, want: specs{{Level: "10"}}, items: []string{"needs 4 healthy drives of one size and kind on one controller, and at most 3", "old|"}},
		"too large":                    {want: specs{{Level: "1", SizeGiB: 4001}}, items: []string{"at most 4000 GiB"}},
		"too large for its drives":     {want: specs{{Level: "1", SizeGiB: 4001, Drives: hdds}}, items: []string{"hold 4000 GiB"}},
		"no such level":                {want: specs{{Level: "6"}}, items: []string{"perc cannot make RAID 6, only [0 1 5 10]"}},
		"too few drives":               {want: specs{{Level: "5", DriveCount: 2}, {Level: "10", DriveCount: 5}}, items: []string{"at least 3", "even number"}},
		"no such controller":           {want: specs{{Level: "1", Controller: "prec"}}, items: []string{"only boot, perc"}},
		"no such drive":                {want: specs{{Level: "1", Drives: []string{"h0", "h2"}}}, items: []string{"no drive h2, only h0, h1"}},
		"unfit drives":                 {want: specs{{Level: "1", Drives: []string{"s0", "s1"}}, {Level: "1", Drives: []string{"h0", "s2"}}}, items: []string{"s0 has failed", "cannot mix"}},
		"a spare":                      {want: specs{{Level: "1", Drives: []string{"s2", "s3"}}}, items: []string{"s3 is a spare"}},
		"drives overlap":               {want: specs{{Name: "os", Level: "1", Drives: hdds}, {Level: "0", Drives: hdds[:1]}}, items: []string{"|$", "shares drives with os"}},
	} {
		t.Run(name, func(t *testing.T) {
			got := compareRAID(machine(c.has...), c.want...)
			checkItems(t, got, c.items...)
			var plan []string
			for _, change := range got.RAID {
				for _, v := range change.Delete {
					plan = append(plan, "-"+v.ID)
				}
				for _, d := range change.Prepare {
					plan = append(plan, "~"+d.ID)
				}
				for _, v := range change.Create {
					plan = append(plan, fmt.Sprintf("+%s%v%d", v.Level, v.Drives, v.SizeBytes/gib))
				}
			}
			if got := strings.Join(plan, " "); got != c.plan {
				t.Errorf("the changes are %q, want %q", got, c.plan)
			}
		})
	}
	checkItems(t, compareRAID([]api.Controller{}, api.VolumeSpec{Level: "1"}), "no RAID controller")

	boss := machine()[1:]
	boss[0].TakesDirect = true
	if got := compareRAID(boss, api.VolumeSpec{Level: "5"}).RAID; len(got) != 1 || len(got[0].Prepare) > 0 {
		t.Errorf("a controller that takes direct drives gets the changes %+v", got)
	}
}

func TestSparedVolumesKeepTheirDrives(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		volumeOn, foreign, want string
	}{
		"a volume's":             {volumeOn: "a", want: "b"},
		"a foreign one's":        {volumeOn: "b", foreign: "a"},
		"those that go nameless": {},
	} {
		controller := api.Controller{
			ID: "perc", Levels: []api.RAIDLevel{"0"}, Volumes: []api.Volume{{ID: "v", Level: "0", SizeBytes: gib, Drives: strings.Fields(c.volumeOn)}},
			Drives: []api.Drive{{ID: "a", SizeBytes: 100 * gib, Foreign: c.foreign == "a"}, {ID: "b", SizeBytes: 100 * gib}},
		}
		spec := api.ProfileSpec{RAID: &api.RAID{Volumes: []api.VolumeSpec{{Level: "0", DriveCount: 1}}}}
		var got string
		for _, change := range CompareWith(spec, &record.Reading{Controllers: []api.Controller{controller}}, nil, Volumes{Spare: true}).RAID {
			got += strings.Join(change.Create[0].Drives, " ")
		}
		if got != c.want {
			t.Errorf("%s: the new volume takes %q, want %q", name, got, c.want)
		}
	}
}

// rig is a machine whose controllers refuse what real ones would.
type rig struct {
	*testing.T
	*rand.Rand
	controllers []api.Controller
	metadata    int64
	made        int
}

func pick[T any](r *rig, from ...T) T { return from[r.IntN(len(from))] }

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{T: t, Rand: rand.New(rand.NewPCG(seed, 0))}
	r.metadata = pick[int64](r, 0, 32<<20, gib)
	for i := range 1 + r.IntN(2) {
		c := api.Controller{ID: fmt.Sprint("c", i), Levels: slices.Sorted(maps.Keys(fewestDrives))}
		for range 1 + r.IntN(3) {
			size, rotational := pick[int64](r, 240e9, 480e9, 8000e9), r.IntN(2) == 0
			for range 2 + r.IntN(7) {
				c.Drives = append(c.Drives, api.Drive{
					ID: fmt.Sprint("d", len(c.Drives)), SizeBytes: size + r.Int64N(100e6), Rotational: rotational,
					Direct: r.IntN(5) == 0, Health: pick(r, "", "OK", "OK", "OK", "OK", "OK", "OK", "Warning"),
				})
			}
		}
		r.controllers = append(r.controllers, c)
	}
	return r
}

func (r *rig) declare() (specs []api.VolumeSpec) {
	for range r.IntN(4) {
		spec := api.VolumeSpec{Level: pick[api.RAIDLevel](r, "0", "1", "1", "1", "5", "6", "10", "50", "60"), SizeGiB: pick[int64](r, 0, 0, 0, 1, 100, 223, 446)}
		spec.Name, spec.Rotational = pick(r, "", "os", "data"), pick(r, nil, nil, nil, new(true), new(false))
		switch c := pick(r, r.controllers...); r.IntN(6) {
		case 0:
			spec.Controller = c.ID
		case 1:
			spec.DriveCount = fewestDrives[spec.Level] + 2
		case 2:
			spec.Controller, spec.Drives, spec.Rotational = c.ID, ids(c.Drives[:min(len(c.Drives), fewestDrives[spec.Level])]), nil
			if r.IntN(2) == 0 {
				specs = append(specs, spec)
				spec.SizeGiB = pick[int64](r, 1, 50)
			}
		}
		specs = append(specs, spec)
	}
	return specs
}

// apply makes the changes, or only so many of them.
func (r *rig) apply(changes []RAIDChange, steps int) {
	step := func() bool { steps--; return steps >= 0 }
	for _, change := range changes {
		c := &r.controllers[slices.IndexFunc(r.controllers, func(c api.Controller) bool { return c.ID == change.Controller.ID })]
		for _, gone := range change.Delete {
			if step() {
				c.Volumes = slices.DeleteFunc(slices.Clone(c.Volumes), func(v api.Volume) bool { return v.ID == gone.ID })
			}
		}
		for i, d := range c.Drives {
			if slices.Contains(ids(change.Prepare), d.ID) && step() {
				c.Drives[i].Direct = false
			}
		}
		for _, v := range change.Create {
			if !step() {
				return
			}
			drives, n := drivesOf(c, v.Drives), int64(len(v.Drives))
			each := drives[0].SizeBytes
			for _, d := range drives {
				if each = min(each, d.SizeBytes); d.Direct || d.Rotational != drives[0].Rotational {
					r.Fatalf("%+v cannot join %+v", d, v)
				}
			}
			free := (each - r.metadata) * map[api.RAIDLevel]int64{"0": n, "1": 1, "5": n - 1, "6": n - 2, "10": n / 2, "50": n - 2, "60": n - 4}[v.Level]
			for _, other := range c.Volumes {
				if sameSet(other.Drives, v.Drives) && other.Level == v.Level {
					free -= other.SizeBytes
					v.Beside--
				} else if slices.ContainsFunc(other.Drives, func(id string) bool { return slices.Contains(v.Drives, id) }) {
					r.Fatalf("%+v needs drives of %+v", v, other)
				}
			}
			if v.Beside != 0 {
				r.Fatalf("%+v miscounts the volumes beside it", v)
			}
			if free < max(v.SizeBytes, 1<<20) {
				r.Fatalf("%+v does not fit in %d bytes", v, free)
			}
			if r.made++; v.SizeBytes > 0 {
				free = v.SizeBytes
			}
			c.Volumes = append(c.Volumes, api.Volume{ID: fmt.Sprintf("%03d", r.made), Name: v.Name, Level: v.Level, Drives: v.Drives, SizeBytes: free >> 20 << 20})
		}
	}
}

func TestMakingTheChangesLeavesNoDrift(t *testing.T) {
	t.Parallel()
	const all = 1000
	mended := 0
	for seed := range uint64(2000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRig(t, seed)
			for range 4 { // each profile meets the volumes of the one before
				specs := r.declare()
				result := compareRAID(r.controllers, specs...)
				if slices.ContainsFunc(result.Items, func(item api.DriftItem) bool { return item.Problem != "" }) {
					if result.RAID != nil {
						t.Fatalf("%+v has changes", result)
					}
					continue
				}
				if r.IntN(2) == 0 { // work that is cut short goes on from where it got to
					before := r.made
					r.apply(result.RAID, r.IntN(5))
					result = compareRAID(r.controllers, specs...)
					for _, change := range result.RAID {
						if slices.ContainsFunc(change.Delete, func(v api.Volume) bool { return v.ID > fmt.Sprintf("%03d", before) }) {
							t.Fatalf("for %+v, a volume that was just made is deleted: %+v", specs, change)
						}
					}
				}
				r.apply(result.RAID, all)
				if left := compareRAID(r.controllers, specs...); left.Items != nil || left.RAID != nil {
					t.Fatalf("for %+v, %+v left %+v", specs, result.RAID, left.Items)
				}
				if d := Draft(&record.Reading{Controllers: r.controllers}, inventory()); d.Spec.RAID == nil {
					t.Fatalf("%+v has no draft: %q", r.controllers, d.Omitted)
				}
				mended += len(result.RAID)
			}
		})
	}
	if mended < 2000 {
		t.Errorf("only %d controllers were changed, which proves little", mended)
	}
}
