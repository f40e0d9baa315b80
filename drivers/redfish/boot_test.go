package redfish

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// boots returns what the machine boots after a request, with the ISO in its drive.
func (r *rig) boots(h *handle, boot drivers.Boot) machine.Boot {
	r.Helper()
	r.must(r.bmc.SetPower(api.PowerOff))
	r.must(h.InsertMedia(r.Context(), isoURL))
	r.must(h.SetBoot(r.Context(), boot))
	r.must(r.bmc.SetPower(api.PowerOn))
	return r.box.boots[len(r.box.boots)-1]
}

var fromCD = drivers.Boot{Device: drivers.DeviceCD}

func TestOverrideQuirks(t *testing.T) {
	patch := func(q quirk) quirk { return on(http.MethodPatch, systemSuffix, q) }
	lifecycles(t, map[string][]quirk{
		"Continuous gets 500":     {patch(ifBody("Continuous", answer(500, "")))},
		"Continuous is ignored":   {patch(reword("Continuous", "Disabled"))},
		"an unchanged mode, 422":  {patch(ifBody("UEFI", answer(422, "")))},
		"locked for a while":      {patch(atFirst(3, answer(400, errorWith("iLO.2.15.UnableToModifyDuringSystemPOST", ""))))},
		"the target changes mode": {patch(ifBody("OverrideTarget", reword("UEFI", "Legacy")))},
		"no list, and only UsbCd": {
			patch(reword(`"UsbCd"`, `"Cd"`)), patch(ifBody(`"Cd"`, answer(400, ""))),
			edit(systemSuffix, func(d doc) {
				boot := d["Boot"].(doc)
				delete(boot, "BootSourceOverrideTarget@Redfish.AllowableValues")
				boot["BootSourceOverrideTarget"] = strings.Replace(boot["BootSourceOverrideTarget"].(string), "Cd", "UsbCd", 1)
			}),
		},
	})
}

func TestUnchangedSpanIsLeftOut(t *testing.T) {
	r := newRig(t, on(http.MethodPatch, systemSuffix, ifBody("Pxe", ifBody("OverrideEnabled", answer(400, "")))))
	h := r.open()
	r.must(h.SetBoot(t.Context(), fromCD))
	expect.Equal(t, "device", r.boots(h, drivers.Boot{Device: drivers.DeviceNetwork}).Device, drivers.DeviceNetwork)
}

func TestSettingsObjectAfterAnyRefusal(t *testing.T) {
	for _, status := range []int{204, 403, 405, 500} {
		r := newVendorRig(t, "ami", on(http.MethodPatch, "/Systems/Self", answer(status, ""))).impatient()
		expect.Equal(t, "device", r.boots(r.open(), fromCD).Device, drivers.DeviceCD)
	}
}

func TestModeIsSetAndKept(t *testing.T) {
	for _, profile := range []bmc.Profile{"dell", "supermicro", "ami"} {
		r := newVendorRig(t, profile)
		h := r.open()
		expect.Equal(t, "kept", r.boots(h, fromCD).Mode, api.BootUEFI)
		expect.Equal(t, "set", r.boots(h, drivers.Boot{Device: drivers.DeviceCD, Mode: api.BootLegacy}).Mode, api.BootLegacy)
	}
}

func TestCDTargetTakesTurnsUnlessPinned(t *testing.T) {
	for profile, right := range map[bmc.Profile]string{"supermicro": "usbcd", "dell": "VCD-DVD"} {
		for _, c := range []struct {
			query    string
			failures int
			want     drivers.Device
		}{{"", 0, "cd"}, {"", 1, "disk"}, {"", 2, "cd"}, {"cd=Cd", 0, "disk"}, {"cd=" + right, 1, "cd"}} {
			r := newVendorRig(t, profile)
			r.target.Address.RawQuery = c.query
			if got := r.boots(r.open(), drivers.Boot{Device: drivers.DeviceCD, Failures: c.failures}).Device; got != c.want {
				t.Errorf("%s, %+v: booted from %s", profile, c, got)
			}
		}
	}
	for _, query := range []string{"cd=", "cd=Hdd", "cd=Cd&cd=UsbCd"} {
		if _, err := locate(t, "redfish://bmc?"+query); !api.HasCode(err, api.CodeInvalid) {
			t.Errorf("%s: got %v", query, err)
		}
	}
}

func TestFirstCDTarget(t *testing.T) {
	both, x10 := []string{"Cd", "UsbCd"}, []string{"CD/DVD", "UsbCd", "UefiCd", "UefiUsbCd"}
	for _, c := range []struct {
		v           vendorInfo
		model, want string
		listed      []string
	}{
		{vendorInfo{}, "", "Cd", both},
		{vendorInfo{maker: makerSupermicro}, "SYS-1029U", "UsbCd", both},
		{vendorInfo{maker: makerSupermicro}, "ARS-111GL-NHR", "Cd", both},
		{vendorInfo{maker: makerSupermicro}, "X10DRU", "UefiUsbCd", x10},
		{vendorInfo{maker: makerDell, model: "13G Monolithic", firmware: "2.70.70.70"}, "", dellVirtualCD, both},
		{vendorInfo{maker: makerDell, model: "14G Modular", firmware: "5.10.00.00"}, "", dellVirtualCD, both},
		{vendorInfo{maker: makerDell, model: "15G Monolithic", firmware: "6.00.30.00"}, "", "Cd", both},
		{vendorInfo{maker: makerDell, model: "17G Monolithic", firmware: "7.0"}, "", dellVirtualCD, both},
	} {
		got := bootState{Targets: c.listed}.targets(drivers.Boot{Device: drivers.DeviceCD, Mode: api.BootUEFI}, c.v, c.model, "")
		expect.Equal(t, c.v.model+c.model, got[0], c.want)
	}
}

func TestDellVirtualCD(t *testing.T) {
	noAttributes := []quirk{on(http.MethodGet, "/Attributes", answer(404, "")), on(http.MethodPatch, "/Attributes", answer(404, ""))}
	for name, quirks := range map[string][]quirk{
		"attributes refused": {on(http.MethodPatch, "/Attributes", answer(400, ""))},
		"attributes ignored": {on(http.MethodPatch, "/Attributes", answer(200, "{}"))},
		"only a late task":   noAttributes,
		"a job is running":   append(noAttributes[:2:2], on(http.MethodPost, "Configuration", atFirst(2, answer(400, errorWith("IDRAC.2.8.RAC0679", ""))))),
	} {
		t.Run(name, func(t *testing.T) {
			r := newVendorRig(t, "dell", quirks...).impatient()
			expect.Equal(t, "device", r.boots(r.open(), fromCD).Device, drivers.DeviceCD)
		})
	}

	r := newVendorRig(t, "dell")
	h := r.open()
	r.boots(h, drivers.Boot{Device: drivers.DeviceCD, Persistent: true})
	expect.Equal(t, "span", r.bmc.Override().Span, bmc.Continuous)
	expect.Equal(t, "device afterwards", r.boots(h, drivers.Boot{Device: drivers.DeviceDisk}).Device, drivers.DeviceDisk)

	// Cd would be accepted, and boot the old OS.
	r = newVendorRig(t, "dell", append(noAttributes[:2:2], on(http.MethodPost, "Configuration", reword("SystemConfiguration\\u003e", "SystemConfiguration\\u003e ")))...)
	r.fails(r.open().SetBoot(t.Context(), fromCD), api.CodeBMCRefused, "task failed")
}

func TestHTTPBoot(t *testing.T) {
	where, err := locate(t, "redfish-uefihttp+http://bmc")
	expect.Equal(t, "error", err, nil)
	expect.Equal(t, "method", where.Capabilities.Boot, api.BootByHTTP)

	boot := drivers.Boot{Device: drivers.DeviceHTTP, URL: isoURL + "2"}
	for _, profile := range append(bmc.Profiles(), "") {
		r := newVendorRig(t, profile)
		expect.Equal(t, string(profile), r.boots(r.open(), boot), machine.Boot{Device: drivers.DeviceHTTP, Mode: api.BootUEFI, MediaURL: boot.URL})
	}

	r := newRig(t, on(http.MethodPatch, systemSuffix, answer(400, errorWith("X", "Bad "+boot.URL))))
	h := r.open()
	r.fails(h.SetBoot(t.Context(), boot), api.CodeBMCRefused, "Bad http")
	r.fails(h.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceHTTP}), api.CodeInvalid, "URL")
	r.fails(h.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceHTTP, URL: isoURL, Mode: api.BootLegacy}), api.CodeInvalid, "UEFI")

	r = newRig(t, edit(systemSuffix, func(d doc) { d["Boot"].(doc)["BootSourceOverrideTarget@Redfish.AllowableValues"] = []string{"Pxe"} }))
	r.fails(r.open().SetBoot(t.Context(), boot), api.CodeUnsupported, "HTTP boot")
}

func TestPendingJobIsNotWaitedOut(t *testing.T) {
	noAttributes := on(http.MethodPatch, "/Attributes", answer(404, ""))
	for id, quirks := range map[string][]quirk{"SYS011": nil, "LC068": {noAttributes}} {
		r := newVendorRig(t, "dell", quirks...)
		h := r.open()
		r.bmc.SetFaults(bmc.Faults{PendingJob: true})
		r.fails(h.SetBoot(t.Context(), fromCD), api.CodeSettingsPending, id)
		if n := r.bmc.Counters().Requests; n > 20 {
			t.Errorf("%s: %d requests", id, n)
		}
		r.must(h.SetPower(t.Context(), api.PowerOn))
		r.must(h.SetBoot(t.Context(), fromCD))
	}
}

func TestEjectEndsAnOverrideToTheCD(t *testing.T) {
	for _, profile := range append(bmc.Profiles(), "") {
		r := newVendorRig(t, profile)
		h := r.open()
		r.boots(h, drivers.Boot{Device: drivers.DeviceDisk, Persistent: true})
		before := r.bmc.Override()
		r.must(h.EjectMedia(t.Context()))
		expect.Equal(t, string(profile)+": an override to the disk", r.bmc.Override(), before)

		r.boots(h, drivers.Boot{Device: drivers.DeviceCD, Persistent: true})
		r.must(h.EjectMedia(t.Context()))
		expect.Equal(t, string(profile), r.bmc.Override(), bmc.Override{Mode: api.BootUEFI, Span: bmc.Disabled})
	}

	r := newRig(t)
	h := r.open()
	r.boots(h, drivers.Boot{Device: drivers.DeviceCD, Persistent: true})
	r.bmc.SetFaults(bmc.Faults{Fail: bmc.CallBoot, FailStatus: 400})
	r.must(h.EjectMedia(t.Context()))
}
