package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/md5" //nolint:gosec // a checksum that users bring
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func (d *daemon) imageStatus(name string) api.ImageStatus {
	return must(d.client.Images(home).Get(d.t.Context(), name))(d.t).Status
}

func saved(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	z, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = z.Write(data)
	_ = z.Close()
	return out.Bytes()
}

func TestFiftyMachinesShareOneDownload(t *testing.T) {
	const machines, size = 50, 32 * mib
	s := startSite(t, sim.Config{Hosts: machines})
	path := filepath.Join(t.TempDir(), "os.raw")
	check(t, sim.SampleImage(path, size))
	image := must(os.ReadFile(path))(t)
	// A copy of this for each machine would be well over the limit.
	_, _ = rand.NewChaCha8([32]byte{}).Read(image[8*mib : 20*mib])
	published := gzipped(image)
	var downloads atomic.Int32
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if downloads.Add(1); s.download.pass(r.Context().Done()) {
			_, _ = w.Write(published)
		}
	}))
	t.Cleanup(upstream.Close)
	s.download.shut()
	defer s.download.open()
	provision := []string{"host", "provision", "--image", upstream.URL, "--checksum", fmt.Sprintf("%x", sha256.Sum256(published)), "--yes"}
	for _, h := range s.rack.Hosts {
		s.ctl("host", "add", h.Name, "--bmc", h.BMC, "--username", sim.Username, "--password-file", s.rack.PasswordFile, "--inspect", "none")
		provision = append(provision, h.Name)
	}
	every := func(what string, holds func(*sim.Host) bool) {
		for _, h := range s.rack.Hosts {
			eventually(t, h.Name+what, func() bool { return holds(h) })
		}
	}
	every(" is available", func(h *sim.Host) bool { return s.host(h.Name).Status.State == api.StateAvailable })
	s.ctl(provision...)
	every(" waits for the image", func(h *sim.Host) bool { return s.host(h.Name).Status.Progress != nil })
	s.download.open()
	every(" is provisioned", func(h *sim.Host) bool {
		status := s.host(h.Name).Status
		if status.Error != nil && status.Error.RetryAt.IsZero() {
			t.Fatalf("%s: %s", h.Name, status.Error.Message)
		}
		return status.State == api.StateProvisioned
	})
	for _, h := range s.rack.Hosts {
		if !bytes.Equal(readDisk(t, h.Disks[0], 20*mib)[mib:], image[mib:20*mib]) {
			t.Fatalf("the disk of %s differs from the image", h.Name)
		}
	}
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid)))(t)
	peak := must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1])))(t) >> 10
	t.Logf("%d download, and hostd's peak RSS was %d MiB", downloads.Load(), peak)
	if downloads.Load() != 1 || peak >= 256 {
		t.Error("want one download, and under 256 MiB")
	}
}

func TestUploadedImage(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--image-max-upload", "9MiB")
	h, file := s.rack.Hosts[0], saved(t, gzipped(s.image))
	s.expect(1, "--image-max-upload", "image", "add", "os", "--file", saved(t, make([]byte, 10*mib)))
	s.expect(1, "checksum of the upload", "image", "add", "os", "--file", file, "--checksum", s.checksum)
	s.expect(0, "ready, raw+gzip, 8", "image", "add", "os", "--file", file, "--wait")
	s.ctl("image", "set", "os", "--label", "a=b")
	s.expect(1, "add another image", "image", "set", "os", "--checksum", s.checksum)
	if _, err := s.client.UploadImage(t.Context(), home.Ref("os"), strings.NewReader("x"), 1, api.Preconditions{}); !api.HasCode(err, api.CodeConflict) {
		t.Errorf("a second upload gave %v", err)
	}

	s.kill()
	check(t, os.RemoveAll(filepath.Join(s.dir, "images")))
	s.start()
	s.ctl(s.add(h)...)
	s.ctl("host", "provision", h.Name, "--image", "os", "--wait", "--yes")
	if !s.holdsImage(h.Disks[0]) {
		t.Error("the disk differs from the upload")
	}
	s.ctl("image", "delete", "os")
	eventually(t, "the upload is removed", func() bool { return len(must(os.ReadDir(filepath.Join(s.dir, "uploads")))(t)) == 0 })
}

func TestImageIsFetchedInTheBackground(t *testing.T) {
	t.Parallel()
	image := make([]byte, 2*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	var published atomic.Bool
	var resumed atomic.Value
	upstream := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "hunter2" || !published.Load():
			w.WriteHeader(http.StatusForbidden)
		case r.Header.Get("Range") == "":
			w.Header().Set("Content-Length", strconv.Itoa(len(image)))
			_, _ = w.Write(image[:mib])
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			resumed.Store(r.Header.Get("Range"))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(image))
		}
	}))
	t.Cleanup(upstream.Close)
	authority := saved(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw}))
	d := newDaemon(t, "--enable-fake-driver", "--image-ca", authority)
	d.start()
	d.expect(1, "403", "image", "add", "os", "--url", upstream.URL+"/os", "--checksum", fmt.Sprintf("%x", md5.Sum(image)), //nolint:gosec // as above
		"--username", "u", "--password-file", saved(t, []byte("hunter2\n")), "--wait")
	d.ctl("host", "add", "fake", "--bmc", "fake://fake", "--wait")
	d.ctl("host", "provision", "fake", "--image", "os", "--wait", "--yes")
	d.expect(1, "password again", "image", "set", "os", "--url", "http"+strings.TrimPrefix(upstream.URL, "https"))

	published.Store(true)
	d.ctl("image", "retry", "os")
	eventually(t, "half is fetched", func() bool {
		p := d.imageStatus("os").Progress
		return p != nil && *p == api.Progress{Done: mib, Total: 2 * mib}
	})
	d.kill()
	d.start()
	eventually(t, "the image is ready", func() bool { return d.imageStatus("os").State == api.ImageReady })
	got := d.imageStatus("os")
	if got.Format != "raw" || got.VirtualSize != 2*mib || got.Error != nil || !strings.Contains(fmt.Sprint(got.Warnings), "MD5") || resumed.Load() != "bytes=1048576-" {
		t.Errorf("got %+v, from %v", got, resumed.Load())
	}
	shown := d.ctl("image", "get", "os", "-o", "json") + d.ctl("audit", "list", "-o", "json") + d.log()
	if strings.Contains(shown+string(must(os.ReadFile(filepath.Join(d.dir, "hostd.db")))(t)), "hunter2") {
		t.Error("the password was shown, logged or stored in the clear")
	}
}
