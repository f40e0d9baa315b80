package redfish

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// nicFirmware has the name of the NIC's firmware on each vendor.
var nicFirmware = map[bmc.Profile]string{
	"": "NIC", "dell": "NIC.Integrated.1-1-1", "hpe": "Simulated NIC (PCI-E Slot 1)", "lenovo": "Slot_1.Bundle",
	"supermicro": "NIC1", "openbmc": "NIC_0", "ami": "NIC", "cisco": "slot-MLOM",
}

// flashRig is a machine that is on, with a web server for firmware files.
type flashRig struct {
	*rig
	h       *handle
	profile bmc.Profile
}

func newFlashRig(t *testing.T, profile bmc.Profile, quirks ...quirk) *flashRig {
	r := &flashRig{rig: newVendorRig(t, profile, quirks...), profile: profile}
	r.driver.limits.pause = time.Millisecond
	r.h = r.open()
	r.must(r.bmc.SetPower(api.PowerOn))
	return r
}

func (r *flashRig) fileOf(component string, contents []byte) drivers.FirmwareFile {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(contents) }))
	r.Cleanup(server.Close)
	return drivers.FirmwareFile{
		Component: component, Name: "new.bin", URL: server.URL + "/firmware/" + isoSecret + "/new.bin",
		Contents: io.NewSectionReader(bytes.NewReader(contents), 0, int64(len(contents))),
	}
}

func (r *flashRig) file(part bmc.Part) drivers.FirmwareFile {
	component := string(part)
	if part == bmc.PartNIC {
		component = nicFirmware[r.profile]
	}
	return r.fileOf(component, bmc.FirmwareFile(part, "9.9", 64<<10))
}

func (r *flashRig) flash(part bmc.Part) drivers.Change {
	r.Helper()
	change, err := r.h.Flash(r.Context(), r.file(part))
	r.must(err)
	return change
}

// outcome follows a change, through errors that pass, until it no longer runs.
func (r *flashRig) outcome(c drivers.Change) (state drivers.ChangeState, err error) {
	r.Helper()
	expect.Eventually(r, "the update stops running", func() bool {
		state, err = r.h.Follow(r.Context(), c)
		return state != drivers.ChangeRunning && (err == nil || api.AsError(err).Code.Class() != api.ClassTransient)
	})
	return state, err
}

func (r *flashRig) reaches(c drivers.Change, want drivers.ChangeState) {
	r.Helper()
	state, err := r.outcome(c)
	r.must(err)
	expect.Equal(r, "state", state, want)
}

// is checks what Follow and Flashing say now.
func (r *flashRig) is(c drivers.Change, want drivers.ChangeState) {
	r.Helper()
	state, err := r.h.Follow(r.Context(), c)
	r.must(err)
	expect.Equal(r, "state", state, want)
	flashing, err := r.h.Flashing(r.Context())
	r.must(err)
	expect.Equal(r, "flashing", flashing, want == drivers.ChangeRunning)
}

func (r *flashRig) reboot() {
	r.must(r.bmc.SetPower(api.PowerOff))
	r.must(r.bmc.SetPower(api.PowerOn))
}

func (r *flashRig) booted() {
	r.Helper()
	expect.Eventually(r, "the POST ends", func() bool { return r.box.Power() == api.PowerOn })
}

func (r *flashRig) versions() (all string) {
	r.Helper()
	expect.Eventually(r, "the firmware can be read", func() bool {
		list, err := r.h.Firmware(r.Context())
		all = fmt.Sprint(list)
		return err == nil
	})
	return all
}

func (r *flashRig) flashedUndisturbed(times int) {
	r.Helper()
	c := r.bmc.Counters()
	expect.Equal(r, "flashes, and disturbed ones", fmt.Sprint(c.Flashes, c.DisturbedFlashes), fmt.Sprint(times, 0))
}

// raw reads a resource as it is.
func (r *flashRig) raw(at string) (doc, error) {
	defer r.h.wire.hangUp()
	return get[doc](r.Context(), r.h, at)
}

func (r *flashRig) fault(f bmc.FirmwareFaults) { r.bmc.SetFaults(bmc.Faults{FirmwareFaults: f}) }

func forEachFlashVendor(t *testing.T, test func(*flashRig)) {
	for profile := range nicFirmware {
		t.Run(cmp.Or(string(profile), "standard"), func(t *testing.T) {
			t.Parallel()
			test(newFlashRig(t, profile))
		})
	}
}

func TestFlashEveryPartOfEveryVendor(t *testing.T) {
	expect.Equal(t, "vendors", len(nicFirmware), len(bmc.Profiles())+1)
	forEachFlashVendor(t, func(r *flashRig) {
		list := func(bios, manager, nic string) string {
			return fmt.Sprintf("[{BIOS %s true} {BMC %s true} {%s %s true}]", bios, manager, nicFirmware[r.profile], nic)
		}
		expect.Equal(r, "at first", r.versions(), list("2.0", r.bmc.FirmwareVersion(bmc.PartBMC), "20.1"))

		change := r.flash(bmc.PartBMC)
		expect.Equal(r, "the BMC needs a reboot", change.Restart, false)
		r.reaches(change, drivers.ChangeOver)
		expect.Equal(r, "the BMC's version when it is over", r.bmc.FirmwareVersion(bmc.PartBMC), "9.9")
		expect.Eventually(r, "the BMC is back for good", func() bool { return r.bmc.RestartStage() == "" })

		var changes []drivers.Change
		for _, part := range []bmc.Part{bmc.PartBIOS, bmc.PartNIC} {
			change := r.flash(part)
			expect.Equal(r, "a reboot is needed", change.Restart, true)
			_, err := r.outcome(change)
			r.must(err)
			changes = append(changes, change)
		}
		expect.Equal(r, "before the reboot", r.versions(), list("2.0", "9.9", "20.1"))
		expect.Equal(r, "starts of the machine", r.bmc.Counters().POSTs, 1)

		r.reboot()
		r.booted()
		for _, change := range changes {
			r.is(change, drivers.ChangeOver)
		}
		expect.Equal(r, "at last", r.versions(), list("9.9", "9.9", "9.9"))
		inv, err := r.h.Inventory(r.Context())
		r.must(err)
		expect.Equal(r, "the inventory", fmt.Sprint(inv.Firmware[:2]), "[{BIOS 9.9} {BMC 9.9}]")
		r.flashedUndisturbed(3)
	})
}

func TestRunningFlashIsLeftAlone(t *testing.T) {
	forEachFlashVendor(t, func(r *flashRig) {
		r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
		change := r.flash(bmc.PartBIOS)
		r.h = r.open()
		r.is(change, drivers.ChangeRunning)
		_, err := r.h.Flash(r.Context(), r.file(bmc.PartNIC))
		r.fails(err, api.CodeBMCBusy, "another update")
		r.fails(r.h.Discard(r.Context(), change), api.CodeBMCBusy)
		r.fails(r.h.Discard(r.Context(), drivers.Change{Area: api.AreaFirmware}), api.CodeBMCBusy)
		r.flashedUndisturbed(1)

		r.must(r.bmc.SetPower(api.PowerOff))
		expect.Equal(r, "disturbed by a power cut", r.bmc.Counters().DisturbedFlashes, 1)
		r.bmc.SetFaults(bmc.Faults{})
		_, err = r.outcome(change)
		r.fails(err, api.CodeChangeFailed, "interrupted")
	})
}

func TestResetDuringFlashIsCounted(t *testing.T) {
	r := newFlashRig(t, "")
	r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
	r.flash(bmc.PartNIC)
	r.must(r.h.ResetBMC(t.Context()))
	expect.Equal(t, "disturbed", r.bmc.Counters().DisturbedFlashes, 1)
}

func TestWrongFirmwareFileFailsTheChange(t *testing.T) {
	forEachFlashVendor(t, func(r *flashRig) {
		for _, component := range []string{api.ComponentBIOS, api.ComponentBMC} {
			change, err := r.h.Flash(r.Context(), r.fileOf(component, []byte("a web page")))
			r.must(err)
			_, err = r.outcome(change)
			r.fails(err, api.CodeChangeFailed, "not firmware")
		}
		r.bmc.SetPassword("another") // no restart is expected any more
		r.fails(r.power(r.h), api.CodeCredentialsRejected)
	})
}

func TestStagedFlashIsRepeatedAndDiscarded(t *testing.T) {
	for _, profile := range []bmc.Profile{"", "dell", "supermicro"} {
		r := newFlashRig(t, profile)
		change := r.flash(bmc.PartBIOS)
		r.reaches(change, drivers.ChangeStaged)
		r.is(change, drivers.ChangeStaged)
		expect.Equal(t, "a repeat", r.flash(bmc.PartBIOS), change)
		r.flashedUndisturbed(1)

		r.reaches(r.flash(bmc.PartNIC), drivers.ChangeStaged)
		nic := r.flash(bmc.PartNIC) // iDRAC's job does not say which NIC it is for
		r.reaches(nic, drivers.ChangeStaged)
		r.must(r.h.Discard(t.Context(), change))
		r.is(change, drivers.ChangeOver)
		r.is(nic, drivers.ChangeStaged)
		for range 2 {
			r.must(r.h.Discard(t.Context(), drivers.Change{Area: api.AreaFirmware}))
		}
		r.reboot()
		r.booted()
		expect.Equal(t, "versions", r.bmc.FirmwareVersion(bmc.PartBIOS)+" "+r.bmc.FirmwareVersion(bmc.PartNIC), "2.0 20.1")
	}
}

func TestFlashInPOSTRunsWhileThePowerReadsOn(t *testing.T) {
	r := newFlashRig(t, "dell")
	change := r.flash(bmc.PartBIOS)
	r.reaches(change, drivers.ChangeStaged)
	r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
	r.reboot()
	expect.Eventually(t, "the flash begins", func() bool {
		state, _ := r.h.Follow(t.Context(), change)
		return state == drivers.ChangeRunning
	})
	r.is(change, drivers.ChangeRunning)
	power, err := r.h.Power(t.Context())
	r.must(err)
	expect.Equal(t, "the BMC's view, and the machine", fmt.Sprint(power, " ", r.box.Power()), "on off")

	r.must(r.bmc.SetPower(api.PowerOff))
	_, err = r.outcome(change)
	r.fails(err, api.CodeChangeFailed, "power was cut")
	expect.Equal(t, "disturbed", r.bmc.Counters().DisturbedFlashes, 1)
}

func withoutMethods(names ...string) quirk {
	return edit("/UpdateService", func(d doc) {
		for _, name := range names {
			delete(d, name)
		}
	})
}

func TestFlashMethods(t *testing.T) {
	const multipart = "MultipartHttpPushUri"
	for name, c := range map[string]struct {
		profile bmc.Profile
		quirk   quirk
		noURL   bool
		want    string
	}{
		"an upload comes first":        {"", withoutMethods(), false, "upload"},
		"then a download":              {"", withoutMethods(multipart), false, "UpdateService.SimpleUpdate"},
		"then a plain upload":          {"", withoutMethods(multipart), true, "push"},
		"a method that is only listed": {"", on(http.MethodPost, "/upload", refuseIf(func(string) bool { return true }, 405, "")), false, "UpdateService.SimpleUpdate"},
		"an old iDRAC":                 {"dell", withoutMethods(multipart), false, "UpdateService.SimpleUpdate"},
		"an old OpenBMC":               {"openbmc", withoutMethods(multipart), false, "update"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFlashRig(t, c.profile, c.quirk)
			var last atomic.Value
			r.bmc.Observe(func(req *http.Request) {
				if req.Method == http.MethodPost {
					last.Store(path.Base(req.URL.Path))
				}
			})
			file := r.file(bmc.PartBIOS)
			if c.noURL {
				file.URL = ""
			}
			change, err := r.h.Flash(t.Context(), file)
			r.must(err)
			expect.Equal(t, "method", last.Load(), any(c.want))
			_, err = r.outcome(change)
			r.must(err)
			r.reboot()
			r.booted()
			expect.Equal(t, "version", r.bmc.FirmwareVersion(bmc.PartBIOS), "9.9")
			expect.Equal(t, "starts of the machine", r.bmc.Counters().POSTs, 2)
		})
	}
}

func TestFlashThatCannotStart(t *testing.T) {
	set := func(suffix, key string, value any) quirk { return edit(suffix, func(d doc) { d[key] = value }) }
	for name, c := range map[string]struct {
		profile bmc.Profile
		quirk   quirk
		alter   func(*drivers.FirmwareFile)
		code    api.Code
		words   string
	}{
		"too large":         {"", set("/UpdateService", "MaxImageSizeBytes", 1000), nil, api.CodeInvalid, "at most 1000"},
		"turned off":        {"", set("/UpdateService", "ServiceEnabled", false), nil, api.CodeUnsupported, "turned off"},
		"not updateable":    {"", set("/FirmwareInventory/BIOS", "Updateable", false), nil, api.CodeUnsupported, "cannot update"},
		"no service":        {"", set(rootPath+"/", "UpdateService", nil), nil, api.CodeUnsupported, "cannot update"},
		"no method":         {"hpe", withoutMethods("Actions"), nil, api.CodeUnsupported, "no way"},
		"no boot listener":  {"hpe", withoutMethods(), func(f *drivers.FirmwareFile) { f.URL = "" }, api.CodeNotConfigured, "--boot-listen"},
		"unknown component": {"", withoutMethods(), func(f *drivers.FirmwareFile) { f.Component = "GPU" }, api.CodeInvalid, "no such component"},
		"no contents":       {"", withoutMethods(), func(f *drivers.FirmwareFile) { f.Contents = nil }, api.CodeInvalid, "empty"},
		"iLO is at work":    {"hpe", set("/UpdateService", "Oem", doc{"Hpe": doc{"State": "Writing"}}), nil, api.CodeBMCBusy, "another update"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFlashRig(t, c.profile, c.quirk)
			file := r.file(bmc.PartBIOS)
			if c.alter != nil {
				c.alter(&file)
			}
			_, err := r.h.Flash(t.Context(), file)
			r.fails(err, c.code, c.words)
			r.flashedUndisturbed(0)
		})
	}
}

func TestFailedDownloadKeepsItsURLSecret(t *testing.T) {
	r := newFlashRig(t, "hpe")
	file := r.file(bmc.PartBIOS)
	file.URL = isoURL
	change, err := r.h.Flash(t.Context(), file)
	r.must(err)
	for range 2 { // the second handle has never been told the URL
		_, err = r.outcome(change)
		r.fails(err, api.CodeChangeFailed, "TransferFailed")
		r.h = r.open()
	}
}

func TestFlashWithLostReplyIsSentOnce(t *testing.T) {
	r := newFlashRig(t, "", on(http.MethodPost, "/upload", func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}))
	r.reaches(r.flash(bmc.PartBIOS), drivers.ChangeStaged)
	r.flashedUndisturbed(1)

	r = newFlashRig(t, "", on(http.MethodPost, "/upload", cutOff))
	r.driver.limits.confirm = 0
	_, err := r.h.Flash(t.Context(), r.file(bmc.PartBIOS))
	r.fails(err, api.CodeBMCUnreachable)
	r.flashedUndisturbed(0)
}

func TestUploadIsSentAgainAfterALogin(t *testing.T) {
	r := newFlashRig(t, "", on(http.MethodPost, "/upload", atFirst(1, refuseIf(func(string) bool { return true }, 401, ""))))
	r.reaches(r.flash(bmc.PartBIOS), drivers.ChangeStaged)
}

func TestUpdateThatStaysStartingIsStaged(t *testing.T) {
	r := newFlashRig(t, "", edit("/Tasks/1", func(d doc) { d["TaskState"], d["PercentComplete"] = "Starting", 0 }))
	change := r.flash(bmc.PartNIC)
	r.is(change, drivers.ChangeRunning)
	r.driver.limits.starting = 0
	r.is(change, drivers.ChangeStaged)
}

func TestExpandedJobsAreNotReadOneByOne(t *testing.T) {
	job := doc{"@odata.id": "/Jobs/JID_1", "JobState": "Downloading", "JobType": "FirmwareUpdate"}
	r := newFlashRig(t, "dell", edit("/Dell/Jobs", func(d doc) { d["Members"] = []doc{job} }))
	flashing, err := r.h.Flashing(t.Context())
	r.must(err)
	expect.Equal(t, "flashing", flashing, true)
}

func TestUpdateWhoseTaskComesLateIsNotOver(t *testing.T) {
	for _, profile := range []bmc.Profile{"", "supermicro"} { // the second names no task
		var hide atomic.Int32
		r := newFlashRig(t, profile, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if matches(req, http.MethodPost, "/upload") {
				hide.Store(4)
			}
			if matches(req, http.MethodGet, "/Tasks/1") || matches(req, http.MethodGet, "/Tasks") {
				if hide.Add(-1) >= 0 {
					answer(http.StatusNotFound, "")(w, req, next)
					return
				}
			}
			next.ServeHTTP(w, req)
		})
		r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
		r.is(r.flash(bmc.PartBIOS), drivers.ChangeRunning)
	}
}

func TestRunningMachineIsNotRebootedByItsBMC(t *testing.T) {
	r := newFlashRig(t, "supermicro", edit("/UpdateService", func(d doc) {
		d["MultipartHttpPushUri@Redfish.OperationApplyTimeSupport"] = doc{"SupportedValues": []string{"Immediate"}}
	}), on(http.MethodPost, "/upload", refuseIf(func(body string) bool { return strings.Contains(body, "OnReset") }, 400, "")))
	_, err := r.h.Flash(t.Context(), r.file(bmc.PartBIOS))
	r.fails(err, api.CodeBMCRefused)
	r.must(r.bmc.SetPower(api.PowerOff))
	r.flash(bmc.PartBIOS)
}

func TestGatewayErrorMayHideTheBMCsOwnUpdate(t *testing.T) {
	r := newFlashRig(t, "", on(http.MethodPost, "/upload", func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), req)
		w.WriteHeader(http.StatusGatewayTimeout)
	}))
	r.fault(bmc.FirmwareFaults{HoldRestart: bmc.Restart401})
	_, err := r.h.Flash(t.Context(), r.file(bmc.PartBMC))
	r.fails(err, api.CodeBMCBusy)
	r.holdRestart(bmc.Restart401)
	r.fails(r.power(r.h), api.CodeBMCBusy)
}

func TestBMCUpdateThatIsPutOffCanBeDiscarded(t *testing.T) {
	r := newFlashRig(t, "")
	staged := r.flash(bmc.PartNIC)
	r.reaches(staged, drivers.ChangeStaged)
	boot, err := r.h.bmcBoot(t.Context())
	r.must(err)
	r.must(r.h.Discard(t.Context(), flashID{job: parseFlashID(staged).job, boot: boot, until: time.Now()}.change()))
	r.is(staged, drivers.ChangeOver)
}

func TestDiscardOfAnUpdateThatWasHandedOverLeavesTheOthers(t *testing.T) {
	r := newFlashRig(t, "", withResources(map[string]doc{simTasks + "first": {"TaskState": "Completed", "Messages": []doc{
		{"MessageId": "Update.1.0.OperationTransitionedToJob", "MessageArgs": []string{simTasks + "2"}},
	}}}))
	var changes []drivers.Change
	for _, part := range []bmc.Part{bmc.PartBIOS, bmc.PartNIC} {
		changes = append(changes, r.flash(part))
		r.reaches(changes[len(changes)-1], drivers.ChangeStaged)
	}
	r.must(r.h.Discard(t.Context(), flashID{job: simTasks + "first"}.change()))
	r.is(changes[0], drivers.ChangeStaged)
	r.is(changes[1], drivers.ChangeOver)
}

func TestAnotherHostsBIOSIsNeitherListedNorFlashed(t *testing.T) {
	r := newFlashRig(t, "", withOtherHost,
		edit("/FirmwareInventory", func(d doc) { d["Members"] = append([]any{"/theirs"}, d["Members"].([]any)...) }),
		edit("/FirmwareInventory/BIOS", func(d doc) { d["RelatedItem"] = []string{systemsPath + "/1/Bios"} }),
		withResources(map[string]doc{"/theirs": {"Id": "Node10", "Name": "BIOS", "Version": "1", "RelatedItem": []string{systemsPath + "/10/Bios"}}}))
	expect.Equal(t, "components", strings.Count(r.versions(), "{"), 3)
	r.reaches(r.flash(bmc.PartBIOS), drivers.ChangeStaged) // the simulator refuses any other target
}
