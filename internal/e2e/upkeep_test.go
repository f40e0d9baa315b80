package e2e

import (
	"bytes"
	"os"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

func (s *site) homePool() api.PoolStatus {
	return must(s.client.Pools(home).Get(s.t.Context(), poolName))(s.t).Status
}

func TestPoolKeepsItsHostConforming(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "dell", Disks: []int64{smallDisk}, RAID: raid.Usual, RAIDDrives: []int64{1 << 30, 1 << 30, 2 << 30}})
	h := s.rack.Hosts[0]
	awaitFree := func() raid.Volume {
		t.Helper()
		eventually(t, "the pool is done with the host", func() bool { return s.homePool().Unconfirmed == 0 })
		volumes := must(h.RAID())(t).Volumes
		if s.homePool().Free != 1 || h.BIOSSetting("LogicalProc") != "Disabled" || len(volumes) != 1 || volumes[0].Level != api.RAID1 {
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
	eventually(t, "the pool gives the host up", func() bool { return s.homePool().Nonconforming == 1 })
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

func TestPoolErasesTheVolumeThatItMakesAndNoFreeDrive(t *testing.T) {
	a := usedArray(t, "", nil)
	a.deprovision(0, "", "full")
	a.wantData()
	a.store(a.state().Drives[3].File)
	a.ctl("profile", "add", "striped", "--volume", "level=0,name=os,drives="+a.state().Drives[0].ID+","+a.state().Drives[1].ID)
	a.ctl("host", "set", a.h.Name, "--profile", "striped")
	a.ctl("pool", "create", poolName, "--conform", "--yes")
	eventually(t, "the pool is done with the host", func() bool { return a.homePool().Unconfirmed == 0 })
	if volumes := a.state().Volumes; a.homePool().Free != 1 || len(volumes) != 1 || volumes[0].Level != api.RAID0 {
		t.Fatalf("the host must be free and as declared, and has %+v: %s", volumes, a.ctl("host", "events", a.h.Name))
	}
	a.wantHost(api.StateAvailable, api.DisksErased)
	a.wantRecords("volume on 0 1 wiped overwrite; 2 unreached; 3 unreached")
	a.wantData(3)
}
