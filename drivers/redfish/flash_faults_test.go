package redfish

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const simTasks = rootPath + "/TaskService/Tasks/"

func TestF26NewJobIsRunning(t *testing.T) {
	// The simulator's job is new for only a moment.
	r := newFlashRig(t, "dell", edit("/JID_000000000001", func(d doc) { d["JobState"] = "New" }))
	r.is(r.flash(bmc.PartNIC), drivers.ChangeRunning)
}

func TestF27JobTellsWhatBecameOfAVanishedTask(t *testing.T) {
	r := newFlashRig(t, "dell")
	change := r.flash(bmc.PartBIOS)
	r.reaches(change, drivers.ChangeStaged)
	_, err := r.raw(simTasks + parseFlashID(change).job)
	expect.Equal(t, "the task is gone", missing(err), true)

	r.bmc.SetFaults(bmc.Faults{FailJobs: true})
	r.reboot()
	r.booted()
	_, err = r.outcome(change)
	r.fails(err, api.CodeChangeFailed, "injected fault")
}

func TestF28CompletedJobThatTimedOutHasFailed(t *testing.T) {
	for _, quirks := range [][]quirk{nil, {on(http.MethodGet, "/Jobs/JID_000000000001", answer(404, ""))}} { // by its job, and by its task
		r := newFlashRig(t, "dell", quirks...)
		r.fault(bmc.FirmwareFaults{FlashTimesOut: true})
		change := r.flash(bmc.PartNIC)
		_, err := r.outcome(change)
		r.fails(err, api.CodeChangeFailed, "JCP052")
		task, err := r.raw(simTasks + parseFlashID(change).job)
		r.must(err)
		expect.Equal(t, "the task's state", task["TaskState"], "Completed")
	}
}

func TestF29CompletedBIOSNeedsAReboot(t *testing.T) {
	r := newFlashRig(t, "hpe")
	change := r.flash(bmc.PartBIOS)
	r.reaches(change, drivers.ChangeOver)
	expect.Equal(t, "a reboot is needed", change.Restart, true)
	expect.Text(t, r.versions(), "{BIOS 2.0 ")
	r.reboot()
	expect.Text(t, r.versions(), "{BIOS 9.9 ")
}

func (r *flashRig) holdRestart(stage bmc.RestartStage) {
	r.Helper()
	r.fault(bmc.FirmwareFaults{HoldRestart: stage})
	expect.Eventually(r, "the restart is at "+string(stage), func() bool { return r.bmc.RestartStage() == stage })
}

// restartDaemon gives the rig a handle that shares nothing with the last.
func (r *flashRig) restartDaemon(updatingUntil time.Time) {
	limits := r.driver.limits
	r.driver, r.target.UpdatingUntil = &Driver{limits: limits}, updatingUntil
	r.h = r.open()
}

func TestF30RestartIsTransient(t *testing.T) {
	forEachFlashVendor(t, func(r *flashRig) {
		transient := func(what string, err error) {
			r.Helper()
			if err == nil || api.AsError(err).Code.Class() != api.ClassTransient {
				r.Errorf("at %s, %s gives %v", r.bmc.RestartStage(), what, err)
			}
		}
		r.fault(bmc.FirmwareFaults{HoldRestart: bmc.RestartSoon})
		change := r.flash(bmc.PartBMC)
		r.holdRestart(bmc.RestartSoon)
		state, err := r.h.Follow(r.Context(), change)
		r.must(err)
		expect.Equal(r, "between the task's end and the restart", state, drivers.ChangeRunning)

		first := r.h
		for _, stage := range []bmc.RestartStage{bmc.RestartDrop, bmc.Restart503, bmc.Restart401, bmc.Restart404, bmc.Restart500} {
			r.holdRestart(stage)
			transient("the handle that flashed", r.power(first))

			r.restartDaemon(time.Now().Add(time.Hour))
			transient("a handle that was told", r.power(r.h))
			_, err := r.h.Firmware(r.Context())
			transient("Firmware", err)
			_, err = r.h.Flashing(r.Context())
			transient("Flashing", err)

			r.restartDaemon(time.Time{})
			if stage == bmc.Restart401 {
				r.fails(r.power(r.h), api.CodeCredentialsRejected)
			}
			_, err = r.h.Follow(r.Context(), change)
			transient("Follow on a handle that was not told", err)
		}
		r.fault(bmc.FirmwareFaults{})
		r.reaches(change, drivers.ChangeOver)
		expect.Text(r, r.versions(), "{BMC 9.9 ")
		expect.Equal(r, "the machine's power", r.box.Power(), api.PowerOn)
		r.flashedUndisturbed(1)
	})
}

func TestF30WrongPasswordShowsOnceTheBMCHasSettled(t *testing.T) {
	for settle, want := range map[time.Duration]api.Code{time.Hour: api.CodeBMCBusy, 0: api.CodeCredentialsRejected} {
		r := newFlashRig(t, "")
		r.driver.limits.settle = settle
		r.fault(bmc.FirmwareFaults{HoldRestart: bmc.Restart500})
		change := r.flash(bmc.PartBMC)
		r.holdRestart(bmc.Restart500)
		r.fault(bmc.FirmwareFaults{})
		r.reaches(change, drivers.ChangeOver)
		r.bmc.SetPassword("another")
		r.fails(r.power(r.h), want)
	}
}

func TestF30NewCertificateIsNotTrusted(t *testing.T) {
	r := newFlashRig(t, "")
	r.fault(bmc.FirmwareFaults{UpdateChangesCertificate: true})
	change := r.flash(bmc.PartBMC)
	_, err := r.outcome(change)
	r.fails(err, api.CodeCertificateChanged, r.bmc.Fingerprint())
	r.target.Trust = drivers.Trust{Fingerprint: r.bmc.Fingerprint()}
	r.restartDaemon(time.Time{})
	r.reaches(change, drivers.ChangeOver)
}

func TestF30UpdateThatChangesNothingEnds(t *testing.T) {
	r := newFlashRig(t, "dell")
	r.fault(bmc.FirmwareFaults{FlashIgnored: true})
	r.reaches(r.flash(bmc.PartBMC), drivers.ChangeOver)
	expect.Text(t, r.versions(), "{BMC 1.20.25.00 ")

	r = newFlashRig(t, "") // this one never restarts
	r.driver.limits.update = 0
	r.fault(bmc.FirmwareFaults{HoldRestart: bmc.RestartSoon})
	r.reaches(r.flash(bmc.PartBMC), drivers.ChangeOver)
}

func TestF31MonitorIsNeverRead(t *testing.T) {
	r := newFlashRig(t, "lenovo")
	change := r.flash(bmc.PartBIOS)
	r.reaches(change, drivers.ChangeOver)
	_, err := r.raw(simTasks + "1")
	r.must(err)
	_, _ = r.raw(rootPath + "/TaskService/TaskMonitors/1") // it has no body
	_, err = r.raw(simTasks + "1")
	expect.Equal(t, "reading the monitor deletes the task", missing(err), true)
}

func TestF32JobGoesOnAfterItsTask(t *testing.T) {
	r := newFlashRig(t, "lenovo")
	r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
	change := r.flash(bmc.PartBIOS)
	task, err := r.raw(simTasks + "1")
	r.must(err)
	expect.Equal(t, "the task's state", task["TaskState"], "Completed")
	r.is(change, drivers.ChangeRunning)
	r.bmc.SetFaults(bmc.Faults{FailJobs: true})
	_, err = r.outcome(change)
	r.fails(err, api.CodeChangeFailed, "injected fault")
}

func TestF33UploadHasALength(t *testing.T) {
	var chunked atomic.Bool
	r := newFlashRig(t, "dell", on(http.MethodPost, "/MultipartUpload", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if chunked.Load() {
			r.ContentLength = -1
		}
		next.ServeHTTP(w, r)
	}))
	change, err := r.h.Flash(t.Context(), r.fileOf(api.ComponentBIOS, bmc.FirmwareFile(bmc.PartBIOS, "9.9", 5<<20)))
	r.must(err)
	r.reaches(change, drivers.ChangeStaged)
	chunked.Store(true)
	_, err = r.h.Flash(t.Context(), r.file(bmc.PartNIC))
	r.fails(err, api.CodeBMCRefused, "Content-Length")
}

func TestF34ReplyWithoutATask(t *testing.T) {
	r := newFlashRig(t, "supermicro")
	r.reaches(r.flash(bmc.PartNIC), drivers.ChangeStaged)
	change := r.flash(bmc.PartBIOS)
	expect.Equal(t, "the task that was found", parseFlashID(change).job, simTasks+"2")
}

func TestF35SecondUpdateIsNotRepeated(t *testing.T) {
	var hidden atomic.Bool // as if another client had been quicker
	r := newFlashRig(t, "openbmc", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if hidden.Load() && strings.HasSuffix(r.URL.Path, "/Tasks") {
			_, _ = io.WriteString(w, "{}")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	r.bmc.SetFaults(bmc.Faults{HoldJobs: true})
	r.flash(bmc.PartBIOS)
	hidden.Store(true)
	_, err := r.h.Flash(t.Context(), r.file(bmc.PartNIC))
	r.fails(err, api.CodeBMCBusy, "ServiceTemporarilyUnavailable")
	expect.Equal(t, "tries", r.bmc.Counters().DisturbedFlashes, 1)
}

func TestF36BootChangeWaitsForThePOSTAfterAnUpdate(t *testing.T) {
	r := newFlashRig(t, "hpe")
	r.reaches(r.flash(bmc.PartBIOS), drivers.ChangeOver)
	r.bmc.SetFaults(bmc.Faults{HoldPOST: true})
	r.reboot()
	var tries atomic.Int32
	r.bmc.Observe(func(req *http.Request) {
		if req.Method == http.MethodPatch && tries.Add(1) == 2 {
			r.bmc.SetFaults(bmc.Faults{})
		}
	})
	r.must(r.h.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceNetwork}))
	expect.Equal(t, "the first was refused", tries.Load() > 1, true)
	expect.Equal(t, "override", r.bmc.Override().Device, drivers.DeviceNetwork)
	expect.Text(t, r.versions(), "{BIOS 9.9 ")
}
