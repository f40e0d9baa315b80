package redfish

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestBIOSAndSecureBootShareOneStart(t *testing.T) {
	onEachVendor(t, func(r biosRig, values map[string]string) {
		bios := r.set(values)
		r.wantPending(values)
		secure := r.secure(true)
		expect.Equal(r, "both need a restart", bios.Restart && secure.Restart, true)
		r.wantSecureBoot(api.SecureBoot{NextBoot: true})

		patches := r.patches.Load()
		r.h = r.open() // as after hostd's restart
		expect.Equal(r, "the repeated change of the BIOS", r.set(values), bios)
		expect.Equal(r, "the repeated change of Secure Boot", r.secure(true), secure)
		r.wantState(bios, drivers.ChangeStaged)
		r.wantState(secure, drivers.ChangeStaged)

		r.restart()
		r.wantState(bios, drivers.ChangeOver)
		r.wantState(secure, drivers.ChangeOver)
		r.wantSettings(values)
		r.wantPending(nil)
		r.wantSecureBoot(api.SecureBoot{Enabled: true, NextBoot: true})
		expect.Equal(r, "the machine booted securely", r.box.boots[0].SecureBoot, true)
		expect.Equal(r, "a change that is made", r.set(values), drivers.Change{Area: api.AreaBIOS})
		expect.Equal(r, "a switch that is made", r.secure(true), drivers.Change{Area: api.AreaSecureBoot})
		expect.Equal(r, "writes since the first", r.patches.Load(), patches)

		r.secure(false)
		r.restart()
		r.wantSecureBoot(api.SecureBoot{})
	})
}

func TestDiscardedSettingsAreNeverApplied(t *testing.T) {
	onEachVendor(t, func(r biosRig, values map[string]string) {
		before, _ := r.read()
		for _, withID := range []bool{true, false} {
			for _, secureFirst := range []bool{true, false} {
				changes := []drivers.Change{r.set(values), r.secure(true)}
				if !withID {
					changes[0].ID, changes[1].ID = "", ""
				}
				if secureFirst {
					r.must(r.h.Discard(r.Context(), changes[1]))
					r.wantPending(values)
				}
				for _, c := range append(changes, changes...) {
					r.must(r.h.Discard(r.Context(), c))
				}
				r.wantState(changes[0], drivers.ChangeOver)
			}
		}
		r.must(r.h.Discard(r.Context(), r.secure(true)))
		r.restart()
		after, _ := r.read()
		expect.Equal(r, "the settings", after, before)
		r.wantSecureBoot(api.SecureBoot{})
	})
}

func TestOtherPeoplesPendingSettingsAreLeftAlone(t *testing.T) {
	onEachVendor(t, func(r biosRig, values map[string]string) {
		names := slices.Sorted(maps.Keys(values))
		theirs, ours := map[string]string{names[0]: values[names[0]]}, map[string]string{names[3]: values[names[3]]}
		r.must(r.bmc.ChangeBIOS(bmc.BIOSChange{Attributes: theirs, Staged: true}))
		r.refuses(ours, api.CodeSettingsPending, "someone else", names[0])
		r.refuses(map[string]string{names[0]: r.bmc.BIOSSetting(names[0])}, api.CodeSettingsPending, names[0])
		r.wantPending(theirs)
		expect.Equal(r, "writes", r.patches.Load(), 0)
	})
}

func TestDiscardLeavesWhatWasStagedSince(t *testing.T) {
	r, theirs := newBIOSRig(t, "hpe"), map[string]string{"ProcVirtualization": "Disabled"}
	c := r.set(wishes["hpe"])
	r.must(r.bmc.ChangeBIOS(bmc.BIOSChange{Attributes: theirs, Staged: true}))
	r.must(r.h.Discard(t.Context(), c))
	r.wantPending(theirs)
}

func TestBadSettingsAreRefusedBeforeAnyIsSent(t *testing.T) {
	r := newBIOSRig(t, "dell")
	for _, c := range [][3]string{
		{"logicalproc", "Disabled", "no attribute"}, {"LogicalProc", "disabled", "Enabled, Disabled"}, {"SysMemType", "DDR4", "read-only"},
		{"AcPwrRcvryUserDelay", "59", "limit of 60"}, {"AcPwrRcvryUserDelay", "99999999999999999999", "limit of 600"}, {"AcPwrRcvryUserDelay", "1e2", "whole number"},
		{"QuietBoot", "yes", "true or false"}, {"AssetTag", strings.Repeat("x", 64), "limit of 63"}, {"AssetTag", "a\nb", "printable"},
		{"SetupPassword", password, "secret"}, {"SHA256SetupPassword", password, "secret"},
	} {
		r.refuses(map[string]string{"TpmSecurity": "Off", c[0]: c[1]}, api.CodeInvalid, c[0], c[2])
	}
	expect.Equal(t, "writes", r.patches.Load(), 0)
}

func TestF1ValuesWithoutAJobStayPending(t *testing.T) {
	r, values := newBIOSRig(t, "dell"), map[string]string{"LogicalProc": "Disabled"}
	for _, discard := range []bool{true, false} {
		err := r.plainly("/Bios/Settings", `{"Attributes": {"LogicalProc": "Disabled"}}`)
		r.must(err)
		r.restart()
		r.wantPending(values)
		_, err = r.h.SetSecureBoot(t.Context(), true)
		r.fails(err, api.CodeSettingsPending, "LogicalProc")
		if discard {
			r.must(r.h.Discard(t.Context(), drivers.Change{Area: api.AreaBIOS}))
			r.wantPending(nil)
		}
	}
	r.wantState(r.set(values), drivers.ChangeStaged)
	r.restart()
	r.wantSettings(values)
}

func TestF2AScheduledJobTakesNoMore(t *testing.T) {
	r := newBIOSRig(t, "dell")
	c := r.set(map[string]string{"LogicalProc": "Disabled"})
	err := r.plainly("/Bios/Settings", `{"Attributes": {"TpmSecurity": "Off"}}`)
	expect.Equal(t, "SYS011", pending(err), true)
	r.refuses(map[string]string{"LogicalProc": "Disabled", "TpmSecurity": "Off"}, api.CodeSettingsPending, c.ID)
	r.wantState(c, drivers.ChangeStaged)
	r.must(r.h.Discard(t.Context(), c))
	r.wantPending(nil)
}

func TestF2AJobThatIsNotListed(t *testing.T) {
	r := newBIOSRig(t, "dell", on(http.MethodPatch, "", answer(400, `{"error": {"code": "IDRAC.2.9.SYS011"}}`)))
	r.refuses(wishes["dell"], api.CodeSettingsPending, "another configuration job")
	_, err := r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeSettingsPending, "another configuration job")
}

func TestF3SecureBootMakesOrJoinsTheJob(t *testing.T) {
	r := newBIOSRig(t, "dell")
	first := r.secure(true)
	r.refuses(wishes["dell"], api.CodeSettingsPending, "SecureBoot")
	r.must(r.h.Discard(t.Context(), first))
	expect.Equal(t, "the job", r.set(wishes["dell"]).ID, r.secure(true).ID)
}

func TestF4NoApplyTimeForLenovo(t *testing.T) {
	r := newBIOSRig(t, "lenovo")
	expect.Text(t, r.raw("/Bios"), "OnReset")
	err := r.plainly("/Bios/Pending", `{"Attributes": {"BootModes_QuietBoot": true}, "@Redfish.SettingsApplyTime": {"ApplyTime": "OnReset"}}`)
	expect.Equal(t, "PropertyUnknown", classify(err).hasID("PropertyUnknown"), true)
	r.set(wishes["lenovo"])
	r.wantPending(wishes["lenovo"])
}

func TestF5LockedAttribute(t *testing.T) {
	r, values := newBIOSRig(t, "dell"), map[string]string{"EnergyPerformanceBias": "MaxPower", "LogicalProc": "Disabled"}
	r.refuses(values, api.CodeInvalid, "EnergyPerformanceBias is locked by SysProfile")

	// Without a registry it shows only in what the BMC leaves out.
	r.fault(bmc.BIOSFaults{NoRegistry: true})
	r.driver.limits.confirm, r.h = 500*time.Millisecond, r.open()
	r.refuses(values, api.CodeChangeFailed, "EnergyPerformanceBias", "dropped")
	r.wantPending(nil)

	r.fault(bmc.BIOSFaults{})
	values["SysProfile"] = "Custom"
	r.set(values)
	r.restart()
	r.wantSettings(values)
}

func TestF5LockThatTakesTwoStarts(t *testing.T) {
	r, values := newBIOSRig(t, "lenovo"), map[string]string{"OperatingModes_ChooseOperatingMode": "CustomMode", "Processors_TurboMode": "Disabled"}
	for _, turbo := range []string{"Enabled", "Disabled"} {
		c := r.set(values)
		r.restart()
		r.wantState(c, drivers.ChangeOver)
		r.wantSettings(map[string]string{"Processors_TurboMode": turbo})
	}
}

func TestLockedValueThatIsRefusedWaitsForTheNextRound(t *testing.T) {
	r := newBIOSRig(t, "", on(http.MethodPatch, "/Bios/Settings", refuseIf(func(body string) bool { return strings.Contains(body, "PowerRegulator") }, 400, "")))
	r.set(map[string]string{"WorkloadProfile": "Custom", "PowerRegulator": "OsControl"})
	r.wantPending(map[string]string{"WorkloadProfile": "Custom"})
}

func TestF6RestartThoughTheRegistryDoesNotSaySo(t *testing.T) {
	r := newBIOSRig(t, "hpe", edit("/biosattributeregistrys01.v1_2_0", func(d doc) {
		expect.Equal(t, "the registry has ResetRequired", strings.Contains(fmt.Sprint(d), "ResetRequired"), false)
	}))
	expect.Equal(t, "restart", r.set(wishes["hpe"]).Restart, true)
	r.wantSettings(map[string]string{"Sriov": "Disabled"})
}

func TestRejectionAtPOSTBelongsToItsOwnChange(t *testing.T) {
	r := newBIOSRig(t, "hpe")
	c := r.set(map[string]string{"WorkloadProfile": "LowLatency", "Sriov": "Enabled"})
	r.restart()
	_, err := r.h.Follow(t.Context(), c)
	r.fails(err, api.CodeChangeFailed, "Sriov", "PropertyNotWritable")

	values := map[string]string{"WorkloadProfile": "Custom", "Sriov": "Enabled"}
	c = r.set(values)
	r.wantState(c, drivers.ChangeStaged)
	r.restart()
	r.wantState(c, drivers.ChangeOver)
	r.wantSettings(values)
}

func TestFailedBIOSJob(t *testing.T) {
	for _, profile := range []bmc.Profile{"dell", "hpe"} {
		t.Run(string(profile), func(t *testing.T) {
			r := newBIOSRig(t, profile)
			c := r.set(wishes[profile])
			r.bmc.SetFaults(bmc.Faults{FailJobs: true})
			r.restart()
			_, err := r.h.Follow(t.Context(), c)
			r.fails(err, api.CodeChangeFailed)

			r.fault(bmc.BIOSFaults{})
			c = r.set(wishes[profile])
			r.wantState(c, drivers.ChangeStaged) // whatever was said of the first
			r.restart()
			r.wantSettings(wishes[profile])
		})
	}
}

func TestRunningBIOSJobIsNotDisturbed(t *testing.T) {
	r := newBIOSRig(t, "dell")
	c := r.set(wishes["dell"])
	r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
	r.must(r.bmc.SetPower(api.PowerOn))
	expect.Eventually(t, "the job's start", func() bool {
		state, _ := r.h.Follow(t.Context(), c)
		return state == drivers.ChangeRunning
	})
	expect.Equal(t, "the repeated change", r.set(wishes["dell"]), c)
	r.fails(r.h.Discard(t.Context(), c), api.CodeBMCBusy)
	_, err := r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeBMCBusy)
}

func TestIgnoredSettingsShowOnlyInTheValues(t *testing.T) {
	r := newBIOSRig(t, "supermicro")
	r.fault(bmc.BIOSFaults{IgnoreBIOS: true})
	before, _ := r.read()
	c := r.set(wishes["supermicro"])
	r.restart()
	r.wantState(c, drivers.ChangeOver)
	after, _ := r.read()
	expect.Equal(t, "the settings", after, before)
}

func TestF9KeysThatStayListedAreNotPending(t *testing.T) {
	r := newBIOSRig(t, "supermicro")
	expect.Equal(t, "has attributes when idle", strings.Contains(r.raw("/Bios/SD"), "Attributes"), false)
	r.must(r.h.Discard(t.Context(), r.set(wishes["supermicro"])))
	expect.Text(t, r.raw("/Bios/SD"), `"QuietBoot_002E":false`)
	r.wantPending(nil)
	r.wantState(r.set(map[string]string{"SR_IOVSupport_0047": "Enabled"}), drivers.ChangeStaged)
}

func TestF10SettingsObjectWithoutALink(t *testing.T) {
	r := newBIOSRig(t, "ami")
	expect.Equal(t, "has a link", strings.Contains(r.raw("/Bios"), "@Redfish.Settings"), false)
	r.set(wishes["ami"])
	expect.Text(t, r.raw("/Bios/SD"), `"SetupPromptTimeout":9`)
}

func TestF11UnknownAttributeIsFinal(t *testing.T) {
	r := newBIOSRig(t, "openbmc", edit("/Bios", func(d doc) { d["Attributes"].(doc)["Stale"] = "a" }))
	r.refuses(map[string]string{"Other": "b"}, api.CodeInvalid, "no attribute")
	expect.Equal(t, "writes", r.patches.Load(), 0)
	r.refuses(map[string]string{"Stale": "b", "TPM": "Disabled"}, api.CodeBMCRefused, "Stale", "PropertyValueNotInList")
	r.wantPending(nil)
}

func TestF12WriteThatIsNeverAnswered(t *testing.T) {
	for _, profile := range []bmc.Profile{"dell", "supermicro"} {
		t.Run(string(profile), func(t *testing.T) {
			r := newBIOSRig(t, profile)
			r.driver.limits.request = time.Second
			r.h = r.open()
			r.fault(bmc.BIOSFaults{SlowBIOS: true})
			r.wantState(r.set(wishes[profile]), drivers.ChangeStaged)
			r.wantPending(wishes[profile])
			expect.Equal(t, "writes", r.patches.Load(), 1)
		})
	}
}

func TestF13Lockdown(t *testing.T) {
	r := newBIOSRig(t, "dell")
	r.fault(bmc.BIOSFaults{Lockdown: true})
	r.refuses(wishes["dell"], api.CodeBMCRefused, "turn System Lockdown off")
	_, err := r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeBMCRefused, "turn System Lockdown off")

	r.fault(bmc.BIOSFaults{})
	c := r.set(wishes["dell"])
	r.fault(bmc.BIOSFaults{Lockdown: true})
	r.fails(r.h.Discard(t.Context(), c), api.CodeBMCRefused, "turn System Lockdown off")
	r.wantState(c, drivers.ChangeStaged)
}

func TestF14RefusalThatIsA200(t *testing.T) {
	r := newBIOSRig(t, "lenovo")
	r.fault(bmc.BIOSFaults{NoPresence: true})
	_, err := r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeBMCRefused, "physical presence", "PhysicalPresenceError")
	r.wantSecureBoot(api.SecureBoot{})
	r.fault(bmc.BIOSFaults{})
	r.wantState(r.secure(true), drivers.ChangeStaged)
}

func TestBIOSPassword(t *testing.T) {
	r := newBIOSRig(t, "hpe")
	r.must(r.bmc.ChangeBIOS(bmc.BIOSChange{Password: new(api.Secret("set-up"))}))
	for _, wrong := range []api.Secret{"", "other"} {
		_, err := r.h.SetBIOS(t.Context(), wishes["hpe"], wrong)
		r.fails(err, api.CodeBMCRefused, "biosPassword")
	}
	c, err := r.h.SetBIOS(t.Context(), wishes["hpe"], "set-up")
	r.must(err)
	r.wantPending(wishes["hpe"])
	r.must(r.h.Discard(t.Context(), c))
	r.wantPending(nil)
}

func TestMissingBIOSPasswordIsNoRejectedLogin(t *testing.T) {
	r := newBIOSRig(t, "hpe", on(http.MethodPatch, "/", answer(401, `{"error": {"code": "iLO.2.15.TokenRequired"}}`)))
	r.refuses(wishes["hpe"], api.CodeBMCRefused, "biosPassword")
	expect.Equal(t, "logins", r.bmc.Counters().Logins, 1)
}

func TestBIOSSecretsStayOutOfErrors(t *testing.T) {
	token := fmt.Sprintf("%X", sha256.Sum256([]byte("set-up")))
	r := newBIOSRig(t, "dell", on(http.MethodPatch, "/Bios/Settings", func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		expect.Equal(t, "a token for a BMC that is no iLO", req.Header.Get(tokenHeader), "")
		answer(400, "bad: set-up "+token+" 5EC2E7A5 5A175A17.")(w, req, next)
	}))
	_, err := r.h.SetBIOS(t.Context(), wishes["dell"], "set-up")
	r.fails(err, api.CodeBMCRefused, "bad: [hidden] [hidden] [hidden] [hidden].")
}

func TestSecureBootInSetupMode(t *testing.T) {
	r := newBIOSRig(t, "openbmc")
	r.fault(bmc.BIOSFaults{SetupMode: true})
	r.wantSecureBoot(api.SecureBoot{SetupMode: true})
	_, err := r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeBMCRefused, "setup mode", "platform key")
	expect.Equal(t, "turning it off needs a restart", r.secure(false).Restart, false)
	expect.Equal(t, "writes", r.patches.Load(), 0)
}

func TestSecureBootNeedsUEFI(t *testing.T) {
	r := newBIOSRig(t, "dell")
	r.set(map[string]string{"BootMode": "Bios"})
	r.restart()
	inv, err := r.h.Inventory(t.Context())
	r.must(err)
	expect.Equal(t, "the mode that the BMC reports", inv.BootMode, api.BootLegacy)
	_, err = r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeBMCRefused, "UEFI")

	r.set(map[string]string{"BootMode": "Uefi"})
	r.secure(true)
	r.restart()
	r.wantSecureBoot(api.SecureBoot{Enabled: true, NextBoot: true})
	r.refuses(map[string]string{"BootMode": "Bios"}, api.CodeInvalid, "locked by SecureBoot")
}

func TestBIOSWithoutALicence(t *testing.T) {
	r := newBIOSRig(t, "supermicro")
	r.fault(bmc.BIOSFaults{Unlicensed: true})
	r.refuses(wishes["supermicro"], api.CodeUnsupported, "licence")
	_, err := r.h.SetSecureBoot(t.Context(), true)
	r.fails(err, api.CodeUnsupported, "licence")
	for _, area := range []api.Area{api.AreaBIOS, api.AreaSecureBoot} {
		r.must(r.h.Discard(t.Context(), drivers.Change{Area: area}))
	}
	inv, err := r.h.Inventory(t.Context())
	r.must(err)
	expect.Equal(t, "Secure Boot in the inventory", inv.SecureBoot, nil)
}
