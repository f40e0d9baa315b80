package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// An image of largeBytes is large enough to be written while it arrives. Its server can hold back what follows heldFrom.
const largeBytes, heldFrom = 32 * mib, 28 * mib

// largeSite is a site whose download gate is near the end of a large image.
type largeSite struct {
	*site
	machine *sim.Host
	// down makes the server break off at the gate, and refuse further requests.
	down      atomic.Bool
	downloads atomic.Int32
}

// gatedImage is the image as one request reads it.
type gatedImage struct {
	*bytes.Reader
	pass func() bool
}

func (g gatedImage) Read(p []byte) (int, error) {
	if g.Len() <= largeBytes-heldFrom && !g.pass() {
		return 0, io.ErrUnexpectedEOF
	}
	return g.Reader.Read(p)
}

func startLargeSite(t *testing.T) *largeSite {
	s := &largeSite{site: startSite(t, sim.Config{})}
	path := filepath.Join(t.TempDir(), "large.raw")
	check(t, sim.SampleImage(path, largeBytes))
	s.machine, s.image = s.rack.Hosts[0], must(os.ReadFile(path))(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.downloads.Add(1); s.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		pass := func() bool { return s.download.pass(r.Context().Done()) && !s.down.Load() }
		http.ServeContent(w, r, "", time.Unix(1, 0), gatedImage{bytes.NewReader(s.image), pass})
	}))
	t.Cleanup(server.Close)
	t.Cleanup(s.download.open)
	s.imageURL, s.checksum = server.URL, fmt.Sprintf("%x", sha256.Sum256(s.image))
	s.ctl(s.add(s.machine, "--inspect", "none")...)
	return s
}

func (s *largeSite) holdsData(from, to int) bool {
	disk, got := must(os.Open(s.machine.Disks[0]))(s.t), make([]byte, to-from)
	defer disk.Close()
	must(disk.ReadAt(got, int64(from)))(s.t)
	return bytes.Equal(got, s.image[from:to])
}

// beginWriteAhead returns once a cleared disk has most of the image, whose download is held.
func (s *largeSite) beginWriteAhead(t *testing.T) {
	s.ctl("host", "clean", s.machine.Name, "--mode", "metadata", "--yes", "--wait")
	s.download.shut()
	s.ctl(s.provision(s.machine)...)
	eventually(t, "the data is written ahead", func() bool { return s.holdsData(heldFrom-2*mib-512, heldFrom-2*mib) })
	if status := s.host(s.machine.Name).Status; status.Disks != api.DisksDirty || status.Step != "write-ahead" {
		t.Errorf("the disks are %s at step %s", status.Disks, status.Step)
	}
	s.wantNoBootSectors(t)
}

func (s *largeSite) wantNoBootSectors(t *testing.T) {
	if !bytes.Equal(readDisk(t, s.machine.Disks[0], 64<<10), make([]byte, 64<<10)) {
		t.Error("the disk has a boot sector or a partition table of an unverified image")
	}
}

func (s *largeSite) wantProvisioned(t *testing.T) {
	eventually(t, "the host is provisioned", func() bool { return s.host(s.machine.Name).Status.State == api.StateProvisioned })
	if !s.holdsImage(s.machine.Disks[0]) || !s.holdsData(mib, largeBytes-mib) {
		t.Error("the disk differs from the image")
	}
}

func (s *largeSite) awaitError(t *testing.T, code api.Code) api.HostStatus {
	var status api.HostStatus
	eventually(t, "the host shows "+string(code), func() bool {
		status = s.host(s.machine.Name).Status
		return status.Error != nil && status.Error.Code == code
	})
	return status
}

func TestWriteAhead(t *testing.T) {
	t.Parallel()
	for name, goOn := range map[string]func(*testing.T, *largeSite){
		"undisturbed": func(t *testing.T, s *largeSite) {
			s.download.open()
			s.wantProvisioned(t)
			if written := s.machine.Counters().BytesWritten; written > largeBytes {
				t.Errorf("%d bytes were written, so some were written twice", written)
			}
		},
		"download cut": func(t *testing.T, s *largeSite) {
			s.down.Store(true)
			s.download.open()
			s.awaitError(t, api.CodeImageUnreachable)
			s.wantNoBootSectors(t)
			s.down.Store(false)
			s.wantProvisioned(t)
		},
		"daemon killed": func(t *testing.T, s *largeSite) {
			s.kill()
			s.start()
			s.download.open()
			s.wantProvisioned(t)
		},
		"deleted": func(t *testing.T, s *largeSite) {
			s.ctl("host", "delete", s.machine.Name, "--yes", "--wait")
			if got := s.machine.Counters(); got.Wipes != 2 || got.ImagesWritten != 0 || !s.wiped(s.machine.Disks[0]) {
				t.Errorf("want a second wipe and no image, got %+v", got)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startLargeSite(t)
			s.beginWriteAhead(t)
			goOn(t, s)
		})
	}
}

func TestWrongChecksumOfALargeImage(t *testing.T) {
	t.Parallel()
	s := startLargeSite(t)
	s.checksum = strings.Repeat("0", 64)

	// The disks have never been wiped, so they may hold data.
	s.download.shut()
	s.ctl(s.provision(s.machine)...)
	eventually(t, "the host waits for the end of the download", func() bool {
		status := s.host(s.machine.Name).Status
		return status.Step == "fetch-image" && status.Progress != nil && status.Progress.Done >= heldFrom-mib
	})
	s.download.open()
	if status := s.awaitError(t, api.CodeChecksumMismatch); status.Disks != api.DisksUnknown || s.machine.Counters().DiskWrites != 0 {
		t.Errorf("the disks are %s, after %d writes", status.Disks, s.machine.Counters().DiskWrites)
	}
	s.ctl("host", "abort", s.machine.Name, "--yes", "--wait")

	s.beginWriteAhead(t)
	s.download.open()
	if status := s.awaitError(t, api.CodeChecksumMismatch); status.Disks != api.DisksDirty {
		t.Errorf("the disks are %s", status.Disks)
	}
	s.wantNoBootSectors(t)
}

func TestDamagedCacheIsFetchedAgain(t *testing.T) {
	t.Parallel()
	s := startLargeSite(t)
	damage := func() {
		file := must(os.OpenFile(must(filepath.Glob(filepath.Join(s.dir, "images", "*.pack")))(t)[0], os.O_WRONLY, 0))(t)
		defer file.Close()
		must(file.WriteAt([]byte("rot"), 15*mib))(t)
	}
	s.ctl(s.provision(s.machine, "--wait")...)
	s.ctl("host", "deprovision", s.machine.Name, "--yes", "--wait")

	damage()
	s.ctl(s.provision(s.machine, "--wait")...)
	if s.wantProvisioned(t); s.downloads.Load() != 2 {
		t.Errorf("%d downloads, want 2", s.downloads.Load())
	}

	damage()
	before := s.machine.Counters().PowerOffs
	s.download.shut()
	s.ctl("host", "rebuild", s.machine.Name, "--yes")
	eventually(t, "the rebuild fetches the image again", func() bool { return s.downloads.Load() == 3 })
	if s.machine.Counters().PowerOffs != before {
		t.Error("the OS was stopped before the image was whole")
	}
	s.download.open()
	s.wantProvisioned(t)
}
