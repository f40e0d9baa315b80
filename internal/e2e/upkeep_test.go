package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

func TestPoolKeepsItsHostConforming(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "dell", Disks: []int64{smallDisk}, RAID: raid.Usual, RAIDDrives: []int64{1 << 30, 1 << 30, 2 << 30}})
	h := s.rack.Hosts[0]
	pool := func() api.PoolStatus {
		var p api.Pool
		check(t, json.Unmarshal([]byte(s.ctl("pool", "get", poolName, "-o", "json")), &p))
		return p.Status
	}
	awaitFree := func() raid.Volume {
		t.Helper()
		eventually(t, "the pool is done with the host", func() bool { return pool().Unconfirmed == 0 })
		volumes := must(h.RAID())(t).Volumes
		if pool().Free != 1 || h.BIOSSetting("LogicalProc") != "Disabled" || len(volumes) != 1 || volumes[0].Level != api.RAID1 {
			t.Fatalf("the host must be free and as declared, and has %+v: %s", volumes, s.ctl("host", "events", h.Name))
		}
		return volumes[0]
	}

	check(t, h.SetRAID(raid.Layout{Volumes: []raid.Spec{{Level: api.RAID0, Drives: []int{0, 1}}}}))
	s.ctl("profile", "add", "compute", "--bios", "smt=off", "--volume", "level=1,name=os")
	s.ctl(s.add(h, "--profile", "compute", "--inspect", "none")...)
	s.ctl("host", "clean", h.Name, "--mode", "metadata", "--wait")
	s.ctl("pool", "create", poolName, "--level", "cleared", "--warm", "1", "--conform", "--yes")
	mirror := awaitFree()
	s.awaitWarm(h)
	s.expect(0, "clean requested (by pool "+poolName+")", "host", "events", h.Name)

	// A profile that needs the third drive, which no wipe has reached, gets nothing changed.
	spare := must(h.RAID())(t).Drives[2].File
	data := []byte("someone's data")
	file := must(os.OpenFile(spare, os.O_WRONLY, 0))(t)
	must(file.Write(data))(t)
	check(t, file.Close())
	s.ctl("profile", "add", "wide", "--volume", "level=1,name=os", "--volume", "level=0,name=scratch")
	s.ctl("host", "set", h.Name, "--profile", "wide")
	eventually(t, "the pool gives the host up", func() bool { return pool().Nonconforming == 1 })
	s.expect(0, "no wipe is known to have reached", "host", "get", h.Name)
	if len(must(h.RAID())(t).Volumes) != 1 || !bytes.Equal(readDisk(t, spare, int64(len(data))), data) {
		t.Fatal("a drive that was never wiped has been changed")
	}
	s.ctl("host", "set", h.Name, "--profile", "compute")
	awaitFree()

	s.ctl("claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "name=/dev/sda", "--wait", "--yes")
	check(t, h.ChangeBIOS(bmc.BIOSChange{Attributes: map[string]string{"LogicalProc": "Enabled"}}))
	check(t, h.SetRAID(raid.Layout{Volumes: []raid.Spec{mirror.Spec, {Name: "mine", Level: api.RAID0, Drives: []int{2}}}}))
	s.ctl("claim", "release", "web", "--wait", "--yes")
	if awaitFree().WWN != mirror.WWN {
		t.Error("the volume that was as declared has been made again")
	}
}
