package sim_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

var mirrored = raid.Layout{Volumes: []raid.Spec{{Name: "os", Level: api.RAID1, Drives: []int{0, 1}}}}

func setRAID(t *testing.T, h *sim.Host, layout raid.Layout) raid.State {
	t.Helper()
	expect.NoError(t, h.SetRAID(layout))
	state, err := h.RAID()
	expect.NoError(t, err)
	return state
}

func writeText(t *testing.T, path string, offset int64, text string) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	expect.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte(text), offset)
	expect.NoError(t, err)
}

// wordAt reads four bytes, and leaves out zeros.
func wordAt(t *testing.T, path string, offset int64) string {
	f, err := os.Open(path)
	expect.NoError(t, err)
	defer f.Close()
	word := make([]byte, 4)
	_, err = f.ReadAt(word, offset)
	expect.NoError(t, err)
	return strings.Trim(string(word), "\x00")
}

func TestNewVolumeShowsTheOldBytes(t *testing.T) {
	for level, drives := range map[api.RAIDLevel]int{api.RAID0: 3, api.RAID1: 2, api.RAID5: 4, api.RAID6: 4, api.RAID10: 4} {
		t.Run(string(level), func(t *testing.T) {
			h := startRack(t, sim.Config{RAID: raid.Usual}).Hosts[0]
			layout := raid.Layout{Volumes: []raid.Spec{{Level: level, Drives: []int{0, 1, 2, 3}[:drives], SizeBytes: 7 << 30}}}
			old := setRAID(t, h, layout).Volumes[0]
			writeText(t, old.File, 0, "head")
			writeText(t, old.File, old.SizeBytes-4, "tail")
			expect.Equal(t, "WWN of a volume that is left as it is", setRAID(t, h, layout).Volumes[0].WWN, old.WWN)

			free := setRAID(t, h, raid.Layout{})
			expect.Equal(t, "the first drive", wordAt(t, free.Drives[0].File, 0), "head")
			expect.Equal(t, "the second is a copy", wordAt(t, free.Drives[1].File, 0) == "head", level == api.RAID1 || level == api.RAID10)
			v := setRAID(t, h, layout).Volumes[0]
			expect.Equal(t, "bytes", wordAt(t, v.File, 0)+wordAt(t, v.File, v.SizeBytes-4), "headtail")
			expect.Equal(t, "same id, same WWN", fmt.Sprint(v.ID == old.ID, v.WWN == old.WWN), "true false")
		})
	}
}

func TestVolumesOnTheSameDrivesDoNotOverlap(t *testing.T) {
	h := startRack(t, sim.Config{RAID: raid.Usual}).Hosts[0]
	first := raid.Spec{Level: api.RAID1, Drives: []int{0, 1}, SizeBytes: 1 << 30}
	for i, v := range setRAID(t, h, raid.Layout{Volumes: []raid.Spec{first, first}}).Volumes {
		writeText(t, v.File, 0, fmt.Sprint("vol", i))
	}
	whole := setRAID(t, h, mirrored).Volumes[0]
	expect.Equal(t, "bytes", wordAt(t, whole.File, 0)+wordAt(t, whole.File, 1<<30), "vol0vol1")
}

func TestAgentSeesVolumesAndDirectDrives(t *testing.T) {
	h := startRack(t, sim.Config{RAID: raid.Usual, Disks: []int64{1 << 30}}).Hosts[0]
	d := startDaemon(t, h)
	d.boot(drivers.DeviceCD, "/boot.iso")
	expect.Equal(t, "disks", len(d.succeeds(d.start(inspect)()).Inventory.Disks), 1)

	for _, drive := range setRAID(t, h, raid.Layout{}).Drives {
		writeText(t, drive.File, 0, "data")
	}
	state := setRAID(t, h, raid.Layout{Volumes: mirrored.Volumes, Uses: map[int]raid.Use{2: raid.Direct}})
	disks := d.succeeds(d.start(inspect)()).Inventory.Disks
	expect.Equal(t, "disks", len(disks), 3)
	expect.Equal(t, "volume", disks[1].Name+" "+disks[1].WWN, "/dev/sdb 0x"+state.Volumes[0].WWN)
	expect.Equal(t, "direct drive", disks[2].Serial, state.Drives[2].Serial)

	d.succeeds(d.start(wipe)())
	state, err := h.RAID()
	expect.NoError(t, err)
	for i, want := range []string{"", "", "", "data"} {
		expect.Equal(t, fmt.Sprint("drive ", i), wordAt(t, state.Drives[i].File, 0), want)
	}
}

func TestVolumesChangeByTheControlsAndLast(t *testing.T) {
	config := sim.Config{Dir: t.TempDir(), RAID: raid.Usual}
	rack := startRack(t, config)
	put := func(body string) (status sim.Status, code int) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, rack.URL+"/hosts/host-1/raid", strings.NewReader(body))
		expect.NoError(t, err)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		expect.NoError(t, err)
		defer resp.Body.Close()
		expect.NoError(t, json.NewDecoder(resp.Body).Decode(&status))
		return status, resp.StatusCode
	}
	status, _ := put(`{"volumes": [{"level": "1", "drives": [0, 1]}], "uses": {"2": "spare"}}`)
	for _, bad := range []string{`{"volumes": [{"level": "1", "drives": [0, 9]}]}`, `{"volumes": [{"level": "5", "drives": [0, 1]}]}`, `{"uses": {"9": "spare"}}`} {
		_, code := put(bad)
		expect.Equal(t, bad, code, api.CodeInvalid.HTTPStatus())
	}
	expect.NoError(t, rack.Close())
	state, err := startRack(t, config).Hosts[0].RAID()
	expect.NoError(t, err)
	expect.Equal(t, "state", fmt.Sprint(state), fmt.Sprint(*status.RAID))
	expect.Equal(t, "volumes", len(state.Volumes), 1)
}

func TestBadRAIDConfig(t *testing.T) {
	for words, c := range map[string]sim.Config{
		"[usual]":           {RAID: raid.BOSS},
		"has 2 drives":      {Profile: "dell", RAID: raid.BOSS, RAIDDrives: []int64{1 << 30}},
		"at least 4 MiB":    {RAID: raid.Usual, RAIDDrives: []int64{1 << 20}},
		"need a controller": {RAIDDrives: []int64{1 << 30}},
		"only a light":      {RAID: raid.Usual, Machine: sim.QEMU},
	} {
		c.Dir, c.Hosts = t.TempDir(), 1
		_, err := sim.Start(c)
		expect.Code(t, err, api.CodeInvalid, words)
	}
}
