package provisioner_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner"
)

var (
	web = lab.Ref("web")

	noSMT       = map[string]string{"smt": "off"}
	oneMirror   = &api.RAID{Volumes: []api.VolumeSpec{{Name: "os", Level: api.RAID1}}}
	oldVolume   = api.Volume{ID: "old", Level: api.RAID0, Drives: []string{"d0"}, SizeBytes: 499 * gib, WWN: "600508b1001c0001"}
	newBMC      = api.ProfileSpec{Firmware: []api.FirmwareFile{firmwareFile("BMC", "2")}}
	newBIOS     = api.ProfileSpec{Firmware: []api.FirmwareFile{firmwareFile("BIOS", "2")}}
	wholeSpec   = api.ProfileSpec{BIOS: noSMT, SecureBoot: new(true), RAID: oneMirror, Firmware: slices.Concat(newBIOS.Firmware, newBMC.Firmware)}
	anyConform  = api.Conform{AllowDataLoss: true, AllowReboot: true}
	onlyToSetup = []drivers.Device{drivers.DeviceSetup}
)

func (w *workshop) plan(request api.Conform) api.ConformPlan {
	w.t.Helper()
	return must(w.ConformPlan(w.t.Context(), admin, web, request))(w.site)
}

func (w *workshop) conform(request api.Conform) api.Operation {
	w.t.Helper()
	return must(w.Conform(w.t.Context(), admin, web, request))(w.site)
}

func (w *workshop) do(verb api.Verb) api.Operation {
	w.t.Helper()
	return must(w.Do(w.t.Context(), admin, web, verb))(w.site)
}

func (w *workshop) succeeds(op api.Operation) api.Operation {
	w.t.Helper()
	if op = must(w.Operation(w.t.Context(), op.ID, 24*time.Hour))(w.site); op.State != api.OperationSucceeded {
		w.t.Fatalf("the %s is %s at %s: %v", op.Verb, op.State, op.Step, op.Error)
	}
	return op
}

func (w *workshop) fails(op api.Operation, code api.Code, words ...string) {
	w.t.Helper()
	if op = must(w.Operation(w.t.Context(), op.ID, 24*time.Hour))(w.site); op.State != api.OperationFailed {
		w.t.Fatalf("the %s is %s at %s", op.Verb, op.State, op.Step)
	}
	refused(op, op.Error)(w.site, code, words...)
}

func (w *workshop) until(what string, holds func() bool) {
	w.t.Helper()
	for began := time.Now(); !holds(); w.pass(time.Second) {
		if time.Since(began) > 3*time.Hour {
			w.t.Fatalf("it never came true that %s: %+v", what, w.host(web))
		}
	}
}

// conforms runs a conform, and wants it to take as many starts as its plan said.
func (w *workshop) conforms(b *board, request api.Conform, reboots int) {
	w.t.Helper()
	plan := w.plan(request)
	want(w.site, "the plan's refusal and reboots", []any{plan.Refusal, plan.Reboots}, []any{(*api.Error)(nil), reboots})
	request.Plan = plan.ID
	w.succeeds(w.conform(request))
	want(w.site, "the starts", len(b.booted), reboots)
	want(w.site, "the conformance", w.host(web).Conformance.State, api.Conforms)
}

// holdStaged starts a conform, and holds it once its changes are staged and before the machine starts.
func (w *workshop) holdStaged(b *board) {
	w.t.Helper()
	b.fail(setPower, hang)
	b.fail(shutDown, hang)
	w.conform(anyConform)
	w.until("a change is staged", func() bool { return b.staged() > 0 && b.hanging() > 0 })
	b.change(func() { b.faults = map[call]api.Code{} }) // the call that hangs goes on doing so
}

func TestConformDoesEverythingOnceAndThenNothing(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(wholeSpec)
		w.clean(web, api.CleanFull)
		var order []string
		for _, change := range w.plan(anyConform).Changes {
			order = append(order, string(rune('0'+change.Round))+" "+change.Name)
		}
		want(w.site, "the plan", order, []string{"1 BMC", "2 BIOS", "3 LogicalProc", "3 secureBoot", "3 os"})
		w.conforms(b, anyConform, 2)
		want(w.site, "the updates", b.flashes, []string{"BMC", "BIOS"})
		want(w.site, "the boots, of wiped disks and then of a new volume", b.booted, []drivers.Device{drivers.DeviceDisk, drivers.DeviceSetup})
		host := must(w.Hosts().Get(web))(w.site)
		want(w.site, "the host", []any{host.Status.State, host.Status.Disks, b.on(), host.Spec.SecureBoot}, []any{api.StateAvailable, api.DisksUnknown, false, true})

		b.asked()
		want(w.site, "the second plan", len(w.plan(api.Conform{}).Changes), 0)
		w.endsClean(w.conform(api.Conform{}))
		want(w.site, "the second conform's calls", b.asked(), nil)
	})
}

func TestConformSurvivesARestartAtAnyTime(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(wholeSpec)
		op := w.conform(anyConform)
		// Each call that changes something has its effect, and hostd is stopped before it learns of that.
		for _, c := range []call{flashFirmware, setBoot, flashFirmware, setPower, setBIOS, setSecureBoot, changeVolumes, setPower} {
			b.change(func() { b.lostReply = c })
			for began := time.Now(); locked(b.machine, func() bool { return b.lostReply != "" }); w.pass(50 * time.Second) {
				if w.restart(); time.Since(began) > time.Hour || w.host(web).Task == "" {
					break
				}
			}
			w.restart()
		}
		w.succeeds(op)
		want(w.site, "the conformance", w.host(web).Conformance.State, api.Conforms)
		want(w.site, "the boots", b.booted, slices.Repeat(onlyToSetup, 2))
		want(w.site, "the updates", slices.Compact(b.flashes), []string{"BMC", "BIOS"})
	})
}

func TestConformTakesAsFewRestartsAsTheMachineAllows(t *testing.T) {
	twoMirrors := &api.RAID{Volumes: []api.VolumeSpec{{Name: "os", Level: api.RAID1}, {Name: "data", Level: api.RAID1}}}
	for name, c := range map[string]struct {
		spec    api.ProfileSpec
		machine func(*board)
		reboots int
	}{
		"F3 BIOS before Secure Boot": {api.ProfileSpec{BIOS: noSMT, SecureBoot: new(true)}, func(*board) {}, 1},
		"F5 a locked setting":        {api.ProfileSpec{BIOS: map[string]string{"SysProfile": "Custom", "Bias": "Low"}}, func(*board) {}, 2},
		"UEFI before Secure Boot":    {api.ProfileSpec{BIOS: map[string]string{"boot-mode": "uefi"}, SecureBoot: new(true)}, func(b *board) { b.bios["BootMode"] = "Bios" }, 2},
		"two updates":                {api.ProfileSpec{Firmware: []api.FirmwareFile{firmwareFile("NIC", "3"), firmwareFile("BIOS", "2")}}, func(*board) {}, 1},
		"F30 the BMC's update":       {newBMC, func(*board) {}, 0},
		"two staged volumes":         {api.ProfileSpec{BIOS: noSMT, RAID: twoMirrors}, func(*board) {}, 1},
		"F16 one volume at a time":   {api.ProfileSpec{BIOS: noSMT, RAID: twoMirrors}, func(b *board) { b.controller.OneAtATime = true }, 2},
		"F17 volumes at once, of direct drives and an old volume's": {api.ProfileSpec{RAID: twoMirrors}, func(b *board) {
			b.controller.Staged, b.controller.Volumes, b.controller.Drives[3].Direct = false, []api.Volume{oldVolume}, true
		}, 0},
		"a controller that needs power": {api.ProfileSpec{RAID: oneMirror}, func(b *board) { b.controller.Staged, b.controller.NeedsPower = false, true }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.add(c.spec)
				b.change(func() { c.machine(b) })
				w.conforms(b, anyConform, c.reboots)
				want(w.site, "the boots of an old OS, and the power", []bool{slices.Contains(b.booted, drivers.DeviceDisk), b.on()}, []bool{false, false})
			})
		})
	}
}

func TestConformTurnsSecureBootOffBeforeLegacyAndTheSpecFollows(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{BIOS: map[string]string{"boot-mode": "legacy"}, SecureBoot: new(false)}, func(_ *machine, h *api.NewHost) { h.Spec.SecureBoot = true })
		b.change(func() { b.secure = api.SecureBoot{Enabled: true, NextBoot: true} })
		w.conforms(b, api.Conform{}, 2)
		spec := must(w.Hosts().Get(web))(w.site).Spec
		want(w.site, "the spec", []any{spec.BootMode, spec.SecureBoot}, []any{api.BootLegacy, false})
	})
}

func TestF5F11AChangeThatIsNotMadeIsAnErrorAndNoRebootLoop(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{BIOS: map[string]string{"smt": "off", "SysProfile": "Custom"}})
		b.change(func() { b.ignored = "LogicalProc" })
		w.fails(w.conform(api.Conform{}), api.CodeChangeFailed, "LogicalProc from Enabled to Disabled")
		w.pass(24 * time.Hour)
		want(w.site, "the starts, and the power", []any{len(b.booted), b.on()}, []any{2, false})

		b.fail(setBIOS, api.CodeBMCRefused)
		w.fails(w.conform(api.Conform{}), api.CodeBMCRefused)
		want(w.site, "the starts", len(b.booted), 2)
	})
}

func TestFirmwareThatKeepsItsVersionIsFlashedOnce(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		file := firmwareFile("BIOS", "2")
		file.Version = "2.0"
		b := w.add(api.ProfileSpec{Firmware: []api.FirmwareFile{file}})
		w.fails(w.conform(api.Conform{}), api.CodeChangeFailed, "BIOS from 2 to 2.0")
		want(w.site, "the updates", b.flashes, []string{"BIOS"})
	})
}

func TestConformIsRefusedBeforeAnythingChanges(t *testing.T) {
	damaged := firmwareFile("NIC", "3")
	damaged.Checksum = checksum
	with := func(edit func(*api.ProfileSpec)) api.ProfileSpec {
		spec := wholeSpec
		edit(&spec)
		return spec
	}
	for name, c := range map[string]struct {
		spec    api.ProfileSpec
		request api.Conform
		code    api.Code
		says    string
	}{
		"an unknown attribute": {with(func(s *api.ProfileSpec) { s.BIOS = map[string]string{"LogicalPrc": "Disabled"} }), anyConform, api.CodeInvalid, "did you mean LogicalProc"},
		"an impossible volume": {with(func(s *api.ProfileSpec) { s.RAID = &api.RAID{Volumes: []api.VolumeSpec{{Level: api.RAID5}}} }), anyConform, api.CodeInvalid, "raid"},
		"the last checksum":    {with(func(s *api.ProfileSpec) { s.Firmware = append(slices.Clone(s.Firmware), damaged) }), anyConform, api.CodeChecksumMismatch, "the firmware of NIC"},
		"no consent":           {wholeSpec, api.Conform{}, api.CodeWrongState, "drive d0"},
		"another plan":         {wholeSpec, api.Conform{AllowDataLoss: true, Plan: "shown"}, api.CodeConflict, "since the plan was shown"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.add(c.spec)
				w.clean(web, api.CleanFull)
				b.asked()
				w.fails(w.conform(c.request), c.code, c.says)
				want(w.site, "the calls and the disks", []any{b.asked(), w.host(web).Disks}, []any{[]call(nil), api.DisksErased})
				if message := w.host(web).Error.Message; strings.Contains(message, "secret") {
					t.Errorf("%q shows the query of a URL", message)
				}
			})
		})
	}
}

func TestAProtectedHostRefusesAConform(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{RAID: oneMirror})
		b.change(func() { b.controller.Volumes = []api.Volume{oldVolume} })
		w.setHost(web, `{"spec":{"protected":true}}`)
		refused(w.Conform(w.t.Context(), admin, web, anyConform))(w.site, api.CodeProtected)
		want(w.site, "the plan's refusal", w.plan(anyConform).Refusal.Code, api.CodeProtected)
		want(w.site, "the calls", b.asked(), nil)
	})
}

func TestConformLeavesWhatItCannotMendAndDoesTheRest(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{BIOS: noSMT, Firmware: []api.FirmwareFile{{Component: "NIC", Version: "9"}}, Expect: api.Contents{CPUs: 64}})
		want(w.site, "what is left", len(w.plan(api.Conform{}).Left), 2)
		w.succeeds(w.conform(api.Conform{}))
		want(w.site, "the setting, and the conformance", []any{b.bios["LogicalProc"], w.host(web).Conformance.State}, []any{"Disabled", api.Drifted})
		var history string
		for _, e := range must(w.Events(w.t.Context(), web, 0, 1000))(w.site).Items {
			history += e.Message + "\n"
		}
		w.says(history, "changing bios LogicalProc from Enabled to Disabled", "left firmware NIC as 1, and not 9")
	})
}

func TestSettingsThatANewBIOSBringsNeedFirmwareFirst(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{BIOS: map[string]string{"NewName": "New"}, Firmware: []api.FirmwareFile{firmwareFile("BIOS", "renaming")}})
		w.fails(w.conform(api.Conform{}), api.CodeInvalid, "--firmware-first")
		w.conforms(b, api.Conform{FirmwareFirst: true}, 2)
	})
}

func TestConformKeepsToItsProfileAndToWhatWasAgreed(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{BIOS: noSMT, RAID: oneMirror, Firmware: newBMC.Firmware})
		op := w.conform(anyConform)
		w.until("the BMC updates itself", b.flashing)
		must(w.Profiles().Patch(w.t.Context(), admin, lab.Ref("compute"), []byte(`{"spec":{"raid":null}}`)))(w.site)
		b.change(func() { b.controller.Volumes = []api.Volume{{ID: "late", Level: api.RAID0, Drives: []string{"d3"}}} })
		w.fails(op, api.CodeConflict, "volume late", "not agreed to")
		want(w.site, "the volumes", len(b.controller.Volumes), 1)
	})
}

func TestConformChangesNoOtherMachine(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{BIOS: noSMT, Firmware: newBMC.Firmware})
		op := w.conform(anyConform)
		w.until("the BMC updates itself", b.flashing)
		b.change(func() { b.hardware.System.Serial = "another" })
		b.asked()
		w.fails(op, api.CodeWrongMachine)
		want(w.site, "the calls", b.asked(), nil)
	})
}

func TestAHostInServiceLosesNoDataAndRestartsOnlyIfAllowed(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(newBMC, adopted)
		w.conforms(b, api.Conform{}, 0)

		must(w.Profiles().Patch(w.t.Context(), admin, lab.Ref("compute"), []byte(`{"spec":{"bios":{"smt":"off"},"raid":{"volumes":[{"level":"1"}]}}}`)))(w.site)
		b.asked()
		w.fails(w.conform(api.Conform{AllowDataLoss: true}), api.CodeWrongState, "--allow-reboot")
		plan := w.plan(anyConform)
		want(w.site, "the plan's losses, and what it leaves", []any{plan.LosesData, plan.Left[0].Area}, []any{false, api.AreaRAID})
		w.succeeds(w.conform(anyConform))
		want(w.site, "the calls", b.asked(), []call{setBIOS, shutDown, setPower, setPower})
		want(w.site, "the host", []any{b.booted, b.on(), w.host(web).State}, []any{[]drivers.Device{drivers.DeviceDisk}, true, api.StateProvisioned})
	})
}

func TestNoClaimGetsAHostInTheMiddleOfAConform(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.add(api.ProfileSpec{BIOS: noSMT})
		w.clean(web, api.CleanFull)
		w.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: everyone})
		op := w.conform(api.Conform{})
		want(w.site, "the claim", w.addClaim(red.Ref("db"), api.ClaimSpec{}).Status.State, api.ClaimPending)
		w.succeeds(op)
		want(w.site, "the host", w.host(web).State, api.StateProvisioned)
	})
}

func TestNothingStagedIsLeftForALaterBoot(t *testing.T) {
	for name, end := range map[string]func(*workshop, *board){
		"abort": func(w *workshop, _ *board) { w.succeeds(w.do(api.VerbAbort)) },
		"delete": func(w *workshop, _ *board) {
			want(w.site, "skipped", w.succeeds(w.deleteHost(web, api.DeleteOptions{Wipe: true})).Skipped, nil)
		},
		"failure": func(w *workshop, b *board) {
			b.fail(setPower, api.CodeBMCRefused)
			w.pass(5 * time.Minute)
		},
		"lapse": func(w *workshop, _ *board) {
			w.setHost(web, `{"spec":{"maintenance":"new fans"}}`)
			w.pass(25 * time.Hour)
			want(w.site, "the error", w.host(web).Error.Code, api.CodeLapsed)
		},
		"restore": func(w *workshop, b *board) {
			w.restore(w.backup(), provisioner.RestoreConfig{})
			w.restart()
			w.pass(2 * time.Hour)
			want(w.site, "the calls", b.asked(), nil)
			refused(w.SetPower(w.t.Context(), admin, web, api.SetPower{Action: api.TurnOn}))(w.site, api.CodeWrongState, "hostd waits for the BMC")
			w.succeeds(w.do(api.VerbRetry))
		},
		"F13 a discard that is refused for a while": func(w *workshop, b *board) {
			b.fail(discard, api.CodeBMCRefused)
			w.fails(w.do(api.VerbAbort), api.CodeTimeout, "the next boot would make")
			refused(w.Clean(w.t.Context(), admin, web, api.Clean{}))(w.site, api.CodeWrongState, "the next boot would make")
			want(w.site, "the cause", must(w.ExplainHost(admin, web))(w.site).Cause, api.CauseUnsettled)
			w.restart()
			b.mend()
			w.pass(6 * time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.add(api.ProfileSpec{BIOS: noSMT, SecureBoot: new(true), RAID: oneMirror})
				w.holdStaged(b)
				end(w, b)
				want(w.site, "the staged changes, and the starts", []int{b.staged(), len(b.booted)}, []int{0, 0})
			})
		})
	}
}

func TestAReleaseDiscardsAStagedUpdateBeforeItsWipe(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(newBIOS)
		w.clean(web, api.CleanFull)
		w.addPool(lab.Ref("metal"), api.PoolSpec{Tenants: everyone})
		w.addClaim(red.Ref("db"), api.ClaimSpec{})
		w.holdStaged(b)
		want(w.site, "skipped", w.succeeds(w.release(red.Ref("db"), usual)).Skipped, nil)
		want(w.site, "the disks and the BIOS", []any{w.host(web).Disks, b.versions["BIOS"]}, []any{api.DisksErased, "1"})
	})
}

func TestAnUpdateIsNeverCutShort(t *testing.T) {
	for name, spec := range map[string]api.ProfileSpec{"the BMC's": newBMC, "one in the machine's start": newBIOS} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.add(spec, func(m *machine, h *api.NewHost) { m.power, h.Spec.AllowReboot = api.PowerOn, true })
				w.conform(anyConform)
				w.until("the update runs", b.flashing)
				parts := strings.Split(b.fileURL, "/")
				file := must(w.Boots().FirmwareFile(w.t.Context(), parts[4], parts[5]))(w.site)
				want(w.site, "the served file", []string{parts[6], string(must(io.ReadAll(file))(w.site))}, []string{"2.bin", "2"})
				w.check(file.Close())
				refused(w.Boots().FirmwareFile(w.t.Context(), parts[4], "guess"))(w.site, api.CodeUnauthenticated)

				disturb := func(says string) {
					refused(w.SetPower(w.t.Context(), admin, web, api.SetPower{Action: api.TurnOff, Hard: true}))(w.site, api.CodeWrongState, says)
					refused(w.ResetBMC(w.t.Context(), admin, web))(w.site, api.CodeWrongState, says)
					refused(w.Provision(w.t.Context(), admin, web, api.Provision{Image: "os"}))(w.site, api.CodeWrongState, says)
				}
				disturb("in the middle of a conform")
				abort := w.do(api.VerbAbort)
				w.restart()
				disturb("a firmware update may be running")
				w.succeeds(abort)
				want(w.site, "the version", b.versions[spec.Firmware[0].Component], "2")
				refused(w.Boots().FirmwareFile(w.t.Context(), parts[4], parts[5]))(w.site, api.CodeGone)
			})
		})
	}
}

func TestAnAbortWaitsForTheRestartOfABMCWhoseAnswerWasLost(t *testing.T) {
	const lag = 2 * time.Minute
	for name, meanwhile := range map[string]func(*workshop, *board){
		"at once":                      func(*workshop, *board) {},
		"after another try":            func(w *workshop, _ *board) { w.pass(time.Minute) },
		"after the update's task ends": func(w *workshop, _ *board) { w.pass(flashTime - lag) },
		"after a silence": func(w *workshop, b *board) {
			b.fail(everyCall, api.CodeBMCUnreachable)
			w.pass(flashTime - lag)
			b.mend()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.add(newBMC)
				b.change(func() { b.lostReply, b.restartLag = flashFirmware, lag })
				w.conform(anyConform)
				w.pass(0)
				want(w.site, "an update runs", b.flashing(), true)
				meanwhile(w, b)
				w.succeeds(w.do(api.VerbAbort))
				want(w.site, "an update runs after the abort", b.flashing(), false)
			})
		})
	}
}

func TestAnAbortEndsIfTheBMCNeverShowsItsNewVersion(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		file := firmwareFile("BMC", "2")
		file.Version = "2.0"
		b := w.add(api.ProfileSpec{Firmware: []api.FirmwareFile{file}})
		b.change(func() { b.lostReply = flashFirmware })
		w.conform(anyConform)
		w.until("the update runs", b.flashing)
		w.succeeds(w.do(api.VerbAbort))
	})
}

func TestF30AnotherHostOfABMCSitsOutItsUpdate(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		inChassis := func(_ *machine, h *api.NewHost) { h.Spec.BMC.Address += "?bmc=chassis" }
		sled := lab.Ref("sled")
		b, other := w.add(newBMC, inChassis), w.addBoard(sled, inChassis)
		update := w.conform(anyConform)
		w.until("the update runs", b.flashing)
		refused(w.ResetBMC(w.t.Context(), admin, sled))(w.site, api.CodeWrongState, "web has the same BMC")

		other.fail(everyCall, api.CodeCredentialsRejected)
		powerOn := must(w.SetPower(w.t.Context(), admin, sled, api.SetPower{Action: api.TurnOn}))(w.site)
		w.pass(time.Minute)
		other.mend()
		w.succeeds(powerOn)
		w.succeeds(update)

		other.fail(everyCall, api.CodeCredentialsRejected)
		w.fails(must(w.ResetBMC(w.t.Context(), admin, sled))(w.site), api.CodeCredentialsRejected)
	})
}

func TestADeleteDuringAnUpdateEndsByItsDeadline(t *testing.T) {
	for deadline, skipped := range map[time.Duration][]string{0: {"settle-changes", "wipe", "power-off"}, 2 * time.Minute: {"settle-changes", "wipe", "power-off"}, time.Hour: nil} {
		t.Run(deadline.String(), func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.add(newBMC, adopted)
				w.conform(anyConform)
				w.until("the update runs", b.flashing)
				op := w.succeeds(w.deleteHost(web, api.DeleteOptions{Deadline: deadline, Force: deadline == 0, Wipe: true}))
				var steps []string
				for _, step := range op.Skipped {
					if step.Step != "undeploy" && step.Step != "leave-backend" { // which only a forced delete skips
						steps = append(steps, step.Step)
						w.says(step.Reason, "a firmware update may be running")
					}
				}
				want(w.site, "skipped, in time, and on", []any{steps, op.EndedAt.Sub(op.StartedAt) <= deadline, b.on()}, []any{skipped, true, skipped != nil})
			})
		})
	}
}

func TestALongUploadOutlastsACallAndYieldsToADelete(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(newBMC)
		b.fail(flashFirmware, hang)
		w.conform(anyConform)
		w.until("the upload runs", func() bool { return b.hanging() > 0 })
		w.pass(20 * time.Minute)
		want(w.site, "the calls", b.asked(), []call{flashFirmware})
		// The BMC gets half a minute to begin what it may have received.
		want(w.site, "skipped", w.ends(w.deleteHost(web, usual), 30*time.Second), nil)
	})
}

func TestAnOperatorCanGiveUpOnABMCThatNeverComesBack(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(newBMC)
		op := w.conform(anyConform)
		w.until("the update runs", b.flashing)
		refused(w.ForgetChanges(w.t.Context(), admin, web))(w.site, api.CodeWrongState, "abort it first")
		b.fail(everyCall, api.CodeBMCUnreachable)
		w.fails(op, api.CodeBMCUnreachable)
		e := must(w.ExplainHost(admin, web))(w.site)
		w.says(e.Summary+e.Try[len(e.Try)-1].Command, "a firmware update may be running", "hostctl host forget-changes web")
		w.endsClean(must(w.ForgetChanges(w.t.Context(), admin, web))(w.site))
		must(w.ResetBMC(w.t.Context(), admin, web))(w.site)
	})
}

func TestAPlanThatWaitsForABusyBMCTimesOut(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{})
		b.fail(everyCall, hang)
		for b.hanging() == 0 { // until a poll holds the BMC
			time.Sleep(time.Second)
		}
		if _, err := w.ConformPlan(w.t.Context(), admin, web, anyConform); !api.HasCode(err, api.CodeTimeout) {
			w.t.Errorf("got %v, want a timeout", err)
		}
		b.mend()
	})
}
