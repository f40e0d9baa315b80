package agent

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "boot-token"

// daemon is the other end of the protocol.
type daemon struct {
	t      *testing.T
	server *httptest.Server
	lease  *images.Lease

	mu       sync.Mutex
	changed  chan struct{}
	want     *agentapi.Job
	poll     agentapi.Poll
	log      []string
	progress api.Progress
	keys     map[string]bool
	// intercept may answer a request itself.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newDaemon(t *testing.T) *daemon {
	d := &daemon{t: t, changed: make(chan struct{}), keys: map[string]bool{}}
	d.server = httptest.NewUnstartedServer(d)
	d.server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS13}
	d.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	d.server.StartTLS()
	t.Cleanup(d.server.Close)
	return d
}

func (d *daemon) boot() agentapi.BootConfig {
	return agentapi.BootConfig{Servers: []string{d.server.URL}, Pin: agentapi.Pin(d.server.Certificate()), Token: token}
}

func (d *daemon) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *daemon) await(ctx context.Context, condition func() bool) bool {
	for {
		d.mu.Lock()
		met, changed := condition(), d.changed
		d.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (d *daemon) until(condition func() bool) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), time.Minute)
	defer cancel()
	if !d.await(ctx, condition) {
		d.t.Fatal("timed out")
	}
}

func (d *daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+token && r.URL.Path != agentapi.PathKexec {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var handled bool
	d.update(func() {
		d.keys[agentapi.Pin(r.TLS.PeerCertificates[0])] = true
		handled = d.intercept != nil && d.intercept(w, r)
	})
	if handled {
		return
	}
	body, _ := io.ReadAll(io.LimitReader(r.Body, agentapi.MaxMessageBytes))
	switch r.URL.Path {
	case agentapi.PathNext:
		var poll agentapi.Poll
		var orders agentapi.Orders
		_ = json.Unmarshal(body, &poll)
		// A poll that the agent gave up can arrive after the one with the result.
		d.update(func() {
			if poll.Result != nil || poll.Job != d.poll.Job {
				d.poll = poll
			}
		})
		if d.await(r.Context(), func() bool { orders.Job = d.want; return d.want != nil && d.want.ID != poll.Job }) {
			_ = json.NewEncoder(w).Encode(orders)
		}
	case agentapi.PathReport:
		var report agentapi.Report
		_ = json.Unmarshal(body, &report)
		d.update(func() {
			if d.log = append(d.log, report.Log...); report.Progress != nil {
				d.progress = *report.Progress
			}
		})
		w.WriteHeader(http.StatusNoContent)
	case agentapi.PathImage:
		file, err := d.lease.Open()
		if err != nil {
			d.t.Error(err)
			return
		}
		defer file.Close()
		http.ServeContent(w, r, "", time.Time{}, file)
	}
}

// order gives the agent a job and waits for its result.
func (d *daemon) order(job agentapi.Job) (result agentapi.Result) {
	d.t.Helper()
	d.update(func() { d.want = &job })
	d.until(func() bool {
		if d.poll.Job != job.ID || d.poll.Result == nil {
			return false
		}
		result = *d.poll.Result
		return true
	})
	return result
}

func (d *daemon) logText() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.log, "\n")
}

func (d *daemon) offer(image []byte) *images.Pack {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(image) }))
	defer origin.Close()
	cache, err := images.OpenCache(images.CacheConfig{Dir: d.t.TempDir()})
	expect.NoError(d.t, err)
	d.t.Cleanup(func() { cache.Close() })
	d.lease = cache.Acquire(images.Source{URL: origin.URL, Checksum: fmt.Sprintf("%x", sha256.Sum256(image))})
	pack, err := d.lease.Wait(d.t.Context())
	expect.NoError(d.t, err)
	return &pack
}

// start runs an agent until the test ends. The function returned waits for it.
func start(t *testing.T, options Options) func() error {
	ended := make(chan error, 1)
	go func() { ended <- Run(t.Context(), options) }()
	wait := sync.OnceValue(func() error { return <-ended })
	t.Cleanup(func() { _ = wait() })
	return wait
}

const oldData = "the last tenant's data"

// newMachine has a disk of each size, named /dev/sda onwards, with oldData at its start.
func newMachine(t *testing.T, sizes ...int64) *FileMachine {
	var disks []FileDisk
	for i, size := range sizes {
		path := filepath.Join(t.TempDir(), "disk")
		expect.NoError(t, os.WriteFile(path, []byte(oldData), 0o600))
		expect.NoError(t, os.Truncate(path, size))
		disks = append(disks, FileDisk{Path: path, Disk: api.Disk{Name: fmt.Sprintf("/dev/sd%c", 'a'+i), Serial: fmt.Sprint("S", i)}})
	}
	return NewFileMachine(api.Inventory{BootMode: api.BootUEFI, System: api.System{Serial: "RIGHT"}}, disks)
}

func diskStart(t *testing.T, m *FileMachine, disk, length int) string {
	t.Helper()
	file, err := os.Open(m.disks[disk].Path)
	expect.NoError(t, err)
	defer file.Close()
	data := make([]byte, length)
	_, err = io.ReadFull(file, data)
	expect.NoError(t, err)
	return string(data)
}

func wantFailure(t *testing.T, err *api.Error, code api.Code, parts ...string) {
	t.Helper()
	if err == nil || err.Code != code {
		t.Fatalf("got %#v, want code %s", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Message, part) {
			t.Errorf("%q is missing from %q", part, err.Message)
		}
	}
}
