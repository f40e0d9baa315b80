package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

const gib = 1 << 30

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestInspectWriteAndWipe(t *testing.T) {
	d, machine, image := newDaemon(t), newMachine(t, 16*gib, 8*gib, gib), noise(3<<20)
	pack := d.offer(image)
	start(t, Options{Boot: d.boot(), Machine: machine, FollowLog: func(send func(string)) { send("early \x1b[2J line") }})

	if r := d.order(agentapi.Job{ID: "1", Kind: agentapi.JobInspect}); r.Error != nil || len(r.Inventory.Disks) != 3 {
		t.Fatalf("got %+v", r)
	}
	selected := d.order(agentapi.Job{ID: "2", Kind: agentapi.JobSelectDisk, Image: pack})
	if selected.Error != nil || selected.RootDisk.Name != "/dev/sdb" || diskStart(t, machine, 1, len(oldData)) != oldData {
		t.Fatalf("got %+v, or the disk changed", selected)
	}

	// The disk had another name when it was chosen, and the daemon falters mid-stream.
	selected.RootDisk.Name = "/dev/sda"
	faults := 0
	d.update(func() {
		d.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			switch {
			case r.Header.Get("Range") == fmt.Sprintf("bytes=0-%d", pack.IndexOffset-1):
				file, _ := d.lease.Open()
				defer file.Close()
				w.Header().Set("Content-Length", fmt.Sprint(pack.IndexOffset))
				w.WriteHeader(http.StatusPartialContent)
				_, _ = io.CopyN(w, file, 1500000)
			case r.URL.Path == agentapi.PathImage && faults == 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				return false
			}
			faults++
			return true
		}
	})
	if r := d.order(agentapi.Job{ID: "3", Kind: agentapi.JobWrite, Image: pack, Disk: selected.RootDisk}); r.Error != nil {
		t.Fatal(r.Error)
	}
	if diskStart(t, machine, 1, len(image)) != string(image) || diskStart(t, machine, 0, len(oldData)) != oldData {
		t.Error("the image is not on its disk alone")
	}
	d.update(func() {
		if d.progress != (api.Progress{Done: 3 << 20, Total: 3 << 20}) || faults != 2 || len(d.keys) != 1 {
			t.Errorf("progress %+v, %d faults, %d keys", d.progress, faults, len(d.keys))
		}
	})
	expect.Text(t, d.logText(), "early  [2J line", "will resume", "no config drive", "no boot entry", "write: done")

	wiped := d.order(agentapi.Job{ID: "4", Kind: agentapi.JobWipe, Cleaning: api.CleanFull})
	if wiped.Error != nil || len(wiped.Wiped) != 3 || wiped.Wiped[2].Method != "overwrite" || wiped.Inventory == nil {
		t.Fatalf("got %+v", wiped)
	}
	// An order for a job that has run brings back its result, and writes nothing.
	if r := d.order(agentapi.Job{ID: "3", Kind: agentapi.JobWrite, Image: pack}); r.Error != nil || r.RootDisk == nil {
		t.Errorf("got %+v", r)
	}
	for disk := range 3 {
		if strings.Trim(diskStart(t, machine, disk, len(image)), "\x00") != "" {
			t.Errorf("disk %d has data", disk)
		}
	}
}

func TestRefusedJobsLeaveDisksAlone(t *testing.T) {
	d, machine := newDaemon(t), newMachine(t, 8*gib, 1<<20)
	pack, wrong := d.offer(make([]byte, 2<<20)), agentapi.Identity{Serial: "WRONG"}
	start(t, Options{Boot: d.boot(), Machine: machine})
	for i, test := range []struct {
		job  agentapi.Job
		code api.Code
		want []string
	}{
		{agentapi.Job{Kind: agentapi.JobWipe, Cleaning: api.CleanFull, Expect: wrong}, api.CodeWrongMachine, []string{"RIGHT", "WRONG"}},
		{agentapi.Job{Kind: agentapi.JobWrite, Image: pack, Expect: wrong}, api.CodeWrongMachine, nil},
		{agentapi.Job{Kind: agentapi.JobWrite, Image: pack, Hints: api.DiskHints{Serial: "S1"}}, api.CodeImageTooLarge, []string{"/dev/sdb", "2.0 MiB", "1.0 MiB"}},
		{agentapi.Job{Kind: agentapi.JobSelectDisk, Image: pack, FirstBoot: api.FirstBoot{UserData: []byte("x")}}, api.CodeImageInvalid, nil},
		{agentapi.Job{Kind: agentapi.JobWrite}, api.CodeInvalid, nil},
		{agentapi.Job{Kind: agentapi.JobWipe}, api.CodeInvalid, nil},
		{agentapi.Job{Kind: agentapi.JobWipe, Cleaning: api.CleanMetadata, Only: []api.Disk{{Serial: "S0", SizeBytes: 8 * gib}}}, api.CodeUnknownDisk, []string{"/dev/sdb"}},
		{agentapi.Job{Kind: "newer"}, api.CodeUnsupported, nil},
	} {
		test.job.ID = fmt.Sprint(i)
		wantFailure(t, d.order(test.job).Error, test.code, test.want...)
	}
	if diskStart(t, machine, 0, len(oldData)) != oldData || diskStart(t, machine, 1, len(oldData)) != oldData {
		t.Error("a disk changed")
	}
}

// faultyMachine fails or stalls where it is told to.
type faultyMachine struct {
	*FileMachine
	inspect  func(context.Context)
	badDisk  string
	badNVRAM bool
}

func (m faultyMachine) Inventory(ctx context.Context) (*api.Inventory, error) {
	if m.inspect != nil {
		m.inspect(ctx)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return m.FileMachine.Inventory(ctx)
}

func (m faultyMachine) OpenDisk(disk api.Disk) (images.Device, error) {
	if disk.Name == m.badDisk {
		return nil, api.Errorf(api.CodeDiskFailed, "no answer")
	}
	return m.FileMachine.OpenDisk(disk)
}

func (m faultyMachine) SetBootEntry(entry BootEntry) error {
	if m.badNVRAM {
		return errors.New("no space")
	}
	return m.FileMachine.SetBootEntry(entry)
}

func TestWipeFailures(t *testing.T) {
	job := agentapi.Job{ID: "1", Kind: agentapi.JobWipe, Cleaning: api.CleanMetadata}
	d := newDaemon(t)
	start(t, Options{Boot: d.boot(), Machine: newMachine(t)})
	wantFailure(t, d.order(job).Error, api.CodeDiskFailed, "found no disk")

	d, machine := newDaemon(t), newMachine(t, gib, gib)
	start(t, Options{Boot: d.boot(), Machine: faultyMachine{FileMachine: machine, badDisk: "/dev/sda"}})
	r := d.order(job)
	wantFailure(t, r.Error, api.CodeDiskFailed, "1 of 2", "/dev/sda: no answer")
	if r.Wiped[0].Error == nil || r.Wiped[1].Error != nil || diskStart(t, machine, 1, 1) != "\x00" {
		t.Errorf("got %+v", r.Wiped)
	}
}

func TestBootEntry(t *testing.T) {
	path := filepath.Join(t.TempDir(), "image")
	image := make([]byte, 2<<20)
	copy(image[440:], []byte{0: 7, 6 + 4: 0xef, 6 + 9: 8, 6 + 13: 8, 70: 0x55, 71: 0xaa})
	expect.NoError(t, os.WriteFile(path, image, 0o600))
	for _, args := range [][]string{
		{"mkfs.vfat", "--offset", "2048", path, "1024"},
		{"mmd", "-i", path + "@@1M", "::EFI", "::EFI/BOOT"},
		{"mcopy", "-i", path + "@@1M", "agent.go", "::EFI/BOOT/BOOTX64.EFI"},
	} {
		expect.NoError(t, exec.Command(testtool.Need(t, args[0]), args[1:]...).Run())
	}
	image, err := os.ReadFile(path)
	expect.NoError(t, err)
	for _, test := range []struct {
		mode     api.BootMode
		badNVRAM bool
		want     []BootEntry
	}{
		{api.BootUEFI, false, []BootEntry{{Label: "hostd", Partition: 1, FirstLBA: 2048, Sectors: 2048, MBRSignature: 7, HasDefault: true, Path: `\EFI\BOOT\BOOTX64.EFI`}}},
		{api.BootUEFI, true, nil},
		{api.BootLegacy, false, nil},
	} {
		d, machine := newDaemon(t), newMachine(t, 8*gib)
		machine.inventory.BootMode = test.mode
		pack := d.offer(image)
		start(t, Options{Boot: d.boot(), Machine: faultyMachine{FileMachine: machine, badNVRAM: test.badNVRAM}})
		r := d.order(agentapi.Job{ID: "1", Kind: agentapi.JobWrite, Image: pack})
		if r.Error != nil || !slices.Equal(machine.BootEntries(), test.want) || strings.Contains(d.logText(), "no space") != test.badNVRAM {
			t.Errorf("%+v: got %v and %+v", test, r.Error, machine.BootEntries())
		}
	}
}

func TestNewJobStopsTheRunningOne(t *testing.T) {
	d := newDaemon(t)
	var stopped atomic.Int32
	wait := start(t, Options{Boot: d.boot(), Machine: faultyMachine{FileMachine: newMachine(t), inspect: func(ctx context.Context) {
		<-ctx.Done()
		stopped.Add(1)
	}}})
	begin := func(id string) {
		d.update(func() { d.want = &agentapi.Job{ID: id, Kind: agentapi.JobInspect} })
		d.until(func() bool { return d.poll.Job == id })
	}
	begin("1")
	if r := d.order(agentapi.Job{ID: "2", Kind: agentapi.JobIdle}); r.Error != nil || stopped.Load() != 1 {
		t.Fatalf("got %+v with the first job still running", r)
	}
	wantFailure(t, d.order(agentapi.Job{ID: "1", Kind: agentapi.JobInspect}).Error, api.CodeCancelled)

	begin("3")
	d.update(func() {
		d.intercept = func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusGone); return true }
	})
	d.server.CloseClientConnections()
	if err := wait(); !errors.Is(err, ErrBootOver) || stopped.Load() != 2 {
		t.Errorf("Run returned %v after %d jobs had stopped", err, stopped.Load())
	}
}

func TestResultOutlivesADaemonRestart(t *testing.T) {
	d := newDaemon(t)
	broken := httptest.NewServer(http.NotFoundHandler())
	defer broken.Close()
	boot := d.boot()
	boot.Servers = []string{"https://" + broken.Listener.Addr().String(), d.server.URL}
	start(t, Options{Boot: boot, Machine: newMachine(t, gib)})
	d.order(agentapi.Job{ID: "1", Kind: agentapi.JobInspect})
	d.update(func() { d.poll = agentapi.Poll{} })
	d.server.CloseClientConnections()
	d.until(func() bool { return d.poll.Job == "1" && d.poll.Result != nil && d.poll.Result.Inventory != nil })
}

func TestWrongKeyNeverSeesTheToken(t *testing.T) {
	d := newDaemon(t)
	boot := d.boot()
	boot.Pin = "sha256:00"
	c, err := newClient(boot, func(error) { t.Error("an impostor ended the boot") })
	expect.NoError(t, err)
	if _, err := c.poll(t.Context(), agentapi.Poll{}); err == nil || !strings.Contains(err.Error(), "pinned") {
		t.Errorf("got %v", err)
	}
	d.update(func() {
		if len(d.keys) > 0 {
			t.Error("the token was sent")
		}
	})
	boot.Servers = []string{"http://" + d.server.Listener.Addr().String()}
	wantFailure(t, api.AsError(Run(t.Context(), Options{Boot: boot})), api.CodeInvalid, "https")
}

func TestLogIsBounded(t *testing.T) {
	d := newDaemon(t)
	c, err := newClient(d.boot(), func(error) {})
	expect.NoError(t, err)
	defer c.http.CloseIdleConnections()
	d.intercept = func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusBadGateway); return true }
	r := newReporter(c, nil)
	for i := range maxPendingLines + 5 {
		r.printf("%d %s", i, strings.Repeat("é", 1100))
	}
	if r.flush(t.Context()) {
		t.Fatal("a refused report counted as sent")
	}
	d.update(func() { d.intercept = nil })
	r.flush(t.Context())
	lines := strings.Split(d.logText(), "\n")
	if len(lines) != maxPendingLines+1 || lines[0] != "(5 earlier lines were lost)" {
		t.Fatalf("%d lines, the first being %.40q", len(lines), lines[0])
	}
	for i, line := range lines[1:] {
		if !strings.HasPrefix(line, fmt.Sprint(i+5, " ")) || len(line) > agentapi.MaxLineBytes || !utf8.ValidString(line) {
			t.Fatalf("line %d has %d bytes: %.40q", i, len(line), line)
		}
	}
}

func TestFileMachineRefusesDevices(t *testing.T) {
	disk := api.Disk{Name: "/dev/sda"}
	machine := NewFileMachine(api.Inventory{}, []FileDisk{{Disk: disk, Path: os.DevNull}})
	_, err := machine.OpenDisk(disk)
	wantFailure(t, api.AsError(err), api.CodeDiskFailed, "is not a regular file")
}
