package redfish

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func (r *rig) eventLog() []api.SELEntry {
	r.Helper()
	log, err := r.open().EventLog(r.Context())
	r.must(err)
	return log
}

func TestEventLogAndLocatorOfEachVendor(t *testing.T) {
	for name, profile := range map[string]bmc.Profile{
		"plain": "", "F37 and F40 dell": "dell", "hpe": "hpe", "F38 lenovo": "lenovo", "supermicro": "supermicro", "F39 openbmc": "openbmc", "ami": "ami", "cisco": "cisco",
	} {
		t.Run(name, func(t *testing.T) {
			r := newVendorRig(t, profile)
			expect.Equal(t, "entries at first", len(r.eventLog()), 0)
			const count, undated = 120, 7
			for i := 1; i <= count; i++ {
				r.must(r.bmc.AddEvent(bmc.Event{Severity: api.HealthWarning, Message: fmt.Sprint("fan ", i), ClockUnset: i == undated}))
			}
			log := r.eventLog()
			expect.Equal(t, "entries", len(log), count)
			for i, entry := range log {
				expect.Equal(t, "entry", entry, api.SELEntry{ID: strconv.Itoa(i + 1), At: entry.At, Severity: api.HealthWarning, Message: fmt.Sprint("fan ", i+1)})
				expect.Equal(t, "has no date", entry.At.IsZero(), i+1 == undated)
			}
			h := r.open()
			for _, on := range []bool{true, true, false, false} {
				r.must(h.SetLocator(t.Context(), on))
				expect.Equal(t, "the light", r.bmc.Locator(), on)
			}
		})
	}
}

func TestF38ALogWithoutEntriesIsPassedOver(t *testing.T) {
	r := newVendorRig(t, "lenovo", edit("/PlatformLog", func(d doc) { delete(d, "Entries") }))
	_, err := r.open().EventLog(t.Context())
	r.fails(err, api.CodeUnsupported, "no log of hardware events")
}

func TestEventLogKeepsTheNewest(t *testing.T) {
	r := newVendorRig(t, "openbmc")
	for range api.MaxSELEntries + 4 {
		r.must(r.bmc.AddEvent(bmc.Event{Message: "hot"}))
	}
	log := r.eventLog()
	expect.Equal(t, "entries, and the first", fmt.Sprint(len(log), " ", log[0].ID), "4096 5")
}

func TestEventLogWithRepeatsAndOnlyLinks(t *testing.T) {
	const entries = "/redfish/v1/Systems/1/LogServices/IML/Entries"
	r := newVendorRig(t, "hpe", on(http.MethodGet, "/Entries",
		answer(http.StatusOK, `{"Members": [{"@odata.id": "`+entries+`/1"}], "Members@odata.nextLink": "`+entries+`"}`)))
	for range 3 {
		r.must(r.bmc.AddEvent(bmc.Event{Message: "hot"}))
	}
	log := r.eventLog()
	expect.Equal(t, "the log", fmt.Sprint(len(log), " ", log[0].Message, " ", log[0].Count), "1 hot 3")
}

func TestNoLocator(t *testing.T) {
	r := newVendorRig(t, "hpe", edit("/Systems/1", func(d doc) { delete(d, "IndicatorLED") }))
	r.fails(r.open().SetLocator(t.Context(), true), api.CodeUnsupported, "no locator light")
}
