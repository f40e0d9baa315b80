package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const raidDriveBytes = 32 * mib

// array is a site whose one machine has four drives behind a controller. It runs an OS, which has data near the end of a mirror of the first two.
type array struct {
	*site
	t *testing.T
	h *sim.Host
}

func mirrorOf(size int64, drives ...int) []raid.Spec {
	return []raid.Spec{{Name: "os", Level: api.RAID1, Drives: drives, SizeBytes: size}}
}

func usedArray(t *testing.T, vendor sim.Profile, uses map[int]raid.Use) array {
	t.Helper()
	t.Parallel()
	s := startSite(t, sim.Config{Profile: vendor, RAID: raid.Usual, RAIDDrives: slices.Repeat([]int64{raidDriveBytes}, 4)})
	a := array{s, t, s.rack.Hosts[0]}
	check(t, a.h.SetRAID(raid.Layout{Volumes: mirrorOf(0, 0, 1), Uses: uses}))
	s.ctl(s.add(a.h, "--inspect", "none")...)
	s.ctl(s.provision(a.h, "--root-disk", "name=/dev/sda", "--wait")...)
	a.store(a.state().Volumes[0].File)
	a.wantData(0, 1)
	return a
}

func (a array) state() raid.State { return must(a.h.RAID())(a.t) }

func (a array) store(file string) {
	f := must(os.OpenFile(file, os.O_WRONLY, 0))(a.t)
	defer f.Close()
	must(f.WriteAt(precious, raidDriveBytes*5/8))(a.t)
}

// wantData reads the physical drives.
func (a array) wantData(on ...int) {
	a.t.Helper()
	var got []int
	for i, d := range a.state().Drives {
		if bytes.Contains(readDisk(a.t, d.File, raidDriveBytes), precious) {
			got = append(got, i)
		}
	}
	if !slices.Equal(got, on) {
		a.t.Fatalf("the data is on the drives %v, want %v", got, on)
	}
}

func (a array) wantHost(state api.State, disks api.DiskState) {
	a.t.Helper()
	status := a.host(a.h.Name).Status
	expect.Equal(a.t, "the host", fmt.Sprint(status.State, " ", status.Disks), fmt.Sprint(state, " ", disks))
}

// wantRecords compares the last wipe's records, in which a drive goes by its number, and verifies them all.
func (a array) wantRecords(want string) {
	a.t.Helper()
	export := a.ctl("erasure", "list", "-o", "json")
	a.expect(0, "chain is unbroken", "erasure", "verify", saveAs(a.t, a.t.TempDir(), "export", export))
	all, drives := parseErasures(a.t, export).Items, a.state().Drives
	number := func(d api.ErasureDisk) int {
		return slices.IndexFunc(drives, func(drive raid.Drive) bool { return drive.Serial == d.Serial })
	}
	var got []string
	for _, e := range all[len(all)-all[len(all)-1].Parts:] {
		what := ""
		if n := number(e.Disk); n >= 0 {
			what = fmt.Sprint(n)
		} else if e.Beneath != nil {
			what = "volume on"
			for _, d := range e.Beneath.Drives {
				what += fmt.Sprint(" ", number(d))
			}
		}
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(what, e.Result, e.Method, e.Error)), " "))
	}
	expect.Equal(a.t, "the records", strings.Join(got, "; "), want)
}

func (a array) deprovision(code int, says, cleaning string) {
	a.t.Helper()
	a.ctl("host", "set", a.h.Name, "--cleaning", cleaning)
	a.expect(code, says, "host", "deprovision", a.h.Name, "--wait")
}

func (a array) conformTo(name string, first, second int) {
	a.t.Helper()
	drives := a.state().Drives
	volume := api.VolumeSpec{Name: name, Level: api.RAID1, Drives: []string{drives[first].ID, drives[second].ID}}
	must(a.client.Profiles(home).Create(a.t.Context(), api.NewProfile{NewMeta: called(name), Spec: api.ProfileSpec{RAID: &api.RAID{Volumes: []api.VolumeSpec{volume}}}}, anyway))(a.t)
	a.ctl("host", "set", a.h.Name, "--profile", name)
	a.ctl("host", "conform", a.h.Name, "--yes", "--wait")
}

func TestBeneathASpareHoldsUpNoWipeAndAFreeDriveErasesItself(t *testing.T) {
	a := usedArray(t, "", map[int]raid.Use{3: raid.Spare})
	a.store(a.state().Drives[2].File)
	a.store(a.state().Drives[3].File)
	a.deprovision(0, "", "metadata")
	a.wantHost(api.StateAvailable, api.DisksCleared)
	a.wantData(0, 1, 2, 3)
	a.wantQuestion(a.h, api.VerbClean, api.ActionOptions{Mode: api.CleanFull}, "erase any RAID drive that is in no volume")
	a.ctl("host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantHost(api.StateAvailable, api.DisksErased)
	a.wantData(3)
	a.wantRecords("volume on 0 1 wiped overwrite; 2 wiped drive-erase; 3 unreached")
	a.wantOutput(a.ctl("host", "get", a.h.Name), a.state().Drives[0].Serial, "unreached")
}

func TestBeneathDrivesThatATenantHasHiddenEraseThemselvesF19(t *testing.T) {
	a := usedArray(t, "dell", nil)
	check(t, a.h.SetRAID(raid.Layout{Volumes: mirrorOf(0, 2, 3), Uses: map[int]raid.Use{1: raid.Spare}}))
	a.deprovision(1, a.state().Drives[1].Serial, "metadata")
	a.wantHost(api.StateQuarantined, api.DisksDirty)

	a.fault(a.h, sim.Faults{BMC: sim.BMCFaults{FailJobs: true}})
	a.expect(1, "its own erase failed", "host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantHost(api.StateQuarantined, api.DisksDirty)
	a.wantData(0, 1)

	a.fault(a.h, sim.Faults{})
	a.ctl("host", "retry", a.h.Name, "--wait")
	a.wantHost(api.StateAvailable, api.DisksErased)
	a.wantData()
	a.wantRecords("volume on 2 3 wiped overwrite; 0 wiped drive-erase; 1 wiped drive-erase")
}

func TestBeneathASmallerVolumeErasesNoDriveUntilTheOperatorAccepts(t *testing.T) {
	a := usedArray(t, "", nil)
	a.deprovision(0, "", "metadata")
	check(t, a.h.SetRAID(raid.Layout{Volumes: mirrorOf(raidDriveBytes/2, 0, 1)}))
	a.ctl("host", "power", a.h.Name, "off", "--hard", "--wait")
	a.ctl("host", "clean", a.h.Name, "--mode", "metadata", "--wait")
	a.expect(1, "--accept-missing-disks", "host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantHost(api.StateQuarantined, api.DisksCleared)
	a.wantData(0, 1)

	a.ctl("host", "clean", a.h.Name, "--mode", "full", "--accept-missing-disks", "--wait")
	a.wantRecords("volume on 0 1 wiped overwrite; 0 unreached DiskFailed; 1 unreached DiskFailed; 2 wiped drive-erase; 3 wiped drive-erase")
	a.ctl("host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantHost(api.StateAvailable, api.DisksErased)
}

func TestBeneathAConformHidesDirtyDrivesAndAnotherUncoversThem(t *testing.T) {
	a := usedArray(t, "lenovo", nil) // whose drives cannot erase themselves
	a.deprovision(0, "", "none")
	a.conformTo("other", 2, 3)
	a.expect(1, a.state().Drives[0].Serial, "host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.restart()
	a.expect(1, a.state().Drives[1].Serial, "host", "retry", a.h.Name, "--wait")
	a.wantHost(api.StateQuarantined, api.DisksDirty)
	a.wantData(0, 1)

	a.conformTo("back", 0, 1)
	a.ctl("host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantHost(api.StateAvailable, api.DisksErased)
	a.wantData()
}

func TestBeneathADeleteTriesTheWipeForHiddenDrives(t *testing.T) {
	a := usedArray(t, "lenovo", nil)
	check(t, a.h.SetRAID(raid.Layout{Volumes: mirrorOf(0, 2, 3)}))
	a.deprovision(1, a.state().Drives[0].Serial, "full")
	a.try("host", "delete", a.h.Name, "--wait")
	a.wantSkipped(home.Ref(a.h.Name), "wipe")
}

func TestBeneathARestoreMakesNoDriveDirty(t *testing.T) {
	a := usedArray(t, "", nil)
	a.deprovision(0, "", "full")
	file := filepath.Join(t.TempDir(), "backup")
	a.ctl("backup", file)
	a.stop()
	a.runOnce("", 0, "Restored", "restore", file, "--replace")
	a.start()
	a.wantHost(api.StateAvailable, api.DisksUnknown)

	check(t, a.h.SetRAID(raid.Layout{Volumes: mirrorOf(0, 2, 3)}))
	a.fault(a.h, sim.Faults{BMC: sim.BMCFaults{FailJobs: true}})
	a.expect(1, a.state().Drives[0].Serial, "host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantHost(api.StateQuarantined, api.DisksUnknown)
}

func (a array) restart() {
	a.kill()
	a.start()
}

// wipeUnread asks for a wipe, and breaks the BMC while the agent is at it.
func (a array) wipeUnread(fault sim.BMCFaults, request ...string) {
	a.t.Helper()
	a.fault(a.h, sim.Faults{Machine: sim.MachineFaults{HangWipe: true}})
	a.ctl(request...)
	a.awaitStep(a.h, "wipe")
	a.fault(a.h, sim.Faults{BMC: fault})
}

func TestBeneathAnUnreadBMCCleansNoDrive(t *testing.T) {
	a := usedArray(t, "", nil)
	a.wipeUnread(sim.BMCFaults{Fail: "read", FailStatus: 400}, "host", "deprovision", a.h.Name)
	eventually(t, "the wipe fails", func() bool {
		return slices.ContainsFunc(a.events(a.h.Name), func(e api.Event) bool {
			return e.Error != nil && strings.Contains(e.Error.Message, "could not be read")
		})
	})
	a.fault(a.h, sim.Faults{})
	eventually(t, "the host is quarantined", func() bool { return a.host(a.h.Name).Status.State == api.StateQuarantined })
	a.wantHost(api.StateQuarantined, api.DisksDirty)
	a.ctl("host", "retry", a.h.Name, "--wait")
	a.wantHost(api.StateAvailable, api.DisksCleared)
}

func TestBeneathADeadBMCHoldsUpNoDelete(t *testing.T) {
	a := usedArray(t, "", nil)
	a.wipeUnread(sim.BMCFaults{Dead: true}, "host", "delete", a.h.Name, "--deadline", "1h")
	eventually(t, "the wipe is over", func() bool { return a.host(a.h.Name).Status.Step != "wipe" })
	a.wantRecords("wiped metadata; 0 unreached DiskFailed; 1 unreached DiskFailed; failed DiskFailed")
	a.fault(a.h, sim.Faults{})
	eventually(t, "the host is gone", func() bool { return a.try("host", "get", a.h.Name).code != 0 })
	a.wantSkipped(home.Ref(a.h.Name), "wipe")
}

func TestBeneathAnEraseDoesNotCountIfAnotherMachineAnswersAtItsEnd(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{RAID: raid.Usual, RAIDDrives: slices.Repeat([]int64{raidDriveBytes}, 3), PlainHTTP: true})
	a := array{s, t, s.rack.Hosts[0]}
	check(t, a.h.SetRAID(raid.Layout{Volumes: mirrorOf(0, 0, 1)}))

	var swapped atomic.Bool
	system := a.h.Hardware().System
	another := strings.NewReplacer(`"`+system.Serial+`"`, `"ANOTHER1"`, system.UUID, "8f2c61de-5b0a-4e77-9c13-6a4d0b7e2f95")
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(a.h.URL))(t))
	proxy.ModifyResponse = func(answer *http.Response) error {
		if strings.HasSuffix(answer.Request.URL.Path, "SecureErase") {
			swapped.Store(true)
		}
		if !swapped.Load() {
			return nil
		}
		body, err := io.ReadAll(answer.Body)
		answer.Body = io.NopCloser(strings.NewReader(another.Replace(string(body))))
		answer.Header.Del("Content-Length")
		return err
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	a.h.BMC = strings.Replace(a.h.BMC, a.h.Addr(), front.Listener.Addr().String(), 1)

	s.ctl(s.add(a.h)...)
	a.try("host", "clean", a.h.Name, "--mode", "full", "--wait")
	a.wantRecords("volume on 0 1 wiped overwrite; 2 unreached")
}
