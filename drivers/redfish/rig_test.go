package redfish

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	password  = `pa"ss w&rd/0123`
	isoSecret = "k3y5ecret0fThisBoot"
	// Nothing fetches it: the rig's machine has no firmware.
	isoURL       = "http://127.0.0.1:1/boot/42/" + isoSecret + "/boot.iso"
	secureISOURL = "https://127.0.0.1:1/boot/42/" + isoSecret + "/boot.iso"
)

var hardware = api.Inventory{
	System:      api.System{Manufacturer: "Maker", Model: "Model 1", Serial: "S123", UUID: "8b0c7a5e-3f1d-4c58-9d0a-6a1f2e3b4c5d"},
	BootMode:    api.BootUEFI,
	CPU:         api.CPU{Arch: "amd64", Model: "CPU 1", Sockets: 2, Threads: 16},
	MemoryBytes: 512 << 20,
	NICs:        []api.NIC{{Name: "1", MAC: "02:00:00:00:00:01", LinkUp: true, SpeedMbps: 1000}},
	Disks:       []api.Disk{{Name: "1", SizeBytes: 8 << 30, Rotational: true, Vendor: "Maker", Model: "Disk 1", Serial: "D1"}},
}

// box is a machine that only remembers how it was booted.
type box struct {
	mu    sync.Mutex
	on    bool
	boots []machine.Boot
}

func (*box) Hardware() api.Inventory { return hardware }

func (b *box) Power() api.Power {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.on {
		return api.PowerOn
	}
	return api.PowerOff
}

func (b *box) PowerOn(boot machine.Boot) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.on, b.boots = true, append(b.boots, boot)
	return nil
}

func (b *box) PowerOff() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.on = false
	return nil
}

func (b *box) PressPowerButton() error { return b.PowerOff() }

// quirk stands between the driver and the conformant service, which is next.
type quirk func(w http.ResponseWriter, r *http.Request, next http.Handler)

type rig struct {
	*testing.T
	driver *Driver
	bmc    *bmc.BMC
	box    *box
	target drivers.Target
	// media is the URL by which the BMC is to get the ISO.
	media string
	// console is the file of the machine's serial port.
	console string
}

func newRig(t *testing.T, quirks ...quirk) *rig { return newVendorRig(t, "", quirks...) }

func newVendorRig(t *testing.T, profile bmc.Profile, quirks ...quirk) *rig {
	return newRigWithRAID(t, profile, nil, quirks...)
}

func newRigWithRAID(t *testing.T, profile bmc.Profile, controller *raid.Controller, quirks ...quirk) *rig {
	r := &rig{T: t, driver: New(), box: &box{}, media: isoURL, console: t.TempDir() + "/console"}
	if profile == "openbmc" {
		r.media = secureISOURL
	}
	cert, err := bmc.NewCertificate()
	r.must(err)
	login := api.Login{Username: "admin", Password: password}
	r.bmc, err = bmc.Start(bmc.Config{Machine: r.box, Profile: profile, RAID: controller, Login: login, Certificate: cert, Console: r.console, Quirks: func(h http.Handler) http.Handler {
		for _, q := range quirks {
			next := h
			h = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { q(w, r, next) })
		}
		return h
	}})
	r.must(err)
	t.Cleanup(func() { r.must(r.bmc.Close()) })
	r.target = drivers.Target{Address: &url.URL{Scheme: "redfish", Host: r.bmc.Addr()}, Login: login, Trust: drivers.Trust{FirstContact: true}}
	r.target.TrustSSHKey = func(context.Context, string) error { return nil }
	return r
}

func (r *rig) open() *handle {
	r.Helper()
	m, err := r.driver.Open(r.target)
	r.must(err)
	r.Cleanup(func() {
		r.bmc.SetFaults(bmc.Faults{})
		_ = m.Close(context.Background())
	})
	return m.(*handle)
}

func (r *rig) must(err error) {
	r.Helper()
	expect.NoError(r, err)
}

// fails checks the code and the words, and that no secret shows.
func (r *rig) fails(err error, code api.Code, words ...string) {
	r.Helper()
	expect.Code(r, err, code, words...)
	for _, secret := range []string{"rd/0123", isoSecret} {
		if strings.Contains(fmt.Sprint(err), secret) {
			r.Errorf("%q holds a secret", err)
		}
	}
}

func (r *rig) power(h *handle) error {
	_, err := h.Power(r.Context())
	return err
}

func matches(r *http.Request, method, suffix string) bool {
	return r.Method == method && strings.HasSuffix(r.URL.Path, suffix)
}

// on applies a quirk to one method and path suffix.
func on(method, suffix string, q quirk) quirk {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(r, method, suffix) {
			q(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func answer(status int, body string) quirk {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// refuseIf answers when the request's body meets a condition.
func refuseIf(condition func(body string) bool, status int, reply string) quirk {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if condition(string(body)) {
			answer(status, reply)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

type doc = map[string]any

// edit changes a resource on its way out.
func edit(suffix string, change func(doc)) quirk {
	return on(http.MethodGet, suffix, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		var resource doc
		if json.Unmarshal(recorded.Body.Bytes(), &resource) == nil && recorded.Code == http.StatusOK {
			change(resource)
		}
		w.WriteHeader(recorded.Code)
		_ = json.NewEncoder(w).Encode(resource)
	})
}
