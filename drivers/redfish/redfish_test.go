package redfish

import (
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const systemSuffix = "/Systems/1"

// lifecycle makes every write twice, as each must be safe to repeat.
func (r *rig) lifecycle() {
	r.Helper()
	h, ctx := r.open(), r.Context()
	for _, step := range []func() error{
		func() error { return h.InsertMedia(ctx, isoURL) },
		func() error { return h.SetBoot(ctx, drivers.Boot{Device: drivers.DeviceCD, Mode: api.BootUEFI}) },
		func() error { return h.SetPower(ctx, api.PowerOn) },
		func() error { return h.SetPower(ctx, api.PowerOff) },
		func() error { return h.EjectMedia(ctx) },
		func() error { return h.SetBoot(ctx, drivers.Boot{Device: drivers.DeviceNetwork, Persistent: true}) },
		func() error { return h.SetPower(ctx, api.PowerOn) },
		func() error { return h.Shutdown(ctx) },
		func() error { return h.Close(ctx) },
	} {
		r.must(step())
		r.must(step())
	}
	want := []machine.Boot{
		{Device: drivers.DeviceCD, Mode: api.BootUEFI, MediaURL: r.media},
		{Device: drivers.DeviceNetwork, Mode: api.BootUEFI},
	}
	if !reflect.DeepEqual(r.box.boots, want) {
		r.Errorf("boots: got %v, want %v", r.box.boots, want)
	}
	expect.Equal(r, "power", r.box.Power(), api.PowerOff)
	expect.Equal(r, "open sessions", r.bmc.Counters().OpenSessions, 0)
}

func TestLifecycle(t *testing.T) {
	r := newRig(t)
	r.lifecycle()
	expect.Equal(t, "override", r.bmc.Override(), bmc.Override{Device: drivers.DeviceNetwork, Mode: api.BootUEFI, Span: bmc.Continuous})
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)
}

func TestLifecycleOnOddBMCs(t *testing.T) {
	has := func(word string) func(string) bool {
		return func(body string) bool { return strings.Contains(body, word) }
	}
	lacks := func(word string) func(string) bool { return func(body string) bool { return !has(word)(body) } }
	ifMatch := func(refused func(string) bool) quirk {
		return on(http.MethodPatch, systemSuffix, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if refused(r.Header.Get("If-Match")) {
				w.WriteHeader(http.StatusPreconditionFailed)
				return
			}
			r.Header.Del("If-Match")
			next.ServeHTTP(w, r)
		})
	}
	doneButRefused := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(discard{}, r)
		w.WriteHeader(http.StatusConflict)
	}
	var reads atomic.Int32
	for name, quirks := range map[string][]quirk{
		"If-Match is needed":      {ifMatch(func(m string) bool { return m == "" })},
		"weak ETags are refused":  {ifMatch(func(m string) bool { return !strings.HasPrefix(m, `"`) })},
		"every ETag is refused":   {ifMatch(func(m string) bool { return m != "" })},
		"no persistent override":  {on(http.MethodPatch, systemSuffix, refuseIf(has("Continuous"), 400, ""))},
		"a mode is refused":       {on(http.MethodPatch, systemSuffix, refuseIf(has("OverrideMode"), 400, ""))},
		"resets act, then refuse": {on(http.MethodPost, ".Reset", doneButRefused)},
		"ejects act, then refuse": {on(http.MethodPost, "EjectMedia", doneButRefused)},
		"insert needs more": {
			on(http.MethodPost, "InsertMedia", refuseIf(lacks(`"TransferProtocolType":"HTTP"`), 400,
				`{"error":{"@Message.ExtendedInfo":{"MessageID":"PropertyMissing","RelatedProperties":["#/TransferProtocolType"]}}}`)),
			on(http.MethodPost, "InsertMedia", refuseIf(lacks("Stream"), 400, `{"error":{"message":"TransferMethod is needed"}}`)),
		},
		"insert takes only the image": {on(http.MethodPost, "InsertMedia", refuseIf(has(`,`), 400, ""))},
		"only ForceOn, listed elsewhere": {
			edit(systemSuffix, func(d doc) {
				reset := d["Actions"].(doc)["#ComputerSystem.Reset"].(doc)
				delete(reset, "ResetType@Redfish.AllowableValues")
				reset["@Redfish.ActionInfo"] = "/info"
			}),
			on(http.MethodGet, "/info", answer(200, `{"Parameters":[{"Name":"ResetType","AllowableValues":["ForceOn","ForceOff"]}]}`)),
			on(http.MethodPost, ".Reset", refuseIf(has(`"On"`), 400, "")),
		},
		"mistyped fields": {
			edit("/redfish/v1/", func(d doc) { d["UUID"], d["Name"] = 7, []int{1} }),
			edit(systemSuffix, func(d doc) { d["Model"], d["MemorySummary"], d["@odata.etag"] = 7, "lots", 7 }),
		},
		"no link to the manager": {edit(systemSuffix, func(d doc) { delete(d, "Links") })},
		"media shows late": {edit("/CD", func(d doc) {
			if reads.Add(1) <= 3 {
				d["Inserted"] = false
			}
		})},
	} {
		t.Run(name, func(t *testing.T) { newRig(t, quirks...).lifecycle() })
	}
}

type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

func TestMediaWithoutActionsIsPatched(t *testing.T) {
	var inserted atomic.Bool
	r := newRig(t,
		edit("/CD", func(d doc) { d["Actions"], d["Inserted"] = nil, inserted.Load() }),
		on(http.MethodPatch, "/CD", refuseIf(func(body string) bool {
			switch body {
			case `{"Image":"` + isoURL + `","Inserted":true,"WriteProtected":true}`:
				inserted.Store(true)
			case `{"Image":null,"Inserted":false}`:
				inserted.Store(false)
			}
			return true
		}, http.StatusNoContent, "")))
	h := r.open()
	r.must(h.InsertMedia(t.Context(), isoURL))
	expect.Equal(t, "inserted", inserted.Load(), true)
	r.must(h.EjectMedia(t.Context()))
	expect.Equal(t, "inserted", inserted.Load(), false)
}

func TestIdentifyAndInventory(t *testing.T) {
	r := newRig(t)
	h := r.open()
	id, err := h.Identify(t.Context())
	r.must(err)
	wantID := drivers.Identity{
		System: bmc.SystemPath, Hardware: hardware.System, MACs: []string{hardware.NICs[0].MAC}, Arch: "amd64", Power: api.PowerOff, Fingerprint: r.bmc.Fingerprint(),
	}
	if !reflect.DeepEqual(id, wantID) {
		t.Errorf("got %+v, want %+v", id, wantID)
	}
	inv, err := h.Inventory(t.Context())
	r.must(err)
	want := hardware
	want.Source, want.SecureBoot, want.Health = api.InspectBMC, new(false), "OK"
	want.Firmware = []api.Firmware{{Name: "BIOS", Version: "2.0"}, {Name: "BMC", Version: "1.0"}, {Name: "NIC", Version: "20.1"}}
	want.DIMMs = []api.DIMM{{Slot: "DIMM 1", SizeBytes: hardware.MemoryBytes, Health: "OK"}}
	for _, disk := range hardware.Disks {
		want.DiskHealth = append(want.DiskHealth, api.DiskHealth{Name: disk.Name, Serial: disk.Serial, Source: api.InspectBMC, Health: "OK"})
	}
	if !reflect.DeepEqual(*inv, want) {
		t.Errorf("got %+v, want %+v", *inv, want)
	}
}

func TestUnlicensedPartsAreLeftOut(t *testing.T) {
	r := newRig(t, on(http.MethodGet, "/Storage", answer(403, "<html>")), on(http.MethodGet, "/EthernetInterfaces", answer(403, "")))
	h := r.open()
	_, err := h.Identify(t.Context())
	r.must(err)
	inv, err := h.Inventory(t.Context())
	r.must(err)
	expect.Equal(t, "disks and NICs", len(inv.Disks)+len(inv.NICs), 0)
	expect.Equal(t, "memory", inv.MemoryBytes, hardware.MemoryBytes)
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)
}

func TestPowerPollIsOneRequest(t *testing.T) {
	r := newRig(t)
	h := r.open()
	r.must(r.power(h))
	r.must(r.bmc.SetPower(api.PowerOn))
	before := r.bmc.Counters().Requests
	power, err := h.Power(t.Context())
	r.must(err)
	expect.Equal(t, "power", power, api.PowerOn)
	expect.Equal(t, "requests", r.bmc.Counters().Requests-before, 1)
}

func TestOnlyExactStatesCount(t *testing.T) {
	for _, state := range []any{"PoweringOff", "PoweringOn", "Reset", nil} {
		r := newRig(t, edit(systemSuffix, func(d doc) { d["PowerState"] = state }))
		power, err := r.open().Power(t.Context())
		r.must(err)
		expect.Equal(t, "power", power, api.PowerUnknown)
	}
}

func TestIgnoredWritesFail(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch || strings.Contains(r.URL.Path, "/Actions/") {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		next.ServeHTTP(w, r)
	})
	r.driver.limits.confirm = 20 * time.Millisecond
	h := r.open()
	r.fails(h.SetPower(t.Context(), api.PowerOn), api.CodeBMCBusy, "does not show the power as on")
	r.fails(h.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceCD}), api.CodeBMCBusy, "boot override")
	r.fails(h.InsertMedia(t.Context(), isoURL), api.CodeBMCBusy, "inserted")
}

func TestFailedTaskIsReported(t *testing.T) {
	r := newRig(t,
		on(http.MethodPost, "InsertMedia", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Location", "/task")
			w.WriteHeader(http.StatusAccepted)
		}),
		on(http.MethodGet, "/task", answer(200, `{"TaskState":"Exception","Messages":[{"Message":"Cannot mount `+isoURL+`"}]}`)))
	r.fails(r.open().InsertMedia(t.Context(), isoURL), api.CodeBMCRefused, "Cannot mount http://127.0.0.1:1")
}

func TestMissingFeatures(t *testing.T) {
	r := newRig(t,
		edit(systemSuffix, func(d doc) { d["Boot"], d["Actions"] = nil, nil }),
		edit("/CD", func(d doc) { d["MediaTypes"] = []string{"Floppy"} }))
	h := r.open()
	r.fails(h.SetPower(t.Context(), api.PowerOn), api.CodeUnsupported)
	r.fails(h.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceCD}), api.CodeUnsupported)
	r.fails(h.InsertMedia(t.Context(), isoURL), api.CodeUnsupported, "redfish://")
	r.must(h.EjectMedia(t.Context()))
}

func TestFindingTheSystem(t *testing.T) {
	two := on(http.MethodGet, "/Systems", answer(200, `{"Members":[{"@odata.id":"/redfish/v1/Systems/2"},{"@odata.id":"/redfish/v1/Systems/1/"}]}`))

	r := newRig(t, two, on(http.MethodGet, "/Systems/2", answer(200, `{"Model":"GPU baseboard"}`)))
	id, err := r.open().Identify(t.Context())
	r.must(err)
	expect.Equal(t, "system", id.System, bmc.SystemPath)

	r = newRig(t, two, on(http.MethodGet, "/Systems/2", answer(200, `{"Boot":{"BootSourceOverrideTarget":"None"}}`)))
	r.fails(r.power(r.open()), api.CodeAmbiguousSystem, "/redfish/v1/Systems/2, /redfish/v1/Systems/1")
	r.target.System = bmc.SystemPath
	r.must(r.power(r.open()))
	r.target.Address.Path = "/redfish/v1/Systems/9"
	r.fails(r.power(r.open()), api.CodeBMCRefused, "no such system")
}
