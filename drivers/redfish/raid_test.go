package redfish

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const driveBytes = 64 << 20

var (
	firstMirror  = raid.Spec{Name: "old", Level: api.RAID1, Drives: []int{0, 1}}
	secondMirror = raid.Spec{Name: "other", Level: api.RAID1, Drives: []int{2, 3}}
)

// raidRig is a rig whose machine has a controller, and is on if that needs it.
type raidRig struct {
	*rig
	h    *handle
	card *raid.Controller
}

func newRAIDRig(t *testing.T, profile bmc.Profile, kind raid.Kind, quirks ...quirk) raidRig {
	t.Parallel()
	sizes := []int64{driveBytes, driveBytes, driveBytes, driveBytes}
	if kind == raid.BOSS || kind == raid.NS204i {
		sizes = sizes[:2]
	}
	card, err := raid.New(raid.Config{Dir: t.TempDir(), Vendor: string(profile), Kind: kind, Serial: "S123", Drives: sizes})
	expect.NoError(t, err)
	r := raidRig{rig: newRigWithRAID(t, profile, card, quirks...), card: card}
	if r.h = r.open(); !card.OnReset {
		r.must(r.bmc.SetPower(api.PowerOn))
	}
	return r
}

func (r raidRig) has(volumes ...raid.Spec) { r.must(r.card.Set(raid.Layout{Volumes: volumes})) }

func (r raidRig) uses(uses map[int]raid.Use) { r.must(r.card.Set(raid.Layout{Uses: uses})) }

func (r raidRig) ids(drives ...int) (ids []string) {
	for _, d := range drives {
		ids = append(ids, r.card.State().Drives[d].ID)
	}
	return ids
}

func (r raidRig) mirror(drives ...int) drivers.NewVolume {
	return drivers.NewVolume{Name: "os", Level: api.RAID1, Drives: r.ids(drives...)}
}

func (r raidRig) read() api.Controller {
	r.Helper()
	all, err := r.h.Controllers(r.Context())
	r.must(err)
	if len(all) != 1 {
		r.Fatalf("got the controllers %+v, want one", all)
	}
	return all[0]
}

func (r raidRig) create(v drivers.NewVolume) (drivers.Change, error) {
	return r.h.CreateVolume(r.Context(), r.card.ID, v)
}

func (r raidRig) delete(v api.Volume) (drivers.Change, error) {
	return r.h.DeleteVolume(r.Context(), r.card.ID, v)
}

func (r raidRig) prepare(drives ...int) (drivers.Change, error) {
	return r.h.PrepareDrives(r.Context(), r.card.ID, r.ids(drives...))
}

func (r raidRig) erase(drive int) (drivers.Change, error) {
	return r.h.EraseDrive(r.Context(), r.card.ID, r.ids(drive)[0])
}

func (r raidRig) accepts(c drivers.Change, err error) drivers.Change {
	r.Helper()
	r.must(err)
	return c
}

func errorOf(_ drivers.Change, err error) error { return err }

func (r raidRig) await(c drivers.Change, want drivers.ChangeState) {
	r.Helper()
	expect.Eventually(r, "a change that is "+string(want), func() bool {
		state, err := r.h.Follow(r.Context(), c)
		r.must(err)
		return state == want
	})
}

// makes sees a change through. After a restart it leaves the machine off.
func (r raidRig) makes(c drivers.Change, err error) {
	r.Helper()
	if r.must(err); c.Restart {
		r.await(c, drivers.ChangeStaged)
		r.must(r.bmc.SetPower(api.PowerOff))
		r.must(r.bmc.SetPower(api.PowerOn))
		defer func() { r.must(r.bmc.SetPower(api.PowerOff)) }()
	}
	r.await(c, drivers.ChangeOver)
}

func (r raidRig) wantVolumes(n int) {
	r.Helper()
	expect.Equal(r, "volumes", len(r.card.State().Volumes), n)
}

// eachCard runs a test on every kind of controller whose volumes can be changed.
func eachCard(t *testing.T, test func(raidRig)) {
	for _, profile := range append(bmc.Profiles(), "") {
		for _, kind := range raid.Kinds(string(profile)) {
			if kind != raid.NS204i {
				t.Run(fmt.Sprint(profile, " ", kind), func(t *testing.T) { test(newRAIDRig(t, profile, kind)) })
			}
		}
	}
}

// The simulator refuses the bodies of F15, and like F19's Dell gives no WWN there.
func TestMirrorIsMadeOnceAndDeletedF15F19(t *testing.T) {
	eachCard(t, func(r raidRig) {
		c := r.read()
		expect.Equal(r, "staged, one at a time, needs power, fixed", fmt.Sprint(c.Staged, c.OneAtATime, c.NeedsPower, c.Fixed),
			fmt.Sprint(r.card.OnReset, r.card.OnReset, !r.card.OnReset, false))
		expect.Equal(r, "a free drive", c.Drives[1], api.Drive{
			ID: r.ids(1)[0], Model: raid.DriveModel, Serial: "S123-R1", SizeBytes: c.Drives[0].SizeBytes, Health: "OK",
			Direct: r.card.PassesThrough, Erasable: r.card.Erases,
		})
		expect.Equal(r, "takes direct drives", c.TakesDirect, r.card.PassesThrough)
		expect.Equal(r, "preparing", r.accepts(r.prepare(0, 1)), noRAIDChange)

		r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
		change := r.accepts(r.create(r.mirror(0, 1)))
		expect.Equal(r, "restart", change.Restart, c.Staged)
		expect.Equal(r, "a repeat", r.accepts(r.create(r.mirror(0, 1))), change)
		r.bmc.SetFaults(bmc.Faults{})
		r.makes(change, nil)
		expect.Equal(r, "a late repeat", r.accepts(r.create(r.mirror(1, 0))), noRAIDChange)
		r.wantVolumes(1)

		made := r.card.State().Volumes[0]
		want := api.Volume{ID: made.ID, Name: "os", Level: api.RAID1, SizeBytes: made.SizeBytes, Drives: r.ids(0, 1), Health: "OK"}
		if r.card.WWNFormat != "" {
			want.WWN = made.WWN
		}
		expect.Equal(r, "volumes", fmt.Sprint(r.read().Volumes), fmt.Sprint([]api.Volume{want}))
		expect.Equal(r, "a member is direct", r.read().Drives[0].Direct, false)

		r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
		change = r.accepts(r.delete(want))
		expect.Equal(r, "a repeated deletion", r.accepts(r.delete(want)), change)
		r.bmc.SetFaults(bmc.Faults{})
		r.makes(change, nil)
		r.wantVolumes(0)

		// The next volume has the same id.
		r.makes(r.create(drivers.NewVolume{Level: api.RAID0, Drives: r.ids(0, 1)}))
		expect.Equal(r, "id", r.read().Volumes[0].ID, want.ID)
		expect.Equal(r, "a stale deletion", r.accepts(r.delete(want)), noRAIDChange)
		r.wantVolumes(1)
	})
}

func TestVolumesThatAreAlikeShareDrives(t *testing.T) {
	eachCard(t, func(r raidRig) {
		for i, size := range []int64{16 << 20, 16 << 20, 0} {
			v := drivers.NewVolume{Level: api.RAID1, Drives: r.ids(0, 1), SizeBytes: size, Beside: i}
			r.makes(r.create(v))
			expect.Equal(r, "a repeat", r.accepts(r.create(v)), noRAIDChange)
			r.wantVolumes(i + 1)
		}
		expect.Equal(r, "the rest", r.read().Volumes[2].SizeBytes, driveBytes-34<<20)
		r.fails(errorOf(r.create(drivers.NewVolume{Level: api.RAID1, Drives: r.ids(0, 1), SizeBytes: 1 << 20})), api.CodeConflict, "hold 3 volumes")
	})
}

func TestVolumeMadeAgainIsToldByItsWWN(t *testing.T) {
	r := newRAIDRig(t, "lenovo", raid.Usual)
	r.has(firstMirror)
	old := r.read().Volumes[0]
	r.has()
	r.has(firstMirror)
	r.makes(r.delete(old))
	r.wantVolumes(1)
}

func TestOldIDRACGetsNoRAID5ForRAID6F15(t *testing.T) {
	r := newRAIDRig(t, "dell", raid.OldIDRAC)
	r.fails(errorOf(r.create(drivers.NewVolume{Level: api.RAID6, Drives: r.ids(0, 1, 2, 3)})), api.CodeBMCRefused, "RAIDType")
	r.fails(errorOf(r.create(r.mirror(0, 1, 2))), api.CodeBMCRefused, "RAID 1 of 3 drives")
}

func TestEachStagedVolumeTakesAStartF16(t *testing.T) {
	r := newRAIDRig(t, "dell", raid.Usual)
	first := r.accepts(r.create(r.mirror(0, 1)))
	expect.Equal(t, "the second", r.accepts(r.create(r.mirror(2, 3))), first)
	r.fails(errorOf(r.erase(3)), api.CodeSettingsPending)
	r.makes(first, nil)
	r.wantVolumes(1)
	r.makes(r.create(r.mirror(2, 3)))
	r.wantVolumes(2)
}

func TestTaskOfAnotherVolumeIsNotTakenForOurs(t *testing.T) {
	for profile, code := range map[bmc.Profile]api.Code{"": api.CodeSettingsPending, "hpe": api.CodeBMCBusy} {
		t.Run(string(profile), func(t *testing.T) {
			r := newRAIDRig(t, profile, raid.Usual)
			r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
			r.accepts(r.create(r.mirror(0, 1)))
			r.fails(errorOf(r.create(r.mirror(2, 3))), code, "another change")
		})
	}
}

func TestDirectDrivesArePreparedF17F20(t *testing.T) {
	for _, profile := range []bmc.Profile{"dell", "hpe", ""} {
		t.Run(string(profile), func(t *testing.T) {
			r := newRAIDRig(t, profile, raid.Usual)
			r.uses(map[int]raid.Use{0: raid.Direct, 1: raid.Direct, 2: raid.Direct})
			before := r.read() // which is the only controller, beside a Storage of plain drives
			expect.Equal(t, "volumes", len(before.Volumes), 0)
			r.fails(errorOf(r.create(r.mirror(0, 1))), api.CodeConflict, "directly", r.ids(0)[0])
			for range 2 {
				r.makes(r.prepare(0, 1))
			}
			after := r.read()
			expect.Equal(t, "direct", fmt.Sprint(before.Drives[0].Direct, after.Drives[0].Direct, after.Drives[1].Direct, after.Drives[2].Direct), "true false false true")
			expect.Equal(t, "the size has changed", after.Drives[0].SizeBytes < before.Drives[0].SizeBytes, profile == "dell")
			r.makes(r.create(r.mirror(0, 1)))
			r.wantVolumes(1)
		})
	}
}

func TestVolumeSizesF18(t *testing.T) {
	for name, c := range map[string]struct{ asked, made int64 }{
		"all": {0, driveBytes - 2<<20}, "a part": {16 << 20, 16 << 20}, "the drive's size": {driveBytes, driveBytes - 2<<20}, "more": {2 * driveBytes, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRAIDRig(t, "lenovo", raid.Usual)
			v := r.mirror(0, 1)
			if v.SizeBytes = c.asked; c.made == 0 {
				r.fails(errorOf(r.create(v)), api.CodeBMCRefused, "room")
				return
			}
			r.makes(r.create(v))
			r.makes(r.create(v))
			r.wantVolumes(1)
			expect.Equal(t, "size", r.read().Volumes[0].SizeBytes, c.made)
		})
	}
}

func TestDellDeletesAtOnceWhileOnF21(t *testing.T) {
	var deletes, notReady atomic.Int32
	r := newRAIDRig(t, "dell", raid.Usual, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if req.Method == http.MethodDelete && strings.Contains(req.URL.Path, "/Volumes/") && deletes.Add(1) == 3 {
			notReady.Store(3)
		}
		if req.Method == http.MethodDelete && notReady.Add(-1) >= 0 {
			answer(http.StatusInternalServerError, `{"error": {"code": "IDRAC.2.9.SYS518"}}`)(w, req, next)
			return
		}
		next.ServeHTTP(w, req)
	})
	r.has(firstMirror, secondMirror)
	r.must(r.bmc.SetPower(api.PowerOn))
	for i, v := range r.read().Volumes {
		change := r.accepts(r.delete(v))
		expect.Equal(t, "restart", change.Restart, false)
		r.makes(change, nil)
		r.wantVolumes(1 - i)
	}
}

func TestForeignConfigurationF22(t *testing.T) {
	t.Run("is cleared only if every drive is named", func(t *testing.T) {
		r := newRAIDRig(t, "dell", raid.Usual)
		r.uses(map[int]raid.Use{0: raid.Foreign, 3: raid.Foreign})
		r.fails(errorOf(r.create(r.mirror(0, 1))), api.CodeConflict, "foreign")
		r.fails(errorOf(r.prepare(0, 1)), api.CodeConflict, r.ids(3)[0])
		r.makes(r.prepare(1, 2))
		r.makes(r.create(r.mirror(1, 2)))
		r.makes(r.delete(r.read().Volumes[0]))
		expect.Equal(t, "foreign", r.read().Drives[0].Foreign && r.read().Drives[3].Foreign, true)
		r.makes(r.prepare(0, 3))
		r.makes(r.create(r.mirror(0, 3)))
		r.wantVolumes(1)
	})
	t.Run("has just gone", func(t *testing.T) {
		r := newRAIDRig(t, "dell", raid.Usual, edit("Disk.Bay.0:Enclosure.Internal.0-1:RAID.SL.3-1", func(d doc) {
			d["Oem"] = doc{"Dell": doc{"DellPhysicalDisk": doc{"RaidStatus": "Foreign"}}}
		}))
		expect.Equal(t, "foreign", r.read().Drives[0].Foreign, true)
		expect.Equal(t, "change", r.accepts(r.prepare(0)), noRAIDChange)
	})
}

func TestBootMirrorIsFixedF23(t *testing.T) {
	r := newRAIDRig(t, "hpe", raid.NS204i)
	c := r.read()
	expect.Equal(t, "fixed", c.Fixed, true)
	r.fails(errorOf(r.delete(c.Volumes[0])), api.CodeUnsupported, "NS204i")
	expect.Equal(t, "asking for it as it is", r.accepts(r.create(r.mirror(0, 1))), noRAIDChange)
	r.wantVolumes(1)
}

func TestEraseDrive(t *testing.T) {
	eachCard(t, func(r raidRig) {
		file := r.card.State().Drives[0].File
		r.must(os.WriteFile(file, bytes.Repeat([]byte{1}, 4096), 0o600))
		r.must(os.Truncate(file, driveBytes))
		r.has(firstMirror)
		r.fails(errorOf(r.erase(0)), api.CodeConflict, "in a volume")
		if r.has(); !r.card.Erases {
			r.fails(errorOf(r.erase(0)), api.CodeUnsupported, "cannot erase itself")
			return
		}
		r.must(r.bmc.SetPower(api.PowerOn))
		r.makes(r.erase(0))
		f, err := os.Open(file)
		r.must(err)
		defer f.Close()
		var first [4096]byte
		_, err = f.Read(first[:])
		r.must(err)
		expect.Equal(r, "erased", first == [4096]byte{}, true)
	})
}

func TestDriveThatOnlyClaimsToEraseF24(t *testing.T) {
	r := newRAIDRig(t, "dell", raid.OldIDRAC, edit("Disk.Bay.0:Enclosure.Internal.0-1:RAID.Integrated.1-1", func(d doc) { delete(d, "Oem") }))
	expect.Equal(t, "erasable", fmt.Sprint(r.read().Drives[0].Erasable, r.read().Drives[1].Erasable), "true false")
	r.must(r.bmc.SetPower(api.PowerOn))
	r.fails(errorOf(r.erase(0)), api.CodeUnsupported, "cannot erase itself")
	r.fails(errorOf(r.h.EraseDrive(t.Context(), r.card.ID, "Disk.9")), api.CodeNotFound, "Disk.9")
}

func TestDriveThatErasesOnlyAtAStartIsNotErasable(t *testing.T) {
	r := newRAIDRig(t, "dell", raid.BOSS, edit("Disk.Direct.0-0:BOSS.SL.12-1", func(d doc) { delete(d, "Oem") }))
	expect.Equal(t, "erasable", r.read().Drives[0].Erasable, false)
}

func TestEraseWithoutATaskIsNotDone(t *testing.T) {
	r := newRAIDRig(t, "hpe", raid.Usual, on(http.MethodPost, "SecureErase", answer(http.StatusAccepted, "{}")))
	r.fails(errorOf(r.erase(0)), api.CodeBMCRefused, "no task")
}

func TestEraseThatTheBMCForgetsIsNotDone(t *testing.T) {
	var forgot atomic.Bool
	r := newRAIDRig(t, "hpe", raid.Usual, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if forgot.Load() && strings.Contains(req.URL.Path, "/Tasks/") {
			next = http.NotFoundHandler()
		}
		next.ServeHTTP(w, req)
	})
	erase := r.accepts(r.erase(0))
	forgot.Store(true)
	_, err := r.h.Follow(t.Context(), erase)
	r.fails(err, api.CodeChangeFailed, "forgotten")
}

func TestDecommissionedControllerIsResetF25(t *testing.T) {
	t.Run("with nothing to lose", func(t *testing.T) {
		r := newRAIDRig(t, "dell", raid.BOSS)
		r.bmc.SetFaults(bmc.Faults{RAIDFaults: bmc.RAIDFaults{RAIDNeedsReset: true}})
		for volumes := range 2 {
			r.makes(r.create(r.mirror(0, 1)))
			r.wantVolumes(volumes)
		}
	})
	t.Run("but not with another volume", func(t *testing.T) {
		r := newRAIDRig(t, "dell", raid.Usual)
		r.has(secondMirror)
		r.bmc.SetFaults(bmc.Faults{RAIDFaults: bmc.RAIDFaults{RAIDNeedsReset: true}})
		r.fails(errorOf(r.create(r.mirror(0, 1))), api.CodeBMCRefused, "STOR060")
	})
}

func TestLostReplyMakesOneVolume(t *testing.T) {
	for _, profile := range []bmc.Profile{"", "dell", "hpe", "lenovo"} {
		t.Run(string(profile), func(t *testing.T) {
			var posts atomic.Int32
			r := newRAIDRig(t, profile, raid.Usual, on(http.MethodPost, "/Volumes", func(_ http.ResponseWriter, req *http.Request, next http.Handler) {
				posts.Add(1)
				next.ServeHTTP(httptest.NewRecorder(), req)
				panic(http.ErrAbortHandler)
			}))
			r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
			r.fails(errorOf(r.create(r.mirror(0, 1))), api.CodeBMCBusy, "may have taken")
			change := r.accepts(r.create(r.mirror(0, 1)))
			r.bmc.SetFaults(bmc.Faults{})
			r.makes(change, nil)
			r.wantVolumes(1)
			expect.Equal(t, "requests", posts.Load(), 1)
		})
	}
}

func TestStagedVolumeIsDiscardedOrFails(t *testing.T) {
	for _, profile := range []bmc.Profile{"", "dell"} {
		t.Run(string(profile), func(t *testing.T) {
			r := newRAIDRig(t, profile, raid.Usual)
			for _, byID := range []bool{true, false} {
				change := r.accepts(r.create(r.mirror(0, 1)))
				r.await(change, drivers.ChangeStaged)
				r.must(r.h.Discard(t.Context(), map[bool]drivers.Change{true: change, false: noRAIDChange}[byID]))
				r.await(change, drivers.ChangeOver)
			}
			change := r.accepts(r.create(r.mirror(0, 1)))
			r.await(change, drivers.ChangeStaged)
			r.bmc.SetFaults(bmc.Faults{FailJobs: true})
			r.must(r.bmc.SetPower(api.PowerOn))
			expect.Eventually(t, "a failure", func() bool {
				_, err := r.h.Follow(t.Context(), change)
				return api.HasCode(err, api.CodeChangeFailed)
			})
			r.wantVolumes(0)
		})
	}
}

func TestIgnoredVolumeShowsOnlyByReadingBack(t *testing.T) {
	eachCard(t, func(r raidRig) {
		r.bmc.SetFaults(bmc.Faults{RAIDFaults: bmc.RAIDFaults{RAIDIgnored: true}})
		r.makes(r.create(r.mirror(0, 1)))
		expect.Equal(r, "volumes", len(r.read().Volumes), 0)
	})
}

func TestImpossibleVolumes(t *testing.T) {
	r := newRAIDRig(t, "cisco", raid.Usual)
	r.must(r.card.Set(raid.Layout{Volumes: []raid.Spec{firstMirror}, Uses: map[int]raid.Use{3: raid.Spare}}))
	expect.Equal(t, "spare", r.read().Drives[3].Spare, true)
	r.fails(errorOf(r.create(r.mirror(1, 2))), api.CodeConflict, "another volume", "PD-1")
	r.fails(errorOf(r.create(r.mirror(2, 3))), api.CodeConflict, "spare", "PD-3")
	r.fails(errorOf(r.create(r.mirror(2, 2))), api.CodeInvalid)
	r.fails(errorOf(r.create(r.mirror())), api.CodeInvalid)
	r.fails(errorOf(r.create(drivers.NewVolume{Level: "7", Drives: r.ids(2)})), api.CodeUnsupported, `"7"`)
	r.fails(errorOf(r.h.CreateVolume(t.Context(), "1", r.mirror(2, 3))), api.CodeNotFound, "controller")
	r.must(r.bmc.SetPower(api.PowerOff))
	r.fails(errorOf(r.delete(r.read().Volumes[0])), api.CodeNeedsPower)
	r.wantVolumes(1)
}

func TestHPESeesControllersOnlyOnceStarted(t *testing.T) {
	r := newRAIDRig(t, "hpe", raid.Usual)
	r.must(r.bmc.SetPower(api.PowerOff))
	_, err := r.h.Controllers(t.Context())
	r.fails(err, api.CodeNeedsPower)
	r.bmc.SetFaults(bmc.Faults{HoldPOST: true})
	r.must(r.bmc.SetPower(api.PowerOn))
	_, err = r.h.Controllers(t.Context())
	r.fails(err, api.CodeBMCBusy)
}

func TestControllerIsNeverShownInPart(t *testing.T) {
	const storage = "/Storage/DE00A000"
	get := func(suffix string, status int) quirk { return on(http.MethodGet, suffix, answer(status, "{}")) }
	hpe := func(oem doc) quirk { return edit("/Systems/1", func(d doc) { d["Oem"] = doc{"Hpe": oem} }) }
	for name, c := range map[string]struct {
		code   api.Code
		quirks []quirk
	}{
		"no list of storage":   {api.CodeBMCRefused, []quirk{get("/Storage", 403)}},
		"no storage":           {api.CodeBMCBusy, []quirk{get(storage, 404)}},
		"no controller":        {api.CodeBMCBusy, []quirk{get("/Controllers/0", 404)}},
		"no list of volumes":   {api.CodeBMCRefused, []quirk{get(storage+"/Volumes", 403)}},
		"no link to volumes":   {api.CodeUnsupported, []quirk{edit(storage, func(d doc) { delete(d, "Volumes") })}},
		"no volume":            {api.CodeBMCBusy, []quirk{get("/Volumes/239", 404)}},
		"no drive":             {api.CodeBMCBusy, []quirk{get("/Chassis/1/Drives/3", 500)}},
		"a short list":         {api.CodeBMCBusy, []quirk{edit(storage+"/Volumes", func(d doc) { d["Members@odata.count"] = 2 })}},
		"an empty list":        {api.CodeBMCBusy, []quirk{get(storage+"/Volumes", 200)}},
		"a starting card":      {api.CodeBMCBusy, []quirk{edit(storage, func(d doc) { d["Status"] = doc{"State": "Starting"} })}},
		"unfinished discovery": {api.CodeBMCBusy, []quirk{hpe(doc{"DeviceDiscoveryComplete": doc{"DeviceDiscovery": "Busy"}})}},
		"SmartStorage": {api.CodeUnsupported, []quirk{
			hpe(doc{"Links": doc{"SmartStorage": "/redfish/v1/Systems/1/SmartStorage/"}}),
			on(http.MethodGet, "/ArrayControllers", answer(200, `{"Members": ["/redfish/0", "/redfish/1"]}`)),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRAIDRig(t, "hpe", raid.Usual, c.quirks...)
			r.has(firstMirror)
			all, err := r.h.Controllers(t.Context())
			r.fails(err, c.code)
			expect.Equal(t, "controllers", len(all), 0)
		})
	}
}

// withOtherHost gives the BMC a second system. It has no boot override, so an address still means the first.
func withOtherHost(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if matches(r, http.MethodGet, "/Systems/10") {
		answer(http.StatusOK, "{}")(w, r, next)
	} else {
		edit("/Systems", func(d doc) { d["Members"] = append(d["Members"].([]any), systemsPath+"/10") })(w, r, next)
	}
}

func TestAnotherHostsStagedVolumeIsNotDiscarded(t *testing.T) {
	r := newRAIDRig(t, "", raid.Usual, withOtherHost, edit("/Tasks/1", func(d doc) {
		d["Payload"] = doc{"TargetUri": systemsPath + "/10/Storage/RAID/Volumes"}
	}))
	theirs := r.accepts(r.create(r.mirror(0, 1)))
	r.must(r.h.Discard(t.Context(), noRAIDChange))
	r.makes(theirs, nil)
	r.wantVolumes(1)
}

func TestRawVolumeOfSeveralDrivesNeedsThemAllNamed(t *testing.T) {
	r := newRAIDRig(t, "hpe", raid.Usual, edit("/Volumes/239", func(d doc) { d["RAIDType"] = "None" }))
	r.has(firstMirror)
	r.fails(errorOf(r.prepare(0, 2)), api.CodeConflict, "other drives")
	r.wantVolumes(1)
	r.makes(r.prepare(0, 1))
	r.wantVolumes(0)
}

func TestAmbiguousIDsStopEveryChange(t *testing.T) {
	const storage = systemsPath + "/1/Storage/DE00A000"
	twin := func(collection, member string) quirk { // a second path to the same resource
		return edit(collection, func(d doc) { d["Members"] = append(d["Members"].([]any), member+"?twin") })
	}
	for name, q := range map[string]quirk{"two controllers": twin("/Storage", storage), "two volumes": twin("/Volumes", storage+"/Volumes/239")} {
		t.Run(name, func(t *testing.T) {
			r := newRAIDRig(t, "hpe", raid.Usual, q)
			r.has(firstMirror)
			r.fails(errorOf(r.create(r.mirror(2, 3))), api.CodeUnsupported, name)
		})
	}
}
