package redfish

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// summary puts an attribute on one line.
func summary(a api.BIOSAttribute) string {
	line := fmt.Sprintf("%s=%s %s", a.Name, a.Value, a.Type)
	if a.Allowed != nil {
		line += fmt.Sprint(" ", a.Allowed)
	}
	if a.Min != nil {
		line += fmt.Sprint(" ", *a.Min, "..")
	}
	if a.Max != nil {
		line += fmt.Sprint(*a.Max)
	}
	if a.ReadOnly {
		line += " read-only"
	}
	if a.Unique {
		line += " unique"
	}
	if a.DependsOn != nil {
		line += fmt.Sprint(" after ", a.DependsOn)
	}
	if a.Pending != nil {
		line += " pending " + *a.Pending
	}
	return line
}

// wishes has, for each vendor, new values for an enumeration, an integer, a boolean and a string.
var wishes = map[bmc.Profile]map[string]string{
	"":           {"Sriov": "Enabled", "PowerOnDelay": "30", "QuietBoot": "true", "AdminName": "7"},
	"dell":       {"FailSafeBaud": "9600", "SgxLePubKeyHash0": "18446744073709551615", "QuietBoot": "true", "AssetTag": "true"},
	"hpe":        {"Sriov": "Enabled", "NetworkBootRetryCount": "3", "QuietBoot": "true", "AdminName": "http://a/b  c"},
	"lenovo":     {"DevicesandIOPorts_SRIOV": "Enabled", "SystemRecovery_POSTWatchdogTimerValue": "9", "BootModes_QuietBoot": "true", "iSCSI_TargetName": "a"},
	"supermicro": {"Hyper_Threading_ALL__F201": "Disable", "PXEBootWaitTime_0101": "5", "QuietBoot_002E": "true", "BootDescription_0111": "a"},
	"openbmc":    {"TPM": "Disabled", "EGMHypervisorReservedMemory": "64", "EGM": "true", "ProductAssetTag": "a"},
	"ami":        {"SR_IOVSupport": "Enabled", "SetupPromptTimeout": "9", "QuietBoot": "true", "BootDescription": "a"},
	"cisco":      {"SrIov": "Enabled", "OSBootWatchdogTimerTimeout": "5", "QuietBoot": "true", "AssetTag": "a"},
}

// biosRig is a rig with an open handle, which counts the PATCH requests that reach the BMC.
type biosRig struct {
	*rig
	h       *handle
	patches *atomic.Int32
}

func newBIOSRig(t *testing.T, profile bmc.Profile, quirks ...quirk) biosRig {
	t.Parallel()
	patches := new(atomic.Int32)
	r := newVendorRig(t, profile, append(quirks, on(http.MethodPatch, "", counted(patches)))...)
	return biosRig{r, r.open(), patches}
}

func counted(n *atomic.Int32) quirk {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		n.Add(1)
		next.ServeHTTP(w, r)
	}
}

func onEachVendor(t *testing.T, test func(r biosRig, values map[string]string)) {
	for _, profile := range append(bmc.Profiles(), "") {
		t.Run(string(profile), func(t *testing.T) { test(newBIOSRig(t, profile), wishes[profile]) })
	}
}

func (r biosRig) set(values map[string]string) drivers.Change {
	r.Helper()
	c, err := r.h.SetBIOS(r.Context(), values, "")
	r.must(err)
	return c
}

func (r biosRig) refuses(values map[string]string, code api.Code, words ...string) {
	r.Helper()
	_, err := r.h.SetBIOS(r.Context(), values, "")
	r.fails(err, code, words...)
}

func (r biosRig) secure(on bool) drivers.Change {
	r.Helper()
	c, err := r.h.SetSecureBoot(r.Context(), on)
	r.must(err)
	return c
}

func (r biosRig) wantSecureBoot(want api.SecureBoot) {
	r.Helper()
	got, err := r.h.SecureBoot(r.Context())
	r.must(err)
	expect.Equal(r, "Secure Boot", got, want)
}

func (r biosRig) wantState(c drivers.Change, want drivers.ChangeState) {
	r.Helper()
	got, err := r.h.Follow(r.Context(), c)
	r.must(err)
	expect.Equal(r, "the state of "+c.ID, got, want)
}

// restart returns once the POST is over.
func (r biosRig) restart() {
	r.Helper()
	r.must(r.bmc.SetPower(api.PowerOff))
	r.must(r.bmc.SetPower(api.PowerOn))
	expect.Eventually(r, "the end of the POST", func() bool { return r.box.Power() == api.PowerOn })
	r.must(r.bmc.SetPower(api.PowerOff))
}

// read returns a summary of each attribute, and the pending values.
func (r biosRig) read() (lines string, pending map[string]string) {
	r.Helper()
	list, err := r.h.BIOS(r.Context())
	r.must(err)
	pending = map[string]string{}
	for _, a := range list {
		if lines += "\n" + summary(a) + "\n"; a.Pending != nil {
			pending[a.Name] = *a.Pending
		}
	}
	return lines, pending
}

func (r biosRig) wantLines(want ...string) {
	r.Helper()
	lines, _ := r.read()
	for _, line := range want {
		expect.Text(r, lines, "\n"+line+"\n")
	}
}

func (r biosRig) wantPending(want map[string]string) {
	r.Helper()
	_, pending := r.read()
	expect.Equal(r, "pending", fmt.Sprint(pending), fmt.Sprint(want))
}

func (r biosRig) wantSettings(want map[string]string) {
	r.Helper()
	lines, _ := r.read()
	for name, value := range want {
		expect.Equal(r, name, r.bmc.BIOSSetting(name), value)
		expect.Text(r, lines, "\n"+name+"="+value+" ")
	}
}

// plainly sends a PATCH to a path below the system, as a client does that knows no vendor.
func (r biosRig) plainly(suffix, body string) error {
	defer r.h.wire.hangUp()
	_, err := r.h.patch(r.Context(), r.bmc.SystemPath()+suffix, json.RawMessage(body))
	return err
}

// raw reads a path below the system.
func (r biosRig) raw(suffix string) string {
	defer r.h.wire.hangUp()
	rep, err := r.h.send(r.Context(), request{method: http.MethodGet, link: r.bmc.SystemPath() + suffix})
	r.must(err)
	return string(rep.body)
}

func (r biosRig) fault(f bmc.BIOSFaults) { r.bmc.SetFaults(bmc.Faults{BIOSFaults: f}) }

func TestBIOSIsDescribedByItsRegistry(t *testing.T) {
	for name, c := range map[string]struct {
		profile bmc.Profile
		want    []string
	}{
		"F8 another id": {"dell", []string{
			"FailSafeBaud=115200 enumeration [115200 57600 9600]", "SgxLePubKeyHash0=18446744073709551614 integer 0..", "QuietBoot=false boolean",
			"EnergyPerformanceBias=BalancedPerformance enumeration [BalancedPerformance MaxPower LowPower] read-only after [SysProfile]",
			"SystemServiceTag=S123 string 0..63 read-only unique", "AssetTag= string 0..63 unique",
			"SetupPassword= secret", "SHA256SetupPassword= secret 0..63", "SHA256SetupPasswordSalt= secret 0..63",
		}},
		"F8 no id":          {"openbmc", []string{"TPM=Enabled enumeration [Enabled Disabled]", "EGMHypervisorReservedMemory=0 integer 0..65536 read-only after [EGM]"}},
		"F7 display names":  {"supermicro", []string{"Hyper_Threading_ALL__F201=Enable enumeration [Enable Disable]"}},
		"a MAC in the name": {"lenovo", []string{"NetworkAdapter_0A0000000001__Slot1_VirtualizationMode=Enabled enumeration [Enabled Disabled] unique"}},
		"lower-case links":  {"hpe", []string{"Sriov=Disabled enumeration [Disabled Enabled] after [WorkloadProfile]", "SerialNumber=S123 string 0..63 unique"}},
	} {
		t.Run(name, func(t *testing.T) { newBIOSRig(t, c.profile).wantLines(c.want...) })
	}
}

func TestBIOSWithoutARegistry(t *testing.T) {
	r := newBIOSRig(t, "dell")
	r.fault(bmc.BIOSFaults{NoRegistry: true})
	r.wantLines("FailSafeBaud=115200 string", "AcPwrRcvryUserDelay=60 integer", "QuietBoot=false boolean", "SHA256SetupPassword= secret", "SetupPassword= secret")
	r.set(wishes["dell"])
	r.restart()
	r.wantSettings(wishes["dell"])
}

func TestBIOSWithAnOddRegistry(t *testing.T) {
	newBIOSRig(t, "", on(http.MethodGet, "v1_0_0/BiosAttributeRegistry.v1_0_0", answer(200, `{"RegistryEntries": {"Attributes": [
		{"AttributeName": "PowerOnDelay", "Type": "Integer", "LowerBound": -5, "UpperBound": "9", "DisplayOrder": "first"},
		{"AttributeName": "AdminName", "Type": "String", "WriteOnly": true},
		{"AttributeName": "Sriov", "Type": "Enumeration", "Value": [{"ValueDisplayName": "Disabled"}, {"ValueName": "En\u001babled"}]}
	], "Dependencies": [{"Dependency": {"MapToAttribute": "Sriov", "MapToProperty": "ReadOnly", "MapToValue": [], "MapFrom": null}}]}}`))).
		wantLines("PowerOnDelay=0 integer -5..9", "AdminName= secret", "Sriov=Disabled enumeration [Disabled Enabled]", "BootMode=Uefi string")
}

func TestRegistryIsFetchedOnlyAfterAChange(t *testing.T) {
	var fetches atomic.Int32
	var down atomic.Bool
	r := newBIOSRig(t, "dell", on(http.MethodGet, "/BiosRegistry", func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			counted(&fetches)(w, req, next)
		}
	}))
	first, _ := r.read()
	second, _ := r.read()
	expect.Equal(t, "the second reading", second, first)
	expect.Equal(t, "fetches", fetches.Load(), 1)

	r.must(r.bmc.ChangeBIOS(bmc.BIOSChange{Attributes: map[string]string{"SysProfile": "Custom"}}))
	down.Store(true)
	_, err := r.h.BIOS(t.Context())
	r.fails(err, api.CodeBMCBusy) // and not values that have lost their description
	down.Store(false)
	r.wantLines("EnergyPerformanceBias=BalancedPerformance enumeration [BalancedPerformance MaxPower LowPower] after [SysProfile]")
}

func TestBIOSThatIsNotShown(t *testing.T) {
	for name, q := range map[string]quirk{
		"no link":       edit(systemSuffix, func(d doc) { d["Bios"] = nil }),
		"no attributes": edit("/Bios", func(d doc) { d["Attributes"] = nil }),
		"not found":     on(http.MethodGet, "/Bios", answer(404, "")),
	} {
		t.Run(name, func(t *testing.T) {
			r := newBIOSRig(t, "", q)
			_, err := r.h.BIOS(t.Context())
			r.fails(err, api.CodeUnsupported, "no BIOS settings")
			r.must(r.h.Discard(t.Context(), drivers.Change{Area: api.AreaBIOS}))
		})
	}
}
