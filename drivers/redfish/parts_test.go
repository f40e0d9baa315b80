package redfish

import (
	"net/http"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestHealthComesWithThePowerInOneRequest(t *testing.T) {
	requests := 0
	r := newRig(t, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		requests++
		next.ServeHTTP(w, req)
	})
	h := r.open()
	_, err := h.Power(t.Context())
	r.must(err)
	r.bmc.SetFaults(bmc.Faults{Health: api.HealthCritical})
	before := requests
	power, health, err := h.PowerAndHealth(t.Context())
	r.must(err)
	expect.Equal(t, "power and health", string(power)+" "+health, "off Critical")
	expect.Equal(t, "requests", requests-before, 1)
}

func TestPartsThatAreSlowOrBrokenAreLeftOutWhole(t *testing.T) {
	for name, second := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
		"slow":   func(_ http.ResponseWriter, req *http.Request, _ http.Handler) { <-req.Context().Done() },
		"broken": answer(404, ""),
	} {
		t.Run(name, func(t *testing.T) {
			const memory = bmc.SystemPath + "/Memory"
			r := newRig(t, on(http.MethodGet, memory+"/2", second), on(http.MethodGet, memory, answer(200, `{"Members":["`+memory+`/1","`+memory+`/2"]}`)))
			r.driver.limits.optional = time.Second
			inv, err := r.open().Inventory(t.Context())
			r.must(err)
			expect.Equal(t, "DIMMs", len(inv.DIMMs), 0)
			expect.Equal(t, "memory", inv.MemoryBytes, hardware.MemoryBytes)
		})
	}
}
