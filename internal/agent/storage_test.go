package agent

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestRootDiskIsFixedAndTakesAnImage(t *testing.T) {
	stick := api.Disk{Name: "/dev/sda", SizeBytes: 8 * gib, Removable: true}
	zoned := api.Disk{Name: "/dev/sdb", SizeBytes: 16 * gib, Restriction: api.DiskZoned}
	fixed := api.Disk{Name: "/dev/sdc", SizeBytes: 32 * gib}
	all, starting := []api.Disk{stick, zoned, fixed}, []api.IgnoredDisk{{Name: "pci-1", Opaque: true, Starting: true}}
	for _, c := range []struct {
		inv        api.Inventory
		hint, want string
	}{
		{api.Inventory{Disks: all}, "", fixed.Name},
		{api.Inventory{Disks: all}, stick.Name, stick.Name},
		{api.Inventory{Disks: all}, zoned.Name, "zoned, so it cannot take an image"},
		{api.Inventory{Disks: all[:2]}, "", "a USB drive or an SD card must be picked with root disk hints"},
		{api.Inventory{Disks: all, Ignored: starting}, "", "still starting"},
		{api.Inventory{Disks: all, Ignored: starting}, fixed.Name, fixed.Name},
	} {
		disk, err := RootDisk(agentapi.Job{Hints: api.DiskHints{DevicePath: c.hint}}, &c.inv)
		if c.want[0] != '/' {
			wantFailure(t, api.AsError(err), api.CodeNoRootDisk, c.want)
		} else if disk.Name != c.want {
			t.Errorf("the hint %q picked %q, %v; want %s", c.hint, disk.Name, err, c.want)
		}
	}
}

func writeAt(t *testing.T, m *FileMachine, disk int, offset int64, data []byte) {
	t.Helper()
	file, err := os.OpenFile(m.disks[disk].Path, os.O_WRONLY, 0)
	expect.NoError(t, err)
	_, err = file.WriteAt(data, offset)
	expect.NoError(t, errors.Join(err, file.Close()))
}

func TestStaleConfigDriveStopsAWriteAndIsLeftAlone(t *testing.T) {
	d, machine := newDaemon(t), newMachine(t, 8*gib, 16*gib)
	stale, err := images.ConfigDrive("the last tenant", api.FirstBoot{})
	expect.NoError(t, err)
	writeAt(t, machine, 1, 0, stale)
	pack := d.offer(noise(1 << 20))
	start(t, Options{Boot: d.boot(), Machine: machine})
	for _, job := range []agentapi.Job{
		{ID: "1", Kind: agentapi.JobSelectDisk, Image: pack},
		{ID: "2", Kind: agentapi.JobWrite, Image: pack, Keep: []api.DiskHints{{Serial: "S1"}}},
	} {
		wantFailure(t, d.order(job).Error, api.CodeDiskFailed, "/dev/sdb", "labelled config-2", "--config-drive nocloud")
	}
	if diskStart(t, machine, 0, len(oldData)) != oldData {
		t.Error("the root disk has changed")
	}
	for _, job := range []agentapi.Job{
		{ID: "3", Kind: agentapi.JobSelectDisk, Image: pack, Hints: api.DiskHints{Serial: "S1"}}, // the write replaces it
		{ID: "4", Kind: agentapi.JobWrite, Image: pack, FirstBoot: api.FirstBoot{ConfigDrive: api.ConfigDriveNoCloud}},
	} {
		if r := d.order(job); r.Error != nil {
			t.Errorf("job %s: %v", job.ID, r.Error)
		}
	}
	if !bytes.Equal([]byte(diskStart(t, machine, 1, len(stale))), stale) {
		t.Error("the other disk has changed")
	}
}

func TestRootDiskInFirmwareRAIDIsWarnedOf(t *testing.T) {
	d, machine := newDaemon(t), newMachine(t, 8*gib)
	writeAt(t, machine, 0, 8*gib-1024, []byte("Intel Raid ISM Cfg Sig. "))
	pack := d.offer(noise(1 << 20))
	start(t, Options{Boot: d.boot(), Machine: machine})
	if r := d.order(agentapi.Job{ID: "1", Kind: agentapi.JobSelectDisk, Image: pack}); len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "Intel VROC") {
		t.Errorf("got %+v", r)
	}
}

// recordingMachine notes what is done to it apart from its disks' data. Its disk S3 cannot be attached.
type recordingMachine struct {
	*FileMachine
	calls []string
}

func (m *recordingMachine) Attach(_ context.Context, disk api.Disk) (api.Disk, func() error, error) {
	if disk.Serial == "S3" {
		return api.Disk{}, nil, api.Errorf(api.CodeDiskFailed, "the drive refused")
	}
	m.calls, disk.Restriction = append(m.calls, "attach "+disk.Serial), ""
	return disk, func() error { m.calls = append(m.calls, "detach "+disk.Serial); return nil }, nil
}

func (m *recordingMachine) OpenDisk(disk api.Disk) (images.Device, error) {
	if disk.Restriction == api.DiskDetached {
		return nil, errors.New("it is detached")
	}
	return m.FileMachine.OpenDisk(disk)
}

func (m *recordingMachine) SetClock(now time.Time) (time.Time, error) {
	m.calls = append(m.calls, now.Format("2006-01-02 15 MST"))
	return time.Unix(0, 0).UTC(), nil
}

func TestDetachedDiskIsAttachedOnlyToBeWiped(t *testing.T) {
	d, machine := newDaemon(t), &recordingMachine{FileMachine: newMachine(t, 8*gib, gib, gib, gib)}
	for i := 1; i <= 3; i++ {
		machine.disks[i].Disk.Restriction = api.DiskDetached
	}
	pack := d.offer(noise(1 << 20))
	start(t, Options{Boot: d.boot(), Machine: machine})
	d.order(agentapi.Job{ID: "1", Kind: agentapi.JobSelectDisk, Image: pack})
	r := d.order(agentapi.Job{ID: "2", Kind: agentapi.JobWipe, Cleaning: api.CleanMetadata, Keep: []api.DiskHints{{Serial: "S2"}}})
	wantFailure(t, r.Error, api.CodeDiskFailed, "1 of 4", "/dev/sdd: the drive refused")
	if want := []string{"attach S1", "detach S1"}; !slices.Equal(machine.calls, want) || r.Wiped[1].Disk != r.Inventory.Disks[1] {
		t.Errorf("got %q and the report %+v; want %q", machine.calls, r.Wiped[1], want)
	}
	for i, want := range []bool{false, false, true, true} {
		if intact := diskStart(t, machine.FileMachine, i, len(oldData)) == oldData; intact != want {
			t.Errorf("disk %d is intact: %t", i, intact)
		}
	}
}

func TestOnlyAWriteSetsTheClock(t *testing.T) {
	d, machine := newDaemon(t), &recordingMachine{FileMachine: newMachine(t, 8*gib)}
	d.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Date", "Tue, 04 Mar 2031 05:06:07 GMT")
		return false
	}
	pack := d.offer(noise(1 << 20))
	start(t, Options{Boot: d.boot(), Machine: machine})
	for _, kind := range []agentapi.JobKind{agentapi.JobInspect, agentapi.JobSelectDisk, agentapi.JobWrite} {
		d.order(agentapi.Job{ID: string(kind), Kind: kind, Image: pack})
	}
	if !slices.Equal(machine.calls, []string{"2031-03-04 05 UTC"}) || !strings.Contains(d.logText(), "set the hardware clock from 1970-01-01T00:00:00Z to 2031-") {
		t.Errorf("got %q, and the log:\n%s", machine.calls, d.logText())
	}
}
