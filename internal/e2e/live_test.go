package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
)

// liveISO is an image with a hole and a short last chunk, and a server for it and its checksum file.
type liveISO struct {
	data      []byte
	url, sums string
	downloads atomic.Int32
	// movedOn makes the checksum file name another image.
	movedOn atomic.Bool
	// replaced makes the server give another ISO, which has one more byte.
	replaced atomic.Bool
}

func serveLiveISO(t *testing.T) *liveISO {
	iso := &liveISO{data: make([]byte, 3*mib+2048)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(iso.data)
	clear(iso.data[mib : 2*mib])
	copy(iso.data[16*2048:], "\x01CD001")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/live.iso":
			iso.downloads.Add(1)
			_, _ = w.Write(iso.data)
			if iso.replaced.Load() {
				_, _ = w.Write([]byte{1})
			}
		case iso.movedOn.Load():
			fmt.Fprintf(w, "%x  live.iso\n", sha256.Sum256(nil))
		default:
			fmt.Fprintf(w, "%x  live.iso\n", sha256.Sum256(iso.data))
		}
	}))
	t.Cleanup(server.Close)
	iso.url, iso.sums = server.URL+"/live.iso", server.URL+"/SHA256SUMS"
	return iso
}

func (iso *liveISO) provision(h *sim.Host, more ...string) []string {
	return append([]string{"host", "provision", h.Name, "--image", iso.url, "--checksum", iso.sums, "--live-iso", "--wait"}, more...)
}

// fetchRange returns the status and body of a GET of some bytes.
func fetchRange(t *testing.T, url, byteRange string) (int, []byte) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)
	request.Header.Set("Range", "bytes="+byteRange)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))(t)
}

func (iso *liveISO) checkServed(t *testing.T, url string) {
	t.Helper()
	_, whole := fetch(t, url)
	status, part := fetchRange(t, url, fmt.Sprintf("%d-%d", mib-5, 2*mib+4))
	if !bytes.Equal(whole, iso.data) || status != http.StatusPartialContent || !bytes.Equal(part, iso.data[mib-5:2*mib+5]) {
		t.Fatalf("the ISO is served wrongly: status %d, %d and %d bytes", status, len(whole), len(part))
	}
}

func TestLiveISO(t *testing.T) {
	t.Parallel()
	s, iso := startSite(t, sim.Config{}), serveLiveISO(t)
	h := s.rack.Hosts[0]
	check(t, os.RemoveAll(filepath.Join(s.dir, "ramdisks")))
	s.ctl(s.add(h, "--inspect", "bmc")...)
	s.expect(1, "no config drive", iso.provision(h, "--hostname", "web")...)
	s.expect(1, "not an ISO 9660", s.provision(h, "--live-iso", "--wait")...)
	s.ctl(iso.provision(h)...)
	url := h.Media()
	if got := s.host(h.Name).Status; got.State != api.StateProvisioned || got.Disks != api.DisksDirty || h.Override().Device != drivers.DeviceCD {
		t.Fatalf("after provisioning: %+v, %+v", got, h.Override())
	}
	iso.checkServed(t, url)
	if status, _ := fetch(t, strings.Replace(url, "/live.iso", "0/live.iso", 1)); status != http.StatusNotFound {
		t.Errorf("a wrong secret gets status %d", status)
	}

	iso.movedOn.Store(true)
	s.kill()
	s.start()
	s.ctl("host", "power", h.Name, "reboot", "--wait")
	iso.checkServed(t, url)
	if c := h.Counters(); h.Media() != url || c.Boots != 2 || c.DiskBoots != 0 || c.DiskWrites != 0 || iso.downloads.Load() != 1 {
		t.Errorf("after a restart and a reboot: %+v, %d downloads", c, iso.downloads.Load())
	}
	s.expect(1, "deprovision the host first", "host", "rebuild", h.Name, "--image", s.namedImage())
	iso.movedOn.Store(false)
	s.ctl("host", "rebuild", h.Name, "--wait")
	url = h.Media()
	iso.checkServed(t, url)

	check(t, sim.BuildRamdisk(filepath.Join(s.dir, "ramdisks", "default")))
	s.ctl("host", "deprovision", h.Name, "--wait")
	if status, _ := fetch(t, url); status != http.StatusNotFound || h.Media() == url || h.Counters().Wipes != 1 {
		t.Errorf("after deprovisioning: status %d, %+v", status, h.Counters())
	}
}

func TestLiveISOWithNoChecksum(t *testing.T) {
	t.Parallel()
	s, iso := startSite(t, sim.Config{Hosts: 2}), serveLiveISO(t)
	h, other := s.rack.Hosts[0], s.rack.Hosts[1]
	provision := func(h *sim.Host, more ...string) []string {
		return append([]string{"host", "provision", h.Name, "--image", iso.url, "--wait"}, more...)
	}
	wantReplaced := func(h *sim.Host) {
		t.Helper()
		if _, got := fetch(t, h.Media()); len(got) != len(iso.data)+1 {
			t.Errorf("%s has %d bytes, and not what is at the URL now", h.Name, len(got))
		}
	}
	s.ctl(s.add(h, "--inspect", "bmc")...)
	s.ctl(s.add(other, "--inspect", "bmc")...)
	s.expect(1, "needs a checksum", provision(h, "--live-iso")...)
	s.expect(1, "only a live ISO can be unverified", provision(h, "--allow-unverified")...)
	s.ctl(provision(h, "--live-iso", "--allow-unverified")...)
	url := h.Media()
	iso.checkServed(t, url)

	iso.replaced.Store(true)
	s.ctl(provision(other, "--live-iso", "--allow-unverified")...)
	wantReplaced(other)
	s.kill()
	s.start()
	s.ctl("host", "power", h.Name, "reboot", "--wait")
	iso.checkServed(t, url)

	s.kill()
	check(t, os.RemoveAll(filepath.Join(s.dir, "images")))
	s.start()
	wantReplaced(other)
	if status, _ := fetch(t, url); status == http.StatusOK {
		t.Error("another file is served in place of the first")
	}
	s.expect(1, "has changed since its first download", "host", "power", h.Name, "reboot", "--wait")
	if h.Power() != api.PowerOff {
		t.Error("the machine was started without its ISO")
	}
	s.ctl("host", "rebuild", h.Name, "--wait")
	wantReplaced(h)
	s.expect(1, "needs a checksum", "host", "rebuild", h.Name, "--image", iso.url)
}

func (s *site) namedImage() string {
	s.ctl("image", "add", "os", "--url", s.imageURL, "--checksum", s.checksum)
	return "os"
}

func TestLiveISOByHTTPBootUnderAClaim(t *testing.T) {
	t.Parallel()
	s, iso := startSite(t, sim.Config{Hosts: 2, Disks: []int64{16 * mib}}), serveLiveISO(t)
	pxe, h := s.rack.Hosts[0], s.rack.Hosts[1]
	pxe.BMC, h.BMC = pxe.NetworkBMC, h.HTTPBMC
	for _, h := range s.rack.Hosts {
		s.ctl(s.add(h, "--mac", h.MAC, "--label", "pool=lab")...)
		s.ctl("host", "clean", h.Name, "--wait", "--yes")
	}
	s.expect(1, "virtual media or UEFI HTTP boot", iso.provision(pxe)...)
	s.ctl("image", "add", "rescue", "--kind", "live-iso", "--url", iso.url, "--checksum", iso.sums)
	s.ctl("pool", "create", "lab", "--selector", "pool=lab")
	s.ctl("claim", "create", "mine", "--pool", "lab", "--image", "rescue", "--wait")
	if got := s.host(h.Name).Status; got.Claim == nil || got.Disks != api.DisksDirty || h.Override().Device != drivers.DeviceHTTP {
		t.Fatalf("after the claim: %+v, %+v", got, h.Override())
	}
	iso.checkServed(t, h.Override().URL)
	s.ctl("claim", "delete", "mine", "--wait", "--yes")
	if got := s.host(h.Name).Status; got.Disks != api.DisksErased {
		t.Errorf("after the release: %+v", got)
	}
}
