package redfish

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestMediaQuirks(t *testing.T) {
	insert := func(q quirk) quirk { return on(http.MethodPost, "InsertMedia", q) }
	var attached atomic.Bool
	lifecycles(t, map[string][]quirk{
		"a passing 500":         {insert(atFirst(2, answer(500, "")))},
		"lost on the way":       {insert(atFirst(1, cutOff))},
		"named with 500":        {insert(ifBody("!Stream", answer(500, errorWith("GeneralError", "transferMethod is missing"))))},
		"Inserted is not named": {insert(ifBody("!Inserted", answer(400, "")))},
		"MediaType is needed": {
			insert(reword(`,"MediaType":"CD"`, "")), insert(ifBody("!MediaType", answer(422, errorWith("PropertyMissing", "MediaType")))),
		},
		"attaches only when told": {
			insert(ifBody("Inserted", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				attached.Store(true)
				next.ServeHTTP(w, r)
			})),
			edit("/CD", func(d doc) { d["Inserted"] = d["Inserted"] == true && attached.Load() }),
		},
		"eject fails at first": {on(http.MethodPost, "EjectMedia", atFirst(2, answer(500, "")))},
		"an empty drive keeps its URL": {edit("/CD", func(d doc) {
			d["Image"], d["Inserted"] = isoURL, nil
		})},
		"the system's list is refused": {
			edit(systemSuffix, func(d doc) { d["VirtualMedia"] = doc{"@odata.id": "/own"} }), on(http.MethodGet, "/own", answer(403, "")),
		},
		"the system's drive is refused": {
			edit(systemSuffix, func(d doc) { d["VirtualMedia"] = doc{"@odata.id": "/own"} }),
			on(http.MethodGet, "/own", answer(200, `{"Members":[{"@odata.id":"/gone"},{"@odata.id":"/own/CD1"}]}`)),
			on(http.MethodGet, "/own/CD1", answer(200, `{}`)),
		},
	})
}

func TestDriveThatHidesItsImageIsEjected(t *testing.T) {
	r := newVendorRig(t, "cisco", edit("/VirtualMedia/3", func(d doc) { d["Inserted"] = d["Image"] == isoURL }))
	h := r.open()
	r.driver.limits.confirm = 1
	r.fails(h.InsertMedia(t.Context(), isoURL+"2"), api.CodeBMCBusy)
	r.must(h.InsertMedia(t.Context(), isoURL))
	expect.Equal(t, "media", r.bmc.Media(), isoURL)
}

func TestActionsThatDoNotExistFallBackOnPatch(t *testing.T) {
	newVendorRig(t, "lenovo", edit("/EXT1", func(d doc) {
		d["Actions"] = doc{"#VirtualMedia.InsertMedia": doc{"target": "/gone"}, "#VirtualMedia.EjectMedia": doc{"target": "/gone"}}
	}), on(http.MethodPatch, "/EXT1", ifBody("WriteProtected", answer(400, ""))), on(http.MethodPatch, "/EXT2", cutOff)).lifecycle()
}

func TestUnfetchedImageSaysWhatToCheck(t *testing.T) {
	r := newRig(t, on(http.MethodPost, "InsertMedia", answer(400, errorWith("IDRAC.2.8.RAC0904", "No "+isoURL))))
	r.fails(r.open().InsertMedia(t.Context(), isoURL), api.CodeBMCRefused, "boot listener")
}

func TestMediaThatStaysIsAnError(t *testing.T) {
	r := newRig(t)
	h := r.open()
	r.must(h.InsertMedia(t.Context(), isoURL))
	r.bmc.SetFaults(bmc.Faults{Fail: bmc.CallEject, FailStatus: http.StatusBadRequest})
	r.fails(h.EjectMedia(t.Context()), api.CodeBMCRefused)
	r.fails(h.InsertMedia(t.Context(), isoURL), api.CodeBMCRefused)
}

func TestMediaProtocolIsOneThatTheBMCTakes(t *testing.T) {
	lists := func(key string, value any) quirk {
		return edit("/VirtualMedia/CD", func(d doc) { d["Actions"].(doc)["#VirtualMedia.InsertMedia"].(doc)[key] = value })
	}
	const inline = "TransferProtocolType@Redfish.AllowableValues"
	info := on(http.MethodGet, "/info", answer(200, `{"Parameters":[{"Name":"TransferProtocolType","AllowableValues":["CIFS","HTTPS"]}]}`))
	for name, c := range map[string]struct {
		quirks []quirk
		want   string
	}{
		"both listed":       {[]quirk{lists(inline, []string{"HTTPS", "HTTP"})}, isoURL},
		"neither listed":    {[]quirk{lists(inline, []string{"NFS"})}, isoURL},
		"only HTTPS listed": {[]quirk{lists(inline, []string{"HTTPS"})}, secureISOURL},
		"listed elsewhere":  {[]quirk{lists("@Redfish.ActionInfo", "/info"), info}, secureISOURL},
		"HTTP is refused":   {[]quirk{ifBody("http://", answer(400, ""))}, secureISOURL},
	} {
		r := newRig(t, c.quirks...)
		r.must(r.open().InsertMedia(t.Context(), isoURL))
		expect.Equal(t, name, r.bmc.Media(), c.want)
	}

	// OpenBMC says no more than this of a certificate that it does not trust.
	r := newVendorRig(t, "openbmc", ifBody("https://", answer(500, errorWith("Base.1.16.InternalError", ""))))
	r.fails(r.open().InsertMedia(t.Context(), isoURL), api.CodeBMCBusy, "HTTPS", "trusts its certificate")
}
