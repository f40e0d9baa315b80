package redfish

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestConformance(t *testing.T) {
	for _, form := range []string{"redfish://%s", "redfish-virtualmedia://%s?auth=basic"} {
		t.Run(strings.Split(form, ":")[0], func(t *testing.T) {
			r, dead := newRig(t), newRig(t)
			dead.bmc.SetFaults(bmc.Faults{Dead: true})
			drivertest.Run(t, drivertest.Subject{
				Driver: r.driver, Login: r.target.Login, Trust: r.target.Trust,
				Address: fmt.Sprintf(form, r.bmc.Addr()), DeadAddress: fmt.Sprintf(form, dead.bmc.Addr()),
				Requests: func() int { return r.bmc.Counters().Requests },
				Observe: func() drivertest.View {
					return drivertest.View{Power: r.box.Power(), Boot: r.bmc.Override().Device, Media: r.bmc.Media()}
				},
			})
		})
	}
}

func TestSurveyWithoutALogin(t *testing.T) {
	r := newRig(t, edit(rootPath+"/", func(d doc) { d["Vendor"] = "Acme" }))
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.bmc.Certificate().Certificate[0]}))
	for _, c := range []struct {
		login  api.Login
		trust  drivers.Trust
		code   api.Code
		vendor string
		failed int
	}{
		{api.Login{}, drivers.Trust{}, api.CodeCertificateInvalid, "", 0},
		{api.Login{}, drivers.Trust{CACert: ca}, api.CodeCredentialsRejected, "Acme", 0},
		{api.Login{Username: "admin", Password: "wrong"}, drivers.Trust{FirstContact: true}, api.CodeCredentialsRejected, "Acme", 1},
	} {
		r.target.Login, r.target.Trust = c.login, c.trust
		s, err := r.open().Survey(t.Context())
		r.fails(err, c.code)
		expect.Equal(t, "fingerprint", s.Fingerprint, r.bmc.Fingerprint())
		expect.Equal(t, "vendor", s.Vendor, c.vendor)
		expect.Equal(t, "failed logins", r.bmc.Counters().FailedLogins, c.failed)
	}

	r = newRig(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.SetBasicAuth("admin", password) // a BMC that asks for none
		next.ServeHTTP(w, r)
	})
	r.target.Login = api.Login{}
	s, err := r.open().Survey(t.Context())
	r.must(err)
	expect.Equal(t, "address", s.Systems[0].Address, "redfish-virtualmedia://"+r.bmc.Addr())
	expect.Equal(t, "boots from the network", slices.Contains(s.Systems[0].BootOptions, "Pxe"), true)
}

func TestSurveyedAddressKeepsOptions(t *testing.T) {
	for from, want := range map[string]string{
		"ilo5-redfish+http://BMC.example:80?auth=basic":                "redfish+http://bmc.example?auth=basic",
		"redfish+https://[2001:db8::1]:443?tls=legacy&auth=basic":      "redfish://[2001:db8::1]?auth=basic&tls=legacy",
		"redfish://bmc.example:80/redfish/v1/Systems/a%20b?tls=legacy": "redfish://bmc.example:80/redfish/v1/Systems/a%20b?tls=legacy",
	} {
		u, _ := url.Parse(from)
		a, err := parseAddress(u)
		expect.Equal(t, from, err, nil)
		expect.Equal(t, from, a.spell("redfish"), want)
	}
	for _, address := range []string{"redfish+http://bmc.example?tls=legacy", "redfish://bmc.example?tls=none"} {
		_, err := locate(t, address)
		expect.Equal(t, address, api.HasCode(err, api.CodeInvalid), true)
	}

	r := newRig(t, on(http.MethodGet, "/VirtualMedia", answer(403, "")))
	s, err := r.open().Survey(t.Context())
	r.must(err)
	expect.Equal(t, "address without a licence", s.Systems[0].Address, "redfish://"+r.bmc.Addr())
}

func TestBaseboardIsNeverTheHost(t *testing.T) {
	const baseboard = systemsPath + "/HGX_Baseboard_0"
	lists := func(paths ...string) quirk { return edit("/Systems", func(d doc) { d["Members"] = paths }) }
	boots := on(http.MethodGet, baseboard, answer(200, `{"Boot":{"BootSourceOverrideTarget":"None"}}`))
	for _, q := range []quirk{boots, on(http.MethodGet, baseboard, answer(500, ""))} {
		r := newRig(t, lists(baseboard, bmc.SystemPath), q)
		id, err := r.open().Identify(t.Context())
		r.must(err)
		expect.Equal(t, "system", id.System, bmc.SystemPath)
	}
	r := newRig(t, lists(baseboard), boots)
	r.fails(r.power(r.open()), api.CodeBMCBusy, "no system that can boot")
}

func TestVendorIsTheFirmwaresMaker(t *testing.T) {
	for want, root := range map[maker]doc{
		"AMI":           {"Vendor": "AMI", "Oem": doc{"Dell": doc{}}},
		makerSupermicro: {"Vendor": nil, "Oem": doc{"@odata.type": "x", "Supermicro": doc{}}},
		makerDell:       {"Vendor": 7, "Oem": nil},
	} {
		r := newRig(t, edit(systemSuffix, func(d doc) { d["Manufacturer"] = "Dell Inc." }),
			edit(rootPath+"/", func(d doc) { d["Vendor"], d["Oem"] = root["Vendor"], root["Oem"] }))
		h := r.open()
		v, err := h.vendor(t.Context())
		r.must(err)
		expect.Equal(t, "maker", v.maker, want)
		r.bmc.SetFaults(bmc.Faults{Dead: true})
		cached, err := h.vendor(t.Context())
		r.must(err)
		expect.Equal(t, "cached", cached, v)
	}
}

// The recordings of real BMCs have these shapes, and hostsim's profiles do not.
func TestBladeWithAGPUAndNoVirtualMedia(t *testing.T) {
	r := newRig(t, edit(systemSuffix, func(d doc) { d["SecureBoot"], d["ProcessorSummary"] = nil, nil }),
		edit("/Managers/1", func(d doc) { d["VirtualMedia"] = nil }),
		edit("/Processors/2", func(d doc) { d["ProcessorType"] = "GPU" }),
		edit("/Drives/1", func(d doc) { d["Identifiers"] = []doc{{"DurableNameFormat": "NAA", "DurableName": "5000c500"}} }))
	inv, err := r.open().Inventory(t.Context())
	r.must(err)
	expect.Equal(t, "threads", inv.CPU.Threads, hardware.CPU.Threads/2)
	expect.Equal(t, "Secure Boot", inv.SecureBoot, nil)
	expect.Equal(t, "WWN", inv.Disks[0].WWN, "5000c500")
	r.target.Address.Path = bmc.SystemPath
	s, err := r.open().Survey(t.Context())
	r.must(err)
	expect.Equal(t, "address", s.Systems[0].Address, "redfish://"+r.bmc.Addr()+bmc.SystemPath)
}

func TestInventoryOfJunk(t *testing.T) {
	r := newRig(t, edit("/SecureBoot", func(d doc) { d["SecureBootEnable"] = "True" }), edit(systemSuffix, func(d doc) {
		d["MemorySummary"] = doc{"TotalSystemMemoryGiB": "1.5"}
		d["ProcessorSummary"] = doc{"Count": -1, "LogicalProcessorCount": 1e18, "Model": nil}
		d["Status"], d["BiosVersion"], d["UUID"] = doc{"Health": "OK", "HealthRollup": "warning"}, 7, nil
	}), substitute(`02:00:00:00:00:01`, "Not Available"), substitute(`("CapacityBytes": ?)\d+`, "${1}null"))
	inv, err := r.open().Inventory(t.Context())
	r.must(err)
	expect.Equal(t, "memory", inv.MemoryBytes, 3<<29)
	expect.Equal(t, "CPU", inv.CPU, hardware.CPU)
	expect.Equal(t, "health", inv.Health, "Warning")
	expect.Equal(t, "Secure Boot", *inv.SecureBoot, true)
	expect.Equal(t, "firmware", fmt.Sprint(inv.Firmware), "[{BMC 1.0} {BIOS 2.0} {NIC 20.1}]")
	expect.Equal(t, "NICs and disks", len(inv.NICs)+len(inv.Disks), 0)
}

func TestExtrasNeverFailACall(t *testing.T) {
	for name, q := range map[string]quirk{"hangs": holdOpen, "cuts off": cutOff, "503": answer(503, ""), "HTML": answer(200, "<html>")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, on(http.MethodGet, "/SecureBoot", q), on(http.MethodGet, "/Managers/1", q))
			r.driver.limits.optional, r.driver.limits.pause = 100*time.Millisecond, time.Millisecond
			inv, err := r.open().Inventory(t.Context())
			r.must(err)
			expect.Equal(t, "Secure Boot", inv.SecureBoot, nil)
			expect.Equal(t, "firmware", fmt.Sprint(inv.Firmware), "[{BIOS 2.0} {BMC 1.0} {NIC 20.1}]")

			r = newRig(t, on(http.MethodGet, "/EthernetInterfaces", q))
			r.driver.limits.optional, r.driver.limits.pause = 100*time.Millisecond, time.Millisecond
			id, err := r.open().Identify(t.Context())
			r.must(err)
			expect.Equal(t, "identity", id.Hardware, hardware.System)
		})
	}
}
